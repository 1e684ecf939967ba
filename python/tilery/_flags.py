"""The options that `tilery run` and pytest share. Each sets the variable of the setting that it is named for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

from . import _settings

# setting: (what its value is called, or None for a switch; help)
_TABLE: dict[str, tuple[str | None, str]] = {
    "target": ("GPU", "interpret with the branches and limits of a GPU, such as sm_90 or gfx942"),
    "interpret": (None, "interpret even device arrays, by copying them to the host and back"),
    "simulate": ("GPU", "compile for a GPU, such as sm_80 or sm_90, and run on the simulator"),
    "fake_cuda": (None, 'map "cuda" to the CPU in PyTorch; the target is sm_90'),
    "sanitize": (None, "check every launch for races, stray accesses and undefined values"),
    "sanitize_ignore": ("KINDS", "sanitize, but not for these kinds of finding, with commas between them"),
    "sanitize_json": ("PATH", "sanitize, and write the findings to a file"),
    "sanitize_nan": (None, "sanitize, and report the first op that makes a NaN or an infinity"),
    "sanitize_shuffle": ("SEED", "sanitize, with the programs in a shuffled order"),
    "post_mortem": (None, "open the debugger where a kernel faults, or the sanitizer finds something"),
    "debug_programs": ("IDS", "print and stop only in these programs, such as 0, or 2,5-7, or (1,0),(*,3)"),
    "verify": (None, "check every launch on a GPU or the simulator against the reference"),
    "verify_sweep": ("WHAT", "verify, and also vary num_warps, num_stages, configs or all"),
    "capture_dir": ("PATH", "where a launch that fails verification is saved"),
}


def declarations() -> Iterator[tuple[str, dict[str, Any]]]:
    """Each option, with the keywords of argparse for it."""
    for name, (metavar, about) in _TABLE.items():
        form = {"metavar": metavar} if metavar else {"action": "store_const", "const": "1"}
        yield "--" + name.replace("_", "-"), {"dest": f"tilery_{name}", "help": about, **form}


def fake_cuda() -> None:
    os.environ.update(TILERY_FAKE_CUDA="1", CUDA_VISIBLE_DEVICES="")
    os.environ["TILERY_TARGET"] = os.environ.get("TILERY_TARGET") or "sm_90"


def apply(value_of: Callable[[str], str | None]) -> None:
    """Sets the variables, given the value of each `dest`. Raises ValueError if any setting is then wrong."""
    inherited_report = _settings.read("sanitize_json")
    for name in _TABLE:
        if name == "fake_cuda" and value_of("tilery_fake_cuda"):
            fake_cuda()
        elif value := value_of(f"tilery_{name}"):
            os.environ[_settings.variable(name)] = os.path.abspath(value) if _TABLE[name][0] == "PATH" else value
            if (switch := name.partition("_")[0]) != name and switch in _TABLE:
                os.environ[_settings.variable(switch)] = "1"
    for name in _settings.NAMES:
        _settings.read(name)
    if _settings.read("sanitize"):
        from ._sanitizer import begin_run

        begin_run(has_new_report=_settings.read("sanitize_json") != inherited_report)
