/* Lanes that cannot be trusted. Each carries a taint, its shadow, that names the op that spoiled it. A taint spreads
 * to whatever is computed from the lane, and is a finding only where the lane is used: see uses.c. */
#pragma once

#include "interp/checkers/sanitizer.h"
#include "interp/shadow.h"

/* Where two taints meet the graver wins, and of equals the earlier. */
typedef enum {
    CLEAN,
    SUSPECT,    /* lost bits, as packed data does on purpose: only blamed for an access that goes astray */
    WRAPPED,    /* a signed overflow: wrong as an address, a mask or a branch */
    NON_FINITE, /* wrong in memory */
    MISHINTED,  /* breaks a hint; a load may use it, but then its own lane is spoiled */
    ARBITRARY,  /* an op's undefined case */
    UNDEFINED,  /* never had a value */
} Gravity;

typedef uint32_t Taint;

enum { CAUSE_BITS = 24, MAX_CAUSES = 1 << CAUSE_BITS };

static inline Gravity gravity_of(Taint taint) { return (Gravity)(taint >> CAUSE_BITS); }
static inline Taint taint_at(const Taint *taints, size_t lane) { return taints ? taints[lane] : CLEAN; }

/* A lane on which the cause lately showed. */
typedef struct {
    uint64_t operands[3], result;
    size_t lane;
} Example;

typedef struct Cause {
    TlyFindingKind kind;
    Taint taint;
    const TlyOp *op;
    Example example;
    uint64_t tick;            /* of the example */
    const struct Cause *root; /* itself, or the cause that `op`, a reduction or the like, has passed on */
} Cause;

/* One lane of a lanewise op's result, from its operands' lanes. Those that it lacks are clean. */
Taint tly_lane_taint(const TlyOp *op, const uint64_t values[3], const Taint taints[3]);
