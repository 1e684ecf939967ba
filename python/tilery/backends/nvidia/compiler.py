"""Compiles for NVIDIA's GPUs, and for the simulator of them."""

from __future__ import annotations

from typing import Any

from .._options import Options
from ..compiler import BaseBackend, GPUTarget


def _maps() -> str:
    from ... import _settings

    return "" if _settings.read("tensor_maps") else "-no-maps"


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
        return f"cuda-{self.target.arch}-{assembler}-{_plugin.build_stamp()}{_maps()}"

    def parse_options(self, options: dict[str, Any]) -> Options:
        return Options(self.target, options)


class _SimulatorBackend(CUDABackend):
    _runs_on = "sim"

    def hash(self) -> str:
        return f"simulator-{self.target.backend}-{self.target.arch}{_maps()}"
