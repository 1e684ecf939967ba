"""Reads a grid, which is up to three integer expressions of C, and writes them again.

What is written computes in 64 bits, cannot divide by zero, and holds none of the user's text.
"""

from __future__ import annotations

import re
from collections import deque

from . import BuildError

_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / // %"]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
# What launcher.c.j2 defines.
_GUARDED = {"/": "grid_quotient", "//": "grid_quotient", "%": "grid_remainder", "cdiv": "grid_cdiv"}
_CHOICES = {"min": "grid_min", "max": "grid_max"}
_TOKEN = re.compile(r"\w+(?:\.\w+\[\d\])?|\|\||&&|[=!<>]=|<<|>>|//|\S")


def literal(value: int) -> str:
    if abs(value) >> 63:
        raise BuildError(f"{value} is too large for a grid")
    return f"INT64_C({value})" if value >= 0 else f"(-INT64_C({-value}))"


def _call(name: str, left: str, right: str) -> str:
    return f"{_GUARDED[name]}({left}, {right}, &defined)" if name in _GUARDED else f"{_CHOICES[name]}({left}, {right})"


class _Reader:
    def __init__(self, text: str, names: dict[str, str]) -> None:
        self._text, self._names, self._tokens = text, names, deque([*_TOKEN.findall(text), ""])

    def _refuse(self, wanted: str) -> BuildError:
        found = repr(self._tokens[0]) if self._tokens[0] else "its end"
        return BuildError(f"in the grid {self._text!r}, expected {wanted}, but found {found}")

    def accept(self, token: str) -> bool:
        if found := self._tokens[0] == token:
            self._tokens.popleft()
        return found

    def expression_before(self, closing: str) -> str:
        value = self.expression()
        self.expect(closing)
        return value

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self._refuse(repr(token) if token else "an operator or a comma")

    def expression(self) -> str:
        value = self._binary(0)
        return f"({value} ? {self.expression_before(':')} : {self.expression()})" if self.accept("?") else value

    def _binary(self, least: int) -> str:
        left = self._operand()
        while (level := _PRECEDENCE.get(self._tokens[0], -1)) >= least:
            operator, right = self._tokens.popleft(), self._binary(level + 1)
            left = _call(operator, left, right) if operator in _GUARDED else f"(int64_t)({left} {operator} {right})"
        return left

    def _operand(self) -> str:
        token = self._tokens[0]
        if token in ("cdiv", *_CHOICES) and self._tokens[1] == "(":
            self.expect(token)
            self.expect("(")
            return _call(token, self.expression_before(","), self.expression_before(")"))
        if token in self._names:
            return self._names[self._tokens.popleft()]
        if number := re.fullmatch(r"(0|[1-9][0-9]{0,30}|0[xX][0-9a-fA-F]{1,30})[uUlL]{0,3}", token):
            self.expect(token)
            return literal(int(number[1], 0))
        if token in ("+", "-", "!", "~"):
            return f"(int64_t)({self._tokens.popleft()}{self._operand()})"
        if self.accept("("):
            return self.expression_before(")")
        raise self._refuse(f"a whole number or an integer parameter ({', '.join(self._names) or 'there is none'})")


def translate(text: str, names: dict[str, str]) -> list[str]:
    """The three extents. `names` has the C for each name that they may use."""
    reader = _Reader(text, names)
    try:
        extents = [reader.expression()]
        while reader.accept(","):
            extents.append(reader.expression())
    except RecursionError:
        raise BuildError("the grid's expressions nest too deeply") from None
    reader.expect("")
    if len(extents) > 3:
        raise BuildError(f"a grid has at most three extents, but {text!r} has {len(extents)}")
    return extents + ["1"] * (3 - len(extents))
