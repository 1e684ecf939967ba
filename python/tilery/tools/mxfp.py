"""The element and scale formats of the OCP's microscaling (MX) specification, held in PyTorch tensors of uint8."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import torch

from ..runtime.errors import OptionError

_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # by code; the fourth bit is the sign
_E8M0_BIAS = 127
_E8M0_NAN = 255


class _Codes(ABC):
    """Give `data` to encode it, or `size` and then call `random`. The codes are in `.data`."""

    _values: Sequence[float]  # by code

    def __init__(self, data: torch.Tensor | None = None, size: Any = None, device: Any = None) -> None:
        if data is None and size is None:
            raise ValueError(f"{type(self).__name__} needs data or a size")
        if data is not None and not isinstance(data, torch.Tensor):
            raise TypeError(f"data must be a tensor, not {type(data).__name__}")
        self.device = device if data is None else data.device
        self.size = data.shape if data is not None else tuple(size) if isinstance(size, Sequence) else (size,)
        if data is not None:
            self.data = self._encode(data.double()).to(torch.uint8)

    @abstractmethod
    def _encode(self, values: torch.Tensor) -> torch.Tensor: ...

    def _draw(self, lowest: int, highest: int) -> Self:
        self.data = torch.randint(lowest, highest + 1, self.size, dtype=torch.uint8, device=self.device)
        return self

    def to(self, dtype: torch.dtype) -> torch.Tensor:
        """The values that the codes stand for."""
        return torch.tensor(self._values, dtype=torch.float32, device=self.data.device)[self.data.int()].to(dtype)


class MXFP4Tensor(_Codes):
    """E2M1 elements, one to a byte. Encoding rounds to nearest even and saturates, NaN included."""

    _values = (*_E2M1, *(-value for value in _E2M1))

    def _encode(self, values: torch.Tensor) -> torch.Tensor:
        magnitudes = values.abs().nan_to_num(nan=_E2M1[-1])
        codes = values.signbit().to(torch.uint8) * len(_E2M1)
        for code in range(1, len(_E2M1)):
            midpoint = (_E2M1[code - 1] + _E2M1[code]) / 2
            codes += magnitudes > midpoint if code % 2 else magnitudes >= midpoint
        return codes

    def random(self) -> Self:
        return self._draw(0, len(self._values) - 1)

    def to_packed_tensor(self, dim: int) -> torch.Tensor:
        """Two codes to a byte along `dim`, the first in the low half. An odd extent is padded with zero."""
        if not 0 <= dim < self.data.ndim:
            raise OptionError(f"cannot pack along dimension {dim} of a tensor that has {self.data.ndim}")
        codes = self.data.movedim(dim, -1)
        codes = torch.nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., 0::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(
        self, packed_tensor: torch.Tensor, dim: int, original_shape: Sequence[int]
    ) -> torch.Tensor:
        dim %= packed_tensor.ndim
        pairs = torch.stack([packed_tensor & 15, packed_tensor >> 4 & 15], dim + 1)
        return pairs.flatten(dim, dim + 1).narrow(dim, 0, original_shape[dim]).to(torch.uint8)


class MXScaleTensor(_Codes):
    """E8M0 scales: powers of two. Encoding rounds down, and whatever is not positive and finite becomes NaN."""

    _values = (*(2.0 ** (code - _E8M0_BIAS) for code in range(_E8M0_NAN)), math.nan)

    def _encode(self, values: torch.Tensor) -> torch.Tensor:
        codes = (values.frexp().exponent - 1 + _E8M0_BIAS).clamp(0, _E8M0_NAN - 1)
        return codes.where(values.isfinite() & (values > 0), _E8M0_NAN)

    def random(self, low: float | None = None, high: float | None = None) -> Self:
        """Draws the exponents evenly, from about `low` to about `high`."""

        def code(bound: float | None, default: int) -> int:
            return default if bound is None else min(max(int(math.log2(bound)) + _E8M0_BIAS, 0), _E8M0_NAN - 1)

        lowest, highest = code(low, 0), code(high, _E8M0_NAN - 1)
        if lowest > highest:
            raise OptionError(f"low ({low}) is above high ({high})")
        return self._draw(lowest, highest)
