"""What a kernel is compiled for, and what a back end must provide to compile it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple


class GPUTarget(NamedTuple):
    backend: str  # "cpu", "cuda" or "hip"
    arch: Any  # 90, "gfx942"; 0 for the CPU
    warp_size: int


CPU = GPUTarget("cpu", 0, 32)


def parse_target(name: str | GPUTarget) -> GPUTarget:
    if isinstance(name, GPUTarget):
        return name
    if name == "cpu":
        return CPU
    import re

    if match := re.fullmatch(r"sm_?([1-9]\d{1,2})[af]?", name, re.ASCII):
        return GPUTarget("cuda", int(match[1]), 32)
    if re.fullmatch(r"gfx[0-9a-f]{3,4}", name):
        return GPUTarget("hip", name, 64 if name.startswith("gfx9") else 32)
    raise ValueError("expected cpu, or a GPU such as sm_90 or gfx942")


class BaseBackend(ABC):
    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    @staticmethod
    @abstractmethod
    def supports_target(target: GPUTarget) -> bool: ...

    @abstractmethod
    def hash(self) -> str:
        """Text that changes whenever this back end might compile differently."""

    @abstractmethod
    def parse_options(self, options: dict[str, Any]) -> Any:
        """Checks the options that it knows, ignores other names, and fills in the defaults."""

    @abstractmethod
    def _build(self, module: Any, name: str, parameters: list[tuple[str, str]]) -> Any:
        """Turns tile IR into something with `launch(grid, values)` and `ir()`. Parameters are (label, type)."""

    @staticmethod
    def parse_attr(desc: str) -> list[list[Any]]:
        return [["tt.divisibility", 16]] if "D" in desc else []
