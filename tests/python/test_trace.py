"""What a trace records, against NumPy and against counts made by hand."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from snippets import kernel
from traces import LANES, MASKED, OFFSETS, READ, STRAY, WRITTEN, record, recordings

import tilery
import tilery.language as tl
from tilery import _trace
from tilery._trace import _recording
from tilery.runtime.errors import DeviceAssertionError, OutOfBoundsError
from tilery.tools.tensor_descriptor import TensorDescriptor


@tilery.jit
def double(x_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + at, at < n, other=7)
    tl.store(x_ptr + at, x + x, at < n)


@tilery.jit
def copy(x_ptr, out_ptr, rows, columns, row_stride, column_stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    j = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    x = tl.load(x_ptr + i * row_stride + j * column_stride, (i < rows) & (j < columns))
    tl.store(out_ptr + i * columns + j, x, (i < rows) & (j < columns))


@tilery.jit
def square(x):
    y = x * x
    return y


@tilery.jit
def mixed(x_ptr, out_ptr, turns):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    x = tl.load(x_ptr + at)
    acc = tl.zeros((16, 16), tl.float32)
    for _ in range(turns):
        acc = tl.dot(x, x, acc, input_precision="ieee")
    if turns > 1:
        acc = square(acc)
    total = tl.sum(
        acc,
        axis=1,
    )
    tl.atomic_add(out_ptr + tl.arange(0, 16), total, tl.arange(0, 16) < 10)


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.float16, ml_dtypes.bfloat16, np.float64])
def test_values_are_those_before_the_launch_which_runs_once(dtype):
    before = np.random.default_rng(0).integers(0, 60, 20).astype(dtype)
    if dtype == np.uint32:
        before[16] = 2**30 + 5
    x = before.copy()
    recording = record(double[(3,)], x, 20, BLOCK=8)
    np.testing.assert_array_equal(x, before + before)
    assert recording.seen("at", 2)[0].tolist() == list(range(16, 24))
    assert recording.seen("x", 2)[0].tolist() == [*before[16:].tolist(), 7, 7, 7, 7]
    assert recording.seen("x + x", 2)[0][:4].tolist() == x[16:].tolist()
    assert recording.seen("x + x", 2, OFFSETS)[0].tolist() == list(range(16, 24))
    assert recording.seen("x + x", 2, LANES)[0].tolist() == [WRITTEN] * 4 + [MASKED] * 4


def test_a_vector_is_charted_for_a_program_and_for_the_grid():
    recording = record(double[(3,)], whole_numbers(20), 20, BLOCK=8)
    both = READ | WRITTEN
    assert recording.chart("x_ptr").ravel()[:26].tolist() == [both] * 20 + [MASKED] * 4 + [0] * 2
    assert recording.chart("x_ptr", 1).ravel()[:20].tolist() == [0] * 8 + [both] * 8 + [0] * 4
    assert recording.chart("x_ptr", field="owners").ravel()[:20].tolist() == [0] * 8 + [1] * 8 + [2] * 4


@pytest.mark.parametrize("view", [np.s_[:6, :7], np.s_[1:7, 2:16:2], np.s_[6:0:-1, 3:10], "transposed"])
def test_a_view_is_charted_by_its_own_indices(view):
    x = whole_numbers(7, 6).T if view == "transposed" else whole_numbers(8, 16)[view]
    out = np.zeros((6, 7), np.float32)
    recording = record(copy[(2, 2)], x, out, 6, 7, x.strides[0] // 4, x.strides[1] // 4, BLOCK=4)
    for number, (row, column) in enumerate([(0, 0), (4, 0), (0, 4), (4, 4)]):
        expected = np.zeros((6, 7), bool)
        expected[row : row + 4, column : column + 4] = True
        np.testing.assert_array_equal(recording.chart("x_ptr", number)[:6] & READ != 0, expected)
        np.testing.assert_array_equal(recording.chart("out_ptr", number)[:6] & WRITTEN != 0, expected)
    assert (recording.chart("x_ptr", field="sharers")[:6] == 1).all()


def test_steps_follow_loops_branches_and_calls_and_each_line_has_its_cost():
    x = whole_numbers(16, 16)
    recording = record(mixed[(2,)], x, np.zeros(16, np.float32), 2)
    loop, dot = "for _ in range(turns):", 'acc = tl.dot(x, x, acc, input_precision="ieee")'
    atomic = "tl.atomic_add(out_ptr + tl.arange(0, 16), total, tl.arange(0, 16) < 10)"
    assert recording.lines()[4:] == [
        *(loop, dot, loop, dot, loop, "if turns > 1:"),
        *("def square(x):", "y = x * x", "acc = square(acc)", "total = tl.sum(", atomic),
    ]
    np.testing.assert_array_equal(recording.seen("total")[0], ((2 * x @ x) ** 2).sum(axis=1))
    own = {
        "x = tl.load(x_ptr + at)": (1024, 0, 0),
        dot: (0, 0, 2 * 2 * 16**3),
        "y = x * x": (0, 0, 256),
        "total = tl.sum(": (0, 0, 16 * 15),
        atomic: (40, 40, 10),
    }
    assert recording.costs(1) == own
    assert recording.costs() == {line: tuple(2 * figure for figure in cost) for line, cost in own.items()}


def test_each_subexpression_has_the_value_that_its_text_has():
    text = "W * 2 * i - n + (i + 1) * 3 - tl.sum(i).to(tl.int64) + tl.where(i < 2, -i, i).reshape(2, 2).reshape(4)"
    body = f"i = tl.arange(0, 4)\nfor _ in tl.static_range(2):\n  tl.store(out + i + 5 - n, {text})"
    recording = record(kernel(body, W=tl.constexpr(7))[(1,)], np.zeros(4, np.int64), 5)
    labels = {site["label"] for site in recording.sites.values()}
    assert {"W * 2 * i", "W * 2 * i - n", "tl.sum(i)", "tl.where(i < 2, -i, i)", "out + i + 5 - n", text} < labels
    for label in labels:
        plain = label.replace(".to(tl.int64)", "")
        expected = np.ravel(eval(plain, {"tl": np, "i": np.arange(4), "n": 5, "W": 7, "out": 0})).tolist()
        assert {tuple(tile) for tile in recording.seen(label)} == {tuple(expected)}, label


def test_an_unrolled_loop_has_a_step_for_each_turn():
    body = "x = n\nfor i in tl.static_range(3):\n  x = x * 2 + i\nfor i in tl.static_range(2):\n  tl.store(out + i, x)"
    recording = record(kernel(body)[(1,)], np.zeros(2, np.int32), 1)
    assert recording.lines()[2:] == ["x = x * 2 + i"] * 3 + ["tl.store(out + i, x)"] * 2
    assert [int(tile[0]) for tile in recording.seen("x")] == [1, 2, 5, 12, 12, 12]


def test_descriptors_and_pointers_in_memory_are_charted_and_the_arrays_change_once():
    @tilery.jit
    def add_block(source, table):
        block = source.load([4, 0])
        target = tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, 4)
        tl.store(target, tl.load(target) + tl.sum(block, axis=0))

    x, target = whole_numbers(6, 8), np.zeros(8, np.float32)
    recording = record(add_block[(1,)], TensorDescriptor.from_tensor(x, [4, 4]), np.array([target.ctypes.data]))
    assert target.tolist() == [*x[4:, :4].sum(axis=0), 0, 0, 0, 0]
    assert recording.chart("source")[3:8, 3:5].tolist() == [[0, 0], [READ, 0], [READ, 0], [MASKED, 0], [MASKED, 0]]
    assert recording.chart("indirect 1").ravel()[:32].tolist() == [READ | WRITTEN] * 16 + [0] * 16


def test_a_kernel_prints_once(capsys):
    with tilery.settings(target="sm_80"):
        record(kernel("tl.device_print('n', n)")[(1,)], np.zeros(1, np.int32), 41)
    assert capsys.readouterr().out.count("41") == 1


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(_recording, "WORK", 3_000_000)
    monkeypatch.setattr(_trace, "LAUNCH_BYTES", 1 << 16)


def test_a_large_grid_is_sampled_evenly_and_alike_every_time(small_budget):
    x = np.ones(1 << 20, np.float32)
    recording = record(double[(1 << 14,)], x, len(x), BLOCK=64, programs="777")
    ids = [program["id"][0] for program in recording.programs]
    assert (x == 2).all() and 200 < recording.started < 2000 and not recording.isCut
    assert ids[:2] == [0, 1] and ids[-1] == 2**14 - 1 and 777 in ids and len(ids) <= 68
    assert recording.costs()["x = tl.load(x_ptr + at, at < n, other=7)"][0] == x.nbytes
    rows = (recording.chart("x_ptr")[: recording.arrays[0]["height"] * 2 // 3] != 0).sum(axis=1)
    assert rows.min() > 0 and rows.max() < 4 * rows.mean()
    assert record(double[(1 << 14,)], np.ones_like(x), len(x), BLOCK=64, programs="777").heap == recording.heap


def test_a_long_loop_loses_its_middle_and_keeps_what_follows(small_budget):
    body = "x = tl.arange(0, 64)\nfor i in range(n):\n  x = x * x + 3\ntl.store(out + tl.arange(0, 64), x)"
    out = np.zeros(64, np.int32)
    recording = record(kernel(body)[(1,)], out, 2000)
    *kept, left_out, leaving, store = recording.lines()
    assert len(kept) + left_out == 2 + 2 * 2000 and leaving == "for i in range(n):" and store.startswith("tl.store")
    assert recording.seen("x")[-1].tolist() == out.tolist() and len(recording.heap) < 2 * _trace.LAUNCH_BYTES


def test_a_large_tile_is_thinned():
    x = whole_numbers(256, 512)
    recording = record(copy[(1, 1)], x, np.zeros_like(x), 256, 256, 512, 1, BLOCK=256)
    np.testing.assert_array_equal(recording.seen("x")[0], x[::2, :256:2].ravel())


def test_a_recording_ends_at_its_limit_on_work(small_budget):
    recording = record(kernel("for i in range(n):\n  tl.store(out, i)")[(2,)], np.zeros(1, np.int32), 100_000)
    assert recording.isCut and recording.started == 1 and not recording.programs[0]["hasEnded"]


def test_programs_that_wait_for_each_other_all_run(small_budget):
    body = "tl.atomic_add(out, 1)\nwhile tl.atomic_add(out, 0) < n:\n  pass"
    recording = record(kernel(body)[(100,)], np.zeros(1, np.int32), 100)
    assert recording.started == 100 and all(program["hasEnded"] for program in recording.programs)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("tl.store(out + tl.arange(0, 4) + 2 * (tl.program_id(0) == n), 1)", OutOfBoundsError),
        ("tl.device_assert(tl.program_id(0) != n)", DeviceAssertionError),
    ],
)
def test_a_fault_is_raised_and_its_program_is_kept(body, error, small_budget):
    with pytest.raises(error), tilery.trace() as trace:
        kernel(body)[(50_000,)](np.zeros(4, np.int32), 43_210, debug=True)
    (recording,) = recordings(trace._html())
    assert recording.faulty == recording.programs[-1]["id"] == [43_210, 0, 0] and recording.lines(-1)[-1] == body
    assert recording.fault in recording.error
    if error is OutOfBoundsError:
        assert recording.seen("1", -1, LANES)[0].tolist() == [WRITTEN, WRITTEN, STRAY, STRAY]


def test_launches_past_a_limit_run_and_are_named(monkeypatch):
    x = np.ones(8, np.float32)
    with tilery.trace(kernels="double") as trace:
        with pytest.raises(ValueError, match="grid"):
            double[(1, 1, 1, 1)](x, 8, BLOCK=8)
        mixed[(1,)](whole_numbers(16, 16), np.zeros(16, np.float32), 0)
        monkeypatch.setattr(_recording, "MAX_ARRAY_BYTES", 16)
        for _ in range(10):
            double[(1,)](x, 8, BLOCK=8)
    double[(1,)](x, 8, BLOCK=8)
    page = trace._html()
    assert x[0] == 2**11 and '"leftOut": [["mixed", 1], ["double", 2]]' in page
    assert ["its arrays take" in recording.problem for recording in recordings(page)] == [True] * 8


def test_an_autotuners_trials_are_not_recorded():
    tuned = tilery.autotune(
        [tilery.Config({"BLOCK": 8}), tilery.Config({"BLOCK": 16})],
        [],
        do_bench=lambda run, quantiles: [run() or 1.0] * 3,
    )(double)
    with tilery.settings(autotune="time"):
        assert record(tuned[(1,)], np.ones(8, np.float32), 8).constants == [["BLOCK", "8"]]


@tilery.jit
def strided(x_ptr, out_ptr, STRIDE: tl.constexpr):
    at = tl.arange(0, 256)
    x = tl.load(x_ptr + at * STRIDE)
    tl.store(out_ptr + at, x)


@pytest.mark.parametrize(("target", "instruction"), [("sm_80", "ld.global"), ("gfx942", "global_load")])
def test_a_gpu_target_adds_layouts_sectors_and_assembly(target, instruction):
    with tilery.settings(target=target):
        recording = record(strided[(1,)], whole_numbers(2052)[4:], np.zeros(256, np.float32), STRIDE=8, num_warps=2)
    load, store = sorted(int(number) for number, site in recording.sites.items() if site["marks"])
    gpu = recording.gpu
    assert gpu["counts"][str(load)][1:3] == [256, 1024] and gpu["counts"][str(store)][1:3] == [32, 1024]
    (layout,) = gpu["layouts"][str(store)]
    assert 2 ** len(layout["threads"]) == gpu["threads"] == 2 * gpu["warpSize"] == 2 ** len(set(layout["threads"]))
    for listing, word in zip(recording.listings, ["tt.load", "tt.load", instruction], strict=True):
        assert {site for site, text in listing["lines"] if word in text} == {load}


def test_the_layout_is_the_one_that_the_threads_have():
    @tilery.jit
    def who(out_ptr):
        at = tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64)[None, :]
        thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r,r", [at], tl.int32, is_pure=False, pack=1)
        tl.store(out_ptr + at, thread)

    out = np.zeros(1024, np.int32)
    with tilery.settings(simulate="sm_80"):
        recording = record(who[(1,)], out)
    number = next(
        number for number, site in recording.sites.items() if site["isVariable"] and site["label"] == "thread"
    )
    (layout,) = recording.gpu["layouts"][number]
    holders = sum((np.arange(1024) & bit != 0) << place for place, bit in enumerate(layout["threads"]))
    assert out.max() == 127 and out.tolist() == holders.tolist()


def test_a_kernel_that_its_gpu_refuses_is_still_recorded():
    with tilery.settings(target="sm_70"), tilery.trace() as trace:
        double[(1,)](np.ones(8, np.float32), 8, BLOCK=8)
    (recording,) = recordings(trace._html())
    assert "sm_70" in recording.gpuProblem and recording.seen("x")[0].tolist() == [1] * 8


SCRIPT = """
import sys, threading
import numpy as np, triton, triton.language as tl

