"""The frames that stand in for a kernel's, and the values in them, as a breakpoint's hook and bdb see them."""

import bdb
import gc
import pdb
import sys
import threading
import traceback
import weakref

import numpy as np
import pytest
from lowered import needs_plugin
from snippets import define, kernel

import tilery
import tilery.language as tl
from tilery import _debugger
from tilery._debugger import _prompt
from tilery.backends.compiler import GPUTarget
from tilery.compiler import ASTSource, CompilationError
from tilery.runtime.errors import DeviceAssertionError, OutOfBoundsError, SanitizerError
from tilery.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture
def stops(monkeypatch):
    """At each breakpoint: (function, line, variables) for each of the kernel's frames, innermost first."""
    seen = []

    def hook():
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
        ours = [frame for frame in frames if frame.f_code.co_filename.startswith("<snippet")]
        seen.append([(frame.f_code.co_name, frame.f_lineno, dict(frame.f_locals)) for frame in ours])

    monkeypatch.setattr(sys, "breakpointhook", hook)
    return seen


class Recorder(bdb.Bdb):
    """Steps through everything, or runs to its breakpoints, and notes what it hears of snippets."""

    def __init__(self, *shown, steps=True):
        super().__init__()
        self.shown, self.steps, self.events = shown, steps, []

    def note(self, event, frame, *more):
        if frame.f_code.co_filename.startswith("<snippet"):
            values = [str(frame.f_locals[name]) for name in self.shown if name in frame.f_locals]
            self.events.append((event, frame.f_code.co_name, frame.f_lineno, *values, *more))
        self.set_step() if self.steps else self.set_continue()

    def user_line(self, frame):
        self.note("line", frame)

    def user_call(self, frame, _):
        if self.steps:
            self.note("call", frame)

    def user_return(self, frame, value):
        self.note("return", frame, str(value))

    def record(self, launch, *args):
        try:
            self.runcall(lambda: launch(*args))
        finally:
            self.clear_all_breaks()
        return self.events


CONTROL_FLOW = """
@jit
def clamp(v, low):
    '''A docstring is not a step.'''
    if v < low:
        return low
    elif v > 100:
        v = 100
    return v

@jit
def note(v):
    pass

@jit
def walk(n, FLAG: tl.constexpr):
    total = n * 0
    for i in range(n):
        if i % 2 == 0:
            total += clamp(i * 70, n)
        else:
            note(i)
    for i in range(n - n):
        total = n
    for j in static_range(2):
        if FLAG:
            total += j; total += 1
    while total > 104:
        total -= clamp(n, n) + clamp(n - 9, n)
    if n > 3:
        return
    total = n
"""


@pytest.mark.parametrize("n", [2, 4])
def test_stepping_meets_the_lines_and_values_that_python_would(n):
    plain = define(CONTROL_FLOW, jit=lambda fn: fn, static_range=range)["walk"]
    compiled = define(CONTROL_FLOW, jit=tilery.jit, static_range=tl.static_range)["walk"]
    compiled[(1,)](n, True)
    expected, found = (Recorder("total", "v").record(launch, n, True) for launch in (plain, compiled[(1,)]))
    # Python reports a call on its decorator's line.
    assert found == [(event, name, line + (event == "call"), *rest) for event, name, line, *rest in expected]
    assert len(found) > 25


def test_a_line_breakpoint_is_met_in_each_program_and_by_its_condition():
    fn = kernel("pid = tl.program_id(0)\nfor i in range(n):\n    tl.atomic_add(out,\n        i * pid)")
    out = np.zeros(1, np.int32)
    recorder = Recorder("pid", "i", steps=False)
    recorder.set_break(fn._origin[0], 5, cond="pid % 50 == 49 and i > 1")
    recorder.set_break(fn._origin[0], 6, cond="tl.program_id(0) == 7 and i == 0")
    events = recorder.record(fn[(100,)], out, 3)
    assert [event[2:] for event in events] == [(6, "7", "0"), (5, "49", "2"), (5, "99", "2")]
    assert out[0] == 3 * sum(range(100))


def test_stepping_follows_a_program_while_it_waits_for_another():
    body = "pid = tl.program_id(0)\nwhile tl.atomic_add(out, 0) < 1 - pid:\n    pass\ntl.atomic_add(out, 1)"
    out = np.zeros(1, np.int32)
    events = Recorder("pid").record(kernel(body)[(2,)], out, 0)
    assert {event[3] for event in events[2:]} == {"0"}
    assert (events[-1][:3], out[0]) == (("return", "kernel", 6), 2)


