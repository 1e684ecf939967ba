"""Finds the text of a function, in a file or a notebook cell."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import ast


class Source(NamedTuple):
    text: str  # dedented, from `def` on
    raw_lines: list[str]  # as in the file, decorators included
    first_line: int  # of raw_lines
    def_line: int
    indentation: int
    unused_trees: list[ast.Module]  # of the text, if finding its end has made one


def file_lines(fn: FunctionType) -> list[str]:
    """The lines of the file that defines `fn`, as they are now; none if it cannot be read."""
    import linecache

    file = fn.__code__.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, fn.__globals__)
    if not lines and file == "<string>" and fn.__globals__.get("__name__") == "__main__" and sys.argv[0] == "-c":
        lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return lines if len(lines) >= fn.__code__.co_firstlineno else []


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _holds_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _dedent(body: list[str]) -> str:
    """Comments, continuation lines and the insides of strings may lie left of the margin."""
    margin = body[0][: _indentation(body[0])]
    return "".join(line.removeprefix(margin) for line in body)


def _end_of_block(fn: FunctionType, lines: list[str], start: int) -> tuple[int, list[ast.Module]]:
    """As `inspect.getblock` finds it, but without tokenizing in Python, which took a third of a first launch."""
    import ast
    import inspect

    margin = _indentation(lines[start])
    known = max(start + 1, *(line or 0 for *_, line in fn.__code__.co_lines()))
    outside = (i for i in range(known, len(lines)) if _holds_code(lines[i]) and _indentation(lines[i]) <= margin)
    limit = next(outside, len(lines))
    try:
        tree = ast.parse(_dedent(lines[start:limit]))
        [definition] = tree.body
    except (SyntaxError, ValueError):  # that line is inside a string or a bracket, or the file has changed
        return start + len(inspect.getblock(lines[start:])), []
    end = start + (definition.end_lineno or 0)
    inside = _indentation(lines[start + definition.body[0].lineno - 1])  # type: ignore[attr-defined]
    comments = (i + 1 for i in range(end, limit) if lines[i].strip() and _indentation(lines[i]) >= inside > margin)
    return max(comments, default=end), [tree]


def extract(fn: FunctionType, lines: list[str]) -> Source:
    import tokenize

    first_line = fn.__code__.co_firstlineno
    heading = [] if fn.__code__.co_name == "<lambda>" else lines[first_line - 1 :]
    tokens = tokenize.generate_tokens(iter(heading).__next__)
    row = next((token.start[0] for token in tokens if token.string == "def"), None)
    if row is None:
        raise ValueError(f"{fn.__code__.co_filename}:{first_line}: a @jit function must be written with `def`")
    start = first_line + row - 2
    end, trees = _end_of_block(fn, lines, start)
    raw_lines = lines[first_line - 1 : end]
    return Source(_dedent(lines[start:end]), raw_lines, first_line, start + 1, _indentation(lines[start]), trees)
