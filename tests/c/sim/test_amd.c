/* AMD's lanes, matrices and arithmetic. */
#include "tests/c/sim/bench.h"

#define STORE "\n%slot = getelementptr i32, ptr addrspace(1) %out, i32 %t\nstore i32 %r, ptr addrspace(1) %slot"
#define DPP(control, rows, zero) \
    "%r = call i32 @llvm.amdgcn.update.dpp(i32 99, i32 %t, i32 u0x" #control ", i32 " #rows ", i32 15, i1 " #zero ")"
#define AS_BITS(call) "%f = call float " call "\n%r = bitcast float %f to i32"

Test(amd, values) {
    static const struct {
        const char *target, *code; /* it makes %r, an i32 */
        uint32_t lane_0, lane_54;
    } cases[] = {
        {"gfx942", DPP(1b, 15, 1), 3, 53},
        {"gfx942", DPP(111, 15, 0), 99, 53},
        {"gfx942", DPP(10a, 15, 1), 10, 0},
        {"gfx942", DPP(127, 15, 1), 9, 63},
        {"gfx942", DPP(141, 15, 1), 7, 49},
        {"gfx942", DPP(142, 10, 1), 99, 47},
        {"gfx1100", DPP(163, 15, 1), 3, 53},
        {"gfx942", "%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %t, i32 u0x401f)", 16, 38},
        {"gfx942", "%r = call i32 @llvm.amdgcn.ds.bpermute(i32 160, i32 %t)", 40, 40},
        {"gfx1100", "%r = call i32 @llvm.amdgcn.ds.bpermute(i32 160, i32 %t)", 8, 40},
        {"gfx1100",
         "%r = call i32 @llvm.amdgcn.permlanex16(i32 0, i32 %t, i32 u0x76543210, i32 u0xfedcba98, i1 0, i1 0)", 16, 38},
        {"gfx950",
         "%u = add i32 %t, 100\n%p = call {i32, i32} @llvm.amdgcn.permlane32.swap(i32 %t, i32 %u, i1 0, i1 0)\n"
         "%r = extractvalue {i32, i32} %p, 0",
         0, 122},
        {"gfx1100", "%r = call i32 @llvm.amdgcn.readlane(i32 %t, i32 3)", 3, 35},
        {"gfx942",
         "%a = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)\n%r = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %a)", 0,
         54},
        {"gfx942", "%r = call i32 @llvm.amdgcn.perm(i32 u0x11223344, i32 u0x55668077, i32 u0x0c080700)", 0xff1177,
         0xff1177},
        {"gfx942", "%p = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()\n%r = load i32, ptr addrspace(4) %p", 3,
         3},
        {"gfx942", "%r = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float 247.0, float 248.0, i32 5, i1 1)", 0x807f0005,
         0x807f0005},
        {"gfx950", "%r = call i32 @llvm.amdgcn.cvt.pk.bf8.f32(float 1.0, float -65536.0, i32 0, i1 0)", 0xfc3c, 0xfc3c},
        {"gfx942", AS_BITS("@llvm.amdgcn.cvt.f32.fp8(i32 u0x4000, i32 1)"), 0x3f800000, 0x3f800000},
        {"gfx942", AS_BITS("@llvm.amdgcn.exp2(float -127.0)"), 0, 0},
        {"gfx942", AS_BITS("@llvm.exp2(float -127.0)"), 0x400000, 0x400000},
        {"gfx942", AS_BITS("@llvm.amdgcn.fract(float 0xB810000000000000)"), 0x3f7fffff, 0x3f7fffff},
        {"gfx942",
         "call void @llvm.amdgcn.s.setreg(i32 2049, i32 1)\n" AS_BITS(
             "@llvm.experimental.constrained.fadd(float 1.0, float 0x3810000000000000, metadata !\"round.dynamic\", "
             "metadata !\"fpexcept.strict\")"),
         0x3f800001, 0x3f800001},
        {"gfx942",
         "%d = call double @llvm.amdgcn.trig.preop(double 1.0, i32 0)\n%b = bitcast double %d to i64\n%r = trunc i64 "
         "%b to i32",
         0x6dc9c882, 0x6dc9c882},
        {"gfx942",
         "%a = call i8 @llvm.fptosi.sat.i8(double -300.0)\n%b = call i32 @llvm.fptosi.sat.i32(double "
         "0x7FF8000000000000)\n"
         "%c = zext i8 %a to i32\n%r = add i32 %b, %c",
         0x80, 0x80},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        Bench bench = {.target = cases[i].target, .programs = 3};
        char body[768];
        snprintf(body, sizeof body, "%s%s", cases[i].code, STORE);
        run_llvm(&bench, "", body);
        cr_expect(!bench.kind && bench.out[0] == cases[i].lane_0 && bench.out[54] == cases[i].lane_54,
                  "0x%x 0x%x %s from %s", bench.out[0], bench.out[54], bench.message, body);
    }
}

