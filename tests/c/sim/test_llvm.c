/* What LLVM IR computes, where lanes part ways, and how programs wait for each other. */
#include "tests/c/sim/bench.h"

#define HIGH_WORD "%b = bitcast double %a to <2 x i32>\n%r = extractelement <2 x i32> %b, i32 1"

Test(llvm, a_predicate_makes_an_asynchronous_copy_ignore_its_source) {
    Bench bench = {.in = {0x01020304}};
    EXPECT_RUNS(bench, run_ptx(&bench, "cp.async.ca.shared.global [mine], [$1], 4, first; cp.async.wait_all;"
                                       "ld.shared.b32 r0, [mine]; st.global.b32 [result], r0;"));
    cr_expect_eq(bench.out[0], 0);
    cr_expect_eq(bench.out[1], 0x01020304);
}

Test(llvm, a_constraint_tells_an_asynchronous_copys_length_from_its_predicate) {
    static const struct {
        const char *constraint, *operand;
        uint32_t value;
    } cases[] = {
        {"r", "i32 0", 0}, {"r", "i32 1", 4}, {"r", "i32 4", 0x01020304}, {"b", "i1 0", 0x01020304}, {"b", "i1 1", 0}};
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        Bench bench = {.in = {0x01020304}, .out = {7}};
        char body[512];
        (void)snprintf(body, sizeof body,
                       "call void asm sideeffect \"{ .reg .b32 mine, x; .reg .b64 to; mad.lo.u32 mine, $2, 4, $3;"
                       "cp.async.ca.shared.global [mine], [$1], 4, $4; cp.async.wait_all; ld.shared.b32 x, [mine];"
                       "mad.wide.u32 to, $2, 4, $0; st.global.b32 [to], x; }\", \"l,l,r,r,%s\""
                       "(ptr addrspace(1) %%out, ptr addrspace(1) %%in, i32 %%t, ptr addrspace(3) @smem, %s)",
                       cases[i].constraint, cases[i].operand);
        EXPECT_RUNS(bench, run_llvm(&bench, "", body));
        cr_expect_eq(bench.out[0], cases[i].value, "%s", cases[i].operand);
    }
}

