/* Deferred replacement of values, and the care of their hints. */
#include "compiler/passes/rewrite.h"

#include <stdlib.h>
#include <string.h>

TlyRewriter tly_rewrite_begin(TlyModule *module, TlyError *error) {
    return (TlyRewriter){.builder = {.module = module, .func = module->funcs, .error = error}};
}

bool tly_rewrite_end(TlyRewriter *rewriter) {
    free((void *)rewriter->replacements);
    return rewriter->builder.error->kind == TLY_OK;
}

void tly_rewrite_at(TlyRewriter *rewriter, TlyOp *op) {
    rewriter->builder.block = op->parent;
    rewriter->builder.before = op;
    rewriter->builder.loc = op->loc;
}

static TlyValue *resolve(TlyRewriter *rewriter, TlyValue *value) {
    TlyValue *last = value;
    while (last->id < rewriter->capacity && rewriter->replacements[last->id]) last = rewriter->replacements[last->id];
    while (value != last) { /* shortens the chain for the next use */
        TlyValue *next = rewriter->replacements[value->id];
        rewriter->replacements[value->id] = last;
        value = next;
    }
    return last;
}

void tly_rewrite_operands(TlyRewriter *rewriter, TlyOp *op) {
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i]) op->operands[i] = resolve(rewriter, op->operands[i]);
}

static bool record(TlyRewriter *rewriter, const TlyValue *old, TlyValue *value) {
    if (old->id >= rewriter->capacity) {
        size_t capacity = 2 * (size_t)rewriter->builder.func->value_count;
        TlyValue **grown = (TlyValue **)realloc((void *)rewriter->replacements, capacity * sizeof *grown);
        if (!grown) return tly_fail_memory(rewriter->builder.error);
        memset((void *)(grown + rewriter->capacity), 0, (capacity - rewriter->capacity) * sizeof *grown);
        rewriter->replacements = grown;
        rewriter->capacity = capacity;
    }
    rewriter->replacements[old->id] = value;
    if (!value->name) value->name = old->name;
    return true;
}

bool tly_rewrite_try(TlyRewriter *rewriter, const TlyValue *old, TlyValue *value) {
    uint64_t bits;
    if (old->hints && !tly_value_constant(value, &bits)) {
        if (!value->hints && tly_value_home(value) == tly_value_home(old)) value->hints = old->hints;
        if (!value->hints || memcmp(value->hints, old->hints, sizeof(TlyHints)) != 0) return false;
    }
    return record(rewriter, old, value);
}

TlyValue *tly_rewrite_with_hints(TlyRewriter *rewriter, TlyValue *value, const TlyValue *old) {
    if (!old->hints || old->type.is_descriptor) return value;
    TlyValue *copy = tly_build(&rewriter->builder, TLY_OP_BITCAST, old->type, NULL, TLY_OPERANDS(value));
    if (copy) copy->hints = old->hints;
    return copy;
}

void tly_rewrite_forward(TlyRewriter *rewriter, const TlyValue *old, TlyValue *value) {
    value = tly_rewrite_with_hints(rewriter, value, old);
    if (value) record(rewriter, old, value);
}

unsigned tly_op_own_effects(const TlyOp *op) {
    if (op->region_count) return op->code == TLY_OP_WHILE ? TLY_EFFECT : 0;
    return tly_op_effects(op);
}
