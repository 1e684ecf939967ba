"""The options of a launch. Most steer only a GPU compiler, but every target checks them."""

from __future__ import annotations

import operator
from typing import Any

from .. import knobs
from ..runtime.errors import OptionError
from .compiler import GPUTarget, parse_target

_COMMON = {
    "num_warps": 4,
    "num_ctas": 1,
    "num_stages": 3,
    "arch": None,
    "debug": False,
    "default_dot_input_precision": None,
    "enable_fp_fusion": True,
    "extern_libs": (),
    "instrumentation_mode": "",
    "ir_override": None,
    "launch_cooperative_grid": False,
    "sanitize_overflow": True,
}
_NVIDIA = {"enable_reflect_ftz": True, "launch_pdl": False, "maxnreg": None, "ptx_options": None, "ptx_version": None}
_AMD = {"allow_flush_denorm": False, "kpack": 1, "matrix_instr_nonkdim": 0, "schedule_hint": "none", "waves_per_eu": 0}
DEFAULTS: dict[str, dict[str, Any]] = {
    "cpu": _COMMON | _NVIDIA | _AMD,
    "cuda": _COMMON | _NVIDIA,
    "hip": _COMMON | _AMD | {"num_stages": 2},
}

_LEAST_COUNTS = {
    "num_warps": 1,
    "num_ctas": 1,
    "num_stages": 0,
    "maxnreg": 1,
    "waves_per_eu": 0,
    "matrix_instr_nonkdim": 0,
}


def _count(name: str, value: Any) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if name in ("num_warps", "num_ctas") and (count < 1 or count.bit_count() != 1):
        raise OptionError(f"{name} must be a power of 2, not {count}")
    if count < _LEAST_COUNTS[name]:
        raise OptionError(f"{name} must be at least {_LEAST_COUNTS[name]}, not {count}")
    return count


def retarget(target: GPUTarget, arch: str | None) -> GPUTarget:
    """The target, unless the option `arch` names another."""
    try:
        return parse_target(arch) if arch else target
    except (TypeError, ValueError) as error:
        raise OptionError(f"arch={arch!r}: {error}") from None


class Options:
    """Has an attribute for each option that the target knows."""

    arch: str | None
    debug: bool
    extern_libs: Any
    ir_override: str | None
    num_ctas: int

    def __init__(self, target: GPUTarget, given: dict[str, Any]) -> None:
        values = DEFAULTS[target.backend] | {
            "arch": knobs.runtime.override_arch,
            "default_dot_input_precision": knobs.language.fp32_default or None,
            "enable_fp_fusion": knobs.language.default_fp_fusion,
        }
        for name in values:
            if (value := given.get(name)) is not None:
                values[name] = _count(name, value) if name in _LEAST_COUNTS else value
        vars(self).update(values)
        self.debug = bool(self.debug)
        self.extern_libs = tuple((name, str(path)) for name, path in dict(self.extern_libs).items())
        if self.ir_override is not None:
            self.ir_override = str(self.ir_override)
        self._check_clusters(retarget(target, self.arch))

    def _check_clusters(self, target: GPUTarget) -> None:
        if self.num_ctas > 1 and target.backend == "cuda" and target.arch < 90:
            raise OptionError(f"num_ctas > 1 requires NVIDIA SM90+ (Hopper), but the target is sm_{target.arch}")
        if self.num_ctas > 1 and target.backend == "hip" and target.arch != "gfx1250":
            raise OptionError(f"num_ctas > 1 not supported on {target.arch}")

    def hash(self) -> str:
        return repr(vars(self))

    def __repr__(self) -> str:
        return f"Options({vars(self)})"
