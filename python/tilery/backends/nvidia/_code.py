"""The code of one kernel for an NVIDIA GPU: PTX, and what ptxas makes of it."""

from __future__ import annotations

import shlex
import warnings
from typing import Any

from ... import knobs
from ...runtime.errors import OptionError, OutOfResources
from .._code import Code
from ..compiler import GPUTarget
from . import _toolkit
from ._cuda import cuda

_FIRST_CAPABILITY = 80
_FIRST_SPECIFIC = 90  # from this GPU on, the PTX is for it alone
_MAX_REGISTERS, _MAX_CLUSTER = 255, 16


def _ptxas_flags(options: Any, line_info: bool) -> tuple[str, ...]:
    # The compiler has placed every FMA itself.
    flags = ["--fmad=false", *(["--generate-line-info"] if line_info else [])]
    if knobs.nvidia.disable_ptxas_opt:
        flags.append("--opt-level=0")
    return (*flags, *shlex.split(options.ptx_options or knobs.nvidia.ptxas_options or ""))


class CudaCode(Code):
    assembly, binary, replaceable = "ptx", "cubin", ("llir", "ptx", "cubin")

    @staticmethod
    def compiles_for(target: GPUTarget) -> bool:
        return target.arch >= _FIRST_CAPABILITY

    def _find_tools(self) -> None:
        arch, machine = self._target.arch, self._machine
        self._cubin_arch = max(arch, machine.arch) if arch < _FIRST_SPECIFIC and machine.backend == "cuda" else arch
        self._ptxas = "" if self._simulated else _toolkit.find_ptxas(self._cubin_arch)
        self._flags = () if self._simulated else _ptxas_flags(self._options, self._line_info)

    def _tools_stamp(self) -> Any:
        return None if isinstance(self._ptxas, str) else (self._ptxas.build, self._flags, self._cubin_arch)

    def _vendor_libraries(self) -> dict[str, str | None]:
        return {"libdevice": _toolkit.find_libdevice()}

    def _advice(self, message: str) -> str | None:
        return _toolkit.NO_LIBDEVICE if "libdevice" not in self._libraries and "__nv_" in message else None

    def _vendor_options(self) -> dict[str, Any]:
        options = self._options
        if options.num_ctas > _MAX_CLUSTER:
            raise OutOfResources(options.num_ctas, _MAX_CLUSTER, "blocks in a cluster")
        if options.ptx_version is not None and options.ptx_version not in range(70, _toolkit.NEWEST_PTX + 1):
            raise OptionError(f"ptx_version must be from 70 to {_toolkit.NEWEST_PTX}, not {options.ptx_version!r}")
        newest = _toolkit.NEWEST_PTX if self._simulated else _toolkit.ptx_version(self._ptxas)
        return {
            "max_registers": min(options.maxnreg or 0, _MAX_REGISTERS),
            "ptx_version": options.ptx_version or newest,
            "flush_in_library": bool(options.enable_reflect_ftz),
            "tensor_maps": self._tensor_maps,
        }

    def _compile(self, stage: str) -> Any:
        if not self.compiles_for(self._target):
            raise RuntimeError(f"Tilery compiles for sm_{_FIRST_CAPABILITY} and later, not for sm_{self._target.arch}")
        return super()._compile(stage)

    def _make(self, stage: str) -> Any:
        if stage == "sass":
            return _toolkit.disassemble(self.stage("cubin"))
        if stage == "cubin":
            if isinstance(self._ptxas, str):
                raise RuntimeError(f"there is no cubin, because {self._ptxas}")
            assembled = _toolkit.assemble(self._ptxas, self.stage("ptx"), self._cubin_arch, self._flags)
            self.usage = assembled[1:]
            return assembled.cubin
        made = super()._make(stage)
        if stage == "ptx" and knobs.nvidia.dump_nvptx:
            print(made)
        return made

    @property
    def products(self) -> tuple[str, ...]:
        if self._simulated:
            return ("llir",)
        return ("ptx",) if isinstance(self._ptxas, str) and "cubin" not in self._given else ("ptx", "cubin")

    def _image(self, device: int) -> bytes:
        if "cubin" in self.products and (cuda.target(device).arch == self._cubin_arch or "cubin" in self._given):
            return self.stage("cubin")
        if isinstance(self._ptxas, str):
            warnings.warn(f"the driver compiles PTX in place of ptxas: {self._ptxas}", RuntimeWarning, stacklevel=1)
        return self.stage("ptx").encode()
