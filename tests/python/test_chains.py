"""Runs of loads, lanewise ops and stores are done in one pass. They must give what one op at a time gives."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from shortcuts import assert_same_as_dense, awkward

import tilery
import tilery.language as tl
from tilery import _core


@tilery.jit
def copies(x, y, live):
    return x


@tilery.jit
def rounds_each_op(x, y, live):
    return (x * y - x) * (2 - y) + x * x


@tilery.jit
def passes_nans_on(x, y, live):
    wide = x.to(tl.float32)
    return tl.where(live, tl.where(wide > y, wide * 3, y.to(tl.float32)), tl.abs(wide - y))


@tilery.jit
def reads_bits(x, y, live):
    bits = (x.to(tl.float32) / y).to(tl.int32, bitcast=True)
    return ((bits >> 7 ^ bits) & 1023).to(tl.float32) + ((x < y) & live).to(tl.float32)


@tilery.jit
def outlives_a_reduction(x, y, live):
    shifted = tl.maximum(x, y).to(tl.float32) - 1
    weight = tl.exp(shifted - tl.max(shifted, -1, keep_dims=True))
    return shifted * tl.erf(weight) - tl.min(y, 0, keep_dims=True)


@tilery.jit
def pads_with_constants(x, y, live):
    wide = tl.clamp(x.to(tl.float32), -9, 9) * 3
    centred = tl.where(live, wide - tl.sum(wide, -1, keep_dims=True), -3.0)
    scaled = tl.where(live, centred * tl.sum(centred, -1, keep_dims=True), wide)
    return scaled / tl.sum(scaled, -1, keep_dims=True)


@tilery.jit
def has_one_op_between_reductions(x, y, live):
    wide = x.to(tl.float32)
    less = wide - tl.min(wide, -1, keep_dims=True)
    more = y.to(tl.float32) * tl.min(less + 2, -1, keep_dims=True)
    return more + tl.max(more, -1, keep_dims=True) * less


@tilery.jit
def keeps_many_values(x, y, live):
    terms = ()
    for i in tl.static_range(36):
        terms += (x * i - y,)
    for i in tl.static_range(36):
        x = terms[35 - i] - x
    return x


@tilery.jit
def apply(x, y, out, first, rows, columns, pitch, step, FN: tl.constexpr, R: tl.constexpr, C: tl.constexpr):
    column = tl.arange(0, C)
    at, live = column * step, (column >= first) & (column < columns)
    if R > 1:
        row = tl.arange(0, R)[:, None]
        at, live = row * pitch + at, live & (row < rows)
    tl.store(out + at, FN(tl.load(x + at, live, other=1.5), tl.load(y + at, live), live), live)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize(
    "fn",
    [
        copies,
        rounds_each_op,
        passes_nans_on,
        reads_bits,
        outlives_a_reduction,
        pads_with_constants,
        has_one_op_between_reductions,
        keeps_many_values,
    ],
    ids=lambda fn: fn.__name__,
)
def test_ops_shapes_and_edges(fn, dtype):
    arrays = [awkward(dtype, seed) for seed in range(3)]
    for height, width in (1, 1024), (4, 512), (8, 64), (32, 8):
        whole, cut = (0, height, width), (0, max(height - 1, 1), width - 3)
        for edges in whole, cut, (0, height, width * 3 // 4), (width // 4 + 1, height, width // 2):
            for strides in (width, 1), (width + 5, 1), (width // 2, 1), (2 * width, 2):
                arguments = (*edges, *strides, fn, height, width)
                assert_same_as_dense(lambda *data, arguments=arguments: apply[(1,)](*data, *arguments), *arrays)


@pytest.mark.parametrize("shift", [-200, -1, 0, 1, 200])
def test_a_store_does_not_disturb_the_loads_before_it(shift):
    @tilery.jit
    def double(x, shift):
        at = 256 + tl.arange(0, 1024)
        tl.store(x + at + shift, tl.load(x + at) * 2)

    x = np.arange(2048, dtype=np.float32)
    expected = x.copy()
    expected[256 + shift : 1280 + shift] = x[256:1280] * 2
    double[(1,)](x, shift)
    np.testing.assert_array_equal(x, expected)


def test_chosen_rows_are_stored_in_order():
    @tilery.jit
    def move_rows(x, out, picks, columns):
        row, column = tl.arange(0, 8), tl.arange(0, 256)[None, :]
        source, target = tl.load(picks + row)[:, None], tl.load(picks + 8 + row)[:, None]
        live = column < columns
        tl.store(out + target * 100 + column, tl.load(x + source * 300 + column, live) + 1, live)

    x, picks = awkward(np.float32, 0), np.array([5, 0, 5, 9, 2, 1, 7, 3, 4, 4, 3, 9, 8, 0, 1, 4], np.int32)
    for columns in 256, 130:
        assert_same_as_dense(lambda a, b, n=columns: move_rows[(1,)](a, b, picks, n), x, np.zeros_like(x))
        assert_same_as_dense(lambda a, n=columns: move_rows[(1,)](a, a, picks, n), x)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_division_by_one_number(dtype):
    @tilery.jit
    def divide(x, out, by):
        at = tl.arange(0, 256)
        tl.store(out + at, tl.load(x + at) // by)
        tl.store(out + 256 + at, tl.load(x + at) % by)

    top = 2**31 - 1
    for by, isa in itertools.product([1, 2, 3, 7, 320, 641, 2**16, 2**30 + 1, top], _core.supported_isas()):
        multiples = np.random.default_rng(by).integers(0, top // by + 1, 64) * by
        x = np.concatenate([multiples, np.maximum(multiples - 1, 0), top - np.arange(64), -multiples]).astype(dtype)
        out = np.zeros((2, 256), dtype)
        with tilery.settings(isa=isa):
            divide[(1,)](x, out, by)
        np.testing.assert_array_equal(out, [(x - np.fmod(x, by)) // by, np.fmod(x, by)])


@pytest.mark.parametrize("fn", [tl.exp, tl.exp2, tl.erf], ids=lambda fn: fn.__name__)
def test_polynomials_over_the_range_of_f32(fn):
    @tilery.jit
    def evaluate(x, out, FN: tl.constexpr):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + at, FN(tl.load(x + at)))

    x = np.arange(0, 2**32, 2**13, dtype=np.uint32).view(np.float32)
    lone_extremes = np.ones((128, 256), np.float32)
    np.fill_diagonal(lone_extremes, [-100, 88.5, np.nan, -140, 127.75])
    x = np.concatenate([x, lone_extremes.ravel()])
    assert_same_as_dense(lambda *data: evaluate[(x.size // 1024,)](*data, fn), x, np.zeros_like(x))


@pytest.mark.parametrize("limit", [0.0, -0.0, 1.5, np.inf, -np.inf, np.nan, -np.nan])
def test_one_limit_for_all_lanes(limit):
    @tilery.jit
    def bound(x, limit, out):
        at = tl.arange(0, 256)
        tl.store(out + at, tl.minimum(tl.load(x + at), tl.load(limit)))
        tl.store(out + 256 + at, tl.maximum(tl.load(x + at), tl.load(limit)))

    x = np.resize(np.float32([0.0, -0.0, np.nan, 2, -2, np.inf, -np.inf]), 256)
    assert_same_as_dense(bound[(1,)], x, np.float32([limit]), np.zeros(512, np.float32))


@pytest.mark.parametrize("seen", ["never", "within", "after"])
def test_a_carried_nan_is_canonical_where_its_bits_are_seen(seen):
    @tilery.jit
    def kernel(x, out, steps, SEEN: tl.constexpr):
        i, total = tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
        for step in range(steps):
            if SEEN == "within":
                tl.store(out + step * 1024 + i, total)
            total += tl.load(x + step * 1024 + i)
        tl.store(out + steps * 1024 + i, total if SEEN == "after" else total * 3)

    assert_same_as_dense(lambda x, out: kernel[(1,)](x, out, 7, seen), awkward(np.float32, 0), awkward(np.float32, 1))
