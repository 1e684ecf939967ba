/* The passes, as text before and after. */
#include "compiler/passes/passes.h"
#include "tests/c/ttir.h"

static TlyModule *optimized(const char *text) {
    TlyError error = {0};
    TlyModule *module = read_ttir(text);
    cr_assert(tly_inline(module, &error) && tly_optimize(module, &error) && tly_verify(module, &error), "%s",
              error.message);
    return module;
}

static void expect_rewrite(const char *before, const char *after) {
    char *got = print_ttir(optimized(before), false), *wanted = print_ttir(read_ttir(after), false);
    cr_expect_str_eq(got, wanted, "got\n%s\nwanted\n%s", got, wanted);
    free(got);
    free(wanted);
}

static void expect_unchanged(const char *text) { expect_rewrite(text, text); }

#define STORE(value) "tt.store %p, " value " : !tt.ptr<i32>\n"
#define SHOW(value, type) "tt.print \"\" {hex = false, isSigned = array<i32: 1>} : " value " : " type "\n"
#define HINT " {tt.divisibility = dense<16> : tensor<1xi32>}"
#define LOOP "scf.for %i = %n to %n step %n "

Test(fold, constants_follow_the_reference) {
    expect_rewrite(KERNEL("%0 = arith.constant dense<7> : tensor<4xi8>\n"
                          "%1 = arith.subi %0, %0 : tensor<4xi8>\n"
                          "%2 = arith.divsi %0, %1 : tensor<4xi8>\n"
                          "%3 = arith.uitofp %2 : tensor<4xi8> to tensor<4xf16>\n" SHOW("%3", "tensor<4xf16>")),
                   KERNEL("%0 = arith.constant dense<255.0> : tensor<4xf16>\n" SHOW("%0", "tensor<4xf16>")));
}

Test(fold, integer_identities_go_and_float_ones_stay) {
    expect_rewrite(KERNEL("tly.bind %n, \"n\" : i32\n%0 = arith.constant 1 : i32\n%1 = arith.muli %0, %n : i32\n"
                          "%2 = arith.extsi %1 : i32 to i64\n%3 = arith.trunci %2 : i64 to i32\n" STORE("%3")),
                   KERNEL(STORE("%n")));
    expect_unchanged(KERNEL("%0 = arith.constant 1.0 : f32\n%1 = arith.mulf %f, %0 : f32\n"
                            "%2 = arith.subf %1, %1 : f32\n%3 = arith.cmpf oeq, %2, %2 : f32\n" SHOW("%3", "i1")));
}

Test(fold, splats_move_outward) {
    expect_rewrite(KERNEL("%0 = tt.splat %n : i32 -> tensor<4xi32>\n%1 = arith.muli %0, %0 : tensor<4xi32>\n"
                          "%2 = tt.expand_dims %1 {axis = 0 : i32} : tensor<4xi32> -> tensor<1x4xi32>\n"
                          "%3 = tt.broadcast %2 : tensor<1x4xi32> -> tensor<2x4xi32>\n" SHOW("%3", "tensor<2x4xi32>")),
                   KERNEL("%0 = arith.muli %n, %n : i32\n"
                          "%1 = tt.splat %0 : i32 -> tensor<2x4xi32>\n" SHOW("%1", "tensor<2x4xi32>")));
}

#define CUBE                                                                \
    "%0 = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>\n" \
    "%1 = tt.reshape %0 : tensor<8xi32> -> tensor<2x2x2xi32>\n"
#define TRANS(order) " {order = array<i32: " order ">} : tensor<2x2x2xi32> -> tensor<2x2x2xi32>\n"

Test(fold, transposes_compose) {
    expect_rewrite(KERNEL(CUBE "%2 = tt.trans %1" TRANS("1, 0, 2") "%3 = tt.trans %2" TRANS("0, 2, 1")
                              SHOW("%3", "tensor<2x2x2xi32>")),
                   KERNEL(CUBE "%2 = tt.trans %1" TRANS("1, 2, 0") SHOW("%2", "tensor<2x2x2xi32>")));
}

