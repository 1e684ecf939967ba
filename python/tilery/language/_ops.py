"""`tilery.op`: an op whose meaning is a NumPy function. This is how it is defined, typed and compiled."""

from __future__ import annotations

import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _builtin, core
from ._constants import _unwrap_if_constexpr, base_value, known_constant

if TYPE_CHECKING:
    from ..conformance import Verdict

# IR names an op, and may outlive every other reference to it. So none is forgotten, and no name is given twice.
defined: dict[str, Op] = {}
_namesakes: defaultdict[str, int] = defaultdict(int)
_defining = threading.Lock()


class Type(NamedTuple):
    """Of an operand or a result."""

    dtype: core.dtype
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape) or ''}"


def type_of(value: core.tensor) -> Type:
    return Type(value.dtype, tuple(map(int, value.shape)))


def listed(types: Iterable[Any]) -> str:
    return ", ".join(map(str, types))


def _is_number(dtype: core.dtype) -> bool:
    return dtype.is_int() or dtype.is_floating()


def _constant(value: Any) -> Any:
    """As the reference gets it."""
    value = _unwrap_if_constexpr(value)
    if isinstance(value, tuple | list | core.tuple):
        return tuple(map(_constant, value))
    if isinstance(value, bool | int | float | str | None) or (type(value) is core.dtype):
        return value
    raise TypeError(f"a constant of an op is a number, a string, None, a dtype or a tuple of those, not {value!r}")


def _write_constants(constants: dict[str, Any]) -> str | None:
    import json

    return json.dumps(constants, default=lambda dtype: {"dtype": dtype.name}) if constants else None


def read_constants(text: str | None) -> dict[str, Any]:
    import json

    def decode(value: Any) -> Any:
        if isinstance(value, dict):
            return core.dtype(value["dtype"])
        return tuple(map(decode, value)) if isinstance(value, list) else value

    return {name: decode(value) for name, value in json.loads(text or "{}").items()}


def _register(op: Op, reference: Any) -> str:
    """A script's ops have the names that importing it would give them."""
    module = reference.__module__
    if module in ("__main__", "__mp_main__") and (file := reference.__globals__.get("__file__")):
        module = os.path.splitext(os.path.basename(file))[0]
    name = f"{module}.{reference.__qualname__.replace('.<locals>', '')}"
    with _defining:
        _namesakes[name] += 1
        name += f"#{_namesakes[name]}" if _namesakes[name] > 1 else ""
        defined[name] = op
    return name


