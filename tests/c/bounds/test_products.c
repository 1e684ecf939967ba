/* Products of ranges against the bit-accurate model of each matrix unit. */
#include "conformance/bounds/products.h"
#include "tests/c/bounds/random.h"

enum { SIDE = 32, DEPTH = 64, LANES = SIDE * DEPTH };

typedef struct {
    uint64_t bits[LANES];
    double low[LANES], high[LANES], finest[LANES], coarsest[LANES];
} Matrix;

static double exponent(TlyElem elem, double magnitude) {
    return magnitude > 0 ? fmax(tly_binade(magnitude), tly_format(elem).least_normal) : 0;
}

/* One element in `rarity` has a range: itself and a neighbour. */
static Ranges fill(Matrix *matrix, uint64_t *state, TlyElem elem, bool is_tf32, unsigned rarity) {
    for (size_t i = 0; i < LANES; i++) {
        uint64_t bits = matrix->bits[i] = random_number(state, elem, 6) & (is_tf32 ? TLY_TF32_BITS : UINT32_MAX);
        uint64_t other = rarity && next_random(state) % rarity == 0 ? bits ^ (is_tf32 ? 0x2000 : 1) : bits;
        TlyBound x = tly_bound_either(elem, tly_bound_of_bits(elem, bits), tly_bound_of_bits(elem, other), 0);
        matrix->low[i] = x.low;
        matrix->high[i] = x.high;
        matrix->finest[i] = exponent(elem, tly_real_abs(x).low);
        matrix->coarsest[i] = exponent(elem, tly_magnitude(x));
    }
    return (Ranges){matrix->low, matrix->high, matrix->finest, matrix->coarsest};
}

Test(bounds, a_units_rule_on_ranges_holds_its_bits_and_is_exact_on_single_values) {
    static const struct {
        TlyMatrixArithmetic unit;
        TlyElem elem, acc;
    } units[] = {
        {TLY_UNIT_AMPERE, TLY_F16, TLY_F32},
        {TLY_UNIT_AMPERE, TLY_F32, TLY_F32},
        {TLY_UNIT_AMPERE, TLY_F16, TLY_F16},
        {TLY_UNIT_HOPPER_MMA, TLY_BF16, TLY_F32},
        {TLY_UNIT_HOPPER_MMA, TLY_F32, TLY_F32},
        {TLY_UNIT_HOPPER_WGMMA, TLY_F16, TLY_F16},
        {TLY_UNIT_HOPPER_WGMMA, TLY_F8E4NV, TLY_F32},
        {TLY_UNIT_HOPPER_WGMMA, TLY_F8E5, TLY_F16},
        {TLY_UNIT_FMA, TLY_F32, TLY_F32},
    };
    static Matrix a, b, acc;
    uint64_t state = 5;
    for (size_t trial = 0; trial < 6 * TLY_COUNT(units); trial++) {
        TlyMatrixArithmetic unit = units[trial / 6].unit;
        TlyElem elem = units[trial / 6].elem, sum = units[trial / 6].acc;
        unsigned rarity = (unsigned[]){0, 1, 200}[trial % 3];
        bool is_tf32 = elem == TLY_F32 && unit != TLY_UNIT_FMA, is_ordered = trial % 6 < 3;
        TlyFormat format = tly_format(sum);
        RangeProduct product = {SIDE, SIDE, DEPTH, 0, DEPTH, .format = &format};
        product.a = fill(&a, &state, elem, is_tf32, rarity);
        product.b = fill(&b, &state, elem, is_tf32, rarity);
        product.acc = fill(&acc, &state, sum, false, rarity);
        if (!is_ordered)
            tly_ranges_in_any_order(&product, sum == TLY_F16 || tly_elem_is_fp8(elem) ? 0.01 : 0x1p-17, 0);
        else if (unit == TLY_UNIT_FMA)
            tly_ranges_by_fma(&product);
        else
            tly_ranges_by_blocks(&product, tly_matrix_unit_rule(unit, elem, sum));
        tly_matrix_unit_multiply(
            &(TlyMatrixProduct){unit, elem, elem, sum, SIDE, SIDE, DEPTH, a.bits, b.bits, acc.bits});
        for (size_t i = 0; i < SIDE * SIDE; i++) {
            TlyBound bound = tly_reals(acc.low[i], acc.high[i], 0);
            if (!tly_bound_admits(sum, bound, acc.bits[i]) || (is_ordered && !rarity && !tly_is_single(bound)))
                cr_assert_fail("trial %zu: %a, for %a to %a", trial, tly_float_decode(sum, acc.bits[i]), bound.low,
                               bound.high);
        }
    }
}
