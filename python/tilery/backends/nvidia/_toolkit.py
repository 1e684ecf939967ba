"""Finds the pieces of NVIDIA's toolkit, and runs ptxas and nvdisasm."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ... import knobs
from ...runtime.errors import OutOfResources, PTXASError
from ._cuda import cuda

Release = tuple[int, int]

NEWEST_PTX = 90  # that LLVM 22 writes
_PTX_OF_RELEASE = {
    (11, 8): 78,
    **{(12, minor): 80 + minor for minor in range(6)},
    (12, 8): 87,
    (12, 9): 88,
    (13, 0): 90,
}
_FIRST_RELEASE = {90: (12, 0), 100: (12, 8), 101: (12, 8), 103: (12, 9), 110: (13, 0), 120: (12, 8), 121: (12, 9)}
_WHEELS = {"ptxas": "nvidia-cuda-nvcc", "ptxas-blackwell": "nvidia-cuda-nvcc"}
_LIBDEVICE = "libdevice.10.bc"


def _folders(*parts: str) -> Iterator[str]:
    """Those that exist, under each entry of Python's path."""
    return filter(os.path.isdir, (os.path.join(entry, *parts) for entry in sys.path))


def _roots() -> Iterator[str]:
    """The folders that may hold bin/ and nvvm/: NVIDIA's wheels, then toolkits."""
    yield from _folders("nvidia", "cu13")
    yield from _folders("nvidia", "cuda_nvcc")
    yield from filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), sys.prefix, "/usr/local/cuda"))


def _programs(name: str) -> Iterator[str]:
    folders = [os.path.join(root, "bin") for root in _roots()]
    yield from filter(None, (shutil.which(name, path=folder) for folder in folders))
    yield from filter(None, [shutil.which(name)])
    # PyTorch installs Triton's wheel, which carries NVIDIA's programs.
    for folder in _folders("triton", "backends", "nvidia", "bin"):
        yield from filter(None, (shutil.which(name + suffix, path=folder) for suffix in ("", "-blackwell")))


def header_folders() -> list[str]:
    """Those that hold cuda.h."""
    folders = (os.path.join(root, "include") for root in _roots())
    return [folder for folder in folders if os.path.isfile(os.path.join(folder, "cuda.h"))]


class Tool(NamedTuple):
    path: str
    release: Release
    build: str  # all that it says of its version


@cache
def _examine(path: str, modified: int) -> Tool | None:
    try:
        said = subprocess.run([path, "--version"], capture_output=True, stdin=subprocess.DEVNULL).stdout
    except OSError:
        return None
    found = re.search(rb"release (\d+)\.(\d+)", said)
    return Tool(path, (int(found[1]), int(found[2])), said.decode(errors="replace")) if found else None


def _tools(name: str, chosen: str | None) -> Iterator[Tool]:
    paths = filter(None, [shutil.which(chosen)]) if chosen else _programs(name)
    return filter(None, (_examine(path, os.stat(path).st_mtime_ns) for path in paths))


def _missing(knob: knobs.env_nvidia_tool, chosen: str | None) -> str:
    if chosen:
        return f"cannot find {knob.binary}: {knob.key} names {chosen}, which is not that program"
    wheel = _WHEELS.get(knob.binary, f"nvidia-cuda-{knob.binary}")
    return f"cannot find {knob.binary}: install {wheel} with pip, put it on PATH, or set {knob.key}"


def find(knob: knobs.env_nvidia_tool, chosen: str | None) -> Tool:
    for tool in _tools(knob.binary, chosen):
        return tool
    raise RuntimeError(_missing(knob, chosen))


def _dotted(release: Release) -> str:
    return "{}.{}".format(*release)


def find_ptxas(capability: int) -> Tool | str:
    """One that knows the GPU, and whose code the driver can load; or why there is none."""
    knob = vars(knobs.nvidia_knobs)["ptxas_blackwell"]
    if capability < 100 or not knob._chosen(knobs.nvidia):
        knob = vars(knobs.nvidia_knobs)["ptxas"]
    chosen, least = knob._chosen(knobs.nvidia), _FIRST_RELEASE.get(capability, min(_PTX_OF_RELEASE))
    reason = _missing(knob, chosen)
    for tool in _tools("ptxas", chosen):
        described = f"{tool.path} is ptxas {_dotted(tool.release)}"
        if tool.release < least:
            reason = f"{described}, and sm_{capability} needs {_dotted(least)} or later"
        elif cuda.is_installed() and tool.release[0] > cuda.library().version()[0]:
            reason = f"{described}, and the driver loads code from CUDA {cuda.library().version()[0]} at the latest"
        else:
            return tool
    return reason


