"""Builds a kernel's IR. The walker in C does the work, and calls back here for what only Python can answer:
sources, signatures, globals, and callables that are not jit functions."""

from __future__ import annotations

import ast
import builtins
import importlib
import inspect
import warnings
from types import MethodType, ModuleType
from typing import Any, NamedTuple

from .. import _core
from ..backends.compiler import _name_of
from ..language import _builtin, core
from ..language._constants import base_value, constexpr, known_constant
from ..language._types import str_to_ty, tensor_descriptor_type
from ..runtime.jit import ConstexprFunction, JITFunction
from . import _advice
from .errors import CompilationError, _Fault, _Place, _Unsupported

Path = tuple[int, ...]

_BUILTINS: dict[str, Any] = {
    **{name: getattr(builtins, name) for name in ("len", "list", "float", "int", "isinstance", "getattr", "hasattr")},
    "range": core.range,
    "print": core._python_print,
    "breakpoint": builtins.breakpoint,
    "min": core.builtin_min,
    "max": core.builtin_max,
}
_ADVICE_ON_BUILTINS = {"abs": "Use tl.abs.", "bool": "Compare with `!= 0`.", "sum": "Use tl.sum."}
_DEBUGGERS = {"pdb", "ipdb", "pudb", "debugpy", "IPython"}  # what a kernel may import
_ABSENT = object()


def _is_library(fn: Any) -> bool:
    return str(getattr(fn, "__module__", "")).startswith("tilery.")


