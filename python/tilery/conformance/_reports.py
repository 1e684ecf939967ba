"""The results of a run, for a terminal, a CI server, a program and a browser."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from .. import _core
from ._results import FAILURES, STATUSES, Result

FORMAT, VERSION = "tilery-conformance", 1
_FIELDS = ("name", "status", "headline", "details", "elements", "wrong", "undecided", "seconds", "script")
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass
class Report:
    command: str  # "conform" or "fuzz"
    subject: str
    target: str
    planned: int
    seconds: float = 0.0
    results: list[Result] = field(default_factory=list)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.failed]

    def counts(self) -> dict[str, int]:
        counted = Counter(result.status for result in self.results)
        return {status: counted[status] for status in STATUSES}

    def total(self, name: str) -> int:
        return sum(getattr(result, name) for result in self.results)

    def coordinates(self, result: Result) -> tuple[str, str]:
        """The op and dtype of a case of the matrix, or the seed and nothing."""
        row, column = [*result.name.split("-"), ""][:2]
        return row, column if self.command == "conform" else ""

    def kinds_of_failure(self) -> list[tuple[str, str, list[Result]]]:
        """An op, what went wrong, and the cases in which it did."""
        kinds = defaultdict(list)
        for result in self.failures:
            kinds[self.coordinates(result)[0], f"{result.status}: {result.headline}"].append(result)
        return [(row, kind, results) for (row, kind), results in kinds.items()]

    def summary(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.counts().items() if count) or "no cases"
        left_out = self.planned - len(self.results)
        lines = [
            f"{self.subject}: {counts}{f', {left_out:,} not run' if left_out else ''} in {self.seconds:.1f} s",
            f"{self.total('elements'):,} elements, of which {self.total('wrong'):,} wrong "
            f"and {self.total('undecided'):,} undecided",
        ]
        return "\n".join(lines)


def _printable(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def write_json(report: Report, path: Path) -> None:
    content = {
        "format": FORMAT,
        "version": VERSION,
        "tilery": _core.version,
        **{name: getattr(report, name) for name in ("command", "subject", "target", "planned", "seconds")},
        "counts": report.counts(),
        "cases": [{name: getattr(result, name) for name in _FIELDS} for result in report.results],
    }
    path.write_text(json.dumps(content, indent=1) + "\n")


def write_junit(report: Report, path: Path) -> None:
    tags = {status: "error" for status in FAILURES} | {"wrong": "failure", "skipped": "skipped", "undecided": "skipped"}
    counted = Counter(tags.get(result.status) for result in report.results)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=_printable(f"tilery {report.command} {report.subject}"),
        tests=str(len(report.results)),
        failures=str(counted["failure"]),
        errors=str(counted["error"]),
        skipped=str(counted["skipped"]),
        time=f"{report.seconds:.3f}",
    )
    for result in report.results:
        place = {"classname": report.coordinates(result)[0], "name": result.name, "time": f"{result.seconds:.3f}"}
        case = ElementTree.SubElement(suite, "testcase", {name: _printable(text) for name, text in place.items()})
        if result.status in tags:
            note = ElementTree.SubElement(case, tags[result.status], message=_printable(result.headline))
            note.set("type", result.status)
            note.text = _printable(f"{result.details}\n\n{result.script}".strip())
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_html(report: Report, path: Path) -> None:
    import jinja2

    table: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    severity = list(STATUSES).index
    for result in report.results:
        row, column = report.coordinates(result)
        table[row][column].append(result)
    for cells in table.values():
        for results in cells.values():
            results.sort(key=lambda result: severity(result.status))
    columns = sorted({column for cells in table.values() for column in cells}, key=_dtype_order)
    template = Path(__file__).with_name("_report.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(template)
    text = page.render(report=report, table=table, columns=columns, statuses=STATUSES, version=_core.version)
    path.write_text(_printable(text), encoding="utf-8")


def _dtype_order(name: str) -> tuple[bool, bool, int, str]:
    return "float" in name, name.startswith("u"), int([*re.findall(r"\d+", name), 0][0]), name
