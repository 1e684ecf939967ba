"""Peak rates to compare a benchmark with, and nvidia-smi."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..runtime._types import element_name, element_size
from ..runtime.driver import driver
from ._timing import do_bench

_QUADRANTS = 4  # of an NVIDIA multiprocessor


def _smi(*arguments: str) -> str:
    import subprocess

    try:
        return subprocess.check_output(["nvidia-smi", "-i", "0", *arguments], text=True)
    except FileNotFoundError:
        raise RuntimeError("this needs an NVIDIA GPU, and nvidia-smi is not on PATH") from None


def nvsmi(attrs: Iterable[str]) -> list[int]:
    """Integer attributes of the first GPU, such as "clocks.current.sm"."""
    return [int(field) for field in _smi(f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits").split(",")]


@contextmanager
def set_gpu_clock(ref_sm_clock: int = 1350, ref_mem_clock: int = 1215) -> Iterator[tuple[float, float]]:
    """Locks the first GPU's clocks, in MHz, and yields the TFLOP/s (fp16) and GB/s of an A100 at those."""
    _smi("-pm", "1")
    try:
        _smi(f"--lock-gpu-clocks={ref_sm_clock},{ref_sm_clock}")
        _smi(f"--lock-memory-clocks={ref_mem_clock},{ref_mem_clock}")
        clocks = nvsmi(["clocks.current.sm", "clocks.current.memory"])
        if max(abs(clocks[0] - ref_sm_clock), abs(clocks[1] - ref_mem_clock)) >= 10:
            raise RuntimeError(f"the GPU runs at {clocks} MHz, not at {[ref_sm_clock, ref_mem_clock]}")
        multiprocessors, bus_bytes = 108, 640
        yield multiprocessors * _QUADRANTS * 512 * ref_sm_clock / 1e6, 2 * bus_bytes * ref_mem_clock / 1e3
    finally:
        for reset in (["--reset-gpu-clocks"], ["--reset-memory-clocks"], ["-pm", "0"]):
            _smi(*reset)


def get_dram_gbps(device: Any = None) -> float:
    """A GPU's peak memory bandwidth in GB/s; without one the host's, as one thread measures it by copying."""
    if driver._is_on_gpu():
        known = driver.active.utils.get_device_properties(device)
        return 2 * known["mem_clock_rate"] * known["mem_bus_width"] / 8e6
    source, destination = bytearray(b"\1") * (64 << 20), memoryview(bytearray(64 << 20))
    milliseconds = do_bench(lambda: destination.__setitem__(slice(None), source), rep=50, return_mode="min")
    return 2 * len(source) / milliseconds / 1e6


def _tflops(operations_per_quadrant: int, clock_khz: float, device: Any) -> float:
    multiprocessors = driver.active.utils.get_device_properties(device)["multiprocessor_count"]
    return multiprocessors * _QUADRANTS * operations_per_quadrant * clock_khz / 1e9


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """The peak of Ampere's matrix units at a clock in kHz, for as many multiprocessors as the driver reports."""
    if element_size(dtype) > 4:
        raise RuntimeError(f"no peak rate is known for {dtype}")
    return _tflops(1024 // element_size(dtype), clock_rate, device)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """The same for its vector units."""
    if element_name(dtype) not in ("fp32", "fp16", "bf16"):
        raise RuntimeError(f"no peak rate is known for {dtype}")
    return _tflops(128 // element_size(dtype), clock_rate, device)
