"""Asks the debugger that is attached to this thread where it might stop. The answer may name too much, never too
little: a program is shown only at those places, and runs at the interpreter's speed in between."""

from __future__ import annotations

import os
import sys
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from ._frames import is_stand_in

real_path = cache(os.path.realpath)


class Breakpoints(NamedTuple):
    lines: frozenset[tuple[str, int]] = frozenset()  # with real paths
    functions: frozenset[str] = frozenset()


class Wishes(NamedTuple):
    is_stepping: bool = False
    breakpoints: Breakpoints = Breakpoints()
    inspects_faults: bool = False


@dataclass
class Request:
    """What `stepping` asks for."""

    line: tuple[str, int] | None
    constants: dict[str, Any]
    is_met: bool = False


request: ContextVar[Request | None] = ContextVar("tilery stepping", default=None)


def _monitor() -> str | None:
    if sys.version_info >= (3, 12):
        return sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID)
    return None


def find_bdb() -> Any:
    """pdb, or another debugger built on bdb. From Python 3.14 on, it may be found only in the frames that it traces."""
    tracer = sys.gettrace()
    frame: FrameType | None = sys._getframe() if _monitor() == "bdbtracer" else None
    while frame and not tracer:
        tracer, frame = frame.f_trace, frame.f_back
    owner = getattr(tracer, "__self__", None)
    return owner if isinstance(owner, getattr(sys.modules.get("bdb"), "Bdb", ())) else None


def _may_be_in_kernel(awaited: FrameType | None) -> bool:
    return awaited is None or is_stand_in(awaited)


def _ask_bdb(debugger: Any) -> Wishes:
    awaits_return = debugger.returnframe is not None and is_stand_in(debugger.returnframe)
    is_stepping = debugger.stoplineno != -1 and (_may_be_in_kernel(debugger.stopframe) or awaits_return)
    lines = frozenset((real_path(file), line) for file, lines in debugger.breaks.items() for line in lines)
    return Wishes(is_stepping, Breakpoints(lines))


def _ask_pydevd(debugger: Any) -> Wishes:
    """That is the engine of debugpy and of PyCharm. Its own thread may be changing these tables."""
    no_step, suspended = -1, 2
    thread = getattr(threading.current_thread(), "additional_info", None)
    is_stepping = thread is not None and (
        thread.pydev_state == suspended
        or (thread.pydev_step_cmd != no_step and _may_be_in_kernel(thread.pydev_step_stop))
    )
    files = list(debugger.breakpoints.items())
    lines = frozenset((real_path(file), line) for file, lines in files for line in list(lines))
    functions = frozenset(getattr(debugger, "function_breakpoint_name_to_breakpoint", ()))
    kinds = ("caught", "uncaught", "user_uncaught")
    inspects_faults = any(getattr(debugger, f"break_on_{kind}_exceptions", None) for kind in kinds)
    return Wishes(is_stepping, Breakpoints(lines, functions), inspects_faults)


def wishes() -> Wishes:
    if debugger := find_bdb():
        return _ask_bdb(debugger)
    if "pydevd" in sys.modules and (debugger := sys.modules["pydevd"].get_global_debugger()):
        return _ask_pydevd(debugger)
    return Wishes()
