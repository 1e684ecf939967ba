"""`tilery conform`: the op matrix on one subject."""

from __future__ import annotations

import argparse
import random
import re
from collections import Counter
from pathlib import Path

from ._matrix import DEFAULT_WARPS, matrix
from ._recording import Recording, key_of
from ._results import Generated, Result
from ._session import Session, make_parser, output_file, whole_number
from ._trial import Examination
from ._workers import Worker

_EXAMPLES = 4  # of each kind of failure


def _warps(text: str) -> list[int]:
    return [whole_number(1, 32)(part) for part in text.split(",")]


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def _parser() -> argparse.ArgumentParser:
    parser = make_parser("conform", "Judges a subject on every op, dtype, shape and warp count.")
    add = parser.add_argument
    add("--only", "-k", type=_pattern, default="", metavar="REGEX", help="run the cases whose names have a match")
    add("--warps", type=_warps, default=DEFAULT_WARPS, metavar="N,...", help="the warp counts (default: 1,4,8)")
    add("--record", type=output_file, metavar="FILE", help="write digests of the subject's bits")
    add("--against", type=Path, metavar="FILE", help="run the cases of a recording, and require its bits")
    add("--list", action="store_true", help="print the cases' names, and run nothing")
    add("--show", action="store_true", help="print the cases as scripts, and run nothing")
    return parser


def _fair_order(cases: list[Generated]) -> list[Generated]:
    """Every op has a turn before any has another, so that a run that is cut short is a good sample."""
    turns: Counter[str] = Counter()

    def turn(case: Generated) -> int:
        op = case.name.partition("-")[0]
        turns[op] += 1
        return turns[op]

    return sorted(random.Random(0).sample(cases, len(cases)), key=turn)


def hold_to(recording: Recording, case: Generated, result: Result) -> None:
    if not result.failed and result.digest != recording.digests[key_of(case)]:
        result.status, result.headline = "wrong", f"the bits differ from those recorded on {recording.subject}"


def _list_failures(session: Session) -> None:
    for op, kind, results in session.report.kinds_of_failure():
        variants = dict.fromkeys(result.name.removeprefix(f"{op}-").rpartition("-")[0] for result in results)
        session.say(f"{op} ({', '.join(variants)}): {kind}")
        for result in results[:: -(-len(results) // _EXAMPLES)]:
            if result.status == "wrong" and result.details:
                session.say(f"    {result.name}: {result.details.splitlines()[0]}")
    if session.report.failures:
        session.say("`--only NAME --show` prints a case as a script, which says more when it is run.")


def main(argv: list[str]) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    session = Session("conform", parser, args)
    examination = Examination(args.subject, tuple(args.same_bits_as), records=bool(args.record))
    try:
        cases = [case for case in matrix(session.target, args.warps) if args.only.search(case.name)]
        recording = Recording.read(args.against) if args.against else None
    except ValueError as error:
        parser.error(str(error))
    if recording and recording.target != session.target:
        parser.error(f"{args.against} was recorded on {recording.target}, but the subject is {session.target}")
    if recording:
        cases = [case for case in cases if key_of(case) in recording.digests]
    if not cases:
        parser.error("no case is both in the recording and chosen" if recording else "no case's name has a match")
    cases = cases[args.shard]
    if args.list or args.show:
        print("\n".join(f"# {case.name}\n{examination.script(case)}" if args.show else case.name for case in cases))
        return 0

    def perform(worker: Worker, case: Generated) -> Result:
        result = worker.run(case)
        if recording:
            hold_to(recording, case, result)
        return result

    session.run(examination, _fair_order(cases) if args.time_limit else cases, perform)
    by_name = {result.name: result for result in session.report.results}
    done = [(case, by_name[case.name]) for case in cases if case.name in by_name]
    session.report.results = [result for _, result in done]
    if args.record and not session.is_interrupted:
        digests = {key_of(case): result.digest for case, result in done if result.digest and not result.failed}
        Recording(session.report.subject, session.target, digests).write(args.record)
    _list_failures(session)
    return session.finish()
