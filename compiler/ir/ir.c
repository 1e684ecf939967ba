#include "compiler/ir/ir.h"

#include <stdlib.h>

TlyModule *tly_module_create(void) { return calloc(1, sizeof(TlyModule)); }

void tly_module_destroy(TlyModule *module) {
    if (!module) return;
    tly_arena_free(&module->arena);
    free(module);
}

unsigned tly_op_effects(const TlyOp *op) {
    unsigned effects = tly_ops[op->code].traits & (TLY_READS | TLY_WRITES | TLY_EFFECT);
    bool is_opaque = op->code == TLY_OP_EXTERN || op->code == TLY_OP_INLINE_ASM;
    if ((is_opaque && !op->attrs.pure) || op->code == TLY_OP_CALL) effects |= TLY_READS | TLY_WRITES | TLY_EFFECT;
    if (op->attrs.memory.is_volatile || op->code == TLY_OP_WHILE) effects |= TLY_EFFECT;
    for (uint32_t i = 0; i < op->region_count; i++)
        for (const TlyOp *inner = op->regions[i]->first; inner; inner = inner->next) effects |= tly_op_effects(inner);
    return effects;
}

static TlyOp *first_op_from_region(const TlyOp *op, uint32_t region) {
    for (; region < op->region_count; region++)
        if (op->regions[region]->first) return op->regions[region]->first;
    return NULL;
}

TlyOp *tly_op_walk_next(const TlyOp *op) {
    TlyOp *next = first_op_from_region(op, 0);
    while (!next && !op->next) {
        const TlyOp *owner = op->parent->parent;
        if (!owner) return NULL;
        if (op->parent == owner->regions[0]) next = first_op_from_region(owner, 1);
        op = owner;
    }
    return next ? next : op->next;
}

void tly_block_insert(TlyBlock *block, TlyOp *before, TlyOp *op) {
    op->parent = block;
    op->next = before;
    op->previous = before ? before->previous : block->last;
    *(op->previous ? &op->previous->next : &block->first) = op;
    *(before ? &before->previous : &block->last) = op;
}

void tly_op_unlink(TlyOp *op) {
    *(op->previous ? &op->previous->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
    op->parent = NULL;
    op->previous = op->next = NULL;
}

bool tly_is_view(const TlyOp *op) {
    switch (op->code) {
    case TLY_OP_SPLAT:
    case TLY_OP_UNSPLAT:
    case TLY_OP_EXPAND_DIMS:
    case TLY_OP_BROADCAST:
    case TLY_OP_RESHAPE:
    case TLY_OP_TRANS: return true;
    default: return false;
    }
}

bool tly_value_constant(const TlyValue *value, uint64_t *bits) {
    const TlyOp *op = value->op;
    if (op && op->code == TLY_OP_SPLAT) op = op->operands[0]->op;
    if (!op || op->code != TLY_OP_CONSTANT) return false;
    *bits = op->attrs.bits;
    return true;
}
