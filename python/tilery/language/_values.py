"""Run-time values: tensors, block pointers and descriptors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from .. import _core
from . import _types
from ._builtin import builtin, compiler, jit_method
from ._constants import base_value, composite, constexpr, tuple


class tensor(_core.Tensor, base_value):
    """A run-time scalar or tile. Most functions of the language that take one first are also its methods."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @property
    def dtype(self) -> _types.dtype:
        """The type of one element."""
        return _types.from_spec(*self._spec)

    @property
    def type(self) -> _types.dtype:
        """The dtype of a scalar, or the block_type of a tile."""
        return _types.block_type(self.dtype, self._extents) if self._extents else self.dtype

    @property
    def shape(self) -> tuple:
        return tuple(map(constexpr, self._extents))

    @property
    def numel(self) -> constexpr:
        return constexpr(math.prod(self._extents))

    @property
    def T(self) -> tensor:
        """The tile with its last two axes swapped."""
        return compiler("T").transpose(self)

    @builtin
    def to(self, dtype: Any, fp_downcast_rounding: Any = None, bitcast: Any = False, _semantic: Any = None) -> tensor:
        """The same as `tl.cast`."""
        return _semantic.cast(self, dtype, fp_downcast_rounding, bitcast)

    @builtin
    def __getitem__(self, slices: Any, _semantic: Any = None) -> tensor:
        return _semantic.index(self, slices)

    @builtin
    def __neg__(self, _semantic: Any = None) -> tensor:
        return _semantic.negate(self)

    @builtin
    def __invert__(self, _semantic: Any = None) -> tensor:
        return _semantic.invert(self)

    def __index__(self) -> int:
        if not isinstance(self._constant, int):
            advice = (
                "A tile cannot be a size or an axis. To compare two tiles, use tl.maximum or tl.minimum."
                if self.shape
                else "Annotate the parameter or the variable that it comes from with tl.constexpr."
            )
            raise TypeError(f"expected a compile-time integer, but got a run-time value of type {self!r}\n{advice}")
        return int(self._constant)

    def __iter__(self) -> Any:
        raise TypeError(f"cannot iterate over a tensor ({self!r}); a tuple or tl.static_range can be unrolled")

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self._extents) or ''}"

    def __str__(self) -> str:
        """As Triton's static_print shows it."""
        return f"{self.dtype}{list(self.shape)}"


def _operator(name: str, symbol: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: tensor, other: Any, _semantic: Any = None) -> tensor:
        return _semantic.binary(symbol, *((other, self) if reflected else (self, other)))

    method.__name__ = name
    return builtin(method)


_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_BITWISE = {"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
for _name, _symbol in (_ARITHMETIC | _BITWISE | _COMPARISONS).items():
    setattr(tensor, f"__{_name}__", _operator(f"__{_name}__", _symbol))
    setattr(tensor, f"__r{_name}__", _operator(f"__r{_name}__", _symbol, reflected=True))
for _name in ("and", "or"):
    setattr(tensor, f"logical_{_name}", _operator(f"logical_{_name}", _name))


def _tensor_member_fn(fn: Any) -> Any:
    """Makes a builtin or a jit function a method of tensors too."""
    setattr(tensor, fn.__name__, fn if isinstance(fn, FunctionType) else jit_method(fn))
    return fn


class block_pointer(composite):
    """What `make_block_ptr` gives: a movable window on a strided tensor. `store` and `advance` are its methods."""

    def __init__(self, base: tensor, shape: tuple, strides: tuple, offsets: tuple, block_shape: Any) -> None:
        self._window = base, shape, strides, offsets, block_shape

    def _parts(self) -> Sequence[Any]:
        return self._window

    def _with_parts(self, parts: Sequence[Any]) -> block_pointer:
        return block_pointer(*parts)

    def _named_parts(self, name: str) -> dict[str, Any]:
        return {f"{name}.base": self._window[0], f"{name}.offsets": self._window[3]}

    @property
    def type(self) -> _types.pointer_type:
        pointer = self._window[0].dtype
        return _types.pointer_type(_types.block_type(pointer.element_ty, self._window[4]), const=pointer.is_const())

    dtype = type

    def __repr__(self) -> str:
        return str(self.type)


class tensor_descriptor(composite):
    """A strided tensor that is read and written in blocks of one shape. Offsets count elements."""

    def __init__(self, handle: tensor, shape: Iterable[tensor], strides: Iterable[tensor]) -> None:
        self._handle = handle
        self.shape = tuple(shape)
        self.strides = tuple(strides)

    def _parts(self) -> Sequence[Any]:
        return self._handle, self.shape, self.strides

    def _with_parts(self, parts: Sequence[Any]) -> tensor_descriptor:
        return tensor_descriptor(*parts)

    def _named_parts(self, name: str) -> dict[str, Any]:
        return {name: self._handle, f"{name}.shape": self.shape, f"{name}.strides": self.strides}

    @property
    def dtype(self) -> _types.dtype:
        return self._handle.dtype

    @property
    def block_type(self) -> _types.block_type:
        return _types.block_type(self.dtype, self._handle._extents)

    @property
    def block_shape(self) -> tuple:
        return self._handle.shape

    @property
    def type(self) -> _types.tensor_descriptor_type:
        return _types.tensor_descriptor_type(self.block_type)

    def __repr__(self) -> str:
        return str(self.type)

    @builtin
    def load(self, offsets: Any, _semantic: Any = None) -> tensor:
        """The block at `offsets`, padded where it lies outside the tensor."""
        return _semantic.descriptor_load(self._handle, offsets)

    @builtin
    def store(self, offsets: Any, value: Any, _semantic: Any = None) -> None:
        """Writes the part of `value` that lies inside the tensor."""
        _semantic.descriptor_store(self._handle, offsets, value, None)

    @builtin
    def gather(self, x_offsets: Any, y_offset: Any, _semantic: Any = None) -> tensor:
        """The rows `x_offsets`, from column `y_offset` on. The block must be one row."""
        return _semantic.descriptor_gather(self._handle, x_offsets, y_offset)

    @builtin
    def scatter(self, value: Any, x_offsets: Any, y_offset: Any, _semantic: Any = None) -> None:
        """Writes the rows of `value` where `gather` would read them."""
        _semantic.descriptor_scatter(self._handle, x_offsets, y_offset, value)


def _descriptor_atomic(kind: str) -> Callable[..., Any]:
    def method(self: tensor_descriptor, offsets: Any, value: Any, _semantic: Any = None) -> None:
        _semantic.descriptor_store(self._handle, offsets, value, kind)

    method.__name__ = f"atomic_{kind}"
    method.__doc__ = f"Combines `value` into the block at `offsets` by `{kind}`, atomically for each element."
    return builtin(method)


for _name in ("add", "min", "max", "and", "or", "xor"):
    setattr(tensor_descriptor, f"atomic_{_name}", _descriptor_atomic(_name))
