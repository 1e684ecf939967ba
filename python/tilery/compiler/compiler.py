"""`compile`, and the kernel that it returns."""

from __future__ import annotations

import os
import time
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from .. import _core, knobs
from .._diagnostics import USER_ERRORS, hide_frames
from ..backends import backends
from ..backends._options import retarget
from ..backends.compiler import BaseBackend, GPUTarget
from ..runtime.cache import get_cache_key, get_dump_manager, get_override_manager
from ..runtime.driver import driver
from ..runtime.errors import OutOfResources
from ._sources import ASTSource, IRSource, Parameter, read_ir

_MAX_GPU_THREADS = 1024


def make_backend(target: GPUTarget) -> BaseBackend:
    for backend in backends.values():
        if backend.compiler.supports_target(target):
            return backend.compiler(target)
    raise RuntimeError(f"no back end compiles for {target}")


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


class _Program:
    """The IR of a kernel, and what the back end made of it. It is pickled as text, and built again."""

    def __init__(self, module: Any, target: GPUTarget, name: str, parameters: list[Parameter]) -> None:
        self.module = _core.read_module(module, name) if isinstance(module, str) else module
        self.function = make_backend(target)._build(self.module, name, parameters)
        self._recipe = (target, name, parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Program, (self.module.text(True), *self._recipe)


class _Listings(Mapping[str, str]):
    """A kernel's IR as text, printed when it is asked for: "source" from the frontend, "ttir" as optimized."""

    _STAGES = ("source", "ttir")

    def __init__(self, program: _Program) -> None:
        self._program = program
        self._with_locations = not knobs.compilation.disable_line_info

    def __getitem__(self, stage: str) -> str:
        if stage not in self._STAGES:
            raise KeyError(f"a kernel for the interpreter has no {stage}, only {' and '.join(self._STAGES)}")
        module = self._program.module if stage == "source" else self._program.function.ir()
        return module.text(self._with_locations)

    def __iter__(self) -> Iterator[str]:
        return iter(self._STAGES)

    def __len__(self) -> int:
        return len(self._STAGES)


@cache
def _metadata_class(fields: tuple[str, ...]) -> Any:
    return namedtuple("KernelMetadata", fields)


def _call(hook: Callable[..., Any] | None, *args: Any) -> None:
    if hook is not None:
        hook(*args)


class CompiledKernel:
    """One specialization. `kernel[grid](*args)` launches it again, with or without its constants."""

    # The interpreter has no registers to count. Occupancy formulas divide by this, so it is a typical figure.
    n_regs = 32
    n_spills = 0
    n_max_threads = _MAX_GPU_THREADS

    def __init__(self, src: ASTSource | IRSource, metadata: dict[str, Any], program: _Program) -> None:
        self.src = src
        self.name = metadata["name"]
        self.hash = metadata["hash"]
        self.metadata = _metadata_class(tuple(metadata))(**metadata)
        self.packed_metadata = (self.metadata.num_warps, self.metadata.num_ctas, self.metadata.shared)
        self.metadata_group: dict[str, str] = {}
        self.asm = _Listings(program)
        self.module: Any = None
        self.function: Any = None
        self._program = program

    def _init_handles(self) -> None:
        if self.function is not None:
            return
        threads = self.metadata.num_warps * self.metadata.target.warp_size
        if self.metadata.target.backend != "cpu" and threads > self.n_max_threads:
            raise OutOfResources(threads, self.n_max_threads, "threads")
        _call(knobs.runtime.kernel_load_start_hook, None, None, self.name, self.metadata_group, self.hash)
        self.module, self.function = self._program.module, self._program.function
        _call(knobs.runtime.kernel_load_end_hook, self.module, self.function, self.name, self.metadata_group, self.hash)

    def launch_metadata(self, grid: Any, stream: Any, *args: Any) -> LazyDict:
        self._init_handles()
        described = LazyDict({"name": self.name, "function": self.function, "stream": stream})
        if isinstance(self.src, ASTSource) and self.src.fn.launch_metadata:
            described.add(self.src.fn.launch_metadata, (grid, self.metadata, self.src._bind(args)))
        return described

    def _launch(self, grid: Any, args: tuple[Any, ...]) -> None:
        self._init_handles()
        self.function.launch(grid, self.src._leaves(self.src._bind(args)))

    def _launch_with_hooks(self, grid: Any, args: tuple[Any, ...], stream: Any = 0) -> None:
        described = self.launch_metadata(grid, stream, *args)
        self._run(grid, described, knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook, args)

    def _run(self, grid: Any, described: Any, enter_hook: Any, exit_hook: Any, args: tuple[Any, ...]) -> None:
        from ..runtime import _staging

        _call(enter_hook, described)
        try:
            self._launch(grid, args)
        except ValueError as error:
            if not _staging.can_retry(error):
                raise
            _staging.retry(partial(self._launch, grid), (args,))
        finally:
            _call(exit_hook, described)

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
        self._run((grid_x, grid_y, grid_z), launch_metadata, launch_enter_hook, launch_exit_hook, args)

    @property
    def run(self) -> Callable[..., None]:
        """The launcher that PyTorch's Inductor calls. A property, because its unpickling leaves a None of this name."""
        return self._run_flat

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, stream: Any = 0) -> None:
            try:
                self._launch_with_hooks(grid, args, stream)
            except USER_ERRORS as error:
                hide_frames(error)
                raise

        return launch


