"""Lesson 7: flash attention. Causal attention in one kernel, checked against NumPy.

A program owns a block of queries and sweeps the keys. It keeps a running maximum and sum for the softmax,
so the full matrix of scores never exists. When the maximum rises, `decay` scales down what has been summed so far.

    tilery trace examples/fused_attention.py -o trace.html -- --small

Pick the last program and step through its loop. `scores` is whole until the sweep reaches the diagonal, where the
causal mask cuts it to a triangle, and no key beyond that is ever read.
"""

import argparse
import time

import numpy as np

import tilery
import tilery.language as tl


@tilery.jit
def attention(q, k, v, out, length, scale, DIM: tl.constexpr, BLOCK: tl.constexpr):
    head = tl.program_id(1) * length * DIM
    first = tl.program_id(0) * BLOCK
    rows = first + tl.arange(0, BLOCK)
    dims = tl.arange(0, DIM)
    at = head + rows[:, None] * DIM + dims[None, :]
    queries = tl.load(q + at, mask=rows[:, None] < length, other=0.0)

    peak = tl.full((BLOCK,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    acc = tl.zeros((BLOCK, DIM), tl.float32)
    for start in range(0, first + BLOCK, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        source = head + columns[:, None] * DIM + dims[None, :]
        keys = tl.load(k + source, mask=columns[:, None] < length, other=0.0)
        values = tl.load(v + source, mask=columns[:, None] < length, other=0.0)
        scores = tl.where(rows[:, None] >= columns[None, :], tl.dot(queries, keys.T) * scale, -float("inf"))

        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
        peak = new_peak
    tl.store(out + at, acc / total[:, None], mask=rows[:, None] < length)


def numpy_attention(q, k, v, scale):
    q, k, v = (x.astype(np.float32) for x in (q, k, v))
    scores = np.where(np.tri(q.shape[1], dtype=bool), q @ k.transpose(0, 2, 1) * scale, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def timed(job):
    start = time.perf_counter()
    result = job()
    return result, (time.perf_counter() - start) * 1e3


def main():
    parser = argparse.ArgumentParser(description="Causal attention in one kernel, checked against NumPy.")
    parser.add_argument("--small", action="store_true", help="use sizes that are easy to follow in a trace")
    heads, length, dim, block = (1, 56, 16, 16) if parser.parse_args().small else (8, 1000, 64, 128)
    q, k, v = np.random.default_rng(0).standard_normal((3, heads, length, dim)).astype(np.float16)
    out = np.empty_like(q)
    scale = dim**-0.5

    def launch():
        attention[(tilery.cdiv(length, block), heads)](q, k, v, out, length, scale, DIM=dim, BLOCK=block)

    _, first_ms = timed(launch)
    _, warm_ms = timed(launch)
    expected, numpy_ms = timed(lambda: numpy_attention(q, k, v, scale))
    np.testing.assert_allclose(out, expected, atol=2e-3, rtol=2e-3)
    print(f"causal attention on {heads} x {length} x {dim} float16 matches NumPy")
    print(f"largest error {np.abs(out - expected).max():.1e}")
    print(f"Tilery {warm_ms:.1f} ms ({first_ms:.1f} ms with compiling), NumPy {numpy_ms:.1f} ms")


if __name__ == "__main__":
    main()