def _is_namedtuple(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")


def _opens_debugger(value: Any) -> bool:
    return inspect.isroutine(value) and getattr(value, "__name__", None) in ("breakpoint", "set_trace")


def _is_code(value: Any) -> bool:
    """Whether a global is a part of the program, and not data."""
    return (
        isinstance(value, ModuleType | JITFunction | ConstexprFunction)
        or _is_namedtuple(value)
        or getattr(value, "__triton_builtin__", False) is True
        or (callable(value) and not isinstance(value, constexpr) and _is_library(value))
        or _opens_debugger(value)
    )


def _as_value(value: Any) -> Any:
    """What Python code has handed to a kernel, in the language's terms."""
    if isinstance(value, tuple):
        return core.tuple._of([_as_value(item) for item in value], getattr(value, "_fields", None))
    return value if isinstance(value, base_value) else constexpr(value)


class _Function:
    """What the walker needs of a jit function, worked out once for each compilation."""

    def __init__(self, fn: Any) -> None:
        self.fn = fn
        self.definition = fn.parse().body[0]
        self.scope = fn.get_capture_scope()
        self.globals: dict[str, Any] = {}


class Recipe(NamedTuple):
    """How a module was made, so that the debugger can make its own copy."""

    inputs: tuple[Any, ...]  # of _Compiler
    reads: list[tuple[Any, str, dict[str, Any]]]  # each of the user's functions, its source, and the globals it read
    prints: bool
    stops: bool


class _Compiler(_core.Walker):
    """One compilation. The language's builtins receive it as `_semantic`."""

    _is_repeat = False  # the user has seen what compiling this prints
    _prints = _stops = False

    def __init__(self, fn: Any, signature: Any, constants: Any, attrs: Any, target: Any, options: Any) -> None:
        self.target = target
        self.options = options
        self._kernel = fn
        self._signature = signature
        self._constants = constants
        self._attrs = attrs
        self._functions: dict[int, _Function] = {}
        self._symbols = 0
        self._used_globals: list[tuple[dict[str, Any], str, Any]] = []

    @property
    def builder(self) -> _Compiler:
        """Callbacks written for Triton read `_semantic.builder.options`."""
        return self

    def _build(self, marks_lines: bool = False) -> Any:
        target, options = self.target, self.options
        name = _name_of(target)
        token = _builtin.current_compiler.set(self)
        try:
            return self._compile(self._kernel, name, options.debug, options.sanitize_overflow, marks_lines)
        finally:
            _builtin.current_compiler.reset(token)

    def _parameter(self, spelling: Any, path: Path) -> Any:
        if path in self._constants:
            return constexpr(self._constants[path])
        if isinstance(spelling, tuple | list):
            members = [self._parameter(member, (*path, i)) for i, member in enumerate(spelling)]
            return core.tuple._of(members, getattr(spelling, "_fields", None))
        if spelling is None or spelling == "constexpr":
            return constexpr(None)
        type = str_to_ty(spelling)
        hints = dict(self._attrs.get(path, ()))
        if not isinstance(type, tensor_descriptor_type):
            return self.placeholder(type, (), hints.get("tt.divisibility", 0))
        block = type.block_type
        extents, strides = (
            [self.placeholder(ty, (), 0) for ty in part] for part in (type.shape_type, type.strides_type)
        )
        extents[-1] = self.placeholder(extents[-1].type, (), hints.get("tly.row_divisibility", 0))
        return core.tensor_descriptor(self.placeholder(block, block.shape, 0), extents, strides)

    def _kernel_arguments(self) -> dict[str, Any]:
        fn = self._kernel
        try:
            for param in fn.params:
                if param.is_constexpr and (param.do_not_specialize or param.do_not_specialize_on_alignment):
                    raise _Fault(
                        f"{param.name} marked as constexpr and listed in do_not_specialize\n"
                        "A constexpr is always compiled in: drop the annotation, or take the name off the list."
                    )
            return {name: self._parameter(self._signature.get(name), (i,)) for i, name in enumerate(fn.arg_names)}
        except ValueError as error:
            failure = self._locate(error, fn, fn.parse().body[0])
        raise failure

    def _open_function(self, fn: Any) -> tuple[Any, ...]:
        if id(fn) not in self._functions:
            self._functions[id(fn)] = _Function(fn)
        symbol = f"{fn.__name__}.{self._symbols}" if self._symbols else fn.__name__
        self._symbols += 1
        file, line, indentation = fn._origin
        file = file.encode(errors="backslashreplace").decode()
        definition = self._functions[id(fn)].definition
        return definition, symbol, fn.__name__, file, line, indentation, bool(fn.noinline), _is_library(fn)

    def _bind_arguments(self, fn: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = fn.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise _Fault(f"{fn.__name__}(): {error}\nIts parameters are {', '.join(fn.arg_names)}.") from None
        bound.apply_defaults()
        arguments = {name: _as_value(value) for name, value in bound.arguments.items()}
        for name, value in arguments.items() if fn.noinline else ():
            if isinstance(value, core.tensor) and value.numel != 1:
                raise _Unsupported(f"{fn.__name__} is marked noinline, so it takes scalars, but {name} is {value!r}")
        return arguments

    def _assigned_names(self, loop: Any) -> frozenset[str]:
        if not hasattr(loop, "assigned_names"):
            stores = (node for node in ast.walk(loop) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
            loop.assigned_names = frozenset(node.id for node in stores)
        return loop.assigned_names

    def _read_global(self, fn: Any, name: str, why_lost: str | None) -> Any:
        function = self._functions[id(fn)]
        if name in function.globals:
            return function.globals[name]
        value = function.scope.get(name, _ABSENT)
        if value is _ABSENT and name in _BUILTINS:
            return _BUILTINS[name]
        is_constant = value is None or isinstance(value, base_value | core.base_type | core.PropagateNan)
        if not is_constant and not _is_code(value) and (value is _ABSENT or name not in _BUILTINS):
            self._check_global(function, name, value, why_lost)
        if not _is_code(value):
            self._used_globals.append((function.scope, name, value))
        function.globals[name] = value
        return value

    def _check_global(self, function: _Function, name: str, value: Any, why_lost: str | None) -> None:
        from .. import knobs

        if value is not _ABSENT and knobs.compilation.allow_non_constexpr_globals:
            return
        if why_lost:
            raise _Fault(f"{name} is not defined here: {why_lost}\nGive it a value before that.")
        if value is _ABSENT and hasattr(builtins, name):
            advice = _ADVICE_ON_BUILTINS.get(name, "Call it from a @constexpr_function.")
            raise _Fault(f"{name} is not defined: kernels lack this builtin of Python\n{advice}")
        if value is _ABSENT:
            names = {node.id for node in ast.walk(function.definition) if isinstance(node, ast.Name)} - {name}
            parameters = [parameter.arg for parameter in function.definition.args.args]
            raise _Fault(f"{name} is not defined{_advice.suggestion(name, [*names, *parameters, *function.scope])}")
        advice = (
            "Decorate it with @jit, or with @constexpr_function if it runs on constants."
            if inspect.isfunction(value)
            else f"Define it as `{name} = tl.constexpr(...)`, or pass it as an argument. An annotation is not enough."
        )
        raise _Fault(f"Cannot access global variable {name} from a kernel\n{advice}")

    def _call_python(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        function = callee.__func__ if isinstance(callee, MethodType) else callee
        owner = getattr(callee, "__self__", None)
        if isinstance(function, JITFunction):
            return self.call_jit(function, [owner, *args], kwargs)
        if getattr(function, "_finds_semantic", False):
            try:
                result = callee(*args, **kwargs)
            except TypeError as error:
                if advice := _advice.on_arguments(callee, args, kwargs):
                    raise TypeError(f"{error}{advice}") from None
                raise
        elif isinstance(function, ConstexprFunction):
            result = callee(*map(known_constant, args), **{key: known_constant(arg) for key, arg in kwargs.items()})
            return result if isinstance(result, core.tensor) else constexpr(result)
        elif core.is_builtin(function) or isinstance(owner, base_value):
            result = callee(*args, **kwargs, **_builtin.hidden_arguments(callee, self))
        elif _is_namedtuple(callee) or (isinstance(callee, type) and _is_library(callee)):
            result = callee(*args, **kwargs)
        elif _opens_debugger(callee):
            result = self._stop(callee, args, kwargs)
        else:
            unwrap = core._unwrap_if_constexpr
            try:
                result = callee(*map(unwrap, args), **{key: unwrap(arg) for key, arg in kwargs.items()})
            except TypeError:
                tensors = [arg for arg in args if isinstance(arg, core.tensor)]
                if tensors and (callee in (int, float) or getattr(callee, "__module__", None) == "math"):
                    raise TypeError(_advice.on_host_function(callee.__name__, tensors[0])) from None
                raise
        return _as_value(result)

    def _print(self, call: ast.Call) -> None:
        from .._debugger import _printing

        self._prints |= _printing.compile_print(self, call, _printing.print_on_device)

    def _stop(self, hook: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        self._stops = True
        self.mark(f"{hook.__name__}()", 0, [])

    def _import(self, statement: ast.Import | ast.ImportFrom) -> dict[str, Any]:
        """The names that the statement binds."""
        names = {}
        for alias in statement.names:
            path = alias.name if isinstance(statement, ast.Import) else f"{'.' * statement.level}{statement.module}"
            package = path.partition(".")[0]
            if package not in _DEBUGGERS:
                raise _Unsupported.for_node(statement)
            module = importlib.import_module(path)
            if isinstance(statement, ast.ImportFrom):
                names[alias.asname or alias.name] = getattr(module, alias.name)
            else:
                names[alias.asname or package] = module if alias.asname else importlib.import_module(package)
        return names

    def _refuse_unused(self, callee: Any, call: Any) -> None:
        if reason := callee._must_use_result:
            note = f" {reason}" if isinstance(reason, str) else ""
            raise _Fault(f"The result of {ast.unparse(call.func)} is not being used.{note}")

    def _describe(self, value: Any) -> str:
        value = value.value if isinstance(value, constexpr) else value
        if isinstance(value, core.tuple):
            return f"({', '.join(map(self._describe, value))})"
        if isinstance(value, base_value):
            return repr(value)
        return "None" if value is None else f"the constant {value!r}"

    def _warn(self, message: str, fn: Any, node: Any) -> None:
        file, line, _ = fn._origin
        registry = fn.__globals__.setdefault("__warningregistry__", {})
        warnings.warn_explicit(message, UserWarning, file, line + node.lineno - 1, fn.__module__, registry)

    def _locate(self, error: Exception, fn: Any, node: Any) -> Exception:
        """`error` as one that points at `node`. Inside the language's own library it waits for the user's call."""
        if _is_library(fn) and fn is not self._kernel:
            return error
        file, line, _ = fn._origin
        place = _Place(fn.src, node, file, line, fn.__name__)
        cause: BaseException | None = error
        if isinstance(error, CompilationError):
            located = type(error)(fn.src, node, error.error_message)
            located._places = [place, *error._places]
            cause = error.__cause__ if len(error._places) > 1 else error
        else:
            is_plain = isinstance(error, _Fault | ValueError | TypeError) and str(error)
            message = str(error) if is_plain else f"{type(error).__name__}: {error}"
            if isinstance(error, AttributeError) and error.name:
                message += _advice.on_attribute(error.obj, error.name)
            located = getattr(error, "reported_as", CompilationError)(fn.src, node, message)
            located._places = [place]
            if isinstance(error, _Fault):
                cause = ValueError(message.partition("\n")[0]) if type(error) is _Fault else None
        located.__cause__ = cause
        return located

    def _reject(self, message: str, file: str | None, line: int) -> None:
        raise CompilationError(None, None, f"{file}:{line}: {message}" if file else message)


def build_ir(
    fn: Any, signature: dict[str, Any], constants: dict[Path, Any], attrs: dict[Path, Any], target: Any, options: Any
) -> tuple[Any, list[tuple[dict[str, Any], str, Any]]]:
    """The kernel's module, and the (namespace, name, value) of each global constant that went into it.

    `constants` and `attrs` are keyed by paths: a parameter's position, then positions within tuples.
    """
    inputs = fn, signature, constants, attrs, target, options
    compiler = _Compiler(*inputs)
    module = compiler._build()
    reads = [(used.fn, used.fn.src, used.globals) for used in compiler._functions.values() if not _is_library(used.fn)]
    module.debuggee = Recipe(inputs, reads, compiler._prints, compiler._stops)
    return module, compiler._used_globals


def call_jit(fn: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Compiles a call that Python code makes while a kernel is being compiled, or runs one at a debugger's prompt."""
    compiler = _builtin.current_compiler.get()
    if compiler is not None:
        return compiler.call_jit(fn, args, kwargs)
    refusal = RuntimeError(
        f"Cannot call the @jit function {fn.__name__} outside of a kernel. "
        f"To launch it, give it a grid: {fn.__name__}[grid](...)"
    )
    return _builtin.call_at_prompt(fn, args, kwargs, refusal)
