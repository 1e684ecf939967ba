"""What `runtime.driver.active` answers on a machine with a GPU, whoever made it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ._platform import Platform, current
from .compiler import GPUTarget
from .driver import DriverBase

_FLUSHED_BYTES = 256 << 20  # more than any GPU's L2 cache


def _index(platform: Platform, device: Any) -> int:
    index = device if isinstance(device, int | None) else device.index
    return platform.current_device() if index is None else index


class GPUUtils:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        return dict(self._platform.properties(_index(self._platform, device)))


class GPUDriver(DriverBase):
    _platform: Platform

    @classmethod
    def is_active(cls) -> bool:
        if not cls._platform.is_installed():
            return False
        if (torch := sys.modules.get("torch")) is None:
            return cls._platform is current() and cls._platform.is_available()
        # PyTorch's answer also holds in a forked child. Its module's dict has the one that --fake-cuda hides.
        return bool(cls._platform.torch()) and vars(torch.cuda)["is_available"]()

    def get_current_target(self) -> GPUTarget:
        return self._platform.target()

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device()) if self._platform.torch() else torch.device("cpu")

    def get_current_device(self) -> int:
        return self._platform.current_device()

    def set_current_device(self, device: Any) -> None:
        import torch

        torch.cuda.set_device(device)

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        known = self._platform.properties(_index(self._platform, device))
        return known["major"], known["minor"]

    def get_current_stream(self, device: Any = None) -> int:
        return self._platform.current_stream(_index(self._platform, device))

    def get_device_interface(self) -> Any:
        from . import _timing

        return torch.cuda if (torch := self._platform.torch()) else _timing

    def get_benchmarker(self) -> Callable[..., Any]:
        from ..testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        """A buffer larger than the GPU's caches: `clear_cache` evicts them by writing it."""
        from . import _timing

        if self.get_device_interface() is _timing:
            return _timing.Buffer(_FLUSHED_BYTES)
        import torch

        return torch.empty(_FLUSHED_BYTES // 4, dtype=torch.int32, device="cuda")

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()
