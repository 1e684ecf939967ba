"""Compile-time questions about the target. On the plain CPU interpreter, every test is false."""

from __future__ import annotations

from typing import Any

from ..runtime.jit import constexpr_function
from ._builtin import current_compiler

__all__ = "cuda_capability_geq current_target is_cuda is_hip is_hip_cdna3 is_hip_cdna4 is_hip_gfx1250".split()


def current_target() -> Any:
    """The GPUTarget of the kernel being compiled or, outside one, of the active driver."""
    if compiler := current_compiler.get():
        return compiler.target
    from ..runtime.driver import driver

    return driver.active.get_current_target()


vars(current_target)["__triton_builtin__"] = True


@constexpr_function
def is_cuda() -> bool:
    return current_target().backend == "cuda"


@constexpr_function
def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    """Whether the target is an NVIDIA GPU of at least this compute capability."""
    return is_cuda() and current_target().arch >= 10 * major + minor


@constexpr_function
def is_hip() -> bool:
    return current_target().backend == "hip"


@constexpr_function
def is_hip_cdna3() -> bool:
    return current_target().arch == "gfx942"


@constexpr_function
def is_hip_cdna4() -> bool:
    return current_target().arch == "gfx950"


@constexpr_function
def is_hip_gfx1250() -> bool:
    return current_target().arch == "gfx1250"
