/* The number formats, and the lane arithmetic's edge cases. */
#include <criterion/criterion.h>

#include "compiler/ir/lane.h"

Test(number, every_narrow_code_survives_a_round_trip) {
    for (TlyElem elem = TLY_F8E4NV; elem <= TLY_BF16; elem++) {
        for (uint64_t bits = 0; bits < 1U << tly_elem_bits(elem); bits++) {
            double value = tly_float_decode(elem, bits);
            bool saturates = (elem == TLY_F8E5 && isinf(value)) || (elem == TLY_F8E4B15 && fabs(value) > 1.75);
            if (isnan(value) || saturates) continue;
            cr_assert_eq(tly_float_encode(elem, value, TLY_ROUND_NEAREST_EVEN), bits, "%s", tly_elem_name(elem));
            cr_assert_eq(tly_float_encode(elem, value, TLY_ROUND_TOWARD_ZERO), bits, "%s", tly_elem_name(elem));
        }
    }
}

Test(number, narrowing_rounds_and_saturates) {
    static const struct {
        TlyElem elem;
        double value, nearest, toward_zero;
    } cases[] = {
        {TLY_BF16, 257, 256, 256},
        {TLY_BF16, 259, 260, 258},
        {TLY_BF16, 511.5, 512, 510},
        {TLY_F16, 65520, INFINITY, 65504},
        {TLY_F16, 0x1p-25, 0, 0},
        {TLY_F16, 0x1.01p-25, 0x1p-24, 0},
        {TLY_F8E4NV, 1000, 448, 448},
        {TLY_F8E4NV, -INFINITY, -448, -448},
        {TLY_F8E5, INFINITY, 57344, INFINITY},
        {TLY_F8E4B8, 1e9, 240, 240},
        {TLY_F32, 1e300, INFINITY, 0x1.fffffep127},
        {TLY_F32, 1 + 0x1.8p-24, 1 + 0x1p-23, 1},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        TlyElem elem = cases[i].elem;
        double value = cases[i].value;
        cr_expect_eq(tly_float_decode(elem, tly_float_encode(elem, value, TLY_ROUND_NEAREST_EVEN)), cases[i].nearest);
        cr_expect_eq(tly_float_decode(elem, tly_float_encode(elem, value, TLY_ROUND_TOWARD_ZERO)),
                     cases[i].toward_zero);
    }
}

Test(lane, undefined_and_delicate_cases_have_fixed_values) {
    static const struct {
        TlyLaneOp op;
        uint64_t a, b, c, want;
    } cases[] = {
        {{TLY_OP_DIVSI, TLY_I32, TLY_I32}, 7, 0, 0, 0xffffffff},
        {{TLY_OP_DIVSI, TLY_I32, TLY_I32}, 0xfffffff9, 2, 0, 0xfffffffd},
        {{TLY_OP_DIVSI, TLY_I64, TLY_I64}, 1ULL << 63, ~0ULL, 0, 1ULL << 63},
        {{TLY_OP_REMSI, TLY_I64, TLY_I64}, 1ULL << 63, ~0ULL, 0, 0},
        {{TLY_OP_SHLI, TLY_I32, TLY_I32}, 1, 32, 0, 0},
        {{TLY_OP_SHRSI, TLY_I8, TLY_I8}, 0x80, 200, 0, 0xff},
        {{TLY_OP_ADDI, TLY_I1, TLY_I1}, 1, 1, 0, 0},
        {{TLY_OP_FPTOSI, TLY_F32, TLY_I32}, 0x7f800000, 0, 0, 0x7fffffff},
        {{TLY_OP_FPTOSI, TLY_F32, TLY_I64}, 0x7fc00000, 0, 0, 0},
        {{TLY_OP_FPTOUI, TLY_F32, TLY_I8}, 0xbf800000, 0, 0, 0},
        {{TLY_OP_MAXNUMF, TLY_F32, TLY_F32}, 0x80000000, 0, 0, 0},
        {{TLY_OP_MINNUMF, TLY_F32, TLY_F32}, 0xffc00001, 0x3f800000, 0, 0x3f800000},
        {{TLY_OP_ADDF, TLY_F32, TLY_F32}, 0xffc00001, 0, 0, TLY_NAN32},
        /* Just above a tie, by a bit that a double cannot hold. */
        {{TLY_OP_UITOFP, TLY_I64, TLY_F32}, (1ULL << 63) + (1ULL << 39) + 1, 0, 0, 0x5f000001},
        /* 17 * 17 is a tie in bf16, which the least subnormal breaks. */
        {{TLY_OP_FMA, TLY_BF16, TLY_BF16}, 0x4188, 0x4188, 1, 0x4391},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++)
        cr_expect_eq(tly_lane_eval(&cases[i].op, cases[i].a, cases[i].b, cases[i].c), cases[i].want, "case %zu", i);
}
