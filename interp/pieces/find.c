/* A value may come in pieces if it follows from a division of indices, gains by it, and has no user that needs lanes.
 */
#include "interp/handlers.h"
#include "interp/liveness.h"
#include "interp/pieces/pieces.h"

enum { LEAST_LOG2_LANES = 7 };

/* The best that a value's pieces can be. An op's result is no better than its worst operand. */
typedef enum { NO_PIECES, RAMPS, STEPS } Profile;

typedef struct {
    bool steers; /* it leads to an address or a mask */
    bool needs_lanes;
    Profile profile;
} Facts;

static bool is_plain_lanewise(const TlyOp *op) { return tly_op_has(op, TLY_LANEWISE) && op->code != TLY_OP_EXTERN; }
static bool is_index(TlyType type) { return tly_elem_is_int(type.elem) || type.elem == TLY_PTR; }

static bool is_index_arithmetic(const TlyOp *op) {
    return is_plain_lanewise(op) && is_index(op->results[0]->type) && tly_elem_is_int(tly_lane_op(op).from);
}

static bool has_room(const Facts *facts, const TlyValue *value) {
    Shape shape = tly_shape_of(value->type);
    return !facts[value->id].needs_lanes && shape.axes == 1 && shape.log2_lanes >= LEAST_LOG2_LANES;
}

static void find_demands(Facts *facts, const TlyBlock *block) {
    for (const TlyOp *op = block->last; op; op = op->previous) {
        for (uint32_t i = op->region_count; i-- > 0;) find_demands(facts, op->regions[i]);
        bool is_load = op->code == TLY_OP_LOAD, is_store = op->code == TLY_OP_STORE;
        bool passes_on = (is_alias(op) || is_index_arithmetic(op)) && has_room(facts, op->results[0]) &&
                         (facts[op->results[0]->id].steers || op->code == TLY_OP_CMPI);
        bool takes_pieces = is_alias(op) ? !facts[op->results[0]->id].needs_lanes
                                         : is_plain_lanewise(op) || is_store || op->code == TLY_OP_ASSERT;
        for (uint32_t i = 0; i < op->operand_count; i++) {
            if (!op->operands[i]) continue;
            bool steers = is_load ? i < 2 : is_store && i != 1;
            facts[op->operands[i]->id].steers |= steers || passes_on;
            facts[op->operands[i]->id].needs_lanes |= !steers && !takes_pieces;
        }
    }
}

static Profile profile_of(const Facts *facts, const TlyValue *value) {
    if (!value || tly_lanes(value->type) == 1) return STEPS;
    const TlyOp *op = value->op;
    if (op && (is_alias(op) || is_plain_lanewise(op) || op->code == TLY_OP_LOAD)) return facts[value->id].profile;
    return op && op->code == TLY_OP_CONSTANT ? STEPS : is_index(value->type) ? RAMPS : NO_PIECES;
}

static Profile find_profile(const Facts *facts, const TlyOp *op) {
    Profile worst = STEPS;
    for (uint32_t i = 0; i < op->operand_count; i++) worst = TLY_MIN(worst, profile_of(facts, op->operands[i]));
    TlyElem elem = op->results[0]->type.elem;
    if (op->code == TLY_OP_LOAD)
        return worst == STEPS && elem != TLY_I1 && elem != TLY_PTR && !op->attrs.memory.is_volatile ? STEPS : NO_PIECES;
    if (worst != RAMPS || is_alias(op)) return worst;
    uint64_t divisor;
    if (!is_index_arithmetic(op) ||
        (divides_tiles(op) && tly_value_constant(op->operands[1], &divisor) && divisor < LEAST_MEAN_LANES))
        return NO_PIECES;
    return elem == TLY_I1 || op->code == TLY_OP_DIVSI || op->code == TLY_OP_DIVUI ? STEPS : RAMPS;
}

const bool *tly_find_pieces(const TlyFunc *func, TlyArena *arena) {
    Facts *facts = TLY_NEW(arena, Facts, func->value_count);
    bool *has_pieces = TLY_NEW(arena, bool, func->value_count);
    if (!facts || !has_pieces) return NULL;
    find_demands(facts, func->body);
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
        if (!is_alias(op) && !is_plain_lanewise(op) && op->code != TLY_OP_LOAD) continue;
        Facts *result = &facts[op->results[0]->id];
        result->profile = find_profile(facts, op);
        bool follows = divides_tiles(op), gains = result->profile == STEPS || (result->profile && result->steers);
        for (uint32_t i = 0; i < op->operand_count; i++) follows |= op->operands[i] && has_pieces[op->operands[i]->id];
        has_pieces[op->results[0]->id] = follows && (is_alias(op) || (gains && has_room(facts, op->results[0])));
    }
    return has_pieces;
}

void tly_expect_pieces(Instr *instr, const bool *has_pieces) {
    const TlyOp *op = instr->op;
    bool meets = instr->may_be_pieces = op->result_count && has_pieces[op->results[0]->id];
    if (!is_plain_lanewise(op)) return;
    for (uint32_t i = 0; i < op->operand_count; i++) meets |= has_pieces[op->operands[i]->id];
    if (!meets) return;
    instr->pieces = (PieceRole){instr->run, divides_tiles(op)};
    instr->run = tly_run_pieces;
}
