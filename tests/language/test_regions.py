"""Reductions and scans whose regions hold one op, several, a branch or a loop."""

import numpy as np
import pytest

import tilery
import tilery.language as tl

SHAPES = [(1, 1, 2), (2, 4, 8), (4, 2, 64), (128, 2, 1), (2, 32, 128)]


@tilery.jit
def add(a, b):
    return a + b


@tilery.jit
def add_in_branches(a, b):
    if a > b:
        total = a + b
    else:
        total = b + a
    return total


@tilery.jit
def add_in_a_loop(a, b):
    for _ in range(b):
        a += 1
    return a


@tilery.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@tilery.jit
def lanes(SHAPE: tl.constexpr):
    return tl.reshape(tl.arange(0, SHAPE[0] * SHAPE[1] * SHAPE[2]), SHAPE)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("combine", [add, add_in_branches, add_in_a_loop], ids=lambda fn: fn.__name__)
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_sums(shape, axis, combine):
    @tilery.jit
    def kernel(x, out, SHAPE: tl.constexpr, AXIS: tl.constexpr, COMBINE: tl.constexpr):
        at = lanes(SHAPE)
        tile = tl.load(x + at)
        tl.store(out + at, tl.reduce(tile, AXIS, COMBINE, keep_dims=True))
        tl.store(out + at.numel + at, tl.associative_scan(tile, AXIS, COMBINE))
        tl.store(out + 2 * at.numel + at, tl.associative_scan(tile, AXIS, COMBINE, reverse=True))
        tl.store(out + 3 * at.numel + at, tl.reduce(tl.full(SHAPE, 3, tl.int32), AXIS, COMBINE, keep_dims=True))

    x = np.random.default_rng(0).integers(0, 4, shape, np.int32)
    out = np.zeros((4, *shape), np.int32)
    kernel[(1,)](x, out, shape, axis, combine, num_warps=16 if x.size > 1024 else 4)
    assert (out[0] == x.sum(axis, keepdims=True)).all()
    assert (out[1] == x.cumsum(axis)).all()
    assert (out[2] == np.flip(np.flip(x, axis).cumsum(axis), axis)).all()
    assert (out[3] == 3 * shape[axis]).all()


@pytest.mark.sampled(3)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_a_scan_keeps_its_operands_in_order(shape, axis, reverse):
    @tilery.jit
    def kernel(scales, shifts, SHAPE: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
        at = lanes(SHAPE)
        _, state = tl.associative_scan((tl.load(scales + at), tl.load(shifts + at)), AXIS, compose, REVERSE)
        tl.store(shifts + at, state)

    scales, shifts = np.random.default_rng(0).integers(-99, 99, (2, *shape), np.int32) | 1
    expected = shifts.copy()
    steps, factors = (np.moveaxis(np.flip(x, axis) if reverse else x, axis, 0) for x in (expected, scales))
    for step in range(1, shape[axis]):
        steps[step] += steps[step - 1] * factors[step]
    kernel[(1,)](scales, shifts, shape, axis, reverse, num_warps=16 if scales.size > 1024 else 2)
    assert (shifts == expected).all()


@pytest.mark.reference
@pytest.mark.parametrize("combine", [add, add_in_branches], ids=lambda fn: fn.__name__)
@pytest.mark.parametrize("axis", range(3))
def test_a_float_sum_halves(axis, combine):
    @tilery.jit
    def kernel(x, out, SHAPE: tl.constexpr, AXIS: tl.constexpr, COMBINE: tl.constexpr):
        at = lanes(SHAPE)
        tl.store(out + at, tl.reduce(tl.load(x + at), AXIS, COMBINE, keep_dims=True))

    x = np.random.default_rng(0).standard_normal((8, 32, 512), np.float32)
    out = np.zeros_like(x)
    kernel[(1,)](x, out, x.shape, axis, combine)
    while x.shape[axis] > 1:
        x = np.add(*np.split(x, 2, axis))
    assert (out == x).all()
