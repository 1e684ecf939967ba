"""NVIDIA's driver library, opened on first use, and the device and stream that are current."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from ... import _core, knobs
from ..compiler import GPUTarget

LIBRARY = "libcuda.so.1"


@cache
def _open() -> _core.Cuda | str:
    try:
        return _core.Cuda(os.path.join(knobs.nvidia.libcuda_path or "", LIBRARY))
    except OSError as error:
        return f"NVIDIA's driver cannot be loaded: {error}. Install it, or name its folder in TRITON_LIBCUDA_PATH"


def is_installed() -> bool:
    """This does not initialise CUDA, so the process may still fork."""
    return not isinstance(_open(), str)


def library() -> _core.Cuda:
    if isinstance(opened := _open(), str):
        raise RuntimeError(opened)
    return opened


@cache
def problem() -> str | None:
    """Why no GPU can be used, if none can."""
    try:
        return None if library().device_count() else "NVIDIA's driver finds no GPU"
    except RuntimeError as error:
        return f"NVIDIA's driver finds no GPU: {error}" if is_installed() else str(error)


def is_available() -> bool:
    return problem() is None


@cache
def properties(device: int) -> dict[str, Any]:
    if reason := problem():
        raise RuntimeError(reason)
    return library().properties(device)


def target(device: int | None = None) -> GPUTarget:
    known = properties(current_device() if device is None else device)
    return GPUTarget("cuda", 10 * known["major"] + known["minor"], known["warpSize"])


def _running_torch() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.version.cuda and torch.cuda.is_initialized() else None


def current_device() -> int:
    return torch.cuda.current_device() if (torch := _running_torch()) else library().current_device()


def current_stream(device: int) -> int:
    return torch._C._cuda_getCurrentRawStream(device) if (torch := _running_torch()) else 0
