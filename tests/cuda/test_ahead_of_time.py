"""`tilery compile` and `tilery link`, and what the C that they write asks of NVIDIA's driver."""

import ctypes
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import shipped
from shipped import STRICT, c_compiler, compile_to_c, link_headers, load_sources, run_manual

import tilery.tools
from tilery.tools import compile as compile_tool
from tilery.tools import link

INVALID_VALUE, INVALID_CONTEXT = 1, 201
GRID, PLAIN = "cdiv(n, BLOCK)", "*fp32, *fp32, fp32, i32, i32"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current one. The command's alias is left to the tests that start a process."""
    (folder := tmp_path / "built").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(tilery, "alias_triton", lambda: None)
    return folder


def enter(gpu, device):
    context = ctypes.c_void_p()
    gpu.library.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    gpu.library.cuCtxPushCurrent_v2(context)


def built(gpu, folder):
    enter(gpu, 0)
    return load_sources(folder, gpu.library._name)


def test_the_manual(stand_in_folder, folder):
    assert len(run_manual("ahead-of-time.md", folder).splitlines()) == 8
    assert ".entry softmax(" in (folder / "softmax.ptx").read_text()
    assert "MUFU.EX2" in (folder / "softmax.sass").read_text()
    c_compiler(
        *STRICT, "ahead_of_time.c", "kernels.c", *folder.glob("softmax.*.c"), stand_in_folder / "libcuda.so.1", "-lm"
    )
    # The stand-in computes nothing, but every call must succeed.
    assert subprocess.run(["./a.out"], capture_output=True, text=True).stdout == "0 of 6000 values are right\n"


def test_dispatch(gpu, folder):
    hinted = [
        compile_to_c(folder, "scale", PLAIN, GRID),
        compile_to_c(folder, "scale", "*fp32:16, *fp32, fp32, i32:16, i32", GRID + ", 2"),
        compile_to_c(folder, "scale", "*fp32:16, *fp32, fp32, i32:16, i32:1", GRID + ", 3, step"),
        compile_to_c(folder, "scale", "*fp32:16, *fp32, fp32, i32, i32, 256", GRID, num_warps=4),
    ]
    assert link_headers(folder, hinted, "--prefix", "my_") == 0
    kernels, gpu.layout = built(gpu, folder), "QQfii"
    assert kernels.my_scale_get_num_algos() == 2
    for x, n, step in [(4096, 257, 1), (4100, 256, 1), (4096, 256, 2), (4096, 256, 1)]:
        assert kernels.my_scale_default(9, x, 64, 0.5, n, step) == 0
    assert [launch.grid for launch in gpu.launches] == [(3, 1, 1), (2, 1, 1), (2, 2, 1), (2, 3, 1)]
    assert [launch.params for launch in gpu.launches[2:]] == [[4096, 64, 0.5, 256, 2], [4096, 64, 0.5, 256, 0]]
    assert kernels.my_scale(9, 4096, 64, 0.5, 257, 1, 1) == 0
    assert (gpu.launches[4].grid, gpu.launches[4].threads, gpu.launches[4].stream) == ((2, 1, 1), 128, 9)
    assert [kernels.my_scale(9, x, 64, 0.5, 1, 1, algo) for x, algo in [(4100, 1), (0, 2), (0, -1)]] == [1, 1, 1]
    assert getattr(kernels, hinted[1])(9, 4096, 64, 0.5, 257, 1) == INVALID_VALUE
    assert len(gpu.launches) == 5

    # Each context has its own copy of the code.
    modules = gpu.variable("modules")
    enter(gpu, 1)
    assert kernels.load_my_scale() == kernels.my_scale_default(0, 0, 0, 0, 1, 1) == 0
    assert (gpu.launches[-1].device, modules.value) == (1, 8)
    for left in (4, 0):
        assert kernels.unload_my_scale() == kernels.unload_my_scale() == 0 and modules.value == left
        gpu.library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
    assert kernels.load_my_scale() == kernels.my_scale_default(0, 0, 0, 0, 1, 1) == INVALID_CONTEXT


def test_grids(gpu, folder):
    grid = "(n + 0x7f) / BLOCK % 1000u, step < 9 ? 10 - 4 - step * 2 : max(step, 3), min(cdiv(7, step), 1 << 2 | 1)"
    name = compile_to_c(folder, "scale", PLAIN, grid)
    launch = getattr(built(gpu, folder), name)
    assert [launch(0, 0, 0, 0, n, step) for n, step in [(2**31 - 1, 1), (1, 10), (0, 1), (1, 3)]] == [0] * 4
    assert [launch.grid for launch in gpu.launches] == [(216, 4, 5), (1, 10, 1)]
    assert [launch(0, 0, 0, 0, n, step) for n, step in [(1, 0), (1, 4), (1, 65536), (-300, 1)]] == [INVALID_VALUE] * 4


