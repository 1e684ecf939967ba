"""From one thread's program to PTX: spellings, line info, libraries, inline assembly, and what LLVM must not see."""

import pathlib
import re
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from lowered import AMD, IS_THOROUGH, MACHINES, assemble, load, needs_plugin, target_of
from snippets import define, kernel

import tilery.language as tl
from tilery.backends import _plugin
from tilery.backends.nvidia import _toolkit
from tilery.compiler import ASTSource, CompilationError
from tilery.compiler._program import Program

pytestmark = needs_plugin

DIVISIBLE = {(0,): [["tt.divisibility", 16]], (1,): [["tt.divisibility", 16]]}


def program(body, target="sm_90", elem="i32", options=None, **names):
    source = ASTSource(kernel(body, **names), {"out": f"*{elem}", "n": "i32"}, attrs=DIVISIBLE)
    return Program.of(source, target, **(options or {}))


def ptx_of(*args, **kwargs):
    made = program(*args, **kwargs)
    assert made.listing("cubin")
    return made.listing("ptx")


def launch(body, machine, out, n=0, programs=1, elem="i32", **more):
    out = out.copy()
    load(program(body, target_of(machine), elem, **more), machine).launch((programs,), [out, n])
    return out


# Spellings


@pytest.mark.parametrize(
    ("elem", "statement", "spellings"),
    [
        ("fp32", "tl.store(p, tl.load(p, m), m)", ["ld.global.v4.b32", "st.global.v4.b32"]),
        ("fp64", "tl.store(p, tl.load(p) + 1)", ["ld.global.v2.b64", "st.global.v2.b64", "add.rn.f64"]),
        ("i8", "tl.store(out + 3 * i, tl.load(out + 5 * i, m, 7))", ["ld.global.b8", "st.global.b8"]),
        (
            "i32",
            "tl.store(p, tl.load(p, cache_modifier='.cg'), cache_modifier='.wt')",
            ["ld.global.cg.v4", "st.global.wt.v4"],
        ),
        (
            "i32",
            "x = tl.load(p, eviction_policy='evict_last'); tl.store(p, x, None, (), '.cs', 'evict_first')",
            ["ld.global.L1::evict_last.L2::cache_hint.v4", "st.global.cs.L2::cache_hint.v4", "L2::evict_first.b64"],
        ),
        ("i32", "tl.store(p, tl.load(p, cache_modifier='.ca', volatile=True))", ["ld.volatile.global.v4"]),
        ("fp32", "tl.atomic_add(p, 1.0, m, 'relaxed')", ["atom.global.gpu.relaxed.add.v4.f32"]),
        ("bf16", "tl.atomic_add(p, 1.0, scope='sys')", ["atom.global.sys.acq_rel.add.noftz.v4.bf16x2"]),
        ("fp16", "x = tl.load(p); tl.store(p, tl.maximum(x * x + x, x))", ["fma.rn.f16x2"]),
        ("fp16", "tl.store(p, tl.exp(tl.load(p).to(tl.float32)))", ["ex2.approx.f32", "cvt.rn.f16x2.f32"]),
        ("fp32", "x = tl.load(p); tl.store(p, tl.sqrt(x) / x)", ["sqrt.approx.ftz.f32", "div.full.f32"]),
        ("fp32", "tl.store(p, tl.load(p).to(tl.float8e4nv).to(tl.float32))", ["satfinite.e4m3x2.f32", "f16x2.e4m3x2"]),
    ],
)
def test_instructions_are_spelled_as_users_expect(elem, statement, spellings):
    ptx = ptx_of(f"i = tl.arange(0, 1024); p = out + i; m = i < n; {statement}", elem=elem)
    assert [spelling for spelling in spellings if spelling not in ptx] == []


def test_harmless_constants_need_no_guard():
    ptx = ptx_of("x = tl.load(out); tl.store(out + tl.arange(0, 128), (x // 7) % 5 + (x << 3) + (x >> 2) + (x << n))")
    assert not re.search(r"selp|setp|div\.|rem\.", ptx)


