"""Lesson 5: programs that share a result.

Programs run in any order, and many at once. If two of them load a counter, add to it and store it, one addition can be
lost. An atomic does all three as one step. It is slow, so each program first counts its own tile.

    tilery trace examples/histogram.py -o trace.html

In the picture of the whole grid, each value is read by one program, and each bin is updated by all of them. Then
replace the atomic with a load and a store, and ask `tilery run --sanitize` what it thinks.
"""

import numpy as np

import tilery
import tilery.language as tl


@tilery.jit
def histogram(x_ptr, counts_ptr, n, BINS: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n, other=-1)
    bins = tl.arange(0, BINS)
    # A row for each bin, and a column for each value.
    matches = bins[:, None] == x[None, :]
    counts = tl.sum(matches.to(tl.int32), axis=1)
    tl.atomic_add(counts_ptr + bins, counts)


n, bins, block = 200, 8, 16
x = np.random.default_rng(0).binomial(bins - 1, 0.5, n).astype(np.int32)
counts = np.zeros(bins, np.int32)
histogram[(tilery.cdiv(n, block),)](x, counts, n, BINS=bins, BLOCK=block)

np.testing.assert_array_equal(counts, np.bincount(x, minlength=bins))
print("counts", counts)