def test_large_kernels_and_launch_options(gpu, folder):
    signature = "*fp16:16, *fp16:16, *fp32:16, i32:16, i32:16, i32:16, i32:16, 128, 128, 64"
    name = compile_to_c(folder, "matmul", signature, "M / BM, N / BN", num_warps=4, option=["launch_pdl=True"])
    gpu.layout = "QQQiiiiQQ"
    assert getattr(built(gpu, folder), name)(0, 16, 32, 48, 256, 384, 64, 0) == 0
    [launch] = gpu.launches
    assert launch.params == [16, 32, 48, 256, 384, 64, 0, 0, 0] and launch.grid == (2, 3, 1)
    assert launch.shared > 48 << 10 and launch.attributes == {6: (1, 0, 0)}
    c_compiler("-xc++", *STRICT, "-fsyntax-only", *folder.glob("*.c"))


def test_clusters(gpu, folder):
    signature = "*fp16:16, *fp16:16, *fp32:16, i32:16, i32:16, i32:16, i32:16, 128, 128, 64"
    name = compile_to_c(folder, "matmul", signature, "3", num_warps=4, option=["num_ctas=2"])
    assert getattr(built(gpu, folder), name)(0, 16, 32, 48, 256, 384, 64, 0) == 0
    assert (gpu.launches[0].grid, gpu.launches[0].attributes) == ((6, 1, 1), {4: (2, 1, 1)})


def test_descriptors(gpu, folder):
    name = compile_to_c(folder, "copy_block", "tensordesc<fp16[8, 16]>, *fp16", "source.shape[1]")
    gpu.layout = "QIiiqqQ"
    assert getattr(built(gpu, folder), name)(0, 4096, 5, 10, 24, 1, 64) == 0
    assert (gpu.launches[0].grid, gpu.launches[0].params) == ((10, 1, 1), [4096, 0, 5, 10, 24, 1, 64])
    compile_to_c(folder, "copy_block", "tensordesc<fp16[8, 16]>, *fp16", "", emit=["ptx"])
    assert (folder / "copy_block.ptx").read_text().count(".param .") == len(gpu.layout) + 2


AWKWARD = """
import tilery

@tilery.autotune([tilery.Config({})], key=[])
@tilery.jit
def größe(stream, int, NULL, größe, x, value0, NOTE: tilery.language.constexpr):
    pass
"""


def test_scalars_and_awkward_names(gpu, folder):
    (path := folder / 'a "b" *.py').write_text(AWKWARD, encoding="utf-8")
    signature = r"fp16, bf16, u1, u64, i16, fp64, '*/ ??/\n#error {{ x }}, \\'"
    name = compile_to_c(folder, "größe", signature, "größe,\nx", path, out_name="size")
    assert link_headers(folder, [name]) == 0
    kernels, gpu.layout = built(gpu, folder), "HHBQhd"
    ties = [
        sign * 2.0**power * (1 + step / 2048)
        for sign in (1, -1)
        for power in (-25, -20, -14, 0, 15, -130)
        for step in (0, 1, 3, 8, 24, 2047)
    ]
    for value in [*ties, 0.0, -0.0, 0.1, 65519.0, 1e38, 1e300, 1e-300, float("inf")]:
        assert kernels.size_default(0, value, value, 2, 7, 3, 0.1) == 0
        with np.errstate(over="ignore"):
            rounded = [np.float64(value).astype(dtype).view(np.uint16) for dtype in (np.float16, ml_dtypes.bfloat16)]
        assert gpu.launches[-1].params == [*rounded, 1, 7, 3, 0.1], value
    assert gpu.launches[-1].grid == (7, 3, 1)
    assert kernels.size_default(0, float("nan"), float("nan"), 0, 1, 1, 0) == 0
    assert gpu.launches[-1].params[:3] == [0x7FFF, 0x7FFF, 0]


def test_code_for_amd(folder):
    name = compile_to_c(folder, "scale", "*fp32:16" + PLAIN[5:], GRID, target="hip:gfx942:64", emit=["c,amdgcn,hsaco"])
    assert link_headers(folder, [name]) == 0
    assert "amdgcn-amd-amdhsa--gfx942" in (folder / "scale.amdgcn").read_text()
    source, binary = next(folder.glob("scale.*.c")).read_text(), (folder / "scale.hsaco").read_bytes()
    words = [int(word, 16) for word in re.findall(r"0x\w+", source.partition("};")[0])]
    assert struct.pack(f"<{len(words)}Q", *words).startswith(binary) and binary.startswith(b"\x7fELF")
    assert "(unsigned)z, 64, 1, 1, 0, stream" in source
    c_compiler(*STRICT, "-fsyntax-only", *folder.glob("*.c"))


def command(*flags):
    return compile_tool.main([shipped.__file__, "-n", "scale", "-s", PLAIN, "-g", "1", "-t", "cuda:80:32", *flags])


