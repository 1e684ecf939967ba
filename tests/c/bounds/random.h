/* Seeded bounds, and values inside them. */
#pragma once

#include <criterion/criterion.h>

#include "conformance/bounds/bound.h"

static inline uint64_t next_random(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* A number of either sign, spread over `binades` powers of two around 1. */
static inline uint64_t random_number(uint64_t *state, TlyElem elem, int binades) {
    double fraction = (double)(int64_t)next_random(state) * 0x1p-63;
    return tly_float_encode(elem, ldexp(fraction, (int)(next_random(state) % binades) - binades / 2), 0);
}

/* Often at an edge: zero, an infinity, a NaN, or the largest or least value. */
static inline uint64_t random_bits(uint64_t *state, TlyElem elem) {
    static const double edges[] = {0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, 1e300, 65504, 3e38, 1e-40, -6e-8};
    uint64_t choice = next_random(state), bits = next_random(state);
    if (!tly_elem_is_float(elem))
        bits = choice & 1 ? (uint64_t)((int64_t)bits >> (choice >> 8) % 64) : bits % 9 - 4;
    else if (choice % 3 == 0)
        bits = tly_float_encode(elem, edges[bits % TLY_COUNT(edges)], 0);
    else if (choice % 3 == 1)
        bits = random_number(state, elem, 8);
    return tly_low_bits(bits, tly_elem_bits(elem));
}

/* A bound that holds `bits`: that value alone, or with its neighbours, or with any other. */
static inline TlyBound random_bound(uint64_t *state, TlyElem elem, uint64_t bits) {
    TlyBound bound = tly_bound_of_bits(elem, bits);
    for (uint64_t others = next_random(state) % 3; others > 0; others--) {
        uint64_t choice = next_random(state);
        uint64_t other =
            choice & 3 ? tly_low_bits(bits + (choice >> 8) % 7 - 3, tly_elem_bits(elem)) : random_bits(state, elem);
        bound = tly_bound_either(elem, bound, tly_bound_of_bits(elem, other), 0);
    }
    return bound;
}
