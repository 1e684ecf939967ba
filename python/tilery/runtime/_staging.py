"""Runs a launch whose tensors are on a device: each storage is copied to the host, and back if it changed."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from .. import _settings
from ..tools.tensor_descriptor import TensorDescriptor
from . import _arguments
from ._wrappers import MockTensor, TensorWrapper, is_torch_tensor


def _replace_tensors(value: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple):
        items = [_replace_tensors(item, replace) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, dict):
        return {name: _replace_tensors(item, replace) for name, item in value.items()}
    if isinstance(value, TensorWrapper | TensorDescriptor):
        twin = copy.copy(value)
        twin.base = _replace_tensors(value.base, replace)
        return twin
    return replace(value) if is_torch_tensor(value) and not _arguments.is_on_host(value) else value


class _Copies:
    def __init__(self) -> None:
        self._storages: dict[Any, tuple[Any, Any, Any]] = {}  # the bytes on the device, as copied, and in use

    def on_host(self, tensor: Any) -> Any:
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


def can_retry(error: BaseException, warmup: bool = False, interpret: bool = False) -> bool:
    return isinstance(error, _arguments.DeviceArrayError) and (
        warmup or interpret or _settings.interprets_device_arrays()
    )


def retry(launch: Callable[..., Any], arguments: tuple[Any, ...], warmup: bool = False) -> Any:
    """Calls `launch(*arguments)` with stand-ins for the device tensors anywhere in them."""
    if warmup:
        return launch(*_replace_tensors(arguments, lambda tensor: MockTensor(tensor.dtype, tensor.shape)))
    copies = _Copies()
    result = launch(*_replace_tensors(arguments, copies.on_host))
    copies.write_back()
    return result
