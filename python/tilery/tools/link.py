"""`tilery link`: puts the specializations that `tilery compile` wrote behind one dispatcher for each kernel.

Build scripts run this file by its path, so its imports are absolute.
"""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tilery.tools import _aot
from tilery.tools._aot import BuildError as LinkerError
from tilery.tools._aot.interface import Argument, Interface, check_name, read_header, render
from tilery.tools._aot.signature import IS_ONE

__all__ = ["LinkerError", "main"]


class _Kernel(NamedTuple):
    name: str
    arguments: list[Argument]
    algorithms: dict[str, list[Interface]]  # the variants of each, in the order in which they are tried


def _grouped(variants: Iterable[Interface], key: Callable[[Interface], str]) -> dict[str, list[Interface]]:
    groups: dict[str, list[Interface]] = {}
    for variant in variants:
        groups.setdefault(key(variant), []).append(variant)
    return groups


def _declared(variant: Interface) -> str:
    return ", ".join(f"{name}: {type}" for name, type, _ in variant.parameters)


def _generality(variant: Interface) -> tuple[int, int]:
    hints = [parameter.hint for parameter in variant.parameters]
    return hints.count(0), -hints.count(IS_ONE)


def _kernel(name: str, variants: list[Interface]) -> _Kernel:
    first = variants[0]
    for other in variants:
        if _declared(other) != _declared(first):
            both = "".join(f"\n  {variant.function}({_declared(variant)})" for variant in (first, other))
            raise LinkerError(f"these take different parameters, so each needs its own --out-name:{both}")
    algorithms = _grouped(variants, lambda variant: f"{name}_{variant.algorithm}")
    return _Kernel(
        name, first.all_arguments, {key: sorted(group, key=_generality) for key, group in algorithms.items()}
    )


def _link(headers: list[Path], out: Path, prefix: str) -> list[Path]:
    found = {header.resolve(): read_header(header) for header in headers}
    variants = list({variant.function: variant for group in found.values() for variant in group}.values())
    if not variants:
        raise LinkerError("none of these headers was written by `tilery compile`")
    if len({variant.backend for variant in variants}) > 1:
        raise LinkerError("code for NVIDIA's and for AMD's GPUs must be linked separately")
    if out.name in ("", ".."):
        raise LinkerError(f"--out must name a file, and {out} is a folder")
    if found.get(out.with_suffix(".h").resolve()):
        raise LinkerError(f"--out would overwrite {out.with_suffix('.h')}, which is being linked")
    groups = _grouped(variants, lambda variant: check_name(prefix + variant.name, alone=True))
    values = {"vendor": variants[0].vendor, "kernels": [_kernel(*group) for group in groups.items()]}
    # The source includes no header of ours, so no file's name is written into it.
    source, header = render("dispatcher.c", embedded=variants, **values), render("dispatcher.h", embedded=[], **values)
    return _aot.write({out.with_suffix(".c"): source, out.with_suffix(".h"): header})


def main(argv: list[str] | None = None) -> int:
    about = "Writes C source that picks among the specializations that `tilery compile` wrote."
    parser = ArgumentParser(prog="tilery link", description=about, epilog="example: %(prog)s add.*.h -o kernels")
    parser.add_argument("headers", nargs="+", type=Path, help="their headers; algorithms are numbered in this order")
    parser.add_argument(
        "--out", "-o", required=True, type=Path, help="the path to write, with the extensions .c and .h"
    )
    parser.add_argument("--prefix", default="", help="goes before the name of each dispatcher")
    args = parser.parse_args(argv)
    return _aot.run_command(parser, lambda: _link(args.headers, args.out, args.prefix))


if __name__ == "__main__":
    sys.exit(main())
