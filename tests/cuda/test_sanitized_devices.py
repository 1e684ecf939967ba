"""The sanitizer checks device arrays through their copies on the host."""

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery.runtime.errors import SanitizerError


@tilery.jit
def fill(x, STEP: tl.constexpr):
    tl.store(x + tl.arange(0, 4) * STEP, 1.0)


def test_a_device_array_keeps_its_view(gpu):
    whole = gpu.array(np.zeros(8, np.float32))
    with tilery.settings(sanitize=True):
        fill[(1,)](whole[::2], 2)
        with pytest.raises(SanitizerError, match=r"(?s)out-of-view-store.*x\[0\] \+ 1 element of shape \(4,\)"):
            fill[(1,)](whole[::2], 1)
    assert (whole.host.tolist(), gpu.launches) == ([1, 1, 1, 1, 1, 0, 1, 0], [])
