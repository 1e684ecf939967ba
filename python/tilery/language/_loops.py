"""What `for` and `while` loop over. These only record their arguments, which the compiler reads."""

from __future__ import annotations

from typing import Any

from ._constants import _unwrap_if_constexpr


class _bounds:
    start: Any
    end: Any

    def __init__(self, arg1: Any, arg2: Any = None, step: Any = None) -> None:
        self.start, self.end = (0, arg1) if _unwrap_if_constexpr(arg2) is None else (arg1, arg2)
        self.step = 1 if _unwrap_if_constexpr(step) is None else step

    def __iter__(self) -> Any:
        raise RuntimeError(f"tl.{type(self).__name__} can only be looped over inside a @jit function")


class static_range(_bounds):
    """A range with constant bounds that is unrolled, so its variable is a constant too."""


class range(_bounds):
    """A run-time loop, like Python's `range` in a kernel. The other arguments are hints for GPU compilers."""

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: Any = None,
        loop_unroll_factor: Any = None,
        disallow_acc_multi_buffer: Any = False,
        flatten: Any = False,
        warp_specialize: Any = False,
        disable_licm: Any = False,
    ) -> None:
        super().__init__(arg1, arg2, step)
        counts = num_stages or 0, loop_unroll_factor or 0
        self._hints = (*counts, disallow_acc_multi_buffer, flatten, warp_specialize, disable_licm)


class condition:
    """The test of a `while`, with a hint for GPU compilers."""

    def __init__(self, arg1: Any, disable_licm: Any = False) -> None:
        self.condition = arg1
        self.disable_licm = disable_licm
