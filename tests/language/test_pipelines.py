"""Loops of dots, which a GPU feeds by asynchronous copies, from a producer warp, or across a cluster."""

import re

import numpy as np
import pytest
from tiles import assert_same, check, whole_numbers

import tilery
import tilery.language as tl
from tilery.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.per_target


def plan_of(backend, kernel):
    """The steps of the kernel, on the one target whose copy engine is used."""
    return kernel.asm["ttgir"] if backend.capability == 90 else None


@tilery.jit
def matmul(a, b, c, m, n, k, a_row, b_row, BM: tl.constexpr, BN: tl.constexpr, TURNED: tl.constexpr = False):
    rm, rn = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    rk = tl.arange(0, 64)
    a += rm[:, None] * a_row + rk[None, :]
    b += rk[:, None] + rn[None, :] * b_row if TURNED else rk[:, None] * b_row + rn[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, 64):
        lhs = tl.load(a, (rm[:, None] < m) & (rk[None, :] < k - done), other=0)
        acc += tl.dot(lhs, tl.load(b, (rk[:, None] + done < k) & (n > rn[None, :]), other=0))
        a += 64
        b += 64 if TURNED else 64 * b_row
    tl.store(c + rm[:, None] * n + rn[None, :], acc, (rm[:, None] < m) & (rn[None, :] < n))


def operands(m, n, k):
    return whole_numbers((m, k), np.float16, 4, 1), whole_numbers((k, n), np.float16, 4, 2)


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


@pytest.mark.parametrize(
    ("bm", "bn", "warps", "stages", "turned"),
    [(64, 64, 4, 2, False), (64, 128, 8, 3, False), (128, 128, 4, 4, True), (128, 256, 8, 3, False)],
)
def test_pointer_tiles_are_cut_off_at_every_edge(backend, bm, bn, warps, stages, turned):
    m, n = 150, 144
    for k in (0, 16, 336):
        a, b = operands(m, n, max(k, 16))
        c, stored = np.full((m, n), 7, np.float32), b.T.copy() if turned else b
        sizes = m, n, k, a.shape[1], stored.shape[1]
        grid = (tilery.cdiv(m, bm) + 1, tilery.cdiv(n, bn))
        kernel = matmul[grid](a, stored, c, *sizes, bm, bn, turned, num_warps=warps, num_stages=stages)
        assert_same(c, product(a[:, :k], b[:k]), f"k={k}")
    if plan := plan_of(backend, kernel):
        assert plan.count("= fill") == 2 and "send" in plan


@pytest.mark.parametrize("step", [0, -1])
def test_strides_that_the_copy_engine_refuses(step):
    a, b = operands(64, 64, 160)
    view, c = a[::-1] if step else np.broadcast_to(a[0], a.shape), np.zeros((64, 64), np.float32)
    matmul[(1, 1)](view if step else a, b, c, 64, 64, 160, step * 160, 64, 64, 64)
    assert_same(c, product(view, b))


@pytest.mark.parametrize(("bm", "bn", "ctas"), [(128, 64, 2), (64, 128, 2), (128, 128, 4), (32, 32, 4)])
def test_a_cluster_shares_one_program(backend, bm, bn, ctas):
    backend.require(90)
    m, n, k = 200, 144, 272
    (a, b), c = operands(m, n, k), np.zeros((m, n), np.float32)
    kernel = matmul[tilery.cdiv(m, bm), tilery.cdiv(n, bn)](a, b, c, m, n, k, k, n, bm, bn, num_ctas=ctas)
    assert_same(c, product(a, b))
    if plan_of(backend, kernel):
        assert "tensor<64x64xf32>" in kernel.asm["ttgir"] or bm == 32
        assert ("multicast" in kernel.asm["llir"]) == (bm > 32)


@tilery.jit
def persistent(a, b, c, tiles, k, shift):
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        acc = tl.zeros((128, 64), tl.float32)
        for done in range(0, k - tile * 32, 32):
            acc = tl.dot(a.load([tile * 128, done]), b.load([done, 0]), acc)
        c.store([tile * 128 + shift, 0], acc)


