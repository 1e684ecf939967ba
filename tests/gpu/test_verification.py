"""The judge on a real GPU: right kernels pass with any options, and planted faults are traced to their lines."""

import runpy

import pytest
import small_workloads
import test_verify_bounds
import test_verify_faults
from shipped import ROOT

import tilery
import tilery.language as tl
from tilery.conformance import VerificationError, verify
from tilery.conformance._judge import judge
from tilery.conformance._subjects import find_subject

pytestmark = pytest.mark.nvidia


@pytest.mark.parametrize("workload", small_workloads.NAMES)
def test_a_workload_passes_on_device_arrays(workload):
    import torch

    def on_device(value):
        if hasattr(value, "block_shape"):
            return value.from_tensor(on_device(value.base), value.block_shape)
        return torch.from_numpy(value).cuda() if hasattr(value, "dtype") else value

    grid, args, kwargs = small_workloads.launches()[workload]
    with tilery.settings(verify_sweep="num_warps"):
        verdicts = verify(small_workloads.KERNELS[workload][grid], *map(on_device, args), **kwargs)
    assert all(verdict.subject == "cuda" and verdict.undecided < 0.01 * verdict.elements for verdict in verdicts)


@pytest.mark.parametrize("case", test_verify_bounds.DECIDED)
def test_the_bounds_hold_what_the_hardware_computes(case):
    launch = test_verify_bounds.record(test_verify_bounds.DECIDED[case][0], "cuda")
    verdict = judge(launch, find_subject("cuda").run(launch))
    assert (verdict.wrong, verdict.undecided) == (0, 0), str(verdict)


@pytest.mark.parametrize("fault", test_verify_faults.IN_TILE_IR)
def test_a_planted_fault_is_caught(fault):
    test_verify_faults.expect_caught(fault, "cuda")


def test_the_body_of_a_new_op_is_held_to_its_reference():
    lesson = runpy.run_path(str(ROOT / "examples" / "new_op.py"))
    assert lesson["softplus"].check("cuda", tl.float32).subject == "cuda"
    with pytest.raises(VerificationError):
        lesson["textbook"].check("cuda", tl.float32)
