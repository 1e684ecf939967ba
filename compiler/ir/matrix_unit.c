/* A unit takes a block of exact products, aligns them and the accumulator to the largest exponent, drops the bits
 * below a fixed width, adds, and rounds once. The widths are those of Xie et al. (arXiv 2511.10909) and of Khattak
 * and Mikaitis (arXiv 2512.07004). */
#include "compiler/ir/matrix_unit.h"

#include "compiler/ir/clones.h"
#include "compiler/ir/number.h"

enum { ROWS = 16, COLUMNS = 32, MAX_BLOCK = 32 };
enum { F32_MANTISSA = 23, F32_BIAS = 127, F64_MANTISSA = 52, F64_BIAS = 1023 };
enum { NO_EXPONENT = -1024, NOT_FINITE = 4096 }; /* exponents that stay apart from all others when two are added */

/* A number as a unit holds it. Subnormals are not normalised. */
typedef struct {
    float significand;
    int32_t exponent;
} Factor;

static inline double power_of_two(int exponent) {
    return tly_from_bits((uint64_t)(exponent + F64_BIAS) << F64_MANTISSA);
}

/* Without branches, so that a loop of it is vectorized. */
static inline Factor split(TlyFloatFormat format, unsigned sign_bit, uint32_t bits) {
    uint32_t sign = 1U << sign_bit, code = bits & (sign - 1), field = code >> format.mantissa_bits;
    uint32_t unit = 1U << format.mantissa_bits, digits = (code & (unit - 1)) | (field ? unit : 0);
    uint32_t beyond = format.has_no_nan ? sign : format.largest + 1;
    bool is_nan = ((code >= beyond) & (code != format.infinity)) | (format.nan_is_negative_zero & (bits == sign));
    float magnitude = (float)(int32_t)digits * tly_from_bitsf((F32_BIAS - format.mantissa_bits) << F32_MANTISSA);
    uint32_t significand = is_nan ? TLY_NAN32 : code >= beyond ? 0x7f800000 : tly_to_bitsf(magnitude);
    int32_t exponent = code ? TLY_MAX((int32_t)field, 1) - format.bias : NO_EXPONENT;
    return (Factor){tly_from_bitsf(significand | bits >> sign_bit << 31),
                    (is_nan | (code >= beyond)) ? NOT_FINITE : exponent};
}

static inline Factor split_value(TlyElem elem, uint64_t bits) {
    return split(tly_float_formats[elem], tly_elem_bits(elem) - 1, (uint32_t)bits);
}

typedef struct {
    float significands[MAX_BLOCK * COLUMNS];
    int32_t exponents[MAX_BLOCK * COLUMNS];
} Factors;

static inline void split_all(TlyMatrixArithmetic unit, TlyElem elem, const uint32_t *restrict bits, size_t count,
                             Factors *restrict factors) {
    TlyFloatFormat format = tly_float_formats[elem];
    unsigned sign_bit = tly_elem_bits(elem) - 1;
    uint32_t kept = elem == TLY_F32 && unit != TLY_UNIT_FMA ? TLY_TF32_BITS : UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        Factor factor = split(format, sign_bit, bits[i] & kept);
        factors->significands[i] = factor.significand;
        factors->exponents[i] = factor.exponent;
    }
}

/* Truncates significand * 2^shift. The clamp only keeps the scale a normal number. */
static inline int32_t aligned(float significand, int32_t shift) {
    return (int32_t)(significand * tly_from_bitsf((uint32_t)(TLY_MAX(shift, -8) + F32_BIAS) << F32_MANTISSA));
}

/* One block of products, for a column of results. `a` has ROWS factors for each k; `b` has `step`, from `column` on. */
typedef struct {
    const Factors *a, *b;
    size_t column, step, depth;
} Terms;

static inline Factor left_factor(Terms terms, size_t k, size_t row) {
    return (Factor){terms.a->significands[k * ROWS + row], terms.a->exponents[k * ROWS + row]};
}

static inline Factor right_factor(Terms terms, size_t k) {
    return (Factor){terms.b->significands[k * terms.step + terms.column],
                    terms.b->exponents[k * terms.step + terms.column]};
}

/* Raises each row's `top` to the largest exponent of every `stride`-th product from `first` on, and adds those up in
 * units of 2^(top - width). Each is below 4, and at most 16 have 25 fraction bits, so their sum fits. Rows that are
 * not finite convert junk. */
