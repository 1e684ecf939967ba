/* What the GPU's preparation leaves behind. test_index.c and tests/language check that results stay right. */
#include "compiler/passes/index.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/prepare.h"
#include "tests/c/ttir.h"

#define SHOW(value, type) "tt.print \"\" {hex = false, isSigned = array<i32: 1>} : " value " : " type "\n"
#define SQUARE "tensor<16x16xf32>"
#define POINTERS "tensor<64x!tt.ptr<i32>>"
#define ROW_AT_P                                                              \
    "%i = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>\n" \
    "%ps = tt.splat %p : !tt.ptr<i32> -> " POINTERS "\n%at = tt.addptr %ps, %i : " POINTERS ", tensor<64xi32>\n"

static TlyModule *prepared(const char *text, TlyPreparation preparation) {
    TlyError error = {0};
    TlyModule *module = read_ttir(text);
    cr_assert(tly_optimize(module, &error) && tly_prepare_for_gpu(module, &preparation, &error), "%s", error.message);
    return module;
}

static unsigned count(const TlyModule *module, TlyOpCode code) {
    unsigned found = 0;
    for (const TlyOp *op = module->funcs->body->first; op; op = tly_op_walk_next(op)) found += op->code == code;
    return found;
}

#define DOT_PLUS(attrs)                                                                             \
    KERNEL("%x = tt.splat %f : f32 -> " SQUARE "\n%zero = arith.constant dense<0.0> : " SQUARE "\n" \
           "%e = tt.fp_to_fp %x, rounding = rtne : " SQUARE " -> tensor<16x16xf8E5M2>\n"            \
           "%d = tt.dot " attrs " -> " SQUARE "\n%s = arith.addf %d, %x : " SQUARE "\n" SHOW("%s", SQUARE))
#define OF_F32(precision) "%x, %x, %zero, inputPrecision = " precision " : " SQUARE " * " SQUARE
#define OF_FP8(limit) \
    "%e, %e, %zero {maxNumImpreciseAcc = " limit " : i32} : tensor<16x16xf8E5M2> * tensor<16x16xf8E5M2>"
#define ARITHMETIC(last) \
    KERNEL("%g = math.exp %f : f32\n%m = arith.mulf %f, %g : f32\n%r = " last " : f32\n" SHOW("%r", "f32"))
#define UNROLLED(upper, factor)                                                                                    \
    KERNEL("%0 = arith.constant 0 : i32\n%1 = arith.constant 1 : i32\n%6 = arith.constant 6 : i32\n"               \
           "scf.for %i = %0 to " upper " step %1 : i32 {\n" SHOW("%i", "i32") "} {tt.loop_unroll_factor = " factor \
                                                                              " : i32}")

#define SHORT(stride)                                                                                         \
    KERNEL("%1 = arith.constant 1 : i32\n%8 = arith.constant 8 : i32\n%s = arith.constant " stride " : i32\n" \
           "%m = arith.addi %1, %n : i32\n%lo = arith.muli %n, %8 : i32\n%hi = arith.muli %m, %8 : i32\n"     \
           "scf.for %i = %lo to %hi step %s : i32 {\n" SHOW("%i", "i32") "}")

Test(prepare, leaves_these_ops) {
    static const struct {
        const char *text;
        TlyOpCode code;
        unsigned count;
    } cases[] = {
        {DOT_PLUS(OF_F32("tf32")), TLY_OP_ADDF, 0},
        {DOT_PLUS(OF_FP8("0")), TLY_OP_ADDF, 0},
        {DOT_PLUS(OF_FP8("32")), TLY_OP_ADDF, 1},
        {DOT_PLUS(OF_F32("tf32x3")), TLY_OP_DOT, 3},
        {DOT_PLUS(OF_F32("bf16x6")), TLY_OP_DOT, 6},
        {ARITHMETIC("arith.addf %g, %m"), TLY_OP_MULF, 0},
        {ARITHMETIC("arith.subf %m, %g"), TLY_OP_FMA, 1},
        {ARITHMETIC("arith.subf %g, %m"), TLY_OP_FMA, 1},
        {ARITHMETIC("arith.divf %m, %g"), TLY_OP_FMA, 0},
        {SHORT("8"), TLY_OP_FOR, 0},
        {SHORT("7"), TLY_OP_FOR, 1},
        {SHORT("7"), TLY_OP_IF, 1},
        {SHORT("1"), TLY_OP_IF, 0},
        {UNROLLED("%n", "4"), TLY_OP_PRINT, 5},
        {UNROLLED("%6", "3"), TLY_OP_PRINT, 3},
        {UNROLLED("%6", "6"), TLY_OP_FOR, 0},
        {UNROLLED("%n", "2000000000"), TLY_OP_FOR, 2},
        {KERNEL(ROW_AT_P "%m = tt.splat %c : i1 -> tensor<64xi1>\n%x = tt.load %at, %m : " POINTERS "\n"
                         "%7 = arith.constant dense<7> : tensor<64xi32>\n"
                         "%y = arith.select %m, %x, %7 : tensor<64xi1>, tensor<64xi32>\n" SHOW("%y", "tensor<64xi32>")),
         TLY_OP_SELECT, 0},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        TlyModule *module = prepared(cases[i].text, (TlyPreparation){.fuse_floats = true});
        cr_expect_eq(count(module, cases[i].code), cases[i].count, "case %zu", i);
        tly_module_destroy(module);
    }
}

