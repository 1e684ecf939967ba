"""Functions that the compiler reads: their source, their scope, and a key that changes when they do."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from types import MethodType
from typing import TYPE_CHECKING, Any

from . import _source

if TYPE_CHECKING:
    import ast
    import inspect

    from ._dependencies import Watch

_PLAIN = frozenset({int, float, bool, str, type(None)})


class CaptureScope(dict[str, Any]):
    """A function's globals, overlaid with the contents of its closure's cells."""

    def __init__(self, module: dict[str, Any], cells: dict[str, Any]) -> None:
        super().__init__(module)
        self.module = module
        self.cells = cells
        for name, cell in cells.items():
            try:
                self[name] = cell.cell_contents
            except ValueError:  # not bound yet
                self.pop(name, None)


class JITCallable:
    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn: Any = fn
        self._definition: Any = fn
        while hasattr(self._definition, "__wrapped__"):
            self._definition = self._definition.__wrapped__
        if not hasattr(self._definition, "__code__"):
            raise TypeError(f"expected a function written in Python, not {fn!r}")
        self.__doc__ = fn.__doc__
        self.__name__ = fn.__name__
        self.__qualname__ = fn.__qualname__
        self.__module__ = fn.__module__
        self.__globals__ = self._definition.__globals__
        self.hash: str | None = None
        self._callees: list[Watch] = []  # how `hash` found the functions that it covers
        self._edited_src: str | None = None
        # The file may be edited or gone by the first launch, so its lines are taken now, bar Tilery's own.
        self._is_library = str(self.__globals__.get("__name__")).startswith(("tilery.language.", "tilery.tools."))
        self._is_library |= self.__globals__.get("__name__") == "tilery"
        self._lines = None if self._is_library else _source.file_lines(self._definition)

    @cached_property
    def signature(self) -> inspect.Signature:
        import inspect

        return inspect.signature(self.fn)

    @cached_property
    def _source(self) -> _source.Source:
        return _source.extract(self._definition, self._lines or _source.file_lines(self._definition))

    @cached_property  # code that rewrites a kernel assigns this and the next
    def raw_src(self) -> list[str]:
        return self._source.raw_lines

    @cached_property
    def starting_line_number(self) -> int:
        return self._definition.__code__.co_firstlineno

    @property
    def _origin(self) -> tuple[str, int, int]:
        return self._definition.__code__.co_filename, self._source.def_line, self._source.indentation

    @property
    def src(self) -> str:
        """The text that is compiled: dedented, from `def` on. `_unsafe_update_src` replaces it."""
        return self._source.text if self._edited_src is None else self._edited_src

    def _unsafe_update_src(self, new_src: str) -> None:
        self._edited_src = new_src
        self.hash = None

    def parse(self) -> ast.Module:
        import ast

        if self._edited_src is None and self.src is self._source.text:
            with suppress(IndexError):  # each caller gets a tree of its own
                return self._source.unused_trees.pop()
        return ast.parse(self.src)

    def _cells(self) -> dict[str, Any]:
        return dict(zip(self._definition.__code__.co_freevars, self._definition.__closure__ or (), strict=True))

    def get_capture_scope(self) -> dict[str, Any]:
        return CaptureScope(self.__globals__, cells) if (cells := self._cells()) else self.__globals__

    @property
    def cache_key(self) -> str:
        """A digest of this function, those that it calls and the constants that they name."""
        from . import _dependencies

        if self.hash is None or not all(watch.holds() for watch in self._callees):
            self.hash, self._callees = _dependencies.survey(self)
        return self.hash

    @property
    def type(self) -> Any:
        from ..language import constexpr_type

        return constexpr_type(self)


class ConstexprFunction(JITCallable):
    """A Python function that kernels may call while they compile. It stays callable from Python."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        if _semantic is None and not kwargs and _PLAIN.issuperset(map(type, args)):
            return self.fn(*args)
        from ..language.core import _unwrap_if_constexpr as unwrap
        from ..language.core import constexpr

        result = self.fn(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()})
        return result if _semantic is None else constexpr(result)


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Lets kernels call `fn` on constants. It runs as Python while they compile, and its result is a constant."""
    return ConstexprFunction(fn)
