"""The `tilery` command."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module

from . import _alias, _core, _debugger, _flags

# Each is `main(argv)` of the module of its name in tilery.conformance, which reads the rest of the command line.
_CONFORMANCE = {
    "conform": "check every op of a back end against the reference",
    "fuzz": "check a back end against the reference on random kernels",
    "replay": "open a launch that was captured",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilery", description="Runs Triton kernels on a CPU or a GPU.")
    parser.add_argument("--version", action="version", version=f"tilery {_core.version}")
    commands = parser.add_subparsers(dest="command", required=True)

    about = "run a script or a module, and the Pythons that it starts, with Tilery as triton"
    usage = "%(prog)s [options] (script.py | -m module) [arguments]"
    run = commands.add_parser("run", help=about, description=about, usage=usage, allow_abbrev=False)
    for option, keywords in _flags.declarations():
        run.add_argument(option, **keywords)
    run.add_argument("--fake-cuda", action="store_true", help='map "cuda" to the CPU in PyTorch; the target is sm_90')
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module and its arguments")
    run.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")
    run.set_defaults(action=_run, parser=run)

    doctor = commands.add_parser("doctor", help="show what this machine can run, and try a kernel")
    doctor.set_defaults(action=_doctor)
    for name, about in _CONFORMANCE.items():
        commands.add_parser(name, help=about)
    return parser


def _run_here(argv: list[str], is_module: bool) -> int:
    """For a debugger that has started this command, and would lose a fresh Python."""
    import runpy

    _alias.alias_triton()
    if os.environ.get("TILERY_FAKE_CUDA") == "1":
        import_module("tilery._fake_cuda").enable()
    sys.argv = argv
    if is_module:
        sys.path.insert(0, os.getcwd())
        runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, os.path.dirname(os.path.abspath(argv[0])))
        runpy.run_path(os.path.abspath(argv[0]), run_name="__main__")
    return 0


def _run(args: argparse.Namespace) -> int:
    script = args.script[1:] if args.script[:1] == ["--"] else args.script
    if not (args.module or script):
        args.parser.error("name a script, or a module with -m")
    try:
        _flags.apply(vars(args).get)
    except ValueError as error:
        args.parser.error(str(error))
    if args.fake_cuda:
        os.environ.update(TILERY_FAKE_CUDA="1", CUDA_VISIBLE_DEVICES="")
        os.environ["TILERY_TARGET"] = os.environ.get("TILERY_TARGET") or "sm_90"
    _alias.pass_to_children(os.environ)
    if any(probe() for probe in _debugger.probes):
        return _run_here([*args.module, *args.script] if args.module else script, is_module=bool(args.module))
    # A fresh Python gives the script its usual argv, path, tracebacks, signals and exit status.
    program = ["-m", *args.module, *args.script] if args.module else ["--", *script]
    os.execv(sys.executable, [sys.executable, *program])


def _doctor(args: argparse.Namespace) -> int:
    from ._doctor import report

    return report()


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in _CONFORMANCE:
        return import_module(f"tilery.conformance._{argv[0]}").main(argv[1:])
    args = _parser().parse_args(argv)
    return args.action(args)


if __name__ == "__main__":
    sys.exit(main())
