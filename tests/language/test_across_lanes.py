"""Ops that combine or move lanes, on each axis of tiles of every size, against NumPy."""

import itertools

import numpy as np
import pytest
from tiles import GEOMETRIES, bfloat16, check, evaluate, in_turn, label, whole_numbers

import tilery
import tilery.language as tl

# One of each size, since a GPU moves them between threads in words of 32 bits.
WIDTHS = [np.float32, np.int8, np.float64, np.float16, np.int64, bool, np.int32]


def axes(shape):
    return range(len(shape))


@pytest.mark.parametrize("dtype, shape, warps", in_turn([np.float32, np.int64, np.int32, np.float64]), ids=label)
def test_reductions(dtype, shape, warps):
    x = whole_numbers(shape, dtype)
    expected = {"tl.sum(x)": x.sum()}
    for axis in axes(shape):
        expected[f"tl.sum(x, {axis})"] = x.sum(axis)
        expected[f"x - tl.max(x, {axis}, keep_dims=True)"] = x - x.max(axis, keepdims=True)
        expected[f"tl.argmin(x, {axis})"] = x.argmin(axis)
    check({"x": x}, expected, num_warps=warps)


@tilery.jit
def smaller(a, b):
    return tl.where(a < b, a, b)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.uint32, np.uint64, np.float16, bfloat16], ids=label)
def test_reductions_and_scans_keep_narrow_and_unsigned_types(dtype):
    x = whole_numbers((16, 64), dtype, 100)
    if np.dtype(dtype).kind == "u":
        x[::3] = ~x[::3]
    expected = {}
    for axis in range(2):
        expected[f"tl.reduce(x, {axis}, smaller)"] = x.min(axis)
        expected[f"tl.max(x, {axis})"] = x.max(axis)
        expected[f"tl.associative_scan(x, {axis}, smaller)"] = np.minimum.accumulate(x, axis)
        if np.dtype(dtype).kind in "iub":
            expected[f"tl.xor_sum(x, {axis})"] = np.bitwise_xor.reduce(x, axis)
    check({"x": x}, expected, names={"smaller": smaller})


@tilery.jit
def merge_moments(mean, squares, count, other_mean, other_squares, other_count):
    total = count + other_count
    gap = other_mean - mean
    return mean + gap * other_count / total, squares + other_squares + gap * gap * count * other_count / total, total


@pytest.mark.parametrize("shape, warps", [((1, 1024), 8), ((16, 64), 4), ((128, 8), 2)], ids=label)
def test_every_thread_gets_the_same_result_of_a_float_reduction(shape, warps):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    setup = "mean, squares, _ = tl.reduce((x, x * 0, x * 0 + 1), 1, merge, keep_dims=True)"
    models = {"mean + x * 0": x, "squares + x * 0": x}
    means, squares = evaluate({"x": x}, models, setup, names={"merge": merge_moments}, num_warps=warps).values()
    assert (means == means[:, :1]).all() and (squares == squares[:, :1]).all()
    np.testing.assert_allclose(means[:, 0], x.mean(1), atol=1e-6)
    np.testing.assert_allclose(squares[:, 0], x.var(1) * shape[1], rtol=1e-5)


@pytest.mark.parametrize("dtype, shape, warps", in_turn([np.int32, np.float32, np.int64]), ids=label)
def test_scans(dtype, shape, warps):
    x = whole_numbers(shape, dtype)
    expected = {}
    for axis in axes(shape):
        expected[f"tl.cumsum(x, {axis})"] = x.cumsum(axis)
        expected[f"tl.cumsum(x, {axis}, reverse=True)"] = np.flip(np.flip(x, axis).cumsum(axis), axis)
    check({"x": x}, expected, num_warps=warps)


@pytest.mark.parametrize("dtype, shape, warps", in_turn(WIDTHS), ids=label)
def test_permutations_and_reshapes(dtype, shape, warps):
    x = whole_numbers(shape, dtype, 120)
    orders = list(itertools.permutations(axes(shape)))
    expected = {f"tl.permute(x, {order})": x.transpose(order) for order in orders[:0:-5]}
    expected[f"tl.reshape(x, {shape[::-1]})"] = x.reshape(shape[::-1])
    expected[f"tl.ravel(tl.permute(x, {orders[-1]}))"] = x.T.ravel()
    if x.size > 1:
        expected[f"tl.reshape(x, (2, {x.size // 2})).T"] = x.reshape(2, -1).T
    check({"x": x}, expected, num_warps=warps)


