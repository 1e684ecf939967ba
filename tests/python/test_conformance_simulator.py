"""Short runs of the matrix and the fuzzer on the simulator. `tilery conform` and `tilery fuzz` make the long ones."""

import pathlib

import pytest

from tilery import _core
from tilery.backends import _plugin
from tilery.conformance._conform import hold_to
from tilery.conformance._matrix import matrix
from tilery.conformance._recording import Recording, key_of
from tilery.conformance._results import Generated
from tilery.conformance._trial import Examination

RECORDING = pathlib.Path(__file__).parents[1] / "recordings/h100.json"

pytestmark = pytest.mark.skipif(not _plugin.is_installed(), reason="the GPU plug-in was not built")


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_fuzzed_kernels_pass(target):
    examination = Examination(f"sim:{target}")
    for index in range(15):
        case = Generated(*_core.fuzz_case(target, int(target[3:]), index))
        result = examination.examine_generated(case)
        assert not result.failed, f"{result.details}\n{examination.script(case)}"


def test_the_simulator_gives_the_bits_of_an_h100():
    recording, cases = Recording.read(RECORDING), matrix("sm_90")
    recorded = [case for case in cases if key_of(case) in recording.digests]
    assert len(recorded) > 0.9 * len(cases), "the cases have changed: see docs/conformance.md for how to record them"
    kinds = ("float16-float32", "bfloat16-float32", "float32-tf32")
    dots = {f"tt.dot-{kind}-{layout}-w4" for kind in kinds for layout in ("small", "square", "loop")}
    chosen = [case for case in recorded if case.name in dots]
    assert len(chosen) == len(dots)
    for case in chosen + recorded[::131]:
        result = Examination("sim:sm_90").examine_generated(case)
        hold_to(recording, case, result)
        assert not result.failed, f"{case.name}: {result.headline}\n{result.details}"
