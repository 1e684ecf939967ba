"""Python runs this as it starts, because `tilery run` puts this folder on PYTHONPATH."""

import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    # The installation's own sitecustomize, which this one hides, comes first: it may extend the path.
    ours = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize"):
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)
    if importlib.util.find_spec("tilery") is None:  # a child may be some other Python
        return
    import tilery

    tilery.alias_triton()
    if os.environ.get("TILERY_FAKE_CUDA") == "1":
        from tilery import _fake_cuda

        _fake_cuda.enable()


_start()
