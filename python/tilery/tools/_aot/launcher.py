"""Writes the C source and the header that hold one specialization and launch it."""

from __future__ import annotations

import struct
from typing import Any

from ...compiler._program import Program
from . import BuildError, grid
from .interface import Interface, render
from .signature import IS_ONE, is_integer

_FRACTION_BITS = {"fp16": 10, "bf16": 7}


def _grid_names(interface: Interface, constants: dict[str, Any]) -> dict[str, str]:
    numbers = {name: int(value) for name, value in constants.items() if isinstance(value, int) and not abs(value) >> 63}
    names = {name: grid.literal(value) for name, value in numbers.items()}
    for (name, type, hint), in_c, _ in interface.all_arguments:
        if is_integer(type):
            names[name] = grid.literal(1) if hint == IS_ONE else f"(int64_t){in_c}"
    return names


def _kernel_parameters(interface: Interface) -> list[tuple[str, str]]:
    """The type and the value of each parameter of code that was compiled without tensor maps. See TlyGpuParam."""
    passed = []
    for (_, type, _), name, c_type in interface.arguments:
        if type in _FRACTION_BITS:
            passed.append(("uint16_t", f"round_to_16_bits({name}, {_FRACTION_BITS[type]})"))
        elif type == "fp32":
            passed.append(("float", f"(float){name}"))
        else:
            passed.append((c_type, f"{name} != 0" if type in ("i1", "u1") else name))
        if type.startswith("tensordesc"):
            passed.append(("uint32_t", "0"))  # its flags
    return passed + [("uint64_t", "0")] * 2  # scratch memory


def _image_lines(image: bytes) -> list[str]:
    """As words, which align it."""
    words = [f"{word:#x}," for (word,) in struct.iter_unpack("<Q", image + bytes(-len(image) % 8))]
    return [" ".join(words[first : first + 5]) for first in range(0, len(words), 5)]


def sources(interface: Interface, program: Program, constants: dict[str, Any], grid_text: str) -> dict[str, str]:
    """By extension."""
    extents = grid.translate(grid_text, _grid_names(interface, constants))
    passed = _kernel_parameters(interface)
    image = program.listing(interface.vendor.binary)
    description = program.code(False).description
    if description.scratch_bytes:
        raise BuildError(f"{program.name} needs scratch memory, which the generated launcher does not provide")
    values = {
        "kernel": interface,
        "vendor": interface.vendor,
        "program": program,
        "description": description,
        "constants": ", ".join(f"{name}={value}" for name, value in constants.items()),
        "grid_text": grid_text,
        "extents": extents,
        "passed": passed,
        "image_lines": _image_lines(image),
    }
    return {extension: render(f"launcher.{extension}", **values) for extension in ("c", "h")}
