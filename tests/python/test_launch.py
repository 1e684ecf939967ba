"""Binding, specialization, grids, options, invalidation and errors at launch."""

import collections
import math
import multiprocessing
import os
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery import knobs
from tilery.runtime.errors import DeviceAssertionError, OutOfBoundsError
from tilery.runtime.jit import mangle_type


@tilery.jit
def put(out, value):
    tl.store(out, value)


@tilery.jit
def fill(out, value, N: tl.constexpr = 4):
    tl.store(out + tl.program_id(0) * N + tl.arange(0, N), value)


def fresh(kernel, **options):
    return tilery.JITFunction(kernel.fn, **options)


def compiled(kernel):
    return len(kernel.device_caches[0][0])


Pair = collections.namedtuple("Pair", "first second")


@pytest.mark.parametrize(
    "value, expected",
    [
        (2**31 - 1, "i32"),
        (-(2**31), "i32"),
        (2**31, "i64"),
        (-(2**63), "i64"),
        (2**63, "u64"),
        (1, "constexpr"),
        (True, "u1"),
        (1.0, "fp32"),
        (None, "constexpr"),
        (np.int64(7), "i32"),
        (np.float16(2), "fp32"),
        (np.bool_(True), "u1"),
        (np.zeros(1, np.uint16), "*u16"),
        (Pair(1, (2.0, None)), Pair("constexpr", ("fp32", "constexpr"))),
    ],
)
def test_argument_types(value, expected):
    assert mangle_type(value, specialize=True) == expected


@pytest.mark.parametrize("value", [0, 1, -1, 2**31, -(2**31) - 1, 2**63 - 1, -(2**63), 2**64 - 1])
def test_integers_arrive_whole(value):
    out = np.zeros(1, np.uint64 if value >= 2**63 else np.int64)
    put[(1,)](out, value)
    assert out.item() == value


@pytest.mark.parametrize(
    "options, count", [({}, 3), ({"do_not_specialize": ["value"]}, 1), ({"do_not_specialize_on_alignment": [1]}, 2)]
)
def test_specializations(options, count):
    kernel, out = fresh(put, **options), np.zeros(1, np.int32)
    for value in (1, 2, 3, 16, 0, 32):
        kernel[(1,)](out, value)
        assert out.item() == value
    assert compiled(kernel) == count


def test_constants_that_python_holds_equal_are_kept_apart():
    @tilery.jit
    def kernel(out, C: tl.constexpr):
        tl.store(out, C[0])

    out = np.zeros(1, np.float32)
    for value in (0.0, -0.0, 0, False, 1, True, 1.0, math.nan, math.nan):
        kernel[(1,)](out, (value,))
        assert repr(out.item()) == repr(float(value))
    assert compiled(kernel) == 8


def test_a_mutated_list_is_a_new_constant():
    @tilery.jit
    def kernel(out, C: tl.constexpr):
        tl.store(out, C[0])

    out, values = np.zeros(1, np.int32), [3]
    kernel[(1,)](out, values)
    values[0] = 4
    kernel[(1,)](out, values)
    assert out.item() == 4


def test_annotations_fix_the_type():
    @tilery.jit
    def kernel(out, wide: tl.int64, exact: tl.float64, narrow: "tl.int8"):
        tl.store(out, wide << 40)
        tl.store(out + 1, exact)
        tl.store(out + 2, narrow)

    out = np.zeros(3)
    kernel[(1,)](out, 1, 0.1, -128)
    assert out.tolist() == [2**40, 0.1, -128]
    with pytest.raises(OverflowError, match="'narrow': 128 does not fit in int8"):
        kernel[(1,)](out, 1, 0.1, 128)
    with pytest.raises(TypeError, match="'wide'"):
        kernel[(1,)](out, 1.5, 0.1, 0)


