"""A faulty kernel gets an error that says where, why and what to change."""

import pickle
import traceback

import numpy as np
import pytest
from snippets import build, define

import tilery
import tilery.language as tl
from tilery.compiler.errors import CompilationError, CompileTimeAssertionFailure, UnsupportedLanguageConstruct

ROW = "row = tl.arange(0, 4)\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("offsets = n\nofsets + 1", "ofsets is not defined\nDid you mean offsets"),
        ("tl.arnage(0, 4)", "Did you mean arange"),
        ("abs(n)", "Use tl.abs"),
        ("PLAIN", "Cannot access global variable PLAIN"),
        ("x = 'text'", "tl.constexpr = 'text'"),
        ("x = 4\ntl.arange(0, x)", "run-time value of type int32\nAnnotate"),
        ("for i in tl.static_range(2):\n    x: tl.constexpr = i", "already defined"),
        ("x: tl.constexpr = 1\nx.to(tl.int64)", "do_not_specialize"),
        ("for i in range(n):\n    x = i\nx", "first bound inside a loop"),
        ("if n > 0:\n    x = 1\nx", "only one branch"),
        ("x = 0\nif n > 0:\n    x = 0.5", "Mismatched type for x: it is fp32 .* and int32"),
        ("x = 0\nfor i in range(n):\n    x += 0.5", "x is int32 before the loop, but fp32"),
        ("x: tl.constexpr = 0\nwhile n > 0:\n    x += 1", "Make it a run-time value"),
        ("1 if n > 0 else 0.5", "inconsistent types: int32 and fp32"),
        ("if True:\n    return 1\nreturn 0.5", "Inconsistent return types"),
        ("for i in range(0, n, 0):\n    pass", "step cannot be zero"),
        ("for i in range(0.5):\n    pass", "integer scalars"),
        (ROW + "if row > 0:\n    pass", "tl.where"),
        ("(n, n) + tl.sum", "not iterable"),
        ("tl.maximum(*tl.sum)", "not iterable"),
        ("a, b, c = n, n", "not enough values"),
        ("n.to(tl.int8) + 128", "128 is out of range for int8"),
        ("n.to(tl.uint32) + -1", "negative constant"),
        ("n + 2**64", "out of range for 64 bits"),
        ("n // n.to(tl.uint32)", "different signedness"),
        ("n // 2.0", "takes integers"),
        ("n and n", "int1"),
        ("out * 2", "A pointer can only"),
        ("out.to(tl.int32)", "64-bit"),
        ("n.to(tl.int8, bitcast=True)", "one width"),
        ("n.to(tl.float32, fp_downcast_rounding='rtz')", "only when a float narrows"),
        ("n.to('float32')", "expected a dtype"),
        ("tl.exp(n.to(tl.float16))", "but got fp16"),
        ("tl.zeros((3,), tl.int32)", "power of 2\nIt is 3"),
        (ROW + "row + tl.arange(0, 8)", r"\[4\] and \[8\] have incompatible dimensions"),
        (ROW + "row[0]", "unsupported tensor index"),
        (ROW + "row.reshape(8)", "number of elements"),
        (ROW + "tl.store(out, row)", r"value has shape \[4\], but the pointers have shape \[\]"),
        ("tl.load(n)", "needs pointers"),
        ("tl.load(out, other=0)", "without `mask`"),
        ("tl.load(out, mask=n)", "must be boolean"),
        ("tl.load(out, boundary_check=(0,))", "does not apply"),
        ("tl.load(out, eviction_policy='soon')", "'evict_first', 'evict_last', not 'soon'"),
        ("tl.store(out, None)", "cannot convert None"),
        ("tl.advance(tl.make_block_ptr(out, (n,), (1,), (0,), (4,), (0,)), (4,))", "not being used"),
        ("tl.make_block_ptr(out, (n,), (1, 1), (0,), (4,), (0,))", "expected 1 strides"),
        ("tl.make_tensor_descriptor(out, (n,), (2,), (4,))", "last stride must be 1"),
        ("x = tl.zeros((16, 16), tl.float16)\ntl.dot(x, x.to(tl.float32))", "same dtype"),
        (ROW + "tl.reduce(row, 0, tl.sigmoid)", "too many positional"),
        (ROW + "tl.reduce(row, 0, tl.maximum)", "expected a @jit function"),
    ],
)
def test_faults_are_explained(body, message):
    with pytest.raises(CompilationError, match=message):
        build(body, PLAIN=3)


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n):\n    break",
        "for i in range(n):\n    return",
        "for i in range(n):\n    pass\nelse:\n    pass",
        "for i in (1, 2):\n    pass",
        "while True:\n    pass",
        "if 'text':\n    pass",
        "a = b = n",
        "0 < n < 4",
        "1 in (1, 2)",
        "n ** 2",
        "f'{n}'",
        "lambda: 0",
        "t = (n, n)\nt[0] = 1",
        "tl.load(**n)",
    ],
)
def test_unsupported_python_comes_with_advice(body):
    with pytest.raises(UnsupportedLanguageConstruct) as caught:
        build(body)
    assert "\n" in caught.value.error_message


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tl.arange(0, 2**21)", "maximum tensor numel"),
        ("x = tl.arange(0, 2048)\nx[:, None] + x", "maximum tensor numel"),
        ("tl.zeros([1] * 27, tl.int32)", "at most 26 axes"),
        ("for i in tl.static_range(10**12):\n    pass", "cannot unroll more than 65536"),
        ("n" + " + n" * 1600, "1500 levels"),
        ("t = n\nfor i in tl.static_range(2000):\n    t = (t,)", "at most 32 deep"),
        ("t = n\nfor i in tl.static_range(30):\n    t = (t, t)", "at most 4096 items"),
        ("t = (None,) * 10**10", "at most 4096 items"),
        ("if n == 0:\n    pass\n" + "elif n == 1:\n    pass\n" * 200, "nest more than 199"),
        ("for i in tl.static_range(512):\n    for j in tl.static_range(512):\n        pass", "cannot unroll"),
        ("10**10**10", "exponent"),
        ("2**31 * 'text'", "repeat count"),
        ("for i in tl.static_range(9000):\n    tl.cdiv(i, 2)", "8192 versions"),
        ("forever(n)", "recursion is not supported"),
        ("deeper(0)", "calls nest more than 64"),
    ],
    ids=lambda text: text[:20],
)
def test_limits_are_refused(body, message):
    source = """
        @tilery.jit
        def forever(x):
            return forever(x)

        @tilery.jit
        def deeper(depth):
            return deeper(depth + 1)
    """
    scope = define(source)
    with pytest.raises(CompilationError, match=message) as caught:
        build(body, forever=scope["forever"], deeper=scope["deeper"])
    assert str(caught.value).count("\n") < 40