@pytest.mark.parametrize(("shift", "stages", "ctas"), [(0, 3, 1), (-5, 1, 1), (0, 2, 2)])
def test_a_producer_runs_on_into_later_tiles(backend, shift, stages, ctas):
    backend.require(90 if ctas > 1 else 80)
    (a, b), c = operands(5 * 128, 64, 96), np.full((630, 64), 7, np.float32)
    blocks = [TensorDescriptor.from_tensor(x, shape) for x, shape in ((a, [128, 32]), (b, [32, 64]), (c, [128, 64]))]
    kernel = persistent[(2,)](*blocks, 5, 96, shift, num_stages=stages, num_ctas=ctas)
    depths = [max(96 - 32 * tile, 0) for tile in range(5)]
    expected = np.concatenate([product(rows[:, :k], b[:k]) for rows, k in zip(np.split(a, 5), depths, strict=True)])
    assert_same(c, expected[-shift:][:630])
    if plan := plan_of(backend, kernel):
        # In a cluster only one operand is multicast, so the two are released to different blocks.
        assert ("signals_of" in plan) == (ctas == 1)


@tilery.jit
def biased_products(a, b, bias, c, steps, WHOLE_TIME: tl.constexpr):
    acc = tl.zeros((64, 64), tl.float32)
    for outer in range(2):
        added = bias.load([64 * outer, 0])
        for step in range(steps):
            if not WHOLE_TIME:
                added = bias.load([64 * step, 0])
            acc += tl.dot(a.load([64 * step, 0]), b.load([64 * step, 0])) * added
    c.store([0, 0], acc)


@pytest.mark.parametrize("whole_time", [False, True])
def test_a_slot_that_threads_read_is_refilled_only_after_them(backend, whole_time):
    a, b, bias = (whole_numbers((7, 64, 64), np.float16, 2, seed) for seed in range(3))
    c = np.zeros((64, 64), np.float32)
    blocks = [TensorDescriptor.from_tensor(array.reshape(-1, 64), [64, 64]) for array in (a, b, bias, c)]
    kernel = biased_products[(1,)](*blocks, 7, whole_time)
    expected = sum((product(a, b) * (bias[outer] if whole_time else bias)).sum(0) for outer in range(2))
    assert_same(c + 0, expected + 0, "the sums")
    if plan := plan_of(backend, kernel):
        assert plan.count("fenced") == 1


@tilery.jit
def chained(q, k, v, out, first, length, BM: tl.constexpr, D: tl.constexpr):
    """Attention's loops, with arithmetic that is exact."""
    rows, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    query = tl.load(q + rows[:, None] * D + d[None, :])
    if tl.extra.cuda.num_warps() == 8:
        query = tl.abs(query) * query  # the same values, but from registers
    acc, peak = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32)
    for part in tl.static_range(2):
        for start in range(first if part else 0, length if part else first, 32):
            at = (start + tl.arange(0, 32))[:, None] * D + d[None, :]
            score = tl.dot(query, tl.load(k + at).T)
            sign = tl.where(tl.max(score, 1) > peak, -1.0, 1.0)
            acc *= sign[:, None]
            peak = tl.maximum(peak, tl.max(score, 1))
            acc = tl.dot((score - peak[:, None]).to(tl.float16), tl.load(v + at), acc)
    tl.store(out + rows[:, None] * D + d[None, :], acc)


