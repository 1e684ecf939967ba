/* Runs the region of a reduce, scan or map on single lanes of the checkers' choosing, taints included. */
#pragma once

#include "interp/checkers/checkers.h"

typedef struct {
    uint64_t bits;
    Taint taint;
} Lane;

struct Combiner {
    Lane *values; /* by value id */
    const TlyBlock *region;
    double largest;   /* magnitude of a float computed since this was last cleared */
    int least_digits; /* binary digits of the coarsest float computed, or 0 if none is */
    bool selects;
};

/* Readies the region of the op being looked at. NULL if it has a loop, an effect or a call to libdevice. */
Combiner *tly_combiner(Moment *moment);

/* `in` has a lane for each of the region's arguments, and `out` gets one for each result. They may overlap. */
void tly_combine(Combiner *combiner, const Lane *in, Lane *out);
