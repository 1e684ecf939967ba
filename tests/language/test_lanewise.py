"""Arithmetic, comparisons, math and casts, for every type, against NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest
from tiles import FLOATS, GEOMETRIES, INTEGERS, assert_same, bfloat16, check, e4m3, e5m2, evaluate, in_turn, label

import tilery
import tilery.language as tl

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
# Enough lanes for the special values, and few in each thread.
ROOMY = [((256,), 4), ((16, 32), 8), ((2, 4, 32), 1), ((1024,), 16)]


def comparisons(a, b):
    return {"a < b": a < b, "a <= b": a <= b, "a > b": a > b, "a >= b": a >= b, "a == b": a == b, "a != b": a != b}


def with_every_pair(specials, a, b):
    pairs = np.array([(x, y) for x in specials for y in specials], a.dtype)
    a.reshape(-1)[: len(pairs)], b.reshape(-1)[: len(pairs)] = pairs.T
    return a, b


@pytest.mark.parametrize("dtype, shape, warps", in_turn(INTEGERS, ROOMY), ids=label)
def test_integers_with_their_undefined_cases(dtype, shape, warps):
    info = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(info.min, info.max, (2, *shape), dtype, endpoint=True)
    b >>= (np.arange(b.size).reshape(shape) % info.bits).astype(dtype)
    a, b = with_every_pair([0, 1, 3, info.bits - 1, info.bits, info.max, info.min, ~dtype(0)], a, b)
    x, y = a.astype(object), b.astype(object)
    quotient = abs(x) // np.where(b == 0, 1, abs(y)) * np.where((a < 0) == (b < 0), 1, -1)
    count = np.minimum(y % 2**info.bits, info.bits)
    exact = {
        "a + b": x + y,
        "a - b": x - y,
        "a * b": x * y,
        "a // b": np.where(b == 0, -1, quotient),
        "a % b": np.where(b == 0, -1, x - quotient * y),
        "a // 7": abs(x) // 7 * np.where(a < 0, -1, 1),
        "a << b": x << count,
        "a >> b": x >> count,
        "(a & b) ^ (~a | 5)": (x & y) ^ (~x | 5),
        "tl.abs(a)": abs(x),
        "tl.minimum(a, b)": np.minimum(a, b).astype(object),
        "tl.maximum(a, b)": np.maximum(a, b).astype(object),
    }
    if info.bits >= 32:
        exact["tl.umulhi(a, b)"] = (x % 2**info.bits) * (y % 2**info.bits) >> info.bits
    wrapped = {text: (value % 2**64).astype(np.uint64).astype(dtype) for text, value in exact.items()}
    check({"a": a, "b": b}, wrapped | comparisons(a, b), num_warps=warps)


def test_booleans():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 8, 16)).astype(bool)
    expected = {"a & b": a & b, "a | ~b": a | ~b, "a + b": a ^ b, "tl.where(a, b, ~b)": a == b}
    check({"a": a, "b": b}, expected | comparisons(a, b) | {"a.to(tl.float32)": a.astype(np.float32)})


@pytest.mark.parametrize("dtype, shape, warps", in_turn(FLOATS, ROOMY), ids=label)
def test_floats_with_their_special_values(dtype, shape, warps):
    info = ml_dtypes.finfo(dtype)
    specials = [0, -0.0, 1, -2.5, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    a, b = with_every_pair(specials, *(np.random.default_rng(0).standard_normal((2, *shape)) * 9).astype(dtype))
    wide = np.float64 if dtype is np.float64 else np.float32
    expected = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "-a": -a,
        "a % b": np.fmod(a.astype(wide), b.astype(wide)),
        "tl.abs(a)": abs(a),
        "tl.minimum(a, b)": np.fmin(a.astype(wide), b.astype(wide)),
        "tl.maximum(a, b)": np.fmax(a.astype(wide), b.astype(wide)),
        "tl.minimum(a, b, tl.PropagateNan.ALL)": np.minimum(a.astype(wide), b.astype(wide)),
        "tl.maximum(a, b, tl.PropagateNan.ALL)": np.maximum(a.astype(wide), b.astype(wide)),
        "tl.clamp(a, -1.0, 2.0, tl.PropagateNan.ALL)": np.clip(a.astype(wide), -1, 2),
        "tl.where(a < b, a, b)": np.where(a < b, a, b),
    }
    if dtype is np.float32:
        expected |= {"tl.div_rn(a, b)": a / b, "tl.sqrt_rn(a)": np.sqrt(a)}
    check({"a": a, "b": b}, expected | comparisons(a, b), num_warps=warps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=label)
def test_math_is_within_its_bounds(dtype):
    x = np.random.default_rng(0).uniform(-6, 6, 512).astype(dtype)
    a = x.astype(np.longdouble)
    # In units of epsilon, which is one or two in the last place. On a GPU, exp is exp2 of a rounded product.
    true = {
        "a / 3.7": (a / dtype(3.7), 2),
        "tl.exp(a)": (np.exp(a), 8),
        "tl.exp2(a)": (np.exp2(a), 2.5),
        "tl.log(tl.abs(a))": (np.log(abs(a)), 1.5),
        "tl.log2(tl.abs(a))": (np.log2(abs(a)), 1.5),
        "tl.sin(a)": (np.sin(a), 2.5),
        "tl.cos(a)": (np.cos(a), 2.5),
        "tl.erf(a)": (np.vectorize(math.erf)(x.astype(float)), 3),
        "tl.sqrt(tl.abs(a))": (np.sqrt(abs(a)), 1.5),
        "tl.rsqrt(tl.abs(a))": (1 / np.sqrt(abs(a)), 2),
        "tl.floor(a)": (np.floor(a), 0),
        "tl.ceil(a)": (np.ceil(a), 0),
    }
    for text, got in evaluate({"a": x}, dict.fromkeys(true, x)).items():
        assert_same(got, true[text][0], text, true[text][1] * np.finfo(dtype).eps)


@pytest.mark.parametrize("fusion", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32], ids=label)
def test_a_product_and_a_sum_round_once_or_twice(dtype, fusion, backend):
    a, b, c = np.random.default_rng(0).uniform(1, 2, (3, 256)).astype(dtype)
    product = a.astype(float) * b.astype(float)
    once = {"a * b + c": product + c.astype(float), "a * b - c": product - c.astype(float)}
    once["c - a * b"] = -once["a * b - c"]
    twice = {"a * b + c": a * b + c, "a * b - c": a * b - c, "c - a * b": c - a * b}
    expected = {text: x.astype(dtype) for text, x in once.items()} if fusion and not backend.is_reference else twice
    expected["tl.fma(a, b, c)"] = once["a * b + c"].astype(dtype)
    check({"a": a, "b": b, "c": c}, expected, enable_fp_fusion=fusion)


def converted(x, dtype):
    """Floats round once, fp8 and integers from floats saturate, and integers from integers wrap."""
    if dtype is bool:
        return x != 0
    if dtype in (e4m3, e5m2):
        largest = float(ml_dtypes.finfo(dtype).max)
        return x.astype(np.float32).clip(-largest, largest).astype(dtype)
    if dtype in FLOATS or x.dtype.kind in "iub":
        return x.astype(dtype)
    info = np.iinfo(dtype)
    return np.array([0 if v != v else int(min(max(v, info.min), info.max)) for v in x.astype(float).tolist()], dtype)


def cast_text(dtype):
    name = {bool: "int1", e4m3: "float8e4nv", e5m2: "float8e5"}.get(dtype, np.dtype(dtype).name)
    return f"x.to(tl.{name})"


@pytest.mark.parametrize("source", [*INTEGERS, *FLOATS], ids=label)
def test_casts(source):
    # These have few enough bits that going by way of fp32 rounds nothing twice.
    rng = np.random.default_rng(0)
    x = rng.integers(-4096, 4096, 256) * 2.0 ** rng.integers(-20 if source in FLOATS else 0, 50, 256)
    if source in FLOATS:
        x[:12] = [0, -0.0, 0.5, -0.99, 127.5, -128.5, 255.5, 65520, 2.0**31, np.inf, -np.inf, np.nan]
    x = x.astype(source) if source in FLOATS else x.astype(np.int64).astype(source)
    check({"x": x}, {cast_text(to): converted(x, to) for to in [bool, *INTEGERS, *FLOATS]}, num_warps=2)


@pytest.mark.per_target
@pytest.mark.parametrize("narrow, capability", [(e5m2, 80), (e4m3, 89)], ids=label)
def test_fp8_casts(narrow, capability, backend):
    backend.require(capability)
    codes = np.arange(256, dtype=np.uint8).view(narrow)
    check({"x": codes}, {cast_text(to): codes.astype(np.float32).astype(to) for to in FLOATS}, num_warps=2)
    halves = np.arange(0, 1 << 16, 32, dtype=np.uint16).view(np.float16)
    just_above = np.nextafter(halves.astype(np.float32), np.inf)
    for x in (halves, halves.astype(bfloat16), just_above):
        check({"x": x}, {cast_text(narrow): converted(x, narrow)}, num_warps=16)


def test_narrowing_toward_zero():
    x = np.random.default_rng(0).standard_normal(128, np.float32) + 9
    x[::2] *= -1
    kept = {"float16": 0xFFFFE000, "bfloat16": 0xFFFF0000}
    expected = {f"x.to(tl.{to}, 'rtz')": (x.view(np.uint32) & bits).view(np.float32) for to, bits in kept.items()}
    check({"x": x}, expected)


@pytest.mark.parametrize("shape, warps", GEOMETRIES[::2], ids=label)
def test_operands_broadcast_along_each_axis(shape, warps):
    rng = np.random.default_rng(0)
    tiles = {"x": rng.integers(-99, 99, shape).astype(np.float16), "s": 3}
    expected = {"x * s": tiles["x"] * 3}
    for axis in range(len(shape)):
        line = rng.integers(-9, 9, [extent if i == axis else 1 for i, extent in enumerate(shape)]).astype(np.int8)
        sheet = rng.integers(-9, 9, [1 if i == axis else extent for i, extent in enumerate(shape)]).astype(np.float64)
        tiles |= {f"line{axis}": line, f"sheet{axis}": sheet}
        expected[f"tl.where(line{axis} > 0, x, sheet{axis} + line{axis})"] = np.where(
            line > 0, tiles["x"], sheet + line
        )
    check(tiles, expected, num_warps=warps)


@tilery.jit
def halve_until_odd(x):
    count = 0
    while x % 2 == 0:
        x //= 2
        count += 1
    return x, count


@pytest.mark.parametrize("shape, warps", [((4,), 2), ((16, 32), 4)], ids=label)
def test_a_mapped_function_branches_lane_by_lane(shape, warps):
    x = np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)
    expected = {"odd": x // (x & -x), "count": np.log2(x & -x).astype(np.int32)}
    setup = "odd, count = tl.map_elementwise(halve, x)"
    check({"x": x}, expected, setup, names={"halve": halve_until_odd}, num_warps=warps)


def test_program_ids_and_counts():
    @tilery.jit
    def kernel(out):
        out += ((tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(2) + tl.program_id(2)) * 4
        for axis in tl.static_range(3):
            tl.store(out + axis, tl.program_id(axis))
        tl.store(out + 3, tl.num_programs(0))

    out = np.zeros((2, 3, 5, 4), np.int32)
    kernel[(2, 3, 5)](out)
    assert (out[..., :3] == np.moveaxis(np.indices((2, 3, 5)), 0, -1)).all() and (out[..., 3] == 2).all()
