"""Undefined lanes pass through arithmetic, a division included, and are then discarded."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def softmax_and_ratio(x_ptr, count_ptr, prob_ptr, ratio_ptr, cols, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + c
    live = c < cols
    x = tl.load(x_ptr + at, mask=live) * 0.5
    top = tl.max(tl.where(live, x, float("-inf")))
    e = tl.exp(x - top)
    tl.store(prob_ptr + at, e / tl.sum(tl.where(live, e, 0.0)), mask=live)
    count = tl.load(count_ptr + at, mask=live)
    tl.store(ratio_ptr + at, x / count, mask=live)


x = -torch.arange(3 * 20, dtype=torch.float32, device=DEVICE).view(3, 20) / 8
count = torch.full_like(x, 4)
prob, ratio = torch.zeros_like(x), torch.zeros_like(x)
softmax_and_ratio[(3,)](x, count, prob, ratio, 20, BLOCK=32)
torch.testing.assert_close(prob, (x * 0.5).softmax(1))
torch.testing.assert_close(ratio, x / 8)
print("ok")
