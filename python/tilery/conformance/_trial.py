"""One case on one subject: run it, judge it, and compare its bits with those of other subjects."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import linecache
import os
import re
import sys
import tempfile
import textwrap
import traceback
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _settings
from ..backends.compiler import _name_of, parse_target
from ..runtime.errors import OutOfResources
from ._judge import Verdict, judge
from ._recording import digest
from ._results import Generated, Result
from ._subjects import Launch, Numerics, Outputs, Subject, find_subject
from .cases import Case

if TYPE_CHECKING:
    from ._upstream import Upstream

UPSTREAM = "triton"
SUBJECTS = f"interp, cuda, hip, sim:GPU (sm_90, gfx942, ...), or {UPSTREAM} for upstream Triton's GPU compiler"

# The interpreter without its passes, and without its symbolic tiles too.
_INTERPRETER_MODES: dict[str, dict[str, Any]] = {
    "interp:plain": {"optimize": False},
    "interp:dense": {"optimize": False, "dense": True},
}
_APPROXIMATE = re.compile(r"\.approx\b|\bdiv\.full\b")
_EXAMPLES = 4


@functools.cache
def _upstream() -> Upstream:
    from ._upstream import Upstream

    return Upstream()


def _own(subject: str) -> Subject:
    return find_subject("interp" if subject in _INTERPRETER_MODES else subject)


@functools.cache
def describe_subject(subject: str) -> tuple[str, str]:
    """The name of its target, and a title. Raises ValueError if this machine has no such subject."""
    if subject == UPSTREAM:
        description = _upstream().describe()
        return description["target"], f"Triton {description['version']} on {description['target']}"
    target = _own(subject).target
    name = _name_of(target)
    return name, subject if name in subject or name == "cpu" else f"{subject} on {name}"


@contextlib.contextmanager
def _printed_lines() -> Iterator[list[str]]:
    """What is printed inside the block, by Python or by a GPU's driver."""
    lines: list[str] = []
    sys.stdout.flush()
    saved = os.dup(1)
    with tempfile.TemporaryFile("w+", errors="replace") as file, contextlib.redirect_stdout(file):
        try:
            os.dup2(file.fileno(), 1)
            yield lines
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(saved, 1)
            os.close(saved)
        file.seek(0)
        lines += file.read().splitlines()


class _Run(NamedTuple):
    outputs: Outputs
    printed: list[str]


def _run(subject: str, case: Case, launch: Launch) -> _Run:
    if subject == UPSTREAM:
        answer = _upstream().run(case)
        arrays = dict(zip(launch.arrays(), answer["arrays"], strict=True))
        outputs = launch.outputs(arrays, Numerics.of(launch.target, answer["assembly"], upstream=True))
        return _Run(outputs, answer["printed"].splitlines())
    with _settings.override(**_INTERPRETER_MODES.get(subject, {})), _printed_lines() as printed:
        outputs = _own(subject).run(launch)
    return _Run(outputs, printed)


def _shown(array: np.ndarray, index: Any) -> str:
    bits = f"{int(array.view(f'u{array.itemsize}')[index]):#x}"
    return bits if array.dtype.kind == "u" else f"{array[index]!s} ({bits})"


def _inputs_at(launch: Launch, outputs: Outputs, label: str, index: Any) -> str:
    """The nearest earlier inputs of the same size. Where an op works lane by lane, these are its operands."""
    before, after = launch.arrays(), launch.arrays(outputs)
    operands: list[str] = []
    for name in reversed(list(itertools.takewhile(label.__ne__, before))):
        is_input = before[name].tobytes() == after[name].tobytes()
        if before[name].shape != before[label].shape or (operands and not is_input):
            break
        operands[:0] = [f"{name} is {_shown(before[name], index)}"] * is_input
    return f"at {list(index)}, {' and '.join(operands)}" if operands else ""


def _repeatable(launch: Launch, outputs: Outputs) -> dict[str, np.ndarray]:
    """The arrays afterwards. The sign and payload of a float64 NaN follow the assembler's order of operands."""
    return {
        label: np.where(np.isnan(array), np.nan, array) if array.dtype == np.float64 else array
        for label, array in launch.arrays(outputs).items()
    }


def _different_bits(launch: Launch, ours: Outputs, theirs: Outputs, other: str) -> tuple[int, str]:
    count, lines = 0, []
    for (label, left), right in zip(
        _repeatable(launch, ours).items(), _repeatable(launch, theirs).values(), strict=True
    ):
        places = np.argwhere(left.view(f"u{left.itemsize}") != right.view(f"u{left.itemsize}"))
        count += len(places)
        for index in map(tuple, places[:_EXAMPLES].tolist()):
            lines.append(f"{label}{list(index)} is {_shown(left, index)}, but {_shown(right, index)} on {other}")
            lines.append(textwrap.indent(_inputs_at(launch, ours, label, index), "  "))
    return count, "\n".join(filter(None, lines))


