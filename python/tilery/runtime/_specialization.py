"""One specialization of a function: read from a launch's key, named for the cache, and stored for `preload`."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from ..backends.compiler import BaseBackend
from ..language import constexpr, dtype
from ._arguments import HINT, constant_text
from ._callable import JITCallable

if TYPE_CHECKING:
    from .jit import JITFunction

FORMAT_VERSION = 1

Path = tuple[int, ...]


def _like(model: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return type(model)(*items) if hasattr(model, "_fields") else tuple(items)


def read_spec(spec: Any, value: Any, path: Path, constants: dict[Path, Any], attrs: dict[Path, Any]) -> Any:
    """The type of an argument with this spec. Its constants and its hints are entered under its path."""
    if isinstance(spec, str):
        if spec.endswith(HINT):
            is_descriptor = spec.startswith("tensordesc")
            attrs[path] = [["tly.row_divisibility", 16]] if is_descriptor else BaseBackend.parse_attr("D")
        return spec.removesuffix(HINT)
    if isinstance(value, tuple):
        members = enumerate(zip(spec[1:], value, strict=True))
        return _like(value, [read_spec(part, item, (*path, i), constants, attrs) for i, (part, item) in members])
    constants[path] = value if isinstance(spec, tuple) else spec
    return "constexpr"


def full_name(definition: Any) -> str:
    return f"{definition.__module__}.{definition.__qualname__}"


def _encode(value: Any) -> Any:
    if type(value) in (int, float, str, bool, type(None)):
        return value
    if isinstance(value, constexpr):
        return {"constexpr": _encode(value.value)}
    if type(value) is dtype:
        return {"dtype": value.name}
    if isinstance(value, JITCallable):
        return {"named": [value.__module__, value.__qualname__]}
    if isinstance(value, list):
        return [_encode(item) for item in value]
    if isinstance(value, tuple):
        cls = [type(value).__module__, type(value).__qualname__] if hasattr(value, "_fields") else None
        return {"tuple": [_encode(item) for item in value], "class": cls}
    return {"opaque": repr(value)}


def _find(module: str, qualname: str) -> Any:
    """Only modules that are already loaded are searched: stored data must not be able to run code."""
    try:
        return reduce(getattr, qualname.split("."), sys.modules[module])
    except (KeyError, AttributeError):
        raise RuntimeError(f"the specialization needs {module}.{qualname}, which is not loaded") from None


def _decode(data: Any) -> Any:
    match data:
        case {"constexpr": value}:
            return constexpr(_decode(value))
        case {"dtype": name}:
            return dtype(name)
        case {"named": [module, qualname]} if isinstance(found := _find(module, qualname), JITCallable):
            return found
        case {"tuple": items, "class": None}:
            return tuple(map(_decode, items))
        case {"tuple": items, "class": [module, qualname]} if issubclass(cls := _find(module, qualname), tuple):
            return cls(*map(_decode, items))
        case dict():
            raise RuntimeError(f"the specialization holds a constant that cannot be rebuilt: {data}")
        case list():
            return [_decode(item) for item in data]
    return data


def was_for_gpu(text: str) -> bool:
    """Whether stored data came from a launch on a GPU. `Specialization.loads` reports any damage."""
    try:
        return json.loads(text)["on_gpu"] is True
    except (KeyError, TypeError, ValueError):
        return False


class Specialization(NamedTuple):
    signature: dict[str, Any]
    constants: dict[Path, Any]
    attrs: dict[Path, Any]
    options: Any

    @classmethod
    def from_key(cls, fn: JITFunction, specs: Sequence[Any], values: Sequence[Any], options: Any) -> Specialization:
        result = cls({}, {}, {}, options)
        for param, spec, value in zip(fn.params, specs, values, strict=False):
            if param.is_constexpr:
                result.signature[param.name], result.constants[param.num,] = "constexpr", value
            else:
                result.signature[param.name] = read_spec(spec, value, (param.num,), result.constants, result.attrs)
        return result

    def key(self, fn: JITFunction, backend: BaseBackend) -> str:
        types = constant_text(tuple(self.signature.values()))
        constants = {path: constant_text(value) for path, value in self.constants.items()}
        return f"{types} {constants} {list(self.attrs)} {self.options.hash()} {backend.hash()} {fn.cache_key}"

    def dumps(self, fn: JITFunction, key: str, on_gpu: bool) -> str:
        return json.dumps(
            {
                "version": FORMAT_VERSION,
                "name": full_name(fn),
                "key": key,
                "on_gpu": on_gpu,
                "signature": {name: _encode(type) for name, type in self.signature.items()},
                "constants": [[path, _encode(value)] for path, value in self.constants.items()],
                "attrs": list(self.attrs.items()),
                "options": {name: _encode(value) for name, value in vars(self.options).items()},
            }
        )

    @classmethod
    def loads(cls, text: str, fn: JITFunction, backend: BaseBackend) -> Specialization:
        try:
            data = json.loads(text)
            if data.get("version") != FORMAT_VERSION:
                raise ValueError(f"its version is {data.get('version')}, and Tilery reads {FORMAT_VERSION}")
            if data["name"] != full_name(fn):
                raise RuntimeError(f"Specialization data is for {data['name']}, not for {full_name(fn)}")
            return cls(
                {name: _decode(type) for name, type in data["signature"].items()},
                {tuple(path): _decode(value) for path, value in data["constants"]},
                {tuple(path): hints for path, hints in data["attrs"]},
                backend.parse_options({name: _decode(value) for name, value in data["options"].items()}),
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"this is not specialization data from a jit_cache_hook: {error}") from None
