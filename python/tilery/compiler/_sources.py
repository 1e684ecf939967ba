"""What can be compiled: a function with the types of its arguments, or a file of TTIR or PTX."""

from __future__ import annotations

import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from .. import _core
from ..runtime.cache import _digest

Path = tuple[int, ...]
Parameter = tuple[str, str]  # of the IR: what the user calls it, and its type


def descriptor_rank(type: str) -> int:
    return type.count(",") + 1 if type.startswith("tensordesc") else 0


def _parameters(label: str, type: Any) -> Iterator[Parameter]:
    if isinstance(type, tuple):
        for index, member in enumerate(type):
            yield from _parameters(f"{label}[{index}]", member)
    elif type != "constexpr":
        yield label, type
        for field, field_type in (("shape", "i32"), ("strides", "i64")):
            yield from ((f"{label}.{field}[{axis}]", field_type) for axis in range(descriptor_rank(type)))


def _leaves(label: str, type: Any, value: Any) -> Iterator[Any]:
    if isinstance(type, tuple):
        if not isinstance(value, tuple) or len(value) != len(type):
            raise TypeError(f"argument {label!r} must be a tuple of {len(type)}, not {value!r}")
        for index, member in enumerate(type):
            yield from _leaves(f"{label}[{index}]", member, value[index])
    elif descriptor_rank(type):
        if not hasattr(value, "block_shape"):
            raise TypeError(f"argument {label!r} must be a {type}, not {value.__class__.__name__}")
        yield from (value, *value.shape, *value.strides)
    elif type != "constexpr":
        yield value


