"""The GPU plug-in, which holds the compiler and the simulator, and is loaded on first use."""

from __future__ import annotations

import os
from functools import cache

from .. import _core

PATH = os.path.join(os.path.dirname(_core.__file__), "libtilery_gpu.so")


def is_installed() -> bool:
    return os.path.exists(PATH)


@cache
def load() -> _core.Plugin:
    if not is_installed():
        raise RuntimeError(
            f"the GPU plug-in, {PATH}, is missing, so kernels can only be interpreted. It is built with the rest of "
            "Tilery where LLVM and MLIR 22 are installed"
        )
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
