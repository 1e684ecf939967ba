"""The `tilery` command."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path

from . import _alias, _core, _debugger, _flags

# Each is `main(argv)` of its module, which reads the rest of the command line.
_DELEGATED = {
    "compile": ("tools.compile", "compile a kernel ahead of time, to C source or to any stage"),
    "link": ("tools.link", "put kernels that were compiled ahead of time behind one dispatcher"),
    "conform": ("conformance._conform", "check every op of a back end against the reference"),
    "fuzz": ("conformance._fuzz", "check a back end against the reference on random kernels"),
    "replay": ("conformance._replay", "open a launch that was captured"),
}


def _add_settings(command: argparse.ArgumentParser) -> None:
    for option, keywords in _flags.declarations():
        command.add_argument(option, **keywords)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilery", description="Runs Triton kernels on a CPU or a GPU.")
    parser.add_argument("--version", action="version", version=f"tilery {_core.version}")
    commands = parser.add_subparsers(dest="command", required=True)

    about = "run a script or a module, and the Pythons that it starts, with Tilery as triton"
    usage = "%(prog)s [options] (script.py | -m module) [arguments]"
    run = commands.add_parser("run", help=about, description=about, usage=usage, allow_abbrev=False)
    _add_settings(run)
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module and its arguments")
    run.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")
    run.set_defaults(action=_run, parser=run)

    about = "run a script as `run` does, and write a page that steps through its launches"
    usage = "%(prog)s [options] (script.py | -m module) [-o trace.html] [-- arguments]"
    trace = commands.add_parser("trace", help=about, description=about, usage=usage, allow_abbrev=False)
    trace.add_argument("script", nargs="*", help="a script, and after -- its arguments")
    trace.add_argument("-m", dest="module", nargs=1, help="a module in place of a script")
    trace.add_argument("-o", "--output", default="trace.html", metavar="PATH", help="the page (default: %(default)s)")
    trace.add_argument("--kernels", metavar="NAMES", help="record only these kernels, with commas between them")
    trace.add_argument("--programs", metavar="IDS", help="have these programs on the page, such as 5-7 or (1,0)")
    _add_settings(trace)
    trace.set_defaults(action=_trace, parser=trace)

    doctor = commands.add_parser("doctor", help="show what this machine can run, and try a kernel")
    doctor.set_defaults(action=_doctor)
    for name, (_, about) in _DELEGATED.items():
        commands.add_parser(name, help=about)
    return parser


def _run_here(argv: list[str], is_module: bool) -> int:
    """For a trace, and for a debugger that has started this command: they would lose a fresh Python."""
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


def _prepare(args: argparse.Namespace) -> list[str]:
    """Applies the options, and gives the script or module with its arguments."""
    script = args.script[1:] if args.script[:1] == ["--"] else args.script
    if not (args.module or script):
        args.parser.error("name a script, or a module with -m")
    try:
        _flags.apply(vars(args).get)
    except ValueError as error:
        args.parser.error(str(error))
    _alias.pass_to_children(os.environ)
    return [*args.module, *args.script] if args.module else script


def _note_late_options(script: str, arguments: list[str]) -> None:
    """`tilery run script.py --sanitize` would otherwise look like a clean run."""
    ours = {*dict(_flags.declarations())} - {"--target"}  # many scripts have one of their own
    late = ours & {word.partition("=")[0] for word in arguments}
    source = Path(script).read_bytes() if late and os.path.isfile(script) else None
    for option in sorted(late):
        if source is not None and option.encode() not in source:
            print(f"tilery: {option} goes to {script}; put it before the script to give it to Tilery", file=sys.stderr)


def _run(args: argparse.Namespace) -> int:
    argv = _prepare(args)
    if not args.module:
        _note_late_options(argv[0], argv[1:])
    if any(probe() for probe in _debugger.probes):
        return _run_here(argv, is_module=bool(args.module))
    # A fresh Python gives the script its usual argv, path, tracebacks, signals and exit status.
    os.execv(sys.executable, [sys.executable, "-m" if args.module else "--", *argv])


def _trace(args: argparse.Namespace) -> int:
    from ._trace._command import run_traced

    argv = _prepare(args)
    return run_traced(args, argv[0], lambda: _run_here(argv, is_module=bool(args.module)))


def _doctor(args: argparse.Namespace) -> int:
    from ._doctor import report

    return report()


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in _DELEGATED:
        return import_module(f"tilery.{_DELEGATED[argv[0]][0]}").main(argv[1:])
    # A trace's options may follow its script, so the script's own come after "--".
    end = argv.index("--") if argv[:1] == ["trace"] and "--" in argv else len(argv)
    parser = _parser()
    if argv and argv[0].endswith(".py"):
        parser.error(f"name a command first, as in `tilery run {argv[0]}`")
    args, unknown = parser.parse_known_args(argv[:end])
    if unknown:
        advice = "; the script's own go after --" if args.command == "trace" else ""
        getattr(args, "parser", parser).error(f"unrecognized arguments: {' '.join(unknown)}{advice}")
    if argv[end:]:
        args.script += argv[end + 1 :]
    return args.action(args)


if __name__ == "__main__":
    sys.exit(main())
