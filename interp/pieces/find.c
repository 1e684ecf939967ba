/* A value may come in pieces if it follows from a division, leads to an access, and has no user that needs lanes. */
#include "interp/handlers.h"
#include "interp/liveness.h"
#include "interp/pieces/pieces.h"

enum { LEAST_LOG2_LANES = 7 };

typedef struct {
    bool *serves_access, *needs_lanes; /* by value id */
} Demands;

static bool is_plain_lanewise(const TlyOp *op) {
    return tly_op_has(op, TLY_LANEWISE) && op->code != TLY_OP_EXTERN && op->code != TLY_OP_INLINE_ASM;
}

static bool is_index_arithmetic(const TlyOp *op) {
    if (!is_plain_lanewise(op)) return false;
    TlyLaneOp lane = tly_lane_op(op);
    return tly_elem_is_int(lane.from) && (tly_elem_is_int(lane.to) || op->code == TLY_OP_ADDPTR);
}

static bool is_wanted(const Demands *demands, const TlyValue *value) {
    Shape shape = tly_shape_of(value->type);
    return demands->serves_access[value->id] && !demands->needs_lanes[value->id] && shape.axes == 1 &&
           shape.log2_lanes >= LEAST_LOG2_LANES;
}

static void find_demands(const Demands *demands, const TlyBlock *block) {
    for (const TlyOp *op = block->last; op; op = op->previous) {
        for (uint32_t i = op->region_count; i-- > 0;) find_demands(demands, op->regions[i]);
        bool is_load = op->code == TLY_OP_LOAD, is_access = is_load || op->code == TLY_OP_STORE;
        bool passes_on = (is_alias(op) || is_index_arithmetic(op)) && is_wanted(demands, op->results[0]);
        for (uint32_t i = 0; i < op->operand_count; i++) {
            if (!op->operands[i]) continue;
            bool steers = is_access && (i == 0 || i == (is_load ? 1U : 2U));
            uint32_t id = op->operands[i]->id;
            demands->serves_access[id] |= steers || passes_on;
            demands->needs_lanes[id] |=
                is_alias(op) ? demands->needs_lanes[op->results[0]->id] : !steers && !is_plain_lanewise(op);
        }
    }
}

const bool *tly_find_pieces(const TlyFunc *func, TlyArena *arena) {
    Demands demands = {TLY_NEW(arena, bool, func->value_count), TLY_NEW(arena, bool, func->value_count)};
    bool *has_pieces = TLY_NEW(arena, bool, func->value_count);
    if (!demands.serves_access || !demands.needs_lanes || !has_pieces) return NULL;
    find_demands(&demands, func->body);
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
        if (!is_alias(op) && !(is_index_arithmetic(op) && is_wanted(&demands, op->results[0]))) continue;
        bool follows = divides_tiles(op);
        for (uint32_t i = 0; i < op->operand_count; i++) follows |= has_pieces[op->operands[i]->id];
        has_pieces[op->results[0]->id] = follows;
    }
    return has_pieces;
}

void tly_expect_pieces(Instr *instr, const bool *has_pieces) {
    const TlyOp *op = instr->op;
    if (!is_plain_lanewise(op)) return;
    bool may_make = has_pieces[op->results[0]->id], meets = may_make;
    for (uint32_t i = 0; i < op->operand_count; i++) meets |= has_pieces[op->operands[i]->id];
    if (!meets) return;
    instr->pieces = (PieceRole){instr->run, may_make, divides_tiles(op)};
    instr->run = tly_run_pieces;
}