def _example(launch: Launch, outputs: Outputs, verdict: Verdict) -> str:
    output = max(verdict.outputs, key=lambda output: output.wrong)
    mismatch = output.worst or output.examples[0]
    inputs = isinstance(mismatch.index, tuple) and _inputs_at(launch, outputs, output.label, mismatch.index)
    return "; ".join(filter(None, [mismatch.describe(output.label), inputs or ""]))


def _different_lines(ours: list[str], theirs: list[str]) -> str:
    extra, missing = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
    lines = [f"printed: {line}" for line in sorted(extra)[:_EXAMPLES]]
    return "\n".join(lines + [f"not printed: {line}" for line in sorted(missing)[:_EXAMPLES]])


def _failure(error: Exception) -> Result:
    from ._upstream import UpstreamError
    from ._workers import Lost

    if isinstance(error, Lost):
        return error.result
    kind = error.kind if isinstance(error, UpstreamError) else type(error).__name__
    cause = str(error).strip().partition("\n")[0]
    if re.search(r"at \d+:\d+:$", cause):  # the frontend quotes the source first, and gives its cause after the caret
        cause = re.split(r"\n *\^\n", str(error))[-1].partition("\n")[0]
    cause = re.sub(r"^/\S+:\d+:\d+: ", "", cause)  # a temporary file's name would make each failure a kind of its own
    details = str(error) if isinstance(error, UpstreamError) else "".join(traceback.format_exception(error, limit=-2))
    return Result("error", f"{kind}: {cause}", details)


def load(generated: Generated) -> Case:
    file = f"<{generated.name} {digest([generated.source.encode()])}>"
    linecache.cache[file] = (len(generated.source), None, generated.source.splitlines(keepends=True), file)
    scope: dict[str, Any] = {"__name__": "case"}
    exec(compile(generated.source, file, "exec"), scope)
    return scope["case"]


class Examination(NamedTuple):
    """What is asked of each case."""

    subject: str
    same_bits_as: tuple[str, ...] = ()
    records: bool = False  # leave out the digest of a kernel that has approximate instructions
    locates: bool = False  # find the first line whose value is wrong
    may_exceed_resources: bool = False

    def script(self, generated: Generated) -> str:
        others = f", same_bits_as={list(self.same_bits_as)!r}" if self.same_bits_as else ""
        return f"{generated.source}case.check({self.subject!r}{others})\n"

    def examine_generated(self, generated: Generated) -> Result:
        try:
            return self.examine(load(generated), generated.floats_race)
        except Exception as error:
            result = _failure(error)
        if self.may_exceed_resources and result.headline.startswith(OutOfResources.__name__):
            result.status = "skipped"
        result.poisons_process = not {self.subject, *self.same_bits_as}.isdisjoint(("cuda", "hip"))
        return result

    def examine(self, case: Case, floats_race: bool = False) -> Result:
        target = parse_target(describe_subject(self.subject)[0])
        launch = Launch.record(case.kernel, case.grid, case.make_arguments(), case.options, target)
        run = _run(self.subject, case, launch)
        result = self._judge(launch, run.outputs)
        if "tt.print" in launch.module.text() and not result.failed:
            if lines := _different_lines(run.printed, _run("interp", case, launch).printed):
                result.status, result.headline, result.details = "wrong", "it prints other lines", lines
        if floats_race or result.failed:
            return result
        is_approximate = (self.records or self.same_bits_as) and _APPROXIMATE.search(run.outputs.listing)
        if not is_approximate:
            result.digest = digest(array.tobytes() for array in _repeatable(launch, run.outputs).values())
        for other in () if is_approximate else self.same_bits_as:
            count, lines = _different_bits(launch, run.outputs, _run(other, case, launch).outputs, other)
            if count:
                result.status, result.headline = "wrong", f"the bits differ from those on {other}"
                result.wrong, result.details = count, lines
        return result

    def _judge(self, launch: Launch, outputs: Outputs) -> Result:
        is_own = self.subject != UPSTREAM
        subject = _own(self.subject) if self.locates and is_own else None
        with _printed_lines():
            # Tilery promises the reference's values in the undefined cases too.
            verdict = judge(launch, outputs, subject, pin_undefined=is_own)
        result = Result("passed", elements=verdict.elements, wrong=verdict.wrong, undecided=verdict.undecided)
        if not verdict.ok:
            result.status, result.headline = "wrong", "results differ from the reference"
            result.details = f"{_example(launch, outputs, verdict)}\n{verdict}"
        elif 2 * verdict.undecided > verdict.elements:
            result.status, result.headline = "undecided", "; ".join(verdict.reasons)
        return result
