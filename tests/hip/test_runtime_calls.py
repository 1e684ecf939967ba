"""What reaches HIP when a kernel is launched."""

import ctypes
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import code_objects
import numpy as np
import pytest
from stand_ins import forget_drivers

import tilery
import tilery.language as tl
from tilery import _settings
from tilery.backends import _timing
from tilery.backends.amd import _hip
from tilery.backends.amd.driver import HIPDriver
from tilery.backends.compiler import GPUTarget
from tilery.compiler import ASTSource
from tilery.conformance._subjects import find_subject
from tilery.tools.tensor_descriptor import TensorDescriptor

ONES = np.ones(8, np.float32)
SIGNATURE = {"x": "*fp32", "n": "i32"}
ILLEGAL_ADDRESS, DLPACK_ROCM = 700, 10


def bump_fn(x, n):
    i = tl.arange(0, 4)
    tl.store(x + i, tl.load(x + i) + 1, mask=i < n)


@pytest.fixture
def bump():
    return tilery.jit(bump_fn)


class Addressed:
    def __init__(self, host):
        self.host, self.dtype = host, host.dtype

    def data_ptr(self):
        return self.host.ctypes.data


def test_the_launcher_packs_what_the_metadata_describes(gpu):
    @tilery.jit
    def kernel(x, small: tl.int8, one, wide, half: tl.float16, flag, nothing, pair, rows, N: tl.constexpr):
        tl.store(x, small + one + wide + half + flag + pair[0] + pair[1] + N + tl.num_programs(1))
        rows.store([0, 0], rows.load([1, 0]))

    x, table = gpu.array(ONES), Addressed(gpu.memory(np.zeros((3, 16), np.float32), 0))
    rows = TensorDescriptor(table, [3, 16], [16, 1], [1, 16], "nan")
    gpu.layout = layout = "PbqeBfi" + "Piiiqq" + "PP"
    compiled = kernel[2, 3](x, -3, 1, 2**40, 0.5, True, None, (1.5, 7), rows, N=9, num_warps=2)
    (launch,) = gpu.launches
    assert launch.params == [x.host.ctypes.data, -3, 2**40, 0.5, 1, 1.5, 7, table.data_ptr(), 1, 3, 16, 16, 1, 0, 0]
    assert (launch.grid, launch.threads, launch.stream) == ((2, 3, 1), 128, 0)
    assert (compiled.n_regs, compiled.n_spills, compiled.kernel[:4]) == (40, 6, b"\x7fELF")

    noted = code_objects.metadata(compiled.asm["hsaco"])
    given = [(arg["offset"], arg["size"], arg["value_kind"]) for arg in noted["args"][: len(layout)]]
    assert given == [
        (
            struct.calcsize(layout[: i + 1]) - struct.calcsize(form),
            struct.calcsize(form),
            "global_buffer" if form == "P" else "by_value",
        )
        for i, form in enumerate(layout)
    ]
    hidden = [arg["value_kind"] for arg in noted["args"][len(layout) :]]
    assert hidden[:3] == [f"hidden_block_count_{axis}" for axis in "xyz"]
    assert not {"hidden_hostcall_buffer", "hidden_heap_v1"} & set(hidden)
    assert (noted["max_flat_workgroup_size"], noted["wavefront_size"], noted["group_segment_fixed_size"]) == (
        128,
        64,
        0,
    )


def test_a_kernel_runs_on_its_arrays_device_and_leaves_the_current_one(gpu, bump):
    kernels = [bump[(1,)](gpu.array(ONES, device), 4) for device in (0, 1)]
    assert [kernel.metadata.target for kernel in kernels] == [("hip", "gfx942", 64), ("hip", "gfx1100", 32)]
    assert [(launch.device, launch.threads) for launch in gpu.launches] == [(0, 256), (1, 128)]

    def launch(x):
        kernels[1][(1,)](x, 4)
        return _hip.hip.current_device()

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(launch, [gpu.array(ONES, 1)] * 4)) == {0}
    with pytest.raises(RuntimeError, match=r"HIP cannot load the code: .*\(hipErrorNoBinaryForGpu\)"):
        kernels[1][(1,)](gpu.array(ONES, 0), 4)


