"""AMD's HIP runtime. A process must not hold two copies of it, so PyTorch's comes before any other."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from ... import _core, knobs
from .._platform import Platform

LIBRARY = "libamdhip64.so"
_RELEASES = ("", ".7", ".6", ".5")
_KERNEL_DEVICES = ("/dev/kfd", "/dev/dxg")  # Linux's own, and that under Windows


def roots() -> Iterator[str]:
    """Where ROCm may be installed: AMD's wheels, then whole releases."""
    wheels = (os.path.join(entry, "_rocm_sdk_core") for entry in sys.path)
    places = (*wheels, os.environ.get("ROCM_PATH"), os.environ.get("HIP_PATH"), sys.prefix, "/opt/rocm")
    return filter(os.path.isdir, filter(None, places))


def _loaded() -> Iterator[str]:
    with open("/proc/self/maps", "rb") as maps:
        paths = [os.fsdecode(line.split(maxsplit=5)[-1].rstrip(b"\n")) for line in maps if LIBRARY.encode() in line]
    return (path for path in paths if os.path.basename(path).startswith(LIBRARY))


def _of_pytorch() -> str | None:
    """The copy that PyTorch will load, if it is imported later."""
    folder = next(filter(os.path.isdir, (os.path.join(entry, "torch", "lib") for entry in sys.path)), None)
    return path if folder and os.path.exists(path := os.path.join(folder, LIBRARY)) else None


def _candidates() -> Iterator[str]:
    yield from _loaded()
    yield from filter(None, [_of_pytorch()])
    yield from filter(
        os.path.exists, (os.path.join(root, "lib", LIBRARY + end) for root in roots() for end in _RELEASES)
    )
    yield from (LIBRARY + end for end in _RELEASES)


def is_chosen() -> bool:
    """Whether the process has asked for AMD's GPUs, whatever else the machine has."""
    return bool(knobs.amd.libhip_path or hip.torch() or _of_pytorch())


class _Hip(Platform):
    name, title = "hip", "AMD's HIP runtime"

    def _open(self) -> _core.Driver | str:
        chosen, reasons = knobs.amd.libhip_path, []
        # The library is slow to load, and of no use without the kernel's driver.
        if not chosen and not any(map(os.path.exists, _KERNEL_DEVICES)):
            return f"there is no {_KERNEL_DEVICES[0]}, so this machine or container has no AMD GPU that HIP can use"
        for path in [chosen] if chosen else _candidates():
            try:
                return _core.Driver(self.name, path)
            except OSError as error:
                reasons.append(error)
        return f"{self.title} cannot be loaded: {reasons[0]}. Install ROCm, or name the file in TRITON_LIBHIP_PATH"

    def _architecture(self, properties: dict[str, Any]) -> str:
        return properties["arch"].partition(":")[0]  # what follows are features, as in gfx942:sramecc+:xnack-


hip = _Hip()
