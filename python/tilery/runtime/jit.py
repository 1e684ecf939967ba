"""The decorators that make kernels and compile-time functions."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from . import _source


class KernelParam:
    def __init__(self, num: int, param: Any, do_not_specialize: bool, do_not_specialize_on_alignment: bool) -> None:
        self.num = num
        self.name = param.name
        self.default = param.default
        self.has_default = param.default is not param.empty
        self.is_constexpr = "constexpr" in str(param.annotation)
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment


class JITCallable:
    def __init__(self, fn: Any) -> None:
        self.fn = fn
        self.__doc__ = fn.__doc__
        self.__name__ = fn.__name__
        self.__qualname__ = fn.__qualname__
        self.__globals__ = fn.__globals__
        self.__module__ = fn.__module__

    @cached_property
    def signature(self) -> Any:
        import inspect

        return inspect.signature(self.fn)

    @cached_property
    def _source(self) -> _source.Source:
        return _source.extract(self.fn, _source.file_lines(self.fn))

    @property
    def src(self) -> str:
        return self._source.text

    @property
    def _origin(self) -> tuple[str, int, int]:
        return self.fn.__code__.co_filename, self._source.def_line, self._source.indentation

    def _unsafe_update_src(self, new_src: str) -> None:
        self._source = self._source._replace(text=new_src)

    def parse(self) -> Any:
        import ast

        return ast.parse(self.src)

    def get_capture_scope(self) -> dict[str, Any]:
        cells = zip(self.fn.__code__.co_freevars, self.fn.__closure__ or (), strict=True)
        captured = {name: cell.cell_contents for name, cell in cells}
        return self.__globals__ | captured if captured else self.__globals__


class JITFunction(JITCallable):
    def __init__(self, fn: Any, noinline: bool | None = None, **options: Any) -> None:
        super().__init__(fn)
        self.noinline = noinline

    @cached_property
    def params(self) -> list[KernelParam]:
        return [KernelParam(i, param, False, False) for i, param in enumerate(self.signature.parameters.values())]

    @cached_property
    def arg_names(self) -> list[str]:
        return [param.name for param in self.params]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from ..compiler._frontend import call_jit

        return call_jit(self, args, kwargs)


def jit(fn: Any = None, **options: Any) -> Any:
    return JITFunction(fn, **options) if fn else lambda fn: JITFunction(fn, **options)


class ConstexprFunction(JITCallable):
    def __call__(self, *args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        from ..language.core import _unwrap_if_constexpr as unwrap

        return self.fn(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()})


def constexpr_function(fn: Any) -> ConstexprFunction:
    return ConstexprFunction(fn)
