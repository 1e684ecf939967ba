"""@autotune: a wrapper that chooses a kernel's constants and options.

On a GPU the configs are timed. Timings on the host say nothing about a GPU, so there the autotuner takes the first
config that survives pruning and compiles, without running any. The setting `autotune` overrules both.
"""

from __future__ import annotations

import math
import time
from _thread import get_ident
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from types import FunctionType
from typing import Any

from .. import _core, _settings, knobs
from .._diagnostics import USER_ERRORS, hide_frames
from ._async_compile import FutureKernel
from ._config import Config, Hook
from ._heuristics import Heuristics, _arg_names, heuristics  # noqa: F401 (Triton has them here)
from ._wrappers import TensorWrapper
from .cache import _digest, get_cache_manager, triton_key
from .driver import driver
from .errors import AutotunerError, OutOfResources, PTXASError
from .jit import JITFunction, KernelInterface

_FORMAT_VERSION = 1
_TIMED_ON_GPU = "time on a GPU"
_QUANTILES = (0.5, 0.2, 0.8)

_dtype_text = lru_cache(typed=True)(str)


def _unwrapped(array: Any) -> Any:
    return array.base if isinstance(array, TensorWrapper) else array


def _zero(array: Any) -> None:
    if hasattr(array, "zero_"):
        array.zero_()
    elif array is not None:
        array.fill(0)


def _copy(array: Any) -> Any:
    return array.clone() if hasattr(array, "clone") else array.copy()


def _restore(array: Any, saved: Any) -> None:
    if hasattr(array, "detach"):
        array.detach().copy_(saved)
    else:
        array[...] = saved


def _way_of_choosing(arguments: Iterable[Any]) -> int | str:
    """The index of the config to start from, "time" for timing on the host, or _TIMED_ON_GPU."""
    from . import _placement

    setting = _settings.current().autotune
    if not isinstance(setting, int) and _placement.runs_on_gpu(arguments):
        return _TIMED_ON_GPU
    return setting or 0


