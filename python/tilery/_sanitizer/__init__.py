"""The sanitizer's surface. The checkers are in the core; the extension module makes a Check for each launch."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

from .. import _core, _debugger, _settings
from .._diagnostics import Frame, _is_ours
from ..runtime._arguments import Staged
from ..runtime._wrappers import TensorWrapper, is_numpy_array, is_torch_tensor
from ..runtime.errors import OutOfBoundsError, SanitizerError
from ..tools.tensor_descriptor import TensorDescriptor
from . import _ignoring, _report_file
from ._findings import Finding, RawNote, View, fold, make_finding, render

# What this process has printed.
_printed: list[Finding] = []
os.register_at_fork(after_in_child=_printed.clear)


class _StrayAccessError(SanitizerError, OutOfBoundsError):
    """What catches an OutOfBoundsError without the sanitizer catches it with the sanitizer too."""


def _view(label: str, value: Any) -> View:
    while isinstance(value, TensorWrapper | TensorDescriptor):
        value = value.base
    if isinstance(value, Staged):
        value = value._array
    if is_numpy_array(value):
        return View(label, value.itemsize, value.shape, value.strides)
    if is_torch_tensor(value):
        size = value.element_size()
        return View(label, size, tuple(value.shape), tuple(stride * size for stride in value.stride()))
    if interface := getattr(value, "__cuda_array_interface__", None):
        if interface.get("strides"):
            return View(label, int(interface["typestr"][2:]), tuple(interface["shape"]), tuple(interface["strides"]))
    return View(label, 0, (), ())


def _launch_site() -> list[Frame]:
    frame = sys._getframe()
    while frame.f_back and _is_ours(frame):
        frame = frame.f_back
    return [(frame.f_code.co_filename, frame.f_lineno, 0, frame.f_code.co_name)]


def _raises() -> bool:
    """A finding is raised where someone is there to catch it, and where no exit status would tell of it."""
    in_test = "_pytest" in sys.modules and "PYTEST_CURRENT_TEST" in os.environ
    in_worker = "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process() is not None
    return "sanitize" in _settings.current_scope().overrides or in_test or in_worker or hasattr(sys, "ps1")


def _sum_up() -> None:
    if _printed:
        print(f"tilery sanitizer: {len(_printed)} finding{'s' * (len(_printed) > 1)}", file=sys.stderr)


def _print(findings: list[Finding]) -> None:
    if not _printed:
        atexit.register(_sum_up)
        _core.fail_at_exit()
    known = len(_printed)
    fold(_printed, findings)
    for finding in _printed[known:]:
        print(render(finding), end="\n\n", file=sys.stderr, flush=True)


def begin_run(has_new_report: bool) -> None:
    """Refuses bad settings before the program starts. A report that a parent process began is added to."""
    _ignoring.kinds_named(_settings.read("sanitize_ignore"), "sanitize_ignore")
    if has_new_report:
        _report_file.start(_settings.read("sanitize_json"))


class Check:
    """One launch. `hear` may be called on another thread, so the settings are read here."""

    def __init__(self, kernel: str, labels: tuple[str, ...], values: list[Any]) -> None:
        self._kernel = kernel
        self._views = list(map(_view, labels, values))
        self._ignored = _ignoring.kinds_named(_settings.read("sanitize_ignore"), "sanitize_ignore")
        self._path = _settings.read("sanitize_json")
        self._launch_site = _launch_site()
        self._heard: list[Finding] = []
        self.options = (self._views, _settings.read("sanitize_nan"), _settings.read("sanitize_shuffle"))
        if self._path:
            _report_file.ensure(self._path)

    def hear(self, kind: str, fix: str, notes: tuple[RawNote, ...]) -> str | None:
        """The report of a new finding, or None if it is switched off."""
        if kind in self._ignored or any(kind in _ignoring.kinds_at(*frame[:2]) for note in notes for frame in note[0]):
            return None
        self._heard.append(make_finding(kind, fix, notes, self._kernel, self._views, self._launch_site))
        return render(self._heard[-1])

    def finish(self, counts: list[int], failure: BaseException | None, has_stopped: bool) -> BaseException | None:
        """What the launch is to raise. `has_stopped` says that its failure is only the sanitizer ending it."""
        kernel_frames = _debugger.take_traceback()
        findings: list[Finding] = []
        fold(findings, [finding | {"count": count} for finding, count in zip(self._heard, counts, strict=False)])
        if not findings:
            return failure
        if self._path:
            _report_file.add(self._path, findings)
        raises = _raises()
        if raises:
            text = "\n\n".join(map(render, findings))
        else:
            _print(findings)
            text = f"the sanitizer has ended the launch of {self._kernel}: its report is on standard error"
        if failure is not None and not (has_stopped and isinstance(failure, KeyboardInterrupt)):
            if raises:
                failure.add_note(text)
            return failure
        if not raises and failure is None:
            return None
        strays = any(finding["kind"].startswith("out-of-bounds") for finding in findings)
        error = (_StrayAccessError if strays else SanitizerError)(text, findings)
        return error.with_traceback(failure.__traceback__ if failure else kernel_frames)
