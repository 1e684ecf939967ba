"""Lanes that are undefined, overflow or break a promise are findings where they are used, and only there."""

import textwrap

import numpy as np
import pytest
import torch
from sanitizing import check, check_fix, findings_of, flags, floats, ints, zeros

HELPERS = """
    @tilery.jit
    def keep(v, live):
        return tl.where(live, v, 0)

    @tilery.jit
    def add(a, b):
        return a + b

    @tilery.jit
    def best(a, a_tag, b, b_tag):
        return tl.maximum(a, b), tl.where(a >= b, a_tag, b_tag)

    @tilery.jit
    def chosen(v, live):
        if live:
            return v
        return 0
"""

# `v` has 11 sound lanes and 5 undefined ones.
PRELUDE = "i = tl.arange(0, 16)\nlive = i < 11\nv = tl.load(x + i, live){}\n"

USED = {
    "stored": "tl.store(out + i, v)",
    "one lane too many": "tl.store(out + i, v, i < 12)",
    "atomic": "tl.atomic_add(out + i, v)",
    "compared by cas": "tl.atomic_cas(out + i, v, tl.full((16,), 1, tl.int32))",
    "address": "tl.load(x + v)",
    "mask": "tl.store(out + i, 1, v > 3)",
    "branch": "if tl.sum(v) > 0:\n    tl.store(out, 1)",
    "loop bound": "for _ in range(tl.max(v)):\n    pass",
    "while": "n = tl.max(v)\nwhile n > 0:\n    n -= 1",
    "argmax": "tl.store(out, tl.argmax(v, 0))",
    "custom reduction": "tl.store(out, tl.reduce(v, 0, add))",
    "reverse scan": "tl.store(out + i, tl.cumsum(v, 0, reverse=True), live)",
    "sort": "tl.store(out + i, tl.sort(v), live)",
    "flip": "tl.store(out + i, tl.flip(v, 0), live)",
    "histogram": "tl.store(out + i, tl.histogram(v, 16))",
    "gather index": "tl.store(out + i, tl.gather(i, v, 0))",
    "where's condition": "tl.store(out + i, tl.where(v > 0, 1, 2))",
    "where's wrong side": "tl.store(out + i, tl.where(live, 0, v))",
    "a float times zero": "tl.store(out, tl.sum(v.to(tl.float32) * live))",
    "as other": "tl.store(out + i, tl.load(x + i, i < 12, other=v))",
    "transposed": "tl.store(out + i[:, None] * 16 + i[None, :], tl.trans(v[:, None] + i[None, :]), live[:, None])",
    "joined": "tl.store(out + tl.arange(0, 32), tl.interleave(v, i), tl.arange(0, 32) < 23)",
    "carried": "total = i\nfor _ in range(3):\n    total += v\ntl.store(out, tl.sum(total))",
    "swapped in a loop": "a, b = v, i\nfor _ in range(3):\n    a, b = b, a\ntl.store(out + i, b)",
    "from a branch": "w = i\nif tl.program_id(0) == 0:\n    w = v\ntl.store(out + i, w)",
    "libdevice": "tl.store(out + i, tl.extra.libdevice.tanh(v.to(tl.float32)))",
    "descriptor": "tl.make_tensor_descriptor(out, [12], [1], [16]).store([0], v)",
    "block pointer": "tl.store(tl.make_block_ptr(out, (12,), (1,), (0,), (16,), (0,)), v, boundary_check=(0,))",
}

