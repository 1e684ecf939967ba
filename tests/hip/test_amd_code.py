"""The code objects, as LLVM's tools read them back; what the simulator makes of them; and what is refused."""

import re
import subprocess
import sys
from pathlib import Path

import code_objects
import ml_dtypes
import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery.backends.amd._code import ARCHITECTURES
from tilery.backends.compiler import parse_target
from tilery.compiler import ASTSource
from tilery.compiler._program import Program
from tilery.language.extra import hip, libdevice
from tilery.runtime.errors import DeviceAssertionError, OutOfBoundsError

BENCH = Path(__file__).parents[2] / "bench"
TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx1100")
PRODUCTS = ("matmul", "matmul_descriptors", "causal_attention")
NARROW = ("gated_gelu", "scatter_add")  # with 64 lanes, a thread has only 8 bytes of these
DTYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp64": np.float64,
    "i8": np.int8,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
}


def compiled(kernel, arch, signature, constants=None, **options):
    return tilery.compile(ASTSource(kernel, signature, constants), parse_target(arch), options)


def opcodes(hsaco, pattern):
    return {found[0] for line in code_objects.instructions(hsaco) if (found := re.match(pattern, line))}


def test_every_workload_on_every_target(tmp_path):
    """The workloads import triton, so they get a process of their own."""
    script = f"""if True:
        import pathlib, amd_code
        for name, *launch in amd_code.launches(amd_code.HERE / "kernels.py"):
            for arch in {TARGETS}:
                hsaco = amd_code.compile_launch(*launch, arch).asm["hsaco"]
                pathlib.Path({str(tmp_path)!r}, f"{{name}}.{{arch}}.hsaco").write_bytes(hsaco)
    """
    (tmp_path / "build.py").write_text(f"import sys; sys.path.insert(0, {str(BENCH)!r})\n{script}")
    subprocess.run([sys.executable, "-m", "tilery", "run", tmp_path / "build.py"], check=True)
    files = sorted(tmp_path.glob("*.hsaco"))
    assert len(files) == 12 * len(TARGETS)
    for file in files:
        (name, arch), hsaco = file.stem.split("."), file.read_bytes()
        noted, found = code_objects.metadata(hsaco), opcodes(hsaco, r"v_mfma|v_wmma|global_load_\w+")
        assert noted["target"].endswith(f"--{arch}") and noted["name"] == name
        assert found & {"v_mfma", "v_wmma"} == (
            {"v_wmma" if arch == "gfx1100" else "v_mfma"} if name in PRODUCTS else set()
        )
        if name not in NARROW or (name, arch) == ("gated_gelu", "gfx1100"):
            assert found & {"global_load_dwordx4", "global_load_b128"}, file.name
        if name in PRODUCTS:
            assert len([opcode for opcode in found if opcode.startswith("global_load")]) == 1, file.name
        assert arch == "gfx1100" or noted["vgpr_spill_count"] == noted["sgpr_spill_count"] == 0, file.name


def test_a_thread_loads_all_that_it_has_up_to_16_bytes():
    @tilery.jit
    def kernel(x, y):
        tl.store(y + tl.arange(0, 1024), tl.load(x + tl.arange(0, 1024)))

    x, y = np.ones((2, 1024), np.float16)
    with tilery.settings(simulate="gfx942"):
        kernels = [kernel[(1,)](x, y, num_warps=warps) for warps in (4, 2, 1)]
    assert [opcodes(kernel.asm["hsaco"], r"global_load_(\w+)") for kernel in kernels] == [
        {f"global_load_dwordx{words}"} for words in (2, 4, 4)
    ]


