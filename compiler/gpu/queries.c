#include "compiler/gpu/queries.h"

#include "compiler/ir/number.h"

uint64_t tly_known_trips(const TlyOp *loop) {
    int64_t bounds[3];
    for (unsigned i = 0; i < TLY_COUNT(bounds); i++) {
        uint64_t bits;
        if (!tly_value_constant(loop->operands[i], &bits)) return UINT64_MAX;
        bounds[i] = tly_sign_extend(bits, tly_elem_bits(loop->operands[i]->type.elem));
    }
    if (bounds[1] <= bounds[0] || bounds[2] <= 0) return 0;
    return ((uint64_t)bounds[1] - (uint64_t)bounds[0] - 1) / (uint64_t)bounds[2] + 1;
}

LinearMap tly_view_source(const TlyOp *op) {
    TlyType from = op->operands[0]->type, to = op->results[0]->type;
    unsigned bits = tly_log2_lanes(to);
    uint32_t repeated = op->code == TLY_OP_SPLAT ? low_mask(bits) : 0;
    for (unsigned axis = 0; op->code == TLY_OP_BROADCAST && axis < to.rank; axis++)
        if (!from.log2_shape[axis]) repeated |= axis_mask(to, axis);
    LinearMap source = tly_map_dropping(bits, repeated);
    for (unsigned axis = 0; op->code == TLY_OP_TRANS && axis < to.rank; axis++)
        for (unsigned i = 0; i < to.log2_shape[axis]; i++)
            source.basis[tly_axis_shift(to, axis) + i] = 1U << (tly_axis_shift(from, op->attrs.order[axis]) + i);
    return source;
}

const TlyValue *tly_look_through_views(const TlyValue *value, LinearMap *source) {
    *source = tly_map_dropping(tly_log2_lanes(value->type), 0);
    for (const TlyOp *op;
         (op = value->op) && tly_is_view(op) && tly_log2_lanes(op->operands[0]->type) == source->inputs;) {
        LinearMap step = tly_view_source(op);
        *source = tly_map_compose(source, &step);
        value = op->operands[0];
    }
    return value;
}

bool tly_may_synchronize(const TlyOp *op) {
    switch (op->code) {
    case TLY_OP_ATOMIC_RMW: return !tly_log2_lanes(op->results[0]->type); /* a tile of them only accumulates */
    case TLY_OP_LOAD: return op->attrs.memory.is_volatile;
    case TLY_OP_INLINE_ASM:
    case TLY_OP_EXTERN: return !op->attrs.pure;
    default: return op->code == TLY_OP_ATOMIC_CAS || op->code == TLY_OP_BARRIER || op->code == TLY_OP_WHILE;
    }
}

bool tly_loads_descriptors(const TlyFunc *func) {
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
        if (op->code == TLY_OP_DESCRIPTOR_LOAD) return true;
    return false;
}

const TlyOp *tly_sole_op(const TlyOp *op) {
    const TlyBlock *region = op->regions[0];
    const TlyOp *only = region->first;
    bool is_sole = region->arg_count == 2 && only->next == region->last && tly_op_has(only, TLY_COMMUTES) &&
                   region->last->operands[0] == only->results[0] && !only->operands[0]->op && !only->operands[1]->op &&
                   only->operands[0]->block == region && only->operands[1]->block == region &&
                   only->operands[0] != only->operands[1];
    return is_sole ? only : NULL;
}
