"""Tilery's own settings. Each is read at launch: from the innermost `with settings(...)`, else from TILERY_<NAME>."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from . import _core, knobs
from .backends.compiler import CPU, GPUTarget, parse_target

MAX_THREADS = 1024
_FALSE = ("0", "false", "n", "no", "off")


def _flag(value: Any) -> bool:
    if str(value).lower() not in _FALSE and not knobs._is_true(str(value)):
        raise ValueError("expected 0 or 1")
    return knobs._is_true(str(value))


def _threads(value: Any) -> int:
    if not str(value).isdecimal() or int(value) > MAX_THREADS:
        raise ValueError(f"expected a number from 1 to {MAX_THREADS}, or 0 for OpenMP's default")
    return int(value)


def _one_of(value: Any, choices: list[str]) -> str:
    if value not in choices:
        raise ValueError(f"expected one of {', '.join(choices)}")
    return value


def _autotune(value: Any) -> int | str:
    if value != "time" and not str(value).removeprefix("-").isdecimal():
        raise ValueError("expected the index of a config, or 'time'")
    return value if value == "time" else int(value)


def _gpu(value: Any) -> GPUTarget | None:
    if str(value).lower() in _FALSE:
        return None
    with suppress(ValueError):
        if (target := parse_target(value)) != CPU:
            return target
    raise ValueError("expected a GPU such as sm_80 or sm_90")


def _words(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, value.split(",") if isinstance(value, str) else value)))


def _sweep(value: Any) -> tuple[str, ...]:
    choices = ["num_warps", "num_stages", "configs"]
    words = [_one_of(word, [*choices, "all"]) for word in _words(value)]
    return tuple(choices if "all" in words else words)


def _seed(value: Any) -> int:
    if not str(value).isdecimal() or int(value) >= 2**64:
        raise ValueError("expected a seed from 1 to 2**64 - 1, or 0 for ascending order")
    return int(value)


def _programs(value: Any) -> Any:
    from ._debugger._selection import parse

    return parse(value)


# name: (parser, default)
_TABLE: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "autotune": (_autotune, None),
    "bounds": (lambda value: _one_of(value, ["raise", "warn"]), "raise"),
    "cache_dir": (os.fspath, None),
    "capture_dir": (os.fspath, None),
    "debug_programs": (_programs, None),
    "interpret": (_flag, None),
    "isa": (lambda value: _one_of(value, _core.supported_isas()), None),
    "optimize": (_flag, True),
    "post_mortem": (_flag, False),
    "sanitize": (_flag, False),
    "sanitize_ignore": (_words, ()),
    "sanitize_json": (os.fspath, None),
    "sanitize_nan": (_flag, False),
    "sanitize_shuffle": (_seed, 0),
    "simulate": (_gpu, None),
    "target": (parse_target, CPU),
    "tensor_maps": (_flag, True),
    "threads": (_threads, 0),
    "verify": (_flag, False),
    "verify_sweep": (_sweep, ()),
    # These serve Tilery's own tests and tools.
    "counts": (lambda value: None if isinstance(value, str) else value, None),  # what sums the simulator's counts
    "dense": (_flag, False),  # the interpreter takes no symbolic shortcut
    "offload": (_flag, False),  # host arrays are copied to the GPU, and back
    "trace": (lambda value: None if isinstance(value, str) else value or None, None),  # the Trace that records launches
}
NAMES = tuple(_TABLE)


def variable(name: str) -> str:
    return f"TILERY_{name.upper()}"


def _parse(name: str, value: Any, origin: str) -> Any:
    try:
        return _TABLE[name][0](value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{origin}={value!r}: {error}") from None


class Settings(NamedTuple):
    """What a launch needs. The extension module reads the fields up to `post_mortem`, by position."""

    compile_key: str
    threads: int
    isa: str | None
    lenient_reads: bool
    unoptimized: bool
    outer_grid_limit: int
    hooked: bool
    dense: bool
    keeps_to_host: bool
    offloads: bool
    sanitize: bool
    post_mortem: bool
    autotune: int | str | None
    target: GPUTarget  # of launches on the host
    simulates: bool
    verifies: bool
    counts: Any
    trace: Any


class _Scope:
    def __init__(self, overrides: dict[str, Any]) -> None:
        self.overrides = overrides
        self.remembered: Any = None  # the extension module keeps the settings here


_scope = ContextVar("tilery settings", default=_Scope({}))  # noqa: B039  (its cache is meant to be shared)
current_scope = _scope.get
current = _core.current_settings


def read(name: str) -> Any:
    overrides = _scope.get().overrides
    if name in overrides:
        return overrides[name]
    text = os.environ.get(variable(name))
    return _parse(name, text, variable(name)) if text else _TABLE[name][1]


def is_set(name: str) -> bool:
    return name in _scope.get().overrides or bool(os.environ.get(variable(name)))


def names_a_target() -> bool:
    return is_set("target") or read("simulate") is not None


def gather() -> Settings:
    """`current` calls this when the environment or a knob has changed."""
    from .runtime.driver import driver

    target = read("simulate") or driver._host_target()
    runtime, language = knobs.runtime, knobs.language
    simulates = read("simulate") is not None and not read("sanitize")
    interprets = runtime.interpret if read("interpret") is None else read("interpret")
    keeps_to_host = interprets or simulates or read("sanitize")
    compiled_with = (target, runtime.debug, runtime.override_arch, language.fp32_default, language.default_fp_fusion)
    has_hooks = any(getattr(hook, "calls", hook) for hook in (runtime.launch_enter_hook, runtime.launch_exit_hook))
    return Settings(
        compile_key=sys.intern(
            repr(compiled_with) + " simulated" * simulates + " without maps" * (not read("tensor_maps"))
        ),
        threads=read("threads"),
        isa=read("isa"),
        lenient_reads=read("bounds") == "warn",
        unoptimized=not read("optimize"),
        outer_grid_limit=2**16 - 1 if target.backend == "cuda" else 2**31 - 1,
        hooked=has_hooks or read("verify") or read("counts") is not None or read("trace") is not None,
        dense=read("dense"),
        keeps_to_host=keeps_to_host,
        offloads=read("offload") and not keeps_to_host,
        sanitize=read("sanitize"),
        post_mortem=read("post_mortem"),
        autotune=read("autotune"),
        target=target,
        simulates=simulates,
        verifies=read("verify"),
        counts=read("counts"),
        trace=read("trace"),
    )


@contextmanager
def override(**given: Any) -> Iterator[None]:
    """`settings`, for any name in the table."""
    overrides = {name: _parse(name, value, name) for name, value in given.items() if value is not None}
    token = _scope.set(_Scope(_scope.get().overrides | overrides))
    try:
        yield
    finally:
        _scope.reset(token)


def override_everywhere(**given: Any) -> None:
    """For a command, outside any block: overrides that hold in every thread, from now on."""
    scope = _scope.get()
    scope.overrides |= {name: _parse(name, value, name) for name, value in given.items()}
    scope.remembered = None


@contextmanager
def settings(
    *,
    autotune: int | str | None = None,
    bounds: str | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    capture_dir: str | os.PathLike[str] | None = None,
    debug_programs: Any = None,
    interpret: bool | None = None,
    isa: str | None = None,
    optimize: bool | None = None,
    post_mortem: bool | None = None,
    sanitize: bool | None = None,
    sanitize_ignore: str | Iterable[str] | None = None,
    sanitize_json: str | os.PathLike[str] | None = None,
    sanitize_nan: bool | None = None,
    sanitize_shuffle: int | None = None,
    simulate: str | GPUTarget | bool | None = None,
    target: str | GPUTarget | None = None,
    tensor_maps: bool | None = None,
    threads: int | None = None,
    verify: bool | None = None,
    verify_sweep: str | Iterable[str] | None = None,
) -> Iterator[None]:
    """Applies settings to the launches that this thread makes inside the block. None leaves one as it is.

    autotune: which of the configs that survive pruning to run, by index; or "time" to run the fastest, as on a GPU.
    bounds: "raise", or "warn" to let a read outside its storage yield zeros.
    cache_dir: where compiled kernels and autotuning results are stored.
    capture_dir: where a launch that fails verification is saved.
    debug_programs: the only programs that print and stop: an id such as 3 or (1, 0), a range, or a list of those.
    interpret: whether device arrays are copied to the host and back.
    isa: the instruction set, one of those that `tilery doctor` lists.
    optimize: False runs the frontend's IR, only inlined.
    post_mortem: whether a fault, or a finding of the sanitizer, opens the debugger at its line.
    sanitize: whether launches are interpreted with every checker on.
    sanitize_ignore: kinds of finding that are not reported.
    sanitize_json: a file to write the findings to.
    sanitize_nan: whether the first op that makes a NaN or an infinity is a finding.
    sanitize_shuffle: a seed for the order of the programs; 0 is ascending.
    simulate: a GPU, such as "sm_90", to compile for and simulate; or False.
    target: whose branches and limits apply: "cpu", or a GPU such as "sm_90" or "gfx942".
    tensor_maps: False gives GPU code only the parameters that Triton's has, at some cost in speed on Hopper.
    threads: how many threads share the programs of a launch.
    verify: whether launches on a GPU or the simulator are checked against the reference.
    verify_sweep: what verification also varies: "num_warps", "num_stages", "configs", or "all".
    """
    with override(**locals()):
        yield
