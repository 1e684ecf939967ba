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
def add_rd(arg0, arg1) -> tensor:
    """The math library's `add_rd`, applied to each lane."""
def add_rn(arg0, arg1) -> tensor:
    """The math library's `add_rn`, applied to each lane."""
def add_ru(arg0, arg1) -> tensor:
    """The math library's `add_ru`, applied to each lane."""
def add_rz(arg0, arg1) -> tensor:
    """The math library's `add_rz`, applied to each lane."""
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
def brev(arg0) -> tensor:
    """The math library's `brev`, applied to each lane."""
def byte_perm(arg0, arg1, arg2) -> tensor:
    """The math library's `byte_perm`, applied to each lane."""
def cbrt(arg0) -> tensor:
    """The math library's `cbrt`, applied to each lane."""
def ceil(arg0) -> tensor:
    """The math library's `ceil`, applied to each lane."""
def clz(arg0) -> tensor:
    """The math library's `clz`, applied to each lane."""
def copysign(arg0, arg1) -> tensor:
    """The math library's `copysign`, applied to each lane."""
def cos(arg0) -> tensor:
    """The math library's `cos`, applied to each lane."""
def cosh(arg0) -> tensor:
    """The math library's `cosh`, applied to each lane."""
def cospi(arg0) -> tensor:
    """The math library's `cospi`, applied to each lane."""
def cyl_bessel_i0(arg0) -> tensor:
    """The math library's `cyl_bessel_i0`, applied to each lane."""
def cyl_bessel_i1(arg0) -> tensor:
    """The math library's `cyl_bessel_i1`, applied to each lane."""
def div_rd(arg0, arg1) -> tensor:
    """The math library's `div_rd`, applied to each lane."""
def div_rn(arg0, arg1) -> tensor:
    """The math library's `div_rn`, applied to each lane."""
def div_ru(arg0, arg1) -> tensor:
    """The math library's `div_ru`, applied to each lane."""
def div_rz(arg0, arg1) -> tensor:
    """The math library's `div_rz`, applied to each lane."""
def double2float_rd(arg0) -> tensor:
    """The math library's `double2float_rd`, applied to each lane."""
def double2float_rn(arg0) -> tensor:
    """The math library's `double2float_rn`, applied to each lane."""
def double2float_ru(arg0) -> tensor:
    """The math library's `double2float_ru`, applied to each lane."""
def double2float_rz(arg0) -> tensor:
    """The math library's `double2float_rz`, applied to each lane."""
def double2hiint(arg0) -> tensor:
    """The math library's `double2hiint`, applied to each lane."""
def double2int_rd(arg0) -> tensor:
    """The math library's `double2int_rd`, applied to each lane."""
def double2int_rn(arg0) -> tensor:
    """The math library's `double2int_rn`, applied to each lane."""
def double2int_ru(arg0) -> tensor:
    """The math library's `double2int_ru`, applied to each lane."""
def double2int_rz(arg0) -> tensor:
    """The math library's `double2int_rz`, applied to each lane."""
def double2ll_rd(arg0) -> tensor:
    """The math library's `double2ll_rd`, applied to each lane."""
def double2ll_rn(arg0) -> tensor:
    """The math library's `double2ll_rn`, applied to each lane."""
def double2ll_ru(arg0) -> tensor:
    """The math library's `double2ll_ru`, applied to each lane."""
def double2ll_rz(arg0) -> tensor:
    """The math library's `double2ll_rz`, applied to each lane."""
def double2loint(arg0) -> tensor:
    """The math library's `double2loint`, applied to each lane."""
def double2uint_rd(arg0) -> tensor:
    """The math library's `double2uint_rd`, applied to each lane."""
def double2uint_rn(arg0) -> tensor:
    """The math library's `double2uint_rn`, applied to each lane."""
def double2uint_ru(arg0) -> tensor:
    """The math library's `double2uint_ru`, applied to each lane."""
def double2uint_rz(arg0) -> tensor:
    """The math library's `double2uint_rz`, applied to each lane."""
