"""What the bounds decide and what they leave undecided, on kernels of a few lines."""

import re
import textwrap
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from snippets import define

import tilery
from tilery.backends.compiler import parse_target
from tilery.conformance._judge import judge
from tilery.conformance._subjects import Launch, Numerics, find_subject
from tilery.language.extra import libdevice
from tilery.runtime.errors import DeviceAssertionError, OutOfBoundsError

N = 256
UNDEFINED, CLOSE, ORDER, UNDOCUMENTED, WIDE = "undefined", "too close", "the order", "no documented", "wider than"
HELPERS = """
@tilery.jit
def recur(a, b, c, d):
    return a * c, b * c + d

@tilery.jit
def welford(mean, spread, count, other_mean, other_spread, other_count):
    step, total = other_mean - mean, count + other_count
    share = other_count / total
    return mean + step * share, spread + other_spread + step * step * count * share, total

@tilery.jit
def first(a, b):
    return a

@tilery.jit
def halvings(x):
    count = 0
    while x > 1:
        x, count = x * 0.5, count + 1
    return count

@tilery.jit
def swapped(a, b):
    return b, a
"""


def record(body, subject, grid=1, dtype=np.float32, x=None, **options):
    """`v` is loaded from x, `i` counts the lanes, and `r`, if the body assigns it, is stored in out."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    store = "    tl.store(out + tl.program_id(0) * 256 + i, r)\n" if re.search(r"\br = ", body) else ""
    head = "@tilery.jit\ndef kernel(x, work, out):\n    i = tl.arange(0, 256)\n    v = tl.load(x + i)\n"
    kernel = define(f"{HELPERS}\n{head}{body}\n{store}", libdevice=libdevice)["kernel"]
    x = np.random.default_rng(0).standard_normal(16 * N).astype(np.float32) if x is None else x
    args = (x, np.zeros(N, np.int32), np.zeros(grid * N, dtype))
    return Launch.record(kernel, (grid,), args, options, find_subject(subject).target)


def run(body, subject="sim:sm_90", **keywords):
    launch = record(body, subject, **keywords)
    return launch, find_subject(subject).run(launch)


def nudged(launch, outputs, factor):
    """With the largest element of `out` off by that factor."""
    outputs = replace(outputs, storages=[storage.copy() for storage in outputs.storages])
    out = launch.arrays(outputs)["out"]
    out[np.argmax(np.nan_to_num(abs(out), posinf=0))] *= factor
    return outputs


SQUARE = "m = tl.reshape(v, (16, 16))\n"

# A body, and the relative error in one element that must be noticed.
DECIDED = {
    "exact ops": ("r = tl.maximum(tl.div_rn(v + 1, v - 3), tl.sqrt_rn(tl.abs(v)))", 2e-7),
    "division by powers of two": ("r = tl.floor(tl.floor(v * 99) / 4) + v / (1 << i % 31).to(tl.float32)", 2e-7),
    "contraction": ("r = v * v - v * 0.3", 5e-7),
    "a negated product": ("r = -(v * v) + v", 5e-7),
    "math": ("r = tl.exp(v) + tl.log(v * v + 1) + tl.sin(v * 3) * tl.erf(v) + tl.rsqrt(v * v + 1)", 3e-6),
    "libdevice": ("r = libdevice.tanh(v / 3) + libdevice.pow(v * v + 1, v / 7) + libdevice.hypot(v / 3, v)", 3e-6),
    "a fast form": ("r = libdevice.fast_expf(v)", 2e-6),
    "one approximate instruction": (
        'r = tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=r,r", [v / 3], tl.float32, True, 1)',
        2e-6,
    ),
    "exact assembly": ('r = tl.inline_asm_elementwise("add.f32 $0, $1, $1;", "=r,r", [v], tl.float32, True, 1)', 2e-7),
    "a sum": ("r = v + tl.sum(v * v)", 1e-4),
    "a sum of shuffled lanes": ("r = v + tl.sum(tl.cat(v, v + 1, can_reorder=True) * 2)", 2e-4),
    "a product scan": ("r = tl.cumprod(1 + v / 64, 0)", 5e-4),
    "a linear recurrence": ("r = tl.associative_scan((tl.sigmoid(v), v), 0, recur)[1]", 2e-3),
    "Welford's variance": ("r = v * 0 + tl.reduce((v, v * 0, v * 0 + 1), 0, welford)[1]", 5e-3),
    "argmax": ("r = v * tl.argmax(tl.exp(v), 0)", 2e-7),
    "argmin of rows": (SQUARE + "r = tl.ravel(m * tl.argmin(m / 3, 1)[:, None])", 2e-7),
    "a bitcast between floats": ("r = (v + 9).to(tl.bfloat16).to(tl.float16, bitcast=True)", 2e-7),
    "a sort": ("r = tl.sort(v)", 2e-7),
    "a gather": ("r = tl.gather(v / 3, 255 - i, 0)", 1e-6),
    "a histogram": ("r = tl.histogram((v * v * 8).to(tl.int32), 256).to(tl.float32)", 2e-7),
    "a map with a loop": ("r = tl.map_elementwise(halvings, v * 64).to(tl.float32)", 2e-7),
    "a map of pairs": ("r = tl.map_elementwise(swapped, v / 3, pack=2)[0]", 1e-6),
    "memory": ("tl.store(x + i, tl.exp(v))\ntl.debug_barrier()\nr = tl.load(x + 255 - i)", 2e-6),
    "memory as halves": (
        "tl.store(x + i, v + 1)\ntl.debug_barrier()\nr = tl.load(x.to(tl.pointer_type(tl.bfloat16)) + 2 * i + 1)",
        2e-7,
    ),
    "a loop": ("r = v\nfor _ in range(20):\n    r = r * 0.5 + v / 3", 3e-6),
    "lanes that a mask hides": ("r = tl.where(i < 9, tl.load(x + i, i < 9), 1.0)", 2e-7),
    "infinities": ("r = tl.exp(tl.where(i % 2 == 0, v, float('-inf')))", 2e-6),
    "NaNs": ("r = tl.log(v)", 1e-6),
    "an atomic's own old value": ("tl.atomic_add(x + i, v)\nr = tl.atomic_add(x + i, v)", 2e-7),
    "a dot": (SQUARE + "r = tl.ravel(tl.dot(m.to(tl.float16), m.to(tl.float16)))", 2e-7),
    "a dot of bounds": (SQUARE + "r = tl.ravel(tl.dot(tl.exp(m).to(tl.bfloat16), m.to(tl.bfloat16), m / 3))", 2e-6),
    "a folded dot": (SQUARE + "r = tl.ravel(tl.dot(m, m) + m)", 2e-6),
    "a dot in halves": (SQUARE + "h = m.to(tl.float16)\nr = tl.ravel(tl.dot(h, h, out_dtype=tl.float16))", 2e-7),
    "a dot by FMA": (SQUARE + "r = tl.ravel(tl.dot(m / 3, m, input_precision='ieee'))", 5e-6),
    "a dot in parts": (SQUARE + "r = tl.ravel(tl.dot(m, m, input_precision='tf32x3'))", 1e-4),
    "a masked dot": (SQUARE + "r = tl.ravel(tl.dot(m, m, tl.where(m > 0, m / 3, float('-inf'))))", 2e-6),
}


@pytest.mark.parametrize("case", DECIDED)
def test_a_right_result_is_decided_and_one_a_little_off_is_wrong(case):
    body, error = DECIDED[case]
    launch, outputs = run(body)
    verdict = judge(launch, outputs)
    assert (verdict.wrong, verdict.undecided) == (0, 0), str(verdict)
    assert judge(launch, nudged(launch, outputs, 1 + error)).wrong == 1


LOCKED_SUM = """
while tl.atomic_cas(work, 0, 1) == 1:
    pass
