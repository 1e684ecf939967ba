/* Ops that apply a function to lanes: the user's own in a region, one from a library or Python, or assembly. */
#include <inttypes.h>

#include "compiler/frontend/rules/rules.h"

enum { MAX_PACK = 1024 };

/* A block whose arguments are scalars of the types in `arguments`, and which yields what `body` gives. */
static TlyBlock *build_region(TlyRules *rules, TlyTerms arguments, TlyRegionBody body, TlyTerms *yielded) {
    TlyBuilder *builder = &rules->builder;
    TlyBlock *outer = builder->block, *block = tly_build_block(builder, NULL, 0);
    for (uint32_t i = 0; i < arguments.count; i++) {
        TlyLangType type = tly_lang_shaped(arguments.at[i].type, (TlyType){0});
        arguments.at[i] = (TlyTerm){.type = type, .value = tly_build_block_arg(builder, block, type.ir)};
    }
    if (tly_rules_failed(rules)) return NULL;
    builder->block = block;
    *yielded = body.emit(body.context, arguments);
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_YIELD}, *yielded, (TlyTerms){0});
    builder->block = outer;
    return block;
}

static bool check_inputs(TlyRules *rules, TlyTerms inputs) {
    if (inputs.count == 0) tly_refuse(rules, "there must be at least one input tensor");
    for (uint32_t i = 1; i < inputs.count; i++)
        if (!tly_same_shape(inputs.at[0].type.ir, inputs.at[i].type.ir))
            tly_refuse(rules, "all inputs must have the same shape, not %s and %s",
                       tly_shape_text(inputs.at[0].type.ir).text, tly_shape_text(inputs.at[i].type.ir).text);
    return !tly_rules_failed(rules);
}

/* A reduce or a scan whose results have `shape`. */
static TlyTerms emit_combining(TlyRules *rules, TlyOpSpec spec, TlyTerms inputs, TlyType shape, TlyRegionBody combine) {
    TlyTerms arguments = tly_new_terms(rules, 2 * (size_t)inputs.count), results = tly_new_terms(rules, inputs.count);
    TlyTerms combined = {0};
    for (uint32_t i = 0; i < arguments.count; i++) arguments.at[i] = inputs.at[i % inputs.count];
    spec.regions[0] = build_region(rules, arguments, combine, &combined);
    if (combined.count != inputs.count)
        tly_refuse(rules, "combine_fn must return %u values, one for each input, not %u", inputs.count, combined.count);
    for (uint32_t i = 0; i < combined.count && !tly_rules_failed(rules); i++) {
        if (!tly_type_equal(combined.at[i].type.ir, arguments.at[i].type.ir))
            tly_refuse(rules, "combine_fn returns %s for an input of %s\nCast its result back to the input's type.",
                       tly_lang_text(combined.at[i].type).text, tly_lang_text(arguments.at[i].type).text);
        results.at[i].type = tly_lang_shaped(inputs.at[i].type, shape);
    }
    tly_emit_many(rules, spec, inputs, results);
    return results;
}

TlyTerms tly_reduce(TlyRules *rules, TlyTerms inputs, const int64_t *axis, bool keep_dims, TlyRegionBody combine) {
    if (!check_inputs(rules, inputs)) return (TlyTerms){0};
    TlyType shape = inputs.at[0].type.ir;
    TlyAttrs attrs = {.axis = axis ? tly_wrap_axis(rules, *axis, shape.rank) : 0};
    TlyType flat = {.rank = 1, .log2_shape = {(uint8_t)tly_log2_lanes(shape)}};
    for (uint32_t i = 0; i < inputs.count && !axis; i++) inputs.at[i] = tly_reshape(rules, inputs.at[i], flat, true);
    if (tly_rules_failed(rules)) return (TlyTerms){0};
    TlyTerms results = emit_combining(rules, (TlyOpSpec){TLY_OP_REDUCE, .attrs = &attrs}, inputs,
                                      tly_remove_axis(inputs.at[0].type.ir, attrs.axis), combine);
    for (uint32_t i = 0; i < results.count && keep_dims; i++)
        results.at[i] = axis ? tly_expand_dim(rules, results.at[i], attrs.axis)
                             : tly_broadcast(rules, results.at[i], (TlyType){.rank = shape.rank});
    return results;
}

