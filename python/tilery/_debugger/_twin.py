"""A kernel's twin: the same source compiled once more, with a mark wherever a debugger can stop or a program prints.
Each mark is a site, which says what its operands mean. IR without a source gets its sites from its locations."""

from __future__ import annotations

import ast
import linecache
import re
import warnings
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from .. import _core, _settings
from ..compiler._frontend import Recipe, _Compiler, _Function
from ..errors import TritonError
from ..language import _types, core
from . import _attached, _printing, post_mortem_probes
from ._attached import Breakpoints, real_path
from ._frames import Function
from ._values import Leaf, to_template

_MAX_ITEMS = 1024  # of a tuple that is put together from the names in IR


class Kind(Enum):
    LINE = auto()
    SAME_LINE = auto()  # a further statement on a line: it only brings the variables up to date
    RETURN = auto()
    PRINT = auto()
    BREAK = auto()
    RESULT = auto()  # of an evaluation at the prompt


class Site(NamedTuple):
    kind: Kind
    function: Function
    lines: range  # of the statement, less any body. Empty where a function runs off its end
    variables: dict[str, Any]  # templates
    value: Any = None  # the template of what is returned, printed, or given to the breakpoint's hook
    code: Any = None  # that prints, or the hook

    @property
    def line(self) -> int:
        return self.lines[0] if self.lines else max(self.function.lines)


@dataclass(eq=False)
class Twin:
    sites: list[Any] = field(default_factory=lambda: [None])  # no site has the number 0
    has_frames: bool = True  # or else it has sites only where it prints
    target: Any = None
    options: Any = None
    kernel: Any = None

    def add(self, site: Site) -> int:
        site.function.lines.update(site.lines or [site.function.first_line])
        self.sites.append(site)
        return len(self.sites) - 1

    def load(self, module: Any, name: str, labels: tuple[str, ...], is_signed: bytes) -> Twin:
        _core.hold_marked_values(module)
        module.debuggee = self
        self.kernel = _core.Kernel(module, name, labels, is_signed)
        return self

    @cached_property
    def _triggers(self) -> dict[Any, list[int]]:
        """The sites that a breakpoint needs, by its (file, line) or its function's name."""
        triggers: dict[Any, list[int]] = {}
        entries: dict[Function, range] = {}
        for number, site in enumerate(self.sites[1:], 1):
            if site.kind is not Kind.LINE:
                continue
            function, file = site.function, real_path(site.function.file)
            keys: list[Any] = [(file, line) for line in site.lines]
            if entries.setdefault(function, site.lines) == site.lines:
                keys += [function.name, (file, function.first_line)]
            for key in keys:
                triggers.setdefault(key, []).append(number)
        return triggers

    def sites_for(self, breakpoints: Breakpoints) -> list[int]:
        return [site for key in (*breakpoints.lines, *breakpoints.functions) for site in self._triggers.get(key, ())]


class _SourceChanged(TritonError):
    pass


def _own_lines(statement: Any) -> range:
    last = statement.body[0].lineno - 1 if hasattr(statement, "body") else statement.end_lineno
    return range(statement.lineno, max(last, statement.lineno) + 1)


