"""Ties a kernel's sites, which are its ops, to its source: where steps begin, what they show and under what name."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from .. import _core
from .._diagnostics import Frame
from ._source import Function

# The language's own functions are single steps.
_LIBRARY = re.compile(r"/(tilery|triton)/(language|tools)/")
_LOOPS = ("scf.for", "scf.while")
_STORES = ("tt.store", "tt.descriptor_store")  # what they write is their second argument
_UNSEEN = ("tly.bind", "ub.poison")  # they do nothing, so they begin a step only if they are shown
_WRITES = 2  # TLY_MARK_WRITTEN
_MAX_LABEL = 200
_MAX_GAP = 2000  # lines between the ops of one function


class Site(NamedTuple):
    """See TlySite."""

    op: str
    frames: list[Frame]  # innermost first
    variable: str | None
    element: str | None  # None if it has no value
    shape: list[int]
    kept: int
    source: int
    depth: int
    marks: int
    is_unsigned: bool
    is_combiner: bool
    is_terminator: bool


class Role(NamedTuple):
    """See TlyTraceRole."""

    statement: int
    account: int
    is_shown: bool


class Place(NamedTuple):
    """A site's frames in the user's code, and the function of the library that they call, if any."""

    frames: tuple[Frame, ...]
    library_function: str | None

    @staticmethod
    def of(site: Site) -> Place:
        inside = next((i for i, frame in enumerate(site.frames) if not _LIBRARY.search(frame[0])), 0)
        frames = tuple(frame for frame in site.frames[inside:] if not inside or not _LIBRARY.search(frame[0]))
        return Place(frames or (("<unknown>", 1, 0, None),), site.frames[inside - 1][3] if inside else None)


def _stretches(lines: Iterable[int]) -> list[list[int]]:
    stretches: list[list[int]] = []
    for line in sorted(lines):
        if not stretches or line - stretches[-1][-1] > _MAX_GAP:
            stretches.append([])
        stretches[-1].append(line)
    return stretches


def _access_label(site: Site, call: ast.expr | None) -> str:
    if site.op in _STORES and isinstance(call, ast.Call) and len(call.args) > 1:
        call = call.args[1]
    return ast.unparse(call)[:_MAX_LABEL] if call else site.op


class Outline:
    """An account is a statement with the calls that led to it. Work is tallied by account, and shown by line."""

    def __init__(self, kernel: _core.Kernel) -> None:
        self.sites = [Site(*fields) for fields in _core.trace_sites(kernel)]
        self._places = list(map(Place.of, self.sites))
        self._functions: list[Function] = []
        self._function_at: dict[tuple[str, str | None, int], int] = {}
        self._accounts: dict[tuple[Any, ...], int] = {}
        self._read_functions(kernel.name)
        self._spans = {place: tuple(map(self._span, place.frames)) for place in set(self._places)}
        self._labels = self._find_labels()
        self.roles = self._find_roles()

    def _read_functions(self, kernel_name: str) -> None:
        used: defaultdict[tuple[str, str | None], set[int]] = defaultdict(set)
        for place in dict.fromkeys(self._places):
            for file, line, _, name in reversed(place.frames):
                used[file, name].add(line)
        for (file, name), lines in used.items():
            for stretch in _stretches(lines):
                self._function_at.update({(file, name, line): len(self._functions) for line in stretch})
                self._functions.append(Function(file, name or kernel_name, stretch))

    def _function(self, frame: Frame) -> Function:
        return self._functions[self._function_at[frame[0], frame[3], frame[1]]]

    def _span(self, frame: Frame) -> tuple[int, int, int]:
        return self._function_at[frame[0], frame[3], frame[1]], *self._function(frame).statement(frame[1])[:2]

    def _find_labels(self) -> dict[int, str]:
        """For each site that is shown, its variable, or the text of the expression that it computes.

        An op names only where its expression starts, and several may start there. Going backwards, each op takes the
        outermost that is left: the inner ones may have been constants, and one may have become several ops.
        """
        labels: dict[int, str] = {}
        taken: defaultdict[Any, set[ast.expr]] = defaultdict(set)  # in the latest run of each statement
        assigned = set()
        for number, site in reversed(list(enumerate(self.sites))):
            place = self._places[number]
            (_, line, column, _), function, spans = place.frames[0], self._function(place.frames[0]), self._spans[place]
            is_own = not (place.library_function or site.is_combiner)
            if is_own and (site.variable or site.marks & _WRITES):
                taken[spans].clear()
            if site.variable:
                # What a branch has assigned is assigned once more where the branches meet.
                if is_own and not (function.statement(line).is_heading and self._joins_branches(number)):
                    labels[number] = site.variable
                    assigned.add((site.source, spans))
            elif site.marks or (site.element and site.op != "tly.bind" and not site.is_combiner):
                nodes = function.candidates(line, column, site.op, place.library_function)
                node = next((node for node in reversed(nodes) if node not in taken[spans]), None)
                taken[spans].update([node] if node else [])
                if site.marks:
                    labels[number] = _access_label(site, node or next(iter(nodes), None))
                elif node and (number, spans) not in assigned:
                    labels[number] = ast.unparse(node)[:_MAX_LABEL]
                elif not function.is_python:
                    labels[number] = site.op
        return labels

    def _joins_branches(self, number: int) -> bool:
        source = self.sites[number].source
        return source >= 0 and self.sites[source].op == "scf.if" and self._places[source] == self._places[number]

    def _find_roles(self) -> list[Role]:
        roles, statement, previous, has_ended = [], -1, None, False
        for number, (site, place) in enumerate(zip(self.sites, self._places, strict=True)):
            origin = self.sites[site.source] if site.variable and site.source >= 0 else None
            leaves_loop = origin is not None and origin.op in _LOOPS and origin.depth == site.depth
            leaves_loop = leaves_loop and self._places[site.source] == place and not place.library_function
            account = self._accounts.setdefault((self._spans[place], leaves_loop), len(self._accounts))
            if site.is_combiner or site.is_terminator or (site.op in _UNSEEN and number not in self._labels):
                roles.append(Role(-1, account, number in self._labels))
                continue
            # An unrolled loop repeats a statement with nothing in between.
            if account != previous or (has_ended and not site.variable):
                statement, previous, has_ended = statement + 1, account, False
            frame = place.frames[0]
            ends = site.variable or (site.op in _STORES and not place.library_function)
            has_ended |= bool(ends) and not self._function(frame).statement(frame[1]).is_heading
            roles.append(Role(statement, account, number in self._labels))
        return roles

    def describe(self) -> dict[str, Any]:
        """For the page."""
        calls: dict[Any, int] = {}
        accounts = [
            {"frames": spans, "call": calls.setdefault((spans[0][0], spans[1:]), len(calls))}
            for spans, _ in self._accounts
        ]
        shown = {
            number: {
                "label": label,
                "isVariable": bool(site.variable),
                "marks": site.marks,
                "element": "u" + site.element[1:] if site.is_unsigned and site.element[0] == "i" else site.element,
                "shape": site.shape,
                "kept": site.kept,
                "source": site.source,
            }
            for number, label in self._labels.items()
            if (site := self.sites[number]).element
        }
        return {
            "functions": [
                {"name": f.name, "file": f.file, "first": f.first, "lines": f.lines} for f in self._functions
            ],
            "accounts": accounts,
            "accountOf": [role.account for role in self.roles],
            "sites": shown,
        }
