"""`tilery doctor`: what this machine can run and how to get the rest, with a kernel tried on each back end."""

from __future__ import annotations

import os
import platform
from importlib import metadata
from typing import Any

from . import _core, _settings, jit, knobs
from . import language as tl
from .backends import _platform, _plugin
from .backends.amd import _rocm
from .backends.amd._hip import hip
from .backends.compiler import _name_of
from .backends.cpu.driver import cpu_count
from .backends.nvidia import _toolkit
from .backends.nvidia._cuda import cuda

ROWS, COLUMNS = 8, 64
_PACKAGES = {"numpy": "arrays", "ml_dtypes": "bf16 and fp8 in NumPy", "torch": "tensors and --fake-cuda"}


@jit
def _row_sums(values: Any, sums: Any, WIDTH: tl.constexpr) -> None:
    row = tl.program_id(0)
    tl.store(sums + row, tl.sum(tl.load(values + row * WIDTH + tl.arange(0, WIDTH))))


def _try_kernel(**settings: Any) -> None:
    import numpy

    values = numpy.arange(ROWS * COLUMNS, dtype=numpy.float32).reshape(ROWS, COLUMNS)
    sums = numpy.zeros(ROWS, numpy.float32)
    plain = dict.fromkeys(("interpret", "offload", "sanitize", "simulate", "verify"), False)
    with _settings.override(**plain | settings):
        _row_sums[(ROWS,)](values, sums, COLUMNS)
    if not numpy.array_equal(sums, values.sum(axis=1)):
        raise RuntimeError(f"wrong sums with {settings}: {sums}")


def _outcome(*trials: dict[str, Any]) -> str:
    try:
        for settings in trials:
            _try_kernel(**settings)
    except Exception as error:
        return f"FAILED: {error}"
    return "ok"


def _installed(distribution: str, purpose: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return f"not installed; for {purpose}, pip install {distribution}"


def _gpu_rows() -> dict[str, str]:
    gpus = _platform.current()
    devices = range(gpus.library().device_count() if gpus.is_available() else 0)
    ptxas = _toolkit.find_ptxas(cuda.target().arch if cuda.is_available() else 90)
    return {
        "GPU plug-in": _plugin.PATH
        if _plugin.is_installed()
        else f"missing. For the simulator and for GPUs, {_plugin.ADVICE}",
        "NVIDIA driver": cuda.problem() or "for CUDA {}.{}".format(*cuda.library().version()),
        "HIP runtime": hip.problem() or "{}.{}".format(*hip.library().version()),
        **{
            f"GPU {device}": f"{gpus.properties(device)['name']}, {_name_of(gpus.target(device))}" for device in devices
        },
        "ptxas": ptxas if isinstance(ptxas, str) else "{}.{}, {}".format(*ptxas.release, ptxas.path),
        "libdevice": _toolkit.find_libdevice() or _toolkit.NO_LIBDEVICE,
        "ld.lld": _rocm.find_linker() or _rocm.no_linker(),
        "OCML": _rocm.find_library("ocml") or _rocm.no_library("ocml"),
    }


def report() -> int:
    """Prints it, and returns the exit status."""
    variables = [f"{name}={text}" for name, text in sorted(os.environ.items()) if name[:7] in ("TILERY_", "TRITON_")]
    compiles, has_gpu = _plugin.is_installed(), _plugin.is_installed() and _platform.current().is_available()
    trials = {}
    if compiles:
        trials["simulated kernel"] = _outcome({"simulate": "sm_90"}, {"simulate": "gfx942"})
    if has_gpu:
        trials["GPU kernel"] = _outcome({"offload": True})
    trials["test kernel"] = _outcome(*({"isa": isa} for isa in _core.supported_isas()))
    rows = {
        "tilery": f"{_core.version}, in {os.path.dirname(__file__)}",
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: _installed(name, purpose) for name, purpose in _PACKAGES.items()},
        "processors": cpu_count(),
        "instruction sets": ", ".join(_core.supported_isas()),
        "back ends": ", ".join(
            ["the CPU interpreter", *["the simulator"] * compiles, *[_platform.current().name.upper()] * has_gpu]
        ),
        **_gpu_rows(),
        "C API": f"PKG_CONFIG_PATH={os.path.join(os.path.dirname(__file__), 'pkgconfig')}",
        "cache folder": knobs.cache.dir,
        "variables": " ".join(variables) or "none",
        **trials,
    }
    for name, value in rows.items():
        print(f"{name:18}{value}")
    return int(any(outcome != "ok" for outcome in trials.values()))