class _MarkingCompiler(_Compiler):
    _is_repeat = True

    def __init__(self, recipe: Recipe, twin: Twin) -> None:
        super().__init__(*recipe.inputs)
        self._twin = twin
        self._shown: dict[int, Function] = {}
        self._line_starts: dict[int, dict[int, int]] = {}
        for fn, source, known_globals in recipe.reads:
            if fn.src != source:
                raise _SourceChanged(f"the source of {fn.__name__} has been replaced")
            self._functions[id(fn)] = _Function(fn)
            self._functions[id(fn)].globals.update(known_globals)

    def _warn(self, message: str, fn: Any, node: Any) -> None:
        pass

    def _function(self, fn: Any) -> Function:
        if id(fn) not in self._shown:
            file, line, _ = fn._origin
            scope = self._functions[id(fn)].scope
            closure = {name: core._unwrap_if_constexpr(scope[name]) for name in fn._cells() if name in scope}
            self._shown[id(fn)] = Function(fn.__name__, file, line, fn.__globals__, fn.arg_names, closure)
        return self._shown[id(fn)]

    def _starts_line(self, fn: Any, statement: Any) -> bool:
        if id(fn) not in self._line_starts:
            starts = self._line_starts[id(fn)] = {}
            for top in self._functions[id(fn)].definition.body:
                for node in ast.walk(top):
                    if isinstance(node, ast.stmt):
                        starts[node.lineno] = min(node.col_offset, starts.get(node.lineno, node.col_offset))
        return self._line_starts[id(fn)][statement.lineno] == statement.col_offset

    def _add_site(self, kind: Kind, rows: range, value: Any = None, code: Any = None) -> None:
        fn, _, variables = self.scope()
        function = self._function(fn)
        leaves: list[Any] = []
        templates = {
            name: to_template(variable, leaves)
            for name, variable in (variables.items() if self._twin.has_frames else ())
            if not (isinstance(variable, core.tensor) and variable._is_spent)
        }
        lines = range(function.first_line - 1 + rows.start, function.first_line - 1 + rows.stop)
        value = [to_template(item, leaves) for item in value] if isinstance(value, list) else to_template(value, leaves)
        self.mark("", self._twin.add(Site(kind, function, lines, templates, value, code)), leaves)

    def _mark_line(self, statement: Any) -> None:
        fn = self.scope()[0]
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not is_text:
            self._add_site(Kind.LINE if self._starts_line(fn, statement) else Kind.SAME_LINE, _own_lines(statement))

    def _mark_return(self, node: Any, result: Any) -> None:
        self._add_site(Kind.RETURN, _own_lines(node) if isinstance(node, ast.Return) else range(0), result)

    def _print(self, call: ast.Call) -> None:
        _printing.compile_print(self, call, _MarkingCompiler._mark_print)

    def _mark_print(self, call: ast.Call) -> None:
        function = self._function(self.scope()[0])
        code, values = _printing.python_code(call, function.file, function.first_line, function.name)
        self._add_site(Kind.PRINT, range(call.lineno, call.lineno + 1), values, code)

    def _stop(self, hook: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
        row = self.scope()[1].lineno
        arguments = [core.tuple(args), core.tuple._of(kwargs.values(), list(kwargs))]
        self._add_site(Kind.BREAK, range(row, row + 1), arguments, hook)


def _group(leaves: dict[tuple[str, ...], Leaf]) -> Any:
    """The parts of a variable, such as `pair[0]` and `window.base`, as a tuple. They come by what follows its name."""
    if list(leaves) == [()]:
        return leaves[()]
    members: dict[str, dict[tuple[str, ...], Leaf]] = {}
    for path, leaf in leaves.items():
        members.setdefault(path[0] if path else "base", {})[path[1:]] = leaf
    if not all(map(str.isdecimal, members)):
        return core.tuple._of(map(_group, members.values()), list(members))
    count = min(max(map(int, members)) + 1, _MAX_ITEMS)
    return core.tuple(_group(members[str(i)]) if str(i) in members else ... for i in range(count))


class _LineMarker:
    """Describes the sites that _core.mark_lines finds."""

    def __init__(self, twin: Twin, kernel_name: str) -> None:
        self._twin = twin
        self._kernel_name = kernel_name
        self._functions: dict[tuple[str, str, int], Function] = {}

    def _function(self, file: str, name: str, line: int) -> Function:
        import numpy

        from .. import language

        heading = re.compile(rf"\s*def\s+{re.escape(name)}\b")
        source = linecache.getlines(file)
        first = next((row for row in range(min(line, len(source)), 0, -1) if heading.match(source[row - 1])), 1)
        scope = {"__name__": "kernel", "tl": language, "np": numpy}
        return self._functions.setdefault((file, name, first), Function(name, file, first, scope))

    def __call__(self, kind: str, file: str | None, name: str | None, line: int, variables: list[Any]) -> int:
        if not file or not line or re.search(r"/(tilery|triton)/language/", file):
            return 0
        parts: dict[str, dict[tuple[str, ...], Leaf]] = {}
        for index, (label, spec, shape) in enumerate(variables):
            variable, *path = re.findall(r"[^.\[\]]+", label) or [label]
            parts.setdefault(variable, {})[tuple(path)] = Leaf(index, _types.from_spec(*spec), shape)
        templates = {variable: _group(leaves) for variable, leaves in parts.items()}
        function = self._function(file, name or self._kernel_name, line)
        lines = range(0) if kind == "RETURN" else range(line, line + 1)
        value = [core.tuple(()), core.tuple(())] if kind == "BREAK" else None
        return self._twin.add(Site(Kind[kind], function, lines, templates, value, breakpoint))


class _Debuggee:
    """What the debugger keeps with a module."""

    def __init__(self, kernel: Any) -> None:
        self._recipe: Recipe | None = kernel.module.debuggee
        self._twins: dict[bool, Twin] = {}
        if self._recipe:
            self.prints, self.stops = self._recipe.prints, self._recipe.stops
        else:
            self.prints, self.stops = False, _core.has_breakpoint(kernel.module)

    def _make(self, kernel: Any, has_frames: bool) -> Twin:
        parameters = kernel.name, kernel.labels, kernel.is_signed
        if recipe := self._recipe:
            twin = Twin(has_frames=has_frames, target=recipe.inputs[-2], options=recipe.inputs[-1])
            try:
                return twin.load(_MarkingCompiler(recipe, twin)._build(marks_lines=has_frames), *parameters)
            except TritonError as error:
                reason = str(getattr(error, "error_message", error)).partition("\n")[0]
                problem = f"{kernel.name} is shown from its IR, without its constants or Python's print: {reason}"
                warnings.warn(problem, RuntimeWarning, stacklevel=1)
        twin = Twin(has_frames=has_frames)
        add_site = _LineMarker(twin, kernel.name) if has_frames else lambda *_: 0
        return twin.load(_core.mark_lines(kernel.module, add_site), *parameters)

    def twin(self, kernel: Any, has_frames: bool) -> Twin:
        if has_frames not in self._twins:
            self._twins[has_frames] = self._make(kernel, has_frames)
        return self._twins[has_frames]


def twin_for(kernel: Any) -> Twin | None:
    """The twin that should run in the kernel's place now, if any."""
    module = kernel.module
    if isinstance(module.debuggee, Twin):
        return module.debuggee
    if not isinstance(module.debuggee, _Debuggee):
        module.debuggee = _Debuggee(kernel)
    debuggee, wishes = module.debuggee, _attached.wishes()
    if (
        debuggee.stops
        or wishes.is_stepping
        or wishes.inspects_faults
        or _settings.read("post_mortem")
        or any(probe() for probe in post_mortem_probes)
        or (any(wishes.breakpoints) and debuggee.twin(kernel, True).sites_for(wishes.breakpoints))
    ):
        return debuggee.twin(kernel, True)
    return debuggee.twin(kernel, False) if debuggee.prints or _settings.read("debug_programs") else None
