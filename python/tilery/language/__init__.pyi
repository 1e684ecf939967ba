# Written by tools/stubs.py: run `make stubs` after changing the language.
# mypy: ignore-errors
from typing import Any

from tilery.language._types import PropagateNan as PropagateNan
TRITON_MAX_TENSOR_NUMEL: int
from tilery.language.math import abs as abs
def add(x, y, sanitize_overflow=True) -> tensor:
    """`x + y`. Without `sanitize_overflow`, integers may wrap even under `debug`."""
def advance(base, offsets) -> Any:
    """The block pointer moved by `offsets` elements."""
def arange(start, end) -> tensor:
    """The int32 values from `start` to below `end`. Their count must be a power of two."""
def argmax(input, axis, tie_break_left=True, keep_dims=False) -> Any:
    """The index of the first greatest lane along `axis`."""
def argmin(input, axis, tie_break_left=True, keep_dims=False) -> Any:
    """The index of the first least lane along `axis`."""
def associative_scan(input, axis, combine_fn, reverse=False) -> Any:
    """The running combination along `axis`, by an associative jit function. See `reduce` for tuples."""
def assume(cond) -> None:
    """Promises that a scalar condition holds."""
def atomic_add(pointer, val, mask=None, sem=None, scope=None) -> tensor:
    """Atomically replaces each x at `pointer` with `x + val`, and gives the old values.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
def atomic_and(pointer, val, mask=None, sem=None, scope=None) -> tensor:
    """Atomically replaces each x at `pointer` with `x & val`, and gives the old values.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
def atomic_cas(pointer, cmp, val, sem=None, scope=None) -> tensor:
    """Atomically writes `val` where memory holds the bits of `cmp`, and gives what was there. See `atomic_add`."""
def atomic_max(pointer, val, mask=None, sem=None, scope=None) -> tensor:
    """Atomically replaces each x at `pointer` with `max(x, val)`, and gives the old values.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
def atomic_min(pointer, val, mask=None, sem=None, scope=None) -> tensor:
    """Atomically replaces each x at `pointer` with `min(x, val)`, and gives the old values.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
def atomic_or(pointer, val, mask=None, sem=None, scope=None) -> tensor:
    """Atomically replaces each x at `pointer` with `x | val`, and gives the old values.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
def atomic_xchg(pointer, val, mask=None, sem=None, scope=None) -> tensor:
    """Atomically replaces each x at `pointer` with `val`, and gives the old values.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
def atomic_xor(pointer, val, mask=None, sem=None, scope=None) -> tensor:
    """Atomically replaces each x at `pointer` with `x ^ val`, and gives the old values.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
bfloat16: dtype
def bitonic_merge(x, dim=None, descending=...) -> Any:
    """Sorts `x` along `dim`, given that it rises and then falls there (or is a rotation of that)."""
from tilery.language._types import block_type as block_type
def broadcast(input, other) -> Any:
    """Both tensors, in the shape that they have in common."""
def broadcast_to(input, *shape) -> tensor:
    """Repeats `input` along its axes of extent 1."""
def cast(input, dtype, fp_downcast_rounding=None, bitcast=False) -> tensor:
    """Converts to `dtype`, or with `bitcast` reads the same bits as one. A float narrows by "rtne" or "rtz"."""
def cat(input, other, can_reorder=False, dim=0) -> tensor:
    """Concatenates two tiles of one shape along `dim`. With `can_reorder` a GPU may shuffle the lanes."""
def cdiv(x, div) -> Any:
    """`x / div`, rounded up, for positive integers."""
from tilery.language.math import ceil as ceil
def clamp(x, min, max, propagate_nan=...) -> tensor:
    """The float `x`, kept from `min` to `max`. By default a NaN gives `min`."""
from tilery.language._loops import condition as condition
from tilery.language._constants import const as const
from tilery.language._constants import constexpr as constexpr
from tilery.language._constants import constexpr_type as constexpr_type
from . import core as core
from tilery.language.math import cos as cos
def cumprod(input, axis=0, reverse=False) -> Any:
    """Running products along `axis`. bfloat16 is widened to float32."""
def cumsum(input, axis=0, reverse=False, dtype=None) -> Any:
    """Running sums along `axis`, computed in `dtype`. Narrow integers and bfloat16 default to 32 bits."""
def debug_barrier() -> None:
    """Orders this program's earlier memory accesses before its later ones."""