Test(fold, regions_that_run_once_or_never_dissolve) {
    expect_rewrite(KERNEL("%0 = arith.constant false\n%1 = arith.constant 3 : i32\n%2 = arith.constant 5 : i32\n"
                          "%3 = scf.if %0 -> i32 { gpu.barrier scf.yield %n : i32 } else { scf.yield %1 : i32 }\n"
                          "scf.for %9 = %2 to %3 step %2 : i32 { gpu.barrier }\n"
                          "scf.for %9 = %3 to %2 step %2 : i32 {" STORE("%9") "}"),
                   KERNEL("%0 = arith.constant 3 : i32\n" STORE("%0")));
}

Test(cse, merges_only_what_is_pure_and_in_scope) {
    expect_rewrite(KERNEL("%0 = tt.load %p : !tt.ptr<i32>\n%1 = arith.addi %0, %n : i32\n" STORE(
                       "%1") "scf.if %c { %2 = arith.addi %n, %0 : i32\n" STORE("%2") "}"),
                   KERNEL("%0 = tt.load %p : !tt.ptr<i32>\n%1 = arith.addi %0, %n : i32\n" STORE(
                       "%1") "scf.if %c {" STORE("%1") "}"));
    expect_unchanged(KERNEL("scf.if %c { %0 = math.absi %n : i32\n" STORE("%0") "}\n%1 = math.absi %n : i32\n" STORE(
        "%1") "%2 = tt.load %p : !tt.ptr<i32>\n" STORE("%n") "%3 = tt.load %p : !tt.ptr<i32>\n" STORE("%2")
                                STORE("%3")));
}

#define SUM                                                                  \
    "%0 = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>\n"  \
    "%1 = \"tt.reduce\"(%0) <{axis = 0 : i32}> ({ ^bb0(%a: i32, %b: i32):\n" \
    "%2 = arith.addi %a, %b : i32 tt.reduce.return %2 : i32 }) : (tensor<8xi32>) -> i32\n"

Test(licm, each_op_goes_as_far_as_it_can) {
    expect_rewrite(
        KERNEL(LOOP ": i32 { scf.for %j = %n to %n step %n : i32 {" SUM
                    "%3 = arith.muli %1, %i : i32\n" STORE("%3") "}}"),
        KERNEL(SUM LOOP ": i32 { %3 = arith.muli %1, %i : i32 scf.for %j = %n to %n step %n : i32 {" STORE("%3") "}}"));
}

Test(licm, loads_branches_and_captures_stay) {
    expect_unchanged(KERNEL(LOOP ": i32 { %0 = tt.load %p : !tt.ptr<i32>\n"
                                 "%1 = scf.if %c -> i32 { %2 = math.absi %n : i32 scf.yield %2 : i32 }\n"
                                 "else { scf.yield %0 : i32 }\n" STORE("%1") "}"));
}

Test(dce, carried_values_that_feed_only_themselves_die) {
    expect_rewrite(KERNEL("%0, %1 = " LOOP "iter_args(%a = %n, %b = %n) -> (i32, i32) : i32 {\n"
                          "%2 = tt.load %p : !tt.ptr<i32> %3 = arith.addi %a, %2 : i32 %4 = arith.addi %b, %i : i32\n"
                          "scf.yield %3, %4 : i32, i32 }\n" STORE("%1")),
                   KERNEL("%0 = " LOOP "iter_args(%b = %n) -> (i32) : i32 {\n"
                          "%1 = arith.addi %b, %i : i32 scf.yield %1 : i32 }\n" STORE("%0")));
    expect_rewrite(KERNEL("%0 = scf.while (%a = %n, %t = %c) : (i32, i1) -> i32 { scf.condition(%t) %a : i32 }\n"
                          "do { ^bb0(%b: i32): scf.yield %b, %c : i32, i1 }"),
                   KERNEL("scf.while (%t = %c) : (i1) -> () { scf.condition(%t) } do { scf.yield %c : i1 }"));
}

Test(dce, effects_stay) {
    expect_unchanged(KERNEL("%0 = tt.load %p {isVolatile = true} : !tt.ptr<i32>\n"
                            "%1 = tt.atomic_rmw add, relaxed, gpu, %p, %n : (!tt.ptr<i32>, i32) -> i32"));
}