def test_stages(folder, capfd):
    assert command("--emit", "ttir,ttgir,mlir", "--emit", "llir,ptx,cubin", "-o", "deep/er/k.any") == 0
    written = {Path(line).name: Path(line).read_bytes() for line in capfd.readouterr().out.splitlines()}
    assert list(written) == [f"k.{stage}" for stage in ("ttir", "ttgir", "mlir", "llir", "ptx", "cubin")]
    assert b".target sm_80" in written["k.ptx"] and written["k.cubin"].startswith(b"\x7fELF")
    assert command("--emit", "ttir", "-o", "-") == 0
    assert capfd.readouterr().out == written["k.ttir"].decode()


@pytest.mark.parametrize(
    "flags, problem",
    [
        (["-n", "scales"], "no @jit function 'scales': it has scale, matmul"),
        (["-s", "*fp32, *fp32"], "scale has 6 parameters (x, y, factor, n, step, BLOCK), but the signature has 2"),
        (["-s", PLAIN.replace("i32", "int")], "'int', given for n: 'int' is not a type"),
        (["-s", PLAIN + ":8"], "given for step: the hints are"),
        (["-s", "*fp32:1" + PLAIN[5:]], "a *fp32 cannot have the hint :1"),
        (["-s", PLAIN + ", i32"], "given for BLOCK: a constant needs a value"),
        (["-s", PLAIN + ", 100"], "shipped.py:"),
        (["-s", "*fp32, *fp32, fp8e5, i32, i32"], "fp8e5"),
        (["-g", ""], "needs a --grid"),
        (["-g", "x"], "an integer parameter (BLOCK, n, step), but found 'x'"),
        (["-g", "n; exit(1)"], "expected an operator or a comma, but found ';'"),
        (["-g", "cdiv(n"], "expected ',', but found its end"),
        (["-g", "1, 1, 1, 1"], "at most three"),
        (["-g", "(" * 5000], "nest too deeply"),
        (["-on", "a(); b"], "cannot name a function"),
        (["-t", "cpu"], "name a GPU"),
        (["-t", "cuda:90:64"], "did you mean cuda:90:32?"),
        (["-t", "cuda"], "is not a target"),
        (["-w", "3"], "num_warps must be a power of 2"),
        (["--emit", "hsaco"], "the stages for cuda are"),
        (["--option", "warps=4"], "one of the names"),
        (["--option", "debug=no"], "takes a number, True or False"),
        (["-o", "-"], "standard output"),
    ],
)
def test_refusals_write_nothing(folder, capsys, flags, problem):
    assert command(*flags) == 1
    assert problem in capsys.readouterr().err
    assert not os.listdir(folder)


def test_a_file_that_fails_shows_its_line(folder, capsys):
    (folder / "k.py").write_text("\nraise RuntimeError('no GPU')\n")
    assert compile_tool.main(["k.py", "-n", "k", "-s", "", "-g", "1", "-t", "sm_90"]) == 1
    assert re.search(r'last\):\n  File ".*k.py", line 2.*RuntimeError: no GPU', capsys.readouterr().err, re.DOTALL)


def test_what_cannot_be_linked(folder, capsys):
    def refusal(*arguments):
        assert link.main([*map(str, arguments)]) == 1
        return capsys.readouterr().err

    compile_to_c(folder, "scale", PLAIN, GRID, out_name="int")
    [first] = folder.glob("*.h")
    other, text = folder / "other.h", first.read_text()
    assert "'int' cannot name a function" in refusal(first, "-o", "out")
    assert "would overwrite" in refusal(first, "-o", first)
    assert "No such file" in refusal(other, "-o", "out")
    for changed, problem in [
        ("#pragma once", "none of these headers"),
        (text.replace('"version": 1', '"version": 2'), "this Tilery reads version 1"),
        (text.replace('"function": "', '"function": "f(); '), "cannot be read"),
        (text.replace('"parameters"', '"parameters'), "cannot be read"),
    ]:
        other.write_text(changed)
        assert problem in refusal(other, "-o", "out")
    other.write_text(text.replace("*fp32", "*fp16").replace('"function": "', '"function": "half_'))
    assert "take different parameters" in refusal(first, other, "-o", "out", "--prefix", "k_")
    assert not list(folder.glob("out*"))


def test_under_the_alias_with_tritons_names(folder):
    (folder / "helper.py").write_text("import triton\n\n@triton.jit\ndef one():\n    return 1\n")
    source = "import helper, triton\n\n@triton.jit\ndef kernel(x, n, B):\n    triton.language.store(x, helper.one())\n"
    (folder / "k.py").write_text(source)
    flags = ["k.py", "--kernel-name=kernel", "--signature=*i32:16, i32:1, 8", "--grid=1,1,1", "--target=cuda:80:32"]
    subprocess.run([sys.executable, Path(tilery.tools.__path__[0], "compile.py"), *flags], check=True)
    module = ["-m", "tilery", "run", "-m", "triton.tools.link"]
    subprocess.run([sys.executable, *module, "kernel.ed6309fe_0d1c2.h", "--out", "all"], check=True)
    assert "CUresult kernel_8_warps1xstages3(" in (folder / "all.h").read_text()
