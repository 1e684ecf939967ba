"""What the tests share that put a library of their own in the place of a vendor's driver."""

import ctypes
import struct
import subprocess
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from tilery.backends import _platform, _plugin

ROOT = Path(__file__).parents[2]
PINNED = -1
ON_LAUNCH = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p))


@pytest.fixture(autouse=True)
def plain_settings(monkeypatch, tmp_path):
    if not _plugin.is_installed():
        pytest.skip("the GPU plug-in was not built")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("CACHE_DIR", "INTERPRET", "OFFLOAD", "SIMULATE", "TARGET", "VERIFY"):
        monkeypatch.delenv(f"TILERY_{name}", raising=False)


def build(source, library, *flags):
    usual = ["-std=c11", "-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-Wl,-Bsymbolic", f"-I{ROOT}"]
    subprocess.run(["cc", *usual, *flags, "-o", library, source], check=True)


def forget_drivers():
    for name in ("cuda", "hip"):
        _platform.named(name).forget()
    tilery.runtime.driver._machine = None
    tilery.runtime.driver.reset_active()


class DeviceArray:
    """Has only __cuda_array_interface__. Its memory is that of `host`."""

    def __init__(self, host, stream=None):
        self.host, self.stream = host, stream

    def __getitem__(self, index):
        return DeviceArray(self.host[index], self.stream)

    @property
    def __cuda_array_interface__(self):
        return self.host.__array_interface__ | {"version": 3, "stream": self.stream}


class StandIn:
    """`launches` has a record of each launch. `layout` is the format, for `struct`, of the parameters to record."""

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.library.adopt.argtypes = [ctypes.c_uint64, ctypes.c_size_t, ctypes.c_int]
        self.launches, self.layout, self.effect = [], [], lambda launch: None
        self._callback = ON_LAUNCH(self._record)
        ctypes.c_void_p.in_dll(self.library, "on_launch").value = ctypes.cast(self._callback, ctypes.c_void_p).value

    def variable(self, name, type=ctypes.c_int):
        return type.in_dll(self.library, name)

    def _record(self, device, config, params):
        *sizes, shared, stream, attributes, count = struct.unpack("7IPPI", ctypes.string_at(config, 52))
        entries = (struct.unpack("I4x3I", ctypes.string_at(attributes + 72 * i, 20)) for i in range(count))
        values = [
            struct.unpack(form, ctypes.string_at(params[i], struct.calcsize(form)))
            for i, form in enumerate(self.layout)
        ]
        launch = SimpleNamespace(device=device, grid=tuple(sizes[:3]), threads=sizes[3], shared=shared, stream=stream)
        launch.attributes = {entry[0]: entry[1:] for entry in entries}
        launch.params = [value[0] if len(value) == 1 else value for value in values]
        self.launches.append(launch)
        self.effect(launch)

    def waits(self):
        pairs = self.variable("waits", ctypes.c_uint64 * 2 * 16)
        return [tuple(pair) for pair in pairs[: self.variable("wait_count").value]]

    def memory(self, values, device):
        host = np.array(values)
        assert self.library.adopt(host.ctypes.data, host.nbytes, device) == 0
        weakref.finalize(host, self.library.adopt, host.ctypes.data, 0, 0)
        return host

    def array(self, values, device=0, stream=None):
        return DeviceArray(self.memory(values, device), stream)

    def pinned(self, values):
        return self.memory(values, PINNED)

    def tensor(self, values, device=0):
        """A tensor that PyTorch takes to be on a GPU. Nothing but a launch may touch it; `host` has its values."""
        import torch

        host = torch.from_numpy(self.memory(values, device))
        place = torch.device("cuda", device)
        storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), place, host.nbytes)
        layout = {"dtype": host.dtype, "size": host.shape, "stride": host.stride(), "storage_offset": 0}
        tensor = torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(layout, storage)
        tensor.host = host
        return tensor
