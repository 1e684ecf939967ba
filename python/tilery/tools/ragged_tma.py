"""Descriptors over batches of rows with different lengths, where each access is clipped to its own batch.

A descriptor clips only at its fixed extents. So the ragged axis is declared 2**30 long, and a batch is addressed
as if it ended exactly there. Two leading axes then move that end to its true place: one steps forward by rows, and the
other takes back the 2**30 rows, with a stride that wraps around the address space because strides cannot be negative.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import language as tl
from ..runtime._wrappers import element_strides
from ..runtime.errors import OptionError
from ..runtime.jit import jit
from .tensor_descriptor import TensorDescriptor

_END = tl.constexpr(2**30)
_LEADING_EXTENT = 2**31 - 2**16


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    """A descriptor of T for the functions below, whose batches lie along `ragged_dim`."""
    shape, strides, end = list(T.shape), element_strides(T), _END.value
    if len(shape) not in (2, 3) or len(block_shape) != len(shape):
        raise OptionError(
            f"a ragged descriptor has rank 2 or 3, as its block does; these are {shape} and {block_shape}"
        )
    axis = ragged_dim + len(shape) if ragged_dim < 0 else ragged_dim
    if not 0 <= axis < len(shape) - 1:
        raise OptionError(f"ragged_dim={ragged_dim} must name a dimension of {shape} other than the last")
    if shape[axis] > end:
        raise OptionError(f"the ragged dimension holds at most 2**30 rows, not {shape[axis]}")
    shape[axis] = end
    leading_strides = [2**64 // end - strides[axis], strides[axis]]
    return TensorDescriptor(T, [_LEADING_EXTENT] * 2 + shape, [*leading_strides, *strides], [1, 1, *block_shape])


@jit
def to_ragged_indices(batch_offset: Any, batch_size: Any, row: Any) -> Any:
    """The coordinates of a batch's row on the two leading axes and the ragged one."""
    return _END, batch_offset + batch_size, _END + row - batch_size


@jit
def _offsets(batch_offset: Any, batch_size: Any, coords: Any, ragged_dim: Any) -> Any:
    back, forward, row = to_ragged_indices(batch_offset, batch_size, coords[ragged_dim])
    return [back, forward] + coords[:ragged_dim] + [row] + coords[ragged_dim + 1 :]


@jit
def load_ragged(TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, ragged_dim: Any = 0) -> Any:
    """The block at `coords` of the batch that has `batch_size` rows from `batch_offset`; zeros beyond the batch."""
    tl.static_assert(len(coords) + 2 == len(TMA.block_shape), "the descriptor must be from create_ragged_descriptor")
    return TMA.load(_offsets(batch_offset, batch_size, coords, ragged_dim)).reshape(TMA.block_shape[2:])


@jit
def store_ragged(TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, data: Any, ragged_dim: Any = 0) -> None:
    """Stores a block, less its rows beyond the batch."""
    TMA.store(_offsets(batch_offset, batch_size, coords, ragged_dim), data.reshape(TMA.block_shape))


@jit
def atomic_add_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, data: Any, ragged_dim: Any = 0
) -> None:
    """Adds a block atomically, less its rows beyond the batch."""
    TMA.atomic_add(_offsets(batch_offset, batch_size, coords, ragged_dim), data.reshape(TMA.block_shape))
