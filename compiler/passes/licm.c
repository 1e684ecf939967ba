/* Loop-invariant code motion. Each pure op moves once, straight to the outermost level that its operands
 * allow. Nothing leaves a branch, where it might never have run. */
#include <stdlib.h>

#include "compiler/passes/rewrite.h"

/* A level is a depth of nesting; the function's body is level 0. */
typedef struct {
    uint16_t *levels;                       /* of each value's definition, by id */
    TlyOp *open[TLY_MAX_NESTING + 2];       /* the op at each level that the walk is in */
    uint32_t last_use[TLY_MAX_NESTING + 2]; /* when a value of each level was last an operand */
    uint32_t clock;
} Hoister;

static bool any_hints(TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (values[i]->hints) return true;
    return false;
}

static bool is_loop(const TlyOp *op) { return op->code == TLY_OP_FOR || op->code == TLY_OP_WHILE; }

/* Ops may rise as far as level `floor`. True if all of the block could run where it otherwise would not. */
static bool hoist_block(Hoister *hoister, const TlyBlock *block, unsigned level, unsigned floor) {
    bool all_movable = !any_hints(block->args, block->arg_count);
    for (uint32_t i = 0; i < block->arg_count; i++) hoister->levels[block->args[i]->id] = (uint16_t)level;
    for (TlyOp *op = block->first, *next; op; op = next) {
        next = op->next;
        hoister->open[level] = op;
        uint32_t start = ++hoister->clock;
        for (uint32_t i = 0; i < op->operand_count; i++)
            if (op->operands[i]) hoister->last_use[hoister->levels[op->operands[i]->id]] = start;

        /* If the outer loop never runs, a hint need not hold, and an inner loop might take for ever. */
        bool movable = !tly_op_own_effects(op) && !is_loop(op) && !any_hints(op->results, op->result_count);
        unsigned inner_floor = is_loop(op) && !op->attrs.loop.disable_licm ? floor : level + 1;
        for (uint32_t i = 0; i < op->region_count; i++)
            movable &= hoist_block(hoister, op->regions[i], level + 1, inner_floor);
        all_movable &= movable;

        unsigned target = level;
        if (movable && !tly_op_has(op, TLY_TERMINATOR))
            while (target > floor && hoister->last_use[target] < start) target--;
        if (target != level) {
            tly_op_unlink(op);
            tly_block_insert(hoister->open[target]->parent, hoister->open[target], op);
        }
        for (uint32_t i = 0; i < op->result_count; i++) hoister->levels[op->results[i]->id] = (uint16_t)target;
    }
    return all_movable;
}

bool tly_hoist_invariants(TlyModule *module, TlyError *error) {
    Hoister hoister = {.levels = calloc((size_t)module->funcs->value_count + 1, sizeof(uint16_t))};
    if (!hoister.levels) return tly_fail_memory(error);
    hoist_block(&hoister, module->funcs->body, 0, 0);
    free(hoister.levels);
    return true;
}
