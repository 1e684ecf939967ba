"""libdevice: every overload runs, the approximations keep their documented error, and the rest is exact."""

import inspect
import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from tiles import assert_same, evaluate

import tilery
import tilery.language as tl
from tilery import _settings
from tilery.language.extra import _symbols, cuda, hip, libdevice

DTYPES = {"i": np.int32, "I": np.uint32, "l": np.int64, "L": np.uint64, "f": np.float32, "d": np.float64}
INF, NAN = math.inf, math.nan
# A GPU runs its vendor's library. No function tested here has a larger bound in NVIDIA's tables.
GPU_ULPS = 12
OCML_ULPS = 16  # its tgamma is the coarsest


@tilery.jit
def _call(out, pointers, FN: tl.constexpr, N: tl.constexpr):
    lanes = tl.arange(0, N)
    tl.store(out + lanes, FN(*[tl.load(pointer + lanes) for pointer in pointers]))


def call(name, types, *args, library=libdevice):
    operands, result = types.split(">")
    count = len(args[0])
    size = tilery.next_power_of_2(count)
    arrays = tuple(np.resize(np.array(arg, DTYPES[letter]), size) for arg, letter in zip(args, operands, strict=True))
    out = np.empty(size, DTYPES[result])
    _call[(1,)](out, arrays, getattr(library, name), size)
    return out[:count]


def exists(name, backend):
    only_nvidias = name in ("jn", "yn", "llround") or name not in _symbols._NOT_IN_OCML.split()
    return not backend.is_amd or name in _symbols.AMD or not only_nvidias


def overloads(table):
    return [(name, overload.split(":")[0]) for name, row in table.items() for overload in row.split()]


@pytest.mark.reference
def test_every_overload_runs_and_the_vendors_agree():
    amd = set(overloads(_symbols.AMD))
    for name, types in overloads(_symbols.NVIDIA):
        args = [[0.75 + i, 2 + i] for i in range(types.index(">"))]
        result = call(name, types, *args, library=cuda.libdevice)
        if (name, types) in amd:
            amd.remove((name, types))
            assert call(name, types, *args, library=hip.libdevice).tobytes() == result.tobytes(), name
    assert not amd


@pytest.mark.sampled(4)
@pytest.mark.parametrize("first", range(24))
def test_every_overload_agrees_with_the_reference(first, backend):
    chosen = [overload for overload in overloads(_symbols.NVIDIA) if exists(overload[0], backend)][first::24]
    tiles = {f"{letter}{i}": np.array([0.75 + i, 2 + i], dtype) for letter, dtype in DTYPES.items() for i in range(4)}
    models = {}
    for name, types in chosen:
        operands, result = types.split(">")
        models[f"libdevice.{name}({', '.join(f'{letter}{i}' for i, letter in enumerate(operands))})"] = np.zeros(
            2, DTYPES[result]
        )
    results = evaluate(tiles, models, names={"libdevice": libdevice}, num_warps=1)
    with _settings.override(simulate=False, offload=False):
        references = evaluate(tiles, models, names={"libdevice": libdevice})
    for text, got in results.items():
        # The fast functions are the hardware's approximations, of which tanh is the coarsest.
        rtol = (
            2**-11
            if "fast_" in text or "rcp64h" in text
            else GPU_ULPS * np.finfo(got.dtype).eps
            if got.dtype.kind == "f"
            else 0
        )
        assert_same(got, references[text], text, rtol, rtol / 4)


def _erfcinv(y):
    if y > 0.01:
        return mp.erfinv(1 - y)
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / y), mp.sqrt(-mp.log(y)))


def span(low, high):
    return np.linspace(low, high, 17)[1:-1] * (1 + 1e-4)


def decades(low, high):
    return 10 ** span(low, high)


ANY = [span(-5, 5), decades(-310, 308), -decades(-40, 38)]
POSITIVE = [span(0, 5), decades(-320, 308), decades(-44, 38)]
NEAR_OVERFLOW = [span(-5, 5), span(87, 90), span(708, 711), decades(-30, 0)]

