"""The generators: the matrix covers the op table, fuzzed kernels are sound, and the reducer shrinks them."""

import pathlib
import re

import numpy as np
import pytest

import tilery
from tilery import _core
from tilery.backends.compiler import parse_target
from tilery.conformance._matrix import matrix
from tilery.conformance._results import Generated
from tilery.conformance._subjects import Launch
from tilery.conformance._trial import Examination, load
from tilery.conformance.cases import Array

OP_TABLE = (pathlib.Path(__file__).parents[2] / "compiler/ir/ops.def").read_text()
OPS = re.findall(r'^\w*OP\(\w+, +"([\w.]+)"', OP_TABLE, re.MULTILINE)
WITHOUT_MEANING_ON_A_GPU = {"tly.bind", "tly.mark", "tly.python_op"}


def fuzzed(index, target="cpu", seed=0):
    return Generated(*_core.fuzz_case(target, seed, index))


def body(source):
    return source.partition("def kernel")[2].partition("\n\n")[0].splitlines()[1:]


def test_every_op_has_a_case_that_uses_it():
    cases = {case.name.partition("-")[0]: case for case in reversed(matrix("sm_90", [4]))}
    assert len(OPS) > 100
    for op in set(OPS) - WITHOUT_MEANING_ON_A_GPU:
        assert op in cases, f"{op} needs a writer in conformance/generate/matrix"
        case = load(cases[op])
        launch = Launch.record(case.kernel, case.grid, case.make_arguments(), case.options, parse_target("sm_90"))
        assert re.search(rf"\b{op}\b", launch.module.text()), cases[op].source


@pytest.mark.parametrize("target", ["cpu", "sm_80", "sm_90", "gfx942"])
def test_cases_have_distinct_names_and_only_the_targets_dtypes(target):
    cases = matrix(target, [1, 32])
    assert len({case.name for case in cases}) == len({case.source for case in cases}) == len(cases) > 1800
    assert any("float8e4nv" in case.source for case in cases) == (target != "sm_80")


def test_a_sample_of_the_matrix_passes_on_the_interpreter():
    examination = Examination("interp", ("interp:dense",))
    results = {case.name: examination.examine_generated(case) for case in matrix("cpu")[::53]}
    assert {name: result.details for name, result in results.items() if result.status != "passed"} == {}


@pytest.mark.parametrize(
    "statement, cause",
    [("tl.load(p + 9)", "OutOfBoundsError: out-of-bounds load"), ("tl.arange(0, 3)", "range must be a power of 2")],
)
def test_an_errors_headline_is_its_cause(statement, cause):
    imports = fuzzed(0).source.partition("\n\n")[0]
    kernel = f"@tilery.jit\ndef kernel(p):\n    tl.store(p, {statement})"
    source = f"{imports}\n{kernel}\ncase = Case(kernel, (1,), [Array('int32', 1)])\n"
    assert cause in Examination("interp").examine_generated(Generated("faulty", source, False)).headline


def test_two_operands_have_every_pair_of_edge_values():
    x, y = (Array("float32", 1024, "edges", period, period).make().base.view(np.float32) for period in (0, 28))
    pairs = set(zip(map(repr, x.tolist()), map(repr, y.tolist()), strict=True))
    edges = list(map(repr, [0.0, -0.0, 3.0, 1e10, 2.0**-149, np.inf, -np.inf, np.nan]))
    assert {(a, b) for a in edges for b in edges} <= pairs


def test_recipes_give_what_they_say():
    assert sorted(Array("int16", 100, "permutation", seed=1).make().base.tolist()) == list(range(100))
    assert set(Array("int8", 500, "integers", -2, 1).make().base.view(np.int8).tolist()) == {-2, -1, 0, 1}
    assert set(Array("int1", 100).make().base.tolist()) == {0, 1}
    assert len(set(Array("float8e5", 256, "edges").make().base.tolist())) == 256
    assert Array("float16", 5, skip=3).make().data_ptr() % 16 == 6
    uniform = Array("float64", 1000, "uniform", 2, 4).make().base.view(np.float64)
    assert 2 <= uniform.min() < 2.1 and 3.9 < uniform.max() <= 4


@pytest.mark.parametrize(
    "array, message",
    [
        (Array("float7", 4), "no such dtype"),
        (Array("int8", 4, "noise"), "the fill must be"),
        (Array("int8", 4, "uniform"), "needs floats"),
        (Array("int8", 4, "integers", 3, 2), "low is above high"),
        (Array("int64", 4, "integers", -(2**63), 2**63 - 1), "too far from 0"),
        (Array("int64", 2**40), "1 byte to 1 GiB"),
        (Array("int8", -1), "1 byte to 1 GiB"),
        (Array("int8", 4, skip=-1), "skip must be"),
    ],
)
def test_wrong_recipes_are_refused(array, message):
    with pytest.raises(ValueError, match=message):
        array.make()


def test_fuzzed_kernels_depend_on_the_seed_alone_and_use_most_of_the_language():
    sources = [fuzzed(index, "sm_90").source for index in range(1000)]
    assert sources[7] == fuzzed(7, "sm_90").source != fuzzed(7, "sm_90", seed=1).source
    assert len(set(sources)) == len(sources)
    text = "".join(sources)
    wanted = """tl.dot( tl.gather( tl.histogram( tl.permute( tl.split( tl.join( tl.cumsum( tl.argmax( tl.atomic_cas(
        tl.atomic_add( tl.advance( Descriptor( tl.make_tensor_descriptor( tl.debug_barrier( while else: tl.static_range(
        num_warps=1, num_warps=16 num_stages=1 num_stages=4 skip= float8e4nv bfloat16 float64 uint64 int1"""
    assert [word for word in wanted.split() if text.count(word) < 5] == []


def test_the_interpreter_agrees_with_itself_without_its_passes_and_its_symbolic_tiles():
    examination = Examination("interp", ("interp:plain", "interp:dense"))
    with tilery.settings(threads=1):
        results = {index: examination.examine_generated(fuzzed(index)) for index in range(50)}
    assert {index: result.details for index, result in results.items() if result.failed} == {}
    assert (
        sum(result.undecided for result in results.values()) < sum(result.elements for result in results.values()) / 50
    )


def run_sanitized(generated):
    case = load(generated)
    # Integers wrap on purpose.
    with tilery.settings(sanitize=True, sanitize_ignore="overflow"):
        case.kernel[case.grid](*case.make_arguments(), **case.options)


def test_the_sanitizer_finds_nothing_in_fuzzed_kernels():
    for index in range(20):
        run_sanitized(fuzzed(index, seed=1))


@pytest.mark.parametrize("needle", ["tl.gather(", "tl.dot(", "tl.cumsum(", "tl.atomic_xor("])
def test_the_reducer_keeps_little_but_what_fails_and_proposes_only_sound_kernels(needle):
    index = next(i for i in range(9999) if needle in (source := fuzzed(i).source) and len(body(source)) > 40)
    reducer, smallest, proposals = _core.Reducer("cpu", 0, index), None, 0
    while proposal := reducer.propose():
        proposals += 1
        if needle in proposal[1]:
            reducer.accept()
            smallest = Generated(*proposal)
            run_sanitized(smallest)
    assert len(body(smallest.source)) <= 8 and proposals < 150, smallest.source
