/* Matrix products, plain and microscaled. */
#include <inttypes.h>

#include "compiler/frontend/rules/rules.h"

/* The shape of a @ b. Leading axes are batches. */
static TlyType product_shape(TlyRules *rules, TlyType a, TlyType b) {
    unsigned rank = a.rank;
    bool fits = rank >= 2 && b.rank == rank && a.log2_shape[rank - 1] == b.log2_shape[rank - 2];
    for (unsigned axis = 0; fits && axis + 2 < rank; axis++) fits = a.log2_shape[axis] == b.log2_shape[axis];
    if (!fits) {
        tly_refuse(rules, "cannot multiply matrices of shapes %s and %s\nThey must be [..., M, K] and [..., K, N].",
                   tly_shape_text(a).text, tly_shape_text(b).text);
        return (TlyType){0};
    }
    a.log2_shape[rank - 1] = b.log2_shape[rank - 1];
    tly_check_lanes(rules, a);
    return a;
}

static TlyTerm accumulator(TlyRules *rules, TlyTerm acc, TlyLangType type) {
    if (!tly_is_present(acc)) return tly_constant(rules, tly_int_literal(0), type);
    if (tly_type_equal(acc.type.ir, type.ir)) return acc;
    return tly_refuse(rules, "the accumulator is %s, but the product is %s", tly_lang_text(acc.type).text,
                      tly_lang_text(type).text);
}

/* The IR has one batch axis at most. */
static TlyTerm merge_batches(TlyRules *rules, TlyTerm x) {
    TlyType shape = x.type.ir;
    while (shape.rank > 3) {
        shape.log2_shape[1] += shape.log2_shape[0];
        shape = tly_remove_axis(shape, 0);
    }
    return tly_reshape(rules, x, shape, false);
}

static TlyPrecision choose_precision(TlyRules *rules, const char *name) {
    const char *names[] = {[TLY_IEEE] = "ieee",
                           [TLY_TF32] = "tf32",
                           [TLY_TF32X3] = "tf32x3",
                           [TLY_BF16X3] = "bf16x3",
                           [TLY_BF16X6] = "bf16x6"};
    for (unsigned i = 0; i < TLY_COUNT(names); i++)
        if (!(rules->target.precisions >> i & 1)) names[i] = NULL;
    return name ? TLY_CHOOSE(rules, "input_precision", name, names) : rules->target.default_precision;
}

static void check_operand_types(TlyRules *rules, TlyTerm a, TlyTerm b) {
    if (tly_elem_is_fp8(a.type.ir.elem) && tly_elem_is_fp8(b.type.ir.elem)) return;
    if (!tly_lang_same_element(a.type, b.type))
        tly_refuse(rules, "both operands of dot must have the same dtype, not %s and %s\nCast one of them with .to().",
                   tly_lang_text(a.type).text, tly_lang_text(b.type).text);
    if (!tly_is_float(a) && (a.type.ir.elem != TLY_I8 || a.type.is_unsigned))
        tly_refuse(rules, "dot takes floats or int8, not %s\nCast the operands with .to().",
                   tly_lang_text(a.type).text);
}

/* True if no matrix unit of the target takes this fp8 type. */
static bool needs_fp16(TlyRules *rules, TlyLangType type) {
    bool warns = rules->target.emulated_dot_elems >> type.ir.elem & 1;
    if (warns && type.ir.elem == TLY_F8E4B15)
        tly_warn(rules, "the use of fp8e4b15 is deprecated on Hopper and later architectures: dot widens it to fp16");
    else if (warns)
        tly_warn(rules, "%s is AMD gfx942 specific and not supported on %s: dot widens it to fp16", tly_lang_name(type),
                 rules->target.name);
    return warns || type.ir.elem == TLY_F8E4B15;
}

static TlyElem result_elem(TlyRules *rules, TlyElem operand, TlyTerm acc, const TlyLangType *out_dtype) {
    if (operand == TLY_I8) return TLY_I32;
    TlyLangType wanted = out_dtype ? *out_dtype : tly_is_present(acc) ? acc.type : tly_lang_scalar(TLY_F32);
    bool is_fixed = operand == TLY_BF16 || operand == TLY_F32 || operand == TLY_F64;
    if (wanted.ir.elem == TLY_BF16 || (!is_fixed && wanted.ir.elem != TLY_F16 && wanted.ir.elem != TLY_F32))
        tly_refuse(rules, "dot cannot accumulate in %s\nUse float32 or float16 as out_dtype, and cast the result.",
                   tly_lang_name(wanted));
    return operand == TLY_F64 ? TLY_F64 : !is_fixed && wanted.ir.elem == TLY_F16 ? TLY_F16 : TLY_F32;
}

