"""Upstream Triton's GPU compiler as a subject. It has a process of its own, where `triton` is never Tilery."""

from __future__ import annotations

import atexit
import os
from pathlib import Path
from typing import Any

from .. import _alias
from ..runtime.jit import JITFunction
from ._workers import Lost, Server
from .cases import Array, Case, Descriptor

_INTERPRETER_SWITCH = "TRITON_INTERPRET"


class UpstreamError(Exception):
    """Upstream raised an exception, of the class named `kind`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def _plain(argument: Any) -> Any:
    array = argument.base if isinstance(argument, Descriptor) else argument
    if not isinstance(array, Array):
        return argument
    fields = argument is not array and (argument.shape, argument.strides, argument.block_shape, argument.padding)
    return {"dtype": array.dtype, "bits": array._bits(), "skip": array.skip, "descriptor": fields}


def _source(kernel: JITFunction) -> str:
    """The kernel, and the jit functions of its module."""
    functions = {kernel, *(value for value in kernel.fn.__globals__.values() if isinstance(value, JITFunction))}
    return "\n\n".join(f"@tilery.jit(noinline={bool(fn.noinline)})\n{fn.src}" for fn in functions)


class Upstream:
    def __init__(self) -> None:
        self._server: Server | None = None
        atexit.register(self.close)

    def _ask(self, request: dict[str, Any] | None) -> dict[str, Any]:
        if not self._server:
            environment = {name: text for name, text in os.environ.items() if name != _INTERPRETER_SWITCH}
            path = environment.get("PYTHONPATH", "").split(os.pathsep)
            environment["PYTHONPATH"] = os.pathsep.join(entry for entry in path if entry != _alias._STARTUP)
            self._server = Server([str(Path(__file__).with_name("_upstream_server.py"))], environment, False)
        try:
            answer = self._server.ask(request)
        except Lost:
            self.close()
            raise
        if "error" not in answer:
            return answer
        # Its compiler prints the reason for a failure, and raises only that there was one.
        error = UpstreamError(answer["error"], f"{answer['message']}\n{self._server.logged()}")
        if answer["is_fatal"]:
            self.close()
        raise error

    def describe(self) -> dict[str, str]:
        """Its GPU, as "target", and its "version"."""
        try:
            return self._ask(None)
        except (Lost, UpstreamError) as error:
            cause = str(error).strip().splitlines()[-1 if isinstance(error, Lost) else 0]
            raise ValueError(f"the subject 'triton' needs Triton, PyTorch and a GPU: {cause}") from None

    def run(self, case: Case) -> dict[str, Any]:
        """The "arrays" afterwards in order, the "assembly", and what was "printed"."""
        is_text = isinstance(case.kernel, str)
        return self._ask(
            {
                "name": None if is_text else case.kernel.__name__,
                "source": case.kernel if is_text else _source(case.kernel),
                "grid": (*case.grid, 1, 1)[:3],
                "arguments": [_plain(argument) for argument in case.arguments],
                "options": case.options,
            }
        )

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server = None
