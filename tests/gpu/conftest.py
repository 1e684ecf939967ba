"""What only a real GPU can show. These tests are skipped without one."""

import os
import subprocess
import sys
import textwrap

import pytest

from tilery.backends import _platform


@pytest.fixture(autouse=True)
def real_gpu(request, monkeypatch, tmp_path):
    if reason := _platform.current().problem():
        pytest.skip(reason)
    if _platform.current().name != "cuda" and request.node.get_closest_marker("nvidia"):
        pytest.skip("needs an NVIDIA GPU")
    if _platform.current().name == "hip" and "torch" in sys.modules and not _platform.current().torch():
        pytest.skip("needs PyTorch for ROCm")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("CACHE_DIR", "INTERPRET", "OFFLOAD", "SIMULATE", "TARGET"):
        monkeypatch.delenv(f"TILERY_{name}", raising=False)


@pytest.fixture
def run_alone(tmp_path):
    """Runs a script with the alias on in a process of its own, and returns all that it prints. A status
    of None is any failure."""

    def run(script, *arguments, status=0, **variables):
        if isinstance(script, str):
            (tmp_path / "script.py").write_text(textwrap.dedent(script))
            script = tmp_path / "script.py"
        command = [sys.executable, "-m", "tilery", "run", script, *arguments]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, env=os.environ | variables, timeout=240, **output)
        assert done.returncode if status is None else done.returncode == status, done.stdout[-6000:]
        return done.stdout

    return run
