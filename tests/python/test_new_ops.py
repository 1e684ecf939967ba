"""Ops defined in Python, everywhere that a kernel runs, and the built-in op that docs/new-ops.md adds."""

import inspect
import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery import _core
from tilery.backends.compiler import parse_target
from tilery.compiler import ASTSource
from tilery.conformance import VerificationError, verify
from tilery.conformance._matrix import matrix
from tilery.conformance._trial import Examination

ROOT = pathlib.Path(__file__).parents[2]
SUBJECTS = ["interp", "sim:sm_90"]
X = np.linspace(-9, 9, 200, dtype=np.float32)


@tilery.jit
def softplus_body(x):
    return tl.where(x > 0, x, 0.0) + tl.log(1 + tl.exp(-tl.abs(x)))


@tilery.op(tl.float32, body=softplus_body, ulps=4, atol=2e-7)
def softplus(x):
    return np.logaddexp(0, x.astype(np.float64))


@tilery.jit
def almost_body(x):
    return softplus(x) * 1.001


@tilery.op(tl.float32, body=almost_body, ulps=4, atol=2e-7)
def almost(x):
    return softplus(x)


@tilery.op(lambda x: x.dtype)
def cube_root(x):
    return np.cbrt(x)


@tilery.jit
def majority_body(a, b, c):
    return tl.inline_asm_elementwise("lop3.b32 $0, $1, $2, $3, 0xe8;", "=r,r,r,r", [a, b, c], tl.uint32, True, 1)


@tilery.op(tl.uint32, body=majority_body)
def majority(a, b, c):
    return a & b | a & c | b & c


@tilery.jit
def extremes_body(x, axis: tl.constexpr):
    return tl.min(x, axis), tl.max(x, axis)


@tilery.op(lambda x, axis: [tl.block_type(x.dtype, [x.shape[1 - axis]])] * 2, body=extremes_body, elementwise=False)
def extremes(x, axis: tl.constexpr = 1):
    return x.min(axis), x.max(axis)


@tilery.jit
def apply(x_ptr, out_ptr, n, OP: tl.constexpr):
    offsets = tl.program_id(0) * 64 + tl.arange(0, 64)
    x = tl.load(x_ptr + offsets, mask=offsets < n)
    y = OP(x)
    tl.store(out_ptr + offsets, y, mask=offsets < n)


def applied(op, x=X, dtype=None):
    out = np.zeros(x.shape, dtype or x.dtype)
    apply[(tilery.cdiv(x.size, 64),)](x, out, x.size, op)
    return out


def place_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"test_new_ops.py:{first + next(i for i, line in enumerate(lines) if text in line)}:"


@pytest.mark.parametrize("settings", [{}, {"threads": 4}, {"sanitize": True}, {"target": "sm_90"}])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_interpreter_runs_the_reference(settings, dtype):
    x = np.linspace(-9, 9, 20000 if "threads" in settings else 200).astype(dtype)
    with tilery.settings(**settings):
        np.testing.assert_array_equal(applied(cube_root, x), np.cbrt(x))


def test_operands_reach_the_reference_as_they_are_typed():
    seen = []

    @tilery.op(lambda *arguments: arguments[-1][0])
    def record(a, b, flag, weight, extra: tl.constexpr):
        seen.append(([(x.dtype.name, x.shape) for x in (a, b, flag, weight)], extra))
        a += 1  # a copy
        return np.where(flag, a + b, weight * 4)

    @tilery.jit
    def kernel(out):
        rows, columns = tl.arange(0, 2)[:, None], tl.arange(0, 4)[None, :]
        big = (columns - 8).to(tl.uint32)
        y = record(rows, big, columns < 3, extra=(tl.int64, "text", -float("inf"), None), weight=0.5)
        tl.store(out + rows * 4 + columns, y + rows)

    out = np.zeros((2, 4), np.int64)
    kernel[(1,)](out)
    types = [(name, (2, 4)) for name in ("int32", "uint32", "bool", "float32")]
    assert seen == [(types, (tl.int64, "text", -np.inf, None))]
    assert (out - 2**32)[:, :3].tolist() == [[-7, -6, -5], [-5, -4, -3]] and out[:, 3].tolist() == [2, 3]


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_floats_that_numpy_lacks_arrive_as_float32(name):
    import ml_dtypes

    x = X.astype(getattr(ml_dtypes, name))
    assert applied(cube_root, x).tobytes() == np.cbrt(x.astype(np.float32)).astype(x.dtype).tobytes()


