"""Workloads that take a flat index apart with // and %, as generated kernels do."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from workload import Workload, size

BLOCK = 1024


def blocks(tensor: torch.Tensor) -> tuple[int]:
    return (triton.cdiv(tensor.numel(), BLOCK),)


@triton.jit
def bias_relu(x, bias, out, n, cols, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.maximum(tl.load(x + i, i < n) + tl.load(bias + i % cols, i < n), 0), i < n)


def make_bias_relu(device: str) -> Workload:
    x, out, spare = torch.randn(3, size(device, 1024, 65536), 768, device=device)
    bias = torch.randn(768, device=device)

    def launch():
        bias_relu[blocks(x)](x, bias, out, x.numel(), 768, BLOCK)
        return out

    return Workload(launch, lambda: torch.add(x, bias, out=spare).relu_())


@triton.jit
def batch_norm(x, mean, variance, gain, bias, out, n, AREA: tl.constexpr, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live, channel = i < n, i // AREA % CHANNELS
    scale = tl.rsqrt(tl.load(variance + channel, live) + 1e-5) * tl.load(gain + channel, live)
    centred = tl.load(x + i, live) - tl.load(mean + channel, live)
    tl.store(out + i, centred * scale + tl.load(bias + channel, live), live)


def make_batch_norm(device: str) -> Workload:
    x, out = torch.randn(2, size(device, 16, 1024), 64, 28, 28, device=device)
    statistics = tuple(torch.rand(4, 64, device=device) + 0.5)

    def launch():
        batch_norm[blocks(x)](x, *statistics, out, x.numel(), 28 * 28, 64, BLOCK)
        return out

    return Workload(launch, lambda: F.batch_norm(x, *statistics))


@triton.jit
def channel_totals(x, out, n, AREA: tl.constexpr, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    channel = tl.program_id(0)
    total = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, n, BLOCK):
        i = first + tl.arange(0, BLOCK)
        total += tl.load(x + (i // AREA * CHANNELS + channel) * AREA + i % AREA, i < n, other=0.0)
    tl.store(out + channel, tl.sum(total))


def make_channel_totals(device: str) -> Workload:
    images, channels = size(device, 16, 64), size(device, 64, 1024)
    x, out = torch.rand(images, channels, 28, 28, device=device), torch.empty(channels, device=device)

    def launch():
        channel_totals[(channels,)](x, out, images * 28 * 28, 28 * 28, channels, 2 * BLOCK)
        return out

    return Workload(launch, lambda: x.sum((0, 2, 3)))


@triton.jit
def concatenate(left, right, out, n, left_cols, right_cols, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row, col = i // (left_cols + right_cols), i % (left_cols + right_cols)
    first = tl.load(left + row * left_cols + col, (i < n) & (col < left_cols))
    second = tl.load(right + row * right_cols + col - left_cols, (i < n) & (col >= left_cols))
    tl.store(out + i, tl.where(col < left_cols, first, second), i < n)


def make_concatenate(device: str) -> Workload:
    left, right, out = (torch.randn(size(device, 1024, 65536), cols, device=device) for cols in (500, 268, 768))

    def launch():
        concatenate[blocks(out)](left, right, out, out.numel(), 500, 268, BLOCK)
        return out

    return Workload(launch, lambda: torch.cat([left, right], 1))


@triton.jit
def packed_gate(x, out, n, cols, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    at = i // cols * 2 * cols + i % cols
    gate = tl.load(x + at, i < n)
    tl.store(out + i, gate * tl.sigmoid(gate) * tl.load(x + at + cols, i < n), i < n)


def make_packed_gate(device: str) -> Workload:
    rows, cols = size(device, 512, 32768), 1376
    x, out = torch.randn(rows, 2 * cols, device=device), torch.empty(rows, cols, device=device)

    def launch():
        packed_gate[blocks(out)](x, out, out.numel(), cols, BLOCK)
        return out

    return Workload(launch, lambda: F.silu(x[:, :cols]) * x[:, cols:])


@triton.jit
def split_heads(x, out, n, length, heads, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    token, head = i // width % length, i // (width * length)
    tl.store(out + i, tl.load(x + (token * heads + head) * width + i % width, i < n), i < n)


def make_split_heads(device: str) -> Workload:
    length = size(device, 1024, 65536)
    x, out = torch.randn(length, 12, 64, device=device), torch.empty(12, length, 64, device=device)

    def launch():
        split_heads[blocks(x)](x, out, x.numel(), length, 12, 64, BLOCK)
        return out

    return Workload(launch, lambda: x.transpose(0, 1).contiguous())


@triton.jit
def upsample(x, out, n, height, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    plane, row, col = i // (4 * height * width), i // (2 * width) % (2 * height), i % (2 * width)
    tl.store(out + i, tl.load(x + ((plane * height + row // 2) * width + col // 2), i < n), i < n)


def make_upsample(device: str) -> Workload:
    images = size(device, 4, 256)
    x, out = torch.randn(images, 32, 40, 40, device=device), torch.empty(images, 32, 80, 80, device=device)

    def launch():
        upsample[blocks(out)](x, out, out.numel(), 40, 40, BLOCK)
        return out

    return Workload(launch, lambda: F.interpolate(x, scale_factor=2))
