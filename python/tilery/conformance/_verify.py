"""Checks launches as a program makes them: `TILERY_VERIFY=1`, and `verify` for one call."""

from __future__ import annotations

import atexit
import dataclasses
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from .. import _diagnostics, _settings
from ..runtime.errors import OutOfResources
from ._verdict import Verdict, VerificationError, describe_reasons

if TYPE_CHECKING:
    from ..compiler._program import Program
    from ._judge import Reference
    from ._subjects import Launch, Outputs, Subject

_SWEPT = {"num_warps": (1, 2, 4, 8, 16), "num_stages": (1, 2, 3, 4)}
_TOLERATED_UNDECIDED = 0.01  # of a launch's elements, before it warns

_collected: ContextVar[list[Verdict] | None] = ContextVar("verdicts", default=None)
_runs_on_copies = ContextVar("runs on copies", default=False)
_variants: WeakKeyDictionary[Program, dict[tuple[str, int], Program]] = WeakKeyDictionary()


@dataclasses.dataclass
class _Total:
    launches: int = 0
    elements: int = 0
    wrong: int = 0
    reasons: Counter[str] = dataclasses.field(default_factory=Counter)


@cache
def _totals() -> defaultdict[str, _Total]:
    totals: defaultdict[str, _Total] = defaultdict(_Total)
    atexit.register(_print_totals, totals)
    return totals


def _print_totals(totals: dict[str, _Total]) -> None:
    for kernel, total in totals.items():
        counts = f"{total.elements:,} elements, {total.wrong:,} wrong, {total.reasons.total():,} undecided"
        reasons = f" ({describe_reasons(total.reasons)})" if total.reasons else ""
        print(
            f"tilery: verified {kernel}: {total.launches:,} launch{'es' * (total.launches > 1)}, {counts}{reasons}",
            file=sys.stderr,
        )


@cache
def _interpreted() -> set[str]:
    names: set[str] = set()
    advice = "ran on the interpreter, which is the reference. Without a GPU, add --simulate sm_90"
    atexit.register(lambda: print(f"tilery: not verified: {', '.join(sorted(names))} {advice}", file=sys.stderr))
    return names


def note_interpreted(kernel: str) -> None:
    """Or a run without a GPU would seem to have passed."""
    if _collected.get() is None:
        _interpreted().add(kernel)


def _note(verdict: Verdict) -> None:
    if (collected := _collected.get()) is not None:
        collected.append(verdict)
        return
    total = _totals()[verdict.kernel]
    total.launches += 1
    total.elements += verdict.elements
    total.wrong += verdict.wrong
    total.reasons.update(verdict.reasons)
    if verdict.ok and verdict.undecided > _TOLERATED_UNDECIDED * verdict.elements:
        _diagnostics.warn("undecided", str(verdict), [])


def _check(reference: Reference, launch: Launch, outputs: Outputs, subject: Subject) -> None:
    from . import _capture

    verdict = reference.judge(outputs, subject, launch)
    if not verdict.ok:
        try:
            path = _capture.save_in_folder(launch, outputs, subject.name, verdict.divergence)
            verdict = dataclasses.replace(verdict, capture=path)
        except (OSError, ValueError) as error:
            warnings.warn(f"the launch of {launch.name} could not be saved: {error}", RuntimeWarning, stacklevel=1)
    _note(verdict)
    if not verdict.ok:
        raise VerificationError(verdict)


def _sweep(program: Program) -> Iterator[Program]:
    known = _variants.setdefault(program, {})
    for option in _settings.read("verify_sweep"):
        for value in _SWEPT.get(option, ()):
            if value != getattr(program.options, option):
                yield known.get((option, value)) or known.setdefault(
                    (option, value), program.with_options(**{option: value})
                )


def verified_launch(kernel: Any, grid: Sequence[int], values: list[Any], run: Callable[[], Any]) -> None:
    """Takes the place of `run`, which launches a CompiledKernel on a GPU or the simulator."""
    from ._judge import Reference
    from ._subjects import Launch, Outputs, Subject

    program = kernel._program
    if kernel.src.ext == "ptx":
        _diagnostics.warn("unverified", f"{program.name} is not verified: the reference cannot run a file of PTX", [])
        run()
        return
    launch, spans = Launch.snapshot(program, grid, values)
    device = max((span.device for span in spans), default=-1)
    subject = Subject(
        "sim" if _settings.current().simulates else program.target.backend,
        program.target,
        device if device >= 0 else None,
    )
    reference, numerics = Reference(launch), subject.numerics(program)
    reference.bounds(numerics)  # first, so that a stray access is reported before it does harm
    if _runs_on_copies.get():
        outputs = subject.run(launch)
    else:
        run()
        outputs = Outputs([span.read() for span in spans], numerics, [span.begin for span in spans])
    _check(reference, launch, outputs, subject)
    for variant in _sweep(program):
        varied = dataclasses.replace(launch, program=variant)
        try:
            outputs = subject.run(varied)
        except OutOfResources:
            continue
        _check(reference, varied, outputs, subject)


def sweep_configs(trials: Sequence[tuple[Any, Callable[[], Any]]]) -> None:
    """Verifies an autotuner's launch with each of its configs, on copies of the arrays."""
    token = _runs_on_copies.set(True)
    try:
        for config, trial in trials:
            try:
                trial()
            except OutOfResources:
                continue
            except VerificationError as error:
                error.add_note(f"The autotuner's config was {config}")
                raise
    finally:
        _runs_on_copies.reset(token)


def verify(launch: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Verdict]:
    """Calls `launch(*args, **kwargs)`, as a rule `kernel[grid]`, and checks each launch that it makes.

    Returns their verdicts, which count the undecided elements. Raises VerificationError at the first wrong launch.
    """
    verdicts: list[Verdict] = []
    token = _collected.set(verdicts)
    try:
        with _settings.override(verify=True):
            launch(*args, **kwargs)
    finally:
        _collected.reset(token)
    if not verdicts:
        raise ValueError(
            "nothing was verified, because no kernel ran on a GPU or the simulator: "
            'pass device arrays, or call this inside `with tilery.settings(simulate="sm_90")`'
        )
    return verdicts
