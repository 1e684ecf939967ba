"""Reads the setting `debug_programs`: the programs that print and stop."""

from __future__ import annotations

import operator
import re
from typing import Any, NamedTuple

_LAST_ID = 2**31 - 1
_EXPECTED = "expected program ids such as 0, or 2,5-7, or (1,0),(*,3)"

Bounds = tuple[int, int]


class Selection(NamedTuple):
    boxes: tuple[tuple[Bounds, ...], ...]  # the first and last id on each of the three axes


EVERY_PROGRAM = Selection((((0, _LAST_ID),) * 3,))


def _bounds(ids: Any) -> Bounds:
    if isinstance(ids, range) and ids and ids.step == 1:
        first, last = ids[0], ids[-1]
    elif not isinstance(ids, str):
        first = last = operator.index(ids)
    elif ids == "*":
        first, last = 0, _LAST_ID
    elif match := re.fullmatch(r"(\d+)(?:-(\d+))?", ids):
        first, last = int(match[1]), int(match[2] or match[1])
    else:
        raise ValueError(_EXPECTED)
    if not 0 <= first <= last <= _LAST_ID:
        raise ValueError(f"{ids} is no program id, nor a rising range of them")
    return first, last


def _box(program: Any) -> tuple[Bounds, ...]:
    axes = program if isinstance(program, tuple) else (program,)
    if not 1 <= len(axes) <= 3:
        raise ValueError(f"a program id has one to three axes, not {len(axes)}; a list names several programs")
    return (*map(_bounds, axes), (0, 0), (0, 0))[:3]


def parse(value: Any) -> Selection:
    """Takes text, one program (an int, a range or a tuple of those), or a list of programs. An absent axis is 0."""
    if isinstance(value, Selection):
        return value
    if isinstance(value, str):
        text, item = "".join(value.split()), r"\([^()]*\)|[^(),]+"
        if not re.fullmatch(f"(?:{item})(?:,(?:{item}))*", text):
            raise ValueError(_EXPECTED)
        value = [tuple(program.strip("()").rstrip(",").split(",")) for program in re.findall(item, text)]
    return Selection(tuple(map(_box, value if isinstance(value, list | set) else [value])))