# The true function, where to try it, and the fp64 bound in units in the last place. fp32's bound is 2.
APPROXIMATIONS = {
    "acos": (mp.acos, [span(-1, 1)], 1),
    "acosh": (mp.acosh, [1 + decades(-6, 1), decades(0, 308), decades(0, 38)], 1),
    "asin": (mp.asin, [span(-1, 1)], 1),
    "asinh": (mp.asinh, ANY, 1),
    "atan": (mp.atan, ANY, 1),
    "atanh": (mp.atanh, [span(-1, 1)], 1),
    "cbrt": (mp.cbrt, POSITIVE, 1),
    "cos": (mp.cos, ANY, 1),
    "cosh": (mp.cosh, NEAR_OVERFLOW, 3),
    "cospi": (mp.cospi, [*ANY, decades(5, 16)], 1),
    "cyl_bessel_i0": (lambda x: mp.besseli(0, x), [span(-25, 25), span(0, 714)], 8),
    "cyl_bessel_i1": (lambda x: mp.besseli(1, x), [span(-25, 25), span(0, 714)], 8),
    "erf": (mp.erf, [span(-6, 6), decades(-30, 0)], 1),
    "erfc": (mp.erfc, [span(-3, 28)], 2),
    "erfcinv": (_erfcinv, [span(0, 2), decades(-320, 0)], 3),
    "erfcx": (lambda x: mp.erfc(x) * mp.exp(x * x), [span(-27, 30), decades(0, 8)], 3),
    "erfinv": (mp.erfinv, [span(-1, 1), 1 - decades(-7, 0), decades(-300, 0)], 3),
    "exp": (mp.exp, NEAR_OVERFLOW, 1),
    "exp10": (lambda x: 10**x, [span(-320, 310), span(-5, 5)], 1),
    "exp2": (lambda x: 2**x, [span(-1070, 1030), span(-5, 5)], 1),
    "expm1": (mp.expm1, NEAR_OVERFLOW, 1),
    "lgamma": (lambda x: mp.re(mp.loggamma(x)), POSITIVE, 1),
    "log": (mp.log, POSITIVE, 1),
    "log10": (mp.log10, POSITIVE, 1),
    "log1p": (mp.log1p, [*POSITIVE, decades(305, 308.2), decades(36, 38.5)], 1),
    "log2": (lambda x: mp.log(x, 2), POSITIVE, 1),
    "normcdf": (mp.ncdf, [span(-38, 8), span(-3, 3)], 3),
    "normcdfinv": (lambda p: -mp.sqrt(2) * _erfcinv(2 * p), [span(0, 1), decades(-300, 0)], 3),
    "rcbrt": (lambda x: 1 / mp.cbrt(x), POSITIVE, 2),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), POSITIVE, 2),
    "sin": (mp.sin, ANY, 1),
    "sinh": (mp.sinh, NEAR_OVERFLOW, 3),
    "sinpi": (mp.sinpi, [*ANY, decades(5, 16)], 1),
    "tan": (mp.tan, ANY, 1),
    "tanh": (mp.tanh, ANY, 1),
    "tgamma": (mp.gamma, [span(0, 172), span(-9.3, 30)], 1),
}


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", APPROXIMATIONS)
@pytest.mark.parametrize("letter", "fd")
@np.errstate(over="ignore")
@mp.workprec(100)
def test_accuracy(name, letter, backend):
    function, ranges, bound = APPROXIMATIONS[name]
    dtype = DTYPES[letter]
    points = np.concatenate(ranges).astype(dtype)
    points = points[np.isfinite(points) & (points != 0)]
    for x, result in zip(points, call(name, f"{letter}>{letter}", points), strict=True):
        true = function(mp.mpf(float(x)))
        nearest = dtype(float(true))
        ulps = 0 if result == nearest else abs(true - float(result)) / float(np.spacing(abs(nearest)))
        if backend.is_reference:
            assert ulps <= (2 if letter == "f" else bound), x
        elif min(abs(x), abs(nearest)) >= np.finfo(dtype).tiny:  # subnormals may be flushed
            assert ulps <= (OCML_ULPS if backend.is_amd else GPU_ULPS), x


@pytest.mark.reference
@pytest.mark.parametrize("kind, function", [("j", mp.besselj), ("y", mp.bessely)])
@pytest.mark.parametrize("order", [0, 1, 2, 30])
@mp.workprec(80)
def test_bessel_functions(kind, function, order):
    x = np.concatenate([span(0, 40), decades(-4, 6)])
    result = call(kind + "n", "id>d", [order] * len(x), x)
    true = np.array([float(function(order, point)) for point in x])
    assert np.all(abs(result - true) <= np.where(order > x, 1e-14 * abs(true), 1e-15 * np.maximum(1, abs(true))))
    if order < 2:
        assert call(f"{kind}{order}", "d>d", x).tolist() == result.tolist()


