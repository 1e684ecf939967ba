"""Shows an error as the user's own lines: file, source, caret and the calls that led there."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NoReturn

from . import knobs
from .errors import TritonError

Frame = tuple[str, int, int, str | None]  # file, line, column in bytes, function

_PACKAGE = os.path.dirname(__file__) + os.sep

# What bad input raises. Anything else is a fault of Tilery's, and keeps its frames.
USER_ERRORS = (TritonError, TypeError, ValueError, KeyError, OverflowError, RuntimeError)


def _blank(character: str) -> str:
    import unicodedata

    if character == "\t":
        return character
    if unicodedata.combining(character):
        return ""
    return "  " if unicodedata.east_asian_width(character) in "WF" else " "


def _excerpt(frame: Frame, lead: str) -> str:
    import linecache

    file, line, column, function = frame
    heading = f"  {lead} {file}:{line}:{column + 1}" + (f", in {function}" if function else "")
    source = linecache.getline(file, line).rstrip()
    if not source:
        return heading
    before = source.encode()[:column].decode(errors="ignore").lstrip()
    return f"{heading}\n    {source.lstrip()}\n    {''.join(map(_blank, before))}^"


def _describe(message: str, chain: list[Frame]) -> str:
    return "\n".join([message, *(_excerpt(frame, "called from" if i else "at") for i, frame in enumerate(chain))])


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def hide_frames(error: BaseException | None) -> None:
    """Drops Tilery's frames from an exception and its causes. Follow it with a bare `raise`, which adds none."""
    seen = set()
    while error is not None and id(error) not in seen and not knobs.compilation.front_end_debugging:
        seen.add(id(error))
        entries, entry = [], error.__traceback__
        while entry is not None:
            entries.append(entry)
            entry = entry.tb_next
        for earlier in reversed(entries):
            if not _is_ours(earlier.tb_frame):
                earlier.tb_next, entry = entry, earlier
        error.__traceback__ = entry
        error = error.__cause__ or error.__context__


def _advice_on_bounds(message: str) -> str:
    if not message.startswith("out-of-bounds") or "whose storage" not in message:
        return ""
    advice = "\nMask the lanes past the end, and check the grid, sizes and strides that the launch passes."
    if message.endswith("offsets 0 to 0"):
        advice += "\nAn expanded tensor, such as the gradient of sum(), stores one element: call .contiguous() on it."
    if message.startswith("out-of-bounds load"):
        advice += "\nIf the values are never used, TILERY_BOUNDS=warn lets the kernel go on."
    return advice


# The extension module calls the rest with the fields of a TlyError.


def raise_compile_error(kind: str, message: str, chain: list[Frame]) -> NoReturn:
    from .compiler.errors import CompilationError

    text = _describe(message, chain)
    raise MemoryError(text) if kind == "memory" else CompilationError(None, None, text)


def raise_launch_error(kind: str, message: str, chain: list[Frame]) -> NoReturn:
    from .runtime import errors

    classes: dict[str, type[BaseException]] = {
        "argument": ValueError,
        "bounds": errors.OutOfBoundsError,
        "assert": errors.DeviceAssertionError,
        "interrupted": KeyboardInterrupt,
        "memory": MemoryError,
    }
    advice = _advice_on_bounds(message) if kind == "bounds" else ""
    raise classes.get(kind, errors.InterpreterError)(_describe(message, chain) + advice)


def warn(kind: str, message: str, chain: list[Frame]) -> None:
    import warnings

    level, frame = 1, sys._getframe()
    while frame.f_back and _is_ours(frame):
        level, frame = level + 1, frame.f_back
    warnings.warn(_describe(message, chain), RuntimeWarning, stacklevel=level)