class Op:
    """What `tilery.op` makes. Kernels call it as they call any function of the language; Python gets its reference."""

    __triton_builtin__ = True
    __name__: str
    __qualname__: str

    def __init__(self, reference: Any, result: Any, body: Any, elementwise: bool, ulps: float, atol: float) -> None:
        import inspect

        from ..runtime._types import annotation_name

        if not inspect.isfunction(reference):
            raise TypeError(
                f"the reference of an op must be a plain Python function, not {reference!r}\n"
                "Decorate one with @tilery.op and a result type, as in @tilery.op(tl.float32)."
            )
        update_wrapper(self, reference, updated=())
        self._reference, self._result, self._body = reference, result, body
        self._elementwise, self._tolerance = elementwise, (ulps, atol)
        self._signature = inspect.signature(reference)
        parameters = self._signature.parameters
        if any(one.kind != one.POSITIONAL_OR_KEYWORD for one in parameters.values()):
            raise TypeError(f"the op {self.__name__} must have plain parameters, with no `*`, `**` or `/`")
        self._operands = [
            name for name, one in parameters.items() if "constexpr" not in annotation_name(one.annotation)
        ]
        if not self._operands:
            raise TypeError(f"the op {self.__name__} needs a parameter that is not a tl.constexpr")
        if body is not None and body.arg_names != list(parameters):
            raise TypeError(
                f"the body of {self.__name__} must have the parameters of its reference, ({listed(parameters)}), "
                f"not ({listed(body.arg_names)})"
            )
        self._symbol = _register(self, reference)

    def __repr__(self) -> str:
        return f"<op {self._symbol}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (compiler := _builtin.current_compiler.get()) is not None:
            return self._emit(compiler, *self._bind(args, kwargs))
        if any(isinstance(arg, base_value) for arg in (*args, *kwargs.values())):
            return _builtin.call_at_prompt(self, args, kwargs, _builtin._no_kernel(self.__name__))
        return self._reference(*args, **kwargs)

    def check(self, subject: str, /, *args: Any, **kwargs: Any) -> Verdict:
        """Runs the body on a subject, such as "interp", "sim:sm_90" or "cuda", and holds it to the reference.

        The arguments are the op's own. Each operand is an array, or a type of the language, which stands for edge
        cases and random values of that type. Raises VerificationError if an element is out of tolerance.
        """
        from .._diagnostics import USER_ERRORS, hide_frames
        from ..conformance._op_check import check

        try:
            return check(self, subject, *self._bind(args, kwargs))
        except USER_ERRORS as error:
            hide_frames(error)
            raise

    def _bind(self, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The operands in order, and the constants by name."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            parameters = listed(self._signature.parameters)
            raise TypeError(f"{self.__name__}(): {error}\nIts parameters are {parameters}.") from None
        bound.apply_defaults()
        constants = {name: known_constant(arg) for name, arg in bound.arguments.items() if name not in self._operands}
        for name, value in constants.items():
            if isinstance(value, core.tensor):
                raise TypeError(f"{name} of {self.__name__} must be known at compile time\nPass a tl.constexpr.")
        return [bound.arguments[name] for name in self._operands], {n: _constant(c) for n, c in constants.items()}

    def _arguments(self, operands: Iterable[Any], constants: dict[str, Any]) -> list[Any]:
        named = dict(zip(self._operands, operands, strict=True)) | constants
        return [named[name] for name in self._signature.parameters]

    def _result_types(self, operands: list[Type], constants: dict[str, Any]) -> tuple[list[Type], bool]:
        """And whether they come as a tuple."""
        result = self._result(*self._arguments(operands, constants)) if callable(self._result) else self._result
        types = _declared_types(result, self._elementwise)
        if self._elementwise:
            types = [Type(type.dtype, operands[0].shape) for type in types]
        return types, isinstance(result, tuple | list)

    def _call_body(self, compiler: Any, operands: list[Any], constants: dict[str, Any]) -> list[Any]:
        expected, is_tuple = self._result_types(list(map(type_of, operands)), constants)
        result = compiler.call_jit(self._body, self._arguments(operands, constants), {})
        values = list(result) if is_tuple and isinstance(result, core.tuple) else [result]
        if [type_of(value) if isinstance(value, core.tensor) else None for value in values] != expected:
            raise TypeError(
                f"the body of {self.__name__} gives {compiler._describe(result)}, but the op's result is "
                f"{listed(expected)}\nCast what {self._body.__name__} returns with .to(), or change the result type."
            )
        return values

    def _emit(self, compiler: Any, operands: list[Any], constants: dict[str, Any]) -> Any:
        operands = list(map(compiler.to_tensor, operands))
        for name, operand in zip(self._operands, operands, strict=True):
            if not _is_number(operand.dtype):
                raise TypeError(f"{self.__name__} takes numbers, but {name} is {operand.dtype}\nLoad it first.")
        if self._elementwise:
            operands = list(compiler.broadcast(*operands))
        types, is_tuple = self._result_types(list(map(type_of, operands)), constants)
        # A body may use what only its GPUs have, so the CPU leaves it alone.
        has_body = self._body is not None and compiler.target.backend != "cpu"
        if has_body:
            self._call_body(compiler, operands, constants)
        text = _write_constants(constants)
        results = compiler.python_op(self._symbol, text, self._elementwise, operands, tuple(types), has_body)
        return results if is_tuple else results[0]


def _declared_types(result: Any, elementwise: bool) -> list[Type]:
    members = list(result) if isinstance(result, tuple | list) and result else [result]
    for member in members:
        if not isinstance(member, core.dtype) or not _is_number(member.scalar):
            raise TypeError(
                f"an op's result is a type of numbers such as tl.float32, a tuple of such types, or a function that "
                f"gives either, not {result!r}"
            )
        if member.is_block() and elementwise:
            raise TypeError("an elementwise op has the shape of its operands: give a dtype, or pass elementwise=False")
    return [Type(member.scalar, tuple(map(int, member.shape)) if member.is_block() else ()) for member in members]


def op(
    result: Any, *, body: Any = None, elementwise: bool = True, ulps: float = 0, atol: float = 0
) -> Callable[[Callable[..., Any]], Op]:
    """Makes a function of NumPy arrays, the reference, into an op that kernels can call.

    result: its dtype, a tuple of several, or a function that gives either. That takes the op's arguments, with the
        `dtype` and `shape` of each operand in its place.
    body: the @jit function that a GPU runs in its place. Without one, the op runs only on the interpreter.
    elementwise: operands are broadcast together, and each lane of a result depends on that lane of theirs alone.
        Otherwise the op works on whole tiles, and a result is a `tl.block_type`, or a dtype for a scalar.
    ulps, atol: how far the body's floats may be from the reference's, in units of the last place and absolutely.

    A parameter that is annotated as `tl.constexpr` is a constant; the others are operands.
    """
    from ..runtime.jit import JITFunction

    if isinstance(result, type):
        raise TypeError(f"an op's result is a type of the language, such as tl.float32, not {result!r}")
    if not callable(result):
        _declared_types(result, elementwise)
    if not isinstance(body, JITFunction | None):
        raise TypeError(f"the body of an op must be a @jit function, not {body!r}")
    for name, value in {"ulps": ulps, "atol": atol}.items():
        if not 0 <= value < math.inf:
            raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
    return lambda reference: Op(reference, result, body, bool(elementwise), float(ulps), float(atol))
