"""Times a function: by events on a GPU, and by the clock on the host, where a launch has ended when it returns."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .. import _settings
from ..runtime.driver import driver

_MODES = ("min", "max", "mean", "median", "all")
_ESTIMATING_CALLS, _REPLAYS = 5, 10
_LEAST_MS = 1e-3  # that a call is taken to last, so that the count of calls is bounded


def _clear(grad_to_none: Iterable[Any] | None) -> None:
    for tensor in grad_to_none or ():
        tensor.grad = None


def _is_on_gpu() -> bool:
    return not _settings.current().keeps_to_host and driver._is_on_gpu()


def _event_times(fn: Callable[[], Any], count: int, prepare: Callable[[], Any]) -> list[float]:
    """The ms of each call. The host does not wait between calls, so it keeps ahead of the GPU."""
    interface = driver.active.get_device_interface()
    pairs = [(interface.Event(enable_timing=True), interface.Event(enable_timing=True)) for _ in range(count)]
    for start, end in pairs:
        prepare()
        start.record()
        fn()
        end.record()
    interface.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


def _estimate(call: Callable[[], Any]) -> float:
    (total,) = _event_times(lambda: [call() for _ in range(_ESTIMATING_CALLS)], 1, lambda: None)
    return max(total / _ESTIMATING_CALLS, _LEAST_MS)


def _gpu_times(fn: Callable[[], Any], warmup: float, rep: float, grad_to_none: Iterable[Any] | None) -> list[float]:
    active = driver.active
    fn()
    cache = active.get_empty_cache_for_benchmark()

    def prepare() -> None:
        _clear(grad_to_none)
        active.clear_cache(cache)

    each = _estimate(lambda: (prepare(), fn()))  # type: ignore[func-returns-value]
    for _ in range(int(warmup / each)):
        fn()
    return _event_times(fn, max(1, int(rep / each)), prepare)


def _graph_times(fn: Callable[[], Any], rep: float, grad_to_none: Iterable[Any] | None) -> list[float]:
    import torch

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        fn()
        count, graph = max(1, int(rep / _estimate(fn))), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(count):
                _clear(grad_to_none)
                fn()
        return [total / count for total in _event_times(graph.replay, _REPLAYS, lambda: None)]


def _summary(measure: Callable[[], list[float]], quantiles: Sequence[float] | None, return_mode: str) -> Any:
    import numpy

    if return_mode not in _MODES:
        raise ValueError(f"return_mode must be one of {', '.join(_MODES)}, not {return_mode!r}")
    if quantiles is not None and not all(0 <= quantile <= 1 for quantile in quantiles):
        raise ValueError(f"quantiles must lie in [0, 1], not {quantiles}")
    with _settings.override(verify=False):
        times = measure()
    if quantiles is not None:
        values = numpy.quantile(times, quantiles).tolist()
        return values[0] if len(values) == 1 else values
    return times if return_mode == "all" else float(getattr(numpy, return_mode)(times))


def _times(fn: Callable[[], Any], budget: float, grad_to_none: Iterable[Any] | None) -> Iterator[float]:
    """The ms of each call, for `budget` ms and at least one call."""
    deadline = time.perf_counter() + budget / 1e3
    while True:
        _clear(grad_to_none)
        start = time.perf_counter()
        fn()
        end = time.perf_counter()
        yield (end - start) * 1e3
        if end >= deadline:
            return


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The time of `fn()` in ms: its `quantiles` if given, else the "min", "max", "mean", "median" or "all" of the runs.

    It runs for `warmup` ms untimed and then for `rep` ms, at least once each. The gradients of the tensors in
    `grad_to_none` are cleared before each run, and so is a GPU's L2 cache.
    """

    def measure() -> list[float]:
        if _is_on_gpu():
            return _gpu_times(fn, warmup, rep, grad_to_none)
        list(_times(fn, warmup, grad_to_none))
        return list(_times(fn, rep, grad_to_none))

    return _summary(measure, quantiles, return_mode)


def do_bench_cudagraph(
    fn: Callable[[], Any],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Times a CUDA graph of `rep` ms of calls, which leaves out the cost of launching. The host has no graphs."""
    if not _is_on_gpu():
        return do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)
    return _summary(lambda: _graph_times(fn, rep, grad_to_none), quantiles, return_mode)


# Triton's read its profiler in place of events.
do_bench_proton = do_bench
do_bench_cudagraph_proton = do_bench_cudagraph
