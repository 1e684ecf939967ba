"""Kernels in the styles that serving engines and Inductor use, at awkward shapes: for a GPU."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from dot_kernels import absorb, halves
from triton.tools.tensor_descriptor import TensorDescriptor
from workload import Workload, size


def launching(kernel, grid: tuple[int, ...], out: torch.Tensor, *args, **config):
    """A launch that gives `out`, the kernel's first argument."""

    def launch():
        kernel[grid](out, *args, **config)
        return out

    return launch


@triton.jit
def gated_silu(out, gate, x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(gate + i, i < n).to(tl.float32)
    tl.store(out + i, value * tl.sigmoid(value) * tl.load(x + i, i < n), i < n)


def make_odd_length(device: str) -> Workload:
    n = size(device, 5003, 50_000_017)
    gate, x, out = (halves(n, device=device) for _ in range(3))
    launch = launching(gated_silu, (triton.cdiv(n, 1024),), out, gate, x, n, BLOCK=1024)
    return Workload(launch, lambda: F.silu(gate) * x, 2e-3)


@triton.jit
def padded_rows(out, x, gain, cols, stride, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * stride + col
    row = tl.load(x + at, col < cols, other=-float("inf")).to(tl.float32)
    tl.store(out + at, (row - tl.max(row)) * tl.load(gain + col, col < cols), col < cols)


def make_padded_rows(device: str) -> Workload:
    x, out = (halves(size(device, 4, 65536), 1024, device=device)[:, :1001] for _ in range(2))
    gain = halves(1001, device=device)
    launch = launching(padded_rows, (len(x),), out, x, gain, 1001, 1024, BLOCK=1024)
    return Workload(launch, lambda: (x - x.amax(1, keepdim=True)) * gain, 2e-3)


@triton.jit
def merge_moments(mean, squares, count, other_mean, other_squares, other_count):
    gap, both = other_mean - mean, count + other_count
    share = tl.where(both == 0, 0.0, other_count / both)
    return mean + gap * share, squares + other_squares + gap * gap * count * share, both


@triton.jit
def running_variance(out, x, cols, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    zeros = tl.zeros((ROWS, BLOCK), tl.float32)
    mean, squares, count = zeros, zeros, zeros
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)[None, :]
        live = col < cols
        value = tl.load(x + row * cols + col, live, other=0.0, eviction_policy="evict_first").to(tl.float32)
        moments = merge_moments(mean, squares, count, value, 0.0, 1.0)
        mean, squares = tl.where(live, moments[0], mean), tl.where(live, moments[1], squares)
        count = tl.where(live, moments[2], count)
    mean, squares, count = tl.reduce((mean, squares, count), 1, merge_moments)
    tl.store(out + row, (squares / count)[:, None])


def make_running_variance(device: str) -> Workload:
    x = halves(size(device, 8, 16384), 3072, device=device)
    out = torch.empty(len(x), device=device)
    launch = launching(running_variance, (len(x) // 4,), out, x, 3072, ROWS=4, BLOCK=512, num_warps=8)
    return Workload(launch, lambda: x.float().var(1, correction=0), 1e-4)


@triton.jit
def channel_sums(out, x, AREA: tl.constexpr, CHANNELS: tl.constexpr, X: tl.constexpr, R: tl.constexpr):
    """Sums over the outer axis of each image, with the flat indices that Inductor makes."""
    index = tl.program_id(0) * X + tl.arange(0, X)[:, None]
    total = tl.zeros((X, R), tl.float32)
    for start in range(0, AREA, R):
        r = start + tl.arange(0, R)[None, :]
        total += tl.load(x + index % CHANNELS + CHANNELS * r + AREA * CHANNELS * (index // CHANNELS), r < AREA, other=0)
    tl.store(out + index, tl.sum(total, 1)[:, None])


def make_channel_sums(device: str) -> Workload:
    x = halves(size(device, 2, 512), 196, 768, device=device)
    out = torch.empty(len(x), 768, device=device)
    launch = launching(channel_sums, (out.numel() // 64,), out, x, AREA=196, CHANNELS=768, X=64, R=16)
    return Workload(launch, lambda: x.sum(1, dtype=torch.float32), 1e-4)


@triton.jit
def short_softmax(out, x, rows, COLS: tl.constexpr, X: tl.constexpr, R: tl.constexpr):
    row, col = tl.program_id(0) * X + tl.arange(0, X)[:, None], tl.arange(0, R)[None, :]
    live = (row < rows) & (col < COLS)
    value = tl.load(x + row * COLS + col, live, other=-float("inf")).to(tl.float32)
    weight = tl.exp(value - tl.max(value, 1)[:, None])
    tl.store(out + row * COLS + col, weight / tl.sum(weight, 1)[:, None], live)


def make_short_softmax(device: str) -> Workload:
    x = halves(size(device, 64, 1 << 19), 49, device=device)
    launch = launching(short_softmax, (len(x) // 32,), torch.empty_like(x), x, len(x), COLS=49, X=32, R=64)
    return Workload(launch, lambda: x.softmax(1), 2e-3)


@triton.jit
def channels_last(out, x, bias, AREA: tl.constexpr, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    y = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    pixel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    value = tl.load(x + y * AREA + pixel, pixel < AREA) + tl.load(bias + y % CHANNELS)
    tl.store(out + y % CHANNELS + CHANNELS * (pixel + AREA * (y // CHANNELS)), tl.maximum(value, 0), pixel < AREA)


def make_channels_last(device: str) -> Workload:
    x, bias = halves(size(device, 1, 256), 256, 784, device=device), halves(256, device=device)
    out = halves(len(x), 784, 256, device=device)
    launch = launching(channels_last, (len(x) * 4, 13), out, x, bias, AREA=784, CHANNELS=256, BLOCK=64)
    return Workload(launch, lambda: (x.mT + bias).relu().contiguous(), 1e-3)


@triton.jit
def top_experts(out, scores, EXPERTS: tl.constexpr, K: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    best = tl.topk(tl.load(scores + row * EXPERTS + tl.arange(0, EXPERTS)[None, :]), K)
    tl.store(out + row * K + tl.arange(0, K)[None, :], best)


def make_top_experts(device: str) -> Workload:
    scores = torch.randn(size(device, 32, 1 << 18), 128, device=device)
    out = torch.empty(len(scores), 8, device=device)
    launch = launching(top_experts, (len(scores) // 16,), out, scores, EXPERTS=128, K=8, ROWS=16)
    return Workload(launch, lambda: scores.topk(8).values)


@triton.jit
def quantize_groups(out, x, ROWS: tl.constexpr, GROUP: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * GROUP + tl.arange(0, GROUP)[None, :]
    value = tl.load(x + at).to(tl.float32)
    tl.store(out + at, (value * (127 / tl.max(tl.abs(value), 1))[:, None]).to(tl.int8))


def make_quantize_groups(device: str) -> Workload:
    x = halves(size(device, 64, 1 << 19), 128, device=device)
    out = torch.empty_like(x, dtype=torch.int8)
    launch = launching(quantize_groups, (len(x) // 32,), out, x, ROWS=32, GROUP=128)
    return Workload(launch, lambda: (x.float() * (127 / x.float().abs().amax(1, keepdim=True))).to(torch.int8), 5e-3)


@triton.jit
def chain(decay, state, next_decay, next_state):
    return decay * next_decay, state * next_decay + next_state


@triton.jit
def linear_recurrence(out, decays, x, ROWS: tl.constexpr, LENGTH: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * LENGTH + tl.arange(0, LENGTH)[None, :]
    tl.store(out + at, tl.associative_scan((tl.load(decays + at), tl.load(x + at)), 1, chain)[1])


def make_linear_recurrence(device: str) -> Workload:
    x = torch.randn(size(device, 16, 1 << 17), 256, device=device)
    decays = 1 - torch.rand_like(x) / 64
    launch = launching(linear_recurrence, (len(x) // 8,), torch.empty_like(x), decays, x, ROWS=8, LENGTH=256)
    return Workload(launch, lambda: (x / decays.cumprod(1)).cumsum(1) * decays.cumprod(1), 1e-4)


@triton.jit
def gemv(out, matrix, vector, k, BN: tl.constexpr, BK: tl.constexpr):
    rn, acc = tl.program_id(0) * BN + tl.arange(0, BN), tl.zeros((BN,), tl.float32)
    for done in range(0, k, BK):
        rk = done + tl.arange(0, BK)
        acc += tl.sum(tl.load(matrix + rn[:, None] * k + rk).to(tl.float32) * tl.load(vector + rk).to(tl.float32), 1)
    tl.store(out + rn, acc)


def make_gemv(device: str) -> Workload:
    n = size(device, 512, 8192)
    matrix, vector = halves(n, n, device=device), halves(n, device=device)
    launch = launching(gemv, (n // 8,), torch.empty_like(vector), matrix, vector, n, BN=8, BK=512)
    return Workload(launch, lambda: matrix @ vector, 2e-3)


@triton.jit
def split_matmul(c, a, b, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rm, rn = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(tl.program_id(2) * BK, k, tl.num_programs(2) * BK):
        rk = done + tl.arange(0, BK)
        lhs = tl.load(a + rm[:, None] * k + rk[None, :], (rm[:, None] < m) & (rk[None, :] < k), other=0)
        rhs = tl.load(b + rk[:, None] * n + rn[None, :], (rk[:, None] < k) & (rn[None, :] < n), other=0)
        acc = tl.dot(lhs, rhs, acc)
    tl.atomic_add(c + rm[:, None] * n + rn[None, :], acc, (rm[:, None] < m) & (rn[None, :] < n), sem="relaxed")


def split_workload(device: str, m: int, n: int, k: int, splits: int, BM: int, BN: int, **config) -> Workload:
    a, b, c = halves(m, k, device=device), halves(k, n, device=device), torch.empty(m, n, device=device)

    def launch():
        split_matmul[(triton.cdiv(m, BM), triton.cdiv(n, BN), splits)](c.zero_(), a, b, m, n, k, BM, BN, **config)
        return c

    return Workload(launch, lambda: a @ b, 2e-3, flops=2.0 * m * n * k)


def make_split_k(device: str) -> Workload:
    return split_workload(device, 16, size(device, 128, 8192), size(device, 512, 8192), 4, 16, 64, BK=128)


def make_odd_matmul(device: str) -> Workload:
    """No row is aligned, so nothing can be copied asynchronously."""
    n = size(device, 131, 2047)
    return split_workload(device, n, n, n, 1, 128, 64, BK=32)


@triton.jit
def expert_matmul(c, x, weights, tokens, experts, count, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each block of the sorted tokens has one expert. `count` pads a block."""
    token = tl.load(tokens + tl.program_id(1) * BM + tl.arange(0, BM)).to(tl.int64)
    live, rn, rk = (token < count)[:, None], tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, BK)
    x += token[:, None] * k + rk[None, :]
    weights += tl.load(experts + tl.program_id(1)).to(tl.int64) * n * k + rn[None, :] * k + rk[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        lhs = tl.load(x, live & (rk[None, :] < k - done), other=0.0)
        acc += tl.dot(lhs, tl.load(weights, rk[:, None] < k - done, other=0.0))
        x += BK
        weights += BK
    tl.store(c + token[:, None] * n + rn[None, :], acc, live)


def make_expert_matmul(device: str) -> Workload:
    count, n = size(device, 512, 8192), size(device, 128, 2048)
    x, c, weights = halves(count, n, device=device), halves(count, n, device=device), halves(8, n, n, device=device)
    tokens = torch.randperm(count, device=device)
    experts = torch.arange(8, device=device).repeat_interleave(count // 512)
    args = (x, weights, tokens.int(), experts.int(), count, n, n)
    launch = launching(expert_matmul, (n // 128, count // 64), c, *args, BM=64, BN=128, BK=64, num_stages=4)
    return Workload(launch, lambda: (x[tokens].view(8, -1, n) @ weights.mT).flatten(0, 1)[tokens.argsort()], 2e-3)


@triton.jit
def convolution(out, x, weights, side, C: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr):
    """3 by 3, padded, with channels last."""
    pixel, rn = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, C)
    row, col = pixel // side % side, pixel % side
    acc = tl.zeros((BM, C), tl.float32)
    for step in range(9 * C // BK):
        tap, rk = step // (C // BK), step % (C // BK) * BK + tl.arange(0, BK)
        down, right = tap // 3 - 1, tap % 3 - 1
        inside = (row + down >= 0) & (row + down < side) & (col + right >= 0) & (col + right < side)
        lhs = tl.load(x + (pixel + down * side + right)[:, None] * C + rk[None, :], inside[:, None], other=0.0)
        acc += tl.dot(lhs, tl.load(weights + (rn[None, :] * 9 + tap) * C + rk[:, None]))
    tl.store(out + pixel[:, None] * C + rn[None, :], acc)


def make_convolution(device: str) -> Workload:
    side = size(device, 8, 56)
    x, weights = halves(size(device, 2, 64), side, side, 128, device=device), halves(128, 3, 3, 128, device=device)
    grid, config = (x.numel() // 128**2,), {"C": 128, "BM": 128, "BK": 64, "num_warps": 8}
    launch = launching(convolution, grid, torch.empty_like(x), x, weights, side, **config)
    return Workload(launch, lambda: F.conv2d(x.movedim(3, 1), weights.movedim(3, 1), padding=1).movedim(1, 3), 2e-3)


@triton.jit
def described_matmul(c, a, b, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    top, left, acc = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        acc = tl.dot(a.load([top, done]), b.load([done, left]), acc)
    c.store([top, left], acc.to(tl.float16))


def descriptor_product(device: str, bm: int, bn: int, **options: int) -> Workload:
    n = size(device, 128, 2048)
    a, b, c = (halves(n, n, device=device) for _ in range(3))
    blocks = [TensorDescriptor.from_tensor(*pair) for pair in ((c, [bm, bn]), (a, [bm, 32]), (b, [32, bn]))]

    def launch():
        described_matmul[(n // bm, n // bn)](*blocks, n, BM=bm, BN=bn, BK=32, **options)
        return c

    return Workload(launch, lambda: a @ b, 2e-3, flops=2.0 * n**3)


def make_small_descriptors(device: str) -> Workload:
    return descriptor_product(device, 64, 64)


def make_tiny_descriptors(device: str) -> Workload:
    return descriptor_product(device, 32, 64, num_warps=2, num_stages=5)


@triton.jit
def flat_matmul(c, a, b, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """One loop over a program's tiles and their K, which stores in a branch."""
    cols, steps, rk = n // BN, n // BK, tl.arange(0, BK)
    tiles = tl.cdiv(n // BM * cols - tl.program_id(0), tl.num_programs(0))
    tile, step, acc = tl.program_id(0), 0, tl.zeros((BM, BN), tl.float32)
    for _ in range(tiles * steps):
        rm, rn = tile // cols * BM + tl.arange(0, BM), tile % cols * BN + tl.arange(0, BN)
        lhs = tl.load(a + rm[:, None] * n + step * BK + rk[None, :])
        acc = tl.dot(lhs, tl.load(b + (step * BK + rk[:, None]) * n + rn[None, :]), acc)
        if step == steps - 1:
            tl.store(c + rm[:, None] * n + rn[None, :], acc)
            acc = tl.zeros((BM, BN), tl.float32)
        tile += tl.where(step == steps - 1, tl.num_programs(0), 0)
        step = tl.where(step == steps - 1, 0, step + 1)


def make_flat_matmul(device: str) -> Workload:
    n = size(device, 256, 4096)
    a, b, c = (halves(n, n, device=device) for _ in range(3))
    programs = torch.cuda.get_device_properties().multi_processor_count if device == "cuda" else 1
    launch = launching(flat_matmul, (programs,), c, a, b, n, BM=128, BN=256, BK=64, num_warps=8)
    return Workload(launch, lambda: a @ b, 2e-3, flops=2.0 * n**3)


@triton.jit
def biased_attention(out, q, k, v, bias, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, d = tl.program_id(1) * length, tl.arange(0, D)
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    query = tl.load(q + (head + rows) * D + d)
    acc, peak, total = tl.zeros((BM, D), tl.float32), tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    for start in range(0, length, BN):
        cols = start + tl.arange(0, BN)
        at, live = (head + cols[:, None]) * D + d, cols < length
        added = tl.load(bias + rows * length + cols, live[None, :], other=-1e4)
        score = (tl.dot(query, tl.load(k + at, live[:, None], other=0.0).T) * scale + added) * 1.4426950408889634
        acc, peak, total = absorb(score, tl.load(v + at, live[:, None], other=0.0), acc, peak, total)
    tl.store(out + (head + rows) * D + d, acc / total[:, None])


def make_biased_attention(device: str) -> Workload:
    heads, length = size(device, 1, 64), size(device, 128, 2048)
    q, k, v, out = (halves(1, heads, length, 64, device=device) for _ in range(4))
    bias = halves(length, length, device=device)
    args = (q, k, v, bias, length, 0.125)
    launch = launching(biased_attention, (length // 64, heads), out, *args, D=64, BM=64, BN=64)
    return Workload(launch, lambda: (q.float() @ k.float().mT / 8 + bias).softmax(-1) @ v.float(), 3e-3)


@triton.jit
def decode_by_sums(out, q, k, v, slots, length, scale, D: tl.constexpr, BN: tl.constexpr):
    """One query with no dot, and a table that has the place of each token."""
    d = tl.arange(0, D)
    query = tl.load(q + tl.program_id(0) * D + d)
    acc, peak, total = tl.zeros((D,), tl.float32), -1e30, 0.0
    for start in range(0, length, BN):
        token = start + tl.arange(0, BN)
        live = token < length
        at = tl.load(slots + tl.program_id(0) * length + token, live, other=0)[:, None] * D + d
        score = tl.sum(tl.load(k + at, live[:, None], other=0.0).to(tl.float32) * query, 1) * scale
        score = tl.where(live, score, -1e30)
        new_peak = tl.maximum(tl.max(score), peak)
        weight, decay = tl.exp(score - new_peak), tl.exp(peak - new_peak)
        acc = acc * decay + tl.sum(weight[:, None] * tl.load(v + at, live[:, None], other=0.0), 0)
        peak, total = new_peak, total * decay + tl.sum(weight)
    tl.store(out + tl.program_id(0) * D + d, acc / total)


def make_decode_by_sums(device: str) -> Workload:
    count, length = size(device, 2, 1024), size(device, 100, 500)
    q, out = (halves(count, 1, 128, device=device) for _ in range(2))
    k, v = (halves(count * length, 128, device=device) for _ in range(2))
    slots = torch.randperm(len(k), device=device).int().view(count, length)
    launch = launching(decode_by_sums, (count,), out, q, k, v, slots, length, 128**-0.5, D=128, BN=64)
    return Workload(launch, lambda: F.scaled_dot_product_attention(q, k[slots], v[slots]), 3e-3)
