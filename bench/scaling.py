"""How the interpreter scales: with threads, beside PyTorch, and with the size of the grid."""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

import tilery

tilery.alias_triton()

import kernels  # noqa: E402

Job = Callable[[], object]


def seconds(job: Job, span: float = 0.5, least: int = 3) -> float:
    job()
    times: list[float] = []
    deadline = time.perf_counter() + span
    while len(times) < least or time.perf_counter() < deadline:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def matmul(m: int = 4096, n: int = 2048, k: int = 2048) -> tuple[Job, Job]:
    a, b, c = torch.randn(m, k), torch.randn(k, n), torch.empty(m, n)
    ha, hb, hc = a.half(), b.half(), c.half()
    launch = kernels.matmul[(m // 128 * (n // 256),)]
    return lambda: launch(ha, hb, hc, m, n, k, BM=128, BN=256, BK=64), lambda: torch.mm(a, b, out=c)


def attention(heads: int = 16, length: int = 2048, d: int = 128) -> tuple[Job, Job]:
    q, k, v = torch.randn(3, 1, heads, length, d)
    halves = q.half(), k.half(), v.half(), torch.empty_like(q).half()
    launch = kernels.causal_attention[(length // 128, heads)]
    return (
        lambda: launch(*halves, length, d**-0.5, D=d, BM=128, BN=128),
        lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    )


def softmax(rows: int = 8192, cols: int = 4000) -> tuple[Job, Job]:
    x, out = torch.randn(rows, cols), torch.zeros(rows, cols)
    return lambda: kernels.softmax[(rows,)](x, out, cols, BLOCK=4096), lambda: torch.softmax(x, 1, out=out)


def times_on(threads: int, *jobs: Job) -> list[float]:
    torch.set_num_threads(threads)
    with tilery.settings(threads=threads):
        return [seconds(job, 0.1, least=1) for job in jobs]


def by_threads(threads: int) -> None:
    """The four times are taken in turn, five times over, so that other load on the host falls on all alike."""
    print(f"{'ms':12}{'tilery 1':>10}{threads:>10}{'pytorch 1':>11}{threads:>10}{'speed-ups':>14}{'ratio':>7}")
    for make in matmul, attention, softmax:
        ours, theirs = make()
        rounds = [[times_on(count, ours, theirs) for count in (1, threads)] for _ in range(5)]
        mine, eager = 1e3 * np.median(rounds, axis=0).T
        gain, eager_gain = mine[0] / mine[1], eager[0] / eager[1]
        print(
            f"{make.__name__:12}{mine[0]:10.1f}{mine[1]:10.1f}{eager[0]:11.1f}{eager[1]:10.1f}"
            f"{gain:7.1f}{eager_gain:7.1f}{gain / eager_gain:7.2f}"
        )


def peak_kib() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def by_grid() -> None:
    """The smaller softmax already exceeds the caches, so that only the grid differs."""
    print(f"{'':12}{'ms':>10}{'at 10x':>10}{'ratio':>7}{'peak memory grows by':>22}")
    for make, extent in (matmul, 256), (attention, 2), (softmax, 2048):
        small, large = make(extent)[0], make(10 * extent)[0]
        short = seconds(small)
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
        before = peak_kib()
        for _ in range(2):
            large()
        growth, long = peak_kib() - before, seconds(large)
        print(f"{make.__name__:12}{short * 1e3:10.1f}{long * 1e3:10.1f}{long / short:7.1f}{growth:18} KiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["threads", "grid"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    if args.what == "threads":
        by_threads(args.threads)
    else:
        by_grid()