DISCARDED = {
    "unused": "tl.sum(v)",
    "masked store": "tl.store(out + i, v * v + 1, live)",
    "where": "tl.store(out, tl.sum(tl.where(live, v, 0)))",
    "in a helper": "tl.store(out, tl.max(keep(v, live)))",
    "masked address": "tl.store(out + i, tl.load(x + v, live, other=0))",
    "and-ed mask": "tl.store(out + i, 1, live & (v > 3))",
    "or-ed mask": "tl.store(out + i, 1, ~live | (v > 3))",
    "an integer times zero": "tl.store(out, tl.sum(v * live))",
    "bits cleared": "tl.store(out + i, v & tl.where(live, -1, 0))",
    "as a divisor": "tl.store(out + i, 100 // v + (1 << v), live)",
    "forward scan": "tl.store(out + i, tl.cumsum(v, 0), live)",
    "custom scan": "tl.store(out + i, tl.associative_scan(v, 0, add), live)",
    "other axis": "tl.store(out + i, tl.sum(v[:, None] + i[None, :], 1), live)",
    "tag of a loser": "tl.store(out, tl.reduce((tl.where(live, i, -1), v), 0, best)[1])",
    "flip": "tl.store(out + i, tl.flip(v, 0), i >= 5)",
    "gather": "tl.store(out + i, tl.gather(v, i % 11, 0))",
    "masked histogram": "tl.store(out + i, tl.histogram(v, 16, live))",
    "split": "tl.store(out + i, tl.split(tl.join(v, i))[1])",
    "joined": "tl.store(out + tl.arange(0, 32), tl.interleave(v, i), tl.arange(0, 32) < 22)",
    "reshaped": "tl.store(out + tl.arange(0, 4), tl.sum(v.reshape(4, 4), 1), tl.arange(0, 4) < 2)",
    "transposed": "tl.store(out + i[:, None] * 16 + i[None, :], tl.trans(v[:, None] + i[None, :]), live[None, :])",
    "map": "tl.store(out + i, tl.map_elementwise(chosen, v, live))",
    "filled by a second load": "tl.store(out + i, tl.load(x + i, ~live, other=v))",
    "swapped in a loop": "a, b = v, i\nfor _ in range(4):\n    a, b = b, a\ntl.store(out + i, b)",
    "overwritten in a loop": "w = v\nfor k in range(2):\n    w = i + k\ntl.store(out + i, w)",
    "branch not taken": "w = i\nif tl.program_id(0) == 1:\n    w = v\ntl.store(out + i, w)",
    "reduction discarded": "tl.store(out, tl.where(tl.program_id(0) == 0, 1, tl.sum(v)))",
    "descriptor": "tl.make_tensor_descriptor(out, [11], [1], [16]).store([0], v)",
}


@pytest.mark.parametrize("name", USED)
def test_an_undefined_lane_that_is_used(name):
    body = PRELUDE.format("  # BUG: undefined-lanes") + USED[name]
    check_fix(body, ("x + i, live)  #", "x + i, live, 0)  #"), 1, HELPERS, x=ints(16), out=torch.zeros(256).int())


@pytest.mark.parametrize("name", DISCARDED)
def test_an_undefined_lane_that_is_discarded(name):
    check(PRELUDE.format("") + DISCARDED[name], 1, HELPERS, x=ints(16), out=torch.zeros(256).int())


def test_the_report_has_the_load_the_reduction_and_the_use():
    body = "total = tl.sum(fetch(x))\nhalf = total / 2\ntl.store(out, half)"
    helpers = """
        @tilery.jit
        def fetch(x):
            return tl.load(x + tl.arange(0, 8), tl.arange(0, 8) < 5)  # BUG: undefined-lanes
    """
    (finding,) = check(body, 1, helpers, x=floats(5), out=zeros(1))
    assert [(call["function"], call["line"]) for call in finding["calls"]] == [("fetch", 9), ("kernel", 3)]
    assert [(note["line"], note["lane"]) for note in finding["related"]] == [(3, [5]), (5, None)]


MATMUL = """
    i = tl.arange(0, 32)
    r, c = i[:, None], i[None, :]
    a = tl.load(x + r * 32 + c, {}){}
    b = tl.load(x + r * 32 + c, {}){}
    tl.store(out + r * 32 + c, tl.dot(a, b), {})
"""
BUG = "  # BUG: undefined-lanes"


