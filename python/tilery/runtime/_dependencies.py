"""What a kernel was compiled from, so that a launch can tell when that has changed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ..language import constexpr, dtype
from ..language._ops import Op
from ._arguments import constant_text
from ._callable import CaptureScope, JITCallable

_MISSING = object()


class Watch(NamedTuple):
    """An entry of a dict, or an attribute, and the object that was there."""

    holder: Any
    name: str
    value: Any

    def now(self) -> Any:
        try:
            return self.holder[self.name] if isinstance(self.holder, dict) else getattr(self.holder, self.name)
        except (KeyError, AttributeError, ValueError):
            return _MISSING

    def holds(self) -> bool:
        return self.now() is self.value

    def renewed(self) -> Watch:
        return self._replace(value=self.now())


def _inner_names(code: CodeType) -> set[str]:
    return {name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)}


def _names(code: CodeType) -> set[str]:
    return {*code.co_names, *code.co_freevars, *_inner_names(code)}


def _mentions(fn: JITCallable) -> Iterator[tuple[str, Watch]]:
    """What each name in the function could mean, in its scope or as a member of a module or an aggregate.

    That is more than it uses, which can only cost a compilation. It is far quicker than walking the syntax.
    """
    found = _names(fn._definition.__code__) if fn._edited_src is None else _inner_names(compile(fn.src, "", "exec"))
    names, cells = sorted(found), fn._cells()
    watches = [
        (name, Watch(cells[name], "cell_contents", None) if name in cells else Watch(fn.__globals__, name, None))
        for name in names
    ]
    opened = set()
    for name, place in watches:
        value = place.now()
        if value is _MISSING:
            continue
        yield name, place._replace(value=value)
        if id(value) in opened:
            continue
        opened.add(id(value))
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] != "tilery":
            watches += [(member, Watch(vars(value), member, None)) for member in names if member in vars(value)]
        elif isinstance(value, type) and getattr(value, "__triton_aggregate__", False):
            watches += [(member, Watch(value, member, None)) for member in dir(value)]


def _functions_in(value: Any) -> Iterator[JITCallable | Op]:
    if isinstance(value, JITCallable):
        yield value
    elif isinstance(value, Op):
        yield value
        yield from _functions_in(value._body)
    elif isinstance(value, constexpr):
        yield from _functions_in(value.value)
    elif type(value) is tuple:
        for item in value:
            yield from _functions_in(item)


def survey(root: JITCallable) -> tuple[str, list[Watch]]:
    """A digest of the functions that `root` can reach, and watches that hold for as long as those stay the same."""
    facts: list[Any] = []
    watches: list[Watch] = []
    functions: list[JITCallable | Op] = [root]
    seen = {id(root)}
    for fn in functions:
        if isinstance(fn, Op):
            facts.append(fn._symbol)
            continue
        facts.append((fn.__qualname__, fn.starting_line_number, getattr(fn, "noinline", None)))
        if fn._is_library and fn._edited_src is None:
            continue
        facts.append(fn.src if fn._lines or fn._edited_src else fn._definition.__code__.co_code)
        watches.append(Watch(vars(fn), "_edited_src", fn._edited_src))
        defaults = [("", Watch(None, "", value)) for value in fn._definition.__defaults__ or ()]
        for name, watch in [*_mentions(fn), *defaults]:
            callees = list(_functions_in(watch.value))
            if callees and watch.holder is not None:
                watches.append(watch)
            if not callees and isinstance(watch.value, constexpr | dtype | int | float | str):
                facts.append((name, constant_text(watch.value)))
            for callee in callees:
                facts.append((name, callee.__qualname__))
                if id(callee) not in seen:
                    seen.add(id(callee))
                    functions.append(callee)
    return hashlib.sha256(repr(facts).encode()).hexdigest(), watches


class UsedGlobal:
    """A global or a closure variable whose value has been compiled into a kernel."""

    def __init__(self, namespace: dict[str, Any], name: str, value: Any) -> None:
        self.name = name
        self.namespace = namespace.module if isinstance(namespace, CaptureScope) else namespace
        cell = namespace.cells.get(name) if isinstance(namespace, CaptureScope) else None
        self.watch = Watch(self.namespace, name, value) if cell is None else Watch(cell, "cell_contents", value)
        self._text = constant_text(value)
        self._shown = repr(value)

    def watches(self) -> list[Watch]:
        value = self.watch.value
        return [self.watch, Watch(value, "value", value.value)] if isinstance(value, constexpr) else [self.watch]

    def check(self, kernel_name: str) -> None:
        """Raises unless it still has that value, if perhaps in another object."""
        now = self.watch.now()
        if now is _MISSING or constant_text(now) != self._text:
            raise RuntimeError(
                f"{kernel_name}: the global variable {self.name} has changed since we compiled this kernel, from "
                f"{self._shown} to {'nothing' if now is _MISSING else repr(now)}. Pass a value that changes as a "
                "tl.constexpr argument"
            )
        self.watch = self.watch.renewed()
