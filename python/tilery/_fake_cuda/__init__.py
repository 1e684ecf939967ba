"""--fake-cuda: lets a script that was written for a GPU run on the CPU."""

from __future__ import annotations

import importlib.util
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _install() -> None:
    from ._tensors import install

    install()


class _AfterTorch:
    """Waits for the script to import PyTorch itself: it may set variables first, or never need it."""

    searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_install(module: ModuleType) -> None:
                execute(module)
                _install()

            spec.loader.exec_module = execute_then_install
        return spec


@cache  # a worker of pytest-xdist is told twice
def enable() -> None:
    if "torch" in sys.modules:
        _install()
    else:
        sys.meta_path.insert(0, _AfterTorch())
