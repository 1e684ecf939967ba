"""Lesson 6: finding a bug, with the sanitizer and the debugger.

`row_max` gives the right answer for some rows and a wrong one for others, and raises nothing. The sanitizer follows
every lane, and names the line at fault. To look around where it finds that, open the debugger there:

    tilery run --post-mortem examples/find_a_bug.py

Try `p x`, `p x[~inside]` and `p tl.max(tl.where(inside, x, -float("inf")))`, and then `c`. A `breakpoint()` or a
`print(x)` in the kernel works too.
"""

import numpy as np

import tilery
import tilery.language as tl
from tilery.runtime.errors import SanitizerError


@tilery.jit
def row_max(x_ptr, out_ptr, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_ptr + row * width + columns, mask=inside)
    tl.store(out_ptr + row, tl.max(x))


@tilery.jit
def mended_row_max(x_ptr, out_ptr, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    # A lane that is masked off still takes part in the arithmetic, so it needs a value that cannot win.
    x = tl.load(x_ptr + row * width + columns, mask=inside, other=-float("inf"))
    tl.store(out_ptr + row, tl.max(x))


x = np.array([[3, 1, 4, 1, 5, 9], [-2, -7, -1, -8, -2, -8]], np.float32)
out = np.zeros(2, np.float32)

with tilery.settings(sanitize=False):
    row_max[(2,)](x, out, 6, BLOCK=8)
print(f"row_max gives {out}, and NumPy gives {x.max(axis=1)}\n")

# `tilery run --sanitize` does this for a whole script.
with tilery.settings(sanitize=True):
    try:
        row_max[(2,)](x, out, 6, BLOCK=8)
    except SanitizerError as report:
        print(report, end="\n\n")
    mended_row_max[(2,)](x, out, 6, BLOCK=8)

np.testing.assert_array_equal(out, x.max(axis=1))
print(f"mended_row_max gives {out}, and the sanitizer finds nothing")
