"""Lists the machine code in a cubin, with NVIDIA's cuobjdump."""

from __future__ import annotations

import subprocess
import tempfile

from .. import knobs


def extract(file_path: str, fun: str | None = None) -> str:
    """The SASS of one function in a file, or of them all."""
    only = [] if fun is None else ["-fun", fun]
    return subprocess.check_output([knobs.nvidia.cuobjdump.path, *only, "-sass", file_path], text=True)


def get_sass(cubin_asm: bytes, fun: str | None = None) -> str:
    """The same for the bytes of a cubin."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin_asm)
        file.flush()
        return extract(file.name, fun)
