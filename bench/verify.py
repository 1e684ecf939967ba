#!/usr/bin/env python3
"""Verify the twelve workloads, and show how much of each is decided.

    tilery run bench/verify.py cuda [names]                    at the GPU's sizes
    tilery run --simulate sm_90 bench/verify.py cpu [names]    on the simulator

A wrong element, or 1% of a launch undecided, fails the run.
"""

import sys
import time

import kernels
import torch

from tilery.conformance import verify

device, *names = sys.argv[1:]
passed = True
print(f"{'workload':20}{'elements':>14}{'undecided':>12}{'widest bound / RMS':>20}{'seconds':>9}")
for name in names or [name.removeprefix("make_") for name in vars(kernels) if name.startswith("make_")]:
    torch.manual_seed(0)
    work = getattr(kernels, f"make_{name}")(device)
    start = time.perf_counter()
    (verdict,) = verify(work.launch)
    seconds, widest = time.perf_counter() - start, max(output.widest / output.rms for output in verdict.outputs)
    print(f"{name:20}{verdict.elements:14,}{verdict.undecided:12,}{widest:20.1e}{seconds:9.1f}", flush=True)
    passed &= verdict.undecided < 0.01 * verdict.elements
sys.exit(not passed)
