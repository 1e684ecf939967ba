"""What only a real NVIDIA GPU can show. These tests are skipped without one."""

import os
import subprocess
import sys
import textwrap

import pytest

from tilery.backends.nvidia._cuda import cuda


@pytest.fixture(autouse=True)
def real_gpu(monkeypatch, tmp_path):
    if reason := cuda.problem():
        pytest.skip(reason)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("CACHE_DIR", "INTERPRET", "OFFLOAD", "SIMULATE", "TARGET"):
        monkeypatch.delenv(f"TILERY_{name}", raising=False)


@pytest.fixture
def run_alone(tmp_path):
    """Runs a script with the alias on in a process of its own, and returns all that it prints."""

    def run(script, *arguments, status=0, **variables):
        if isinstance(script, str):
            (tmp_path / "script.py").write_text(textwrap.dedent(script))
            script = tmp_path / "script.py"
        command = [sys.executable, "-m", "tilery", "run", script, *arguments]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, env=os.environ | variables, timeout=240, **output)
        assert done.returncode == status, done.stdout[-6000:]
        return done.stdout

    return run
