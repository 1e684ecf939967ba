"""The vendors' math libraries as tables: for each function, its overloads and their symbols.

An overload is "operands>result:symbol", with one letter for each type (see `_extern.DTYPES`).
"""

_ROUNDINGS = ("rn", "rz", "rd", "ru")

# Functions with one signature in both float types, which `x` stands for.
_REAL = {
    "x>x": "acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf erfc erfcinv "
    "erfcx erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2 logb nearbyint normcdf normcdfinv "
    "rcbrt rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma trunc y0 y1",
    "xx>x": "atan2 copysign fdim fmod hypot nextafter pow remainder rhypot",
    "xxx>x": "fma norm3d rnorm3d",
    "xxxx>x": "norm4d rnorm4d",
    "xi>x": "ldexp scalbn",
    "ix>x": "jn yn",
    "x>i": "ilogb",
    "x>l": "llrint llround",
}

_NVIDIA_IRREGULAR = {
    "abs": "i>i:abs l>l:llabs f>f:fabsf d>d:fabs",
    "brev": "i>i:brev l>l:brevll",
    "byte_perm": "iii>i:byte_perm",
    "clz": "i>i:clz l>i:clzll",
    "double2hiint": "d>i:double2hiint",
    "double2loint": "d>i:double2loint",
    "double_as_longlong": "d>l:double_as_longlong",
    "fast_dividef": "ff>f:fast_fdividef",
    "fast_powf": "ff>f:fast_powf",
    "ffs": "i>i:ffs l>i:ffsll",
    "finitef": "f>i:finitef",
    "float_as_int": "f>i:float_as_int",
    "float_as_uint": "f>i:float_as_uint",
    "hadd": "ii>i:hadd II>I:uhadd",
    "hiloint2double": "ii>d:hiloint2double",
    "int2double_rn": "i>d:int2double_rn",
    "int_as_float": "i>f:int_as_float",
    "isfinited": "d>i:isfinited",
    "isinf": "f>i:isinff d>i:isinfd",
    "isnan": "f>i:isnanf d>i:isnand",
    "longlong_as_double": "l>d:longlong_as_double",
    "mul24": "ii>i:mul24 II>I:umul24",
    "mulhi": "ii>i:mulhi II>I:umulhi ll>l:mul64hi LL>L:umul64hi",
    "popc": "i>i:popc l>i:popcll",
    "pow": "ff>f:powf dd>d:pow fi>f:powif di>d:powi",
    "rcp64h": "d>d:rcp64h",
    "rhadd": "ii>i:rhadd II>I:urhadd",
    "rsqrt_rn": "f>f:frsqrt_rn",
    "sad": "iiI>i:sad III>I:usad",
    "saturatef": "f>f:saturatef",
    "signbit": "f>i:signbitf d>i:signbitd",
    "uint2double_rn": "I>d:uint2double_rn",
    "uint_as_float": "I>f:uint_as_float",
}

# As in Triton, a conversion to an unsigned integer has a signed result type.
_CONVERSIONS = (
    "float2int:f>i float2uint:f>i float2ll:f>l float2ull:f>l double2int:d>i double2uint:d>i double2ll:d>l "
    "double2ull:d>l double2float:d>f int2float:i>f uint2float:I>f ll2float:l>f ull2float:L>f ll2double:l>d "
    "ull2double:L>d"
)

_NOT_IN_OCML = (
    "cbrt cospi erfcinv exp10 fdim jn llround logb norm3d norm4d normcdf normcdfinv rcbrt remainder rhypot rint "
    "rnorm3d rnorm4d scalbn sinpi tgamma yn"
)

# These give int32, which the language turns into int1.
PREDICATES = frozenset({"finitef", "isfinited", "isinf", "isnan"})


def _real(signature: str, single: str, double: str) -> str:
    return f"{signature.replace('x', 'f')}:{single} {signature.replace('x', 'd')}:{double}"


def _nvidia() -> dict[str, str]:
    table = {name: _real(types, name + "f", name) for types, names in _REAL.items() for name in names.split()}
    for name in ("cos", "exp", "exp10", "log", "log10", "log2", "sin", "tan", "tanh"):
        table[f"fast_{name}f"] = f"f>f:fast_{name}f"
    for mode in _ROUNDINGS:
        for name in ("add", "sub", "mul", "div", "rcp", "sqrt"):
            types = "x>x" if name in ("rcp", "sqrt") else "xx>x"
            table[f"{name}_{mode}"] = _real(types, f"f{name}_{mode}", f"d{name}_{mode}")
        table[f"fma_{mode}"] = _real("xxx>x", f"fmaf_{mode}", f"fma_{mode}")
        for conversion in _CONVERSIONS.split():
            name, types = conversion.split(":")
            table[f"{name}_{mode}"] = f"{types}:{name}_{mode}"
    return {name: overloads.replace(":", ":__nv_") for name, overloads in (table | _NVIDIA_IRREGULAR).items()}


def _amd() -> dict[str, str]:
    def ocml(types: str, name: str) -> str:
        stem = "__ocml_" + name.removeprefix("cyl_bessel_")
        return _real(types, stem + "_f32", stem + "_f64")

    table = {name: ocml(types, name) for types, names in _REAL.items() for name in names.split()}
    for name in _NOT_IN_OCML.split():
        del table[name]
    table |= {name: ocml("x>i", name) for name in ("isinf", "isnan", "signbit")}
    table["pow"] += " " + ocml("xi>x", "pown")
    own = {
        "abs": "i>i:iabs l>l:iabs f>f:fabs d>d:fabs",
        "fast_dividef": "ff>f:fast_fdividef",
        "fast_expf": "f>f:fast_expf",
        "fast_tanhf": "f>f:fast_tanhf",
        "llrint": "f>l:llrint d>l:llrint",
    }
    return table | {name: overloads.replace(":", ":__triton_hip_") for name, overloads in own.items()}


NVIDIA = _nvidia()
AMD = _amd()
