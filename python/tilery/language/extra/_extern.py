"""Turns the rows of `_symbols` into functions of the language. A row is parsed only when a kernel calls it."""

from collections.abc import Callable
from typing import Any

from .. import core
from ._symbols import PREDICATES

DTYPES = {"i": "int32", "I": "uint32", "l": "int64", "L": "uint64", "f": "fp32", "d": "fp64"}


def _call(name: str, row: str, args: list[Any], _semantic: Any) -> Any:
    overloads = {}
    for overload in row.split():
        types, symbol = overload.split(":")
        *operands, result = (core.dtype(DTYPES[letter]) for letter in types.replace(">", ""))
        overloads[tuple(operands)] = symbol, result
    value = core.extern_elementwise("", "", args, overloads, is_pure=True, _semantic=_semantic)
    return core.cast(value, core.int1, _semantic=_semantic) if name in PREDICATES else value


def _with_arity(arity: int, call: Callable[[list[Any], Any], Any]) -> Any:
    if arity == 1:
        return lambda arg0, _semantic=None: call([arg0], _semantic)
    if arity == 2:
        return lambda arg0, arg1, _semantic=None: call([arg0, arg1], _semantic)
    if arity == 3:
        return lambda arg0, arg1, arg2, _semantic=None: call([arg0, arg1, arg2], _semantic)
    return lambda arg0, arg1, arg2, arg3, _semantic=None: call([arg0, arg1, arg2, arg3], _semantic)


def define(module: dict[str, Any], table: dict[str, str], on_hip: dict[str, str] | None = None) -> None:
    """Adds a function to `module` for each row of `table`. On an AMD target, a row of `on_hip` takes its place."""

    def make(name: str) -> Any:
        def call(args: list[Any], _semantic: Any) -> Any:
            row = on_hip[name] if on_hip and name in on_hip and _semantic.target.backend == "hip" else table[name]
            return _call(name, row, args, _semantic)

        function = _with_arity(table[name].index(">"), call)
        function.__name__ = function.__qualname__ = name
        function.__module__ = module["__name__"]
        function.__doc__ = f"The math library's `{name}`, applied to each lane."
        return core.extern(function)

    module.update({name: make(name) for name in table}, __all__=sorted(table))
