"""The simulator's counts of memory traffic, by source line."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .. import _settings


class AccessCounts(NamedTuple):
    """What the warps did at one line. A request is one instruction of one warp."""

    global_requests: int
    global_sectors: int  # of 32 bytes
    global_bytes: int
    shared_requests: int
    bank_conflicts: int


class _Tally:
    def __init__(self) -> None:
        self.lines: dict[tuple[str, int], AccessCounts] = {}

    def launch(self, kernel: Any, grid: Any, values: list[Any]) -> None:
        for line, counts in kernel.count(grid, values):
            if any(counts):
                self.lines[line] = AccessCounts(*map(operator.add, counts, self.lines.get(line, [0] * len(counts))))


@contextmanager
def count_accesses() -> Iterator[dict[tuple[str, int], AccessCounts]]:
    """Yields a dict by (file, line), which sums the launches that this thread simulates inside the block."""
    if not _settings.current().simulates:
        raise RuntimeError('only the simulator counts accesses: use `with tilery.settings(simulate="sm_90")` first')
    tally = _Tally()
    with _settings.override(counts=tally):
        yield tally.lines
