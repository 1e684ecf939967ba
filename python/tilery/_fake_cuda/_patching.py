"""How the stand-ins are put in place, and how they tell a script from PyTorch's own code."""

from __future__ import annotations

from functools import wraps
from types import FrameType
from typing import Any


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_torch(frame: FrameType) -> bool:
    return module_of(frame).partition(".")[0] in ("torch", "functorch")


def patch(owner: Any, name: str) -> Any:
    """Replaces a function or method with the decorated function, which is given the original first."""
    original = getattr(owner, name)

    def decorator(replacement: Any) -> None:
        setattr(owner, name, wraps(original)(lambda *args, **kwargs: replacement(original, *args, **kwargs)))

    return decorator
