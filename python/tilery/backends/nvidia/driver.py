"""What `runtime.driver.active` answers on a machine with an NVIDIA GPU."""

from __future__ import annotations

import os

from ... import knobs
from .._gpu_driver import GPUDriver, GPUUtils
from ._cuda import LIBRARY, cuda


def libcuda_dirs() -> list[str]:
    """The folders that hold the driver's library; none on a machine without it."""
    import shutil
    import subprocess

    if knobs.nvidia.libcuda_path:
        return [knobs.nvidia.libcuda_path]
    name, folders = LIBRARY, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if ldconfig := shutil.which("ldconfig") or shutil.which("/sbin/ldconfig"):
        listing = os.fsdecode(subprocess.run([ldconfig, "-p"], capture_output=True).stdout)
        folders += [os.path.dirname(line.partition("=> ")[2]) for line in listing.splitlines() if name in line]
    return [folder for folder in dict.fromkeys(folders) if folder and os.path.exists(os.path.join(folder, name))]


library_dirs = libcuda_dirs


def __getattr__(name: str) -> list[str]:
    """`include_dirs`, for scripts that build what `tilery compile` writes. They expect Triton's cuda.h first."""
    if name != "include_dirs":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _toolkit

    return [*_toolkit._folders("triton", "backends", "nvidia", "include"), *_toolkit.header_folders()]


class CudaUtils(GPUUtils):
    def __init__(self) -> None:
        super().__init__(cuda)

    def set_printf_fifo_size(self, size: int) -> None:
        """Sets how many bytes a launch may print. It must precede the first launch that prints."""
        if size < 0:
            raise ValueError(f"the size must not be negative, but it is {size}")
        cuda.library().set_print_buffer(cuda.current_device(), size)


class CudaDriver(GPUDriver):
    _platform = cuda

    def __init__(self) -> None:
        self.utils = CudaUtils()