Test(prepare, a_loop_carries_one_scalar_for_a_tile_of_pointers) {
    TlyModule *module = prepared(
        KERNEL(ROW_AT_P "%step = tt.splat %n : i32 -> tensor<64xi32>\n"
                        "%end = scf.for %k = %n to %n step %n iter_args(%now = %at) -> (" POINTERS ") : i32 {\n"
                        "tt.store %now, %i : " POINTERS "\n"
                        "%next = tt.addptr %now, %step : " POINTERS ", tensor<64xi32>\n"
                        "scf.yield %next : " POINTERS "\n}"),
        (TlyPreparation){0});
    cr_expect(tly_type_equal(find_op(module, TLY_OP_FOR)->results[0]->type, tly_scalar(TLY_I64)));
    const TlyOp *address = find_op(module, TLY_OP_STORE)->operands[0]->op;
    cr_expect_eq(address->operands[0]->op->code, TLY_OP_SPLAT);
    cr_expect_eq(address->operands[1]->op->code, TLY_OP_MAKE_RANGE);
    tly_module_destroy(module);
}

#define ASSUMES(open, close)                                                                              \
    KERNEL("%0 = arith.constant 0 : i32\n%24 = arith.constant 24 : i32\n%r = arith.remsi %n, %24 : i32\n" \
           "%z = arith.cmpi eq, %r, %0 : i32\n%both = arith.andi %c, %z : i1\n" open                      \
           "llvm.intr.assume %both : i1\n" close)

Test(prepare, an_assumption_is_a_hint_only_if_it_always_runs) {
    const char *texts[] = {ASSUMES("scf.if %c {\n", "}"), ASSUMES("", "")};
    for (unsigned always = 0; always < 2; always++) {
        TlyModule *module = prepared(texts[always], (TlyPreparation){0});
        const TlyIndexFacts *facts = tly_analyze_indices(module, &(TlyError){0});
        cr_expect_eq(facts[module->funcs->body->args[2]->id].divisibility[0], always ? 3 : 0);
        tly_module_destroy(module);
    }
}

static bool keeps(void *context, const TlyValue *descriptor) {
    (void)descriptor;
    return ++*(unsigned *)context;
}

#define DESCRIPTOR "!tt.tensordesc<tensor<8xf16>>"

Test(prepare, a_descriptor_is_kept_only_if_it_is_accessed_and_nothing_else) {
    unsigned asked = 0;
    TlyModule *module =
        prepared("tt.func @k(%a: " DESCRIPTOR ", %n: i32, %s: i64, %b: " DESCRIPTOR ", %m: i32, %t: i64, %c: i1) {\n"
                 "%none = ub.poison : " DESCRIPTOR "\n"
                 "%d = arith.select %c, %b, %none : " DESCRIPTOR "\n"
                 "%x = tt.descriptor_load %a[%n] : " DESCRIPTOR " -> tensor<8xf16>\n"
                 "tt.descriptor_store %d[%m], %x : " DESCRIPTOR ", tensor<8xf16>\ntt.return\n}\n",
                 (TlyPreparation){.keeps_descriptor = keeps, .context = &asked});
    const TlyBlock *body = module->funcs->body;
    cr_expect_eq(asked, 1);
    cr_assert_eq(body->arg_count, 8);
    cr_expect(body->args[0]->type.is_descriptor && body->args[3]->type.elem == TLY_PTR);
    cr_expect(body->args[4]->type.elem == TLY_I32 && strcmp(body->args[5]->name, "m") == 0);
    cr_expect(count(module, TLY_OP_DESCRIPTOR_LOAD) == 1 && count(module, TLY_OP_STORE) == 1);
    tly_module_destroy(module);
}

Test(prepare, a_descriptor_made_in_the_kernel_can_be_kept) {
    TlyModule *module =
        prepared(KERNEL("%1 = arith.constant 1 : i64\n"
                        "%d = tt.make_tensor_descriptor %p, [%n], [%1] : <i32>, <tensor<8xsi32>>\n"
                        "%x = tt.descriptor_load %d[%n] : !tt.tensordesc<tensor<8xsi32>> -> tensor<8xi32>\n" SHOW(
                            "%x", "tensor<8xi32>")),
                 (TlyPreparation){.keeps_descriptor = keeps, .context = &(unsigned){0}});
    cr_expect(count(module, TLY_OP_MAKE_DESCRIPTOR) == 1 && count(module, TLY_OP_LOAD) == 0);
    tly_module_destroy(module);
}

Test(prepare, a_breakpoint_is_refused_with_its_line) {
    TlyError error = {0};
    TlyModule *module = read_ttir(KERNEL("tly.mark \"breakpoint()\""));
    cr_assert_not(tly_prepare_for_gpu(module, &(TlyPreparation){0}, &error));
    cr_expect(strstr(error.message, "breakpoint() works only on the interpreter") && error.loc->line == 2);
    tly_module_destroy(module);
}
