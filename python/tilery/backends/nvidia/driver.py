"""What `runtime.driver.active` answers on a machine with an NVIDIA GPU."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from ... import knobs
from ..compiler import GPUTarget
from ..driver import DriverBase
from . import _cuda

_FLUSHED_BYTES = 256 << 20  # more than any GPU's L2 cache


def libcuda_dirs() -> list[str]:
    """The folders that hold the driver's library; none on a machine without it."""
    import shutil
    import subprocess

    if knobs.nvidia.libcuda_path:
        return [knobs.nvidia.libcuda_path]
    name, folders = _cuda.LIBRARY, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if ldconfig := shutil.which("ldconfig") or shutil.which("/sbin/ldconfig"):
        listing = os.fsdecode(subprocess.run([ldconfig, "-p"], capture_output=True).stdout)
        folders += [os.path.dirname(line.partition("=> ")[2]) for line in listing.splitlines() if name in line]
    return [folder for folder in dict.fromkeys(folders) if folder and os.path.exists(os.path.join(folder, name))]


def _index(device: Any) -> int:
    index = device if isinstance(device, int | None) else device.index
    return _cuda.current_device() if index is None else index


class CudaUtils:
    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        return dict(_cuda.properties(_index(device)))

    def set_printf_fifo_size(self, size: int) -> None:
        """Sets how many bytes a launch may print. It must precede the first launch that prints."""
        if size < 0:
            raise ValueError(f"the size must not be negative, but it is {size}")
        _cuda.library().set_print_buffer(_cuda.current_device(), size)


class CudaDriver(DriverBase):
    def __init__(self) -> None:
        self.utils = CudaUtils()

    @classmethod
    def is_active(cls) -> bool:
        if not _cuda.is_installed():
            return False
        if (torch := sys.modules.get("torch")) is None:
            return _cuda.is_available()
        # PyTorch's answer also holds in a forked child. Its module's dict has the one that --fake-cuda hides.
        return bool(torch.version.cuda) and vars(torch.cuda)["is_available"]()

    def get_current_target(self) -> GPUTarget:
        return _cuda.target()

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device()) if torch.version.cuda else torch.device("cpu")

    def get_current_device(self) -> int:
        return _cuda.current_device()

    def set_current_device(self, device: Any) -> None:
        import torch

        torch.cuda.set_device(device)

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return divmod(_cuda.target(_index(device)).arch, 10)

    def get_current_stream(self, device: Any = None) -> int:
        return _cuda.current_stream(_index(device))

    def get_device_interface(self) -> Any:
        from . import _timing

        return torch.cuda if (torch := sys.modules.get("torch")) and torch.version.cuda else _timing

    def get_benchmarker(self) -> Callable[..., Any]:
        from ...testing import do_bench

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
