"""Decides where a launch runs. The extension module settles the plain cases, and asks here for the rest."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, NoReturn

from .. import _settings
from ..backends import _platform, backends
from ..backends._simulator import SimulatorBackend
from ..backends.compiler import BaseBackend
from ..backends.cpu.compiler import CPUBackend
from ._allocation import _allocator
from ._arguments import HOST, NO_DEVICE, SEVERAL_DEVICES, DeviceArrayError, Table, off_host, resolve
from .driver import driver

SCRATCH_ALIGNMENT = 128


def refuse_device(device: int) -> NoReturn:
    raise off_host(f"cuda:{device}", "this kernel was not compiled for a GPU")


def choose_device(found: int) -> int:
    """The index of a GPU, or HOST, for a launch whose arrays are at `found`."""
    settings = _settings.current()
    if found not in (HOST, NO_DEVICE):
        if settings.keeps_to_host:
            raise DeviceArrayError("the settings keep kernels on the host, so device arrays must be copied")
        return _platform.current().current_device() if found == SEVERAL_DEVICES else found
    if settings.offloads or (found == NO_DEVICE and not settings.keeps_to_host and driver._is_on_gpu()):
        return _platform.current().current_device()
    return HOST


def backend_for(device: int) -> BaseBackend:
    if device != HOST:
        if reason := _platform.current().problem():
            raise off_host(f"cuda:{device}", reason)
        target = _platform.current().target(device)
        return backends["amd" if target.backend == "hip" else "nvidia"].compiler(target)
    settings = _settings.current()
    return (SimulatorBackend if settings.simulates else CPUBackend)(settings.target)


def _is_on_gpu(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_on_gpu, value))
    array = value.base if hasattr(value, "block_shape") else value
    try:
        return not isinstance(array, int | float | str | None) and resolve(array).device >= 0
    except (TypeError, ValueError):  # not an array, or not one that a kernel can take
        return False


def runs_on_gpu(arguments: Iterable[Any]) -> bool:
    return (
        _platform.current().is_installed() and not _settings.current().keeps_to_host and any(map(_is_on_gpu, arguments))
    )


def _stream_without_tensors(device: int) -> int:
    return _platform.current().current_stream(device)


# What gives a device's current stream, by whether the launch has a tensor of PyTorch.
stream_readers = Table(
    lambda has_tensor: sys.modules["torch"]._C._cuda_getCurrentRawStream if has_tensor else _stream_without_tensors
)


def allocate_scratch(size: int, stream: int) -> tuple[int, Any]:
    """Its address, and what keeps it alive."""
    array = _allocator.get()(size, SCRATCH_ALIGNMENT, stream)
    memory = resolve(array) if hasattr(array, "dtype") or not hasattr(array, "data_ptr") else None
    if memory is None:
        return array.data_ptr(), array
    if memory.device < 0 or memory.address % SCRATCH_ALIGNMENT or 0 <= memory.size < size:
        raise ValueError(
            f"the allocator must return {size} bytes of the GPU's memory, at a multiple of {SCRATCH_ALIGNMENT}"
        )
    return memory.address, memory
