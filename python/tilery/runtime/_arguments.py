"""The slow half of reading arguments. The extension module handles the common cases, and asks here for the rest."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from .. import _core
from ..backends import _platform
from ..language import constexpr, dtype
from ..tools.tensor_descriptor import TensorDescriptor
from ._callable import JITCallable
from ._types import element_name
from ._wrappers import MockTensor, TensorWrapper, is_numpy_array, is_torch_tensor

HINT = ":16"  # ends the spec of a value that is divisible by 16
HOST, NO_DEVICE, SEVERAL_DEVICES = -1, -2, -3  # where arrays are, if not on the GPU of one index
_DLPACK_GPUS = {"cuda": 2, "hip": 10}
_LEGACY_STREAM = 1  # what the array protocols call CUDA's default stream
_HOST_DEVICES = (1, 3, 11, 13)  # DLPack's CPU, pinned CUDA and ROCm memory, and managed CUDA memory
_DLPACK_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_DLPACK_BYTES = {6: "bool", 10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz"}


class DeviceArrayError(ValueError):
    """An argument is on a device that the kernel cannot run on."""


class Kind(IntEnum):
    TORCH = 0
    NUMPY = 1
    OTHER = 2
    DESCRIPTOR = 3
    SCALAR = 4
    CONSTANT = 5


class Memory(NamedTuple):
    dtype: Any
    address: int
    begin: int  # of the whole storage
    size: int  # -1 if only the address is known
    read_only: bool
    owner: Any
    device: int = HOST
    stream: int | None = None  # that work on a device array is queued on; None for PyTorch's current one


class Staged:
    """Stands for a device array whose memory has been copied to the host."""

    def __init__(self, array: Any, memory: Memory) -> None:
        self._array, self.memory = array, memory

    def __getattr__(self, name: str) -> Any:
        return getattr(self._array, name)


class Table(dict[Any, Any]):
    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __missing__(self, key: Any) -> Any:
        return self.setdefault(key, self._compute(key))


def _kind(cls: type) -> Kind:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and issubclass(cls, torch.Tensor):
        return Kind.TORCH if cls in (torch.Tensor, torch.nn.Parameter) else Kind.OTHER
    if numpy and issubclass(cls, numpy.ndarray):
        return Kind.NUMPY
    if numpy and issubclass(cls, numpy.generic):
        return Kind.SCALAR
    if issubclass(cls, TensorDescriptor):
        return Kind.DESCRIPTOR
    return Kind.CONSTANT if issubclass(cls, constexpr | JITCallable) else Kind.OTHER


def _dlpack_name(code: int, bits: int) -> str:
    return _DLPACK_BYTES.get(code) or f"{_DLPACK_FAMILIES.get(code, f'DLPack type {code}, width ')}{bits}"


def tensor_facts() -> tuple[type, Any, list[tuple[int, int, Any]]]:
    """The class of plain tensors, its table of DLPack's C functions, and its dtypes with their codes and sizes."""
    torch = sys.modules["torch"]
    types = [
        *((code, size) for code in _DLPACK_FAMILIES for size in (1, 2, 4, 8)),
        *((code, 1) for code in _DLPACK_BYTES),
    ]
    dtypes = [(code, size, dtype) for code, size in types if (dtype := vars(torch).get(_dlpack_name(code, 8 * size)))]
    return torch.Tensor, getattr(torch.Tensor, "__dlpack_c_exchange_api__", None), dtypes


def hinted(*types: str) -> tuple[str, ...]:
    return tuple(sys.intern(type + hint) for type in types for hint in ("", HINT))


kinds = Table(_kind)
pointer_specs = Table(lambda dtype: hinted("*" + element_name(dtype), "*k" + element_name(dtype)))
scalar_specs = (*hinted("i32", "i64", "u64"), "u1", "fp32", ("False",), ("True",))


def plain_scalar(value: Any) -> bool | int | float:
    plain = value.item()
    if not isinstance(plain, int | float):
        raise TypeError(f"kernels have no type for a scalar of {value.dtype}")
    return plain


def constant_text(value: Any) -> str:
    """Text that two constants share only if they compile alike."""
    if type(value) in (int, float, str, bool, type(None)):
        return repr(value)
    if isinstance(value, JITCallable):
        return value.cache_key
    if isinstance(value, constexpr):
        return f"constexpr({constant_text(value.value)})"
    if isinstance(value, dtype):
        return repr(value)
    if type(value) in (tuple, list):
        return f"{type(value).__name__}({', '.join(map(constant_text, value))})"
    if isinstance(value, tuple | list):
        return f"{type(value).__name__}@{id(type(value))}({', '.join(map(constant_text, value))})"
    # A repr may say too little. The kernel keeps the object alive, so an address is not used twice.
    by_value = type(value).__eq__ is not object.__eq__ and not hasattr(value, "__len__")
    return f"{value!r}@{id(type(value) if by_value or type(value) is dict else value)}"


def constant_key(value: Any) -> tuple[str]:
    return (constant_text(value),)


def _descriptor_spec(key: tuple[Any, ...]) -> str:
    dtype, has_whole_rows, *block_shape = key
    return f"tensordesc<{element_name(dtype)}{[int(extent) for extent in block_shape]}>{HINT * has_whole_rows}"


_descriptor_specs = Table(_descriptor_spec)