@tilery.jit
def row_ranges(x_ptr, out_ptr):
    low, high = extremes(tl.load(x_ptr + tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)[None, :]))
    tl.store(out_ptr + tl.arange(0, 8), high - low)


@pytest.mark.parametrize("settings", [{}, {"sanitize": True}, {"simulate": "sm_90", "verify": True}])
def test_an_op_on_whole_tiles_with_two_results(settings):
    x, out = np.random.default_rng(0).normal(size=(8, 16)).astype(np.float32), np.zeros(8, np.float32)
    with tilery.settings(**settings):
        row_ranges[(1,)](x, out)
    np.testing.assert_array_equal(out, np.ptp(x, 1))


def test_an_op_combines_the_lanes_of_a_reduction():
    @tilery.jit
    def body(a, b):
        return tl.maximum(a, b) + tl.log(1 + tl.exp(-tl.abs(a - b)))

    @tilery.op(tl.float32, body=body, ulps=4, atol=2e-7)
    def log_add_exp(a, b):
        return np.logaddexp(a, b)

    @tilery.jit
    def combine(a, b):
        return log_add_exp(a, b)

    @tilery.jit
    def kernel(x_ptr, out_ptr):
        tl.store(out_ptr, tl.reduce(tl.load(x_ptr + tl.arange(0, 32) * 6), 0, combine))

    out = np.zeros(1, np.float32)
    with tilery.settings(sanitize=True):
        kernel[(1,)](X, out)
    np.testing.assert_allclose(out, np.logaddexp.reduce(X[:192:6]), rtol=1e-6)
    with tilery.settings(simulate="sm_90"):
        (verdict,) = verify(kernel[(1,)], X, out)
    assert (verdict.elements, verdict.undecided) == (1, 0)


def test_a_kernel_follows_the_redefinition_of_an_op():
    def scaled(factor):
        return tilery.op(tl.float32)(lambda x: x * factor)

    current, triple = scaled(2), scaled(3)

    @tilery.jit
    def kernel(out):
        tl.store(out, current(1.0) + 10 * triple(1.0))

    out = np.zeros(1, np.float32)
    kernel[(1,)](out)
    assert out == 32
    current = scaled(5)
    kernel[(1,)](out)
    assert out == 35


def test_a_reference_may_launch_a_kernel():
    twice = tilery.op(tl.float32)(lambda x: applied(cube_root, applied(cube_root, x)))
    np.testing.assert_array_equal(applied(twice), np.cbrt(np.cbrt(X)))


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda x: x.sum(), r"returned the shape \[\], but the op's result is fp32\[64\]"),
        (lambda x: None, "must return real numbers, but it returned None"),
        (lambda x: x * 1j, "must return real numbers, but it returned an array of complex64"),
        (lambda x: x[100], "raised IndexError: index 100"),
    ],
)
def test_a_fault_of_the_reference_is_shown_at_the_kernels_line(reference, message):
    with pytest.raises(tilery.InterpreterError, match=message) as caught:
        applied(tilery.op(tl.float32)(reference))
    assert place_of(apply, "OP(x)") in str(caught.value)
    assert isinstance(caught.value.__cause__, IndexError) == ("IndexError" in message)


