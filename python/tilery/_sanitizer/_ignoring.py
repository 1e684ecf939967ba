"""Switching kinds of finding off: by a setting, or by a comment on a statement or on a function's header."""

from __future__ import annotations

import ast
import linecache
import re
from collections.abc import Iterable
from functools import lru_cache

from .. import _core

_KINDS = _core.finding_kinds()
_COMMENT = re.compile(r"#\s*tilery:\s*ignore(?![\w-])\s*(?:\[([^\]]*)\])?")


def kinds_named(words: Iterable[str], origin: str) -> set[str]:
    """A word is a kind, or how several begin or end: "out-of-view", "race", "overflow"."""
    named = set()
    for word in words:
        matching = {kind for kind in _KINDS if f"{kind}-".startswith(f"{word}-") or kind.endswith(f"-{word}")}
        if not matching:
            raise ValueError(f"{origin}: {word!r} is not a kind of finding. The kinds are {', '.join(_KINDS)}")
        named |= matching
    return named


def _header(node: ast.stmt) -> range:
    """The lines of a statement, without those of any statements inside it."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    body = getattr(node, "body", None)
    return range(first, (max(body[0].lineno - 1, node.lineno) if body else node.end_lineno or first) + 1)


@lru_cache(maxsize=256)
def _lines_that_cover(source: str, line: int) -> set[int]:
    try:
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    except (SyntaxError, ValueError):  # a notebook's cell, or IR text
        return {line}
    lines = {line}
    for node in statements:
        encloses = isinstance(node, ast.FunctionDef) and node.lineno <= line <= (node.end_lineno or 0)
        if encloses or line in _header(node):
            lines.update(_header(node))
    return lines


def kinds_at(file: str, line: int) -> set[str]:
    source = "".join(linecache.getlines(file))
    kinds: set[str] = set()
    for number in _lines_that_cover(source, line) if "tilery:" in source else ():
        if comment := _COMMENT.search(linecache.getline(file, number)):
            words = _KINDS if comment[1] is None else filter(None, map(str.strip, comment[1].split(",")))
            kinds |= kinds_named(words, f"{file}:{number}")
    return kinds
