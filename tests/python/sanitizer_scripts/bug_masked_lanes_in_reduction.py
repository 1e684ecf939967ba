"""Mean of each row, with rows shorter than the block."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def row_mean(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    total = tl.sum(tl.load(x_ptr + row * cols + c, mask=c < cols))  # BUG: undefined-lanes
    tl.store(out_ptr + row, total / cols)


x = torch.arange(4 * 20, dtype=torch.float32, device=DEVICE).view(4, 20)
out = torch.zeros(4, device=DEVICE)
row_mean[(4,)](x, out, 20, BLOCK=32)
print("matches reference:", torch.allclose(out, x.mean(1)))
