"""Lesson 3: two-dimensional tiles, and coalescing.

A GPU fetches memory in sectors of 32 bytes, for a whole warp of threads at once. If those threads want neighbouring
elements, every byte is used. If each wants one from a different row, most are thrown away.

    tilery trace --target sm_80 examples/transpose.py -o trace.html

Both launches give the same result, so compare their stores in the column "Coal.". The second reads along rows and
writes along rows. Choose "Threads" to see who holds what; the threads swap elements through shared memory in between.
"""

import numpy as np

import tilery
import tilery.language as tl


@tilery.jit
def by_rows(x_ptr, out_ptr, SIZE: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, SIZE)
    values = tl.load(x_ptr + row * SIZE + columns)
    tl.store(out_ptr + columns * SIZE + row, values)


@tilery.jit
def by_squares(x_ptr, out_ptr, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    # A column plus a row broadcasts to a square, as in NumPy.
    square = tl.load(x_ptr + rows[:, None] * SIZE + columns[None, :])
    tl.store(out_ptr + columns[:, None] * SIZE + rows[None, :], square.T)


size, block = 64, 32
x = np.arange(size * size, dtype=np.float32).reshape(size, size)
first, second = np.zeros_like(x), np.zeros_like(x)
by_rows[(size,)](x, first, SIZE=size)
by_squares[(size // block, size // block)](x, second, SIZE=size, BLOCK=block)

np.testing.assert_array_equal(first, x.T)
np.testing.assert_array_equal(second, x.T)
print(f"transposed {size} x {size} both ways")