@pytest.mark.parametrize(
    ("bm", "d", "warps", "stages", "ctas"),
    [(128, 128, 8, 2, 1), (64, 128, 4, 3, 1), (128, 64, 4, 3, 1), (64, 128, 8, 3, 1), (128, 128, 4, 2, 2)],
)
def test_a_second_product_is_put_off(backend, bm, d, warps, stages, ctas):
    backend.require(90 if ctas > 1 else 80)
    q, k, v = (whole_numbers((256, d), np.float16, 1, seed) for seed in range(3))
    for first, length in [(0, 0), (0, 32), (96, 96), (64, 256)]:
        out = np.full((256, d), 7, np.float32)
        kernel = chained[(256 // bm,)](
            q, k, v, out, first, length, bm, d, num_warps=warps, num_stages=stages, num_ctas=ctas
        )
        acc, peak = np.zeros((256, d), np.float32), np.zeros((256, 1), np.float32)
        for start in range(0, length, 32):
            score = product(q, k[start : start + 32].T)
            acc *= np.where(score.max(1, keepdims=True) > peak, -1, 1)
            peak = np.maximum(peak, score.max(1, keepdims=True))
            acc += product(score - peak, v[start : start + 32])
        assert_same(out, acc, f"{first} {length}")
    if bm >= 16 * warps and (plan := plan_of(backend, kernel)):
        assert "producer" in plan and ("put_off" in plan) == (d == 128)
        # Two groups wait for and pass a turn in each loop, but begin and end their turns only once.
        assert plan.count(" turn ") == (6 if warps == 8 else 0)


@pytest.mark.parametrize("scale", [0.3, -0.3, 0.0, 1e-44, np.inf, np.nan])
def test_the_greatest_of_scaled_scores(scale):
    a, b = operands(64, 32, 16)
    with np.errstate(invalid="ignore"):
        expected = np.fmax.reduce(product(a, b) * np.float32(scale), 1)
    check(
        {"a": a, "b": b, "scale": np.full(1, scale, np.float32)}, {"tl.max(tl.dot(a, b) * tl.sum(scale), 1)": expected}
    )


@tilery.jit
def windows(a, b, c, top, left, m, k):
    lhs = tl.make_block_ptr(a, (m, k), (k, 1), (top, left), (64, 64), (1, 0))
    rhs = tl.make_block_ptr(b, (k, 64), (64, 1), (left, 0), (64, 64), (1, 0))
    acc = tl.zeros((64, 64), tl.float32)
    for _ in range(left, k, 64):
        acc = tl.dot(tl.load(lhs, boundary_check=(0, 1)), tl.load(rhs, boundary_check=(0,)), acc)
        lhs, rhs = tl.advance(lhs, (0, 64)), tl.advance(rhs, (64, 0))
    tl.store(tl.make_block_ptr(c, (m, 64), (64, 1), (top, 0), (64, 64), (1, 0)), acc, boundary_check=(0,))


@pytest.mark.parametrize("top", [-16, 0, 32])
def test_block_pointers_may_start_outside(backend, top):
    (a, b), c = operands(40, 64, 144), np.full((40, 64), 7, np.float32)
    kernel = windows[(1,)](a, b, c, top, -48, 40, 144)
    assert_same(c, np.where(np.arange(40)[:, None] >= top, product(a, b), 7))
    if plan := plan_of(backend, kernel):
        assert plan.count("= fill") == 2


@tilery.jit
def paged(a, words, pages, c, k):
    """Gathered rows, and 4-bit weights of which eight lanes load the same word."""
    i, d = tl.arange(0, 64), tl.arange(0, 32)
    acc = tl.zeros((64, 64), tl.float32)
    for done in range(0, k, 32):
        rows = tl.load(pages + done // 32 * 4 + i // 16) * 16 + i % 16
        packed = tl.load(words + (done + d[:, None]) // 8 * 64 + i[None, :])
        weights = (packed >> d[:, None] % 8 * 4 & 15).to(tl.float16)
        acc = tl.dot(tl.load(a + rows[:, None] * 32 + d[None, :]), weights, acc)
    tl.store(c + i[:, None] * 64 + i[None, :], acc)


@pytest.mark.parametrize("warps", [1, 4, 16])
def test_gathered_and_unpacked_operands_run_ahead(backend, warps):
    a, words = whole_numbers((20, 16, 32), np.float16, 4), whole_numbers((20, 64), np.int32, 2**31 - 1)
    pages, c = np.random.default_rng(0).permutation(20).astype(np.int32), np.zeros((64, 64), np.float32)
    kernel = paged[(1,)](a, words, pages, c, 160, num_warps=warps)
    weights = (words[:, None, :] >> 4 * np.arange(8)[None, :, None] & 15).reshape(160, 64)
    assert_same(c, product(np.concatenate(a[pages].reshape(5, 64, 32), 1), weights))
    if plan := plan_of(backend, kernel):
        assert plan.count("= copy") == 2
        assert plan.rindex("tt.load") > plan.rindex("= copy"), "the pages are loaded an iteration before their rows"


@pytest.mark.parametrize("steps", [0, 1, 2, 7])
def test_no_index_is_loaded_that_the_loop_would_not_load(steps):
    @tilery.jit
    def blocks_by_table(a, table, order, c, steps):
        at, acc = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32), tl.zeros((32, 32), tl.float32)
        for step in range(steps):
            block = tl.load(table + tl.load(order + step))
            acc = tl.dot(tl.load(a + block * 1024 + at), tl.load(a + at), acc) + block
        tl.store(c + at, acc)

    a, c = whole_numbers((7, 32, 32), np.float16, 3), np.full((32, 32), 7, np.float32)
    table, order = np.array([3, 5, 0, 6, 1, 1, 4]), np.arange(steps)[::-1].copy()
    blocks_by_table[(1,)](a, table, order, c, steps)
    assert_same(c + 0, sum((product(a[block], a[0]) + int(block) for block in table[order]), np.zeros_like(c)))


@tilery.jit
def feedback(x, w, steps):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    for step in range(steps):
        tl.store(x + (step + 1) * 4096 + at.T, tl.dot(tl.load(x + step * 4096 + at), tl.load(w + at)))
        tl.debug_barrier()


def test_a_load_does_not_run_ahead_of_the_store_that_feeds_it():
    x, w = np.zeros((7, 64, 64), np.float16), np.roll(np.eye(64, dtype=np.float16), 1, 0)
    x[0] = whole_numbers((64, 64), np.float16)
    feedback[(1,)](x, w, 6)
    for step in range(6):
        assert_same(x[step + 1], product(x[step], w).T)


@tilery.jit
def flattened(a, b, c, tiles, CONVERTS: tl.constexpr):
    """One loop over every step of every tile, which carries the rows of the tile that it is in."""
    i, d = tl.arange(0, 64), tl.arange(0, 32)
    rows, acc = i, tl.zeros((64, 64), tl.float32)
    for step in range(tiles * 3):
        if step % 3 == 0:
            rows = (rows + 67) % (tiles * 64)
        lhs = tl.load(a + rows[:, None] * 96 + step % 3 * 32 + d[None, :])
        acc = tl.dot(lhs, tl.load(b + (step % 3 * 32 + d[:, None]) * 64 + i[None, :]), acc)
        if CONVERTS:
            acc += rows[:, None]
        if step % 3 == 2:
            tl.store(c + step // 3 * 4096 + i[:, None] * 64 + i[None, :], acc)
            acc = tl.zeros((64, 64), tl.float32)


@pytest.mark.parametrize("converts", [False, True])
def test_loads_run_ahead_through_carried_tiles(backend, converts):
    (a, b), c = operands(192, 64, 96), np.zeros((192, 64), np.float32)
    kernel = flattened[(1,)](a, b, c, 3, converts)
    rows = (np.arange(64) + 67 * np.arange(1, 4)[:, None]).ravel() % 192
    assert_same(c, product(a[rows], b) + 3 * converts * rows[:, None])
    if plan := plan_of(backend, kernel):
        assert plan.count("= copy") == 2


@tilery.jit
def ping_pong(x, y, w, steps):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    for _ in range(steps):
        tl.store(y + at, tl.dot(tl.load(x + at), tl.load(w + at)))
        x, y = y, x


def test_a_load_does_not_run_ahead_through_swapped_pointers():
    x, w = whole_numbers((64, 64), np.float16), np.roll(np.eye(64, dtype=np.float16), 1, 0)
    expected = np.roll(x, -4, 1)
    ping_pong[(1,)](x, np.zeros_like(x), w, 4)
    assert_same(x, expected)


@tilery.jit
def overwritten(a, b, c, k):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(k):
        acc = tl.dot(tl.load(a + step * 4096 + at), tl.load(b + at + step * 4096), acc)
    tl.store(c + at, acc)
    tl.store(c + at, -acc, acc < 0)


def test_a_later_store_wins(backend):
    (a, b), c = whole_numbers((2, 3, 64, 64), np.float16, 4), np.zeros((64, 64), np.float32)
    kernel = overwritten[(1,)](a, b, c, 3)
    assert_same(c, abs(product(a, b).sum(0)))
    if plan := plan_of(backend, kernel):
        assert "= fill" in plan and "send" not in plan


@pytest.mark.parametrize("stages", [5, 6])
def test_stages_are_dropped_until_the_rings_fit(backend, stages):
    backend.require(90)
    (a, b), c = operands(128, 256, 320), np.zeros((128, 256), np.float32)
    kernel = matmul[(1, 1)](a, b, c, 128, 256, 320, 320, 256, 128, 256, num_warps=8, num_stages=stages)
    assert_same(c, product(a, b))
    if plan := plan_of(backend, kernel):
        assert "slots=4" in plan


@tilery.jit
def with_norms(a, b, c):
    i = tl.arange(0, 64)
    at, side = i[:, None] * 64 + i[None, :], i.to(tl.float32)
    norm = tl.extra.libdevice.norm4d(side, side, side, side) + 0.5
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)) + norm.to(tl.int32)[:, None])


