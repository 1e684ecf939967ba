"""Plain loads and stores of shared accumulators, ordered by one spin lock per group."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def grouped_sum(x_ptr, acc_ptr, locks_ptr, GROUPS: tl.constexpr, D: tl.constexpr):
    row = tl.program_id(0)
    group = row % GROUPS
    i = tl.arange(0, D)
    x = tl.load(x_ptr + row * D + i)
    while tl.atomic_cas(locks_ptr + group, 0, 1) == 1:
        pass
    tl.store(acc_ptr + group * D + i, tl.load(acc_ptr + group * D + i) + x)
    tl.debug_barrier()
    tl.atomic_xchg(locks_ptr + group, 0)


x = (torch.arange(12 * 128, device=DEVICE) % 9).float().view(12, 128)
acc = torch.zeros(3, 128, device=DEVICE)
locks = torch.zeros(3, dtype=torch.int32, device=DEVICE)
grouped_sum[(12,)](x, acc, locks, GROUPS=3, D=128)
assert torch.equal(acc, x.view(4, 3, 128).sum(0))
print("ok")