@pytest.mark.parametrize("shifted", ["x << y", "x >> y", "tl.where(y < 64, x << y, 0)"])
def test_all_64_bits_of_a_shift_count_are_compared(shifted):
    ptx = ptx_of(f"x = tl.load(out); y = tl.load(out + 1); tl.store(out, {shifted})", elem="u64")
    assert re.search(r"setp\.[lg]t\.u64", ptx) and "selp.b64" in ptx


def test_philox_takes_both_halves_from_one_product():
    ptx = ptx_of("i = tl.arange(0, 128); tl.store(out + i, tl.rand(n, i))", elem="fp32")
    assert ptx.count("mul.wide.u32") >= 14 and ptx.count("mul.lo") <= 3


ENDS_AT_ZERO = """
    lane = tl.arange(0, 16)
    pick = (lane * 13 + 6) % 16
    at = out + pick
    for step in range(-2, 1):
        trip = step + 2
        tl.store(out + 64 + trip * 16 + lane, tl.load(at, pick < 40 - trip * 16, other=-1))
        if trip % 3 != 1:
            at += 16
"""


@pytest.mark.parametrize("machine", MACHINES)
def test_a_loop_that_ends_at_zero_makes_its_last_trip(machine):
    pick, out = (np.arange(16) * 13 + 6) % 16, launch(ENDS_AT_ZERO, machine, np.arange(112, dtype=np.int32))
    np.testing.assert_array_equal(out[64:], np.r_[pick, pick + 16, np.where(pick < 8, pick + 16, -1)])


def test_ptxas_keeps_the_test_of_a_loop_that_ends_by_wrapping():
    assert re.search(r"ISETP\.GT\.U32.* 0x7ffffffe", program(ENDS_AT_ZERO).listing("sass"))


EQUAL_ROWS = """
    row, i = tl.arange(0, 128)[:, None], tl.arange(0, 32)
    for step in range(n):
        left = tl.broadcast_to(tl.load(out + step * 32 + i)[None, :], [128, 32]).to(tl.int8)
        right = tl.load(out + i[:, None] * 32 + i).to(tl.int8)
        tl.store(out + 1024 + row * 32 + i, tl.dot(left, right, out_dtype=tl.int32))
"""


@pytest.mark.parametrize("machine", MACHINES)
def test_a_product_of_equal_rows_has_them_all(machine):
    data = np.random.default_rng(0).integers(-9, 9, (160, 32), np.int32)
    np.testing.assert_array_equal(
        launch(EQUAL_ROWS, machine, data, n=3, options={"num_stages": 1})[32:], [data[2] @ data[:32]] * 128
    )


def test_ptxas_keeps_equal_products():
    made = program(EQUAL_ROWS, options={"num_stages": 1})
    assert made.listing("sass").count("IGMMA") == made.listing("ptx").count("wgmma.mma_async") == 2


WRAPPING_BYTES = """
    i = tl.arange(0, 512)
    tl.store(out + 256 + i, tl.load(out + 128 + ((i + n) << 1).to(tl.int8).to(tl.int32)))
"""


@pytest.mark.parametrize("machine", MACHINES)
def test_a_short_index_wraps(machine):
    out = launch(WRAPPING_BYTES, machine, np.arange(768, dtype=np.int32), n=48, options={"num_warps": 1})
    np.testing.assert_array_equal(out[256:], (2 * np.arange(48, 560) + 128) % 256)


def test_no_address_is_derived_from_another_across_a_wrap():
    assert ptx_of(WRAPPING_BYTES, options={"num_warps": 1}).count("cvt.s32.s8") >= 4


@pytest.mark.parametrize("stop", ["n", 16384])
def test_ptxas_can_unroll_a_counted_loop(stop):
    body = f"""
        total = tl.zeros([512], tl.int32)
        for first in range(0, {stop}, 512):
            i = first + tl.arange(0, 512)
            total += tl.load(out + i, i < n)
        tl.store(out + tl.arange(0, 512), total)
    """
    assert program(body).listing("sass").count("LDG") >= 4


def test_nothing_is_contracted_behind_the_tile_ir():
    body = "p = out + tl.arange(0, 128); x = tl.load(p); tl.store(p, x * x + x)"
    ptx = ptx_of(body, elem="fp32", options={"enable_fp_fusion": False})
    assert "mul.rn.f32" in ptx and "add.rn.f32" in ptx and "fma" not in ptx


