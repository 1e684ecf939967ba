"""How a GPU keeps a multiprocessor busy: shorter rings, no producer, more warps, and small loads out of the way."""

import numpy as np
import pytest
from plans import nvidia_plan
from tiles import assert_same, whole_numbers

import tilery
import tilery.language as tl
from tilery.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.per_target


@tilery.jit
def scaled_steps(a, b, scales, c, steps, STEPS: tl.constexpr, M: tl.constexpr, K: tl.constexpr):
    rm, rn, rk = tl.arange(0, M), tl.arange(0, 64), tl.arange(0, K)
    for again in range(2):
        acc = tl.zeros((M, 64), tl.float32)
        for step in range(STEPS or steps):
            lhs = tl.load(a + (step * M + rm[:, None]) * K + rk[None, :])
            rhs = tl.load(b + (step * K + rk[:, None]) * 64 + rn[None, :])
            acc = tl.dot(lhs, rhs, acc * tl.load(scales + step) if M == 16 else acc)
        tl.store(c + (again * M + rm[:, None]) * 64 + rn[None, :], acc)


def run_steps(steps, is_known, m, k, **options):
    a, b = whole_numbers((7, m, k), np.float16, 2), whole_numbers((7, k, 64), np.float16, 2, 1)
    scales, c = whole_numbers(7, np.float32, 2) if m == 16 else np.ones(7, np.float32), np.zeros((2, m, 64), np.float32)
    kernel = scaled_steps[(1,)](a, b, scales, c, steps, steps * is_known, m, k, **options)
    acc = np.zeros((m, 64), np.float32)
    for step in range(steps):
        acc = acc * scales[step] + a[step].astype(np.float32) @ b[step]
    assert_same(c + 0, np.stack([acc, acc]) + 0, f"{steps} steps")
    return kernel


@pytest.mark.parametrize(("k", "slots"), [(16, 3), (128, 2)])
def test_a_ring_loses_its_spare_slot_to_make_room_for_a_block(backend, k, slots):
    for steps in (0, 2, 3, 7):
        kernel = run_steps(steps, False, 16, k, num_stages=3)
    if plan := nvidia_plan(backend, kernel):
        assert plan.count("= copy") == plan.count(f"slots={slots}") == 3 and ("refill" in plan) == (slots == 2)


@pytest.mark.parametrize(("m", "steps"), [(16, 2), (64, 3), (64, 4)])
def test_a_short_loop_has_a_slot_for_each_step(backend, m, steps):
    if plan := nvidia_plan(backend, run_steps(steps, True, m, 32, num_stages=4)):
        assert plan.count("= copy") == plan.count(f"slots={steps}") > 0


@tilery.jit
def described_steps(a, b, c, steps):
    acc = tl.zeros(c.block_shape, tl.float32)
    for step in range(steps):
        acc = tl.dot(a.load([0, 32 * step]), b.load([32 * step, 0]), acc)
    c.store([0, 0], acc)


@pytest.mark.parametrize(("side", "stages", "blocks"), [(32, 5, 5), (32, 3, 8), (128, 4, 3)])
def test_resident_blocks_have_at_most_50_signals(backend, side, stages, blocks):
    a, b = whole_numbers((side, 224), np.float16, 2), whole_numbers((224, side), np.float16, 2, 1)
    c = np.zeros((side, side), np.float32)
    tiles = [TensorDescriptor.from_tensor(*pair) for pair in ((a, [side, 32]), (b, [32, side]), (c, [side, side]))]
    kernel = described_steps[(1,)](*tiles, 7, num_stages=stages)
    assert_same(c + 0, a.astype(np.float32) @ b + 0)
    if backend.capability == 90:
        assert 228 * 1024 // (kernel.metadata.shared + 1024) == blocks


@tilery.jit
def two_phases(a, b, c, steps):
    i, d = tl.arange(0, 64), tl.arange(0, 128)
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        at = step * 8192 + i[:, None] * 128 + d[None, :]
        acc = tl.dot(tl.load(a + at), tl.load(b + at).T, acc)
    for step in range(2 * steps):
        at = step * 4096 + i[:, None] * 64 + i[None, :]
        acc = tl.dot(tl.load(a + at), tl.load(b + at).T, acc)
    tl.store(c + i[:, None] * 64 + i[None, :], acc)


