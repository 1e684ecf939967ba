"""Lesson 2: reductions, and why kernels are fused.

NumPy would make five passes over memory for a softmax. Here a program loads a row once, does all of the arithmetic on
its tile, and stores it once.

    tilery trace examples/softmax.py -o trace.html

Only two lines move any bytes. Step through and watch the lanes of padding: they load as -inf, so they lose the
maximum, and their exponentials add 0 to the sum. What would go wrong with `other=0.0`?
"""

import numpy as np

import tilery
import tilery.language as tl


@tilery.jit
def softmax(x_ptr, out_ptr, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    at = row * width + columns
    x = tl.load(x_ptr + at, mask=inside, other=-float("inf"))
    # Taking off the maximum keeps exp from overflowing.
    weights = tl.exp(x - tl.max(x))
    tl.store(out_ptr + at, weights / tl.sum(weights), mask=inside)


rows, width = 8, 27
x = np.random.default_rng(0).normal(size=(rows, width)).astype(np.float32)
out = np.zeros_like(x)
softmax[(rows,)](x, out, width, BLOCK=tilery.next_power_of_2(width))

np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)
print(f"each of {rows} rows sums to {out.sum(axis=1).mean():.3f}")