@tilery.jit
def helper(größe):
    return größe + tl.sum(größe, axis=3)


@tilery.jit
def caller(out):
    tl.store(out, helper(tl.arange(0, 4)))


def test_an_error_shows_the_users_calls_and_nothing_of_tilerys():
    with pytest.raises(CompilationError) as caught:
        caller[(1,)](np.zeros(1, np.int32))
    assert str(caught.value).splitlines() == [
        f"{__file__}:{caller.fn.__code__.co_firstlineno + 2}: in caller, at 2:18:",
        "    tl.store(out, helper(tl.arange(0, 4)))",
        "                  ^",
        f"{__file__}:{helper.fn.__code__.co_firstlineno + 2}: in helper, at 2:21:",
        "def helper(größe):",
        "    return größe + tl.sum(größe, axis=3)",
        "                   ^",
        "invalid axis 3 for a tensor of rank 1",
    ]
    assert tilery.__path__[0] not in "".join(traceback.format_exception(caught.value))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_static_assert_keeps_its_class_through_calls():
    @tilery.jit
    def check(size):
        tl.static_assert(size > 4, f"{size} is too small")

    build("check(8)\ntl.static_assert(True, undefined)", check=check)
    with pytest.raises(CompileTimeAssertionFailure, match="2 is too small"):
        build("check(2)", check=check)


def test_a_warning_points_at_the_users_line():
    with pytest.warns(UserWarning, match="non-boolean") as caught:
        build("pass\ntl.where(n, 1, 2)")
    assert (caught[0].filename.startswith("<snippet"), caught[0].lineno) == (True, 4)
