"""`print` in a kernel: Python's own on the interpreter, and device_print on a GPU."""

import collections
import io
import pickle
import re
import sys
import traceback

import ml_dtypes
import numpy as np
import pytest
from snippets import build, define, kernel, run

import tilery
import tilery.language as tl
from tilery.compiler.errors import CompilationError
from tilery.tools.tensor_descriptor import TensorDescriptor

X = np.array([0.5, -1.25, 3, 1e-3], np.float32)
I = np.arange(4, dtype=np.int32)  # noqa: E741
SETUP = "i = tl.arange(0, 4)\nx = tl.load(out + i)\npair = (n, x)\n"


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ("x", X),
        ("'x is', x, 'and n', n", f"x is {X} and n 7"),
        ("i[:, None] * 10 + i[None, :]", I[:, None] * 10 + I),
        ("tl.arange(0, 2048)", np.arange(2048)),
        ("i < 2, n > 0", f"{I < 2} True"),
        ("(-i).to(tl.uint8), x.to(tl.float16)", f"{(-I).astype(np.uint8)} {X.astype(np.float16)}"),
        ("-7 // (i + 2)", "[-3 -2 -1 -1]"),
        ("f'{n}: {x}'", f"7: {X}"),
        ("f'{x:.1f} {n:04d} {i:{n - 5}}'", "[0.5 -1.2 3.0 0.0] 0007 [ 0  1  2  3]"),
        ("f'{n=} {i!r}'", "n=7 tensor([0, 1, 2, 3], dtype=int32)"),
        ("'%d|%s' % (n, i), '{:.2f}'.format(tl.sum(x)), str(n) + '!'", "7|[0 1 2 3] 2.25 7!"),
        ("x[1], x[1:], x[i > 1], x[n - 7]", f"-1.25 {X[1:]} {X[2:]} 0.5"),
        ("x.handle.data.dtype, n.handle.data, np.abs(x).max(), x.tolist()[2]", "float32 [7] 3.0 3.0"),
        ("x.shape, x.dtype, x.shape[0], pair[0], len(pair), None", "(4,) fp32 4 7 2 None"),
        ("*pair, sep='/'", f"7/{X}"),
        ("out, out - 3, out + i * 2", "out + 0 out - 3 out + [0 2 4 6]"),
        ("out.to(tl.pointer_type(tl.int8)) + 6", "out + 6 bytes"),
        ("(out + 2).to(tl.int64).to(out.dtype), (i * 16).to(out.dtype)", "out + 2 [0x0 0x10 0x20 0x30]"),
        ("", ""),
        ("'%n {x} %s'", "%n {x} %s"),
    ],
)
def test_print_shows_what_python_would(arguments, expected, capsys):
    kernel(f"{SETUP}print({arguments})", np=np)[(1,)](X.copy(), 7)
    assert capsys.readouterr().out == f"{expected}\n"


@pytest.mark.parametrize(
    "name, reference",
    [("bfloat16", ml_dtypes.bfloat16), ("float8e4nv", ml_dtypes.float8_e4m3fn), ("float8e5", ml_dtypes.float8_e5m2)],
)
def test_narrow_floats_show_their_true_values(name, reference, capsys):
    values = np.array([0.1, -3.3, 100, 0.02], np.float32)
    kernel(f"print(tl.load(out + tl.arange(0, 4)).to(tl.{name}))")[(1,)](values, 0)
    assert capsys.readouterr().out == f"{values.astype(reference).astype(np.float32)}\n"


def test_structures_show_their_parts(capsys):
    source = """
    @tilery.jit
    def show(data, desc):
        block = tl.advance(tl.make_block_ptr(data.matrix, (8, data.width), (8, 1), (0, 4), (2, 4), (1, 0)), (2, 0))
        print(data)
        print(block)
        print(desc)
    """
    matrix = np.zeros((8, 8), np.float32)
    data = collections.namedtuple("Data", "matrix width")(matrix, 8)
    define(source)["show"][(1,)](data, TensorDescriptor.from_tensor(matrix, [2, 4], padding="nan"))
    assert capsys.readouterr().out.splitlines() == [
        "tuple(matrix=data[0] + 0, width=8)",
        "BlockPointer(base=data[0] + 0, shape=(8, 8), strides=(8, 1), offsets=(2, 4), block_shape=(2, 4))",
        "Descriptor(base=desc + 0, shape=(8, 8), strides=(8, 1), block_shape=(2, 4), padding='nan')",
    ]


def test_programs_print_in_order_and_at_run_time(capsys):
    body = """
    for step in range(n):
        if step != 1:
            print(tl.program_id(0), tl.program_id(1), step, tl.atomic_add(out, 1))
    """
    out = np.zeros(1, np.int32)
    with tilery.settings(threads=4):
        kernel(body)[(30, 2)](out, 3)
    places = [(x, y, step) for y in range(2) for x in range(30) for step in (0, 2)]
    assert capsys.readouterr().out.splitlines() == [f"{x} {y} {s} {k}" for k, (x, y, s) in enumerate(places)]
    assert out[0] == 120


