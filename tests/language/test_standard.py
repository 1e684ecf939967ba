"""The library functions of standard.py, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import tilery
import tilery.language as tl

rng = np.random.default_rng(0)


@tilery.jit
def _offsets(pointer, shape):
    return pointer + tl.reshape(tl.arange(0, shape[0] * shape[1]), shape)


@tilery.jit
def _apply(x_ptr, out_ptr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, FN: tl.constexpr, ARGS: tl.constexpr):
    y = FN(tl.load(_offsets(x_ptr, (ROWS, COLUMNS))), *ARGS)
    tl.static_assert(y.dtype == out_ptr.dtype.element_ty)
    tl.store(_offsets(out_ptr, y.shape), y)


def check(function, x, args, expected):
    """The result's dtype is checked too."""
    out = np.zeros(expected.shape, expected.dtype)
    _apply[(1,)](x, out, *x.shape, function, args)
    np.testing.assert_array_equal(out.astype(np.float64), expected.astype(np.float64))


def sample(shape, dtype):
    return rng.integers(0, 2, shape).astype(bool) if dtype is bool else rng.integers(-100, 100, shape).astype(dtype)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16, np.int8, np.uint32, np.int64, bool])
@pytest.mark.parametrize("dim, descending", [(None, False), (-1, True), (0, True)])
def test_sort(dtype, dim, descending):
    x = sample((8, 32), dtype)
    axis = -1 if dim is None else dim
    ascending = np.sort(x.astype(np.float64), axis).astype(dtype)
    check(tl.sort, x, (dim, descending), np.flip(ascending, axis) if descending else ascending)


def test_sort_keeps_nans_and_signed_zeros():
    x = np.array([[3, np.nan, 0.0, -np.inf, -0.0, np.inf, -1, 0.0]], np.float32)
    out = np.empty_like(x)
    _apply[(1,)](x, out, 1, 8, tl.sort, ())
    assert out.tobytes() == np.array([-np.inf, -1, -0.0, 0.0, 0.0, 3, np.inf, np.nan], np.float32).tobytes()


@pytest.mark.sampled(3)
@pytest.mark.parametrize("k", [1, 4, 16])
@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("descending", [True, False])
def test_topk(k, dim, descending):
    x = sample((16, 32), np.float32)
    ordered = -np.sort(-x, dim) if descending else np.sort(x, dim)
    check(tl.topk, x, (k, dim, descending), ordered.take(range(k), dim))


@pytest.mark.parametrize("k, message", [(3, "power of two"), (16, "exceeds the extent")])
def test_topk_refuses_a_bad_k(k, message):
    x = sample((2, 8), np.float32)
    with pytest.raises(tilery.CompilationError, match=message):
        _apply[(1,)](x, x, 2, 8, tl.topk, (k,))


def test_bitonic_merge():
    halves = np.sort(sample((4, 2, 8), np.int32))
    x = np.concatenate([halves[:, 0], halves[:, 1, ::-1]], axis=1)
    check(tl.bitonic_merge, x, (), np.sort(x))
    check(tl.bitonic_merge, x, (None, True), -np.sort(-x))


@pytest.mark.parametrize("dim", [None, 0, -2, 1])
def test_flip(dim):
    x = sample((4, 8), np.float16)
    check(tl.flip, x, (dim,), np.flip(x, -1 if dim is None else dim))


def test_an_axis_out_of_range_is_named():
    x = sample((4, 8), np.float32)
    with pytest.raises(tilery.CompilationError, match="invalid axis 2"):
        _apply[(1,)](x, x, 4, 8, tl.flip, (2,))


@pytest.mark.parametrize(
    "dtype, extremum, total, running",
    [
        (np.int8, np.int32, np.int32, np.int32),
        (np.uint8, np.int32, np.uint32, np.uint32),
        (bool, np.int32, np.uint32, np.uint32),
        (np.int64, np.int64, np.int64, np.int64),
        (np.float16, np.float32, np.float16, np.float16),
        (ml_dtypes.bfloat16, np.float32, ml_dtypes.bfloat16, np.float32),
    ],
)
def test_reductions_widen_as_triton_does(dtype, extremum, total, running):
    x = sample((4, 2), dtype)
    exact = x.astype(np.float64)
    check(tl.max, x, (1, False, True, True), exact.max(1, keepdims=True).astype(extremum))
    check(tl.min, x, (1, False, True, True), exact.min(1, keepdims=True).astype(extremum))
    check(tl.sum, x, (1, True), exact.sum(1, keepdims=True).astype(total))
    check(tl.cumsum, x, (0,), exact.cumsum(0).astype(running))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_argmax_and_argmin_take_the_first_tie(axis):
    x = rng.integers(0, 3, (8, 16)).astype(np.float32)
    check(tl.argmax, x, (axis, True, True), x.argmax(axis, keepdims=True).astype(np.int32))
    check(tl.argmin, x, (axis, True, True), x.argmin(axis, keepdims=True).astype(np.int32))


def test_argmax_skips_nans_unless_there_is_nothing_else():
    x = np.array([[np.nan, 1, np.nan, 0], [np.nan] * 4], np.float32)
    check(tl.argmax, x, (-1, True, True), np.array([[1], [0]], np.int32))
    check(tl.argmin, x, (-1, True, True), np.array([[3], [0]], np.int32))


def test_bitwise_reductions_and_cumprod():
    x = sample((4, 8), np.int32)
    check(tl.xor_sum, x, (1, True), np.bitwise_xor.reduce(x, 1, keepdims=True))
    check(tl.reduce_or, x, (0, True), np.bitwise_or.reduce(x, 0, keepdims=True))
    check(tl.cumprod, x, (0, True), x[::-1].cumprod(0, np.int32)[::-1])


@pytest.mark.parametrize("dim", [None, 1])
def test_softmax_normalises_the_right_axis_of_a_square_tile(dim):
    x = rng.standard_normal((8, 8), np.float32)
    out = np.empty_like(x)
    _apply[(1,)](x, out, 8, 8, tl.softmax, (dim,))
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(dim or 0, keepdims=True), rtol=2e-6)


def test_interleave_and_ravel():
    @tilery.jit
    def kernel(out):
        x = tl.reshape(tl.arange(0, 4), (2, 2))
        tl.store(out + tl.arange(0, 8), tl.interleave(x, tl.zeros_like(x) - 1).ravel())
        tl.store(out + 8 + tl.arange(0, 2), tl.interleave(tl.cdiv(7, 2), tl.program_id(0)))

    out = np.empty(10, np.int32)
    kernel[(1,)](out)
    assert out.tolist() == [0, -1, 1, -1, 2, -1, 3, -1, 4, 0]


def test_swizzle2d_walks_down_bands_and_handles_a_short_last_one():
    @tilery.jit
    def kernel(out, rows, columns):
        i, j = tl.swizzle2d(tl.program_id(0), tl.program_id(1), rows, columns, 3)
        tl.store(out + i * columns + j, tl.program_id(0) * columns + tl.program_id(1))

    out = np.empty((5, 2), np.int32)
    kernel[(5, 2)](out, 5, 2)
    assert out.tolist() == [[0, 3], [1, 4], [2, 5], [6, 8], [7, 9]]
