"""Grouped launch: the tensors are reached only through addresses stored as int64."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def grouped_double(src_table, dst_table, sizes_ptr, BLOCK: tl.constexpr):
    group = tl.program_id(0)
    src = tl.load(src_table + group).to(tl.pointer_type(tl.float32))
    dst = tl.load(dst_table + group).to(tl.pointer_type(tl.float32))
    i = tl.arange(0, BLOCK)
    live = i < tl.load(sizes_ptr + group)
    tl.store(dst + i, tl.load(src + i, mask=live) * 2, mask=live)


def addresses(tensors):
    return torch.tensor([t.data_ptr() for t in tensors], dtype=torch.int64, device=DEVICE)


sizes = [5, 64, 33]
sources = [torch.arange(n, dtype=torch.float32, device=DEVICE) for n in sizes]
results = [torch.zeros_like(s) for s in sources]
grouped_double[(3,)](addresses(sources), addresses(results), torch.tensor(sizes, device=DEVICE), BLOCK=64)
assert all(torch.equal(r, s * 2) for r, s in zip(results, sources, strict=True))
print("ok")
