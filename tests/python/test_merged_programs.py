"""The interpreter runs several programs of a flat kernel as one. Nothing but the time may show it."""

import numpy as np
import pytest
from shortcuts import assert_same_as_dense

import tilery
import tilery.language as tl

COUNT = 50_000


@tilery.jit
def index(FORM: tl.constexpr, BLOCK: tl.constexpr):
    pid, lane = tl.program_id(0), tl.arange(0, BLOCK)
    if FORM == "flat":
        return pid * BLOCK + lane
    elif FORM == "wide":
        return lane + pid.to(tl.int64) * BLOCK
    elif FORM == "scaled":
        return pid * (2 * BLOCK) + 1 + lane * 2
    elif FORM == "shifted":
        return tl.arange(3, BLOCK + 3) + BLOCK * pid
    elif FORM == "gapped":
        return pid * (BLOCK + 1) + lane
    elif FORM == "interleaved":
        return pid + lane * tl.num_programs(0)
    else:
        return pid * BLOCK + (BLOCK - 1 - lane)


@pytest.mark.parametrize("block", [2, 128, 2048])
@pytest.mark.parametrize("form", ["flat", "wide", "scaled", "shifted", "gapped", "interleaved", "reversed"])
@pytest.mark.parametrize("extra", ["none", "pid", "lane", "programs", "random", "sum"])
def test_results_are_those_of_single_programs(form, extra, block):
    @tilery.jit
    def update(x, n, FORM: tl.constexpr, EXTRA: tl.constexpr, BLOCK: tl.constexpr):
        i = index(FORM, BLOCK)
        value = tl.load(x + i, i < n, 0) * 3 + i
        if EXTRA == "pid":
            value += tl.program_id(0) * 7
        elif EXTRA == "lane":
            value += tl.arange(0, BLOCK)
        elif EXTRA == "programs":
            value += tl.num_programs(0)
        elif EXTRA == "random":
            value += tl.randint(5, i)
        elif EXTRA == "sum":
            value += tl.sum(value)
        tl.store(x + i, value, i < n)

    grid = (tilery.cdiv(COUNT, block),)
    x = np.arange(COUNT, dtype=np.int32)
    assert_same_as_dense(lambda x: update[grid](x, COUNT, form, extra, block), x, threads=2)


@tilery.jit
def copy_unmasked(x, out, BLOCK: tl.constexpr):
    x += tl.program_id(0) * BLOCK
    lane = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0) * BLOCK + lane, tl.load(x + lane))


@pytest.mark.parametrize("programs", [1, 256, 257, 258, 288, 289, 700])
@pytest.mark.parametrize("threads", [1, 3])
def test_every_program_runs_and_no_other(programs, threads):
    x, out = np.arange(1, 100_000, dtype=np.float32), np.zeros(99_999, np.float32)
    with tilery.settings(threads=threads):
        copy_unmasked[(programs,)](x, out, 128)
    np.testing.assert_array_equal(out, np.where(x <= programs * 128, x, 0))


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_a_fault_names_the_lowest_program_and_its_lane(threads):
    message = r"load in program \(78, 0, 0\), lane \[16\]: offset 10000 of argument 'x'"
    with tilery.settings(threads=threads), pytest.raises(IndexError, match=message):
        copy_unmasked[(700,)](np.zeros(10_000, np.float32), np.zeros(100_000, np.float32), 128)


def test_atomics_keep_their_order_on_one_thread():
    @tilery.jit
    def tally(bins, values, sums, seen, TWICE: tl.constexpr):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.atomic_add(sums + tl.load(bins + i), tl.load(values + i))
        if TWICE:
            tl.store(seen + i, tl.atomic_add(sums + tl.load(bins + i), 0.1))

    rng = np.random.default_rng(0)
    arrays = rng.integers(0, 9, 64_000), *rng.standard_normal((3, 64_000), np.float32)
    for twice in False, True:
        assert_same_as_dense(lambda *copies, twice=twice: tally[(1000,)](*copies, twice), *arrays)


@pytest.mark.parametrize("aliased", [False, True])
@pytest.mark.parametrize("form", ["flat", "reversed"])
def test_on_one_thread_a_program_sees_what_the_last_one_stored(form, aliased):
    @tilery.jit
    def chain(x, alias, FORM: tl.constexpr, ALIASED: tl.constexpr):
        i = index(FORM, 16)
        tl.store(alias + i if ALIASED else x + 16 + i, tl.load(x + i) + 1)

    x = np.zeros((COUNT + 1, 16), np.int32)
    with tilery.settings(threads=1):
        chain[(COUNT,)](x, x[1:], form, aliased)
    np.testing.assert_array_equal(x[:, 3], np.arange(COUNT + 1))