@pytest.mark.parametrize(
    "parts",
    [
        ("r < 20", "", "c < 9", "", "(r < 20) & (c < 9)"),
        ("r < 20", BUG, "c < 9", "", "(r < 21) & (c < 9)"),
        ("r < 20", "", "c < 9", BUG, "(r < 20) & (c < 10)"),
        ("c < 20", BUG, "r < 20, 0", "", "r < 1"),
        ("c < 20, 0", "", "r < 20", BUG, "r < 1"),
        ("c < 20, 0", "", "r < 20, 0", "", "None"),
    ],
)
def test_a_dot_spreads_along_rows_and_columns(parts):
    check(MATMUL.format(*parts), x=floats(32, 32), out=zeros(32, 32))


@pytest.mark.parametrize(
    "parts",
    [
        ("c < 20", "", "r < 20, 0", "", "None"),
        ("c < 20, 0", "", "r < 20", "", "None"),
        ("c < 20", BUG, "r < 21, 0", "", "None"),
    ],
)
def test_in_an_integer_dot_zero_cancels_anything(parts):
    check(MATMUL.format(*parts), x=np.ones((32, 32), np.int8), out=flags(32, 32))


def test_a_batched_dot_keeps_its_batches_apart():
    body = """
        n, i = tl.arange(0, 2)[:, None, None], tl.arange(0, 16)
        at = n * 256 + i[None, :, None] * 16 + i[None, None, :]
        a = tl.load(x + at, n < 1)  # BUG: undefined-lanes
        tl.store(out + at, tl.dot(a, a), n < 2)
    """
    check_fix(body, ("n < 2", "n < 1"), x=floats(512), out=zeros(512))


def test_a_scaled_dot_takes_in_its_scales():
    body = """
        i, k = tl.arange(0, 32), tl.arange(0, 1)
        a = tl.load(x + i[:, None] * 32 + i[None, :]).to(tl.float8e5)
        scale = tl.load(scales + i[:, None] + k[None, :], i[:, None] < 20)  # BUG: undefined-lanes
        tl.store(out + i[:, None] * 32 + i[None, :], tl.dot_scaled(a, scale, "e5m2", a, None, "e5m2"), i[:, None] < 21)
    """
    check_fix(body, ("21", "20"), x=floats(1024), scales=np.full(32, 127, np.uint8), out=zeros(1024))


def test_a_masked_atomic_a_stray_gather_and_a_masked_scalar_are_undefined():
    body = """
        i = tl.arange(0, 8)
        old = tl.atomic_add(x + i, 1, i < 5)  # BUG: undefined-lanes
        picked = tl.gather(i, i + 1, 0)  # BUG: undefined-lanes
        one = tl.load(x, n < 0)  # BUG: undefined-lanes
        tl.store(out + i, old)
        tl.store(out + 8 + i, picked)
        tl.store(out + 16 + i, one + i)
    """
    check(body, x=flags(8), out=flags(24), n=5)


def test_block_pointers_and_descriptors_pad_with_zeros():
    body = """
        a = tl.load(tl.make_block_ptr(x, (5,), (1,), (0,), (8,), (0,)), boundary_check=(0,))
        tl.store(out, tl.sum(a + tl.make_tensor_descriptor(x, [5], [1], [8]).load([0])))
    """
    check(body, x=torch.ones(5), out=zeros(1))


def test_an_early_return_leaves_nothing_undefined():
    body = "if tl.program_id(0) > 1:\n    return\ntl.store(out + tl.program_id(0), chosen(5, tl.program_id(0) == 0))"
    check(body, 4, HELPERS.replace("return v", "return v + tl.program_id(0)"), out=flags(2))


