"""Math functions, applied to each lane. Most take only float32 and float64, so cast narrower floats first."""

from __future__ import annotations

from typing import Any

from ._builtin import builtin
from ._types import bfloat16, float16, float32
from ._values import _tensor_member_fn, tensor

__all__ = [
    "abs",
    "ceil",
    "cos",
    "div_rn",
    "erf",
    "exp",
    "exp2",
    "fdiv",
    "floor",
    "fma",
    "log",
    "log2",
    "popcount",
    "rsqrt",
    "sin",
    "sqrt",
    "sqrt_rn",
    "umulhi",
]


def _unary(name: str, doc: str) -> Any:
    def function(x: Any, _semantic: Any = None) -> tensor:
        return _semantic.math(name, (x,))

    # As in Triton, the method takes 16-bit floats too.
    def method(x: tensor, _semantic: Any = None) -> tensor:
        is_half = name != "abs" and x.dtype in (float16, bfloat16)
        return function(x.to(float32), _semantic).to(x.dtype) if is_half else function(x, _semantic)

    for form in (function, method):
        form.__name__ = form.__qualname__ = name
        form.__doc__ = doc
    _tensor_member_fn(builtin(method))
    return builtin(function)


abs = _unary("abs", "The absolute value, of any integer or float.")
ceil = _unary("ceil", "Rounds up to a whole number.")
cos = _unary("cos", "The cosine.")
erf = _unary("erf", "The error function.")
exp = _unary("exp", "e to the power of `x`.")
exp2 = _unary("exp2", "2 to the power of `x`.")
floor = _unary("floor", "Rounds down to a whole number.")
log = _unary("log", "The natural logarithm.")
log2 = _unary("log2", "The logarithm to base 2.")
rsqrt = _unary("rsqrt", "The reciprocal of the square root.")
sin = _unary("sin", "The sine.")
sqrt = _unary("sqrt", "The square root, which a GPU may approximate.")
sqrt_rn = _unary("sqrt_rn", "The square root of a float32, correctly rounded.")


@builtin
def fdiv(x: Any, y: Any, ieee_rounding: Any = False, _semantic: Any = None) -> tensor:
    """The quotient of floats, which a GPU may approximate unless `ieee_rounding` is set."""
    return _semantic.math("fdiv with ieee_rounding" if ieee_rounding else "fdiv", (x, y))


@builtin
def div_rn(x: Any, y: Any, _semantic: Any = None) -> tensor:
    """The quotient of float32 values, correctly rounded."""
    return _semantic.math("div_rn", (x, y))


@builtin
def fma(x: Any, y: Any, z: Any, _semantic: Any = None) -> tensor:
    """`x * y + z`, rounded once."""
    return _semantic.math("fma", (x, y, z))


@builtin
def umulhi(x: Any, y: Any, _semantic: Any = None) -> tensor:
    """The high half of the product of 32- or 64-bit integers, read as unsigned."""
    return _semantic.math("umulhi", (x, y))


@builtin
def popcount(x: Any, _semantic: Any = None) -> tensor:
    """How many bits of an integer are set, as an integer of the same type."""
    return _semantic.math("math.ctpop", (x,))
