"""One suite of kernels for every back end. Its arrays are on the host, and `--backend` says what runs on them."""

import itertools
import math
import random
from dataclasses import dataclass

import pytest

from tilery import _settings
from tilery.backends import _platform
from tilery.backends.compiler import _GPUS, parse_target
from tilery.compiler._program import Program

BACKENDS = ["interp", "sim:sm_80", "sim:sm_90", "sim:gfx90a", "sim:gfx942", "sim:gfx950", "sim:gfx1100", *_GPUS]


@dataclass(frozen=True)
class Backend:
    name: str

    @property
    def is_reference(self):
        """Any other back end has the latitude of each op's accuracy class (docs/ops.md)."""
        return self.name == "interp"

    @property
    def is_hardware(self):
        return self.name in _GPUS

    @property
    def target(self):
        return _platform.named(self.name).target() if self.is_hardware else parse_target(self.name.partition(":")[2])

    @property
    def is_amd(self):
        return self.name == "hip" or self.name.startswith("sim:gfx")

    @property
    def capability(self):
        """90 for sm_90. The interpreter has every feature, and AMD's GPUs have sm_89's types."""
        return 1000 if self.is_reference else 89 if self.is_amd else self.target.arch

    def require(self, capability):
        if self.capability < capability:
            pytest.skip(f"needs sm_{capability}")

    def settings(self):
        if self.is_hardware:
            return {"offload": True}
        return {} if self.is_reference else {"simulate": self.name.removeprefix("sim:")}


def named(name):
    """The name gpu stands for whichever the machine has."""
    return _platform.current().name if name == "gpu" else name


def pytest_addoption(parser):
    parser.addoption("--backend", type=named, choices=BACKENDS, default="interp", help="what runs tests/language")
    parser.addoption("--assemble", action="store_true", help="make the machine code of each kernel that is simulated")
    parser.addoption("--unsampled", action="store_true", help="compile every case of the tests marked `sampled`")


def pytest_collection_modifyitems(config, items):
    """Where kernels are compiled, leaves out what only the interpreter promises, and samples the long tables."""
    if config.getoption("backend") == "interp":
        return
    foreign = ["reference", *["nvidia"] * Backend(config.getoption("backend")).is_amd]
    kept, dropped = [], []
    for _, group in itertools.groupby(items, lambda item: item.nodeid.partition("[")[0]):
        cases = list(group)
        sampled = None if config.getoption("unsampled") else cases[0].get_closest_marker("sampled")
        chosen = random.Random(0).sample(cases, math.ceil(len(cases) / sampled.args[0])) if sampled else cases
        for case in cases:
            (kept if case in chosen and not any(map(case.get_closest_marker, foreign)) else dropped).append(case)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def backend(request, cache_dir):
    chosen = Backend(request.config.getoption("backend"))
    with _settings.override(cache_dir=cache_dir, **chosen.settings()):
        yield chosen


@pytest.fixture(autouse=True)
def assemble(request, monkeypatch):
    """The simulator runs LLVM IR, so it cannot see that no machine code can be made of it."""
    load = Program._load

    def load_and_assemble(program, backend, device):
        assert backend != "sim" or program.listing(program.code(False).binary).startswith(b"\x7fELF")
        return load(program, backend, device)

    if request.config.getoption("assemble"):
        monkeypatch.setattr(Program, "_load", load_and_assemble)
