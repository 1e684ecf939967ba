"""Runs one launch of a twin, and keeps a stack of stand-in frames where the followed program is.

The innermost stand-in, or the launch itself, asks the session for one step after another: a callable to call, an
exception to raise, LEAVE to go to another line, or RETURN.
"""

from __future__ import annotations

import sys
from array import array
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import FrameType, TracebackType
from typing import Any, NamedTuple

from .. import _core, _settings
from .._diagnostics import hide_frames
from . import _attached, _frames, _prompt
from ._attached import Breakpoints, real_path
from ._prompt import Argument, Launch, Program
from ._selection import EVERY_PROGRAM
from ._tile import Tile
from ._twin import Kind, Site, Twin
from ._values import Reading, fill

LEAVE, RETURN = False, True
NEVER, WHEN_STEPPING, WHEN_FOLLOWED, ALWAYS = range(4)  # as in run.c
_LEVELS = {Kind.LINE: WHEN_STEPPING, Kind.SAME_LINE: NEVER, Kind.RETURN: WHEN_FOLLOWED}


class _Call(NamedTuple):
    """An open call of a program."""

    site: Site
    line: int
    readings: list[Reading]


@dataclass
class _Shown:
    """A stand-in that is running."""

    site: Site
    line: int
    variables: dict[str, Any]
    frame: FrameType | None = None
    given: dict[str, Any] = field(default_factory=dict)  # what was last put into the frame

    def refresh(self) -> None:
        assert self.frame is not None
        held = self.frame.f_locals
        for name in (name for name, value in self.given.items() if held.get(name, value) is not value):
            print(f"*** The kernel does not see the assignment to {name}", file=sys.stderr)
        _frames.set_variables(self.frame, self.variables, self.given.keys() - self.variables.keys())
        self.given = self.variables


