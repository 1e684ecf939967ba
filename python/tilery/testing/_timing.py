"""Times a function by the clock. A launch on the host has ended when it returns."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_MODES = ("min", "max", "mean", "median", "all")


def _times(fn: Callable[[], Any], budget: float, grad_to_none: Iterable[Any] | None) -> Iterator[float]:
    """The ms of each call, for `budget` ms and at least one call."""
    deadline = time.perf_counter() + budget / 1e3
    while True:
        for tensor in grad_to_none or ():
            tensor.grad = None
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
    `grad_to_none` are cleared before each run.
    """
    import numpy

    if return_mode not in _MODES:
        raise ValueError(f"return_mode must be one of {', '.join(_MODES)}, not {return_mode!r}")
    if quantiles is not None and not all(0 <= quantile <= 1 for quantile in quantiles):
        raise ValueError(f"quantiles must lie in [0, 1], not {quantiles}")
    list(_times(fn, warmup, grad_to_none))
    times = list(_times(fn, rep, grad_to_none))
    if quantiles is not None:
        values = numpy.quantile(times, quantiles).tolist()
        return values[0] if len(values) == 1 else values
    return times if return_mode == "all" else float(getattr(numpy, return_mode)(times))


def do_bench_cudagraph(
    fn: Callable[[], Any],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """`do_bench` with one untimed run. The host has no graph to capture."""
    return do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)


# On a GPU these read a profiler in place of events. On the host the clock serves for both.
do_bench_proton = do_bench
do_bench_cudagraph_proton = do_bench_cudagraph
