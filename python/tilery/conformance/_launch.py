"""A launch as plain data: its IR, its arguments and the bytes of its arrays. It can be run again anywhere."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy

from .. import _core, _settings
from ..backends import _platform
from ..backends.compiler import GPUTarget
from ..compiler._program import Program
from ..runtime import _storages
from ..runtime._arguments import HOST, Memory, resolve
from ..runtime._types import element_name, element_size
from ..runtime._wrappers import TensorWrapper, is_numpy_array, is_torch_tensor

Bytes = numpy.ndarray[Any, numpy.dtype[numpy.uint8]]

_HANDLES_ADDRESSES = re.compile(r"tt\.int_to_ptr|tt\.ptr_to_int|!tt\.ptr<!tt\.ptr")
_TABLE_TYPES = ("i64", "u64", "i8", "u8")  # of arrays that may hold addresses; bytes hold tensor maps
_NARROW_FP8 = re.compile(r"wgmma\.mma_async[\w.]*\.e[45]m[32]")
_WIDE_UNIT = re.compile(r"mma\.sync\.aligned\.m16|nvvm\.mma\.m|wgmma\.mma_async[\w.]*\.(f16|bf16|tf32)\.\1\b")
_DOTS = {80: "ampere", 86: "ampere", 87: "ampere", 89: "ampere", 90: "hopper"}
DOTS = ("interpreter", "ampere", "hopper", "unknown")  # in the order of TlyDots


@dataclass(frozen=True)
class Numerics:
    """What is known of how a subject computes. Up to `has_lenient_reads`, these are the fields of TlyNumerics."""

    dots: str = "interpreter"
    has_narrow_fp8: bool = False
    has_wide_unit: bool = False
    may_permute_k: bool = False
    fuses: bool = False
    flushes: bool = False
    is_amd: bool = False
    pins_undefined: bool = False
    has_lenient_reads: bool = field(default_factory=lambda: _settings.current().lenient_reads)
    listing: str = field(default="", compare=False, repr=False)

    @staticmethod
    def of(target: GPUTarget, listing: str, upstream: bool = False, options: Any = None) -> Numerics:
        """For a GPU. `listing` is the kernel's PTX or LLVM IR, which shows the matrix units that it uses."""
        # Upstream has Ada's own fp8 instructions, whose rule is not that of its other types.
        is_known = target.backend == "cuda" and not (upstream and target.arch == 89)
        return Numerics(
            _DOTS.get(target.arch, "unknown") if is_known else "unknown",
            has_narrow_fp8=bool(_NARROW_FP8.search(listing)),
            has_wide_unit=bool(_WIDE_UNIT.search(listing)),
            may_permute_k=upstream,
            fuses=bool(getattr(options, "enable_fp_fusion", True)),
            flushes=bool(getattr(options, "allow_flush_denorm", False)),
            is_amd=target.backend == "hip",
            listing=listing,
        )


class Storage(NamedTuple):
    address: int
    data: Bytes


class Argument(NamedTuple):
    """One parameter of the IR: a scalar's value, or else a view of a storage, in bytes."""

    value: bool | int | float = 0
    storage: int = -1
    offset: int = 0
    dtype: str = "u8"
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    padding: str | None = None  # if it is a descriptor
    rounds_to_tf32: bool = False

    def view(self, data: Bytes) -> Any:
        """Types that NumPy lacks are shown as unsigned integers."""
        size = element_size(self.dtype)
        kind = "?" if self.dtype == "u1" else f"{self.dtype[0]}{size}"
        kind = f"u{size}" if self.dtype.startswith(("bf", "fp8")) else kind
        return numpy.ndarray(self.shape, kind, data, min(self.offset, len(data)), self.strides)


@dataclass(frozen=True)
class Outputs:
    """Every storage as a subject left it, and where the subject had it."""

    storages: list[Bytes]
    numerics: Numerics
    addresses: list[int]

    @property
    def listing(self) -> str:
        return self.numerics.listing


