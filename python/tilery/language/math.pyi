# Written by tools/stubs.py: run `make stubs` after changing the language.
# mypy: ignore-errors
from typing import Any

from tilery.language import tensor
def abs(x) -> tensor:
    """The absolute value, of any integer or float."""
def ceil(x) -> tensor:
    """Rounds up to a whole number."""
def cos(x) -> tensor:
    """The cosine."""
def div_rn(x, y) -> tensor:
    """The quotient of float32 values, correctly rounded."""
def erf(x) -> tensor:
    """The error function."""
def exp(x) -> tensor:
    """e to the power of `x`."""
def exp2(x) -> tensor:
    """2 to the power of `x`."""
def fdiv(x, y, ieee_rounding=False) -> tensor:
    """The quotient of floats, which a GPU may approximate unless `ieee_rounding` is set."""
def floor(x) -> tensor:
    """Rounds down to a whole number."""
def fma(x, y, z) -> tensor:
    """`x * y + z`, rounded once."""
def log(x) -> tensor:
    """The natural logarithm."""
def log2(x) -> tensor:
    """The logarithm to base 2."""
def popcount(x) -> tensor:
    """How many bits of an integer are set, as an integer of the same type."""
def rsqrt(x) -> tensor:
    """The reciprocal of the square root."""
def sin(x) -> tensor:
    """The sine."""
def sqrt(x) -> tensor:
    """The square root, which a GPU may approximate."""
def sqrt_rn(x) -> tensor:
    """The square root of a float32, correctly rounded."""
def umulhi(x, y) -> tensor:
    """The high half of the product of 32- or 64-bit integers, read as unsigned."""
