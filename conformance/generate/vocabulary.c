/* The tables of vocabulary.h. They keep to what Triton 3.6 accepts, so that it can be a subject too. */
#include "conformance/generate/vocabulary.h"

#define NAN_WINS ", propagate_nan=tl.PropagateNan.ALL)"

const Spelling tly_spellings[TLY_OP_COUNT] = {
    [TLY_OP_ADDI] = {"$0 + $1", BITS},
    [TLY_OP_SUBI] = {"$0 - $1", BITS},
    [TLY_OP_MULI] = {"$0 * $1", BITS},
    [TLY_OP_DIVSI] = {"$0 // $1", SIGNED, .domain = DIVISOR},
    [TLY_OP_DIVUI] = {"$0 // $1", UNSIGNED, .domain = DIVISOR},
    [TLY_OP_REMSI] = {"$0 % $1", SIGNED, .domain = DIVISOR},
    [TLY_OP_REMUI] = {"$0 % $1", UNSIGNED, .domain = DIVISOR},
    [TLY_OP_ANDI] = {"$0 & $1", BITS},
    [TLY_OP_ORI] = {"$0 | $1", BITS},
    [TLY_OP_XORI] = {"$0 ^ $1", BITS},
    [TLY_OP_SHLI] = {"$0 << $1", INTEGERS, .domain = SHIFT_COUNT},
    [TLY_OP_SHRSI] = {"$0 >> $1", SIGNED, .domain = SHIFT_COUNT},
    [TLY_OP_SHRUI] = {"$0 >> $1", UNSIGNED, .domain = SHIFT_COUNT},
    [TLY_OP_MINSI] = {"tl.minimum($0, $1)", SIGNED},
    [TLY_OP_MINUI] = {"tl.minimum($0, $1)", BITS & ~SIGNED},
    [TLY_OP_MAXSI] = {"tl.maximum($0, $1)", SIGNED},
    [TLY_OP_MAXUI] = {"tl.maximum($0, $1)", BITS & ~SIGNED},
    [TLY_OP_MULHIUI] = {"tl.umulhi($0, $1)", WIDE_INTEGERS},
    [TLY_OP_ABSI] = {"tl.abs($0)", SIGNED},
    [TLY_OP_ADDF] = {"$0 + $1", FLOATS},
    [TLY_OP_SUBF] = {"$0 - $1", FLOATS},
    [TLY_OP_MULF] = {"$0 * $1", FLOATS},
    [TLY_OP_DIVF] = {"$0 / $1", FLOATS, HALVES, DIVISOR},
    [TLY_OP_DIVF_RN] = {"tl.div_rn($0, $1)", ONLY(FP32), .domain = DIVISOR},
    [TLY_OP_REMF] = {"$0 % $1", FLOATS, HALVES, DIVISOR, .jumps = true},
    [TLY_OP_MINNUMF] = {"tl.minimum($0, $1)", FLOATS, ONLY(BF16)},
    [TLY_OP_MAXNUMF] = {"tl.maximum($0, $1)", FLOATS, ONLY(BF16)},
    [TLY_OP_MINIMUMF] = {"tl.minimum($0, $1" NAN_WINS, FLOATS, ONLY(BF16)},
    [TLY_OP_MAXIMUMF] = {"tl.maximum($0, $1" NAN_WINS, FLOATS, ONLY(BF16)},
    [TLY_OP_FLOOR] = {"tl.floor($0)", WIDE_FLOATS, .jumps = true},
    [TLY_OP_CEIL] = {"tl.ceil($0)", WIDE_FLOATS, .jumps = true},
    [TLY_OP_SQRT] = {"tl.sqrt($0)", WIDE_FLOATS, .domain = POSITIVE},
    [TLY_OP_SQRT_RN] = {"tl.sqrt_rn($0)", ONLY(FP32), .domain = POSITIVE},
    [TLY_OP_RSQRT] = {"tl.rsqrt($0)", WIDE_FLOATS, .domain = POSITIVE},
    [TLY_OP_FMA] = {"tl.fma($0, $1, $2)", FLOATS},
    [TLY_OP_EXP] = {"tl.exp($0)", WIDE_FLOATS, .domain = EXPONENT},
    [TLY_OP_EXP2] = {"tl.exp2($0)", WIDE_FLOATS, .domain = EXPONENT},
    [TLY_OP_LOG] = {"tl.log($0)", WIDE_FLOATS, .domain = POSITIVE},
    [TLY_OP_LOG2] = {"tl.log2($0)", WIDE_FLOATS, .domain = POSITIVE},
    [TLY_OP_SIN] = {"tl.sin($0)", WIDE_FLOATS},
    [TLY_OP_COS] = {"tl.cos($0)", WIDE_FLOATS},
    [TLY_OP_ERF] = {"tl.erf($0)", WIDE_FLOATS},
    [TLY_OP_ABSF] = {"tl.abs($0)", FLOATS | FP8S},
};

