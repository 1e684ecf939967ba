"""Compiles for AMD's GPUs."""

from __future__ import annotations

from typing import Any

from .._options import Options
from ..compiler import BaseBackend, GPUTarget


class HIPBackend(BaseBackend):
    binary_ext = "hsaco"
    _runs_on = "hip"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend == "hip"

    def hash(self) -> str:
        from .. import _plugin

        return f"hip-{self.target.arch}-{_plugin.build_stamp()}"

    def parse_options(self, options: dict[str, Any]) -> Options:
        return Options(self.target, options)
