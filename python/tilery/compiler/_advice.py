"""What to change, for the errors that Python itself raises while a kernel compiles. Each piece starts a new line."""

from __future__ import annotations

import inspect
from types import ModuleType
from typing import Any

from .. import language

_CASTS = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
_CASTS |= {"int": "int32", "long": "int64", "bool": "int1"}

# Names from PyTorch, NumPy and earlier versions of Triton.
_SPELT_OTHERWISE = {
    **{name: f"Cast with .to(tl.{dtype})." for name, dtype in _CASTS.items()},
    "astype": "Cast with .to().",
    "size": "Use .shape or .numel.",
    "mean": "Divide tl.sum by the count.",
    "matmul": "Use tl.dot.",
    "transpose": "Use tl.trans.",
    "ones": "Use tl.full.",
    "relu": "Use tl.maximum(x, 0).",
    "any": "Use tl.max on the mask.",
    "all": "Use tl.min on the mask.",
    "libdevice": "Use `from triton.language.extra import libdevice`.",
}


def suggestion(name: str, candidates: Any) -> str:
    import difflib

    matches = difflib.get_close_matches(name, [known for known in candidates if isinstance(known, str)], n=1)
    return f"\nDid you mean {matches[0]}?" if matches else ""


def _where_to_find(name: str) -> str:
    from ..language.extra import libdevice

    if name in _SPELT_OTHERWISE:
        return f"\n{_SPELT_OTHERWISE[name]}"
    if callable(getattr(language, name, None)):
        return f"\nUse tl.{name}."
    if hasattr(libdevice, name):
        return f"\nUse libdevice.{name}, after `from triton.language.extra import libdevice`."
    return ""


def on_attribute(owner: Any, name: str) -> str:
    in_language = isinstance(owner, ModuleType) and owner.__name__.startswith(language.__name__)
    found = _where_to_find(name) if in_language or isinstance(owner, language.tensor) else ""
    return found or suggestion(name, dir(owner))


def on_arguments(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> str:
    """Empty if the arguments do fit the builtin's parameters."""
    signature = inspect.signature(callee)
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        names = [name for name in signature.parameters if not name.startswith("_")]
        return f"\nIts parameters are {', '.join(names)}." if names else ""
    return ""


def on_host_function(name: str, tensor: Any) -> str:
    return (
        f"{name} is Python's, and runs while the kernel compiles, so it cannot take a run-time value of type {tensor}"
        + (_where_to_find(name) or "\nPass it constants, or write it as a @jit function.")
    )