@pytest.mark.parametrize("dtype, shape, warps", in_turn(WIDTHS[1:]), ids=label)
def test_join_split_and_cat(dtype, shape, warps):
    x, y = whole_numbers((2, *shape), dtype, 120)
    pairs = np.stack([x, y], -1)
    expected = {
        "tl.join(x, y)": pairs,
        "tl.split(pairs)[1]": y,
        "tl.split(tl.permute(stack, ORDER))[0]": x,
        "tl.cat(x, y)": np.concatenate([x, y]),
    }
    names = {"ORDER": tl.constexpr((*range(1, x.ndim + 1), 0))}
    check({"x": x, "y": y, "pairs": pairs, "stack": np.stack([x, y])}, expected, names=names, num_warps=warps)


def test_ops_that_may_reorder_keep_every_lane():
    x = np.arange(512, dtype=np.int32)
    models = {
        "tl.cat(x, x + 512, can_reorder=True)": np.tile(x, 2),
        "tl.reshape(x, (8, 64), can_reorder=True)": x.reshape(8, 64),
    }
    for got in evaluate({"x": x}, models).values():
        assert sorted(got.ravel()) == list(range(got.size))


@pytest.mark.parametrize("dtype, shape, warps", in_turn(WIDTHS[2:]), ids=label)
def test_gather(dtype, shape, warps):
    rng = np.random.default_rng(0)
    tiles, expected = {"x": whole_numbers(shape, dtype, 120)}, {}
    for axis in axes(shape):
        picked = list(shape)
        picked[axis] = [shape[axis], max(1, shape[axis] // 4), shape[axis] * 2][(axis + warps) % 3]
        indices = tiles[f"i{axis}"] = rng.integers(0, shape[axis], picked, [np.int32, np.int64][axis % 2])
        expected[f"tl.gather(x, i{axis}, {axis})"] = np.take_along_axis(tiles["x"], indices, axis)
    check(tiles, expected, num_warps=warps)


def test_a_gather_out_of_range_gives_zero():
    x, i = np.arange(1, 65, dtype=np.int32), np.arange(-32, 96, dtype=np.int32)
    check({"x": x, "i": i}, {"tl.gather(x, i, 0)": np.pad(x, 32)})


@pytest.mark.parametrize("count, bins, warps", [(1, 1, 1), (8, 64, 4), (128, 2, 4), (512, 32, 1), (4096, 1024, 16)])
def test_histogram(count, bins, warps):
    x = np.random.default_rng(0).integers(-1, bins + 1, count, np.int32)
    expected = {
        f"tl.histogram(x, {bins})": (x[:, None] == np.arange(bins)).sum(0),
        f"tl.histogram(x, {bins}, x % 3 != 1)": (x[x % 3 != 1, None] == np.arange(bins)).sum(0),
    }
    check({"x": x}, expected, num_warps=warps)


@pytest.mark.parametrize(
    "shape, axis, warps",
    [((2,), 0, 4), ((512,), 0, 4), ((64, 4), 0, 2), ((2, 16, 8), 1, 1), ((4, 2, 2, 8), 3, 8)],
    ids=label,
)
def test_sort_and_flip(shape, axis, warps):
    x = whole_numbers(shape, np.int32, 999)
    check({"x": x}, {f"tl.sort(x, {axis})": np.sort(x, axis), f"tl.flip(x, {axis})": np.flip(x, axis)}, num_warps=warps)


@pytest.mark.parametrize("shape, warps", [GEOMETRIES[i] for i in (8, 9, 10)], ids=label)
def test_one_tile_is_used_in_several_layouts(shape, warps):
    x = whole_numbers(shape, np.float32, 9)
    outer = x.sum(1)[:, None] * x.max(0)[None, :]
    expected = {
        "outer": outer,
        "tl.cumsum(outer.T, 1) + x.T": outer.T.cumsum(1) + x.T,
        "tl.sum(tl.where(x > 0, outer, x).T.reshape(x.shape), 0)": np.where(x > 0, outer, x).T.reshape(shape).sum(0),
    }
    check({"x": x}, expected, "outer = tl.sum(x, 1)[:, None] * tl.max(x, 0)[None, :]", num_warps=warps)
