"""Loops and branches that carry tiles, hold loads and reductions, or have hints for a GPU."""

import numpy as np
import pytest
from snippets import define
from tiles import assert_same, check, label, launch, whole_numbers

import tilery
import tilery.language as tl


@pytest.mark.parametrize(
    "hints",
    [
        "",
        "num_stages=3",
        "loop_unroll_factor=3",
        "loop_unroll_factor=2, num_stages=4",
        "flatten=True, disable_licm=True",
    ],
)
def test_hints_change_no_result(hints):
    source = f"""
        @tilery.jit(do_not_specialize=["lower", "upper", "step"])
        def kernel(x, out, lower, upper, step):
            at, total = x + tl.arange(0, 256), tl.zeros((256,), tl.int32)
            for i in tl.range(lower, upper, step, {hints}):
                total = total * 3 + tl.load(at) + i
                at += 256
            tl.store(out + tl.arange(0, 256), total + tl.load(at))
    """
    kernel = define(source)["kernel"]
    for bounds in [(0, 0, 1), (5, 2, 1), (0, 1, 1), (-3, 4, 1), (1, 12, 2), (2**31 - 9, 2**31 - 1, 3)]:
        trips = range(*bounds)
        x, out = whole_numbers((len(trips) + 1, 256), np.int32), np.zeros(256, np.int32)
        kernel[(1,)](x, out, *bounds, num_warps=2)
        total = np.zeros(256, np.int32)
        for row, i in zip(x, trips, strict=False):
            total = total * 3 + row + np.int32(i)
        assert_same(out, total + x[-1], str(bounds))


@pytest.mark.parametrize("step", [64, 48, 16])
def test_a_loop_of_a_known_length_does_not_run_if_its_bound_wraps(step):
    setup = f"for i in range(n * 64, (n + 1) * 64, {step}):\n    x = x * 2 + i"
    for n, trips in [(-3, range(-192, -128, step)), (2**25 - 1, [])]:
        x = expected = np.arange(64, dtype=np.int32)
        for i in trips:
            expected = expected * 2 + i
        check({"x": x, "n": n}, {"x": expected}, setup)


def test_pointers_and_indices_advance_in_nested_loops():
    x, out = np.arange(4096, dtype=np.int32), np.zeros((3, 128), np.int32)
    body = """
        i = tl.arange(0, 128)
        at, narrow, total = x + i, i.to(tl.int8), i * 0
        for outer in range(n):
            for inner in range(outer):
                at += 128
                narrow -= inner.to(tl.int8)
                total += tl.load(at)
            at -= outer * 3
            narrow = 100 + narrow
        tl.store(out + i, total)
        tl.store(out + 128 + i, tl.load(at))
        tl.store(out + 256 + i, narrow)
    """
    launch(body, {"x": x, "out": out, "n": 5})
    at, narrow, total = np.arange(128), np.arange(128), 0
    for outer in range(5):
        for inner in range(outer):
            at, narrow = at + 128, narrow - inner
            total = total + at
        at, narrow = at - outer * 3, narrow + 100
    assert_same(out, [total, at, narrow.astype(np.int8)])


def test_a_pipelined_loop_sees_its_own_stores():
    x = np.ones((6, 128), np.int32)
    body = """
        at = x + tl.arange(0, 128)
        for row in range(1, n):
            tl.store(at + row * 128, tl.load(at + row * 128 - 128) * 2 + tl.load(at + row * 128))
            tl.debug_barrier()
    """
    launch(body, {"x": x, "n": 6}, num_stages=3)
    assert (x.T == [1, 3, 7, 15, 31, 63]).all()


@pytest.mark.parametrize("size, warps", [(4, 4), (32, 2), (32, 16)], ids=label)
def test_a_carried_tile_changes_layout_each_time_round(size, warps):
    x = whole_numbers((size, size), np.int32)
    setup = """
        y, steps = x, 0
        for i in range(n):
            if i % 2 == 0:
                y = y.T + tl.sum(y, 0)[:, None]
            elif tl.max(y) > 0:
                y = tl.cumsum(y, 1) % 101
        while tl.max(tl.abs(y)) > 9:
            y = y.T // 2
            steps += 1
    """
    y, steps = x, 0
    for i in range(5):
        y = y.T + y.sum(0)[:, None] if i % 2 == 0 else np.fmod(y.cumsum(1), 101) if y.max() > 0 else y
    while abs(y).max() > 9:
        y, steps = np.trunc(y.T / 2).astype(np.int32), steps + 1
    check({"x": x, "n": 5}, {"y": y, "steps": steps}, setup, num_warps=warps)


@pytest.mark.per_target
def test_a_state_that_is_both_operand_and_accumulator():
    keys, state = whole_numbers((4, 16, 16), np.float16, 1), np.eye(16)
    out = np.zeros((16, 16), np.float32)
    body = """
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        state = (at % 17 == 0).to(tl.float32)
        for i in range(n):
            if i != 2:
                state = tl.dot(tl.load(keys + i * 256 + at), state.to(tl.float16), state)
        tl.store(out + at, state)
    """
    launch(body, {"keys": keys, "out": out, "n": 4})
    for key in keys[[0, 1, 3]]:
        state = state + key @ state
    assert_same(out, state)


def test_programs_return_early_around_a_reduction():
    @tilery.jit
    def kernel(x, lengths, out):
        length = tl.load(lengths + tl.program_id(0))
        if length == 0:
            return
        i = tl.arange(0, 512)
        tl.store(out + tl.program_id(0), tl.sum(tl.load(x + i, i < length, 0)))

    x, out = np.arange(512, dtype=np.int32), np.full(3, -1, np.int32)
    kernel[(3,)](x, np.array([512, 0, 10], np.int32), out)
    assert out.tolist() == [x.sum(), -1, 45]