tl.store(out + i, tl.load(out + i) + v * tl.program_id(0))
tl.debug_barrier()
tl.atomic_xchg(work, 0)
"""
WAITS_FOR_A_LATER_PROGRAM = """
if tl.program_id(0) == 0:
    while tl.load(work, volatile=True) == 0:
        pass
    tl.store(out + i, tl.load(out + 256 + i))
else:
    tl.store(out + 256 + i, v)
    tl.debug_barrier()
    tl.atomic_xchg(work, 1)
"""
THIRD = "third = tl.load(x) / 3\n"

# A body, the grid, the reason, and how many elements it leaves undecided.
UNDECIDED = {
    "division by zero": ("r = (7 // (i - 5)).to(tl.float32)", 1, UNDEFINED, 1),
    "a long shift": ("r = (1 << i).to(tl.float32)", 1, UNDEFINED, 224),
    "a float past an integer's range": ("r = (i * 1e7).to(tl.int32).to(tl.float32)", 1, UNDEFINED, 41),
    "masked lanes": ("r = tl.load(x + i, i < 200)", 1, UNDEFINED, 56),
    "masked lanes in a sum": ("r = v + tl.sum(tl.load(x + i, i < 200))", 1, UNDEFINED, 256),
    "two values for one address": ("tl.store(out + i // 2, v)", 1, UNDEFINED, 128),
    "a comparison": ("r = tl.where(v / 3 < tl.div_rn(v, 3.0), 1.0, 1.000001)", 1, CLOSE, 256),
    "a tie": ("r = v * tl.argmax(tl.abs(i - 127.5) / 3, 0)", 1, CLOSE, 256),
    "a floor": ("r = tl.floor((i + 1) / 100)", 1, CLOSE, 2),
    "a branch": (THIRD + "if third < tl.div_rn(tl.load(x), 3.0):\n    tl.store(out + i, v, i < 9)", 1, CLOSE, 9),
    "a loop's end": ("r = v\nfor _ in range(((tl.load(work) + 6.0) / 3).to(tl.int32)):\n    r += 1", 1, CLOSE, 256),
    "an address": ("tl.store(out + ((tl.load(work) + 6.0) / 3).to(tl.int32), 1.0)", 1, CLOSE, 2),
    "a shuffle": ("r = tl.ravel(tl.reshape(v, (16, 16)), can_reorder=True)", 1, ORDER, 256),
    "a region that does not commute": ("r = v * 0 + tl.reduce(i, 0, first)", 1, ORDER, 256),
    "a counter": ("r = v + tl.atomic_add(work, 1)", 3, ORDER, 768),
    "slots from a counter": ("tl.store(out + tl.atomic_add(work, 1), tl.program_id(0))", 3, ORDER, 768),
    "a lock": (LOCKED_SUM, 4, ORDER, 257),
    "a wait": (WAITS_FOR_A_LATER_PROGRAM, 2, ORDER, 256),
    "a rough function": ("r = libdevice.fast_tanf(v)", 1, UNDOCUMENTED, 256),
    "cancellation": ("r = v / 3 - tl.div_rn(v, 3.0)", 1, WIDE, 256),
}


@pytest.mark.parametrize("case", UNDECIDED)
def test_what_cannot_be_decided_is_counted_with_its_reason(case):
    body, grid, reason, count = UNDECIDED[case]
    launch, outputs = run(body, "interp", grid=grid)
    verdict = judge(launch, replace(outputs, numerics=Numerics.of(parse_target("sm_90"), "")))
    assert verdict.ok, str(verdict)
    assert {reason if reason in text else text: number for text, number in verdict.reasons.items()} == {reason: count}


def test_an_undecided_element_outside_even_its_wide_bound_is_wrong():
    launch, outputs = run(UNDECIDED["a comparison"][0], "interp")
    assert judge(launch, nudged(launch, outputs, 1.01)).wrong == 1


def test_undefined_cases_can_be_held_to_the_references_values():
    launch, outputs = run("r = (7 // (i - 5)).to(tl.float32) + tl.load(x + i, i < 200)")
    assert not judge(launch, outputs, pin_undefined=True).undecided
    launch.arrays(outputs)["out"][255] = 3
    assert (judge(launch, outputs).wrong, judge(launch, outputs, pin_undefined=True).wrong) == (0, 1)


@pytest.mark.parametrize("body", ["tl.atomic_add(out + i % 8, v)", "tl.atomic_max(out + i % 8, v / 3)"])
def test_atomics_of_many_programs_are_decided(body):
    launch, outputs = run(body, grid=16)
    verdict = judge(launch, outputs)
    assert (verdict.elements, verdict.wrong, verdict.undecided) == (8, 0, 0)
    assert judge(launch, nudged(launch, outputs, 1.001)).wrong == 1


def test_programs_that_update_their_own_parts_in_place_are_decided():
    launch, outputs = run("at = x + tl.program_id(0) * 256 + i\ntl.store(at, tl.load(at) + 1)", grid=16)
    verdict = judge(launch, outputs)
    assert (verdict.elements, verdict.wrong, verdict.undecided) == (16 * N, 0, 0)


@pytest.mark.parametrize(("body", "wrong"), [("r = v", 1), ("r = v + 1", 0)])
def test_a_nan_keeps_its_payload_unless_arithmetic_made_it(body, wrong):
    launch, outputs = run(body, "interp", x=np.full(N, np.nan, np.float32))
    launch.arrays(outputs)["out"].view(np.uint32)[3] ^= 1
    assert judge(launch, outputs).wrong == wrong


LARGEST = float(np.finfo(np.float32).max)


@pytest.mark.parametrize(
    ("expression", "x", "seen", "ok"),
    [
        ("v / 0.99609375", 3.3895314e38, LARGEST, True),
        ("v / 0.9", 3.3895314e38, LARGEST, False),
        ("libdevice.log1p(v)", -1.1754942e-38, 0.0, True),
        ("libdevice.log1p(v)", -0.0, 0.0, False),
        ("libdevice.pow(v, -1.0)", 1e-45, 2.0**127, True),
    ],
)
def test_what_an_h100_gives_at_the_ends_of_the_range_is_allowed_and_no_more(expression, x, seen, ok):
    launch, outputs = run(f"r = {expression}", "interp", x=np.full(N, x, np.float32))
    launch.arrays(outputs)["out"][:] = seen
    assert judge(launch, outputs).ok == ok


def test_a_power_that_just_fits_in_f64_is_allowed():
    x = np.finfo(np.float64).max * np.resize([1.0, -1.0], N)
    launch, outputs = run("r = libdevice.pow(v, tl.full((256,), 1, tl.float64))", x=x, dtype=np.float64)
    assert judge(launch, outputs).ok


def test_the_sign_of_a_zero_counts():
    launch, outputs = run("r = tl.abs(v) * 0", "interp")
    launch.arrays(outputs)["out"][3] = -0.0
    assert "out[3] is -0.0, not 0.0" in str(judge(launch, outputs))


def test_a_write_that_the_reference_does_not_make_is_wrong():
    launch, outputs = run("r = v", "interp")
    launch.arrays(outputs)["work"][7] = 5
    assert "work[7] changed from 0 to 5, but the reference does not write it" in str(judge(launch, outputs))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_output_is_judged_whole(threads):
    launch, outputs = run("r = v + 1", "interp", grid=3100)
    wrong = list(range(5, 3100 * N, 70001))
    launch.arrays(outputs)["out"][wrong] += np.arange(1, len(wrong) + 1)
    with tilery.settings(threads=threads):
        (output,) = judge(launch, outputs).outputs
    assert (output.elements, output.wrong, output.worst.index) == (3100 * N, len(wrong), (wrong[-1],))
    assert [example.index[0] for example in output.examples] == wrong[:8]
    assert output.rms == pytest.approx(np.sqrt(np.mean((launch.arrays()["x"][:N] + 1) ** 2)))


LONG_FP8_DOT = """
rows, depth = tl.arange(0, 64), tl.arange(0, 128)
acc = tl.zeros((64, 64), tl.float32)
for k in range(0, 2048, 128):
    a = tl.load(x + rows[:, None] * 2048 + k + depth[None, :])
    b = tl.load(x + (64 + rows[None, :]) * 2048 + k + depth[:, None])
    acc = tl.dot(a, b, acc, max_num_imprecise_acc={})
