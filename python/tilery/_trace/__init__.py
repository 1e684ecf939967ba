"""Records launches for a page that steps through them. `import tilery` loads only this file of the folder.

A launch runs as it would without a trace, and then again on copies of its arrays, where interp/trace records it
(`_recording`). `_outline` ties its ops to the source, `_compiled` to the GPU's code, and `_page` writes the page.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from threading import Lock
from typing import TYPE_CHECKING, Any

from .. import _settings
from ..errors import TritonError

if TYPE_CHECKING:
    from ._page import Entry

MAX_LAUNCHES, MAX_LAUNCHES_OF_KERNEL = 32, 8
MAX_PAGE_BYTES = 24 << 20  # of recordings, as compressed
LAUNCH_BYTES = 4 << 20  # of steps, before compression


class Trace:
    """What `trace` returns. A notebook shows it as a page."""

    def __init__(self, kernels: str | Iterable[str] | None, programs: Any) -> None:
        try:
            self._kernels = _settings._words(kernels or ())
        except TypeError:
            raise TypeError(f"kernels takes the names of kernels, not {kernels!r}") from None
        try:
            self._programs = None if programs is None else _settings._programs(programs)
        except (TypeError, ValueError) as error:
            raise ValueError(f"programs={programs!r}: {error}") from None
        self._entries: list[Entry] = []
        self._launched: Counter[str] = Counter()
        self._admitted: Counter[str] = Counter()
        self._lock = Lock()
        self._blocks = ExitStack()

    def __enter__(self) -> Trace:
        self._blocks.enter_context(_settings.override(trace=self))
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.close()

    def _room(self) -> int:
        return MAX_PAGE_BYTES - sum(len(entry.data) for entry in self._entries)

    def _admit(self, name: str) -> tuple[int, int]:
        """The launch's number, and the bytes that its steps may take: 0 if it is left out."""
        with self._lock:
            self._launched[name] += 1
            # A recording can take twice its allowance, and has charts and listings besides.
            allowance = min(LAUNCH_BYTES, self._room() // 4)
            is_admitted = (
                (name in self._kernels or not self._kernels)
                and self._admitted.total() < MAX_LAUNCHES
                and self._admitted[name] < MAX_LAUNCHES_OF_KERNEL
                and allowance >= LAUNCH_BYTES // 16
            )
            self._admitted[name] += is_admitted
            return self._launched.total(), allowance * is_admitted

    def _watch(self, kernel: Any, grid: Sequence[int], values: list[Any], run: Callable[[], Any]) -> None:
        """Takes the place of `run`, which launches a CompiledKernel."""
        number, allowance = self._admit(kernel.name)
        if not allowance:
            run()
            return
        from ._recording import Recording

        recording = Recording(number, kernel, grid, values)
        try:
            run()
        except (TritonError, KeyboardInterrupt) as error:
            self._entries.append(recording.make(self._programs, allowance, self._room(), error))
            raise
        except BaseException:  # it was refused, and may be tried again with other arrays
            with self._lock:
                self._launched[kernel.name] -= 1
                self._admitted[kernel.name] -= 1
            raise
        self._entries.append(recording.make(self._programs, allowance, self._room(), None))

    def _html(self, title: str | None = None) -> str:
        from ._page import render

        return render(title, sorted(self._entries), self._launched - self._admitted)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page, which needs no other file and no network."""
        from ._page import write

        write(path, self._html())

    def _repr_html_(self) -> str:
        from ._page import framed

        return framed(self._html())

    def __repr__(self) -> str:
        return f"<trace of {len(self._entries)} of {self._launched.total()} launches>"


def trace(*, kernels: str | Iterable[str] | None = None, programs: Any = None) -> Trace:
    """Records the launches that this thread makes inside `with tilery.trace() as recorded:`.

    A notebook shows `recorded` as a page that steps through them, and `recorded.save(path)` writes that page.

    kernels: the names of the only kernels to record.
    programs: those that the page must have even if a launch is sampled, written as for the setting `debug_programs`.
    """
    return Trace(kernels, programs)