Test(llvm, values) {
    static const struct {
        const char *code; /* it makes %r, an i32 */
        uint32_t value;
    } cases[] = {
        {"%r = sdiv i32 7, 0", 0xffffffff},
        {"%r = sdiv i32 -2147483648, -1", 0x80000000},
        {"%r = srem i32 -7, 4", 0xfffffffd},
        /* The high words of f64 NaNs, as an H100 gave them. */
        {"%a = fmul double 0x7FFFFFFFFFFFFFFF, 0xFFF8000000000001\n" HIGH_WORD, 0xfff80000},
        {"%a = fpext half 0xH7C01 to double\n" HIGH_WORD, 0x7ff80400},
        {"%a = call double @llvm.floor(double 0xFFF8000000000001)\n" HIGH_WORD, 0xfff80000},
        {"%a = call double @llvm.minimum(double 1.0, double 0xFFF8000000000001)\n" HIGH_WORD, 0x7ff80000},
        {"%r = ashr i32 -8, 200", 0xffffffff},
        {"%a = add i24 8388607, 1\n%r = sext i24 %a to i32", 0xff800000},
        {"%a = sext i64 -3 to i128\n%b = mul i128 %a, 36893488147419103232\n%c = lshr i128 %b, 64\n%r = trunc i128 %c "
         "to i32",
         0xfffffffa},
        {"%a = icmp slt i128 -1, 18446744073709551616\n%r = zext i1 %a to i32", 1},
        {"%a = bitcast <4 x i1> <i1 1, i1 0, i1 1, i1 1> to i4\n%r = zext i4 %a to i32", 13},
        {"%a = bitcast <3 x i16> <i16 1, i16 770, i16 4> to <2 x i24>\n%b = extractelement <2 x i24> %a, i32 1\n%r = "
         "zext i24 %b to i32",
         0x403},
        {"%i = add i32 %t, 2\n%a = insertelement <4 x i32> <i32 1, i32 2, i32 3, i32 4>, i32 9, i32 %i\n"
         "%b = shufflevector <4 x i32> %a, <4 x i32> splat (i32 20), <2 x i32> <i32 2, i32 5>\n%r = call i32 "
         "@llvm.vector.reduce.add(<2 x i32> %b)",
         29},
        {"%r = call i32 @llvm.fshl(i32 305419896, i32 -1, i32 36)", 0x2345678f},
        {"%r = call i32 @llvm.fshr(i32 1, i32 2, i32 32)", 2},
        {"%r = call i32 @llvm.ssub.sat(i32 -2147483647, i32 5)", 0x80000000},
        {"%r = call i32 @llvm.scmp.i32.i8(i8 -1, i8 1)", 0xffffffff},
        {"%a = call {i8, i1} @llvm.smul.with.overflow(i8 -16, i8 9)\n%b = extractvalue {i8, i1} %a, 1\n%r = zext i1 %b "
         "to i32",
         1},
        {"%a = call i1 @llvm.is.fpclass(half 0xH8001, i32 16)\n%r = zext i1 %a to i32", 1},
        {"%a = fdiv float 0.0, 0.0\n%r = bitcast float %a to i32", 0x7fffffff},
        {"%a = call float @llvm.round(float -2.5)\n%r = fptosi float %a to i32", 0xfffffffd},
        {"%r = fptosi float 0x7FF8000000000000 to i32", 0},
        {"%r = fptosi double 0x7FF8000000000000 to i32", 0x80000000},
        {"%a = fptosi float 300.75 to i8\n%r = zext i8 %a to i32", 44},
        /* Rounding through f32 would give the even neighbour. */
        {"%a = call bfloat @llvm.fma(bfloat 0xR3F88, bfloat 0xR3F88, bfloat 0xR0D80)\n%b = bitcast bfloat %a to "
         "i16\n%r = zext i16 %b to i32",
         0x3f91},
        {"%a = sitofp i32 16842753 to bfloat\n%b = bitcast bfloat %a to i16\n%r = zext i16 %b to i32", 0x4b81},
        {"%a = call float @llvm.nvvm.add.rp.f(float 1.0, float 0x3810000000000000)\n%r = bitcast float %a to i32",
         0x3f800001},
        {"%a = call float @llvm.nvvm.mul.rn.ftz.f(float 0xB810000000000000, float 0.5)\n%r = bitcast float %a to i32",
         0x80000000},
        {"%r = call i32 @llvm.nvvm.f2ui.rp(float 2.25)", 3},
        {"%r = call i32 @llvm.nvvm.d2i.hi(double 2.0)", 0x40000000},
        {"%a = call i16 @llvm.nvvm.ff.to.e4m3x2.rn(float 1.0e6, float -1.0)\n%r = zext i16 %a to i32", 0x7eb8},
        {"%a = alloca {i8, [3 x i16]}\ncall void @llvm.memcpy(ptr %a, ptr addrspace(4) @table, i64 8, i1 0)\n"
         "%p = getelementptr {i8, [3 x i16]}, ptr %a, i32 0, i32 1, i32 1\n%r = load i32, ptr %p",
         0x00040003},
        {"%p = addrspacecast ptr addrspace(3) @smem to ptr\nstore i32 4, ptr %p\ncmpxchg ptr %p, i32 4, i32 6 "
         "monotonic monotonic\n"
         "%r = atomicrmw umax ptr addrspace(3) @smem, i32 1 monotonic",
         6},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        Bench bench = {.threads = 1};
        char body[512];
        snprintf(body, sizeof body, "%s\nstore i32 %%r, ptr addrspace(1) %%out", cases[i].code);
        run_llvm(&bench, "@table = addrspace(4) constant {i8, [3 x i16]} {i8 1, [3 x i16] [i16 2, i16 3, i16 4]}",
                 body);
        cr_expect(!bench.kind && bench.out[0] == cases[i].value, "0x%x %s from %s", bench.out[0], bench.message, body);
    }
}

/* Each lane takes a code, its upper neighbour's midpoint, and both sides of that. */
Test(llvm, every_half_converts_as_the_reference_does) {
    for (uint32_t first = 0; first < 1 << 16; first += WORDS / 4) {
        Bench bench = {.threads = 1024, .programs = 4};
        for (uint32_t i = 0; i < WORDS; i++) {
            float low = (float)tly_float_decode(TLY_F16, first + i / 4),
                  high = (float)tly_float_decode(TLY_F16, first + i / 4 + 1);
            bench.in[i] = i % 4 ? tly_to_bitsf(isinf(high) ? copysignf(65520, low) : low / 2 + high / 2) + i % 4 - 2
                                : tly_to_bitsf(low);
        }
        EXPECT_RUNS(bench, run_llvm(&bench, "",
                                    "%b = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()\n"
                                    "%p = getelementptr [1024 x float], ptr addrspace(1) %in, i32 %b, i32 %t\n"
                                    "%q = getelementptr [1024 x float], ptr addrspace(1) %out, i32 %b, i32 %t\n"
                                    "%x = load float, ptr addrspace(1) %p\n%h = fptrunc float %x to half\n"
                                    "%y = fpext half %h to float\nstore float %y, ptr addrspace(1) %q"));
        for (uint32_t i = 0; i < WORDS; i++) {
            uint64_t half = tly_float_encode(TLY_F16, tly_from_bitsf(bench.in[i]), TLY_ROUND_NEAREST_EVEN);
            if (bench.out[i] != tly_canonicalf((float)tly_float_decode(TLY_F16, half)))
                cr_assert_fail("0x%x gave 0x%x", bench.in[i], bench.out[i]);
        }
    }
}

/* Lanes leave the loop at different times, its phis exchange values, and all must meet again for the shuffle. */
Test(llvm, lanes_part_and_meet) {
    Bench bench = {0};
    EXPECT_RUNS(
        bench,
        run_llvm(&bench,
                 "define i32 @step(i32 %x) { switch i32 %x, label %other [i32 1, label %one\ni32 3, label %one]\n"
                 "one: ret i32 100\nother: ret i32 %x }",
                 "br label %loop\n"
                 "done: %other = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %a, i32 1, i32 31)\n"
                 "%p = getelementptr i32, ptr addrspace(1) %out, i32 %t\nstore i32 %other, ptr addrspace(1) %p, !dbg "
                 "!1\nret void\n"
                 "loop: %i = phi i32 [0, %entry], [%j, %loop]\n%b = phi i32 [1, %entry], [%c, %loop]\n%a = phi i32 [0, "
                 "%entry], [%b, %loop]\n"
                 "%s = call i32 @step(i32 %i)\n%c = add i32 %a, %s\n%j = add i32 %i, 1\n%more = icmp ult i32 %i, %t\n"
                 "br i1 %more, label %loop, label %done\nunused:"));
    uint32_t a = 0, b = 1;
    for (uint32_t t = 0; t < 64; t++) {
        cr_expect_eq(bench.out[t ^ 1], a);
        uint32_t c = a + (t == 1 || t == 3 ? 100 : t);
        a = b, b = c;
    }
    cr_expect_eq(bench.counts[1].global_requests, 2);
}

Test(llvm, collectives) {
    static const struct {
        const char *ptx;
        uint32_t lane_0, lane_13;
    } cases[] = {
        {"shfl.sync.up.b32 r0|p, t, 6, 0x1800, -1; @!p add.u32 r0, r0, 100;", 100, 113},
        {"shfl.sync.down.b32 r0, t, 2, 0x181f, -1;", 2, 15},
        {"shfl.sync.idx.b32 r0, t, 3, 0x181f, -1;", 3, 11},
        {"setp.lt.u32 p, t, 3; vote.sync.ballot.b32 r0, p, -1;", 7, 7},
        {"setp.lt.u32 p, t, 8; selp.b32 r1, 0xff, 0xffffff00, p; redux.sync.add.u32 r0, t, r1;", 28, 468},
        {"sub.u32 r1, t, 5; redux.sync.min.s32 r0, r1, -1;", -5, -5},
        {"elect.sync _|p, -1; selp.b32 r0, 1, 2, p;", 1, 2},
        {"mad.lo.u32 r0, t, 16, s; mad.lo.u32 r1, t, 0x20002, 0x10000; stmatrix.sync.aligned.m8n8.x1.shared.b16 [r0], "
         "{r1};"
         "bar.warp.sync -1; ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {r0}, [r0];",
         8 << 16, 27 << 16 | 19},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        Bench bench = {.threads = 32};
        char text[512];
        snprintf(text, sizeof text, "%s st.global.b32 [result], r0;", cases[i].ptx);
        EXPECT_RUNS(bench, run_ptx(&bench, text));
        cr_expect(bench.out[0] == cases[i].lane_0 && bench.out[13] == cases[i].lane_13, "0x%x 0x%x from %s",
                  bench.out[0], bench.out[13], text);
    }
}

Test(llvm, printing_and_asserting) {
    char printed[256] = "";
    Bench bench = {.threads = 2, .host = {printed, .print = collect}};
    const char *texts =
        "@format = constant [26 x i8] c\"%2u %lld %.2f %s %04x%%\\0A\\00\\00\"\n@word = constant [3 x i8] c\"%n\\00\"\n"
        "declare i32 @vprintf(ptr, ptr)\ndeclare void @__assertfail(ptr, ptr, i32, ptr, i64)";
    EXPECT_RUNS(
        bench,
        run_llvm(
            &bench, texts,
            "%a = alloca {i32, i64, double, ptr, i32}\n"
            "%v = insertvalue {i32, i64, double, ptr, i32} {i32 0, i64 -5, double 0.5, ptr @word, i32 171}, i32 %t, 0\n"
            "store {i32, i64, double, ptr, i32} %v, ptr %a\ncall i32 @vprintf(ptr @format, ptr %a)"));
    cr_expect_str_eq(printed, " 0 -5 0.50 %n 00ab%\n 1 -5 0.50 %n 00ab%\n");
    EXPECT_REPORT(bench, run_llvm(&bench, texts, "call i32 @vprintf(ptr @word, ptr null)"), "'%n' is not a conversion");
    EXPECT_REPORT(bench, run_llvm(&bench, texts, "call i32 @vprintf(ptr @format, ptr null)"), "out-of-bounds load");
    EXPECT_REPORT(bench,
                  run_llvm(&bench, texts, "call void @__assertfail(ptr @word, ptr null, i32 1, ptr null, i64 1)"),
                  "thread 0: %n");
    cr_expect_eq(bench.kind, TLY_ERROR_ASSERT);
}

Test(waiting, a_barrier_of_the_whole_grid) {
    for (uint32_t threads = 1; threads < 4; threads += 2) {
        Bench bench = {.programs = 300, .host_threads = threads};
        EXPECT_RUNS(bench,
                    run_ptx(&bench, "@first red.global.add.u32 [$0], 1;"
                                    "again: ld.volatile.global.b32 r0, [$0]; setp.lt.u32 p, r0, 300; @p bra again;"
                                    "red.global.add.u32 [$0 + 4], 1;"));
        cr_expect_eq(bench.out[1], 300 * 64);
    }
}

Test(waiting, a_poll_that_never_repeats_itself) {
    Bench bench = {.programs = 3, .host_threads = 1, .threads = 1};
    EXPECT_RUNS(bench, run_ptx(&bench, "red.global.add.u32 [$0], 1; again: red.global.add.u32 [$0 + 4], 1;"
                                       "ld.volatile.global.b32 r0, [$0]; setp.lt.u32 p, r0, 3; @p bra again;"));
    cr_expect_eq(bench.out[0], 3);
}

Test(waiting, lanes_of_one_warp_share_a_lock) {
    Bench bench = {0};
    EXPECT_RUNS(
        bench,
        run_ptx(&bench,
                "again: atom.global.cas.b32 r0, [$0], 0, 1; setp.ne.u32 p, r0, 0; @p bra again;"
                "ld.global.b32 r1, [$0 + 4]; add.u32 r1, r1, 1; st.global.b32 [$0 + 4], r1; st.global.b32 [$0], 0;"));
    cr_expect_eq(bench.out[1], 64);
}

static bool stop(void *context) {
    (void)context;
    return true;
}

Test(waiting, an_endless_kernel_can_be_interrupted) {
    static const char *const loops[] = {"again: bra again;",
                                        "again: ld.global.b32 r0, [$0]; setp.eq.u32 p, r0, 0; @p bra again;"};
    for (size_t i = 0; i < TLY_COUNT(loops); i++) {
        Bench bench = {.programs = 4, .host_threads = 2, .host.should_stop = stop};
        run_ptx(&bench, loops[i]);
        cr_expect_eq(bench.kind, TLY_ERROR_INTERRUPTED);
    }
}
