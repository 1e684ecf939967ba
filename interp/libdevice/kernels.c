/* Makes a loop from each row of functions.def, and the table of those loops, for one instruction set. */
#include "interp/isa/sleef_names.h"
#include "interp/libdevice/bits.h"
#include "interp/libdevice/rounding.h"
#include "interp/libdevice/special.h"
#include "interp/libdevice/table.h"

static inline double high_word(double value) {
    return value != value ? value : tly_from_bits(tly_to_bits(value) >> 32 << 32);
}

static inline float narrow(double value, TlyDirection direction) {
    float nearest = (float)value;
    if (direction == TLY_TO_ZERO) direction = value < 0 ? TLY_UPWARD : TLY_DOWNWARD;
    if (direction == TLY_DOWNWARD && nearest > value) return nextafterf(nearest, -INFINITY);
    if (direction == TLY_UPWARD && nearest < value) return nextafterf(nearest, INFINITY);
    return nearest;
}

/* Lambert's continued fraction x / (1 + x^2 / (3 + x^2 / (5 + ...))), cut at 33 and written as one quotient. It is
 * several times faster than SLEEF's tanh. Past 9.1 the result rounds to 1. */
static inline float tanh_of_float(float value) {
    static const double above[] = {1.0,
                                   11628.0,
                                   21366450.0,
                                   14054850810.0,
                                   4141161399375.0,
                                   581419060472250.0,
                                   37554385678684875.0,
                                   959493919812553125.0,
                                   6332659870762850625.0};
    static const double below[] = {153.0,
                                   581400.0,
                                   611080470.0,
                                   265034329560.0,
                                   53835098191875.0,
                                   5179915266025500.0,
                                   216659917377028125.0,
                                   3070380543400170000.0,
                                   6332659870762850625.0};
    double x = fabsf(value) > 9.1F ? copysignf(9.1F, value) : value, numerator = above[0], denominator = below[0];
#pragma GCC unroll 8
    for (size_t i = 1; i < TLY_COUNT(above); i++) {
        numerator = numerator * (x * x) + above[i];
        denominator = denominator * (x * x) + below[i];
    }
    return (float)(x * numerator / denominator);
}

static inline float canonical_float(float value) { return tly_from_bitsf(tly_canonicalf(value)); }
static inline double canonical_double(double value) { return tly_from_bits(tly_canonical(value)); }
#define CANONICAL(x) _Generic((x), float : canonical_float(x), double : canonical_double(x), default : (x))

#define KERNEL(symbol) static void run_##symbol(void *restrict out, const void *const *operands, size_t lanes)

#define LANE(symbol, Result, arity, A, B, keeps_nan, value)                                      \
    KERNEL(symbol) {                                                                             \
        const A *as = operands[0];                                                               \
        const B *bs = operands[1 % arity], *cs = operands[2 % arity], *ds = operands[3 % arity]; \
        for (size_t i = 0; i < lanes; i++) {                                                     \
            A a = as[i];                                                                         \
            __attribute__((unused)) B b = bs[i], c = cs[i], d = ds[i];                           \
            Result result = (Result)(value);                                                     \
            ((Result *)out)[i] = keeps_nan ? result : CANONICAL(result);                         \
        }                                                                                        \
    }

typedef TlySleefF32 Vector_float;
typedef TlySleefF64 Vector_double;
#define SLEEF_float TLY_SLEEF_F32
#define SLEEF_double TLY_SLEEF_F64
#define CALL_1(function, a, b) function(a)
#define CALL_2(function, a, b) function(a, b)

/* Whole vectors, then a last one padded with zeros. */
#define VECTOR(symbol, Real, sleef, ulps, arity, when, instead)                                                   \
    static inline void step_##symbol(Real *out, const Real *as, const Real *bs, size_t size) {                    \
        Vector_##Real a = {0}, b = {0};                                                                           \
        memcpy(&a, as, size);                                                                                     \
        memcpy(&b, bs, size);                                                                                     \
        a = CALL_##arity(SLEEF_##Real(sleef, ulps), a, b);                                                        \
        memcpy(out, &a, size);                                                                                    \
    }                                                                                                             \
    KERNEL(symbol) {                                                                                              \
        const Real *as = operands[0], *bs = operands[1 % arity];                                                  \
        Real *results = out;                                                                                      \
        size_t width = sizeof(Vector_##Real) / sizeof(Real), i = 0;                                               \
        for (; i + width <= lanes; i += width) step_##symbol(results + i, as + i, bs + i, sizeof(Vector_##Real)); \
        if (i < lanes) step_##symbol(results + i, as + i, bs + i, (lanes - i) * sizeof(Real));                    \
        for (i = 0; i < lanes; i++) {                                                                             \
            __attribute__((unused)) Real a = as[i], b = bs[i], result = results[i];                               \
            results[i] = canonical_##Real((when) ? (Real)(instead) : result);                                     \
        }                                                                                                         \
    }

#define DIRECTED(symbol, nearest, Real, arity, direction) \
    KERNEL(symbol) {                                      \
        volatile TlyExternFn opaque = run_##nearest;      \
        fenv_t saved;                                     \
        tly_set_direction(direction, &saved);             \
        opaque(out, operands, lanes);                     \
        fesetenv(&saved);                                 \
    }

#define ALIAS(symbol, row)
#include "interp/libdevice/functions.def"

#define ELEM_OF(T) _Generic((T)0, float : TLY_F32, double : TLY_F64, default : sizeof(T) == 4 ? TLY_I32 : TLY_I64)
#define ROW(symbol, run, Result, arity, A, B) {symbol, run, arity, ELEM_OF(Result), ELEM_OF(A), ELEM_OF(B)},
#define LANE(symbol, Result, arity, A, B, ...) ROW(#symbol, run_##symbol, Result, arity, A, B)
#define VECTOR(symbol, Real, sleef, ulps, arity, ...) ROW(#symbol, run_##symbol, Real, arity, Real, Real)
#define DIRECTED(symbol, nearest, Real, arity, direction) ROW(#symbol, run_##symbol, Real, arity, Real, Real)
#define ALIAS(symbol, row) ROW(#symbol, run_##row, float, 1, float, float)
#define TABLE_FOR(isa) tly_libdevice_##isa
#define TABLE(isa) TABLE_FOR(isa)

const TlyExternRow TABLE(TLY_ISA)[] = {
#include "interp/libdevice/functions.def"
    {NULL},
};
