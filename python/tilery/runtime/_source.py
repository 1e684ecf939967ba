"""Finds the text of a function, in a file or a notebook cell."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import NamedTuple


class Source(NamedTuple):
    text: str  # dedented, from `def` on
    raw_lines: list[str]  # as in the file, decorators included
    first_line: int  # of raw_lines
    def_line: int
    indentation: int


def file_lines(fn: FunctionType) -> list[str]:
    """The lines of the file that defines `fn`, as they are now; none if it cannot be read."""
    import linecache

    file = fn.__code__.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, fn.__globals__)
    if not lines and file == "<string>" and fn.__globals__.get("__name__") == "__main__" and sys.argv[0] == "-c":
        lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return lines if len(lines) >= fn.__code__.co_firstlineno else []


def extract(fn: FunctionType, lines: list[str]) -> Source:
    import inspect
    import tokenize

    first_line = fn.__code__.co_firstlineno
    raw_lines = list(inspect.getblock(lines[first_line - 1 :]))
    tokens = tokenize.generate_tokens(iter(raw_lines).__next__)
    row = next((token.start[0] for token in tokens if token.string == "def"), None)
    if row is None:
        raise ValueError(f"{fn.__code__.co_filename}:{first_line}: a @jit function must be written with `def`")
    body = raw_lines[row - 1 :]
    margin = body[0][: len(body[0]) - len(body[0].lstrip())]
    # Comments, continuation lines and the insides of strings may lie left of the margin.
    text = "".join(line.removeprefix(margin) for line in body)
    return Source(text, raw_lines, first_line, first_line + row - 1, len(margin))
