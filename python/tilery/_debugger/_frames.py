"""Python functions that stand in for a kernel's. Each has its function's name, file, parameters and lines, and does
nothing but go to the line that the session names, so a debugger takes its frame for the real thing."""

from __future__ import annotations

import builtins
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import CodeType, FrameType, FunctionType
from typing import Any

from .. import _core


class _Thread(threading.local):
    session: Any = None
    traceback: Any  # for take_traceback


thread = _Thread()

# Only C lies between a stand-in and its caller, and the session's own code is hidden from the debugger.
_ACTIONS = {
    "arrive": partial(_core.untraced, lambda: thread.session.arrive(sys._getframe(1))),
    "stay": partial(_core.relay, lambda: thread.session()),
    "result": partial(_core.untraced, lambda: thread.session.result),
}
_HEAD = """\
def stand_in({}):
    while True:
        match "arrive".__call__():
"""
_ARM = """\
            case {}:
                if "stay".__call__(): return "result".__call__()
                continue
"""


def is_stand_in(frame: FrameType) -> bool:
    return any(constant is _ACTIONS["arrive"] for constant in frame.f_code.co_consts)


def _location_entries(units: int, line_step: int | None) -> Iterator[int]:
    """Bytes of a code object's table of locations, for a run of instructions with one line and no columns, or with
    no location at all. CPython describes the format in InternalDocs/code_objects.md."""
    line_only, nowhere = 13, 15
    for done in range(0, units, 8):
        yield 0x80 | (nowhere if line_step is None else line_only) << 3 | min(units - done, 8) - 1
        if line_step is not None:
            rest = 0 if done else abs(line_step) << 1 | (line_step < 0)
            while rest >= 64:
                yield 64 | rest & 63
                rest >>= 6
            yield rest


def _relocate(code: CodeType, lines: dict[int, int], first_line: int) -> bytes:
    """Code that `lines` leaves out is on no line, so a debugger hears nothing of it."""
    table: list[int] = []
    current = first_line
    for start, end, written_on in code.co_lines():
        line = lines.get(written_on or 0)
        table += _location_entries((end - start) // 2, None if line is None else line - current)
        current = current if line is None else line
    return bytes(table)


@dataclass(eq=False)
class Function:
    """A function of the kernel language, as a debugger sees it."""

    name: str
    file: str
    first_line: int  # of `def`
    scope: dict[str, Any]
    parameters: list[str] = field(default_factory=list)
    closure: dict[str, Any] = field(default_factory=dict)
    lines: set[int] = field(default_factory=set)  # where it can be

    @cached_property
    def stand_in(self) -> Callable[..., Any]:
        lines = sorted(self.lines)
        source = _HEAD.format(", ".join(self.parameters)) + "".join(map(_ARM.format, lines))
        (code,) = (part for part in compile(source, "", "exec").co_consts if isinstance(part, CodeType))
        head, arm = _HEAD.count("\n"), _ARM.count("\n")
        places = {head + arm * i + row: line for i, line in enumerate(lines) for row in range(2, arm + 1)}
        # Debuggers compare code objects without their files, so the file is made a constant too.
        constants = (*(_ACTIONS.get(constant, constant) for constant in code.co_consts), self.file)
        code = code.replace(
            co_name=self.name,
            co_qualname=self.name,
            co_filename=self.file,
            co_firstlineno=self.first_line,
            co_linetable=_relocate(code, places | {1: self.first_line}, self.first_line),
            co_consts=constants,
        )
        self.scope.setdefault("__builtins__", builtins)  # C imports through those of the innermost frame
        return FunctionType(code, self.scope)


def set_variables(frame: FrameType, variables: dict[str, Any], ended: set[str]) -> None:
    held = frame.f_locals
    held.update(variables)
    for name in ended:
        with suppress(KeyError, TypeError):  # Python 3.13.0 can delete nothing from a frame
            del held[name]
    if sys.version_info < (3, 13):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
