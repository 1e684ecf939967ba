"""The code of one kernel for a GPU. Only what a launch needs is made at once; other stages when asked for."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

from .. import _core, knobs
from ..compiler.errors import CompilationError
from ..runtime.cache import _digest
from ..runtime.errors import OutOfResources
from . import _platform, _plugin, _store
from .compiler import _MAX_THREADS, GPUTarget, _name_of, _shared_limit

BINARIES = ("cubin", "hsaco")
_COMPILER_STAGES = {"ttgir": 1, "mlir": 2, "llir": 3, "ptx": 4, "amdgcn": 4, "object": 5}  # with their TlyStage
_MAX_STAGES = 1 << 10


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


class CompilerOptions(NamedTuple):
    """The fields of TlyGpuOptions."""

    target: str
    num_warps: int
    num_stages: int
    num_ctas: int
    max_registers: int = 0
    ptx_version: int = 0
    shared_limit: int = 0
    waves_per_unit: int = 0
    matrix_rows: int = 0
    fuse_floats: bool = True
    flush_in_library: bool = False
    line_info: bool = True
    tensor_maps: bool = False
    libraries: tuple[bytes, ...] = ()


class Code(ABC):
    """`given` has stages that replace the compiler's; with a `description` too, nothing is compiled from `module`.

    Code for the simulator ends at LLVM IR, always has line info, and asks nothing of the vendor's programs or driver.
    """

    assembly: str  # the names of the vendor's two stages
    binary: str
    replaceable: tuple[str, ...]  # the stages that may be given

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
        self._simulated, self._machine, self._tensor_maps = simulated, machine, tensor_maps
        self._line_info = simulated or not knobs.compilation.disable_line_info
        self._libraries = self._find_libraries()
        self.usage: tuple[int, int] | None = None  # registers and bytes of local memory, if the vendor's tools tell
        self.times: list[tuple[str, int]] = []  # microseconds for each stage that was made
        self._find_tools()

    @staticmethod
    @abstractmethod
    def compiles_for(target: GPUTarget) -> bool: ...

    @abstractmethod
    def _find_tools(self) -> None: ...

    @abstractmethod
    def _tools_stamp(self) -> Any:
        """Changes when they might make other code."""

    @abstractmethod
    def _vendor_libraries(self) -> dict[str, str | None]: ...

    @abstractmethod
    def _advice(self, message: str) -> str | None:
        """How to install the library whose lack caused an error."""

    @abstractmethod
    def _vendor_options(self) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def products(self) -> tuple[str, ...]:
        """The stages that running takes."""

    @abstractmethod
    def _image(self, device: int) -> bytes: ...

    def _find_libraries(self) -> dict[str, str]:
        libraries = self._vendor_libraries() | dict(self._options.extern_libs)
        for name, path in libraries.items():
            if path and not os.path.isfile(path):
                raise FileNotFoundError(f"the library {name} is to be read from {path}, which is not a file")
        return {name: path for name, path in libraries.items() if path}

    @cached_property
    def _compiler_options(self) -> CompilerOptions:
        options = self._options
        return CompilerOptions(
            _name_of(self._target),
            options.num_warps,
            min(options.num_stages, _MAX_STAGES),
            options.num_ctas,
            shared_limit=_shared_limit(self._target),
            fuse_floats=bool(options.enable_fp_fusion),
            line_info=self._line_info,
            libraries=tuple(map(os.fsencode, self._libraries.values())),
            **self._vendor_options(),
        )

    @cached_property
    def key(self) -> str:
        """The frontend's IR stands for the source: it holds whatever the kernel took from anywhere."""
        return _digest(
            _plugin.build_stamp(),
            self._module.text(self._line_info),
            (self._name, self._simulated, self._given, self._options.hash(), self._compiler_options),
            [_plugin.stamp(path) for path in self._libraries.values()],
            self._tools_stamp(),
        )

    def _compile(self, stage: str) -> Any:
        if (threads := self._options.num_warps * self._target.warp_size) > _MAX_THREADS:
            raise OutOfResources(threads, _MAX_THREADS, "threads")
        try:
            fields, text = _plugin.load().compile(
                self._module, self._name, self._compiler_options, _COMPILER_STAGES[stage]
            )
        except CompilationError as error:
            if not (advice := self._advice(str(error))):
                raise
            raise CompilationError(None, None, f"{error}\n{advice}") from None
        self._description = Description(*fields)
        return text

    @property
    def description(self) -> Description:
        if self._description is None:
            self._compile("ttgir")
        assert self._description is not None
        return self._description

    def _make(self, stage: str) -> Any:
        if stage in (self.assembly, "object") and "llir" in self._given:
            return _plugin.load().assemble(self._given["llir"], self._compiler_options, stage == "object")
        if (text := self._compile(stage)) is None:
            self.check_shared(_shared_limit(self._target))
        return text

    def stage(self, stage: str) -> Any:
        if stage not in self._made:
            started = time.perf_counter_ns()
            self._made[stage] = self._make(stage)
            self.times.append((stage, (time.perf_counter_ns() - started) // 1000))
        return self._made[stage]

    def check_shared(self, limit: int) -> None:
        if self.description.shared_bytes > limit:
            raise OutOfResources(self.description.shared_bytes, limit, "shared memory")

    def fetch(self) -> dict[str, str]:
        """Takes the products from the disk cache, and returns their paths; none on a miss."""
        if knobs.compilation.always_compile or (entry := _store.fetch(self.key, self._name)) is None:
            return {}
        *fields, params = entry.facts["description"]
        self._description = Description._make([*fields, None if params is None else bytes.fromhex(params)])
        self.usage = entry.facts["usage"]
        self._made.update({stage: data if stage in BINARIES else data.decode() for stage, data in entry.stages.items()})
        return entry.paths

    def make_and_keep(self) -> dict[str, str]:
        """Makes the products, stores them, and returns their paths; none if they cannot be stored."""
        made = {stage: self.stage(stage) for stage in self.products}
        kept = self.products[-1:] if knobs.compilation.store_binary_only else self.products
        *fields, params = self.description
        facts = {"description": [*fields, None if params is None else params.hex()], "usage": self.usage}
        stages = {stage: made[stage] if stage in BINARIES else made[stage].encode() for stage in kept}
        return _store.keep(self.key, self._name, facts, stages)

    def simulate(self, signature: tuple[Any, ...]) -> _core.Kernel:
        llir = self.stage("llir")
        self.check_shared(_shared_limit(self._target))
        return _plugin.load().simulate(signature, self.description, llir, _name_of(self._target))

    def load(self, signature: tuple[Any, ...], device: int) -> tuple[_core.Kernel, Handles]:
        platform, options = _platform.named(self._target.backend), self._options
        known = platform.properties(device)
        image = self._image(device)
        self.check_shared(known["max_shared_mem"])
        modes = (options.launch_cooperative_grid, getattr(options, "launch_pdl", False), self._line_info)
        kernel, fields = platform.library().load(device, signature, self.description, image, *modes)
        handles, threads = Handles(*fields), self.description.threads
        if threads > handles.max_threads:
            if handles.registers * threads > known["max_num_regs"]:
                raise OutOfResources(handles.registers * threads, known["max_num_regs"], "registers")
            raise OutOfResources(threads, handles.max_threads, "threads")
        return kernel, handles


def code_class(target: GPUTarget) -> type[Code]:
    if target.backend == "hip":
        from .amd._code import HipCode

        return HipCode
    from .nvidia._code import CudaCode

    return CudaCode
