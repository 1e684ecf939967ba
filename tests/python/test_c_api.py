"""The C API as it is installed, and on the simulator. tests/c/test_api.c has the rest."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from c_api import HEADER, PACKAGE, Executable, Failure, library
from shipped import MATMUL, ROOT, STRICT, copy_block, matmul, run_manual, scale, whole_numbers

from tilery import _core
from tilery.backends import _plugin

needs_plugin = pytest.mark.skipif(not _plugin.is_installed(), reason="the GPU plug-in was not built")
SCALE = {"x": "*fp32", "y": "*fp32", "factor": "fp32", "n": "i32", "step": "i32"}


@pytest.mark.skipif(PACKAGE == ROOT / "python" / "tilery", reason="the package is not installed")
def test_the_example_builds_against_the_installed_copy(tmp_path):
    printed = run_manual("c-api.md", tmp_path)
    assert "6000 of 6000 values are right" in printed
    assert "out-of-bounds load" in printed and "softmax.py:11:" in printed
    assert "python" not in [
        line.split()[0][3:9] for line in subprocess.getoutput(f"ldd {tmp_path}/with_api").splitlines()
    ]
    if _plugin.is_installed():
        subprocess.run(["./with_api", "softmax.ttir", "sim:sm_90"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11"])
def test_the_header_stands_alone(language):
    subprocess.run(["cc", *language.split(), *STRICT, "-fsyntax-only", HEADER], check=True)


def test_versions():
    assert library.tly_version().decode() == _core.version
    assert f"#define TLY_API_VERSION {library.tly_api_version()}\n" in HEADER.read_text()


@pytest.mark.parametrize("backend", ["interp", pytest.param("sim:sm_80", marks=needs_plugin)])
def test_threads_share_an_executable(backend):
    executable, x = Executable(scale, SCALE, {}, backend, "num_warps=2"), np.arange(300, dtype=np.float32)

    def scaled(factor):
        y = np.zeros_like(x)
        executable.launch([3], x, y, factor, 300, 1)
        return y

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(scaled, range(8)))
    np.testing.assert_allclose(results, np.outer(range(8), np.sin(x)), atol=1e-5)
    with pytest.raises(Failure, match=r"(?s)^bounds: .*\n  at .*shipped.py:\d+:\d+"):
        executable.launch([3], x, x[:299], 1.0, 300, 1)


@needs_plugin
def test_a_stride_that_no_tensor_map_takes():
    blocks = {"BM": 64, "BN": 64, "BK": 64}
    executable = Executable(matmul, MATMUL, blocks, "sim:sm_90", divisible=range(7))
    a, b, c = whole_numbers(64, 256), whole_numbers(256, 64), np.zeros((64, 64), np.float32)
    for stride, rows in [(256, a), (0, a[[0] * 64]), (256, a)]:
        executable.launch([1], a, b, c, 64, 64, 256, stride)
        np.testing.assert_array_equal(c, rows.astype(np.float32) @ b)


def test_descriptors():
    executable = Executable(copy_block, {"source": "tensordesc<fp16[8,16]>", "out": "*fp16"}, {}, "interp")
    source, out = whole_numbers(5, 24), np.ones((8, 16), np.float16)
    executable.launch([1], source, 5, 10, 24, 1, out)
    np.testing.assert_array_equal(out, np.pad(source[:, :10], [(0, 3), (0, 6)]))
    for values, problem in [
        ((source.ravel()[1:], 4, 10, 24, 1), "base must be 16-byte aligned"),
        ((source, 5, 0, 24, 1), "extents must be positive"),
        ((source, 5, 10, 20, 1), "multiples of 16 bytes"),
        ((source, 5, 10, 24, 2), "last stride must be 1"),
    ]:
        with pytest.raises(Failure, match=f"^argument: copy_block, argument 0 .*{problem}"):
            executable.launch([1], *values, out)


@needs_plugin
@pytest.mark.parametrize(
    "backend, option, problem",
    [
        ("sim:voodoo", "threads=1", "argument: cannot compile for 'voodoo'"),
        ("sim:sm_90", "num_warps=3", "argument: num_warps must be a power of 2"),
        ("sim:sm_90", "num_warps=64", "limit: the kernel needs 2048 threads"),
    ],
)
def test_what_the_compiler_refuses(backend, option, problem):
    with pytest.raises(Failure, match=problem):
        Executable(scale, SCALE, {}, backend, option)
