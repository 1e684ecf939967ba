"""The `tilery` command."""

from __future__ import annotations

import argparse
import os
import sys

from . import _alias, _core, _settings, knobs


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilery", description="Runs Triton kernels on a fast CPU interpreter.")
    parser.add_argument("--version", action="version", version=f"tilery {_core.version}")
    commands = parser.add_subparsers(dest="command", required=True)

    about = "run a script or a module, and the Pythons that it starts, with Tilery as triton"
    usage = "%(prog)s [options] (script.py | -m module) [arguments]"
    run = commands.add_parser("run", help=about, description=about, usage=usage, allow_abbrev=False)
    run.add_argument("--target", help="follow the branches and limits of a GPU, such as sm_90 or gfx942")
    run.add_argument("--interpret", action="store_true", help="copy device tensors to the host and back")
    run.add_argument("--fake-cuda", action="store_true", help='map "cuda" to the CPU in PyTorch; the target is sm_90')
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module and its arguments")
    run.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")
    run.set_defaults(action=_run, parser=run)

    doctor = commands.add_parser("doctor", help="show what this machine can run, and try a kernel")
    doctor.set_defaults(action=_doctor)
    return parser


def _run(args: argparse.Namespace) -> int:
    script = args.script[1:] if args.script[:1] == ["--"] else args.script
    if not (args.module or script):
        args.parser.error("name a script, or a module with -m")
    if args.target:
        os.environ["TILERY_TARGET"] = args.target
    if args.interpret:
        os.environ["TILERY_INTERPRET"] = "1"
    if args.fake_cuda:
        os.environ.update(TILERY_FAKE_CUDA="1", CUDA_VISIBLE_DEVICES="")
        os.environ["TILERY_TARGET"] = os.environ.get("TILERY_TARGET") or "sm_90"
    try:
        for name in _settings.NAMES:
            _settings.read(name)
    except ValueError as error:
        args.parser.error(str(error))
    _alias.pass_to_children(os.environ)
    # A fresh Python gives the script its usual argv, path, tracebacks, signals and exit status.
    program = ["-m", *args.module, *args.script] if args.module else ["--", *script]
    os.execv(sys.executable, [sys.executable, *program])


def _installed(distribution: str) -> str:
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


def _doctor(args: argparse.Namespace) -> int:
    import platform

    from ._self_test import run_on_each_isa
    from .backends.cpu.driver import cpu_count

    variables = [f"{name}={text}" for name, text in sorted(os.environ.items()) if name[:7] in ("TILERY_", "TRITON_")]
    rows = {
        "tilery": f"{_core.version}, in {os.path.dirname(__file__)}",
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: _installed(name) for name in ("numpy", "ml_dtypes", "torch")},
        "processors": cpu_count(),
        "instruction sets": ", ".join(_core.supported_isas()),
        "back ends": "the CPU interpreter",
        "cache folder": knobs.cache.dir,
        "variables": " ".join(variables) or "none",
    }
    problem = None
    try:
        run_on_each_isa()
    except Exception as error:
        problem = f"FAILED: {error}"
    rows["test kernel"] = problem or "ok"
    for name, value in rows.items():
        print(f"{name:18}{value}")
    return 1 if problem else 0


def main(argv: list[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    return args.action(args)


if __name__ == "__main__":
    sys.exit(main())
