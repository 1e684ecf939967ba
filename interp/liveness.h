/* Where each value dies. A use inside a region counts as a use by the op that holds it, in the value's own block.
 * Ops are numbered in the order of tly_op_walk_next. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct Life {
    const TlyValue *value; /* NULL if it is only another name for `root` */
    const TlyValue *root;
    uint32_t depth; /* of its block */
    uint32_t last_op;
    bool is_used;
    bool outlasts_operands;  /* its last op needs it beyond reading its operands */
    struct Life *next_dying; /* at the same op */
} Life;

typedef struct {
    Life *lives;  /* by value id */
    Life **dying; /* by op number */
} Liveness;

/* These ops change a type, but nothing in a run-time tile. */
static inline bool is_alias(const TlyOp *op) {
    return op->code == TLY_OP_SPLAT || op->code == TLY_OP_UNSPLAT || op->code == TLY_OP_EXPAND_DIMS;
}

static inline Life *life_of(Life *lives, const TlyValue *value) { return &lives[lives[value->id].root->id]; }

bool tly_find_liveness(const TlyFunc *func, TlyArena *arena, Liveness *liveness);
