"""What the C API asks of HIP."""

import ctypes
import os
import subprocess
from pathlib import Path

import code_objects
import numpy as np
import pytest
from c_api import HEADER, DeviceAddress, Executable, Failure
from shipped import MATMUL, ROOT, compile_to_c, matmul, scale

import tilery
from tilery import _core

SCALE = {"x": "*fp32", "y": "*fp32", "factor": "fp32", "n": "i32", "step": "i64"}


def last_image(gpu):
    return ctypes.string_at(gpu.variable("last_image", ctypes.c_void_p), gpu.variable("last_image_bytes").value)


def test_launches(gpu):
    executable, gpu.layout = Executable(scale, SCALE, {}, "hip:1", "num_warps=2"), "QQfiqQQ"
    executable.launch([3, 2], DeviceAddress(4096), DeviceAddress(8192), 0.5, 300, -1, stream=77)
    [launch] = gpu.launches
    assert (launch.device, launch.grid, launch.threads, launch.stream) == (1, (3, 2, 1), 64, 77)
    assert launch.params == [4096, 8192, 0.5, 300, -1, 0, 0]
    assert code_objects.metadata(last_image(gpu))["target"].endswith("--gfx1100")

    x, y = np.arange(2, 10, dtype=np.float32).reshape(2, 4)
    gpu.effect = lambda launch: ctypes.memmove(launch.params[1], launch.params[0], 8)
    executable.launch([1], x, y, 1.0, 4, 1)
    assert gpu.launches[1].params[0] != x.ctypes.data and list(y) == [2, 3, 8, 9]
    with pytest.raises(Failure, match="^argument: the grid"):
        executable.launch([1 << 26], x, y, 1.0, 4, 1)


def test_a_product_has_its_options_and_its_lds(gpu):
    tiles = {"BM": 64, "BN": 64, "BK": 32}
    executable = Executable(matmul, MATMUL, tiles, "hip", "matrix_instr_nonkdim=16", divisible=range(7))
    executable.launch([1], *[DeviceAddress(4096)] * 3, 64, 64, 256, 256)
    assert gpu.launches[0].threads == 256 and gpu.launches[0].shared >= 64 * 32 * 2
    assert any(line.startswith("v_mfma_f32_16x16x16") for line in code_objects.instructions(last_image(gpu)))
    with pytest.raises(Failure, match="^limit: .*131072 bytes of shared memory, and gfx942 has 65536"):
        Executable(matmul, MATMUL, tiles | {"BK": 512}, "hip", divisible=range(7))


@pytest.mark.parametrize(
    "variable, value, message",
    [
        ("TRITON_LIBHIP_PATH", "/nowhere/hip.so", "system: AMD's HIP runtime cannot be loaded: /nowhere/hip.so"),
        ("TRITON_HIP_LLD_PATH", "/nowhere/lld", "system: cannot run the linker /nowhere/lld: No such file"),
        ("TRITON_HIP_LLD_PATH", "true", "system: the linker true made no code object$"),
        ("TRITON_HIP_LLD_PATH", "cat", "system: the linker cat made no code object: cat: "),
        ("HIP_DEVICE_LIB_PATH", "/nowhere", "(?s:program: no library defines '__ocml_sin_f32'.*ocml.bc)"),
    ],
)
def test_what_is_missing_is_named(gpu, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(Failure, match=f"^{message}"):
        Executable(scale, SCALE, {}, "hip")


def test_no_such_gpu(gpu):
    with pytest.raises(Failure, match="^argument: there is no GPU 2: the driver has 2"):
        Executable(scale, SCALE, {}, "hip:2")
    gpu.variable("device_count").value = 0
    with pytest.raises(Failure, match=r"^system: hipGetDeviceCount: .*\(hipErrorNoDevice\)"):
        Executable(scale, SCALE, {}, "hip")


def test_the_simulator_finds_ocml():
    x, y = np.linspace(0, 3, 200, dtype=np.float32).reshape(2, 100)
    Executable(scale, SCALE, {}, "sim:gfx942").launch([1], x, y, 2.0, 100, 1)
    np.testing.assert_allclose(y, 2 * np.sin(x), 1e-6)


def test_a_program_shares_its_own_runtime_or_finds_rocms(stand_in_library, tmp_path):
    """The stand-in runs nothing, so the example gets as far as to find its results wrong."""
    examples, core = ROOT / "examples" / "c", Path(_core.core_path()).resolve()
    signature = "*fp32, *fp32, i32, i32, 1024"
    compile_to_c(tmp_path, "softmax", signature, "rows", examples / "softmax.py", target="gfx942", emit=["ttir"])
    linking = [core, f"-Wl,-rpath,{core.parent}", "-lm"]
    subprocess.run(["cc", f"-I{HEADER.parent}", examples / "with_api.c", *linking], cwd=tmp_path, check=True)
    (copy := tmp_path / "lib" / "libamdhip64.so.6").parent.mkdir()

    def run(**variables):
        env = os.environ | {"TRITON_LIBHIP_PATH": "", "ROCM_PATH": str(tmp_path)} | variables
        done = subprocess.run(["./a.out", "softmax.ttir", "hip"], cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.stdout + done.stderr

    nothing_ran = f"Tilery {tilery.__version__} runs softmax on hip\n0 of 6000 values are right\n"
    copy.write_bytes(stand_in_library.read_bytes())
    assert run() == nothing_ran
    copy.write_text("not a library")
    assert f"cannot be loaded: {copy}" in run()
    assert nothing_ran == run(LD_PRELOAD=stand_in_library.name, LD_LIBRARY_PATH=str(stand_in_library.parent))