def double2ull_rd(arg0) -> tensor:
    """The math library's `double2ull_rd`, applied to each lane."""
def double2ull_rn(arg0) -> tensor:
    """The math library's `double2ull_rn`, applied to each lane."""
def double2ull_ru(arg0) -> tensor:
    """The math library's `double2ull_ru`, applied to each lane."""
def double2ull_rz(arg0) -> tensor:
    """The math library's `double2ull_rz`, applied to each lane."""
def double_as_longlong(arg0) -> tensor:
    """The math library's `double_as_longlong`, applied to each lane."""
def erf(arg0) -> tensor:
    """The math library's `erf`, applied to each lane."""
def erfc(arg0) -> tensor:
    """The math library's `erfc`, applied to each lane."""
def erfcinv(arg0) -> tensor:
    """The math library's `erfcinv`, applied to each lane."""
def erfcx(arg0) -> tensor:
    """The math library's `erfcx`, applied to each lane."""
def erfinv(arg0) -> tensor:
    """The math library's `erfinv`, applied to each lane."""
def exp(arg0) -> tensor:
    """The math library's `exp`, applied to each lane."""
def exp10(arg0) -> tensor:
    """The math library's `exp10`, applied to each lane."""
def exp2(arg0) -> tensor:
    """The math library's `exp2`, applied to each lane."""
def expm1(arg0) -> tensor:
    """The math library's `expm1`, applied to each lane."""
def fast_cosf(arg0) -> tensor:
    """The math library's `fast_cosf`, applied to each lane."""
def fast_dividef(arg0, arg1) -> tensor:
    """The math library's `fast_dividef`, applied to each lane."""
def fast_exp10f(arg0) -> tensor:
    """The math library's `fast_exp10f`, applied to each lane."""
def fast_expf(arg0) -> tensor:
    """The math library's `fast_expf`, applied to each lane."""
def fast_log10f(arg0) -> tensor:
    """The math library's `fast_log10f`, applied to each lane."""
def fast_log2f(arg0) -> tensor:
    """The math library's `fast_log2f`, applied to each lane."""
def fast_logf(arg0) -> tensor:
    """The math library's `fast_logf`, applied to each lane."""
def fast_powf(arg0, arg1) -> tensor:
    """The math library's `fast_powf`, applied to each lane."""
def fast_sinf(arg0) -> tensor:
    """The math library's `fast_sinf`, applied to each lane."""
def fast_tanf(arg0) -> tensor:
    """The math library's `fast_tanf`, applied to each lane."""
def fast_tanhf(arg0) -> tensor:
    """The math library's `fast_tanhf`, applied to each lane."""
def fdim(arg0, arg1) -> tensor:
    """The math library's `fdim`, applied to each lane."""
def ffs(arg0) -> tensor:
    """The math library's `ffs`, applied to each lane."""
def finitef(arg0) -> tensor:
    """The math library's `finitef`, applied to each lane."""
def float2int_rd(arg0) -> tensor:
    """The math library's `float2int_rd`, applied to each lane."""
def float2int_rn(arg0) -> tensor:
    """The math library's `float2int_rn`, applied to each lane."""
def float2int_ru(arg0) -> tensor:
    """The math library's `float2int_ru`, applied to each lane."""
def float2int_rz(arg0) -> tensor:
    """The math library's `float2int_rz`, applied to each lane."""
def float2ll_rd(arg0) -> tensor:
    """The math library's `float2ll_rd`, applied to each lane."""
def float2ll_rn(arg0) -> tensor:
    """The math library's `float2ll_rn`, applied to each lane."""
def float2ll_ru(arg0) -> tensor:
    """The math library's `float2ll_ru`, applied to each lane."""
def float2ll_rz(arg0) -> tensor:
    """The math library's `float2ll_rz`, applied to each lane."""
def float2uint_rd(arg0) -> tensor:
    """The math library's `float2uint_rd`, applied to each lane."""
def float2uint_rn(arg0) -> tensor:
    """The math library's `float2uint_rn`, applied to each lane."""
def float2uint_ru(arg0) -> tensor:
    """The math library's `float2uint_ru`, applied to each lane."""
