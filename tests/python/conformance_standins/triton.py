"""Stands in for upstream Triton on an H100: it is Tilery's interpreter, with four faults planted."""

import os
import signal
import sys
import time

import tilery
import tilery.language as tl
from tilery.language.standard import cumsum

del sys.modules["torch"]  # Tilery would take the stand-in for the real one
os.environ["TILERY_TARGET"] = "sm_90"
tilery.alias_triton()
tilery.compiler.CompiledKernel.asm = property(lambda self: {"ptx": "// no instructions"}, lambda self, stages: None)


@tilery.jit
def cumsum_with_a_wrong_lane(x, axis, reverse: tl.constexpr):
    sums = cumsum(x, axis, reverse=reverse)
    return sums + (tl.reshape(tl.arange(0, sums.numel), sums.shape) == sums.numel // 2).to(sums.dtype)


def planted(action):
    return tl.core.builtin(lambda *args, _semantic=None, **kwargs: action())


tl.cumsum = cumsum_with_a_wrong_lane
tl.umulhi = planted(lambda: os.kill(os.getpid(), signal.SIGSEGV))
tl.erf = planted(lambda: time.sleep(1000))
tl.sqrt_rn = planted(lambda: int("<script>alert(1)</script> & \x00"))