unsigned tly_arithmetic_arity(TlyOpCode code) {
    switch (tly_ops[code].form) {
    case TLY_FORM_INT_UNARY:
    case TLY_FORM_FLOAT_UNARY: return 1;
    case TLY_FORM_INT_BINARY:
    case TLY_FORM_FLOAT_BINARY: return 2;
    case TLY_FORM_FLOAT_TERNARY: return 3;
    default: return 0;
    }
}

const Combination tly_reductions[REDUCTION_COUNT] = {
    {"sum", "tl.sum($0, $1)", BITS | FLOATS, SUM_DTYPE, .rounds = true},
    {"max", "tl.max($0, $1)", NUMBERS, EXTREMUM_DTYPE},
    {"min", "tl.min($0, $1)", NUMBERS, EXTREMUM_DTYPE},
    {"argmax", "tl.argmax($0, $1)", SIGNED | FLOATS, INDEX_DTYPE, .jumps = true},
    {"argmin", "tl.argmin($0, $1)", UNSIGNED | ONLY(FP32), INDEX_DTYPE, .jumps = true},
    {"xor", "tl.xor_sum($0, $1)", BITS},
    {"or", "tl.reduce_or($0, $1)", ONLY(INT1) | ONLY(INT32) | ONLY(UINT64)},
    {"narrow_sum", "tl.reduce($0, $1, wrapping_sum)", INTEGERS & ~WIDE_INTEGERS},
    {"branching", "tl.reduce($0, $1, greater_by_branch)", SIGNED | ONLY(UINT32)},
    {"tuple", "summarize($0, $1)", SIGNED},
};

const Combination tly_scans[SCAN_COUNT] = {
    {"sum", "tl.cumsum($0, $1, reverse=$2)", BITS | FLOATS, RUNNING_SUM_DTYPE, .rounds = true},
    {"product", "tl.cumprod($0 | 1, $1, reverse=$2)", SIGNED},
    {"max", "tl.associative_scan($0, $1, greater_of_two, reverse=$2)", BITS | FLOATS},
    {"last_odd", "tl.associative_scan($0, $1, last_odd, reverse=$2)", SIGNED},
    {"tuple", "recurrence($0, $1, $2)", UNSIGNED},
};

DType tly_combined_dtype(const Combination *combination, DType dtype) {
    bool is_narrow = bits_of(dtype) < 32;
    switch (combination->result) {
    case SUM_DTYPE:
    case RUNNING_SUM_DTYPE:
        if (dtype == BF16 && combination->result == RUNNING_SUM_DTYPE) return FP32;
        return !is_narrow || is_float(dtype) ? dtype : among(dtype, SIGNED) ? INT32 : UINT32;
    case EXTREMUM_DTYPE: return !is_narrow ? dtype : is_float(dtype) ? FP32 : INT32;
    case INDEX_DTYPE: return INT32;
    default: return dtype;
    }
}

const AtomicKind tly_atomic_kinds[ATOMIC_KIND_COUNT] = {
    {"add", WIDE_INTEGERS | FLOATS, (WIDE_INTEGERS & ~ONLY(INT64)) | HALVES | ONLY(FP32)},
    {"and", WIDE_INTEGERS, WIDE_INTEGERS},
    {"or", WIDE_INTEGERS, WIDE_INTEGERS},
    {"xor", WIDE_INTEGERS, WIDE_INTEGERS},
    {"min", WIDE_INTEGERS | WIDE_FLOATS, WIDE_INTEGERS, .is_extremum = true},
    {"max", WIDE_INTEGERS | WIDE_FLOATS, WIDE_INTEGERS, .is_extremum = true},
    {"xchg", WIDE_INTEGERS | WIDE_FLOATS},
};

