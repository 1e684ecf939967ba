"""Habits from PyTorch, NumPy and older Triton get an error that names the spelling that works."""

import math

import pytest
from snippets import build, kernel, run

from tilery.compiler.errors import CompilationError
from tilery.runtime.errors import OutOfBoundsError


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("tl.tanh(n)", "Use libdevice.tanh"),
        ("tl.math.pow(n, n)", "Use libdevice.pow"),
        ("tl.max(tl.arange(0, 4), tl.arange(0, 4))", "use tl.maximum"),
        ("out.shape[0]", "pass an array's sizes as arguments"),
        ("tl.libdevice.erf(n)", "from triton.language.extra import libdevice"),
        ("n.maximum(0)", "Use tl.maximum"),
        ("n.half()", r"\.to\(tl.float16\)"),
        ("n.mean()", "Divide tl.sum"),
        ("float(n)", r"float is Python's.*\nCast with \.to\(tl.float32\)"),
        ("math.sqrt(n)", "Use tl.sqrt"),
        ("math.factorial(n)", "Pass it constants"),
        ("tl.load(out, maks=True)", "'maks'.*\nIts parameters are pointer, mask, other"),
        ("tl.arange(4)", "Its parameters are start, end.$"),
        ("n.to()", "Its parameters are dtype"),
        ("out[n]", r"tl.load\(pointer \+ offsets\)"),
        ("out + n / 2", "divide with `//`"),
        ("tl.arange(0, 4).reshape(2, -1)", "No extent is inferred"),
    ],
)
def test_compile_errors(body, advice):
    with pytest.raises(CompilationError, match=advice):
        build(body, math=math)


def test_a_misspelt_keyword_is_shown():
    with pytest.raises(TypeError, match=r"argument 'n'; the keywords given are \['N'\]"):
        kernel("pass")[(1,)](None, N=1)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("reads", [True, False])
def test_bounds_errors(count, reads):
    with pytest.raises(OutOfBoundsError, match="Mask the lanes") as caught:
        run("tl.store(out, tl.load(out + 2))" if reads else "tl.store(out + 2, 0)", count=count)
    assert ("TILERY_BOUNDS=warn" in str(caught.value)) == reads
    assert (".contiguous()" in str(caught.value)) == (count == 1)
