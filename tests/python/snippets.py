"""Kernels made from a few lines of text, for tests that are tables of source."""

import itertools
import linecache
import textwrap

import numpy as np

import tilery
import tilery.language as tl
from tilery.backends.compiler import parse_target
from tilery.compiler import ASTSource

_serial = itertools.count()


def define(source, **names):
    """Runs Python text as if it were a file, and gives its globals."""
    source = textwrap.dedent(source).lstrip("\n")
    file = f"<snippet {next(_serial)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"__name__": "snippet", "tilery": tilery, "tl": tl, **names}
    exec(compile(source, file, "exec"), scope)
    return scope


def kernel(body, **names):
    """A kernel of this body. Its parameters are `out`, a pointer to int32, and `n`, a run-time int32."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return define(f"@tilery.jit(do_not_specialize=['n'])\ndef kernel(out, n):\n{body}\n", **names)["kernel"]


def run(body, n=0, count=1, dtype=np.int32, options=None, **names):
    """The first `count` values that the body stores."""
    out = np.zeros(count, dtype)
    kernel(body, **names)[(1,)](out, n, **(options or {}))
    return out.tolist()


def build(body, target="cpu", **names):
    """The frontend's IR for the body, as text."""
    source = ASTSource(kernel(body, **names), {"out": "*i32", "n": "i32"})
    target = parse_target(target)
    options = tilery.compiler.make_backend(parse_target("cpu")).parse_options({})
    return source._make_ir(target, options).text()