@pytest.mark.sampled(4)
@pytest.mark.parametrize("mode", ["rn", "rz", "rd", "ru"])
@pytest.mark.parametrize("letter", "fd")
@pytest.mark.nvidia
def test_directed_rounding(mode, letter):
    dtype = DTYPES[letter]

    def rounded(exact):
        near = dtype(float(exact))
        around = [np.nextafter(near, -INF), near, np.nextafter(near, INF)]
        down = max(x for x in around if Fraction(float(x)) <= exact)
        up = min(x for x in around if Fraction(float(x)) >= exact)
        return {"rn": near, "rd": down, "ru": up, "rz": down if exact > 0 else up}[mode]

    rng = np.random.default_rng(1)
    columns = rng.standard_normal((3, 32)).astype(dtype)
    rows = [[Fraction(float(x)) for x in row] for row in columns.T]
    operations = {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul": lambda a, b: a * b,
        "div": lambda a, b: a / b,
        "rcp": lambda a: 1 / a,
        "fma": lambda a, b, c: a * b + c,
    }
    for name, operation in operations.items():
        arity = operation.__code__.co_argcount
        result = call(f"{name}_{mode}", f"{letter * arity}>{letter}", *columns[:arity])
        assert result.tolist() == [rounded(operation(*row[:arity])) for row in rows], name
    root = call(f"sqrt_{mode}", f"{letter}>{letter}", [2])[0]
    assert root == rounded(Fraction(math.isqrt(2 << 200), 1 << 100))
    integers = rng.integers(-(2**62), 2**62, 32).tolist()
    name = "ll2float" if letter == "f" else "ll2double"
    assert call(f"{name}_{mode}", f"l>{letter}", integers).tolist() == [rounded(Fraction(i)) for i in integers]
    if letter == "f":
        wide = rng.standard_normal(32)
        assert call(f"double2float_{mode}", "d>f", wide).tolist() == [rounded(Fraction(x)) for x in wide]


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "name, types, args, expected",
    [
        ("float2int_rn", "f>i", [[2.5, -3.5, 3e9, -INF, NAN]], [2, -4, 2**31 - 1, -(2**31), 0]),
        ("float2int_rd", "f>i", [[2.5, -0.1]], [2, -1]),
        ("double2uint_ru", "d>i", [[2.1, -5, 1e10]], [3, 0, -1]),
        ("llrint", "d>l", [[0.5, 1.5, 1e30, NAN]], [0, 2, 2**63 - 1, -(2**63)]),
        ("llround", "f>l", [[0.5, -2.5]], [1, -3]),
        ("ull2float_rz", "L>f", [[2**64 - 1, 0]], [2**64 - 2**40, 0]),
        ("round", "f>f", [[0.5, -2.5, 0.49999997]], [1, -3, 0]),
        pytest.param(
            "ilogb",
            "f>i",
            [[1e-45, 0, INF, NAN, 8]],
            [-149, -(2**31), 2**31 - 1, -(2**31), 3],
            marks=pytest.mark.reference,
        ),
        ("saturatef", "f>f", [[NAN, -1, 0.25, 7]], [0, 0, 0.25, 1]),
        ("signbit", "d>i", [[-0.0, 0.0]], [1, 0]),
        ("isinf", "f>i", [[-INF, NAN, 1]], [1, 0, 0]),
        ("pow", "fi>f", [[-2, 2, 0, NAN], [3, -2, -1, 0]], [-8, 0.25, INF, 1]),
        ("pow", "dd>d", [[-8, 4, -1], [1 / 3, 0.5, INF]], [NAN, 2, 1]),
        ("atan2", "dd>d", [[0, 1], [-1, 0]], [math.pi, math.pi / 2]),
        ("fmod", "ff>f", [[-7, 2.0**100], [3, 3]], [-1, 1]),
        ("remainder", "dd>d", [[5, 7], [2, 2]], [1, -1]),
        pytest.param("ldexp", "fi>f", [[1, 1], [-149, 128]], [2**-149, INF], marks=pytest.mark.reference),
        ("norm3d", "ddd>d", [[2.0**1000 * 2, INF], [2.0**1000 * 3, NAN], [2.0**1000 * 6, 0]], [2.0**1000 * 7, INF]),
        ("rhypot", "ff>f", [[0, INF, 0], [0, 1, 4]], [INF, 0, 0.25]),
        ("erfinv", "f>f", [[1, -1, 2, 0, NAN]], [INF, -INF, NAN, 0, NAN]),
        ("normcdfinv", "d>d", [[0, 0.5, 1, -1]], [-INF, 0, INF, NAN]),
        ("normcdf", "d>d", [[-INF, INF, NAN]], [0, 1, NAN]),
        ("erfcx", "d>d", [[INF, -INF, 0, NAN]], [0, INF, 1, NAN]),
        ("cyl_bessel_i1", "d>d", [[-INF, 0, NAN]], [-INF, 0, NAN]),
        ("y0", "d>d", [[0, -1, INF]], [-INF, NAN, 0]),
        pytest.param("jn", "id>d", [[-1, 5, 2**30, 500], [1, 0, 1, 1]], [NAN, 0, NAN, 0], marks=pytest.mark.reference),
        ("clz", "l>i", [[0, 1, -1]], [64, 63, 0]),
        ("ffs", "i>i", [[0, 8, -(2**31)]], [0, 4, 32]),
        ("brev", "i>i", [[1, 6]], [-(2**31), 3 << 29]),
        ("byte_perm", "iii>i", [[0x33221100], [0x77665544], [0x4F21]], [0x44772211]),
        ("mulhi", "ll>l", [[-1, 2**62], [1, 8]], [-1, 2]),
        ("mul24", "ii>i", [[0xFFFFFF], [3]], [-3]),
        ("rhadd", "ii>i", [[2**31 - 1], [2**31 - 2]], [2**31 - 1]),
        ("sad", "iiI>i", [[-3], [4], [10]], [17]),
        ("hiloint2double", "ii>d", [[0x3FF00000], [1]], [1 + 2**-52]),
    ],
)
def test_exact_values(name, types, args, expected, backend):
    if not exists(name, backend):
        pytest.skip("OCML lacks it")
    np.testing.assert_array_equal(call(name, types, *args), expected)