def test_libdevice_flushes_only_when_asked():
    body = "tl.store(out, tl.sin(tl.load(out)) + tl.exp2(tl.load(out)))"
    assert ".ftz" in ptx_of(body, elem="fp32")
    assert ".ftz" not in ptx_of(body, elem="fp32", options={"enable_reflect_ftz": False})


def test_the_entry_point_declares_its_limits_and_short_shared_pointers():
    ptx = ptx_of("tl.store(out, tl.sum(tl.load(out + tl.arange(0, 1024))))", options={"maxnreg": 42, "num_warps": 8})
    assert ".reqntid 256" in ptx and ".maxnreg 42" in ptx
    assert re.search(r"st\.shared\S*\s+\[%r\d", ptx) and not re.search(r"shared\S*\s+\[%rd", ptx)


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("add", "add"),
        ("größe", "gr_c3_b6_c3_9fe"),
        ("<lambda>", "_3clambda_3e"),
        ("2d", "_2d"),
        ("_", "__kernel"),
        ("WARP_SZ", "WARP_SZ_kernel"),
        ("function_name", "function_name_kernel"),
        ("vprintf", "vprintf_kernel"),
        ("global_smem", "global_smem_kernel"),
        ("__nv_sinf", "__nv_sinf"),
    ],
)
def test_any_name_becomes_an_identifier(name, entry):
    text = program("tl.device_print('', tl.sin(n * 1.0))").listing("source").replace("@kernel", f'@"{name}"')
    assert f".entry {entry}(" in assemble(text, "sm_80")


# Line info

INLINING = """
    @tilery.jit
    def inner(x):
        return tl.sum(x)

    @tilery.jit
    def outer(out):
        x = tl.load(out + tl.arange(0, 32))
        tl.store(out, inner(x))
"""


def test_inlined_code_leads_back_to_the_users_lines():
    made = Program.of(ASTSource(define(INLINING)["outer"], {"out": "*fp32"}), "sm_90", num_warps=1)
    before_shuffle = made.listing("ptx").partition("shfl.sync")[0]
    *_, middle, last = re.findall(r"\.loc\s+(\d+) (\d+) \d+, function_name \S+ inlined_at (\d+) (\d+)", before_shuffle)
    assert middle == ("1", "3", "1", "8") and last[0] != "1" and last[2:] == ("1", "3")
    assert b"inner\0" in made.listing("cubin")


def test_any_file_name_survives_in_line_info():
    text = Program.of(ASTSource(define(INLINING)["outer"], {"out": "*fp32"}), "sm_90").listing("source")
    for file in (r"<snippet \d+>", r'[^"]*standard\.py'):
        text = re.sub(file, r"/a b/\\22größe\\22\\0A%s\\\\$0.py", text)
    cubin = Program.of(text, "sm_90").listing("cubin")
    assert b"303" in cubin  # ptxas takes only ASCII, and decodes no escape


def test_line_info_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    made = program("tl.store(out, tl.sum(tl.load(out + tl.arange(0, 32))))")
    assert ".loc" not in made.listing("ptx") and ".file" not in made.listing("ptx")


# Behaviour that one lane does not show


@pytest.mark.parametrize("machine", MACHINES[1:])
@pytest.mark.parametrize(
    ("start", "stop", "step"),
    [(2**31 - 10, 2**31 - 1, 4), (-(2**31), -(2**31) + 2, 5), (-(2**31), 2**31 - 1, 2**30), (3, 3, 1)],
)
def test_a_loop_index_never_wraps(machine, start, stop, step):
    for first in ("n", start):
        body = f"for _ in range({first}, {stop}, {step}):\n    tl.atomic_add(out, 1)"
        assert launch(body, machine, np.zeros(4, np.int32), start)[0] == len(range(start, stop, step))


@pytest.mark.parametrize("machine", MACHINES)
def test_swapping_loops_lose_no_update(machine):
    body = "tl.atomic_add(out + tl.arange(0, 128) % 4, 1.0)"
    assert launch(body, machine, np.zeros(8, ml_dtypes.bfloat16), 0, 4, "bf16").tolist() == [128] * 4 + [0] * 4


