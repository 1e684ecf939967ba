"""Tilery: the Triton language, with a fast CPU interpreter."""

from .runtime.jit import JITFunction, constexpr_function, jit

__all__ = ["JITFunction", "constexpr_function", "jit"]
