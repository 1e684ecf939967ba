"""NVIDIA's driver library."""

from __future__ import annotations

import os
from typing import Any

from ... import _core, knobs
from .._platform import Platform

LIBRARY = "libcuda.so.1"


class _Cuda(Platform):
    name, title = "cuda", "NVIDIA's driver"

    def _open(self) -> _core.Driver | str:
        try:
            return _core.Driver(self.name, os.path.join(knobs.nvidia.libcuda_path or "", LIBRARY))
        except OSError as error:
            return f"{self.title} cannot be loaded: {error}. Install it, or name its folder in TRITON_LIBCUDA_PATH"

    def _architecture(self, properties: dict[str, Any]) -> int:
        return 10 * properties["major"] + properties["minor"]


cuda = _Cuda()
