"""Lesson 1: programs, tiles and masks.

A launch runs a grid of programs. They all run the same function, and tell themselves apart by their id. Each works on
a tile: a small array whose length is a power of two, fixed when the kernel is compiled.

    tilery trace examples/vector_add.py -o trace.html

Pick program 3 and step to a load. The arrays end in the middle of its tile, and the mask turns the rest off.
Then try it with `mask=inside` left out of the store: the trace opens at the fault.
"""

import numpy as np

import tilery
import tilery.language as tl


@tilery.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    first = tl.program_id(0) * BLOCK
    offsets = first + tl.arange(0, BLOCK)
    inside = offsets < n
    # An array arrives as a pointer to its first element.
    x = tl.load(x_ptr + offsets, mask=inside)
    y = tl.load(y_ptr + offsets, mask=inside)
    tl.store(out_ptr + offsets, x + y, mask=inside)


n, block = 110, 32
x = np.arange(n, dtype=np.float32)
y = np.full(n, 0.5, np.float32)
out = np.zeros(n, np.float32)
add[(tilery.cdiv(n, block),)](x, y, out, n, BLOCK=block)

np.testing.assert_array_equal(out, x + y)
print(f"{tilery.cdiv(n, block)} programs added {n} numbers")
