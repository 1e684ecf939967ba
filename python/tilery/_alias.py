"""Makes `import triton...` yield Tilery's own modules, in this process and in those that it starts."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, MutableMapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

# Tilery follows 3.6, and accepts later names. Libraries distrust 3.4.0 to 3.7.0 for faults of Triton's own.
TRITON_VERSION = "3.7.1"

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def _renamed(name: str, old: str, new: str) -> str | None:
    return new + name[len(old) :] if name.partition(".")[0] == old else None


class _Finder:
    """Finds and loads the aliases, and answers for the package metadata of "triton"."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        ours = _renamed(name, "triton", "tilery")
        if ours is None:
            return None
        from importlib.util import find_spec

        if (found := find_spec(ours)) is None:
            return None
        spec = ModuleSpec(name, self, origin=found.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        # An import yields whatever is in sys.modules afterwards.
        sys.modules[placeholder.__name__] = import_module("tilery" + placeholder.__name__.removeprefix("triton"))

    def get_code(self, name: str) -> Any:
        """For `python -m triton.tools.compile` and the like."""
        from importlib.util import find_spec

        ours: Any = find_spec("tilery" + name.removeprefix("triton"))
        return ours.loader.get_code(ours.name)

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        if (getattr(context, "name", None) or "").lower() != "triton":
            return
        from importlib.metadata import Distribution
        from pathlib import Path

        class Alias(Distribution):
            def read_text(self, filename: str) -> str | None:
                metadata = f"Metadata-Version: 2.1\nName: triton\nVersion: {TRITON_VERSION}\n"
                return metadata if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return Path(__file__).parents[1] / path

        yield Alias()

    def invalidate_caches(self) -> None:
        pass


def _rename_builtins() -> None:
    """Inductor copies a kernel's source, and imports a bare name in it only if its module's starts with "triton"."""
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("tilery.language") else ():
            if isinstance(value, FunctionType) and hasattr(value, "__triton_builtin__"):
                value.__module__ = _renamed(value.__module__, "tilery", "triton") or value.__module__


def alias_triton() -> None:
    """From here on, `import triton...` yields Tilery's modules, and `triton.__version__` is Triton's."""
    tilery = sys.modules["tilery"]
    if sys.modules.get("triton") not in (None, tilery):
        import warnings

        warnings.warn("triton was imported before alias_triton(); modules that hold it go on using it", stacklevel=2)
        for name in list(sys.modules):
            if name.partition(".")[0] == "triton":
                del sys.modules[name]
    sys.meta_path[:] = [_Finder(), *(finder for finder in sys.meta_path if not isinstance(finder, _Finder))]
    # Importing an alias would set it as an attribute of its parent, and `runtime.driver` is not its module.
    for name, module in list(sys.modules.items()):
        if alias := _renamed(name, "tilery", "triton"):
            sys.modules[alias] = module
    _rename_builtins()
    # Inductor gives its compile workers this process's path, and they must have the alias too.
    if _STARTUP not in sys.path:
        sys.path.insert(1, _STARTUP)
    tilery.__version__ = TRITON_VERSION  # type: ignore[attr-defined]


def pass_to_children(environment: MutableMapping[str, str]) -> None:
    """Has every Python that starts in this environment alias Triton, through _startup/sitecustomize.py."""
    others = [entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry != _STARTUP]
    environment["PYTHONPATH"] = os.pathsep.join([_STARTUP, *others] if others != [""] else [_STARTUP])