def test_an_interruption_passes_through():
    @tilery.op(tl.float32)
    def leave(x):
        raise SystemExit(3)

    with pytest.raises(SystemExit, match="3"):
        applied(leave)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: tilery.op(np.float32), "type of the language"),
        (lambda: tilery.op("fp32"), "type of numbers"),
        (lambda: tilery.op(tl.pointer_type(tl.int8)), "type of numbers"),
        (lambda: tilery.op(tl.block_type(tl.int8, [4])), "elementwise=False"),
        (lambda: tilery.op(lambda x: x)(X), "plain Python function.*result type"),
        (lambda: tilery.op(tl.int8, body=lambda x: x), "must be a @jit function"),
        (lambda: tilery.op(tl.int8, ulps=-1), "ulps must be"),
        (lambda: tilery.op(tl.int8)(softplus_body), "plain Python function"),
        (lambda: tilery.op(tl.int8)(lambda *xs: 0), "plain parameters"),
        (lambda: tilery.op(tl.int8)(lambda: 0), "needs a parameter"),
        (lambda: tilery.op(tl.int8, body=softplus_body)(lambda y: 0), r"\(y\), not \(x\)"),
    ],
)
def test_a_wrong_definition_is_refused(define, message):
    with pytest.raises((TypeError, ValueError), match=f"(?s){message}"):
        define()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, p: softplus(x, x), r"softplus\(\): too many positional"),
        (lambda x, p: softplus(p), "takes numbers, but x is pointer<fp32>"),
        (lambda x, p: extremes(x, x), "axis of extremes must be known at compile time"),
        (lambda x, p: extremes(x, {}), "a constant of an op is a number"),
        (lambda x, p: softplus(x.to(tl.float64)), r"body of softplus gives .*64.*but the op's result is fp32\[4\]"),
        (lambda x, p: tl.popcount(x), r"takes integers, not fp32\[4\]"),
    ],
)
def test_a_wrong_call_is_refused_at_its_line(call, message):
    builtin = tl.core.builtin(lambda x, p, _semantic=None: call(x, p))

    @tilery.jit
    def kernel(p):
        builtin(tl.load(p + tl.arange(0, 4)), p)

    with pytest.raises(tilery.CompilationError, match=message) as caught, tilery.settings(target="sm_90"):
        kernel[(1,)](X)
    assert place_of(kernel, "builtin(")[:-1] in str(caught.value)


def test_a_gpu_refuses_an_op_with_no_body():
    with pytest.raises(tilery.CompilationError, match="cube_root has no GPU body") as caught:
        with tilery.settings(simulate="sm_90"):
            applied(cube_root)
    assert place_of(apply, "OP(x)") in str(caught.value)
    with pytest.raises(ValueError, match="no body to check"):
        cube_root.check("interp", X)


def test_the_sanitizer_follows_lanes_through_an_op():
    @tilery.jit
    def unmasked(x_ptr, out_ptr):
        columns = tl.arange(0, 4)[None, :]
        x = tl.load(x_ptr + columns, mask=columns < 3)
        tl.store(out_ptr + columns, softplus(x))

    @tilery.jit
    def mixed(x_ptr, out_ptr):
        columns = tl.arange(0, 4)[None, :]
        x = tl.load(x_ptr + columns, mask=columns < 3)
        tl.store(out_ptr + tl.arange(0, 1), extremes(x)[1])

    for kernel in (unmasked, mixed):
        with pytest.raises(tilery.TritonError, match="has no `other`") as caught, tilery.settings(sanitize=True):
            kernel[(1,)](X, np.zeros(4, np.float32))
        assert place_of(kernel, "tl.load") in str(caught.value)


@tilery.jit
def inexact(x_ptr, out_ptr, OP: tl.constexpr):
    offsets = tl.arange(0, 128)
    x = tl.sin(tl.load(x_ptr + offsets)) * 3
    y = OP(x)
    tl.store(out_ptr + offsets, y + 1)


