"""The language's builtins. Each is a signature: the compiler, `_semantic`, checks the operands and emits the IR."""

# The names that this module only passes on are a part of its interface.
# ruff: noqa: F401, F811

from __future__ import annotations

import builtins
import math as _math
from functools import reduce as _fold
from typing import Any

from ._aggregates import _aggregate, aggregate_replace
from ._builtin import builtin, extern, is_builtin, must_use_result
from ._constants import (
    CONSTEXPR_0,
    _unwrap_if_constexpr,
    base_type,
    base_value,
    const,
    constexpr,
    constexpr_type,
    known_constant,
    tuple,
    tuple_type,
)
from ._loops import condition, range, static_range
from ._memory import (
    advance,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xchg,
    atomic_xor,
    load,
    load_tensor_descriptor,
    make_block_ptr,
    make_tensor_descriptor,
    store,
    store_tensor_descriptor,
)
from ._shapes import (
    arange,
    broadcast,
    broadcast_to,
    cat,
    expand_dims,
    full,
    gather,
    item,
    join,
    permute,
    reshape,
    split,
    squeeze,
    trans,
    unsqueeze,
    view,
)
from ._types import (
    TRITON_MAX_TENSOR_NUMEL,
    PropagateNan,
    bfloat16,
    block_type,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    get_int_dtype,
    int1,
    int8,
    int16,
    int32,
    int64,
    pi32_t,
    pointer_type,
    tensor_descriptor_type,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)
from ._values import _tensor_member_fn, tensor, tensor_descriptor

slice = builtins.slice
tensor_descriptor_base = tensor_descriptor


@builtin
def program_id(axis: Any, _semantic: Any = None) -> tensor:
    """This program's index on axis 0, 1 or 2 of the grid."""
    return _semantic.program_id(axis)


@builtin
def num_programs(axis: Any, _semantic: Any = None) -> tensor:
    """The grid's extent on axis 0, 1 or 2."""
    return _semantic.num_programs(axis)


@builtin
def to_tensor(x: Any, _semantic: Any = None) -> tensor:
    """A number as a run-time scalar; a tensor as it is."""
    return _semantic.to_tensor(x)


@_tensor_member_fn
@builtin
def cast(
    input: Any, dtype: Any, fp_downcast_rounding: Any = None, bitcast: Any = False, _semantic: Any = None
) -> tensor:
    """Converts to `dtype`, or with `bitcast` reads the same bits as one. A float narrows by "rtne" or "rtz"."""
    return _semantic.cast(input, dtype, fp_downcast_rounding, bitcast)


@builtin
def add(x: Any, y: Any, sanitize_overflow: Any = True, _semantic: Any = None) -> tensor:
    """`x + y`. Without `sanitize_overflow`, integers may wrap even under `debug`."""
    return _semantic.binary("+" if sanitize_overflow else "add", x, y)


@builtin
def sub(x: Any, y: Any, sanitize_overflow: Any = True, _semantic: Any = None) -> tensor:
    """`x - y`. See `add`."""
    return _semantic.binary("-" if sanitize_overflow else "sub", x, y)


@builtin
def mul(x: Any, y: Any, sanitize_overflow: Any = True, _semantic: Any = None) -> tensor:
    """`x * y`. See `add`."""
    return _semantic.binary("*" if sanitize_overflow else "mul", x, y)


@builtin
def where(condition: Any, x: Any, y: Any, _semantic: Any = None) -> tensor:
    """`x` in the lanes where `condition` holds, and `y` in the others. Both are always evaluated."""
    return _semantic.where(condition, x, y)


def _nan_wins(propagate_nan: Any) -> bool:
    choice = _unwrap_if_constexpr(propagate_nan)
    if not isinstance(choice, PropagateNan):
        raise ValueError(f"propagate_nan must be tl.PropagateNan.NONE or tl.PropagateNan.ALL, not {choice!r}")
    return choice is PropagateNan.ALL


@builtin
def minimum(x: Any, y: Any, propagate_nan: Any = PropagateNan.NONE, _semantic: Any = None) -> tensor:
    """The lesser of `x` and `y` in each lane. By default a NaN loses."""
    return _semantic.binary("minimum with NaN" if _nan_wins(propagate_nan) else "minimum", x, y)


@builtin
def maximum(x: Any, y: Any, propagate_nan: Any = PropagateNan.NONE, _semantic: Any = None) -> tensor:
    """The greater of `x` and `y` in each lane. By default a NaN loses."""
    return _semantic.binary("maximum with NaN" if _nan_wins(propagate_nan) else "maximum", x, y)