TlyTerms tly_scan(TlyRules *rules, TlyTerms inputs, int64_t axis, bool reverse, TlyRegionBody combine) {
    if (!check_inputs(rules, inputs)) return (TlyTerms){0};
    TlyType shape = inputs.at[0].type.ir;
    TlyAttrs attrs = {.axis = tly_wrap_axis(rules, axis, shape.rank), .reverse = reverse};
    return emit_combining(rules, (TlyOpSpec){TLY_OP_SCAN, .attrs = &attrs}, inputs, shape, combine);
}

static uint32_t check_pack(TlyRules *rules, int64_t pack) {
    if (pack >= 1 && pack <= MAX_PACK) return (uint32_t)pack;
    tly_refuse(rules, "pack must be from 1 to %d, not %" PRId64, MAX_PACK, pack);
    return 1;
}

TlyTerms tly_map(TlyRules *rules, TlyTerms inputs, int64_t pack, TlyRegionBody body) {
    tly_broadcast_together(rules, inputs);
    uint32_t group = check_pack(rules, pack);
    if (!check_inputs(rules, inputs)) return (TlyTerms){0};
    TlyType shape = inputs.at[0].type.ir;
    if (tly_lanes(shape) % group)
        tly_refuse(rules, "pack (%u) must divide the number of elements in shape %s", group,
                   tly_shape_text(shape).text);
    TlyTerms arguments = tly_new_terms(rules, (size_t)inputs.count * group), mapped = {0};
    for (uint32_t i = 0; i < arguments.count; i++) arguments.at[i] = inputs.at[i / group];
    TlyBlock *region = build_region(rules, arguments, body, &mapped);
    if (mapped.count == 0 || mapped.count % group)
        tly_refuse(rules, "the function must return %u values for each output, but returns %u", group, mapped.count);
    TlyTerms results = tly_new_terms(rules, mapped.count / group);
    for (uint32_t i = 0; i < mapped.count && !tly_rules_failed(rules); i++) {
        TlyLangType type = mapped.at[i].type;
        if (type.ir.rank || !tly_lang_same_element(type, mapped.at[i - i % group].type))
            tly_refuse(rules, "the function must return scalars, of one type for each output; result %u is %s", i,
                       tly_lang_text(type).text);
        results.at[i / group].type = tly_lang_shaped(type, shape);
    }
    TlyAttrs attrs = {.pack = group};
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_MAP_ELEMENTWISE, .regions = {region}, .attrs = &attrs}, inputs, results);
    return results;
}

static void emit_foreign(TlyRules *rules, TlyOpCode code, const TlyAttrs *attrs, TlyTerms inputs, TlyTerms results) {
    tly_broadcast_together(rules, inputs);
    for (uint32_t i = 0; i < results.count; i++) {
        tly_check_supported(rules, results.at[i].type);
        results.at[i].type = tly_lang_shaped(results.at[i].type, inputs.count ? inputs.at[0].type.ir : (TlyType){0});
    }
    tly_emit_many(rules, (TlyOpSpec){code, .attrs = attrs}, inputs, results);
}

TlyTerm tly_extern(TlyRules *rules, const char *symbol, TlyTerms inputs, TlyLangType result, bool pure) {
    TlyTerm out = {.type = result};
    emit_foreign(rules, TLY_OP_EXTERN, &(TlyAttrs){.text = symbol, .pure = pure}, inputs, (TlyTerms){&out, 1});
    return out;
}

void tly_inline_asm(TlyRules *rules, const char *text, const char *constraints, TlyTerms inputs, TlyTerms results,
                    int64_t pack, bool pure) {
    if (results.count == 0) tly_refuse(rules, "inline assembly needs at least one result dtype");
    TlyAttrs attrs = {.text = text, .constraints = constraints, .pack = check_pack(rules, pack), .pure = pure};
    emit_foreign(rules, TLY_OP_INLINE_ASM, &attrs, inputs, results);
}

void tly_python_op(TlyRules *rules, TlyAttrs attrs, TlyTerms inputs, TlyTerms results) {
    attrs.unsigned_operands = tly_unsigned_operands(rules, attrs.text, inputs);
    for (uint32_t i = 0; i < results.count; i++) tly_check_supported(rules, results.at[i].type);
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_PYTHON, .attrs = &attrs}, inputs, results);
}
