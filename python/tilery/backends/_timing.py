"""What timing needs of `torch.cuda`, for a process without PyTorch."""

from __future__ import annotations

import weakref
from typing import Any

from . import _platform


class Event:
    def __init__(self, enable_timing: bool = False) -> None:
        self._device = _platform.current().current_device()
        self._handle = _platform.current().library().create_event(self._device)
        weakref.finalize(self, _platform.current().library().destroy_event, self._device, self._handle).atexit = False

    def record(self, stream: int = 0) -> None:
        _platform.current().library().record(self._device, self._handle, stream)

    def synchronize(self) -> None:
        synchronize(self._device)

    def elapsed_time(self, end_event: Event) -> float:
        return _platform.current().library().elapsed(self._device, self._handle, end_event._handle)


class Buffer:
    def __init__(self, size: int) -> None:
        self._device, self._size = _platform.current().current_device(), size
        self._address = _platform.current().library().allocate(self._device, size)
        weakref.finalize(self, _platform.current().library().free, self._device, self._address).atexit = False

    def zero_(self) -> None:
        _platform.current().library().zero(self._device, self._address, self._size, 0)


def current_device() -> int:
    return _platform.current().current_device()


def synchronize(device: Any = None) -> None:
    _platform.current().library().synchronize(current_device() if device is None else device)
