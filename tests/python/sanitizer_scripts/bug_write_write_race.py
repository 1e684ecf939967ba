"""Per-head maxima over a two-dimensional grid of batches and heads."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def head_max(x_ptr, out_ptr, heads, D: tl.constexpr):
    batch = tl.program_id(0)
    head = tl.program_id(1)
    x = tl.load(x_ptr + (batch * heads + head) * D + tl.arange(0, D))
    tl.store(out_ptr + batch + head, tl.max(x))  # BUG: write-write-race


x = torch.arange(3 * 4 * 16, dtype=torch.float32, device=DEVICE).view(3, 4, 16)
out = torch.zeros(3, 4, device=DEVICE)
head_max[(3, 4)](x, out, 4, D=16)
print("matches reference:", torch.equal(out, x.amax(2)))
