"""Builtins: Python functions that run while a kernel compiles, and receive the compiler as `_semantic`."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from types import MethodType
from typing import Any

current_compiler: ContextVar[Any] = ContextVar("current_compiler", default=None)

_HIDDEN = ("_semantic", "_generator")


def _no_kernel(user: str) -> ValueError:
    return ValueError(f"{user} can only be used inside a kernel. Did you forget to add @triton.jit?")


def compiler(user: str) -> Any:
    """The compiler at work, which the function named `user` needs."""
    current = current_compiler.get()
    if current is None:
        raise _no_kernel(user)
    return current


def call_at_prompt(fn: Any, args: Any, kwargs: dict[str, Any], refusal: Exception) -> Any:
    """A call that is made while no kernel compiles. It runs at once if a debugger has stopped a program."""
    from .._debugger._prompt import program_for

    program = program_for([*args, *kwargs.values()])
    if program is None:
        raise refusal
    return program.evaluate(fn, args, kwargs)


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
        semantic = _semantic or current_compiler.get()
        if semantic is None:
            return call_at_prompt(call, args, kwargs, _no_kernel(fn.__name__))
        return fn(*args, **kwargs, **dict.fromkeys(hidden, semantic))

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
