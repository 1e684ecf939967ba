"""Runs IR text on the interpreter and as compiled code, for tests that hold one to the other."""

import os

import numpy as np
import pytest

from tilery.backends import _platform, _plugin
from tilery.compiler._program import Program

needs_plugin = pytest.mark.skipif(not _plugin.is_installed(), reason="the GPU plug-in is not built")

# sm_80 has software for what sm_90 has instructions. On a GPU, its own target is run too.
GPU = _platform.current()
MACHINES = ["sm_80", "sm_90", "gfx942", *([GPU.name] if GPU.is_available() else [])]
AMD = ("gfx942", "hip")
IS_THOROUGH = bool(os.environ.get("TILERY_TEST_THOROUGH"))


def target_of(machine):
    """A machine is "interp", "cuda", "hip" or a simulated target."""
    return GPU.target() if machine == GPU.name else "cpu" if machine == "interp" else machine


def load(program, machine):
    return program.on("sim" if machine.startswith(("sm_", "gfx")) else machine)


def run(text, machine, programs, arrays, **options):
    """The arrays after a launch. Parameters are pointers to bytes."""
    copies = [array.copy() for array in arrays]
    kernel = load(Program.of(text, target_of(machine), **options), machine)
    kernel.launch((programs,), [copy.view(np.int8) for copy in copies])
    return copies


def assemble(text, target, **options):
    """The PTX, which ptxas has accepted."""
    program = Program.of(text, target, ptx_options="--opt-level=0", **options)
    assert program.listing("cubin").startswith(b"\x7fELF")
    return program.listing("ptx")