def test_tuples_and_variadic_arguments():
    @tilery.jit
    def kernel(pair, *rest):
        total = pair.second[0] + pair.second[1]
        for i in tl.static_range(len(rest)):
            total += rest[i]
        tl.store(pair.first, total)

    out = np.zeros(1, np.int32)
    kernel[(1,)](Pair(out, (1, 20)), *range(2, 102))
    assert out.item() == 21 + sum(range(2, 102))


@pytest.mark.parametrize(
    "args, kwargs, error, message",
    [
        ((), {}, TypeError, "missing the required argument 'value'"),
        ((1, 4, 5), {}, TypeError, "takes 3 positional arguments but 4"),
        ((1,), {"value": 2}, TypeError, "multiple values for argument 'value'"),
        (([1],), {}, TypeError, "'value': list is not a run-time value"),
        (("text",), {}, TypeError, "'value': str is not .* tl.constexpr"),
        ((2**64,), {}, OverflowError, "'value'"),
        ((-(2**63) - 1,), {}, OverflowError, "'value'"),
        ((np.zeros(1, complex),), {}, TypeError, "'value': .*complex128"),
        ((np.zeros(1, ">f4"),), {}, TypeError, "'value': .*>f4"),
        ((1,), {"num_warp": 2}, KeyError, "num_warp .* did you mean num_warps"),
        ((1,), {"num_warps": 3}, ValueError, "num_warps must be a power of 2"),
        ((1,), {"num_stages": "2"}, TypeError, "num_stages must be an integer"),
        ((1,), {"num_ctas": 2, "arch": "sm80"}, ValueError, "num_ctas > 1 requires"),
    ],
)
def test_wrong_arguments_are_named(args, kwargs, error, message):
    out = np.zeros(4, np.int32)
    with pytest.raises(error, match=message) as caught:
        fill[(1,)](out, *args, **kwargs)
    assert not out.any()
    assert {frame.filename for frame in traceback.extract_tb(caught.tb)} == {__file__}


@pytest.mark.parametrize(
    "grid", [4, None, "4", (), (1, 1, 1, 1), (-1,), (2**31,), (2**70,), (1.0,), (None,), (2**31 - 1,) * 3, lambda _: 4]
)
def test_wrong_grids_are_named(grid):
    out = np.zeros(4, np.int32)
    with pytest.raises((TypeError, ValueError), match="fill: .*grid"):
        fill[grid](out, 7)
    assert not out.any()


@pytest.mark.parametrize("grid", [(2,), [2, 1], (np.int64(2), 1, 1), lambda named: (named["out"].size // named["N"],)])
def test_grids(grid):
    out = np.zeros(8, np.int32)
    fill[grid](out, 7)
    assert (out == 7).all()


@pytest.mark.parametrize("grid", [(0,), (1, 0), (5, 5, 0)])
def test_an_empty_grid_does_nothing(grid):
    out = np.zeros(4, np.int32)
    fill[grid](out, 7)
    assert not out.any()


LIMIT = tl.constexpr(5)


@tilery.jit
def helper():
    return 10


def test_a_changed_global_fails_the_next_launch(monkeypatch):
    @tilery.jit
    def kernel(out):
        tl.store(out, LIMIT)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out)
    monkeypatch.setitem(globals(), "LIMIT", tl.constexpr(5))
    kernel[(1,)](out)
    monkeypatch.setitem(globals(), "LIMIT", tl.constexpr(6))
    with pytest.raises(RuntimeError, match="global variable LIMIT has changed"):
        kernel[(1,)](out)


def test_a_changed_closure_variable_fails_the_next_launch():
    captured = tl.constexpr(1)

    @tilery.jit
    def kernel(out):
        tl.store(out, captured)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out)
    captured = tl.constexpr(2)
    with pytest.raises(RuntimeError, match="captured has changed"):
        kernel[(1,)](out)


def test_a_changed_callee_recompiles(monkeypatch):
    @tilery.jit
    def middle():
        return helper() + 1

    @tilery.jit
    def kernel(out):
        tl.store(out, middle())

    @tilery.jit
    def replacement():
        return 20

    out, results, keys = np.zeros(1, np.int32), [], set()
    for change in (
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "helper", replacement),
        lambda: replacement._unsafe_update_src(replacement.src.replace("20", "30")),
        lambda: kernel._unsafe_update_src(kernel.src.replace("middle()", "-middle()")),
    ):
        change()
        kernel[(1,)](out)
        results.append(out.item())
        keys.add(kernel.cache_key)
    assert results == [11, 21, 31, -31]
    assert len(keys) == 4


