"""`compile`: from a source to a kernel, through overrides, dumps and the disk cache."""

from __future__ import annotations

import os
import time
import warnings
from contextlib import suppress
from typing import Any

from .. import _settings, knobs
from .._diagnostics import USER_ERRORS, hide_frames
from ..backends import _plugin, backends
from ..backends._options import retarget
from ..backends._simulator import SimulatorBackend
from ..backends.compiler import _GPUS, _MAX_THREADS, BaseBackend, GPUTarget, _shared_limit, parse_target
from ..runtime.cache import _digest, get_cache_key, get_dump_manager, get_override_manager
from ..runtime.errors import OutOfResources
from ._kernel import CompiledKernel, LazyDict, Listings
from ._program import IR_STAGES, Program
from ._sources import ASTSource, IRSource, read_ir

__all__ = ["ASTSource", "CompiledKernel", "IRSource", "LazyDict", "compile", "make_backend"]


def make_backend(target: GPUTarget) -> BaseBackend:
    # The interpreter comes first, and takes any target that the others do not.
    for backend in reversed(backends.values()):
        if backend.compiler.supports_target(target):
            return backend.compiler(target)
    raise RuntimeError(f"no back end compiles for {target}")


def _code_class(target: GPUTarget) -> Any:
    from ..backends._code import code_class

    return code_class(target)


def _file_name(src: ASTSource | IRSource, stage: str) -> str:
    return f"{src.name[:60]}.{stage}"


def _overrides(src: ASTSource | IRSource, options: Any, backend: BaseBackend) -> dict[str, str]:
    """The files, by stage, that are to run in place of what the source compiles to."""
    stages = ["ttir", *["llir"] * (backend._runs_on == "sim")]
    if backend._runs_on in _GPUS:
        stages += _code_class(backend.target).replaceable
    found = {}
    if knobs.compilation.override:
        manager = get_override_manager(src.hash())
        found = {stage: path for stage in stages if (path := manager.get_file(_file_name(src, stage)))}
        for path in found.values():
            print(f"Overriding {src.name} with {path}")
        for stage in ("ttgir", "amdgcn") if len(stages) > 1 else ():
            if path := manager.get_file(_file_name(src, stage)):
                warnings.warn(f"{path} is ignored: Tilery writes {stage.upper()}, but does not read it", stacklevel=1)
    if found or not options.ir_override:
        return found
    extension = os.path.splitext(options.ir_override)[1][1:]
    return {extension if extension in stages else "ttir": options.ir_override}


def _read_stage(stage: str, path: str) -> str | bytes:
    with open(path, "rb") as file:
        return file.read() if stage in ("cubin", "hsaco") else file.read().decode(errors="replace")


def _make_program(src: ASTSource | IRSource, backend: BaseBackend, options: Any, shared: int | None) -> Program:
    target = retarget(backend.target, options.arch)
    module = src._make_ir(target, options)
    if isinstance(src, IRSource) and src.ext == "ptx":
        if target.backend != "cuda":
            raise ValueError(f"{src.path} holds PTX, so it needs an NVIDIA GPU as its target, not {target}")
        description = src._ptx.describe(options, shared, _shared_limit(target))
        return Program(module, target, src._kernel_name(), src._parameters(), options, {"ptx": src.src}, description)
    paths = _overrides(src, options, backend)
    if path := paths.pop("ttir", None):
        module = read_ir(path)[1]
    given = {stage: _read_stage(stage, path) for stage, path in paths.items()}
    return Program(module, target, src._kernel_name(), src._parameters(), options, given)


def _dump(src: ASTSource | IRSource, program: Program, stages: tuple[str, ...], simulated: bool) -> None:
    """Each stage is written as it is made, so those before a failure can be read."""
    manager = get_dump_manager(src.hash())
    with suppress(OutOfResources):
        for stage in stages:
            manager.put(program.listing(stage, simulated), _file_name(src, stage))
        if "cubin" in stages:
            with suppress(RuntimeError):  # no nvdisasm
                manager.put(program.listing("sass"), _file_name(src, "sass"))


def _can_compile(src: ASTSource | IRSource, program: Program) -> bool:
    return src.ext == "ptx" or (_plugin.is_installed() and _code_class(program.target).compiles_for(program.target))


