"""The kernel that `compile` returns, and its launches."""

from __future__ import annotations

import operator
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from .. import _core, _settings, knobs
from .._diagnostics import USER_ERRORS, hide_frames
from ..backends import _platform
from ..backends.compiler import _GPUS, _MAX_THREADS, _name_of, _shared_limit
from ..runtime.errors import OutOfResources
from ._program import Program
from ._sources import ASTSource, IRSource

_MADE_FROM = {"ptx": ("cubin", "sass"), "amdgcn": ("hsaco",)}


class LazyDict:
    """What launch hooks are given. The kernel's `launch_metadata` function runs only if one calls `get`."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.extras: list[tuple[Callable[..., dict[str, Any]], tuple[Any, ...]]] = []

    def add(self, func: Callable[..., dict[str, Any]], args: tuple[Any, ...]) -> None:
        self.extras.append((func, args))

    def get(self) -> dict[str, Any]:
        while self.extras:
            func, args = self.extras.pop(0)
            self.data = self.data | func(*args)
        return self.data


class Listings(Mapping[str, Any]):
    """A kernel's code at each stage, made when it is asked for. "sass" can be asked for, but is not listed."""

    def __init__(self, program: Program, stages: tuple[str, ...], simulated: bool) -> None:
        self._program, self._stages, self._simulated = program, stages, simulated

    def __getitem__(self, stage: str) -> Any:
        later = [name for assembly, names in _MADE_FROM.items() if assembly in self._stages for name in names]
        if stage not in self._stages and stage not in later:
            kind = "this kernel" if later else "a kernel for the interpreter"
            raise KeyError(f"{kind} has no {stage}, only {', '.join(self._stages[:-1])} and {self._stages[-1]}")
        return self._program.listing(stage, self._simulated)

    def __contains__(self, stage: object) -> bool:
        return stage in self._stages

    def __iter__(self) -> Iterator[str]:
        return iter(self._stages)

    def __len__(self) -> int:
        return len(self._stages)


@cache
def _metadata_class(fields: tuple[str, ...]) -> Any:
    return namedtuple("KernelMetadata", fields)


def _is_set(hook: Any) -> bool:
    return bool(getattr(hook, "calls", hook))


def _call(hook: Callable[..., Any] | None, *args: Any) -> None:
    if hook is not None and getattr(hook, "calls", True):
        hook(*args)


def _extents(grid: Any) -> tuple[int, ...] | None:
    """None if the grid is empty, or so wrong that the launch will refuse it."""
    try:
        extents = tuple(map(operator.index, grid))
    except TypeError:
        return None
    return extents if 1 <= len(extents) <= 3 and all(0 < extent < 2**31 for extent in extents) else None


