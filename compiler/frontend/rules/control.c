/* Conditions and loop bounds, and the statements that only inform: hints, prints and assertions. */
#include <stdio.h>
#include <string.h>

#include "compiler/frontend/rules/rules.h"

TlyTerm tly_condition(TlyRules *rules, TlyTerm x) {
    if (tly_log2_lanes(x.type.ir))
        return tly_refuse(rules,
                          "the truth of a tensor with more than one value is ambiguous: this one is %s\n"
                          "Use tl.where to choose lane by lane, or reduce the condition to a scalar.",
                          tly_lang_text(x.type).text);
    return tly_cast(rules, tly_item(rules, x), tly_lang_scalar(TLY_I1));
}

TlyLoopBounds tly_loop_bounds(TlyRules *rules, TlyTerm start, TlyTerm end, TlyTerm step) {
    TlyLoopBounds bounds = {.descends = step.is_literal && step.is_negative};
    if (step.is_literal && step.real == 0) tly_refuse(rules, "a range's step cannot be zero");
    if (bounds.descends) step = tly_uint_literal(0 - step.integer);
    TlyTerm terms[] = {bounds.descends ? end : start, bounds.descends ? start : end, step};
    bounds.variable = terms[0].type;
    for (int i = 0; i < 3; i++) {
        if (!tly_is_int(terms[i]) || tly_log2_lanes(terms[i].type.ir))
            tly_refuse(rules, "a range's bounds and step must be integer scalars, not %s",
                       tly_lang_text(terms[i].type).text);
        bounds.variable = tly_common_type(rules, bounds.variable, terms[i].type);
    }
    /* In int64, every narrower unsigned bound compares correctly as signed. */
    TlyLangType counter = bounds.variable.is_unsigned ? tly_lang_scalar(TLY_I64) : bounds.variable;
    bounds.lower = tly_full(rules, terms[0], counter);
    bounds.upper = tly_full(rules, terms[1], counter);
    bounds.step = tly_full(rules, terms[2], counter);
    return bounds;
}

TlyTerm tly_loop_variable(TlyRules *rules, const TlyLoopBounds *bounds, TlyValue *index) {
    TlyTerm x = {.type = bounds->lower.type, .value = index};
    if (bounds->descends)
        x = tly_binary(rules, TLY_WRAPPING_SUB, bounds->upper, tly_binary(rules, TLY_WRAPPING_SUB, x, bounds->lower));
    return tly_cast(rules, x, bounds->variable);
}

void tly_hint(TlyRules *rules, const char *name, TlyTerm x, const TlyInts *values) {
    static const char *const names[] = {"multiple_of", "max_contiguous", "max_constancy"};
    unsigned kind = TLY_CHOOSE(rules, "a hint", name, names);
    if (values->count != TLY_MAX(1U, x.type.ir.rank))
        tly_refuse(rules, "%s needs one value for each axis of %s, but got %u", name, tly_lang_text(x.type).text,
                   values->count);
    TlyHints *hints = x.is_literal ? NULL : tly_build_hints(&rules->builder, x.value);
    if (!hints) return;
    uint32_t *fields[] = {hints->divisibility, hints->contiguity, hints->constancy};
    for (uint32_t axis = 0; axis < values->count; axis++)
        fields[kind][axis] = values->at[axis] > 0 && values->at[axis] <= UINT32_MAX ? (uint32_t)values->at[axis] : 0;
    /* Tells the sanitizer where the promise was made. */
    static const char *const marks[] = {"tl.multiple_of", "tl.max_contiguous", "tl.max_constancy"};
    tly_emit_effect(rules, TLY_OP_BIND, &(TlyAttrs){.text = marks[kind]}, TLY_OPERANDS(x.value));
}

void tly_bind(TlyRules *rules, const char *name, TlyTerm x) {
    if (x.value && !x.value->name) tly_build_name(&rules->builder, x.value, name);
    TlyAttrs attrs = {.text = name, .unsigned_operands = x.type.is_unsigned};
    tly_emit_effect(rules, TLY_OP_BIND, &attrs, TLY_OPERANDS(x.value));
}

void tly_device_print(TlyRules *rules, const char *prefix, TlyTerms values, bool hex) {
    size_t length = strlen(prefix), size = length + sizeof " : ";
    char *text = TLY_NEW(&rules->scratch, char, size);
    if (!text) tly_fail_memory(rules->builder.error);
    uint64_t signs = tly_unsigned_operands(rules, "device_print", values);
    if (!text || tly_rules_failed(rules)) return;

    /* The prefix stands between a lane's index and its value: " name: ". */
    if (values.count && length && prefix[length - 1] == ' ') length--;
    if (values.count && length && prefix[length - 1] == ':') length--;
    bool indents = length > (values.count ? 0 : 2) && prefix[0] != ' ';
    (void)snprintf(text, size, "%s%.*s%s", indents ? " " : "", (int)length, prefix, values.count ? ": " : "");
    TlyAttrs attrs = {.text = text, .hex = hex, .unsigned_operands = signs};
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_PRINT, .attrs = &attrs}, values, (TlyTerms){0});
}

void tly_device_assert(TlyRules *rules, TlyTerm condition, const char *message, TlyTerm mask) {
    if (!rules->debug) return;
    condition = tly_cast(rules, condition, tly_lang_scalar(TLY_I1));
    if (tly_is_present(mask))
        condition = tly_binary(rules, TLY_OR, condition, tly_invert(rules, tly_check_mask(rules, mask)));
    tly_emit_effect(rules, TLY_OP_ASSERT, &(TlyAttrs){.text = message}, TLY_OPERANDS(condition.value));
}