def device_assert(cond, msg='', mask=None) -> None:
    """Stops the launch if `cond` is false in a lane under `mask`. Like `assert`, it is compiled only under `debug`."""
def device_print(prefix, *args, hex=False) -> None:
    """Prints run-time values, a line for each lane, after a constant string. On a GPU, `print` is this too."""
from tilery.language.math import div_rn as div_rn
def dot(input, other, acc=None, input_precision=None, allow_tf32=None, max_num_imprecise_acc=None, out_dtype=None) -> tensor:
    """The matrix product of the last two axes, added to `acc`.

    `input_precision` says how float32 inputs are multiplied: "tf32" (NVIDIA's and the CPU's default), "tf32x3",
    "bf16x3", "bf16x6" or "ieee". `out_dtype` applies to fp16 and fp8 inputs: that of `acc`, or else float32."""
def dot_scaled(lhs, lhs_scale, lhs_format, rhs, rhs_scale, rhs_format, acc=None, fast_math=False, lhs_k_pack=True, rhs_k_pack=True, out_dtype=...) -> tensor:
    """The matrix product of microscaled operands, added to `acc`.

    A format is "e2m1" (two values to a byte, low half first), "e4m3", "e5m2", "bf16" or "fp16". The scales are
    [M, K / 32] and [N, K / 32] e8m0 exponents, fp8e4nv factors for groups of 16, or None."""
from tilery.language._types import dtype as dtype
from tilery.language.math import erf as erf
from tilery.language.math import exp as exp
from tilery.language.math import exp2 as exp2
def expand_dims(input, axis) -> tensor:
    """Inserts axes of extent 1. `axis` is one position in the result, or several."""
def expect_zero(x, mask) -> Any:
    """Gives `x`. Under `debug`, asserts that it is zero wherever `mask` is true."""
from . import extra as extra
from tilery.language.math import fdiv as fdiv
def flip(x, dim=None) -> Any:
    """Reverses `x` along `dim`, which defaults to the last axis."""
float16: dtype
float32: dtype
float64: dtype
float8e4b15: dtype
float8e4b8: dtype
float8e4nv: dtype
float8e5: dtype
float8e5b16: dtype
from tilery.language.math import floor as floor
from tilery.language.math import fma as fma
def full(shape, value, dtype) -> tensor:
    """A tile with `value`, a number or a scalar, in every lane."""
def gather(src, index, axis) -> tensor:
    """Picks lanes of `src` along `axis`. `index` has the shape of the result."""
def histogram(input, num_bins, mask=None) -> tensor:
    """How many of the lanes under `mask` hold each integer from 0 to below `num_bins`."""
def inline_asm_elementwise(asm, constraints, args, dtype, is_pure, pack) -> Any:
    """Runs assembly text on each group of `pack` lanes of `args`. A tuple of dtypes gives a tuple of results."""
int1: dtype
int16: dtype
int32: dtype
int64: dtype
int8: dtype
def interleave(a, b) -> Any:
    """Alternates lanes of `a` and `b` along the last axis, which doubles in extent."""
def join(a, b) -> tensor:
    """Pairs `a` and `b` along a new last axis."""
def load(pointer, mask=None, other=None, boundary_check=(), padding_option='', cache_modifier='', eviction_policy='', volatile=False) -> tensor:
    """The values at `pointer`. Lanes where `mask` is false read nothing, and give `other`.

    A block pointer takes `boundary_check` instead, the axes on which the block may leave the tensor, and
    `padding_option`, "zero" or "nan". The last three arguments tell a GPU how to use its caches."""
