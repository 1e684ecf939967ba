"""Reads the entry point of a file of PTX: enough to launch it."""

from __future__ import annotations

import math
import re
from typing import Any

from ... import _core
from ...compiler.errors import CompilationError
from ...runtime.errors import OptionError
from .._code import Description

# PTX does not tell a pointer from a 64-bit integer, and a pointer parameter takes either.
_IR_TYPES = {
    **{f"{kind}{bits}": "!tt.ptr<i8>" if bits == 64 else f"i{bits}" for kind in "bsu" for bits in (8, 16, 32, 64)},
    **{name: name for name in ("f16", "f32", "f64")},
}
_SCRATCH_PARAMS = 2  # end every kernel that Triton or Tilery compiles


class Entry:
    def __init__(self, text: str, path: str) -> None:
        code = re.sub(r'"[^"\n]*"|//[^\n]*|/\*.*?(?:\*/|\Z)', " ", text, flags=re.DOTALL)
        entries = re.findall(r"\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?([^{;]*)", code)
        if len(entries) != 1:
            raise CompilationError(None, None, f"{path} must have one .entry, but it has {len(entries)}")
        self.name, params, directives = entries[0]
        self.types = [self._type(param, path) for param in params.split(",") if param.strip()]
        required = re.search(r"\.reqntid\s+(\d+(?:\s*,\s*\d+)*)", directives)
        self.threads = math.prod(map(int, required[1].split(","))) if required else None
        self._has_dynamic_shared = re.search(r"\.extern\s+\.shared", code) is not None

    @staticmethod
    def _type(param: str, path: str) -> str:
        types = [word for word in re.findall(r"\.(\w+)", param) if word in _IR_TYPES]
        if len(types) != 1 or "[" in param:
            problem = f"{path}: a kernel given as PTX takes only pointers and numbers, not `{' '.join(param.split())}`"
            raise CompilationError(None, None, problem)
        return types[0]

    def stand_in(self) -> _core.Module:
        """IR that has the same parameters, and does nothing."""
        params = ", ".join(f"%arg{index}: {_IR_TYPES[type]}" for index, type in enumerate(self.types))
        return _core.read_module(f"module {{ tt.func public @kernel({params}) {{ tt.return }} }}", self.name)

    def complete(self, values: list[Any]) -> list[Any]:
        """Adds null pointers for scratch memory, if just those were left out."""
        missing = self.types[len(values) :]
        is_scratch = len(missing) == _SCRATCH_PARAMS and all(_IR_TYPES[type].startswith("!tt.ptr") for type in missing)
        return values + [None] * _SCRATCH_PARAMS if is_scratch else values

    def describe(self, options: Any, shared: int | None, limit: int) -> Description:
        """PTX does not say how much dynamic shared memory it uses, so unless it is told, it gets all."""
        if shared is None:
            shared = limit if self._has_dynamic_shared else 0
        if not isinstance(shared, int) or shared < 0:
            raise OptionError(f"shared must be a number of bytes, not {shared!r}")
        return Description(self.name, self.threads or 32 * options.num_warps, options.num_ctas, 0, shared, 0, None)
