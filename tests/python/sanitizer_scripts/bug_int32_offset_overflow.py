"""Nearest-neighbour resampling of one second of audio from 48 kHz to 96 kHz."""

import os

import torch

import tilery
import tilery.language as tl

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@tilery.jit
def resample(src_ptr, dst_ptr, src_len, dst_len, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = i < dst_len
    sample = tl.load(src_ptr + i * src_len // dst_len, mask=live)  # BUG: int32-overflow
    tl.store(dst_ptr + i, sample, mask=live)


src = torch.arange(48000, dtype=torch.float32, device=DEVICE)
dst = torch.zeros(96000, device=DEVICE)
resample[(tilery.cdiv(96000, 2048),)](src, dst, 48000, 96000, BLOCK=2048)
print("matches reference:", torch.equal(dst, src.repeat_interleave(2)))
