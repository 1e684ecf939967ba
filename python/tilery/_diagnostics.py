"""Shows an error of the core as the user's own lines: file, source, caret and the calls that led there."""

from __future__ import annotations

import linecache
import unicodedata

Frame = tuple[str, int, int, str | None]  # file, line, column in bytes, function


def _blank(character: str) -> str:
    if character == "\t":
        return character
    if unicodedata.combining(character):
        return ""
    return "  " if unicodedata.east_asian_width(character) in "WF" else " "


def _excerpt(frame: Frame, lead: str) -> str:
    file, line, column, function = frame
    heading = f"  {lead} {file}:{line}" + (f", in {function}" if function else "")
    source = linecache.getline(file, line).rstrip()
    if not source:
        return heading
    before = source.encode()[:column].decode(errors="ignore").lstrip()
    return f"{heading}\n    {source.lstrip()}\n    {''.join(map(_blank, before))}^"


def describe(message: str, chain: list[Frame]) -> str:
    return "\n".join([message, *(_excerpt(frame, "called from" if i else "at") for i, frame in enumerate(chain))])


def exception(kind: str, message: str, chain: list[Frame]) -> BaseException:
    """The exception for a TlyError. The extension module calls this."""
    return RuntimeError(describe(message, chain))