def load_tensor_descriptor(desc, offsets) -> tensor:
    """The same as `desc.load(offsets)`."""
from tilery.language.math import log as log
from tilery.language.math import log2 as log2
def make_block_ptr(base, shape, strides, offsets, block_shape, order) -> Any:
    """A window of `block_shape` at `offsets` in a tensor. `order` lists the axes, the most contiguous first."""
def make_tensor_descriptor(base, shape, strides, block_shape, padding_option='zero') -> tensor_descriptor:
    """Describes a tensor of up to five axes. Its last stride is 1; `base` and the others are 16-byte aligned."""
def map_elementwise(scalar_fn, *args, pack=1) -> Any:
    """Applies a jit function, which may branch, to each lane. It takes and returns `pack` scalars for each tensor."""
from . import math as math
def max(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False) -> Any:
    """The greatest lane along `axis`, or of the whole tile. Types narrower than 32 bits are widened.

    With `return_indices` the result is the value and its index, and only bfloat16 is widened. Ties go to the
    lowest index, which `return_indices_tie_break_left=False` allows too."""
def max_constancy(input, values) -> Any:
    """Promises that, on each axis, `input` is constant in aligned runs of `values` lanes."""
def max_contiguous(input, values) -> Any:
    """Promises that, on each axis, `input` counts up by one in aligned runs of `values` lanes."""
def maximum(x, y, propagate_nan=...) -> tensor:
    """The greater of `x` and `y` in each lane. By default a NaN loses."""
def min(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False) -> Any:
    """The least lane along `axis`, or of the whole tile. See `max` for types and indices."""
def minimum(x, y, propagate_nan=...) -> tensor:
    """The lesser of `x` and `y` in each lane. By default a NaN loses."""
def mul(x, y, sanitize_overflow=True) -> tensor:
    """`x * y`. See `add`."""
def multiple_of(input, values) -> Any:
    """Promises that, on each axis, every contiguous run of `input` starts at a multiple of `values`."""
def num_programs(axis) -> tensor:
    """The grid's extent on axis 0, 1 or 2."""
def pair_uniform_to_normal(u1, u2) -> Any:
    """Two independent standard normals from two uniforms, by the method of Box and Muller."""
def permute(input, *dims) -> tensor:
    """Axis i of the result is axis `dims[i]` of `input`."""
def philox(seed, c0, c1, c2, c3, n_rounds=...) -> Any:
    """Four random words for an integer seed and four counters, which all have 32 bits or all 64."""
def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=...) -> Any:
    """The Philox bijection of the counter `c0..c3` under the key `k0, k1`, all uint32 or all uint64."""
pi32_t: pointer_type
from tilery.language._types import pointer_type as pointer_type
from tilery.language.math import popcount as popcount
def program_id(axis) -> tensor:
    """This program's index on axis 0, 1 or 2 of the grid."""
def rand(seed, offset, n_rounds=...) -> Any:
    """A float32 for each offset, uniform in [0, 1)."""
def rand4x(seed, offsets, n_rounds=...) -> Any:
    """Four float32 for each offset, uniform in [0, 1)."""
def randint(seed, offset, n_rounds=...) -> Any:
    """A random uint32 for each offset. The same seed and offset always give the same number."""
def randint4x(seed, offset, n_rounds=...) -> Any:
    """Four tiles of random uint32 in the shape of `offset`, for the price of one."""
def randn(seed, offset, n_rounds=...) -> Any:
    """A standard normal float32 for each offset."""
def randn4x(seed, offset, n_rounds=...) -> Any:
    """Four standard normal float32 for each offset."""
from . import random as random
from tilery.language._loops import range as range
def ravel(x, can_reorder=False) -> Any:
    """The lanes of `x` on one axis, in row-major order unless `can_reorder` is set."""
def reduce(input, axis, combine_fn, keep_dims=False) -> Any:
    """Combines the lanes along `axis`, or all of them if it is None, with an associative and commutative jit function.

    For a tuple of n tiles, `combine_fn` takes n left and n right scalars, and returns n."""