def test_a_producer_does_not_leave_a_group_alone(backend):
    (a, b), c = whole_numbers((2, 2, 64, 128), np.float16, 2), np.zeros((64, 64), np.float32)
    kernel = two_phases[(1,)](a, b, c, 2, num_stages=3)
    shapes = [(2, 64, 128), (4, 64, 64)]
    assert_same(c, sum(np.einsum("sik,sjk->ij", a.reshape(s).astype(np.float32), b.reshape(s)) for s in shapes))
    if plan := nvidia_plan(backend, kernel):
        assert "producer" not in plan and plan.count("= copy") == 4


@tilery.jit
def two_sums(x, out, steps, COUNTS: tl.constexpr):
    i = tl.arange(0, 4096)
    total, peak = tl.zeros((4096,), tl.float32), tl.zeros((4096,), tl.float32)
    for step in range(steps):
        value = tl.load(x + step * 4096 + i)
        total, peak = total + value, tl.maximum(peak, value)
    tl.store(out + i, total - peak - tl.max(total))
    if COUNTS:
        tl.atomic_add(out + 4096, 1)


@pytest.mark.parametrize(("counts", "warps"), [(False, 2), (True, 1)])
def test_data_that_would_spill_gets_twice_the_warps(backend, counts, warps):
    x, out = whole_numbers((3, 4096), np.float32), np.zeros(4097, np.float32)
    kernel = two_sums[(1,)](x, out, 3, counts, num_warps=1)
    assert_same(out, np.append(x.sum(0) - x.max(0).clip(0) - x.sum(0).max(), np.float32(counts)))
    if nvidia_plan(backend, kernel):
        assert kernel.metadata.num_warps == warps


@tilery.jit
def interleaved(a, words, scales, c, steps, M: tl.constexpr):
    """Eight weights of 4 bits in each word, along the columns, and a scale for each column in every step."""
    rm, i, acc = tl.arange(0, M)[:, None], tl.arange(0, 64), tl.zeros((M, 64), tl.float32)
    for step in range(steps):
        packed = tl.load(words + (step * 64 + i[:, None]) * 8 + tl.arange(0, 8))
        for _ in tl.static_range(3):
            packed = tl.interleave(packed, packed)
        weights = (packed >> i % 8 * 4 & 15).to(tl.float16) * tl.load(scales + step * 64 + i)
        acc = tl.dot(tl.load(a + (step * M + rm) * 64 + i), weights, acc)
    tl.store(c + rm * 64 + i, acc)


@pytest.mark.parametrize(("m", "warps"), [(16, 4), (128, 8)])
def test_packed_weights_and_their_scales_are_read_in_place(backend, m, warps):
    a, words = whole_numbers((5, m, 64), np.float16, 2), whole_numbers((5, 64, 8), np.int32, 2**31 - 1)
    scales, c = whole_numbers((5, 1, 64), np.float16, 3), np.zeros((m, 64), np.float32)
    kernel = interleaved[(1,)](a, words, scales, c, 5, m, num_warps=warps)
    weights = (words[..., None] >> 4 * np.arange(8) & 15).reshape(5, 64, 64) * scales
    assert_same(c, (a @ weights).sum(0).astype(np.float32))
    if plan := nvidia_plan(backend, kernel):
        assert plan.count("= copy") == 3 and "tt.join" not in plan
        loop = plan[plan.index("scf.for") : plan.index("scf.yield")]
        assert loop.count("= share") == (m > 16) and "exchange" not in loop


@tilery.jit
def block_scaled(a, b, scales, c, steps):
    i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    at = i[:, None] * 64 + i[None, :]
    for step in range(steps):
        scale = tl.load(scales + i * steps + step) * tl.load(scales + step)
        acc += tl.dot(tl.load(a + step * 4096 + at), tl.load(b + step * 4096 + at)) * scale[:, None]
    tl.store(c + at, acc)


def test_no_wait_comes_between_the_loads_of_scales_and_their_product(backend):
    (a, b), scales = whole_numbers((2, 7, 64, 64), np.float16, 2), whole_numbers((64, 7), np.float32, 3)
    c = np.zeros((64, 64), np.float32)
    kernel = block_scaled[(1,)](a, b, scales, c, 7)
    assert_same(c + 0, ((a @ b) * (scales * scales[0]).T[:, :, None]).sum(0) + 0)
    if plan := nvidia_plan(backend, kernel, 90):
        assert plan.rindex("= take") < plan.index("tt.load") and plan.count("release") == 2
