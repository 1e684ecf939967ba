"""Compiles for the simulator of any GPU."""

from __future__ import annotations

from .cpu.compiler import CPUBackend


def maps_suffix() -> str:
    from .. import _settings

    return "" if _settings.read("tensor_maps") else "-no-maps"


class SimulatorBackend(CPUBackend):
    _runs_on = "sim"

    def hash(self) -> str:
        return f"simulator-{self.target.backend}-{self.target.arch}{maps_suffix()}"
