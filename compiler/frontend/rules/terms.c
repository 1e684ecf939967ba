/* The language's types and literals, and the helpers with which every rule emits ops and reports faults. */
#include <float.h>
#include <stdio.h>

#include "compiler/frontend/rules/rules.h"
#include "compiler/ir/number.h"

static const struct {
    const char *name;
    TlyElem elem;
    bool is_unsigned;
} element_types[] = {
    {"int1", TLY_I1, true},    {"int8", TLY_I8},          {"int16", TLY_I16},        {"int32", TLY_I32},
    {"int64", TLY_I64},        {"uint8", TLY_I8, true},   {"uint16", TLY_I16, true}, {"uint32", TLY_I32, true},
    {"uint64", TLY_I64, true}, {"fp8e4nv", TLY_F8E4NV},   {"fp8e5", TLY_F8E5},       {"fp8e4b8", TLY_F8E4B8},
    {"fp8e5b16", TLY_F8E5B16}, {"fp8e4b15", TLY_F8E4B15}, {"fp16", TLY_F16},         {"bf16", TLY_BF16},
    {"fp32", TLY_F32},         {"fp64", TLY_F64},
};

TlyTerm tly_refuse(TlyRules *rules, const char *format, ...) {
    va_list args;
    va_start(args, format);
    tly_vfail(rules->builder.error, TLY_ERROR_PROGRAM, rules->builder.loc, format, args);
    va_end(args);
    return (TlyTerm){0};
}

void tly_warn(TlyRules *rules, const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)vsnprintf(rules->warning, sizeof rules->warning, format, args);
    va_end(args);
}

TLY_PRINTF(2) static void append(TlyTypeText *out, const char *format, ...) {
    size_t used = strlen(out->text);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(out->text + used, sizeof out->text - used, format, args);
    va_end(args);
}

unsigned tly_choose(TlyRules *rules, const char *what, const char *word, const char *const *words, size_t count) {
    if (!word || !*word) return 0;
    for (unsigned i = 0; i < count; i++)
        if (words[i] && strcmp(word, words[i]) == 0) return i;
    TlyTypeText choices = {0};
    for (unsigned i = 0; i < count; i++)
        if (words[i]) append(&choices, "%s'%s'", choices.text[0] ? ", " : "", words[i]);
    tly_refuse(rules, "%s must be one of %s, not '%s'", what, choices.text, word);
    return 0;
}

TlyLangType tly_lang_scalar(TlyElem elem) { return (TlyLangType){tly_scalar(elem), elem == TLY_I1}; }

TlyLangType tly_lang_shaped(TlyLangType element, TlyType shape) {
    element.ir = tly_with_shape(element.ir, shape);
    return element;
}

TlyLangType tly_lang_pointee(TlyLangType pointer) {
    return (TlyLangType){tly_pointee(pointer.ir), pointer.is_unsigned};
}

bool tly_lang_same_element(TlyLangType a, TlyLangType b) {
    return tly_same_element(a.ir, b.ir) && a.is_unsigned == b.is_unsigned && a.is_const == b.is_const;
}

bool tly_lang_find(const char *name, TlyLangType *type) {
    for (size_t i = 0; i < TLY_COUNT(element_types); i++) {
        if (strcmp(name, element_types[i].name) != 0) continue;
        *type = (TlyLangType){tly_scalar(element_types[i].elem), element_types[i].is_unsigned};
        return true;
    }
    return false;
}

static TlyElem last_elem(TlyType type) { return type.elem == TLY_PTR ? type.pointee : type.elem; }

const char *tly_lang_name(TlyLangType type) {
    for (size_t i = 0; i < TLY_COUNT(element_types); i++)
        if (element_types[i].elem == last_elem(type.ir) && element_types[i].is_unsigned == type.is_unsigned)
            return element_types[i].name;
    return tly_elem_name(last_elem(type.ir));
}

TlyTypeText tly_shape_text(TlyType shape) {
    TlyTypeText out = {"["};
    for (unsigned axis = 0; axis < shape.rank; axis++) append(&out, "%s%u", axis ? ", " : "", tly_extent(shape, axis));
    append(&out, "]");
    return out;
}

TlyTypeText tly_lang_text(TlyLangType type) {
    TlyTypeText out = {0};
    if (type.is_const) append(&out, "const_");
    for (unsigned i = 0; i < type.ir.pointer_depth; i++) append(&out, "pointer<");
    append(&out, "%s", tly_lang_name(type));
    for (unsigned i = 0; i < type.ir.pointer_depth; i++) append(&out, ">");
    if (type.ir.rank) append(&out, "%s", tly_shape_text(type.ir).text);
    return out;
}

bool tly_check_supported(TlyRules *rules, TlyLangType type) {
    if (rules->target.missing_elems >> last_elem(type.ir) & 1)
        tly_refuse(rules, "type %s is not supported in this architecture (%s)", tly_lang_name(type),
                   rules->target.name);
    return !tly_rules_failed(rules);
}

TlyTerm tly_bool_literal(bool value) {
    return (TlyTerm){.type = tly_lang_scalar(TLY_I1), .is_literal = true, .integer = value, .real = value};
}

