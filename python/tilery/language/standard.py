"""The part of the language that is written in the language: reductions, scans, sorting and small helpers."""

# Kernel code is not Python to a type checker: its annotations tell the compiler what is a constant.
# mypy: disable-error-code="assignment,operator,attr-defined"

from __future__ import annotations

from typing import Any

from ..runtime.jit import constexpr_function, jit
from . import core, math
from .target_info import current_target

# Compile-time helpers


@constexpr_function
def _log2(i: Any) -> Any:
    return int(i).bit_length() - 1 if i > 0 else 0


@constexpr_function
def _is_power_of_two(i: Any) -> Any:
    return i > 0 and int(i).bit_count() == 1


@constexpr_function
def _is_for_cpu() -> Any:
    return current_target().backend == "cpu"


@constexpr_function
def _get_int_dtype(bitwidth: Any, signed: Any) -> Any:
    return core.get_int_dtype(bitwidth, signed)


@constexpr_function
def _axis_of(shape: Any, dim: Any) -> Any:
    """`dim` counted from the front. None is the last axis."""
    rank = len(shape)
    axis = -1 if dim is None else dim
    if not -rank <= axis < rank:
        raise ValueError(f"invalid axis {axis}: the tile has {rank} dimensions")
    return axis % rank


@constexpr_function
def _lanes_after(shape: Any, axis: Any) -> Any:
    lanes = 1
    for extent in list(shape)[axis + 1 :]:
        lanes *= int(extent)
    return lanes


@constexpr_function
def _without_bfloat16(dtype: Any) -> Any:
    return core.float32 if dtype.is_bf16() else dtype


@constexpr_function
def _extremum_dtype(dtype: Any) -> Any:
    if dtype.primitive_bitwidth >= 32:
        return dtype
    return core.float32 if dtype.is_floating() else core.int32


@constexpr_function
def _pick_sum_dtype(in_dtype: Any, dtype: Any) -> Any:
    if dtype is not None:
        return dtype
    if in_dtype.is_int() and in_dtype.primitive_bitwidth < 32:
        return core.int32 if in_dtype.is_int_signed() else core.uint32
    return in_dtype


# Arithmetic


@core._tensor_member_fn
@jit
def cdiv(x: Any, div: Any) -> Any:
    """`x / div`, rounded up, for positive integers."""
    return (x + (div - 1)) // div


@core._tensor_member_fn
@jit
def sigmoid(x: Any) -> Any:
    """The logistic function of each lane."""
    return 1 / (1 + math.exp(-x))


@core._tensor_member_fn
@jit
def softmax(x: Any, dim: Any = None, keep_dims: Any = False, ieee_rounding: Any = False) -> Any:
    """Softmax along `dim`, which defaults to 0. The result has the shape of `x`, whatever `keep_dims` says."""
    axis: core.constexpr = 0 if dim is None else dim
    weights = math.exp(x - max(x, axis, keep_dims=True))
    return math.fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)


@jit
def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> Any:
    """Renumbers a `size_i` by `size_j` grid so that a row-major walk goes down bands of `size_g` rows.

    Programs that run at about the same time then share rows and columns of a matrix product's operands.
    """
    position = i * size_j + j
    band_top = position // (size_g * size_j) * size_g
    band_height = core.minimum(size_i - band_top, size_g)
    in_band = position - band_top * size_j
    return band_top + in_band % band_height, in_band // band_height


# Creation and shape


@jit
def zeros(shape: Any, dtype: Any) -> Any:
    """A tile of zeros."""
    return core.full(shape, 0, dtype)


@jit
def zeros_like(input: Any) -> Any:
    """Zeros with the shape and dtype of `input`."""
    return core.full(input.shape, 0, input.dtype)


@core._tensor_member_fn
@jit
def ravel(x: Any, can_reorder: Any = False) -> Any:
    """The lanes of `x` on one axis, in row-major order unless `can_reorder` is set."""
    return core.reshape(x, [x.numel], can_reorder=can_reorder)


@jit
def _positions(shape: Any, axis: core.constexpr) -> Any:
    """Each lane's index along `axis`."""
    line = core.arange(0, shape[axis])
    if len(shape) > 1:
        line = core.reshape(line, [1] * axis + [shape[axis]] + [1] * (len(shape) - 1 - axis))
    return core.broadcast_to(line, shape)


@core._tensor_member_fn
@jit
def flip(x: Any, dim: Any = None) -> Any:
    """Reverses `x` along `dim`, which defaults to the last axis."""
    axis: core.constexpr = _axis_of(x.shape, dim)
    return core.gather(x, x.shape[axis] - 1 - _positions(x.shape, axis), axis)


@jit
def interleave(a: Any, b: Any) -> Any:
    """Alternates lanes of `a` and `b` along the last axis, which doubles in extent."""
    pairs = core.join(a, b)
    if len(pairs.shape) > 1:
        pairs = core.reshape(pairs, pairs.shape[:-2] + [pairs.shape[-2] * 2])
    return pairs


