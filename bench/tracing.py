"""What a trace of a large launch costs, in processor time on one thread and in the size of its page."""

import sys
import time
from pathlib import Path

import numpy as np

import tilery

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("examples", "tests/python")]

from fused_attention import attention  # noqa: E402
from matmul import matmul  # noqa: E402
from traces import recordings  # noqa: E402
from vector_add import add  # noqa: E402


def seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def report(name, launch):
    launch()
    plain = seconds(launch)
    with tilery.trace() as trace:
        traced = seconds(launch)
    page = trace._html()
    (recording,) = recordings(page)
    ran = f"{recording.started:,} of {np.prod(recording.grid):,}"
    print(f"| {name} | {plain:.2f} s | {traced:.1f} s | {ran} | {len(page) / 2**20:.1f} MiB |")


generator = np.random.default_rng(0)
x, y, out = generator.random((3, 2**25), np.float32)
a, b, c = generator.random((3, 2048, 2048), np.float32)
q, k, v, o = generator.normal(size=(4, 8, 1000, 64)).astype(np.float16)
with tilery.settings(threads=1):
    report("Adding 2^25 floats", lambda: add[(2**15,)](x, y, out, 2**25, BLOCK=1024))
    report("Multiplying 2048 × 2048 matrices", lambda: matmul[(16, 16)](a, b, c, 2048, 2048, 2048, TILE=128))
    for target in ("cpu", "sm_90"):
        with tilery.settings(target=target):
            report(
                f"Attention on 8 × 1000 × 64, target `{target}`",
                lambda: attention[(8, 8)](q, k, v, o, 1000, 0.125, DIM=64, BLOCK=128),
            )