TlyTerm tly_uint_literal(uint64_t value) {
    TlyLangType type = tly_lang_scalar(value <= UINT32_MAX ? TLY_I32 : TLY_I64);
    type.is_unsigned = value >> (tly_elem_bits(type.ir.elem) - 1);
    return (TlyTerm){.type = type, .is_literal = true, .integer = value, .real = (double)value};
}

TlyTerm tly_int_literal(int64_t value) {
    if (value >= 0) return tly_uint_literal((uint64_t)value);
    return (TlyTerm){.type = tly_lang_scalar(value >= INT32_MIN ? TLY_I32 : TLY_I64),
                     .is_literal = true,
                     .is_negative = true,
                     .integer = (uint64_t)value,
                     .real = (double)value};
}

TlyTerm tly_float_literal(double value) {
    bool needs_fp64 = isfinite(value) && value != 0 && (fabs(value) < FLT_MIN || fabs(value) > FLT_MAX);
    return (TlyTerm){.type = tly_lang_scalar(needs_fp64 ? TLY_F64 : TLY_F32), .is_literal = true, .real = value};
}

TlyTerm tly_constant(TlyRules *rules, TlyTerm literal, TlyLangType type) {
    if (!tly_check_supported(rules, type)) return (TlyTerm){0};
    TlyElem elem = type.ir.elem;
    uint64_t bits = literal.integer;
    if (elem == TLY_PTR) {
        TlyLangType address = tly_lang_shaped(tly_lang_scalar(TLY_I64), type.ir);
        return tly_cast(rules, tly_constant(rules, literal, address), type);
    }
    if (tly_elem_is_float(elem)) {
        /* A literal is an fp32 before it is anything narrower. */
        double real = literal.real;
        if (elem != TLY_F64) real = tly_float_decode(TLY_F32, tly_float_encode(TLY_F32, real, TLY_ROUND_NEAREST_EVEN));
        bits = tly_float_encode(elem, real, TLY_ROUND_NEAREST_EVEN);
    } else if (elem == TLY_I1) {
        bits = literal.real != 0;
    } else if (tly_is_float(literal)) {
        if (trunc(literal.real) != literal.real || fabs(literal.real) >= 0x1p63)
            return tly_refuse(rules, "%g is not a value of type %s", literal.real, tly_lang_name(type));
        bits = (uint64_t)(int64_t)literal.real;
    }
    return (TlyTerm){.type = type, .value = tly_build_constant(&rules->builder, type.ir, bits)};
}

TlyTerm tly_materialize(TlyRules *rules, TlyTerm x) { return x.is_literal ? tly_constant(rules, x, x.type) : x; }

TlyTerm tly_emit(TlyRules *rules, TlyOpCode code, TlyLangType result, const TlyAttrs *attrs, TlyValue *const *operands,
                 uint32_t count) {
    TlyValue *value = tly_build(&rules->builder, code, result.ir, attrs, operands, count);
    return value ? (TlyTerm){.type = result, .value = value} : (TlyTerm){0};
}

void tly_emit_effect(TlyRules *rules, TlyOpCode code, const TlyAttrs *attrs, TlyValue *const *operands,
                     uint32_t count) {
    tly_build_op(&rules->builder, (TlyOpSpec){code, operands, count, .attrs = attrs});
}

void tly_emit_many(TlyRules *rules, TlyOpSpec spec, TlyTerms operands, TlyTerms results) {
    TlyValue **values = TLY_NEW(&rules->scratch, TlyValue *, operands.count);
    TlyType *types = TLY_NEW(&rules->scratch, TlyType, results.count);
    if (!values || !types) {
        tly_fail_memory(rules->builder.error);
        return;
    }
    for (uint32_t i = 0; i < operands.count; i++) values[i] = tly_materialize(rules, operands.at[i]).value;
    for (uint32_t i = 0; i < results.count; i++) types[i] = results.at[i].type.ir;
    spec.operands = values;
    spec.operand_count = operands.count;
    spec.results = types;
    spec.result_count = results.count;
    TlyOp *op = tly_build_op(&rules->builder, spec);
    for (uint32_t i = 0; i < results.count; i++)
        results.at[i] = (TlyTerm){.type = results.at[i].type, .value = op ? op->results[i] : NULL};
}

TlyTerms tly_new_terms(TlyRules *rules, size_t count) {
    TlyTerm *terms = count <= UINT32_MAX ? TLY_NEW(&rules->scratch, TlyTerm, count) : NULL;
    if (!terms) tly_fail_memory(rules->builder.error);
    return (TlyTerms){terms, terms ? (uint32_t)count : 0};
}

uint64_t tly_unsigned_operands(TlyRules *rules, const char *user, TlyTerms operands) {
    uint64_t bits = 0;
    if (operands.count > TLY_MAX_SIGNED_OPERANDS)
        tly_refuse(rules, "%s takes at most %d values", user, TLY_MAX_SIGNED_OPERANDS);
    for (uint32_t i = 0; i < operands.count && !tly_rules_failed(rules); i++)
        bits |= (uint64_t)operands.at[i].type.is_unsigned << i;
    return bits;
}
