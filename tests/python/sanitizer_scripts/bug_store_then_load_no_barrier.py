"""Swap the halves of each scaled row by way of a scratch buffer."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def swap_halves(x_ptr, scratch_ptr, out_ptr, D: tl.constexpr):
    base = tl.program_id(0) * D
    i = tl.arange(0, D)
    tl.store(scratch_ptr + base + i, tl.load(x_ptr + base + i) * 3)
    swapped = tl.load(scratch_ptr + base + (i + D // 2) % D)  # BUG: missing-barrier
    tl.store(out_ptr + base + i, swapped)


x = torch.arange(2 * 1024, dtype=torch.float32, device=DEVICE).view(2, 1024)
scratch, out = torch.zeros_like(x), torch.zeros_like(x)
swap_halves[(2,)](x, scratch, out, D=1024)
print("matches reference:", torch.equal(out, (x * 3).roll(512, 1)))
