"""What `tilery conform` and `tilery fuzz` share: options, the workers, the progress bar and the reports."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from ..backends.cpu.driver import cpu_count
from . import _reports
from ._results import Result
from ._trial import SUBJECTS, Examination, describe_subject
from ._workers import Abandoned, Worker

Task = TypeVar("Task")

DEFAULT_TIMEOUT = 120.0
_MAX_JOBS = 1024
_WRITERS = {"junit": _reports.write_junit, "json": _reports.write_json, "html": _reports.write_html}


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch("[0-9]{1,20}", text) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} to {most}, not {text!r}")
        return int(text)

    return parse


def seconds(text: str) -> float:
    if not 0 < float(text) <= 1e6:
        raise argparse.ArgumentTypeError(f"expected above 0 and at most a million seconds, not {text!r}")
    return float(text)


def _shard(text: str) -> slice:
    match = re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"expected i/n, with i from 1 to n, not {text!r}")
    return slice(int(match[1]) - 1, None, int(match[2]))


def output_file(text: str) -> Path:
    """Checked at once, so that a long run is not lost at its end."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write a file at {text!r}")
    return path


def make_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"tilery {command}", description=description, allow_abbrev=False)
    add = parser.add_argument
    add("--subject", required=True, metavar="S", help=SUBJECTS)
    add("--same-bits-as", action="append", default=[], metavar="S", help="a subject that must give the same bits")
    add("--jobs", "-j", type=whole_number(1, _MAX_JOBS), default=cpu_count(), help="processes (default: one per core)")
    add("--shard", type=_shard, default=slice(None), metavar="I/N", help="run part I of N, counted from 1")
    add("--timeout", type=seconds, default=DEFAULT_TIMEOUT, metavar="SECONDS", help="what a case may take")
    add("--time-limit", type=seconds, metavar="SECONDS", help="stop after this long, and report what has finished")
    for name in _WRITERS:
        add(f"--{name}", type=output_file, metavar="FILE", help="write a report in this format")
    return parser


@contextlib.contextmanager
def _terminated_as_interrupted() -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class Session:
    """One run of a command."""

    def __init__(self, command: str, parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
        self._start = time.monotonic()
        try:
            self.target, title = describe_subject(args.subject)
            for other in args.same_bits_as:
                describe_subject(other)
        except ValueError as error:
            parser.error(str(error))
        self._args = args
        self.is_interrupted = False
        self.report = _reports.Report(command, title, self.target, 0)

    def say(self, text: str) -> None:
        tqdm.write(text)
        sys.stdout.flush()

    def run(self, examination: Examination, tasks: Sequence[Task], perform: Callable[[Worker, Task], Result]) -> None:
        """Fills in the report, in the order of the tasks. The time limit, Ctrl-C and SIGTERM keep what has finished."""
        lock, queue = threading.Lock(), enumerate(tasks)
        finished: dict[int, Result] = {}
        workers = [Worker(examination, self._args.timeout) for _ in range(min(self._args.jobs, len(tasks)))]
        progress = tqdm(total=len(tasks), unit="case", disable=None, leave=False, smoothing=0.05)
        failed = 0

        def take() -> tuple[int, Task] | None:
            with lock:
                return next(queue, None)

        def drain(worker: Worker) -> None:
            nonlocal failed
            with contextlib.suppress(Abandoned), contextlib.closing(worker):
                for index, task in iter(take, None):
                    finished[index] = result = perform(worker, task)
                    with lock:
                        failed += result.failed
                        progress.set_postfix(failed=failed, refresh=False)
                        progress.update()

        with progress, _terminated_as_interrupted(), ThreadPoolExecutor(max(1, len(workers))) as pool:
            try:
                limit = self._args.time_limit
                drains = [pool.submit(drain, worker) for worker in workers]
                for ended in wait(drains, limit and self._start + limit - time.monotonic(), FIRST_EXCEPTION).done:
                    ended.result()
            except KeyboardInterrupt:
                self.is_interrupted = True
            finally:
                for worker in workers:
                    worker.abandon()
        self.report.planned = len(tasks)
        self.report.results = [finished[index] for index in sorted(finished)]
        self.report.seconds = time.monotonic() - self._start

    def finish(self) -> int:
        """Writes the reports, and gives the exit status."""
        self.say(self.report.summary())
        for name, write in _WRITERS.items():
            if path := getattr(self._args, name):
                write(self.report, path)
        has_run_nothing = self.report.planned and not self.report.results
        return 130 if self.is_interrupted else 1 if self.report.failures or has_run_nothing else 0
