"""The typing rules and the builtins."""

import ctypes
import inspect
import math

import numpy as np
import pytest
from snippets import build, run

import tilery
import tilery.language as tl

VALUES = """
flag = n > 0
i8, u8, u32, i64 = n.to(tl.int8), n.to(tl.uint8), n.to(tl.uint32), n.to(tl.int64)
f16, bf16, f32, f64 = n.to(tl.float16), n.to(tl.bfloat16), n.to(tl.float32), n.to(tl.float64)
e4, e5 = f32.to(tl.float8e4nv), f32.to(tl.float8e5)
row = tl.arange(0, 4)
square = tl.zeros((32, 32), tl.float16)
"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("flag + flag", "int1"),
        ("flag + 1", "int32"),
        ("i8 + 1", "int8"),
        ("i8 + u8", "uint8"),
        ("u8 + n", "int32"),
        ("n + u32", "uint32"),
        ("u32 + i64", "int64"),
        ("n / n", "fp32"),
        ("i8 * 0.5", "fp32"),
        ("bf16 * 2.0", "bf16"),
        ("bf16 * f32", "fp32"),
        ("bf16 + n", "fp32"),
        ("bf16 + f16", "fp16"),
        ("f16 + i64", "fp16"),
        ("f16 / f16", "fp32"),
        ("f16 % 2", "fp32"),
        ("f32 + f64", "fp64"),
        ("e4 + e4", "fp8e4nv"),
        ("e4 % e5", "fp16"),
        ("e4 + e5", "fp16"),
        ("tl.maximum(bf16, bf16)", "fp32"),
        ("tl.maximum(f16, 0)", "fp16"),
        ("tl.maximum(f16, 0.0)", "fp32"),
        ("tl.where(flag, f16, 0.0)", "fp16"),
        ("tl.where(flag, 1, 2.5)", "fp32"),
        ("f16.exp()", "fp16"),
        ("tl.to_tensor(2**31)", "uint32"),
        ("tl.to_tensor(2**32)", "int64"),
        ("tl.to_tensor(2**63)", "uint64"),
        ("tl.to_tensor(1e-40)", "fp64"),
        ("tl.to_tensor(float('inf'))", "fp32"),
        ("row[:, None] + row", "int32[4, 4]"),
        ("n[None]", "int32[1]"),
        ("out + row", "pointer<int32>[4]"),
        ("tl.load(out + row[None, :], mask=row[:, None] < n)", "int32[4, 4]"),
        ("tl.expand_dims(row, (0, -1))", "int32[1, 4, 1]"),
        ("tl.squeeze(tl.unsqueeze(row, 1), 1)", "int32[4]"),
        ("tl.join(n, n)", "int32[2]"),
        ("tl.split(tl.join(n, n))[0]", "int32"),
        ("tl.cat(square, square, dim=1)", "fp16[32, 64]"),
        ("tl.dot(square, square)", "fp32[32, 32]"),
        ("tl.dot(square, square, square)", "fp16[32, 32]"),
        ("tl.dot(square.to(tl.int8), square.to(tl.int8))", "int32[32, 32]"),
        ("tl.dot(square.to(tl.float64), square.to(tl.float64))", "fp64[32, 32]"),
        ("tl.dot(square.reshape(2, 2, 16, 16), square.reshape(2, 2, 16, 16))", "fp32[2, 2, 16, 16]"),
        ("tl.sum(square, keep_dims=True)", "fp16[1, 1]"),
    ],
)
def test_result_types(expression, expected, capsys):
    build(f"{VALUES}tl.static_print(show({expression}))", show=tilery.constexpr_function(lambda x: repr(x)))
    assert capsys.readouterr().out == f"{expected}\n"


@pytest.mark.parametrize(
    ("expression", "n", "expected"),
    [
        ("n // 2", -7, -3),
        ("n % 2", -7, -1),
        ("-7 // 2", 0, -4),
        ("n >> 1", -8, -4),
        ("n.to(tl.uint32) >> 28", -8, 15),
        ("n.to(tl.int8) >> tl.cast(1, tl.uint8)", -8, 252),
        ("-16 >> n", 2, -4),
        ("n.to(tl.int1)", 256, 1),
        ("n.to(tl.uint32) < 5", -1, 0),
        ("(-n.to(tl.float32)).to(tl.int32, bitcast=True)", 0, 0),
        ("tl.full((), -0.0, tl.float32).to(tl.int32, bitcast=True)", 0, -(2**31)),
        ("n.to(tl.float32).to(tl.float16, fp_downcast_rounding='rtz')", 4095, 4094),
        ("n.to(tl.float8e4nv) * 3", 7, 20),
        ("(out + n.to(tl.uint8)).to(tl.int64) - out.to(tl.int64)", 200, 800),
        ("(out - n.to(tl.uint8)).to(tl.int64) - out.to(tl.int64)", 200, -800),
        ("(n > 0) and (n < 9) and True", 3, 1),
        ("False and undefined", 0, 0),
        ("not n > 0", 3, 0),
        ("min(n, 5, 9) + max(2, 3)", 7, 8),
        ("int(math.sqrt(16)) + len(f'{2.5:.3f}{tl.int8}')", 0, 13),
        ("tl.sum(tl.arange(0, 2 * tl.cdiv(7, 2)))", 0, 28),
        ("5 if tl.cdiv(7, 2) == 4 else undefined", 0, 5),
        ("1 if (0 - tl.cdiv(7, 1)) // 2 == -3 else 2", 0, 1),
        ("tl.cdiv(-8, 2)", 0, -4),
        ("(0 - tl.cdiv(7, 1)) // 2", 0, -3),
    ],
)
def test_values(expression, n, expected, backend):
    backend.require(89 if "float8e4nv" in expression else 80)
    assert run(f"tl.store(out, {expression})", n, math=math) == [expected]


@pytest.mark.parametrize("dim", [0, 1])
def test_cat_keeps_the_order(dim):
    body = f"""
        a = tl.arange(0, 8).reshape(2, 4)
        tl.store(out + tl.arange(0, 16), tl.cat(a, a + 8, dim={dim}).ravel())
    """
    a = np.arange(8).reshape(2, 4)
    assert run(body, count=16) == np.concatenate([a, a + 8], dim).ravel().tolist()


def test_block_pointers_pad_on_both_sides_and_advance():
    @tilery.jit
    def kernel(x, out, rows, columns):
        source = tl.make_block_ptr(x, (rows, columns), (columns, 1), (-1, -2), (4, 4), (1, 0))
        target = tl.make_block_ptr(out, (4, 7), (8, 1), (0, 0), (4, 4), (1, 0))
        for _ in range(2):
            block = tl.load(source, boundary_check=(0, 1), padding_option="nan")
            target.store(block.to(target.dtype.element_ty), boundary_check=(1,))
            source, target = source.advance((0, 4)), tl.advance(target, (0, 4))

    x, out = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros((4, 8), np.float16)
    kernel[(1,)](x, out, 2, 3)
    expected = np.pad(x, ((1, 1), (2, 3)), constant_values=np.nan)
    expected[:, 7] = 0
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("n + 2147483647", "int32 overflow detected for operation add"),
        ("n.to(tl.uint8) - 3", "int8 overflow detected for operation sub"),
        ("n.to(tl.int16) * 16384", "int16 overflow detected for operation mul"),
        ("assert n < 0, 'too big'", "too big"),
        ("tl.device_assert(tl.arange(0, 4) < n, 'lane', mask=tl.arange(0, 4) < 3)", "lane"),
        ("tl.expect_zero(n, True)", "not zero"),
    ],
)
def test_checks_run_only_under_debug(statement, message, backend):
    run(statement, 2)
    if backend.is_hardware:
        return  # a failed check would end the process's use of the GPU
    with pytest.raises(tilery.TritonError, match=message):
        run(statement, 2, options={"debug": True})


def test_unchecked_arithmetic_and_masked_lanes_pass_under_debug():
    body = """
        tl.device_assert(tl.arange(0, 4) < n, mask=tl.arange(0, 4) < 2)
        tl.store(out, tl.add(n, 2147483647, sanitize_overflow=False))
    """
    assert run(body, 2, options={"debug": True}) == [-(2**31) + 1]


def test_print_gives_one_line_for_each_lane(capfd):
    body = """
        tl.device_print("100% {n}", n, n.to(tl.uint8) - 4)
        tl.device_print("tile", tl.arange(0, 4).reshape(2, 2) * 0.5)
    """
    run(body, 3)
    ctypes.CDLL(None).fflush(None)
    assert sorted(capfd.readouterr().out.splitlines()) == [
        "pid (0, 0, 0) idx () 100% {n}: (operand 0) 3",
        "pid (0, 0, 0) idx () 100% {n}: (operand 1) 255",
        *(f"pid (0, 0, 0) idx ({i // 2}, {i % 2}) tile: {i / 2:f}" for i in range(4)),
    ]


DOT = "x = tl.zeros((16, {k}), tl.{dtype})\ntl.dot(x, x.T)"


def test_targets_differ_in_types_precisions_and_limits():
    for target, is_tf32 in [("cpu", True), ("sm_90", True), ("gfx942", True), ("gfx1100", False)]:
        assert ("tf32" in build(DOT.format(k=16, dtype="float32"), target)) == is_tf32
    build(DOT.format(k=4, dtype="float16"), "gfx942")
    build(DOT.format(k=32, dtype="float8e4b8"), "cpu")
    with pytest.raises(tilery.CompilationError, match="K >= 16"):
        build(DOT.format(k=8, dtype="float16"), "cpu")
    with pytest.raises(tilery.CompilationError, match="fp8e4nv is not supported in this architecture"):
        build(DOT.format(k=32, dtype="float8e4nv"), "sm_80")


@pytest.mark.parametrize(
    ("target", "expected"),
    [("cpu", "False False False"), ("sm_90", "True True False"), ("gfx942", "False False True")],
)
def test_target_info_follows_the_compilation(target, expected, capsys):
    questions = "info.is_cuda(), info.cuda_capability_geq(8, 9), info.is_hip_cdna3()"
    build(f"tl.static_print({questions})", target, info=tl.target_info)
    assert capsys.readouterr().out.strip() == expected


def test_variables_and_hints_reach_the_ir():
    text = build("start = tl.multiple_of(n * 2, 8)")
    assert "%start = arith.muli" in text
    assert "tt.divisibility" in text
    assert all(f'tly.bind %{name}, "{name}"' in text for name in ("out", "n", "start"))


def test_builtins_have_signatures_and_need_a_kernel():
    assert "_semantic" in inspect.signature(tl.core.view).parameters
    assert list(inspect.signature(tl.atomic_add).parameters)[:3] == ["pointer", "val", "mask"]
    with pytest.raises(ValueError, match="inside a kernel"):
        tl.arange(0, 4)
    with pytest.raises(RuntimeError, match="outside of a kernel"):
        tl.cdiv(4, 2)


def test_dtypes_describe_themselves():
    assert tl.str_to_ty("*ku8") == tl.pointer_type(tl.uint8, const=True) != tl.pointer_type(tl.uint8)
    assert tl.core.get_int_dtype(16, False) is tl.uint16
    assert (tl.int8.get_int_min_value(), tl.uint8.get_int_max_value(), tl.bfloat16.itemsize) == (-128, 255, 2)
    assert repr(tl.bfloat16) == "triton.language.bfloat16"
