/* Whatever the lane arithmetic gives for values inside some bounds lies inside the bound that is derived from them. */
#include "tests/c/bounds/random.h"

enum { TRIALS = 20000 };

static const TlyElem floats[] = {TLY_F16, TLY_BF16, TLY_F32, TLY_F64};
static const TlyElem integers[] = {TLY_I1, TLY_I8, TLY_I32, TLY_I64};

static void expect_inside(const TlyLaneOp *op, TlyBound bound, uint64_t a, uint64_t b, uint64_t result) {
    if (tly_bound_admits(op->to, bound, result)) return;
    cr_assert_fail("%s of %s %#lx and %#lx is %#lx, outside %#lx to %#lx", tly_ops[op->code].name,
                   tly_elem_name(op->from), a, b, result, tly_bound_end(op->to, bound, false),
                   tly_bound_end(op->to, bound, true));
}

static TlyBound real_op(const TlyLaneOp *op, TlyBound a, TlyBound b) {
    TlyFormat format = tly_format(op->from);
    switch (op->code) {
    case TLY_OP_ADDF: return tly_real_add(&format, a, b);
    case TLY_OP_SUBF: return tly_real_add(&format, a, tly_real_negate(b));
    case TLY_OP_MULF: return tly_real_multiply(&format, a, b);
    case TLY_OP_ABSF: return tly_real_abs(a);
    case TLY_OP_CMPF: return tly_real_compare(op->predicate, a, b);
    case TLY_OP_BITCAST: return tly_bound_reinterpret(op->from, op->to, a);
    case TLY_OP_FPTOSI:
    case TLY_OP_FPTOUI: return tly_integer_op(op, a, a);
    default: return tly_real_extreme(op->code, a, b);
    }
}

Test(bounds, float_ops_hold_every_value_and_keep_single_ones_single) {
    static const TlyOpCode codes[] = {TLY_OP_ADDF,    TLY_OP_SUBF,    TLY_OP_MULF,     TLY_OP_ABSF,
                                      TLY_OP_CMPF,    TLY_OP_BITCAST, TLY_OP_FPTOSI,   TLY_OP_FPTOUI,
                                      TLY_OP_MINNUMF, TLY_OP_MAXNUMF, TLY_OP_MINIMUMF, TLY_OP_MAXIMUMF};
    uint64_t state = 1;
    for (size_t i = 0; i < TRIALS * TLY_COUNT(codes); i++) {
        TlyElem elem = floats[next_random(&state) % 4];
        TlyLaneOp op = {codes[i % TLY_COUNT(codes)], elem, elem, TLY_CMP_OEQ + next_random(&state) % 14};
        if (op.code == TLY_OP_CMPF) op.to = TLY_I1;
        if (tly_ops[op.code].form == TLY_FORM_CAST) op.to = TLY_I8 + __builtin_ctz(tly_elem_size(elem));
        uint64_t a = random_bits(&state, elem), b = random_bits(&state, elem), result = tly_lane_eval(&op, a, b, 0);
        expect_inside(&op, real_op(&op, random_bound(&state, elem, a), random_bound(&state, elem, b)), a, b, result);
        TlyBound exact = real_op(&op, tly_bound_of_bits(elem, a), tly_bound_of_bits(elem, b));
        if (exact.least != exact.most) cr_assert_fail("%s of %#lx and %#lx is a range", tly_ops[op.code].name, a, b);
    }
}

Test(bounds, every_code_of_a_narrow_float_comes_back_from_its_bound) {
    for (TlyElem elem = TLY_F8E4NV; elem <= TLY_BF16; elem++)
        for (uint64_t bits = 0; bits < 1U << tly_elem_bits(elem); bits++)
            if (tly_bound_end(elem, tly_bound_of_bits(elem, bits), false) != bits)
                cr_assert_fail("%s %#lx", tly_elem_name(elem), bits);
}

