"""The types of run-time values, as users name and inspect them. The typing rules themselves are in C."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any

from .. import _core
from ._constants import _unwrap_if_constexpr, base_type, constexpr_type, tuple, tuple_type

TRITON_MAX_TENSOR_NUMEL: int = _core.MAX_LANES

# Bits, bits of the mantissa, exponent bias.
_FLOAT_FORMATS = {
    "fp8e4b15": (8, 3, 15),
    "fp8e4nv": (8, 3, 7),
    "fp8e4b8": (8, 3, 8),
    "fp8e5": (8, 2, 15),
    "fp8e5b16": (8, 2, 16),
    "fp16": (16, 10, 15),
    "bf16": (16, 7, 127),
    "fp32": (32, 23, 127),
    "fp64": (64, 52, 1023),
}


class PropagateNan(Enum):
    """Whether a NaN operand of minimum, maximum or clamp loses (NONE) or wins (ALL)."""

    NONE = 0
    ALL = 0xFFFF


class dtype(base_type):
    """The type of a scalar. Each has a test named after it, such as `is_fp16()`."""

    SINT_TYPES = ["int8", "int16", "int32", "int64"]
    UINT_TYPES = ["int1", "uint8", "uint16", "uint32", "uint64"]
    FP_TYPES = list(_FLOAT_FORMATS)
    STANDARD_FP_TYPES = ["fp16", "bf16", "fp32", "fp64"]
    OTHER_TYPES = ["void"]

    class SIGNEDNESS(Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    _spec: builtins.tuple[str, int, bool] | None  # for C: the scalar's name, how many pointers lead to it, const

    def __init__(self, name: Any) -> None:
        self.name: str = _unwrap_if_constexpr(name)
        if not self.is_dtype(self.name):
            raise ValueError(f"there is no dtype named {self.name!r}")
        self._spec = self.name, 0, False
        self.primitive_bitwidth = 0
        if self.is_floating():
            self.primitive_bitwidth, self.fp_mantissa_width, self.exponent_bias = _FLOAT_FORMATS[self.name]
        elif self.is_int():
            self.primitive_bitwidth = self.int_bitwidth = int(self.name.partition("int")[2])
            self.int_signedness = self.SIGNEDNESS.SIGNED if self.is_int_signed() else self.SIGNEDNESS.UNSIGNED
        self.itemsize = self.primitive_bitwidth // 8

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @staticmethod
    def is_dtype(type_str: str) -> bool:
        return type_str in _NAMES

    def is_floating(self) -> bool:
        return self.name in _FLOAT_FORMATS

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_block(self) -> bool:
        return False

    def is_ptr(self) -> bool:
        return False

    def is_const(self) -> bool:
        return False

    def kind(self) -> dtype.KIND:
        return self.KIND.BOOLEAN if self.is_bool() else self.KIND.INTEGRAL if self.is_int() else self.KIND.FLOATING

    def get_int_max_value(self) -> int:
        return (1 << (self.int_bitwidth - self.is_int_signed())) - 1

    def get_int_min_value(self) -> int:
        return -(1 << (self.int_bitwidth - 1)) if self.is_int_signed() else 0

    @property
    def scalar(self) -> dtype:
        return self

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return element_ty

    def codegen_name(self) -> str:
        """Its name in this module: "float32" for fp32."""
        return self.name.replace("fp", "float").replace("bf", "bfloat")

    @property
    def cache_key_part(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        other = _unwrap_if_constexpr(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        # Code generators, PyTorch's among them, paste this into source.
        return f"triton.language.{self.codegen_name()}" if self.name in _NAMES else self.name


def _name_test(name: str) -> Callable[[dtype], bool]:
    return lambda self: self.name == name


_NAMES = [*dtype.SINT_TYPES, *dtype.UINT_TYPES, *dtype.FP_TYPES, *dtype.OTHER_TYPES]
for _name in _NAMES:
    setattr(dtype, f"is_{_name}", _name_test(_name))


def _element(element_ty: Any) -> dtype:
    element_ty = _unwrap_if_constexpr(element_ty)
    if not isinstance(element_ty, dtype):
        raise TypeError(f"element_ty must be a dtype, not {element_ty!r}")
    return element_ty


class pointer_type(dtype):
    """The type of a pointer to global memory."""

    def __init__(self, element_ty: Any, address_space: int = 1, const: bool = False) -> None:
        self.element_ty = _element(element_ty)
        self.address_space = _unwrap_if_constexpr(address_space)
        self.const = bool(const)
        self.name = f"{'const_' if const else ''}pointer<{self.element_ty}>"
        pointee = None if self.element_ty.is_block() else self.element_ty._spec
        self._spec = (pointee[0], pointee[1] + 1, self.const) if pointee else None

    def is_ptr(self) -> bool:
        return True

    def is_const(self) -> bool:
        return self.const


class block_type(dtype):
    """The type of a tile."""

    def __init__(self, element_ty: Any, shape: Sequence[Any]) -> None:
        self.element_ty = _element(element_ty)
        self.shape = tuple(_unwrap_if_constexpr(extent) for extent in shape)
        if not self.shape or any(extent < 1 or extent.bit_count() != 1 for extent in self.shape):
            raise ValueError(f"a block's shape must hold one or more powers of 2, not {self.shape}")
        self.numel: int = math.prod(self.shape)
        self.name = f"<{self.shape}, {self.element_ty}>"
        self._spec = self.element_ty._spec

    def is_block(self) -> bool:
        return True

    def get_block_shapes(self) -> tuple:
        return self.shape

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, list(self.shape))


class tensor_descriptor_type(base_type):
    """The type of a descriptor: its block, and the types of its extents and strides."""

    def __init__(self, block_type: block_type, shape_type: Any = None, strides_type: Any = None) -> None:
        self.block_type = block_type
        self.shape_type = shape_type or tuple_type([int32] * len(block_type.shape))
        self.strides_type = strides_type or tuple_type([int64] * len(block_type.shape))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tensor_descriptor_type) and self.block_type == other.block_type

    def __hash__(self) -> int:
        return hash(self.block_type)

    def __repr__(self) -> str:
        return f"tensor_descriptor<{self.block_type}>"


@cache
def from_spec(name: str, pointers: int = 0, const: bool = False) -> dtype:
    """One object for each type, so that `is` can compare them."""
    if pointers:
        return pointer_type(from_spec(name, pointers - 1), const=const)
    return _SCALARS[name]


_SCALARS = {name: dtype(name) for name in _NAMES}

void = _SCALARS["void"]
int1 = _SCALARS["int1"]
int8 = _SCALARS["int8"]
int16 = _SCALARS["int16"]
int32 = _SCALARS["int32"]
int64 = _SCALARS["int64"]
uint8 = _SCALARS["uint8"]
uint16 = _SCALARS["uint16"]
uint32 = _SCALARS["uint32"]
uint64 = _SCALARS["uint64"]
float8e5 = _SCALARS["fp8e5"]
float8e5b16 = _SCALARS["fp8e5b16"]
float8e4nv = _SCALARS["fp8e4nv"]
float8e4b8 = _SCALARS["fp8e4b8"]
float8e4b15 = _SCALARS["fp8e4b15"]
float16 = _SCALARS["fp16"]
bfloat16 = _SCALARS["bf16"]
float32: dtype = _SCALARS["fp32"]
float64 = _SCALARS["fp64"]
pi32_t = from_spec("int32", 1, False)

_SIGNATURE_NAMES = {name.replace("uint", "u").replace("int", "i"): _SCALARS[name] for name in _NAMES if name != "void"}
_SIGNATURE_NAMES.update(u1=int1, B=int1)


def get_int_dtype(bitwidth: Any, signed: Any) -> dtype:
    """The integer type of this width and signedness."""
    name = f"{'int' if signed or bitwidth == 1 else 'uint'}{_unwrap_if_constexpr(bitwidth)}"
    if name not in _SCALARS:
        raise ValueError(f"there is no integer type of {_unwrap_if_constexpr(bitwidth)} bits")
    return _SCALARS[name]


def str_to_ty(name: Any, c: Any = None) -> Any:
    """The type that a signature spells `name`: "i32", "*fp16", "tensordesc<fp16[8,64]>". `c` is a constexpr's value."""
    if isinstance(name, builtins.tuple):
        return tuple_type([str_to_ty(member, c) for member in name], getattr(name, "_fields", None))
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k"), c), const=name.startswith("*k"))
    if name.startswith("constexpr"):
        return constexpr_type(c)
    if name.startswith("tensordesc<") and name.endswith("]>"):
        element, _, extents = name[len("tensordesc<") : -len("]>")].partition("[")
        return tensor_descriptor_type(block_type(str_to_ty(element), [int(extent) for extent in extents.split(",")]))
    if name not in _SIGNATURE_NAMES:
        raise ValueError(f"{name!r} is not a type: a signature has names such as 'i32', 'u8' and '*fp16'")
    return _SIGNATURE_NAMES[name]
