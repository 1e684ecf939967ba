"""Triton's name for a kernel that runs on the interpreter."""

from typing import Any

from .errors import InterpreterError
from .jit import JITFunction

__all__ = ["InterpretedFunction", "InterpreterError"]


class InterpretedFunction(JITFunction[Any]):
    """A JITFunction that copies device tensors to the host and back whatever the settings. @jit never makes one."""

    _always_interprets = True