def float2uint_rz(arg0) -> tensor:
    """The math library's `float2uint_rz`, applied to each lane."""
def float2ull_rd(arg0) -> tensor:
    """The math library's `float2ull_rd`, applied to each lane."""
def float2ull_rn(arg0) -> tensor:
    """The math library's `float2ull_rn`, applied to each lane."""
def float2ull_ru(arg0) -> tensor:
    """The math library's `float2ull_ru`, applied to each lane."""
def float2ull_rz(arg0) -> tensor:
    """The math library's `float2ull_rz`, applied to each lane."""
def float_as_int(arg0) -> tensor:
    """The math library's `float_as_int`, applied to each lane."""
def float_as_uint(arg0) -> tensor:
    """The math library's `float_as_uint`, applied to each lane."""
def floor(arg0) -> tensor:
    """The math library's `floor`, applied to each lane."""
def fma(arg0, arg1, arg2) -> tensor:
    """The math library's `fma`, applied to each lane."""
def fma_rd(arg0, arg1, arg2) -> tensor:
    """The math library's `fma_rd`, applied to each lane."""
def fma_rn(arg0, arg1, arg2) -> tensor:
    """The math library's `fma_rn`, applied to each lane."""
def fma_ru(arg0, arg1, arg2) -> tensor:
    """The math library's `fma_ru`, applied to each lane."""
def fma_rz(arg0, arg1, arg2) -> tensor:
    """The math library's `fma_rz`, applied to each lane."""
def fmod(arg0, arg1) -> tensor:
    """The math library's `fmod`, applied to each lane."""
def hadd(arg0, arg1) -> tensor:
    """The math library's `hadd`, applied to each lane."""
def hiloint2double(arg0, arg1) -> tensor:
    """The math library's `hiloint2double`, applied to each lane."""
def hypot(arg0, arg1) -> tensor:
    """The math library's `hypot`, applied to each lane."""
def ilogb(arg0) -> tensor:
    """The math library's `ilogb`, applied to each lane."""
def int2double_rn(arg0) -> tensor:
    """The math library's `int2double_rn`, applied to each lane."""
def int2float_rd(arg0) -> tensor:
    """The math library's `int2float_rd`, applied to each lane."""
def int2float_rn(arg0) -> tensor:
    """The math library's `int2float_rn`, applied to each lane."""
def int2float_ru(arg0) -> tensor:
    """The math library's `int2float_ru`, applied to each lane."""
def int2float_rz(arg0) -> tensor:
    """The math library's `int2float_rz`, applied to each lane."""
def int_as_float(arg0) -> tensor:
    """The math library's `int_as_float`, applied to each lane."""
def isfinited(arg0) -> tensor:
    """The math library's `isfinited`, applied to each lane."""
def isinf(arg0) -> tensor:
    """The math library's `isinf`, applied to each lane."""
def isnan(arg0) -> tensor:
    """The math library's `isnan`, applied to each lane."""
def j0(arg0) -> tensor:
    """The math library's `j0`, applied to each lane."""
def j1(arg0) -> tensor:
    """The math library's `j1`, applied to each lane."""
def jn(arg0, arg1) -> tensor:
    """The math library's `jn`, applied to each lane."""
def ldexp(arg0, arg1) -> tensor:
    """The math library's `ldexp`, applied to each lane."""
def lgamma(arg0) -> tensor:
    """The math library's `lgamma`, applied to each lane."""
def ll2double_rd(arg0) -> tensor:
    """The math library's `ll2double_rd`, applied to each lane."""
def ll2double_rn(arg0) -> tensor:
    """The math library's `ll2double_rn`, applied to each lane."""
def ll2double_ru(arg0) -> tensor:
    """The math library's `ll2double_ru`, applied to each lane."""
def ll2double_rz(arg0) -> tensor:
    """The math library's `ll2double_rz`, applied to each lane."""
def ll2float_rd(arg0) -> tensor:
    """The math library's `ll2float_rd`, applied to each lane."""