ARITHMETIC = {
    "address": ("tl.load(x + i * big // big)  # BUG: int32-overflow", ("i *", "i.to(tl.int64) *")),
    "widened too late": (
        "tl.load(x + (i * big).to(tl.int64) // big)  # BUG: int32-overflow",
        ("(i *", "(i.to(tl.int64) *"),
    ),
    "wraps back inside": ("tl.load(x + (i * big * 4) % 16)  # BUG: int32-overflow", ("i *", "i.to(tl.int64) *")),
    "scalar": ("tl.store(out + (tl.program_id(0) + 4) * big, 1)  # BUG: int32-overflow", ("+ 4", "+ 0")),
    "mask": ("tl.store(out + i, 1, i + big + (big - 5) < big)  # BUG: int32-overflow", ("- 5", "- 16")),
    "difference": ("tl.load(x + i, -big - big - i < 0, 0)  # BUG: int32-overflow", ("- i", "+ i")),
    "loop bound": ("for k in range(big * 4):  # BUG: int32-overflow\n    pass", ("* 4", "* 0")),
    "carried": (
        "at = i\nfor _ in range(4):\n    at += big  # BUG: int32-overflow\ntl.load(x + at, at < 16, 0)",
        ("at = i", "at = i.to(tl.int64)"),
    ),
    "int8": ("tl.load(x + i.to(tl.int8) * 16 // 16)  # BUG: int8-overflow", ("int8)", "int16)")),
    "int64": ("tl.load(x + (i // 4).to(tl.int64) * big * big * 16 % 4)  # BUG: int64-overflow", (" * 16", "")),
    "shifted astray": (
        "at = i << 28  # BUG: int32-overflow\ntl.load(x + (at >> 28))  # BUG: out-of-bounds-load",
        ("28", "20"),
    ),
    "descriptor offset": (
        "tl.make_tensor_descriptor(out, [16], [1], [16]).load([big * 4])  # BUG: int32-overflow",
        ("* 4", "* 0"),
    ),
    "division": ("tl.store(out + i, 7 // i)  # BUG: division-by-zero", ("7 // i", "7 // i, i > 0")),
    "remainder": ("tl.load(x + i % (big - big))  # BUG: division-by-zero", ("- big", "- 1")),
    "unsigned": ("tl.store(out + i, 7 % i.to(tl.uint32))  # BUG: division-by-zero", ("i.to", "(i + 1).to")),
    "padded divisor": (
        "tl.store(out, tl.sum(i // tl.load(x + i, i < 9, other=0)))  # BUG: division-by-zero",
        ("other=0", "other=1"),
    ),
    "guarded result": ("tl.store(out + i, tl.where(i > -1, 7 // i, 0))  # BUG: division-by-zero", ("-1", "0")),
    "cdiv": ("tl.store(out, tl.cdiv(big, big - big))  # BUG: division-by-zero", ("- big", "- 1")),
    "shift left": ("tl.store(out + i, 1 << (i * 3))  # BUG: oversized-shift", ("* 3", "* 2")),
    "negative shift": ("tl.store(out + i, big >> (i - 1))  # BUG: oversized-shift", ("- 1", "+ 1")),
    "cast": ("tl.store(out + i, (i * 8.6).to(tl.int8))  # BUG: out-of-range-cast", ("8.6", "8.5")),
    "cast below": ("tl.store(out + i, (i * -8.7).to(tl.int8))  # BUG: out-of-range-cast", ("8.7", "8.59")),
    "unsigned cast": ("tl.store(out + i, (i - 1.0).to(tl.uint8))  # BUG: out-of-range-cast", ("1.0", "0.5")),
    "cast of a NaN": ("tl.store(out + i, i / i)  # BUG: out-of-range-cast", ("/ i", "/ 2")),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_that_goes_wrong(name):
    body, fix = ARITHMETIC[name]
    check_fix("i = tl.arange(0, 16)\n" + body, fix, x=ints(16), out=torch.zeros(16).int(), big=2**30)


MEANT_TO_WRAP = {
    "stored hash": "tl.store(out + i, i * big + 12345)",
    "masked hash": "tl.load(x + (((i * 1103515245) ^ (i * big)) & 15))",
    "high bits": "tl.load(x + ((i * 1103515245 >> 16) & 15))",
    "unsigned": "tl.load(x + i.to(tl.uint32) * 2654435761 % 16)",
    "read as unsigned": "tl.load(x + (i * big).to(tl.uint32) % 13)",
    "asked for": "tl.load(x + tl.abs(tl.mul(i, 1103515245, sanitize_overflow=False) % 16))",
    "random mask": "tl.store(out + i, 1, tl.rand(big, i) > 0.5)",
    "random counter": "tl.store(out + i, 1, tl.rand(7, i * big) > 0.5)",
    "random index": "tl.load(x + tl.abs(tl.randint(big, i).to(tl.int32) % 16))",
    "masked off": "tl.load(x + i * big // big, i < 2, 0)",
    "packed index": "tl.load(x + ((i.to(tl.int64) << 32) + i).to(tl.int32))",
    "sign extension": "tl.load(x + 8 + ((i << 28) >> 28))",
    "where on a hash": "tl.store(out + i, tl.where(i * 1103515245 > 0, 1, 2))",
    "float division": "tl.store(out + i, (1.0 / i) > 0)",
}


@pytest.mark.parametrize("name", MEANT_TO_WRAP)
def test_arithmetic_that_is_meant(name):
    check("i = tl.arange(0, 16)\n" + MEANT_TO_WRAP[name], x=ints(16), out=flags(16), big=2**30)


def test_an_overflow_shows_its_operands():
    (finding,) = findings_of("tl.load(x + (n * n) % 4)", x=ints(4), n=70000)
    assert "70000 * 70000 overflows int32 and gives 605032704" in finding["message"]


HINTS = {
    "scalar": ("tl.load(x + tl.multiple_of(n + 0, 8))", ("8)", "4)")),
    "parameter": ("tl.multiple_of(n, 8)", ("8)", "4)")),
    "loop index": ("for k in range(0, 32, n):\n    tl.multiple_of(k, 8)", ("32, n", "32, 16")),
    "pointer": ("tl.multiple_of(x + n + 1, 16)", (" + 1", "")),
    "start of a run": ("tl.store(out + i, tl.load(x + tl.multiple_of(n + i, 16)))", ("n + i", "4 * n + i")),
    "every lane": ("tl.store(out + tl.multiple_of(i * 2, 4), 1.0)", ("* 2", "* 4")),
    "strided": ("tl.store(out + i, tl.load(x + tl.max_contiguous(i * 2, 16)))", ("* 2", "+ 2")),
    "wrapped": ("tl.store(out + i, tl.load(x + tl.max_contiguous(i % n, 16)), i < 16)", ("i < 16", "i < n")),
    "constancy": ("tl.store(out + i, tl.load(x + tl.max_constancy(i // 2, 4)))", ("// 2", "// 4")),
    "rows": (
        "tl.store(out + i, tl.sum(tl.load(tl.multiple_of(x + i[:, None] * 5 + i[None, :], (16, 16))), 1))",
        ("* 5", "* 4"),
    ),
    "assume": ("tl.assume(n % 8 == 0)", ("8", "4")),
}


@pytest.mark.parametrize("name", HINTS)
def test_a_false_hint(name):
    body, fix = HINTS[name]
    check_fix(f"i = tl.arange(0, 16)\n{body}  # BUG: false-hint", fix, x=torch.ones(128), out=zeros(64), n=12)


def test_a_hint_is_reported_at_its_own_line_and_only_if_reached():
    body = """
        start = tl.program_id(0) * 12
        other = start + 1
        if n < 0:
            tl.multiple_of(other, 8)
        start = tl.multiple_of(start, 8)  # BUG: false-hint
    """
    (finding,) = check(body, 3, n=5)
    assert (finding["program"], finding["count"]) == ([1, 0, 0], 1)


def combining(use, parameters, result, x, mark=""):
    helper = f"@tilery.jit\ndef combine({parameters}):\n{textwrap.indent(result, '    ')}"
    body = f"i = tl.arange(0, 64)\nv = tl.load(x + i)\nresult = {use}{mark}"
    return check(body, 1, helper, x=x)


NOISE = np.random.default_rng(0).normal(size=64)
REDUCE, SCAN = "tl.reduce(v, 0, combine)", "tl.associative_scan(v, 0, combine)"


@pytest.mark.parametrize("use", [REDUCE, SCAN])
@pytest.mark.parametrize("x", [ints(64), floats(64), NOISE.astype(np.float16), NOISE, np.ones(64, np.float32)])
@pytest.mark.parametrize("result", ["a - b", "a * a + b", "a + 2 * b"])
def test_a_combine_function_that_is_not_associative(use, x, result):
    combining(use, "a, b", f"return {result}", x, "  # BUG: non-associative-combine")


@pytest.mark.parametrize("result", ["(a + b) / 2", "a * 0.9 + b", "tl.abs(a - b)", "tl.exp(a) + b"])
def test_the_usual_mistakes_in_a_combine_function(result):
    combining(SCAN, "a, b", f"return {result}", NOISE.astype(np.float32), "  # BUG: non-associative-combine")


ASSOCIATIVE = {
    "sum": (REDUCE, "a, b", "return a + b"),
    "product": (SCAN, "a, b", "return a * b"),
    "last": (SCAN, "a, b", "return b"),
    "norm": (REDUCE.replace("(v", "(v.to(tl.float32)"), "a, b", "return tl.sqrt(a * a + b * b)"),
    "branch": (REDUCE, "a, b", "if a > b:\n    return a\nreturn b"),
    "log-sum-exp": (
        SCAN.replace("(v", "(v.to(tl.float32)"),
        "a, b",
        "m = tl.maximum(a, b)\nreturn m + tl.log(tl.exp(a - m) + tl.exp(b - m))",
    ),
    "recurrence": ("tl.associative_scan((v, tl.flip(v, 0)), 0, combine)", "a, x, b, y", "return a * b, x * b + y"),
    "sorted keys": (
        "tl.associative_scan((i // 5, v), 0, combine, reverse=True)",
        "j, a, k, b",
        "return k, tl.where(j == k, a + b, b)",
    ),
    "welford": (
        "tl.reduce((v.to(tl.float32), i * 0.0, (i < 50) * 1.0), 0, combine)",
        "m, s, w, n, t, u",
        "d = n - m\nr = tl.where(w + u == 0, 0.0, u / (w + u))\nreturn m + d * r, s + t + d * d * w * r, w + u",
    ),
}


@pytest.mark.parametrize("name", ASSOCIATIVE)
@pytest.mark.parametrize(
    "x", [NOISE.astype(np.float16), (NOISE * 1e3).astype(np.float32), (NOISE + 1e4).astype(np.float32)]
)
def test_a_combine_function_that_only_rounds(name, x):
    combining(*ASSOCIATIVE[name], x)


NON_FINITE = {
    "e = tl.exp(v * 20)  # BUG: non-finite\ntl.store(out + i, e / tl.sum(e))": ("* 20", "* 2"),
    "r = tl.log(v - 2)  # BUG: non-finite\ntl.store(out + i, r * 2)": ("- 2", "+ 2"),
    "m = tl.where(i < 0, v, -float('inf'))\ntl.store(out + i, m - tl.max(m))  # BUG: non-finite": ("< 0", "< 1"),
    "tl.store(out + i, (v * 1e4).to(tl.float16))  # BUG: non-finite": ("1e4", "1e3"),
    "tl.store(out, tl.sum(v * 4e37))  # BUG: non-finite": ("e37", "e30"),
    "tl.store(out + i, 1 / (v - 8), i < 8)  # BUG: non-finite": ("i < 8", "i < 7"),
}


@pytest.mark.parametrize("body", NON_FINITE)
def test_the_first_op_that_makes_a_nan_or_an_infinity_on_request(body):
    text = "i = tl.arange(0, 8)\nv = tl.load(x + i)\n" + body
    check_fix(text, NON_FINITE[body], settings={"sanitize_nan": True}, x=floats(8), out=zeros(8))
    assert findings_of(text, x=floats(8), out=zeros(8)) == []


def test_a_nan_that_was_loaded_is_not_the_kernels_doing():
    check("tl.store(x, tl.load(x) * 2)", settings={"sanitize_nan": True}, x=np.full(1, np.nan, np.float32))