@pytest.mark.parametrize(
    "programs, expected",
    [
        (0, "00"),
        ((2, 1), "21"),
        ([3, (0, 1)], "30 01"),
        (range(1, 3), "10 20"),
        ("0, 2-3", "00 20 30"),
        ("(1,0),(*,1)", "10 01 11 21 31"),
        (9, ""),
    ],
)
def test_a_filter_picks_the_programs_that_print(programs, expected, capsys):
    out = np.zeros(1, np.int32)
    with tilery.settings(debug_programs=programs):
        kernel("print(f'{tl.program_id(0)}{tl.program_id(1)}')\ntl.atomic_add(out, 1)")[(4, 2)](out, 0)
    assert capsys.readouterr().out.split() == expected.split()
    assert out[0] == 8


def test_the_filter_is_read_at_launch_and_covers_device_print(monkeypatch, capsys):
    fn = kernel("tl.device_print('n', n)")
    monkeypatch.setenv("TILERY_DEBUG_PROGRAMS", "2")
    fn[(4,)](X, 5)
    assert capsys.readouterr().out == "pid (2, 0, 0) idx () n: 5\n"


@pytest.mark.parametrize("programs", ["first", "1,,2", "(1,2", "3-1", -1, (0, 0, 0, 0), 2**31, 1.5, range(0, 8, 2)])
def test_a_bad_filter_is_refused(programs):
    with pytest.raises(ValueError, match="debug_programs="), tilery.settings(debug_programs=programs):
        pass


def test_the_keywords_of_both_prints_work(monkeypatch, capsys):
    fn = kernel("print(n, end=';', file=sys.stderr, flush=True)\nprint('n', n, hex=True)", sys=sys)
    fn[(1,)](X, 255)
    assert capsys.readouterr() == ("pid (0, 0, 0) idx () n: 0x000000ff\n", "255;")
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    fn[(1,)](X, 3)
    assert sys.stderr.getvalue() == "3;"


def test_what_compiling_prints_and_warns_comes_once(capsys):
    with pytest.warns(UserWarning) as caught:
        run("tl.static_print('compiling')\nif tl.arange(0, 1) == 0:\n    print(n)")
    assert capsys.readouterr().out == "compiling\n0\n"
    assert len(caught) == 1


def test_a_failing_print_names_its_line_and_ends_the_launch():
    out = np.zeros(1, np.int32)
    with pytest.raises(IndexError, match="index 9") as caught:
        kernel("i = tl.arange(0, 4)\nprint(i[9])\ntl.store(out, 1)")[(3,)](out, 0)
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.name, last.line, out[0]) == ("kernel", "print(i[9])", 0)


@pytest.mark.parametrize(
    "body, message",
    [
        ("print(missing)", "missing is not defined"),
        ("print(n.missing)", "no attribute 'missing'"),
        ("print(f'{tl.arange(0, 3)}')", "power of 2"),
        ("if n:\n    sum = n\nprint(sum)", "only one branch"),
        ("text: tl.constexpr = f'{n}'", "unless it is an argument of `print`"),
        ("import os", "`import` is not supported"),
    ],
)
def test_mistakes_are_found_while_compiling(body, message):
    with pytest.raises(CompilationError, match=message):
        build(body)


@pytest.mark.parametrize(
    "arguments, prefix, count",
    [
        ("'x:', x", " x: ", 1),
        ("x, n, 3", ": ", 3),
        ("'done'", " done", 0),
        ("f'n={n:3d} of {i + 1}', 'and', pair, 2", " n={n} of {i + 1} and {pair} 2: ", 4),
    ],
)
def test_a_gpu_gets_device_print(arguments, prefix, count):
    text = build(f"{SETUP}print({arguments})", target="sm_90")
    ((found, signs),) = re.findall(r'tt.print "(.*)" {hex = false, isSigned = array<i32(.*?)>', text)
    assert (found, len(re.findall("[01]", signs)), "tly.mark" in text) == (prefix, count, False)


def test_a_kernel_that_was_pickled_falls_back_on_device_print(capsys):
    program = kernel("print('n', n)").warmup(X, 5, grid=(1,))._program
    program.with_module(pickle.loads(pickle.dumps(program.module))).on("interp").launch((1,), [X, 5])
    assert capsys.readouterr().out == "pid (0, 0, 0) idx () n: 5\n"


def test_programs_that_wait_for_each_other_can_print(capsys):
    body = """
    pid = tl.program_id(0)
    while tl.atomic_add(out, 0) != 2 - pid:
        pass
    print(pid)
    tl.atomic_add(out, 1)
    """
    kernel(body)[(3,)](np.zeros(1, np.int32), 0)
    assert capsys.readouterr().out.split() == ["2", "1", "0"]


def test_language_functions_stay_refused_outside_a_kernel(capsys):
    run("print(tl.arange(0, 2))")
    with pytest.raises(ValueError, match="only be used inside a kernel"):
        tl.arange(0, 2)