@pytest.mark.parametrize("machine", MACHINES[1:])
def test_print_writes_the_interpreters_lines(machine, capfd):
    body = """
        i = tl.arange(0, 2)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.device_print("100%s %n")
        tl.device_print("%d", i - 5, (i - 5).to(tl.uint8), i > 3, i.to(tl.float16) / 4, (i - 1).to(tl.int64) << 40)
        tl.device_print("bits", (n - 1).to(tl.int16), (n + 0.5).to(tl.bfloat16), n.to(tl.int64), hex=True)
    """
    lines = []
    for where in ("interp", machine):
        launch(body, where, np.zeros(4, np.int32), programs=2)
        lines.append(sorted(capfd.readouterr().out.splitlines()))
    assert lines[0] == lines[1] and len(lines[0]) == 2 * (1 + 5 * 32 + 3)


def test_a_failed_assert_names_its_message_and_line():
    with pytest.raises(Exception, match="50%s of n") as caught:
        launch("i = 1\ntl.device_assert(n > i, '50%s of n')", "sm_90", np.zeros(4, np.int32), options={"debug": True})
    assert re.search(r"snippet \d+>\W+(line )?4\b", str(caught.value))


def test_threads_compile_at_once():
    programs = [program(f"tl.store(out, tl.erf(n + {i}.5))", elem="fp32") for i in [1, 2] * 3]
    with ThreadPoolExecutor(len(programs)) as pool:
        texts = [re.sub(r"snippet \d+", "", text) for text in pool.map(lambda made: made.listing("ptx"), programs)]
    assert texts[::2] == [texts[0]] * 3 and texts[1::2] == [texts[1]] * 3 and texts[0] != texts[1]


# Inline assembly


def with_asm(text, constraints, args="x", dtype="tl.int32", pack=1, lanes=128):
    call = f"tl.inline_asm_elementwise({text!r}, {constraints!r}, [{args}], {dtype}, True, {pack})"
    return f"p = out + tl.arange(0, {lanes}); x = tl.load(p)\ntl.store(p, {call})"


@pytest.mark.parametrize("machine", [machine for machine in MACHINES[1:] if machine not in AMD])
@pytest.mark.parametrize(
    "body",
    [
        with_asm("mad.lo.s32 $0, $1, ${2}, $3;", " =&r, r,r ,n,~{memory}", "x, n, tl.full([128], 3, tl.int32)"),
        with_asm("add.s32 $0, $0, $2;", "=r,0,r", "x, n"),
        with_asm("xor.b32 $0, $1, 0x01010101;", "=r,r", "x.to(tl.int8)", "tl.int8", 4, 512),
        with_asm("xor.b32 $0, $1, 0x01010101;", "=r,r", "x.to(tl.int8)", "tl.int8", 4),
        with_asm("cvt.rn.f16x2.f32 $0, $2, $1;", "=r,f,f", "x.to(tl.float32)", "tl.float16", 2, 256),
        with_asm("neg.f16 $0, $1;", "=h,h", "x.to(tl.float16)", "tl.float16"),
        with_asm("add.s32 $0, $1, 1;", "=r,r", "x.to(tl.int16)", "tl.int16"),
        with_asm("selp.b32 $0, 5, 6, $1;", "=r,b", "x > 9"),
        with_asm("ld.global.b32 $0, [$1];", "=r,l", "p"),
    ],
)
def test_inline_assembly_packs_as_the_interpreter_does(body, machine):
    values = np.arange(512, dtype=np.int32) - 100
    assert launch(body, machine, values, 7).tolist() == launch(body, "interp", values, 7).tolist()
    assert "begin inline asm" in ptx_of(body)


def test_inline_assembly_may_use_every_kind_of_operand():
    text = "bra $$skip${:uid}; $$skip${:uid}: cvt.rzi.s32.f64 $0, ${1:r}; // $2"
    ptx = ptx_of(with_asm(text, "=r,d,c", "x.to(tl.float64), x.to(tl.int8)", lanes=256))
    assert len(set(re.findall(r"\$skip\d+:", ptx))) == 2