def test_what_feeds_atomics_is_dealt_so_that_they_are_dense():
    """An atomic moves one lane. Were a thread to load 16 bytes, each would touch four times the sectors."""

    @tilery.jit
    def kernel(x, y):
        tl.atomic_add(y + tl.arange(0, 512), tl.load(x + tl.arange(0, 512)), sem="relaxed")

    memory = np.ones(1024 + 8, np.float32)
    x, y = memory[-memory.ctypes.data % 32 // 4 :][:1024].reshape(2, 512)
    with tilery.settings(simulate="gfx1100"), tilery.testing.count_accesses() as lines:
        kernel[(1,)](x, y)
    assert [counts.global_sectors for counts in lines.values()] == [(x.nbytes + y.nbytes) // 32]


@tilery.jit
def masked_sum(x, y, out, n, other, OTHER: tl.constexpr = None):
    i = tl.arange(0, 2048)
    fill = other if OTHER is None else OTHER
    tl.store(out + i, tl.load(x + i, i < n, fill).to(tl.float32) + tl.load(y + i, i < n).to(tl.float32))


@pytest.mark.parametrize("arch, constant", [("gfx942", -np.inf), ("gfx942", None), ("gfx1100", 1.5)])
def test_masked_loads_are_in_flight_together(arch, constant):
    x, out = np.arange(100).astype(ml_dtypes.bfloat16), np.zeros(2048, np.float32)
    with tilery.settings(simulate=arch):
        kernel = masked_sum[(1,)](x, x, out, 100, 3.0, constant)
    assert out.tolist() == [*range(0, 200, 2), *[constant or 3] * 1948]
    code = code_objects.instructions(kernel.asm["hsaco"])
    loads = [index for index, line in enumerate(code) if line.startswith("global_load")]
    assert len(loads) >= 16
    assert not any(re.match(r"s_waitcnt.*vmcnt\(0\)", line) for line in code[loads[0] : loads[-1]])


def test_a_masked_load_is_held_to_its_own_array():
    x, y, out = np.ones(64, np.float16), np.ones(128, np.float16), np.zeros(2048, np.float32)
    with tilery.settings(simulate="gfx942"), pytest.raises(OutOfBoundsError, match="load.* at byte 128 of argument #0"):
        masked_sum[(1,)](x, y, out, 65, 0.0)


@tilery.jit
def product(a, b, c, steps, K: tl.constexpr, PRECISION: tl.constexpr):
    rows, inner = tl.arange(0, 64), tl.arange(0, K)
    sums = tl.zeros((64, 64), c.dtype.element_ty)
    for step in range(steps):
        left = tl.load(a + step * 64 * K + rows[:, None] * K + inner)
        right = tl.load(b + step * 64 * K + inner[:, None] * 64 + rows)
        sums = tl.dot(left, right, sums, PRECISION, out_dtype=sums.dtype)
    tl.store(c + rows[:, None] * 64 + rows, sums)


# The target, the operands, K, and the instruction at each size.
UNITS = [
    ("gfx90a", "fp16", "fp16", 8, "f32_32x32x8f16", "f32_32x32x8f16"),
    ("gfx90a", "bf16", "bf16", 32, "f32_32x32x8bf16_1k", "f32_16x16x16bf16_1k"),
    ("gfx90a", "i8", "i8", 64, "i32_32x32x8i8", "i32_16x16x16i8"),
    ("gfx90a", "fp64", "fp64", 8, "f64_16x16x4f64", "f64_16x16x4f64"),
    ("gfx942", "fp16", "fp16", 32, "f32_32x32x8_f16", "f32_16x16x16_f16"),
    ("gfx942", "i8", "i8", 32, "i32_32x32x16_i8", "i32_16x16x32_i8"),
    ("gfx942", "fp8e4b8", "fp8e5b16", 64, "f32_32x32x16_bf8_fp8", "f32_16x16x32_bf8_fp8"),
    ("gfx942", "fp8e4nv", "fp8e4nv", 16, "f32_32x32x8_f16", "f32_16x16x16_f16"),
    ("gfx942", "fp32", "fp32", 8, "f32_32x32x2_f32", "f32_16x16x4_f32"),
    ("gfx942", "fp32", "tf32", 16, "f32_32x32x4_xf32", "f32_16x16x8_xf32"),
    ("gfx950", "fp16", "fp16", 32, "f32_32x32x16_f16", "f32_16x16x32_f16"),
    ("gfx950", "bf16", "bf16", 32, "f32_32x32x16_bf16", "f32_16x16x32_bf16"),
    ("gfx950", "i8", "i8", 64, "i32_32x32x32_i8", "i32_16x16x64_i8"),
    ("gfx950", "fp8e5", "fp8e4nv", 32, "f32_32x32x16_fp8_bf8", "f32_16x16x32_fp8_bf8"),
    ("gfx1100", "fp16", "fp16", 32, "f32_16x16x16_f16", None),
    ("gfx1100", "bf16", "bf16", 16, "f32_16x16x16_bf16", None),
    ("gfx1100", "i8", "i8", 32, "i32_16x16x16_iu8", None),
]


@pytest.mark.parametrize("arch, left, right, depth, large, small", UNITS)
def test_each_matrix_instruction(arch, left, right, depth, large, small):
    rng, precision = np.random.default_rng(0), "tf32" if right == "tf32" else "ieee"
    a, b = rng.integers(-4, 5, (3, 64, depth)), rng.integers(-4, 5, (3, depth, 64))
    operands = a.astype(DTYPES[left]), b.astype(DTYPES.get(right, np.float32))
    for size, name in {0: large, 16: small}.items():
        if not name:
            continue
        c = np.zeros((64, 64), {"i8": np.int32, "fp64": np.float64}.get(left, np.float32))
        with tilery.settings(simulate=arch):
            kernel = product[(1,)](*operands, c, 3, depth, precision, matrix_instr_nonkdim=size)
        np.testing.assert_array_equal(c, (a @ b).sum(0))
        assert opcodes(kernel.asm["hsaco"], r"v_(mfma|wmma)\w+") == {f"v_{'mfma' if small else 'wmma'}_{name}"}


def test_fnuz_is_widened_with_a_warning_where_the_target_lacks_it():
    ones, c = np.ones((64, 16), DTYPES["fp8e4b8"]), np.zeros((64, 64), np.float32)
    with tilery.settings(simulate="gfx90a"), pytest.warns(UserWarning, match="fp16"):
        product[(1,)](ones, ones, c, 1, 16, "ieee")
    assert (c == 16).all()


def test_a_prefetch_starts_before_the_products():
    ones, c = np.ones(3 * 64 * 64, np.float16), np.zeros((64, 64), np.float32)
    with tilery.settings(simulate="gfx942"):
        code = code_objects.instructions(product[(1,)](ones, ones, c, 3, 64, "ieee").asm["hsaco"])
    order = "".join(line[0] for line in code if line.startswith(("v_mfma", "global_load", "ds_write")))
    assert "dgggg" + "v" * 8 in order, order


def loads_before_the_loop(kernel):
    return len(re.findall(r"\btt\.load\b", kernel.asm["ttgir"].partition("scf.for")[0]))


@pytest.mark.parametrize("steps, stages", [(0, 2), (2, 2), (2, 1)])
def test_a_prefetch_goes_nowhere_that_the_loop_does_not(steps, stages):
    """The simulator would report a read past the arrays, which end where the last step does."""
    ones, c = np.ones(max(steps * 64 * 16, 8), np.float16), np.ones((64, 64), np.float32)
    with tilery.settings(simulate="gfx942"):
        kernel = product[(1,)](ones, ones, c, steps, 16, "ieee", num_stages=stages)
    assert (c == 16 * steps).all() and loads_before_the_loop(kernel) == 2 * (stages - 1)


@pytest.mark.parametrize(
    "start, stop, step", [(0, 5, 1), (7, -1, -2), (2**31 - 7, 2**31 - 1, 4), (-(2**31), 2**31 - 1, 2**30), (3, 3, 1)]
)
def test_a_prefetch_follows_carried_values_and_tables(start, stop, step):
    @tilery.jit(do_not_specialize=["start", "stop", "step"])
    def kernel(table, rows, out, start, stop, step):
        lanes, total = tl.arange(0, 256), tl.zeros((256,), tl.int32)
        for index in tl.range(start, stop, step, num_stages=2):
            total = 3 * total + tl.load(rows + tl.load(table) * 256 + lanes, mask=lanes != index % 256, other=index)
            table += 1
        tl.store(out + lanes, total)

    count = max(len(range(start, stop, step)), 1)
    table, rows = np.arange(count, dtype=np.int32)[::-1].copy(), np.arange(count * 256, dtype=np.int32)
    expected, got = np.zeros((2, 256), np.int32)
    kernel[(1,)](table, rows, expected, start, stop, step)
    with tilery.settings(simulate="gfx1100"):
        assert loads_before_the_loop(kernel[(1,)](table, rows, got, start, stop, step)) == 2
    np.testing.assert_array_equal(got, expected)


def test_what_a_loop_writes_is_not_prefetched():
    @tilery.jit
    def kernel(x):
        for row in tl.range(3, num_stages=2):
            tl.store(x + (row + 1) * 256 + tl.arange(0, 256), tl.load(x + row * 256 + tl.arange(0, 256)) + 1)

    x = np.zeros((4, 256), np.int32)
    with tilery.settings(simulate="gfx942"):
        assert loads_before_the_loop(kernel[(1,)](x)) == 0
    assert x[:, 0].tolist() == [0, 1, 2, 3]


def test_waves_per_eu_bounds_the_registers():
    signature = {"a": "*fp32", "b": "*fp32", "c": "*fp32", "steps": "i32"}
    kernels = [
        compiled(product, "gfx942", signature, {"K": 16, "PRECISION": "ieee"}, num_warps=1, waves_per_eu=waves)
        for waves in (0, 8)
    ]
    free, bound = (code_objects.metadata(kernel.asm["hsaco"])["vgpr_count"] for kernel in kernels)
    assert free > 512 // 8 >= bound
    with pytest.raises(ValueError, match="waves_per_eu must be at least 0"):
        compiled(product, "gfx942", signature, {"K": 16, "PRECISION": "ieee"}, waves_per_eu=-1)


@tilery.jit
def everything(x, n):
    i = tl.arange(0, 64)
    value = libdevice.abs(libdevice.tgamma(tl.sin(tl.load(x + i)))) + libdevice.abs(n) + libdevice.abs(n.to(tl.int64))
    tl.device_assert(value > 0, "100% wrong")
    tl.device_print("value", value)
    tl.atomic_add(x + i, value)
    tl.store(x, hip.memrealtime())


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_libraries_printing_and_the_clock_link(arch):
    noted = code_objects.metadata(compiled(everything, arch, {"x": "*fp32", "n": "i32"}, debug=True).asm["hsaco"])
    assert "hidden_hostcall_buffer" in [arg["value_kind"] for arg in noted["args"]]
    assert noted["uses_dynamic_stack"] == "false" and noted["wavefront_size"] == parse_target(arch).warp_size


def test_a_failed_assert_names_its_message():
    with tilery.settings(simulate="gfx942"), pytest.raises(DeviceAssertionError, match="100% wrong"):
        everything[(1,)](np.full(64, np.nan, np.float32), 2, debug=True)


def test_atomics_have_their_scopes():
    @tilery.jit
    def kernel(x, SCOPE: tl.constexpr):
        tl.atomic_add(x + tl.arange(0, 256), 1, sem="acq_rel", scope=SCOPE)

    caches = {}
    for scope in ("cta", "gpu", "sys"):
        caches[scope] = opcodes(compiled(kernel, "gfx942", {"x": "*i32"}, {"SCOPE": scope}).asm["hsaco"], "buffer_.*")
    assert caches == {
        "cta": set(),
        "gpu": {"buffer_wbl2 sc1", "buffer_inv sc1"},
        "sys": {"buffer_wbl2 sc0 sc1", "buffer_inv sc0 sc1"},
    }


def test_a_tile_of_atomics_shares_its_fences():
    @tilery.jit
    def kernel(x, n, SEM: tl.constexpr):
        tl.atomic_add(x + tl.arange(0, 1024), 1, tl.arange(0, 1024) < n, SEM)

    lanes = ["monotonic"] * 4
    orderings = {"relaxed": lanes, "release": ["release", *lanes], "acquire": [*lanes, "acquire"]}
    for sem, expected in (orderings | {"acq_rel": ["release", *lanes, "acquire"]}).items():
        code = compiled(kernel, "gfx942", {"x": "*i32", "n": "i32"}, {"SEM": sem}).asm["llir"]
        assert re.findall(r'syncscope\("agent"\) (\w+)', code) == expected


def test_the_hints_that_have_no_effect_are_accepted():
    signature, constants = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "steps": "i32"}, {"K": 16, "PRECISION": "ieee"}
    hints = {"kpack": 2, "schedule_hint": "attention", "allow_flush_denorm": True}
    plain, hinted = (compiled(product, "gfx942", signature, constants, **options) for options in ({}, hints))
    assert plain.asm["hsaco"] == hinted.asm["hsaco"] and hinted.metadata.kpack == 2


def test_edited_llvm_ir_is_compiled(tmp_path):
    @tilery.jit
    def kernel(x):
        tl.store(x, 123456)

    (path := tmp_path / "edited.llir").write_text(
        compiled(kernel, "gfx942", {"x": "*i32"}).asm["llir"].replace("123456", "654321")
    )
    edited = compiled(kernel, "gfx942", {"x": "*i32"}, ir_override=str(path))
    assert hex(654321) in edited.asm["amdgcn"] and any(
        hex(654321) in line for line in code_objects.instructions(edited.asm["hsaco"])
    )


@tilery.jit
def with_assembly(x, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
    at = x + tl.arange(0, 256)
    tl.store(at, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(at)], tl.int32, True, 1))