def test_a_combine_function_can_be_stopped_in(stops):
    source = """
    @tilery.jit
    def add(a, b):
        breakpoint()
        return a + b

    @tilery.jit
    def total(out):
        tl.store(out, tl.reduce(tl.arange(0, 4), 0, add))
    """
    out = np.zeros(1, np.int32)
    define(source)["total"][(1,)](out)
    assert [(int(inner["a"]), int(inner["b"])) for (_, _, inner), _ in stops] == [(0, 2), (1, 3), (2, 4)]
    assert (stops[0][1][:2], out[0]) == (("total", 8), 6)


def test_a_caller_keeps_the_values_that_it_had_at_the_call(stops):
    source = """
    @tilery.jit
    def double(x):
        x = x * 2.0
        x = x + x
        breakpoint()
        return x

    @tilery.jit
    def outer(p):
        x = tl.exp2(tl.load(p + tl.arange(0, 4096)))
        unused = x + 1.0
        x = double(x)
    """
    define(source)["outer"][(1,)](np.ones(4096, np.float32))
    ((_, _, inner), (_, line, caller)) = stops[0]
    assert [set(np.asarray(x)) for x in (inner["x"], caller["x"], caller["unused"])] == [{8}, {2}, {3}]
    assert line == 12


@pytest.mark.parametrize(
    "call", ["breakpoint()", "import pdb; pdb.set_trace()", "from pdb import set_trace as stop; stop()", "set_trace()"]
)
def test_each_spelling_stops_at_run_time(call, stops, monkeypatch):
    def set_trace():
        stops.append(int(sys._getframe(1).f_locals["pid"]))

    monkeypatch.setattr(pdb, "set_trace", set_trace)
    monkeypatch.setattr(sys, "breakpointhook", set_trace)
    fn = kernel(f"pid = tl.program_id(0)\nif pid % 2 == 1:\n    {call}", set_trace=set_trace)
    fn.warmup(np.zeros(1), 0, grid=(1,))
    assert stops == []
    fn[(6,)](np.zeros(1), 0)
    with tilery.settings(debug_programs="0-2", target="sm_90"):
        fn[(6,)](np.zeros(1), 0)
    assert stops == [1, 3, 5, 1]


def test_a_hook_gets_its_arguments(monkeypatch):
    heard = []
    monkeypatch.setattr(sys, "breakpointhook", lambda *args, **kwargs: heard.append((args, kwargs)))
    kernel("breakpoint(3, header='here')")[(1,)](np.zeros(1), 0)
    assert heard == [((3,), {"header": "here"})]


STRUCTURES = """
@tl.core._aggregate
class Span:
    start: tl.tensor
    WIDTH: tl.constexpr

    @tilery.jit
    def lanes(self):
        return self.start + tl.arange(0, self.WIDTH)

@tilery.jit
def twice(v):
    return v * 2, tl.program_id(1)

@tilery.jit
def scene(matrix, desc, pair, n, DTYPE: tl.constexpr):
    HALF: tl.constexpr = 2
    i = tl.arange(0, 4)
    rows = matrix + i[:, None] * 8 + i[None, :]
    x = tl.load(rows)
    small = (x / 3).to(DTYPE)
    span = Span(n, 4)
    block = tl.make_block_ptr(matrix, (8, 8), (8, 1), (1, 6), (HALF, 4), (1, 0))
    for k in range(n):
        inner = k
    if tl.program_id(1) == 2:
        breakpoint()
"""
MATRIX = np.arange(64, dtype=np.float32).reshape(8, 8)
CORNER = MATRIX[:4, :4]


@pytest.fixture(scope="module")
def ask():
    """Evaluates text in the frame of a stopped kernel."""
    scope = define(STRUCTURES, np=np)

    def ask(text, matrix=MATRIX):
        answers = []

        def hook():
            try:
                answers.append(eval(text, scope | dict(sys._getframe(1).f_locals)))
            except Exception as error:
                answers.append(error)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "breakpointhook", hook)
            desc = TensorDescriptor.from_tensor(MATRIX, [2, 4], padding="nan")
            scope["scene"][(1, 3)](matrix, desc, (5, (2.5, None)), 3, tl.bfloat16)
        if isinstance(answers[0], Exception):
            raise answers[0]
        return answers[0]

    return ask


