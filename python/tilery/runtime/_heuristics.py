"""@heuristics: a wrapper that computes some of a kernel's arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._diagnostics import USER_ERRORS, hide_frames
from ._config import Hook
from .jit import KernelInterface


def _arg_names(fn: Any, decorator: str) -> list[str]:
    if not hasattr(fn, "arg_names"):
        raise TypeError(f"@{decorator} goes above @jit, but {fn!r} is not a kernel")
    return fn.arg_names


class Heuristics(KernelInterface[Any]):
    """Computes some arguments from the others. See `heuristics`."""

    def __init__(self, fn: Any, arg_names: list[str], values: dict[str, Hook]) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            positional = dict(zip(self.arg_names, args, strict=False))
            for name, compute in self.values.items():
                kwargs[name] = compute(positional | kwargs)
            return self.fn.run(*args, **kwargs)
        except USER_ERRORS as error:
            hide_frames(error)
            raise


def heuristics(values: dict[str, Hook]) -> Callable[[Any], Heuristics]:
    """Sets each argument in `values` to what its function returns, given the other arguments by name."""
    return lambda fn: Heuristics(fn, _arg_names(fn, "heuristics"), values)
