"""The interpreter stacks the programs of a kernel with small tiles. Nothing but the time may show it."""

import os

import numpy as np
import pytest
from shortcuts import assert_same_as_dense, awkward

import tilery
import tilery.language as tl

# Enough for the highest stacks to be used on this machine.
PROGRAMS = 256 * max(8, 2 * os.cpu_count())


@tilery.jit
def normalized(x, col, live, ids, cols):
    centred = tl.where(live, x - tl.sum(x) / cols, 0.0)
    return centred * tl.rsqrt(tl.sum(centred * centred) + 1e-5)


@tilery.jit
def scanned(x, col, live, ids, cols):
    peak, place = tl.max(x, 0, return_indices=True)
    return tl.where(col == place, 0.0, tl.cumsum(x, reverse=True) - peak)


@tilery.jit
def chosen(x, col, live, ids, cols):
    own = tl.load(ids + tl.program_id(0))
    x = tl.where(own > 5, x, tl.load(ids + col, live, 1) + tl.num_programs(0))
    return tl.where(cols > 3, x, 0.0) + (own + col < 100) + (own + col > 7) + (own * 8 + col >= -1).to(tl.int32)


@tilery.jit
def ragged(x, col, live, ids, cols):
    return tl.where(col < tl.load(ids + tl.program_id(0)), x, (tl.program_id(0) * cols + col) % 7)


@tilery.jit
def carried(x, col, live, ids, cols):
    """`far` depends on the program only from the third iteration, and `count` never does."""
    near, far, count = tl.zeros_like(x), 0.0, 0
    for step in range(cols % 4 + 3):
        far += tl.max(near)
        near = x + step
        if count % 2:
            near *= tl.load(ids + count)
        count += 1
    return near + far + count


@tilery.jit
def rearranged(x, col, live, ids, cols):
    even, odd = tl.split(tl.reshape(x, (x.shape[0] // 2, 2)))
    turned = tl.reshape(tl.trans(tl.join(odd - tl.min(even, 0, keep_dims=True), even)), x.shape)
    return tl.gather(tl.sort(turned), (col * 3 + tl.program_id(0)) & (x.shape[0] - 1), 0)


@tilery.jit
def outer(x, col, live, ids, cols):
    return tl.sum(x[:, None] * tl.rand(tl.program_id(0), tl.arange(0, 2))[None, :], 1)


@tilery.jit
def combined_with_the_id(a, b):
    return a + b + tl.program_id(0)


@tilery.jit
def unstackable(x, col, live, ids, cols):
    return x + tl.reduce(x, 0, combined_with_the_id)


@tilery.jit
def by_rows(x, out, ids, cols, FN: tl.constexpr, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * cols + col
    tl.store(out + at, FN(tl.load(x + at, col < cols, 0.0), col, col < cols, ids, cols), col < cols)


def run_rows(fn, cols, grid):
    programs = np.prod(grid)
    x, ids = np.resize(awkward(np.float32, cols), programs * cols), np.arange(programs, dtype=np.int32) % 23
    block = tilery.next_power_of_2(cols)
    assert_same_as_dense(lambda out: by_rows[grid](x, out, ids, cols, fn, block), np.zeros(x.size + 999, np.float32))


@pytest.mark.parametrize("cols", [4, 27, 128, 200])
@pytest.mark.parametrize("fn", [normalized, scanned, chosen, ragged, carried, rearranged, outer, unstackable])
def test_results_are_those_of_single_programs(fn, cols):
    run_rows(fn, cols, (PROGRAMS + 37,))


@pytest.mark.parametrize("extent", [16, 96, 512, 300])
def test_a_grid_of_two_axes(extent):
    run_rows(chosen, 16, (extent, PROGRAMS // 256))


def test_rows_are_updated_in_place_on_several_threads():
    x, ids = np.resize(awkward(np.float32, 0), PROGRAMS * 27), np.zeros(1, np.int32)
    assert_same_as_dense(lambda x: by_rows[(PROGRAMS,)](x, x, ids, 27, normalized, 32), x, threads=2)


def test_a_kernel_of_scalars():
    @tilery.jit
    def kernel(x, out):
        tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0) // 2) * tl.load(x + 1))

    x, out = np.arange(PROGRAMS, dtype=np.float32) + 2, np.zeros(PROGRAMS + 9, np.float32)
    kernel[(PROGRAMS + 5,)](x, out)
    np.testing.assert_array_equal(out, [*x.repeat(2)[: PROGRAMS + 5] * 3, 0, 0, 0, 0])


@pytest.mark.parametrize("how", ["rows", "one place", "twice", "in a loop", "no atomic"])
def test_updates_keep_their_order_on_one_thread(how):
    @tilery.jit
    def add_rows(x, sums, steps, HOW: tl.constexpr):
        col = tl.arange(0, 16)
        row = tl.load(x + tl.program_id(0) * 16 + col)
        if HOW == "one place":
            tl.atomic_add(sums, 0.1)
        elif HOW == "no atomic":
            tl.store(sums + col, tl.load(sums + col) + row)
        else:
            for step in range(steps if HOW == "in a loop" else 1):
                tl.atomic_add(sums + tl.program_id(0) % 3 * 16 + col, row + step)
            if HOW == "twice":
                tl.atomic_add(sums + col, row * row)

    x = np.random.default_rng(0).standard_normal(PROGRAMS * 16, np.float32)
    assert_same_as_dense(lambda sums: add_rows[(PROGRAMS,)](x, sums, 2, how), np.zeros(48, np.float32))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("short", "size", "message"),
    [
        ("ids", 777, r"load in program \(777, 0, 0\): offset 777 of argument 'ids'"),
        ("x", 8003, r"load in program \(1000, 0, 0\), lane \[1, 1\]: offset 8003 of argument 'x'"),
        ("gain", 1, r"load in program \(0, 0, 0\), lane \[1\]: offset 1 of argument 'gain'"),
        ("out", 1234, r"store in program \(1234, 0, 0\): offset 1234 of argument 'out'"),
    ],
)
def test_a_fault_names_the_program_and_lane_that_the_user_wrote(short, size, message, threads):
    @tilery.jit
    def kernel(ids, x, gain, out):
        col = tl.arange(0, 2)
        tile = tl.load(x + tl.load(ids + tl.program_id(0)) * 8 + tl.arange(0, 4)[:, None] * 2 + col)
        tl.store(out + tl.program_id(0), tl.sum(tl.sum(tile * tl.load(gain + col), 1)))

    arrays = {name: np.arange(size if name == short else 8 * PROGRAMS) for name in ("ids", "x", "gain", "out")}
    with tilery.settings(threads=threads), pytest.raises(IndexError, match=message):
        kernel[(PROGRAMS,)](**arrays)