# Reductions and scans. A region of one op is what the interpreter and the GPU compilers do best.


@jit
def _sum_combine(a: Any, b: Any) -> Any:
    return a + b


@jit
def _prod_combine(a: Any, b: Any) -> Any:
    return a * b


@jit
def _xor_combine(a: Any, b: Any) -> Any:
    return a ^ b


@jit
def _or_combine(a: Any, b: Any) -> Any:
    return a | b


@jit
def _elementwise_max(a: Any, b: Any) -> Any:
    return core.maximum(a, b)


@jit
def _elementwise_min(a: Any, b: Any) -> Any:
    return core.minimum(a, b)


@jit
def _reduce_with_position(input: Any, axis: Any, combine: Any, keep_dims: Any) -> Any:
    """An extremum, and the first lane that has it. NaNs count only where there is nothing else."""
    if axis is None:
        positions = core.reshape(core.arange(0, input.numel), input.shape)
    else:
        positions = _positions(input.shape, _axis_of(input.shape, axis))
    values = input.to(_without_bfloat16(input.dtype))
    best = core.reduce(values, axis, combine, keep_dims=keep_dims)
    spread = best if keep_dims or axis is None else core.expand_dims(best, axis)
    candidates = core.where((values == spread) | (spread != spread), positions, input.numel)
    return best, core.reduce(candidates, axis, _elementwise_min, keep_dims=keep_dims)


@core._tensor_member_fn
@jit
def max(
    input: Any,
    axis: Any = None,
    return_indices: Any = False,
    return_indices_tie_break_left: Any = True,
    keep_dims: Any = False,
) -> Any:
    """The greatest lane along `axis`, or of the whole tile. Types narrower than 32 bits are widened.

    With `return_indices` the result is the value and its index, and only bfloat16 is widened. Ties go to the
    lowest index, which `return_indices_tie_break_left=False` allows too.
    """
    if return_indices:
        return _reduce_with_position(input, axis, _elementwise_max, keep_dims)
    else:
        return core.reduce(input.to(_extremum_dtype(input.dtype)), axis, _elementwise_max, keep_dims=keep_dims)


@core._tensor_member_fn
@jit
def min(
    input: Any,
    axis: Any = None,
    return_indices: Any = False,
    return_indices_tie_break_left: Any = True,
    keep_dims: Any = False,
) -> Any:
    """The least lane along `axis`, or of the whole tile. See `max` for types and indices."""
    if return_indices:
        return _reduce_with_position(input, axis, _elementwise_min, keep_dims)
    else:
        return core.reduce(input.to(_extremum_dtype(input.dtype)), axis, _elementwise_min, keep_dims=keep_dims)


@core._tensor_member_fn
@jit
def argmax(input: Any, axis: Any, tie_break_left: Any = True, keep_dims: Any = False) -> Any:
    """The index of the first greatest lane along `axis`."""
    return _reduce_with_position(input, axis, _elementwise_max, keep_dims)[1]


@core._tensor_member_fn
@jit
def argmin(input: Any, axis: Any, tie_break_left: Any = True, keep_dims: Any = False) -> Any:
    """The index of the first least lane along `axis`."""
    return _reduce_with_position(input, axis, _elementwise_min, keep_dims)[1]


@core._tensor_member_fn
@jit
def sum(input: Any, axis: Any = None, keep_dims: Any = False, dtype: core.constexpr = None) -> Any:
    """The sum along `axis`, or of the whole tile, computed in `dtype`. Narrow integers default to 32 bits."""
    return core.reduce(input.to(_pick_sum_dtype(input.dtype, dtype)), axis, _sum_combine, keep_dims=keep_dims)


@core._tensor_member_fn
@jit
def xor_sum(input: Any, axis: Any = None, keep_dims: Any = False) -> Any:
    """The bitwise exclusive or along `axis`, or of the whole tile."""
    core.static_assert(input.dtype.is_int(), "xor_sum needs an integer tile")
    return core.reduce(input, axis, _xor_combine, keep_dims=keep_dims)


@core._tensor_member_fn
@jit
def reduce_or(input: Any, axis: Any, keep_dims: Any = False) -> Any:
    """The bitwise or along `axis`."""
    core.static_assert(input.dtype.is_int(), "reduce_or needs an integer tile")
    return core.reduce(input, axis, _or_combine, keep_dims=keep_dims)


@core._tensor_member_fn
@jit
def cumsum(input: Any, axis: Any = 0, reverse: Any = False, dtype: core.constexpr = None) -> Any:
    """Running sums along `axis`, computed in `dtype`. Narrow integers and bfloat16 default to 32 bits."""
    terms = input.to(_without_bfloat16(input.dtype))
    return core.associative_scan(terms.to(_pick_sum_dtype(terms.dtype, dtype)), axis, _sum_combine, reverse)


@core._tensor_member_fn
@jit
def cumprod(input: Any, axis: Any = 0, reverse: Any = False) -> Any:
    """Running products along `axis`. bfloat16 is widened to float32."""
    return core.associative_scan(input.to(_without_bfloat16(input.dtype)), axis, _prod_combine, reverse)