class CompiledKernel:
    """One specialization. `kernel[grid](*args)` launches it again, with or without its constants."""

    # Only ptxas and the driver count registers. Occupancy formulas divide by this, so it is a typical figure.
    n_regs = 32
    n_spills = 0
    n_max_threads = _MAX_THREADS

    def __init__(
        self, src: ASTSource | IRSource, metadata: dict[str, Any], asm: Listings, backend: str, device: int | None
    ) -> None:
        self.src = src
        self.name = metadata["name"]
        self.hash = metadata["hash"]
        self.metadata = _metadata_class(tuple(metadata))(**metadata)
        self.packed_metadata = (self.metadata.num_warps, self.metadata.num_ctas, self.metadata.shared)
        self.metadata_group: dict[str, str] = {}
        self.asm = asm
        self.module: Any = None
        self.function: Any = None
        self._program = asm._program
        self._backend, self._device = backend, device  # what it was compiled for
        self._loaded: _core.Kernel | None = None  # there; the launcher reads this
        self._loads: dict[tuple[str, int | None], _core.Kernel] = {}
        self._on_gpu: _core.Kernel | None = None  # the latest of those on a GPU, which a launch tries first

    @property
    def kernel(self) -> bytes:
        binary = "hsaco" if self.metadata.target.backend == "hip" else "cubin"
        if binary not in self.asm:
            raise AttributeError(f"{self.name} has no {binary}")
        return self.asm[binary]

    def _load(self, backend: str, device: int | None) -> _core.Kernel:
        if (loaded := self._loads.get((backend, device))) is not None:
            return loaded
        target = self.metadata.target
        if target.backend != "cpu" and (threads := self.metadata.num_warps * target.warp_size) > _MAX_THREADS:
            raise OutOfResources(threads, _MAX_THREADS, "threads")
        _call(knobs.runtime.kernel_load_start_hook, None, None, self.name, self.metadata_group, self.hash)
        loaded = self._program.on(backend, device)
        if device is not None:
            self.module, self.function, self.n_regs, local_bytes, self.n_max_threads = self._program.handles[device]
            self.n_spills, self._on_gpu = local_bytes // 4, loaded
        elif self.function is None:
            self.module, self.function = self._program.module, loaded
        self._loads[backend, device] = loaded
        _call(knobs.runtime.kernel_load_end_hook, self.module, self.function, self.name, self.metadata_group, self.hash)
        return loaded

    def _own_device(self) -> int | None:
        """None if the machine has no GPU of the vendor that it was compiled for."""
        if self._backend not in _GPUS or not (platform := _platform.named(self._backend)).is_available():
            return None
        return platform.current_device() if self._device is None else self._device

    def _init_handles(self) -> None:
        if self._loaded is not None:
            return
        if self._backend not in _GPUS:
            self._loaded = self._load(self._backend, None)
        elif (device := self._own_device()) is not None:
            self._loaded = self._load(self._backend, device)
        elif self.metadata.shared > (limit := _shared_limit(self.metadata.target)):
            raise OutOfResources(self.metadata.shared, limit, "shared memory")
        else:
            self._loaded = self._load("interp", None)

    def launch_metadata(self, grid: Any, stream: Any, *args: Any) -> LazyDict:
        self._init_handles()
        described = LazyDict({"name": self.name, "function": self.function, "stream": stream})
        if isinstance(self.src, ASTSource) and self.src.fn.launch_metadata:
            described.add(self.src.fn.launch_metadata, (grid, self.metadata, self.src._bind(args)))
        return described

    def _route(self, found: int, simulates: bool) -> tuple[str, int | None]:
        from ..runtime import _placement

        device = _placement.choose_device(found)
        target = self._program.target
        if target.backend not in _GPUS:
            return "interp", None
        if device == _placement.HOST:
            return "sim" if simulates else "interp", None
        if (platform := _platform.current()).name != target.backend:
            raise ValueError(
                f"{self.name} was compiled for {_name_of(target)}, and its arrays belong to {platform.title}"
            )
        return target.backend, device

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name} for {_name_of(self.metadata.target)}>"

    def _launch(self, grid: Any, stream: int | None, args: tuple[Any, ...]) -> None:
        settings, values = _settings.current(), self.src._values(args)
        if settings.trace is not None and (extents := _extents(grid)):
            settings.trace._watch(self, extents, values, partial(self._dispatch, settings, grid, stream, values))
        else:
            self._dispatch(settings, grid, stream, values)

    def _dispatch(self, settings: _settings.Settings, grid: Any, stream: int | None, values: list[Any]) -> None:
        found = _core.find_device(self._program.module, values)
        backend, device = self._route(found, settings.simulates)
        loaded = self._load(backend, device)
        if backend == "sim" and settings.counts is not None:
            run = partial(settings.counts.launch, loaded, grid, values)
        else:
            run = partial(loaded.launch, grid, values, stream)
        if not settings.verifies or (extents := _extents(grid)) is None:
            run()
            return
        from ..conformance import _verify

        if backend == "interp":
            run()
            _verify.note_interpreted(self.name)
        else:
            _verify.verified_launch(self, extents, values, run)

    def _launch_with_hooks(self, grid: Any, args: tuple[Any, ...], stream: int | None = None) -> None:
        enter, leave = knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook
        if not (_is_set(enter) or _is_set(leave)):
            self._run(grid, stream, args)
            return
        device = self._own_device()
        current = 0 if device is None else _platform.named(self._backend).current_stream(device)
        described = self.launch_metadata(grid, current if stream is None else stream, *args)
        _call(enter, described)
        try:
            self._run(grid, stream, args)
        finally:
            _call(leave, described)

    def _run(self, grid: Any, stream: int | None, args: tuple[Any, ...]) -> None:
        try:
            self._launch(grid, stream, args)
        except ValueError as error:
            from ..runtime import _staging

            if not _staging.can_retry(error):
                raise
            _staging.retry(partial(self._launch, grid, stream), (args,))

    def _run_flat(
        self,
        grid_x: int,
        grid_y: int,
        grid_z: int,
        stream: Any,
        function: Any,
        packed_metadata: Any,
        launch_metadata: Any,
        launch_enter_hook: Any,
        launch_exit_hook: Any,
        *args: Any,
    ) -> None:
        grid = (grid_x, grid_y, grid_z)
        _call(launch_enter_hook, launch_metadata)
        try:
            if not (self._on_gpu and self._on_gpu.try_launch(grid, self.src._values(args), stream)):
                self._run(grid, stream, args)
        finally:
            _call(launch_exit_hook, launch_metadata)

    @property
    def run(self) -> Callable[..., None]:
        """The launcher that PyTorch's Inductor calls. A property, because its unpickling leaves a None of this name."""
        return self._run_flat

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, stream: int | None = None) -> None:
            try:
                if not (self._on_gpu and self._on_gpu.try_launch(grid, self.src._values(args), stream)):
                    self._launch_with_hooks(grid, args, stream)
            except USER_ERRORS as error:
                hide_frames(error)
                raise

        return launch
