"""What only an AMD card can show, and needs no PyTorch. These tests are skipped without one."""

import numpy as np
import pytest
import small_workloads
from c_api import Executable
from shipped import MATMUL, matmul, whole_numbers

from tilery import _settings
from tilery.backends.amd._hip import hip
from tilery.conformance import verify


@pytest.fixture(autouse=True)
def card():
    if reason := hip.problem():
        pytest.skip(reason)


@pytest.mark.parametrize("workload", small_workloads.NAMES)
def test_a_workload_passes(workload):
    grid, args, kwargs = small_workloads.launches()[workload]
    with _settings.override(offload=True):
        [verdict] = verify(small_workloads.KERNELS[workload][grid], *args, **kwargs)
    assert verdict.subject == "hip" and verdict.wrong == 0 and verdict.undecided < verdict.elements


def test_a_product_through_the_c_api():
    a, b, c = whole_numbers(80, 96), whole_numbers(96, 112), np.zeros((80, 112), np.float32)
    Executable(matmul, MATMUL, {"BM": 64, "BN": 64, "BK": 32}, "hip").launch([2, 2], a, b, c, 80, 112, 96, 96)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