static inline void add_aligned(Terms terms, size_t first, size_t stride, int32_t width, int32_t *restrict top,
                               uint32_t *restrict sums) {
    for (size_t k = first; k < terms.depth; k += stride) {
        int32_t exponent = right_factor(terms, k).exponent;
#pragma omp simd
        for (size_t row = 0; row < ROWS; row++)
            top[row] = TLY_MAX(top[row], terms.a->exponents[k * ROWS + row] + exponent);
    }
    for (size_t k = first; k < terms.depth; k += stride) {
        Factor b = right_factor(terms, k);
#pragma omp simd
        for (size_t row = 0; row < ROWS; row++)
            sums[row] += (uint32_t)aligned(terms.a->significands[k * ROWS + row] * b.significand,
                                           terms.a->exponents[k * ROWS + row] + b.exponent + width - top[row]);
    }
}

/* NVIDIA */

TlyBlockRule tly_matrix_unit_rule(TlyMatrixArithmetic unit, TlyElem elem, TlyElem acc_elem) {
    unsigned newer = unit != TLY_UNIT_AMPERE, block = (16 << newer) / tly_elem_size(elem);
    int least = (acc_elem == TLY_F16 ? -20 : -132) - (int)newer;
    return tly_elem_is_fp8(elem) ? (TlyBlockRule){block, 13, 13, least}
                                 : (TlyBlockRule){block, 24 + newer, F32_MANTISSA, least};
}

static uint32_t round_sum(TlyBlockRule rule, TlyElem acc_elem, double sum) {
    if (acc_elem == TLY_F32 && isfinite(sum) && fabs(sum) >= 0x1p128) sum = copysign(INFINITY, sum);
    TlyRounding rounding = acc_elem == TLY_F32 ? TLY_ROUND_TOWARD_ZERO : TLY_ROUND_NEAREST_EVEN;
    uint32_t bits = (uint32_t)tly_float_encode(acc_elem, sum, rounding);
    if (acc_elem == TLY_F32 && !isnan(sum)) bits &= UINT32_MAX << (F32_MANTISSA - rule.result_bits);
    return tly_low_bits(bits, tly_elem_bits(acc_elem) - 1) ? bits : 0;
}

static inline void fuse_column(TlyBlockRule rule, Terms terms, TlyElem acc_elem, uint32_t *restrict acc) {
    TlyFloatFormat format = tly_float_formats[acc_elem];
    unsigned sign_bit = tly_elem_bits(acc_elem) - 1;
    int32_t top[ROWS], exponents[ROWS], width = (int32_t)rule.fraction_bits, unusual = 0;
    uint32_t sums[ROWS] = {0};
    float significands[ROWS];
    double totals[ROWS];
#pragma omp simd
    for (size_t row = 0; row < ROWS; row++) {
        Factor factor = split(format, sign_bit, acc[row]);
        significands[row] = factor.significand;
        exponents[row] = factor.exponent;
        top[row] = TLY_MAX(factor.exponent, rule.least_exponent);
    }
    add_aligned(terms, 0, 1, width, top, sums);
    uint64_t kept = UINT64_MAX << (F64_MANTISSA - rule.result_bits);
#pragma omp simd reduction(| : unusual)
    for (size_t row = 0; row < ROWS; row++) {
        double units =
            (double)(int32_t)sums[row] + (double)aligned(significands[row], exponents[row] + width - top[row]);
        totals[row] = units * power_of_two(top[row] - width);
        acc[row] = tly_to_bitsf((float)tly_from_bits(tly_to_bits(totals[row]) & kept));
        unusual |= (top[row] < -100) & (units != 0);
        unusual |= top[row] > 120;
    }
    if (!unusual && acc_elem == TLY_F32) return;
    for (size_t row = 0; row < ROWS; row++) {
        if (top[row] > NOT_FINITE / 2) {
            totals[row] = significands[row];
            for (size_t k = 0; k < terms.depth; k++)
                totals[row] += left_factor(terms, k, row).significand * right_factor(terms, k).significand;
        }
        acc[row] = round_sum(rule, acc_elem, totals[row]);
    }
}

/* AMD, and chains. Their accumulators are f32. */

static inline float value_of(Factor factor) {
    return factor.significand *
           tly_from_bitsf((uint32_t)(TLY_MIN(TLY_MAX(factor.exponent, 1 - F32_BIAS), F32_BIAS) + F32_BIAS)
                          << F32_MANTISSA);
}

static inline void chain_column(Terms terms, uint32_t *restrict acc) {
    for (size_t k = 0; k < terms.depth; k++) {
        float b = value_of(right_factor(terms, k));
        for (size_t row = 0; row < ROWS; row++)
            acc[row] = tly_canonicalf(fmaf(value_of(left_factor(terms, k, row)), b, tly_from_bitsf(acc[row])));
    }
}

static inline float flushed(float value) { return fabsf(value) < 0x1p-126F ? copysignf(0, value) : value; }
static inline float normal_value(Factor factor) { return fabsf(factor.significand) < 1 ? 0 : value_of(factor); }