def refusal(made):
    with pytest.raises(CompilationError) as caught:
        made.listing("ptx")
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "constraints", "more", "message"),
    [
        ("mov.b32 $0, $2;", "=r,r", {}, "there is no $2 among 2 constraints"),
        ("mov.b32 $0, $99999999999999999999999;", "=r,r", {}, "there is no $9999"),
        ("mov.b32 $0, $x;", "=r,r", {}, "'$x' is not an operand"),
        ("mov.b32 $0, ${1;", "=r,r", {}, "'${1' is not an operand"),
        ("mov.b32 $0, ${:oops};", "=r,r", {}, "is not an operand"),
        ("mov.b32 $0, $", "=r,r", {}, "'$' is not an operand"),
        ("mov.b32 $0, ${1:z};", "=r,r", {}, "'${1:z}' is not an operand"),
        ("", "=r", {}, "need 1 output and 1 input constraints"),
        ("", "", {}, "need 1 output and 1 input constraints"),
        ("", "=r,r", {"pack": 2}, "with pack=2 these types need 2 output"),
        ("", "r,=r", {}, "outputs must come before inputs"),
        ("", "+r", {}, "'+' constraint"),
        ("", "=v,v", {}, "sm_90 has no register for the constraint '=v'"),
        ("", "=r,m", {}, "no register for the constraint 'm'"),
        ("", "=,r", {}, "no register for the constraint '='"),
        ("", "=*r,r", {}, "no register for the constraint '=*r'"),
        ("", "=r,{r1}", {}, "no register for the constraint '{r1}'"),
        ("", "=r,1", {}, "must be the number of an output"),
        ("", "=r,0,0", {"args": "x, x"}, "that no other input shares"),
        ("", "=r,n", {}, "the constraint of $1 needs a constant"),
        ("", "=r,r", {"args": "p"}, "32 bit(s), too few for 1 of ptr"),
        ("", "=b,r", {}, "1 bit(s), too few for 1 of i32"),
        ("", "=r,r", {"pack": 1024, "args": "x, x, x, x"}, "more than 4096 registers"),
    ],
)
def test_bad_inline_assembly_is_refused_at_its_line(text, constraints, more, message):
    said = refusal(program(with_asm(text, constraints, **more)))
    assert message in said and "inline_asm_elementwise" in said


# Libraries


@tl.core.extern
def call(symbol, x, _semantic=None):
    overloads = {(x.dtype,): (symbol.value, x.dtype)}
    return tl.core.extern_elementwise("", "", [x], overloads, is_pure=True, _semantic=_semantic)


def calling(symbol, argument="n * 1.0", **libraries):
    options = {"extern_libs": {name: str(path) for name, path in libraries.items()}}
    return program(f"y = call({symbol!r}, {argument})\ntl.store(out, y)", elem="fp32", options=options, call=call)


def test_a_library_may_call_libdevice_and_share_the_kernels_name(tmp_path):
    (tmp_path / "mine.ll").write_text("""
        declare float @__nv_floorf(float)
        define float @kernel(float %x) noinline {
          %half = fmul float %x, 0.5
          %y = call float @__nv_floorf(float %half)
          ret float %y
        }""")
    made = calling("kernel", mine=tmp_path / "mine.ll")
    assert made.listing("cubin") and ".entry kernel(" in made.listing("ptx")
    out = np.zeros(4, np.float32)
    made.on("sim").launch((1,), [out, 49])
    assert out[0] == 24


@pytest.mark.parametrize(
    ("symbol", "argument", "message"),
    [
        ("nowhere", "n", "no library defines 'nowhere'"),
        ("__nv_sinf", "n", "'__nv_sinf' is called as i32 (i32), but its library defines float (float)"),
        ("__nv_powf", "n * 1.0", "its library defines float (float, float)"),
        ("two words", "n", "'two words' cannot name an external function"),
        ("global_smem", "n", "'global_smem' is used elsewhere"),
        ("__nvvm_reflect", "n", "__nvvm_reflect argument"),
        ("llvm.nvvm.nothing", "n", "no library defines 'llvm.nvvm.nothing'"),
        ("llvm.nvvm.ex2.approx.f32", "n", "an intrinsic or assembly is called with the wrong types"),
        ("llvm.amdgcn.rsq.f32", "n * 1.0", "Cannot select: intrinsic %llvm.amdgcn.rsq"),
        ("llvm.exp.f32", "n * 1.0", "LLVM cannot compile this"),
    ],
)
def test_a_bad_external_function_is_refused_at_its_line(symbol, argument, message):
    said = refusal(calling(symbol, argument))
    assert message in said and re.search(r"snippet \d+>:3\b", said)
    assert ptx_of("tl.store(out, n)")


