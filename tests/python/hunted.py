"""A script for real debuggers to work on. Its argument, "stop" or "fault", gives its kernel a breakpoint() or a bug."""

import sys

import numpy as np
import triton
import triton.language as tl


@triton.jit
def scale(v, factor):
    v = v * factor  # scale:first
    return v  # scale:last


@triton.jit
def kernel(x_ptr, out_ptr, n, STOPS: tl.constexpr, BLOCK: tl.constexpr):
    pid = tl.program_id(0)  # kernel:first
    offsets = pid * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n)  # kernel:load
    if STOPS and pid == 1:
        shifted = x + 0.5  # noqa: F841
        breakpoint()
    for i in range(2):  # kernel:loop
        x = scale(x, i + 2)  # kernel:call
    tl.store(out_ptr + offsets, x, mask=offsets < n)  # kernel:store


def main(mode):
    x = np.arange(14, dtype=np.float32)
    out = np.zeros_like(x)
    kernel[(4,)](x, out, 16 if mode == "fault" else 14, mode == "stop", BLOCK=4)  # main:launch
    print("total", out.sum())  # main:print


if __name__ == "__main__":
    main(sys.argv[-1])