@triton.jit
def fill(out, value):
    tl.store(out + value, value)

out = np.zeros(4, np.int32)
thread = threading.Thread(target=fill[(1,)], args=(out, 2))
thread.start()
thread.join()
print(sys.argv[1:], __name__)
fill[(1,)](out, 9)
"""


def command(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "tilery", "trace", *arguments], cwd=folder, capture_output=True, text=True
    )


def test_the_command_traces_every_thread_and_writes_the_page_after_a_fault(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = command(tmp_path, "script.py", "-o", "page.html", "--", "-o", "x")
    assert done.returncode == 1 and done.stdout == "['-o', 'x'] __main__\n"
    assert done.stderr.splitlines()[1].endswith('script.py", line 14, in <module>')
    assert done.stderr.endswith("tilery: wrote page.html with 2 launches\n")
    assert [bool(recording.fault) for recording in recordings((tmp_path / "page.html").read_text())] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.py", "there is no script absent.py"),
        ("idle.py -o absent/page.html", "cannot write the page"),
        ("idle.py -o idle.py", "would overwrite"),
        ("idle.py --programs x", "expected program ids"),
        ("idle.py", "launched no kernel"),
    ],
)
def test_the_command_refuses_and_writes_nothing(tmp_path, arguments, message):
    (tmp_path / "idle.py").write_text("pass")
    done = command(tmp_path, *arguments.split())
    assert done.returncode and message in done.stderr and [path.read_text() for path in tmp_path.iterdir()] == ["pass"]
