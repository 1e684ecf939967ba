"""The text of a kernel's function: which statement a line is in, and which expression an op computes."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import tokenize
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_OPERATORS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("addi", "addf"), (ast.Add,)),
    **dict.fromkeys(("subi", "subf"), (ast.Sub, ast.USub)),
    **dict.fromkeys(("muli", "mulf"), (ast.Mult,)),
    **dict.fromkeys(("divsi", "divui"), (ast.FloorDiv,)),
    **dict.fromkeys(("remsi", "remui", "remf"), (ast.Mod,)),
    **dict.fromkeys(("shrsi", "shrui"), (ast.RShift,)),
    **dict.fromkeys(("cmpi", "cmpf"), (ast.Compare,)),
    "addptr": (ast.Add, ast.Sub),
    "divf": (ast.Div,),
    "negf": (ast.USub,),
    "andi": (ast.BitAnd, ast.And),
    "ori": (ast.BitOr, ast.Or),
    "xori": (ast.BitXor, ast.Invert),
    "shli": (ast.LShift,),
}
_CASTS = frozenset("extsi extui trunci extf truncf fp_to_fp sitofp uitofp fptosi fptoui bitcast".split())
# These repeat a value or spell one out, and would only crowd a step.
_UNINFORMATIVE = frozenset("constant poison splat broadcast expand_dims if for while".split())


class Statement(NamedTuple):
    """Its lines, less those of any body."""

    first: int
    last: int
    is_heading: bool = False


def _definition(lines: Sequence[str], name: str, line: int) -> tuple[int, list[str], ast.AST] | None:
    """The first line, the lines and the tree of the function around a line. The tree has the file's line numbers."""
    heading = re.compile(rf"\s*def\s+{re.escape(name)}\b")
    first = next((row for row in range(min(line, len(lines)), 0, -1) if heading.match(lines[row - 1])), None)
    if first is None:
        return None
    try:
        block = list(inspect.getblock(lines[first - 1 :]))
        opening = "if True:\n" if block[0][0].isspace() else "\n"
        return first, block, ast.increment_lineno(ast.parse(opening + "".join(block)), first - 2)
    except (SyntaxError, ValueError, tokenize.TokenError):  # the file has changed
        return None


def _last_own_line(statement: ast.stmt) -> int:
    if not hasattr(statement, "body"):
        return statement.end_lineno or statement.lineno
    heading = (child for child in ast.iter_child_nodes(statement) if not isinstance(child, ast.stmt))
    return max([statement.lineno, *(getattr(part, "end_lineno", 0) for child in heading for part in ast.walk(child))])


def _callee(node: ast.expr) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


class Function:
    """With no Python to go by, it is the lines that its ops name, each a statement."""

    def __init__(self, file: str, name: str, used: Sequence[int]) -> None:
        self.file, self.name = file, name
        self._statements: dict[int, Statement] = {}
        self._expressions: defaultdict[tuple[int, int], list[ast.expr]] = defaultdict(list)
        lines = linecache.getlines(file)
        found = _definition(lines, name, max(used))
        self.is_python = bool(found and found[0] <= min(used) and max(used) < found[0] + len(found[1]))
        if found and self.is_python:
            self.first, block, tree = found
            self._index(tree)
        else:
            self.first = min(used)
            block = [lines[row - 1] if 0 < row <= len(lines) else "" for row in range(self.first, max(used) + 1)]
        margin = block[0][: len(block[0]) - len(block[0].lstrip(" \t"))]
        self.lines = [line.removeprefix(margin).rstrip() for line in block]

    def _index(self, tree: ast.AST) -> None:
        for node in ast.walk(tree):  # outer nodes come first
            if isinstance(node, ast.stmt):
                last = _last_own_line(node)
                statement = Statement(node.lineno, last, hasattr(node, "body"))
                self._statements.update(dict.fromkeys(range(node.lineno, last + 1), statement))
            elif isinstance(node, ast.expr):
                self._expressions[node.lineno, node.col_offset].insert(0, node)

    def statement(self, line: int) -> Statement:
        return self._statements.get(line) or Statement(line, line)

    def candidates(self, line: int, column: int, op: str, library_function: str | None) -> list[ast.expr]:
        """The expressions that start there and could be what an op computes, in the order of evaluation."""
        nodes, kind = self._expressions.get((line, column), []), op.rpartition(".")[2]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        if library_function:
            return [node for node in calls if _callee(node) == library_function] or list(calls[:1])
        if kind in _OPERATORS:
            return [node for node in nodes if isinstance(getattr(node, "op", node), _OPERATORS[kind])]
        if kind in _UNINFORMATIVE:
            return []
        if kind == "trans" and (transposes := [node for node in nodes if getattr(node, "attr", None) == "T"]):
            return transposes
        return [node for node in calls if (_callee(node) in ("to", "cast")) == (kind in _CASTS)]
