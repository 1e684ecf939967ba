"""Stand-ins for arrays: one with no memory, and one that gives another's memory a new type."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any


def is_torch_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_numpy_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def element_strides(array: Any) -> tuple[int, ...]:
    if is_numpy_array(array) or not hasattr(array, "stride"):
        return tuple(stride // array.itemsize for stride in array.strides)
    return array.stride()


def address_of(array: Any) -> int:
    if hasattr(array, "data_ptr"):
        return array.data_ptr()
    from ._arguments import resolve

    return resolve(array).address


class MockTensor:
    """Has a dtype and no memory, which is enough for `warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(arg: Any) -> Any:
        """A MockTensor for a dtype of PyTorch; anything else as it is."""
        return MockTensor(arg) if isinstance(arg, getattr(sys.modules.get("torch"), "dtype", ())) else arg

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    @staticmethod
    def data_ptr() -> int:
        return 0

    @staticmethod
    def ptr_range() -> int:
        return 0


class TensorWrapper:
    """The memory of `base`, which a kernel sees as elements of `dtype`."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype

    @property
    def data(self) -> Any:
        return self.base.data

    @data.setter
    def data(self, value: Any) -> None:
        self.base.data = value

    @property
    def device(self) -> Any:
        return self.base.device

    @property
    def shape(self) -> Any:
        return self.base.shape

    def data_ptr(self) -> int:
        return address_of(self.base)

    def stride(self, dim: int | None = None) -> Any:
        strides = element_strides(self.base)
        return strides if dim is None else strides[dim]

    def element_size(self) -> int:
        return self.base.dtype.itemsize

    def cpu(self) -> TensorWrapper:
        return TensorWrapper(self.base.cpu(), self.dtype)

    def to(self, device: Any) -> TensorWrapper:
        return TensorWrapper(self.base.to(device), self.dtype)

    def clone(self) -> TensorWrapper:
        return TensorWrapper(self.base.clone(), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> TensorWrapper:
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """The same memory, seen by kernels as elements of `dtype`."""
    if isinstance(tensor, TensorWrapper):
        same = type(dtype) is type(tensor.base.dtype) and dtype == tensor.base.dtype
        return tensor.base if same else TensorWrapper(tensor.base, dtype)
    if not any(hasattr(tensor, name) for name in ("data_ptr", "__dlpack__", "__cuda_array_interface__")):
        raise TypeError(f"only an array can be reinterpreted, not {type(tensor).__name__}")
    return TensorWrapper(tensor, dtype)