/* Each row has one element of A, of B and of the result, as `matrix_calculator.py --get-register` places them: a lane
 * and an element of its value. A[i][k] = 2 and B[k][j] = 3 must give 6 at D[i][j] and nothing elsewhere. */
Test(amd, matrix_lane_maps) {
    static const struct {
        const char *target, *name, *operand, *result;
        TlyElem elem, acc;
        uint32_t a[2], b[2], d[2];
    } cases[] = {
        {"gfx942", "mfma.f32.32x32x8f16", "<4 x half>", "<16 x float>", TLY_F16, TLY_F32, {54, 3}, {41, 3}, {41, 10}},
        {"gfx942",
         "mfma.f32.16x16x16bf16.1k",
         "<4 x i16>",
         "<4 x float>",
         TLY_BF16,
         TLY_F32,
         {43, 1},
         {38, 1},
         {38, 3}},
        {"gfx942", "mfma.f32.32x32x2f32", "float", "<16 x float>", TLY_F32, TLY_F32, {59, 0}, {50, 0}, {18, 15}},
        {"gfx942", "mfma.f32.16x16x8.xf32", "<2 x float>", "<4 x float>", TLY_F32, TLY_F32, {37, 1}, {46, 1}, {30, 1}},
        {"gfx942", "mfma.f32.32x32x16.bf8.bf8", "i64", "<16 x float>", TLY_F8E5B16, TLY_F32, {45, 3}, {62, 3}, {62, 5}},
        {"gfx942", "mfma.i32.16x16x32.i8", "i64", "<4 x i32>", TLY_I8, TLY_I32, {46, 5}, {35, 5}, {51, 2}},
        {"gfx90a", "mfma.i32.32x32x8i8", "i32", "<16 x i32>", TLY_I8, TLY_I32, {51, 2}, {39, 2}, {7, 11}},
        {"gfx90a", "mfma.f64.16x16x4f64", "double", "<4 x double>", TLY_F64, TLY_F64, {57, 0}, {52, 0}, {20, 2}},
        {"gfx1100",
         "wmma.f32.16x16x16.f16",
         "<16 x half>",
         "<8 x float>",
         TLY_F16,
         TLY_F32,
         {11, 13},
         {5, 13},
         {21, 5}},
        {"gfx1100", "wmma.i32.16x16x16.iu8", "<4 x i32>", "<8 x i32>", TLY_I8, TLY_I32, {6, 9}, {12, 9}, {12, 3}},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        bool is_wmma = *cases[i].name == 'w', is_integer = cases[i].elem == TLY_I8;
        Bench bench = {.target = cases[i].target, .threads = is_wmma ? 32 : 64};
        size_t size = tly_elem_size(cases[i].elem);
        for (size_t side = 0; side < 2; side++) {
            const uint32_t *place = side ? cases[i].b : cases[i].a;
            uint64_t bits = is_integer ? 2 + side : tly_float_encode(cases[i].elem, 2.0 + side, TLY_ROUND_NEAREST_EVEN);
            for (size_t copy = 0; copy <= is_wmma; copy++)
                memcpy((char *)bench.in + (place[0] + 16 * copy) * 64 + side * 32 + place[1] * size, &bits, size);
        }
        const char *operand = cases[i].operand, *result = cases[i].result, *sign = is_wmma && is_integer ? "i1 1," : "";
        char body[1024];
        snprintf(body, sizeof body,
                 "%%p = getelementptr [64 x i8], ptr addrspace(1) %%in, i32 %%t\n%%q = getelementptr i8, ptr "
                 "addrspace(1) %%p, i32 32\n"
                 "%%a = load %s, ptr addrspace(1) %%p, align 4\n%%b = load %s, ptr addrspace(1) %%q, align 4\n"
                 "%%d = call %s @llvm.amdgcn.%s(%s %s %%a, %s %s %%b, %s zeroinitializer %s)\n"
                 "%%o = getelementptr [64 x i8], ptr addrspace(1) %%out, i32 %%t\nstore %s %%d, ptr addrspace(1) %%o, "
                 "align 4",
                 operand, operand, result, cases[i].name, sign, operand, sign, operand, result,
                 !is_wmma     ? ", i32 0, i32 0, i32 0"
                 : is_integer ? ", i1 0"
                              : "",
                 result);
        EXPECT_RUNS(bench, run_llvm(&bench, "", body));
        uint32_t wanted[WORDS] = {0};
        uint64_t six = is_integer ? 6 : tly_float_encode(cases[i].acc, 6, TLY_ROUND_NEAREST_EVEN);
        memcpy((char *)wanted + cases[i].d[0] * 64 + cases[i].d[1] * tly_elem_size(cases[i].acc), &six,
               tly_elem_size(cases[i].acc));
        cr_expect_arr_eq(bench.out, wanted, sizeof wanted, "%s", cases[i].name);
    }
}

