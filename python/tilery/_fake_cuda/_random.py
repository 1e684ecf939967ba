"""CUDA's default generator, from which libraries take the seed and offset for `tl.rand`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ._patching import patch


class PhiloxGenerator(torch.Generator):
    """Its state is CUDA's: a seed and an offset, of 64 bits each. PyTorch's own draws come from the CPU's generator."""

    def __init__(self) -> None:
        self.restart(torch.initial_seed())

    def restart(self, seed: int) -> None:
        self._seed, self._offset = int(seed) % 2**64, 0

    def manual_seed(self, seed: int) -> PhiloxGenerator:
        torch.manual_seed(seed)
        return self

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> PhiloxGenerator:
        self._offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        return torch.tensor([self._seed, self._offset], dtype=torch.uint64).view(torch.uint8)

    def set_state(self, new_state: torch.Tensor) -> PhiloxGenerator:
        self._seed, self._offset = new_state.view(torch.uint64).tolist()
        return self


default_generator = PhiloxGenerator()


def install() -> None:
    @patch(torch.cuda, "manual_seed_all")  # which torch.manual_seed calls
    def seed_all(original: Any, seed: int) -> None:
        default_generator.restart(seed)

    @patch(torch.random, "fork_rng")
    @contextmanager
    def fork(original: Any, devices: Any = None, enabled: bool = True, *args: Any, **kwargs: Any) -> Iterator[None]:
        state = default_generator.get_state()
        try:
            with original([], enabled, *args, **kwargs):
                yield
        finally:
            if enabled:
                default_generator.set_state(state)
