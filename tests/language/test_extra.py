"""The vendors' own operations, and Triton 3.2's tensor maps."""

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery.language.extra import cuda, hip, libdevice


@pytest.mark.reference
def test_launch_sizes_and_clocks():
    @tilery.jit
    def kernel(out):
        cuda.gdc_wait()
        tl.store(out + tl.arange(0, cuda.num_warps()), cuda.num_threads())
        tl.store(out + 2, cuda.globaltimer())
        tl.store(out + 3, hip.memrealtime() * 10 + 10)
        tl.store(out + 4, cuda.globaltimer() + 10)
        tl.store(out + 5, cuda.smid())
        cuda.gdc_launch_dependents()

    out = np.full(6, -1, np.int64)
    kernel[(1,)](out, num_warps=2)
    assert out[:2].tolist() == [64, 64]
    assert 0 < out[2] <= out[3] <= out[4]
    assert out[5] >= 0


@pytest.mark.nvidia
def test_a_gpus_launch_sizes_and_clock():
    @tilery.jit
    def kernel(out):
        tl.store(out + tl.arange(0, cuda.num_warps()), cuda.num_threads())
        before = cuda.globaltimer()
        tl.store(out + 2, cuda.globaltimer() >= before)
        tl.store(out + 3, cuda.smid() < 1024)

    out = np.zeros(4, np.int32)
    kernel[(1,)](out, num_warps=2)
    assert out.tolist() == [64, 64, 1, 1]


@pytest.mark.reference
@pytest.mark.parametrize(
    "target, symbol", [("sm_90", "__nv_tanhf"), ("gfx942", "__ocml_tanh_f32"), ("gfx1100", "__ocml_tanh_f32")]
)
def test_the_target_picks_the_library(monkeypatch, target, symbol):
    @tilery.jit
    def kernel(out):
        tl.store(out, libdevice.tanh(100.0) + (hip.memrealtime() > 0))

    monkeypatch.setenv("TILERY_TARGET", target)
    out = np.zeros(1, np.float32)
    assert symbol in kernel[(1,)](out).asm["ttir"]
    assert out[0] == 2


@pytest.mark.nvidia
def test_custom_float8_round_trip():
    @tilery.jit
    def kernel(x):
        narrow = cuda.convert_custom_float8_sm80(tl.load(x + tl.arange(0, 4)), tl.float8e4b15)
        tl.store(x + tl.arange(0, 4), cuda.convert_custom_float8_sm70(narrow, tl.float32))

    x = np.array([0.5, -1.25, 0.26, 9], np.float32)
    kernel[(1,)](x)
    assert x.tolist() == [0.5, -1.25, 0.25, 1.75]


def test_a_tensor_map_outlives_the_launch_that_made_it(backend):
    if backend.is_hardware:
        pytest.skip("host arrays are on the GPU for one launch only, so a stored address goes stale")

    @tilery.jit
    def create(maps, matrix, vector, rows, columns):
        cuda.experimental_device_tensormap_create2d(maps, matrix, [4, 8], [rows, columns], tl.float32)
        cuda.experimental_device_tensormap_create1d(
            desc_ptr=maps + 128, global_address=vector, load_size=8, global_size=6, element_ty=tl.float32
        )

    @tilery.jit
    def use(maps):
        cuda.experimental_tensormap_fenceproxy_acquire(maps)
        block = tl._experimental_descriptor_load(maps, [1, 8], [4, 8], tl.float32)
        tl._experimental_descriptor_store(maps + 128, tl.sum(block, 0), [0])
        tl.debug_barrier()
        tl._experimental_descriptor_store(maps, -block, [1, 8])

    maps = np.zeros(256, np.uint8)
    matrix, vector = np.arange(36, dtype=np.float32).reshape(3, 12), np.full(8, -1, np.float32)
    expected = matrix.copy()
    expected[1:, 8:] *= -1
    create[(1,)](maps, matrix, vector, 3, 12)
    use[(1,)](maps)
    assert vector.tolist() == [52, 54, 56, 58, 0, 0, -1, -1]
    np.testing.assert_array_equal(matrix, expected)
