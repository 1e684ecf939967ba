"""Runs the reference of a Python op, for the interpreter and the verifier. Errors are shown at the kernel's line."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import _ops, core
from ._ops import Op, Type, listed

Described = tuple[tuple[str, tuple[int, ...]], ...]  # the name of each dtype, and a shape


def numpy_type(dtype: core.dtype, stand_in: Any = np.float32) -> np.dtype[Any]:
    """`stand_in` is for the floats that NumPy lacks."""
    return np.dtype(
        stand_in if dtype.is_bf16() or dtype.is_fp8() else bool if dtype.is_bool() else dtype.codegen_name()
    )


class _Use(NamedTuple):
    op: Op
    constants: dict[str, Any]
    operands: list[Type]
    results: list[Type]
    is_tuple: bool


def _types(described: Described) -> list[Type]:
    return [Type(core.dtype(name), shape) for name, shape in described]


def _signless(types: Sequence[Any]) -> list[Any]:
    return [(str(dtype).removeprefix("u"), shape) for dtype, shape in types]


@lru_cache(maxsize=1024)
def _find(symbol: str, text: str | None, operands: Described, results: Described) -> _Use:
    op = _ops.defined.get(symbol)
    if op is None:
        raise LookupError(
            f"the op {symbol} is not defined in this process\n"
            "This IR names an op that was made with tilery.op: import the module that defines it first."
        )
    types = _types(operands)
    problem = f"the op {symbol} is defined differently from the one that this IR was made with"
    try:
        constants = _ops.read_constants(text)
        op._signature.bind(**dict(zip(op._operands, types, strict=True)), **constants)
        expected, is_tuple = op._result_types(types, constants)
    except Exception as error:
        raise TypeError(f"{problem}: it does not take ({listed([*types, *filter(None, [text])])})") from error
    if _signless(expected) != _signless(results):
        raise TypeError(f"{problem}: it gives {listed(expected)}, not {listed(_types(results))}")
    return _Use(op, constants, types, expected, is_tuple)


def _lanes(name: str, value: Any, type: Type) -> bytes:
    array = np.asarray(value)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        found = "None" if value is None else f"an array of {array.dtype}"
        raise TypeError(f"the reference of {name} must return real numbers, but it returned {found}")
    if array.shape != type.shape:
        raise ValueError(
            f"the reference of {name} returned the shape {list(array.shape)}, but the op's result is {type}\n"
            "An op that changes the shape needs elementwise=False, and that shape in its result type."
        )
    return array.astype(numpy_type(type.dtype, np.float64), copy=False).tobytes()


def _evaluate(use: _Use, operands: Sequence[bytearray]) -> list[bytes]:
    op, name = use.op, use.op.__name__
    arrays = [np.ndarray(t.shape, numpy_type(t.dtype), data) for t, data in zip(use.operands, operands, strict=True)]
    try:
        result = op._reference(*op._arguments(arrays, use.constants))
    except Exception as error:
        raise RuntimeError(f"the reference of {name} raised {type(error).__name__}: {error}") from error
    if use.is_tuple and (not isinstance(result, tuple | list) or len(result) != len(use.results)):
        raise TypeError(f"the reference of {name} must return a tuple of {len(use.results)}: {listed(use.results)}")
    return [_lanes(name, *pair) for pair in zip(result if use.is_tuple else [result], use.results, strict=True)]


def run(
    symbol: str, constants: str | None, types: Described, results: Described, operands: Sequence[bytearray] | None
) -> tuple[float, float, list[bytes]]:
    """The op's tolerance, and the lanes of its results. With no operands, it only checks the definition."""
    use = _find(symbol, constants, types, results)
    with np.errstate(all="ignore"):  # as in a kernel, where masked-off lanes hold anything
        return *use.op._tolerance, _evaluate(use, operands) if operands else []
