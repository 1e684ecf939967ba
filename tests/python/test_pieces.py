"""Indices that wrap inside a tile, which the interpreter keeps as affine pieces."""

import importlib.util
import random

import numpy as np
import pytest
from shortcuts import SIZE, assert_same_as_dense, awkward

import tilery
import tilery.language as tl
from tilery.runtime.errors import DeviceAssertionError

DIVISORS = (1, 2, 31, 32, 33, 64, 100, 255, 256, 700, 5000)


def random_index(rng, depth):
    if not depth:
        return rng.choice(["i", "i", "i", "(start - i)", f"(i * {rng.randint(2, 4)})", f"(i + {2**31 - 600})"])
    a, b = (random_index(rng, rng.randrange(depth)) for _ in range(2))
    by, number = rng.choice([*DIVISORS, "width", "width"]), rng.randint(-300, 300)
    return rng.choice(
        [
            *[f"({a} % {by})", f"({a} // {by})"] * 4,
            f"({a} // {by} * {number} + {a} % {by})",
            f"({a} % {by} + {number})",
            f"({a} % {by} - {b})",
            f"({a} // {by} * {b})",
            f"({a} // {by} ^ 5)",
            f"(tl.load(picks + ({a} // {by} & 1023), {rng.choice(['True', 'i < 900', '(i % 97 > 9)'])}, 1) % 900)",
            f"({b} // ({a} // {by} + 40))",
            f"tl.minimum({a} % {by}, {rng.choice([b, number])})",
            f"tl.maximum({b}, {a} % {by} + {number})",
            f"tl.where({random_mask(rng, depth - 1)}, {a}, {b})",
            f"({a} % {by} + {number}).to(tl.{rng.choice(['int8', 'int16', 'uint16', 'uint32', 'int64'])}).to(i.dtype)",
            f"({random_mask(rng, depth - 1)}).to(i.dtype)",
        ]
    )


def random_mask(rng, depth):
    def comparison():
        right = rng.choice([random_index(rng, depth), rng.randint(-5, 200)])
        return f"({random_index(rng, depth)} % width {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {right})"

    return rng.choice([comparison(), f"({comparison()} {rng.choice('&|^')} {comparison()})", f"~{comparison()}"])


def random_kernel(rng):
    index_type, expansion = rng.choice(["int32", "int64"]), rng.choice(["", "[None, :]"])
    return f"""
import tilery
import tilery.language as tl

@tilery.jit(do_not_specialize=["start", "width"])
def kernel(x, picks, out, scattered, seen, start, width):
    lane = tl.program_id(0).to(tl.{index_type}) * 256 + tl.arange(0, 256){expansion}
    i = lane + start
    source, target = {random_index(rng, rng.randint(1, 3))}, {random_index(rng, rng.randint(1, 2))}
    live = {rng.choice(["True", "tl.load(picks + lane) > 0", random_mask(rng, 1), random_mask(rng, 0)])}
    inside = (source >= 0) & (source < {SIZE})
    value = tl.load(x + source, inside & live, other={rng.choice(["3", "tl.load(x + lane)"])})
    step = tl.load(x + tl.abs(i // width), i < 1100, other=2)
    tl.store(out + lane, value + {rng.choice(["1", "step", "tl.exp(step.to(tl.float32) * 3)", "tl.maximum(step, 0)"])})
    tl.store(scattered + target, value, (target >= 0) & (target < {SIZE}) & live)
    tl.store(seen + lane, {rng.choice(["source + 1", "tl.where(inside, 1, 2)", "1"])})
"""


