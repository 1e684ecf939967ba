"""The edges of arrays, which a GPU still moves in vectors or whole blocks: masks that end within a vector, values for
the lanes past the end, and indices that wrap round."""

import numpy as np
import pytest
from plans import nvidia_plan
from snippets import define
from tiles import assert_same, whole_numbers

import tilery
import tilery.language as tl
from tilery import _settings

pytestmark = pytest.mark.per_target


@tilery.jit(do_not_specialize=["n"])
def copy_ragged(x, padded, cut, n):
    i = tl.arange(0, 1024)
    value = tl.load(x + i, n > i, other=(i % 3).to(x.dtype.element_ty))
    tl.store(padded + i, value)
    tl.store(cut + i, value, i <= n - 1)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_a_mask_may_end_within_a_vector(backend, dtype):
    for n in (0, 1, 7, 8, 515, 1023, 1024):
        x, padded, cut = whole_numbers(max(n, 1), dtype), np.zeros(1024, dtype), np.full(1024, 99, dtype)
        kernel = copy_ragged[(1,)](x, padded, cut, n, num_warps=1)
        assert_same(padded, np.concatenate([x[:n], np.arange(n, 1024) % 3]).astype(dtype), f"n={n}")
        assert_same(cut, np.concatenate([x[:n], [99] * (1024 - n)]).astype(dtype), f"n={n}")
    if plan := nvidia_plan(backend, kernel):
        assert plan.count(f" cut bits={16 // x.itemsize - 1}") == 2


@tilery.jit(do_not_specialize=["n"])
def copy_other_masks(x, out, n):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i, i >= n, other=0))
    tl.store(out + 256 + i, tl.load(x + i, i - 3 < n - i % 2 * 9, other=0))
    tl.store(out + 512 + i, tl.load(x + i, (i - 3).to(tl.uint32) < n, other=0))


def test_other_masks_are_not_taken_for_those():
    x, out, i = whole_numbers(256, np.float32), np.zeros((3, 256), np.float32), np.arange(256)
    copy_other_masks[(1,)](x, out, 101, num_warps=1)
    assert_same(out, np.where([i >= 101, i - 3 < 101 - i % 2 * 9, (i >= 3) & (i < 104)], x, 0))


@tilery.jit
def product_of_loaded_sizes(a, b, c, sizes):
    m, n, k, stride = tl.load(sizes), tl.load(sizes + 1), tl.load(sizes + 2), tl.load(sizes + 3)
    lhs = tl.make_tensor_descriptor(a, [m, k], [stride, 1], [64, 32])
    rhs = tl.make_tensor_descriptor(b, [k, n], [stride, 1], [32, 64])
    acc = tl.zeros((64, 64), tl.float32)
    for done in range(0, k, 32):
        acc = tl.dot(lhs.load([0, done]), rhs.load([done, 0]), acc)
    tl.make_tensor_descriptor(c, [m, n], [stride, 1], [64, 64]).store([0, 0], acc.to(tl.float16))


def test_descriptors_of_loaded_sizes_run_ahead(backend):
    a, b = whole_numbers((2, 128, 128), np.float16, 2)
    for m, n, k in [(64, 64, 128), (50, 61, 99), (3, 1, 5)]:
        c, expected = np.full((2, 64, 128), 7, np.float16)
        kernel = product_of_loaded_sizes[(1,)](a, b, c, np.array([m, n, k, 128], np.int32))
        expected[:m, :n] = a[:m, :k].astype(np.float32) @ b[:k, :n]
        assert_same(c, expected, f"{m} {n} {k}")
    if plan := nvidia_plan(backend, kernel):
        assert plan.count("= copy") == 2 and plan.count(" cut bits=7") == 3


@tilery.jit
def row_peaks(x, out, rows, cols):
    i = tl.arange(0, 512)
    for row in tl.range(rows, num_stages=3):
        tl.store(out + row, tl.max(tl.load(x + row * cols + i, i < cols, other=-1000.0)))


def test_a_load_with_another_value_runs_ahead(backend):
    x, out = whole_numbers((5, 400), np.float32) - 60, np.zeros(5, np.float32)
    kernel = row_peaks[(1,)](x, out, 5, 400)
    assert_same(out, x.max(1))
    if plan := nvidia_plan(backend, kernel):
        assert "= copy" in plan


WRAPPED = """
@tilery.jit
def kernel(a, b, bias, c, m, n, k):
    lagging = tl.program_id(0) - {lag}
    for tile in range(tl.program_id(0), tl.cdiv(m, 64), 2):
        rm, rn, rk = tile * 64 + tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 64)
        rows, cols, acc = {rows}, rn % n, tl.zeros((64, 64), tl.float32)
        for done in range(0, k, 64):
            lhs = tl.load(a + rows[:, None] * k + done + rk[None, :])
            acc = tl.dot(lhs, tl.load(b + (done + rk[:, None]) * n + cols[None, :]), acc)
        acc += tl.load(bias + rows)[:, None]
        lagging += 2
        own = lagging * 64 + tl.arange(0, 64)[:, None]
        tl.store(c + own * 64 + rn[None, :], {value}, {mask})
"""
USUAL = {"lag": 2, "rows": "rm % m", "value": "acc", "mask": "(own < m) & (n > rn[None, :])"}


@pytest.mark.parametrize(
    ("changes", "is_seen"),
    [
        ({}, False),
        ({"rows": "tl.where(rm < m, rm, 0)"}, False),
        ({"mask": "own < m"}, True),
        ({"mask": "(own < m + 1) & (rn[None, :] < n)"}, True),
        ({"mask": "(rn[None, :] < m) & (rn[None, :] < n)"}, True),
        ({"value": "acc + tl.sum(acc, 0)[None, :]"}, True),
        ({"value": "acc.T"}, True),
        ({"lag": 3, "mask": "(own >= 0) & (own < m) & (rn[None, :] < n)"}, True),
    ],
)
def test_wrapped_indices_become_masks_unless_that_shows(backend, changes, is_seen):
    kernel, (m, n, k) = define(WRAPPED.format(**USUAL | changes))["kernel"], (150, 48, 128)
    a, b, bias = (
        whole_numbers((m, k), np.float16, 3),
        whole_numbers((k, n), np.float16, 3),
        whole_numbers(m, np.float32),
    )
    c, expected = np.full((2, 192, 64), 7, np.float32)
    compiled = kernel[(2,)](a, b, bias, c, m, n, k)
    with _settings.override(simulate=None, offload=False):
        kernel[(2,)](a, b, bias, expected, m, n, k)
    assert_same(c, expected)
    if not is_seen:
        assert_same(c[:m, :n], a.astype(np.float32) @ b + bias[:, None])
    if plan := nvidia_plan(backend, compiled, 90):
        assert ("= fill" in plan) != is_seen


def test_zero_is_taken_from_a_widened_high_product():
    @tilery.jit
    def kernel(x, y):
        i = tl.arange(0, 4)
        tl.store(y + i, tl.umulhi(tl.load(x + i), 1 << 30 | 1).to(tl.int64) - tl.load(y + i))

    x, y = np.full(4, 400, np.uint32), np.array([0, 1, 101, 1 << 32])
    kernel[(1,)](x, y)
    assert y.tolist() == [100, 99, -1, 100 - (1 << 32)]
