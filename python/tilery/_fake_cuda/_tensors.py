"""Puts the tensors that a script asks for on "cuda" on the CPU."""

from __future__ import annotations

import sys
import threading
from functools import cache, wraps
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..backends.cpu.driver import CPUDriver
from . import _operators, _places, _precision, _queries, _random
from ._patching import is_torch, module_of, patch
from ._places import CARD, CPU, is_on_card, names_card, on_host

_Generator = torch.Generator
_MOVES = {torch.Tensor.cuda: CARD, torch.Tensor.cpu: CPU}
_CARD_ANSWERS = {torch.Tensor.device.__get__: CARD, torch.Tensor.get_device: 0}  # type: ignore[attr-defined]


def _destination(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The device that a call names, or None."""
    if func in (torch.Tensor.to, torch.Tensor.type_as) and len(args) > 1:
        if isinstance(args[1], torch.Tensor):
            return CARD if is_on_card(args[1]) else args[1].device
        if isinstance(args[1], torch.device | str | int):
            return args[1]
    return kwargs.get("device")


def _is_by_torch(caller: FrameType, device: Any) -> bool:
    """`with torch.device(...)` relays each call, and a device that it adds is the script's choice."""
    if module_of(caller) == "torch.utils._device" and caller.f_code.co_name == "__torch_function__" and caller.f_back:
        return device is not caller.f_locals["self"].device and is_torch(caller.f_back)
    return is_torch(caller)


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        by_torch = _is_by_torch(sys._getframe(1), kwargs.get("device"))
        if func in _CARD_ANSWERS and not by_torch and is_on_card(args[0]):
            return _CARD_ANSWERS[func]
        if func in _MOVES and args[0].is_cpu:
            return _places.place(args[0], args[0], _MOVES[func] is CARD)
        if func is torch.Tensor.pin_memory:
            return args[0]
        if func is torch.Tensor.record_stream:
            return None
        if func is torch.device:
            device = CARD if args == (0,) else func(*args, **kwargs)
            return on_host(device) if by_torch else device
        if func is torch._C._nn._parse_to:  # Module.to passes the result on to Tensor.to
            return func(*args, **kwargs)

        destination = _destination(func, args, kwargs)
        if "device" in kwargs:
            kwargs["device"] = on_host(kwargs["device"])
        if kwargs.get("generator") is _random.default_generator:
            kwargs["generator"] = None
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        if func is torch.Tensor.to and len(args) > 1:
            args = (args[0], on_host(args[1]), *args[2:])
        result = _precision.call(func, args, kwargs)
        if destination is None:
            return _places.inherit(result, (*args, *kwargs.values()))
        if by_torch and not names_card(destination):
            return result  # it may have read "cpu" from one of the card's tensors
        return _places.place(result, args[0] if args else None, names_card(destination))


class _GeneratorMeta(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Generator)


class _HostGenerator(_Generator, metaclass=_GeneratorMeta):
    def __new__(cls, device: Any = "cpu") -> Any:
        return _Generator(on_host(device))


def _to_host(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.cpu() if tensor.is_cpu else tensor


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

    @patch(torch, "from_numpy")
    def from_numpy(original: Any, array: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return _places.mark_host(original(array))

    @patch(torch.nn.Module, "to")
    def move(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        names_host = torch._C._nn._parse_to(*args, **kwargs)[0] == CPU
        return original(self._apply(_to_host) if names_host else self, *args, **kwargs)

    @patch(CPUDriver, "get_active_torch_device")
    def active_device(original: Any, self: Any) -> Any:
        return original(self) if is_torch(sys._getframe(2)) else CARD

    @patch(torch.serialization, "default_restore_location")
    def restore(original: Any, storage: Any, location: str) -> Any:
        return original(storage, str(on_host(location)))

    @patch(torch, "get_device_module")
    def device_module(original: Any, device: Any = None) -> Any:
        is_cuda = device is None or names_card(device)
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