@pytest.mark.parametrize(
    "text, constraints, message",
    [
        (
            "add.s32 $0, $1, 1;",
            "=r,r",
            "(?s)'add.s32 .* is PTX, which only NVIDIA's GPUs run.*gfx942.*test_amd_code.py",
        ),
        ("{\n .reg .b32 t;\n mov.b32 $0, $1;\n}", "=r,r", "is PTX"),
        ("v_mov_b32 $0, $1", "=f,f", "gfx942 has no register for the constraint '=f'"),
        ("v_nonsense $0, $1", "=v,v", "(?s)invalid instruction"),
    ],
)
def test_assembly_that_the_target_lacks_is_refused(text, constraints, message):
    with pytest.raises(tilery.CompilationError, match=message):
        compiled(with_assembly, "gfx942", {"x": "*i32"}, {"TEXT": text, "CONSTRAINTS": constraints})


def test_amds_own_assembly_passes():
    kernel = compiled(
        with_assembly, "gfx942", {"x": "*i32"}, {"TEXT": "; a.b\nv_bfrev_b32 $0, $1", "CONSTRAINTS": "=v,v"}
    )
    assert opcodes(kernel.asm["hsaco"], "v_bfrev")


def test_an_unknown_architecture_is_named():
    kernel = compiled(everything, "gfx803", {"x": "*fp32", "n": "i32"})
    with pytest.raises(RuntimeError, match="compiles for gfx90a, gfx942, .* not for gfx803"):
        kernel.asm["hsaco"]
    code = Program.of(kernel.asm["ttir"], "gfx803").code(False)
    code.compiles_for = lambda target: True
    with pytest.raises(
        tilery.CompilationError, match=f"cannot compile for gfx803: the AMD targets are {', '.join(ARCHITECTURES)}\\."
    ):
        code.stage("llir")


