"""Launches on PyTorch's CUDA tensors."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import tilery
import tilery.language as tl
from tilery.backends import _platform
from tilery.language.extra import cuda
from tilery.tools.tensor_descriptor import TensorDescriptor


def add_fn(x, amount, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < n) + amount, mask=i < n)


@pytest.fixture
def add():
    return tilery.jit(add_fn)


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


def values(x):
    return x.unique().tolist()


@pytest.mark.nvidia
def test_a_kernel_describes_itself(add):
    x = zeros(1000)
    kernel = add[(4,)](x, 2.0, 1000, 256)
    kernel[4, 1, 1](x, 3.0, 1000)
    assert values(x) == [5]
    major, minor = torch.cuda.get_device_capability()
    assert (
        kernel.metadata.target == tilery.runtime.driver.active.get_current_target() == ("cuda", 10 * major + minor, 32)
    )
    assert 4 < kernel.n_regs < 32 and kernel.n_spills == 0 and "LDG" in kernel.asm["sass"]
    known = tilery.runtime.driver.active.utils.get_device_properties(0)
    assert known["multiprocessor_count"] == torch.cuda.get_device_properties(0).multi_processor_count
    assert 100 < tilery.testing.get_dram_gbps() < 20_000


def test_a_launch_waits_its_turn_on_the_current_stream(add):
    x, side = zeros(64), torch.cuda.Stream()
    add[(1,)](x, 0.0, 64, 64)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(20_000_000)
        x.fill_(10)
        add[(1,)](x, 1.0, 64, 64)
    side.synchronize()
    assert values(x) == [11]


@pytest.mark.parametrize("is_warm", [True, False])
def test_graphs_capture_launches(add, is_warm):
    x, graph = zeros(64), torch.cuda.CUDAGraph()
    if is_warm:
        add[(1,)](x, 0.0, 64, 64)
    with torch.cuda.graph(graph):
        add[(1,)](x, 1.0, 64, 64)
        add[(1,)](x, 10.0, 64, 64)
    assert values(x) == [0]
    graph.replay()
    graph.replay()
    assert values(x) == [22]


def test_a_cooperative_grid_can_wait_for_itself():
    @tilery.jit
    def kernel(arrived, out):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < tl.num_programs(0):
            pass
        tl.store(out + tl.program_id(0), tl.atomic_add(arrived, 0))

    count = torch.cuda.get_device_properties(0).multi_processor_count
    out = zeros(count, dtype=torch.int32)
    kernel[(count,)](zeros(1, dtype=torch.int32), out, launch_cooperative_grid=True)
    assert values(out) == [count]
    with pytest.raises(RuntimeError, match=r"the grid has 1000000, and the GPU holds \d+ at once"):
        kernel[(10**6,)](zeros(1, dtype=torch.int32), out, launch_cooperative_grid=True)


@pytest.mark.nvidia
def test_dependent_launches_and_clusters(add):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs sm_90")

    @tilery.jit
    def step(x):
        cuda.gdc_wait()
        where = x + tl.program_id(0) * 128 + tl.arange(0, 128)
        tl.store(where, tl.load(where) + 1)
        cuda.gdc_launch_dependents()

    x = zeros(1024)
    for _ in range(20):
        step[(8,)](x, launch_pdl=True)
    add[(4,)](x, 5.0, 1024, 256, num_ctas=2)
    assert values(x) == [25]


def test_fresh_threads_compile_and_launch(add):
    arrays = [zeros(64) for _ in range(8)]
    torch.cuda.synchronize()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: add[(1,)](arrays[i], float(i), 64, 64 << i % 2), range(8)))
    assert [values(x) for x in arrays] == [[i] for i in range(8)]


def test_each_gpu_runs_its_own_arrays(add):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = torch.zeros(64, device="cuda:1")
    add[(1,)](x, 1.0, 64, 64)
    assert (values(x), torch.cuda.current_device()) == ([1], 0)


@tilery.jit
def copy(source, destination):
    tl.store(destination + tl.arange(0, 8), tl.load(source + tl.arange(0, 8)))


def test_host_arrays():
    x, pinned, plain = zeros(8), torch.ones(8).pin_memory(), torch.zeros(8)
    copy[(1,)](pinned, x)
    assert values(x) == [1]
    with pytest.raises(ValueError, match="argument 'destination': the array is on the CPU"):
        copy[(1,)](x, plain)
    assert copy[(1,)](pinned, plain).metadata.target.backend == "cpu" and values(plain) == [1]


class Interface:
    def __init__(self, tensor):
        self.tensor, self.__cuda_array_interface__ = tensor, tensor.__cuda_array_interface__


class Exported:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Interface, Exported], ids=["torch", "interface", "dlpack"])
def test_arrays_that_share_memory(wrap, interpret):
    @tilery.jit
    def kernel(whole, tail):
        tl.store(tail, 100.0)
        tl.debug_barrier()
        tl.store(whole, tl.load(whole + 5))

    x = torch.arange(8.0, device="cuda")
    with tilery.settings(interpret=interpret):
        compiled = kernel[(1,)](wrap(x), wrap(x[5:]))
    assert x.tolist() == [100, 1, 2, 3, 4, 100, 6, 7]
    assert ("llir" in compiled.asm, compiled.metadata.target.backend) == (not interpret, _platform.current().name)


@pytest.mark.nvidia
def test_cupy_arrays_on_a_stream_of_their_own(add):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(1 << 24, dtype=cupy.float32)
        for _ in range(3):
            add[(x.size // 1024,)](x[1:], -1.0, x.size - 1, 1024)
        assert x[:3].tolist() == [0, -2, -1] and x[-1] == x.size - 4


@pytest.mark.nvidia
def test_numba_arrays_on_a_stream_of_their_own(add):
    numba = pytest.importorskip("numba.cuda")
    stream = numba.stream()
    x = numba.to_device(torch.ones(1000).numpy(), stream=stream)
    add[(4,)](x, 2.0, 1000, 256)
    result = x.copy_to_host(stream=stream)
    stream.synchronize()
    assert set(result) == {3}


def test_descriptors_follow_their_arrays():
    @tilery.jit
    def kernel(source, destination):
        destination.store([0, 0], source.load([16, 32]))

    for rows in (24, 40):
        x, out = torch.randn(rows, 64, device="cuda").half(), zeros(32, 64, dtype=torch.half)
        kernel[(1,)](*(TensorDescriptor.from_tensor(array, [32, 64], "nan") for array in (x, out)))
        expected = torch.full_like(out, torch.nan)
        expected[: rows - 16, :32] = x[16:, 32:]
        torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)


def test_shared_memory_past_48_kib_and_past_the_limit():
    @tilery.jit
    def kernel(a, b, out, K: tl.constexpr):
        rows, inner = tl.arange(0, 64), tl.arange(0, K)
        product = tl.dot(tl.load(a + rows[:, None] * K + inner), tl.load(b + inner[:, None] * 64 + rows))
        tl.store(out + rows[:, None] * 64 + rows, product)

    ones, out = zeros(64 * 1024, dtype=torch.half) + 1, zeros(64, 64)
    assert kernel[(1,)](ones, ones, out, 256).metadata.shared > 48 << 10
    assert values(out) == [256]
    with pytest.raises(tilery.OutOfResources, match="shared memory.*Reduce the block sizes"):
        kernel[(1,)](ones, ones, out, 1024)


@pytest.mark.nvidia
def test_the_driver_compiles_ptx(add, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_PTXAS_PATH", "/nowhere/ptxas")
    x = zeros(64)
    with pytest.warns(RuntimeWarning, match="the driver compiles PTX"):
        kernel = add[(1,)](x, 1.0, 64, 64)
    monkeypatch.delenv("TRITON_PTXAS_PATH")
    (tmp_path / "add.ptx").write_text(kernel.asm["ptx"])
    tilery.compile(tmp_path / "add.ptx")[(1,)](x, 2.0, 64)
    assert values(x) == [3]


@pytest.mark.parametrize("use_cuda_graph", [False, True])
def test_autotuning_times_every_config(use_cuda_graph):
    configs = [tilery.Config({"ROUNDS": rounds}, num_warps=warps) for rounds, warps in ((50_000, 4), (1, 64), (1, 4))]

    @tilery.autotune(configs, [], restore_value=["x"], warmup=1, rep=3, use_cuda_graph=use_cuda_graph)
    @tilery.jit
    def kernel(x, count, ROUNDS: tl.constexpr):
        tl.atomic_add(x, 1.0)
        for _ in range(ROUNDS):
            tl.atomic_add(count, 1, sem="relaxed")

    x = zeros(1)
    kernel[(1,)](x, zeros(1, dtype=torch.int32))
    timings = [timing[0] for timing in kernel.configs_timings.values()]
    assert (kernel.best_config, x.item()) == (configs[2], 1), timings
    assert 0 < timings[2] < timings[0] < timings[1] == float("inf")


def test_printing_and_asserting_without_torch(run_alone):
    script = """
        import sys, numpy, triton, triton.language as tl

        @triton.jit(debug=True)
        def kernel(x, limit):
            value = tl.load(x + tl.arange(0, 2))
            print("seen", value)
            tl.device_assert(value < limit, "too large: 100%s")

        x = numpy.array([41, 42], numpy.int32)
        kernel[(1,)](x, 50)
        assert triton.testing.do_bench(lambda: None, warmup=1, rep=1) >= 0 and "torch" not in sys.modules
        print("the first has passed", flush=True)
        kernel[(1,)](x, 42)
    """
    is_nvidia = _platform.current().name == "cuda"  # after a trap, ROCm may raise or abort
    before, _, after = run_alone(script, status=1 if is_nvidia else None, TILERY_OFFLOAD="1").partition(
        "the first has passed"
    )
    assert "too large" not in before and "script.py:8" in after and "too large: 100%s" in after, before + after
    assert all(f"idx ({i}) seen: {41 + i}" in before + after for i in (0, 1))
    assert "device-side assert" in after or not is_nvidia


def test_the_doctor_finds_the_gpu(capsys):
    from tilery.__main__ import main

    status, report = main(["doctor"]), capsys.readouterr().out
    assert status == 0 and "GPU kernel        ok" in report and torch.cuda.get_device_name() in report, report
