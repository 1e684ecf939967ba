"""Accumulate rows into two groups, each with its own lock. Never finishes, on a GPU either."""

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
    while tl.atomic_cas(locks_ptr, 0, 1) == 1:  # BUG: deadlock
        pass
    tl.store(acc_ptr + group * D + i, tl.load(acc_ptr + group * D + i) + x)
    tl.debug_barrier()
    tl.atomic_xchg(locks_ptr + group, 0)


x = torch.ones(6, 128, device=DEVICE)
acc = torch.zeros(2, 128, device=DEVICE)
locks = torch.zeros(2, dtype=torch.int32, device=DEVICE)
grouped_sum[(6,)](x, acc, locks, GROUPS=2, D=128)
print("matches reference:", bool((acc == 3).all()))
