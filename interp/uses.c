/* Walks backward, so that an op which only rearranges a value knows what its own result is for. */
#include "interp/uses.h"

typedef struct {
    uint8_t *uses;
    const uint8_t *guessed; /* by an earlier walk, which took every carried value for used otherwise; or NULL */
    uint32_t *last_era;     /* by value id: that of its last use, or 0 */
    uint32_t era;           /* goes up wherever memory may change */
} Walk;

static bool is_arithmetic(const TlyOp *op) {
    bool keeps_bits =
        op->code == TLY_OP_SELECT || op->code == TLY_OP_BITCAST || op->code == TLY_OP_ABSF || op->code == TLY_OP_EXTERN;
    return tly_op_has(op, TLY_LANEWISE) && !keeps_bits && op->operand_count &&
           tly_elem_is_float(op->operands[0]->type.elem);
}

static bool reduces_by_arithmetic(const TlyOp *op) {
    const TlyOp *combine = op->regions[0]->last->operands[0]->op;
    return op->operand_count == 1 && op->operands[0]->type.log2_shape[op->attrs.axis] &&
           combine == op->regions[0]->first && combine->next == op->regions[0]->last && is_arithmetic(combine);
}

static unsigned use_by_dot(const TlyOp *op, uint32_t index) {
    TlyType type = op->operands[index]->type;
    if (index == 2) return USED_IN_ARITHMETIC;
    bool is_matrix = type.rank == 2 && type.log2_shape[0] && type.log2_shape[1];
    if (!is_matrix || (type.elem == TLY_F32 && op->attrs.precision > TLY_TF32)) return USED_OTHERWISE;
    return type.elem == TLY_F32 && op->attrs.precision == TLY_TF32 ? USED_AS_TF32 : USED_AS_FACTOR;
}

static bool is_carried_into_arithmetic(const Walk *walk, const TlyOp *loop, uint32_t index) {
    return walk->guessed && loop->code == TLY_OP_FOR &&
           (walk->guessed[loop->regions[0]->args[1 + index]->id] | walk->uses[loop->results[index]->id]) ==
               USED_IN_ARITHMETIC;
}

static unsigned use_by(const Walk *walk, const TlyOp *op, uint32_t index) {
    unsigned onward = op->result_count ? walk->uses[op->results[0]->id] : 0;
    switch (op->code) {
    case TLY_OP_DOT: return use_by_dot(op, index);
    case TLY_OP_REDUCE: return reduces_by_arithmetic(op) ? USED_IN_ARITHMETIC : USED_OTHERWISE;
    case TLY_OP_YIELD:
        return is_carried_into_arithmetic(walk, op->parent->parent, index) ? USED_IN_ARITHMETIC : USED_OTHERWISE;
    case TLY_OP_ADDPTR: return index == 1 ? USED_AS_STEPS : USED_OTHERWISE;
    case TLY_OP_LOAD: return index == 0 ? USED_TO_LOAD : USED_OTHERWISE;
    case TLY_OP_TRANS: return is_only_factor(onward) ? onward | USED_TRANSPOSED : USED_OTHERWISE;
    case TLY_OP_EXPAND_DIMS:
    case TLY_OP_BROADCAST:
    case TLY_OP_RESHAPE: return onward == USED_IN_ARITHMETIC ? onward : USED_OTHERWISE;
    default: return is_arithmetic(op) ? USED_IN_ARITHMETIC : USED_OTHERWISE;
    }
}

static void visit(Walk *walk, const TlyBlock *block) {
    for (const TlyOp *op = block->last; op; op = op->previous) {
        for (uint32_t i = op->region_count; i-- > 0;) visit(walk, op->regions[i]);
        uint32_t result = op->result_count ? op->results[0]->id : 0;
        if (op->result_count && is_only_factor(walk->uses[result]) && walk->last_era[result] != walk->era)
            walk->uses[result] |= USED_LATE;
        walk->era += tly_op_has(op, TLY_WRITES | TLY_EFFECT) || op->attrs.memory.is_volatile ||
                     op->code == TLY_OP_FOR || op->code == TLY_OP_WHILE || op->code == TLY_OP_INLINE_ASM ||
                     op->code == TLY_OP_PYTHON;
        for (uint32_t i = 0; i < op->operand_count; i++) {
            if (!op->operands[i]) continue;
            uint32_t id = op->operands[i]->id;
            walk->uses[id] |= use_by(walk, op, i);
            if (!walk->last_era[id]) walk->last_era[id] = walk->era;
        }
    }
}

static uint8_t *walk_function(const TlyFunc *func, const uint8_t *guessed, TlyArena *arena) {
    Walk walk = {TLY_NEW(arena, uint8_t, func->value_count), guessed, TLY_NEW(arena, uint32_t, func->value_count), 1};
    if (!walk.uses || !walk.last_era) return NULL;
    visit(&walk, func->body);
    return walk.uses;
}

uint8_t *tly_find_uses(const TlyFunc *func, TlyArena *arena) {
    const uint8_t *guessed = walk_function(func, NULL, arena);
    return guessed ? walk_function(func, guessed, arena) : NULL;
}
