#include "interp/liveness.h"

typedef struct {
    Life *lives;
    uint32_t op_count;
    uint32_t enclosing[TLY_MAX_NESTING + 1]; /* the op being visited at each depth */
} Walk;

/* Until a use is found, a value dies at the first chance. */
static void define(Walk *walk, TlyValue *const *values, uint32_t count, uint32_t depth, uint32_t op) {
    for (uint32_t i = 0; i < count; i++)
        walk->lives[values[i]->id] = (Life){values[i], values[i], depth, op, .outlasts_operands = true};
}

static void use(Walk *walk, const TlyValue *value, uint32_t depth) {
    Life *life = life_of(walk->lives, value);
    life->last_op = walk->enclosing[life->depth];
    life->outlasts_operands = depth > life->depth; /* an op's regions are visited after its operands */
    life->is_used = true;
}

static void visit(Walk *walk, const TlyBlock *block, uint32_t depth) {
    define(walk, block->args, block->arg_count, depth, walk->op_count);
    for (const TlyOp *op = block->first; op; op = op->next) {
        walk->enclosing[depth] = walk->op_count++;
        for (uint32_t i = 0; i < op->operand_count; i++)
            if (op->operands[i]) use(walk, op->operands[i], depth);
        for (uint32_t i = 0; i < op->region_count; i++) visit(walk, op->regions[i], depth + 1);
        if (is_alias(op) && op->operands[0])
            walk->lives[op->results[0]->id].root = life_of(walk->lives, op->operands[0])->value;
        else
            define(walk, op->results, op->result_count, depth, walk->enclosing[depth]);
    }
}

bool tly_find_liveness(const TlyFunc *func, TlyArena *arena, Liveness *liveness) {
    Walk walk = {liveness->lives = TLY_NEW(arena, Life, func->value_count)};
    if (!walk.lives) return false;
    visit(&walk, func->body, 0);
    if (!(liveness->dying = TLY_NEW(arena, Life *, walk.op_count))) return false;
    for (Life *life = walk.lives; life < walk.lives + func->value_count; life++) {
        if (!life->value) continue;
        life->next_dying = liveness->dying[life->last_op];
        liveness->dying[life->last_op] = life;
    }
    return true;
}
