"""Compile-time values, and the tuples that hold them beside run-time ones."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_MAX_TUPLE_ITEMS = 4096
_MAX_TUPLE_DEPTH = 32


class base_value:
    """A value of the language."""

    __slots__ = ()


class composite(base_value):
    """A value made of other values. The compiler takes it apart to carry it through calls, branches and loops."""

    def _parts(self) -> Sequence[Any]:
        raise NotImplementedError

    def _with_parts(self, parts: Sequence[Any]) -> composite:
        raise NotImplementedError

    def _layout(self) -> Any:
        """What, besides the parts, makes up the type. Hashable."""
        return type(self)

    def _named_parts(self, name: str) -> dict[str, Any]:
        """The parts that a debugger shows, given the variable's name."""
        raise NotImplementedError


class base_type:
    """The type of a value of the language."""


class const:
    """Annotates a pointer parameter that the kernel may not store through."""


class constexpr_type(base_type):
    """The type of one constant."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, constexpr_type) and bool(self.value == other.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"constexpr_type[{self.value}]"


class constexpr(base_value):
    """A value that is known while compiling. As an annotation, it asks for one."""

    __slots__ = ("value",)
    value: Any

    def __init__(self, value: Any) -> None:
        self.value = value.value if isinstance(value, constexpr) else value

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __getitem__(self, index: Any) -> Any:
        return self.value[_unwrap_if_constexpr(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)

    def logical_and(self, other: Any) -> constexpr:
        return constexpr(self.value and _unwrap_if_constexpr(other))

    def logical_or(self, other: Any) -> constexpr:
        return constexpr(self.value or _unwrap_if_constexpr(other))


def _on_values(apply: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        values = [operand.value if isinstance(operand, constexpr) else operand for operand in operands]
        result = apply(*(reversed(values) if reflected else values))
        return result if isinstance(result, base_value) else constexpr(result)

    return method


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(constexpr, f"__{_name}__", _on_values(getattr(operator, f"__{_name}__")))
    setattr(constexpr, f"__r{_name}__", _on_values(getattr(operator, f"__{_name}__"), reflected=True))
for _name in "eq ne lt le gt ge neg pos invert abs".split():
    setattr(constexpr, f"__{_name}__", _on_values(getattr(operator, f"__{_name}__")))

CONSTEXPR_0 = constexpr(0)


class tuple_type(base_type):
    """The types of a tuple's items, and their names if it was a namedtuple."""

    def __init__(self, types: Iterable[Any], fields: Sequence[str] | None = None) -> None:
        self.types = list(types)
        self.fields = list(fields or [""] * len(self.types))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.types)

    def __getitem__(self, index: int) -> Any:
        return self.types[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple_type) and (self.types, self.fields) == (other.types, other.fields)

    def __hash__(self) -> int:
        return hash((*self.types, *self.fields))

    def __repr__(self) -> str:
        items = (f"{field}:{type}" if field else str(type) for field, type in zip(self.fields, self.types, strict=True))
        return f"[{', '.join(items)}]"


def _check_size(items: int, depth: int) -> None:
    if items > _MAX_TUPLE_ITEMS or depth > _MAX_TUPLE_DEPTH:
        raise ValueError(f"a tuple has at most {_MAX_TUPLE_ITEMS} items in all, nested at most {_MAX_TUPLE_DEPTH} deep")


class tuple(composite):
    """What a tuple, a list or a namedtuple is inside a kernel. It is immutable, and its length is a constant."""

    _fields: builtins.tuple[str, ...] = ()

    def __init__(self, args: Iterable[Any], type: Any = None) -> None:
        self._items = list(args)
        inner = [item for item in self._items if isinstance(item, tuple)]
        self._size: int = len(self._items) + sum(item._size for item in inner)
        self._depth: int = 1 + max((item._depth for item in inner), default=0)
        _check_size(self._size, self._depth)
        if isinstance(type, tuple_type) and any(type.fields):
            self._fields = builtins.tuple(type.fields)

    @classmethod
    def _of(cls, items: Iterable[Any], fields: Sequence[str] | None) -> tuple:
        result = cls(items)
        result._fields = builtins.tuple(fields or ())
        return result

    def _parts(self) -> Sequence[Any]:
        return self._items

    def _with_parts(self, parts: Sequence[Any]) -> tuple:
        return tuple._of(parts, self._fields)

    def _layout(self) -> Any:
        return tuple, self._fields

    def _named_parts(self, name: str) -> dict[str, Any]:
        suffixes = [f".{field}" for field in self._fields] or [f"[{i}]" for i in range(len(self))]
        return {name + suffix: item for suffix, item in zip(suffixes, self._items, strict=True)}

    # A namedtuple's fields come first, so one may be called `values` or `type`.
    def __getattr__(self, name: str) -> Any:
        if name in self._fields:
            return self._items[self._fields.index(name)]
        if name == "values":
            return self._items
        if name == "type":
            types = (item.type if isinstance(item, base_value) else constexpr_type(item) for item in self)  # type: ignore[attr-defined]
            return tuple_type(types, self._fields)
        raise AttributeError(f"the tuple has no field {name!r}")

    def __getitem__(self, idx: Any) -> Any:
        if not isinstance(idx, slice) and not -len(self) <= operator.index(idx) < len(self):
            advice = (
                "" if self._items else "\nThe shape of a scalar or a pointer is (): pass an array's sizes as arguments."
            )
            raise IndexError(f"index {operator.index(idx)} is out of range for a tuple of {len(self)} items{advice}")
        item = self._items[idx]
        return tuple(item) if isinstance(idx, slice) else item

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __add__(self, other: Iterable[Any]) -> tuple:
        return tuple([*self, *other])

    def __radd__(self, other: Iterable[Any]) -> tuple:
        return tuple([*other, *self])

    def __mul__(self, count: Any) -> tuple:
        _check_size(self._size * operator.index(count), self._depth)
        return tuple(self._items * operator.index(count))

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        other = other.value if isinstance(other, constexpr) else other
        if not isinstance(other, tuple | builtins.tuple | list) or len(other) != len(self):
            return False
        return all(_are_equal(left, right) for left, right in zip(self, other, strict=True))

    def __hash__(self) -> int:
        return hash(builtins.tuple(self._items))

    def __repr__(self) -> str:
        return f"({', '.join(map(str, _unwrap_if_constexpr(self._items)))})"


def _are_equal(left: Any, right: Any) -> bool:
    equal = left is right or known_constant(left == right)
    if isinstance(equal, base_value):
        raise TypeError("tuples of run-time values cannot be compared: compare their items one by one")
    return bool(equal)


def _unwrap_if_constexpr(o: Any) -> Any:
    """`o` without its constexpr wrappers, those in tuples and lists included."""
    if isinstance(o, constexpr):
        o = o.value
    if isinstance(o, tuple):
        return o._with_parts([_unwrap_if_constexpr(item) for item in o])
    if type(o) in (list, builtins.tuple):
        return type(o)(map(_unwrap_if_constexpr, o))
    return o


def known_constant(value: Any) -> Any:
    """Unwraps a value, and gives the number behind a tensor that a jit function has returned for one."""
    value = _unwrap_if_constexpr(value)
    constant = getattr(value, "_constant", None) if isinstance(value, base_value) else None
    return value if constant is None else constant
