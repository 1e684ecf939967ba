"""A signature as the command line gives it: "*fp32:16, i32, i32:1, 1024"."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from typing import Any, NamedTuple

from ... import language as tl
from ...compiler._sources import ASTSource, _parameters
from . import BuildError

IS_ONE, DIVISIBLE = 1, 16


class Parameter(NamedTuple):
    """One that a caller passes at run time."""

    name: str
    type: str
    hint: int  # IS_ONE, DIVISIBLE or 0


def is_integer(type: str) -> bool:
    return type[0] in "iu"


def split(text: str) -> list[str]:
    """At the commas that are outside quotes and brackets."""
    entries, depth = [""], 0
    for piece in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (piece in ("[", "(")) - (piece in ("]", ")"))
        if piece == "," and not depth:
            entries.append("")
        else:
            entries[-1] += piece
    return [entry.strip() for entry in entries] if text.strip() else []


def read_constant(text: str) -> Any:
    """A number, a literal of Python, or a dtype such as tl.float16. Anything else raises ValueError."""
    if text.startswith("tl.") and isinstance(dtype := getattr(tl, text[3:], None), tl.dtype):
        return dtype
    for read in (int, float, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError):
            return read(text)
    raise ValueError(f"{text!r} is not a constant")


def _read_parameter(param: Any, entry: str) -> Parameter:
    type, colon, hint = (part.strip() for part in entry.partition(":"))
    if colon and hint not in (str(IS_ONE), str(DIVISIBLE)):
        raise ValueError("the hints are :1, for a value of 1, and :16, for a multiple of 16")
    if type.startswith("constexpr") or (param.is_constexpr and hint != str(IS_ONE)):
        raise ValueError("a constant needs a value, such as 128, True, 'text' or tl.float16")
    tl.str_to_ty(type)
    if colon and not is_integer(type) and not (type[0] == "*" and hint == str(DIVISIBLE)):
        raise ValueError(f"a {type} cannot have the hint :{hint}")
    return Parameter(param.name, type.replace(" ", ""), int(hint or 0))


class Signature:
    """Parameters that have defaults may be left out at its end, and are then constants."""

    def __init__(self, kernel: Any, text: str) -> None:
        self.kernel, self.entries = kernel, split(text)
        left_out = kernel.params[len(self.entries) :]
        if len(self.entries) > len(kernel.params) or not all(param.has_default for param in left_out):
            wanted = f"{kernel.__name__} has {len(kernel.params)} parameters ({', '.join(kernel.arg_names)})"
            raise BuildError(f"{wanted}, but the signature has {len(self.entries)}")
        self.constants: dict[str, Any] = {}
        self._passed: dict[int, Parameter] = {}  # by position
        for param, entry in zip(kernel.params, self.entries, strict=False):
            with suppress(ValueError):
                self.constants[param.name] = read_constant(entry)
                continue
            try:
                self._passed[param.num] = _read_parameter(param, entry)
            except ValueError as error:
                raise BuildError(f"{entry!r}, given for {param.name}: {error}") from None
        self.constants |= {param.name: tl.core._unwrap_if_constexpr(param.default) for param in left_out}

    @property
    def parameters(self) -> list[Parameter]:
        """A descriptor is followed by its extents and strides."""
        passed = self._passed.values()
        return [Parameter(*leaf, whole.hint) for whole in passed for leaf in _parameters(whole.name, whole.type)]

    @property
    def suffix(self) -> str:
        """Triton's: each position, then c if its value is 1, or d if it is divisible."""
        letters = {at: {IS_ONE: "c", DIVISIBLE: "d"}.get(passed.hint, "") for at, passed in self._passed.items()}
        return "".join(f"{at}{letters.get(at, '')}" for at in range(len(self.entries)))

    def source(self) -> ASTSource:
        passed = self._passed
        constants = self.constants | {name: 1 for name, _, hint in passed.values() if hint == IS_ONE}
        types = {name: type for name, type, _ in passed.values()} | dict.fromkeys(constants, "constexpr")
        divisible = [(at,) for at in passed if passed[at].hint == DIVISIBLE]
        return ASTSource(self.kernel, types, constants, dict.fromkeys(divisible, [["tt.divisibility", DIVISIBLE]]))