def _build_for_gpu(program: Program, simulated: bool, metadata: dict[str, Any]) -> tuple[dict[str, str], bool]:
    """Completes the metadata. Returns the paths of what is in the disk cache, and whether it was there already."""
    code = program.code(simulated)
    paths = code.fetch()
    cached = bool(paths)
    try:
        paths = paths or code.make_and_keep()
    except OutOfResources as error:
        # The user may ask the kernel how much it needs. Loading it will raise.
        if error.name != "shared memory":
            raise
    description = code.description
    metadata.update(
        # Inductor loads the cubin from the folder that this names, so it must name none that may be damaged.
        hash=code.key if paths else _digest(code.key),
        shared=description.shared_bytes,
        num_warps=description.threads // program.target.warp_size,
        num_ctas=max(metadata["num_ctas"], description.cluster),
        global_scratch_size=description.scratch_bytes,
    )
    return paths, cached


def _compile(
    src: ASTSource | IRSource, backend: BaseBackend, given: dict[str, Any], device: int | None = None
) -> CompiledKernel:
    from ..runtime._placement import SCRATCH_ALIGNMENT

    started = time.perf_counter_ns()
    options = backend.parse_options(given | src.parse_options())
    program = _make_program(src, backend, options, given.get("shared"))
    program.machine, program.is_stored = backend.target, True
    # Inductor may pack the parameters of the kernels that it writes itself, and knows only Triton's.
    if isinstance(src, ASTSource) and str(src.fn.__module__).startswith("torch._inductor."):
        program.tensor_maps = False
    built = time.perf_counter_ns()

    target, runs_on = program.target, backend._runs_on
    simulated = runs_on == "sim"
    metadata = vars(options) | {
        "name": program.name,
        "hash": get_cache_key(src, backend, options),
        "target": target,
        "warp_size": target.warp_size,
        # The interpreter uses none, but occupancy formulas divide by it.
        "shared": 1024,
        "global_scratch_size": 0,
        "global_scratch_align": SCRATCH_ALIGNMENT,
        "profile_scratch_size": 0,
        "profile_scratch_align": 1,
    }
    # A kernel that was only named a GPU as its target still runs on the interpreter if it cannot be compiled.
    compiles = runs_on != "interp" and (simulated or device is not None or _can_compile(src, program))
    compiles = compiles and options.num_warps * target.warp_size <= _MAX_THREADS
    stages: tuple[str, ...] = ("ptx",) if src.ext == "ptx" else IR_STAGES
    made = stages
    if runs_on != "interp" and src.ext != "ptx":
        stages = (*IR_STAGES, "ttgir", "mlir", "llir", _code_class(target).assembly)
    if compiles:
        code = program.code(simulated)
        stages = (*stages, code.binary) if code.binary in code.products else stages
        made = stages[:-1] if simulated else stages
    if knobs.compilation.dump_ir:
        _dump(src, program, tuple(stage for stage in made if stage != "source"), simulated)
    paths, cached = _build_for_gpu(program, simulated, metadata) if compiles else ({}, False)
    if runs_on == "interp":
        program.on("interp")
    lowered = time.perf_counter_ns()

    kernel = CompiledKernel(src, metadata, Listings(program, stages, simulated), runs_on, device)
    kernel.metadata_group = paths
    if compiles and (usage := program.code(simulated).usage):
        kernel.n_regs, kernel.n_spills = usage[0], usage[1] // 4
    if listener := knobs.compilation.listener:
        lowering = list(program.code(simulated).times) if compiles else [("ttir", (lowered - built) // 1000)]
        rest = (time.perf_counter_ns() - built) // 1000 - sum(span for _, span in lowering)
        times = knobs.CompileTimes((built - started) // 1000, lowering, rest)
        listener(src=src, metadata=metadata, metadata_group=paths, times=times, cache_hit=cached)
    return kernel


def _backend(target: GPUTarget | None) -> BaseBackend:
    from ..runtime import _placement

    if target is None:
        return _placement.backend_for(_placement.choose_device(_placement.NO_DEVICE))
    backend = make_backend(target)
    return SimulatorBackend(target) if backend._runs_on in _GPUS and _settings.current().simulates else backend


def compile(
    src: ASTSource | IRSource | str | os.PathLike[str],
    target: GPUTarget | str | None = None,
    options: dict[str, Any] | None = None,
) -> CompiledKernel:
    """Compiles a source, or the file of TTIR or PTX at a path, for a target or its name: by default the driver's."""
    try:
        if isinstance(src, str | os.PathLike):
            src = IRSource(src)
        if not isinstance(src, ASTSource | IRSource):
            raise TypeError(f"compile takes an ASTSource, an IRSource or the path of a .ttir or .ptx file, not {src!r}")
        if not isinstance(target, GPUTarget | str | None):
            raise TypeError(f'the target must be a GPUTarget, or a name such as "sm_90", not {target!r}')
        return _compile(src, _backend(None if target is None else parse_target(target)), options or {})
    except USER_ERRORS as error:
        hide_frames(error)
        raise