/* CDNA2 adds four products as a tree of f32 sums, and flushes at every step. */
static inline void pair_column(Terms terms, uint32_t *restrict acc) {
    float products[4][ROWS] = {{0}};
    for (size_t k = 0; k < terms.depth; k++) {
        float b = normal_value(right_factor(terms, k));
        for (size_t row = 0; row < ROWS; row++)
            products[k][row] = flushed(normal_value(left_factor(terms, k, row)) * b + 0.0F);
    }
    for (size_t row = 0; row < ROWS; row++) {
        float sum =
            flushed(flushed(products[0][row] + products[1][row]) + flushed(products[2][row] + products[3][row]));
        acc[row] = tly_canonicalf(flushed(normal_value(split_value(TLY_F32, acc[row])) + sum));
    }
}

/* Rounds value * 2^shift down. The clamp only keeps the scale a normal number. */
static inline double lowered(double value, int32_t shift) { return floor(value * power_of_two(TLY_MAX(shift, -64))); }

/* CDNA3 sums a block's products apart from the accumulator, and fp8's even and odd ones apart from each other.
 * Where those sums meet, bits are dropped by rounding down. A product overflows as an f32 would. */
static inline void late_column(Terms terms, size_t groups, uint32_t *restrict acc) {
    int32_t tops[2][ROWS];
    uint32_t sums[2][ROWS] = {{0}};
    for (size_t row = 0; row < ROWS; row++) tops[0][row] = tops[1][row] = NO_EXPONENT / 2;
    for (size_t group = 0; group < groups; group++) add_aligned(terms, group, groups, 24, tops[group], sums[group]);
    for (size_t row = 0; row < ROWS; row++) {
        Factor c = split_value(TLY_F32, acc[row]);
        int32_t inner = TLY_MAX(tops[0][row], tops[1][row]), top = TLY_MAX(TLY_MAX(inner, c.exponent), 1 - F32_BIAS);
        float special = isfinite(c.significand) ? 0 : c.significand;
        for (size_t k = 0; top > F32_BIAS - 2 && k < terms.depth; k++) {
            float product = value_of(left_factor(terms, k, row)) * value_of(right_factor(terms, k));
            special += isfinite(product) ? 0 : product;
        }
        double sum =
            lowered((int32_t)sums[0][row], tops[0][row] - inner) + lowered((int32_t)sums[1][row], tops[1][row] - inner);
        double addend = groups == 2 && c.exponent < top - 25 ? 0 : lowered(c.significand, 24 + c.exponent - top);
        double total = (lowered(sum, 7 + inner - top) + addend * 128 + 0.0) * power_of_two(top - 31);
        acc[row] = tly_canonicalf(special != 0 ? special : (float)total);
    }
}

/* Panels */

TLY_CLONED static void fuse_panel(const TlyMatrixProduct *product, size_t first_row, size_t first_column) {
    TlyBlockRule rule = tly_matrix_unit_rule(product->unit, product->a_elem, product->acc_elem);
    TlyMatrixArithmetic unit = product->unit;
    if (unit == TLY_UNIT_CDNA2 || unit == TLY_UNIT_CDNA3)
        rule.block = unit == TLY_UNIT_CDNA2 ? 4 : 16 / tly_elem_size(product->a_elem);
    size_t rows = TLY_MIN(product->rows - first_row, ROWS), columns = TLY_MIN(product->columns - first_column, COLUMNS);
    size_t a_step = product->depth, b_step = product->columns;
    uint64_t *results = product->acc + first_row * b_step + first_column;
    uint32_t acc[COLUMNS][ROWS], bits[MAX_BLOCK * COLUMNS];
    Factors a, b;
    for (size_t column = 0; column < columns; column++)
        for (size_t row = 0; row < ROWS; row++) acc[column][row] = row < rows ? results[row * b_step + column] : 0;
    for (size_t first = 0; first < product->depth; first += rule.block) {
        size_t depth = TLY_MIN(product->depth - first, rule.block);
        const uint64_t *left = product->a + first_row * a_step + first;
        const uint64_t *right = product->b + first * b_step + first_column;
        if (rows < ROWS) memset(bits, 0, depth * ROWS * sizeof *bits);
        for (size_t row = 0; row < rows; row++)
            for (size_t k = 0; k < depth; k++) bits[k * ROWS + row] = left[row * a_step + k];
        split_all(unit, product->a_elem, bits, depth * ROWS, &a);
        for (size_t k = 0; k < depth; k++)
            for (size_t column = 0; column < columns; column++) bits[k * columns + column] = right[k * b_step + column];
        split_all(unit, product->b_elem, bits, depth * columns, &b);
        for (size_t column = 0; column < columns; column++) {
            Terms terms = {&a, &b, column, columns, depth};
            switch (unit) {
            case TLY_UNIT_FMA: chain_column(terms, acc[column]); break;
            case TLY_UNIT_CDNA2: pair_column(terms, acc[column]); break;
            case TLY_UNIT_CDNA3: late_column(terms, tly_elem_is_fp8(product->a_elem) ? 2 : 1, acc[column]); break;
            default: fuse_column(rule, terms, product->acc_elem, acc[column]);
            }
        }
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++) results[row * b_step + column] = acc[column][row];
}

