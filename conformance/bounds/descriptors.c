/* A descriptor access becomes pointers under a mask. */
#include "conformance/bounds/evaluator.h"

Sheet *tly_bounds_descriptor(Evaluator *evaluator, TlyValue *const *fields, unsigned rank, bool pads_with_nan,
                             bool rounds) {
    Sheet *descriptor = tly_sheet_new(evaluator, TLY_I64, DESCRIPTOR_FIELDS, false);
    if (!descriptor) return NULL;
    TlyBound *lanes = memset(descriptor->bits, 0, DESCRIPTOR_FIELDS * sizeof *lanes);
    descriptor->origin = evaluator->values[fields[0]->id]->origin;
    lanes[FIELD_BASE] = bound_at(evaluator->values[fields[0]->id], 0);
    lanes[FIELD_PADS_WITH_NAN] = tly_bound_of_bits(TLY_I1, pads_with_nan);
    lanes[FIELD_ROUNDS] = tly_bound_of_bits(TLY_I1, rounds);
    for (unsigned axis = 0; axis < rank; axis++) {
        lanes[FIELD_EXTENTS + axis] = bound_at(evaluator->values[fields[1 + axis]->id], 0);
        lanes[FIELD_STRIDES + axis] = bound_at(evaluator->values[fields[1 + rank + axis]->id], 0);
    }
    return tly_sheet_tightened(evaluator, descriptor);
}

STEP(make_descriptor) {
    const TlyOp *op = step->op;
    return give(evaluator, step,
                tly_bounds_descriptor(evaluator, op->operands, op->operand_count / 2, op->attrs.pad_with_nan, false));
}

/* Repeats the lanes so far for each index of one more axis, outside them. The indices count up from `start`, or are
 * those of `rows`. */
static void add_axis(Sheet *pointers, Sheet *mask, size_t filled, size_t count, const Sheet *rows, int64_t start,
                     int64_t extent, uint64_t stride) {
    uint64_t *addresses = (uint64_t *)pointers->bits;
    for (size_t i = count; i-- > 0;) {
        int64_t index = rows ? bound_at(rows, i).least : start + (int64_t)i;
        for (size_t lane = 0; lane < filled; lane++) {
            addresses[i * filled + lane] = addresses[lane] + (uint64_t)index * stride;
            mask->bits[i * filled + lane] = (char)(mask->bits[lane] & (index >= 0 && index < extent));
        }
    }
}

static double nearest_tf32(double value) {
    uint32_t bits = tly_to_bitsf((float)value);
    return isfinite(value) ? tly_from_bitsf((bits + 0xfff + (bits >> 13 & 1)) & TLY_TF32_BITS) : value;
}

static Sheet *rounded_to_tf32(Evaluator *evaluator, const Sheet *sheet) {
    Sheet *rounded = tly_sheet_new(evaluator, TLY_F32, sheet->lanes, false);
    for (size_t lane = 0; rounded && lane < sheet->lanes; lane++) {
        TlyBound x = bound_at(sheet, lane);
        bounds_of(rounded)[lane] =
            isnan(x.low) ? tly_any_nan(x.flags) : tly_reals(nearest_tf32(x.low), nearest_tf32(x.high), x.flags);
    }
    return tly_sheet_tightened(evaluator, rounded);
}

static unsigned doubts_in(const Sheet *sheet) {
    unsigned doubts = 0;
    for (size_t lane = 0; !sheet->is_exact && lane < sheet->lanes; lane++)
        doubts |= doubts_about(bounds_of(sheet)[lane]);
    return doubts;
}

STEP(descriptor_access) {
    const TlyOp *op = step->op;
    TlyType block = op->operands[0]->type;
    bool by_rows = op->code == TLY_OP_DESCRIPTOR_GATHER || op->code == TLY_OP_DESCRIPTOR_SCATTER;
    unsigned first_offset = by_rows ? 1 : op->operand_count - block.rank;
    Sheet *descriptor = operand_sheet(evaluator, step, 0), *offsets[TLY_MAX_DESCRIPTOR_RANK];
    unsigned doubts = descriptor ? doubts_in(descriptor) : 0;
    for (unsigned axis = 0; axis < block.rank; axis++) {
        if (!descriptor || !(offsets[axis] = operand_sheet(evaluator, step, first_offset + axis))) return false;
        doubts |= doubts_in(offsets[axis]);
    }
    if (!descriptor) return false;
    bool with_nan = tly_elem_is_float(block.elem) && bound_at(descriptor, FIELD_PADS_WITH_NAN).least;
    Sheet *values = op->result_count ? tly_sheet_filled(evaluator, block.elem, tly_lanes(op->results[0]->type),
                                                        with_nan ? tly_any_nan(0) : tly_bound_of_bits(block.elem, 0))
                                     : operand_sheet(evaluator, step, by_rows ? 3 : 1);
    TlyBound base = doubts ? tly_bound_anything(TLY_PTR, doubts) : bound_at(descriptor, FIELD_BASE);
    Sheet *pointers = values ? tly_sheet_filled(evaluator, TLY_PTR, values->lanes, base) : NULL;
    Sheet *mask = pointers ? tly_sheet_filled(evaluator, TLY_I1, values->lanes, tly_integers(1, 1, 0)) : NULL;
    if (!mask) return false;
    pointers->origin = descriptor->origin;
    for (size_t axis = block.rank, filled = 1; !doubts && axis-- > 0;) {
        const Sheet *rows = by_rows && axis == 0 ? offsets[0] : NULL;
        size_t count = rows ? rows->lanes : tly_extent(block, axis);
        add_axis(pointers, mask, filled, count, rows, bound_at(offsets[axis], 0).least,
                 bound_at(descriptor, FIELD_EXTENTS + axis).least,
                 bits_at(descriptor, FIELD_STRIDES + axis) * tly_elem_size(block.elem));
        filled *= count;
    }
    if (!tly_bounds_transfer(evaluator, step, pointers, mask, &values)) return false;
    bool rounds = block.elem == TLY_F32 && bound_at(descriptor, FIELD_ROUNDS).least;
    return !op->result_count || give(evaluator, step, rounds ? rounded_to_tf32(evaluator, values) : values);
}
