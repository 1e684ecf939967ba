"""What `torch.cuda` answers to a script. PyTorch's own code is told the truth, and so keeps to its CPU paths."""

from __future__ import annotations

import os
import sys
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from ..backends.cpu.driver import Event
from ..runtime.driver import driver
from ._patching import is_torch
from ._places import CARD
from ._random import default_generator

_TENSOR_TYPES = [f"{kind}Tensor" for kind in "Double Float Half BFloat16 Long Int Short Char Byte Bool".split()]


def _capability(device: Any = None) -> tuple[int, int]:
    target = driver.active.get_current_target()
    return divmod(target.arch if target.backend == "cuda" else 90, 10)


def _name(device: Any = None) -> str:
    return "NVIDIA sm_{}{} (Tilery's interpreter)".format(*_capability())


def _memory(device: Any = None) -> tuple[int, int]:
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return total, total


def _properties(device: Any = None) -> SimpleNamespace:
    known = driver.active.utils.get_device_properties(0)
    major, minor = _capability()
    return SimpleNamespace(
        name=_name(),
        major=major,
        minor=minor,
        total_memory=_memory()[1],
        multi_processor_count=known["multiprocessor_count"],
        warp_size=known["warpSize"],
        regs_per_multiprocessor=known["max_num_regs"],
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=known["max_shared_mem"],
        shared_memory_per_multiprocessor=known["max_shared_mem"] + 1024,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=2048,
        L2_cache_size=50 << 20,
        gcnArchName=str(driver.active.get_current_target().arch),
        is_integrated=0,
        is_multi_gpu_board=0,
    )


class _DeviceScope(nullcontext[None]):
    idx = prev_idx = 0

    def __init__(self, device: Any) -> None:
        super().__init__()


class _Stream(nullcontext[Any]):
    """Work on the host is done by the time that it has been issued, so there is never anything to wait for."""

    cuda_stream = 0
    device = CARD

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self)

    def synchronize(self, other: Any = None) -> None:
        pass

    wait_stream = wait_event = synchronize

    def query(self) -> bool:
        return True

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


def _always(answer: Any) -> Any:
    return lambda *args, **kwargs: answer


def _stand_ins() -> dict[str, Any]:
    answers = {
        True: "is_available is_initialized is_bf16_supported is_tf32_supported",
        False: "is_current_stream_capturing",
        None: "init synchronize set_device set_stream empty_cache ipc_collect reset_peak_memory_stats "
        "reset_max_memory_allocated reset_accumulated_memory_stats",
        _Stream(): "current_stream default_stream stream",
    }
    counts = "current_device memory_allocated max_memory_allocated memory_reserved max_memory_reserved"
    return {
        **{name: _always(answer) for answer, names in answers.items() for name in names.split()},
        **{name: _always(0) for name in counts.split()},
        "device_count": _always(1),
        "get_device_capability": _capability,
        "get_device_name": _name,
        "get_device_properties": _properties,
        "mem_get_info": _memory,
        "manual_seed": torch.manual_seed,
        "manual_seed_all": torch.manual_seed,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda new_state, device=None: torch.set_rng_state(new_state),
        "get_arch_list": lambda: ["sm_{}{}".format(*_capability())],
        "memory_summary": _always(""),
        **{name: getattr(torch, name) for name in _TENSOR_TYPES},
        "initial_seed": torch.initial_seed,
        "default_generators": (default_generator,),
        **dict.fromkeys(["device", "device_of", "_DeviceGuard"], _DeviceScope),
        "Event": Event,
        "Stream": _Stream,
        "nvtx": SimpleNamespace(
            range_push=_always(0), range_pop=_always(0), mark=_always(None), range=_always(nullcontext())
        ),
    }


def _answer_for(module: ModuleType, defaults: dict[str, Any]) -> None:
    stand_ins = dict(defaults)

    class Answering(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name in stand_ins and not is_torch(sys._getframe(1)):
                return stand_ins[name]
            return super().__getattribute__(name)

        def __setattr__(self, name: str, value: Any) -> None:
            if name in stand_ins and not is_torch(sys._getframe(1)):
                # mock.patch ends by putting back what it found in the module's dict.
                stand_ins[name] = defaults[name] if value is vars(self).get(name) else value
            else:
                super().__setattr__(name, value)

    module.__class__ = Answering


def install() -> None:
    cuda = _stand_ins()
    _answer_for(torch.cuda, cuda)
    # Scripts also reach torch.cuda as getattr(torch, tensor.device.type).
    _answer_for(torch.cpu, {name: answer for name, answer in cuda.items() if not hasattr(torch.cpu, name)})
    if accelerator := getattr(torch, "accelerator", None):
        shared = {name: answer for name, answer in cuda.items() if name in accelerator.__all__}
        own = {
            "current_accelerator": _always(torch.device("cuda")),
            "current_device_index": _always(0),
            "set_device_index": _always(None),
            "device_index": _DeviceScope,
        }
        _answer_for(accelerator, shared | own)
