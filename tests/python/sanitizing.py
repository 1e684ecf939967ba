"""Runs a kernel's body under the sanitizer. A line that ends in `# BUG: kind, kind` must be reported as those."""

import re
import textwrap

import numpy as np
from snippets import define

import tilery
from tilery.runtime.errors import SanitizerError


def floats(*shape):
    """Distinct values, none of them zero."""
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def ints(*shape):
    return floats(*shape).astype(np.int32)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def flags(*shape):
    return zeros(*shape, dtype=np.int32)


def marks(source):
    lines = enumerate(source.splitlines(), 1)
    return {
        (kind, number)
        for number, line in lines
        for kinds in re.findall(r"# BUG: (.*)", line)
        for kind in kinds.split(", ")
    }


def source_of(body, parameters, helpers=""):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"@tilery.jit\ndef kernel({', '.join(parameters)}):\n{body}\n{textwrap.dedent(helpers)}"


def findings_of(body, grid=1, helpers="", settings=None, **arguments):
    kernel = define(source_of(body, arguments, helpers))["kernel"]
    try:
        with tilery.settings(sanitize=True, **(settings or {})):
            kernel[grid if isinstance(grid, tuple) else (grid,)](**arguments)
    except SanitizerError as error:
        return error.findings
    return []


def check(body, grid=1, helpers="", settings=None, **arguments):
    """The findings are exactly those marked. It gives them."""
    findings = findings_of(body, grid, helpers, settings, **arguments)
    found = {(finding["kind"], finding["line"]) for finding in findings}
    assert found == marks(source_of(body, arguments, helpers)), findings
    return findings


def check_fix(body, fix, *rest, **arguments):
    """The findings are those marked, and with `fix`, a pair of old and new text, there are none."""
    assert fix[0] in body and "# BUG" in body + "".join(map(str, rest)) + arguments.get("helpers", "")
    fresh = {name: np.copy(value) if getattr(value, "base", 0) is None else value for name, value in arguments.items()}
    findings = check(body, *rest, **arguments)
    assert findings_of(body.replace(*fix), *rest, **fresh) == []
    return findings
