"""Ahead-of-time builds and the C API, on the GPU."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from c_api import HEADER, DeviceAddress, Executable
from shipped import MATMUL, ROOT, c_compiler, compile_to_c, link_headers, load_sources, matmul, whole_numbers

from tilery import _core
from tilery.backends.nvidia.driver import libcuda_dirs

pytestmark = pytest.mark.nvidia

EXAMPLES = ROOT / "examples" / "c"
SOFTMAX = {"kernel": "softmax", "grid": "rows", "path": EXAMPLES / "softmax.py", "num_warps": 4, "target": None}


@pytest.fixture
def driver():
    return Path(libcuda_dirs()[0], "libcuda.so.1")


def test_the_example_of_an_ahead_of_time_build(tmp_path, driver):
    signatures = ["*fp32:16, *fp32:16, i32, i32:16, 1024", "*fp32, *fp32, i32, i32, 1024"]
    assert link_headers(tmp_path, [compile_to_c(tmp_path, signature=text, **SOFTMAX) for text in signatures]) == 0
    (tmp_path / "linked.h").rename(tmp_path / "kernels.h")
    c_compiler("-I.", EXAMPLES / "ahead_of_time.c", *tmp_path.glob("*.c"), driver, "-lm", cwd=tmp_path)
    assert subprocess.check_output([tmp_path / "a.out"], text=True) == "6000 of 6000 values are right\n"


def test_the_example_of_the_c_api(tmp_path):
    compile_to_c(tmp_path, signature="*fp32, *fp32, i32, i32, 1024", emit=["ttir"], **SOFTMAX)
    library = Path(_core.core_path()).resolve()
    c_compiler(
        f"-I{HEADER.parent}", EXAMPLES / "with_api.c", library, f"-Wl,-rpath,{library.parent}", "-lm", cwd=tmp_path
    )
    printed = subprocess.check_output(["./a.out", "softmax.ttir", "cuda"], cwd=tmp_path, text=True)
    assert "6000 of 6000 values are right" in printed


def check_products(launch, shapes):
    """Each on a stream of PyTorch's. A stride of 0 repeats a row."""
    for m, n, k, stride in shapes:
        a, b = whole_numbers(m, k), whole_numbers(k, n)
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            arrays = [torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda(), torch.zeros(m, n, device="cuda")]
            launch(stream.cuda_stream, *(DeviceAddress(array.data_ptr()) for array in arrays), m, n, k, stride)
            np.testing.assert_array_equal(arrays[2].cpu(), (a if stride else a[[0] * m]).astype(np.float32) @ b)


ALIGNED = [(256, 384, 512, 512), (144, 128, 80, 80), (128, 128, 256, 0)]


@pytest.mark.parametrize("option", ["launch_pdl=False", "num_ctas=2"])
def test_linked_products(tmp_path, driver, option):
    if option == "num_ctas=2" and torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("clusters need sm_90")
    plain = "*fp16, *fp16, *fp32, i32, i32, i32, i32"
    flags = {"grid": "cdiv(M, BM), cdiv(N, BN)", "num_warps": 4, "target": None, "option": [option]}
    signatures = [f"{types}, 128, 128, 64" for types in (plain, plain.replace(",", ":16,") + ":16")]
    assert link_headers(tmp_path, [compile_to_c(tmp_path, "matmul", text, **flags) for text in signatures]) == 0
    kernels = load_sources(tmp_path, driver)

    def launch(*arguments):
        assert kernels.matmul_default(*arguments) == 0

    check_products(launch, [*ALIGNED, (130, 77, 45, 45)])
    assert kernels.unload_matmul() == 0


def test_a_descriptor_ahead_of_time(tmp_path, driver):
    name = compile_to_c(tmp_path, "copy_block", "tensordesc<fp16[8,16]>, *fp16", "1", target=None)
    source, out = torch.from_numpy(whole_numbers(5, 24)).cuda(), torch.ones(8, 16, dtype=torch.float16, device="cuda")
    assert getattr(load_sources(tmp_path, driver), name)(None, source.data_ptr(), 5, 10, 24, 1, out.data_ptr()) == 0
    np.testing.assert_array_equal(out.cpu(), np.pad(whole_numbers(5, 24)[:, :10], [(0, 3), (0, 6)]))


def test_products_through_the_c_api():
    executable = Executable(matmul, MATMUL, {"BM": 128, "BN": 128, "BK": 64}, "cuda", divisible=range(7))

    def launch(stream, *arguments):
        executable.launch([-(-extent // 128) for extent in arguments[3:5]], *arguments, stream=stream)

    check_products(launch, ALIGNED)
