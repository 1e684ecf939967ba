"""Aggregates: classes whose instances a kernel can make, pass, return and carry through loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ..runtime.jit import ConstexprFunction, JITFunction
from . import _builtin
from ._constants import base_value, composite, constexpr, constexpr_type, tuple, tuple_type
from ._values import block_pointer, tensor


class aggregate_value(composite):
    """The base of every aggregate class. Its annotations are the fields."""

    __triton_builtin__ = True
    __triton_aggregate__ = True
    __iter__ = None  # or Python would iterate for ever, through a __getitem__
    _finds_semantic = True
    _fields: ClassVar[dict[str, Any]] = {}
    _initializer: ClassVar[Any] = None

    def __init__(self, *args: Any, _semantic: Any = None, _generator: Any = None, **kwargs: Any) -> None:
        cls = type(self)
        if isinstance(cls._initializer, JITFunction):
            raise TypeError(f"{cls.__name__}.__init__ cannot be a @jit function, which cannot assign to attributes")
        if isinstance(cls._initializer, ConstexprFunction):
            cls._initializer(self, *args, **kwargs)
        elif cls._initializer:
            hidden = _builtin.hidden_arguments(cls._initializer, _builtin.current_compiler.get())
            cls._initializer(self, *args, **kwargs, **hidden)
        else:
            self._fill(args, kwargs)
        for name in cls._fields:
            if not hasattr(self, name):
                raise AttributeError(f"the constructor of {cls.__name__} leaves the field {name!r} unset")
            setattr(self, name, getattr(self, name))  # a default, from the class

    def _fill(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        by_position = dict(zip(self._fields, args, strict=False))
        if len(args) > len(by_position) or by_position.keys() & kwargs.keys():
            raise TypeError(f"{type(self).__name__} takes each of these once: {', '.join(self._fields)}")
        for name, value in (by_position | kwargs).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}: declare it with an annotation")
        wanted = self._fields[name]
        if not isinstance(value, base_value):
            value = tuple(value) if wanted is tuple else constexpr(value)
        if wanted is tensor and isinstance(value, constexpr):
            value = _builtin.compiler(type(self).__name__).to_tensor(value)
        # In Triton a block pointer is a tensor.
        if isinstance(wanted, type) and not isinstance(value, (tensor, block_pointer) if wanted is tensor else wanted):
            raise TypeError(f"the field {name!r} of {type(self).__name__} is a {wanted.__name__}, but got {value!r}")
        vars(self)[name] = value

    def _parts(self) -> Sequence[Any]:
        return [getattr(self, name) for name in self._fields]

    def _with_parts(self, parts: Sequence[Any]) -> aggregate_value:
        copy = object.__new__(type(self))
        vars(copy).update(zip(self._fields, parts, strict=True))
        return copy

    def _named_parts(self, name: str) -> dict[str, Any]:
        return {f"{name}.{field}": getattr(self, field) for field in self._fields}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._fields)})"

    def __getattr__(self, name: str) -> Any:
        if name != "type" or name in self._fields:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return tuple_type([constexpr_type(type(self)), *tuple(self._parts()).type], ["", *self._fields])


def _aggregate(cls: type) -> Any:
    """Turns a class with annotated fields into a value of the language.

    Its methods may be jit functions, constexpr functions or builtins. Without an `__init__`, it takes its
    fields in order.
    """
    members: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    parents = [base for base in cls.__bases__ if issubclass(base, aggregate_value)]
    for base in reversed(cls.__mro__[:-1]):
        if base is not cls and issubclass(base, base_value):
            fields.update(getattr(base, "_fields", {}))
            continue
        fields.update(base.__annotations__)
        members.update(vars(base))
    for name in ("__dict__", "__weakref__", "__annotations__"):
        members.pop(name, None)
    if "__init__" in members:
        members["_initializer"] = members.pop("__init__")
    for name, member in members.items():
        if isinstance(member, JITFunction):
            members[name] = _builtin.jit_method(member)
    members.update(_fields=fields, __qualname__=cls.__qualname__)
    return type(cls.__name__, (*parents,) or (aggregate_value,), members)


@_builtin.builtin
def aggregate_replace(instance: Any, _semantic: Any = None, **changes: Any) -> Any:
    """A copy of an aggregate with some fields changed."""
    if not isinstance(instance, aggregate_value):
        raise TypeError(f"aggregate_replace takes an aggregate, not {instance!r}")
    copy = instance._with_parts(instance._parts())
    copy._fill((), changes)
    return copy
