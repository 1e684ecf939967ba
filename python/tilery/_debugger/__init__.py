"""Shows a running kernel to Python's own debuggers, and serves its `print`.

A launch that needs either runs a twin of the kernel, which has a mark at each statement (`_twin`). Python frames stand
in for the kernel's calls (`_frames`), and a session moves them from line to line as the twin runs (`_session`).
The first launch imports this module, so it imports the rest only when that is needed.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import TracebackType
from typing import Any

# Every interpreted launch calls these. One that gives anything but None or False sends it to `choose_twin`.
probes: list[Callable[[], Any]] = [sys.gettrace]
# Those among them that say that a fault will be looked into.
post_mortem_probes: list[Callable[[], Any]] = []


def expect_post_mortem(when: Callable[[], Any] = True.__bool__) -> None:
    """Has a fault carry the kernel's frames and variables in its traceback."""
    probes.append(when)
    post_mortem_probes.append(when)


if sys.version_info >= (3, 12):
    probes.append(partial(sys.monitoring.get_tool, sys.monitoring.DEBUGGER_ID))
_options = sys.orig_argv[: sys.orig_argv.index("-m") + 2] if "-m" in sys.orig_argv else []
if _options[-1:] in (["pdb"], ["ipdb"], ["pudb"]):
    expect_post_mortem()
if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    expect_post_mortem(partial(getattr, _shell, "call_pdb"))


def is_stepping_in() -> bool:
    """For the extension module: whether pdb will stop in the next function that is called."""
    from .. import knobs
    from ._attached import find_bdb

    debugger = find_bdb()
    return bool(debugger) and debugger.stopframe is None and not knobs.compilation.front_end_debugging


def choose_twin(kernel: Any) -> Any:
    """For the extension module: the _core.Kernel to run in this one's place now, or None."""
    from ._twin import twin_for

    twin = twin_for(kernel)
    return twin and twin.kernel


def begin(twin_kernel: Any, run: Any, grid: tuple[int, int, int], values: list[Any]) -> Any:
    """For the extension module: the session of a launch."""
    from ._session import Session

    return Session(twin_kernel.module.debuggee, run, grid, values)


def take_traceback() -> TracebackType | None:
    """The kernel's frames at the first finding of the launch that has just ended, if they were kept."""
    frames = sys.modules.get(f"{__name__}._frames")
    return vars(frames.thread).pop("traceback", None) if frames else None


@contextmanager
def stepping(
    sources: Mapping[str, str], line: tuple[str, int] | None = None, constants: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """Opens the debugger in a launch that the block makes: at a file's line if the kernel has it, or else at its first.

    sources: the text of files that the IR's locations name. It is shown in place of what is on disk.
    constants: further variables for the kernel's frame.
    """
    import linecache

    from .._settings import settings
    from ._attached import Request, request

    for file, text in sources.items():
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    token = request.set(Request(line, dict(constants or {})))
    try:
        with settings(post_mortem=True):
            yield
    finally:
        request.reset(token)
