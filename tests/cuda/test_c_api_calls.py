"""What the C API asks of NVIDIA's driver."""

import ctypes

import numpy as np
import pytest
from c_api import DeviceAddress, Executable, Failure
from shipped import MATMUL, matmul, scale

SCALE = {"x": "*fp32", "y": "*fp32", "factor": "fp32", "n": "i32", "step": "i64"}


def test_launches(gpu):
    executable, gpu.layout = Executable(scale, SCALE, {}, "cuda:1", "num_warps=2"), "QQfiqQQ"
    executable.launch([3, 2], DeviceAddress(4096), DeviceAddress(8192), 0.5, 300, -1, stream=77)
    [launch] = gpu.launches
    assert (launch.device, launch.grid, launch.threads, launch.stream) == (1, (3, 2, 1), 64, 77)
    assert launch.params == [4096, 8192, 0.5, 300, -1, 0, 0]

    x, y = np.arange(2, 10, dtype=np.float32).reshape(2, 4)
    gpu.effect = lambda launch: ctypes.memmove(launch.params[1], launch.params[0], 8)
    executable.launch([1], x, y, 1.0, 4, 1)
    assert gpu.launches[1].params[0] != x.ctypes.data and list(y) == [2, 3, 8, 9]

    with pytest.raises(Failure, match="^argument: .*host arrays or device addresses, not both"):
        executable.launch([1], x, DeviceAddress(4096), 1.0, 4, 1)
    with pytest.raises(Failure, match="^argument: the grid"):
        executable.launch([1, 1 << 16], x, y, 1.0, 4, 1)


def test_tensor_maps_are_used_where_they_can_be(gpu):
    executable = Executable(matmul, MATMUL, {"BM": 64, "BN": 64, "BK": 64}, "cuda", divisible=range(7))
    arrays = [DeviceAddress(4096)] * 3
    executable.launch([1], *arrays, 64, 64, 256, 0)
    assert (len(gpu.launches), gpu.variable("maps_encoded").value) == (1, 0)
    executable.launch([1], *arrays, 64, 64, 256, 256)
    assert len(gpu.launches) == 2 and gpu.variable("maps_encoded").value > 0


def test_no_such_gpu(gpu):
    with pytest.raises(Failure, match="^argument: there is no GPU 2: the driver has 2"):
        Executable(scale, SCALE, {}, "cuda:2")


def test_no_driver(driver_folder):
    with pytest.raises(Failure, match="^system: .*libcuda.so.1"):
        Executable(scale, SCALE, {}, "cuda")