def test_too_much_lds_is_out_of_resources():
    ones, c = np.ones(64 * 512, np.float16), np.zeros((64, 64), np.float32)
    with (
        tilery.settings(simulate="gfx942"),
        pytest.raises(tilery.OutOfResources, match="shared memory, Required: 131072, Hardware limit: 65536"),
    ):
        product[(1,)](ones, ones, c, 1, 512, "ieee")


def test_an_operand_stays_in_registers_when_lds_is_short():
    @tilery.jit
    def kernel(a, b, c, steps):
        rows, inner, columns = tl.arange(0, 128)[:, None], tl.arange(0, 256), tl.arange(0, 16)
        left, sums = tl.load(a + rows * 256 + inner), tl.zeros((128, 16), tl.float32)
        for step in range(steps):
            sums = tl.dot(left, tl.load(b + step * 4096 + inner[:, None] * 16 + columns), sums)
        tl.store(c + rows * 16 + columns, sums)

    rng, c = np.random.default_rng(0), np.zeros((128, 16), np.float32)
    a, b = rng.integers(-4, 5, (128, 256)), rng.integers(-4, 5, (2, 256, 16))
    with tilery.settings(simulate="gfx942"):
        kernel[(1,)](a.astype(np.float16), b.astype(np.float16), c, 2)
    np.testing.assert_array_equal(c, (a @ b).sum(0))