@builtin
def clamp(x: Any, min: Any, max: Any, propagate_nan: Any = PropagateNan.NONE, _semantic: Any = None) -> tensor:
    """The float `x`, kept from `min` to `max`. By default a NaN gives `min`."""
    return _semantic.clamp(x, min, max, _nan_wins(propagate_nan))


def _extremum(on_constants: Any, on_tensors: Any, args: Any, propagate_nan: Any) -> Any:
    values = _unwrap_if_constexpr(args)
    if len(values) == 1 and isinstance(values[0], tensor):
        raise TypeError(
            f"{on_constants.__name__} needs two or more values: reduce a tile with tl.{on_constants.__name__}"
        )
    values = list(values[0]) if len(values) == 1 else values
    if any(isinstance(value, base_value) for value in values):
        return _fold(lambda x, y: on_tensors(x, y, propagate_nan), values)
    if any(value != value or (value == 0 and _math.copysign(1, value) < 0) for value in values):
        raise ValueError(f"Python and GPUs order NaN and -0.0 differently: use tl.{on_tensors.__name__} for them")
    return constexpr(on_constants(values))


@builtin
def builtin_min(*args: Any, propagate_nan: Any = PropagateNan.NONE, _semantic: Any = None) -> Any:
    """What Python's `min` means in a kernel."""
    return _extremum(min, minimum, args, propagate_nan)


@builtin
def builtin_max(*args: Any, propagate_nan: Any = PropagateNan.NONE, _semantic: Any = None) -> Any:
    """What Python's `max` means in a kernel."""
    return _extremum(max, maximum, args, propagate_nan)


@builtin
def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    max_num_imprecise_acc: Any = None,
    out_dtype: Any = None,
    _semantic: Any = None,
) -> tensor:
    """The matrix product of the last two axes, added to `acc`.

    `input_precision` says how float32 inputs are multiplied: "tf32" (NVIDIA's and the CPU's default), "tf32x3",
    "bf16x3", "bf16x6" or "ieee". `out_dtype` applies to fp16 and fp8 inputs: that of `acc`, or else float32.
    """
    precision, allow_tf32 = _unwrap_if_constexpr((input_precision, allow_tf32))
    if precision is not None and allow_tf32 is not None:
        raise ValueError("dot was given both input_precision and allow_tf32: keep input_precision")
    if precision is None:
        precision = _semantic.options.default_dot_input_precision if allow_tf32 is None or allow_tf32 else "ieee"
    precision = precision.lower() if isinstance(precision, str) else precision
    return _semantic.dot(input, other, acc, precision, max_num_imprecise_acc, out_dtype)


@builtin
def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: Any,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: Any,
    acc: Any = None,
    fast_math: Any = False,
    lhs_k_pack: Any = True,
    rhs_k_pack: Any = True,
    out_dtype: Any = float32,
    _semantic: Any = None,
) -> tensor:
    """The matrix product of microscaled operands, added to `acc`.

    A format is "e2m1" (two values to a byte, low half first), "e4m3", "e5m2", "bf16" or "fp16". The scales are
    [M, K / 32] and [N, K / 32] e8m0 exponents, fp8e4nv factors for groups of 16, or None.
    """
    if out_dtype != float32:
        raise ValueError(f"dot_scaled's out_dtype must be float32, not {_unwrap_if_constexpr(out_dtype)}")
    left, right = (lhs, lhs_scale, lhs_format, lhs_k_pack), (rhs, rhs_scale, rhs_format, rhs_k_pack)
    return _semantic.dot_scaled(left, right, acc, fast_math)


@_tensor_member_fn
@builtin
def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, _semantic: Any = None) -> Any:
    """Combines the lanes along `axis`, or all of them if it is None, with an associative and commutative jit function.

    For a tuple of n tiles, `combine_fn` takes n left and n right scalars, and returns n.
    """
    results = _semantic.reduce(input, axis, combine_fn, keep_dims)
    return results[0] if isinstance(input, tensor) else results


@_tensor_member_fn
@builtin
def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False, _semantic: Any = None) -> Any:
    """The running combination along `axis`, by an associative jit function. See `reduce` for tuples."""
    results = _semantic.scan(input, axis, combine_fn, reverse)
    return results[0] if isinstance(input, tensor) else results


@_tensor_member_fn
@builtin
def histogram(input: Any, num_bins: Any, mask: Any = None, _semantic: Any = None) -> tensor:
    """How many of the lanes under `mask` hold each integer from 0 to below `num_bins`."""
    return _semantic.histogram(input, num_bins, mask)


@builtin
def map_elementwise(scalar_fn: Any, *args: Any, pack: Any = 1, _semantic: Any = None) -> Any:
    """Applies a jit function, which may branch, to each lane. It takes and returns `pack` scalars for each tensor."""
    return _semantic.map_elementwise(scalar_fn, args, pack)


