/* What each value is used for. One with a single purpose can take a form that only serves that. */
#pragma once

#include "compiler/ir/ir.h"

enum {
    USED_OTHERWISE = 1,
    USED_IN_ARITHMETIC = 2, /* which does not show the bits of a NaN */
    USED_AS_STEPS = 4,      /* by addptr */
    USED_TO_LOAD = 8,       /* as the pointer */
    USED_AS_FACTOR = 16,    /* by a dot of two matrices */
    USED_AS_TF32 = 32,      /* the same, truncated first */
    USED_TRANSPOSED = 64,   /* and then as a factor */
    USED_LATE = 128,        /* memory may change between its definition and a use as a factor */
};

static inline bool is_only_factor(unsigned uses) {
    return uses && !(uses & ~(USED_AS_FACTOR | USED_AS_TF32 | USED_TRANSPOSED | USED_LATE));
}

/* A set of the above for each value id, or NULL if memory ran out. */
uint8_t *tly_find_uses(const TlyFunc *func, TlyArena *arena);
