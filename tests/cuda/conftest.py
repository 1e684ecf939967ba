"""A stand-in for NVIDIA's driver, so that the way from Python to the Driver API is tested where there is no GPU."""

from pathlib import Path

import pytest
from stand_ins import StandIn, build, forget_drivers, plain_settings  # noqa: F401

from tilery.backends.nvidia import _toolkit
from tilery.backends.nvidia._cuda import LIBRARY, cuda
from tilery.backends.nvidia.driver import CudaDriver

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def stand_in_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    headers = _toolkit.header_folders()
    assert headers, "cuda.h is missing: install nvidia-cuda-runtime"
    build(HERE / "stand_in.c", folder / LIBRARY, f"-I{headers[0]}")
    return folder


@pytest.fixture
def driver_folder(tmp_path, monkeypatch):
    """Where Tilery looks for the driver, in place of the machine's own."""
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", str(tmp_path))
    monkeypatch.setattr(CudaDriver, "is_active", staticmethod(cuda.is_available))
    monkeypatch.setattr(cuda, "_running_torch", lambda: None)
    forget_drivers()
    yield tmp_path
    forget_drivers()


@pytest.fixture
def gpu(stand_in_folder, driver_folder):
    """A copy of the library has variables of its own."""
    path = driver_folder / LIBRARY
    path.write_bytes((stand_in_folder / LIBRARY).read_bytes())
    return StandIn(path)