@pytest.mark.parametrize("types", ["f>f", "d>d"])
@pytest.mark.parametrize(
    "name, arguments, negative",
    [
        ("sinpi", [1, 2, -1, -3], [False, False, True, True]),
        ("cospi", [0.5, 1.5, 2.5, -0.5], [False] * 4),
        ("tgamma", [-310.5, -311.5], [True, False]),
    ],
)
@pytest.mark.nvidia
def test_zeros_have_the_signs_that_a_gpu_gives(name, arguments, negative, types):
    zeros = call(name, types, arguments)
    assert not zeros.any() and np.signbit(zeros).tolist() == negative


@pytest.mark.reference
def test_nans_are_canonical_unless_only_bits_move():
    assert call("log", "f>f", [-1, -NAN]).view(np.uint32).tolist() == [0x7FFFFFFF] * 2
    assert call("uint_as_float", "I>f", [0xFFC01234]).view(np.uint32).tolist() == [0xFFC01234]


def test_constants_and_scalars_broadcast():
    @tilery.jit
    def kernel(out, base):
        tl.store(out + tl.arange(0, 4), libdevice.pow(arg0=base, arg1=tl.arange(0, 4)) + libdevice.sqrt(0.25))

    out = np.empty(4, np.float32)
    kernel[(1,)](out, 3.0)
    assert out.tolist() == [1.5, 3.5, 9.5, 27.5]
    assert list(inspect.signature(libdevice.fma).parameters) == ["arg0", "arg1", "arg2", "_semantic"]


def test_a_wrong_type_is_named():
    x = np.ones(2, np.float16)
    with pytest.raises(tilery.CompilationError, match=r"takes .*fp32.* or .*fp64.*, not .*fp16"):
        _call[(1,)](x, (x,), libdevice.tanh, 2)


@pytest.mark.reference
def test_doubles_overflow_only_past_the_largest():
    top = np.finfo(np.float64).max
    bases = [top, -top, 1.3407807929942596e154, 5.56268464626801e-309, 2.032107921446805, top, -0.0, INF]
    exponents = [1, 1, 2, -1, 1001, 1.0000001, -1, 2]
    finite = [float(mp.mpf(base) ** exponent) for base, exponent in zip(bases[:5], exponents, strict=False)]
    powers = call("pow", "dd>d", bases, exponents)
    np.testing.assert_allclose(powers, [*finite, INF, -INF, INF], rtol=4e-16)
    assert powers[0] == call("pow", "di>d", [top], [1])[0] == top
    for library in (libdevice, tl.math):
        values = call("exp", "d>d", [709.782712893384, 709.7827128933841, 1e300, INF], library=library)
        np.testing.assert_allclose(values, [float(mp.exp(709.782712893384)), INF, INF, INF], rtol=2.3e-16)
