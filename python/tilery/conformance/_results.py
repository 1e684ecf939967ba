"""A generated case, and what became of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

STATUSES = {
    "wrong": "a result is outside what the reference allows",
    "error": "the subject raised an exception",
    "crash": "the subject's process died",
    "hang": "the subject did not answer in time",
    "undecided": "nothing is wrong, but most of what the kernel wrote could not be judged",
    "skipped": "the case does not apply to the subject",
    "passed": "every element that can be judged is right",
}
FAILURES = ("wrong", "error", "crash", "hang")


class Generated(NamedTuple):
    name: str
    source: str  # a module that defines `case`
    floats_race: bool


@dataclass
class Result:
    status: str
    headline: str = ""  # the same for failures of one kind
    details: str = ""
    elements: int = 0
    wrong: int = 0
    undecided: int = 0
    digest: str | None = None  # of the arrays afterwards, if their bits are meant to be repeatable
    poisons_process: bool = False
    name: str = ""
    seconds: float = 0.0
    script: str = ""  # repeats a failure

    @property
    def failed(self) -> bool:
        return self.status in FAILURES
