"""Inline PTX: instructions against values worked out from the PTX manual, the forms of text, and the errors."""

import re

import ml_dtypes
import numpy as np
import pytest

import tilery
import tilery.language as tl

pytestmark = pytest.mark.nvidia

INF, NAN = np.inf, np.nan
ONES = 0xFFFFFFFF


@tilery.jit
def _run(out, pointers, ASM: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr, N: tl.constexpr):
    lanes = tl.program_id(0) * N + tl.arange(0, N)
    args = [tl.load(pointer + lanes) for pointer in pointers]
    tl.store(out + lanes, tl.inline_asm_elementwise(ASM, CONSTRAINTS, args, out.dtype.element_ty, True, PACK))


def run(asm, dtype, *arrays, pack=1, constraints=None):
    out = np.zeros(len(arrays[0]), dtype)
    block = min(len(out), 1024)
    _run[(len(out) // block,)](out, arrays, asm, constraints or "=r" + ",r" * len(arrays), pack, block)
    return out


def bits(value):
    return int(np.float32(value).view(np.uint32)) if isinstance(value, float) else value % 2**64


# The mnemonic, its sources, and its result. A Python float stands for the bits of a float32.
CASES = [
    ("add.s32", [-1, 3], 2),
    ("add.sat.s32", [2**31 - 1, 5], 2**31 - 1),
    ("add.u16x2", [0x0001FFFF, 0x00010002], 0x00020001),
    ("sub.u16", [0, 1], 0xFFFF),
    ("mul.hi.s32", [-2, 3], ONES),
    ("mul.hi.u64", [2**63, 6], 3),
    ("mul.wide.s32", [-2, 3], -6),
    ("mad.lo.u32", [2**31, 2, 9], 9),
    ("mad.wide.u32", [ONES, 2, 2**40], 2**40 + 2 * ONES),
    ("mul24.hi.u32", [0xFF800000, 4], 0x200),
    ("sad.s32", [-3, 4, 1], 8),
    ("div.s32", [-7, 2], ONES - 2),
    ("div.s64", [-(2**63), -1], -(2**63)),
    ("rem.u32", [7, 0], ONES),
    ("abs.s16", [0xFFFE], 2),
    ("min.u32", [-1, 2], 2),
    ("min.s32", [-1, 2], ONES),
    ("max.relu.s16x2", [0xFFFF0003, 0xFFFE0001], 3),
    ("popc.b64", [-1], 64),
    ("clz.b32", [0], 32),
    ("bfind.s32", [-5], 2),
    ("bfind.shiftamt.u32", [0x100], 23),
    ("brev.b32", [1], 2**31),
    ("bfe.u32", [0xABCD, 4, 8], 0xBC),
    ("bfe.s32", [0xABCD, 4, 8], 0xFFFFFFBC),
    ("bfe.s32", [2**31, 40, 3], ONES),
    ("bfi.b32", [0xFF5, 0xAAAA, 4, 4], 0xAA5A),
    ("szext.wrap.s32", [0x80, 8], 0xFFFFFF80),
    ("bmsk.clamp.b32", [28, 40], 0xF0000000),
    ("dp4a.s32.u32", [0x01FF0203, 0x0AFF0101, 100], 100 + 3 + 2 - 255 + 10 & ONES),
    ("dp2a.hi.u32.s32", [0x00020003, 0xFF050000, 0], 13),
    ("lop3.b32", [0xF0, 0xCC, 0xAA, 0x1A], 0x1A),
    ("cnot.b32", [0], 1),
    ("shl.b32", [1, 32], 0),
    ("shr.s32", [-8, 99], ONES),
    ("shr.b32", [-8, 28], 15),
    ("shf.l.wrap.b32", [0xAB000000, 0xCD, 40], 0xCDAB),
    ("shf.r.clamp.b32", [1, 2, 99], 2),
    ("prmt.b32", [0x33228100, 0x77665544, 0x7194], 0x7781FF44),
    ("prmt.b32.b4e", [0x33221100, 0x77665544, 1], 0x66770011),
    ("slct.u32.f32", [1, 2, -0.0], 1),
    ("set.lt.u32.s32", [-1, 0], ONES),
    ("set.geu.f32.f32", [NAN, 1.0], 1.0),
    ("set.ne.u32.f32", [NAN, 1.0], 0),
    ("set.gt.f16x2.f16x2", [0x40003C00, 0x3C004000], 0x3C000000),
    ("testp.subnormal.f32", [1e-40], 1),
    ("add.rp.f32", [1.0, 1e-30], 1 + 2.0**-23),
    ("add.rm.f32", [1.0, -1.0], -0.0),
    ("add.ftz.f32", [1e-40, 0.0], 0.0),
    ("mul.sat.f32", [3.0, 4.0], 1.0),
    ("mul.rz.f32", [1e30, 1e30], 0x7F7FFFFF),
    ("mul.f32", [INF, 0.0], 0x7FFFFFFF),
    ("fma.rn.f32", [1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80], 1 + 2.0**-11 + 2.0**-23),
    ("fma.rn.bf16", [0x3F88, 0x3F88, 0x0080], 0x3F91),
    ("fma.rn.relu.f16x2", [0xBC003C00, 0x40004000, 0], 0x4000),
    ("add.f32x2", [bits(1.0) << 32 | bits(2.0), bits(3.0) << 32 | bits(5.0)], bits(4.0) << 32 | bits(7.0)),
    ("div.rz.f64", [0x3FF0 << 48, 0x4024 << 48], 0x3FB9999999999999),
    ("rcp.approx.ftz.f32", [4.0], 0.25),
    ("rsqrt.approx.f32", [4.0], 0.5),
    ("ex2.approx.ftz.f32", [-130.0], 0.0),
    ("ex2.approx.f16x2", [0x40003C00], 0x44004000),
    ("lg2.approx.f32", [8.0], 3.0),
    ("copysign.f32", [-1.0, 5.0], -5.0),
    ("min.f32", [NAN, 2.0], 2.0),
    ("min.f32", [0.0, -0.0], -0.0),
    ("max.f32", [1.0, 2.0, 3.0], 3.0),
    ("max.NaN.f32", [NAN, 2.0], 0x7FFFFFFF),
    ("min.NaN.xorsign.abs.f32", [-7.0, 2.0], -2.0),
    ("max.xorsign.abs.f32", [-7.0, -2.0], 7.0),
    ("cvt.s32.s8", [0x180], -128),
    ("cvt.u32.u8", [0x180], 128),
    ("cvt.sat.u8.s32", [-4], 0),
    ("cvt.sat.s8.s32", [-400], -128),
    ("cvt.pack.sat.s8.s32.b32", [300, -1, 0xABCD], 0xABCD7FFF),
    ("cvt.rni.s32.f32", [2.5], 2),
    ("cvt.rzi.u8.f32", [999.0], 255),
    ("cvt.rzi.s32.f32", [NAN], 0),
    ("cvt.rmi.f32.f32", [-0.5], -1.0),
    ("cvt.rp.f32.u32", [2**24 + 1], 2.0**24 + 2),
    ("cvt.rz.f16.u32", [70000], 0x7BFF),
    ("cvt.f32.bf16", [0x3FC0], 1.5),
    ("cvt.rn.f16.f32", [1e6], 0x7C00),
    ("cvt.rn.satfinite.f16.f32", [INF], 0x7BFF),
    ("cvt.rm.f16.f32", [-1e-20], 0x8001),
    ("cvt.rn.relu.bf16x2.f32", [1.0, -1.0], 0x3F800000),
    ("cvt.rna.tf32.f32", [1 + 2.0**-11], 1 + 2.0**-10),
    ("cvt.rn.tf32.f32", [1 + 2.0**-11], 1.0),
    ("cvt.rn.satfinite.e4m3x2.f32", [1e9, -1.0], 0x7EB8),
    ("cvt.rn.satfinite.e5m2x2.f16x2", [0x7C003C00], 0x7B3C),
    ("cvt.rn.satfinite.e2m1x2.f32", [NAN, -2.5], 0x7C),
    ("cvt.rp.satfinite.ue8m0x2.f32", [1.01, 3e38], 0x80FE),
    ("cvt.rz.ue8m0x2.f32", [NAN, 0.0], 0xFF00),
    ("cvt.rn.bf16x2.ue8m0x2", [0x7F00], 0x3F800040),
]


def register_bits(mnemonic, count):
    """Of the result, then of each source."""
    name, *suffixes = mnemonic.split(".")
    types = [re.fullmatch(r"(?:[bsuf]|bf|tf)(\d+)(x2)?|(u?e\dm\dx2)", suffix) for suffix in suffixes]
    sizes = [16 if found[3] else max(16, int(found[1]) * (2 if found[2] else 1)) for found in types if found]
    result, sources = sizes[0], [sizes[-1]] * count
    if name == "popc":
        result = 32
    if "wide" in suffixes:
        result = 64
        sources[2:] = [64] * (count - 2)
    return [32] * (1 + count) if "pack" in suffixes else [result, *sources]


def capability_for(mnemonic):
    newest = {
        "f32x2|e2m|e3m|ue8m0|^max.f32": 100,
        "16x2$(?<!f16x2)|rn.tf32|^(mul|sub).bf16": 90,
        "e4m3|e5m2": 89,
        "xorsign": 86,
    }
    return next((capability for pattern, capability in newest.items() if re.search(pattern, mnemonic)), 80)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("mnemonic, sources, expected", CASES, ids=[case[0] for case in CASES])
def test_instruction(mnemonic, sources, expected, backend):
    backend.require(capability_for(mnemonic))
    sizes = [64] * (1 + len(sources)) if backend.is_reference else register_bits(mnemonic, len(sources))
    operands = [f"${i + 1}" for i in range(len(sources))]
    if mnemonic == "lop3.b32":
        operands[3] = str(sources[3])
    asm = f"{mnemonic} $0, {', '.join(operands)};"
    if mnemonic.startswith("testp"):
        asm = f"{{.reg .pred p; {mnemonic} p, $1; selp.u32 $0, 1, 0, p;}}"
    arrays = [
        np.full(2, bits(source) % 2**size, f"uint{size}") for source, size in zip(sources, sizes[1:], strict=True)
    ]
    constraints = "=" + ",".join({16: "h", 32: "r", 64: "l"}[size] for size in sizes)
    assert hex(run(asm, f"uint{sizes[0]}", *arrays, constraints=constraints)[1]) == hex(bits(expected) % 2 ** sizes[0])


@pytest.mark.parametrize(
    "name, dtype",
    [
        ("e2m1x2", ml_dtypes.float4_e2m1fn),
        ("e2m3x2", ml_dtypes.float6_e2m3fn),
        ("e3m2x2", ml_dtypes.float6_e3m2fn),
        ("e4m3x2", ml_dtypes.float8_e4m3fn),
        ("e5m2x2", ml_dtypes.float8_e5m2),
    ],
)
def test_small_floats_match_ml_dtypes(name, dtype, backend):
    backend.require(capability_for(name))
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = np.where(np.isnan(halves), 0, halves).astype(np.float32)
    largest = float(ml_dtypes.finfo(dtype).max)
    expected = x.clip(-largest, largest).astype(dtype)
    codes = run(f"cvt.rn.satfinite.{name}.f32 $0, 0.0, $1;", np.uint16, x, constraints="=h,r")
    np.testing.assert_array_equal(codes, expected.view(np.uint8))
    pairs = run(f"cvt.rn.f16x2.{name} $0, $1;", np.uint32, codes, constraints="=r,h")
    np.testing.assert_array_equal(pairs, expected.astype(np.float16).view(np.uint16))


@pytest.mark.parametrize("name, dtype", [("f16x2", np.float16), ("bf16x2", ml_dtypes.bfloat16)])
def test_packed_halves(name, dtype, backend):
    backend.require(capability_for(f"mul.{name}"))
    a, b = np.random.default_rng(0).standard_normal((2, 512)).astype(dtype)
    assert run(f"mul.{name} $0, $1, $2;", dtype, a, b, pack=2).tobytes() == (a * b).tobytes()
    asm = f"sub.{name} $0, $2, $4; sub.{name} $1, $3, $5;"
    assert run(asm, dtype, a, b, pack=4, constraints="=r,=r,r,r,r,r").tobytes() == (a - b).tobytes()


def test_a_tile_may_be_smaller_than_its_pack():
    assert run("add.u32 $0, $1, 0x01010101;", np.uint8, np.array([4, 9], np.uint8), pack=4).tolist() == [5, 10]


def test_softplus_with_predicates():
    asm = """{
        .reg .pred p;
        setp.gt.f32 p, ${1}, 20.;  // large inputs pass through
        @p  mov.f32 $0, $1;
        @!p mul.f32 $0, $1, 1.4426950408889634;
        @!p ex2.approx.ftz.f32 $0, $0;
        @!p add.f32 $0, $0, 0f3F800000; /* 1.0 */
        @!p lg2.approx.ftz.f32 $0, $0;
        @!p mul.f32 $0, $0, 6.931471805599453e-1;
    }"""
    x = np.linspace(-5, 100, 256, dtype=np.float32)
    np.testing.assert_allclose(run(asm, np.float32, x), np.logaddexp(0, x), rtol=1e-5, atol=4e-7)


@pytest.mark.reference
@pytest.mark.parametrize("name, function", [("tanh", np.tanh), ("sin", np.sin), ("cos", np.cos)])
def test_approximations_give_the_true_value(name, function):
    x = np.linspace(-3, 3, 128, dtype=np.float32)
    np.testing.assert_allclose(run(f"{name}.approx.f32 $0,$1;", np.float32, x), function(x), rtol=3e-7)


@pytest.mark.parametrize(
    "asm, function",
    [
        ("{.reg .b8 b<4>; mov.b32 {b0, b1, b2, b3}, $1; mov.b32 $0, {b3, b2, b1, b0};}", lambda x: x.byteswap()),
        ("{.reg .b16 h; mov.b32 {_, h}, $1; cvt.u32.u16 $0, h;}", lambda x: x >> 16),
        ("{.reg.u32 t; mov.u32 t, 5; {.reg .u32 t; mov.u32 t, 7;} add.u32 $0, $1, t;}", lambda x: x + 5),
        ("lop3.b32 $0, $1, 0xff, 0b100000000, (0xf0 & 0xcc) | 0xaa;", lambda x: x & 0xFF | 0x100),
        ("add.s32 $0, $1, -(1 << 2) * 2 + 010;", lambda x: x),
        ("{.reg .pred p, q; setp.lo.u32 p|q, $1, 99999; selp.u32 $0, 1, 2, q;}", lambda x: np.where(x < 99999, 2, 1)),
        ("{.reg .pred p; setp.eq.u32 p, $1, 0; setp.ge.and.s32 p, $1, 0, !p; selp.b32 $0, 1, 0, p;}", lambda x: x > 0),
        (
            "{.reg .pred p; mov.u32 $0, 3; setp.lt.u32 p, $1, 5000; @p bra DONE; mov.u32 $0, 4; DONE: }",
            lambda x: np.where(x < 5000, 3, 4),
        ),
        ("{.reg .u32 t; add.cc.u32 t, $1, 0xffffffff; addc.u32 $0, 0, 0;}", lambda x: x > 0),
        ("{.reg .u32 t; sub.cc.u32 t, $1, 1; subc.u32 $0, 1, 0;}", lambda x: x > 0),
        ("{.reg .b32 r<4000>; mov.b32 r3999, $1; fence.sc.sys; mov.b32 $0, r3999;}", lambda x: x),
        pytest.param("mov.u32 $0, %laneid;", lambda x: np.arange(len(x)) % 32, marks=pytest.mark.reference),
    ],
)
def test_forms(asm, function):
    x = np.arange(256, dtype=np.uint32) * 1021
    np.testing.assert_array_equal(run(asm, np.uint32, x), function(x))


def test_tied_operands_and_clobbers():
    x = np.arange(4, dtype=np.int32)
    assert run("add.s32 $0, $0, 1;", np.int32, x, constraints="=r,0,~{memory}").tolist() == [1, 2, 3, 4]


@tilery.jit
def _swap_pairs(source, target, count):
    lanes = tl.arange(0, 4)
    asm: tl.constexpr = """{
        .reg .pred p; .reg .s32 a, b;
        setp.ne.u32 p, $3, 0;
        @p ld.global.nc.L1::no_allocate.v2.s16 {a, b}, [$1 + 4];
        @p st.relaxed.gpu.global.v2.s32 [$2], {b, a};
    }"""
    args = [source + 2 * lanes - 2, target + 2 * lanes, (lanes < count).to(tl.int32)]
    tl.inline_asm_elementwise(asm, "=r,l,l,r", args, tl.int32, False, 1)


def test_guarded_loads_and_stores():
    target = np.zeros(8, np.int32)
    _swap_pairs[(1,)](np.array([-1, 2, 3, -4, 5, 6], np.int16), target, 3)
    assert target.tolist() == [2, -1, -4, 3, 6, 5, 0, 0]


@pytest.mark.reference
def test_a_store_outside_its_storage_raises():
    with pytest.raises(tilery.TritonError, match=r"out-of-bounds access .* lane \[3\]"):
        _swap_pairs[(1,)](np.ones(8, np.int16), np.zeros(7, np.int32), 4)


@pytest.mark.reference
@pytest.mark.parametrize(
    "asm, message",
    [
        ("frobnicate.b32 $0, $1;", "cannot run 'frobnicate.b32'"),
        ("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "cannot run 'shfl.sync.bfly.b32'"),
        ("ld.shared.b32 $0, [$1];", "'.shared' is not supported"),
        ("and.f32 $0, $1, $1;", "does not take these types"),
        ("mul.s32 $0, $1, $1;", "a modifier is missing"),
        ("cvt.f16.f32 $0, $1;", "a modifier is missing"),
        ("add.s32 $0, $1;", "expected 2 source operand"),
        ("add.s32 $0, $1, $2;", r"there is no \$2"),
        ("{.reg .b32 t<2>;} mov.b32 $0, t1;", "'t1' is neither declared"),
        ("mov.b32 1, $1;", "must go to a register"),
        ("mov.b32 $0, $1", "expected ';'"),
        ("{ mov.b32 $0, $1;", "never closed"),
        ("AGAIN: bra AGAIN;", "only branches forward"),
        (".reg .b32 r<99999999999>;", "at most 4096 registers"),
        ("mov.b32 $0, " + "(" * 999 + ";", "at most 64 levels"),
    ],
)
def test_bad_text_is_named(asm, message):
    with pytest.raises(tilery.TritonError, match=message):
        run(asm, np.int32, np.zeros(2, np.int32))


def test_constraints_must_match_the_packing():
    with pytest.raises(tilery.TritonError, match="need 4 output and 1 input constraints"):
        run("mov.b32 $0, $1;", np.int32, np.zeros(4, np.int8), pack=4)
