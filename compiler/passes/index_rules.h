/* The steps of the index analysis: what follows for one value from what is known of others. */
#pragma once

#include "compiler/passes/index.h"

/* A position is an integer that is taken not to be negative. Its magnitude is the bits that it needs while
 * program ids and sizes are 1. Of two magnitudes, the larger says less. */
enum { TLY_ANY_SIGN = UINT8_MAX };

typedef struct {
    TlyIndexFacts *facts; /* both by value id */
    uint8_t *magnitudes;
} TlyIndexState;

/* For a result of an op that has no region. */
TlyIndexFacts tly_derive_facts(const TlyIndexState *state, const TlyValue *result);
uint8_t tly_derive_magnitude(const TlyIndexState *state, const TlyValue *result);

/* What holds of a value that has the facts `a` at some times and `b` at others. */
TlyIndexFacts tly_meet_facts(TlyType type, const TlyIndexFacts *a, const TlyIndexFacts *b);

/* Adds what the value's hints and type say, and what each axis says of the others. */
void tly_complete_facts(const TlyValue *value, TlyIndexFacts *facts);