TlyTerm tly_dot(TlyRules *rules, TlyTerm a, TlyTerm b, TlyTerm acc, TlyDotOptions options) {
    TlyType shape = product_shape(rules, a.type.ir, b.type.ir);
    check_operand_types(rules, a, b);
    if (needs_fp16(rules, a.type) || needs_fp16(rules, b.type)) {
        a = tly_cast(rules, a, tly_lang_scalar(TLY_F16));
        b = tly_cast(rules, b, tly_lang_scalar(TLY_F16));
    }
    TlyPrecision precision = choose_precision(rules, options.precision);
    if (tly_rules_failed(rules)) return (TlyTerm){0};

    TlyElem elem = a.type.ir.elem;
    uint32_t k = tly_extent(a.type.ir, shape.rank - 1U);
    uint32_t min_k = tly_elem_bits(elem) == 8 ? rules->target.min_dot_k_8bit : rules->target.min_dot_k;
    if (k < min_k)
        return tly_refuse(rules,
                          "Input shapes should have M >= 1, N >= 1 and K >= %u\n"
                          "K is %u. Pad it with zeros, or use tl.sum of a product.",
                          min_k, k);
    TlyAttrs attrs = {.precision = elem == TLY_F32 ? precision : TLY_IEEE};
    if (tly_elem_is_fp8(elem)) {
        if (options.max_imprecise_acc > k)
            return tly_refuse(rules, "max_num_imprecise_acc (%" PRId64 ") must be <= K (%u)", options.max_imprecise_acc,
                              k);
        attrs.max_imprecise_acc = options.max_imprecise_acc < 0 ? rules->target.default_max_imprecise_acc
                                                                : (uint32_t)options.max_imprecise_acc;
    }
    TlyLangType type = tly_lang_shaped(tly_lang_scalar(result_elem(rules, elem, acc, options.out_dtype)), shape);
    acc = merge_batches(rules, accumulator(rules, acc, type));
    a = merge_batches(rules, a);
    b = merge_batches(rules, b);
    TlyTerm product = tly_emit(rules, TLY_OP_DOT, tly_lang_shaped(type, acc.type.ir), &attrs,
                               TLY_OPERANDS(a.value, b.value, acc.value));
    return tly_reshape(rules, product, shape, false);
}

/* Gives the data its format's type, and *shape the extents that it has when unpacked. */
static TlyScaledFormat unpack(TlyRules *rules, TlyScaledOperand *operand, bool is_left, TlyType *shape) {
    static const char *const names[] = {[TLY_MX_E4M3] = "e4m3",
                                        [TLY_MX_E5M2] = "e5m2",
                                        [TLY_MX_E2M1] = "e2m1",
                                        [TLY_MX_BF16] = "bf16",
                                        [TLY_MX_FP16] = "fp16"};
    static const TlyElem elems[] = {[TLY_MX_E4M3] = TLY_F8E4NV,
                                    [TLY_MX_E5M2] = TLY_F8E5,
                                    [TLY_MX_E2M1] = TLY_I8,
                                    [TLY_MX_BF16] = TLY_BF16,
                                    [TLY_MX_FP16] = TLY_F16};
    TlyScaledFormat format = TLY_CHOOSE(rules, "a dot_scaled format", operand->format, names);
    TlyLangType type = operand->data.type;
    *shape = type.ir;
    bool holds_bits = tly_is_int(operand->data) && tly_elem_bits(type.ir.elem) == tly_elem_bits(elems[format]);
    if (type.ir.elem != elems[format] && !holds_bits)
        tly_refuse(rules, "%s cannot hold %s data", tly_lang_text(type).text, names[format]);
    if (type.ir.rank != 2 && type.ir.rank != 3)
        tly_refuse(rules, "dot_scaled takes 2D or 3D tensors, not %s", tly_lang_text(type).text);
    if (!operand->packs_along_k && format != TLY_MX_E2M1)
        tly_refuse(rules, "only e2m1 data can be packed along an axis other than K");
    if (tly_rules_failed(rules)) return format;
    if (format == TLY_MX_E2M1) shape->log2_shape[shape->rank - (is_left == operand->packs_along_k ? 1 : 2)]++;
    operand->data = tly_bitcast(rules, operand->data, tly_lang_scalar(elems[format]));
    return format;
}

static void check_scale(TlyRules *rules, const char *name, TlyTerm scale, TlyType product, unsigned axis, uint32_t k) {
    if (!tly_is_present(scale)) return;
    TlyType type = scale.type.ir;
    if (type.elem != TLY_I8 && type.elem != TLY_F8E4NV)
        tly_refuse(rules, "%s must hold e8m0 exponents in bytes, or fp8e4nv, not %s", name,
                   tly_lang_text(scale.type).text);
    uint32_t rows = tly_extent(product, axis), groups = k / (type.elem == TLY_F8E4NV ? 16 : 32);
    unsigned last = product.rank - 1U;
    if (type.rank != product.rank || (last == 2 && type.log2_shape[0] != product.log2_shape[0]))
        tly_refuse(rules, "%s has shape %s, which lacks the rank or the batches of its operand", name,
                   tly_shape_text(type).text);
    else if (tly_extent(type, last - 1) != rows || tly_extent(type, last) != groups)
        tly_refuse(rules, "%s must be a tensor of shape [%u, %u]. Got ['%u', '%u']", name, rows, groups,
                   tly_extent(type, last - 1), tly_extent(type, last));
}

TlyTerm tly_dot_scaled(TlyRules *rules, TlyScaledOperand a, TlyScaledOperand b, TlyTerm acc, bool fast_math) {
    TlyType left, right;
    TlyAttrs attrs = {
        .scaled = {.a_packs_outer = !a.packs_along_k, .b_packs_outer = !b.packs_along_k, .fast_math = fast_math}};
    attrs.scaled.a_format = unpack(rules, &a, true, &left);
    attrs.scaled.b_format = unpack(rules, &b, false, &right);
    TlyType shape = product_shape(rules, left, right);
    if (tly_rules_failed(rules)) return (TlyTerm){0};
    uint32_t k = tly_extent(left, left.rank - 1U);
    check_scale(rules, "lhs_scale", a.scale, shape, shape.rank - 2U, k);
    check_scale(rules, "rhs_scale", b.scale, shape, shape.rank - 1U, k);
    TlyLangType type = tly_lang_shaped(tly_lang_scalar(TLY_F32), shape);
    acc = accumulator(rules, acc, type);
    return tly_emit(rules, TLY_OP_DOT_SCALED, type, &attrs,
                    TLY_OPERANDS(a.data.value, b.data.value, acc.value, a.scale.value, b.scale.value));
}
