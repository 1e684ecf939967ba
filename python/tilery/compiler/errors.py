"""Errors in a kernel's source, and how they show it."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..errors import TritonError

__all__ = ["CompilationError", "CompileTimeAssertionFailure", "UnsupportedLanguageConstruct"]

_CONTEXT_LINES = 3
_MAX_CALLS_SHOWN = 8


class _Place(NamedTuple):
    """A node in a function's source, which starts on `first_line` of `file`."""

    src: str | None
    node: Any
    file: str | None = None
    first_line: int = 1
    function: str | None = None

    def show(self, context: int) -> str:
        from .._diagnostics import _blank

        if not hasattr(self.node, "lineno"):
            return self.src or ""
        row, column = self.node.lineno, self.node.col_offset
        heading = f"at {row}:{column}:"
        if self.file:
            heading = f"{self.file}:{self.first_line + row - 1}: in {self.function}, {heading}"
        lines = (self.src or "").split("\n")[:row][-context:]
        if not any(lines):
            return heading
        before = lines[-1].encode()[:column].decode(errors="ignore")
        return "\n".join([heading, *lines, "".join(map(_blank, before)) + "^"])


class CompilationError(TritonError):
    """A kernel breaks a rule of the language.

    The message shows each call that led to the fault, outermost first, then the line at fault and
    `error_message`. `src` and `node` are those of the outermost function.
    """

    def __init__(self, src: str | None, node: Any, error_message: str | None = None) -> None:
        super().__init__(src, node, error_message)
        self.src = src
        self.node = node
        self.error_message = error_message
        self._places = [_Place(src, node)]

    @property
    def message(self) -> str:
        *calls, fault = self._places
        parts = [place.show(1) for place in calls[:_MAX_CALLS_SHOWN]]
        if len(calls) > _MAX_CALLS_SHOWN:
            parts.append(f"... and {len(calls) - _MAX_CALLS_SHOWN} more calls ...")
        return "\n".join(filter(None, [*parts, fault.show(_CONTEXT_LINES), self.error_message]))

    def __str__(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """A `static_assert` failed."""


class UnsupportedLanguageConstruct(CompilationError):
    """A kernel uses a part of Python that the language lacks."""


class _Fault(ValueError):
    """An error that has no place yet. Its first line states the fault, and the others say what to change."""

    reported_as: type[CompilationError] = CompilationError


class _FailedAssertion(_Fault):
    reported_as = CompileTimeAssertionFailure


_CONSTRUCTS = {
    "Break": ("`break`", "Loop with `while`, on a flag that the body sets."),
    "Continue": ("`continue`", "Put the rest of the body under an `if`."),
    "Raise": ("`raise`", "Use tl.static_assert or tl.device_assert."),
    "Try": ("`try`", "Test for the condition with `if` or hasattr."),
    "Lambda": ("`lambda`", "Define a @jit function outside the kernel."),
    "FunctionDef": ("a nested `def`", "Define a @jit function outside the kernel."),
    "Dict": ("a dict", "Use a namedtuple, or a @constexpr_function."),
    "Set": ("a set", "Use a tuple, or a @constexpr_function."),
    "GeneratorExp": ("a generator", "Use a list comprehension."),
    "In": ("`in`", "Join comparisons with `or`."),
    "NotIn": ("`not in`", "Join comparisons with `and`."),
    "MatMult": ("`@`", "Use tl.dot."),
    "Import": ("`import`", "Import at the top of the file."),
    "ImportFrom": ("`import`", "Import at the top of the file."),
}


class _Unsupported(_Fault):
    reported_as = UnsupportedLanguageConstruct

    @classmethod
    def for_node(cls, node: Any) -> _Unsupported:
        kind = type(node).__name__
        construct, advice = _CONSTRUCTS.get(kind, (f"Python's {kind} syntax", "Do this on the host instead."))
        return cls(f"{construct} is not supported in a kernel\n{advice}")
