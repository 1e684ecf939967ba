"""Loads, stores and atomics: every width, alignment and order of axes, and no byte touched that should not be."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from tiles import FLOATS, assert_same, bfloat16, check, e5m2, in_turn, label, lanes, launch, whole_numbers

import tilery
import tilery.language as tl

WIDTHS = [np.float16, np.int8, np.float32, np.int64, bool, e5m2, bfloat16]


def aligned(values, skip=0):
    """A copy that starts `skip` elements past a multiple of 64 bytes."""
    raw = np.zeros(values.nbytes + 128, np.uint8)
    start = -raw.ctypes.data % 64 + skip * values.itemsize
    copy = raw[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@tilery.jit
def copy(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n - 16, 1.0), i < n)


@pytest.mark.parametrize("dtype", WIDTHS[:5], ids=label)
@pytest.mark.parametrize("n, skip", [(2064, 0), (2061, 0), (2064, 1)])
def test_masked_copies(dtype, n, skip):
    x, out = aligned(whole_numbers(n - 16, dtype), skip), aligned(np.zeros(n + 16, dtype))
    copy[(3,)](x, out, n, 1024, num_warps=2)
    assert_same(out, np.concatenate([x, np.ones(16, dtype), np.zeros(16, dtype)]))


@pytest.mark.parametrize("dtype, shape, warps", in_turn(WIDTHS), ids=label)
def test_strided_and_transposed_accesses(dtype, shape, warps):
    """Reads with the first axis contiguous and gaps between columns, and writes to every other element."""
    reads = np.cumprod([1, shape[0] + 16, *shape[1:-1]])[: len(shape)].tolist()
    writes = [2 * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    x = aligned(whole_numbers(int(np.prod(shape)) * 17, dtype, 7))
    wide, packed = np.zeros((*shape, 2), dtype), np.zeros(shape, dtype)
    body = f"""
        tile = tl.load(x + {lanes(shape, reads)})
        tl.store(wide + {lanes(shape, writes)}, tile)
        tl.store(packed + {lanes(shape)}, tile)
    """
    launch(body, {"x": x, "wide": wide, "packed": packed}, num_warps=warps)
    expected = as_strided(x.view(f"u{x.itemsize}"), shape, [stride * x.itemsize for stride in reads]).view(dtype)
    assert_same(packed, expected)
    assert_same(wide, np.stack([expected, np.zeros_like(expected)], -1))


@pytest.mark.parametrize("start, n", [(0, 48), (-96, 48), (32, 50), (-93, 48)])
def test_offsets_whose_runs_break(start, n):
    """Each may be read as vectors only where its lanes really are consecutive and aligned."""
    x = aligned(np.arange(4096, dtype=np.int32))
    i = start + np.arange(512)
    offsets = {
        "i % n": np.fmod(i, n),
        "i // n * 64 + i % n": np.trunc(i / n) * 64 + np.fmod(i, n),
        "(i - 64) % 32": np.fmod(i - 64, 32),
        "(i >> 3) * 16 + (i & 7)": (i >> 3) * 16 + (i & 7),
        "i ^ 2": i ^ 2,
        "n - i": n - i,
        "i.to(tl.int8)": i.astype(np.int8),
        "(i + 1).to(tl.uint8)": (i + 1).astype(np.uint8),
        "tl.minimum(i, n)": np.minimum(i, n),
        "tl.where(i <= n, i, i + 64)": np.where(i <= n, i, i + 64),
    }
    out = np.zeros((len(offsets), 512), np.int32)
    lines = [f"tl.store(out + {512 * row} + lane, tl.load(x + 1024 + ({text})))" for row, text in enumerate(offsets)]
    body = "\n".join(["lane = tl.arange(0, 512)", "i = start + lane", *lines])
    launch(body, {"x": x, "out": out, "start": start, "n": n}, num_warps=2)
    for got, (text, expected) in zip(out, offsets.items(), strict=True):
        assert_same(got - 1024, expected, text)


def test_hints_and_assumptions():
    x, out = aligned(np.arange(2048, dtype=np.float16)), aligned(np.zeros((2, 512), np.float16))
    body = """
        start, n = tl.load(bounds), tl.load(bounds + 1)
        tl.assume(n % 8 == 0)
        i = tl.arange(0, 512)
        tl.store(out + i, tl.load(x + tl.multiple_of(start, 8) + i), i < n)
        wrapped = tl.max_contiguous(tl.multiple_of((start + i) % n, 8), 8)
        tl.store(out + 512 + i, tl.load(x + wrapped, tl.max_constancy(i // start % 2 == 0, 8), -1))
    """
    launch(body, {"x": x, "out": out, "bounds": np.array([24, 200], np.int32)}, num_warps=1)
    i = np.arange(512)
    assert_same(out, [np.where(i < 200, i + 24, 0), np.where(i // 24 % 2 == 0, (i + 24) % 200, -1)])


def test_cache_modifiers_and_eviction_policies():
    x = aligned(np.arange(512, dtype=np.float32))
    loads = ["cache_modifier='.ca'", "cache_modifier='.cg'", "cache_modifier='.cv'", "volatile=True"]
    stores = [f"cache_modifier='.{name}'" for name in ("wb", "cg", "cs", "wt")]
    policies = ["eviction_policy='evict_first'", "eviction_policy='evict_last'"]
    rows = enumerate(zip(loads + policies, stores + policies, strict=True))
    lines = [
        f"tl.store(out + {512 * row} + i, tl.load(x + i, i < 496, 3, {load}), {store})" for row, (load, store) in rows
    ]
    out = aligned(np.zeros((len(lines), 512), np.float32))
    launch("\n".join(["i = tl.arange(0, 512)", *lines]), {"x": x, "out": out})
    assert (out == np.where(x < 496, x, 3)).all()


@pytest.mark.parametrize("size, warps", [(4, 4), (32, 8)])
def test_a_barrier_orders_a_store_and_a_load_by_other_threads(size, warps):
    x = np.arange(size * size, dtype=np.int32).reshape(size, size)
    scratch, out = np.zeros((2, size, size), np.int32)
    body = f"""
        at = {lanes(x.shape)}
        tile = tl.load(x + at)
        for _ in range(3):
            tl.store(scratch + at, tile + 1)
            tl.debug_barrier()
            tile = tl.load(scratch + {x.size - 1} - at.T)
            tl.debug_barrier()
        tl.store(out + at, tile)
    """
    launch(body, {"x": x, "scratch": scratch, "out": out}, num_warps=warps)
    assert_same(out, x[::-1, ::-1].T + 3)


def test_pointers_are_values():
    x, out = np.arange(256, dtype=np.int32), np.zeros((3, 64), np.int32)
    body = """
        i = tl.arange(0, 64)
        tl.store(table + i, (x + 3 * i).to(tl.int64))
        tl.debug_barrier()
        tl.store(out + i, tl.load(tl.load(table + 63 - i).to(tl.pointer_type(tl.int32))))
        tl.store(out + 64 + i, tl.load(tl.where(i % 2 == 0, x + i, x + 255 - i).reshape(8, 8).T).ravel())
        tl.store(out + 128 + i, tl.load(x.to(tl.pointer_type(tl.uint8)) + 4 * i))
    """
    launch(body, {"x": x, "out": out, "table": np.zeros(64, np.int64)})
    i = np.arange(64)
    assert_same(out, [3 * (63 - i), np.where(i % 2 == 0, i, 255 - i).reshape(8, 8).T.ravel(), i])


def test_arguments_of_every_type():
    tiles = {"small": -5, "large": 2**40, "huge": 2**63 + 1, "real": 0.5, "flag": True}
    check(tiles, {name: np.array(value) for name, value in tiles.items()})


UPDATES = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "xchg": lambda old, new: new,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
ATOMIC_GEOMETRIES = [((), 4), ((1,), 2), ((8,), 4), ((1024,), 2), ((4, 16), 8), ((32, 16), 4), ((2, 8, 4), 1)]


@pytest.mark.per_target
@pytest.mark.parametrize(
    "dtype, shape, warps",
    in_turn(
        [np.int32, np.uint32, np.int64, np.uint64, *FLOATS, np.float32, np.float64, np.float16, np.int32, np.float32],
        ATOMIC_GEOMETRIES,
    ),
    ids=label,
)
def test_each_atomic_happens_once_and_gives_the_old_value(dtype, shape, warps):
    kinds = ["add"] if np.dtype(dtype).itemsize == 2 else list(UPDATES)[: 4 if dtype in FLOATS else None]
    before, x = whole_numbers((len(kinds), *shape), dtype), whole_numbers(shape, dtype, seed=1)
    if np.dtype(dtype).kind == "u":
        before[..., ::2] = ~before[..., ::2]
    memory, old, live = aligned(before), np.zeros_like(before), np.arange(x.size).reshape(shape) // 16 % 3 != 1
    lines = [f"at = {lanes(shape)}"]
    for row, kind in enumerate(kinds):
        sem, scope = ["relaxed", "acquire", "release", "acq_rel"][(row + warps) % 4], ["gpu", "sys", "cta"][row % 3]
        update = (
            f"tl.atomic_{kind}(memory + {row * x.size} + at, tl.load(x + at), at // 16 % 3 != 1, '{sem}', '{scope}')"
        )
        lines.append(f"tl.store(old + {row * x.size} + at, {update})")
    launch("\n".join(lines), {"memory": memory, "x": x, "old": old}, num_warps=warps)
    for row, kind in enumerate(kinds):
        assert_same(memory[row, ...], np.where(live, UPDATES[kind](before[row, ...], x), before[row]), kind)
        assert_same(old[row, ...][live], before[row, ...][live], kind)


@pytest.mark.parametrize(
    "dtype, shape, warps", in_turn([np.int32, np.int64, np.float32, np.int16], ATOMIC_GEOMETRIES[:5]), ids=label
)
def test_compare_and_swap(dtype, shape, warps):
    before, guess = whole_numbers(shape, dtype, 1), whole_numbers(shape, dtype, 1, seed=0 if not shape else 1)
    memory, old = before.copy(), np.zeros_like(before)
    body = f"""
        at = {lanes(shape)}
        expected = tl.load(guess + at)
        tl.store(old + at, tl.atomic_cas(memory + at, expected, expected + 9))
    """
    launch(body, {"memory": memory, "guess": guess, "old": old}, num_warps=warps)
    assert_same(memory, np.where(before == guess, guess + 9, before))
    assert_same(old, before)


@pytest.mark.parametrize("count, warps", [(4, 4), (512, 2)])
def test_lanes_and_programs_that_contend_get_distinct_tickets(count, warps):
    counters, tickets = np.zeros(3, np.int32), np.zeros((5, count), np.int32)
    body = f"""
        i = tl.arange(0, {count})
        row = tl.atomic_add(counters + 2, 1)
        tl.store(tickets + row * {count} + i, tl.atomic_add(counters + i % 2, 1))
    """
    launch(body, {"counters": counters, "tickets": tickets}, (5,), num_warps=warps)
    assert counters.tolist() == [5 * count // 2, 5 * count // 2, 5]
    assert sorted(tickets[:, ::2].ravel()) == sorted(tickets[:, 1::2].ravel()) == list(range(5 * count // 2))


def test_an_atomic_on_a_reduction_or_a_broadcast_counts_each_lane_once():
    x, totals = whole_numbers((16, 32), np.float32), np.zeros((3, 32), np.float32)
    body = f"""
        tile, i = tl.load(x + {lanes(x.shape)}), tl.arange(0, 32)
        tl.atomic_add(totals + i, tl.sum(tile, 0))
        tl.atomic_add(tl.broadcast_to(totals + 32 + i[None, :], 16, 32), tile)
        tl.atomic_add(tl.broadcast_to(totals + 64 + i[None, :], 16, 32), 1.0)
    """
    launch(body, {"x": x, "totals": totals}, (2,))
    assert_same(totals, [2 * x.sum(0), 2 * x.sum(0), np.full(32, 32)])
