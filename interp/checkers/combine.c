/* A small evaluator over the op table's lane arithmetic. */
#include "interp/checkers/combine.h"

static double (*const math_functions[TLY_OP_COUNT])(double) = {
#define MATH_OP(id, text, function, ...) [TLY_OP_##id] = function,
#include "compiler/ir/ops.def"
};

static bool is_inside(const TlyValue *value, const TlyOp *owner) {
    for (const TlyBlock *block = value->op ? value->op->parent : value->block; block->parent;
         block = block->parent->parent)
        if (block->parent == owner) return true;
    return false;
}

static bool is_ignored(const TlyOp *op) {
    return op->code == TLY_OP_BIND || op->code == TLY_OP_MARK || op->code == TLY_OP_ASSERT;
}

static bool prepare(Moment *moment, Combiner *combiner, const TlyBlock *block) {
    for (const TlyOp *op = block->first; op; op = op->next) {
        if (is_ignored(op)) continue;
        if (!tly_lane_is_builtin(op->code) && !math_functions[op->code] && op->code != TLY_OP_CONSTANT &&
            op->code != TLY_OP_POISON && op->code != TLY_OP_IF && op->code != TLY_OP_YIELD)
            return false;
        for (uint32_t i = 0; i < op->result_count; i++)
            if (op->results[i]->type.rank) return false;
        for (uint32_t i = 0; i < op->operand_count; i++) {
            const TlyValue *value = op->operands[i];
            if (is_inside(value, moment->op)) continue;
            if (value->type.rank) return false;
            combiner->values[value->id] =
                (Lane){read_lane(tly_program_lanes(moment->program, value), 0, tly_elem_size(value->type.elem)),
                       taint_at(tly_shadow(moment->program, value), 0)};
        }
        for (uint32_t i = 0; i < op->region_count; i++)
            if (!prepare(moment, combiner, op->regions[i])) return false;
        combiner->selects |= op->code == TLY_OP_SELECT || op->code == TLY_OP_IF;
    }
    return true;
}

Combiner *tly_combiner(Moment *moment) {
    TlySanitizer *sanitizer = moment->sanitizer;
    if (!sanitizer->combiner && !(sanitizer->combiner = tly_check_allocate(sanitizer, 1, sizeof(Combiner))))
        return NULL;
    Combiner *combiner = sanitizer->combiner;
    Lane *values = combiner->values;
    if (!values && !(values = tly_check_allocate(sanitizer, sanitizer->func->value_count, sizeof *values))) return NULL;
    *combiner = (Combiner){values, moment->op->regions[0]};
    return prepare(moment, combiner, combiner->region) ? combiner : NULL;
}

static bool may_round(const TlyOp *op) {
    TlyForm form = tly_ops[op->code].form;
    return tly_elem_is_float(op->results[0]->type.elem) && form != TLY_FORM_SELECT && op->code != TLY_OP_BITCAST &&
           (tly_ops[op->code].accuracy != TLY_EXACT || form == TLY_FORM_CAST || !tly_op_has(op, TLY_COMMUTES));
}

static void run_lanewise(Combiner *combiner, const TlyOp *op) {
    uint64_t bits[3] = {0};
    Taint taints[3] = {0};
    for (uint32_t i = 0; i < op->operand_count; i++) {
        bits[i] = combiner->values[op->operands[i]->id].bits;
        taints[i] = combiner->values[op->operands[i]->id].taint;
    }
    TlyLaneOp lane_op = tly_lane_op(op);
    TlyElem elem = lane_op.to;
    uint64_t result =
        math_functions[op->code]
            ? tly_float_encode(elem, math_functions[op->code](tly_float_decode(elem, bits[0])), TLY_ROUND_NEAREST_EVEN)
            : tly_lane_eval(&lane_op, bits[0], bits[1], bits[2]);
    combiner->values[op->results[0]->id] = (Lane){result, tly_lane_taint(op, bits, taints)};
    if (!may_round(op)) return;
    int digits = elem == TLY_F64 ? 53 : tly_float_formats[elem].mantissa_bits + 1;
    combiner->least_digits = combiner->least_digits ? TLY_MIN(combiner->least_digits, digits) : digits;
    combiner->largest = fmax(combiner->largest, fabs(tly_float_decode(elem, result)));
}

static void run_block(Combiner *combiner, const TlyBlock *block) {
    Lane *values = combiner->values;
    for (const TlyOp *op = block->first; op != block->last; op = op->next) {
        if (op->code == TLY_OP_IF) {
            Lane condition = values[op->operands[0]->id];
            const TlyBlock *taken = op->regions[!condition.bits];
            run_block(combiner, taken);
            for (uint32_t i = 0; i < op->result_count; i++) {
                Lane lane = values[taken->last->operands[i]->id];
                values[op->results[i]->id] = (Lane){lane.bits, TLY_MAX(lane.taint, condition.taint)};
            }
        } else if (tly_op_has(op, TLY_LANEWISE)) {
            run_lanewise(combiner, op);
        } else if (!is_ignored(op)) {
            values[op->results[0]->id] = (Lane){op->attrs.bits};
        }
    }
}

void tly_combine(Combiner *combiner, const Lane *in, Lane *out) {
    const TlyBlock *region = combiner->region;
    for (uint32_t i = 0; i < region->arg_count; i++) combiner->values[region->args[i]->id] = in[i];
    run_block(combiner, region);
    for (uint32_t i = 0; i < region->last->operand_count; i++) out[i] = combiner->values[region->last->operands[i]->id];
}
