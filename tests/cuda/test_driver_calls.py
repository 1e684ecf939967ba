"""What reaches the Driver API when a kernel is launched."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery import _settings, knobs
from tilery.backends import _code, _timing
from tilery.backends.compiler import GPUTarget
from tilery.backends.nvidia._cuda import cuda
from tilery.backends.nvidia.driver import CudaDriver
from tilery.compiler import ASTSource
from tilery.runtime import _placement
from tilery.tools.tensor_descriptor import TensorDescriptor

COOPERATIVE, CLUSTER, PDL = 2, 4, 6
ONES = np.ones(8, np.float32)


def add_fn(x, y, n, scale):
    i = tl.arange(0, 4)
    tl.store(y + i, tl.load(x + i) * scale + tl.load(y + i), mask=i < n)


@pytest.fixture
def add():
    return tilery.jit(add_fn)


def address(array):
    return getattr(array, "host", array).ctypes.data


def described_as(monkeypatch, **changes):
    """Has the compiler say other things of its code, which the stand-in never runs."""
    original = _code.Code.description.fget
    monkeypatch.setattr(_code.Code, "description", property(lambda self: original(self)._replace(**changes)))


def test_parameters_are_laid_out_as_triton_does(gpu):
    @tilery.jit
    def kernel(x, small: tl.int8, one, wide, half: tl.float16, flag, nothing, pair, N: tl.constexpr):
        tl.store(x, small + one + wide + half + flag + pair[0] + pair[1] + N)

    x, gpu.layout = gpu.array(ONES), "PbqeBfiPP"
    compiled = kernel[2, 3](x, -3, 1, 2**40, 0.5, True, None, (1.5, 7), N=9, num_warps=2)
    (launch,) = gpu.launches
    assert launch.params == [address(x), -3, 2**40, 0.5, 1, 1.5, 7, 0, 0]
    assert (launch.grid, launch.threads, launch.stream, launch.attributes) == ((2, 3, 1), 64, 0, {})
    assert len(re.findall(r"\.param ", compiled.asm["ptx"].partition(".entry")[2].partition(")")[0])) == 9
    assert (compiled.n_regs, compiled.n_spills, type(compiled.function)) == (40, 6, int)
    kernel[0, 3](x, -3, 1, 2**40, 0.5, True, None, (1.5, 7), N=9, num_warps=2)
    assert len(gpu.launches) == 1


def test_a_kernel_runs_where_its_arrays_are(gpu, add):
    first, second = gpu.array(ONES, 0), gpu.array(ONES, 1)
    kernels = [add[(1,)](x, y, 4, 2.0) for x, y in ((first, first), (second, second), (second, first))]
    assert [launch.device for launch in gpu.launches] == [0, 1, 0]
    assert [kernel.metadata.target.arch for kernel in kernels] == [90, 80, 90]
    assert kernels[0] is kernels[2] and list(add.device_caches) == [0, 1]
    host = ONES.copy()
    assert add[(1,)](host, host, 4, 2.0).metadata.target.backend == "cpu"
    kernels[0][(1,)](host, host, 4, 2.0)
    with tilery.settings(interpret=True):
        kernels[0][(1,)](first, first, 4, 2.0)
    assert (host[0], first.host[0], len(gpu.launches)) == (9, 3, 3)
    for x in (second, first, first):
        kernels[1][(1,)](x, x, 4, 2.0)
    assert [launch.device for launch in gpu.launches[3:]] == [1, 0, 0]


def test_host_arrays_leave_cuda_uninitialised(gpu, add):
    add[(1,)](ONES, ONES.copy(), 4, 2.0)
    tilery.compile(ASTSource(add, {"x": "*fp32", "y": "*fp32", "n": "i32", "scale": "fp32"}), GPUTarget("cuda", 90, 32))
    assert not gpu.variable("initialised").value


def test_a_launch_without_arrays_follows_the_driver(gpu):
    @tilery.jit
    def kernel(n):
        pass

    driver = tilery.runtime.driver
    assert isinstance(driver.active, CudaDriver) and driver.active.get_current_target() == ("cuda", 90, 32)
    assert driver.active.utils.get_device_properties(1)["max_shared_mem"] == 163 << 10
    assert [name for name, backend in tilery.backends.backends.items() if backend.driver.is_active()] == ["nvidia"]
    kernel[(1,)](5)
    with tilery.settings(target="sm_80"):
        assert driver.active.get_current_target().arch == kernel[(1,)](5).metadata.target.arch == 80
    with tilery.settings(interpret=True):
        kernel[(1,)](5)
    assert len(gpu.launches) == 1


def test_preloading_compiles_for_where_the_launch_was(gpu, add):
    told, launches = [], [(x, x, 4, 2.0) for x in (ONES.copy(), gpu.array(ONES))]
    with knobs.runtime.scope():
        knobs.runtime.jit_cache_hook = lambda compile, **_: told.append(compile["specialization_data"])
        for args in launches:
            add[(1,)](*args)
    add.device_caches.clear()
    assert [add.preload(data) for data in told] == [add[(1,)](*args) for args in launches]


def test_threads_get_a_context_and_keep_their_own(gpu, add):
    x = gpu.array(ONES, 1)

    def launch(_):
        add[(1,)](x, x, 4, 2.0)
        return cuda.current_device()

    add.warmup(x, x, 4, 2.0, grid=(1,))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(launch, range(16))) == {0}
    assert [launch.device for launch in gpu.launches] == [1] * 16


def test_streams_of_other_libraries_are_joined(gpu, add):
    x, y = gpu.array(ONES, stream=0x100), gpu.array(ONES, stream=0x200)
    compiled = add[(1,)](x, x, 4, 2.0)
    assert gpu.waits() == []
    add[(1,)](x, y, 4, 2.0)
    assert gpu.waits() == [(0x100, 0x200), (0x200, 0x100)]
    compiled[(1,)](x, x, 4, 2.0, stream=0x300)
    assert [launch.stream for launch in gpu.launches] == [0x100, 0x100, 0x300]


def test_tensors_use_the_current_stream_of_their_device(gpu, add, monkeypatch):
    import torch

    monkeypatch.setitem(_placement.stream_readers, True, lambda device: 0x500 + device)
    x, gpu.layout = gpu.tensor(ONES, 1), "PP"
    wrapped = tilery.reinterpret(x, tl.float32)
    add[(1,)](gpu.array(ONES, 1, stream=0x501), x, 4, 2.0)
    add[(1,)](wrapped, wrapped, 4, 2.0)
    assert [(launch.device, launch.stream, launch.params[1]) for launch in gpu.launches] == [
        (1, 0x501, x.data_ptr())
    ] * 2
    assert "cubin" in add.warmup(torch.float32, torch.float32, 4, 2.0, grid=(1,)).asm
    with pytest.raises(ValueError, match="argument 'y': the array is on the CPU.*cuda:1"):
        add[(1,)](x, torch.ones(4), 4, 2.0)


def test_dlpack_arrays_and_bare_addresses(gpu, add):
    class Exported:
        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, stream):
            self.stream = stream
            return memory.__dlpack__()

    class Bare:
        dtype = tl.float32

        def data_ptr(self):
            return address(memory) + 4

    memory, exported, gpu.layout = gpu.memory(ONES, 1), Exported(), "PP"
    add[(1,)](exported, Bare(), 4, 2.0)
    assert (gpu.launches[0].device, gpu.launches[0].params, exported.stream) == (
        1,
        [address(memory), address(memory) + 4],
        1,
    )


def test_only_pinned_host_arrays_go_with_device_arrays(gpu, add):
    x, pinned, gpu.layout = gpu.array(ONES), gpu.pinned(ONES), "PP"
    add[(1,)](pinned, x, 4, 2.0)
    assert gpu.launches[0].params == [address(pinned), address(x)]
    with pytest.raises(ValueError, match="add_fn, argument 'x': the array is on the CPU.*pin its memory"):
        add[(1,)](ONES, x, 4, 2.0)
    with pytest.raises(ValueError, match="argument 'x': the array is on cuda:0, and this kernel was not compiled for"):
        add[(1,)](ONES, ONES.copy(), 4, 2.0)[(1,)](x, x, 4, 2.0)
    assert len(gpu.launches) == 1


def test_launch_modes(gpu, add, monkeypatch):
    x = gpu.array(ONES)
    add[(8,)](x, x, 4, 2.0, launch_cooperative_grid=True, launch_pdl=True)
    assert {mode: value[0] for mode, value in gpu.launches[0].attributes.items()} == {COOPERATIVE: 1, PDL: 1}
    with pytest.raises(RuntimeError, match="the grid has 9, and the GPU holds 8 at once"):
        add[(9,)](x, x, 4, 2.0, launch_cooperative_grid=True, launch_pdl=True)
    with pytest.raises(ValueError, match="between 0 and 65535"):
        add[1, 65536](x, x, 4, 2.0, launch_cooperative_grid=True, launch_pdl=True)
    described_as(monkeypatch, cluster=2, shared_bytes=100_000)
    compiled = add[3, 5](x, x, 4, 2.0)
    launch = gpu.launches[-1]
    assert (launch.grid, launch.shared, launch.attributes[CLUSTER]) == ((6, 5, 1), 100_000, (2, 1, 1))
    assert (compiled.metadata.num_ctas, compiled.metadata.shared) == (2, 100_000)


def test_scratch_comes_from_the_allocator(gpu, add, monkeypatch, request):
    described_as(monkeypatch, scratch_bytes=128)
    x, room, asked, gpu.layout = gpu.array(ONES, stream=7), gpu.array(np.zeros(1024, np.int8)), [], "PPifP"
    with pytest.raises(RuntimeError, match="768 bytes of scratch memory: call set_allocator"):
        add[2, 3](x, x, 4, 2.0)
    request.addfinalizer(lambda: tilery.set_allocator(None))
    aligned = room[-address(room) % 128 :]
    tilery.set_allocator(lambda *details: asked.append(details) or aligned)
    add[2, 3](x, x, 4, 2.0)
    assert (asked, gpu.launches[0].params[4]) == ([(768, 128, 7)], address(aligned))
    with pytest.raises(ValueError, match="allocator must return 2048 bytes"):
        add[(16,)](x, x, 4, 2.0)


def test_descriptors_carry_their_padding(gpu):
    @tilery.jit
    def kernel(source, out):
        tl.store(out + tl.arange(0, 4), source.load([0]))

    x, gpu.layout = gpu.array(ONES, 1), "PiiqP"
    x.dtype = ONES.dtype
    for padding in ("zero", "nan"):
        kernel[(1,)](TensorDescriptor(x, [3], [1], [4], padding), x)
    assert [launch.params for launch in gpu.launches] == [[address(x), flag, 3, 1, address(x)] for flag in (0, 1)]


def test_arguments_that_no_tensor_map_describes_run_other_code(gpu):
    @tilery.jit
    def kernel(source, out, n):
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, n, 64):
            total = tl.dot(source.load([0, k]), source.load([64, k]), total)
        tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64), total)

    def launch(stride):
        """The kernel, and how many maps the launch had the driver make."""
        before = gpu.variable("maps_encoded").value
        compiled = kernel[(1,)](TensorDescriptor(x, [128, 256], [stride, 1], [64, 64]), gpu.array(ONES), 256)
        return compiled, gpu.variable("maps_encoded").value - before

    x = gpu.array(np.ones(8, np.float16))
    x.dtype = x.host.dtype
    compiled, count = launch(256)
    assert count > 0 and "cp.async.bulk.tensor" in compiled.asm["ptx"]
    assert [launch(stride)[1] for stride in (256, -256, 256, 512)] == [0, 0, 0, count]
    with tilery.settings(tensor_maps=False):
        plain, count = launch(256)
    assert count == 0 and "cp.async.bulk.tensor" not in plain.asm["ptx"]
    with_maps, without = compiled.metadata.shared, plain.metadata.shared
    assert [launch.shared for launch in gpu.launches] == [with_maps, with_maps, without, with_maps, with_maps, without]
    assert with_maps != without


def test_too_many_registers(gpu, add):
    gpu.variable("registers").value = 128
    x = gpu.array(ONES)
    with pytest.raises(tilery.OutOfResources, match="registers, Required: 131072, Hardware limit: 65536. Reduce"):
        add[(1,)](x, x, 4, 2.0, num_warps=32)
    with pytest.raises(
        tilery.OutOfResources, match="threads, Required: 2048, Hardware limit: 1024. Reduce `num_warps`"
    ):
        add[(1,)](x, x, 4, 2.0, num_warps=64)


def test_too_much_shared_memory(gpu):
    @tilery.jit
    def kernel(x, N: tl.constexpr):
        rows, inner = tl.arange(0, 64), tl.arange(0, N)
        a, b = tl.load(x + rows[:, None] * N + inner), tl.load(x + inner[:, None] * 64 + rows)
        tl.store(x + rows[:, None] * 64 + rows, tl.dot(a, b))

    x = gpu.array(np.ones(8, np.float16))
    needed = kernel.warmup(x, 1024, grid=(1,)).metadata.shared
    message = f"shared memory, Required: {needed}, Hardware limit: {227 << 10}. Reduce the block sizes or `num_stages`"
    for _ in range(2):
        with pytest.raises(tilery.OutOfResources, match=message):
            kernel[(1,)](x, 1024)
    with tilery.settings(simulate="sm_90"), pytest.raises(tilery.OutOfResources, match=message):
        kernel[(1,)](x.host, 1024)
    assert not gpu.launches


def test_the_driver_compiles_ptx_where_ptxas_is_absent(gpu, add, monkeypatch):
    monkeypatch.setenv("TRITON_PTXAS_PATH", "/nowhere/ptxas")
    gpu.variable("cuda_version").value = 12040
    x = gpu.array(ONES)
    with pytest.warns(RuntimeWarning, match="driver compiles PTX.*TRITON_PTXAS_PATH names /nowhere/ptxas"):
        compiled = add[(1,)](x, x, 4, 2.0)
    assert gpu.variable("ptx_loads").value == len(gpu.launches) == 1
    assert ".version 8.4" in compiled.asm["ptx"] and "cubin" not in compiled.asm
    with pytest.raises(RuntimeError, match="no cubin, because cannot find ptxas"):
        compiled.asm["cubin"]


def test_a_missing_driver_or_gpu_is_named(gpu, driver_folder, add):
    x = gpu.array(ONES)
    gpu.variable("device_count").value = 0
    with pytest.raises(ValueError, match="'x': the array is on a GPU, and .*no CUDA-capable device"):
        add[(1,)](x, x, 4, 2.0)
    assert tilery.runtime.driver.active.get_current_target().backend == "cpu"
    knobs.nvidia.libcuda_path = str(driver_folder / "elsewhere")
    try:
        cuda.forget()
        with pytest.raises(ValueError, match="driver cannot be loaded: .*elsewhere/libcuda.so.1.*TRITON_LIBCUDA_PATH"):
            add[(1,)](gpu.tensor(ONES), None, 4, 2.0)
    finally:
        del knobs.nvidia.libcuda_path


def test_ptx_is_a_source(gpu, add, tmp_path):
    x, path, gpu.layout = gpu.array(ONES), tmp_path / "add.ptx", "PPifPP"
    path.write_text(add.warmup(x, x, 4, 2.0, grid=(1,), num_warps=2).asm["ptx"])
    compiled = tilery.compile(path, options={"shared": 96})
    compiled[(5,)](x, address(x) + 4, -3, 0.5)
    (launch,) = gpu.launches
    assert (compiled.name, launch.threads, launch.shared) == ("add_fn", 64, 96)
    assert launch.params == [address(x), address(x) + 4, -3, 0.5, 0, 0]
    with pytest.raises(ValueError, match="given as PTX, so its arrays must be on a GPU"):
        compiled[(1,)](ONES, ONES, 4, 2.0)


def test_hooks_see_the_stream_and_the_function(gpu, add):
    x, seen = gpu.array(ONES), []
    with knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = lambda described: seen.append((described.get(), len(gpu.launches)))
        knobs.runtime.launch_exit_hook = lambda described: seen.append(len(gpu.launches))
        compiled = add[(1,)](x, x, 4, 2.0)
        compiled[(1,)](x, x, 4, 2.0, stream=5)
    described = {"name": "add_fn", "function": compiled.function}
    assert seen == [(described | {"stream": 0}, 0), 1, (described | {"stream": 5}, 1), 2]


def test_interpreting_device_arrays_keeps_aliasing(gpu):
    @tilery.jit
    def kernel(whole, tail, arch):
        tl.store(tail, 100.0)
        tl.store(whole, tl.load(whole + 5))
        tl.store(arch, tl.target_info.current_target().arch)

    whole, arch = gpu.array(ONES, 1), gpu.tensor([0], 1)
    with tilery.settings(interpret=True):
        compiled = kernel[(1,)](whole, whole[5:], arch)
    assert (whole.host.tolist(), arch.host.item(), gpu.launches) == ([100, 1, 1, 1, 1, 100, 1, 1], 80, [])
    assert compiled.src.attrs.keys() == {(0,), (2,)}


def test_host_arrays_are_offloaded_with_aliasing_and_alignment(gpu, add):
    def run_in_place_of_the_kernel(launch):
        x, y = (ctypes.c_float.from_address(pointer) for pointer in launch.params)
        y.value += x.value

    gpu.layout, gpu.effect = "PP", run_in_place_of_the_kernel
    whole, frozen = np.arange(8, dtype=np.float32), np.frombuffer(ONES.tobytes(), np.float32)
    with _settings.override(offload=True):
        add[(1,)](whole[3:], whole[4:], 4, 2.0)
        add[(1,)](frozen, whole[4:], 4, 2.0)
    x, y = gpu.launches[0].params
    assert (y - x, x % 256, whole[4]) == (4, address(whole[3:]) % 256, 8) and x != address(whole[3:])


def test_autotuning_times_a_gpu_but_not_the_host(gpu, add, monkeypatch):
    def take_time(launch):
        gpu.variable("milliseconds_passed", ctypes.c_double).value += {32: 30, 64: 10, 128: 20}[launch.threads]

    monkeypatch.setattr(CudaDriver, "get_device_interface", lambda self: _timing)
    tuned = tilery.autotune([tilery.Config({}, num_warps=count) for count in (1, 64, 2, 4)], ["n"])(add)
    x, gpu.effect = gpu.array(ONES), take_time
    x.dtype = ONES.dtype
    tuned[(1,)](ONES, ONES.copy(), 4, 2.0)
    assert (tuned.best_config.num_warps, gpu.launches) == (1, [])
    tuned[(1,)](x, x, 4, 2.0)
    assert [timing[0] for timing in tuned.configs_timings.values()] == [30, float("inf"), 10, 20]
    count = len(gpu.launches)
    tuned[(1,)](x, x, 4, 2.0)
    assert [launch.threads for launch in gpu.launches[count:]] == [64]
    assert tilery.testing.do_bench(lambda: add[(1,)](x, x, 4, 2.0), return_mode="all") == [20] * 5
