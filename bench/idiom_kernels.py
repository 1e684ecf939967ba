"""A third set of workloads, one for each idiom that an interpreter may find slow."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from workload import Workload, native, size


@triton.jit
def small_blocks(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.maximum(tl.load(x + i, i < n) + tl.load(y + i, i < n), 0.0), i < n)


def make_small_blocks(device: str) -> Workload:
    n = size(device, 1 << 19, 1 << 26)
    x, y, out = torch.randn(3, n, device=device)

    def launch():
        small_blocks[(n // 128,)](x, y, out, n, BLOCK=128)
        return out

    return Workload(launch, lambda: torch.relu(x + y))


@triton.jit
def swiglu(gate, up, out, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * cols + col
    g = tl.load(gate + at, col < cols, other=0).to(tl.float32)
    u = tl.load(up + at, col < cols, other=0).to(tl.float32)
    tl.store(out + at, (g * tl.sigmoid(g) * u).to(tl.bfloat16), col < cols)


def make_swiglu(device: str) -> Workload:
    rows, cols = size(device, 256, 16384), 2816
    gate, up, out = torch.randn(3, rows, cols, device=device).bfloat16()
    ngate, nup = native(gate), native(up)

    def launch():
        swiglu[(rows,)](gate, up, out, cols, BLOCK=4096)
        return out

    return Workload(launch, lambda: F.silu(ngate) * nup, 1e-2)


@triton.jit
def adam(weights, grads, means, squares, steps, n, rate, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(grads + i, i < n)
    mean = 0.9 * tl.load(means + i, i < n) + 0.1 * g
    square = 0.999 * tl.load(squares + i, i < n) + 0.001 * g * g
    tl.store(steps + i, mean, i < n)
    tl.store(steps + n + i, square, i < n)
    tl.store(steps + 2 * n + i, tl.load(weights + i, i < n) - rate * mean / (tl.sqrt(square) + 1e-8), i < n)


def make_adam(device: str) -> Workload:
    n = size(device, 1 << 18, 1 << 26)
    weights, grads, means, squares = torch.rand(4, n, device=device)
    steps, spare = torch.empty(2, 3, n, device=device)

    def launch():
        adam[(n // 1024,)](weights, grads, means, squares, steps, n, 0.01, BLOCK=1024)
        return steps

    def eager():
        torch.lerp(means, grads, 0.1, out=spare[0])
        torch.mul(squares, 0.999, out=spare[1]).addcmul_(grads, grads, value=0.001)
        torch.addcdiv(weights, spare[0], spare[1].sqrt().add_(1e-8), value=-0.01, out=spare[2])
        return spare

    return Workload(launch, eager)


@triton.jit
def softplus(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n)
    tl.store(out + i, tl.where(value > 20, value, tl.log(1 + tl.exp(value))), i < n)


def make_softplus(device: str) -> Workload:
    n = size(device, 1 << 19, 1 << 27)
    x, out = torch.randn(2, n, device=device)

    def launch():
        softplus[(n // 1024,)](x, out, n, BLOCK=1024)
        return out

    return Workload(launch, lambda: F.softplus(x))


@triton.jit
def sinusoids(out, WIDTH: tl.constexpr):
    col = tl.arange(0, WIDTH // 2)
    angle = tl.program_id(0) * tl.exp(col * (-18.4 / WIDTH))
    pairs = out + tl.program_id(0) * WIDTH + 2 * col
    tl.store(pairs, tl.sin(angle))
    tl.store(pairs + 1, tl.cos(angle))


def make_sinusoids(device: str) -> Workload:
    rows, width = size(device, 512, 4096), 512
    out = torch.empty(rows, width, device=device)

    def launch():
        sinusoids[(rows,)](out, WIDTH=width)
        return out

    def eager():
        rates = torch.exp(torch.arange(width // 2, device=device) * (-18.4 / width))
        angle = torch.arange(rows, device=device)[:, None] * rates
        return torch.stack((angle.sin(), angle.cos()), -1).flatten(1)

    return Workload(launch, eager, 1e-3)


@triton.jit
def quantize(x, out, scales, LIMIT: tl.constexpr, GROUP: tl.constexpr):
    at = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    group = tl.load(x + at).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(group)), 1e-10) / LIMIT
    tl.store(out + at, tl.clamp(group / scale, -LIMIT, LIMIT).to(out.dtype.element_ty))
    tl.store(scales + tl.program_id(0), scale)


def quantize_workload(device: str, dtype: torch.dtype, limit: float, group: int) -> Workload:
    x = torch.randn(size(device, 1 << 19, 1 << 27) // group, group, device=device).half()
    out, scales, nx = torch.empty_like(x, dtype=dtype), torch.empty(len(x), device=device), native(x)

    def launch():
        quantize[(len(x),)](x, out, scales, LIMIT=limit, GROUP=group)
        return out

    return Workload(launch, lambda: (nx.float() / (nx.abs().amax(1, keepdim=True).float() / limit)).to(dtype), 5e-2)


def make_quantize_fp8(device: str) -> Workload:
    return quantize_workload(device, torch.float8_e4m3fn, 448.0, 128)


def make_quantize_int8(device: str) -> Workload:
    return quantize_workload(device, torch.int8, 127.0, 2048)


@triton.jit
def dequantize_int4(packed, scales, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    nibble = (tl.load(packed + i // 2) >> (i % 2 * 4)) & 15
    tl.store(out + i, (nibble.to(tl.float32) - 8) * tl.load(scales + i // 64))


def make_dequantize_int4(device: str) -> Workload:
    n = size(device, 1 << 19, 1 << 27)
    packed = torch.randint(256, (n // 2,), dtype=torch.uint8, device=device)
    scales, out = torch.rand(n // 64, device=device), torch.empty(n, device=device)

    def launch():
        dequantize_int4[(n // 1024,)](packed, scales, out, BLOCK=1024)
        return out

    def eager():
        nibbles = torch.stack((packed & 15, packed >> 4), -1).view(-1, 64)
        return ((nibbles.float() - 8) * scales[:, None]).flatten()

    return Workload(launch, eager)


@triton.jit
def short_softmax(x, out, rows, COLS: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    at = row * COLS + tl.arange(0, COLS)[None, :]
    tile = tl.load(x + at, row < rows, other=0.0)
    weight = tl.exp(tile - tl.max(tile, 1)[:, None])
    tl.store(out + at, weight / tl.sum(weight, 1)[:, None], row < rows)


def make_short_softmax(device: str) -> Workload:
    rows = size(device, 16000, 1 << 21)
    x, out = torch.randn(2, rows, 32, device=device)

    def launch():
        short_softmax[(triton.cdiv(rows, 32),)](x, out, rows, COLS=32, ROWS=32)
        return out

    return Workload(launch, lambda: torch.softmax(x, 1))


@triton.jit
def merge_moments(mean, spread, count, other_mean, other_spread, other_count):
    total = count + other_count
    step = other_mean - mean
    share = tl.where(total == 0, 0.0, other_count / total)
    return mean + step * share, spread + other_spread + step * step * count * share, total


@triton.jit
def welford(x, out, rows, cols, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    mean = tl.zeros((ROWS, BLOCK), tl.float32)
    spread = tl.zeros((ROWS, BLOCK), tl.float32)
    count = tl.zeros((ROWS, BLOCK), tl.float32)
    for first in range(0, cols, BLOCK):
        col = first + tl.arange(0, BLOCK)[None, :]
        live = (row < rows) & (col < cols)
        value = tl.load(x + row * cols + col, live, other=0.0)
        step = value - mean
        next_mean = mean + step / (count + 1)
        spread = tl.where(live, spread + step * (value - next_mean), spread)
        mean = tl.where(live, next_mean, mean)
        count = tl.where(live, count + 1, count)
    _, spread, count = tl.reduce((mean, spread, count), 1, merge_moments)
    tl.store(out + row, (spread / count)[:, None], row < rows)


def make_welford(device: str) -> Workload:
    rows, cols = size(device, 64, 32768), 3000
    x, out = torch.randn(rows, cols, device=device), torch.empty(rows, device=device)

    def launch():
        welford[(rows // 2,)](x, out, rows, cols, ROWS=2, BLOCK=512)
        return out

    return Workload(launch, lambda: x.var(1, correction=0), 1e-4)


@triton.jit
def compose(gain, offset, next_gain, next_offset):
    return gain * next_gain, offset * next_gain + next_offset


@triton.jit
def recurrence(gains, offsets, out, LENGTH: tl.constexpr):
    at = tl.program_id(0) * LENGTH + tl.arange(0, LENGTH)
    _, state = tl.associative_scan((tl.load(gains + at), tl.load(offsets + at)), 0, compose)
    tl.store(out + at, state)


def make_recurrence(device: str) -> Workload:
    rows, length = size(device, 64, 65536), 1024
    gains, offsets, out = torch.rand(3, rows, length, device=device)
    gains = 1 - gains / 100

    def launch():
        recurrence[(rows,)](gains, offsets, out, LENGTH=length)
        return out

    def eager():
        products = gains.cumprod(1)
        return products * (offsets / products).cumsum(1)

    return Workload(launch, eager, 1e-4)


@triton.jit
def router(logits, out, tokens, EXPERTS: tl.constexpr, K: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    best = tl.topk(tl.load(logits + row * EXPERTS + tl.arange(0, EXPERTS)[None, :], row < tokens), K)
    tl.store(out + row * K + tl.arange(0, K)[None, :], best, row < tokens)


def make_router(device: str) -> Workload:
    tokens = size(device, 128, 1 << 18)
    logits, out = torch.randn(tokens, 64, device=device), torch.empty(tokens, 8, device=device)

    def launch():
        router[(tokens // 16,)](logits, out, tokens, EXPERTS=64, K=8, ROWS=16)
        return out

    return Workload(launch, lambda: logits.topk(8).values)


@triton.jit
def take(x, picks, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + tl.load(picks + i, i < n), i < n), i < n)


def make_take(device: str) -> Workload:
    n = size(device, 1 << 18, 1 << 26)
    x, out = torch.randn(2, n, device=device)
    picks = torch.randint(n, (n,), device=device)

    def launch():
        take[(n // 1024,)](x, picks, out, n, BLOCK=1024)
        return out

    return Workload(launch, lambda: x.index_select(0, picks))


@triton.jit
def bincount(x, counts, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(counts + tl.load(x + i, i < n), 1, i < n, sem="relaxed")


def make_bincount(device: str) -> Workload:
    n, bins = size(device, 1 << 17, 1 << 24), 4096
    x = torch.randint(bins, (n,), dtype=torch.int32, device=device)
    counts = torch.empty(bins, dtype=torch.int32, device=device)

    def launch():
        bincount[(n // 1024,)](x, counts.zero_(), n, BLOCK=1024)
        return counts

    return Workload(launch, lambda: torch.bincount(x, minlength=bins))


@triton.jit
def search_sorted(edges, x, out, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i)
    low = tl.zeros((BLOCK,), tl.int32)
    high = tl.full((BLOCK,), count, tl.int32)
    while tl.max(high - low) > 0:
        middle = (low + high) // 2
        is_open = low < high
        is_above = tl.load(edges + middle, is_open, other=0.0) < value
        low = tl.where(is_open & is_above, middle + 1, low)
        high = tl.where(is_open & ~is_above, middle, high)
    tl.store(out + i, low)


def make_search_sorted(device: str) -> Workload:
    n = size(device, 1 << 15, 1 << 24)
    edges, x = torch.randn(1000, device=device).sort().values, torch.randn(n, device=device)
    out = torch.empty(n, dtype=torch.int32, device=device)

    def launch():
        search_sorted[(n // 256,)](edges, x, out, len(edges), BLOCK=256)
        return out

    return Workload(launch, lambda: torch.searchsorted(edges, x))


@triton.jit
def sparse_product(starts, columns, values, x, out, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    at, end = tl.load(starts + row), tl.load(starts + row + 1)
    total = tl.zeros((BLOCK,), tl.float32)
    while at < end:
        i = at + tl.arange(0, BLOCK)
        total += tl.load(values + i, i < end, other=0.0) * tl.load(
            x + tl.load(columns + i, i < end), i < end, other=0.0
        )
        at += BLOCK
    tl.store(out + row, tl.sum(total))


def make_sparse_product(device: str) -> Workload:
    rows, cols = size(device, 1024, 32768), 2048
    matrix = (torch.rand(rows, cols, device=device) < 0.05) * torch.rand(rows, cols, device=device)
    at, x, out = matrix.nonzero().int(), torch.rand(cols, device=device), torch.empty(rows, device=device)
    starts = F.pad(torch.bincount(at[:, 0], minlength=rows).cumsum(0), (1, 0)).int()
    owners, columns, values = at[:, 0].long(), at[:, 1].contiguous(), matrix[matrix != 0]

    def launch():
        sparse_product[(rows,)](starts, columns, values, x, out, BLOCK=64)
        return out

    return Workload(launch, lambda: torch.zeros_like(out).index_add_(0, owners, values * x.index_select(0, columns)))


@triton.jit
def max_pool(x, out, n, height, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    col, row, image = i % (width // 2), i // (width // 2) % (height // 2), i // (width // 2 * (height // 2))
    best = tl.full((BLOCK,), -float("inf"), tl.float32)
    for down in tl.static_range(2):
        for across in tl.static_range(2):
            at = (image * height + 2 * row + down) * width + 2 * col + across
            best = tl.maximum(best, tl.load(x + at, i < n, other=0.0))
    tl.store(out + i, best, i < n)


def make_max_pool(device: str) -> Workload:
    x = torch.randn(size(device, 128, 16384), 56, 56, device=device)
    out = torch.empty(len(x), 28, 28, device=device)

    def launch():
        max_pool[(triton.cdiv(out.numel(), 512),)](x, out, out.numel(), 56, 56, BLOCK=512)
        return out

    return Workload(launch, lambda: F.max_pool2d(x, 2))


@triton.jit
def stencil(x, out, height, width, BM: tl.constexpr, BN: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    col = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for down in range(-1, 2):
        for across in range(-1, 2):
            r, c = row + down, col + across
            total += tl.load(x + r * width + c, (r >= 0) & (r < height) & (c >= 0) & (c < width), other=0.0)
    tl.store(out + row * width + col, total / 9, (row < height) & (col < width))


def make_stencil(device: str) -> Workload:
    side = size(device, 500, 8000)
    x, out = torch.rand(2, side, side, device=device)
    weights = torch.full((1, 1, 3, 3), 1 / 9, device=device)

    def launch():
        stencil[(triton.cdiv(side, 32), triton.cdiv(side, 32))](x, out, side, side, BM=32, BN=32)
        return out

    return Workload(launch, lambda: F.conv2d(x[None], weights, padding=1)[0], 1e-3)


@triton.jit
def matvec(a, x, out, rows, cols, BM: tl.constexpr, BK: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)
    total = tl.zeros((BM,), tl.float32)
    for first in range(0, cols, BK):
        col = first + tl.arange(0, BK)
        tile = tl.load(a + row[:, None] * cols + col[None, :], (row[:, None] < rows) & (col[None, :] < cols), other=0.0)
        total += tl.sum(tile.to(tl.float32) * tl.load(x + col, col < cols, other=0.0).to(tl.float32)[None, :], 1)
    tl.store(out + row, total, row < rows)


def make_matvec(device: str) -> Workload:
    rows, cols = size(device, 1024, 16384), size(device, 2048, 16384)
    a, x = torch.randn(rows, cols, device=device).half(), torch.randn(cols, device=device).half()
    out, na, nx = torch.empty(rows, device=device), native(a), native(x)

    def launch():
        matvec[(rows // 16,)](a, x, out, rows, cols, BM=16, BK=256)
        return out

    return Workload(launch, lambda: na @ nx, 2e-3)


@triton.jit
def delta_rule(q, k, v, out, length, D: tl.constexpr, BV: tl.constexpr):
    d = tl.program_id(0) * length * D + tl.arange(0, D)
    e = tl.program_id(0) * length * D + tl.program_id(1) * BV + tl.arange(0, BV)
    state = tl.zeros((D, BV), tl.float32)
    for step in range(length):
        key = tl.load(k + d + step * D)
        change = tl.load(v + e + step * D) - tl.sum(state * key[:, None], 0)
        state += key[:, None] * change[None, :]
        tl.store(out + e + step * D, tl.sum(state * tl.load(q + d + step * D)[:, None], 0))


def make_delta_rule(device: str) -> Workload:
    heads, length, d = size(device, 8, 512), 64, 64
    q, k, v, out = F.normalize(torch.randn(4, heads, length, d, device=device), dim=-1)

    def launch():
        delta_rule[(heads, d // 32)](q, k, v, out, length, D=d, BV=32)
        return out

    def eager():
        lower = (k @ k.mT).tril(-1)
        return (q @ k.mT).tril() @ torch.linalg.solve_triangular(lower, v, upper=False, unitriangular=True)

    return Workload(launch, eager, 1e-4)


@triton.jit
def linear(x, weights, bias, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    col = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    step = tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        lhs = tl.load(x + row * k + done + step[None, :], row < m, other=0.0)
        acc += tl.dot(lhs, tl.load(weights + col * k + done + step[:, None], col < n, other=0.0))
    tl.store(out + row * n + col, tl.maximum(acc + tl.load(bias + col, col < n), 0), (row < m) & (col < n))


def linear_workload(device: str, m: int, tile: tuple[int, int, int]) -> Workload:
    n = k = size(device, 512, 4096)
    x, weights = torch.randn(m, k, device=device).half(), torch.randn(n, k, device=device).half()
    bias, out = torch.randn(n, device=device).half(), torch.empty(m, n, device=device)
    nx, nweights, nbias = native(x), native(weights), native(bias)

    def launch():
        linear[(triton.cdiv(m, tile[0]), n // tile[1])](x, weights, bias, out, m, n, k, *tile)
        return out

    return Workload(launch, lambda: F.linear(nx, nweights, nbias).relu_(), 2e-3)


def make_linear(device: str) -> Workload:
    return linear_workload(device, size(device, 500, 4000), (64, 64, 32))


def make_thin_linear(device: str) -> Workload:
    return linear_workload(device, 16, (16, 32, 64))