def ll2float_rn(arg0) -> tensor:
    """The math library's `ll2float_rn`, applied to each lane."""
def ll2float_ru(arg0) -> tensor:
    """The math library's `ll2float_ru`, applied to each lane."""
def ll2float_rz(arg0) -> tensor:
    """The math library's `ll2float_rz`, applied to each lane."""
def llrint(arg0) -> tensor:
    """The math library's `llrint`, applied to each lane."""
def llround(arg0) -> tensor:
    """The math library's `llround`, applied to each lane."""
def log(arg0) -> tensor:
    """The math library's `log`, applied to each lane."""
def log10(arg0) -> tensor:
    """The math library's `log10`, applied to each lane."""
def log1p(arg0) -> tensor:
    """The math library's `log1p`, applied to each lane."""
def log2(arg0) -> tensor:
    """The math library's `log2`, applied to each lane."""
def logb(arg0) -> tensor:
    """The math library's `logb`, applied to each lane."""
def longlong_as_double(arg0) -> tensor:
    """The math library's `longlong_as_double`, applied to each lane."""
def mul24(arg0, arg1) -> tensor:
    """The math library's `mul24`, applied to each lane."""
def mul_rd(arg0, arg1) -> tensor:
    """The math library's `mul_rd`, applied to each lane."""
def mul_rn(arg0, arg1) -> tensor:
    """The math library's `mul_rn`, applied to each lane."""
def mul_ru(arg0, arg1) -> tensor:
    """The math library's `mul_ru`, applied to each lane."""
def mul_rz(arg0, arg1) -> tensor:
    """The math library's `mul_rz`, applied to each lane."""
def mulhi(arg0, arg1) -> tensor:
    """The math library's `mulhi`, applied to each lane."""
def nearbyint(arg0) -> tensor:
    """The math library's `nearbyint`, applied to each lane."""
def nextafter(arg0, arg1) -> tensor:
    """The math library's `nextafter`, applied to each lane."""
def norm3d(arg0, arg1, arg2) -> tensor:
    """The math library's `norm3d`, applied to each lane."""
def norm4d(arg0, arg1, arg2, arg3) -> tensor:
    """The math library's `norm4d`, applied to each lane."""
def normcdf(arg0) -> tensor:
    """The math library's `normcdf`, applied to each lane."""
def normcdfinv(arg0) -> tensor:
    """The math library's `normcdfinv`, applied to each lane."""
def popc(arg0) -> tensor:
    """The math library's `popc`, applied to each lane."""
def pow(arg0, arg1) -> tensor:
    """The math library's `pow`, applied to each lane."""
def rcbrt(arg0) -> tensor:
    """The math library's `rcbrt`, applied to each lane."""
def rcp64h(arg0) -> tensor:
    """The math library's `rcp64h`, applied to each lane."""
def rcp_rd(arg0) -> tensor:
    """The math library's `rcp_rd`, applied to each lane."""
def rcp_rn(arg0) -> tensor:
    """The math library's `rcp_rn`, applied to each lane."""
def rcp_ru(arg0) -> tensor:
    """The math library's `rcp_ru`, applied to each lane."""
def rcp_rz(arg0) -> tensor:
    """The math library's `rcp_rz`, applied to each lane."""
def remainder(arg0, arg1) -> tensor:
    """The math library's `remainder`, applied to each lane."""
def rhadd(arg0, arg1) -> tensor:
    """The math library's `rhadd`, applied to each lane."""
def rhypot(arg0, arg1) -> tensor:
    """The math library's `rhypot`, applied to each lane."""
def rint(arg0) -> tensor:
    """The math library's `rint`, applied to each lane."""
def rnorm3d(arg0, arg1, arg2) -> tensor:
    """The math library's `rnorm3d`, applied to each lane."""
def rnorm4d(arg0, arg1, arg2, arg3) -> tensor:
    """The math library's `rnorm4d`, applied to each lane."""
def round(arg0) -> tensor:
    """The math library's `round`, applied to each lane."""
def rsqrt(arg0) -> tensor:
    """The math library's `rsqrt`, applied to each lane."""
