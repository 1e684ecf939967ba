#include "conformance/bounds/products.h"

#include "compiler/ir/clones.h"

enum { STRIP = 32 }; /* columns at a time */

#define EACH_COLUMN _Pragma("omp simd") for (size_t j = 0; j < width; j++)

static inline double least_of(double p, double q, double r, double s) { return TLY_MIN(TLY_MIN(p, q), TLY_MIN(r, s)); }
static inline double most_of(double p, double q, double r, double s) { return TLY_MAX(TLY_MAX(p, q), TLY_MAX(r, s)); }

/* Exact, for a power of two. */
static inline double inverse(double power) { return tly_from_bits(0x7fe0000000000000 - tly_to_bits(power)); }

/* A term loses less to a fine quantum than to a coarse one, and any other quantum lies between them. */
static inline void add_cut(double low, double high, double fine, double coarse, double *sum_low, double *sum_high) {
    double low_fine = trunc(low * inverse(fine)) * fine, low_coarse = trunc(low * inverse(coarse)) * coarse;
    double high_fine = trunc(high * inverse(fine)) * fine, high_coarse = trunc(high * inverse(coarse)) * coarse;
    *sum_low += TLY_MIN(low_fine, low_coarse);
    *sum_high += TLY_MAX(high_fine, high_coarse);
}

static inline double exponent_of(double magnitude, double least_normal) {
    return magnitude > 0 ? TLY_MAX(tly_binade(magnitude), least_normal) : 0;
}

static inline void add_block(const RangeProduct *product, TlyBlockRule rule, size_t row, size_t column, size_t width,
                             size_t begin, size_t end) {
    double *low = product->acc.low + row * product->columns + column,
           *high = product->acc.high + row * product->columns + column;
    double fine[STRIP], coarse[STRIP], sum_low[STRIP], sum_high[STRIP];
    const double normal = product->format->least_normal, floor = ldexp(1, rule.least_exponent);
    const double kept = ldexp(1, -(int)rule.fraction_bits), result_kept = ldexp(1, -(int)rule.result_bits);
    const Ranges a = product->a, b = product->b;
    EACH_COLUMN {
        fine[j] = TLY_MAX(exponent_of(TLY_MAX(low[j], -high[j]), normal), floor);
        coarse[j] = TLY_MAX(exponent_of(TLY_MAX(-low[j], high[j]), normal), floor);
    }
    for (size_t k = begin; k < end; k++) {
        const size_t at = row * product->depth + k, from = k * product->columns + column;
        const double finest = a.finest[at], coarsest = a.coarsest[at];
        EACH_COLUMN {
            fine[j] = TLY_MAX(fine[j], finest * b.finest[from + j]);
            coarse[j] = TLY_MAX(coarse[j], coarsest * b.coarsest[from + j]);
        }
    }
    EACH_COLUMN {
        fine[j] *= kept;
        coarse[j] *= kept;
        sum_low[j] = sum_high[j] = 0;
        add_cut(low[j], high[j], fine[j], coarse[j], &sum_low[j], &sum_high[j]);
    }
    for (size_t k = begin; k < end; k++) {
        const size_t at = row * product->depth + k, from = k * product->columns + column;
        const double x = a.low[at], y = a.high[at];
        EACH_COLUMN {
            double p = x * b.low[from + j], q = x * b.high[from + j], r = y * b.low[from + j], s = y * b.high[from + j];
            add_cut(least_of(p, q, r, s), most_of(p, q, r, s), fine[j], coarse[j], &sum_low[j], &sum_high[j]);
        }
    }
    if (product->format->elem == TLY_F16) {
        for (size_t j = 0; j < width; j++) {
            low[j] = tly_round(product->format, sum_low[j]) + 0.0;
            high[j] = tly_round(product->format, sum_high[j]) + 0.0;
        }
        return;
    }
    EACH_COLUMN {
        double low_step = TLY_MAX(tly_binade(sum_low[j]), normal) * result_kept;
        double high_step = TLY_MAX(tly_binade(sum_high[j]), normal) * result_kept;
        low[j] = trunc(sum_low[j] * inverse(low_step)) * low_step + 0.0;
        high[j] = trunc(sum_high[j] * inverse(high_step)) * high_step + 0.0;
    }
}

