# Written by tools/stubs.py: run `make stubs` after changing the language.
# mypy: ignore-errors
from typing import Any

from tilery.language import tensor
def abs(arg0) -> tensor:
    """The math library's `abs`, applied to each lane."""
def acos(arg0) -> tensor:
    """The math library's `acos`, applied to each lane."""
def acosh(arg0) -> tensor:
    """The math library's `acosh`, applied to each lane."""
def asin(arg0) -> tensor:
    """The math library's `asin`, applied to each lane."""
def asinh(arg0) -> tensor:
    """The math library's `asinh`, applied to each lane."""
def atan(arg0) -> tensor:
    """The math library's `atan`, applied to each lane."""
def atan2(arg0, arg1) -> tensor:
    """The math library's `atan2`, applied to each lane."""
def atanh(arg0) -> tensor:
    """The math library's `atanh`, applied to each lane."""
def ceil(arg0) -> tensor:
    """The math library's `ceil`, applied to each lane."""
def copysign(arg0, arg1) -> tensor:
    """The math library's `copysign`, applied to each lane."""
def cos(arg0) -> tensor:
    """The math library's `cos`, applied to each lane."""
def cosh(arg0) -> tensor:
    """The math library's `cosh`, applied to each lane."""
def cyl_bessel_i0(arg0) -> tensor:
    """The math library's `cyl_bessel_i0`, applied to each lane."""
def cyl_bessel_i1(arg0) -> tensor:
    """The math library's `cyl_bessel_i1`, applied to each lane."""
def erf(arg0) -> tensor:
    """The math library's `erf`, applied to each lane."""
def erfc(arg0) -> tensor:
    """The math library's `erfc`, applied to each lane."""
def erfcx(arg0) -> tensor:
    """The math library's `erfcx`, applied to each lane."""
def erfinv(arg0) -> tensor:
    """The math library's `erfinv`, applied to each lane."""
def exp(arg0) -> tensor:
    """The math library's `exp`, applied to each lane."""
def exp2(arg0) -> tensor:
    """The math library's `exp2`, applied to each lane."""
def expm1(arg0) -> tensor:
    """The math library's `expm1`, applied to each lane."""
def fast_dividef(arg0, arg1) -> tensor:
    """The math library's `fast_dividef`, applied to each lane."""
def fast_expf(arg0) -> tensor:
    """The math library's `fast_expf`, applied to each lane."""
def fast_tanhf(arg0) -> tensor:
    """The math library's `fast_tanhf`, applied to each lane."""
def floor(arg0) -> tensor:
    """The math library's `floor`, applied to each lane."""
def fma(arg0, arg1, arg2) -> tensor:
    """The math library's `fma`, applied to each lane."""
def fmod(arg0, arg1) -> tensor:
    """The math library's `fmod`, applied to each lane."""
def hypot(arg0, arg1) -> tensor:
    """The math library's `hypot`, applied to each lane."""
def ilogb(arg0) -> tensor:
    """The math library's `ilogb`, applied to each lane."""
def isinf(arg0) -> tensor:
    """The math library's `isinf`, applied to each lane."""
def isnan(arg0) -> tensor:
    """The math library's `isnan`, applied to each lane."""
def j0(arg0) -> tensor:
    """The math library's `j0`, applied to each lane."""
def j1(arg0) -> tensor:
    """The math library's `j1`, applied to each lane."""
def ldexp(arg0, arg1) -> tensor:
    """The math library's `ldexp`, applied to each lane."""
def lgamma(arg0) -> tensor:
    """The math library's `lgamma`, applied to each lane."""
def llrint(arg0) -> tensor:
    """The math library's `llrint`, applied to each lane."""
def log(arg0) -> tensor:
    """The math library's `log`, applied to each lane."""
def log10(arg0) -> tensor:
    """The math library's `log10`, applied to each lane."""
def log1p(arg0) -> tensor:
    """The math library's `log1p`, applied to each lane."""
def log2(arg0) -> tensor:
    """The math library's `log2`, applied to each lane."""
def nearbyint(arg0) -> tensor:
    """The math library's `nearbyint`, applied to each lane."""
def nextafter(arg0, arg1) -> tensor:
    """The math library's `nextafter`, applied to each lane."""
def pow(arg0, arg1) -> tensor:
    """The math library's `pow`, applied to each lane."""
def round(arg0) -> tensor:
    """The math library's `round`, applied to each lane."""
def rsqrt(arg0) -> tensor:
    """The math library's `rsqrt`, applied to each lane."""
def signbit(arg0) -> tensor:
    """The math library's `signbit`, applied to each lane."""
def sin(arg0) -> tensor:
    """The math library's `sin`, applied to each lane."""
def sinh(arg0) -> tensor:
    """The math library's `sinh`, applied to each lane."""
def sqrt(arg0) -> tensor:
    """The math library's `sqrt`, applied to each lane."""
def tan(arg0) -> tensor:
    """The math library's `tan`, applied to each lane."""
def tanh(arg0) -> tensor:
    """The math library's `tanh`, applied to each lane."""
def trunc(arg0) -> tensor:
    """The math library's `trunc`, applied to each lane."""
def y0(arg0) -> tensor:
    """The math library's `y0`, applied to each lane."""
def y1(arg0) -> tensor:
    """The math library's `y1`, applied to each lane."""
