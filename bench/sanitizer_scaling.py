"""How the sanitizer's time and memory grow with the grid, where every program meets the others at an atomic."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import tilery
import tilery.language as tl


@tilery.jit
def bump(counters, out):
    tl.atomic_add(counters, 1)


@tilery.jit
def tickets(counters, out):
    tl.store(out + tl.atomic_add(counters, 1), tl.program_id(0))


@tilery.jit
def last_one_sums(counters, out):
    tl.store(out + tl.program_id(0), 1)
    if tl.atomic_add(counters, 1) == tl.num_programs(0) - 1:
        for start in range(0, tl.num_programs(0), 1024):
            i = start + tl.arange(0, 1024)
            tl.atomic_add(counters + 1, tl.sum(tl.load(out + i, i < tl.num_programs(0), 0)))


@tilery.jit
def two_counters(counters, out):
    pid = tl.program_id(0)
    tl.store(out + pid, tl.atomic_add(counters + 1 + pid % 7, 1) + tl.atomic_add(counters, 1))


@tilery.jit
def one_lock(counters, out):
    while tl.atomic_cas(counters, 0, 1):
        pass
    tl.store(out, tl.load(out) + 1)
    tl.atomic_xchg(counters, 0)


def measure(name, programs):
    """Processor seconds, and the growth of the peak resident size in bytes."""
    kernel, counters, out = globals()[name], np.zeros(8, np.int32), np.full(programs, -1, np.int32)
    with tilery.settings(sanitize=True):
        kernel[(1,)](np.zeros_like(counters), out)
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        kernel[(programs,)](counters, out)
    return time.process_time() - start, 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)


if __name__ == "__main__":
    print(f"{'kernel':16}{'programs':>10}{'seconds':>10}{'us each':>10}{'bytes each':>12}")
    for name in ("bump", "tickets", "last_one_sums", "two_counters", "one_lock"):
        for programs in (10**4, 10**5, 10**6):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                seconds, grown = process.submit(measure, name, programs).result()
            print(f"{name:16}{programs:10}{seconds:10.3f}{seconds / programs * 1e6:10.2f}{grown / programs:12.1f}")
