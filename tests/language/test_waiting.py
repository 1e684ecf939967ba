"""Programs that share memory or wait for each other finish, with the right values, on any number of threads."""

import numpy as np
import pytest

import tilery
import tilery.language as tl


@pytest.fixture(autouse=True, params=[1, 2, 7])
def threads(request, backend):
    if request.param != 2 and not backend.is_reference:
        pytest.skip("threads are the interpreter's")
    with tilery.settings(threads=request.param):
        yield


def test_a_lock_orders_plain_accesses(backend):
    @tilery.jit
    def kernel(total, lock, PLAIN_RELEASE: tl.constexpr):
        at = total + tl.arange(0, 256)
        while tl.atomic_xchg(lock, 1) == 1:
            pass
        tl.store(at, tl.load(at) + 1)
        tl.debug_barrier()
        if PLAIN_RELEASE:
            tl.store(lock, 0)
        else:
            tl.atomic_xchg(lock, 0)

    programs = 100 if backend.name.startswith("sim") else 3000
    # On a GPU, a plain store releases nothing.
    for plain_release in (False, True) if backend.is_reference else (False,):
        total = np.zeros(256, np.int32)
        kernel[(programs,)](total, np.zeros(1, np.int32), plain_release)
        assert (total == programs).all()


@pytest.mark.parametrize("poll", ["atomic", "volatile", pytest.param("plain", marks=pytest.mark.reference), "counting"])
@pytest.mark.parametrize("direction", [1, -1], ids=["later", "earlier"])
def test_each_program_waits_for_its_neighbour(direction, poll):
    @tilery.jit
    def kernel(depths, DIRECTION: tl.constexpr, POLL: tl.constexpr):
        mine = depths + 1 + tl.program_id(0)
        depth = 0
        spins = 0
        while depth == 0:
            if POLL == "atomic":
                depth = tl.atomic_add(mine + DIRECTION, 0)
            else:
                depth = tl.load(mine + DIRECTION, volatile=POLL != "plain")
            spins += POLL == "counting"
        tl.atomic_xchg(mine, depth + 1 + (spins < 0))

    depths = np.array([1, *[0] * 40, 1], np.int32)
    kernel[(40,)](depths, direction, poll, num_warps=1)
    assert depths[1:-1][::-direction].tolist() == list(range(2, 42))


def test_a_tile_loaded_before_waiting_keeps_its_values():
    @tilery.jit
    def kernel(data, out, stage):
        lanes = tl.arange(0, 1024)
        turn = 1 - tl.program_id(0)
        before = tl.load(data + lanes)
        tl.atomic_add(stage, 1)
        while tl.atomic_add(stage, 0) < 2 + turn:
            pass
        tl.store(out + tl.program_id(0) * 1024 + lanes, before)
        tl.store(data + lanes, -1)
        tl.atomic_add(stage, 1)

    data, out = np.arange(1024, dtype=np.int32), np.zeros((2, 1024), np.int32)
    kernel[(2,)](data, out, np.zeros(1, np.int32))
    assert (out == np.arange(1024)).all()


def test_rows_and_lanes_of_atomics_lose_no_update(backend):
    @tilery.jit
    def kernel(total):
        lanes = tl.arange(0, 2048)
        tl.atomic_add(total + 3 + lanes, 1, sem="relaxed")
        tl.atomic_add(total + 3 + (lanes ^ 5), 2)
        tl.atomic_add(total + 3 + tl.program_id(0), 4)

    total = np.zeros(2051, np.int32)
    programs = 64 if backend.name.startswith("sim") else 2048
    kernel[(programs,)](total)
    assert (total[3:] == 3 * programs + 4 * (np.arange(2048) < programs)).all() and not total[:3].any()
