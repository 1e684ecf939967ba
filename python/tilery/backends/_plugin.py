"""The GPU plug-in, which holds the compiler and the simulator, and is loaded on first use."""

from __future__ import annotations

import os
import sys
from functools import cache

from .. import _core

ADVICE = "install tilery[gpu], or build Tilery where LLVM and MLIR 22 are installed, as `make build-gpu` does"


def _find() -> str:
    """In the package if it was built from source, else in the wheel tilery-gpu of the same version."""
    wheels = (os.path.join(entry, "tilery_gpu", _core.version) for entry in sys.path)
    paths = [os.path.join(folder, "libtilery_gpu.so") for folder in (os.path.dirname(_core.__file__), *wheels)]
    return os.path.abspath(next(filter(os.path.exists, paths), paths[0]))


PATH = _find()


def is_installed() -> bool:
    return os.path.exists(PATH)


@cache
def load() -> _core.Plugin:
    if not is_installed():
        raise RuntimeError(f"the GPU plug-in, {PATH}, is missing, so kernels can only be interpreted: {ADVICE}")
    try:
        return _core.Plugin(PATH)
    except OSError as error:
        raise RuntimeError(f"the GPU plug-in cannot be loaded: {error}") from None


def stamp(path: str | bytes) -> tuple[int, int]:
    """Changes when the file does."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@cache
def build_stamp() -> str:
    """Tells this build from every other, without loading the plug-in."""
    files = filter(os.path.exists, (_core.core_path(), _core.__file__, PATH))
    return "-".join([_core.version, *("{:x}.{:x}".format(*stamp(path)) for path in files)])
