"""Finds ROCm's device libraries and a linker, and runs that."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from glob import glob

from ... import knobs
from ._hip import roots

LIBRARIES = ("ocml", "ockl")
_LINKER = "ld.lld"


def _bitcode_folders() -> Iterator[str]:
    for root in roots():
        yield from (os.path.join(root, *parts, "amdgcn", "bitcode") for parts in ([], ["lib"], ["lib", "llvm"]))
    # PyTorch installs Triton's wheel, which carries them.
    yield from (os.path.join(entry, "triton", "backends", "amd", "lib") for entry in sys.path)
    for pattern in ("/usr/lib*/amdgcn", "/usr/lib/*/amdgcn", "/usr/lib/llvm-*/lib/clang/*/amdgcn"):
        yield from sorted(glob(os.path.join(pattern, "bitcode")), reverse=True)


def find_library(name: str) -> str | None:
    folders = [knobs.amd.device_lib_path] if knobs.amd.device_lib_path else _bitcode_folders()
    return next(filter(os.path.isfile, (os.path.join(folder, f"{name}.bc") for folder in folders)), None)


def no_library(name: str) -> str:
    if folder := knobs.amd.device_lib_path:
        return f"cannot find {name}.bc: HIP_DEVICE_LIB_PATH names {folder}, which does not have it"
    return f"cannot find {name}.bc: install ROCm's rocm-device-libs, or name its folder in HIP_DEVICE_LIB_PATH"


def find_linker() -> str | None:
    if knobs.amd.lld_path:
        return shutil.which(knobs.amd.lld_path)
    folders = [os.path.join(root, *parts, "bin") for root in roots() for parts in (["llvm"], ["lib", "llvm"])]
    folders += [*os.get_exec_path(), *sorted(glob("/usr/lib/llvm-*/bin"), reverse=True)]
    return shutil.which(f"{_LINKER}-22") or shutil.which(_LINKER, path=os.pathsep.join(folders))


def no_linker() -> str:
    if chosen := knobs.amd.lld_path:
        return f"cannot find the linker: TRITON_HIP_LLD_PATH names {chosen}, which is not a program"
    return f"cannot find the linker {_LINKER}: install LLVM's lld or ROCm, or set TRITON_HIP_LLD_PATH"


def link(linker: str, code: bytes) -> bytes:
    """Makes an object into an hsaco. It goes through pipes, so that a full disk does not matter."""
    command = [linker, "-shared", "--no-undefined", "--threads=1"]
    done = subprocess.run([*command, "/proc/self/fd/0", "-o", "-"], input=code, capture_output=True)
    if done.returncode or not done.stdout.startswith(b"\x7fELF"):
        said = done.stderr.decode(errors="replace")[:2000] or "it wrote no code object"
        raise RuntimeError(f"`{' '.join(command)}` failed with status {done.returncode}: {said}")
    return done.stdout
