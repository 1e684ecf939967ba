"""`tilery compile`: a kernel and a signature become a stage of the compiler, or C source that launches it.

Build scripts run this file by its path, so its imports are absolute.
"""

from __future__ import annotations

import hashlib
import os
import sys
import traceback
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import tilery
from tilery._diagnostics import hide_frames
from tilery.backends._options import DEFAULTS
from tilery.backends.compiler import GPUTarget, parse_target
from tilery.compiler._program import Program
from tilery.tools import _aot
from tilery.tools._aot import BuildError, launcher
from tilery.tools._aot.interface import VENDORS, Interface, check_name, spell
from tilery.tools._aot.signature import Signature, read_constant

__all__ = ["CompileArgs", "compile_kernel", "main"]

_ANY_GPU = ("c", "ttir", "ttgir", "mlir", "llir")
_STAGES = {"cpu": ("ttir",), "cuda": (*_ANY_GPU, "ptx", "cubin", "sass"), "hip": (*_ANY_GPU, "amdgcn", "hsaco")}
_NOT_OPTIONS = {"arch", "ir_override", "num_stages", "num_warps"}
_STDOUT = "-"


@dataclass
class CompileArgs:
    """The flags of `tilery compile`."""

    path: str = ""
    kernel_name: str = ""
    signature: str = ""
    grid: str = ""
    target: str | None = None
    num_warps: int = 1
    num_stages: int = 3
    out_name: str | None = None
    out_path: Path | str | None = None
    emit: Sequence[str] = ()  # by default, C source
    option: Sequence[str] = ()


def _run_file(path: Path) -> ModuleType:
    if path.suffix in (".ttir", ".ptx"):
        raise BuildError(f"{path} is not Python: name the kernel's source file. `tilery.compile` in Python reads IR")
    source, module = path.read_bytes(), ModuleType(path.stem)
    module.__file__ = str(path.absolute())
    sys.modules.setdefault(path.stem, module)
    sys.path.insert(0, str(path.absolute().parent))
    try:
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        hide_frames(error)
        raise BuildError(f"running {path} failed\n{''.join(traceback.format_exception(error)).rstrip()}") from None
    return module


def _load_kernel(path: Path, name: str) -> Any:
    module = _run_file(path)
    kernels = {key: value for key, value in vars(module).items() if isinstance(value, tilery.KernelInterface)}
    kernel: Any = kernels.get(name)
    while kernel is not None and not isinstance(kernel, tilery.JITFunction):  # @autotune and @heuristics
        kernel = getattr(kernel, "fn", None)
    if kernel is None:
        known = f"it has {', '.join(kernels)}" if kernels else "it has none that is Tilery's"
        raise BuildError(f"{path} has no @jit function {name!r}: {known}")
    return kernel


def _target(text: str | None) -> GPUTarget:
    if not text:
        return tilery.runtime.driver.active.get_current_target()
    backend, _, rest = text.partition(":")
    arch, _, warp_size = rest.partition(":")
    try:
        target = parse_target(f"sm_{arch}" if backend == "cuda" and arch[:1].isdigit() else arch or text)
    except ValueError:
        raise BuildError(f"{text!r} is not a target such as sm_90, gfx942, cuda:90:32, hip:gfx942:64 or cpu") from None
    if rest and (backend, warp_size or str(target.warp_size)) != (target.backend, str(target.warp_size)):
        raise BuildError(f"there is no target {text}; did you mean {':'.join(map(str, target))}?")
    return target


