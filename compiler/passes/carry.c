/* A loop that only adds splats to a tile of integers or pointers carries their sum instead, which is one scalar.
 * Pointers sum in 64 bits, so that they wrap as they did before. */
#include "compiler/passes/prepare_steps.h"

enum { MAX_LINKS = 16 };

static bool is_copy(const TlyOp *op) {
    return op->code == TLY_OP_BITCAST && tly_type_equal(op->operands[0]->type, op->results[0]->type);
}

/* Which operand the op passes on with a splat added, or -1. */
static int advanced_operand(const TlyOp *op) {
    if (is_copy(op)) return 0;
    if (op->code != TLY_OP_ADDPTR && op->code != TLY_OP_ADDI && op->code != TLY_OP_SUBI) return -1;
    return tly_is_uniform(op->operands[1]) ? 0 : op->code == TLY_OP_ADDI && tly_is_uniform(op->operands[0]) ? 1 : -1;
}

/* Finds the ops that lead from `carried` to `next`, last first. 0 if they do anything else, or have a
 * hint, which may say what the sum cannot. */
static unsigned find_links(const TlyValue *carried, const TlyValue *next, const TlyOp *links[MAX_LINKS]) {
    unsigned count = 0;
    while (next != carried) {
        int operand = next->op && !next->hints ? advanced_operand(next->op) : -1;
        if (operand < 0 || count == MAX_LINKS) return 0;
        links[count++] = next->op;
        next = next->op->operands[operand];
    }
    return count;
}

/* Puts a scalar in the place of a tile, which becomes `initial` plus that scalar, before the op `before`. */
static TlyValue *replace_by_sum(TlyBuilder *builder, TlyValue **place, TlyValue *initial, TlyOp *before) {
    TlyValue *tile = *place;
    bool is_pointer = tile->type.elem == TLY_PTR;
    TlyValue *sum = tly_make_sibling(builder, tile, tly_scalar(is_pointer ? TLY_I64 : tile->type.elem));
    if (!sum) return NULL;
    builder->block = before->parent;
    builder->before = before;
    TlyValue *gain = tly_make_shaped(builder, TLY_OP_SPLAT, sum, tile->type);
    tly_make_copy(builder, tile, tly_make_binary(builder, is_pointer ? TLY_OP_ADDPTR : TLY_OP_ADDI, initial, gain));
    return *place = sum;
}

static void carry_sum(TlyBuilder *builder, TlyOp *loop, uint32_t index, const TlyOp **links, unsigned count) {
    TlyBlock *body = loop->regions[0];
    TlyValue **initial = &loop->operands[TLY_FOR_BOUNDS + index];
    replace_by_sum(builder, &loop->results[index], *initial, loop->next);
    TlyValue *sum = replace_by_sum(builder, &body->args[1 + index], *initial, body->first);
    if (!sum) return;
    TlyElem elem = sum->type.elem;
    builder->before = body->last;
    while (count--) {
        const TlyOp *link = links[count];
        if (is_copy(link)) continue;
        TlyValue *gain = tly_make_uniform_lane(builder, link->operands[!advanced_operand(link)]);
        sum = tly_make_binary(builder, link->code == TLY_OP_SUBI ? TLY_OP_SUBI : TLY_OP_ADDI, sum,
                              tly_make_cast(builder, TLY_OP_EXTSI, gain, elem));
    }
    body->last->operands[index] = sum;
    builder->block = loop->parent;
    builder->before = loop;
    *initial = tly_make_like(builder, sum, 0);
}

TlyValue *tly_carry_scalars(TlyStep *step, TlyOp *op) {
    for (uint32_t i = 0; op->code == TLY_OP_FOR && i < op->result_count && !step->builder.error->kind; i++) {
        const TlyBlock *body = op->regions[0];
        TlyType type = op->results[i]->type;
        if (!type.rank || type.is_descriptor || tly_elem_is_float(type.elem)) continue;
        const TlyOp *links[MAX_LINKS];
        unsigned count = find_links(body->args[1 + i], body->last->operands[i], links);
        if (count) carry_sum(&step->builder, op, i, links, count);
    }
    return NULL;
}