Test(hints, never_reach_more_paths) {
    expect_unchanged(KERNEL("%0 = math.absi %n : i32\n" STORE("%0") "scf.if %c { %1 = math.absi %n" HINT
                                                                    " : i32\n" STORE("%1") "}"));
    expect_unchanged(KERNEL(LOOP ": i32 { %0 = math.absi %n" HINT " : i32\n" STORE("%0") "}"));
    expect_rewrite("tt.func private @g(%p: !tt.ptr<i32>, %0: i32 {tt.divisibility = 16 : i32}) {" STORE(
                       "%0") "tt.return }" KERNEL("scf.if %c { tt.call @g(%p, %n) : (!tt.ptr<i32>, i32) -> () }"),
                   KERNEL("scf.if %c { %0 = tt.bitcast %n" HINT " : i32 -> i32\n" STORE("%0") "}"));
}

Test(hints, pass_to_an_equal_value_of_the_block) {
    expect_rewrite(KERNEL("%0 = math.absi %n : i32\n%1 = math.absi %n" HINT " : i32\n" STORE("%1")),
                   KERNEL("%0 = math.absi %n" HINT " : i32\n" STORE("%0")));
}

Test(inlining, locations_hold_the_call_chain) {
    TlyModule *module = optimized(KERNEL(
        "%0 = tt.call @g(%n) : (i32) -> i32\n" STORE("%0")) "tt.func private @g(%x: i32) -> i32 {\n"
                                                            "%0 = tt.call @h(%x) : (i32) -> i32 tt.return %0 : i32 }\n"
                                                            "tt.func private @h(%x: i32) -> i32 {\n"
                                                            "%0 = math.absi %x : i32 tt.return %0 : i32 }");
    const TlyOp *op = find_op(module, TLY_OP_ABSI);
    cr_expect(!module->funcs->next && find_op(module, TLY_OP_STORE)->operands[1] == op->results[0]);
    cr_expect(op->loc->line == 10 && op->loc->caller->line == 8 && op->loc->caller->caller->line == 2);
    tly_module_destroy(module);
}

static void write_chain(FILE *out, int length, const char *before, const char *after, int calls) {
    for (int i = 0; i < length; i++) {
        fprintf(out, "tt.func @f%d(%%c: i1) { %s", i, before);
        for (int call = 0; call < calls; call++) fprintf(out, "tt.call @f%d(%%c) : (i1) -> ()\n", i + 1);
        fprintf(out, "%s tt.return }\n", after);
    }
    fprintf(out, "tt.func @f%d(%%c: i1) { tt.return }", length);
}

static void write_calls(FILE *out, int length) { write_chain(out, length, "", "", 1); }
static void write_doubling_calls(FILE *out, int length) { write_chain(out, length, "", "", 2); }
static void write_nested_calls(FILE *out, int length) { write_chain(out, length, "scf.if %c { scf.if %c {", "}}", 1); }

/* Frees the text. */
static void expect_refusal(char *text, TlyErrorKind kind, const char *phrase) {
    TlyError error = {0};
    TlyModule *module = read_ttir(text);
    uint32_t op_count = module->funcs->op_count;
    cr_expect(!tly_inline(module, &error) && error.kind == kind && error.loc && strstr(error.message, phrase), "%s",
              error.message);
    cr_expect_eq(module->funcs->op_count, op_count, "it was refused only after work was done");
    tly_module_destroy(module);
    free(text);
}

Test(inlining, refuses_recursion_and_what_passes_a_limit, .timeout = 20) {
    expect_refusal(strdup("tt.func @a() { tt.call @b() : () -> () tt.return }"
                          "tt.func @b() { tt.call @a() : () -> () tt.return }"),
                   TLY_ERROR_PROGRAM, "recursion");
    expect_refusal(generate(write_doubling_calls, 100), TLY_ERROR_LIMIT, "ops");
    expect_refusal(generate(write_calls, 10000), TLY_ERROR_LIMIT, "calls are nested");
    expect_refusal(generate(write_nested_calls, TLY_MAX_NESTING / 2 + 1), TLY_ERROR_LIMIT, "control flow is nested");
}

Test(inlining, takes_what_is_at_a_limit) {
    char *texts[] = {generate(write_nested_calls, TLY_MAX_NESTING / 2), generate(write_calls, TLY_MAX_NESTING)};
    for (size_t i = 0; i < TLY_COUNT(texts); i++) {
        expect_rewrite(texts[i], "tt.func @f0(%c: i1) { tt.return }");
        free(texts[i]);
    }
}
