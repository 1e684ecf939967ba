"""Results are the same bits on every instruction set and thread count, optimized or not."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import torch

import tilery
import tilery.language as tl
from tilery import _core
from tilery.language.extra import libdevice

PROGRAMS, SIDE = 12, 64


@tilery.jit
def arithmetic(x, y):
    return tl.where(x < y, tl.fma(x, y, x) - y * 3, tl.minimum(x / y, x % y) + tl.maximum(x, -y))


@tilery.jit
def transcendentals(x, y):
    x, y = x.to(tl.float32), y.to(tl.float32)
    bounded = tl.sin(x) * tl.cos(y) + tl.erf(x) + libdevice.tanh(y)
    return bounded + tl.exp(x) - tl.exp2(y) + tl.log(tl.abs(x)) * tl.log2(y * y) + tl.rsqrt(tl.abs(y)) + tl.floor(x)


@tilery.jit
def reductions(x, y):
    return tl.sum(x, 0)[None, :] + tl.sum(y, 1)[:, None] * tl.max(x, 1)[None, :] + tl.argmin(y, 0)[:, None]


@tilery.jit
def scans(x, y):
    return tl.cumsum(x, 1) + tl.cumsum(y, 0, reverse=True) + tl.cumprod(x, 1)


@tilery.jit
def products(x, y):
    return tl.dot(x, y.T) + tl.dot(y, x, input_precision="ieee")


@tilery.jit
def conversions(x, y):
    narrow = x.to(tl.float32).to(tl.float8e4nv).to(tl.float32) + y.to(tl.float32).to(tl.float8e5).to(tl.float32)
    return narrow + (x * 100).to(tl.int32) + tl.randn(7, (y * 1000).to(tl.int32))


@tilery.jit
def apply(x, y, out, FN: tl.constexpr, SIDE: tl.constexpr):
    at = (tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]) * SIDE + tl.arange(0, SIDE)[None, :]
    tl.store(out + at, FN(tl.load(x + at), tl.load(y + at)))


def awkward_inputs(dtype):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((2, PROGRAMS, SIDE, SIDE)).astype(dtype)
    # Any bits at all in two programs, NaNs with payloads included, and a few edge values in two more.
    noise = values[:, :2].view(np.uint8)
    noise[:] = rng.integers(0, 256, noise.shape)
    values[:, 2:4, :8, :8] = rng.choice([0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8], (2, 2, 8, 8))
    return values


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize(
    "fn", [arithmetic, transcendentals, reductions, scans, products, conversions], ids=lambda fn: fn.__name__
)
def test_same_bits_everywhere(fn, dtype):
    x, y = awkward_inputs(dtype)
    results = {}
    for isa, threads, optimize in itertools.product(_core.supported_isas(), (1, 5), (True, False)):
        out = np.zeros_like(x)
        with tilery.settings(isa=isa, threads=threads, optimize=optimize):
            apply[(PROGRAMS,)](x, y, out, fn, SIDE)
        results.setdefault(out.tobytes(), []).append((isa, threads, optimize))
    assert len(np.unique(out[4:].astype(np.float32))) > 500
    assert len(results) == 1, list(results.values())


def test_the_hosts_flush_to_zero_does_not_reach_a_kernel():
    @tilery.jit
    def halve(x):
        tl.store(x, tl.load(x) * 0.5)

    bits = np.array([8], np.uint32)
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormals")
    try:
        halve[(1,)](bits.view(np.float32))
        assert torch.tensor([8], dtype=torch.int32).view(torch.float32).mul(0.5).view(torch.int32).item() == 0
    finally:
        torch.set_flush_denormal(False)
    assert bits[0] == 4


def test_one_thread_runs_programs_in_ascending_order():
    @tilery.jit
    def take_ticket(counter, tickets):
        index = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
        tl.store(tickets + index, tl.atomic_add(counter, 1))

    tickets = np.zeros(5 * 3 * 7, np.int32)
    with tilery.settings(threads=1):
        take_ticket[(5, 3, 7)](np.zeros(1, np.int32), tickets)
    assert tickets.tolist() == list(range(tickets.size))
