"""Compiles a call of `print`. The kernel computes every part of the arguments that the language can. What is left,
such as a format or `x[0]`, is Python that runs on those values, each time that a program gets there."""

from __future__ import annotations

import ast
import builtins
import copy
from collections.abc import Callable, Iterator
from types import CodeType, MethodType
from typing import Any

import numpy as np

from ..compiler import _frontend
from ..compiler.errors import _Fault
from ..language import core
from ..language._constants import _unwrap_if_constexpr, base_value
from ..language._values import block_pointer, tensor
from ._values import BlockPointer, has_leaves, to_template

_KEYWORDS = ("sep", "end", "file", "flush")
_MAX_DEVICE_VALUES = 64
_LAZY = ast.IfExp | ast.BoolOp | ast.ListComp | ast.NamedExpr | ast.Lambda | ast.GeneratorExp  # only as a whole
_TAKE_TENSORS = (len, list, isinstance, getattr, hasattr)


def _known(value: Any, source: Any) -> Any:
    """Stands for an expression that the compiler has evaluated."""
    node: Any = ast.copy_location(ast.Constant(value), source)
    node.source = source
    return node


def _operands(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Starred | ast.keyword):
            yield child.value
        elif isinstance(child, ast.expr):
            yield child


def _value(node: Any) -> Any:
    return _unwrap_if_constexpr(node.value)


def _is_foreign(callee: Any) -> bool:
    function = callee.__func__ if isinstance(callee, MethodType) else callee
    is_method = isinstance(getattr(callee, "__self__", None), base_value)
    return not (is_method or _frontend._is_code(function) or any(function is known for known in _TAKE_TENSORS))


def _needs_python(node: ast.AST) -> bool:
    """For a node whose operands are known, and not all constants."""
    match node:
        case ast.FormattedValue() | ast.Slice() | ast.BinOp(op=ast.Pow() | ast.MatMult()):
            return True
        case ast.BinOp(left=left, right=right):
            return isinstance(_value(left), str) or isinstance(_value(right), str)
        case ast.Call(func=callee):
            return _is_foreign(_value(callee))
        case ast.Attribute(value=base, attr=name) if not hasattr(_value(base), name):
            if isinstance(_value(base), block_pointer):
                return name in BlockPointer.__dataclass_fields__
            return isinstance(_value(base), tensor) and (name == "handle" or hasattr(np.ndarray, name))
        case ast.Subscript(value=base, slice=index) if isinstance(_value(base), tensor):
            items = _value(index) if isinstance(_value(index), core.tuple) else [_value(index)]
            return not all(item is None or (isinstance(item, slice) and item == slice(None)) for item in items)
    return False


class _Folder:
    """Gives a copy of an expression, with a Constant for each part that the compiler has evaluated."""

    def __init__(self, compiler: Any) -> None:
        self._compiler = compiler
        self._fn, _, self._locals = compiler.scope()

    def _python_function(self, name: str) -> Any:
        """What the name means if it is a function that only Python can call, such as `str`."""
        compiler = self._compiler
        function = compiler._functions[id(self._fn)]
        if name in self._locals or name in compiler._assigned_names(function.definition):
            return None
        try:
            compiler._read_global(self._fn, name, None)
        except _Fault:
            found = function.scope.get(name, getattr(builtins, name, None))
            return found if callable(found) else None
        return None

    def visit(self, node: Any) -> Any:
        if not isinstance(node, ast.expr | ast.keyword):
            return node
        if isinstance(node, ast.Name) and (function := self._python_function(node.id)):
            return _known(function, node)
        if isinstance(node, _LAZY):
            return _known(self._compiler.evaluate(node), node)
        folded: Any = copy.copy(node)
        for name, part in ast.iter_fields(node):
            setattr(folded, name, list(map(self.visit, part)) if isinstance(part, list) else self.visit(part))
        operands = list(_operands(folded))
        if isinstance(node, ast.Starred | ast.keyword) or not all(isinstance(x, ast.Constant) for x in operands):
            return folded
        if any(has_leaves(x.value) for x in operands) and _needs_python(folded):  # type: ignore[attr-defined]
            return folded
        return _known(self._compiler.evaluate(folded), node)

    def arguments(self, call: ast.Call) -> list[Any]:
        """With starred ones spread out, where they are known."""
        arguments = []
        for argument in map(self.visit, call.args):
            if isinstance(argument, ast.Starred) and isinstance(argument.value, ast.Constant):
                if not isinstance(_value(argument.value), tensor):
                    arguments += [_known(item, argument.value.source) for item in _value(argument.value)]  # type: ignore[attr-defined]
                    continue
            arguments.append(argument)
        return arguments

    def keyword(self, keyword: ast.keyword) -> Any:
        """`file=sys.stderr` is looked up when the program prints, since that stream may have been replaced by then."""
        names = {node.id for node in ast.walk(keyword) if isinstance(node, ast.Name)}
        is_stream = keyword.arg == "file" and names.isdisjoint(self._locals)
        return copy.deepcopy(keyword) if is_stream else self.visit(keyword)