TLY_CLONED static void by_blocks(const RangeProduct *product, TlyBlockRule rule) {
    size_t width = TLY_MIN(product->columns, STRIP);
    for (size_t begin = product->begin; begin < product->end; begin += rule.block)
        for (size_t column = 0; column < product->columns; column += width)
            for (size_t row = 0; row < product->rows; row++) {
                size_t end = TLY_MIN(begin + rule.block, product->end);
                if (width == STRIP)
                    add_block(product, rule, row, column, STRIP, begin, end);
                else
                    add_block(product, rule, row, column, width, begin, end);
            }
}

void tly_ranges_by_blocks(const RangeProduct *product, TlyBlockRule rule) { by_blocks(product, rule); }

static inline double fused(bool is_double, double a, double b, double c) {
    return is_double ? fma(a, b, c) : fmaf((float)a, (float)b, (float)c);
}

static inline void chain(const RangeProduct *product, bool is_double) {
    const size_t width = product->columns;
    for (size_t row = 0; row < product->rows; row++)
        for (size_t k = product->begin; k < product->end; k++) {
            const double x = product->a.low[row * product->depth + k], y = product->a.high[row * product->depth + k];
            const double *u = product->b.low + k * width, *v = product->b.high + k * width;
            double *low = product->acc.low + row * width, *high = product->acc.high + row * width;
            EACH_COLUMN {
                low[j] = tly_lesser(tly_lesser(fused(is_double, x, u[j], low[j]), fused(is_double, x, v[j], low[j])),
                                    tly_lesser(fused(is_double, y, u[j], low[j]), fused(is_double, y, v[j], low[j])));
                high[j] =
                    tly_greater(tly_greater(fused(is_double, x, u[j], high[j]), fused(is_double, x, v[j], high[j])),
                                tly_greater(fused(is_double, y, u[j], high[j]), fused(is_double, y, v[j], high[j])));
            }
        }
}

TLY_CLONED static void by_fma(const RangeProduct *product) {
    if (product->format->elem == TLY_F64)
        chain(product, true);
    else
        chain(product, false);
}

void tly_ranges_by_fma(const RangeProduct *product) { by_fma(product); }

/* A subnormal counts as the least normal number, to whose exponent a unit aligns it. */
static inline double size_at(Ranges ranges, size_t at) {
    return TLY_MAX(TLY_MAX(-ranges.low[at], ranges.high[at]), ranges.coarsest[at]);
}

TLY_CLONED static void in_any_order(const RangeProduct *product, double relative, double absolute) {
    const size_t width = TLY_MIN(product->columns, STRIP);
    const Ranges a = product->a, b = product->b;
    for (size_t first = 0; first < product->rows * product->columns; first += width) {
        double *low = product->acc.low + first, *high = product->acc.high + first, size[STRIP];
        EACH_COLUMN size[j] = TLY_MAX(-low[j], high[j]);
        for (size_t k = product->begin; k < product->end; k++) {
            const size_t at = first / product->columns * product->depth + k,
                         from = k * product->columns + first % product->columns;
            const double x = a.low[at], y = a.high[at], factor = size_at(a, at);
            EACH_COLUMN {
                double p = x * b.low[from + j], q = x * b.high[from + j], r = y * b.low[from + j],
                       s = y * b.high[from + j];
                low[j] += least_of(p, q, r, s);
                high[j] += most_of(p, q, r, s);
                size[j] += factor * size_at(b, from + j);
            }
        }
        for (size_t j = 0; j < width; j++) {
            double error = size[j] > 0 ? size[j] * relative + absolute : 0;
            low[j] = tly_round(product->format, error > 0 ? low[j] - error : -0.0);
            high[j] = tly_round(product->format, error > 0 ? high[j] + error : 0.0);
        }
    }
}

void tly_ranges_in_any_order(const RangeProduct *product, double relative, double absolute) {
    in_any_order(product, relative, absolute);
}
