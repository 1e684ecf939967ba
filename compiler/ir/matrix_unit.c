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

static inline uint32_t operand_bits(TlyElem elem) { return elem == TLY_F32 ? TLY_TF32_BITS : UINT32_MAX; }

/* NVIDIA */

TlyBlockRule tly_matrix_unit_rule(TlyMatrixArithmetic unit, TlyElem elem, TlyElem acc_elem) {
    unsigned newer = unit != TLY_UNIT_AMPERE, block = (16 << newer) / tly_elem_size(elem);
    int least = (acc_elem == TLY_F16 ? -20 : -132) - (int)newer;
    return tly_elem_is_fp8(elem) ? (TlyBlockRule){block, 13, 13, least}
                                 : (TlyBlockRule){block, 24 + newer, F32_MANTISSA, least};
}

typedef struct {
    float significands[MAX_BLOCK * COLUMNS];
    int32_t exponents[MAX_BLOCK * COLUMNS];
} Factors;

static inline void split_all(TlyElem elem, const uint32_t *restrict bits, size_t count, Factors *restrict factors) {
    TlyFloatFormat format = tly_float_formats[elem];
    unsigned sign_bit = tly_elem_bits(elem) - 1;
    uint32_t kept = operand_bits(elem);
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

static uint32_t round_sum(TlyBlockRule rule, TlyElem acc_elem, double sum) {
    if (acc_elem == TLY_F32 && isfinite(sum) && fabs(sum) >= 0x1p128) sum = copysign(INFINITY, sum);
    TlyRounding rounding = acc_elem == TLY_F32 ? TLY_ROUND_TOWARD_ZERO : TLY_ROUND_NEAREST_EVEN;
    uint32_t bits = (uint32_t)tly_float_encode(acc_elem, sum, rounding);
    if (acc_elem == TLY_F32 && !isnan(sum)) bits &= UINT32_MAX << (F32_MANTISSA - rule.result_bits);
    return tly_low_bits(bits, tly_elem_bits(acc_elem) - 1) ? bits : 0;
}

/* One block, for a column of results. `a` has ROWS factors for each k; `b` has `step`, from `column` on. */
static inline void fuse_column(TlyBlockRule rule, const Factors *a, const Factors *b, size_t column, size_t step,
                               size_t depth, TlyElem acc_elem, uint32_t *restrict acc) {
    TlyFloatFormat format = tly_float_formats[acc_elem];
    unsigned sign_bit = tly_elem_bits(acc_elem) - 1;
    int32_t top[ROWS], exponents[ROWS], sums[ROWS] = {0}, width = (int32_t)rule.fraction_bits, unusual = 0;
    float significands[ROWS];
    double totals[ROWS];
#pragma omp simd
    for (size_t row = 0; row < ROWS; row++) {
        Factor factor = split(format, sign_bit, acc[row]);
        significands[row] = factor.significand;
        exponents[row] = factor.exponent;
        top[row] = TLY_MAX(factor.exponent, rule.least_exponent);
    }
    for (size_t k = 0; k < depth; k++) {
        int32_t exponent = b->exponents[k * step + column];
#pragma omp simd
        for (size_t row = 0; row < ROWS; row++) top[row] = TLY_MAX(top[row], a->exponents[k * ROWS + row] + exponent);
    }
    /* At most 16 products have 25 fraction bits, and each is below 4, so their sum fits. Rows that are not finite
     * convert junk, which is replaced below. */
    for (size_t k = 0; k < depth; k++) {
        int32_t exponent = b->exponents[k * step + column] + width;
        float significand = b->significands[k * step + column];
#pragma omp simd
        for (size_t row = 0; row < ROWS; row++)
            sums[row] =
                (int32_t)((uint32_t)sums[row] + (uint32_t)aligned(a->significands[k * ROWS + row] * significand,
                                                                  a->exponents[k * ROWS + row] + exponent - top[row]));
    }
    uint64_t kept = UINT64_MAX << (F64_MANTISSA - rule.result_bits);
#pragma omp simd reduction(| : unusual)
    for (size_t row = 0; row < ROWS; row++) {
        double units = (double)sums[row] + (double)aligned(significands[row], exponents[row] + width - top[row]);
        totals[row] = units * power_of_two(top[row] - width);
        acc[row] = tly_to_bitsf((float)tly_from_bits(tly_to_bits(totals[row]) & kept));
        unusual |= (top[row] < -100) & (units != 0);
        unusual |= top[row] > 120;
    }
    if (!unusual && acc_elem == TLY_F32) return;
    for (size_t row = 0; row < ROWS; row++) {
        if (top[row] > NOT_FINITE / 2) {
            totals[row] = significands[row];
            for (size_t k = 0; k < depth; k++)
                totals[row] += a->significands[k * ROWS + row] * b->significands[k * step + column];
        }
        acc[row] = round_sum(rule, acc_elem, totals[row]);
    }
}

TLY_CLONED static void fuse_panel(const TlyMatrixProduct *product, size_t first_row, size_t first_column) {
    TlyBlockRule rule = tly_matrix_unit_rule(product->unit, product->a_elem, product->acc_elem);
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
        split_all(product->a_elem, bits, depth * ROWS, &a);
        for (size_t k = 0; k < depth; k++)
            for (size_t column = 0; column < columns; column++) bits[k * columns + column] = right[k * b_step + column];
        split_all(product->b_elem, bits, depth * columns, &b);
        for (size_t column = 0; column < columns; column++)
            fuse_column(rule, &a, &b, column, columns, depth, product->acc_elem, acc[column]);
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

/* One element at a time */

typedef struct {
    const TlyMatrixProduct *product;
    const uint64_t *a, *b; /* a row, and the top of a column */
} Line;

static uint64_t b_at(Line line, size_t k) { return line.b[k * line.product->columns]; }

static uint64_t chain(Line line, uint64_t acc) {
    const TlyMatrixProduct *product = line.product;
    TlyElem elem = product->acc_elem;
    if (tly_elem_is_int(elem)) {
        unsigned a_bits = tly_elem_bits(product->a_elem), b_bits = tly_elem_bits(product->b_elem);
        for (size_t k = 0; k < product->depth; k++)
            acc += (uint64_t)tly_sign_extend(line.a[k], a_bits) * (uint64_t)tly_sign_extend(b_at(line, k), b_bits);
        return tly_low_bits(acc, tly_elem_bits(elem));
    }
    for (size_t k = 0; k < product->depth; k++) {
        double a = tly_float_decode(product->a_elem, line.a[k]), b = tly_float_decode(product->b_elem, b_at(line, k));
        double c = tly_float_decode(elem, acc);
        acc = tly_float_encode(elem, elem == TLY_F32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c),
                               TLY_ROUND_NEAREST_EVEN);
    }
    return acc;
}

static float flushed(float value) { return fabsf(value) < 0x1p-126F ? copysignf(0, value) : value; }

static float flushed_operand(TlyElem elem, uint64_t bits) {
    Factor factor = split_value(elem, bits);
    return fabsf(factor.significand) < 1 ? 0 : (float)tly_float_decode(elem, bits);
}

/* CDNA2 adds four products as a tree of fp32 sums, and flushes at every step. */
static uint64_t sum_in_pairs(Line line, uint64_t acc) {
    const TlyMatrixProduct *product = line.product;
    float total = flushed_operand(product->acc_elem, acc);
    for (size_t first = 0; first < product->depth; first += 4) {
        float terms[4] = {0};
        for (size_t i = 0; i < TLY_MIN(product->depth - first, 4); i++)
            terms[i] = flushed(flushed_operand(product->a_elem, line.a[first + i]) *
                                   flushed_operand(product->b_elem, b_at(line, first + i)) +
                               0.0F);
        total = flushed(total + flushed(flushed(terms[0] + terms[1]) + flushed(terms[2] + terms[3])));
    }
    return tly_float_encode(product->acc_elem, total, TLY_ROUND_NEAREST_EVEN);
}

static double cut(double (*to_integer)(double), double value, int least_bit) {
    return ldexp(to_integer(ldexp(value, -least_bit)), least_bit);
}

/* CDNA3 sums a block's products apart from the accumulator, and fp8's even and odd ones apart from each other.
 * Where those sums meet, bits are dropped by rounding down. */
static uint64_t add_block_late(Line line, size_t first, size_t count, uint64_t acc) {
    const TlyMatrixProduct *product = line.product;
    size_t groups = tly_elem_is_fp8(product->a_elem) ? 2 : 1;
    double terms[MAX_BLOCK], sums[2] = {0}, c = tly_float_decode(product->acc_elem, acc), plain = c;
    int tops[2] = {NO_EXPONENT, NO_EXPONENT};
    for (size_t i = 0; i < count; i++) {
        Factor a = split_value(product->a_elem, line.a[first + i] & operand_bits(product->a_elem));
        Factor b = split_value(product->b_elem, b_at(line, first + i) & operand_bits(product->b_elem));
        terms[i] = ldexp(a.significand * b.significand, a.exponent + b.exponent);
        plain += fabs(terms[i]) >= 0x1p128 ? terms[i] * INFINITY : terms[i];
        tops[i % groups] = TLY_MAX(tops[i % groups], a.exponent + b.exponent);
    }
    if (!isfinite(plain)) return tly_float_encode(product->acc_elem, plain, TLY_ROUND_NEAREST_EVEN);
    for (size_t i = 0; i < count; i++) sums[i % groups] += cut(trunc, terms[i], tops[i % groups] - 24);
    int top = TLY_MAX(tops[0], tops[1]), c_exponent = TLY_MAX(split_value(product->acc_elem, acc).exponent, -126);
    double sum = cut(floor, sums[0], top - 24) + cut(floor, sums[1], top - 24);
    top = TLY_MAX(top, c_exponent);
    c = groups == 2 && c_exponent < top - 25 ? 0 : cut(floor, c, top - 24);
    return tly_float_encode(product->acc_elem, cut(floor, sum, top - 31) + c + 0.0, TLY_ROUND_NEAREST_EVEN);
}

static uint64_t sum_late(Line line, uint64_t acc) {
    size_t depth = line.product->depth, block = 16 / tly_elem_size(line.product->a_elem);
    for (size_t first = 0; first < depth; first += block)
        acc = add_block_late(line, first, TLY_MIN(depth - first, block), acc);
    return acc;
}

void tly_matrix_unit_multiply(const TlyMatrixProduct *product) {
    TlyMatrixArithmetic unit = product->unit;
    if (tly_elem_is_int(product->acc_elem) || product->acc_elem == TLY_F64) unit = TLY_UNIT_FMA;
    if (unit == TLY_UNIT_FMA || unit == TLY_UNIT_CDNA2 || unit == TLY_UNIT_CDNA3) {
        uint64_t (*sum)(Line, uint64_t) = unit == TLY_UNIT_FMA     ? chain
                                          : unit == TLY_UNIT_CDNA2 ? sum_in_pairs
                                                                   : sum_late;
        uint64_t *acc = product->acc;
        for (size_t row = 0; row < product->rows; row++)
            for (size_t column = 0; column < product->columns; column++, acc++)
                *acc = sum((Line){product, product->a + row * product->depth, product->b + column}, *acc);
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
