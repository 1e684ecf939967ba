"""Scales each row to mean 0 and variance 1. It has two bugs, which docs/debugging.md hunts down."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def mean_of(values, count):
    return tl.sum(values) / count


@triton.jit
def normalize(x_ptr, out_ptr, stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_ptr + row * stride + columns, mask=inside, other=0.0)
    centred = x - mean_of(x, width)
    variance = mean_of(centred * centred, width)
    tl.store(out_ptr + row * stride + columns, centred / tl.sqrt(variance), mask=inside)


x = np.arange(-2.5, 21.5, dtype=np.float32).reshape(3, 8)[:, :6]
out = np.zeros((3, 6), np.float32)
normalize[(3,)](x, out, 8, 6, BLOCK=8)
print("variances", out.var(axis=1).round(3))