# Sorting: a bitonic network over the flattened tile, where neighbours along the axis are `stride` lanes apart.
# It works on integer keys, whose order is total, so that the result is a permutation even with NaNs in it.


@jit
def _mirror_negatives(bits: Any) -> Any:
    """Turns sign and magnitude into integers of the same order, and back."""
    width: core.constexpr = bits.dtype.primitive_bitwidth
    return bits ^ ((bits >> (width - 1)) & (2 ** (width - 1) - 1))


@jit
def _to_keys(x: Any) -> Any:
    if x.dtype.is_floating():
        x = _mirror_negatives(x.to(_get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True))
    return core.reshape(x, [x.numel])


@jit
def _from_keys(keys: Any, dtype: core.constexpr, shape: Any) -> Any:
    if dtype.is_floating():
        keys = _mirror_negatives(keys).to(dtype, bitcast=True)
    return core.reshape(keys, shape)


@jit
def _order_pairs(keys: Any, distance: core.constexpr) -> Any:
    """Of each two keys `distance` lanes apart, puts the lesser first."""
    lanes = core.arange(0, keys.numel)
    if _is_for_cpu():
        partners = core.gather(keys, lanes ^ distance, 0)
    else:  # a GPU does this with registers and shuffles, and a gather with shared memory
        pairs = core.reshape(keys, [keys.numel // (2 * distance), 2, distance])
        partners = ravel(pairs ^ xor_sum(pairs, 1, keep_dims=True))
    is_second = (lanes & distance) != 0
    return core.where(is_second, core.maximum(keys, partners), core.minimum(keys, partners))


@jit
def _merge_runs(
    keys: Any, run: core.constexpr, stride: core.constexpr, descending: core.constexpr, alternate: core.constexpr
) -> Any:
    """Sorts each bitonic run of `run` keys. With `alternate`, every second run goes the other way."""
    # Complementing keys reverses their order, so the network itself only ever sorts upward.
    if alternate:
        falling = ((core.arange(0, keys.numel) & (run * stride)) != 0) != descending
    else:
        falling = descending
    keys = core.where(falling, ~keys, keys)
    for step in core.static_range(1, _log2(run) + 1):
        keys = _order_pairs(keys, (run >> step) * stride)
    return core.where(falling, ~keys, keys)


@jit
def _first_sorted(x: Any, count: core.constexpr, axis: core.constexpr, descending: core.constexpr) -> Any:
    """The first `count` lanes along `axis` of the sorted tile."""
    extent: core.constexpr = x.shape[axis]
    stride: core.constexpr = _lanes_after(x.shape, axis)
    keys = _to_keys(x)
    for level in core.static_range(1, _log2(count) + 1):
        keys = _merge_runs(keys, 2**level, stride, descending, 2**level < extent)
    # The lane-by-lane winners of two opposed runs are the better half of both, and are bitonic.
    for level in core.static_range(_log2(count) + 1, _log2(extent) + 1):
        pairs = core.reshape(keys, [keys.numel // (2 * count * stride), 2, count * stride])
        winners = core.reduce(pairs, 1, _elementwise_max if descending else _elementwise_min)
        keys = _merge_runs(ravel(winners), count, stride, descending, 2**level < extent)
    return _from_keys(keys, x.dtype, x.shape[:axis] + [count] + x.shape[axis + 1 :])


@core._tensor_member_fn
@jit
def sort(x: Any, dim: core.constexpr = None, descending: core.constexpr = core.CONSTEXPR_0) -> Any:
    """Sorts `x` along `dim`, which defaults to the last axis."""
    axis: core.constexpr = _axis_of(x.shape, dim)
    return _first_sorted(x, x.shape[axis], axis, descending != 0)


@jit
def topk(x: Any, k: core.constexpr, dim: core.constexpr = None, descending: core.constexpr = True) -> Any:
    """The `k` greatest lanes along `dim`, greatest first, or else the `k` least, least first.

    `k` is a power of two. If it is below the extent, types narrower than 32 bits are widened, as by `max`.
    """
    axis: core.constexpr = _axis_of(x.shape, dim)
    core.static_assert(_is_power_of_two(k), "topk needs a k that is a power of two")
    core.static_assert(k <= x.shape[axis], "topk's k exceeds the extent of the axis")
    best = _first_sorted(x, k, axis, descending != 0)
    if k < x.shape[axis]:
        best = best.to(_extremum_dtype(x.dtype))
    return best


@jit
def bitonic_merge(x: Any, dim: core.constexpr = None, descending: core.constexpr = core.CONSTEXPR_0) -> Any:
    """Sorts `x` along `dim`, given that it rises and then falls there (or is a rotation of that)."""
    axis: core.constexpr = _axis_of(x.shape, dim)
    keys = _merge_runs(_to_keys(x), x.shape[axis], _lanes_after(x.shape, axis), descending != 0, False)
    return _from_keys(keys, x.dtype, x.shape)