def test_the_driver_describes_the_device(gpu):
    driver = tilery.runtime.driver.active
    assert isinstance(driver, HIPDriver) and driver.get_current_target() == find_subject("hip").target
    known = driver.utils.get_device_properties(0)
    expected = {"name": "AMD stand-in", "arch": "gfx942:sramecc+:xnack-", "warpSize": 64, "max_shared_mem": 65536}
    assert known.items() >= (expected | {"multiprocessor_count": 4, "max_threads_per_sm": 2048}).items()
    assert _hip.hip.library().version()[0] == gpu.variable("major_version").value
    first, second = _timing.Event(), _timing.Event()
    first.record()
    _timing.Buffer(64).zero_()
    second.record()
    assert first.elapsed_time(second) == 1


def test_host_arrays_leave_hip_alone(gpu, bump):
    bump[(1,)](ONES.copy(), 4)
    tilery.compile(ASTSource(bump, SIGNATURE), GPUTarget("hip", "gfx942", 64))
    assert gpu.variable("calls").value == 0


def test_a_launch_is_on_pytorchs_stream_and_joins_others(gpu, monkeypatch):
    @tilery.jit
    def kernel(x, y):
        tl.store(y, tl.load(x))

    torch = SimpleNamespace(_C=SimpleNamespace(_cuda_getCurrentRawStream=lambda device: 0x500))
    monkeypatch.setattr(_hip.hip, "_running_torch", lambda: torch)
    kernel[(1,)](gpu.array(ONES), gpu.array(ONES, stream=0x200))
    assert ([launch.stream for launch in gpu.launches], gpu.waits()) == ([0x500], [(0x500, 0x200), (0x200, 0x500)])


def test_an_array_may_come_by_dlpack(gpu, bump):
    class Exported:
        host = gpu.memory(ONES, 0)

        def __dlpack_device__(self):
            return DLPACK_ROCM, 0

        def __dlpack__(self, stream, **options):
            assert stream == 0  # 1, which is CUDA's default stream, is forbidden on ROCm
            return self.host.__dlpack__(**options)

    gpu.layout = "P"
    bump[(1,)](Exported(), 4)
    assert gpu.launches[0].params == [Exported.host.ctypes.data]


def test_host_memory_must_be_pinned_or_be_copied(gpu, bump):
    @tilery.jit
    def kernel(x, y):
        tl.store(y, tl.load(x))

    kernel[(1,)](gpu.pinned(ONES), gpu.array(ONES))
    with pytest.raises(ValueError, match="argument 'x': the array is on the CPU"):
        kernel[(1,)](ONES, gpu.array(ONES))
    assert gpu.library.hipGetLastError() == 0

    host, gpu.layout = ONES.copy(), "P"
    gpu.effect = lambda launch: ctypes.memset(launch.params[0], 0, 8)
    with _settings.override(offload=True):
        bump[(1,)](host, 4)
    assert host.tolist() == [0, 0, 1, 1, 1, 1, 1, 1] and gpu.launches[-1].params != [host.ctypes.data]


