/* Bessel functions from recurrences and series (Abramowitz and Stegun, chapter 9), with no fitted coefficients. */
#include <math.h>

#include "interp/isa/sleef_names.h"
#include "interp/libdevice/special.h"

static const double PI = 3.141592653589793, GAMMA_MINUS_LN_2 = -0.11593151565841245;

/* From here on, the terms of Hankel's series fall below the last bit before they start to grow. */
static const double ASYMPTOTIC = 20;
enum { ASYMPTOTIC_TERMS = 32 };

typedef struct {
    double j[2], y[2]; /* of orders 0 and 1 */
} LowOrders;

/* The ratio of term k of Hankel's series to the term before it. */
static double hankel_ratio(int order, int k, double x) {
    return (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8.0 * k) / x;
}

static LowOrders by_hankel(double x) {
    double sine = TLY_SLEEF_SCALAR_F64(sin, u10)(x), cosine = TLY_SLEEF_SCALAR_F64(cos, u10)(x);
    double amplitude = 1 / (sqrt(PI) * sqrt(x));
    double phase_cos[] = {sine + cosine, sine - cosine}, phase_sin[] = {sine - cosine, -sine - cosine};
    LowOrders result;
    for (int order = 0; order < 2; order++) {
        /* Horner's rule for p + iq, which is the series at an imaginary argument. */
        double p = 1, q = 0;
        for (int k = ASYMPTOTIC_TERMS; k > 0; k--) {
            double ratio = hankel_ratio(order, k, x), next_q = ratio * p;
            p = 1 - ratio * q;
            q = next_q;
        }
        result.j[order] = amplitude * (p * phase_cos[order] - q * phase_sin[order]);
        result.y[order] = amplitude * (p * phase_sin[order] + q * phase_cos[order]);
    }
    return result;
}

/* Miller's backward recurrence gives every J up to a common factor. Neumann's series make Y from them. */
static LowOrders by_miller(double x) {
    double logarithm = TLY_SLEEF_SCALAR_F64(log, u10)(x) + GAMMA_MINUS_LN_2;
    if (x < 0x1p-30) return (LowOrders){{1, x / 2}, {2 / PI * logarithm, -2 / PI / x}};
    double even = 1, odd = 0, factor = 0, series0 = 0, series1 = 0;
    for (int k = (int)(0.9 * x) + 12; k > 0; k--) {
        double odd_below = 4 * k / x * even - odd, weight = (k % 2 ? -1.0 : 1.0) / k;
        factor += 2 * even;
        series0 += weight * even;
        series1 += weight * (odd_below - odd);
        odd = odd_below;
        even = (4 * k - 2) / x * odd - even;
    }
    factor += even;
    double y0 = logarithm * even - 2 * series0, y1 = logarithm * odd - even / x + series1;
    return (LowOrders){{even / factor, odd / factor}, {2 / PI * y0 / factor, 2 / PI * y1 / factor}};
}

static LowOrders low_orders(double x) { return x < ASYMPTOTIC ? by_miller(x) : by_hankel(x); }

/* Stable for Y, and for J while the order is at most x. */
static double recur_forward(const double start[2], int32_t order, double x) {
    if (order == 0) return start[0];
    double below = start[0], value = start[1];
    for (int32_t k = 1; k < order && !isinf(value); k++) {
        double above = 2 * k / x * value - below;
        below = value;
        value = above;
    }
    return value;
}

double tly_bessel_j(int32_t order, double x) {
    if (order < 0 || order > TLY_MAX_BESSEL_ORDER || isnan(x)) return NAN;
    double sign = order % 2 ? copysign(1, x) : 1;
    x = fabs(x);
    if (isinf(x)) return 0;
    int32_t stable = order <= 1 || order <= x ? order : (int32_t)x;
    double value = recur_forward(low_orders(x).j, stable, x);
    if (stable < order) {
        /* The remaining ratios J(k) / J(k - 1) are the tails of one continued fraction. */
        double ratio = 0, product = 1;
        for (int32_t k = order + 20 + 4 * (int32_t)sqrt(order); k > stable; k--) {
            ratio = x / (2 * k - x * ratio);
            if (k <= order) product *= ratio;
        }
        value *= product;
    }
    return sign * value;
}

double tly_bessel_y(int32_t order, double x) {
    if (order < 0 || order > TLY_MAX_BESSEL_ORDER || !(x >= 0)) return NAN;
    if (x == 0) return -INFINITY;
    return isinf(x) ? 0 : recur_forward(low_orders(x).y, order, x);
}

double tly_bessel_i(int32_t order, double x) {
    double size = fabs(x), series = 1;
    if (size < ASYMPTOTIC) {
        double half = size / 2;
        for (int k = (int)(1.3 * size) + 12; k > 0; k--) series = 1 + half / k * (half / (k + order)) * series;
        return order ? x / 2 * series : series;
    }
    for (int k = ASYMPTOTIC_TERMS; k > 0; k--) series = 1 - hankel_ratio(order, k, size) * series;
    double root = TLY_SLEEF_SCALAR_F64(exp, u10)(size / 2);
    double value = isinf(root) ? root : series * root / sqrt(2 * PI * size) * root;
    return order ? copysign(value, x) : value;
}
