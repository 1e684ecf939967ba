"""`tilery replay`: judges a captured launch again, or runs it under the debugger, the sanitizer or another subject."""

from __future__ import annotations

import argparse
import bdb
import dataclasses
import linecache
import sys
from contextlib import ExitStack, suppress
from typing import TextIO

from .. import _settings
from ..errors import TritonError
from ._capture import Capture, CaptureError, load
from ._judge import judge
from ._subjects import find_subject, on_host


def _printable(text: str) -> str:
    """A file from elsewhere must not be able to send commands to the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def _show(what: object, stream: TextIO | None = None) -> None:
    print(_printable(str(what)), file=stream)


def _parser() -> argparse.ArgumentParser:
    about = (
        "Opens a launch that verification saved. With no option, shows how its saved outputs differ from the reference."
    )
    parser = argparse.ArgumentParser(prog="tilery replay", description=about, allow_abbrev=False)
    parser.add_argument("file", help="a capture")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--debug", action="store_true", help="interpret it, and stop at the first diverging line")
    modes.add_argument("--sanitize", action="store_true", help="interpret it with every checker on")
    modes.add_argument(
        "--subject", metavar="S", help="run it again on interp, cuda or a simulated GPU such as sim:sm_90"
    )
    return parser


def _interpret(capture: Capture, debugs: bool) -> None:
    launch, divergence = capture.launch, capture.divergence
    values, _storages = on_host(launch)
    bounds = "warn" if capture.outputs.numerics.has_lenient_reads else None
    with ExitStack() as stack, suppress(bdb.BdbQuit):
        stack.enter_context(_settings.override(sanitize=not debugs, bounds=bounds))
        if debugs:
            from .._debugger import stepping

            line = (divergence.file, divergence.line) if divergence and divergence.file and divergence.line else None
            stack.enter_context(_settings.override(debug_programs=divergence.program if divergence else None))
            stack.enter_context(stepping({}, line))
        launch.program.on("interp").launch(launch.grid, values)


def _replay(capture: Capture, args: argparse.Namespace) -> int:
    if args.debug or args.sanitize:
        _interpret(capture, args.debug)
        if args.sanitize:
            _show(f"{capture.launch.name}: the sanitizer finds nothing")
        return 0
    if args.subject:
        verdict = judge(capture.launch, args.subject.run(capture.launch), args.subject)
    else:
        verdict = judge(capture.launch, capture.outputs)
        divergence = None if verdict.ok else capture.divergence or verdict.divergence
        verdict = dataclasses.replace(verdict, subject=capture.subject, divergence=divergence)
    _show(verdict)
    return 0 if verdict.ok else 1


def main(argv: list[str]) -> int:
    """0 if nothing is wrong, 1 if the launch is, and 2 if the file or the command line is."""
    parser = _parser()
    args = parser.parse_args(argv)
    try:
        args.subject = args.subject and find_subject(args.subject)
    except ValueError as error:
        parser.error(str(error))
    try:
        capture = load(args.file)
    except CaptureError as error:
        _show(f"tilery replay: {error}", sys.stderr)
        return 2
    for name, text in capture.sources.items():
        lines = _printable(text).splitlines(keepends=True)
        linecache.cache[name] = (len(text), None, lines, name)
    try:
        return _replay(capture, args)
    except (TritonError, ValueError, OverflowError, RuntimeError, MemoryError) as error:
        _show(f"{type(error).__name__}: {error}", sys.stderr)
        return 1