def compile_print(compiler: Any, call: ast.Call, emit: Callable[[Any, ast.Call], None]) -> bool:
    """Gives `emit` the call that is left for Python. False if it has device_print's keywords, and so is that."""
    folder = _Folder(compiler)
    if any(keyword.arg not in _KEYWORDS for keyword in call.keywords):
        compiler.evaluate(ast.copy_location(ast.Call(_known(core.device_print, call), call.args, call.keywords), call))
        return False
    keywords = list(map(folder.keyword, call.keywords))
    emit(compiler, ast.copy_location(ast.Call(_known(print, call), folder.arguments(call), keywords), call))
    return True


def _pieces(argument: Any) -> list[Any]:
    parts = argument.values if isinstance(argument, ast.JoinedStr) else [argument]
    return [part.value if isinstance(part, ast.FormattedValue) else part for part in parts]


def print_on_device(compiler: Any, call: ast.Call) -> None:
    """The nearest that a GPU comes: device_print of the run-time values, after the text with their names in braces."""
    arguments = list(map(_pieces, call.args))
    if not all(isinstance(piece, ast.Constant) for pieces in arguments for piece in pieces):
        compiler.mark("a print whose arguments only Python can compute", 0, [])
        return
    values = [_value(argument) if isinstance(argument, ast.Constant) else None for argument in call.args]
    numbers = values[1:] if values and isinstance(values[0], str) else values
    if values and len(numbers) <= _MAX_DEVICE_VALUES and all(isinstance(x, tensor | int | float) for x in numbers):
        core.device_print(*values)
        return
    leaves: list[tensor] = []

    def text(piece: Any) -> str:
        if not has_leaves(piece.value):
            return str(_value(piece))
        to_template(piece.value, leaves)
        return f"{{{ast.unparse(piece.source)}}}"

    prefix = " ".join("".join(map(text, pieces)) for pieces in arguments).replace("\0", "")
    printable = [leaf for leaf in leaves if not leaf._is_descriptor]
    for first in range(0, max(len(printable), 1), _MAX_DEVICE_VALUES):
        core.device_print(prefix, *printable[first : first + _MAX_DEVICE_VALUES])


def python_code(call: ast.Call, file: str, first_line: int, name: str) -> tuple[CodeType, list[Any]]:
    """The call as code that reads each known value from the list `<values>`, and that list."""
    values = []

    class Namer(ast.NodeTransformer):
        def visit_Constant(self, node: Any) -> Any:
            values.append(node.value)
            return ast.Subscript(ast.Name("<values>", ast.Load()), ast.Constant(len(values) - 1), ast.Load())

    tree = ast.Expression(Namer().visit(call))
    line = first_line + call.lineno - 1
    for node in ast.walk(tree):
        if isinstance(node, ast.expr | ast.keyword):
            vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    return compile(tree, file, "eval").replace(co_name=name, co_qualname=name), values
