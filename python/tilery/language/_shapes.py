"""Making tiles, and changing their shapes. Every extent is a constant and a power of two."""

from __future__ import annotations

import warnings
from typing import Any

from ._builtin import builtin
from ._constants import _unwrap_if_constexpr
from ._values import _tensor_member_fn, tensor


def _listed(arguments: tuple[Any, ...]) -> Any:
    """Both f(x, (2, 4)) and f(x, 2, 4) are accepted."""
    return arguments[0] if len(arguments) == 1 else arguments


@builtin
def arange(start: Any, end: Any, _semantic: Any = None) -> tensor:
    """The int32 values from `start` to below `end`. Their count must be a power of two."""
    return _semantic.arange(start, end)


@builtin
def full(shape: Any, value: Any, dtype: Any, _semantic: Any = None) -> tensor:
    """A tile with `value`, a number or a scalar, in every lane."""
    return _semantic.full(shape, value, dtype)


@builtin
def broadcast(input: Any, other: Any, _semantic: Any = None) -> Any:
    """Both tensors, in the shape that they have in common."""
    return _semantic.broadcast(input, other)


@_tensor_member_fn
@builtin
def broadcast_to(input: Any, *shape: Any, _semantic: Any = None) -> tensor:
    """Repeats `input` along its axes of extent 1."""
    return _semantic.broadcast_to(input, _listed(shape))


@_tensor_member_fn
@builtin
def permute(input: Any, *dims: Any, _semantic: Any = None) -> tensor:
    """Axis i of the result is axis `dims[i]` of `input`."""
    return _semantic.permute(input, _listed(dims))


@_tensor_member_fn
@builtin
def trans(input: Any, *dims: Any, _semantic: Any = None) -> tensor:
    """Like `permute`, but without `dims` it swaps the last two axes."""
    if _unwrap_if_constexpr(_listed(dims)) in ((), []):
        return _semantic.transpose(input)
    return _semantic.permute(input, _listed(dims))


@_tensor_member_fn
@builtin
def reshape(input: Any, *shape: Any, can_reorder: Any = False, _semantic: Any = None) -> tensor:
    """The same lanes in another shape, in row-major order unless `can_reorder` lets a GPU shuffle them."""
    return _semantic.reshape(input, _listed(shape), can_reorder)


@_tensor_member_fn
@builtin
def view(input: Any, *shape: Any, _semantic: Any = None) -> tensor:
    """The old name of `reshape` with `can_reorder=True`."""
    warnings.warn("tl.view is deprecated: use tl.reshape with can_reorder=True", stacklevel=1)
    return _semantic.reshape(input, _listed(shape), True)


@_tensor_member_fn
@builtin
def item(input: Any, _semantic: Any = None) -> tensor:
    """The only lane of a tile, as a scalar."""
    return _semantic.item(input)


@_tensor_member_fn
@builtin
def expand_dims(input: Any, axis: Any, _semantic: Any = None) -> tensor:
    """Inserts axes of extent 1. `axis` is one position in the result, or several."""
    return _semantic.expand_dims(input, axis)


@_tensor_member_fn
@builtin
def unsqueeze(x: Any, dim: Any, _semantic: Any = None) -> tensor:
    """Inserts an axis of extent 1."""
    return _semantic.expand_dims(x, dim)


@_tensor_member_fn
@builtin
def squeeze(x: Any, dim: Any, _semantic: Any = None) -> tensor:
    """Removes an axis of extent 1."""
    return _semantic.squeeze(x, dim)


@builtin
def cat(input: Any, other: Any, can_reorder: Any = False, dim: Any = 0, _semantic: Any = None) -> tensor:
    """Concatenates two tiles of one shape along `dim`. With `can_reorder` a GPU may shuffle the lanes."""
    return _semantic.cat(input, other, dim, can_reorder)


@builtin
def join(a: Any, b: Any, _semantic: Any = None) -> tensor:
    """Pairs `a` and `b` along a new last axis."""
    return _semantic.join(a, b)


@_tensor_member_fn
@builtin
def split(a: Any, _semantic: Any = None) -> Any:
    """The inverse of `join`: two tensors from one whose last extent is 2."""
    return _semantic.split(a)


@_tensor_member_fn
@builtin
def gather(src: Any, index: Any, axis: Any, _semantic: Any = None) -> tensor:
    """Picks lanes of `src` along `axis`. `index` has the shape of the result."""
    return _semantic.gather(src, index, axis)
