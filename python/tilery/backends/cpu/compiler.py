"""Prepares kernels for the interpreter, under the rules of any target."""

from __future__ import annotations

from typing import Any

from .._options import DEFAULTS, Options
from ..compiler import BaseBackend, GPUTarget


class CPUBackend(BaseBackend):
    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend in DEFAULTS

    def hash(self) -> str:
        return f"interpreter-{self.target.backend}-{self.target.arch}"

    def parse_options(self, options: dict[str, Any]) -> Options:
        return Options(self.target, options)
