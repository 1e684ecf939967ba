"""The way from a launch to the simulator."""

import subprocess
import sys

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery.backends.nvidia import _toolkit
from tilery.compiler._program import Program
from tilery.runtime.errors import OutOfBoundsError


def gather_fn(x, out, STEP: tl.constexpr):
    i = tl.arange(0, 128)
    value = tl.load(x + i * STEP)
    tl.store(out + i, value)


@pytest.fixture
def gather():
    return tilery.jit(gather_fn)


def arrays():
    return np.arange(1024, dtype=np.float32), np.zeros(128, np.float32)


def test_the_setting_is_read_at_launch_and_needs_no_ptxas(gather, monkeypatch):
    monkeypatch.setattr(_toolkit, "_tools", None)
    x, out = arrays()
    monkeypatch.setenv("TILERY_SIMULATE", "sm_80")
    simulated = gather[(1,)](x, out, 2)
    assert (out == x[:256:2]).all() and tilery.runtime.driver.active.get_current_target().arch == 80
    with tilery.settings(simulate=False, target="sm_80"):
        interpreted = gather[(1,)](x, out, 2)
    assert "ptx" in simulated.asm and "ptx" not in interpreted.asm and gather[(1,)](x, out, 2) is simulated
    monkeypatch.undo()
    assert ".target sm_80" in simulated.asm["ptx"] and simulated.asm["cubin"].startswith(b"\x7fELF")


def test_faults_and_refusals_name_the_line(gather):
    @tilery.jit
    def stops():
        breakpoint()

    with tilery.settings(simulate="sm_80"):
        with pytest.raises(OutOfBoundsError, match=r"value = tl.load\(x \+ i \* STEP\)"):
            gather[(1,)](*arrays(), 16)
        with pytest.raises(tilery.CompilationError, match=r"(?s)interpreter.*breakpoint\(\)"):
            stops[(1,)]()
    with (
        tilery.settings(simulate="gfx803"),
        pytest.raises(RuntimeError, match="compiles for gfx90a, .* not for gfx803"),
    ):
        gather[(1,)](*arrays(), 1)


def test_accesses_are_counted_by_line(gather):
    with tilery.settings(simulate="sm_90"), tilery.testing.count_accesses() as lines:
        gather[(1,)](*arrays(), 8)[(1,)](*arrays())
    load, store = (lines[__file__, gather.starting_line_number + offset] for offset in (2, 3))
    assert (load.global_bytes, load.global_sectors, store.global_bytes) == (2 * 512, 2 * 128, 2 * 512)
    with pytest.raises(RuntimeError, match="only the simulator counts"), tilery.testing.count_accesses():
        pass


def test_device_arrays_are_simulated_on_copies(gpu, gather):
    x, out = map(gpu.array, arrays())
    with tilery.settings(simulate="sm_90"):
        gather[(1,)](x, out, 1)
    assert (out.host == x.host[:128]).all() and not gpu.launches


def test_one_module_runs_on_any_back_end(gather):
    text = gather.warmup(*arrays(), 3, grid=(1,)).asm["source"]
    program = Program.of(text, "sm_90", num_warps=1)
    for kernel in (program.on("interp"), program.on("sim"), program.with_options(num_warps=8).on("sim")):
        x, out = arrays()
        kernel.launch((1,), [x, out])
        assert (out == x[:384:3]).all()


def test_fake_cuda_scripts_are_simulated(tmp_path):
    script = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x):
    tl.store(x, tl.extra.cuda.num_threads() + tl.target_info.current_target().arch)

x = torch.zeros(1, device="cuda")
assert "llir" in kernel[(1,)](x).asm and x.item() == 208 and torch.cuda.get_device_capability() == (8, 0)
"""
    (tmp_path / "script.py").write_text(script)
    options = ["--fake-cuda", "--simulate", "sm_80"]
    subprocess.run([sys.executable, "-m", "tilery", "run", *options, tmp_path / "script.py"], check=True)
