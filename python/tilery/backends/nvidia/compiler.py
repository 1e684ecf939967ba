"""Compiles for NVIDIA's GPUs, and for the simulator of them."""

from __future__ import annotations

from typing import Any

from .._options import Options
from .._simulator import maps_suffix
from ..compiler import BaseBackend, GPUTarget


class CUDABackend(BaseBackend):
    binary_ext = "cubin"
    _runs_on = "cuda"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend == "cuda"

    def hash(self) -> str:
        from .. import _plugin
        from . import _toolkit

        ptxas = _toolkit.find_ptxas(self.target.arch)
        assembler = "driver" if isinstance(ptxas, str) else "ptxas-{}.{}".format(*ptxas.release)
        return f"cuda-{self.target.arch}-{assembler}-{_plugin.build_stamp()}{maps_suffix()}"

    def parse_options(self, options: dict[str, Any]) -> Options:
        return Options(self.target, options)