def test_functions_as_arguments():
    @tilery.jit
    def kernel(out, fn):
        tl.store(out, fn())

    out, edited = np.zeros(1, np.int32), fresh(helper)
    kernel[(1,)](out, edited)
    edited._unsafe_update_src(edited.src.replace("10", "12"))
    kernel[(1,)](out, edited)
    assert out.item() == 12


@tilery.jit
def read_at(source, offset):
    return tl.load(source + offset)


@tilery.jit
def copy_one(out, source, offset):
    tl.store(out, read_at(source, offset))


def test_a_fault_shows_its_line_and_its_callers():
    with pytest.raises(OutOfBoundsError) as caught:
        copy_one[(1,)](np.zeros(1), np.zeros(4), 4)
    lines = str(caught.value).partition("\nMask the lanes")[0].splitlines()
    assert f"{__file__}:{read_at.starting_line_number + 2}" in lines[-6]
    assert lines[-5].index("tl.load") == lines[-4].index("^")
    assert f"called from {__file__}:{copy_one.starting_line_number + 2}" in lines[-3]
    assert {frame.filename for frame in traceback.extract_tb(caught.tb)} == {__file__}


def test_lenient_reads_warn_and_yield_zeros(monkeypatch):
    out = np.ones(1)
    monkeypatch.setenv("TILERY_BOUNDS", "warn")
    with pytest.warns(RuntimeWarning, match="read_at") as warned:
        copy_one[(1,)](out, np.ones(4), 4)
    assert out.item() == 0
    assert [warning.filename for warning in warned] == [__file__]
    with tilery.settings(bounds="raise"), pytest.raises(OutOfBoundsError):
        copy_one[(1,)](out, np.ones(4), 4)


def test_debug_is_read_at_launch(monkeypatch):
    @tilery.jit
    def kernel(n):
        tl.device_assert(n < 3, "too large")

    kernel[(1,)](5)
    with pytest.raises(DeviceAssertionError, match="too large"):
        kernel[(1,)](5, debug=True)
    monkeypatch.setenv("TRITON_DEBUG", "1")
    with pytest.raises(DeviceAssertionError, match="too large"):
        kernel[(1,)](5)


def test_the_target_is_read_at_launch(monkeypatch):
    @tilery.jit
    def kernel(out):
        tl.store(out, tl.target_info.is_cuda() + 2 * tl.target_info.is_hip())

    def launch():
        out = np.zeros(1, np.int32)
        kernel[(1,)](out)
        return out.item(), *tilery.runtime.driver.active.get_current_target()

    assert launch()[0] == 0
    with tilery.settings(target="cpu"):
        assert launch() == (0, "cpu", 0, 32)
    monkeypatch.setenv("TILERY_TARGET", "sm_80")
    assert launch() == (1, "cuda", 80, 32)
    with tilery.settings(target="gfx942"):
        assert launch() == (2, "hip", "gfx942", 64)
    with pytest.raises(ValueError, match="between 0 and 65535"):
        kernel[(1, 65536)](np.zeros(1, np.int32))
    with pytest.raises(tilery.OutOfResources, match="threads"):
        kernel[(1,)](np.zeros(1, np.int32), num_warps=64)


