/* The functions that SLEEF lacks, or has on too short a range. They are built from SLEEF and from correctly rounded
 * operations, never from the C library's approximations. The float versions round these results. */
#pragma once

#include <stdint.h>

enum { TLY_MAX_BESSEL_ORDER = 100000 }; /* the time grows with the order */

/* An order that is negative, or past the limit, gives NaN. */
double tly_bessel_j(int32_t order, double x);
double tly_bessel_y(int32_t order, double x);
double tly_bessel_i(int32_t order, double x); /* order 0 or 1 */

double tly_erfcx(double x);
double tly_erfinv(double y);
double tly_erfcinv(double y);
double tly_normcdf(double x);
double tly_normcdfinv(double p);

/* The length of a vector, or its reciprocal, with no overflow on the way. */
double tly_norm(double a, double b, double c, double d);
double tly_reciprocal_norm(double a, double b, double c, double d);

/* Good enough to round to float. */
double tly_power_by_squaring(double base, int32_t exponent);

/* SLEEF's exp and pow overflow 2 parts in a million too early. */
#define TLY_LARGE_EXPONENT 709.78
double tly_large_exp(double x);
double tly_pow(double base, double exponent);

/* For arguments of large magnitude only. */
double tly_large_sinh(double x);
double tly_large_cosh(double x);
double tly_large_asinh(double x);
double tly_large_acosh(double x);
double tly_large_log1p(double x);
double tly_sinpi(double x);
double tly_cospi(double x);
double tly_negative_tgamma(double x);
