#include "compiler/ir/lane.h"

#define CASE(label, value) \
    case label: return value;

TlyLaneOp tly_lane_op(const TlyOp *op) {
    TlyType result = op->results[0]->type;
    return (TlyLaneOp){
        .code = op->code,
        .from = op->operand_count ? op->operands[op->operand_count - 1]->type.elem : result.elem,
        .to = result.elem,
        .predicate = op->attrs.predicate,
        .rounding = op->attrs.rounding,
        .propagate_nan = op->attrs.propagate_nan,
        .pointee_size = op->code == TLY_OP_ADDPTR ? tly_elem_size(tly_pointee(result).elem) : 0,
    };
}

bool tly_lane_is_builtin(TlyOpCode code) {
    switch (code) {
#define MATH_OP(id, ...) case TLY_OP_##id:
#include "compiler/ir/ops.def"
    case TLY_OP_EXTERN: return false;
    default: return tly_ops[code].traits & TLY_LANEWISE;
    }
}

static uint64_t eval_int(const TlyLaneOp *op, uint64_t a, uint64_t b) {
    const unsigned BITS = tly_elem_bits(op->from);
    int64_t sa = tly_sign_extend(a, BITS), sb = tly_sign_extend(b, BITS);
    /* The expressions mix signed and unsigned on purpose: only the low bits are kept. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"
    switch (op->code) {
#define INT_OP(id, text, form, traits, lane, ...) CASE(TLY_OP_##id, tly_low_bits((uint64_t)(lane), BITS))
#include "compiler/ir/ops.def"
    default: break;
    }
#pragma GCC diagnostic pop
    switch (op->predicate) {
#define INT_PREDICATE(id, text, lane) CASE(TLY_CMP_##id, lane)
#include "compiler/ir/predicates.def"
    default: return 0;
    }
}

static bool compare_floats(TlyPredicate predicate, double a, double b) {
    switch (predicate) {
#define FLOAT_PREDICATE(id, text, lane) CASE(TLY_CMP_##id, lane)
#include "compiler/ir/predicates.def"
    default: return false;
    }
}

#define FLOAT_CASE(id, text, form, traits, accuracy, lane, meaning) CASE(TLY_OP_##id, lane)

static float eval_float(TlyOpCode code, float a, float b, float c) {
    switch (code) {
#define FLOAT_OP FLOAT_CASE
#include "compiler/ir/ops.def"
    default: return 0;
    }
}

static double eval_double(TlyOpCode code, double a, double b, double c) {
    switch (code) {
#define FLOAT_OP FLOAT_CASE
#include "compiler/ir/ops.def"
    default: return 0;
    }
}

/* a + b rounded to odd, which a second rounding to a narrower format cannot get wrong. */
static double sum_to_odd(double a, double b) {
    double sum = a + b, b_part = sum - a, lost = (a - (sum - b_part)) + (b - b_part);
    uint64_t bits = tly_to_bits(sum);
    if (!isfinite(sum) || lost == 0 || bits & 1) return sum;
    return tly_from_bits((lost > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

static uint64_t eval_real(TlyOpCode code, TlyElem elem, uint64_t a, uint64_t b, uint64_t c) {
    if (elem == TLY_F32)
        return tly_canonicalf(eval_float(code, tly_from_bitsf(a), tly_from_bitsf(b), tly_from_bitsf(c)));
    double x = tly_float_decode(elem, a), y = tly_float_decode(elem, b), z = tly_float_decode(elem, c);
    double result = elem == TLY_F64      ? eval_double(code, x, y, z)
                    : code == TLY_OP_FMA ? sum_to_odd(x * y, z)
                                         : eval_float(code, (float)x, (float)y, (float)z);
    return tly_float_encode(elem, result, TLY_ROUND_NEAREST_EVEN);
}

static uint64_t int_to_float(TlyElem to, uint64_t magnitude, bool negative) {
    /* The halves are exact as doubles. */
    double high = (double)(magnitude & ~0xffffffffULL), low = (double)(magnitude & 0xffffffffULL);
    double value = to == TLY_F64 ? high + low : sum_to_odd(high, low);
    return tly_float_encode(to, negative ? -value : value, TLY_ROUND_NEAREST_EVEN);
}

static uint64_t float_to_int(double value, unsigned bits, bool is_signed) {
    uint64_t highest = tly_low_bits(~0ULL, bits) >> is_signed;
    double limit = (double)(1ULL << (bits - 1)) * (is_signed ? 1 : 2);
    if (isnan(value)) return 0;
    if (value >= limit) return highest;
    if (!is_signed) return value > 0 ? (uint64_t)value : 0;
    return value <= -limit ? highest + 1 : tly_low_bits((uint64_t)(int64_t)value, bits);
}

static uint64_t eval_cast(const TlyLaneOp *op, uint64_t a) {
    int64_t sa = tly_sign_extend(a, tly_elem_bits(op->from));
    unsigned bits = tly_elem_bits(op->to);
    switch (op->code) {
    case TLY_OP_EXTSI: return tly_low_bits((uint64_t)sa, bits);
    case TLY_OP_EXTF:
    case TLY_OP_TRUNCF:
    case TLY_OP_FP_TO_FP: return tly_float_encode(op->to, tly_float_decode(op->from, a), op->rounding);
    case TLY_OP_SITOFP: return int_to_float(op->to, sa < 0 ? 0 - (uint64_t)sa : (uint64_t)sa, sa < 0);
    case TLY_OP_UITOFP: return int_to_float(op->to, a, false);
    case TLY_OP_FPTOSI:
    case TLY_OP_FPTOUI: return float_to_int(tly_float_decode(op->from, a), bits, op->code == TLY_OP_FPTOSI);
    default: return tly_low_bits(a, bits);
    }
}

uint64_t tly_lane_eval(const TlyLaneOp *op, uint64_t a, uint64_t b, uint64_t c) {
    switch (tly_ops[op->code].form) {
    case TLY_FORM_INT_UNARY:
    case TLY_FORM_INT_BINARY: return eval_int(op, a, b);
    case TLY_FORM_COMPARE:
        if (op->code == TLY_OP_CMPI) return eval_int(op, a, b);
        return compare_floats(op->predicate, tly_float_decode(op->from, a), tly_float_decode(op->from, b));
    case TLY_FORM_SELECT: return a ? b : c;
    case TLY_FORM_CAST: return eval_cast(op, a);
    case TLY_FORM_ADDPTR: return a + (uint64_t)tly_sign_extend(b, tly_elem_bits(op->from)) * op->pointee_size;
    case TLY_FORM_CLAMP:
        a = eval_real(op->propagate_nan ? TLY_OP_MAXIMUMF : TLY_OP_MAXNUMF, op->to, a, b, 0);
        return eval_real(op->propagate_nan ? TLY_OP_MINIMUMF : TLY_OP_MINNUMF, op->to, a, c, 0);
    default:
        if (op->code == TLY_OP_ABSF) return tly_low_bits(a, tly_elem_bits(op->to) - 1);
        return eval_real(op->code, op->to, a, b, c);
    }
}
