"""The reference's own numbers, against libraries that share no code with it: ml_dtypes, NumPy and mpmath."""

import itertools
import operator

import ml_dtypes
import mpmath as mp
import numpy as np
import pytest

import tilery
import tilery.language as tl

FP8 = {
    "float8e4nv": ml_dtypes.float8_e4m3fn,
    "float8e5": ml_dtypes.float8_e5m2,
    "float8e4b8": ml_dtypes.float8_e4m3fnuz,
    "float8e5b16": ml_dtypes.float8_e5m2fnuz,
}
NARROW = FP8 | {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
FLOATS = NARROW | {"float32": np.float32, "float64": np.float64}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@tilery.jit
def lanewise(out, operands, count, FN: tl.constexpr, EXTRA: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, FN(*[tl.load(x + at, at < count) for x in operands], *EXTRA), at < count)


def apply(fn, result, *operands, extra=()):
    out = np.empty(len(operands[0]), result)
    lanewise[(tilery.cdiv(out.size, 1024),)](out, operands, out.size, fn, extra)
    return out


def convert(values, name, rounding=None):
    return apply(tl.cast, FLOATS.get(name, name), values, extra=(getattr(tl, name), rounding))


def every_code(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def finite_values(dtype):
    values = every_code(dtype).astype(np.float64)
    return np.unique(values[np.isfinite(values)])


def around_every_tie(dtype, wide):
    """Each number of `dtype`, each midpoint, and the neighbours that those have in `wide`."""
    values = finite_values(dtype)
    beyond = values[-1] + (values[-1] - values[-2]) / 2
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [beyond, -beyond]]).astype(wide)
    special = np.array([-0.0, np.inf, -np.inf, np.nan, np.finfo(wide).max, np.finfo(wide).smallest_subnormal], wide)
    return np.concatenate([points, np.nextafter(points, wide(np.inf)), np.nextafter(points, wide(-np.inf)), special])


def to_odd_float32(values):
    """ml_dtypes narrows a float64 through float32. From a float32 that is rounded to odd, that is right."""
    narrow = values.astype(np.float32)
    narrow = np.where(abs(narrow) > abs(values), np.nextafter(narrow, np.float32(0)), narrow)
    return (narrow.view(np.uint32) | (np.isfinite(values) & (narrow != values))).view(np.float32)


def nearest(values, name):
    values = values.astype(np.float64)
    if name in FP8:
        largest = float(ml_dtypes.finfo(FP8[name]).max)
        values = np.clip(values, -largest, largest)
    return (to_odd_float32(values) if name in NARROW else values).astype(FLOATS[name])


def assert_same(got, want, inputs):
    bits = f"u{got.itemsize}"
    differs = (got.view(bits) != want.view(bits)) & ~(np.isnan(got.astype(float)) & np.isnan(want.astype(float)))
    assert not differs.any(), f"{inputs[differs][:5]} give {got[differs][:5]}, not {want[differs][:5]}"


@pytest.mark.parametrize("source", NARROW)
def test_every_narrow_float_converts_as_in_ml_dtypes(source):
    values = every_code(NARROW[source])
    for result in FLOATS.keys() - {source}:
        assert_same(convert(values, result), nearest(values, result), values)


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("result", NARROW)
def test_wide_floats_round_as_in_ml_dtypes(wide, result):
    values = around_every_tie(NARROW[result], wide)
    assert_same(convert(values, result), nearest(values, result), values)


@pytest.mark.parametrize("result", NARROW)
def test_truncation_gives_the_next_number_toward_zero(result):
    values, numbers = around_every_tie(NARROW[result], np.float32), finite_values(NARROW[result])
    values = values[np.isfinite(values)]
    below = numbers[np.searchsorted(numbers, abs(values), "right") - 1]
    assert_same(convert(values, result, "rtz"), np.copysign(below, values).astype(NARROW[result]), values)


def test_the_format_that_ml_dtypes_lacks_is_a_scaled_e4m3():
    codes = every_code(ml_dtypes.float8_e4m3fn)
    codes = codes[np.isfinite(codes)]

    @tilery.jit
    def widen(x):
        return x.to(tl.float8e4b15, bitcast=True).to(tl.float32)

    @tilery.jit
    def narrow(x):
        return x.to(tl.float8e4b15).to(tl.uint8, bitcast=True)

    assert_same(apply(widen, np.float32, codes.view(np.uint8)), codes.astype(np.float32) / 256, codes)
    values = around_every_tie(ml_dtypes.float8_e4m3fn, np.float32)
    values = values[~np.isnan(values)]
    assert_same(apply(narrow, np.uint8, values / 256).view(codes.dtype), nearest(values, "float8e4nv"), values)


