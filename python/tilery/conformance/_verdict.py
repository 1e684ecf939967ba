"""What verification finds, and how it is shown."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from .._diagnostics import _PACKAGE, Frame, _describe
from ..errors import TritonError

# In the order of TlyReason.
REASONS = (
    "undefined behaviour",
    "a comparison too close to call",
    "the order of programs or lanes",
    "an instruction with no documented accuracy",
    "a bound wider than 1% of the output's RMS",
)


def _own_frames(chain: list[Frame]) -> list[Frame]:
    """Without those inside the language's library, such as tl.sum."""
    return [frame for frame in chain if not frame[0].startswith(_PACKAGE)] or chain


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


def describe_reasons(reasons: dict[str, int]) -> str:
    return "; ".join(f"{count:,} from {reason}" for reason, count in reasons.items())


@dataclass(frozen=True)
class Mismatch:
    """An element outside its bound. `index` is an offset from the argument, in elements, if it is outside the array."""

    index: tuple[int, ...] | int
    found: float
    low: float
    high: float
    is_stray: bool = False  # the reference does not write it

    @property
    def distance(self) -> float:
        return max(self.low - self.found, self.found - self.high)

    def describe(self, name: str) -> str:
        place = f"{name} {'-+'[self.index >= 0]} {abs(self.index)}" if isinstance(self.index, int) else name
        place += str(list(self.index)) if isinstance(self.index, tuple) and self.index else ""
        if self.is_stray:
            return f"{place} changed from {self.low!r} to {self.found!r}, but the reference does not write it"
        is_single = repr(self.low) == repr(self.high)
        text = f"{place} is {self.found!r}, not " + (
            repr(self.low) if is_single else f"from {self.low!r} to {self.high!r}"
        )
        if not 0 < self.distance < math.inf:
            return text
        widths = (
            f", or {self.distance / (self.high - self.low):.3g} times the bound's width" if self.high > self.low else ""
        )
        return f"{text} (off by {self.distance:.3g}{widths})"


@dataclass(frozen=True)
class Output:
    """The elements that were written through one argument."""

    label: str
    elements: int
    wrong: int
    reasons: dict[str, int]
    rms: float
    widest: float  # among the bounds that were decided
    examples: list[Mismatch]  # the first few
    worst: Mismatch | None

    @property
    def undecided(self) -> int:
        return sum(self.reasons.values())

    def __str__(self) -> str:
        lines = [f"{self.label}: {self.wrong:,} of {self.elements:,} wrong"]
        lines[0] += f", {self.undecided:,} undecided ({describe_reasons(self.reasons)})" if self.reasons else ""
        lines += [f"  {example.describe(self.label)}" for example in self.examples]
        if self.worst and self.wrong > len(self.examples):
            lines.append(f"  and {self.wrong - len(self.examples):,} more; at worst, {self.worst.describe(self.label)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Divergence:
    """The first source line that is known to go wrong, in a program that wrote a wrong element."""

    program: tuple[int, ...]
    frames: list[Frame]  # the line, and then the calls that led to it
    what: str

    @property
    def file(self) -> str | None:
        return _own_frames(self.frames)[0][0] if self.frames else None

    @property
    def line(self) -> int | None:
        return _own_frames(self.frames)[0][1] if self.frames else None

    def __str__(self) -> str:
        return _describe(f"In program {self.program}, {self.what}", _own_frames(self.frames))


@dataclass(frozen=True)
class Verdict:
    """How one launch compares with the reference. `str` of it is the report."""

    kernel: str
    subject: str
    num_warps: int
    num_stages: int
    outputs: list[Output]
    divergence: Divergence | None = None
    capture: str | None = None  # the file that the launch was saved in

    @property
    def elements(self) -> int:
        return sum(output.elements for output in self.outputs)

    @property
    def wrong(self) -> int:
        return sum(output.wrong for output in self.outputs)

    @property
    def undecided(self) -> int:
        return sum(output.undecided for output in self.outputs)

    @property
    def reasons(self) -> dict[str, int]:
        return dict(sum((Counter(output.reasons) for output in self.outputs), Counter()))

    @property
    def ok(self) -> bool:
        """No element is wrong. Some may be undecided."""
        return not self.wrong

    def as_dict(self) -> dict[str, Any]:
        totals = {name: getattr(self, name) for name in ("ok", "elements", "wrong", "undecided", "reasons")}
        return dataclasses.asdict(self) | totals

    def __str__(self) -> str:
        where = f" on {self.subject}" if self.subject else ""
        lines = [
            f"{self.kernel}{where} (num_warps={self.num_warps}, num_stages={self.num_stages}): "
            f"{self.wrong:,} of {self.elements:,} elements are wrong, and {self.undecided:,} undecided"
        ]
        lines += [_indented(str(output)) for output in self.outputs if output.wrong or output.reasons]
        lines += [str(self.divergence)] if self.divergence else []
        lines += [f"`tilery replay` opens this launch from {self.capture}"] if self.capture else []
        return "\n".join(lines)


class VerificationError(TritonError, AssertionError):
    """A launch gave a result that the reference does not allow."""

    __module__ = "tilery.conformance"

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict
