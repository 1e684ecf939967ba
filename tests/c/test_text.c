/* The reader and the printer. */
#include "compiler/ir/number.h"
#include "tests/c/ttir.h"

static void expect_refusal(const char *text, TlyErrorKind kind, const char *position, const char *phrase) {
    TlyError error = {0};
    cr_assert_null(tly_read_module(text, strlen(text), "k.ttir", &error), "accepted: %s", text);
    cr_expect(error.kind == kind && !error.loc && strstr(error.message, position) == error.message &&
                  strstr(error.message, phrase),
              "wanted %s ... %s, got %s", position, phrase, error.message);
}

static char *load(const char *path) {
    FILE *file = fopen(path, "r");
    cr_assert(file, "cannot open %s", path);
    char *text = NULL;
    cr_assert_gt(getdelim(&text, &(size_t){0}, 0, file), 0);
    fclose(file);
    return text;
}

Test(text, every_form_prints_as_it_was_written) {
    char *text = load(TLY_TESTS_DIR "/ttir/every_form.ttir");
    TlyModule *module = read_ttir(text);
    bool seen[TLY_FORM_YIELD + 1] = {0};
    for (const TlyOp *op = module->funcs->body->first; op; op = tly_op_walk_next(op))
        seen[tly_ops[op->code].form] = true;
    for (int code = 0; code < TLY_OP_COUNT; code++)
        cr_expect(seen[tly_ops[code].form], "nothing has the form of %s", tly_ops[code].name);
    char *printed = print_ttir(module, false);
    cr_expect_str_eq(printed, text);
    free(printed);
    free(text);
}

Test(text, attributes_reach_their_fields) {
    char *text = load(TLY_TESTS_DIR "/ttir/every_form.ttir");
    TlyModule *module = read_ttir(text);
    const TlyAttrs *load = &find_op(module, TLY_OP_LOAD)->attrs, *rmw = &find_op(module, TLY_OP_ATOMIC_RMW)->attrs;
    const TlyAttrs *scaled = &find_op(module, TLY_OP_DOT_SCALED)->attrs, *loop = &find_op(module, TLY_OP_FOR)->attrs;
    cr_expect(load->memory.cache == TLY_CACHE_CV && load->memory.eviction == TLY_EVICT_LAST &&
              load->memory.is_volatile);
    cr_expect(rmw->atomic.kind == TLY_RMW_ADD && rmw->atomic.ordering == TLY_RELEASE);
    cr_expect(rmw->atomic.scope == TLY_SCOPE_SYS);
    cr_expect(scaled->scaled.a_format == TLY_MX_FP16 && scaled->scaled.b_format == TLY_MX_E2M1);
    cr_expect(!scaled->scaled.a_packs_outer && scaled->scaled.b_packs_outer);
    cr_expect(loop->loop.num_stages == 3 && loop->loop.flatten && loop->loop.disable_licm);
    cr_expect_eq(find_op(module, TLY_OP_CMPF)->attrs.predicate, TLY_CMP_FULT);
    cr_expect_eq(find_op(module, TLY_OP_DOT)->attrs.precision, TLY_BF16X6);
    cr_expect_eq(find_op(module, TLY_OP_FP_TO_FP)->attrs.rounding, TLY_ROUND_TOWARD_ZERO);
    cr_expect_eq(find_op(module, TLY_OP_DESCRIPTOR_REDUCE)->attrs.atomic.kind, TLY_RMW_MAX);
    cr_expect_eq(find_op(module, TLY_OP_PRINT)->attrs.unsigned_operands, 2);
    cr_expect_str_eq(find_op(module, TLY_OP_PRINT)->attrs.text, "\"é\"\\\n");
    cr_expect_str_eq(find_op(module, TLY_OP_PROGRAM_ID)->results[0]->name, "größe_1");
    cr_expect(find_op(module, TLY_OP_MAKE_DESCRIPTOR)->attrs.pad_with_nan);
    cr_expect_eq(find_op(module, TLY_OP_BROADCAST)->results[0]->hints->contiguity[1], 2);
    tly_module_destroy(module);
    free(text);
}

Test(text, float_constants_keep_their_bits) {
    TlyModule *module = read_ttir(KERNEL("%x = arith.constant 0.0 : f32"));
    TlyOp *constant = module->funcs->body->first;
    for (TlyElem elem = TLY_F8E4NV; elem <= TLY_F64; elem++) {
        for (uint64_t i = 0; i < 256; i++) {
            TlyError error = {0};
            constant->results[0]->type = tly_scalar(elem);
            constant->attrs.bits = tly_low_bits(i * 0x9e3779b97f4a7c15ULL, tly_elem_bits(elem));
            char *text = tly_print_module(module, false, &error);
            TlyModule *reread = read_ttir(text);
            cr_assert_eq(reread->funcs->body->first->attrs.bits, constant->attrs.bits, "%s", text);
            tly_module_destroy(reread);
            free(text);
        }
    }
    tly_module_destroy(module);
}

Test(text, locations_and_names_survive) {
    TlyModule *module = read_ttir("#a = loc(\"a.py\":3:4)\n" KERNEL(
        "%0 = arith.addi %n, %n : i32 loc(#c)\n"
        "  %1 = arith.muli %n, %n : i32") "#b = loc(\"x_1\"(fused<\"f\">[\"b.py\":7:8]))\n#c = loc(callsite(#b at "
                                          "#a))");
    char *text = print_ttir(module, true);
    module = read_ttir(text);
    const TlyOp *sum = find_op(module, TLY_OP_ADDI), *product = find_op(module, TLY_OP_MULI);
    cr_expect_str_eq(sum->results[0]->name, "x_1");
    cr_expect_str_eq(sum->loc->function, "f");
    cr_expect(sum->loc->line == 7 && sum->loc->column == 8 && sum->loc->caller->line == 3);
    cr_expect_str_eq(sum->loc->caller->file, "a.py");
    cr_expect_str_eq(product->loc->file, "k.ttir");
    cr_expect(product->loc->line == 4 && product->loc->column == 2 && !product->results[0]->name);
    tly_module_destroy(module);
    free(text);
}

Test(text, crlf_bom_and_comments_are_fine) {
    tly_module_destroy(
        read_ttir("\xEF\xBB\xBF// ttg.no\r\nmodule {\r\n tt.func @k() { // }\r\n tt.return\r\n }\r\n}\r\n"));
}

Test(text, the_kernel_is_the_public_function) {
    TlyModule *module = read_ttir("tt.func private @helper() { tt.return }\n" KERNEL("tt.call @helper() : () -> ()"));
    cr_expect_str_eq(module->funcs->name, "k");
    cr_expect_eq(find_op(module, TLY_OP_CALL)->attrs.callee, module->funcs->next);
    tly_module_destroy(module);
}

