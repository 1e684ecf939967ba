"""The JSON report. Every process of a run adds to the one file, under a lock."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from ._findings import Finding, fold

_FORMAT = "tilery-sanitizer"
_VERSION = 1


def _read(path: str) -> list[Finding]:
    if not os.path.exists(path) or not os.path.getsize(path):
        return []
    try:
        with open(path, encoding="utf-8") as file:
            report = json.load(file)
        if (report["format"], report["version"]) == (_FORMAT, _VERSION):
            findings: list[Finding] = []
            fold(findings, report["findings"])
            return findings
    except (ValueError, TypeError, KeyError):
        pass
    raise ValueError(f"sanitize_json: {path} is not a sanitizer's report of version {_VERSION}, so it is left as it is")


@contextmanager
def _editing(path: str) -> Iterator[list[Finding]]:
    path = os.path.realpath(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"sanitize_json: {path} is not a regular file")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # The file is replaced whole, so that no reader sees half of it. Hence the lock is on its folder.
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield (findings := _read(path))
        with open(draft := f"{path}.{os.getpid()}.tmp", "w", encoding="utf-8") as file:
            json.dump({"format": _FORMAT, "version": _VERSION, "findings": findings}, file, indent=2)
        os.replace(draft, path)
    finally:
        os.close(folder)


def start(path: str) -> None:
    """Empties the report, for a new run."""
    try:
        with _editing(path) as findings:
            findings.clear()
    except OSError as error:
        raise ValueError(f"sanitize_json: {error}") from None


def add(path: str, more: list[Finding]) -> None:
    with _editing(path) as findings:
        fold(findings, more)


def ensure(path: str) -> None:
    """A clean run leaves a report too, with no findings."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        add(path, [])
