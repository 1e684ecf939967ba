"""A run-time value, as `print` and a debugger's prompt see it: a copy of its lanes that prints and indexes as a NumPy
array, and computes as the kernel would."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..language import _types
from ..language._constants import _unwrap_if_constexpr, base_value
from ..language._memory import load
from ..language._values import _ARITHMETIC, _BITWISE, _COMPARISONS, tensor

if TYPE_CHECKING:
    from ._prompt import Argument, Program

NO_ORIGIN = -1
_ORDERINGS = {getattr(operator, name) for name in _COMPARISONS}


def _is_foreign_float(dtype: _types.dtype) -> bool:
    return dtype.is_fp8() or dtype.is_bf16()


def storage_type(dtype: _types.dtype) -> np.dtype[Any]:
    """What NumPy holds the bits of a lane in."""
    if dtype.is_ptr():
        return np.dtype(np.uint64)
    if _is_foreign_float(dtype):
        return np.dtype(f"u{dtype.itemsize}")
    return np.dtype(bool if dtype.is_bool() else dtype.codegen_name())


def _as_arrays(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_as_arrays, value))
    if isinstance(value, dict):
        return {name: _as_arrays(item) for name, item in value.items()}
    return value._values if isinstance(value, Tile) else value


def _load_at(pointer: tensor, offsets: tensor) -> tensor:
    return load(pointer + offsets)  # type: ignore[operator]


class Handle(NamedTuple):
    """What Triton's interpreter calls `handle`. There too, a scalar's data has one axis."""

    data: np.ndarray[Any, Any]
    dtype: _types.dtype


class Tile(base_value):
    def __init__(self, lanes: Any, dtype: _types.dtype, program: Program, origin: int = NO_ORIGIN) -> None:
        self._lanes = np.asarray(lanes)
        self._program = program
        self._origin = origin  # the argument that a pointer came from
        self.dtype = dtype
        self.shape = self._lanes.shape

    @cached_property
    def _values(self) -> np.ndarray[Any, Any]:
        if not _is_foreign_float(self.dtype):
            return self._lanes
        return np.frombuffer(_core.widen(self.dtype.name, self._lanes.tobytes()), np.float32).reshape(self.shape)

    @property
    def _fits_language(self) -> bool:
        """An index can cut out a shape that no kernel has. NumPy then does the computing."""
        return all(extent.bit_count() == 1 for extent in self.shape)

    @property
    def _argument(self) -> Argument:
        return self._program.launch.arguments[self._origin]

    def _with_lanes(self, lanes: Any) -> Tile:
        return Tile(lanes, self.dtype, self._program, self._origin)

    def _is_same(self, other: object) -> bool:
        return (
            isinstance(other, Tile)
            and (self.dtype, self.shape, self._origin) == (other.dtype, other.shape, other._origin)
            and self._lanes.tobytes() == other._lanes.tobytes()
        )

    @property
    def handle(self) -> Handle:
        return Handle(np.atleast_1d(self._values), self.dtype)

    @property
    def type(self) -> _types.dtype:
        return _types.block_type(self.dtype, self.shape) if self.shape and self._fits_language else self.dtype

    @property
    def numel(self) -> int:
        return self._lanes.size

    @property
    def T(self) -> Tile:
        return self._with_lanes(self._lanes.swapaxes(-1, -2)) if len(self.shape) > 1 else self

    def item(self, *index: Any) -> Any:
        return self._values.item(*index)

    def __getattr__(self, name: str) -> Any:
        """A method of tensors, or else what NumPy's arrays have by that name."""
        if name.startswith("_"):
            raise AttributeError(name)
        if self._fits_language and hasattr(tensor, name):
            return partial(getattr(tensor, name), self)
        if not hasattr(np.ndarray, name):
            raise AttributeError(f"neither a tensor nor a NumPy array has an attribute {name!r}")
        return getattr(self._values, name)

    def __dir__(self) -> list[str]:
        """An editor evaluates and lists each of these under the variable."""
        return ["dtype", "handle", "shape"]

    def __getitem__(self, index: Any) -> Tile:
        index = _as_arrays(index)
        adds_axes = index is None or (isinstance(index, tuple) and any(item is None for item in index))
        if self.dtype.is_ptr() and not self.shape and not adds_axes:
            return self._read(index)
        return self._with_lanes(self._lanes[index])

    def _read(self, index: Any) -> Tile:
        """As in C, an index on a single pointer reads memory."""
        if isinstance(index, slice) and index.stop is not None:
            steps = range(index.start or 0, index.stop, index.step or 1)
            index = np.array(steps[: _types.TRITON_MAX_TENSOR_NUMEL + 1], np.int64)
        offsets = np.asarray(index)
        if offsets.dtype.kind not in "iu" or isinstance(index, tuple) or not offsets.size:
            raise IndexError("a pointer takes offsets, or a slice of one or more that has an end, as in pointer[:8]")
        padded = np.resize(offsets.astype(np.int64), 1 << (offsets.size - 1).bit_length())
        loaded = self._program.evaluate(_load_at, (self, padded), {})
        return loaded._with_lanes(loaded._lanes[: offsets.size].reshape(offsets.shape))

    def __len__(self) -> int:
        return len(self._lanes)

    def __iter__(self) -> Iterator[Tile]:
        return map(self._with_lanes, self._lanes)

    def __bool__(self) -> bool:
        """True if any lane is, so that `x != x` is a condition for a breakpoint, and pdb can `display` a tile."""
        return bool(self._values.any())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __index__(self) -> int:
        return operator.index(self._values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self._values, dtype) if copy else np.asarray(self._values, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return np.array(self._values).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._values.__dlpack_device__()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*_as_arrays(inputs), **_as_arrays(kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return function(*_as_arrays(args), **_as_arrays(kwargs))

    def _show(self, lead: str = "", **options: Any) -> str:
        """The lanes after `lead`, laid out by np.array2string."""
        values, unit = self._values, ""
        if self.dtype.is_ptr():
            base, values, unit = self._program.launch.locate(self._lanes, self._origin, self.dtype)
            if base is None:
                options["formatter"] = {"int": hex}
            elif not self.shape and values < 0:
                lead, values = f"{lead}{base} - ", -values
            else:
                lead += f"{base} + "
        return lead + np.array2string(np.asarray(values), prefix=lead, **options) + unit

    def __str__(self) -> str:
        return self._show() if self.dtype.is_ptr() else str(self._values[()])

    def __repr__(self) -> str:
        if not self.shape:
            return str(self)
        if self.dtype.is_ptr():
            return self._show(separator=", ")
        return f"{self._show('tensor(', separator=', ')}, dtype={self.dtype.codegen_name()})"

    def __format__(self, spec: str) -> str:
        """A format applies to each lane."""
        if not spec:
            return str(self)
        return self._show(formatter={"all": lambda lane: format(lane.item(), spec)})


def _is_plain_integer(value: Any) -> bool:
    """Python compares these as a kernel does, which spares a breakpoint's `pid == 3` a launch in each program."""
    if isinstance(value, Tile):
        return not value.shape and value.dtype in (_types.int32, _types.int64)
    return type(value) is int and abs(value) < 2**31


def _operator(apply: Callable[..., Any], is_reflected: bool = False, in_language: bool = True) -> Callable[..., Any]:
    def method(self: Tile, *others: Any) -> Any:
        operands = (*_unwrap_if_constexpr(others), self) if is_reflected else (self, *_unwrap_if_constexpr(others))
        if not all(isinstance(x, Tile | int | float | np.generic | np.ndarray | list | tuple) for x in operands):
            return NotImplemented
        if apply in _ORDERINGS and all(map(_is_plain_integer, operands)):
            return Tile(apply(*map(int, operands)), _types.int1, self._program)
        if in_language and all(x._fits_language if isinstance(x, Tile) else np.isscalar(x) for x in operands):
            return self._program.evaluate(apply, operands, {})
        return apply(*_as_arrays(operands))

    return method


for _name in (*_ARITHMETIC, *_BITWISE, "pow", "matmul"):
    _apply, _in_language = getattr(operator, f"__{_name}__"), _name not in ("pow", "matmul")
    setattr(Tile, f"__{_name}__", _operator(_apply, in_language=_in_language))
    setattr(Tile, f"__r{_name}__", _operator(_apply, is_reflected=True, in_language=_in_language))
for _name in (*_COMPARISONS, "neg", "invert", "abs", "pos"):
    setattr(Tile, f"__{_name}__", _operator(getattr(operator, _name), in_language=_name not in ("abs", "pos")))