@pytest.mark.parametrize(
    "text, expected",
    [
        ("x", CORNER),
        ("x.handle.data", CORNER),
        ("n.handle.data", [3]),
        ("x[1, 2], x[-1][0], x[n, 1]", [10, 24, 25]),
        ("x[x > 25]", [26, 27]),
        ("x[1, :3] * 2 + 1", [17, 19, 21]),
        ("x[:3, 0].sum(), np.max(x), x.mean(), len(x), x.T[0, 1]", [24, 27, 13.5, 4, 8]),
        ("np.concatenate([i, i]) + np.ones(8)", [1, 2, 3, 4] * 2),
        ("i + np.ones(4), i**2", [[1, 2, 3, 4], [0, 1, 4, 9]]),
        ("small[0, 1], small[0, 1] * 3, small[0, 1].to(tl.float32) * 3", [0.333984375, 1, 1.001953125]),
        ("-i // 2, 7 - i, HALF * i, ~i", [[0, 0, -1, -1], [7, 6, 5, 4], [0, 2, 4, 6], [-1, -2, -3, -4]]),
        ("tl.sum(x, axis=1), x.max(0), tl.cumsum(i)", [CORNER.sum(1), CORNER[3], [0, 1, 3, 6]]),
        ("tl.where(np.array([True, False] * 2), i, np.int32(9))", [0, 9, 2, 9]),
        ("tl.arange(0, 2) + tl.num_programs(1) * 10 + tl.program_id(axis=1)", [32, 33]),
        ("twice(i)[0][3], twice(i)[1], span.lanes()[3], span.WIDTH", [6, 2, 6, 4]),
        ("tl.load(rows + 4), tl.load(rows, mask=x < 0, other=1.0)", [MATRIX[:4, 4:], np.ones((4, 4))]),
        ("tl.load(rows[2, 1]), tl.load(matrix + 63), tl.load((matrix + 1) + 1)", [17, 63, 2]),
        ("matrix[9:12], (matrix + 9)[np.array([-9, 1, 0])], matrix[i * 8][1:]", [[9, 10, 11], [0, 10, 9], [8, 16, 24]]),
        ("matrix[5], round(x[0, 1] / 3, 2), np.from_dlpack(x)[1, 1]", [5, 0.33, 9]),
        ("tl.load(block.advance((1, 0)), boundary_check=(1,))", [[22, 23, 0, 0], [30, 31, 0, 0]]),
        ("desc.load([7, 4])", [[60, 61, 62, 63], [np.nan] * 4]),
        ("block.offsets, desc.shape, (pair[0], pair[1][0])", [[1, 6], [8, 8], [5, 2.5]]),
        ("bool(x == 9), bool(x != x), n == None, range(10)[n]", [True, False, False, 3]),
    ],
)
def test_values_at_the_prompt(ask, text, expected):
    np.testing.assert_array_equal(np.array(ask(text), float), expected)


def test_constants_are_plain_values_and_spent_variables_are_gone(ask):
    assert ask("HALF, DTYPE, pair[1][1], small.dtype, x.shape") == (2, tl.bfloat16, None, tl.bfloat16, (4, 4))
    assert ask("repr(span), repr(rows[1] + 1)") == ("Span(start=3, WIDTH=4)", "matrix + [ 9, 10, 11, 12]")
    assert ask("'k' in globals(), 'inner' in globals()") == (False, False)


@pytest.mark.parametrize(
    "text, error, message",
    [
        ("tl.load(rows + 40)", OutOfBoundsError, r"^out-of-bounds load, lane \[3, 0\]: offset 64 of argument 'matrix'"),
        ("x + tl.arange(0, 8)", ValueError, "broadcast|compatible"),
        ("tl.exp(x[:3])", ValueError, r"no tile of shape \(3, 4\)"),
        ("matrix[60:65]", OutOfBoundsError, "offset 64 of argument 'matrix'"),
        ("matrix[4:]", IndexError, "has an end"),
        ("x.missing", AttributeError, "neither a tensor nor a NumPy array"),
        ("x.handle.data.fill(0)", ValueError, "read-only"),
    ],
)
def test_mistakes_at_the_prompt_are_explained(ask, text, error, message):
    with pytest.raises(error, match=message):
        ask(text)


