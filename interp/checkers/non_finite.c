/* Spoils the lanes in which an op makes a NaN out of numbers, or an infinity out of finite ones. A lane keeps its
 * first taint, so the report names the op that began it. */
#include "compiler/ir/number.h"
#include "interp/checkers/checkers.h"

typedef enum { FINITE, INFINITE, NOT_A_NUMBER } Class;

static Class class_of(const void *lanes, size_t lane, TlyElem elem) {
    if (!lanes || !tly_elem_is_float(elem)) return FINITE;
    uint64_t bits = read_lane(lanes, lane, tly_elem_size(elem));
    double value = elem == TLY_F32 ? tly_from_bitsf((uint32_t)bits) : tly_float_decode(elem, bits);
    return isnan(value) ? NOT_A_NUMBER : isinf(value) ? INFINITE : FINITE;
}

static bool computes(const TlyOp *op) {
    TlyForm form = tly_ops[op->code].form;
    return (tly_op_has(op, TLY_LANEWISE) && op->code != TLY_OP_BITCAST && op->code != TLY_OP_SELECT) ||
           form == TLY_FORM_DOT || form == TLY_FORM_DOT_SCALED || form == TLY_FORM_REDUCE || form == TLY_FORM_SCAN ||
           form == TLY_FORM_MAP || form == TLY_FORM_INLINE_ASM || form == TLY_FORM_PYTHON;
}

/* Raises each of `worst` to the class of that lane of an operand, or where lanes mix, of any of its lanes. */
static void take_in(Moment *moment, const TlyValue *operand, uint8_t *worst, size_t count) {
    const void *lanes = operand ? tly_program_lanes(moment->program, operand) : NULL;
    for (size_t lane = 0; lanes && lane < tly_lanes(operand->type); lane++)
        worst[lane % count] = TLY_MAX(worst[lane % count], class_of(lanes, lane, operand->type.elem));
}

static Example example_at(Moment *moment, size_t lane, uint64_t result) {
    const TlyOp *op = moment->op;
    Example example = {.result = result};
    for (uint32_t i = 0; tly_op_is_elementwise(op) && i < TLY_MIN(op->operand_count, 2); i++) {
        const void *lanes = tly_program_lanes(moment->program, op->operands[i]);
        if (lanes) example.operands[i] = read_lane(lanes, lane, tly_elem_size(op->operands[i]->type.elem));
    }
    return example;
}

static void check_result(Moment *moment, const TlyValue *result) {
    const TlyOp *op = moment->op;
    TlyElem elem = result->type.elem;
    const void *lanes = tly_program_lanes(moment->program, result);
    size_t count = tly_lanes(result->type), lane = 0;
    while (lane < count && class_of(lanes, lane, elem) == FINITE) lane++;
    if (lane == count) return;

    size_t apart = tly_op_is_elementwise(op) ? count : 1;
    uint8_t *worst = tly_program_scratch(moment->program, apart);
    for (uint32_t i = 0; worst && i < op->operand_count; i++) take_in(moment, op->operands[i], worst, apart);
    Taint *taints = NULL, taint = CLEAN;
    for (; worst && lane < count; lane++) {
        if (class_of(lanes, lane, elem) <= worst[lane % apart]) continue;
        if (!taint)
            taint = tly_cause(moment, TLY_FOUND_NON_FINITE, NON_FINITE,
                              example_at(moment, lane, read_lane(lanes, lane, tly_elem_size(elem))));
        if (!taints && !(taints = tly_shadow_edit(moment->program, result))) return;
        if (gravity_of(taints[lane]) < NON_FINITE) taints[lane] = taint;
    }
}

void tly_check_finite(Moment *moment) {
    const TlyOp *op = moment->op;
    for (uint32_t i = 0; computes(op) && i < op->result_count; i++)
        if (tly_elem_is_float(op->results[i]->type.elem)) check_result(moment, op->results[i]);
}
