/* What the passes share. The IR has no use lists: a pass records replacements as it walks forward,
 * and applies them to each op when it gets there.
 *
 * A hint is a promise about a value whenever it is computed. So hints may pass to an equal value of
 * the same block, but never to one that is computed on more paths. */
#pragma once

#include "compiler/ir/builder.h"

enum { TLY_FOR_BOUNDS = 3 }; /* lower, upper and step come before a loop's initial values */

static inline const TlyBlock *tly_value_home(const TlyValue *value) {
    return value->op ? value->op->parent : value->block;
}

/* The op that defines a value, if it has this code. A hinted value is opaque: going round it loses the hint. */
static inline TlyOp *tly_made_by(const TlyValue *value, TlyOpCode code) {
    return value->op && value->op->code == code && !value->hints ? value->op : NULL;
}

typedef struct {
    TlyBuilder builder;
    TlyValue **replacements; /* by value id */
    size_t capacity;
} TlyRewriter;

TlyRewriter tly_rewrite_begin(TlyModule *module, TlyError *error);
/* True if nothing failed. */
bool tly_rewrite_end(TlyRewriter *rewriter);

/* New ops go before `op`, and take its location. */
void tly_rewrite_at(TlyRewriter *rewriter, TlyOp *op);
void tly_rewrite_operands(TlyRewriter *rewriter, TlyOp *op);

/* Later uses of `old` become uses of `value`, unless that would lose or misplace a hint. */
bool tly_rewrite_try(TlyRewriter *rewriter, const TlyValue *old, TlyValue *value);

/* The same, but it always succeeds: hints go onto a bitcast to the same type, made at the builder's position. */
void tly_rewrite_forward(TlyRewriter *rewriter, const TlyValue *old, TlyValue *value);

/* `value`, or a bitcast of it that has the hints of `old`. */
TlyValue *tly_rewrite_with_hints(TlyRewriter *rewriter, TlyValue *value, const TlyValue *old);

/* The op's effects, those of its regions aside. */
unsigned tly_op_own_effects(const TlyOp *op);

bool tly_fold(TlyModule *module, TlyError *error);
bool tly_merge_common(TlyModule *module, TlyError *error);
bool tly_hoist_invariants(TlyModule *module, TlyError *error);
bool tly_remove_dead(TlyModule *module, TlyError *error);
