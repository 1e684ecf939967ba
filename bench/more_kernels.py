"""A second set of workloads: other shapes, types and idioms than those of kernels.py."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from workload import Workload, native, size


@triton.jit
def rms_norm(x, gain, out, cols, eps, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * cols + col
    row = tl.load(x + at, col < cols, other=0).to(tl.float32)
    scale = 1 / tl.sqrt(tl.sum(row * row) / cols + eps)
    tl.store(out + at, row * scale * tl.load(gain + col, col < cols), col < cols)


def make_rms_norm(device: str) -> Workload:
    rows, cols = size(device, 256, 32768), 5120
    x, gain = torch.randn(rows, cols, device=device).half(), torch.randn(cols, device=device).half()
    out = torch.empty_like(x)
    nx, ngain = native(x), native(gain)

    def launch():
        rms_norm[(rows,)](x, gain, out, cols, 1e-6, BLOCK=8192)
        return out

    return Workload(launch, lambda: F.rms_norm(nx, (cols,), ngain, 1e-6), 2e-3)


@triton.jit
def bias_silu(x, bias, out, n, channels, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n) + tl.load(bias + i % channels, i < n)
    tl.store(out + i, value * tl.sigmoid(value), i < n)


def make_bias_silu(device: str) -> Workload:
    x, bias = torch.randn(size(device, 2048, 1 << 18), 320, device=device), torch.randn(320, device=device)
    out = torch.empty_like(x)

    def launch():
        bias_silu[(triton.cdiv(x.numel(), 512),)](x, bias, out, x.numel(), 320, BLOCK=512)
        return out

    return Workload(launch, lambda: F.silu(x + bias))


@triton.jit
def column_sums(x, out, rows, cols, BM: tl.constexpr, BN: tl.constexpr):
    c = tl.program_id(0) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for first in range(0, rows, BM):
        r = first + tl.arange(0, BM)
        acc += tl.load(x + r[:, None] * cols + c[None, :], (r[:, None] < rows) & (c[None, :] < cols), other=0.0)
    tl.store(out + c, tl.sum(acc, 0), c < cols)


def make_column_sums(device: str) -> Workload:
    rows, cols = size(device, 1000, 16384), size(device, 2000, 16384)
    x, out = torch.rand(rows, cols, device=device), torch.empty(cols, device=device)

    def launch():
        column_sums[(triton.cdiv(cols, 128),)](x, out, rows, cols, BM=32, BN=128)
        return out

    return Workload(launch, lambda: x.sum(0))


@triton.jit
def row_argmax(x, out, COLS: tl.constexpr):
    row = tl.program_id(0)
    tl.store(out + row, tl.argmax(tl.load(x + row * COLS + tl.arange(0, COLS)), 0))


def make_row_argmax(device: str) -> Workload:
    rows = size(device, 256, 65536)
    x, out = torch.randn(rows, 2048, device=device), torch.empty(rows, dtype=torch.int64, device=device)

    def launch():
        row_argmax[(rows,)](x, out, COLS=2048)
        return out

    return Workload(launch, lambda: x.argmax(1))


@triton.jit
def embedding(table, ids, out, tokens, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    token = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    col = tl.arange(0, WIDTH)[None, :]
    live = (token < tokens)[:, None]
    rows = tl.load(table + tl.load(ids + token, token < tokens, other=0)[:, None] * WIDTH + col, live)
    tl.store(out + token[:, None] * WIDTH + col, rows, live)


def make_embedding(device: str) -> Workload:
    tokens = size(device, 4000, 1 << 19)
    table, ids = torch.randn(5000, 256, device=device), torch.randint(5000, (tokens,), device=device)
    out = torch.empty(tokens, 256, device=device)

    def launch():
        embedding[(triton.cdiv(tokens, 16),)](table, ids, out, tokens, WIDTH=256, BLOCK=16)
        return out

    return Workload(launch, lambda: F.embedding(ids, table))


@triton.jit
def rotary(x, cos, sin, out, HEADS: tl.constexpr, HALF: tl.constexpr):
    d = tl.arange(0, HALF)[None, :]
    at = (tl.program_id(0) * HEADS + tl.arange(0, HEADS)[:, None]) * 2 * HALF + d
    c, s = tl.load(cos + tl.program_id(0) * HALF + d), tl.load(sin + tl.program_id(0) * HALF + d)
    low, high = tl.load(x + at), tl.load(x + at + HALF)
    tl.store(out + at, low * c - high * s)
    tl.store(out + at + HALF, high * c + low * s)


def make_rotary(device: str) -> Workload:
    tokens = size(device, 512, 65536)
    x, angle = torch.randn(tokens, 16, 128, device=device), torch.randn(tokens, 1, 64, device=device)
    cos, sin, out = angle.cos(), angle.sin(), torch.empty_like(x)

    def launch():
        rotary[(tokens,)](x, cos, sin, out, HEADS=16, HALF=64)
        return out

    def eager():
        low, high = x.chunk(2, -1)
        return torch.cat((low * cos - high * sin, high * cos + low * sin), -1)

    return Workload(launch, eager)


@triton.jit
def row_sort(x, out, COLS: tl.constexpr):
    at = tl.program_id(0) * COLS + tl.arange(0, COLS)
    tl.store(out + at, tl.sort(tl.load(x + at)))


def make_row_sort(device: str) -> Workload:
    rows = size(device, 8, 65536)
    x = torch.randn(rows, 256, device=device)
    out = torch.empty_like(x)

    def launch():
        row_sort[(rows,)](x, out, COLS=256)
        return out

    return Workload(launch, lambda: x.sort(1).values)


@triton.jit
def batched_matmul(a, b, c, n, TILE: tl.constexpr, BK: tl.constexpr):
    batch = tl.program_id(2) * n * n
    top, left = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    lhs = tl.make_block_ptr(a + batch, (n, n), (n, 1), (top, 0), (TILE, BK), (1, 0))
    rhs = tl.make_block_ptr(b + batch, (n, n), (1, n), (0, left), (BK, TILE), (0, 1))
    acc = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, n, BK):
        x, y = tl.load(lhs, boundary_check=(0, 1)), tl.load(rhs, boundary_check=(0, 1))
        acc += tl.dot(x, y, input_precision="ieee")
        lhs, rhs = lhs.advance((0, BK)), rhs.advance((BK, 0))
    result = tl.make_block_ptr(c + batch, (n, n), (n, 1), (top, left), (TILE, TILE), (1, 0))
    tl.store(result, acc, boundary_check=(0, 1))


def make_batched_matmul(device: str) -> Workload:
    batches, n = size(device, 8, 256), 250
    a, b, c = torch.randn(3, batches, n, n, device=device)

    def launch():
        batched_matmul[(triton.cdiv(n, 64), triton.cdiv(n, 64), batches)](a, b, c, n, TILE=64, BK=32)
        return c

    return Workload(launch, lambda: a @ b.mT)