def test_an_interpreted_amd_target_has_its_own_property():
    with tilery.settings(target="gfx942"):
        assert tilery.runtime.driver.active.utils.get_device_properties(0)["max_threads_per_sm"] == 2048


def test_a_product_of_halves_is_judged_closely():
    case = ["--subject", "sim:gfx942", "--only", "tt.dot-float16-float16-loop-w4", "--jobs", "1"]
    assert "0 wrong and 0 undecided" in subprocess.check_output(
        [sys.executable, "-m", "tilery", "conform", *case], text=True
    )


def test_a_missing_library_or_linker_is_named(monkeypatch, tmp_path):
    signature = {"x": "*fp32", "n": "i32"}
    with monkeypatch.context() as patch:
        patch.setenv("HIP_DEVICE_LIB_PATH", str(tmp_path))
        with pytest.raises(tilery.CompilationError, match=r"cannot find ocml.bc: HIP_DEVICE_LIB_PATH names"):
            compiled(everything, "gfx942", signature)
    constants = {"TEXT": "v_mov_b32 $0, $1", "CONSTRAINTS": "=v,v"}
    monkeypatch.setenv("TRITON_HIP_LLD_PATH", str(tmp_path / "absent"))
    kernel = compiled(with_assembly, "gfx942", {"x": "*i32"}, constants)
    assert "hsaco" not in kernel.asm and ".amdhsa_kernel" in kernel.asm["amdgcn"]
    with pytest.raises(RuntimeError, match="cannot find the linker: TRITON_HIP_LLD_PATH names .*absent"):
        kernel.asm["hsaco"]
    monkeypatch.setenv("TRITON_HIP_LLD_PATH", "false")
    with pytest.raises(RuntimeError, match="false -shared .* failed with status 1"):
        compiled(with_assembly, "gfx942", {"x": "*i32"}, constants)


def test_the_simulator_divides_by_the_low_bits_of_a_register():
    """Here a lane has a divisor of zero with bits set above its eight."""
    case = ["--subject", "sim:gfx1100", "--only", "arith.remsi-int8-w1", "--jobs", "1"]
    subprocess.run([sys.executable, "-m", "tilery", "conform", *case], check=True)
