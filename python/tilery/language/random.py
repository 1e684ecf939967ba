"""Counter-based random numbers: Philox 4x32 and 4x64 (Salmon et al., 2011), giving Triton's streams bit for bit."""

# Kernel code is not Python to a type checker: its annotations tell the compiler what is a constant.
# mypy: disable-error-code="assignment,operator"

from __future__ import annotations

from typing import Any

from ..runtime.jit import constexpr_function, jit
from . import core, math

N_ROUNDS_DEFAULT = core.constexpr(10)

# For each word size: the two multipliers, then the two key increments.
_PHILOX_CONSTANTS = {
    32: (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85),
    64: (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
}


@constexpr_function
def _word_dtype(dtype: Any, signed: Any) -> Any:
    if dtype.primitive_bitwidth not in _PHILOX_CONSTANTS:
        raise TypeError(f"random words have 32 or 64 bits, but this one is {dtype}")
    return core.get_int_dtype(dtype.primitive_bitwidth, signed)


@constexpr_function
def _philox_constant(dtype: Any, index: Any) -> Any:
    if not dtype.is_int_unsigned() or dtype.primitive_bitwidth not in _PHILOX_CONSTANTS:
        raise TypeError(f"philox_impl needs uint32 or uint64 counters, not {dtype}")
    return _PHILOX_CONSTANTS[dtype.primitive_bitwidth][index]


@jit
def _wide_product(word: Any, multiplier: Any) -> Any:
    return math.umulhi(word, multiplier), core.mul(word, multiplier, sanitize_overflow=False)


@jit
def philox_impl(
    c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: core.constexpr = N_ROUNDS_DEFAULT
) -> Any:
    """The Philox bijection of the counter `c0..c3` under the key `k0, k1`, all uint32 or all uint64."""
    word: core.constexpr = c0.dtype
    multiplier0 = core.full([], _philox_constant(word, 0), word)
    multiplier1 = core.full([], _philox_constant(word, 1), word)
    for _ in core.static_range(n_rounds):
        high0, low0 = _wide_product(c0, multiplier0)
        high1, low1 = _wide_product(c2, multiplier1)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0 = core.add(k0, _philox_constant(word, 2), sanitize_overflow=False)
        k1 = core.add(k1, _philox_constant(word, 3), sanitize_overflow=False)
    return c0, c1, c2, c3


@jit
def philox(seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: core.constexpr = N_ROUNDS_DEFAULT) -> Any:
    """Four random words for an integer seed and four counters, which all have 32 bits or all 64."""
    key = seed
    core.static_assert(key.dtype.is_int(), "the seed must be an integer")
    key = key.to(core.uint64)
    first = c0
    word: core.constexpr = _word_dtype(first.dtype, False)
    if word == core.uint32:
        key_high = (key >> 32).to(word)
    else:
        key_high = core.full([], 0, word)
    return philox_impl(
        core.cast(c0, word, bitcast=True),
        core.cast(c1, word, bitcast=True),
        core.cast(c2, word, bitcast=True),
        core.cast(c3, word, bitcast=True),
        key.to(word),
        key_high,
        n_rounds,
    )


@jit
def randint4x(seed: Any, offset: Any, n_rounds: core.constexpr = N_ROUNDS_DEFAULT) -> Any:
    """Four tiles of random uint32 in the shape of `offset`, for the price of one."""
    counter = offset
    zero = core.full(counter.shape, 0, core.uint32)
    high = (counter >> 32).to(core.uint32) if counter.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, counter.to(core.uint32), high, zero, zero, n_rounds)


@jit
def randint(seed: Any, offset: Any, n_rounds: core.constexpr = N_ROUNDS_DEFAULT) -> Any:
    """A random uint32 for each offset. The same seed and offset always give the same number."""
    return randint4x(seed, offset, n_rounds)[0]


@jit
def uint_to_uniform_float(x: Any) -> Any:
    """Maps random 32- or 64-bit integers to float32 in [0, 1)."""
    core.static_assert(x.dtype.is_int(), "uint_to_uniform_float needs integers")
    bits = x.to(_word_dtype(x.dtype, True), bitcast=True)
    width: core.constexpr = bits.dtype.primitive_bitwidth
    magnitude = bits ^ (bits >> (width - 1))
    # The largest magnitudes round up to a power of two, so the scale stays just short of its reciprocal.
    shortfall: core.constexpr = 2.0**-24 if width == 32 else 2.0**-23
    return magnitude.to(core.float32) * ((1 - shortfall) * 2.0 ** (1 - width))


@jit
def rand(seed: Any, offset: Any, n_rounds: core.constexpr = N_ROUNDS_DEFAULT) -> Any:
    """A float32 for each offset, uniform in [0, 1)."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@jit
def rand4x(seed: Any, offsets: Any, n_rounds: core.constexpr = N_ROUNDS_DEFAULT) -> Any:
    """Four float32 for each offset, uniform in [0, 1)."""
    a, b, c, d = randint4x(seed, offsets, n_rounds)
    return uint_to_uniform_float(a), uint_to_uniform_float(b), uint_to_uniform_float(c), uint_to_uniform_float(d)


@jit
def pair_uniform_to_normal(u1: Any, u2: Any) -> Any:
    """Two independent standard normals from two uniforms, by the method of Box and Muller."""
    radius = math.sqrt(math.log(core.maximum(u1, 1e-7)) * -2.0)
    angle = u2 * 6.283185307179586
    return radius * math.cos(angle), radius * math.sin(angle)


@jit
def randn(seed: Any, offset: Any, n_rounds: core.constexpr = N_ROUNDS_DEFAULT) -> Any:
    """A standard normal float32 for each offset."""
    words = randint4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(uint_to_uniform_float(words[0]), uint_to_uniform_float(words[1]))[0]


@jit
def randn4x(seed: Any, offset: Any, n_rounds: core.constexpr = N_ROUNDS_DEFAULT) -> Any:
    """Four standard normal float32 for each offset."""
    a, b, c, d = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(a, b) + pair_uniform_to_normal(c, d)