@pytest.mark.parametrize("damage", ["empty", "truncated", "text", "zeroed", "flipped"])
def test_a_damaged_library_is_named(damage, tmp_path):
    good = pathlib.Path(_toolkit.find_libdevice()).read_bytes()
    contents = {
        "empty": b"",
        "truncated": good[: len(good) // 8 * 4],
        "text": b"not \xff IR",
        "zeroed": good[:64] + bytes(len(good) - 64),
        "flipped": good[:2000] + bytes(byte ^ 0x55 for byte in good[2000:]),
    }
    (tmp_path / "damaged.bc").write_bytes(contents[damage])
    with pytest.raises(Exception, match=r"__nv_sinf|damaged\.bc"):
        calling("__nv_sinf", libdevice=tmp_path / "damaged.bc").listing("ptx")


# Edited LLVM IR, and options


def options_of(made):
    return made.code(False)._compiler_options


def test_llvm_ir_assembles_to_the_same_ptx():
    made = program("tl.store(out, tl.sum(tl.load(out + tl.arange(0, 256))))")
    again = _plugin.load().assemble(made.listing("llir"), options_of(made), False)
    instructions = [sorted(re.findall(r"^\t([a-z]\S+)", ptx, re.MULTILINE)) for ptx in (again, made.listing("ptx"))]
    assert instructions[0] == instructions[1] and "inlined_at" in again


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("oops", "expected instruction opcode"),
        ("%x = add i32 %y, 1\n %y = add i32 %x, 1", "does not dominate"),
        ("call void @absent()", "no library defines 'absent'"),
        ("call void @llvm.nvvm.wgmma.fence.sync.aligned()", "llvm.nvvm.wgmma.fence"),
        ('call void asm sideeffect "mov.b32 $3, 0;", ""()', "operand number"),
        ('call void asm sideeffect "", "v"(i32 %n)', "constraint 'v'"),
        ('%x = call {i32, i32} asm sideeffect "", "=r"()', "inline asm"),
    ],
)
def test_bad_llvm_ir_is_refused(body, message):
    text = f"declare void @absent()\ndefine ptx_kernel void @k(i32 %n) {{\n{body}\nret void\n}}"
    with pytest.raises(Exception, match=message):
        _plugin.load().assemble(text, options_of(program("pass", "sm_80")), False)


def test_llvm_ir_for_another_machine_is_refused():
    with pytest.raises(Exception, match="is for x86_64-pc-linux-gnu, not for nvptx64"):
        _plugin.load().assemble('target triple = "x86_64-pc-linux-gnu"', options_of(program("pass")), False)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (0, "sm_75", "cannot compile for sm_75: the NVIDIA targets are sm_80, "),
        (0, "sm_95", "cannot compile for sm_95"),
        (0, "sm_90x", "cannot compile for sm_90x"),
        (0, "pentium", "cannot compile for 'pentium'"),
        (1, 3, "num_warps must be a power of 2"),
        (1, 2**31, "reduce num_warps"),
        (5, 80, "sm_90 needs PTX 8.3 or later, not 8.0"),
    ],
)
def test_bad_options_are_refused(field, value, message):
    made = program("pass")
    options = list(options_of(made))
    options[field] = value
    with pytest.raises(Exception, match=message):
        _plugin.load().compile(made.module, "kernel", tuple(options), 4)


@pytest.mark.skipif(not IS_THOROUGH, reason="reaching the limit takes seconds")
def test_a_thread_program_that_is_too_long_is_refused():
    body = """
        p = out + tl.arange(0, 1 << 18)
        x = tl.load(p)
        for _ in tl.static_range(20):
            x = n // x
        tl.store(p, x)
    """
    assert "more than 1048576 instructions" in refusal(program(body, options={"num_warps": 1}))
