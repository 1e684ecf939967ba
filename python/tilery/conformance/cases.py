"""What the scripts that `tilery conform` and `tilery fuzz` print are made of: a launch, with inputs given by recipe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .. import _core, language
from ..runtime._types import element_size
from ..runtime._wrappers import reinterpret
from ..tools.tensor_descriptor import TensorDescriptor

__all__ = ["Array", "Case", "Descriptor"]

_ALIGNMENT = 16


@dataclass(frozen=True)
class Array:
    """`count` elements of `tl.<dtype>`, which start `skip` elements past an aligned address.

    `fill` is "bits", "edges", "integers", "uniform", "spread" or "permutation". The values depend on nothing but these
    fields.
    """

    dtype: str
    count: int
    fill: str = "bits"
    low: int = 0
    high: int = 0
    _: KW_ONLY
    seed: int = 0
    skip: int = 0

    def _bits(self) -> np.ndarray:
        data = _core.array_data(self.dtype, self.count, self.fill, self.low, self.high, self.seed)
        if not 0 <= self.skip < _ALIGNMENT:
            raise ValueError(f"skip must be from 0 to {_ALIGNMENT - 1}, not {self.skip}")
        size = element_size(self.dtype)
        return np.frombuffer(bytearray(self.skip * size) + data, f"u{size}")[self.skip :]

    def make(self) -> Any:
        """A new array to give a kernel. Its `base` is a NumPy array of the elements' bits."""
        return reinterpret(self._bits(), getattr(language, self.dtype))


@dataclass(frozen=True)
class Descriptor:
    """A `TensorDescriptor` of an `Array`."""

    base: Array
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    def make(self) -> TensorDescriptor:
        return TensorDescriptor(self.base.make(), self.shape, self.strides, self.block_shape, self.padding)


class Case:
    """A launch of `kernel`, which is a jit function or TTIR text. The options are those of any launch."""

    def __init__(self, kernel: Any, grid: Sequence[int], arguments: Sequence[Any], **options: Any) -> None:
        self.kernel = kernel
        self.grid = tuple(grid)
        self.arguments = list(arguments)
        self.options = options

    def make_arguments(self) -> list[Any]:
        """The arguments, with new arrays for the recipes."""
        return [value.make() if isinstance(value, Array | Descriptor) else value for value in self.arguments]

    def check(self, subject: str, *, same_bits_as: Sequence[str] = ()) -> None:
        """Runs the launch on a subject, and raises AssertionError unless the reference allows what it gives."""
        from ._trial import Examination

        finding = Examination(subject, tuple(same_bits_as), locates=True).examine(self)
        if finding.failed:
            raise AssertionError(f"{finding.headline}\n{finding.details}")
