"""Operators that a library implements for CUDA, through `torch.library`, serve CPU tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch

from ._patching import is_torch, module_of, patch

_HOST_KEYS = {"CUDA": "CPU", "AutogradCUDA": "AutogradCPU"}


def _registrant_is_torch() -> bool:
    frame = sys._getframe()
    while frame.f_back and module_of(frame).startswith((__package__, "torch.library", "torch._library")):
        frame = frame.f_back
    return is_torch(frame)


def install(in_mode: Callable[[Any], Any]) -> None:
    @patch(torch.library.Library, "impl")
    def impl(original: Any, self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        if _registrant_is_torch() or fn is torch.library.fallthrough_kernel or not callable(fn):
            return original(self, op_name, fn, dispatch_key, **options)
        key = dispatch_key or self.dispatch_key
        # Where a library has an implementation for each device, CUDA's wins, whichever comes first.
        taken = vars(self).setdefault("_taken_for_cuda", set())
        if (op_name, key) in taken:
            return None
        if key in _HOST_KEYS:
            key, options["allow_override"] = _HOST_KEYS[key], True
            taken.add((op_name, key))
        return original(self, op_name, in_mode(fn), key, **options)