@pytest.mark.parametrize("seed", range(120))
def test_random_indices_give_what_lanes_would(seed, tmp_path):
    rng = random.Random(seed)
    (path := tmp_path / "indexed.py").write_text(random_kernel(rng))
    spec = importlib.util.spec_from_file_location(f"indexed{seed}", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    dtype = rng.choice([np.int8, np.float16, np.float32, np.int64])
    arrays = awkward(dtype, 0), awkward(np.int32, 1), *np.zeros((2, SIZE), dtype), np.full(SIZE, -9, np.int64)
    for start, width in (0, 96), (37, 300), (-150, 64), (1000, 33):
        assert_same_as_dense(lambda *args: module.kernel[(5,)](*args, start, width), *arrays)  # noqa: B023


@tilery.jit
def swap_axes(x, out, rows, heads, width, BLOCK: tl.constexpr, GATHERS: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    other = (i // width % rows * heads + i // (width * rows)) * width + i % width
    live = i < rows * heads * width
    tl.store(out + (i if GATHERS else other), tl.load(x + (other if GATHERS else i), live), live)


@pytest.mark.parametrize("width", [3, 32, 100, 1500])
@pytest.mark.parametrize("block", [32, 128, 1024])
def test_a_flat_permutation_and_its_inverse(block, width):
    x = np.arange(23 * 17 * width, dtype=np.float32).reshape(23, 17, width)
    swapped, restored = np.zeros((17, 23, width), np.float32), np.zeros_like(x)
    grid = (tilery.cdiv(x.size, block),)
    swap_axes[grid](x, swapped, 23, 17, width, block, True)
    swap_axes[grid](swapped, restored, 23, 17, width, block, False)
    np.testing.assert_array_equal(swapped, x.transpose(1, 0, 2))
    np.testing.assert_array_equal(restored, x)


@pytest.mark.parametrize(("gathers", "verb", "name"), [(True, "load", "x"), (False, "store", "out")])
def test_a_piece_out_of_bounds_is_named(gathers, verb, name):
    whole, short = np.ones(400 * 2 * 100, np.float32), np.zeros(400 * 2 * 100 - 130, np.float32)
    with pytest.raises(IndexError, match=rf"{verb} in program \(156, 0, 0\), lane \[34\]: offset 79870 of .*'{name}'"):
        swap_axes[(313,)](*((short, whole) if gathers else (whole, short)), 400, 2, 100, 256, gathers)


def test_pieces_that_overlap_are_stored_in_order():
    @tilery.jit
    def fold(x, out, width):
        i = tl.arange(0, 512)
        before = tl.load(out + i)
        tl.store(out + i % width, tl.load(x + i))
        tl.store(x + i, before)

    x, out = np.arange(512, dtype=np.float32), np.full(512, -1, np.float32)
    fold[(1,)](x, out, 200)
    np.testing.assert_array_equal(out, np.r_[400:512, 312:400, [-1] * 312])
    np.testing.assert_array_equal(x, -1)


def test_negative_pieces_are_large_when_unsigned():
    @tilery.jit
    def mark(compared, widened, width):
        i = tl.arange(0, 512)
        shifted = i % width - 50
        tl.store(compared + i, 1, shifted.to(tl.uint32) < 20)
        tl.store(widened + i, 1, shifted.to(tl.uint32).to(tl.int64) < 20)

    out, rest = np.zeros((2, 512), np.int32), np.arange(512) % 200
    mark[(1,)](*out, 200)
    np.testing.assert_array_equal(out, [(rest >= 50) & (rest < 70)] * 2)


@tilery.jit(debug=True)
def embed(ids, table, out, n, entries, WIDTH: tl.constexpr):
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    entry = tl.load(ids + i // WIDTH, i < n)
    entry = tl.where(entry < 0, entry + entries, entry)
    tl.device_assert((entry >= 0) & (entry < entries) | ~(i < n), "no such entry")
    tl.store(out + i, tl.load(table + (i % WIDTH + WIDTH * entry), i < n), i < n)


def test_rows_chosen_by_a_quotient():
    table, ids = np.arange(50 * 200, dtype=np.float32).reshape(50, 200), np.random.default_rng(0).integers(-50, 50, 31)
    out = np.zeros((31, 200), np.float32)
    embed[(13,)](ids, table, out, out.size, 50, 200)
    np.testing.assert_array_equal(out, table[ids])
    ids[4] = 50
    with pytest.raises(DeviceAssertionError, match=r"program \(1, 0, 0\), lane \[288\]: no such entry"):
        embed[(13,)](ids, table, out, out.size, 50, 200)