def _override(src: ASTSource | IRSource, options: Any) -> str | None:
    """The file of IR, if any, that is to run in place of the source."""
    if knobs.compilation.override and (path := get_override_manager(src.hash()).get_file(f"{src.name[:60]}.ttir")):
        print(f"Overriding {src.name} with {path}")
        return path
    return options.ir_override


def _compile(src: ASTSource | IRSource, target: GPUTarget, given: dict[str, Any]) -> CompiledKernel:
    started = time.perf_counter_ns()
    backend = make_backend(target)
    options = backend.parse_options(given | src.parse_options())
    target = retarget(target, options.arch)
    module = src._make_ir(target, options)
    if path := _override(src, options):
        module = read_ir(path)[1]
    built = time.perf_counter_ns()
    name = src._kernel_name()
    program = _Program(module, target, name, src._parameters())
    lowered = time.perf_counter_ns()

    metadata = vars(options) | {
        "name": name,
        "hash": get_cache_key(src, backend, options),
        "target": target,
        "warp_size": target.warp_size,
        # The interpreter uses none, but occupancy formulas divide by it.
        "shared": 1024,
        "global_scratch_size": 0,
        "profile_scratch_size": 0,
    }
    kernel = CompiledKernel(src, metadata, program)
    if knobs.compilation.dump_ir:
        get_dump_manager(src.hash()).put(kernel.asm["ttir"], f"{src.name[:60]}.ttir")
    if listener := knobs.compilation.listener:
        spans = (built - started, lowered - built, time.perf_counter_ns() - lowered)
        frontend, lowering, rest = (span // 1000 for span in spans)
        times = knobs.CompileTimes(frontend, [("ttir", lowering)], rest)
        listener(src=src, metadata=metadata, metadata_group=kernel.metadata_group, times=times, cache_hit=False)
    return kernel


def compile(
    src: ASTSource | IRSource | str | os.PathLike[str],
    target: GPUTarget | None = None,
    options: dict[str, Any] | None = None,
) -> CompiledKernel:
    """Compiles a source, or the file of TTIR at a path, for a target: by default the driver's."""
    try:
        if isinstance(src, str | os.PathLike):
            src = IRSource(src)
        if not isinstance(src, ASTSource | IRSource):
            raise TypeError(f"compile takes an ASTSource, an IRSource or the path of a .ttir file, not {src!r}")
        if not isinstance(target, GPUTarget | None):
            raise TypeError(f"the target must be a GPUTarget, not {target!r}")
        return _compile(src, target or driver.active.get_current_target(), options or {})
    except USER_ERRORS as error:
        hide_frames(error)
        raise