Test(bounds, integer_ops_hold_every_value) {
    uint64_t state = 2;
    for (TlyOpCode code = 0; code < TLY_OP_COUNT; code++) {
        TlyForm form = tly_ops[code].form;
        bool widens = code == TLY_OP_EXTSI || code == TLY_OP_EXTUI,
             converts = code == TLY_OP_SITOFP || code == TLY_OP_UITOFP;
        bool is_unary = form == TLY_FORM_INT_UNARY || widens || converts || code == TLY_OP_TRUNCI;
        for (size_t i = 0; (is_unary || form == TLY_FORM_INT_BINARY || code == TLY_OP_CMPI) && i < TRIALS; i++) {
            TlyElem elem = integers[next_random(&state) % 4];
            TlyElem to = code == TLY_OP_CMPI     ? TLY_I1
                         : widens                ? TLY_I64
                         : converts              ? TLY_F32
                         : code == TLY_OP_TRUNCI ? TLY_I8
                                                 : elem;
            TlyLaneOp op = {code, elem, to, next_random(&state) % 10};
            uint64_t a = random_bits(&state, elem), b = is_unary ? a : random_bits(&state, elem);
            TlyBound x = random_bound(&state, elem, a), y = is_unary ? x : random_bound(&state, elem, b);
            expect_inside(&op, tly_integer_op(&op, x, y), a, b, tly_lane_eval(&op, a, b, 0));
        }
    }
}

Test(bounds, a_sum_holds_its_product_fused_or_not) {
    uint64_t state = 3;
    for (size_t i = 0; i < 10 * TRIALS; i++) {
        TlyElem elem = floats[i % 4];
        TlyFormat format = tly_format(elem);
        TlyLaneOp times = {TLY_OP_MULF, elem, elem}, plus = {TLY_OP_ADDF, elem, elem}, fused = {TLY_OP_FMA, elem, elem};
        uint64_t a = random_bits(&state, elem), b = random_bits(&state, elem), product = tly_lane_eval(&times, a, b, 0);
        uint64_t c = i % 3 ? random_bits(&state, elem) : product ^ 1ULL << (tly_elem_bits(elem) - 1);
        TlyBound sum = tly_real_multiply(&format, random_bound(&state, elem, a), tly_bound_of_bits(elem, b));
        sum = tly_real_add(&format, sum, tly_bound_of_bits(elem, c));
        expect_inside(&plus, sum, product, c, tly_lane_eval(&plus, product, c, 0));
        expect_inside(&fused, sum, a, b, tly_lane_eval(&fused, a, b, c));
    }
}

Test(bounds, a_sum_holds_every_order) {
    enum { MOST = 40 };
    uint64_t state = 4;
    for (size_t i = 0; i < TRIALS; i++) {
        TlyElem elem = floats[i % 4];
        TlyFormat format = tly_format(elem);
        TlyLaneOp plus = {TLY_OP_ADDF, elem, elem};
        uint64_t terms[MOST];
        size_t count = 1 + next_random(&state) % (i % 3 ? MOST : 5);
        TlySum sum = TLY_EMPTY_SUM;
        for (size_t j = 0; j < count; j++) {
            terms[j] = i % 3 ? random_number(&state, elem, 1 + (int)(i % 20)) : random_bits(&state, elem);
            tly_sum_add(&format, &sum, tly_bound_of_bits(elem, terms[j]));
        }
        for (; count > 1; count--) {
            size_t from = next_random(&state) % count, to = i % 5 ? next_random(&state) % (count - 1) : 0;
            uint64_t term = terms[from];
            terms[from] = terms[count - 1];
            terms[to] = tly_lane_eval(&plus, terms[to], term, 0);
        }
        expect_inside(&plus, tly_sum_total(&format, &sum, false), i, 0, terms[0]);
    }
}

Test(bounds, a_sum_of_small_integers_is_exact_until_it_no_longer_fits) {
    TlyFormat format = tly_format(TLY_F16);
    TlySum sum = TLY_EMPTY_SUM;
    for (int i = 0; i < 2000; i++) tly_sum_add(&format, &sum, tly_reals(1, 1, 0));
    cr_assert(tly_is_single(tly_sum_total(&format, &sum, false)));
    for (int i = 0; i < 1000; i++) tly_sum_add(&format, &sum, tly_reals(1, 1, 0));
    cr_assert(tly_sum_total(&format, &sum, false).low <= 2048, "adding one at a time stops at 2048");
}
