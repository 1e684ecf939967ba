"""The allocators that give a GPU kernel scratch memory. The interpreter and the simulator call neither."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

Allocator = Callable[[int, int, int | None], Any]  # (size, alignment, stream) -> an array


class NullAllocator:
    def __call__(self, size: int, alignment: int, stream: int | None) -> Any:
        raise RuntimeError(f"the kernel needs {size} bytes of scratch memory: call set_allocator first")


_NONE = NullAllocator()
_allocator: ContextVar[Allocator] = ContextVar("allocator", default=_NONE)
_profile_allocator: ContextVar[Allocator] = ContextVar("profile allocator", default=_NONE)


def _checked(allocator: Allocator | None) -> Allocator:
    if allocator is not None and not callable(allocator):
        raise TypeError(f"an allocator is a function of (size, alignment, stream), not {allocator!r}")
    return _NONE if allocator is None else allocator


def set_allocator(allocator: Allocator | None) -> None:
    """Names the function that allocates scratch memory, as for descriptors made in a kernel."""
    _allocator.set(_checked(allocator))


def set_profile_allocator(allocator: Allocator | None) -> None:
    """Names the function that allocates a profiler's buffers."""
    _profile_allocator.set(_checked(allocator))
