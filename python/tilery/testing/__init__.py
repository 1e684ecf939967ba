"""Timing, comparing and reporting."""

from ._compare import assert_close, cuda_memcheck
from ._counts import AccessCounts, count_accesses
from ._hardware import get_dram_gbps, get_max_simd_tflops, get_max_tensorcore_tflops, nvsmi, set_gpu_clock
from ._report import Benchmark, Mark, perf_report
from ._timing import do_bench, do_bench_cudagraph, do_bench_cudagraph_proton, do_bench_proton

__all__ = [
    "AccessCounts",
    "Benchmark",
    "Mark",
    "assert_close",
    "count_accesses",
    "cuda_memcheck",
    "do_bench",
    "do_bench_cudagraph",
    "do_bench_cudagraph_proton",
    "do_bench_proton",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
    "set_gpu_clock",
]