def test_a_store_at_the_prompt_reaches_the_array_and_leaves_the_tiles(ask):
    matrix = MATRIX.copy()
    assert ask("tl.store(rows, -1.0), tl.sum(x).item()", matrix) == (None, CORNER.sum())
    assert (matrix == -1).sum() == 16


FAULTY = """
@tilery.jit
def fetch(pointer, at):
    at = at * 2
    return tl.load(
        pointer + at)

@tilery.jit(debug=True)
def faulty(p, n):
    at = tl.program_id(0) * 4 + tl.arange(0, 4)
    assert n > 0, "empty"
    tl.store(p + at, tl.load(p + at) + 1)
    fetch(p, at)
"""


@pytest.fixture
def keeps_frames():
    _debugger.expect_post_mortem()
    yield
    del _debugger.probes[-1], _debugger.post_mortem_probes[-1]


@pytest.fixture(autouse=True)
def ends_post_mortem():
    """The language works outside kernels for as long as the frames of a fault are alive."""
    yield
    _prompt.thread.program = None


def test_a_traceback_has_the_frames_and_variables_of_the_fault(keeps_frames):
    faulty = define(FAULTY)["faulty"]
    data = np.zeros(12, np.int32)
    with pytest.raises(OutOfBoundsError, match=r"program \(1, 0, 0\)") as caught:
        faulty[(3,)](data, 2)
    frames = [(frame.f_code.co_name, line, dict(frame.f_locals)) for frame, line in traceback.walk_tb(caught.tb)][1:]
    assert [(name, line, str(variables["at"])) for name, line, variables in frames] == [
        ("faulty", 12, "[4 5 6 7]"),
        ("fetch", 4, "[ 8 10 12 14]"),
    ]
    assert data.tolist() == [1] * 8 + [0] * 4
    assert (int(tl.program_id(0)), int(tl.max(frames[1][2]["at"]))) == (1, 14)
    with pytest.raises(DeviceAssertionError, match="empty") as caught:
        faulty[(3,)](data, 0)
    assert traceback.extract_tb(caught.tb)[-1].line == 'assert n > 0, "empty"'


def test_the_setting_opens_the_debugger_at_a_fault(stops, capsys):
    with tilery.settings(post_mortem=True, debug_programs=0), pytest.raises(OutOfBoundsError):
        define(FAULTY)["faulty"][(3,)](np.zeros(12, np.int32), 2)
    assert [[frame[:2] for frame in stop] for stop in stops] == [[("fetch", 4), ("faulty", 12)]]
    assert "Post-mortem of program (1, 0, 0)" in capsys.readouterr().err


RACY = "pid = tl.program_id(0)\nprint('in', pid)\ntl.store(out + pid // 2, pid)\npid = pid * 100"


def test_the_sanitizer_checks_a_kernel_that_prints_and_stops_at_its_finding(stops, capsys):
    out = np.zeros(2, np.int32)
    with tilery.settings(sanitize=True, post_mortem=True), pytest.raises(SanitizerError, match="race"):
        kernel(RACY)[(4,)](out, 0)
    assert [(line, int(variables["pid"])) for ((_, line, variables),) in stops] == [(5, 1)]
    assert (capsys.readouterr().out.split()[1::2], out.tolist()) == (["0", "1", "2", "3"], [1, 3])


@pytest.mark.parametrize("body, pid", [(RACY, 1), (RACY.replace("pid // 2", "pid"), 2)])
def test_the_traceback_of_a_finding_has_the_kernels_frame(body, pid, keeps_frames):
    with tilery.settings(sanitize=True), pytest.raises(SanitizerError) as caught:
        kernel(body)[(4,)](np.zeros(2, np.int32), 0)
    frame, line = list(traceback.walk_tb(caught.tb))[-1]
    assert (frame.f_code.co_name, line, int(frame.f_locals["pid"])) == ("kernel", 5, pid)


def test_an_interrupt_in_a_print_has_the_kernels_frame(keeps_frames):
    class Interrupting:
        def write(self, text):
            raise KeyboardInterrupt

    out = np.zeros(1, np.int32)
    with pytest.raises(KeyboardInterrupt) as caught:
        kernel("print(n, file=STREAM)\ntl.store(out, 1)", STREAM=Interrupting())[(2,)](out, 7)
    frame, line = list(traceback.walk_tb(caught.tb))[-1]
    assert (frame.f_code.co_name, line, int(frame.f_locals["n"]), out[0]) == ("kernel", 4, 7, 0)


