"""`testing`, the MX formats and the cache managers."""

import math
import time

import ml_dtypes
import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery import knobs, testing
from tilery.runtime import cache


def test_integer_helpers():
    assert [tilery.next_power_of_2(n) for n in (0, 1, 2, 3, np.int64(17), 2**70 + 1)] == [0, 1, 2, 4, 32, 2**71]
    assert [tilery.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]


def test_do_bench():
    median, low, high = testing.do_bench(lambda: time.sleep(0.002), warmup=1, rep=10, quantiles=[0.5, 0.2, 0.8])
    assert 2 <= low <= median <= high
    assert len(testing.do_bench(lambda: time.sleep(0.002), warmup=0, rep=1, return_mode="all")) == 1
    with pytest.raises(ValueError, match="return_mode"):
        testing.do_bench(print, return_mode="best")


def test_peak_rates():
    assert 0.1 < testing.get_dram_gbps() < 10_000
    multiprocessors = tilery.runtime.driver.active.utils.get_device_properties(0)["multiprocessor_count"]
    a100 = 108 / multiprocessors
    assert testing.get_max_tensorcore_tflops(tl.float16, 1_410_000) * a100 == pytest.approx(312, rel=0.01)
    assert testing.get_max_simd_tflops(tl.float32, 1_410_000) * a100 == pytest.approx(19.5, rel=0.01)


def test_assert_close():
    testing.assert_close(np.array([1, math.nan], ml_dtypes.bfloat16), [1.005, math.nan])
    with pytest.raises(AssertionError, match="context"):
        testing.assert_close(np.ones(2), [1, 1.005], atol=lambda dtype: 1e-3, err_msg="context")


def test_perf_report(tmp_path, capsys):
    pytest.importorskip("pandas")
    pytest.importorskip("matplotlib").use("agg")

    @testing.perf_report(
        testing.Benchmark(["m", "n"], [2, (3, 4)], "power", [1, 2], ["A", "B"], "a<b", {"add": 1}, ylabel="ms")
    )
    def measure(m, n, power, add):
        value = (m * n) ** power + add
        return value if power == 1 else (value, value - 1, value + 1)

    table = measure.run(print_data=True, save_path=str(tmp_path / "new"), return_df=True)
    assert table.to_dict("list") == {"m": [2, 3], "n": [2, 4], "A (ms)": [5, 13], "B (ms)": [17, 145]}
    assert "145" in capsys.readouterr().out
    assert (tmp_path / "new/a<b.png").read_bytes().startswith(b"\x89PNG")
    assert "a<b" not in (tmp_path / "new/results.html").read_text()


def test_mx_formats_agree_with_ml_dtypes():
    torch = pytest.importorskip("torch")
    from tilery.tools.mxfp import MXFP4Tensor, MXScaleTensor

    values = np.arange(-8, 8, 0.125, np.float32)
    expected = values.astype(ml_dtypes.float4_e2m1fn)
    encoded = MXFP4Tensor(torch.from_numpy(values))
    assert encoded.data.tolist() == expected.view(np.uint8).tolist()
    assert encoded.to(torch.float32).tolist() == expected.astype(float).tolist()

    odd = MXFP4Tensor(torch.tensor([[0.5], [1], [-6]]))
    assert odd.to_packed_tensor(0).tolist() == [[0x21], [0x0F]]
    assert odd.unpack_packed_tensor(odd.to_packed_tensor(0), 0, (3, 1)).equal(odd.data)

    scales = MXScaleTensor(torch.tensor([1, 1.99, 2.0**-127, 2.0**-140, 2.0**127, 0, -1, math.inf]))
    assert scales.data.tolist() == [127, 127, 0, 0, 254, 255, 255, 255]
    np.testing.assert_array_equal(
        scales.to(torch.float32), scales.data.numpy().view(ml_dtypes.float8_e8m0fnu).astype(float)
    )


def test_a_remote_cache_serves_another_machine(tmp_path):
    server = {}

    class Remote(cache.RemoteCacheBackend):
        def get(self, filenames):
            return {name: server[name] for name in filenames if name in server}

        def put(self, filename, data):
            server[filename] = data

    with knobs.cache.scope():
        knobs.cache.manager_class, knobs.cache.remote_manager_class = cache.RemoteCacheManager, Remote
        with tilery.settings(cache_dir=tmp_path / "first"):
            store = cache.get_cache_manager("abcd")
            store.put_group("group", {"file": store.put("größe", "file")})
        (tmp_path / "first").rename(tmp_path / "gone")
        with tilery.settings(cache_dir=tmp_path / "second"):
            store = cache.get_cache_manager("abcd")
            assert store.get_file("absent") is None
            with open(store.get_group("group")["file"], encoding="utf-8") as file:
                assert file.read() == "größe"
