"""Puts the tensors that a script asks for on "cuda" on the CPU."""

from __future__ import annotations

import sys
import threading
from functools import cache, wraps
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import _operators, _precision, _queries, _random
from ._patching import is_torch, patch

_CPU = torch.device("cpu")
_Generator = torch.Generator


def _on_host(device: Any) -> Any:
    if isinstance(device, torch.device):
        return _CPU if device.type == "cuda" else device
    if isinstance(device, str):
        return _CPU if device.partition(":")[0] == "cuda" else device
    return _CPU if type(device) is int else device


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if "device" in kwargs:
            kwargs["device"] = _on_host(kwargs["device"])
        if kwargs.get("generator") is _random.default_generator:
            kwargs["generator"] = None
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        if func is torch.Tensor.to and len(args) > 1:
            args = (args[0], _on_host(args[1]), *args[2:])
        elif func is torch.Tensor.cuda or func is torch.Tensor.pin_memory:
            return args[0]
        elif func is torch.Tensor.record_stream:
            return None
        elif func is torch.device:
            # Scripts compare "cuda:0" with a tensor's device, but ask plain "cuda" for its type.
            device = func(*args, **kwargs)
            return _on_host(device) if device.index is not None or is_torch(sys._getframe(1)) else device
        return _precision.call(func, args, kwargs)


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


@cache
def install() -> None:
    _random.install()
    _queries.install()
    _precision.install()
    _operators.install(_in_mode)
    torch.Generator = _HostGenerator  # type: ignore[misc]
    torch.Tensor.is_cuda = property(lambda self: self.is_cpu and not is_torch(sys._getframe(1)))  # type: ignore

    @patch(torch.serialization, "default_restore_location")
    def restore(original: Any, storage: Any, location: str) -> Any:
        return original(storage, str(_on_host(location)))

    @patch(torch, "get_device_module")
    def device_module(original: Any, device: Any = None) -> Any:
        is_cuda = device is None or _on_host(device) is not device
        return torch.cuda if is_cuda and not is_torch(sys._getframe(2)) else original(device)

    # Dynamo is PyTorch's own code, so it would trace the script as if there were no card.
    @patch(torch, "compile")
    def compile(original: Any, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **(kwargs if is_torch(sys._getframe(2)) else kwargs | {"disable": True}))

    # A mode belongs to its thread, and is off while it handles a call, as it does `backward`.
    @patch(threading.Thread, "start")
    def start(original: Any, self: Any) -> None:
        self.run = _in_mode(self.run)
        original(self)

    # Kernels copied from Inductor's output come with these.
    guards: Any = torch._C._dynamo.guards
    guards._empty_strided_cuda = guards._empty_strided_cpu
    torch._C._cuda_getCurrentRawStream = lambda device: 0

    torch.autograd._engine_run_backward = _in_mode(torch.autograd._engine_run_backward)
    _Mode().__enter__()
