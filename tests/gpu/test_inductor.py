"""torch.compile with the alias on: Inductor writes the kernels, and Tilery compiles them."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.nvidia

SCRIPT = Path(__file__).with_name("compiled_models.py")
IN_PROCESS = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
WORKERS = {"TORCHINDUCTOR_COMPILE_THREADS": "4"}
OUR_LAUNCHER = {"TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0"}


@pytest.mark.parametrize(
    "model, mode, variables, least_kernels",
    [
        ("Block", "default", WORKERS | {"TORCHINDUCTOR_STRICT_STATIC_CUDA_LAUNCHER": "1"}, 10),
        ("Block", "reduce-overhead", WORKERS | OUR_LAUNCHER, 10),
        ("WithUserKernel", "default", IN_PROCESS, 3),
    ],
    ids=["block", "block in a graph, by Tilery's launcher", "user kernel"],
)
def test_forward_and_backward(run_alone, tmp_path, model, mode, variables, least_kernels):
    run_alone(SCRIPT, model, mode, TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "inductor"), **variables)
    cubins = list(tmp_path.glob("cache/*/*.cubin"))
    assert len({path.stem for path in cubins}) >= least_kernels
    # Only Tilery's records have a checksum.
    assert all("checksum" in json.loads(path.with_suffix(".json").read_text()) for path in cubins)
