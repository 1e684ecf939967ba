/* Dead code. A value is live if an effect needs it. Liveness flows through branches and loops one result at
 * a time, so a loop-carried value that feeds only itself dies too. */
#include <stdlib.h>

#include "compiler/passes/rewrite.h"

typedef struct {
    uint32_t position; /* among its op's results or its block's arguments */
    bool live;
} Fact;

typedef struct {
    Fact *facts; /* by value id */
    const TlyValue **pending;
    size_t pending_count;
} Liveness;

static bool must_stay(const TlyOp *op) {
    return op->code == TLY_OP_RETURN || (tly_op_own_effects(op) & (TLY_WRITES | TLY_EFFECT));
}

static void mark(Liveness *liveness, const TlyValue *value) {
    if (!value || liveness->facts[value->id].live) return;
    liveness->facts[value->id].live = true;
    liveness->pending[liveness->pending_count++] = value;
}

static void mark_all(Liveness *liveness, TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) mark(liveness, values[i]);
}

/* Marks what the op needs in order to run at all. */
static void mark_op(Liveness *liveness, const TlyOp *op) {
    if (op->code == TLY_OP_FOR)
        mark_all(liveness, op->operands, TLY_FOR_BOUNDS);
    else if (op->code == TLY_OP_WHILE)
        mark(liveness, op->regions[0]->last->operands[0]);
    else if (op->code == TLY_OP_IF)
        mark(liveness, op->operands[0]);
    else {
        mark_all(liveness, op->operands, op->operand_count);
        mark_all(liveness, op->results, op->result_count);
        if (op->region_count) mark_all(liveness, op->regions[0]->last->operands, op->regions[0]->last->operand_count);
    }
}

/* True if the block has an effect. */
static bool mark_effects(Liveness *liveness, const TlyBlock *block) {
    bool any = false;
    for (uint32_t i = 0; i < block->arg_count; i++) liveness->facts[block->args[i]->id].position = i;
    for (const TlyOp *op = block->first; op; op = op->next) {
        for (uint32_t i = 0; i < op->result_count; i++) liveness->facts[op->results[i]->id].position = i;
        bool stays = must_stay(op);
        for (uint32_t i = 0; i < op->region_count; i++) stays |= mark_effects(liveness, op->regions[i]);
        if (stays) mark_op(liveness, op);
        any |= stays;
    }
    return any;
}

static void mark_sources(Liveness *liveness, const TlyValue *value) {
    const TlyOp *op = value->op ? value->op : value->block->parent;
    uint32_t at = liveness->facts[value->id].position;
    if (!op) return;
    if (op->code == TLY_OP_IF) {
        mark_op(liveness, op);
        for (int i = 0; i < 2; i++) mark(liveness, op->regions[i]->last->operands[at]);
    } else if (op->code == TLY_OP_FOR) {
        if (!value->op && at-- == 0) return; /* the index */
        mark_op(liveness, op);
        mark(liveness, op->results[at]);
        mark(liveness, op->operands[TLY_FOR_BOUNDS + at]);
        mark(liveness, op->regions[0]->last->operands[at]);
    } else if (op->code == TLY_OP_WHILE && !value->op && value->block == op->regions[0]) {
        mark(liveness, op->operands[at]);
        mark(liveness, op->regions[1]->last->operands[at]);
    } else if (op->code == TLY_OP_WHILE) {
        mark(liveness, op->results[at]);
        mark(liveness, op->regions[0]->last->operands[1 + at]);
    } else if (value->op) {
        /* Any other op lives or dies whole, and its first result speaks for it. */
        if (at)
            mark(liveness, op->results[0]);
        else
            mark_op(liveness, op);
    }
}

/* Keeps values[first + i] where judges[i] is live. The judges may be the values themselves. */
static void keep_live(const Liveness *liveness, TlyValue **values, uint32_t *count, uint32_t first,
                      TlyValue *const *judges) {
    uint32_t kept = first;
    for (uint32_t i = first; i < *count; i++)
        if (liveness->facts[judges[i - first]->id].live) values[kept++] = values[i];
    *count = kept;
}

static void drop_dead_results(const Liveness *liveness, TlyOp *op) {
    TlyBlock *first = op->regions[0], *second = op->regions[1];
    if (op->code == TLY_OP_IF) {
        keep_live(liveness, first->last->operands, &first->last->operand_count, 0, op->results);
        keep_live(liveness, second->last->operands, &second->last->operand_count, 0, op->results);
    } else if (op->code == TLY_OP_FOR) {
        keep_live(liveness, op->operands, &op->operand_count, TLY_FOR_BOUNDS, op->results);
        keep_live(liveness, first->args, &first->arg_count, 1, op->results);
        keep_live(liveness, first->last->operands, &first->last->operand_count, 0, op->results);
    } else if (op->code == TLY_OP_WHILE) {
        keep_live(liveness, op->operands, &op->operand_count, 0, first->args);
        keep_live(liveness, second->last->operands, &second->last->operand_count, 0, first->args);
        keep_live(liveness, first->args, &first->arg_count, 0, first->args);
        keep_live(liveness, first->last->operands, &first->last->operand_count, 1, op->results);
        keep_live(liveness, second->args, &second->arg_count, 0, op->results);
    } else {
        return;
    }
    keep_live(liveness, op->results, &op->result_count, 0, op->results);
}

/* True if the block has an effect. */
static bool sweep(const Liveness *liveness, const TlyBlock *block) {
    bool any = false;
    for (TlyOp *op = block->first, *next; op; op = next) {
        next = op->next;
        bool stays = must_stay(op);
        for (uint32_t i = 0; i < op->region_count; i++) stays |= sweep(liveness, op->regions[i]);
        any |= stays;
        for (uint32_t i = 0; i < op->result_count; i++) stays |= liveness->facts[op->results[i]->id].live;
        if (stays)
            drop_dead_results(liveness, op);
        else if (!tly_op_has(op, TLY_TERMINATOR))
            tly_op_unlink(op);
    }
    return any;
}

bool tly_remove_dead(TlyModule *module, TlyError *error) {
    size_t count = (size_t)module->funcs->value_count + 1;
    Liveness liveness = {.facts = calloc(count, sizeof(Fact)),
                         .pending = (const TlyValue **)calloc(count, sizeof(TlyValue *))};
    bool ok = liveness.facts && liveness.pending;
    if (ok) {
        mark_effects(&liveness, module->funcs->body);
        while (liveness.pending_count) mark_sources(&liveness, liveness.pending[--liveness.pending_count]);
        sweep(&liveness, module->funcs->body);
    }
    free(liveness.facts);
    free((void *)liveness.pending);
    return ok || tly_fail_memory(error);
}
