"""The code of one kernel for an AMD GPU. The compiler writes an object, which is linked into an hsaco."""

from __future__ import annotations

import struct
from typing import Any

from ... import knobs
from .. import _plugin
from .._code import Code
from ..compiler import GPUTarget
from . import _rocm

ARCHITECTURES = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1101", "gfx1102")
_MAX_WAVES, _MAX_ROWS = 64, 32
_ELF_HEADER = struct.Struct("<4s14xH20xQ10xHH2x")  # its magic, machine, and table of sections
_AMDGPU = 224


def _is_whole(image: bytes) -> bool:
    """HIP is not told an image's size, and reads as far as the header says."""
    magic, machine, start, size, count = _ELF_HEADER.unpack_from(image.ljust(_ELF_HEADER.size))
    return (magic, machine) == (b"\x7fELF", _AMDGPU) and start + size * count <= len(image)


class HipCode(Code):
    assembly, binary, replaceable = "amdgcn", "hsaco", ("llir", "hsaco")

    @staticmethod
    def compiles_for(target: GPUTarget) -> bool:
        return target.arch in ARCHITECTURES

    def _find_tools(self) -> None:
        self._linker = None if self._simulated else _rocm.find_linker()

    def _tools_stamp(self) -> Any:
        return self._linker and _plugin.stamp(self._linker)

    def _vendor_libraries(self) -> dict[str, str | None]:
        return {name: _rocm.find_library(name) for name in _rocm.LIBRARIES}

    def _advice(self, message: str) -> str | None:
        lacking = [name for name in _rocm.LIBRARIES if name not in self._libraries and f"'__{name}_" in message]
        return _rocm.no_library(lacking[0]) if lacking else None

    def _vendor_options(self) -> dict[str, Any]:
        return {
            "waves_per_unit": min(self._options.waves_per_eu, _MAX_WAVES),
            "matrix_rows": min(self._options.matrix_instr_nonkdim, _MAX_ROWS),
        }

    def _compile(self, stage: str) -> Any:
        if not self.compiles_for(self._target):
            raise RuntimeError(f"Tilery compiles for {', '.join(ARCHITECTURES)}, not for {self._target.arch}")
        return super()._compile(stage)

    def _make(self, stage: str) -> Any:
        if stage != "hsaco":
            return super()._make(stage)
        if not self._linker:
            raise RuntimeError(f"there is no hsaco: {_rocm.no_linker()}")
        if knobs.amd.dump_amdgcn:
            print(self.stage("amdgcn"))
        return _rocm.link(self._linker, super()._make("object"))

    @property
    def products(self) -> tuple[str, ...]:
        if self._simulated:
            return ("llir",)
        return ("hsaco",) if self._linker or "hsaco" in self._given else ("amdgcn",)

    def _image(self, device: int) -> bytes:
        if not _is_whole(image := self.stage("hsaco")):
            raise ValueError(f"what overrides {self._name} is not a whole code object for an AMD GPU")
        return image