def test_errors_are_named_and_not_left_for_pytorch(gpu, bump):
    x = gpu.array(ONES)
    gpu.variable("next_status").value = ILLEGAL_ADDRESS
    with pytest.raises(RuntimeError, match=r"bump_fn: the launch failed: .*\(hipErrorIllegalAddress\)"):
        bump[(1,)](x, 4)
    with pytest.raises(MemoryError, match="hipErrorOutOfMemory"):
        _timing.Buffer(1 << 40)
    assert gpu.library.hipGetLastError() == 0
    with pytest.raises(ValueError, match=r"the grid is \(16777216, 1, 1\), and the limits are \(16777215, "):
        bump[(1 << 24,)](x, 4)
    with pytest.raises(tilery.OutOfResources, match="threads, Required: 2048"):
        bump[(1,)](x, 4, num_warps=32)
    with pytest.raises(ValueError, match="compiled for sm_80, and its arrays belong to AMD's HIP runtime"):
        tilery.compile(ASTSource(bump, SIGNATURE), GPUTarget("cuda", 80, 32))[(1,)](x, 4)
    bump[(1 << 24) - 1, 1 << 20](x, 4)
    assert len(gpu.launches) == 1


def test_a_cooperative_launch(gpu, bump):
    x = gpu.array(ONES)
    if gpu.variable("major_version").value < 6:
        with pytest.raises(RuntimeError, match="this HIP is too old"):
            bump[(8,)](x, 4, launch_cooperative_grid=True)
        return
    bump[(8,)](x, 4, launch_cooperative_grid=True)
    with pytest.raises(RuntimeError, match="the grid has 9, and the GPU holds 8 at once"):
        bump[(9,)](x, 4, launch_cooperative_grid=True)
    assert gpu.variable("cooperative_launches").value == 1


def test_an_override_must_be_a_whole_code_object(gpu, bump, tmp_path):
    x = gpu.array(ONES)
    hsaco = bump[(1,)](x, 4).asm["hsaco"]
    (tmp_path / "whole.hsaco").write_bytes(hsaco)
    bump[(1,)](x, 4, ir_override=str(tmp_path / "whole.hsaco"))
    for size in (0, len(hsaco) // 2):
        (path := tmp_path / f"{size}.hsaco").write_bytes(hsaco[:size])
        with pytest.raises(ValueError, match="not a whole code object"):
            bump[(1,)](x, 4, ir_override=str(path))
    assert len(gpu.launches) == 2


def test_a_missing_runtime_gpu_or_linker_is_named(gpu, hip_path, bump, monkeypatch):
    x = gpu.array(ONES)
    monkeypatch.setenv("TRITON_HIP_LLD_PATH", "/nowhere/ld.lld")
    with pytest.raises(RuntimeError, match="no hsaco: cannot find the linker: TRITON_HIP_LLD_PATH names /nowhere"):
        bump[(1,)](x, 4)
    gpu.variable("device_count").value = 0
    forget_drivers()
    with pytest.raises(ValueError, match=r"HIP runtime finds no GPU: hipGetDeviceCount: .*\(hipErrorNoDevice\)"):
        bump[(1,)](x, 4)
    monkeypatch.setenv("TRITON_LIBHIP_PATH", str(hip_path.with_name("absent.so")))
    forget_drivers()
    with pytest.raises(
        ValueError, match="'hip' needs a GPU: AMD's HIP runtime cannot be loaded: .*absent.so.*Install ROCm"
    ):
        find_subject("hip")


@pytest.mark.parametrize("is_loaded", [True, False], ids=["loaded", "to be loaded"])
def test_pytorchs_copy_of_the_runtime_is_shared(stand_in_library, tmp_path, is_loaded):
    copy = tmp_path / ("elsewhere" if is_loaded else "torch") / "lib" / _hip.LIBRARY
    copy.parent.mkdir(parents=True)
    copy.write_bytes(stand_in_library.read_bytes())
    script = f"""if True:
        import ctypes, sys
        from tilery.backends.amd import _hip
        _hip._KERNEL_DEVICES = [{str(tmp_path)!r}]
        sys.path.insert(0, {str(tmp_path)!r})
        if {is_loaded}:
            ctypes.CDLL({str(copy)!r})
        assert _hip.hip.is_available()
        assert ctypes.c_int.in_dll(ctypes.CDLL({str(copy)!r}), "calls").value == 1
    """
    subprocess.run([sys.executable, "-c", script], check=True)
