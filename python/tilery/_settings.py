"""Tilery's own settings. Each is read at launch: from the innermost `with settings(...)`, else from TILERY_<NAME>."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from . import _core, knobs
from .backends.compiler import CPU, GPUTarget, parse_target

MAX_THREADS = 1024


def _flag(value: Any) -> bool:
    if str(value).lower() not in ("0", "false", "n", "no", "off") and not knobs._is_true(str(value)):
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


# name: (parser, default)
_TABLE: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "autotune": (_autotune, 0),
    "bounds": (lambda value: _one_of(value, ["raise", "warn"]), "raise"),
    "cache_dir": (os.fspath, None),
    "interpret": (_flag, None),
    "isa": (lambda value: _one_of(value, _core.supported_isas()), None),
    "optimize": (_flag, True),
    "target": (parse_target, CPU),
    "threads": (_threads, 0),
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
    """What a launch needs. The extension module reads the fields up to `hooked`, by position."""

    compile_key: str
    threads: int
    isa: str | None
    lenient_reads: bool
    unoptimized: bool
    outer_grid_limit: int
    hooked: bool
    autotune: int | str


class _Scope:
    def __init__(self, overrides: dict[str, Any]) -> None:
        self.overrides = overrides
        self.remembered: tuple[Any, Any] = (None, None)  # what the settings were made from, and the settings


_scope = ContextVar("tilery settings", default=_Scope({}))  # noqa: B039  (its cache is meant to be shared)


def read(name: str) -> Any:
    overrides = _scope.get().overrides
    if name in overrides:
        return overrides[name]
    text = os.environ.get(variable(name))
    return _parse(name, text, variable(name)) if text else _TABLE[name][1]


def interprets_device_arrays() -> bool:
    chosen = read("interpret")
    return knobs.runtime.interpret if chosen is None else chosen


def _gather() -> Settings:
    from .runtime.driver import driver

    target = driver.active.get_current_target()
    runtime, language = knobs.runtime, knobs.language
    compiled_with = (target, runtime.debug, runtime.override_arch, language.fp32_default, language.default_fp_fusion)
    return Settings(
        compile_key=sys.intern(repr(compiled_with)),
        threads=read("threads"),
        isa=read("isa"),
        lenient_reads=read("bounds") == "warn",
        unoptimized=not read("optimize"),
        outer_grid_limit=2**16 - 1 if target.backend == "cuda" else 2**31 - 1,
        hooked=any(getattr(hook, "calls", hook) for hook in (runtime.launch_enter_hook, runtime.launch_exit_hook)),
        autotune=read("autotune"),
    )


def current() -> Settings:
    scope = _scope.get()
    sources = (_core.environment(), knobs._revision, knobs.runtime, knobs.language)
    remembered = scope.remembered
    if remembered[0] != sources:
        remembered = scope.remembered = (sources, _gather())
    return remembered[1]


@contextmanager
def settings(
    *,
    autotune: int | str | None = None,
    bounds: str | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    interpret: bool | None = None,
    isa: str | None = None,
    optimize: bool | None = None,
    target: str | GPUTarget | None = None,
    threads: int | None = None,
) -> Iterator[None]:
    """Applies settings to the launches that this thread makes inside the block. None leaves one as it is.

    autotune: which of the configs that survive pruning to run, by index; or "time" to run the fastest.
    bounds: "raise", or "warn" to let a read outside its storage yield zeros.
    cache_dir: where results are stored.
    interpret: whether device arrays are copied to the host and back.
    isa: the instruction set, one of those that `tilery doctor` lists.
    optimize: False runs the frontend's IR, only inlined.
    target: whose branches and limits apply: "cpu", or a GPU such as "sm_90" or "gfx942".
    threads: how many threads share the programs of a launch.
    """
    given = {name: value for name, value in dict(locals()).items() if value is not None}
    overrides = {name: _parse(name, value, name) for name, value in given.items()}
    token = _scope.set(_Scope(_scope.get().overrides | overrides))
    try:
        yield
    finally:
        _scope.reset(token)
