"""Tilery: the Triton language, with a fast CPU interpreter and a GPU compiler.

PYTEST_DONT_REWRITE: the alias imports it before pytest starts, which would otherwise warn.
"""

import operator as _operator

# The runtime comes first: the language's library is written with its @jit.
from . import runtime  # isort: skip
from . import _core, backends, compiler, errors, knobs, language, testing, tools
from ._alias import alias_triton
from ._settings import settings
from ._trace import trace
from .compiler import CompilationError, compile
from .errors import TritonError
from .language._ops import op
from .language.core import _aggregate as aggregate
from .language.core import must_use_result
from .runtime import (
    Config,
    InterpreterError,
    JITFunction,
    KernelInterface,
    MockTensor,
    OutOfResources,
    TensorWrapper,
    autotune,
    heuristics,
    reinterpret,
)
from .runtime._allocation import set_allocator, set_profile_allocator
from .runtime._async_compile import AsyncCompileMode, FutureKernel
from .runtime.jit import constexpr_function, jit

__version__: str = _core.version

__all__ = [
    "AsyncCompileMode",
    "CompilationError",
    "Config",
    "FutureKernel",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "aggregate",
    "alias_triton",
    "autotune",
    "backends",
    "cdiv",
    "compile",
    "compiler",
    "constexpr_function",
    "errors",
    "heuristics",
    "jit",
    "knobs",
    "language",
    "must_use_result",
    "next_power_of_2",
    "op",
    "reinterpret",
    "runtime",
    "set_allocator",
    "set_profile_allocator",
    "settings",
    "testing",
    "tools",
    "trace",
]


@constexpr_function
def cdiv(x: int, y: int) -> int:
    """x / y, rounded up."""
    return (x + y - 1) // y


@constexpr_function
def next_power_of_2(n: int) -> int:
    """The least power of two that is at least n; 0 if n is not positive."""
    return 1 << (_operator.index(n) - 1).bit_length() if n > 0 else 0
