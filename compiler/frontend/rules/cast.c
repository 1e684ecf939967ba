/* Conversions between element types, by value and by bits. */
#include "compiler/frontend/rules/rules.h"

static TlyTerm convert(TlyRules *rules, TlyOpCode code, TlyTerm x, TlyLangType to) {
    return tly_emit(rules, code, to, NULL, TLY_OPERANDS(x.value));
}

static TlyTerm cast_float(TlyRules *rules, TlyTerm x, TlyLangType to, TlyRounding rounding) {
    TlyElem source = x.type.ir.elem, result = to.ir.elem;
    if (tly_elem_is_fp8(source) || tly_elem_is_fp8(result) || rounding != TLY_ROUND_NEAREST_EVEN)
        return tly_emit(rules, TLY_OP_FP_TO_FP, to, &(TlyAttrs){.rounding = rounding}, TLY_OPERANDS(x.value));
    if (tly_elem_bits(source) == tly_elem_bits(result))
        return convert(rules, TLY_OP_TRUNCF, tly_cast(rules, x, tly_lang_scalar(TLY_F32)), to);
    return convert(rules, tly_elem_bits(source) < tly_elem_bits(result) ? TLY_OP_EXTF : TLY_OP_TRUNCF, x, to);
}

static TlyTerm cast_pointer(TlyRules *rules, TlyTerm x, TlyLangType to) {
    TlyLangType address = tly_lang_scalar(TLY_I64);
    if (tly_is_pointer(x) && to.ir.elem == TLY_PTR) return convert(rules, TLY_OP_BITCAST, x, to);
    if (tly_is_int(x)) return convert(rules, TLY_OP_INT_TO_PTR, tly_cast(rules, x, address), to);
    if (to.ir.elem == TLY_I64) return convert(rules, TLY_OP_PTR_TO_INT, x, to);
    if (to.ir.elem == TLY_I1) return tly_cast(rules, tly_cast(rules, x, address), to);
    return tly_refuse(rules,
                      "cannot cast %s to %s\nPointers convert only to and from 64-bit integers and other pointers.",
                      tly_lang_text(x.type).text, tly_lang_text(to).text);
}

static TlyTerm cast(TlyRules *rules, TlyTerm x, TlyLangType to, TlyRounding rounding) {
    x = tly_materialize(rules, x);
    if (!tly_check_supported(rules, to)) return (TlyTerm){0};
    to = tly_lang_shaped(to, x.type.ir);
    TlyElem source = x.type.ir.elem, result = to.ir.elem;
    if (tly_type_equal(x.type.ir, to.ir)) return (TlyTerm){.type = to, .value = x.value};
    if (source == TLY_PTR || result == TLY_PTR) return cast_pointer(rules, x, to);
    if (result == TLY_I1) return tly_binary(rules, TLY_NOT_EQUAL, x, tly_constant(rules, tly_int_literal(0), x.type));
    if (tly_is_float(x) && tly_elem_is_float(result)) return cast_float(rules, x, to, rounding);
    if (tly_elem_is_fp8(result) || (tly_is_float(x) && tly_elem_bits(source) < 32))
        return tly_cast(rules, tly_cast(rules, x, tly_lang_scalar(TLY_F32)), to);
    if (tly_is_float(x)) return convert(rules, to.is_unsigned ? TLY_OP_FPTOUI : TLY_OP_FPTOSI, x, to);
    if (tly_elem_is_float(result)) return convert(rules, x.type.is_unsigned ? TLY_OP_UITOFP : TLY_OP_SITOFP, x, to);
    if (tly_elem_bits(result) < tly_elem_bits(source)) return convert(rules, TLY_OP_TRUNCI, x, to);
    return convert(rules, x.type.is_unsigned ? TLY_OP_EXTUI : TLY_OP_EXTSI, x, to);
}

TlyTerm tly_cast(TlyRules *rules, TlyTerm x, TlyLangType to) { return cast(rules, x, to, TLY_ROUND_NEAREST_EVEN); }

TlyTerm tly_cast_rounding(TlyRules *rules, TlyTerm x, TlyLangType to, const char *rounding) {
    static const char *const modes[] = {[TLY_ROUND_NEAREST_EVEN] = "rtne", [TLY_ROUND_TOWARD_ZERO] = "rtz"};
    if (!rounding || tly_lang_same_element(x.type, to)) return tly_cast(rules, x, to);
    TlyRounding mode = TLY_CHOOSE(rules, "fp_downcast_rounding", rounding, modes);
    if (!tly_is_float(x) || !tly_elem_is_float(to.ir.elem) ||
        tly_elem_bits(to.ir.elem) >= tly_elem_bits(x.type.ir.elem))
        return tly_refuse(rules,
                          "fp_downcast_rounding applies only when a float narrows, not from %s to %s\nLeave it out.",
                          tly_lang_name(x.type), tly_lang_name(to));
    return cast(rules, x, to, mode);
}

TlyTerm tly_bitcast(TlyRules *rules, TlyTerm x, TlyLangType to) {
    x = tly_materialize(rules, x);
    TlyElem source = x.type.ir.elem, result = to.ir.elem;
    if (source == result || source == TLY_PTR || result == TLY_PTR) return tly_cast(rules, x, to);
    if (tly_elem_bits(source) != tly_elem_bits(result))
        return tly_refuse(rules, "cannot bitcast %s (%u bits) to %s (%u bits)\nA bitcast needs types of one width.",
                          tly_lang_name(x.type), tly_elem_bits(source), tly_lang_name(to), tly_elem_bits(result));
    tly_check_supported(rules, to);
    return convert(rules, TLY_OP_BITCAST, x, tly_lang_shaped(to, x.type.ir));
}
