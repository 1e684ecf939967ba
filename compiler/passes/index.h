/* Index analysis: what is known about the lanes of each integer, pointer and mask, along each axis. */
#pragma once

#include "compiler/ir/ir.h"

/* Exponents of two. Each speaks of the aligned groups of lanes along one axis; a scalar uses entry 0. */
typedef struct {
    /* In each group of this size, every lane is one more than the last (for pointers, one element). That is sure
     * for groups no larger than the divisibility, counted in elements. Larger ones may be broken where an integer
     * wraps or is negative, so they can guide the choice of a layout, but must not decide a result. */
    uint8_t contiguity[TLY_MAX_RANK];
    /* The first lane of each such group is a multiple of this (for pointers, in bytes). At most 30. */
    uint8_t divisibility[TLY_MAX_RANK];
    /* In each group of this size, all lanes are equal. Known of values of any type. */
    uint8_t constancy[TLY_MAX_RANK];
} TlyIndexFacts;

/* Facts by value id, for the module's only function. They trust hints, and that a divisor is not zero and a
 * position (index_signs.c) is not negative. The array lives in the module's arena. */
const TlyIndexFacts *tly_analyze_indices(TlyModule *module, TlyError *error);

/* The log2 of how many lanes along `axis` one aligned access can cover. `mask` may be NULL. */
unsigned tly_log2_access_width(const TlyIndexFacts *facts, const TlyValue *pointers, const TlyValue *mask,
                               unsigned axis);
