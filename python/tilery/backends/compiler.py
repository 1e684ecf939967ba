"""What a kernel is compiled for, and what a back end must provide to compile it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple


class GPUTarget(NamedTuple):
    backend: str  # "cpu", "cuda" or "hip"
    arch: Any  # 90, "gfx942"; 0 for the CPU
    warp_size: int


CPU = GPUTarget("cpu", 0, 32)
_GPUS = ("cuda", "hip")  # the back ends that run on one
_MAX_THREADS = 1024  # in one block of any GPU

_SHARED_KIB = {70: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 120: 99, 121: 99, "gfx950": 160}


def _shared_limit(target: GPUTarget) -> int:
    """The most shared memory that one program may have. Kernels choose their tiles by it, so the CPU has an H100's."""
    return 1024 * _SHARED_KIB.get(target.arch, 64 if target.backend == "hip" else 227)


def _name_of(target: GPUTarget) -> str:
    return {"cpu": "cpu", "cuda": f"sm_{target.arch}"}.get(target.backend, str(target.arch))


def parse_target(name: str | GPUTarget) -> GPUTarget:
    if isinstance(name, GPUTarget):
        return name
    if name == "cpu":
        return CPU
    import re

    name = str(name)
    if match := re.fullmatch(r"sm_?([1-9]\d{1,2})[af]?", name, re.ASCII):
        return GPUTarget("cuda", int(match[1]), 32)
    if re.fullmatch(r"gfx[0-9a-f]{3,4}", name):
        return GPUTarget("hip", name, 64 if name.startswith("gfx9") else 32)
    raise ValueError("expected cpu, or a GPU such as sm_90 or gfx942")


class BaseBackend(ABC):
    _runs_on = "interp"  # as Program.on names it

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

    @staticmethod
    def parse_attr(desc: str) -> list[list[Any]]:
        return [["tt.divisibility", 16]] if "D" in desc else []
