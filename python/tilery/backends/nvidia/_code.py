"""The code of one kernel for an NVIDIA GPU. Only what a launch needs is made at once; other stages when asked for."""

from __future__ import annotations

import os
import shlex
import time
import warnings
from functools import cached_property
from typing import Any, NamedTuple

from ... import _core, knobs
from ...compiler.errors import CompilationError
from ...runtime.cache import _digest
from ...runtime.errors import OptionError, OutOfResources
from .. import _plugin, _store
from ..compiler import MAX_THREADS, GPUTarget, shared_limit
from . import _cuda, _toolkit

COMPILER_STAGES = {"ttgir": 1, "mlir": 2, "llir": 3, "ptx": 4}  # with their TlyStage
STAGES = (*COMPILER_STAGES, "cubin", "sass")
REPLACEABLE = ("llir", "ptx", "cubin")
FIRST_CAPABILITY = 80
_FIRST_SPECIFIC = 90  # from this GPU on, the PTX is for it alone
_MAX_REGISTERS, _MAX_CLUSTER, _MAX_STAGES = 255, 16, 1 << 10


class Description(NamedTuple):
    """What launching the code takes. See TlyGpuProgram."""

    entry: str
    threads: int
    cluster: int
    registers: int
    shared_bytes: int
    scratch_bytes: int
    params: bytes | None


class Handles(NamedTuple):
    module: int
    function: int
    registers: int
    local_bytes: int
    max_threads: int


def _libraries(options: Any) -> dict[str, str]:
    given = dict(options.extern_libs)
    libraries = {"libdevice": given.pop("libdevice", None) or _toolkit.find_libdevice()} | given
    for name, path in libraries.items():
        if path and not os.path.isfile(path):
            raise FileNotFoundError(f"the library {name} is to be read from {path}, which is not a file")
    return {name: path for name, path in libraries.items() if path}


def _ptxas_flags(options: Any, line_info: bool) -> tuple[str, ...]:
    # The compiler has placed every FMA itself.
    flags = ["--fmad=false", *(["--generate-line-info"] if line_info else [])]
    if knobs.nvidia.disable_ptxas_opt:
        flags.append("--opt-level=0")
    return (*flags, *shlex.split(options.ptx_options or knobs.nvidia.ptxas_options or ""))


