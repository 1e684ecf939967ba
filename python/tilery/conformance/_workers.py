"""Subjects run in processes of their own, so that a crash or a hang ends one case and not the run."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from typing import IO, Any

from ._results import Generated, Result
from ._trial import Examination

_LOG_END = 2000
_CASES_PER_PROCESS = 400  # compiled kernels stay loaded for the life of a process
_STARTUP_SECONDS = 300
_GRACE_SECONDS = 60


class Lost(Exception):
    """A process gave no answer."""

    def __init__(self, status: str, headline: str, log: str) -> None:
        super().__init__(f"{headline}\n{log}")
        self.result = Result(status, headline, log)


class Abandoned(Exception):
    """The run has been stopped, so a case has no result."""


class Server:
    """A Python process that answers each message on the socket whose number is its last argument.

    It says None once it is ready.
    """

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str], leads_group: bool) -> None:
        ours, theirs = socket.socketpair()
        self._log: IO[bytes] = tempfile.TemporaryFile(buffering=0)
        self._leads_group = leads_group
        self._is_ready = False
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "faulthandler", *arguments, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=environment,
                process_group=0 if leads_group else None,
            )
        self._connection = Connection(ours.detach())

    def logged(self) -> str:
        """The two ends of what it has printed since the last message."""
        size = os.fstat(self._log.fileno()).st_size
        head = os.pread(self._log.fileno(), _LOG_END, 0)
        tail = os.pread(self._log.fileno(), _LOG_END, max(_LOG_END, size - _LOG_END))
        return (b"\n...\n" if size > 2 * _LOG_END else b"").join([head, tail]).decode(errors="replace")

    def _receive(self, seconds: float | None) -> Any:
        if not self._connection.poll(seconds):
            raise Lost("hang", f"no answer in {seconds:g} s", self.logged())
        return self._connection.recv()

    def ask(self, message: Any, seconds: float | None = None) -> Any:
        try:
            if not self._is_ready:
                self._receive(_STARTUP_SECONDS)
                self._is_ready = True
            self._log.truncate(self._log.seek(0))  # the process shares this offset
            self._connection.send(message)
            return self._receive(seconds)
        except (EOFError, ConnectionError):
            code = self._process.wait()
            ending = f"was killed: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}"
            raise Lost("crash", f"the process {ending}", self.logged()) from None

    def kill(self) -> None:
        """Any thread may call this."""
        with contextlib.suppress(ProcessLookupError):
            if self._process.returncode is None:
                (os.killpg if self._leads_group else os.kill)(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()


class Worker:
    """Examines one case at a time, in a process that is replaced when it can no longer be trusted."""

    def __init__(self, examination: Examination, timeout: float) -> None:
        self._examination = examination
        self._timeout = timeout
        self._server: Server | None = None
        self._cache: tempfile.TemporaryDirectory[str] | None = None
        self._cases_left = 0
        self._is_abandoned = False

    def _start(self) -> Server:
        # Thousands of kernels that run once have no place in the user's cache.
        self._cache = tempfile.TemporaryDirectory(prefix="tilery-", ignore_cleanup_errors=True)
        environment = os.environ | {"TILERY_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment |= {"TILERY_CACHE_DIR": self._cache.name, "TRITON_CACHE_DIR": self._cache.name}
        self._cases_left = _CASES_PER_PROCESS
        return Server(["-m", __name__], environment, leads_group=True)

    def run(self, case: Generated) -> Result:
        self._server = server = self._server or self._start()
        if self._is_abandoned:
            raise Abandoned
        start = time.monotonic()
        try:
            result = server.ask((self._examination, case, self._timeout), self._timeout)
        except Lost as loss:
            if self._is_abandoned:
                raise Abandoned from None
            result = loss.result
        result.name, result.seconds = case.name, time.monotonic() - start
        if result.failed:
            result.script = self._examination.script(case)
        self._cases_left -= 1
        # After a fault on a GPU, every later call of that process fails too.
        if result.status in ("crash", "hang") or result.poisons_process or not self._cases_left:
            self.close()
        return result

    def abandon(self) -> None:
        """Ends the case that another thread is waiting for, and any later one."""
        self._is_abandoned = True
        if server := self._server:
            server.kill()

    def close(self) -> None:
        if self._server:
            self._server.close()
        if self._cache:
            self._cache.cleanup()
        self._server = self._cache = None


def _serve(connection: Connection) -> None:
    connection.send(None)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            examination, case, timeout = connection.recv()
            signal.alarm(int(timeout) + _GRACE_SECONDS)  # ends a hang even if the run has been killed
            result = examination.examine_generated(case)
            signal.alarm(0)
            connection.send(result)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[-1])))
