"""One vendor's driver library, opened on first use, and the device and stream that are current."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any

from .. import _core
from .compiler import GPUTarget


class Platform(ABC):
    name: str  # as a target's `backend` and torch.version have it
    title: str  # of the library, in messages

    @abstractmethod
    def _open(self) -> _core.Driver | str:
        """The library, or why there is none."""

    @abstractmethod
    def _architecture(self, properties: dict[str, Any]) -> Any: ...

    def __init__(self) -> None:
        self.problem, self.properties = cache(self._problem), cache(self._properties)

    @cached_property
    def _opened(self) -> _core.Driver | str:
        return self._open()

    def forget(self) -> None:
        """Makes it look for the library again."""
        vars(self).pop("_opened", None)
        for remembered in (self.problem, self.properties, current):
            remembered.cache_clear()

    def is_installed(self) -> bool:
        """This does not initialise the driver, so the process may still fork."""
        return not isinstance(self._opened, str)

    def library(self) -> _core.Driver:
        if isinstance(opened := self._opened, str):
            raise RuntimeError(opened)
        return opened

    def _problem(self) -> str | None:
        """Why no GPU can be used, if none can."""
        try:
            return None if self.library().device_count() else f"{self.title} finds no GPU"
        except RuntimeError as error:
            return f"{self.title} finds no GPU: {error}" if self.is_installed() else str(error)

    def is_available(self) -> bool:
        return self.problem() is None

    def _properties(self, device: int) -> dict[str, Any]:
        if reason := self.problem():
            raise RuntimeError(reason)
        return self.library().properties(device)

    def target(self, device: int | None = None) -> GPUTarget:
        known = self.properties(self.current_device() if device is None else device)
        return GPUTarget(self.name, self._architecture(known), known["warpSize"])

    def torch(self) -> Any:
        """PyTorch, if it has been imported and was built for these GPUs. It calls either vendor's "cuda"."""
        torch = sys.modules.get("torch")
        return torch if torch and getattr(torch.version, self.name) else None

    def _running_torch(self) -> Any:
        return torch if (torch := self.torch()) and torch.cuda.is_initialized() else None

    def current_device(self) -> int:
        return torch.cuda.current_device() if (torch := self._running_torch()) else self.library().current_device()

    def current_stream(self, device: int) -> int:
        return torch._C._cuda_getCurrentRawStream(device) if (torch := self._running_torch()) else 0


def named(name: str) -> Platform:
    from .amd._hip import hip
    from .nvidia._cuda import cuda

    return hip if name == "hip" else cuda


@cache
def current() -> Platform:
    """The one that device arrays belong to. A process uses one vendor's GPUs: by preference, those of its PyTorch."""
    from .amd._hip import hip, is_chosen
    from .nvidia._cuda import cuda

    return hip if is_chosen() or (not cuda.is_installed() and hip.is_installed()) else cuda