def test_ir_with_no_source_is_stepped_through_by_its_locations(stops):
    source = """
    @tilery.jit
    def shift(v, by):
        v = v + by
        return v * 2

    @tilery.jit
    def outer(out, sizes):
        at = tl.program_id(0) * 2 + tl.arange(0, 2)
        for step in range(sizes[1]):
            at = shift(at, step) % 8
        tl.store(out + at, tl.sum(at))
    """
    fn, out = define(source)["outer"], np.zeros(8, np.int32)
    program = fn.warmup(out, (5, 2), grid=(1,))._program
    loaded = program.with_module(tilery._core.read_module(program.module.text(True), "captured")).on("interp")
    file = fn._origin[0]
    with _debugger.stepping({}, (file, 4), {"BLOCK": 2}), tilery.settings(debug_programs=1):
        loaded.launch((2,), [out, 5, 2])
    (((name, line, inner), (_, call_line, caller)),) = stops
    assert (name, line, call_line, str(inner["v"]), str(tl.sum(inner["v"]))) == ("shift", 4, 10, "[2 3]", "5")
    assert (str(caller["sizes"]), str(caller["out"]), caller["BLOCK"]) == ("(5, 2)", "out + 0", 2)
    lines = [event[2] for event in Recorder().record(loaded.launch, (1,), [out, 5, 2]) if event[0] == "line"]
    assert lines == [8, 9, 10, 3, 4, 9, 10, 3, 4, 9, 11]


def test_python_can_import_its_hook_under_a_frame_that_has_no_module(monkeypatch):
    lines = []
    monkeypatch.setattr(pdb, "set_trace", lambda: lines.append(sys._getframe(1).f_lineno))
    monkeypatch.setattr(sys, "breakpointhook", sys.__breakpointhook__)
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    program = kernel("at = n + 1\ntl.store(out, at)").warmup(np.zeros(1), 0, grid=(1,))._program
    loaded = program.with_module(tilery._core.read_module(program.module.text(True), "captured")).on("interp")
    with _debugger.stepping({}, ("elsewhere.py", 4)):
        loaded.launch((2,), [np.zeros(1), 0])
    assert lines == [3]


def test_a_launch_that_is_given_up_leaves_nothing_behind(monkeypatch):
    def quit():
        raise bdb.BdbQuit

    monkeypatch.setattr(sys, "breakpointhook", quit)
    fn, out = kernel("tl.atomic_add(out, 1)\nbreakpoint()\ntl.atomic_add(out, 10)"), np.zeros(1, np.int32)
    for _ in range(3):
        with pytest.raises(bdb.BdbQuit):
            fn[(1000,)](out, 0)
    assert out[0] == 3
    held = weakref.ref(fn), weakref.ref(out)
    del fn, out
    gc.collect()
    assert [reference() for reference in held] == [None, None]


def test_threads_are_debugged_apart(monkeypatch):
    both, seen = threading.Barrier(2, timeout=60), {}

    def hook():
        both.wait()
        seen[int(sys._getframe(1).f_locals["n"] + 1)] = int(tl.num_programs(0))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    fn = kernel("if tl.program_id(0) == 0:\n    breakpoint()")
    threads = [threading.Thread(target=fn[(n,)], args=(np.zeros(1), n)) for n in (2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == {3: 2, 4: 3}


def test_a_launch_that_no_debugger_wants_has_no_twin():
    fn = kernel("tl.store(out, n)")
    module = fn[(1,)](np.zeros(1), 1)._program.module
    before = sys.gettrace()
    sys.settrace(lambda *_: None)  # as a coverage tool does
    try:
        fn[(1,)](np.zeros(1), 1)
    finally:
        sys.settrace(before)
    assert module.debuggee._twins == {}


@needs_plugin
@pytest.mark.parametrize("body", ["breakpoint()", "print(tl.arange(0, 2)[1])"])
def test_a_gpu_refuses_what_needs_python_and_names_the_interpreter(body):
    source = ASTSource(kernel(f"if n > 0:\n    {body}"), {"out": "*i32", "n": "i32"})
    with pytest.raises(CompilationError, match=r"(?s)works only on the interpreter.*TILERY_INTERPRET=1.*>:4:"):
        tilery.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