@pytest.mark.parametrize("kernel", [apply, inexact])
def test_the_verifier_holds_the_body_to_the_reference(kernel, tmp_path):
    arguments = (X, np.zeros_like(X), X.size)[: len(kernel.arg_names) - 1]
    with tilery.settings(simulate="sm_90", capture_dir=str(tmp_path)):
        (verdict,) = verify(kernel[(1,)], *arguments, softplus)
        assert verdict.elements >= 64 and not verdict.undecided
        with pytest.raises(VerificationError) as caught:
            verify(kernel[(1,)], *arguments, almost)
    assert f":{caught.value.verdict.divergence.line}:" in place_of(kernel, "OP(x)")


def test_the_verifier_allows_a_product_to_be_fused_across_an_ops_edge():
    @tilery.jit
    def body(a, b):
        return (a - b) * b

    @tilery.op(tl.float32, body=body)
    def exact(a, b):
        return (a - b) * b

    @tilery.jit
    def kernel(x_ptr, out_ptr):
        x = tl.load(x_ptr + tl.arange(0, 128))
        tl.store(out_ptr + tl.arange(0, 128), exact(x * 1.1, x))
        tl.store(out_ptr + 128 + tl.arange(0, 128), exact(x + 1, x) - x)

    with tilery.settings(simulate="sm_90"):
        assert verify(kernel[(1,)], X, np.zeros(256, np.float32))[0].elements == 256


@pytest.mark.parametrize("subject", SUBJECTS)
def test_check_passes_right_bodies(subject):
    verdict = softplus.check(subject, tl.float32)
    assert (verdict.kernel, verdict.subject, verdict.elements, verdict.wrong) == ("softplus", subject, 8192, 0)
    bits = np.arange(15, dtype=np.uint32)
    assert majority.check(subject, bits[:, None], bits, c=np.uint32(9)).elements == 225
    assert extremes.check(subject, tl.block_type(tl.float32, [4, 32]), axis=0).elements == 64


@pytest.mark.parametrize("subject", SUBJECTS)
def test_check_shows_the_operands_that_a_body_gets_wrong(subject):
    x = np.full((3, 500), -30, np.float32)
    x[2, 499] = 8
    with pytest.raises(
        VerificationError, match=r"almost\[2, 499\] is 8.008\d*, not from 8.0003.*, for x=8.0"
    ) as caught:
        almost.check(subject, x)
    assert (caught.value.verdict.elements, caught.value.verdict.wrong) == (1500, 1)


@pytest.mark.parametrize("dtype", [tl.bfloat16, tl.float16, tl.float32, tl.float64])
def test_the_tolerance_is_in_last_places_of_the_result(dtype):
    @tilery.jit
    def body(x):
        bits: tl.constexpr = tl.core.get_int_dtype(x.dtype.primitive_bitwidth, True)
        return (tl.where(tl.abs(x) < 3, 1.5, 2.5).to(x.dtype).to(bits, bitcast=True) + 2).to(x.dtype, bitcast=True)

    def defined(ulps):
        return tilery.op(dtype, body=body, ulps=ulps)(lambda x: np.where(abs(x) < 3, 1.5, 2.5))

    assert defined(2).check("interp", dtype).ok
    with pytest.raises(VerificationError, match="8,192 of 8,192"):
        defined(1).check("interp", dtype)


