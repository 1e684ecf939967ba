"""A tensor descriptor made on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..language import TRITON_MAX_TENSOR_NUMEL
from ..runtime._types import element_name, element_size
from ..runtime._wrappers import address_of, element_strides
from ..runtime.errors import OptionError

_MAX_RANK = 5
_ALIGNMENT = 16


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise OptionError(f"TensorDescriptor: {problem}")


@dataclass
class TensorDescriptor:
    """Lets a kernel load and store blocks of `base`, seen as an array of `shape` with `strides` in elements.

    A load yields `padding`, "zero" or "nan", outside the shape, and a store there is dropped.
    """

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        rank = len(self.shape)
        _require(
            rank == len(self.strides) == len(self.block_shape),
            f"rank mismatch between shape {self.shape}, strides {self.strides} and block_shape {self.block_shape}",
        )
        _require(1 <= rank <= _MAX_RANK, f"the rank must be from 1 to {_MAX_RANK}, not {rank}")
        for axis, extent in enumerate(map(operator.index, self.block_shape)):
            _require(extent > 0 and extent.bit_count() == 1, f"Shape element {axis} must be a power of 2, not {extent}")
        _require(
            math.prod(self.block_shape) <= TRITON_MAX_TENSOR_NUMEL,
            f"a block holds at most {TRITON_MAX_TENSOR_NUMEL} elements, so {self.block_shape} is too large",
        )
        # While PyTorch traces, its tensors have no address.
        if type(self.base).__name__ not in ("FakeTensor", "FunctionalTensor"):
            _require(address_of(self.base) % _ALIGNMENT == 0, "base must be 16-byte aligned")
        size, element = element_size(self.base.dtype), element_name(self.base.dtype)
        _require(
            all(stride * size % _ALIGNMENT == 0 for stride in self.strides[:-1]),
            f"strides must be 16-byte aligned, but they are {self.strides} elements of {size} bytes",
        )
        _require(all(extent > 0 for extent in self.shape), f"shape must be positive, not {self.shape}")
        _require(self.strides[-1] == 1, f"the last dimension must be contiguous, but its stride is {self.strides[-1]}")
        _require(self.padding in ("zero", "nan"), f"padding is 'zero' or 'nan', not {self.padding!r}")
        _require(self.padding == "zero" or element[0] in "fb", f"NaN padding needs floats, not {self.base.dtype}")
        _require(not self.round_f32_to_tf32 or element == "fp32", "round_f32_to_tf32 needs an array of float32")

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> TensorDescriptor:
        return TensorDescriptor(tensor, tensor.shape, element_strides(tensor), block_shape, padding, round_f32_to_tf32)
