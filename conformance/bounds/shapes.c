/* Ops that make tiles or rearrange their lanes. */
#include "conformance/bounds/evaluator.h"

STEP(make) {
    const TlyOp *op = step->op;
    TlyElem elem = elem_of(op->results[0]->type);
    size_t lanes = lanes_for(evaluator, op->results[0]->type);
    uint64_t bits = op->code == TLY_OP_PROGRAM_ID     ? evaluator->id[op->attrs.axis]
                    : op->code == TLY_OP_NUM_PROGRAMS ? evaluator->bounds->launch.grid[op->attrs.axis]
                                                      : op->attrs.bits;
    TlyBound value = op->code == TLY_OP_POISON ? undefined_lane(evaluator, elem) : tly_bound_of_bits(elem, bits);
    /* A compiler may spell a constant NaN in its own way. */
    if (tly_elem_is_float(elem) && isnan(value.low)) value = tly_any_nan(0);
    Sheet *sheet = tly_sheet_filled(evaluator, elem, lanes, value);
    if (sheet && op->code == TLY_OP_MAKE_RANGE)
        for (size_t i = 0; i < lanes; i++) ((uint32_t *)sheet->bits)[i] = (uint32_t)op->attrs.start + (uint32_t)i;
    return give(evaluator, step, sheet);
}

static unsigned bits_after(TlyType type, unsigned axis) {
    unsigned count = 0;
    while (++axis < type.rank) count += type.log2_shape[axis];
    return count;
}

/* Each bit of a result's lane index moves the source lane by a stride. */
static Sheet *strided(Evaluator *evaluator, const Sheet *source, const uint32_t *strides, unsigned bits,
                      uint32_t first) {
    uint32_t *picks = tly_sheet_scratch(evaluator, sizeof *picks << bits);
    if (!picks) return NULL;
    picks[0] = first;
    for (unsigned bit = 0; bit < bits; bit++)
        for (size_t lane = 0, half = (size_t)1 << bit; lane < half; lane++)
            picks[half + lane] = picks[lane] + strides[bit];
    return tly_sheet_pick(evaluator, source, picks, (size_t)1 << bits);
}

static Sheet *shuffled(Evaluator *evaluator, Sheet *sheet) {
    if (!sheet || sheet->lanes == 1 || evaluator->numerics->dots == TLY_DOTS_INTERPRETER) return sheet;
    Sheet *copy = tly_sheet_new(evaluator, sheet->elem, sheet->lanes, sheet->is_exact);
    if (!copy) return NULL;
    memcpy(copy->bits, sheet->bits, sheet->lanes * lane_size(sheet));
    copy->origin = sheet->origin;
    copy->is_shuffled = true;
    return copy;
}

STEP(move) {
    const TlyOp *op = step->op;
    TlyType from = op->operands[0]->type, to = op->results[0]->type;
    Sheet *held = evaluator->values[op->operands[0]->id];
    if (op->code == TLY_OP_CAT)
        return give(
            evaluator, step,
            shuffled(evaluator, tly_sheet_concatenate(evaluator, held, evaluator->values[op->operands[1]->id])));
    if (op->code == TLY_OP_RESHAPE || op->code == TLY_OP_EXPAND_DIMS || op->code == TLY_OP_UNSPLAT)
        return give(evaluator, step, op->attrs.allow_reorder ? shuffled(evaluator, held) : held);
    Sheet *source = operand_sheet(evaluator, step, 0);
    uint32_t strides[TLY_MAX_LOG2_LANES] = {0};
    unsigned bits = tly_log2_lanes(to);
    if (op->code == TLY_OP_JOIN) {
        source = tly_sheet_concatenate(evaluator, source, operand_sheet(evaluator, step, 1));
        for (unsigned bit = 0; bit < bits; bit++) strides[bit] = 1U << (bit ? bit - 1 : bits - 1);
    } else if (op->code == TLY_OP_SPLIT) {
        for (unsigned bit = 0; bit < bits; bit++) strides[bit] = 2U << bit;
        if (!tly_sheet_set(evaluator, op->results[1], strided(evaluator, source, strides, bits, 1))) return false;
    } else {
        for (unsigned axis = 0; axis < from.rank; axis++) {
            unsigned old = op->code == TLY_OP_TRANS ? op->attrs.order[axis] : axis;
            for (unsigned bit = 0; bit < from.log2_shape[old]; bit++)
                strides[bits_after(to, axis) + bit] = 1U << (bits_after(from, old) + bit);
        }
    }
    return give(evaluator, step, strided(evaluator, source, strides, bits, 0));
}

STEP(gather) {
    enum { MOST_CANDIDATES = 64 };
    const TlyOp *op = step->op;
    Sheet *source = operand_sheet(evaluator, step, 0), *indices = operand_sheet(evaluator, step, 1);
    Sheet *result = source && indices ? tly_sheet_new(evaluator, source->elem, indices->lanes, false) : NULL;
    if (!result) return false;
    result->origin = source->origin;
    unsigned axis = op->attrs.axis, inner = bits_after(op->operands[0]->type, axis);
    unsigned log2_from = op->operands[0]->type.log2_shape[axis], log2_to = op->operands[1]->type.log2_shape[axis];
    for (size_t lane = 0; lane < result->lanes; lane++) {
        TlyBound index = bound_at(indices, lane), *out = &bounds_of(result)[lane];
        uint64_t others = (uint64_t)index.most - (uint64_t)index.least;
        *out = tly_bound_anything(source->elem, index.flags);
        for (uint64_t i = 0; others < MOST_CANDIDATES && i <= others; i++) {
            uint64_t pick = tly_low_bits((uint64_t)index.least + i, tly_elem_bits(indices->elem));
            size_t at = ((lane >> (inner + log2_to) << log2_from) + pick) << inner | (lane & bit_run(0, inner));
            TlyBound value = pick >> log2_from ? undefined_lane(evaluator, source->elem) : bound_at(source, at);
            *out = i ? tly_bound_either(source->elem, *out, value, index.flags) : value;
        }
    }
    return give(evaluator, step, tly_sheet_tightened(evaluator, result));
}

STEP(histogram) {
    const TlyValue *masked = step->op->operands[1];
    Sheet *source = masked ? operand_sheet(evaluator, step, 0) : evaluator->values[step->op->operands[0]->id];
    Sheet *mask = masked ? operand_sheet(evaluator, step, 1) : NULL;
    size_t bins = tly_lanes(step->op->results[0]->type);
    Sheet *counts = tly_sheet_new(evaluator, TLY_I32, bins, false);
    if (evaluator->error.kind) return false;
    memset(counts->bits, 0, bins * sizeof(TlyBound));
    for (size_t lane = 0; lane < source->lanes; lane++) {
        TlyBound x = bound_at(source, lane), live = mask ? bound_at(mask, lane) : tly_integers(1, 1, 0);
        bool is_sure = tly_is_single(x) && live.least;
        /* Bins are numbered without a sign. */
        uint64_t first = tly_bound_end(source->elem, x, false), last = tly_bound_end(source->elem, x, true);
        if (first > last) first = 0, last = tly_low_bits(UINT64_MAX, tly_elem_bits(source->elem));
        for (uint64_t bin = first; live.most && bin <= last && bin < bins; bin++) {
            TlyBound *count = &bounds_of(counts)[bin];
            *count = tly_integers(count->least + is_sure, count->most + 1,
                                  count->flags | (is_sure ? 0 : x.flags | live.flags));
        }
    }
    return give(evaluator, step, tly_sheet_tightened(evaluator, counts));
}
