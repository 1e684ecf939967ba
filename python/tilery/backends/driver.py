"""What `runtime.driver.active` answers about the device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from .compiler import GPUTarget


class DriverBase(ABC):
    @classmethod
    @abstractmethod
    def is_active(cls) -> bool: ...

    @abstractmethod
    def get_current_target(self) -> GPUTarget: ...

    @abstractmethod
    def get_active_torch_device(self) -> Any: ...

    @abstractmethod
    def get_benchmarker(self) -> Callable[..., Any]: ...
