/* Integer operations that libdevice and PTX both have. Values are zero-extended from `bits`. */
#pragma once

#include "compiler/ir/number.h"

static inline unsigned tly_leading_zeros(uint64_t value, unsigned bits) {
    return value ? __builtin_clzll(value) - (64 - bits) : bits;
}

static inline uint64_t tly_reverse_bits(uint64_t value, unsigned bits) {
    value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
    value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
    value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(value) >> (64 - bits);
}

/* Each nibble of `selector` picks one of eight bytes. Its top bit asks for that byte's sign instead. */
static inline uint32_t tly_permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint64_t bytes = (uint64_t)high << 32 | low;
    uint32_t result = 0;
    for (int i = 0; i < 4; i++, selector >>= 4) {
        uint32_t byte = bytes >> (selector & 7) * 8 & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

static inline uint64_t tly_multiply_high_signed(int64_t a, int64_t b, unsigned bits) {
    __extension__ typedef __int128 Wide;
    return (uint64_t)((Wide)a * b >> bits);
}
