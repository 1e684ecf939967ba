/* The steps of tly_prepare_for_gpu. A step leaves copies and dead ops behind, for tly_optimize to remove. */
#pragma once

#include "compiler/passes/compose.h"
#include "compiler/passes/prepare.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    TlyBuilder builder; /* before the op that a rule is given */
    const TlyPreparation *options;
    uint32_t *uses; /* by id, as counted when the walk began */
    uint32_t counted;
    TlyValue **clones; /* the map of tly_build_clone */
    size_t clone_capacity;
} TlyStep;

static inline bool tly_has_one_use(const TlyStep *step, const TlyValue *value) {
    return value->id < step->counted && step->uses[value->id] == 1;
}

/* A rule is given every op, after the ops of its regions. It may change the op in place, or build a value to stand
 * for the op's only result, and return that. */
typedef TlyValue *TlyRule(TlyStep *step, TlyOp *op);

TlyRule tly_apply_assumption;
TlyRule tly_expand_cat;
TlyRule tly_expand_dot_scaled;
TlyRule tly_drop_idle_dot_attrs;
TlyRule tly_accumulate_in_dot;
TlyRule tly_split_dot;
TlyRule tly_carry_scalars;
TlyRule tly_bound_short_loop;
TlyRule tly_unroll;
TlyRule tly_sink_broadcast;
TlyRule tly_advance_base;
TlyRule tly_select_in_load;
TlyRule tly_fuse_product;

bool tly_expand_descriptors(TlyModule *module, const TlyPreparation *options, TlyError *error);