#define EXCHANGE(between)                                                                                 \
    "%p = getelementptr i32, ptr addrspace(3) @smem, i32 %t\nstore i32 %t, ptr addrspace(3) %p\n" between \
    "\nload i32, ptr addrspace(3) @smem"
#define FENCED(barrier) "fence release\ncall void @llvm.amdgcn." barrier "()\nfence acquire"

Test(amd, reports) {
    Bench bench = {.target = "gfx942"};
    EXPECT_RUNS(bench, run_llvm(&bench, "", EXCHANGE(FENCED("wave.barrier"))));
    EXPECT_REPORT(bench, run_llvm(&bench, "", EXCHANGE("")), "no warp barrier");
    EXPECT_REPORT(bench, run_llvm(&bench, "", EXCHANGE("call void @llvm.amdgcn.s.barrier()")), "barrier with no fence");
    EXPECT_REPORT(bench, run_llvm(&bench, "", "call void asm \"v_nop\", \"\"()"), "v_nop");
    EXPECT_REPORT(
        bench,
        run_llvm(
            &bench, "",
            "call <4 x i32> @llvm.amdgcn.mfma.i32.16x16x16i8(i32 0, i32 0, <4 x i32> poison, i32 0, i32 0, i32 0)"),
        "this target does not have");
    bench.target = "gfx1100";
    EXPECT_RUNS(bench, run_llvm(&bench, "", EXCHANGE(FENCED("s.barrier"))));
    EXPECT_REPORT(bench, run_llvm(&bench, "", EXCHANGE(FENCED("wave.barrier"))), "thread 32");
    EXPECT_REPORT(bench,
                  run_llvm(&bench, "",
                           "%a = insertelement <4 x i32> zeroinitializer, i32 %t, i32 0\n"
                           "call <8 x i32> @llvm.amdgcn.wmma.i32.16x16x16.iu8(i1 1, <4 x i32> %a, i1 1, <4 x i32> %a, "
                           "<8 x i32> poison, i1 0)"),
                  "thread 16: its operands differ from those of lane 0");
}

#define MESSAGE(begin)                                                                   \
    "%d = call i64 @__ockl_" begin "\n%w = zext i32 %t to i64\n"                         \
    "%e = call i64 @__ockl_printf_append_string_n(i64 %d, ptr @format, i64 30, i32 0)\n" \
    "call i64 @__ockl_printf_append_args(i64 %e, i32 2, i64 %w, i64 7, i64 0, i64 0, i64 0, i64 0, i64 0, i32 1)"

Test(amd, printing_and_asserting) {
    char printed[256] = "";
    Bench bench = {.target = "gfx942", .threads = 2, .host = {printed, .print = collect}};
    const char *library =
        "@format = constant [30 x i8] c\"%u %u Assertion `no` failed.\\0A\\00\"\n"
        "define i64 @__ockl_printf_begin(i64) { unreachable }\ndeclare i64 @__ockl_fprintf_stderr_begin()\n"
        "declare i64 @__ockl_printf_append_string_n(i64, ptr, i64, i32)\n"
        "declare i64 @__ockl_printf_append_args(i64, i32, i64, i64, i64, i64, i64, i64, i64, i32)";
    EXPECT_RUNS(bench, run_llvm(&bench, library, MESSAGE("printf_begin(i64 0)")));
    cr_expect_str_eq(printed, "0 7 Assertion `no` failed.\n1 7 Assertion `no` failed.\n");
    run_llvm(&bench, library, MESSAGE("fprintf_stderr_begin()"));
    cr_expect_str_eq(bench.message, "device-side assert failed in program (0, 0, 0), thread 0: no");
}
