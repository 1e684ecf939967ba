"""The parts of `tilery compile` and `tilery link`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path

from ... import knobs
from ...errors import TritonError


class BuildError(TritonError, ValueError):
    """What was asked for cannot be built."""


def write(files: dict[Path, str | bytes]) -> list[Path]:
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(files)


def run_command(parser: ArgumentParser, build: Callable[[], Iterable[Path]]) -> int:
    """Prints the files that were written, or why none was. Returns the exit status."""
    try:
        for path in build():
            print(path)
    except (TritonError, OSError, RuntimeError) as error:
        if knobs.compilation.front_end_debugging:
            raise
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0
