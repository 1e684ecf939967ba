"""Lesson 4: loops, `tl.dot` and arithmetic intensity.

A program owns one tile of the product. It walks along a strip of each input, and adds up the products of their tiles.
A tile of twice the side loads twice the bytes at each turn, but does four times the arithmetic with them.

    tilery trace examples/matmul.py -o trace.html

Compare "FLOPs per byte" in the two launches. Click `acc` under "Variables" and watch it grow as you step, and point at
an input's picture of the whole grid to see how many programs read each element.
"""

import numpy as np

import tilery
import tilery.language as tl


@tilery.jit
def matmul(a_ptr, b_ptr, c_ptr, M, N, K, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    cols = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    acc = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, 16):
        k = start + tl.arange(0, 16)
        a_inside = (rows < M) & (k[None, :] < K)
        b_inside = (k[:, None] < K) & (cols < N)
        # Padding with zeros adds nothing to the sums.
        a = tl.load(a_ptr + rows * K + k[None, :], a_inside, 0.0)
        b = tl.load(b_ptr + k[:, None] * N + cols, b_inside, 0.0)
        acc += tl.dot(a, b)
    c_inside = (rows < M) & (cols < N)
    tl.store(c_ptr + rows * N + cols, acc, c_inside)


M, N, K = 56, 64, 64
generator = np.random.default_rng(0)
a = generator.normal(size=(M, K)).astype(np.float16)
b = generator.normal(size=(K, N)).astype(np.float16)
for tile in (16, 32):
    c = np.zeros((M, N), np.float32)
    matmul[(tilery.cdiv(M, tile), tilery.cdiv(N, tile))](a, b, c, M, N, K, TILE=tile)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=1e-4)
    print(f"tiles of {tile} x {tile} match NumPy")
