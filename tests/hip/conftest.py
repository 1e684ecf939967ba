"""A stand-in for AMD's HIP runtime, built once for each release whose headers the machine has."""

import os
import sys
from pathlib import Path

import pytest
from stand_ins import StandIn, build, forget_drivers, plain_settings  # noqa: F401

from tilery.backends.amd import _hip
from tilery.backends.amd.driver import HIPDriver
from tilery.backends.nvidia.driver import CudaDriver


def header_folders():
    """Debian's, ROCm's, those in Triton's wheel, and any that TILERY_TEST_HIP_HEADERS lists."""
    wheels = [Path(entry, "triton", "backends", "amd") for entry in sys.path]
    folders = [Path(root, "include") for root in ["/usr", *_hip.roots(), *wheels]]
    folders += map(Path, filter(None, os.environ.get("TILERY_TEST_HIP_HEADERS", "").split(os.pathsep)))
    return [str(folder) for folder in dict.fromkeys(folders) if (folder / "hip" / "hip_runtime_api.h").exists()]


@pytest.fixture(scope="session", params=header_folders() or [None])
def stand_in_library(request, tmp_path_factory):
    assert request.param, "HIP's headers are missing: install libamdhip64-dev"
    library = tmp_path_factory.mktemp("hip") / _hip.LIBRARY
    build(Path(__file__).with_name("stand_in.c"), library, "-D__HIP_PLATFORM_AMD__", "-isystem", request.param)
    return library


@pytest.fixture
def hip_path(tmp_path, monkeypatch):
    """Where Tilery looks for the runtime, in place of the machine's own."""
    monkeypatch.setenv("TRITON_LIBHIP_PATH", str(tmp_path / _hip.LIBRARY))
    monkeypatch.setattr(HIPDriver, "is_active", staticmethod(_hip.hip.is_available))
    monkeypatch.setattr(CudaDriver, "is_active", staticmethod(lambda: False))
    monkeypatch.setattr(_hip.hip, "_running_torch", lambda: None)
    forget_drivers()
    yield tmp_path / _hip.LIBRARY
    forget_drivers()


@pytest.fixture
def gpu(stand_in_library, hip_path):
    """A copy of the library has variables of its own."""
    hip_path.write_bytes(stand_in_library.read_bytes())
    return StandIn(hip_path)
