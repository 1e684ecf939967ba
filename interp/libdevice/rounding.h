/* The four IEEE rounding directions, and NVIDIA's conversions between integers and floats. */
#pragma once

#include <fenv.h>

#include "compiler/ir/number.h"

typedef enum { TLY_TO_NEAREST, TLY_TO_ZERO, TLY_DOWNWARD, TLY_UPWARD } TlyDirection;

/* Sets this thread's rounding mode; the caller ends it with fesetenv(saved). C compilers assume the default, so only
 * plain arithmetic, behind a call that cannot be inlined, may run in between. */
void tly_set_direction(TlyDirection direction, fenv_t *saved);

static inline double tly_round_to_integral(double value, TlyDirection direction) {
    switch (direction) {
    case TLY_TO_ZERO: return trunc(value);
    case TLY_DOWNWARD: return floor(value);
    case TLY_UPWARD: return ceil(value);
    default: return rint(value);
    }
}

/* Saturates an integral value. A NaN gives 0, or the top bit alone if either side has 64 bits. */
static inline uint64_t tly_integral_to_integer(double value, unsigned source_bits, unsigned bits, bool is_signed) {
    uint64_t top = 1ULL << (bits - 1), largest = is_signed ? top - 1 : top - 1 + top;
    if (value != value) return source_bits == 64 || bits == 64 ? top : 0;
    if (value >= (double)largest) return largest;
    if (!is_signed) return value > 0 ? (uint64_t)value : 0;
    return value <= -(double)top ? 0 - top : (uint64_t)(int64_t)value;
}

/* An integer rounded to `precision` significant bits, at most 53. */
double tly_round_integer(uint64_t value, bool is_signed, int precision, TlyDirection direction);
