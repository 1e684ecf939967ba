"""Holds what a subject wrote to the reference's bounds, and finds the first line that leaves them."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy

from .. import _core, _settings
from ..errors import TritonError
from ..runtime._types import element_size
from ..runtime.errors import OutOfResources
from ._launch import DOTS, Argument, Launch, Numerics, Outputs, Storage
from ._subjects import Subject
from ._verdict import REASONS, Divergence, Mismatch, Output, Verdict

__all__ = ["Reference", "Verdict", "judge"]

MAX_TRACE_BYTES = 1 << 28
_NOWHERE = 0x5A5A << 48  # the address of a trace until it is placed: no pointer or likely integer is near it


def _bounds(launch: Launch, numerics: Numerics) -> _core.Bounds:
    arguments = tuple(
        (
            one.value if one.storage < 0 else launch.storages[one.storage].address + one.offset,
            one.storage,
            one.padding == "nan",
            one.rounds_to_tf32,
        )
        for one in launch.arguments
    )
    facts = (DOTS.index(numerics.dots), *dataclasses.astuple(numerics)[1:-1])
    return _core.Bounds(launch.module, launch.grid, arguments, launch.storages, facts, _settings.current().threads)


def _index(argument: Argument, byte: int) -> tuple[int, ...] | int:
    axes = list(zip(argument.shape, argument.strides, strict=True))
    rest = byte - argument.offset - sum((extent - 1) * stride for extent, stride in axes if stride < 0)
    index = [0] * len(axes)
    for axis in sorted(range(len(axes)), key=lambda axis: -abs(axes[axis][1])):
        extent, stride = axes[axis]
        if stride and extent > 0 and rest >= 0:
            steps = min(rest // abs(stride), extent - 1)
            index[axis], rest = steps if stride > 0 else extent - 1 - steps, rest - steps * abs(stride)
    size = element_size(argument.dtype)
    return tuple(index) if 0 <= rest < size else (byte - argument.offset) // size


def _mismatch(index: tuple[int, ...] | int, fields: tuple[Any, ...], is_unsigned: bool = False) -> Mismatch:
    _, type, size, *numbers, is_stray, _, _ = fields
    if type == "f32":  # as few digits as tell it from its neighbours
        numbers = [float(str(numpy.float32(number))) for number in numbers]
    elif is_unsigned and type.startswith("i"):
        numbers = [number % 256**size for number in numbers]
    found, low, high = numbers
    return Mismatch(index, found, low, high, is_stray)


def _output(launch: Launch, fields: tuple[Any, ...]) -> Output:
    owner, elements, wrong, undecided, rms, widest, examples = fields
    if owner < len(launch.arguments):
        label, argument = launch.program.parameters[owner][0], launch.arguments[owner]
    else:
        address, data = launch.storages[owner - len(launch.arguments)]
        size = examples[0][2] if examples else 1
        label, argument = (
            f"the array at {address:#x}",
            Argument(dtype=f"i{8 * size}", shape=(len(data) // size,), strides=(size,)),
        )
    shown = [_mismatch(_index(argument, one[0]), one, argument.dtype.startswith("u")) for one in examples]
    reasons = {reason: count for reason, count in zip(REASONS, undecided, strict=True) if count}
    return Output(label, elements, wrong, reasons, rms, widest, shown[:-1], shown[-1] if shown else None)


def _run_traced(launch: Launch, subject: Subject, program: int, size: int) -> Outputs:
    trace = Argument(storage=len(launch.storages), dtype="i8", shape=(size,), strides=(1,))
    traced = dataclasses.replace(
        launch,
        program=launch.program.with_module(_core.traced_module(launch.module)),
        arguments=(*launch.arguments, trace, Argument(size), Argument(program)),
        storages=(*launch.storages, Storage(_NOWHERE, numpy.zeros(size, numpy.uint8))),
    )
    try:
        return subject.run(traced)
    except OutOfResources:  # the further stores need shared memory of their own
        return subject.run(dataclasses.replace(traced, program=traced.program.with_options(num_stages=1)))


def _describe_value(found: tuple[Any, ...]) -> str:
    _, name, op, shape, occurrence, wrong, first = found
    value = f"`{name}`" if name else f"the result of {op}"
    when = f", after {occurrence:,} right one{'s' * (occurrence > 1)}" if occurrence else ""
    if not wrong:
        return f"control flow diverges first: the subject did not compute {value}{when}"
    lane = _mismatch(tuple(map(int, numpy.unravel_index(first[0], shape))), first).describe(
        name or "lane" if shape else "it"
    )
    lanes = f"{wrong:,} of {numpy.prod(shape):,} lanes are wrong, and " if shape else ""
    return f"the first value that diverges is {value}{when}: {lanes}{lane}"


class Reference:
    """The bounds of a launch. They are worked out once for all subjects that compute alike."""

    def __init__(self, launch: Launch, pin_undefined: bool = False) -> None:
        self._launch, self._pin_undefined = launch, pin_undefined
        self._last: tuple[Any, _core.Bounds] | None = None

    def bounds(self, numerics: Numerics, addresses: list[int] | None = None) -> _core.Bounds:
        """Raises what the reference does: OutOfBoundsError or DeviceAssertionError."""
        launch, numerics = self._launch, dataclasses.replace(numerics, pins_undefined=self._pin_undefined)
        if addresses is None or not launch.handles_addresses:
            addresses = [storage.address for storage in launch.storages]
        if self._last is None or self._last[0] != (numerics, addresses):
            self._last = None  # they may be large
            self._last = ((numerics, addresses), _bounds(launch.moved(addresses), numerics))
        return self._last[1]

    def judge(self, outputs: Outputs, subject: Subject | None = None, launch: Launch | None = None) -> Verdict:
        """With a subject, a mismatch is traced to its line. `launch` is the one that ran, if its options differ."""
        launch = launch or self._launch
        found = self.bounds(outputs.numerics, outputs.addresses).compare(tuple(outputs.storages))
        wrong = [example for *_, examples in found for example in examples]
        divergence = self._locate(launch, outputs, subject, min(wrong, key=lambda one: one[-3])) if wrong else None
        options, judged = launch.program.options, [_output(launch, fields) for fields in found]
        return Verdict(
            launch.name, subject.name if subject else "", options.num_warps, options.num_stages, judged, divergence
        )

    def _locate(self, launch: Launch, outputs: Outputs, subject: Subject | None, wrong: tuple[Any, ...]) -> Divergence:
        *_, is_stray, program, store = wrong
        ids = tuple(map(int, numpy.unravel_index(program, launch.grid, order="F")))
        at_store = (
            "the nearest element that should change is written here"
            if is_stray
            else "the wrong element is written here"
        )
        if subject is None:
            return Divergence(ids, store, at_store)
        if launch.program.given:
            return Divergence(ids, store, f"{at_store}; its code was overridden, so its values cannot be shown")
        size = min(self.bounds(outputs.numerics, outputs.addresses).follow(program), MAX_TRACE_BYTES)
        self._last = None
        try:
            traced = _run_traced(launch, subject, program, max(size, 16))
        except (TritonError, RuntimeError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            return Divergence(ids, store, f"{at_store}; a copy that shows its values failed to run ({reason})")
        numerics = dataclasses.replace(traced.numerics, pins_undefined=self._pin_undefined)
        bounds = _bounds(launch.moved(traced.addresses[:-1]), numerics)
        still_fails = any(wrong for _, _, wrong, *_ in bounds.compare(tuple(traced.storages[:-1])))
        if found := bounds.follow(program, traced.storages[-1]):
            return Divergence(ids, found[0], _describe_value(found))
        if not still_fails:
            return Divergence(ids, store, f"{at_store}; a copy that shows its values runs right, as it may with a race")
        earlier = "any earlier line" if size < MAX_TRACE_BYTES else f"the first {size >> 20} MiB of its values"
        return Divergence(ids, store, f"{at_store}, and nothing diverges in {earlier}")


def judge(launch: Launch, outputs: Outputs, subject: Subject | None = None, pin_undefined: bool = False) -> Verdict:
    """With `pin_undefined`, undefined cases must give the reference's values, as Tilery's compiler promises."""
    return Reference(launch, pin_undefined).judge(outputs, subject)