@pytest.mark.parametrize("source", ["int8", "uint8", "int16", "uint16"])
def test_every_narrow_integer_converts_as_in_ml_dtypes(source):
    values = every_code(source)
    for result in FLOATS:
        assert_same(convert(values, result), nearest(values, result), values)


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("result", ["float16", "bfloat16"])
def test_wide_integers_round_once(source, result):
    limits, numbers = np.iinfo(source), finite_values(NARROW[result])
    numbers = [int(number) for number in numbers[(abs(numbers) >= 4096) & (abs(numbers) < 2.0**64)]]
    pairs = [(low, high) for low, high in itertools.pairwise(numbers) if limits.min <= low and high <= limits.max]
    values = np.array([(low + high) // 2 + side for low, high in pairs for side in (-1, 1) if low * high > 0], source)
    want = np.array([float(side) for pair in pairs for side in pair if pair[0] * pair[1] > 0]).astype(NARROW[result])
    assert_same(convert(values, result), want, values)


@pytest.mark.parametrize("source", NARROW)
def test_every_narrow_float_truncates_and_saturates_to_integers(source):
    values = every_code(NARROW[source])
    whole = np.trunc(np.nan_to_num(values.astype(np.float64)))
    for result in INTEGERS:
        limits = np.iinfo(result)
        want = np.where(whole >= limits.max, limits.max, np.maximum(whole, limits.min).astype(result))
        assert_same(convert(values, result), want.astype(result), values)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize("fn, oracle", [(tl.add, operator.add), (tl.sub, operator.sub), (tl.mul, operator.mul)])
def test_half_precision_arithmetic_is_that_of_ml_dtypes(name, fn, oracle):
    x = every_code(NARROW[name])
    for y in (np.random.default_rng(0).permutation(x), np.roll(x, 777)):
        assert_same(apply(fn, x.dtype, x, y), oracle(x, y), x)


def spread(low, high, signs=(1,)):
    magnitudes = 2.0 ** np.random.default_rng(0).uniform(low, high, 150)
    return np.concatenate([sign * magnitudes for sign in signs])


def positive(info):
    return np.concatenate([spread(info.minexp - info.nmant, info.maxexp), 1 + spread(-info.nmant, -1, (1, -1))])


def angles(info):
    return np.concatenate([spread(-30, 8, (1, -1)), spread(8, info.maxexp), np.arange(1, 100) * (np.pi / 2)])


def exponents(scale):
    return lambda info: np.concatenate(
        [np.linspace(info.minexp - info.nmant, info.maxexp - 0.01, 300) * scale, spread(-30, 2, (1, -1))]
    )


# The true function, where to try it, and the bound in units in the last place.
FUNCTIONS = {
    "exp": (mp.exp, exponents(np.log(2)), 1),
    "exp2": (lambda x: 2**x, exponents(1), 1),
    "log": (mp.log, positive, 1),
    "log2": (lambda x: mp.log(x, 2), positive, 1),
    "sin": (mp.sin, angles, 1),
    "cos": (mp.cos, angles, 1),
    "erf": (mp.erf, lambda info: np.concatenate([spread(-40, 3, (1, -1)), np.linspace(0.01, 6, 200)]), 1),
    "sqrt": (mp.sqrt, positive, 0.5),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), positive, 1.5),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_math_is_as_close_to_mpmath_as_stated(name, dtype):
    function, points, bound = FUNCTIONS[name]
    info = np.finfo(dtype)
    x = points(info).astype(dtype)
    with mp.workprec(120):
        for argument, got in zip(x.tolist(), apply(getattr(tl, name), dtype, x).tolist(), strict=True):
            want = function(mp.mpf(argument))
            ulp = mp.ldexp(1, max(mp.frexp(want)[1] - 1, info.minexp) - info.nmant)
            assert abs(got - want) <= bound * ulp, f"{name}({argument}) is {got}, not {want}"
