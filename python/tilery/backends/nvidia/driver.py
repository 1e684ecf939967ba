"""Finds NVIDIA's driver library."""

import os
import shutil
import subprocess

from ... import knobs

_LIBRARY = "libcuda.so.1"


def libcuda_dirs() -> list[str]:
    """The folders that hold the library; none on a machine without the driver."""
    if knobs.nvidia.libcuda_path:
        return [knobs.nvidia.libcuda_path]
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if ldconfig := shutil.which("ldconfig") or shutil.which("/sbin/ldconfig"):
        listing = os.fsdecode(subprocess.run([ldconfig, "-p"], capture_output=True).stdout)
        folders += [os.path.dirname(line.partition("=> ")[2]) for line in listing.splitlines() if _LIBRARY in line]
    return [folder for folder in dict.fromkeys(folders) if folder and os.path.exists(os.path.join(folder, _LIBRARY))]
