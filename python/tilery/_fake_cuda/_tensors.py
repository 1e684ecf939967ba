"""Puts the tensors that a script asks for on "cuda" on the CPU."""

from __future__ import annotations

import sys
import threading
from functools import cache, wraps
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import _queries

_CPU = torch.device("cpu")
_Generator = torch.Generator

# On the CPU these sum the gradients of 16-bit weights in 16 bits, and so are a poor reference. CUDA's use 32.
_SUMMED_IN_FP32 = (torch.layer_norm, torch.group_norm, torch.nn.functional.layer_norm, torch.nn.functional.group_norm)


def _on_host(device: Any) -> Any:
    if isinstance(device, torch.device):
        return _CPU if device.type == "cuda" else device
    if isinstance(device, str):
        return _CPU if device.partition(":")[0] == "cuda" else device
    return _CPU if type(device) is int else device


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in (torch.half, torch.bfloat16) else value


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if "device" in kwargs:
            kwargs["device"] = _on_host(kwargs["device"])
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        if func is torch.Tensor.to and len(args) > 1:
            args = (args[0], _on_host(args[1]), *args[2:])
        elif func is torch.Tensor.cuda or func is torch.Tensor.pin_memory:
            return args[0]
        elif func is torch.Tensor.record_stream:
            return None
        elif func in _SUMMED_IN_FP32 and args:
            return func(*map(_widened, args), **{key: _widened(arg) for key, arg in kwargs.items()}).to(args[0].dtype)
        elif func is torch.device:
            # Scripts compare "cuda:0" with a tensor's device, but ask plain "cuda" for its type.
            device = func(*args, **kwargs)
            return _on_host(device) if device.index is not None or _queries.is_torch(sys._getframe(1)) else device
        return func(*args, **kwargs)


class _GeneratorMeta(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Generator)


class _HostGenerator(_Generator, metaclass=_GeneratorMeta):
    def __new__(cls, device: Any = "cpu") -> Any:
        return _Generator(_on_host(device))


def _in_mode(function: Any) -> Any:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with _Mode():
            return function(*args, **kwargs)

    return call


def _patch(owner: Any, name: str) -> Any:
    """Replaces a method with the decorated function, which is given the original first."""
    original = getattr(owner, name)

    def decorator(replacement: Any) -> None:
        setattr(owner, name, wraps(original)(lambda *args, **kwargs: replacement(original, *args, **kwargs)))

    return decorator


@cache
def install() -> None:
    _queries.install()
    torch.Generator = _HostGenerator  # type: ignore[misc]
    torch.Tensor.is_cuda = property(lambda self: self.is_cpu and not _queries.is_torch(sys._getframe(1)))  # type: ignore

    @_patch(torch.autocast, "__init__")
    def autocast(original: Any, self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        original(self, device_type, dtype, *args, **kwargs)

    # A mode belongs to its thread, and is off while it handles a call, as it does `backward`.
    @_patch(threading.Thread, "start")
    def start(original: Any, self: Any) -> None:
        self.run = _in_mode(self.run)
        original(self)

    torch.autograd._engine_run_backward = _in_mode(torch.autograd._engine_run_backward)
    _Mode().__enter__()