def reduce_or(input, axis, keep_dims=False) -> Any:
    """The bitwise or along `axis`."""
def reshape(input, *shape, can_reorder=False) -> tensor:
    """The same lanes in another shape, in row-major order unless `can_reorder` lets a GPU shuffle them."""
from tilery.language.math import rsqrt as rsqrt
def sigmoid(x) -> Any:
    """The logistic function of each lane."""
from tilery.language.math import sin as sin
from builtins import slice as slice
def softmax(x, dim=None, keep_dims=False, ieee_rounding=False) -> Any:
    """Softmax along `dim`, which defaults to 0. The result has the shape of `x`, whatever `keep_dims` says."""
def sort(x, dim=None, descending=...) -> Any:
    """Sorts `x` along `dim`, which defaults to the last axis."""
def split(a) -> Any:
    """The inverse of `join`: two tensors from one whose last extent is 2."""
from tilery.language.math import sqrt as sqrt
from tilery.language.math import sqrt_rn as sqrt_rn
def squeeze(x, dim) -> tensor:
    """Removes an axis of extent 1."""
from . import standard as standard
def static_assert(cond, msg='') -> None:
    """Stops the compilation unless the constant `cond` holds."""
def static_print(*values, sep=' ', end='\n', file=None, flush=False) -> None:
    """Python's `print`, while the kernel compiles. A tensor shows its type."""
from tilery.language._loops import static_range as static_range
def store(pointer, value, mask=None, boundary_check=(), cache_modifier='', eviction_policy='') -> None:
    """Writes `value`, cast to the pointers' element type, where `mask` is true. See `load` for the rest."""
def store_tensor_descriptor(desc, offsets, value) -> None:
    """The same as `desc.store(offsets, value)`."""
def str_to_ty(name, c=None) -> Any:
    """The type that a signature spells `name`: "i32", "*fp16", "tensordesc<fp16[8,64]>". `c` is a constexpr's value."""
def sub(x, y, sanitize_overflow=True) -> tensor:
    """`x - y`. See `add`."""
def sum(input, axis=None, keep_dims=False, dtype=None) -> Any:
    """The sum along `axis`, or of the whole tile, computed in `dtype`. Narrow integers default to 32 bits."""
def swizzle2d(i, j, size_i, size_j, size_g) -> Any:
    """Renumbers a `size_i` by `size_j` grid so that a row-major walk goes down bands of `size_g` rows.

    Programs that run at about the same time then share rows and columns of a matrix product's operands."""
