"""Carries values between a kernel that compiles and one that runs. A template is a value with a Leaf in place of each
run-time part; `fill` makes it a value to look at, and `to_kernel` takes such a value back."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..language import core
from ..language._aggregates import aggregate_value
from ..language._constants import _unwrap_if_constexpr, base_value, composite, constexpr
from ..language._types import pointer_type
from ..language._values import block_pointer, tensor, tensor_descriptor
from ._tile import Tile, storage_type

if TYPE_CHECKING:
    from ._prompt import Program

Reading = tuple[bytes, int, bool]  # of an operand of a mark: its lanes, its origin, and whether it pads with NaN


@dataclass(frozen=True)
class Leaf(base_value):
    index: int  # among the operands of the mark
    dtype: Any
    shape: tuple[int, ...]


@dataclass(frozen=True)
class _Window(base_value):
    _kind: ClassVar[Any]
    base: Any
    shape: Any
    strides: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not callable(method := getattr(self._kind, name, None)):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return partial(method, self)


@dataclass(frozen=True)
class BlockPointer(_Window):
    _kind = block_pointer
    offsets: Any
    block_shape: Any

    @property
    def type(self) -> Any:
        return pointer_type(core.block_type(self.base.dtype.element_ty, self.block_shape))

    dtype = type


@dataclass(frozen=True)
class Descriptor(_Window):
    _kind = tensor_descriptor
    block_shape: Any
    padding: str = "zero"

    @property
    def dtype(self) -> Any:
        return self.base.dtype.element_ty


def _unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def to_template(value: Any, leaves: list[tensor]) -> Any:
    """Adds the value's tensors to `leaves`. Later changes to an aggregate do not reach the template."""
    value = _unwrapped(value)
    if isinstance(value, tensor):
        leaves.append(value)
        return Leaf(len(leaves) - 1, value.dtype, value._extents)
    if isinstance(value, tensor_descriptor):
        leaves.append(value._handle)
        base = Leaf(len(leaves) - 1, pointer_type(value.dtype), ())
        shape, strides = (to_template(part, leaves) for part in (value.shape, value.strides))
        return Descriptor(base, shape, strides, value._handle._extents)
    if not isinstance(value, composite):
        return constexpr(value)
    parts = [to_template(part, leaves) for part in value._parts()]
    return BlockPointer(*parts) if isinstance(value, block_pointer) else value._with_parts(parts)


def has_leaves(value: Any) -> bool:
    value = _unwrapped(value)
    return isinstance(value, tensor) or (isinstance(value, composite) and any(map(has_leaves, value._parts())))


@cache
def _record(fields: tuple[str, ...]) -> Any:
    return namedtuple("tuple", fields, rename=True)


def fill(template: Any, readings: list[Reading], program: Program) -> Any:
    """Constants become plain Python values, and the language's tuples become Python's."""

    def of(part: Any) -> Any:
        if isinstance(part, Leaf):
            lanes, origin, _ = readings[part.index]
            return Tile(np.frombuffer(lanes, storage_type(part.dtype)).reshape(part.shape), part.dtype, program, origin)
        if isinstance(part, _Window):
            parts = {name: of(item) for name, item in vars(part).items()}
            if isinstance(part, Descriptor) and readings[part.base.index][2]:
                parts["padding"] = "nan"
            return type(part)(**parts)
        if isinstance(part, core.tuple):
            return _record(part._fields)(*map(of, part)) if part._fields else tuple(map(of, part))
        if isinstance(part, aggregate_value):
            return part._with_parts([of(item) for item in part._parts()])
        return _unwrap_if_constexpr(part)

    return of(template)


def to_kernel(value: Any, load: Callable[[Tile], tensor]) -> Any:
    """What `fill` gave, for the kernel that is being compiled."""

    def of(part: Any) -> Any:
        part = _unwrapped(part)
        if isinstance(part, Tile):
            return load(part)
        if isinstance(part, tuple | list):
            return core.tuple._of(map(of, part), getattr(part, "_fields", None))
        if isinstance(part, BlockPointer):
            return block_pointer(
                of(part.base), of(part.shape), of(part.strides), of(part.offsets), constexpr(part.block_shape)
            )
        if isinstance(part, Descriptor):
            return core.make_tensor_descriptor(*map(of, vars(part).values()))
        if isinstance(part, aggregate_value):
            return part._with_parts([of(item) for item in part._parts()])
        return constexpr(part)

    return of(value)


def layout(value: Any, tiles: list[Tile]) -> Any:
    """Equal for values that compile alike. It adds their tiles to `tiles`, in the order that `to_kernel` loads them."""
    value = _unwrapped(value)
    if isinstance(value, Tile):
        tiles.append(value)
        return value.dtype, value.shape, value._origin
    if isinstance(value, _Window):
        parts: Any = vars(value).values()
    elif isinstance(value, aggregate_value):
        parts = value._parts()
    elif isinstance(value, tuple | list):
        parts = value
    else:
        return type(value), repr(value), value if isinstance(value, Hashable) else id(value)
    return type(value), *(layout(part, tiles) for part in parts)