static uint64_t widen_to_f16(TlyElem elem, uint64_t bits) {
    return tly_float_encode(TLY_F16, tly_float_decode(elem, bits), TLY_ROUND_NEAREST_EVEN);
}

/* Hopper's mma.sync has no fp8 unit. It widens to fp16, sums the even pairs of 32 products and then the odd ones,
 * and adds the accumulator last. */
static void widen_panel(const TlyMatrixProduct *product, size_t first_row, size_t first_column) {
    size_t rows = TLY_MIN(product->rows - first_row, ROWS), columns = TLY_MIN(product->columns - first_column, COLUMNS);
    TlyElem elem = product->acc_elem;
    for (size_t first = 0; first < product->depth; first += MAX_BLOCK) {
        uint64_t a[ROWS * MAX_BLOCK] = {0}, b[MAX_BLOCK * COLUMNS] = {0}, sums[ROWS * COLUMNS] = {0};
        for (size_t k = 0; k < TLY_MIN(product->depth - first, MAX_BLOCK); k++) {
            size_t place = (k & 2) * (MAX_BLOCK / 4) + k / 4 * 2 + k % 2;
            for (size_t row = 0; row < rows; row++)
                a[row * MAX_BLOCK + place] =
                    widen_to_f16(product->a_elem, product->a[(first_row + row) * product->depth + first + k]);
            for (size_t column = 0; column < columns; column++)
                b[place * columns + column] =
                    widen_to_f16(product->b_elem, product->b[(first + k) * product->columns + first_column + column]);
        }
        fuse_panel(&(TlyMatrixProduct){product->unit, TLY_F16, TLY_F16, elem, rows, columns, MAX_BLOCK, a, b, sums}, 0,
                   0);
        for (size_t i = 0; i < rows * columns; i++) {
            uint64_t *acc = &product->acc[(first_row + i / columns) * product->columns + first_column + i % columns];
            double total = tly_float_decode(elem, *acc) + tly_float_decode(elem, sums[i]);
            *acc = tly_float_encode(elem, total, TLY_ROUND_NEAREST_EVEN);
        }
    }
}

/* A chain for the accumulators that panels do not take. */
static uint64_t chain(const TlyMatrixProduct *product, const uint64_t *a, const uint64_t *b, uint64_t acc) {
    TlyElem elem = product->acc_elem;
    if (tly_elem_is_int(elem)) {
        unsigned a_bits = tly_elem_bits(product->a_elem), b_bits = tly_elem_bits(product->b_elem);
        for (size_t k = 0; k < product->depth; k++)
            acc += (uint64_t)tly_sign_extend(a[k], a_bits) * (uint64_t)tly_sign_extend(b[k * product->columns], b_bits);
        return tly_low_bits(acc, tly_elem_bits(elem));
    }
    for (size_t k = 0; k < product->depth; k++) {
        double x = tly_float_decode(product->a_elem, a[k]),
               y = tly_float_decode(product->b_elem, b[k * product->columns]);
        acc = tly_float_encode(elem, fma(x, y, tly_float_decode(elem, acc)), TLY_ROUND_NEAREST_EVEN);
    }
    return acc;
}

void tly_matrix_unit_multiply(const TlyMatrixProduct *product) {
    TlyMatrixArithmetic unit = product->unit;
    bool is_nvidias = unit >= TLY_UNIT_AMPERE && unit <= TLY_UNIT_HOPPER_WGMMA;
    if (product->a_elem == TLY_F64 || (product->acc_elem != TLY_F32 && !(is_nvidias && product->acc_elem == TLY_F16))) {
        uint64_t *acc = product->acc;
        for (size_t row = 0; row < product->rows; row++)
            for (size_t column = 0; column < product->columns; column++, acc++)
                *acc = chain(product, product->a + row * product->depth, product->b + column, *acc);
        return;
    }
    bool widens = unit == TLY_UNIT_HOPPER_MMA && tly_elem_is_fp8(product->a_elem);
    for (size_t row = 0; row < product->rows; row += ROWS)
        for (size_t column = 0; column < product->columns; column += COLUMNS)
            (widens ? widen_panel : fuse_panel)(product, row, column);
}

uint64_t tly_matrix_unit_sum(TlyMatrixArithmetic unit, TlyElem a_elem, const uint64_t *a, TlyElem b_elem,
                             const uint64_t *b, size_t depth, TlyElem acc_elem, uint64_t acc) {
    tly_matrix_unit_multiply(&(TlyMatrixProduct){unit, a_elem, b_elem, acc_elem, 1, 1, depth, a, b, &acc});
    return acc;
}