from . import target_info as target_info
class tensor:
    """A run-time scalar or tile. Most functions of the language that take one first are also its methods."""
    @property
    def T(self) -> tensor:
        """The tile with its last two axes swapped."""
    def __add__(self, other) -> tensor:
        ...
    def __and__(self, other) -> tensor:
        ...
    def __eq__(self, other) -> tensor:
        ...
    def __floordiv__(self, other) -> tensor:
        ...
    def __ge__(self, other) -> tensor:
        ...
    def __getitem__(self, slices) -> tensor:
        ...
    def __gt__(self, other) -> tensor:
        ...
    def __index__(self) -> int:
        ...
    def __invert__(self) -> tensor:
        ...
    def __iter__(self) -> Any:
        ...
    def __le__(self, other) -> tensor:
        ...
    def __lshift__(self, other) -> tensor:
        ...
    def __lt__(self, other) -> tensor:
        ...
    def __mod__(self, other) -> tensor:
        ...
    def __mul__(self, other) -> tensor:
        ...
    def __ne__(self, other) -> tensor:
        ...
    def __neg__(self) -> tensor:
        ...
    def __or__(self, other) -> tensor:
        ...
    def __radd__(self, other) -> tensor:
        ...
    def __rand__(self, other) -> tensor:
        ...
    def __repr__(self) -> str:
        ...
    def __req__(self, other) -> tensor:
        ...
    def __rfloordiv__(self, other) -> tensor:
        ...
    def __rge__(self, other) -> tensor:
        ...
    def __rgt__(self, other) -> tensor:
        ...
    def __rle__(self, other) -> tensor:
        ...
    def __rlshift__(self, other) -> tensor:
        ...
    def __rlt__(self, other) -> tensor:
        ...
    def __rmod__(self, other) -> tensor:
        ...
    def __rmul__(self, other) -> tensor:
        ...
    def __rne__(self, other) -> tensor:
        ...
    def __ror__(self, other) -> tensor:
        ...
    def __rrshift__(self, other) -> tensor:
        ...
    def __rshift__(self, other) -> tensor:
        ...
    def __rsub__(self, other) -> tensor:
        ...
    def __rtruediv__(self, other) -> tensor:
        ...
    def __rxor__(self, other) -> tensor:
        ...
    def __str__(self) -> str:
        """As Triton's static_print shows it."""
    def __sub__(self, other) -> tensor:
        ...
    def __truediv__(self, other) -> tensor:
        ...
    def __xor__(self, other) -> tensor:
        ...
    def abs(x) -> tensor:
        """The absolute value, of any integer or float."""
    def advance(base, offsets) -> Any:
        """The block pointer moved by `offsets` elements."""
    def argmax(input, axis, tie_break_left=True, keep_dims=False) -> Any:
        """The index of the first greatest lane along `axis`."""
    def argmin(input, axis, tie_break_left=True, keep_dims=False) -> Any:
        """The index of the first least lane along `axis`."""
    def associative_scan(input, axis, combine_fn, reverse=False) -> Any:
        """The running combination along `axis`, by an associative jit function. See `reduce` for tuples."""
    def atomic_add(pointer, val, mask=None, sem=None, scope=None) -> tensor:
        """Atomically replaces each x at `pointer` with `x + val`, and gives the old values.

        `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
    def atomic_and(pointer, val, mask=None, sem=None, scope=None) -> tensor:
        """Atomically replaces each x at `pointer` with `x & val`, and gives the old values.

        `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
    def atomic_cas(pointer, cmp, val, sem=None, scope=None) -> tensor:
        """Atomically writes `val` where memory holds the bits of `cmp`, and gives what was there. See `atomic_add`."""
    def atomic_max(pointer, val, mask=None, sem=None, scope=None) -> tensor:
        """Atomically replaces each x at `pointer` with `max(x, val)`, and gives the old values.

        `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
    def atomic_min(pointer, val, mask=None, sem=None, scope=None) -> tensor:
        """Atomically replaces each x at `pointer` with `min(x, val)`, and gives the old values.

        `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
    def atomic_or(pointer, val, mask=None, sem=None, scope=None) -> tensor:
        """Atomically replaces each x at `pointer` with `x | val`, and gives the old values.

        `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
    def atomic_xchg(pointer, val, mask=None, sem=None, scope=None) -> tensor:
        """Atomically replaces each x at `pointer` with `val`, and gives the old values.

        `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
    def atomic_xor(pointer, val, mask=None, sem=None, scope=None) -> tensor:
        """Atomically replaces each x at `pointer` with `x ^ val`, and gives the old values.

        `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys"."""
    def broadcast_to(input, *shape) -> tensor:
        """Repeats `input` along its axes of extent 1."""
    def cast(input, dtype, fp_downcast_rounding=None, bitcast=False) -> tensor:
        """Converts to `dtype`, or with `bitcast` reads the same bits as one. A float narrows by "rtne" or "rtz"."""
    def cdiv(x, div) -> Any:
        """`x / div`, rounded up, for positive integers."""
    def ceil(x) -> tensor:
        """Rounds up to a whole number."""
    def cos(x) -> tensor:
        """The cosine."""
    def cumprod(input, axis=0, reverse=False) -> Any:
        """Running products along `axis`. bfloat16 is widened to float32."""
    def cumsum(input, axis=0, reverse=False, dtype=None) -> Any:
        """Running sums along `axis`, computed in `dtype`. Narrow integers and bfloat16 default to 32 bits."""
    @property
    def dtype(self) -> Any:
        """The type of one element."""
    def erf(x) -> tensor:
        """The error function."""
    def exp(x) -> tensor:
        """e to the power of `x`."""
    def exp2(x) -> tensor:
        """2 to the power of `x`."""
    def expand_dims(input, axis) -> tensor:
        """Inserts axes of extent 1. `axis` is one position in the result, or several."""
    def flip(x, dim=None) -> Any:
        """Reverses `x` along `dim`, which defaults to the last axis."""
    def floor(x) -> tensor:
        """Rounds down to a whole number."""
    def gather(src, index, axis) -> tensor:
        """Picks lanes of `src` along `axis`. `index` has the shape of the result."""
    def histogram(input, num_bins, mask=None) -> tensor:
        """How many of the lanes under `mask` hold each integer from 0 to below `num_bins`."""
    def item(input) -> tensor:
        """The only lane of a tile, as a scalar."""
    def log(x) -> tensor:
        """The natural logarithm."""
    def log2(x) -> tensor:
        """The logarithm to base 2."""
    def logical_and(self, other) -> tensor:
        ...
    def logical_or(self, other) -> tensor:
        ...
    def max(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False) -> Any:
        """The greatest lane along `axis`, or of the whole tile. Types narrower than 32 bits are widened.

        With `return_indices` the result is the value and its index, and only bfloat16 is widened. Ties go to the
        lowest index, which `return_indices_tie_break_left=False` allows too."""
    def min(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False) -> Any:
        """The least lane along `axis`, or of the whole tile. See `max` for types and indices."""
    @property
    def numel(self) -> Any:
        ...
    def permute(input, *dims) -> tensor:
        """Axis i of the result is axis `dims[i]` of `input`."""
    def ravel(x, can_reorder=False) -> Any:
        """The lanes of `x` on one axis, in row-major order unless `can_reorder` is set."""
    def reduce(input, axis, combine_fn, keep_dims=False) -> Any:
        """Combines the lanes along `axis`, or all of them if it is None, with an associative and commutative jit function.

        For a tuple of n tiles, `combine_fn` takes n left and n right scalars, and returns n."""
    def reduce_or(input, axis, keep_dims=False) -> Any:
        """The bitwise or along `axis`."""
    def reshape(input, *shape, can_reorder=False) -> tensor:
        """The same lanes in another shape, in row-major order unless `can_reorder` lets a GPU shuffle them."""
    def rsqrt(x) -> tensor:
        """The reciprocal of the square root."""
    @property
    def shape(self) -> Any:
        ...
    def sigmoid(x) -> Any:
        """The logistic function of each lane."""
    def sin(x) -> tensor:
        """The sine."""
    def softmax(x, dim=None, keep_dims=False, ieee_rounding=False) -> Any:
        """Softmax along `dim`, which defaults to 0. The result has the shape of `x`, whatever `keep_dims` says."""
    def sort(x, dim=None, descending=...) -> Any:
        """Sorts `x` along `dim`, which defaults to the last axis."""
    def split(a) -> Any:
        """The inverse of `join`: two tensors from one whose last extent is 2."""
    def sqrt(x) -> tensor:
        """The square root, which a GPU may approximate."""
    def sqrt_rn(x) -> tensor:
        """The square root of a float32, correctly rounded."""
    def squeeze(x, dim) -> tensor:
        """Removes an axis of extent 1."""
    def store(pointer, value, mask=None, boundary_check=(), cache_modifier='', eviction_policy='') -> None:
        """Writes `value`, cast to the pointers' element type, where `mask` is true. See `load` for the rest."""
    def sum(input, axis=None, keep_dims=False, dtype=None) -> Any:
        """The sum along `axis`, or of the whole tile, computed in `dtype`. Narrow integers default to 32 bits."""
    def to(self, dtype, fp_downcast_rounding=None, bitcast=False) -> tensor:
        """The same as `tl.cast`."""
    def trans(input, *dims) -> tensor:
        """Like `permute`, but without `dims` it swaps the last two axes."""
    @property
    def type(self) -> Any:
        """The dtype of a scalar, or the block_type of a tile."""
    def unsqueeze(x, dim) -> tensor:
        """Inserts an axis of extent 1."""
    def view(input, *shape) -> tensor:
        """The old name of `reshape` with `can_reorder=True`."""
    def xor_sum(input, axis=None, keep_dims=False) -> Any:
        """The bitwise exclusive or along `axis`, or of the whole tile."""
    def __getattr__(self, name: str) -> Any: ...
