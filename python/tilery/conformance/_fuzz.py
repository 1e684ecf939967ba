"""`tilery fuzz`: random kernels on one subject, with each failure reduced."""

from __future__ import annotations

import contextlib
import re
import textwrap
import threading
from collections import Counter

from .. import _core
from ._results import Generated, Result
from ._session import Session, make_parser, whole_number
from ._trial import Examination
from ._workers import Abandoned, Worker

_LARGEST = 2**63 - 1
_MOST_HANGS = 12  # in one reduction: each takes the whole timeout
_INTERPRETERS_OWN = ("interp:plain", "interp:dense")


def _kind(result: Result) -> tuple[str, str]:
    """Shapes and names in a message change as the kernel shrinks."""
    return result.status, re.sub(r"\d+", "", result.headline)


def _reduce(reducer: _core.Reducer, failure: Result, worker: Worker) -> Result:
    """The result of the simplest kernel found that fails in the same way."""
    hangs = 0
    with contextlib.suppress(Abandoned):
        while hangs < _MOST_HANGS and (proposal := reducer.propose()):
            result = worker.run(Generated(failure.name, *proposal[1:]))
            hangs += result.status == "hang"
            if _kind(result) == _kind(failure):
                reducer.accept()
                failure = result
    return failure


def main(argv: list[str]) -> int:
    parser = make_parser("fuzz", "Judges a subject on random kernels, and reduces those that fail.")
    add = parser.add_argument
    add("--seed", type=whole_number(0, _LARGEST), default=0, metavar="N", help="default: 0")
    add("--count", type=whole_number(1, 10**9), default=100, metavar="N", help="how many kernels (default: 100)")
    add("--first", type=whole_number(0, _LARGEST), default=0, metavar="N", help="the first kernel's number")
    add(
        "--reduce",
        type=whole_number(0, 10**9),
        default=5,
        metavar="N",
        help="failures of a kind to reduce (default: 5)",
    )
    add("--show", action="store_true", help="print the kernels as scripts, and run nothing")
    args = parser.parse_args(argv)
    session = Session("fuzz", parser, args)
    others = tuple(args.same_bits_as) or (_INTERPRETERS_OWN if args.subject == "interp" else ())
    examination = Examination(args.subject, others, may_exceed_resources=True)
    numbers = range(args.first, args.first + args.count)[args.shard]

    def generate(number: int) -> Generated:
        return Generated(*_core.fuzz_case(session.target, args.seed, number))

    if args.show:
        for case in map(generate, numbers):
            print(f"# {case.name}\n{examination.script(case)}")
        return 0

    lock, seen = threading.Lock(), Counter[tuple[str, str]]()

    def perform(worker: Worker, number: int) -> Result:
        result = worker.run(generate(number))
        if not result.failed:
            return result
        with lock:
            seen[_kind(result)] += 1
            is_news = seen[_kind(result)] <= args.reduce
        finding = f"# {result.name}: {result.status}: {result.headline}"
        if is_news:
            seconds = result.seconds
            result = _reduce(_core.Reducer(session.target, args.seed, number), result, worker)
            result.seconds = seconds
            finding += f"\n{textwrap.indent(result.details.strip(), '# ', lambda line: True)}\n{result.script}"
        elif result.status == "wrong":
            finding += f"\n# {result.details.splitlines()[0]}"
        session.say(finding)
        return result

    session.run(examination, numbers, perform)
    return session.finish()