def rsqrt_rn(arg0) -> tensor:
    """The math library's `rsqrt_rn`, applied to each lane."""
def sad(arg0, arg1, arg2) -> tensor:
    """The math library's `sad`, applied to each lane."""
def saturatef(arg0) -> tensor:
    """The math library's `saturatef`, applied to each lane."""
def scalbn(arg0, arg1) -> tensor:
    """The math library's `scalbn`, applied to each lane."""
def signbit(arg0) -> tensor:
    """The math library's `signbit`, applied to each lane."""
def sin(arg0) -> tensor:
    """The math library's `sin`, applied to each lane."""
def sinh(arg0) -> tensor:
    """The math library's `sinh`, applied to each lane."""
def sinpi(arg0) -> tensor:
    """The math library's `sinpi`, applied to each lane."""
def sqrt(arg0) -> tensor:
    """The math library's `sqrt`, applied to each lane."""
def sqrt_rd(arg0) -> tensor:
    """The math library's `sqrt_rd`, applied to each lane."""
def sqrt_rn(arg0) -> tensor:
    """The math library's `sqrt_rn`, applied to each lane."""
def sqrt_ru(arg0) -> tensor:
    """The math library's `sqrt_ru`, applied to each lane."""
def sqrt_rz(arg0) -> tensor:
    """The math library's `sqrt_rz`, applied to each lane."""
def sub_rd(arg0, arg1) -> tensor:
    """The math library's `sub_rd`, applied to each lane."""
def sub_rn(arg0, arg1) -> tensor:
    """The math library's `sub_rn`, applied to each lane."""
def sub_ru(arg0, arg1) -> tensor:
    """The math library's `sub_ru`, applied to each lane."""
def sub_rz(arg0, arg1) -> tensor:
    """The math library's `sub_rz`, applied to each lane."""
def tan(arg0) -> tensor:
    """The math library's `tan`, applied to each lane."""
def tanh(arg0) -> tensor:
    """The math library's `tanh`, applied to each lane."""
def tgamma(arg0) -> tensor:
    """The math library's `tgamma`, applied to each lane."""
def trunc(arg0) -> tensor:
    """The math library's `trunc`, applied to each lane."""
def uint2double_rn(arg0) -> tensor:
    """The math library's `uint2double_rn`, applied to each lane."""
def uint2float_rd(arg0) -> tensor:
    """The math library's `uint2float_rd`, applied to each lane."""
def uint2float_rn(arg0) -> tensor:
    """The math library's `uint2float_rn`, applied to each lane."""
def uint2float_ru(arg0) -> tensor:
    """The math library's `uint2float_ru`, applied to each lane."""
def uint2float_rz(arg0) -> tensor:
    """The math library's `uint2float_rz`, applied to each lane."""
def uint_as_float(arg0) -> tensor:
    """The math library's `uint_as_float`, applied to each lane."""
def ull2double_rd(arg0) -> tensor:
    """The math library's `ull2double_rd`, applied to each lane."""
def ull2double_rn(arg0) -> tensor:
    """The math library's `ull2double_rn`, applied to each lane."""
def ull2double_ru(arg0) -> tensor:
    """The math library's `ull2double_ru`, applied to each lane."""
def ull2double_rz(arg0) -> tensor:
    """The math library's `ull2double_rz`, applied to each lane."""
def ull2float_rd(arg0) -> tensor:
    """The math library's `ull2float_rd`, applied to each lane."""
def ull2float_rn(arg0) -> tensor:
    """The math library's `ull2float_rn`, applied to each lane."""
def ull2float_ru(arg0) -> tensor:
    """The math library's `ull2float_ru`, applied to each lane."""
def ull2float_rz(arg0) -> tensor:
    """The math library's `ull2float_rz`, applied to each lane."""
def y0(arg0) -> tensor:
    """The math library's `y0`, applied to each lane."""
def y1(arg0) -> tensor:
    """The math library's `y1`, applied to each lane."""
def yn(arg0, arg1) -> tensor:
    """The math library's `yn`, applied to each lane."""