class Autotuner(KernelInterface[Any]):
    """Chooses one of `configs` for each value of the arguments named in `key`. See `autotune`."""

    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: Iterable[Config] | None,
        key: Sequence[str],
        reset_to_zero: Iterable[str] | None,
        restore_value: Iterable[str] | None,
        pre_hook: Hook | None = None,
        post_hook: Hook | None = None,
        prune_configs_by: dict[str, Any] | None = None,
        warmup: int | None = None,
        rep: int | None = None,
        use_cuda_graph: bool = False,
        do_bench: Hook | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = self.base_fn = fn
        while not isinstance(self.base_fn, FunctionType):
            self.base_fn = self.base_fn.fn
        self.arg_names = arg_names
        self.configs = (configs if isinstance(configs, list) else list(configs or ())) or [Config({})]
        if isinstance(self.configs[0], dict):
            raise TypeError(f"each of configs must be a Config, as in Config({self.configs[0]!r})")
        self.keys = key
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.cache_results = cache_results or knobs.autotuning.cache
        self.configs_timings: dict[Config, Any] = {}
        self.bench_time = 0.0

        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        self.restore_copies: dict[str, Any] = {}
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        self.pre_hook = pre_hook or self._reset_and_save
        self.post_hook = post_hook or self._restore_saved

        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)

        self.num_warmups = warmup
        self.num_reps = rep
        self.use_cuda_graph = use_cuda_graph
        self._do_bench = do_bench
        self._nargs: dict[int, dict[str, Any]] = {}  # by thread
        self._chosen_by: dict[tuple[Any, ...], int | str] = {}  # the setting under which each entry of `cache` was made

    @property
    def nargs(self) -> Any:
        """The positional arguments of the launch that this thread is making, by name."""
        return self._nargs.get(get_ident())

    @nargs.setter
    def nargs(self, named: dict[str, Any] | None) -> None:
        by_thread = vars(self).setdefault("_nargs", {})
        if named is None:
            by_thread.pop(get_ident(), None)
        else:
            by_thread[get_ident()] = named

    @cached_property
    def do_bench(self) -> Hook:
        durations = {"warmup": self.num_warmups, "rep": self.num_reps}
        given = {name: value for name, value in durations.items() if value is not None}
        if self.use_cuda_graph and not self._do_bench:
            from ..testing import do_bench_cudagraph

            return partial(do_bench_cudagraph, rep=given.get("rep", 100))
        return self._do_bench or partial(driver.active.get_benchmarker(), **given)

    def _reset_and_save(self, named: dict[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            _zero(_unwrapped(named.get(name)))
        if not reset_only:
            present = (name for name in self.restore_value if named.get(name) is not None)
            self.restore_copies = {name: _copy(_unwrapped(named[name])) for name in present}

    def _restore_saved(self, named: dict[str, Any], exception: BaseException | None) -> None:
        for name, saved in self.restore_copies.items():
            _restore(_unwrapped(named[name]), saved)
        self.restore_copies = {}

    def _with_config(self, kwargs: dict[str, Any], config: Config) -> dict[str, Any]:
        chosen = config.all_kwargs()
        if not kwargs.keys().isdisjoint(chosen):
            raise ValueError(
                f"{self.base_fn.__name__}: Conflicting meta-parameters: {', '.join(sorted(kwargs.keys() & chosen))}. "
                "The autotuner sets them, so the launch must not"
            )
        return kwargs | chosen

    def _trial(self, args: tuple[Any, ...], kwargs: dict[str, Any], config: Config, timed: bool) -> None:
        """One launch between the hooks. Unless it is timed it only compiles, and there is nothing to restore."""
        kwargs = self._with_config(kwargs, config)
        named = self.nargs | kwargs
        hooked = timed or self.user_defined_pre_hook or self.user_defined_post_hook
        if config.pre_hook:
            config.pre_hook(named)
        if hooked:
            self.pre_hook(named)
        failure = None
        try:
            kernel = self.fn.run(*args, **(kwargs if timed else kwargs | {"warmup": True}))
            kernel = kernel.result() if isinstance(kernel, FutureKernel) else kernel
            if hasattr(kernel, "_init_handles"):
                kernel._init_handles()
        except Exception as error:
            failure = error
            raise
        finally:
            if hooked:
                self.post_hook(named, exception=failure)

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        """The median, 20th and 80th percentile in ms: infinite if the config cannot run, zero if it is not timed."""
        from ..compiler.errors import CompileTimeAssertionFailure

        way = _way_of_choosing((*args, *meta.values()))
        timed = isinstance(way, str)
        try:
            if timed:
                # For host arrays `do_bench` must read the clock, though the machine has a GPU.
                with _settings.override(verify=False, trace=False, interpret=way == "time" or None):
                    return self.do_bench(partial(self._trial, args, meta, config, timed), quantiles=_QUANTILES)
            self._trial(args, meta, config, timed)
            return [0.0] * len(_QUANTILES)
        except (OutOfResources, CompileTimeAssertionFailure, PTXASError) as error:
            if knobs.autotuning.print:
                print(f"Autotuning {self.base_fn.__name__}: skipping {config}: {error}")
            return [math.inf] * len(_QUANTILES)

    def prune_configs(self, kwargs: dict[str, Any]) -> list[Config]:
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs) or ())
            if not configs:
                raise AutotunerError(
                    "No valid autotuner configs after pruning. `early_config_prune` should return at least one config."
                )
        if not self.perf_model:
            return configs
        count = self.configs_top_k
        if isinstance(count, float) and count <= 1:
            count = int(count * len(self.configs))
        if not isinstance(count, int):
            raise TypeError(f"top_k must be an integer, or a fraction up to 1.0, not {count!r}")
        if len(configs) <= count:
            return configs
        ranked = sorted(configs, key=lambda config: self.perf_model(**self.nargs | kwargs | config.all_kwargs()))
        return ranked[: max(count, 1)]

    def check_disk_cache(self, tuning_key: tuple[Any, ...], configs: list[Config], bench_fn: Hook) -> bool:
        """Takes the timings for a key from the cache folder and returns True, or makes and stores them."""
        import json

        kernel = self.fn
        while not isinstance(kernel, JITFunction):
            kernel = kernel.fn
        way = self._chosen_by.get(tuning_key) or _way_of_choosing((self.nargs or {}).values())
        about = [kernel.cache_key, _settings.current().compile_key, way, tuning_key, list(map(str, configs))]
        if way == _TIMED_ON_GPU:
            about += [triton_key(), driver.active.utils.get_device_properties(None).get("name")]
        store = get_cache_manager(_digest(f"tilery-{_core.version}", *about))
        filename = f"{kernel.__name__[:60]}.autotune.json"
        try:
            with open(store.get_file(filename) or "", "rb") as file:
                stored = json.load(file)
            if stored["version"] == _FORMAT_VERSION:
                self.configs_timings = {configs[index]: timing for index, timing in stored["timings"]}
                self.cache[tuning_key] = min(self.configs_timings, key=self.configs_timings.__getitem__)
                return True
        except (OSError, ValueError, LookupError, TypeError):  # absent or damaged
            pass
        bench_fn()
        timings = [(i, self.configs_timings[c]) for i, c in enumerate(configs) if c in self.configs_timings]
        try:
            store.put(json.dumps({"version": _FORMAT_VERSION, "timings": timings}, default=float), filename)
        except OSError as error:
            import warnings

            warnings.warn(f"cannot store the result of autotuning {kernel.__name__}: {error}", stacklevel=2)
        return False

    def _choose(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any], setting: int | str) -> None:
        configs = self.prune_configs(kwargs)
        if _settings.current().verifies and "configs" in _settings.read("verify_sweep"):
            from ..conformance._verify import sweep_configs

            sweep_configs([(config, partial(self._trial, args, kwargs, config, True)) for config in configs])

        def measure() -> None:
            started, timings = time.perf_counter(), {}
            first = setting % len(configs) if isinstance(setting, int) else 0
            for config in configs[first:] + configs[:first]:
                timings[config] = timing = self._bench(*args, config=config, **kwargs)
                if isinstance(setting, int) and timing != [math.inf] * len(_QUANTILES):
                    timings = {config: timing}
                    break
            self.bench_time = time.perf_counter() - started
            self.configs_timings = timings
            self.cache[key] = best = min(timings, key=timings.__getitem__)
            self.pre_hook(self.nargs | kwargs | best.all_kwargs(), reset_only=True)
            if knobs.autotuning.print:
                name = self.base_fn.__name__
                print(f"Autotuning {name} for {key} took {self.bench_time:.2f}s; best config selected: {best}")

        self.cache.pop(key, None)
        self._chosen_by[key] = setting
        if self.cache_results:
            self.check_disk_cache(key, configs, measure)
        else:
            measure()

    def _config_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        if len(self.configs) == 1:
            return self.configs[0]
        named = self.nargs | {name: kwargs[name] for name in self.arg_names if name in kwargs}
        dtypes = [
            _dtype_text(dtype) for value in named.values() if (dtype := getattr(value, "dtype", None)) is not None
        ]
        key = (*[named[name] for name in self.keys if name in named], *dtypes)
        # A GPU's timings serve the host too, so a warm launch there need not ask where its arrays are.
        if self._chosen_by.get(key) == _TIMED_ON_GPU and _settings.current().autotune is None and key in self.cache:
            return self.cache[key]
        setting = _way_of_choosing(named.values())
        if key not in self.cache or self._chosen_by.get(key, setting) != setting:
            self._choose(key, args, kwargs, setting)
        return self.cache[key]

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        try:
            self.best_config = config = self._config_for(args, kwargs)
            kwargs = self._with_config(kwargs, config)
            if config.pre_hook:
                config.pre_hook(self.nargs | kwargs)
            return self.fn.run(*args, **kwargs)
        except USER_ERRORS as error:
            hide_frames(error)
            raise
        finally:
            self.nargs = None

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles every config that survives pruning."""
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        try:
            return [self.fn.warmup(*args, **self._with_config(kwargs, c)) for c in self.prune_configs(kwargs)]
        except USER_ERRORS as error:
            hide_frames(error)
            raise
        finally:
            self.nargs = None


def autotune(
    configs: Iterable[Config],
    key: Sequence[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Hook | None = None,
    post_hook: Hook | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Hook | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Launches a kernel with one of `configs`, chosen again whenever an argument in `key` or a dtype changes.

    prune_configs_by: "early_config_prune" maps (configs, positional arguments by name, **keywords) to fewer configs;
        "perf_model" estimates a time from the arguments, and the best "top_k" (a count or a fraction) remain.
    reset_to_zero: arrays that are zeroed before each trial, and after the choice.
    restore_value: arrays that are put back after each trial.
    pre_hook, post_hook: called around each trial in place of those two, as (arguments, reset_only=False) and
        (arguments, exception).
    do_bench: times a function, as (fn, quantiles); or give `warmup` and `rep`, in ms, for the default.
    cache_results: keeps the choice in the cache folder.
    """
    options = dict(locals())
    return lambda fn: Autotuner(fn, _arg_names(fn, "autotune"), **options)
