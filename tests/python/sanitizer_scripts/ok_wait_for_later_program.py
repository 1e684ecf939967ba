"""Stream-K style fix-up in a cooperative launch: program 0 waits for the others' partial results."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def gather_partials(x_ptr, partial_ptr, ready_ptr, out_ptr, PROGRAMS: tl.constexpr, D: tl.constexpr):
    pid = tl.program_id(0)
    i = tl.arange(0, D)
    acc = tl.load(x_ptr + pid * D + i) * 2
    if pid == 0:
        for peer in tl.static_range(1, PROGRAMS):
            while tl.atomic_cas(ready_ptr + peer, 1, 1) != 1:
                pass
            acc += tl.load(partial_ptr + peer * D + i)
        tl.store(out_ptr + i, acc)
    else:
        tl.store(partial_ptr + pid * D + i, acc)
        tl.debug_barrier()
        tl.atomic_xchg(ready_ptr + pid, 1)


x = torch.arange(4 * 128, dtype=torch.float32, device=DEVICE).view(4, 128)
partial, out = torch.zeros_like(x), torch.zeros(128, device=DEVICE)
ready = torch.zeros(4, dtype=torch.int32, device=DEVICE)
gather_partials[(4,)](x, partial, ready, out, PROGRAMS=4, D=128, launch_cooperative_grid=True)
assert torch.equal(out, x.sum(0) * 2)
print("ok")
