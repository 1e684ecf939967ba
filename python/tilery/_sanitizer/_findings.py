"""A finding is the plain data that the JSON report holds. This makes it, folds repeats of it and words it."""

from __future__ import annotations

import json
import linecache
from itertools import dropwhile
from typing import Any, NamedTuple

from .._diagnostics import _PACKAGE, Frame, _excerpt

Finding = dict[str, Any]
RawNote = tuple[list[Frame], str, list[int] | None, str, str, int]  # calls, text, program, lane, element, argument

_TWO_SIDED = ("write-write-race", "read-write-race", "missing-barrier")


class View(NamedTuple):
    name: str
    item_size: int  # 0 if the shape is not known
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes


def _calls(chain: list[Frame]) -> list[dict[str, Any]]:
    """From the user's own innermost line outwards: a fault inside `tl.sum` is at the call of it."""
    own = list(dropwhile(lambda frame: frame[0].startswith(_PACKAGE), chain)) or chain
    return [
        {"file": file, "line": line, "column": column + 1, "function": function}
        | {"source": linecache.getline(file, line).strip()}
        for file, line, column, function in own
    ]


def _address(element: str, view: View | None) -> dict[str, Any]:
    address = {"element": element, "argument": view and view.name, "shape": None, "strides": None}
    if view and view.item_size:
        strides = [
            stride / view.item_size if stride % view.item_size else stride // view.item_size for stride in view.strides
        ]
        return address | {"shape": list(view.shape), "strides": strides}
    return address


def _note(raw: RawNote, views: list[View]) -> dict[str, Any]:
    chain, message, program, lane, element, argument = raw
    calls = _calls(chain)
    return {
        "message": message,
        "file": calls[0]["file"] if calls else None,
        "line": calls[0]["line"] if calls else None,
        "calls": calls,
        "program": program,
        "lane": json.loads(lane) if lane else None,
        "address": _address(element, views[argument] if argument >= 0 else None) if element else None,
    }


def make_finding(
    kind: str, fix: str, notes: tuple[RawNote, ...], kernel: str, views: list[View], launch: list[Frame]
) -> Finding:
    first, *related = (_note(note, views) for note in notes)
    return {
        "kind": kind,
        "kernel": kernel,
        **first,
        "related": related,
        "fix": fix,
        "launch": _calls(launch)[0],
        "count": 1,
    }


def _identity(finding: Finding) -> tuple[Any, ...]:
    sides = [finding, *finding["related"][: finding["kind"] in _TWO_SIDED]]
    places = (tuple((call["file"], call["line"]) for call in side["calls"]) for side in sides)
    return finding["kind"], finding["kernel"], frozenset(places)


def fold(known: list[Finding], more: list[Finding]) -> None:
    """Adds each finding to the list, or its count to the one there of the same kind and lines."""
    by_identity = {_identity(finding): finding for finding in known}
    for finding in more:
        if (identity := _identity(finding)) in by_identity:
            by_identity[identity]["count"] += finding["count"]
        else:
            known.append(by_identity.setdefault(identity, dict(finding)))


def _whereabouts(note: dict[str, Any]) -> list[str]:
    parts = [f"program {tuple(note['program'])}"] if note["program"] else []
    parts += [f"lane {note['lane']}"] if note["lane"] is not None else []
    if address := note["address"]:
        parts.append(address["element"])
        if address["shape"] is not None:
            parts[-1] += f" of shape {tuple(address['shape'])} and strides {tuple(address['strides'])}"
    return [f"  in {', '.join(parts)}"] if parts else []


def _note_lines(note: dict[str, Any], is_shown: bool) -> list[str]:
    excerpts = [
        _excerpt((call["file"], call["line"], call["column"] - 1, call["function"]), "called from" if depth else "at")
        for depth, call in enumerate(note["calls"])
    ]
    return [note["message"], *(["  at the same place"] if is_shown else excerpts), *_whereabouts(note)]


def render(finding: Finding) -> str:
    repeats = f", {finding['count']} times" if finding["count"] > 1 else ""
    lines = [f"tilery sanitizer: {finding['kind']} in kernel {finding['kernel']}{repeats}"]
    previous = None
    for note in (finding, *finding["related"]):
        lines += _note_lines(note, bool(note["calls"]) and note["calls"] == previous)
        previous = note["calls"]
    launch = finding["launch"]
    return "\n".join([*lines, f"launched from line {launch['line']} of {launch['file']}", f"fix: {finding['fix']}"])
