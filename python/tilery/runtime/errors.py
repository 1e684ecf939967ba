"""What a launch can raise."""

from __future__ import annotations

from typing import Any

from ..errors import TritonError


class _MessageError(TritonError):
    _prefix = ""

    def __init__(self, error_message: str | None = None) -> None:
        super().__init__(error_message)
        self.error_message = error_message

    def __str__(self) -> str:
        return self._prefix + (self.error_message or "")


class InterpreterError(_MessageError, RuntimeError):
    """A kernel failed while it ran."""


class OutOfBoundsError(InterpreterError, IndexError):
    """A kernel touched memory outside the storage that its pointer came from."""


class DeviceAssertionError(InterpreterError):
    """An assertion in a kernel failed."""


class SanitizerError(InterpreterError):
    """The sanitizer found faults in a launch. `findings` has them as its JSON report does."""

    def __init__(self, error_message: str | None = None, findings: list[dict[str, Any]] | None = None) -> None:
        super().__init__(error_message)
        self.findings = findings or []


class AutotunerError(_MessageError):
    _prefix = "Autotuner error: "


class PTXASError(_MessageError):
    _prefix = "PTXAS error: "


class OptionError(ValueError, AssertionError):
    """A launch option or a descriptor is invalid. Triton asserts these, so its users catch AssertionError."""


_REMEDIES = {
    "blocks in a cluster": "Reduce `num_ctas`.",
    "registers": "Reduce the block sizes or `num_warps`, or leave `maxnreg` unset.",
    "shared memory": "Reduce the block sizes or `num_stages`.",
    "threads": "Reduce `num_warps`.",
}


class OutOfResources(TritonError):
    """A kernel needs more of something than its target has."""

    def __init__(self, required: int, limit: int, name: str) -> None:
        super().__init__(required, limit, name)
        self.required = required
        self.limit = limit
        self.name = name

    def __str__(self) -> str:
        advice = f". {_REMEDIES[self.name]}" if self.name in _REMEDIES else ""
        return f"out of resource: {self.name}, Required: {self.required}, Hardware limit: {self.limit}{advice}"