def ptx_version(ptxas: Tool | str) -> int:
    """The newest that ptxas reads, or without one, the driver."""
    if isinstance(ptxas, str) and not cuda.is_installed():
        return NEWEST_PTX
    release = cuda.library().version() if isinstance(ptxas, str) else ptxas.release
    return max((version for first, version in _PTX_OF_RELEASE.items() if first <= release), default=0)


def _libdevices() -> Iterator[str]:
    yield from (os.path.join(root, "nvvm", "libdevice", _LIBDEVICE) for root in _roots())
    if ptxas := shutil.which("ptxas"):
        root = os.path.dirname(os.path.dirname(os.path.realpath(ptxas)))
        yield os.path.join(root, "nvvm", "libdevice", _LIBDEVICE)
        yield os.path.join(root, "lib", "nvidia-cuda-toolkit", "libdevice", _LIBDEVICE)  # as Debian lays it out
    yield from (os.path.join(folder, _LIBDEVICE) for folder in _folders("triton", "backends", "nvidia", "lib"))


NO_LIBDEVICE = f"cannot find {_LIBDEVICE}: install nvidia-nvvm with pip, or set TRITON_LIBDEVICE_PATH"


def find_libdevice() -> str | None:
    return knobs.nvidia.libdevice_path or next(filter(os.path.isfile, _libdevices()), None)


class Assembled(NamedTuple):
    cubin: bytes
    registers: int
    local_bytes: int


def _number(pattern: str, log: str) -> int:
    return max(map(int, re.findall(pattern, log)), default=0)


def _refusal(log: str, status: int, ptx: str, command: list[str]) -> Exception:
    if found := re.search(r"Insufficient registers \((\d+)\).*?register target of (\d+)", log, re.DOTALL):
        return OutOfResources(int(found[2]), int(found[1]), "registers")
    if found := re.search(r"allocation failed with register count of '(\d+)'", log):
        return OutOfResources(int(found[1]) + 1, int(found[1]), "registers")
    lines, report = ptx.splitlines(), []
    for entry in log.replace("/proc/self/fd/0", "PTX").splitlines()[:20]:
        report.append(entry)
        if (found := re.search(r"PTX, line (\d+)", entry)) and 0 < int(found[1]) <= len(lines):
            report.append(f"    {lines[int(found[1]) - 1].strip()}{_origin(lines, int(found[1]))}")
    return PTXASError("\n".join([f"`{' '.join(command)}` failed with status {status}", *report]))


def _origin(lines: list[str], count: int) -> str:
    """The user's line that a line of PTX came from."""
    places = re.findall(r"^\s*\.loc\s+(\d+)\s+(\d+)", "\n".join(lines[:count]), re.MULTILINE)
    files = dict(re.findall(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', "\n".join(lines), re.MULTILINE))
    return f"  (from {files[places[-1][0]]}:{places[-1][1]})" if places and places[-1][0] in files else ""


def assemble(ptxas: Tool, ptx: str, capability: int, flags: tuple[str, ...]) -> Assembled:
    declared = re.search(r"^\s*\.target\s+(sm_\w+)", ptx, re.MULTILINE)
    # PTX for an earlier GPU is assembled for this one.
    gpu = declared[1] if declared and declared[1].rstrip("af") == f"sm_{capability}" else f"sm_{capability}"
    command = [ptxas.path, f"--gpu-name={gpu}", "--verbose", *flags]
    # Pipes, so that a full disk does not matter.
    done = subprocess.run(
        [*command, "/proc/self/fd/0", "-o", "/proc/self/fd/1"], input=ptx.encode(), capture_output=True
    )
    log = done.stderr.decode(errors="replace")
    if knobs.nvidia.dump_ptxas_log:
        print(log)
    if done.returncode or not done.stdout.startswith(b"\x7fELF"):
        raise _refusal(log, done.returncode, ptx, command)
    return Assembled(done.stdout, _number(r"Used (\d+) registers", log), _number(r"(\d+) bytes stack frame", log))


def disassemble(cubin: bytes) -> str:
    import tempfile

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.check_output([knobs.nvidia.nvdisasm.path, "--print-code", file.name], text=True)