def run_python(script, *arguments, input=""):
    done = subprocess.run(
        [sys.executable, script, *arguments], input=input, capture_output=True, text=True, timeout=120
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize("stage", ["source", "ttir"])
def test_stored_ir_needs_the_definition_except_on_a_gpu(stage, tmp_path):
    source = ASTSource(apply, {"x_ptr": "*fp32", "out_ptr": "*fp32", "n": "i32"}, {"OP": softplus})
    text = tilery.compile(source, parse_target("sm_90")).asm[stage]
    assert _core.read_module(text, "text").text(True).count("tly.python_op") == 1

    def launch(text):
        path, out = tmp_path / "kernel.ttir", np.zeros(64, np.float32)
        path.write_text(text)
        tilery.compile(path)[(1,)](X, out, 64)
        np.testing.assert_allclose(out, softplus(X[:64]), atol=3e-7)

    launch(text)
    unknown = text.replace(f'"{__name__}.softplus"', '"elsewhere.softplus"')
    with pytest.raises(tilery.InterpreterError, match="elsewhere.softplus is not defined in this process") as caught:
        launch(unknown)
    assert place_of(apply, "OP(x)") in str(caught.value)
    with pytest.raises(tilery.InterpreterError, match="majority is defined differently"):
        launch(text.replace('.softplus"', '.majority"'))
    with tilery.settings(simulate="sm_90"):
        launch(unknown)


def test_nothing_is_written_when_an_op_is_missing(tmp_path):
    (path := tmp_path / "kernel.ttir").write_text(
        """tt.func public @kernel(%p: !tt.ptr<f32>, %x: f32) {
          tt.store %p, %x : !tt.ptr<f32>
          %y = tly.python_op "missing"(%x) : (f32) -> f32
          tt.store %p, %y : !tt.ptr<f32>
          tt.return
        }"""
    )
    out = np.zeros(1, np.float32)
    with pytest.raises(tilery.InterpreterError, match="missing is not defined"):
        tilery.compile(path)[(1,)](out, 1.0)
    assert out == 0


def test_the_debugger_steps_over_an_op_and_calls_it_at_the_prompt(tmp_path):
    (script := tmp_path / "script.py").write_text(
        """import numpy as np, tilery, tilery.language as tl
@tilery.op(tl.int32)
def gcd(a, b):
    return np.gcd(a, b)
@tilery.jit
def kernel(out):
    x = tl.arange(4, 8)
    breakpoint()
    y = gcd(x, 6)
    tl.store(out + x - 4, y)
kernel[(1,)](out := np.zeros(4, np.int32))
print("stored", out)
"""
    )
    shown = run_python(script, input="p 'prompt', gcd(x, 35).tolist()\nuntil 10\np 'stepped', y.tolist()\nc\n")
    for line in ("('prompt', [1, 5, 1, 7])", "('stepped', [2, 1, 6, 1])", "stored [2 1 6 1]"):
        assert line in shown


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
@pytest.mark.parametrize("settings", [{}, {"simulate": "sm_90", "verify": True}])
def test_popcount(dtype, settings):
    x = np.random.default_rng(0).integers(0, 256, 1024, np.uint8).view(dtype)
    x[:2] = 0, ~x.dtype.type(0)
    with tilery.settings(**settings):
        assert applied(tl.popcount, x).tolist() == np.unpackbits(x.view(np.uint8)).reshape(x.size, -1).sum(1).tolist()


def test_the_matrix_has_cases_for_a_new_row():
    cases = [case for case in matrix("sm_90", [4]) if case.name.startswith("math.ctpop")]
    assert [Examination("sim:sm_90").examine_generated(case).status for case in cases] == ["passed"] * 4


def test_the_manuals_diff_is_in_the_tree():
    (diff,) = re.findall(r"```diff\n(.*?)```", (ROOT / "docs/new-ops.md").read_text(), re.DOTALL)
    parts = re.findall(r"^\+\+\+ (.*)\n((?:(?!\+\+\+ ).*\n)*)", diff, re.MULTILINE)
    assert len(parts) == 2
    for file, lines in parts:
        assert {line[1:] for line in lines.splitlines() if line[:1] == "+"} <= {*(ROOT / file).read_text().splitlines()}


def test_the_manuals_examples_run(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/new-ops.md").read_text(), re.DOTALL)
    (script := tmp_path / "manual.py").write_text("\n".join([*blocks, "print('ran')"]))
    assert run_python(script).endswith("ran\n")


def test_a_check_on_the_wrong_type_says_so():
    with pytest.raises(TypeError, match="^x must be an array, or a type of the language"):
        softplus.check("interp", np.float32)
    with pytest.raises(TypeError, match=r"^the body of softplus gives fp64\[1024\]"):
        softplus.check("interp", tl.float64)
