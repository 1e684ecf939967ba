"""Triton's name for a kernel that runs on the interpreter."""

from typing import Any

from .. import _settings
from .errors import InterpreterError
from .jit import JITFunction

__all__ = ["InterpretedFunction", "InterpreterError"]


class InterpretedFunction(JITFunction[Any]):
    """A JITFunction that copies device tensors to the host and back whatever the settings. @jit never makes one."""

    def run(self, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        with _settings.override(interpret=True, simulate=False):
            return super().run(*args, grid=grid, warmup=warmup, **kwargs)