class Session:
    def __init__(self, twin: Twin, run: Any, grid: tuple[int, int, int], values: list[Any]) -> None:
        is_evaluation = twin.sites[-1] and twin.sites[-1].kind is Kind.RESULT
        selection = (not is_evaluation and _settings.read("debug_programs")) or EVERY_PROGRAM
        boxes = array("I", (bound for box in selection.boxes for bounds in box for bound in bounds))
        places = run.start(twin.kernel, boxes.tobytes())
        arguments = zip(twin.kernel.labels, values, places, strict=True)
        self._launch = Launch(twin, grid, [Argument(label, value, *place) for label, value, place in arguments])
        self._twin = twin
        self._run = run
        self._request = _attached.request.get() if twin.has_frames else None
        if self._request and not any(map(self._is_requested, twin.sites[1:])):
            self._request.line = None
        self._levels: tuple[Any, bytes] = None, b""  # for these breakpoints
        self._followed: Program | None = None
        self._shown: list[_Shown] = []
        self._has_faulted = False
        self._steps = self._direct()
        self._outer = _frames.thread.session, _prompt.thread.program
        self.result: Any = None
        _frames.thread.session = self

    def __call__(self) -> Any:
        return next(self._steps, None)

    def close(self) -> None:
        self._steps.close()
        self._shown.clear()
        self.result = None
        _frames.thread.session, stopped = self._outer
        if not self._has_faulted or self._outer[0]:
            _prompt.thread.program = stopped

    def arrive(self, frame: FrameType) -> int:
        """The innermost stand-in asks this for its next line."""
        shown = self._shown[-1]
        shown.frame = frame
        shown.refresh()
        return shown.line

    def _direct(self) -> Generator[Any, None, None]:
        failures = []
        try:
            yield from self._run_to_end()
        except GeneratorExit:
            raise
        except BaseException as error:
            hide_frames(error)
            failures.append(error)
        if failures:
            yield failures.pop()

    def _levels_for(self, breakpoints: Breakpoints) -> bytes:
        request = self._request if self._request and not self._request.is_met else None
        if self._levels[0] != (breakpoints, request):
            sites = self._twin.sites
            levels = bytearray([NEVER, *(_LEVELS.get(site.kind, ALWAYS) for site in sites[1:])])
            requested = [n for n, site in enumerate(sites) if n and self._is_requested(site)] if request else []
            for number in (*self._twin.sites_for(breakpoints), *requested):
                levels[number] = ALWAYS
            self._levels = (breakpoints, request), bytes(levels)
        return self._levels[1]

    def _is_requested(self, site: Site) -> bool:
        if not self._request or self._request.is_met or site.kind is not Kind.LINE:
            return False
        place = self._request.line
        return place is None or (place[0] == site.function.file and place[1] in site.lines)

    def _program(self, index: int, id: tuple[int, int, int]) -> Program:
        return self._followed if self._followed and self._followed.index == index else Program(self._launch, index, id)

    def _stack(self, depth: int = sys.maxsize) -> list[_Call]:
        """Outermost first."""
        return [_Call(self._twin.sites[site], *rest) for site, *rest in reversed(self._run.stack(depth))]

    def _run_to_end(self) -> Iterator[Any]:
        try:
            yield from self._follow_events()
        except KeyboardInterrupt:
            # It came while Python ran, in a print perhaps. The kernel's place is to be shown all the same.
            if not self._shown and self._run.interrupt():
                yield from self._follow_events()
            raise

    def _follow_events(self) -> Iterator[Any]:
        first_fault = fault = None  # a finding of the sanitizer is a fault that need not end the launch
        while True:
            wishes = _attached.wishes() if self._twin.has_frames else _attached.Wishes()
            followed = self._followed.index if self._followed else -1
            try:
                event = self._run.advance(self._levels_for(wishes.breakpoints), followed, wishes.is_stepping)
            except BaseException:
                if fault:
                    yield from self._show_fault(*fault)
                    self._has_faulted = True
                raise
            fault = None
            match event:
                case None:
                    if first_fault:
                        _frames.thread.traceback = self._traceback_of(*first_fault)
                        self._has_faulted = True
                    return
                case ("end",):
                    yield from self._unwind(0)
                case ("site", index, id, number):
                    yield from self._at_site(self._program(index, id), self._twin.sites[number], wishes)
                case ("fault", index, id, text) if self._twin.has_frames:
                    fault = self._program(index, id), self._stack()
                    first_fault = first_fault or fault
                    if fault[1] and _settings.read("post_mortem"):
                        yield from self._show_fault(*fault)
                        yield from self._open_debugger(f"{text or 'Interrupted'}\nPost-mortem of program {id}\n")

    def _at_site(self, program: Program, site: Site, wishes: _attached.Wishes) -> Iterator[Any]:
        if site.kind is Kind.RESULT:
            _prompt.thread.result = self._stack(1)[0].readings
        elif site.kind is Kind.PRINT:
            readings = self._stack(1)[0].readings
            values = [fill(template, readings, program) for template in site.value]
            eval(site.code, site.function.scope, {"<values>": values, **site.function.closure})
        elif site.kind is Kind.RETURN:
            yield from self._return(program, self._stack(), wishes.is_stepping)
        elif site.kind is Kind.BREAK:
            calls = self._stack()
            yield from self._show(program, calls, site.line, wishes.is_stepping)
            args, kwargs = (fill(template, calls[-1].readings, program) for template in site.value)
            yield partial(_core.untraced, partial(site.code, *args, **(kwargs._asdict() if kwargs else {})))
        else:
            yield from self._show(program, self._stack(), site.line, wishes.is_stepping, is_new_statement=True)
            if self._request and self._is_requested(site):
                self._request.is_met = True
                yield from self._open_debugger()
            # A statement runs as a whole, so a breakpoint on a later line of it is met before it starts.
            for line in site.lines[1:]:
                if (real_path(site.function.file), line) in _attached.wishes().breakpoints.lines:
                    self._shown[-1].line = line
                    yield LEAVE

    def _open_debugger(self, heading: str = "") -> Iterator[Any]:
        """Stops at the innermost frame's line. Most debuggers stop at the next line that they hear of."""
        yield partial(_core.untraced, breakpoint)
        print(heading, end="", file=sys.stderr, flush=True)  # only now has pytest stopped capturing
        yield LEAVE

    def _show_fault(self, program: Program, calls: list[_Call]) -> Iterator[Any]:
        if calls:
            site, line, _ = calls[-1]
            yield from self._show(program, calls, line if line in site.lines else site.line, lingering=False)

    def _traceback_of(self, program: Program, calls: list[_Call]) -> TracebackType | None:
        """Runs stand-ins up to a fault that is past, unseen, and keeps their frames."""
        entered: list[_Shown] = []

        def steps() -> Generator[Any, None, None]:
            yield from self._show_fault(program, calls)
            entered.extend(self._shown)
            yield from self._unwind(0)

        outer, self._steps = self._steps, steps()
        try:
            _core.relay(self)
        finally:
            self._steps = outer
        traceback = None
        for shown in reversed(entered):
            assert shown.frame is not None
            traceback = TracebackType(traceback, shown.frame, shown.frame.f_lasti, shown.line)
        return traceback

    def _return(self, program: Program, calls: list[_Call], is_stepping: bool) -> Iterator[Any]:
        site, _, readings = calls[-1]
        is_shown = self._common_depth(program, calls) == len(calls)
        if is_shown or is_stepping:
            line = self._shown[len(calls) - 1].line if is_shown else site.line
            yield from self._show(program, calls, line, is_stepping)
            yield from self._unwind(len(calls) - 1, fill(site.value, readings, program))

    def _common_depth(self, program: Program, calls: list[_Call]) -> int:
        """How many of the stand-ins stand for these calls."""
        for depth, (shown, call) in enumerate(zip(self._shown, calls, strict=False)):
            if program is not self._followed or shown.site.function is not call.site.function:
                return depth
            if shown.site is not call.site:
                return depth + 1
        return min(len(self._shown), len(calls))

    def _unwind(self, depth: int, result: Any = None) -> Iterator[Any]:
        while len(self._shown) > depth:
            self._shown.pop()
            self.result = result
            yield RETURN
        if not depth:
            self._followed = None

    def _variables(self, program: Program, call: _Call, depth: int, lingering: bool) -> dict[str, Any]:
        """A variable whose scope has ended keeps its last value, as in Python, provided that this was seen."""
        before = self._shown[depth].variables if depth < len(self._shown) else {}
        constants = self._request.constants if self._request and not depth else {}
        variables = call.site.function.closure | constants | (before if lingering else {})
        for name, template in call.site.variables.items():
            value = fill(template, call.readings, program)
            # pdb's `display` takes the same object for the same value, which matters where it holds a NaN.
            variables[name] = before[name] if isinstance(value, Tile) and value._is_same(before.get(name)) else value
        return variables

    def _show(
        self, program: Program, calls: list[_Call], line: int, lingering: bool, is_new_statement: bool = False
    ) -> Iterator[Any]:
        """Leaves a stand-in in each of the calls, and the innermost at `line`."""
        yield from self._unwind(self._common_depth(program, calls))
        self._followed = program
        _prompt.stop_in(program)
        for depth, call in enumerate(calls):
            is_innermost = depth == len(calls) - 1
            site, variables = call.site, self._variables(program, call, depth, lingering)
            if depth == len(self._shown):
                self._shown.append(_Shown(site, line if is_innermost else site.line, variables))
                yield partial(site.function.stand_in, *map(variables.get, site.function.parameters))
                continue
            shown = self._shown[depth]
            if is_innermost:
                moves = is_new_statement or shown.line != line
            else:
                moves = shown.site is not site and shown.line not in site.lines
            shown.site, shown.variables = site, variables
            if moves:
                shown.line = line if is_innermost else site.line
                yield LEAVE
            else:
                shown.refresh()
