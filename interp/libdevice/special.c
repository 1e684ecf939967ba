#include "interp/libdevice/special.h"

#include <math.h>
#include <stdbool.h>

#include "interp/isa/sleef_names.h"

#define EXP TLY_SLEEF_SCALAR_F64(exp, u10)
#define LOG TLY_SLEEF_SCALAR_F64(log, u10)
#define POW TLY_SLEEF_SCALAR_F64(pow, u10)
#define ERF TLY_SLEEF_SCALAR_F64(erf, u10)
#define ERFC TLY_SLEEF_SCALAR_F64(erfc, u15)

static const double LN_2 = 0.6931471805599453, SQRT_2 = 1.4142135623730951, HALF_SQRT_PI = 0.886226925452758;
static const double SQRT_HALF = 0.7071067811865476, SQRT_HALF_ERROR = -4.833646656726457e-17;

/* exp would magnify the rounding error of the square, so that error is put back. */
static double exp_of_square(double x) {
    double square = x * x, power = EXP(square);
    return isinf(power) ? power : fma(power, fma(x, x, -square), power);
}

double tly_erfcx(double x) {
    /* From here on erfc nears underflow, and nine terms of the asymptotic series are enough. */
    if (!(x > 25)) return exp_of_square(x) * ERFC(x);
    double step = 0.5 / x / x, series = 1;
    for (int odd = 15; odd > 0; odd -= 2) series = 1 - odd * step * series;
    return series * (0.5 / HALF_SQRT_PI) / x;
}

/* Winitzki's estimate of |erfinv(y)| from log(1 - y * y). It is within 0.4%, so two cubic steps converge. */
static double estimate_erfinv(double logarithm) {
    double middle = 4.330746750799873 + logarithm / 2;
    return sqrt(sqrt(middle * middle - logarithm / 0.147) - middle);
}

/* For |y| <= 1/2: Halley's method on erf(x) - y. */
static double central_erfinv(double y) {
    double square = y * y;
    double x = HALF_SQRT_PI * y * (1 + square * (0.2617993877991494 + square * 0.14393173084921979));
    if (square < 0x1p-40) return x;
    for (int i = 0; i < 2; i++) {
        double step = (ERF(x) - y) * HALF_SQRT_PI * EXP(x * x);
        x -= step / (1 + x * step);
    }
    return x;
}

/* For y <= 1/2: Halley's method on log(erfc(x) / y), which is nearly a parabola and cannot underflow. */
static double tail_erfcinv(double y) {
    if (!(y > 0)) return y == 0 ? INFINITY : NAN;
    double log_y = LOG(y), x = estimate_erfinv(log_y + LOG(2 - y));
    for (int i = 0; i < 2; i++) {
        double scaled = tly_erfcx(x), slope = 1 / (HALF_SQRT_PI * scaled);
        double excess = x < 2 ? LOG(ERFC(x) / y) : LOG(scaled) - fma(x, x, log_y);
        double step = excess / slope;
        x += step / (1 + step * (slope / 2 - x));
    }
    return x;
}

double tly_erfinv(double y) { return fabs(y) <= 0.5 ? central_erfinv(y) : copysign(tail_erfcinv(1 - fabs(y)), y); }

double tly_erfcinv(double y) {
    if (y < 0.5) return tail_erfcinv(y);
    return y <= 1.5 ? central_erfinv(1 - y) : -tail_erfcinv(2 - y);
}

double tly_normcdf(double x) {
    double t = -x * SQRT_HALF, half = ERFC(t) / 2;
    if (!(t > 0.5 && half > 0)) return half;
    /* In the tail, erfc magnifies the rounding error of t by its logarithmic slope. */
    double error = fma(-x, SQRT_HALF, -t) - x * SQRT_HALF_ERROR;
    return fma(half, -error * (t + sqrt(t * t + 2)), half);
}

double tly_normcdfinv(double p) { return 0 - SQRT_2 * tly_erfcinv(2 * p); }

static double length_or_reciprocal(const double parts[4], bool reciprocal) {
    double largest = 0;
    for (int i = 0; i < 4; i++) largest = fabs(parts[i]) > largest ? fabs(parts[i]) : largest;
    if (isinf(largest)) return reciprocal ? 0 : INFINITY;
    double scale = largest > 0x1p400 ? 0x1p-600 : largest < 0x1p-400 ? 0x1p600 : 1, squares = 0;
    for (int i = 0; i < 4; i++) squares += parts[i] * scale * (parts[i] * scale);
    return reciprocal ? scale / sqrt(squares) : sqrt(squares) / scale;
}

double tly_norm(double a, double b, double c, double d) { return length_or_reciprocal((double[]){a, b, c, d}, false); }

double tly_reciprocal_norm(double a, double b, double c, double d) {
    return length_or_reciprocal((double[]){a, b, c, d}, true);
}

double tly_large_exp(double x) {
    double half = EXP(x - 0x1.62e42feep-1); /* the leading bits of log 2, so the difference is exact */
    return isinf(half) ? half : 2 * fma(half, -0x1.a39ef35793c76p-33, half);
}

double tly_pow(double base, double exponent) {
    double power = POW(base, exponent), size = fabs(exponent);
    if (!isinf(power)) return power;
    if (size <= 1000) return POW(exponent < 0 ? base * 2 : base / 2, exponent) * TLY_SLEEF_SCALAR_F64(exp2, u10)(size);
    double root = POW(fabs(base), exponent / 2);
    return copysign(root * root, power);
}

double tly_power_by_squaring(double base, int32_t exponent) {
    uint32_t count = exponent < 0 ? 0 - (uint32_t)exponent : (uint32_t)exponent;
    if (count > 1U << 20) return POW(base, exponent);
    double power = 1;
    for (; count; count >>= 1, base *= base)
        if (count & 1) power *= base;
    return exponent < 0 ? 1 / power : power;
}

double tly_large_cosh(double x) {
    double root = EXP(fabs(x) / 2);
    return root / 2 * root;
}

double tly_large_sinh(double x) { return copysign(tly_large_cosh(x), x); }
double tly_large_acosh(double x) { return LOG(x) + LN_2; }
double tly_large_asinh(double x) { return copysign(tly_large_acosh(fabs(x)), x); }
double tly_large_log1p(double x) { return LOG(x); }

/* SLEEF's zeros have other signs than IEEE 754 and libdevice give them. */
double tly_sinpi(double x) {
    return isfinite(x) && x == rint(x) ? copysign(0, x) : TLY_SLEEF_SCALAR_F64(sinpi, u05)(fmod(x, 2));
}
double tly_cospi(double x) { return TLY_SLEEF_SCALAR_F64(cospi, u05)(fmod(x, 2)) + 0.0; }

double tly_negative_tgamma(double x) {
    return copysign(TLY_SLEEF_SCALAR_F64(tgamma, u10)(x), fmod(floor(x), 2) ? -1 : 1);
}
