"""Tuples, aggregates, calls, and Python that runs while a kernel compiles."""

import collections
import contextlib

import numpy as np
import pytest
from snippets import build, run

import tilery
import tilery.language as tl

Point = collections.namedtuple("Point", "x values")


@tilery.aggregate
class Counter:
    total: tl.tensor
    step: tl.constexpr = 2

    @tilery.jit
    def bumped(self):
        return tl.core.aggregate_replace(self, total=self.total + self.step)

    @tilery.jit
    def __getitem__(self, scale):
        return self.total * scale

    @tilery.constexpr_function
    def width(self):
        return 2 * self.step

    def reset(self, value, _semantic=None):
        self.total = value


@tilery.aggregate
class Bounded(Counter):
    limit: tl.constexpr = 9


@tilery.jit
def total(*values):
    result = 0
    for i in tl.static_range(len(values)):
        result += values[i]
    return result


@tilery.jit
def apply(function, x, times: tl.constexpr = 2):
    if times == 0:
        return x
    else:
        return apply(function, function(x, x), times - 1)


@tilery.jit
def wider(x):
    return tl.int64 if x.dtype.is_int() else tl.float64


def marked(x, factor, _semantic=None):
    assert isinstance(factor, tl.constexpr)
    return x * factor, factor.value + 1


marked.__triton_builtin__ = True


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a, (b, c) = n, (n + 1, 7)\nresult = a * b + c", 19),
        ("t = (n, 2) + (5,) * 2\nresult = total(*t[1:]) + len(t)", 16),
        ("result = total(*[x * n for x in (1, 2, 3) if x != 2])", 12),
        ("t = (n, 1)\nfor i in range(3):\n    t = (t[1], t[0] + t[1])\nresult = t[1]", 9),
        ("p = Point(values=(n, 2), x=4)\nif n > 0:\n    p = Point(5, (n, n))\nresult = p.x * p.values[1]", 15),
        ("shape: tl.constexpr = [2, 4]\nresult = tl.sum(tl.full(shape, n, tl.int32))", 24),
        ("result = apply(total, n)", 12),
        ("result = (n.to(wider(n)) << 32) >> 33", 1),
        ("c = Counter(n)\nfor i in range(4):\n    c = c.bumped()\nresult = c[10] + c.width()", 114),
        ("c = Counter(n)\nif n > 5:\n    c.reset(n * 2)\nresult = c.total", 3),
        ("c = Counter(n)\nfor i in range(2):\n    c.reset(c.total * 2)\nresult = c.total", 12),
        ("c = Bounded(n, step=4).bumped()\nresult = c.total + c.limit", 16),
        ("result = marked(n, 4)[0] + tl.arange(0, marked(n, 3)[1]).numel", 16),
        ("with contextlib.nullcontext(4) as size:\n    result = tl.sum(tl.arange(0, size))", 6),
    ],
)
def test_structured_values(body, expected):
    names = {value.__name__: value for value in (Point, Counter, Bounded, total, apply, wider, marked, contextlib)}
    assert run(f"{body}\ntl.store(out, result)", 3, **names) == [expected]


def test_a_function_is_compiled_once_for_each_kind_of_argument():
    text = build("total(n), total(n + 1), total(1), total(True), total(1), total(n.to(tl.int8))", total=total)
    assert text.count("tt.func private") == 4


def test_zero_and_negative_zero_are_different_constants():
    @tilery.jit
    def bits(value):
        return tl.cast(value, tl.int32, bitcast=True)

    assert run("tl.store(out, bits(0.0))\ntl.store(out + 1, bits(-0.0))", count=2, bits=bits) == [0, -(2**31)]


def test_tuple_arguments_mix_pointers_numbers_and_constants():
    @tilery.jit
    def kernel(point):
        tl.static_assert(point.values[1] is None)
        tl.store(point.x, point.values[0] + tl.arange(0, point.values[2]).numel)

    out = np.zeros(1, np.int32)
    kernel[(1,)](Point(out, (5, None, tl.constexpr(8))))
    assert out[0] == 13


def test_a_tensor_kept_past_its_compilation_is_refused():
    kept = []

    @tl.core.builtin
    def keep(x, _semantic=None):
        kept.append((x, _semantic))

    @tl.core.builtin
    def fetch(_semantic=None):
        return kept[0][0]

    build("keep(n)", keep=keep)
    ((tensor, compiler),) = kept
    assert tensor.dtype is tl.int32
    with pytest.raises(ValueError, match="no longer being compiled"):
        tl.arange(0, 4, _semantic=compiler)
    with pytest.raises(tilery.CompilationError, match="belongs to another"):
        build("tl.store(out, fetch())", fetch=fetch)