class tensor_descriptor:
    """A strided tensor that is read and written in blocks of one shape. Offsets count elements."""
    def __init__(self, handle, shape, strides) -> None:
        ...
    def __repr__(self) -> str:
        ...
    def atomic_add(self, offsets, value) -> None:
        """Combines `value` into the block at `offsets` by `add`, atomically for each element."""
    def atomic_and(self, offsets, value) -> None:
        """Combines `value` into the block at `offsets` by `and`, atomically for each element."""
    def atomic_max(self, offsets, value) -> None:
        """Combines `value` into the block at `offsets` by `max`, atomically for each element."""
    def atomic_min(self, offsets, value) -> None:
        """Combines `value` into the block at `offsets` by `min`, atomically for each element."""
    def atomic_or(self, offsets, value) -> None:
        """Combines `value` into the block at `offsets` by `or`, atomically for each element."""
    def atomic_xor(self, offsets, value) -> None:
        """Combines `value` into the block at `offsets` by `xor`, atomically for each element."""
    @property
    def block_shape(self) -> Any:
        ...
    @property
    def block_type(self) -> Any:
        ...
    @property
    def dtype(self) -> Any:
        ...
    def gather(self, x_offsets, y_offset) -> tensor:
        """The rows `x_offsets`, from column `y_offset` on. The block must be one row."""
    def load(self, offsets) -> tensor:
        """The block at `offsets`, padded where it lies outside the tensor."""
    def scatter(self, value, x_offsets, y_offset) -> None:
        """Writes the rows of `value` where `gather` would read them."""
    def store(self, offsets, value) -> None:
        """Writes the part of `value` that lies inside the tensor."""
    @property
    def type(self) -> Any:
        ...
    def __getattr__(self, name: str) -> Any: ...