class Span(NamedTuple):
    device: int
    begin: int
    end: int

    def read(self) -> Bytes:
        data = numpy.empty(self.end - self.begin, numpy.uint8)
        if self.device > HOST and len(data):
            _platform.current().library().synchronize(self.device)
            _platform.current().library().copy(self.device, data.ctypes.data, self.begin, len(data))
        elif len(data):
            ctypes.memmove(data.ctypes.data, self.begin, len(data))
        return data


def _span(memory: Memory) -> Span:
    return Span(memory.device, memory.begin, memory.begin + memory.size)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(set(spans)):
        if merged and merged[-1].device == span.device and span.begin < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _words(storage: Storage) -> Any:
    first = -storage.address % 8
    return storage.data[first : first + max(len(storage.data) - first, 0) // 8 * 8].view(numpy.uint64)


def _reachable(memories: list[Memory], addresses: list[int]) -> list[Memory]:
    """The live arrays that these addresses lead to, or any 64-bit integers in arrays that are known so far."""
    live: dict[Span, Memory] = {}
    for arrays in _storages._searches():
        for array in arrays:
            try:
                memory = resolve(array)
            except Exception:  # sparse and fake tensors, and others with no memory of their own
                continue
            if memory.size > 0:
                live.setdefault(_span(memory), memory)
    found, pending, words = [], memories, [numpy.array(addresses, numpy.uint64)]
    while pending or words:
        tables = [memory for memory in pending if str(memory.dtype).endswith(("int64", "int8"))]
        known = numpy.sort(
            numpy.concatenate([*words, *(_words(Storage(m.begin, _span(m).read())) for m in tables)] or [[]])
        )
        hits = [span for span in live if numpy.diff(known.searchsorted(numpy.array(span[1:], numpy.uint64)))[0]]
        pending, words = [live.pop(span) for span in hits], []
        found += pending
    return found


def _layout(array: Any, memory: Memory, size: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    array = array.base if isinstance(array, TensorWrapper) else array
    if is_numpy_array(array) and array.itemsize == size:
        return array.shape, array.strides
    if is_torch_tensor(array) and array.element_size() == size:
        return tuple(array.shape), tuple(stride * size for stride in array.stride())
    return (max(memory.begin + memory.size - memory.address, 0) // size,), (size,)


@dataclass(frozen=True)
class Launch:
    program: Program
    grid: tuple[int, ...]  # of three
    arguments: tuple[Argument, ...]
    storages: tuple[Storage, ...]

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def module(self) -> _core.Module:
        return self.program.module

    @property
    def target(self) -> GPUTarget:
        return self.program.target

    @cached_property
    def handles_addresses(self) -> bool:
        return bool(_HANDLES_ADDRESSES.search(self.module.text()))

    @staticmethod
    def record(fn: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], target: GPUTarget) -> Launch:
        """Of a @jit function or the text of TTIR. Nothing runs, and the arrays are only read."""
        if isinstance(fn, str):
            program = Program.of(fn, target, **kwargs)
            expanded = ((v, *v.shape, *v.strides) if hasattr(v, "block_shape") else (v,) for v in args)
            return Launch.snapshot(program, grid, [value for values in expanded for value in values])[0]
        with _settings.override(target=target, simulate=False, offload=False, interpret=True):
            kernel = fn.warmup(*args, grid=grid, **kwargs)
        bound = fn.signature.bind(*args, **{name: value for name, value in kwargs.items() if name in fn.arg_names})
        bound.apply_defaults()
        values = kernel.src._values(tuple(bound.arguments.values()))
        return Launch.snapshot(kernel._program, grid(bound.arguments) if callable(grid) else grid, values)[0]

    @staticmethod
    def snapshot(program: Program, grid: Sequence[int], values: Sequence[Any]) -> tuple[Launch, list[Span]]:
        """From a value for each parameter of the IR. Also gives the memory that each storage was read from."""
        types = [type for _, type in program.module.signature()[1]]
        if len(values) != len(types):
            raise TypeError(f"{program.name} takes {len(types)} run-time values, but {len(values)} were given")
        plain: list[Any] = [v.item() if isinstance(v, numpy.generic) else 0 if v is None else v for v in values]
        arrays = {
            i: v.base if hasattr(v, "block_shape") else v for i, v in enumerate(plain) if not isinstance(v, int | float)
        }
        memories = {index: resolve(array) for index, array in arrays.items()}
        known = [memory for memory in memories.values() if memory.size >= 0]
        launch = Launch(program, (*map(int, grid), 1, 1)[:3], (), ())
        bare = [memory.address for memory in memories.values() if memory.size < 0]
        bare += [
            v for v, type in zip(plain, types, strict=True) if isinstance(v, int) and v > 0 and type.startswith("*")
        ]
        if bare or launch.handles_addresses:
            known += _reachable(known, [*bare, *(v for v in plain if isinstance(v, int) and 2**32 <= v < 2**64)])
        spans = _merged(map(_span, known))
        arguments = []
        for index, value in enumerate(plain):
            if (memory := memories.get(index)) is None or memory.size < 0:
                arguments.append(Argument(value if memory is None else memory.address))
                continue
            own = _span(memory)
            storage = next(
                i for i, s in enumerate(spans) if s.device == own.device and s.begin <= own.begin <= own.end <= s.end
            )
            dtype = element_name(memory.dtype)
            view = (
                max(memory.address - spans[storage].begin, 0),
                dtype,
                *_layout(arrays[index], memory, element_size(dtype)),
            )
            described = (
                (value.padding, bool(value.round_f32_to_tf32)) if hasattr(value, "block_shape") else (None, False)
            )
            arguments.append(Argument(0, storage, *view, *described))
        storages = tuple(Storage(span.begin, span.read()) for span in spans)
        return replace(launch, arguments=tuple(arguments), storages=storages), spans

    def moved(self, addresses: Sequence[int]) -> Launch:
        """With its storages elsewhere. Integers that point into one are moved too, if the kernel may follow them."""
        moves = [(old.address, len(old.data), new) for old, new in zip(self.storages, addresses, strict=True)]
        storages = [Storage(new, old.data) for old, new in zip(self.storages, addresses, strict=True)]
        not_tables = {argument.storage for argument in self.arguments if argument.dtype not in _TABLE_TYPES}
        not_tables -= {argument.storage for argument in self.arguments if argument.dtype in _TABLE_TYPES}
        for index, storage in enumerate(self.storages if self.handles_addresses else ()):
            for old, size, new in () if index in not_tables else moves:
                if (inside := _words(storage) - numpy.uint64(old) < size).any():
                    if storages[index].data is storage.data:
                        storages[index] = Storage(addresses[index], storage.data.copy())
                    _words(Storage(storage.address, storages[index].data))[inside] += numpy.uint64((new - old) % 2**64)
        arguments = list(self.arguments)
        for index, (_, type) in enumerate(self.module.signature()[1]):
            value = self.arguments[index].value
            if isinstance(value, int) and (type.startswith("*") or (type == "i64" and self.handles_addresses)):
                shift = next((new - old for old, size, new in moves if old <= value < old + size), 0)
                arguments[index] = arguments[index]._replace(value=value + shift)
        return replace(self, arguments=tuple(arguments), storages=tuple(storages))

    def _views(self, storages: Sequence[Bytes]) -> dict[str, Any]:
        labelled = zip(self.program.parameters, self.arguments, strict=True)
        return {label: one.view(storages[one.storage]) for (label, _), one in labelled if one.storage >= 0}

    def arrays(self, outputs: Outputs | None = None) -> dict[str, Any]:
        """Each array argument by name: before the launch, or as a subject left it."""
        return self._views(outputs.storages if outputs else [storage.data for storage in self.storages])

    def outputs(self, arrays: Mapping[str, Any], numerics: Numerics) -> Outputs:
        """From the arrays of a subject that ran elsewhere. Those left out have not changed."""
        storages = [storage.data.copy() for storage in self.storages]
        views = self._views(storages)
        for label, array in arrays.items():
            views[label][...] = numpy.asarray(array).view(views[label].dtype)
        return Outputs(storages, numerics, [storage.address for storage in self.storages])
