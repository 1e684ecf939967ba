"""Records one launch, by running it again on copies of the arrays as they were before it."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .. import _core
from .._debugger._selection import Selection
from .._diagnostics import USER_ERRORS
from .._sanitizer import _launch_site
from ..compiler._sources import ASTSource
from ..conformance._launch import Argument, Launch
from ..conformance._subjects import on_host
from ..runtime._arguments import resolve
from ..runtime._types import element_size
from . import _compiled, _page
from ._outline import Outline

WORK = 10**9  # about a second's worth
SECONDS = 20.0  # ends a recording on a machine that is far slower than that supposes
MAX_FOLLOWED = 64
MAX_ARRAYS = 64
MAX_ARRAY_BYTES = 2 << 30
_MAX_TEXT = 2000
_PAGE, _FIRST_PAGE = 4096, 1 << 34

Id = tuple[int, ...]


class _Result(NamedTuple):
    """See TlyRecording."""

    heap: bytes
    started: int
    covered: int
    is_cut: bool
    tallies: int
    charts: list[dict[str, Any]]
    programs: list[dict[str, Any]]
    faulty: Id | None
    fault: str | None


class _Array(NamedTuple):
    name: str
    argument: int  # or -1
    view: Argument

    def for_core(self) -> tuple[Any, ...]:
        size = element_size(self.view.dtype)
        axes = [axis for axis in zip(self.view.shape, self.view.strides, strict=True) if axis[0] != 1] or [(1, size)]
        return (
            (self.name, size, *map(tuple, zip(*axes, strict=True))),
            self.argument,
            self.view.storage,
            self.view.offset,
        )


def _arrays(launch: Launch) -> list[_Array]:
    named = enumerate(zip(launch.program.parameters, launch.arguments, strict=True))
    arrays = [_Array(label, index, argument) for index, ((label, _), argument) in named if argument.storage >= 0]
    others = sorted(set(range(len(launch.storages))) - {array.view.storage for array in arrays})
    for number, storage in enumerate(others, 1):
        view = Argument(0, storage, 0, "u8", (len(launch.storages[storage].data),), (1,))
        arrays.append(_Array(f"indirect {number}", -1, view))
    return arrays[:MAX_ARRAYS]


def _aligned(launch: Launch) -> Launch:
    """With its storages where a GPU's allocator would put them, or coalescing would depend on the luck of malloc."""
    pages = (len(storage.data) // _PAGE + 2 for storage in launch.storages)
    starts = itertools.accumulate(pages, initial=_FIRST_PAGE)
    # The kernel was compiled for what an address is modulo 16.
    return launch.moved([page * _PAGE + old.address % 16 for old, page in zip(launch.storages, starts, strict=False)])


def _array_bytes(values: Sequence[Any]) -> int:
    spans = set()
    for value in values:
        with suppress(*USER_ERRORS):  # a scalar, or something that the launch will refuse
            memory = resolve(value.base if hasattr(value, "block_shape") else value)
            spans.add((memory.device, memory.begin, max(memory.size, 0)))
    return sum(size for _, _, size in spans)


def _selected(selection: Selection | None, grid: Id) -> Iterator[Id]:
    for box in selection.boxes if selection else ():
        axes = [
            range(first, min(last + 1, extent))[:MAX_FOLLOWED] for (first, last), extent in zip(box, grid, strict=True)
        ]
        yield from (id[::-1] for id in itertools.product(*axes[::-1]))


def _blamed(error: BaseException | None) -> list[Id]:
    """The programs that an error names."""
    named = re.findall(r"program \((\d+), (\d+), (\d+)\)", str(error or "")[:_MAX_TEXT])
    return [tuple(map(int, id)) for id in named]


def _constants(kernel: Any) -> list[tuple[str, str]]:
    if not isinstance(kernel.src, ASTSource):
        return []
    names = kernel.src.fn.arg_names
    return [
        (names[path[0]] + "".join(f"[{index}]" for index in path[1:]), str(getattr(value, "value", value))[:200])
        for path, value in kernel.src.constants.items()
    ]


class Recording:
    """Made before the launch, and completed after it."""

    def __init__(self, number: int, kernel: Any, grid: Sequence[int], values: list[Any]) -> None:
        self._number, self._grid = number, (*grid, 1, 1)[:3]
        self._label = f"{kernel.name}[{', '.join(map(str, grid))}]"
        self._description = {
            "name": kernel.name,
            "grid": self._grid,
            "rank": len(grid),
            "launchedAt": _launch_site()[0][:2],
            "constants": _constants(kernel),
        }
        self._launch: Launch | None = None
        try:
            if (size := _array_bytes(values)) > MAX_ARRAY_BYTES:
                raise ValueError(
                    f"its arrays take {size / 2**30:.1f} GiB, and a trace copies {MAX_ARRAY_BYTES / 2**30:g} GiB"
                )
            self._launch = _aligned(Launch.snapshot(kernel._program, grid, values)[0])
        except (*USER_ERRORS, MemoryError) as error:
            self._description["problem"] = str(error) or "memory ran out"

    def _on_copies(self, kernel: _core.Kernel) -> tuple[Any, ...]:
        assert self._launch
        return kernel, self._grid, *on_host(self._launch)

    def _record(self, launch: Launch, outline: Outline, wanted: list[Id], allowance: int) -> _Result:
        width, height, depth = self._grid
        indices = {(z * height + y) * width + x for x, y, z in wanted if x < width and y < height and z < depth}
        arrays = [array.for_core() for array in _arrays(launch)]
        limits = (WORK, allowance, MAX_FOLLOWED, SECONDS)
        copies = self._on_copies(launch.program.on("interp"))
        return _Result(*_core.record_launch(copies, arrays, outline.roles, sorted(indices), limits))

    def _describe(self, launch: Launch, wanted: list[Id], allowance: int) -> tuple[dict[str, Any], _Result]:
        outline = Outline(launch.program.on("interp"))
        result = self._record(launch, outline, wanted, allowance)
        if result.faulty and result.faulty not in [program["id"] for program in result.programs]:
            result = self._record(launch, outline, [result.faulty, *wanted], allowance)
        arrays = [
            {"name": array.name, "dtype": array.view.dtype, "shape": array.view.shape, **chart}
            for array, chart in zip(_arrays(launch), result.charts, strict=True)
        ]
        recorded = {
            "arrays": arrays,
            "programs": result.programs,
            "started": result.started,
            "covered": result.covered,
            "isCut": result.is_cut,
            "tallies": result.tallies,
            "faulty": result.faulty,
            "fault": result.fault,
        }
        return outline.describe() | recorded | _compiled.describe(launch.program, outline, self._on_copies), result

    def make(self, selection: Selection | None, allowance: int, room: int, error: BaseException | None) -> _page.Entry:
        """`allowance` is for its steps, and `room` for all of it. `error` is what the launch raised."""
        if error:
            self._description["error"] = (str(error) or "It was interrupted.")[:_MAX_TEXT]
        if self._launch:
            wanted = [*_blamed(error), *itertools.islice(_selected(selection, self._grid), MAX_FOLLOWED)]
            try:
                recorded, result = self._describe(self._launch, wanted, allowance)
                if len(data := _page.pack(self._description | recorded, result.heap)) > room:
                    raise ValueError("the page has no room left for it")
                has_all = len(result.programs) == math.prod(self._grid) or result.fault
                return _page.Entry(self._number, self._label, result.is_cut or not has_all, data)
            except (*USER_ERRORS, MemoryError) as problem:
                self._description["problem"] = str(problem)[:_MAX_TEXT] or "memory ran out"
        return _page.Entry(self._number, self._label, False, _page.pack(self._description, b""))