from tilery.language._types import tensor_descriptor_type as tensor_descriptor_type
def to_tensor(x) -> tensor:
    """A number as a run-time scalar; a tensor as it is."""
def topk(x, k, dim=None, descending=True) -> Any:
    """The `k` greatest lanes along `dim`, greatest first, or else the `k` least, least first.

    `k` is a power of two. If it is below the extent, types narrower than 32 bits are widened, as by `max`."""
def trans(input, *dims) -> tensor:
    """Like `permute`, but without `dims` it swaps the last two axes."""
from tilery.language._constants import tuple as tuple
from tilery.language._constants import tuple_type as tuple_type
uint16: dtype
uint32: dtype
uint64: dtype
uint8: dtype
def uint_to_uniform_float(x) -> Any:
    """Maps random 32- or 64-bit integers to float32 in [0, 1)."""
from tilery.language.math import umulhi as umulhi
def unsqueeze(x, dim) -> tensor:
    """Inserts an axis of extent 1."""
def view(input, *shape) -> tensor:
    """The old name of `reshape` with `can_reorder=True`."""
void: dtype
def where(condition, x, y) -> tensor:
    """`x` in the lanes where `condition` holds, and `y` in the others. Both are always evaluated."""
def xor_sum(input, axis=None, keep_dims=False) -> Any:
    """The bitwise exclusive or along `axis`, or of the whole tile."""
def zeros(shape, dtype) -> Any:
    """A tile of zeros."""
def zeros_like(input) -> Any:
    """Zeros with the shape and dtype of `input`."""
