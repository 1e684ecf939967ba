"""The host, described in the terms that code written for a GPU asks in."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from ..compiler import GPUTarget, _shared_limit
from ..driver import DriverBase


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Event:
    """Like torch.cuda.Event. A launch on the host has ended when it returns, so the clock is enough."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self._time: float | None = None

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        if self._time is None or end_event._time is None:
            raise RuntimeError("both events must be recorded before the time between them is asked for")
        return (end_event._time - self._time) * 1e3

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def wait(self, stream: Any = None) -> None:
        pass


class _DeviceInterface:
    Event = Event

    def current_device(self) -> int:
        return 0

    def synchronize(self, device: Any = None) -> None:
        pass

    def empty_cache(self) -> None:
        pass


class _Utils:
    def __init__(self, driver: CPUDriver) -> None:
        self._driver = driver

    def get_device_properties(self, device: Any = None) -> dict[str, int]:
        target = self._driver.get_current_target()
        return {
            "multiprocessor_count": cpu_count(),
            "max_shared_mem": _shared_limit(target),
            "max_num_regs": 65536,
            "warpSize": target.warp_size,
            **({"max_threads_per_sm": 2048} if target.backend == "hip" else {}),
        }


class CPUDriver(DriverBase):
    def __init__(self) -> None:
        self.utils = _Utils(self)

    @classmethod
    def is_active(cls) -> bool:
        from .. import backends

        return not any(other.driver.is_active() for name, other in backends.items() if name != "cpu")

    def get_current_target(self) -> GPUTarget:
        from ... import _settings

        return _settings.read("simulate") or _settings.read("target")

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_device_interface(self) -> _DeviceInterface:
        return _DeviceInterface()

    def get_benchmarker(self) -> Callable[..., Any]:
        from ...testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        """A buffer larger than the processor's caches: `clear_cache` evicts them by writing it."""
        import torch

        return torch.empty(64 << 20, dtype=torch.uint8)

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()
