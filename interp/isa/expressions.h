/* For files that expand the lane expressions of the op table. */
#pragma once

/* Declare the variables that the lane expressions of ops.def name. Narrow integers compute in 32 bits. */
#define INT_LANES(width, wide, left, right)                         \
    enum { BITS = width };                                          \
    __attribute__((unused)) uint##wide##_t a = (left), b = (right); \
    __attribute__((unused)) int##wide##_t sa = (int##width##_t)a, sb = (int##width##_t)b
#define REAL_LANES(Real, left, right, addend) __attribute__((unused)) Real a = (left), b = (right), c = (addend)

/* Those expressions mix signed and unsigned on purpose: only the low bits are kept. */
#pragma GCC diagnostic ignored "-Wsign-compare"