def _options(given: Sequence[str], target: GPUTarget) -> dict[str, Any]:
    known, options = sorted(DEFAULTS[target.backend].keys() - _NOT_OPTIONS), {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals or name not in known:
            raise BuildError(f"--option {text} is not NAME=VALUE with one of the names {', '.join(known)}")
        try:
            options[name] = read_constant(value)
        except ValueError:
            if isinstance(DEFAULTS[target.backend][name], int):
                raise BuildError(f"--option {name} takes a number, True or False, not {value!r}") from None
            options[name] = value
    return dict(sorted(options.items()))


def _stages(args: CompileArgs, target: GPUTarget) -> list[str]:
    stages = list(dict.fromkeys(stage for text in args.emit or ["c"] for stage in text.split(",")))
    for stage in stages:
        if target.backend == "cpu" and stage != "ttir":
            raise BuildError(f"only ttir can be made for the CPU, not {stage}: name a GPU, as in --target sm_90")
        if stage not in _STAGES[target.backend]:
            raise BuildError(f"the stages for {target.backend} are {', '.join(_STAGES[target.backend])}, not {stage!r}")
    if "c" in stages and not args.grid:
        raise BuildError("C source needs a --grid, such as 'cdiv(n, 1024), 1, 1'. For another stage, give --emit")
    if str(args.out_path) == _STDOUT and (len(stages) > 1 or "c" in stages):
        raise BuildError("only one stage can go to standard output, and not C source, which is two files")
    return stages


def _build(args: CompileArgs) -> tuple[str, dict[Path, str | bytes]]:
    target = _target(args.target)
    stages, options = _stages(args, target), _options(args.option, target)
    name = args.out_name or args.kernel_name
    out = Path(args.out_path or name)
    if "c" in stages:
        check_name(name)
    if os.path.basename(args.out_path or name) in ("", ".", ".."):
        out /= name
    kernel = _load_kernel(Path(args.path), args.kernel_name)
    signature = Signature(kernel, args.signature)
    given = {"num_warps": args.num_warps, "num_stages": args.num_stages, "debug": kernel.debug} | options
    try:
        program = Program.of(signature.source(), target, **given)
    except (TypeError, ValueError) as error:
        raise BuildError(str(error)) from None
    # Only Tilery's own launches can fall back on other code when their arguments do not suit a map.
    program.tensor_maps = False

    # Without options, these are the names that Triton gives.
    tuning = "x".join([f"warps{args.num_warps}", f"stages{args.num_stages}", *(f"{k}{v}" for k, v in options.items())])
    digest = hashlib.sha256(" ".join([*signature.entries, tuning]).encode(errors="replace")).hexdigest()[:8]
    variant = f"{digest}_{signature.suffix}"
    function = f"{name}_{variant}"
    files: dict[Path, str | bytes] = {}
    if "c" in stages:
        algorithm = f"{spell('x'.join(map(str, signature.constants.values())))}_{spell(tuning)}"
        interface = Interface(name, function, algorithm, target.backend, signature.parameters)
        for extension, text in launcher.sources(interface, program, signature.constants, args.grid).items():
            files[out.with_suffix(f".{variant}.{extension}")] = text
    return function, files | {out.with_suffix(f".{stage}"): program.listing(stage) for stage in stages if stage != "c"}


def compile_kernel(args: CompileArgs) -> tuple[str, list[Path]]:
    """Returns the name of the function that launches the kernel, and the files that were written."""
    function, files = _build(args)
    if str(args.out_path) != _STDOUT:
        return function, _aot.write(files)
    [content] = files.values()
    sys.stdout.flush()
    sys.stdout.buffer.write(content.encode() if isinstance(content, str) else content)
    return function, []


def _parser() -> ArgumentParser:
    about = "Compiles one specialization of a kernel ahead of time, to C source that launches it or to any stage."
    example = "example: %(prog)s add.py -n add -s '*fp32:16, *fp32:16, i32, 1024' -g 'cdiv(n, 1024), 1, 1' -t sm_90"
    parser = ArgumentParser(prog="tilery compile", description=about, epilog=example)
    add = parser.add_argument
    add("path", help="a Python file that defines the kernel; it is run, with Tilery as triton")
    add("--kernel-name", "-n", required=True, help="the @jit function")
    add("--signature", "-s", required=True, help="a type or a constant for each parameter; :16 and :1 are hints")
    add("--grid", "-g", default="", help="for C source: up to three expressions of the integer parameters")
    add("--target", "-t", help="sm_90, gfx942, cuda:90:32 or the like (default: this machine's)")
    add("--num-warps", "-w", type=int, default=CompileArgs.num_warps, help="default: %(default)s")
    add("--num-stages", "-ns", type=int, default=CompileArgs.num_stages, help="default: %(default)s")
    add("--out-name", "-on", help="how the names of the C functions begin (default: the kernel's name)")
    add("--out-path", "-o", help="the files' path, whose extension is replaced; or FOLDER/; or - for standard output")
    stages = ", ".join(dict.fromkeys(stage for backend in VENDORS for stage in _STAGES[backend]))
    add("--emit", action="append", default=[], metavar="STAGE,...", help=f"any of {stages} (default: c)")
    add(
        "--option", action="append", default=[], metavar="NAME=VALUE", help="another launch option, such as maxnreg=128"
    )
    return parser


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = CompileArgs(**vars(parser.parse_args(argv)))
    tilery.alias_triton()
    return _aot.run_command(parser, lambda: compile_kernel(args)[1])


if __name__ == "__main__":
    sys.exit(main())