@builtin
def inline_asm_elementwise(
    asm: Any, constraints: Any, args: Any, dtype: Any, is_pure: Any, pack: Any, _semantic: Any = None
) -> Any:
    """Runs assembly text on each group of `pack` lanes of `args`. A tuple of dtypes gives a tuple of results."""
    asm, constraints, dtype = _unwrap_if_constexpr((asm, constraints, dtype))
    has_many = isinstance(dtype, tuple | builtins.tuple | list)
    results = _semantic.inline_asm(asm, constraints, args, (*dtype,) if has_many else (dtype,), is_pure, pack)
    return results if has_many else results[0]


@builtin
def extern_elementwise(
    lib_name: Any, lib_path: Any, args: Any, arg_type_symbol_dict: Any, is_pure: Any, _semantic: Any = None
) -> tensor:
    """Calls a library's function on each lane. The dict maps the arguments' dtypes to a symbol and a result dtype."""
    overloads = _unwrap_if_constexpr(arg_type_symbol_dict)
    tensors = [_semantic.to_tensor(arg) for arg in args]
    given = builtins.tuple(value.dtype for value in tensors)
    if given not in overloads:
        taken = " or ".join(str(tuple(types)) for types in overloads)
        raise TypeError(f"the function takes {taken}, not {tuple(given)}: cast the arguments with .to()")
    symbol, result = overloads[given]
    return _semantic.extern(symbol, tensors, result, is_pure)


@builtin
def multiple_of(input: Any, values: Any, _semantic: Any = None) -> Any:
    """Promises that, on each axis, every contiguous run of `input` starts at a multiple of `values`."""
    _semantic.hint("multiple_of", input, values)
    return input


@builtin
def max_contiguous(input: Any, values: Any, _semantic: Any = None) -> Any:
    """Promises that, on each axis, `input` counts up by one in aligned runs of `values` lanes."""
    _semantic.hint("max_contiguous", input, values)
    return input


@builtin
def max_constancy(input: Any, values: Any, _semantic: Any = None) -> Any:
    """Promises that, on each axis, `input` is constant in aligned runs of `values` lanes."""
    _semantic.hint("max_constancy", input, values)
    return input


@builtin
def assume(cond: Any, _semantic: Any = None) -> None:
    """Promises that a scalar condition holds."""
    _semantic.assume(cond)


@builtin
def debug_barrier(_semantic: Any = None) -> None:
    """Orders this program's earlier memory accesses before its later ones."""
    _semantic.barrier()


@builtin
def static_print(
    *values: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: Any = False, _semantic: Any = None
) -> None:
    """Python's `print`, while the kernel compiles. A tensor shows its type."""
    values, sep, end, file = _unwrap_if_constexpr((values, sep, end, file))
    if not _semantic._is_repeat:
        print(*values, sep=sep, end=end, file=file, flush=bool(flush))


@builtin
def static_assert(cond: Any, msg: Any = "", _semantic: Any = None) -> None:
    """Stops the compilation unless the constant `cond` holds."""
    from ..compiler.errors import _FailedAssertion

    holds = known_constant(cond)
    if isinstance(holds, tensor):
        raise TypeError("static_assert needs a condition that is known at compile time\nUse tl.device_assert.")
    if not holds:
        raise _FailedAssertion(str(_unwrap_if_constexpr(msg)) or "static_assert failed")


@builtin
def device_print(prefix: Any, *args: Any, hex: Any = False, _semantic: Any = None) -> None:
    """Prints run-time values, a line for each lane, after a constant string. On a GPU, `print` is this too."""
    text = _unwrap_if_constexpr(prefix)
    if not isinstance(text, str):
        text, args = "", (prefix, *args)
    _semantic.device_print(text, args, hex)


@builtin
def _python_print(*args: Any, _semantic: Any = None, **kwargs: Any) -> None:
    """What the name `print` means. The compiler takes over a kernel's own calls of it, so only builtins come here."""
    device_print(*args, **kwargs)


@builtin
def device_assert(cond: Any, msg: Any = "", mask: Any = None, _semantic: Any = None) -> None:
    """Stops the launch if `cond` is false in a lane under `mask`. Like `assert`, it is compiled only under `debug`."""
    _semantic.device_assert(cond, msg, mask)


@builtin
def expect_zero(x: Any, mask: Any, _semantic: Any = None) -> Any:
    """Gives `x`. Under `debug`, asserts that it is zero wherever `mask` is true."""
    if _semantic.options.debug:
        _semantic.device_assert(_semantic.binary("==", x, 0), "expect_zero found a value that is not zero", mask)
    return x
