"""A file of digests: the bits that one subject gave for each case, to which another can be held later."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ._results import Generated

FORMAT, VERSION = "tilery-recording", 1
MAX_BYTES = 64 << 20


def digest(pieces: Iterable[bytes]) -> str:
    state = hashlib.blake2b(digest_size=5)
    for piece in pieces:
        state.update(piece)
    return state.hexdigest()


def key_of(case: Generated) -> str:
    """The source has the inputs' recipes too, so a case that has changed is simply absent."""
    return digest([case.source.encode()])


class Recording(NamedTuple):
    subject: str
    target: str
    digests: dict[str, str]

    def write(self, path: Path) -> None:
        content = {
            "format": FORMAT,
            "version": VERSION,
            **self._asdict(),
            "digests": dict(sorted(self.digests.items())),
        }
        path.write_text(json.dumps(content, separators=(",", ":")) + "\n")

    @staticmethod
    def read(path: Path) -> Recording:
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
            if len(data) > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
            content = json.loads(data)
        except (OSError, ValueError, RecursionError) as error:
            raise ValueError(f"cannot read the recording {path}: {error}") from None
        match content:
            case {"format": "tilery-recording", "version": version} if version != VERSION:
                raise ValueError(f"{path} is a recording of version {version!r}, and this Tilery reads {VERSION}")
            case {
                "format": "tilery-recording",
                "subject": str(subject),
                "target": str(target),
                "digests": dict(digests),
            }:
                return Recording(subject, target, digests)
        raise ValueError(f"{path} is not a recording made by --record")