Test(text, malformed_text_gets_line_and_column) {
    static const char *const cases[][3] = {
        {"", "k.ttir:1:1:", "the text ends"},
        {KERNEL("%x = arith.addi %n %n : i32"), "k.ttir:2:20:", "expected ','"},
        {KERNEL("%x = arith.addi %n, %m : i32"), "k.ttir:2:21:", "%m is not defined"},
        {KERNEL("%x = arith.addi %n, %f : i32 loc(\"a.py\":9:9)"), "k.ttir:2:1:", "'arith.addi' needs"},
        {KERNEL("%n = ub.poison : i32"), "k.ttir:2:1:", "defined twice"},
        {KERNEL("%x, %y = ub.poison : i32"), "k.ttir:2:1:", "has 1 results"},
        {KERNEL("%x = tt.frobnicate"), "k.ttir:2:6:", "unknown op 'tt.frobnicate'"},
        {KERNEL("%x = ub.poison : tensor<3xi32>"), "k.ttir:2:25:", "powers of two"},
        {KERNEL("%x = arith.constant 256 : i8"), "k.ttir:2:21:", "does not fit"},
        {KERNEL("%x = arith.constant 1.5 : i32"), "k.ttir:2:21:", "no constant of i32"},
        {KERNEL("%x = arith.sitofp %n : i64 to f32"), "k.ttir:2:24:", "is i32, not i64"},
        {KERNEL("%x = arith.cmpi less, %n, %n : i32"), "k.ttir:2:17:", "no predicate"},
        {KERNEL("%x = tt.make_range {start = 0 : i32} : tensor<4xi32>"), "k.ttir:2:1:", "attribute 'end'"},
        {KERNEL("tt.assert %c, \"open : i1"), "k.ttir:2:15:", "closing quote"},
        {KERNEL("gpu.barrier loc(#nowhere)"), "k.ttir:2:17:", "not defined"},
        {KERNEL("tt.call @g() : () -> ()"), "k.ttir:2:1:", "unknown function"},
        {KERNEL("scf.if %c { %x = ub.poison : i1 }\nllvm.intr.assume %x : i1"), "k.ttir:3:18:", "not defined"},
        {KERNEL("cf.br ^b\n^a:"), "k.ttir:2:7:", "label is not defined"},
        {KERNEL("cf.br ^a\n^a: cf.cond_br %c, ^a, ^b\n^b:"), "k.ttir:2:1:", "form a loop"},
        {KERNEL("cf.cond_br %c, ^a, ^b\n^a: %x = ub.poison : i1 cf.br ^b\n^b: llvm.intr.assume %x : i1"),
         "k.ttir:4:5:", "some path"},
        {KERNEL("cf.br ^a(%n : i32)\n^a(%x: f32):"), "k.ttir:2:1:", "arguments that its target takes"},
        {KERNEL("%x = ub.poison : !tt.ptr<tensor<4xf32>>"), "k.ttir:2:25:", "block pointers"},
        {"#l = #ttg.blocked<{order = [0]}>\n" KERNEL(""), "k.ttir:1:6:", "TTGIR"},
        {"module attributes {tly.version = 2 : i32} {}", "k.ttir:1:", "format version 2"},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++)
        expect_refusal(cases[i][0], TLY_ERROR_PROGRAM, cases[i][1], cases[i][2]);
}

static void write_nested_ifs(FILE *out, int depth) {
    fputs("tt.func @k(%c: i1) {", out);
    for (int i = 0; i < depth; i++) fputs("scf.if %c {", out);
    for (int i = 0; i < depth; i++) fputs("}", out);
    fputs("tt.return }", out);
}

static void write_nested_locations(FILE *out, int depth) {
    fputs("#a = loc(", out);
    for (int i = 0; i < depth; i++) fputs("callsite(", out);
}

Test(text, deep_nesting_is_refused, .timeout = 20) {
    char *deepest = generate(write_nested_ifs, TLY_MAX_NESTING), *ifs = generate(write_nested_ifs, 100000);
    char *locations = generate(write_nested_locations, 100000);
    tly_module_destroy(read_ttir(deepest));
    expect_refusal(ifs, TLY_ERROR_LIMIT, "k.ttir:1:", "nested more than");
    expect_refusal(locations, TLY_ERROR_LIMIT, "k.ttir:1:", "nested more than");
    expect_refusal(KERNEL("%x = ub.poison : tensor<2048x1024xi8>"), TLY_ERROR_LIMIT, "k.ttir:2:", "at most 2^20");
    free(deepest);
    free(ifs);
    free(locations);
}

static void write_early_returns(FILE *out, int count) {
    fputs("tt.func @k(%c: i1) {", out);
    for (int i = 0; i < count; i++) fprintf(out, "cf.cond_br %%c, ^out, ^b%d\n^b%d: gpu.barrier\n", i, i);
    fputs("cf.br ^out\n^out: tt.return }", out);
}

Test(text, early_returns_neither_nest_nor_copy, .timeout = 20) {
    enum { COUNT = 10000 };
    char *text = generate(write_early_returns, COUNT);
    TlyModule *module = read_ttir(text);
    cr_expect_lt(module->funcs->op_count, 20 * COUNT);
    tly_module_destroy(module);
    free(text);
}
