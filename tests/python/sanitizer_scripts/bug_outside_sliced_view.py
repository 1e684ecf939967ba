"""Row sums of the key columns sliced out of a fused QKV projection."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def row_sums(x_ptr, out_ptr, COLS: tl.constexpr):
    row = tl.program_id(0)
    x = tl.load(x_ptr + row * COLS + tl.arange(0, COLS))  # BUG: out-of-view-load
    tl.store(out_ptr + row, tl.sum(x))


qkv = torch.arange(6 * 48, dtype=torch.float32, device=DEVICE).view(6, 48)
k = qkv[:, 16:32]
out = torch.zeros(6, device=DEVICE)
row_sums[(6,)](k, out, COLS=16)
print("matches reference:", torch.equal(out, k.sum(1)))
