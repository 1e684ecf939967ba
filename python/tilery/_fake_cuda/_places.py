"""Where a script believes its tensors to be. All are on the CPU; the storages that it meant for the host are marked.

The others count as the card's, among them those that PyTorch makes out of sight, such as gradients.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import torch
import torch.utils._device

CPU = torch.device("cpu")
CARD = torch.device("cuda", 0)
_STAND_IN = torch.device("cpu")  # known by its identity, where PyTorch has kept it as the default device


def on_host(device: Any) -> Any:
    """The CPU in place of any way to name a card."""
    if isinstance(device, torch.device):
        return _STAND_IN if device.type == "cuda" else device
    if isinstance(device, str):
        return _STAND_IN if device.partition(":")[0] == "cuda" else device
    return _STAND_IN if type(device) is int else device


def names_card(device: Any) -> bool:
    return on_host(device) is _STAND_IN


def is_on_card(tensor: torch.Tensor) -> bool:
    with suppress(RuntimeError):  # a sparse or batched tensor has no storage
        if hasattr(tensor.untyped_storage(), "_meant_for_host"):
            return False
    return tensor.is_cpu


def _tensors(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
            yield from _tensors(value)


def mark_host(result: Any) -> Any:
    for tensor in _tensors([result]):
        with suppress(RuntimeError):
            tensor.untyped_storage()._meant_for_host = True  # type: ignore[attr-defined]
    return result


def inherit(result: Any, arguments: Iterable[Any]) -> Any:
    """What is made from the host's tensors alone, or from none, is the host's too."""
    if next(_tensors([result]), None) is None:
        return result
    sources = list(_tensors(arguments))
    sources = [source for source in sources if source.ndim] or sources  # a scalar may come from either side
    on_card = any(map(is_on_card, sources)) if sources else names_card(torch.utils._device.CURRENT_DEVICE)
    return result if on_card else mark_host(result)


def place(result: Any, source: Any, on_card: bool) -> Any:
    """The result of a call that named its place. A move to the other side copies, as it would with a card."""
    if isinstance(source, torch.Tensor) and result is source and is_on_card(source) != on_card:
        result = source.clone()
    return result if on_card else mark_host(result)