class Code:
    """`given` has stages that replace the compiler's; with a `description` too, nothing is compiled from `module`.

    Code for the simulator ends at LLVM IR, always has line info, and asks nothing of ptxas or the driver.
    """

    def __init__(
        self,
        module: _core.Module,
        name: str,
        target: GPUTarget,
        options: Any,
        given: dict[str, Any],
        description: Description | None,
        simulated: bool,
        machine: GPUTarget,
        tensor_maps: bool,
    ) -> None:
        self._module, self._name, self._target, self._options = module, name, target, options
        self._given, self._made, self._description = given, dict(given), description
        self._simulated, self._tensor_maps = simulated, tensor_maps
        is_portable = target.arch < _FIRST_SPECIFIC and machine.backend == "cuda"
        self._cubin_arch = max(target.arch, machine.arch) if is_portable else target.arch
        self._line_info = simulated or not knobs.compilation.disable_line_info
        self._libraries = _libraries(options)
        self._ptxas = "" if simulated else _toolkit.find_ptxas(self._cubin_arch)
        self._flags = () if simulated else _ptxas_flags(options, self._line_info)
        self.usage: tuple[int, int] | None = None  # registers and bytes of local memory, as ptxas counts them
        self.times: list[tuple[str, int]] = []  # microseconds for each stage that was made

    @cached_property
    def _compiler_options(self) -> tuple[Any, ...]:
        """The fields of TlyGpuOptions."""
        options = self._options
        if options.num_ctas > _MAX_CLUSTER:
            raise OutOfResources(options.num_ctas, _MAX_CLUSTER, "blocks in a cluster")
        if options.ptx_version is not None and options.ptx_version not in range(70, _toolkit.NEWEST_PTX + 1):
            raise OptionError(f"ptx_version must be from 70 to {_toolkit.NEWEST_PTX}, not {options.ptx_version!r}")
        newest = _toolkit.NEWEST_PTX if self._simulated else _toolkit.ptx_version(self._ptxas)
        return (
            f"sm_{self._target.arch}",
            options.num_warps,
            min(options.num_stages, _MAX_STAGES),
            options.num_ctas,
            min(options.maxnreg or 0, _MAX_REGISTERS),
            options.ptx_version or newest,
            shared_limit(self._target),
            bool(options.enable_fp_fusion),
            bool(options.enable_reflect_ftz),
            self._line_info,
            self._tensor_maps,
            tuple(map(os.fsencode, self._libraries.values())),
        )

    @cached_property
    def key(self) -> str:
        """The frontend's IR stands for the source: it holds whatever the kernel took from anywhere."""
        return _digest(
            _plugin.build_stamp(),
            self._module.text(self._line_info),
            (self._name, self._simulated, self._given, self._options.hash(), self._compiler_options),
            [_plugin.stamp(path) for path in self._libraries.values()],
            None if isinstance(self._ptxas, str) else (self._ptxas.build, self._flags, self._cubin_arch),
        )

    def _compile(self, stage: str) -> str | None:
        if self._target.arch < FIRST_CAPABILITY:
            raise RuntimeError(f"Tilery compiles for sm_{FIRST_CAPABILITY} and later, not for sm_{self._target.arch}")
        if (threads := self._options.num_warps * self._target.warp_size) > MAX_THREADS:
            raise OutOfResources(threads, MAX_THREADS, "threads")
        try:
            fields, text = _plugin.load().compile(
                self._module, self._name, self._compiler_options, COMPILER_STAGES[stage]
            )
        except CompilationError as error:
            if "libdevice" in self._libraries or "__nv_" not in str(error):
                raise
            raise CompilationError(None, None, f"{error}\n{_toolkit.NO_LIBDEVICE}") from None
        self._description = Description(*fields)
        return text

    @property
    def description(self) -> Description:
        if self._description is None:
            self._compile("ttgir")
        assert self._description is not None
        return self._description

    def _make(self, stage: str) -> Any:
        if stage == "sass":
            return _toolkit.disassemble(self.stage("cubin"))
        if stage == "cubin":
            if isinstance(self._ptxas, str):
                raise RuntimeError(f"there is no cubin, because {self._ptxas}")
            assembled = _toolkit.assemble(self._ptxas, self.stage("ptx"), self._cubin_arch, self._flags)
            self.usage = assembled[1:]
            return assembled.cubin
        if stage == "ptx" and "llir" in self._given:
            return _plugin.load().assemble(self._given["llir"], self._compiler_options)
        if (text := self._compile(stage)) is None:
            self.check_shared(shared_limit(self._target))
        return text

    def stage(self, stage: str) -> Any:
        if stage not in self._made:
            started = time.perf_counter_ns()
            self._made[stage] = made = self._make(stage)
            self.times.append((stage, (time.perf_counter_ns() - started) // 1000))
            if stage == "ptx" and knobs.nvidia.dump_nvptx:
                print(made)
        return self._made[stage]

    def check_shared(self, limit: int) -> None:
        if self.description.shared_bytes > limit:
            raise OutOfResources(self.description.shared_bytes, limit, "shared memory")

    @property
    def products(self) -> tuple[str, ...]:
        """The stages that running takes."""
        if self._simulated:
            return ("llir",)
        return ("ptx",) if isinstance(self._ptxas, str) and "cubin" not in self._given else ("ptx", "cubin")

    def fetch(self) -> dict[str, str]:
        """Takes the products from the disk cache, and returns their paths; none on a miss."""
        if knobs.compilation.always_compile or (entry := _store.fetch(self.key, self._name)) is None:
            return {}
        *fields, params = entry.facts["description"]
        self._description = Description._make([*fields, None if params is None else bytes.fromhex(params)])
        self.usage = entry.facts["usage"]
        self._made.update({stage: data if stage == "cubin" else data.decode() for stage, data in entry.stages.items()})
        return entry.paths

    def make_and_keep(self) -> dict[str, str]:
        """Makes the products, stores them, and returns their paths; none if they cannot be stored."""
        made = {stage: self.stage(stage) for stage in self.products}
        kept = self.products[-1:] if knobs.compilation.store_binary_only else self.products
        *fields, params = self.description
        facts = {"description": [*fields, None if params is None else params.hex()], "usage": self.usage}
        stages = {stage: made[stage] if stage == "cubin" else made[stage].encode() for stage in kept}
        return _store.keep(self.key, self._name, facts, stages)

    def simulate(self, signature: tuple[Any, ...]) -> _core.Kernel:
        llir = self.stage("llir")
        self.check_shared(shared_limit(self._target))
        return _plugin.load().simulate(signature, self.description, llir, f"sm_{self._target.arch}")

    def _image(self, device: int) -> bytes:
        if "cubin" in self.products and (_cuda.target(device).arch == self._cubin_arch or "cubin" in self._given):
            return self.stage("cubin")
        if isinstance(self._ptxas, str):
            warnings.warn(f"the driver compiles PTX in place of ptxas: {self._ptxas}", RuntimeWarning, stacklevel=1)
        return self.stage("ptx").encode()

    def load(self, signature: tuple[Any, ...], device: int) -> tuple[_core.Kernel, Handles]:
        known, options = _cuda.properties(device), self._options
        image = self._image(device)
        self.check_shared(known["max_shared_mem"])
        modes = (options.launch_cooperative_grid, options.launch_pdl, self._line_info)
        kernel, fields = _cuda.library().load(device, signature, self.description, image, *modes)
        handles, threads = Handles(*fields), self.description.threads
        if threads > handles.max_threads:
            if handles.registers * threads > known["max_num_regs"]:
                raise OutOfResources(handles.registers * threads, known["max_num_regs"], "registers")
            raise OutOfResources(threads, handles.max_threads, "threads")
        return kernel, handles
