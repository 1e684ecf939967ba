"""Verification of device arrays, with the stand-in for the driver doing the kernel's work."""

import ctypes

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery.conformance import VerificationError, _capture, verify


@tilery.jit
def double(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i) * 2)


def compute(gpu, factor):
    def effect(launch):
        x, out = (np.ctypeslib.as_array((ctypes.c_float * 8).from_address(address)) for address in launch.params)
        out[:] = x * factor(launch)

    gpu.layout, gpu.effect = "PP", effect


def test_device_arrays_are_read_before_and_after_and_a_sweep_runs_on_copies(gpu):
    compute(gpu, lambda launch: 2)
    whole = gpu.array(np.arange(12, dtype=np.float32))
    with tilery.settings(verify_sweep="num_stages"):
        verdicts = verify(double[(1,)], whole[1:], whole[3:])
    assert [(verdict.subject, verdict.elements) for verdict in verdicts] == [("cuda", 8)] * 4
    assert whole.host.tolist() == [0, 1, 2, *range(2, 18, 2), 11]
    (x, out), (copied_x, copied_out) = (launch.params for launch in gpu.launches[:2])
    assert (copied_out - copied_x, copied_x % 256) == (out - x, x % 256) and copied_x != x


def test_a_wrong_launch_on_a_gpu_is_captured(gpu, tmp_path):
    compute(gpu, lambda launch: 2 + (launch.threads == 64))
    x, out = gpu.array(np.ones(8, np.float32)), gpu.array(np.zeros(8, np.float32))
    with tilery.settings(verify_sweep="num_warps", capture_dir=tmp_path), pytest.raises(VerificationError) as caught:
        verify(double[(1,)], x, out)
    capture = _capture.load(caught.value.verdict.capture)
    assert (capture.subject, capture.launch.program.options.num_warps) == ("cuda", 2)
    assert capture.launch.arrays(capture.outputs)["out"].tolist() == [3] * 8