class ASTSource:
    """A @jit function, specialized.

    signature: the type of each parameter by name, such as "*fp32", "i32", "constexpr" or a tuple of those.
    constexprs: the constants, by name or by path: the parameter's position, then positions within tuples.
    attrs: hints by path, such as {(0,): [["tt.divisibility", 16]]}.
    """

    ext = "ttir"

    def __init__(
        self,
        fn: Any,
        signature: dict[str, Any],
        constexprs: dict[Any, Any] | None = None,
        attrs: dict[Path, Any] | None = None,
    ) -> None:
        if not hasattr(fn, "params"):
            raise TypeError(f"ASTSource takes a @jit function, not {fn!r}")
        if not all(isinstance(name, str) for name in signature):
            raise TypeError("the keys of a signature must be strings: the names of the parameters")
        self.fn = fn
        self.name = fn.__name__
        self.signature = signature
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}
        self.attrs = attrs or {}
        self._used_globals: list[Any] = []
        self._plans: dict[int, tuple[list[int], list[tuple[int, int]]] | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_used_globals": []}

    def _path(self, key: str | Path) -> Path:
        if isinstance(key, str) and key in self.fn.arg_names:
            return (self.fn.arg_names.index(key),)
        if isinstance(key, tuple) and key and key[0] in range(len(self.fn.arg_names)):
            return key
        raise ValueError(f"{key!r} is neither a parameter of {self.name} nor a path to one, such as (0,)")

    def _type_at(self, path: Path, type: Any) -> Any:
        if path in self.constants:
            return "constexpr"
        if isinstance(type, tuple | list):
            members = [self._type_at((*path, index), member) for index, member in enumerate(type)]
            return type.__class__(*members) if hasattr(type, "_fields") else tuple(members)
        name = self.fn.arg_names[path[0]]
        if type is None:
            raise ValueError(f"the signature of {self.name} gives no type for {name!r}")
        if type == "constexpr":
            raise ValueError(f"the parameter {name!r} of {self.name} is a constant, but constexprs gives no value")
        if not isinstance(type, str):
            raise TypeError(f"the type of {name!r} must be text such as '*fp32', not {type!r}")
        return type

    def _complete(self) -> None:
        """Types every parameter, in order, and lets defaults stand for the constants that were left out."""
        for name in self.signature:
            self._path(name)
        for param in self.fn.params:
            if param.has_default and self.signature.get(param.name, "constexpr") == "constexpr":
                self.constants.setdefault((param.num,), param.default)
        self._types = {p.name: self._type_at((p.num,), self.signature.get(p.name)) for p in self.fn.params}

    def hash(self) -> str:
        from ..runtime._arguments import constant_text

        constants = sorted((path, constant_text(value)) for path, value in self.constants.items())
        return _digest(self.fn.cache_key, sorted(self.signature.items()), constants, sorted(self.attrs.items()))

    def parse_options(self) -> dict[str, Any]:
        return {}

    def _make_ir(self, target: Any, options: Any) -> Any:
        from ..runtime._dependencies import UsedGlobal
        from ._frontend import build_ir

        self._complete()
        module, used_globals = build_ir(self.fn, self._types, self.constants, self.attrs, target, options)
        self._used_globals = [UsedGlobal(*used) for used in used_globals]
        return module

    def _kernel_name(self) -> str:
        constants = {self.fn.arg_names[path[0]]: value for path, value in self.constants.items() if len(path) == 1}
        return self.fn.repr(SimpleNamespace(signature=self.signature, constants=constants))

    def _parameters(self) -> list[Parameter]:
        return [parameter for name, type in self._types.items() for parameter in _parameters(name, type)]

    def _bind(self, args: tuple[Any, ...]) -> dict[str, Any]:
        """Libraries pass all the arguments, or leave out the tl.constexpr ones, or leave out every constant."""
        declared = [param.name for param in self.fn.params if not param.is_constexpr]
        runtime = [name for name, type in self._types.items() if type != "constexpr"]
        for names in (self.fn.arg_names, declared, runtime):
            if len(names) == len(args):
                return dict(zip(names, args, strict=True))
        raise TypeError(f"{self.name} takes the arguments {self.fn.arg_names}, constants optional; {len(args)} given")

    def _leaves(self, named: dict[str, Any]) -> list[Any]:
        for param in self.fn.params:
            fixed, given = self.constants.get((param.num,)), named.get(param.name)
            if type(fixed) is type(given) is int and fixed != given and not param.is_constexpr:
                raise ValueError(f"{self.name} was compiled for {param.name}={fixed}, and cannot run with {given}")
        return [leaf for name, type in self._types.items() for leaf in _leaves(name, type, named.get(name))]

    def _plan(self, count: int) -> tuple[list[int], list[tuple[int, int]]] | None:
        """Which of `count` arguments are run-time values, and which were specialized. None if any is compound."""
        positions = self._bind(tuple(range(count)))
        if any(isinstance(type, tuple) or descriptor_rank(type) for type in self._types.values()):
            return None
        fixed = {p.name: self.constants.get((p.num,)) for p in self.fn.params if not p.is_constexpr}
        checks = [(positions[name], value) for name, value in fixed.items() if type(value) is int and name in positions]
        return [positions[name] for name, type in self._types.items() if type != "constexpr"], checks

    def _values(self, args: tuple[Any, ...]) -> list[Any]:
        """One for each parameter of the IR."""
        if len(args) not in self._plans:
            self._plans[len(args)] = self._plan(len(args))
        plan = self._plans[len(args)]
        if plan is None or (plan[1] and any(type(args[i]) is int and args[i] != value for i, value in plan[1])):
            return self._leaves(self._bind(args))
        return [args[position] for position in plan[0]]


def declared_parameters(module: _core.Module) -> list[Parameter]:
    # Its integers have no sign, so either reading of their bits is accepted.
    return [(name or f"arg{index}", "") for index, (name, _) in enumerate(module.signature()[1])]


def read_ir(path: str) -> tuple[str, Any]:
    """The text of a file of TTIR, and its module."""
    import linecache

    extension = os.path.splitext(path)[1]
    if extension in (".ttgir", ".llir", ".ptx", ".amdgcn", ".cubin", ".hsaco"):
        from .errors import CompilationError

        problem = f"{path} holds {extension[1:].upper()}, which is already lowered for a GPU; this must be TTIR (.ttir)"
        raise CompilationError(None, None, problem)
    with open(path, "rb") as file:
        text = file.read()
    linecache.checkcache(path)
    return text.decode(errors="replace"), _core.read_module(text, path)


class IRSource:
    """A file of TTIR, or of PTX. `context` and `backend` are accepted for Triton's sake, and not used."""

    ext = "ttir"

    def __init__(self, path: str | os.PathLike[str], context: Any = None, backend: Any = None) -> None:
        self.path = os.fspath(path)
        if self.path.endswith(".ptx"):
            self._read_ptx()
            return
        self.src, self.module = read_ir(self.path)
        name, declared = self.module.signature()
        self.name = "@" + name
        self.signature = dict(enumerate(type for _, type in declared))

    def _read_ptx(self) -> None:
        from ..backends.nvidia._ptx import Entry

        with open(self.path, errors="replace") as file:
            self.ext, self.src = "ptx", file.read()
        self._ptx = Entry(self.src, self.path)
        self.name, self.module = self._ptx.name, self._ptx.stand_in()
        self.signature = dict(enumerate(self._ptx.types))

    def hash(self) -> str:
        return _digest(self.src)

    def parse_options(self) -> dict[str, Any]:
        return {}

    def _make_ir(self, target: Any, options: Any) -> Any:
        return self.module

    def _kernel_name(self) -> str:
        return self.name.removeprefix("@")

    def _parameters(self) -> list[Parameter]:
        return declared_parameters(self.module)

    def _bind(self, args: tuple[Any, ...]) -> dict[str, Any]:
        return {f"arg{index}": value for index, value in enumerate(args)}

    def _leaves(self, named: dict[str, Any]) -> list[Any]:
        expanded = ((v, *v.shape, *v.strides) if hasattr(v, "block_shape") else (v,) for v in named.values())
        return [leaf for leaves in expanded for leaf in leaves]

    def _values(self, args: tuple[Any, ...]) -> list[Any]:
        values = self._leaves(self._bind(args))
        return self._ptx.complete(values) if self.ext == "ptx" else values