#define FP32_DOT(name, precision) name, FP32, FP32, FP32, precision, ", input_precision=\"" name "\""

const DotKind tly_dot_kinds[DOT_KIND_COUNT] = {
    {"float32", FP16, FP16, FP32, TLY_IEEE, "", .weight = 30},
    {"float16", FP16, FP16, FP16, TLY_IEEE, ", out_dtype=tl.float16", .weight = 4},
    {"float32", BF16, BF16, FP32, TLY_IEEE, "", .weight = 14},
    {FP32_DOT("tf32", TLY_TF32), .weight = 14},
    {FP32_DOT("ieee", TLY_IEEE), .is_scalar_code = true, .weight = 6},
    {FP32_DOT("tf32x3", TLY_TF32X3), .weight = 2},
    {FP32_DOT("bf16x3", TLY_BF16X3), .weight = 1},
    {FP32_DOT("bf16x6", TLY_BF16X6), .weight = 1},
    {"float64", FP64, FP64, FP64, TLY_IEEE, ", out_dtype=tl.float64", .is_scalar_code = true, .weight = 3},
    {"int32", INT8, INT8, INT32, TLY_IEEE, ", out_dtype=tl.int32", .weight = 16},
    {"float32", FP8E4NV, FP8E4NV, FP32, TLY_IEEE, "", .weight = 3},
    {"float32", FP8E5, FP8E5, FP32, TLY_IEEE, "", .weight = 3},
    {"mixed", FP8E4NV, FP8E5, FP32, TLY_IEEE, "", .weight = 1},
    {"promoted", FP8E4NV, FP8E4NV, FP32, TLY_IEEE, ", max_num_imprecise_acc=32", .weight = 1},
    {"float16", FP8E5, FP8E5, FP16, TLY_IEEE, ", out_dtype=tl.float16", .weight = 1},
    {"float32", FP8E4B8, FP8E4B8, FP32, TLY_IEEE, "", .weight = 2},
    {"mixed", FP8E5B16, FP8E4B8, FP32, TLY_IEEE, "", .weight = 2},
};

bool tly_target_has_dot(const Draft *d, const DotKind *kind) {
    unsigned elems = 1U << dtypes[kind->left].elem | 1U << dtypes[kind->right].elem;
    return !((d->target.missing_elems | d->target.emulated_dot_elems) & elems) &&
           d->target.precisions >> kind->precision & 1;
}

#define JIT(name, rest) \
    { name, "@tilery.jit\ndef " name rest }

const Helper tly_helpers[HELPER_COUNT] = {
    JIT("summarize", "(x, axis: tl.constexpr):\n"
                     "    bits, total, least = tl.reduce((x.to(tl.int8), x.to(tl.int64), x), axis, three_ways)\n"
                     "    return (bits + total + least).to(x.dtype)"),
    JIT("three_ways", "(a, b, c, x, y, z):\n    return a ^ x, b + y, tl.minimum(c, z)"),
    JIT("recurrence", "(x, axis: tl.constexpr, reverse: tl.constexpr):\n"
                      "    scale, state = tl.associative_scan((x | 1, x), axis, compose_steps, reverse=reverse)\n"
                      "    return scale ^ state"),
    JIT("compose_steps", "(a, b, x, y):\n    return a * x, b * x + y"),
    JIT("wrapping_sum", "(a, b):\n    return a + b"),
    JIT("greater_of_two", "(a, b):\n    return tl.maximum(a, b).to(a.dtype)"),
    JIT("greater_by_branch", "(a, b):\n    if a < b:\n        a = b\n    return a"),
    JIT("last_odd", "(a, b):\n    return tl.where((b & 1) != 0, b, a)"),
    JIT("choose_by_branch",
        "(a, b):\n    if a < b:\n        a = b - a\n    elif a == b:\n        a = a + a\n    return a"),
    JIT("count_down", "(a, b):\n    for _ in range((b & 3).to(tl.int32)):\n        a = a * 3 + b\n    return a"),
    JIT("pair_by_pair", "(a0, a1, b0, b1):\n    return tl.where(a0 < b0, a0, b0), tl.where(a1 < b1, a1, b1)"),
    JIT("either_of", "(first, a, b):\n    if first:\n        return a\n    return b"),
    {"not_inlined", "@tilery.jit(noinline=True)\ndef not_inlined(a, b):\n    return a * b - a"},
};