def descriptor_leaves(descriptor: TensorDescriptor) -> tuple[Any, ...]:
    """Its spec, then its run-time values. The hint is about the last extent: it lets a vector have one mask."""
    spec = _descriptor_specs[descriptor.base.dtype, not descriptor.shape[-1] % 16, *descriptor.block_shape]
    return spec, descriptor, *descriptor.shape, *descriptor.strides


def off_host(device: Any, reason: str = "Tilery runs on the host and on NVIDIA's or AMD's GPUs") -> DeviceArrayError:
    return DeviceArrayError(
        f"the array is on {device}, and {reason}. Move it to the CPU, or, for "
        "PyTorch tensors, set TILERY_INTERPRET=1 to have them copied to the host and back"
    )


def is_on_host(tensor: Any) -> bool:
    return tensor.untyped_storage().device.type == "cpu"


def _resolve_torch(tensor: Any) -> Memory:
    storage, device = tensor.untyped_storage(), HOST
    if not is_on_host(tensor):
        if storage.device.type != "cuda":
            raise off_host(storage.device)
        device = storage.device.index
    return Memory(tensor.dtype, tensor.data_ptr(), storage.data_ptr(), storage.nbytes(), False, storage, device)


def _require_gpu(place: Any) -> None:
    if reason := _platform.current().problem():
        raise off_host(place, reason)


def _resolve_cuda_array(array: Any, interface: dict[str, Any]) -> Memory:
    import numpy

    _require_gpu("a GPU")
    if interface.get("mask") is not None:
        raise TypeError("a kernel cannot take an array that has a mask")
    described = numpy.dtype(interface["typestr"])
    (address, read_only), shape, size = interface["data"], interface["shape"], described.itemsize
    strides = interface.get("strides") or [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    begin = address + sum(reach for reach in reaches if reach < 0)
    span = sum(map(abs, reaches)) + size if all(shape) else 0
    device = _platform.current().library().device_of(address) if span else NO_DEVICE
    stream = interface.get("stream")
    if stream is None and device >= 0:
        stream = _platform.current().current_stream(device)
    # The interface has no name for bfloat16 or the fp8 types.
    dtype = getattr(array, "dtype", described) if described.kind == "V" else described
    return Memory(dtype, address, begin, span, read_only, array, device, 0 if stream == _LEGACY_STREAM else stream)


def _resolve_address(value: Any) -> Memory:
    address, gpus = value.data_ptr(), _platform.current()
    device = gpus.library().device_of(address) if address and gpus.is_installed() else HOST if address else NO_DEVICE
    stream = gpus.current_stream(device) if device >= 0 else None
    return Memory(value.dtype, address, 0, -1, False, value, device, stream)


def _bases(array: Any) -> Iterator[Any]:
    seen = set()
    while array is not None and id(array) not in seen:
        seen.add(id(array))
        yield array
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)


def _resolve_numpy(array: Any) -> Memory:
    address, begin, size, read_only = _core.buffer_span(array)
    # as_strided can make a view that is larger than its memory, so the last holder that can tell is believed.
    for holder in _bases(array):
        if is_torch_tensor(holder):
            begin, size = _resolve_torch(holder)[2:4]
            break
        try:
            begin, size = _core.buffer_span(holder)[1:3]
        except (TypeError, ValueError, BufferError):
            continue
    return Memory(array.dtype, address, begin, size, read_only, array)


def _resolve_dlpack(array: Any) -> Memory:
    kind, index = array.__dlpack_device__()
    device, stream, ordered = HOST, None, {}
    if kind not in _HOST_DEVICES:
        place = getattr(array, "device", f"DLPack device {kind, index}")
        if kind != _DLPACK_GPUS[_platform.current().name]:
            raise off_host(place)
        _require_gpu(place)
        device, stream = index, _platform.current().current_stream(index)
        ordered = {"stream": stream or (_LEGACY_STREAM if kind == _DLPACK_GPUS["cuda"] else 0)}
    try:
        capsule = array.__dlpack__(max_version=(1, 1), copy=False, **ordered)
    except TypeError:  # a producer from before those keywords
        capsule = array.__dlpack__(**ordered)
    (code, bits, lanes), address, begin, size, read_only = _core.dlpack_span(capsule)
    name = _dlpack_name(code, bits)
    return Memory(name if lanes == 1 else f"{name}x{lanes}", address, begin, size, read_only, capsule, device, stream)


def resolve(value: Any) -> Memory:
    """The memory behind any kind of array."""
    if isinstance(value, TensorWrapper):
        return resolve(value.base)._replace(dtype=value.dtype)
    if isinstance(value, MockTensor):
        return Memory(value.dtype, 0, 0, 0, False, None, NO_DEVICE)
    if isinstance(value, Staged):
        return value.memory
    if is_torch_tensor(value):
        return _resolve_torch(value)
    if is_numpy_array(value):
        return _resolve_numpy(value)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        # A wrapper may lend the storage of its tensor, or only have the method.
        if hasattr(value, "untyped_storage") and hasattr(value.untyped_storage(), "nbytes"):
            return _resolve_torch(value)
        return _resolve_address(value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return _resolve_cuda_array(value, interface)
    if hasattr(value, "__dlpack__"):
        return _resolve_dlpack(value)
    hint = ", or make it a tuple" if isinstance(value, list) else ""
    raise TypeError(
        f"{type(value).__name__} is not a run-time value: pass an array, a number, None, a descriptor or a tuple "
        f"of those. To pass it as a constant, annotate the parameter with tl.constexpr{hint}"
    )
