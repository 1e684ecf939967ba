"""Scale a vector whose length is not a multiple of the block."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def scale(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i)  # BUG: out-of-bounds-load
    tl.store(out_ptr + i, x * 2, mask=i < n)


n = 250
x = torch.arange(n, dtype=torch.float32, device=DEVICE)
out = torch.zeros_like(x)
scale[(tilery.cdiv(n, 64),)](x, out, n, BLOCK=64)
print("matches reference:", torch.equal(out, x * 2))
