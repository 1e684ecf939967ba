"""What the compilers make of each site: its tile IR, and for a GPU its layouts, its assembly and its accesses' cost.

The kernel is compiled once more with site n at line n + 1, so the lines that listings and counters name are sites.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .. import _core
from ..compiler._program import Program
from ..errors import TritonError
from ._outline import Outline, Site

SIMULATED_SECONDS = 2.0
MAX_LISTING_LINES = 20_000

_IR_LOCATION = re.compile(r" loc\((#loc\d*)\)")
_IR_ALIAS = re.compile(r'(#loc\d*) = loc\("sites":(\d+)')
_PLAN_STEP = re.compile(r"\s*(?:(?P<results>%[%\d, ]*) = )?(?P<name>[a-z_.\d]+) (?P<operands>[%\d_, ]*)(?P<rest>.*)")
_PLAN_TILE = re.compile(
    r"tensor<(?P<shape>(?:\d+x)+)\S+ "
    r"(?:lanes=\[(?P<lanes>[\d ]*)\] warps=\[(?P<warps>[\d ]*)\]|shared=(?P<shared>\d+)[^\[]*\[(?P<bytes>[\d ]*)\])"
)
_ASSEMBLY_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_ASSEMBLY_NOISE = re.compile(r"\s*($|// (begin|end) inline asm|;;#ASM|\$L__(tmp|func)|\.L(tmp|func)|\.file|\.cfi_)")
_CONVERSIONS = ("exchange", "share", "read")
_BY_COPY_ENGINE = ("fill", "send")

Lines = Iterator[tuple[int, str]]  # each with its site, or -1


def _ir_lines(text: str) -> Lines:
    sites = {alias: int(line) - 1 for alias, line in _IR_ALIAS.findall(text)}
    for line in text.splitlines():
        if line and not line.startswith("#loc"):
            aliases = _IR_LOCATION.findall(line)
            yield sites.get(aliases[-1], -1) if aliases else -1, _IR_LOCATION.sub("", line)


def _plan_lines(text: str) -> Lines:
    for line in text.splitlines():
        step, _, number = line.partition("  // line ")
        yield int(number or 0) - 1, step


def _assembly_lines(text: str) -> Lines:
    site = -1
    for line in re.split(r"\s\.section\s+\.(?:debug|rodata)", text)[0].splitlines():
        if location := _ASSEMBLY_LOCATION.match(line):
            site = int(location[1]) - 1
        elif not _ASSEMBLY_NOISE.match(line):
            instruction, _, operands = line.lstrip().partition("\t")
            yield site, f"{'    ' * line[0].isspace()}{instruction.rstrip():<19} {operands}".rstrip()


def _listing(name: str, lines: Lines) -> dict[str, Any]:
    listed = list(lines)
    return {"name": name, "lines": listed[:MAX_LISTING_LINES], "length": len(listed)}


def _layout(tile: re.Match[str]) -> dict[str, Any]:
    if tile["shared"]:
        return {"shared": int(tile["shared"]), "bytes": list(map(int, tile["bytes"].split()))}
    return {"threads": list(map(int, f"{tile['lanes']} {tile['warps']}".split()))}


def _find_layouts(plan: str, sites: list[Site]) -> tuple[dict[int, list[Any]], list[int]]:
    """The layouts that each site's value is made in, and the accesses that are left to the copy engine."""
    tiles: dict[str, re.Match[str]] = {}
    made: defaultdict[int, list[tuple[str, re.Match[str]]]] = defaultdict(list)
    copied = []
    for number, line in _plan_lines(plan):
        if not 0 <= number < len(sites) or not (step := _PLAN_STEP.fullmatch(line)):
            continue
        places = map(_PLAN_TILE.match, step["rest"].partition(": ")[2].split(", "))
        results = {
            name: tile for name, tile in zip(re.findall(r"%\d+", step["results"] or ""), places, strict=False) if tile
        }
        tiles |= results
        held = (
            results.values() if step["results"] else filter(None, map(tiles.get, re.findall(r"%\d+", step["operands"])))
        )
        made[number] += [(step["name"], tile) for tile in held]
        copied += [number] * (step["name"] in _BY_COPY_ENGINE)
    layouts = {}
    for number, site in enumerate(sites):
        shape = "".join(f"{extent}x" for extent in site.shape)
        fitting = [
            (name, tile) for name, tile in made[site.source if site.variable else number] if tile["shape"] == shape
        ]
        own = [tile for name, tile in fitting if name not in _CONVERSIONS] or [tile for _, tile in fitting[-1:]]
        if own:
            layouts[number] = list({repr(layout): layout for layout in map(_layout, own)}.values())
    return layouts, copied


def _counted(program: Program, launch: Callable[[_core.Kernel], Any]) -> tuple[Program, list[Any], bool, str | None]:
    """Also gives the program that ran, which has no tensor maps if they do not suit the arguments."""
    if (counted := _core.count_launch(launch(program.on("sim")), SIMULATED_SECONDS)) is not None:
        return program, *counted
    plain = program.with_module(program.module)
    plain.tensor_maps = False
    return _counted(plain, launch)


def _for_gpu(program: Program, outline: Outline, launch: Callable[[_core.Kernel], Any]) -> dict[str, Any]:
    program, counts, has_finished, fault = _counted(program, launch)
    plan, target = program.listing("ttgir", simulated=True), program.target
    layouts, copied = _find_layouts(plan, outline.sites)
    assembly, name = ("amdgcn", target.arch) if target.backend == "hip" else ("ptx", f"sm_{target.arch}")
    description = program.code(True).description
    gpu = {
        "target": name,
        "warpSize": target.warp_size,
        "threads": description.threads,
        "sharedBytes": description.shared_bytes,
        "layouts": {number: found for number, found in layouts.items() if outline.roles[number].is_shown},
        "copied": copied,
        "counts": {line - 1: row for (_, line), row in counts if 0 < line <= len(outline.sites) and any(row)},
        "hasFinished": has_finished,
        "fault": fault and re.sub(r" at sites:\d+", "", fault),
    }
    listings = [
        _listing("Layouts", _plan_lines(plan)),
        _listing(assembly.upper(), _assembly_lines(program.listing(assembly))),
    ]
    return {"gpu": gpu, "listings": listings}


def describe(program: Program, outline: Outline, launch: Callable[[_core.Kernel], Any]) -> dict[str, Any]:
    """For the page. `launch` gives a launch of a kernel on fresh copies of the arrays."""
    numbered = program.with_module(_core.numbered_module(program.on("interp")))
    ir = _listing("Tile IR", _ir_lines(numbered.module.optimized().text(True)))
    if program.target.backend == "cpu":
        return {"listings": [ir]}
    try:
        compiled = _for_gpu(numbered, outline, launch)
    except (TritonError, RuntimeError, ValueError, OSError) as error:
        return {"listings": [ir], "gpuProblem": re.sub(r"\n\s+at sites:.*", "", str(error))}
    return compiled | {"listings": [ir, *compiled["listings"]]}
