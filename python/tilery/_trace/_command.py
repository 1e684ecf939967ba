"""`tilery trace`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable

from .. import _settings
from .._diagnostics import hide_frames
from . import Trace, _page


def _check_paths(args: argparse.Namespace, script: str, output: str) -> None:
    if not args.module and not os.path.exists(script):
        args.parser.error(f"there is no script {script}")
    if os.path.isdir(output) or not os.access(os.path.dirname(output), os.W_OK):
        args.parser.error(f"cannot write the page to {args.output}")
    if not args.module and os.path.exists(output) and os.path.samefile(script, output):
        args.parser.error(f"the page would overwrite the script {script}")


def _show_failure(error: BaseException) -> None:
    """As Python would have, had it run the script itself."""
    hide_frames(error)
    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__name__") == "runpy":
        entry = entry.tb_next
    sys.excepthook(type(error), error.with_traceback(entry), entry)


def _summary(trace: Trace, path: str) -> str:
    recorded, launched = len(trace._entries), trace._launched.total()
    sampled = sum(entry.is_sampled for entry in trace._entries)
    count = (
        f"{recorded} of {launched:,} launches" if recorded < launched else f"{recorded} launch{'es' * (recorded != 1)}"
    )
    return f"tilery: wrote {path} with {count}{f', {sampled} sampled' if sampled else ''}"


def run_traced(args: argparse.Namespace, script: str, run: Callable[[], int]) -> int:
    """The page is written even if the script fails, since it may show why."""
    output, process = os.path.abspath(args.output), os.getpid()
    _check_paths(args, script, output)
    try:
        trace = Trace(args.kernels, args.programs)
    except ValueError as error:
        args.parser.error(str(error))
    _settings.override_everywhere(trace=trace)
    try:
        return run()
    except (Exception, KeyboardInterrupt) as error:
        _show_failure(error)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    finally:
        if os.getpid() == process:
            _finish(args, trace, os.path.basename(script), output)


def _finish(args: argparse.Namespace, trace: Trace, title: str, output: str) -> None:
    if not trace._entries:
        others = f" of those named; it launched {', '.join(trace._launched)}" if +trace._launched else ""
        sys.exit(f"tilery: there is no page, because {title} launched no kernel{others}")
    try:
        _page.write(output, trace._html(title))
    except OSError as error:
        sys.exit(f"tilery: cannot write the page to {args.output}: {error.strerror}")
    print(_summary(trace, args.output), file=sys.stderr)