tl.store(out + rows[:, None] * 64 + rows[None, :], acc, tl.program_id(0) == 0)
"""


@pytest.mark.parametrize("most", [None, 0, 64])
def test_a_long_fp8_dot_is_judged_to_the_bit(most):
    x = np.random.default_rng(0).standard_normal(128 * 2048).astype(ml_dtypes.float8_e4m3fn)
    launch = replace(record(LONG_FP8_DOT.format(most), "sim:sm_90", grid=16, x=x), grid=(1, 1, 1))
    (output,) = judge(launch, find_subject("sim:sm_90").run(launch)).outputs
    assert (output.elements, output.wrong, output.undecided, output.widest) == (4096, 0, 0, 0)


@pytest.mark.parametrize("target", ["sm_100", "gfx942"])
def test_a_unit_with_no_known_rule_is_bounded_for_any_order(target):
    launch, outputs = run(DECIDED["a dot"][0])
    outputs = replace(outputs, numerics=Numerics.of(parse_target(target), ""))
    assert (judge(launch, outputs).wrong, judge(launch, outputs).undecided) == (0, 0)
    assert judge(launch, nudged(launch, outputs, 1 + 1e-4)).wrong == 1


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("r = tl.load(work + i + 1)", OutOfBoundsError, "offset 256 of argument 'work'"),
        ("tl.device_assert(i < 9, 'too far')", DeviceAssertionError, "lane 9: too far"),
    ],
)
def test_a_fault_of_the_kernel_is_raised_with_its_line(body, error, message):
    launch = record(body, "interp", debug=True)
    with pytest.raises(error, match=f"{message}.*\n.*\n.*{re.escape(body)}"):
        judge(launch, launch.outputs({}, Numerics()))


def test_every_approximate_function_of_libdevice_has_a_row():
    root = Path(__file__).parents[2]
    functions = (root / "interp/libdevice/functions.def").read_text().partition("/* IEEE 754 fixes")[0]
    names = set(re.findall(r"^[A-Z_]+\((\w+)", functions, re.MULTILINE))
    rows = set(re.findall(r'ROW\("(\w+)"', (root / "conformance/bounds/accuracy.def").read_text()))
    assert len(names) > 60
    assert {name for name in names if name not in rows and name[:-1] not in rows} == {"frsqrt_rn"}
