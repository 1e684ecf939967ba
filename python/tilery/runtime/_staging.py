"""Runs a launch on the host though its arrays are on a device: their memory is copied out, and back if it changed."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core, _settings
from ..backends import _platform
from ..tools.tensor_descriptor import TensorDescriptor
from . import _arguments
from ._arguments import Memory, Staged
from ._wrappers import MockTensor, TensorWrapper, is_numpy_array, is_torch_tensor

_ALIGNMENT = 256  # a copy keeps its address modulo this, so that it is specialized alike


def _foreign_memory(value: Any) -> Memory | None:
    """The memory of an array on a GPU that is not PyTorch's."""
    if is_numpy_array(value) or isinstance(value, type | Staged):
        return None
    if not any(hasattr(value, name) for name in ("__cuda_array_interface__", "__dlpack__", "data_ptr")):
        return None
    memory = _arguments.resolve(value)
    return memory if memory.device >= 0 else None


def _replace_arrays(value: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple):
        items = [_replace_arrays(item, replace) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, dict):
        return {name: _replace_arrays(item, replace) for name, item in value.items()}
    if isinstance(value, TensorWrapper | TensorDescriptor):
        twin = copy.copy(value)
        twin.base = _replace_arrays(value.base, replace)
        return twin
    is_on_device = not _arguments.is_on_host(value) if is_torch_tensor(value) else _foreign_memory(value) is not None
    return replace(value) if is_on_device else value


def _device_arrays(values: Any) -> list[Any]:
    found: list[Any] = []
    _replace_arrays(values, found.append)
    return found


def _gpu_memory(array: Any) -> Memory | None:
    is_elsewhere = is_torch_tensor(array) and (
        array.untyped_storage().device.type != "cuda" or not _platform.current().is_available()
    )
    return None if is_elsewhere else _arguments.resolve(array)


class _Span(NamedTuple):
    """A stretch of a GPU's memory that several arrays may share, and its copy."""

    device: int
    begin: int
    original: bytes
    staged: Any  # a NumPy array of bytes


def _copy_out(device: int, begin: int, end: int) -> _Span:
    import numpy

    room = numpy.empty(end - begin + _ALIGNMENT, numpy.uint8)
    staged = room[(begin - _core.buffer_span(room)[0]) % _ALIGNMENT :][: end - begin]
    _platform.current().library().synchronize(device)
    _platform.current().library().copy(device, _core.buffer_span(staged)[0], begin, end - begin)
    return _Span(device, begin, staged.tobytes(), staged)


class Copies:
    """Host copies of device arrays. Arrays that share memory share it in their copies too."""

    def __init__(self) -> None:
        self._storages: dict[Any, tuple[Any, Any, Any]] = {}  # the bytes on the device, as copied, and in use
        self._spans: list[_Span] = []

    def on_host(self, values: Any) -> Any:
        """A list, tuple or dict of arguments, with a stand-in for each device array."""
        if isinstance(values, list):
            return list(self.on_host(tuple(values)))
        arrays = _device_arrays(values)
        memories = [memory for memory in map(_gpu_memory, arrays) if memory]
        # PyTorch copies its own storages, unless they may be shared with another library's arrays or each other.
        bounds = sorted({(memory.device, memory.begin, memory.begin + memory.size) for memory in memories})
        overlap = any(a[0] == b[0] and b[1] < a[2] for a, b in zip(bounds, bounds[1:], strict=False))
        if not overlap and all(map(is_torch_tensor, arrays)):
            return _replace_arrays(values, self._tensor_on_host)
        if any(memory.size < 0 for memory in memories):
            raise ValueError("a bare address on a GPU cannot be copied to the host, because its size is unknown")
        merged: list[list[int]] = []
        for device, begin, end in bounds:
            if merged and merged[-1][0] == device and begin < merged[-1][2]:
                merged[-1][2] = max(merged[-1][2], end)
            elif begin < end:
                merged.append([device, begin, end])
        self._spans += [_copy_out(*span) for span in merged]
        return _replace_arrays(values, self._array_on_host)

    def _array_on_host(self, array: Any) -> Any:
        if (memory := _gpu_memory(array)) is None:
            return self._tensor_on_host(array)
        shift, owner = 0, None
        for span in self._spans:
            if span.device == memory.device and span.begin <= memory.begin < span.begin + len(span.original):
                shift, owner = _core.buffer_span(span.staged)[0] - span.begin, span.staged
        moved = (memory.address + shift, memory.begin + shift)
        return Staged(array, Memory(memory.dtype, *moved, memory.size, memory.read_only, owner))

    def _tensor_on_host(self, tensor: Any) -> Any:
        import torch

        storage = tensor.untyped_storage()
        if storage.device.type == "meta":
            raise ValueError("a meta or fake tensor has no memory for a kernel to run on")
        place = (storage.device, storage.data_ptr(), storage.nbytes())
        if place not in self._storages:
            device_bytes = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
            original = device_bytes.cpu()
            self._storages[place] = (device_bytes, original, original.clone())
        staged = self._storages[place][2].untyped_storage()
        empty = torch.empty(0, dtype=tensor.dtype, device="cpu")
        return empty.set_(staged, tensor.storage_offset(), tensor.shape, tensor.stride())

    def write_back(self) -> None:
        for device_bytes, original, staged in self._storages.values():
            if not staged.equal(original):
                device_bytes.copy_(staged)
        for span in self._spans:
            if span.staged.data != span.original:
                _platform.current().library().copy(
                    span.device, span.begin, _core.buffer_span(span.staged)[0], len(span.original)
                )
                _platform.current().library().synchronize(span.device)


def can_retry(error: BaseException, warmup: bool = False) -> bool:
    return isinstance(error, _arguments.DeviceArrayError) and (warmup or _settings.current().keeps_to_host)


def _target_of(arrays: list[Any]) -> Any:
    """A kernel takes the branches of the GPU that its arrays are on, unless the settings name a target."""
    devices = [memory.device for memory in map(_gpu_memory, arrays) if memory]
    if not devices or _settings.names_a_target() or not _settings.current().keeps_to_host:
        return None
    return _platform.current().target(devices[0])


def _mock(array: Any) -> MockTensor:
    return (
        MockTensor(array.dtype, array.shape) if is_torch_tensor(array) else MockTensor(_arguments.resolve(array).dtype)
    )


def retry(launch: Callable[..., Any], arguments: tuple[Any, ...], warmup: bool = False) -> Any:
    """Calls `launch(*arguments)` with stand-ins for the device arrays anywhere in them."""
    with _settings.override(target=_target_of(_device_arrays(arguments))):
        if warmup:
            return launch(*_replace_arrays(arguments, _mock))
        copies = Copies()
        staged = copies.on_host(arguments)
        try:
            return launch(*staged)
        finally:
            copies.write_back()
