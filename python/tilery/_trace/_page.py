"""The page: one file that holds its styles, its scripts and the recordings. docs/trace.md gives the format."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

FORMAT, VERSION = "tilery-trace", 1

_PARTS = Path(__file__).with_name("page")
# They make up one module, in this order.
_SCRIPTS = ("text", "recording", "colours", "layouts", "heatmap", "cards", "tensors", "source", "listings", "main")
_FRAME_HEIGHT = 820


class Entry(NamedTuple):
    """One launch."""

    number: int
    label: str
    is_sampled: bool
    data: bytes


def pack(description: Mapping[str, Any], heap: bytes) -> bytes:
    """Base64 of the compressed: length of some JSON, that JSON padded to 8 bytes, and the heap that it refers to."""
    text = json.dumps(description, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return base64.b64encode(zlib.compress(len(text).to_bytes(8, "little") + text + heap, 4))


def _part(name: str) -> str:
    return (_PARTS / name).read_text(encoding="utf-8")


def render(title: str | None, entries: Sequence[Entry], left_out: Mapping[str, int]) -> str:
    import jinja2

    script = "\n".join(_part(f"{name}.js") for name in _SCRIPTS)
    launches = [{"number": entry.number, "label": entry.label} for entry in entries]
    index = {"format": FORMAT, "version": VERSION, "title": title, "launches": launches, "leftOut": [*left_out.items()]}
    return (
        jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        .from_string(_part("page.html"))
        .render(
            index=index,
            recordings=[entry.data.decode() for entry in entries],
            style=_part("page.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def write(path: str | os.PathLike[str], page: str) -> None:
    Path(path).write_text(page, encoding="utf-8", newline="")


def framed(page: str) -> str:
    """For a notebook. The frame keeps the styles and the scripts of the two apart."""
    style = f"width: 100%; height: {_FRAME_HEIGHT}px; border: 1px solid #d5dae1; border-radius: 8px"
    return (
        f'<iframe title="Tilery trace" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
    )
