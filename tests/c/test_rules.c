/* The typing rules without Python: what they emit verifies, and what they refuse leaves nothing to trip over. */
#include <criterion/criterion.h>
#include <string.h>

#include "compiler/frontend/rules/rules.h"

static const char *const type_names[] = {"int1",  "int8",    "uint8",    "int16", "uint32", "int32", "int64", "uint64",
                                         "fp8e5", "fp8e4nv", "fp8e4b15", "fp16",  "bf16",   "fp32",  "fp64"};

typedef struct {
    TlyRules rules;
    TlyError error;
} Fixture;

static TlyRules *begin(Fixture *fixture, const char *target) {
    *fixture = (Fixture){.rules = {.debug = true, .check_overflow = true}};
    TlyRules *rules = &fixture->rules;
    rules->builder = (TlyBuilder){.module = tly_module_create(), .error = &fixture->error};
    cr_assert(tly_target_find(target, &rules->target, &fixture->error));
    tly_build_func(&rules->builder, "kernel", NULL, 0);
    return rules;
}

/* True if the rules accepted the program, which must then verify. */
static bool finish(Fixture *fixture) {
    TlyRules *rules = &fixture->rules;
    tly_emit_effect(rules, TLY_OP_RETURN, NULL, NULL, 0);
    bool accepted = !tly_rules_failed(rules);
    if (accepted) cr_expect(tly_verify(rules->builder.module, &fixture->error), "%s", fixture->error.message);
    tly_module_destroy(rules->builder.module);
    tly_arena_free(&rules->scratch);
    return accepted;
}

static TlyLangType type_named(const char *name) {
    TlyLangType type;
    cr_assert(tly_lang_find(name, &type));
    return type;
}

static TlyTerm parameter(TlyRules *rules, TlyLangType element, TlyInts extents) {
    TlyLangType type = tly_lang_shaped(element, tly_make_shape(rules, &extents));
    return tly_emit(rules, TLY_OP_POISON, type, NULL, NULL, 0);
}

Test(rules, every_operator_on_every_pair_of_types_verifies_or_is_refused) {
    for (size_t i = 0; i < TLY_COUNT(type_names); i++) {
        for (size_t j = 0; j < TLY_COUNT(type_names); j++) {
            for (TlyBinary op = 0; op < TLY_BINARY_COUNT; op++) {
                Fixture fixture;
                TlyRules *rules = begin(&fixture, "cpu");
                TlyTerm column = parameter(rules, type_named(type_names[i]), (TlyInts){{4, 1}, 2});
                TlyTerm row = parameter(rules, type_named(type_names[j]), (TlyInts){{8}, 1});
                TlyTerm result = tly_binary(rules, op, column, row);
                bool accepted = finish(&fixture);
                if (accepted) cr_expect_str_eq(tly_shape_text(result.type.ir).text, "[4, 8]");
                if (op == TLY_ADD && i == j) cr_expect(accepted, "%s", fixture.error.message);
            }
        }
    }
}

Test(rules, every_number_casts_to_every_other) {
    for (size_t i = 0; i < TLY_COUNT(type_names); i++) {
        for (size_t j = 0; j < TLY_COUNT(type_names); j++) {
            Fixture fixture;
            TlyRules *rules = begin(&fixture, "cpu");
            TlyTerm x = parameter(rules, type_named(type_names[i]), (TlyInts){{4}, 1});
            cr_expect_str_eq(tly_lang_name(tly_cast(rules, x, type_named(type_names[j])).type), type_names[j]);
            cr_expect(finish(&fixture), "%s", fixture.error.message);
        }
    }
}

Test(rules, a_literal_must_fit_the_type_that_it_adopts) {
    static const struct {
        const char *type;
        int64_t literal;
        bool fits;
    } cases[] = {{"int8", 127, true},  {"int8", 128, false},  {"int8", -128, true}, {"int8", -129, false},
                 {"uint8", 255, true}, {"uint8", 256, false}, {"uint8", -1, false}, {"int64", INT64_MIN, true}};
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        Fixture fixture;
        TlyRules *rules = begin(&fixture, "cpu");
        tly_binary(rules, TLY_ADD, parameter(rules, type_named(cases[i].type), (TlyInts){0}),
                   tly_int_literal(cases[i].literal));
        cr_expect_eq(finish(&fixture), cases[i].fits, "case %zu", i);
    }
}

Test(rules, the_first_fault_is_kept_and_later_rules_do_nothing) {
    Fixture fixture;
    TlyRules *rules = begin(&fixture, "sm_80");
    TlyTerm x = tly_cast(rules, tly_arange(rules, 0, 4), type_named("fp8e4nv"));
    x = tly_dot(rules, tly_transpose(rules, x), tly_join(rules, x, x), x, (TlyDotOptions){0});
    tly_pointer_store(rules, x, tly_squeeze(rules, x, 0), x, (TlyAccess){0});
    cr_expect_not(tly_is_present(x));
    cr_expect_not(finish(&fixture));
    cr_expect(strstr(fixture.error.message, "fp8e4nv is not supported"));
}
