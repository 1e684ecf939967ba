/* Sends each lanewise op to its lowering, two lanes at a time where a GPU has packed instructions. */
#include "compiler/gpu/lanes/lanes.h"

#include <string.h>

enum { MAX_OPERANDS = 3, NEARBY_OPS = 16 };

static unsigned operand_count(TlyForm form) {
    switch (form) {
    case TLY_FORM_INT_UNARY:
    case TLY_FORM_FLOAT_UNARY:
    case TLY_FORM_CAST: return 1;
    case TLY_FORM_FLOAT_TERNARY:
    case TLY_FORM_CLAMP:
    case TLY_FORM_SELECT: return 3;
    default: return 2;
    }
}

static TlyReg lower_one(const TlyThread *thread, const TlyLaneOp *op, const TlyReg *args) {
    TlyEmitter *emitter = thread->emitter;
    switch (tly_ops[op->code].form) {
    case TLY_FORM_INT_UNARY:
    case TLY_FORM_INT_BINARY: return tly_lower_integer(emitter, op->code, args[0], args[1]);
    case TLY_FORM_COMPARE:
        return tly_emit_compare(emitter, op->predicate, tly_widen_fp8(thread, op->from, args[0]),
                                tly_widen_fp8(thread, op->from, args[1]));
    case TLY_FORM_SELECT: return tly_emit_select(emitter, args[0], args[1], args[2]);
    case TLY_FORM_ADDPTR: return tly_emit_offset(emitter, args[0], args[1], op->pointee_size);
    default: return tly_lower_float(thread, op, args);
    }
}

static bool packs(const TlyLaneOp *op, const TlyReg *first_operand) {
    if (op->to != TLY_F16 && op->to != TLY_BF16) return false;
    return op->code == TLY_OP_SELECT ? first_operand[0] == first_operand[1] : tly_float_op_packs(op->code);
}

void tly_lower_lane_op(const TlyThread *thread, const TlyLaneOp *op, TlyReg *results, const TlyReg *const *operands,
                       unsigned count) {
    TlyEmitter *emitter = thread->emitter;
    TlyForm form = tly_ops[op->code].form;
    for (unsigned i = 0, width; i < count && !tly_emit_error(emitter)->kind; i += width) {
        width = i + 1 < count && (form == TLY_FORM_CAST || packs(op, operands[0] + i)) ? 2 : 1;
        if (form == TLY_FORM_CAST) {
            memmove(results + i, operands[0] + i, width * sizeof *results);
            tly_lower_cast(thread, op, results + i, width);
            continue;
        }
        TlyReg args[MAX_OPERANDS] = {0};
        for (unsigned o = 0; o < operand_count(form); o++)
            args[o] = tly_emit_vector(emitter, operands[o] + i, form == TLY_FORM_SELECT && o == 0 ? 1 : width);
        TlyReg value = lower_one(thread, op, args);
        for (unsigned lane = 0; lane < width; lane++) results[i + lane] = tly_emit_lane(emitter, value, lane);
    }
}

static bool is_symbol(const char *text) {
    static const char characters[] = ".$0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    bool is_intrinsic = strncmp(text, "llvm.", strlen("llvm.")) == 0;
    return *text && !text[strspn(text, characters + !is_intrinsic)];
}

static void lower_extern(const TlyThread *thread, const TlyOp *op, TlyReg *results, const TlyReg *const *operands,
                         unsigned count) {
    TlyEmitter *emitter = thread->emitter;
    if (!is_symbol(op->attrs.text))
        tly_fail(tly_emit_error(emitter), TLY_ERROR_PROGRAM, op->loc, "'%.200s' cannot name an external function",
                 op->attrs.text);
    TlyReg *args = tly_emit_alloc(emitter, op->operand_count, sizeof *args);
    TlyRegType type = tly_reg_type_for(op->results[0]->type.elem);
    for (unsigned i = 0; i < count; i++) {
        for (uint32_t o = 0; args && o < op->operand_count; o++) args[o] = operands[o][i];
        results[i] = args && thread->target->call_extern ? thread->target->call_extern(thread, op, args) : NULL;
        if (results[i]) continue;
        results[i] = (op->attrs.pure ? tly_emit_pure_call : tly_emit_call)(emitter, op->attrs.text, type, args,
                                                                           op->operand_count);
    }
}

static bool is_high_half(const TlyOp *op, const TlyOp *product) {
    return op && op->code == TLY_OP_MULHIUI && op->operands[0] == product->operands[0] &&
           op->operands[1] == product->operands[1];
}

static bool has_high_half_nearby(const TlyOp *product) {
    const TlyOp *before = product, *after = product;
    for (unsigned distance = 0; distance < NEARBY_OPS; distance++) {
        before = before ? before->previous : NULL;
        after = after ? after->next : NULL;
        if (is_high_half(before, product) || is_high_half(after, product)) return true;
    }
    return false;
}

void tly_lower_lanes(const TlyThread *thread, const TlyOp *op, TlyReg *const *results, const TlyReg *const *operands,
                     unsigned count) {
    if (tly_emit_error(thread->emitter)->kind) return;
    if (op->code == TLY_OP_INLINE_ASM) {
        tly_lower_inline_asm(thread, op, results, operands, count);
    } else if (op->code == TLY_OP_EXTERN) {
        lower_extern(thread, op, results[0], operands, count);
    } else {
        /* The emitter takes a product from the wide one that its high half came from, if that is made first. */
        if (op->code == TLY_OP_MULI && has_high_half_nearby(op))
            for (unsigned i = 0; i < count; i++)
                tly_lower_integer(thread->emitter, TLY_OP_MULHIUI, operands[0][i], operands[1][i]);
        TlyLaneOp lane_op = tly_lane_op(op);
        tly_lower_lane_op(thread, &lane_op, results[0], operands, count);
    }
}