@pytest.mark.parametrize("name, text", [("threads", "-1"), ("isa", "mmx"), ("bounds", "no"), ("target", "sm")])
def test_wrong_settings_are_named(name, text, monkeypatch):
    with pytest.raises(ValueError, match=f"{name}='{text}': expected"), tilery.settings(**{name: text}):
        pass
    monkeypatch.setenv(f"TILERY_{name.upper()}", text)
    with pytest.raises(ValueError, match=f"TILERY_{name.upper()}='{text}': expected"):
        put[(1,)](np.zeros(1), 2)


def test_knobs_follow_their_variables_until_assigned(monkeypatch):
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    with knobs.language.scope():
        knobs.language.fp32_default = "tf32x3"
        assert os.environ["TRITON_F32_DEFAULT"] == "tf32x3"
        assert put.warmup(np.zeros(1), 2, grid=(1,)).metadata.default_dot_input_precision == "tf32x3"
    assert put.warmup(np.zeros(1), 2, grid=(1,)).metadata.default_dot_input_precision == "ieee"


def test_prints_go_to_sys_stdout(capsys):
    @tilery.jit
    def kernel(n):
        tl.device_print("größe", n)

    kernel[(3,)](42)
    assert [line.endswith("42") and "größe" in line for line in capsys.readouterr().out.splitlines()] == [True] * 3


def test_hooks_surround_a_launch():
    kernel = fresh(put, launch_metadata=lambda grid, metadata, named: {"seen": (grid, named["value"])})
    out, events = np.zeros(1, np.int32), []
    kernel.add_pre_run_hook(lambda *args, **kwargs: events.append(args[1]))

    def hook(metadata):
        events.append((metadata.get()["name"], metadata.get()["seen"], out.item()))

    with knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = knobs.runtime.launch_exit_hook = hook
        kernel[(1,)](out, 9)
    kernel[(1,)](out, 8)
    assert events == [9, ("put", ((1,), 9), 0), ("put", ((1,), 9), 9), 8]


def fill_and_sum(value):
    out = np.zeros(1 << 16, np.int64)
    fill[(64,)](out, value, 1024)
    return int(out.sum())


def test_launches_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fill_and_sum, range(64))) == [value << 16 for value in range(64)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_launches_in_a_forked_child():
    with tilery.settings(threads=2):
        fill_and_sum(2)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(fill_and_sum, (3,)).get(timeout=20) == 3 << 16


@pytest.mark.parametrize("first_endless", [0, 3])
@pytest.mark.parametrize("threads", [1, 4])
def test_ctrl_c_stops_an_endless_kernel(threads, first_endless):
    @tilery.jit
    def kernel(flag, first_endless):
        while (tl.load(flag, volatile=True) == 0) & (tl.program_id(0) >= first_endless):
            pass

    flag = np.zeros(1, np.int32)
    kernel.warmup(flag, first_endless, grid=(1,))
    # A process that was started in the background ignores SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    give_up = threading.Timer(30, flag.fill, (1,))
    give_up.start()
    try:
        with pytest.raises(KeyboardInterrupt), tilery.settings(threads=threads):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            kernel[(4,)](flag, first_endless)
    finally:
        give_up.cancel()
        signal.signal(signal.SIGINT, previous)
    assert flag[0] == 0


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("faulty", [0, 3])
def test_a_fault_ends_the_programs_that_wait_for_it(threads, faulty):
    @tilery.jit
    def never_signals(flag, faulty):
        if tl.program_id(0) == faulty:
            tl.store(flag + 9, 1)
        while tl.load(flag) == 0:
            tl.debug_barrier()

    with tilery.settings(threads=threads), pytest.raises(IndexError, match=rf"store in program \({faulty}, 0, 0\)"):
        never_signals[(5,)](np.zeros(1, np.int32), faulty)


def test_a_fault_ends_endless_programs_above_it():
    @tilery.jit
    def endless(out, step):
        count = 1
        while (count != 0) & (tl.program_id(0) > 0):
            count += step
        tl.store(out + 9, count)

    with tilery.settings(threads=3), pytest.raises(IndexError, match=r"store in program \(0, 0, 0\)"):
        endless[(3,)](np.zeros(1, np.int32), 2)