def test_a_cluster_splits_an_op_of_four_operands(backend):
    backend.require(90)
    (a, b), c = operands(64, 64, 64), np.zeros((64, 64), np.float32)
    with_norms[(1,)](a, b, c, num_ctas=2)
    assert_same(c, product(a, b) + 2 * np.arange(64)[:, None])


@tilery.jit
def wide_chain(q, k, v, out, steps):
    at = tl.arange(0, 128)[:, None] * 64 + tl.arange(0, 64)[None, :]
    query, acc = tl.load(q + at), tl.zeros((128, 64), tl.float32)
    for step in range(steps):
        score = tl.dot(query, tl.load(k + step * 8192 + at).T)
        acc = tl.dot(score.to(tl.float16), tl.load(v + step * 8192 + at), acc)
    tl.store(out + at, acc)


def test_a_producer_does_not_take_registers_that_the_products_need(backend):
    (q, k, v), out = whole_numbers((3, 256, 64), np.float16, 1), np.zeros((128, 64), np.float32)
    kernel = wide_chain[(1,)](q, k, v, out, 2, num_stages=2)
    assert_same(out, product(product(q[:128], k.T), v))
    if plan := plan_of(backend, kernel):
        assert "producer" not in plan and plan.count("= copy") == 2


def test_an_index_that_is_loaded_early_keeps_its_runs(backend):
    @tilery.jit
    def tokens_innermost(a, pages, c, n):
        i, acc = tl.arange(0, 32), tl.zeros((32, 32), tl.float32)
        for start in range(0, n, 32):
            token = start + i
            tile = tl.load(a + tl.load(pages + token // 16) * 512 + token % 16 + i[:, None] * 16)
            acc = tl.dot(tile, tile.T, acc)
        tl.store(c + i[:, None] * 32 + i, acc)

    a, c = whole_numbers((8, 32, 16), np.float16, 3), np.zeros((32, 32), np.float32)
    pages = np.array([5, 0, 7, 7, 2, 1], np.int32)
    kernel = tokens_innermost[(1,)](a, pages, c, 96)
    rows = np.concatenate(a[pages], 1)
    assert_same(c + 0, product(rows, rows.T) + 0)
    if plan := plan_of(backend, kernel):
        assert re.findall(r"= copy .* bits=(\d+)", plan) == ["7"]
