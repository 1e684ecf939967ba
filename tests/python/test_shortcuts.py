"""The interpreter's quick ways with indices, reductions, scans, dots and atomics, on every instruction set."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from shortcuts import assert_same_as_dense, awkward

import tilery
import tilery.language as tl
from tilery import _core


@pytest.fixture(params=_core.supported_isas())
def isa(request):
    with tilery.settings(isa=request.param):
        yield


@tilery.jit
def take(x, picks, out, base, first, last, N: tl.constexpr, SPARSE: tl.constexpr):
    i = tl.arange(0, N)
    pick = tl.load(picks + i)
    live = pick % 3 != 0 if SPARSE else (i >= first) & (i < last)
    tl.store(out + i, tl.load((x + base) + pick, live, other=7))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
def test_loads_by_indices(isa, dtype, index_type):
    x, rng = np.arange(300).astype(dtype), np.random.default_rng(0)
    for count, sparse in itertools.product((8, 256), (False, True)):
        lanes = np.arange(count)
        for places in rng.integers(0, 300, count), lanes // 2, 299 - lanes[::-1] // 3, lanes % 37, 299 - lanes:
            for first, last in (0, count), (3, count - 2):
                picks, out = (places - 100).astype(index_type), np.zeros(count, dtype)
                live = picks % 3 != 0 if sparse else (lanes >= first) & (lanes < last)
                picks[~live] = 3 << 20
                take[(1,)](x, picks, out, 100, first, last, count, sparse)
                np.testing.assert_array_equal(out, np.where(live, x[places], 7))


@pytest.mark.parametrize("stray", [-101, 200, 2**31 - 1, -(2**31), 2**32 + 5])
def test_an_index_out_of_bounds_is_named(isa, stray):
    picks = np.zeros(256, np.int64 if stray > 2**31 else np.int32)
    picks[77] = stray
    with pytest.raises(IndexError, match=rf"lane \[77\]: offset {stray + 100} of argument 'x'"):
        take[(1,)](np.zeros(300, np.float32), picks, np.zeros(256, np.float32), 100, 0, 256, 256, False)


@pytest.mark.parametrize("dtype", [tl.int32, tl.int64], ids=str)
def test_division_of_a_ramp(isa, dtype):
    @tilery.jit(do_not_specialize=["first", "step", "by"])
    def divide(out, first, step, by, DTYPE: tl.constexpr):
        i = tl.arange(0, 128)
        ramp = first + i.to(DTYPE) * step
        tl.store(out + i, ramp // by)
        tl.store(out + 128 + i, ramp % by)

    top = 2**31 - 1
    for (first, step), by in itertools.product(
        [(0, 1), (5, 3), (top - 127, 1), (7, top // 128), (900, -7)], [1, 2, 7, 320, top // 2, top]
    ):
        out = np.zeros((2, 128), np.int64)
        divide[(1,)](out, first, step, by, dtype)
        np.testing.assert_array_equal(out, np.divmod(first + np.arange(128) * step, by))


def halved(x, axis, combine):
    while x.shape[axis] > 1:
        x = combine(*np.split(x, 2, axis))
    return x.ravel()


@tilery.jit
def reduce_middle(x, out, FN: tl.constexpr, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    result = FN(tl.load(x + tl.arange(0, A * B * C)).reshape(A, B, C), 1)
    tl.store(out + tl.arange(0, A * C), result.reshape(A * C))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_reductions_halve_along_any_axis(isa, dtype):
    for shape in itertools.product((1, 2, 8), (2, 8, 16, 128, 2048), (1, 2, 16)):
        x = (np.random.default_rng(0).standard_normal(shape) * 1000).astype(dtype)
        for fn, combine in (tl.sum, np.add), (tl.max, np.maximum):
            out = np.zeros(shape[0] * shape[2], dtype)
            reduce_middle[(1,)](x, out, fn, *shape)
            np.testing.assert_array_equal(out, halved(x, 1, combine), str(shape))


@pytest.mark.parametrize("shape", [(1, 256, 1), (16, 4, 1), (4, 64, 1), (2, 16, 32)], ids=str)
def test_a_maximum_passes_over_nans_and_orders_zeros(isa, shape):
    rng = np.random.default_rng(0)
    signalling = np.array([0x7F800001], np.uint32).view(np.float32)[0]
    for few, want in (
        ([signalling, 2], 2),
        ([signalling, np.nan], np.nan),
        ([-0.0, 0], 0),
        ([-0.0, np.nan], -0.0),
        ([np.nan, -np.inf], -np.inf),
    ):
        x = np.full(shape, few[0], np.float32)
        x[:, rng.integers(shape[1])] = few[1]
        out = np.ones(shape[0] * shape[2], np.float32)
        reduce_middle[(1,)](x, out, tl.max, *shape)
        assert set(out.view(np.uint32)) == {0x7FFFFFFF if np.isnan(want) else np.float32(want).view(np.uint32)}


@tilery.jit
def compose(gain, offset, next_gain, next_offset):
    return gain * next_gain, offset * next_gain + next_offset


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_keeps_the_order_of_its_operands(isa, dtype, reverse):
    @tilery.jit
    def scan(x, out, REVERSE: tl.constexpr, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
        at = tl.arange(0, A * B * C).reshape(A, B, C)
        tl.store(out + at, tl.associative_scan((tl.load(x + at) | 1, tl.load(x + at)), 1, compose, REVERSE)[1])

    for shape in (1, 256, 1), (8, 4, 1), (2, 32, 2), (1, 8, 32):
        x = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
        out, want, state = np.zeros_like(x), np.zeros_like(x), 0
        for step in range(shape[1])[:: -1 if reverse else 1]:
            want[:, step] = state = state * (x[:, step] | 1) + x[:, step]
        scan[(1,)](x, out, reverse, *shape)
        np.testing.assert_array_equal(out, want)


@tilery.jit
def products(a, b, c, a_row, a_column, b_row, b_column, live, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N), tl.arange(0, K)
    steady = tl.load(a + m * a_row + k[None, :] * a_column)
    total = tl.zeros((M, N), c.dtype.element_ty)
    for step in range(3):
        moving = tl.load(b + step + n[:, None] * b_column + k[None, :] * b_row, n[:, None] < live, other=0.0)
        total += tl.dot(steady, moving.T, out_dtype=total.dtype)
    tl.store(c + m * N + n[None, :], total)


@pytest.mark.parametrize(
    "dtype",
    [np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.int8, np.float64],
)
def test_a_dot_reads_factors_of_any_strides(isa, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (2, 40000)).astype(dtype)
    wide = {np.int8: np.int32, np.float64: np.float64}.get(dtype, np.float32)
    for m, n, k in (16, 64, 32), (4, 4, 256), (32, 16, 256):
        for strides, live in itertools.product([(k, 1, 1, k), (1, m + 1, n + 3, 1), (2 * k, 2, 0, 3)], (n, n - 1)):
            c = np.zeros((m, n), wide)
            products[(1,)](a, b, c, *strides, live, m, n, k)
            left = a[np.add.outer(np.arange(m) * strides[0], np.arange(k) * strides[1])].astype(wide)
            at = np.add.outer(np.arange(k) * strides[2], np.arange(n) * strides[3])
            np.testing.assert_array_equal(
                c, sum(left @ b[at + step].astype(wide) for step in range(3)) * (np.arange(n) < live)
            )


@pytest.mark.parametrize("precision", ["tf32", "ieee"])
def test_a_factor_is_what_its_load_saw(precision):
    @tilery.jit
    def overwrite(x, out, PRECISION: tl.constexpr):
        at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        before = tl.load(x + at)
        total = tl.zeros((32, 32), tl.float32)
        for _ in range(3):
            current = tl.load(x + at)
            tl.store(x + at, total)
            total += tl.dot(before, current.T, input_precision=PRECISION) + tl.dot(
                before, before, input_precision="ieee"
            )
        tl.store(out + at, total)

    x = np.random.default_rng(0).standard_normal(1024, np.float32)
    assert_same_as_dense(lambda *data: overwrite[(1,)](*data, precision), x, awkward(np.float32, 0))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("bins", [50, 30000, 3000000])
def test_scattered_atomics_lose_nothing(dtype, bins):
    @tilery.jit
    def count(picks, counts):
        tl.atomic_add(counts + tl.load(picks + tl.program_id(0) * 256 + tl.arange(0, 256)), 1)
        tl.atomic_add(counts + tl.arange(0, 32), 1)

    picks, counts = np.random.default_rng(0).integers(0, bins, 256 * 400), np.zeros(bins, dtype)
    with tilery.settings(threads=4):
        count[(400,)](picks, counts)
    np.testing.assert_array_equal(counts, np.bincount(picks, minlength=bins) + 400 * (np.arange(bins) < 32))


@pytest.mark.parametrize("index_type", [np.int16, np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
def test_gathers_along_rows(isa, dtype, index_type):
    @tilery.jit
    def pick(x, picks, out, FROM: tl.constexpr, TO: tl.constexpr):
        row = tl.arange(0, 4)[:, None]
        at = row * TO + tl.arange(0, TO)
        tl.store(out + at, tl.gather(tl.load(x + row * FROM + tl.arange(0, FROM)), tl.load(picks + at), 1))

    rng = np.random.default_rng(0)
    for source, result in (4, 16), (32, 32), (64, 16), (128, 256):
        x, lanes = rng.integers(1, 100, (4, source)).astype(dtype), np.tile(np.arange(result), (4, 1))
        strays = rng.integers(-1, source + 1, lanes.shape)
        for picks in (lanes ^ 1) % source, (lanes ^ 20) % source, source - 1 - lanes % source, strays:
            out = np.zeros(lanes.shape, dtype)
            pick[(1,)](x, picks.astype(index_type), out, source, result)
            taken = np.take_along_axis(x, picks % source, 1)
            np.testing.assert_array_equal(out, np.where(picks % source == picks, taken, 0))


@pytest.mark.parametrize("length", [2**n for n in range(1, 15)])
def test_rows_to_numbers(length):
    @tilery.jit
    def summarize(x, out, N: tl.constexpr):
        row = tl.load(x + tl.program_id(0) * N + tl.arange(0, N))
        results = tl.sum(row), tl.sum(row * row), tl.max(row), tl.min(row)
        for i in tl.static_range(4):
            tl.store(out + tl.program_id(0) * 4 + i, results[i])

    x = np.random.default_rng(0).standard_normal((6, length), np.float32)
    x[1], x[2], x[3], x[4, ::3], x[5, 1] = -0.0, np.nan, -np.inf, np.nan, np.inf
    x[1, 1] = 0
    assert_same_as_dense(lambda *arrays: summarize[(6,)](*arrays, length), x, np.zeros(24, np.float32))


@pytest.mark.parametrize(
    ("m", "n", "k"), [(1, 1, 32), (4, 8, 512), (16, 16, 1), (16, 32, 2), (32, 128, 256), (8, 64, 1024)]
)
def test_products_of_bytes(isa, m, n, k):
    @tilery.jit
    def multiply(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
        left, right = tl.load(a + tl.arange(0, 2 * M * K)), tl.load(b + tl.arange(0, 2 * K * N))
        at = c + tl.arange(0, 2 * M * N).reshape(2, M, N)
        tl.store(at, tl.dot(left.reshape(2, M, K), right.reshape(2, K, N), tl.load(at), out_dtype=tl.int32))

    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (2, m, k), np.int8), rng.integers(-128, 128, (2, k, n), np.int8)
    a[0, 0], b[0, :, 0] = -128, -128
    c = rng.integers(-(2**31), 2**31, (2, m, n), np.int32)
    expected = c + a.astype(np.int32) @ b
    with tilery.settings(target="gfx942"):  # which takes any K
        multiply[(1,)](a, b, c, m, n, k)
    np.testing.assert_array_equal(c, expected)
