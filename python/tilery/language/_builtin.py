"""Builtins: Python functions that run while a kernel compiles, and receive the compiler as `_semantic`."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from types import MethodType
from typing import Any

current_compiler: ContextVar[Any] = ContextVar("current_compiler", default=None)

_HIDDEN = ("_semantic", "_generator")


def compiler(user: str) -> Any:
    """The compiler at work, which the function named `user` needs."""
    current = current_compiler.get()
    if current is None:
        raise ValueError(f"{user} can only be used inside a kernel. Did you forget to add @triton.jit?")
    return current


def hidden_arguments(fn: Any, semantic: Any) -> dict[str, Any]:
    """Those of `_semantic` and `_generator` that `fn` takes."""
    import inspect

    parameters = inspect.signature(fn).parameters
    return {name: semantic for name in _HIDDEN if name in parameters}


def builtin(fn: Callable[..., Any]) -> Any:
    """Lets kernels call `fn`. It gets constants as `constexpr`s, and the compiler as `_semantic`."""
    code = getattr(fn, "__code__", None)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
    hidden = [name for name in _HIDDEN if name in names] or ["_semantic"]

    @wraps(fn)
    def call(*args: Any, _semantic: Any = None, _generator: Any = None, **kwargs: Any) -> Any:
        return fn(*args, **kwargs, **dict.fromkeys(hidden, _semantic or compiler(fn.__name__)))

    vars(call).update(__triton_builtin__=True, _finds_semantic=True)
    return call


def extern(fn: Callable[..., Any]) -> Any:
    """A builtin that calls into a math library."""
    return builtin(fn)


def is_builtin(fn: Any) -> bool:
    return bool(getattr(fn, "__triton_builtin__", False))


def must_use_result(x: Any, s: Any = True) -> Any:
    """Makes it an error to drop a function's result. Use it bare, or with a string that explains why."""
    if isinstance(x, str):
        return lambda fn: must_use_result(fn, x)
    x._must_use_result = s
    return x


class jit_method:
    """Binds a jit function to an instance, as Python binds a plain one."""

    def __init__(self, fn: Any) -> None:
        self.fn = fn

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self.fn if instance is None else MethodType(self.fn, instance)
