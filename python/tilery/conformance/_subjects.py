"""The back ends that can be judged. Each runs a recorded launch on copies of its arrays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy

from .. import _settings
from ..backends import _platform
from ..backends.amd._code import ARCHITECTURES
from ..backends.compiler import _GPUS, CPU, GPUTarget, _name_of, parse_target
from ..compiler._program import Program
from ..runtime._arguments import Memory, Staged
from ..tools.tensor_descriptor import TensorDescriptor
from ._launch import Bytes, Launch, Numerics, Outputs, Span

__all__ = ["Launch", "Numerics", "Outputs", "Subject", "find_subject"]

_ALIGNMENT = 256  # a copy keeps its address modulo this, since the kernel was compiled for it


def _values(launch: Launch, arrays: Sequence[Any]) -> list[Any]:
    values = []
    for argument, array in zip(launch.arguments, arrays, strict=True):
        if argument.padding is not None:
            # The extents and strides are parameters of their own, and the block is in the IR.
            descriptor = TensorDescriptor.__new__(TensorDescriptor)
            vars(descriptor).update(base=array, shape=(), strides=(), block_shape=())
            descriptor.padding, descriptor.round_f32_to_tf32 = argument.padding, argument.rounds_to_tf32
            array = descriptor
        values.append(argument.value if argument.storage < 0 else array)
    return values


def on_host(launch: Launch) -> tuple[list[Any], list[Bytes]]:
    """Values to launch with, and the fresh storages that they are views of."""
    copies = []
    for address, data in launch.storages:
        room = numpy.empty(len(data) + _ALIGNMENT, numpy.uint8)
        copies.append(room[(address - room.ctypes.data) % _ALIGNMENT :][: len(data)])
    launch = launch.moved([copy.ctypes.data for copy in copies])
    for copy, storage in zip(copies, launch.storages, strict=True):
        copy[:] = storage.data
    arrays: list[Any] = []
    for one in launch.arguments:
        if one.storage < 0:
            arrays.append(None)
            continue
        copy = copies[one.storage]
        memory = Memory(one.dtype, copy.ctypes.data + one.offset, copy.ctypes.data, len(copy), False, copy)
        arrays.append(Staged(one.view(copy), memory))
    return _values(launch, arrays), copies


class Subject:
    """`backend` is "interp", "sim", "cuda" or "hip"."""

    def __init__(self, backend: str, target: GPUTarget, device: int | None = None) -> None:
        self.backend, self.target, self.device = backend, target, device
        self.name = f"sim:{_name_of(target)}" if backend == "sim" else backend

    def program(self, launch: Launch) -> Program:
        """What it runs for a launch."""
        program = launch.program
        if self.backend == "interp" or program.target == self.target:
            return program
        return Program(program.module, self.target, program.name, program.parameters, program.options)

    def numerics(self, program: Program) -> Numerics:
        if self.backend == "interp":
            return Numerics()
        simulated = self.backend == "sim"
        listing = program.listing("llir" if simulated else program.code(False).assembly, simulated)
        return Numerics.of(program.target, listing, options=program.options)

    def run(self, launch: Launch) -> Outputs:
        program = self.program(launch)
        with _settings.override(sanitize=False, verify=False, simulate=False, interpret=False):
            if self.backend in _GPUS:
                return self._run_on_gpu(program, launch)
            values, storages = on_host(launch)
            program.on(self.backend).launch(launch.grid, values)
        return Outputs(storages, self.numerics(program), [storage.ctypes.data for storage in storages])

    def _run_on_gpu(self, program: Program, launch: Launch) -> Outputs:
        """With one allocation and one copy each way, since every call may wait for other processes' turns."""
        platform = _platform.named(self.backend)
        driver, device = platform.library(), platform.current_device() if self.device is None else self.device
        kernel = program.on(self.backend, device)
        slots, size = [], 0
        for address, data in launch.storages:
            first = size + (address - size) % _ALIGNMENT
            slots.append(slice(first, size := first + len(data)))
        room = driver.allocate(device, size + 2 * _ALIGNMENT)
        try:
            whole = Span(device, begin := room + -room % _ALIGNMENT, begin + size + 1)
            launch = launch.moved([begin + slot.start for slot in slots])
            packed = numpy.zeros(size + 1, numpy.uint8)
            for slot, storage in zip(slots, launch.storages, strict=True):
                packed[slot] = storage.data
            driver.copy(device, begin, packed.ctypes.data, len(packed))
            arrays = []
            for one in launch.arguments:
                slot = slots[one.storage] if one.storage >= 0 else slice(0, 0)
                first, length = begin + slot.start, slot.stop - slot.start
                memory = Memory(one.dtype, first + one.offset, first, length, False, None, device, 0)
                arrays.append(Staged(None, memory))
            kernel.launch(launch.grid, _values(launch, arrays))
            packed = whole.read()
        finally:
            with suppress(RuntimeError):  # after a fault of the kernel, which is the error to report
                driver.free(device, room)
        addresses = [storage.address for storage in launch.storages]
        return Outputs([packed[slot] for slot in slots], self.numerics(program), addresses)


def find_subject(name: str) -> Subject:
    """Raises ValueError if there is none of that name, or this machine cannot run it."""
    if name == "interp":
        return Subject("interp", CPU)
    if name in _GPUS:
        if problem := _platform.named(name).problem():
            raise ValueError(f"the subject {name!r} needs a GPU: {problem}")
        return Subject(name, _platform.named(name).target())
    if (name.startswith("sim:sm_") and name[7:].isdecimal()) or (name.startswith("sim:") and name[4:] in ARCHITECTURES):
        return Subject("sim", parse_target(name[4:]))
    raise ValueError(f"there is no subject {name!r}; there are interp, cuda, hip, and simulated GPUs such as sim:sm_90")
