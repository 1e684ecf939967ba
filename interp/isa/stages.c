/* A stage for each arithmetic row of the op table and each predicate, on words. The compiler turns the call that
 * ends a stage into a jump, so the strip never leaves the registers that carry the arguments. */
#include "interp/isa/stages.h"

#include "interp/isa/polynomials.h"
#include "interp/isa/small_floats.h"

enum { HALF = STRIP_VECTORS / 2, STRIP = STRIP_VECTORS * WORDS };
typedef VECTOR(uint8_t, WORDS) Bytes;

#define PARAMETERS                                                                                              \
    const Stage *stage, const Port *ports, int64_t row, int64_t column, Words v0, Words v1, Words v2, Words v3, \
        Words v4, Words v5, Words v6, Words v7
typedef void (*Code)(PARAMETERS);

#define EACH_VECTOR(n) UNROLLED for (int n = 0; n < STRIP_VECTORS; n++)

/* Its statements change held[]. */
#define STAGE(name, ...)                                                                                           \
    static void name(PARAMETERS) {                                                                                 \
        Words held[] = {v0, v1, v2, v3, v4, v5, v6, v7};                                                           \
        __attribute__((unused)) const Place place = locate(ports + stage->port, row, column);                      \
        __VA_ARGS__;                                                                                               \
        ((Code)stage[1].code)(stage + 1, ports, row, column, held[0], held[1], held[2], held[3], held[4], held[5], \
                              held[6], held[7]);                                                                   \
    }

typedef struct {
    char *halves[2];
} Place;

ALWAYS_INLINE Place locate(const Port *port, int64_t row, int64_t column) {
    char *first = port->data + (row * port->row + column * port->column);
    return (Place){{first, first + port->half}};
}

#define AT(Type, place, n) ((Type *)(place).halves[(n) / HALF])[(n) % HALF]

ALWAYS_INLINE Words from_halves(Halves x) {
#if defined(__AVX512F__)
    return (Words)_mm512_cvtepu16_epi32((__m256i)x);
#elif defined(__AVX2__)
    return (Words)_mm256_cvtepu16_epi32((__m128i)x);
#else
    return __builtin_convertvector(x, Words);
#endif
}

ALWAYS_INLINE Words from_bytes(const Bytes *x) {
#if defined(__AVX512F__)
    return (Words)_mm512_cvtepu8_epi32((__m128i)*x);
#elif defined(__AVX2__)
    return (Words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)x));
#else
    return __builtin_convertvector(*x, Words);
#endif
}

ALWAYS_INLINE Words unpack(Packing packing, Place place, const Words *held, int n) {
    switch (packing) {
    case AS_SCALAR: return (Words){0} + *(const uint32_t *)place.halves[n / HALF];
    case AS_F16: return widen_f16(AT(Halves, place, n));
    case AS_BF16: return from_halves(AT(Halves, place, n)) << 16;
    case AS_HALVES: return from_halves(AT(Halves, place, n));
    case AS_BYTES: return from_bytes(&AT(Bytes, place, n));
    case AS_HELD: return held[n];
    default: return AT(Words, place, n);
    }
}

/* NaNs are rare, and looking for one takes a quarter of the work of replacing them. */
ALWAYS_INLINE void make_canonical(Words *held) {
#if defined(__AVX512F__)
    __mmask16 nans[HALF];
    UNROLLED for (int n = 0; n < HALF; n++) nans[n] =
        _mm512_cmp_ps_mask((__m512)held[n], (__m512)held[n + HALF], _CMP_UNORD_Q);
    if (__builtin_expect(_kortestz_mask16_u8(_kor_mask16(nans[0], nans[1]), _kor_mask16(nans[2], nans[3])), 1)) return;
#elif defined(__AVX2__)
    Words nans = {0};
    UNROLLED for (int n = 0; n < HALF; n++) nans |=
        (Words)_mm256_cmp_ps((__m256)held[n], (__m256)held[n + HALF], _CMP_UNORD_Q);
    if (__builtin_expect(!_mm256_movemask_ps((__m256)nans), 1)) return;
#endif
    EACH_VECTOR(n) held[n] = canonical(held[n]);
}

ALWAYS_INLINE Words round_to_bf16(Words x) {
    Words is_nan = (Words)(x == TLY_NAN32);
    return (ROUND_TO_BF16(x) & ~is_nan) | is_nan >> 1;
}

#define FETCH(packing) STAGE(fetch_##packing, EACH_VECTOR(n) held[n] = unpack(AS_##packing, place, held, n))
FETCH(WORDS)
FETCH(SCALAR)
FETCH(F16)
FETCH(BF16)
FETCH(HALVES)
FETCH(BYTES)

#define PUT(Type, value) EACH_VECTOR(n) AT(Type, place, n) = __builtin_convertvector(value, Type)
STAGE(put_WORDS, PUT(Words, held[n]))
STAGE(put_HALVES, PUT(Halves, held[n]))
STAGE(put_BYTES, PUT(Bytes, held[n]))
STAGE(put_F32, make_canonical(held); PUT(Words, held[n]))
STAGE(put_F16, make_canonical(held); PUT(Halves, narrow_f16(held[n])))
STAGE(put_BF16, make_canonical(held); PUT(Halves, round_to_bf16(held[n]) >> 16))

STAGE(round_F32, make_canonical(held))
STAGE(round_F16, EACH_VECTOR(n) held[n] = widen_f16(narrow_f16(held[n])))
STAGE(round_BF16, make_canonical(held); EACH_VECTOR(n) held[n] = round_to_bf16(held[n]) & 0xffff0000U)

/* Defines name(Words, Words) from statements that set out[i] from x[i] and y[i]. */
#define ON_VECTORS(name, Out, In, ...)                                          \
    __attribute__((unused)) ALWAYS_INLINE Words name(Words left, Words right) { \
        In x[WORDS], y[WORDS];                                                  \
        Out out[WORDS];                                                         \
        memcpy(x, &left, sizeof x);                                             \
        memcpy(y, &right, sizeof y);                                            \
        INDEPENDENT for (int i = 0; i < WORDS; i++) { __VA_ARGS__; }            \
        memcpy(&left, out, sizeof out);                                         \
        return left;                                                            \
    }
#define ON_INTS(name, lane) ON_VECTORS(name, uint32_t, uint32_t, INT_LANES(32, 32, x[i], y[i]); out[i] = (lane))
#define ON_FLOATS(name, Out, lane) ON_VECTORS(name, Out, float, REAL_LANES(float, x[i], y[i], 0); out[i] = (lane))

#define INT_OP(id, text, form, traits, lane, ...) ON_INTS(id, lane)
#define FLOAT_OP(id, text, form, traits, accuracy, lane, meaning) ON_FLOATS(id, float, lane)
#include "compiler/ir/ops.def"
#define INT_PREDICATE(id, text, lane) ON_INTS(id, lane)
#define FLOAT_PREDICATE(id, text, lane) ON_FLOATS(id, uint32_t, lane)
#include "compiler/ir/predicates.def"
ON_INTS(ABSF, a &INT32_MAX)
ON_INTS(SITOFP, tly_to_bitsf((float)sa))
ON_INTS(UITOFP, tly_to_bitsf((float)a))
ON_FLOATS(ERF, uint32_t, unless_nan(a, polynomial_erf(a)))

#if defined(__AVX512F__)
/* One instruction scales and rounds as `scale` does, and a NaN passes through by itself. */
#define VECTOR_EXPONENTIAL(id, name, low, high)                                              \
    ON_FLOATS(id##_fraction, float, name##_fraction(a))                                      \
    ON_FLOATS(id##_power, float, name##_power(a) - ROUNDER)                                  \
    ALWAYS_INLINE Words id(Words x, Words unused) {                                          \
        __mmask16 is_kept = _mm512_cmp_ps_mask((__m512)x, _mm512_set1_ps(low), _CMP_NLE_UQ); \
        x = (Words)_mm512_maskz_min_ps(is_kept, _mm512_set1_ps(high), (__m512)x);            \
        return (Words)_mm512_maskz_scalef_ps(is_kept, (__m512)id##_fraction(x, unused),      \
                                             (__m512)id##_power(x, unused));                 \
    }
#else
#define VECTOR_EXPONENTIAL(id, name, low, high) ON_FLOATS(id, uint32_t, unless_nan(a, polynomial_##name(a)))
#endif
EXPONENTIALS(VECTOR_EXPONENTIAL)

/* The ops that are quick enough to gain from staying in registers, by what their second operand can be. */
// clang-format off
#define UNARY(X) \
    X(ABSI) X(ABSF) X(NEGF) X(FLOOR) X(CEIL) X(SQRT) X(SQRT_RN) X(RSQRT) X(SITOFP) X(UITOFP) X(EXP) X(EXP2) X(ERF)
#define ON_WORDS(X) \
    X(ADDI) X(SUBI) X(MULI) X(ANDI) X(ORI) X(XORI) X(SHLI) X(SHRSI) X(SHRUI) X(MINSI) X(MINUI) X(MAXSI) X(MAXUI) \
    X(MULHIUI) X(DIVF_RN) X(MINNUMF) X(MAXNUMF) X(MINIMUMF) X(MAXIMUMF)
// clang-format on
#define ON_ANY_FLOAT(X) X(ADDF) X(SUBF) X(MULF) X(DIVF)
#define REVERSIBLE(X) X(SUBF) X(DIVF)

#define APPLY(id, packing) \
    STAGE(id##_##packing, EACH_VECTOR(n) held[n] = id(held[n], unpack(AS_##packing, place, held, n)))
#define APPLY_REVERSED(id, packing) \
    STAGE(reversed_##id##_##packing, EACH_VECTOR(n) held[n] = id(unpack(AS_##packing, place, held, n), held[n]))
#define DEFINE_UNARY(id) APPLY(id, HELD)
#define DEFINE_ON_WORDS(id) APPLY(id, WORDS) APPLY(id, SCALAR)
#define DEFINE_ON_ANY_FLOAT(id) DEFINE_ON_WORDS(id) APPLY(id, F16) APPLY(id, BF16) APPLY(id, HELD)
#define DEFINE_REVERSED(id) APPLY_REVERSED(id, WORDS) APPLY_REVERSED(id, SCALAR)
UNARY(DEFINE_UNARY)
ON_WORDS(DEFINE_ON_WORDS)
ON_ANY_FLOAT(DEFINE_ON_ANY_FLOAT)
REVERSIBLE(DEFINE_REVERSED)
#define INT_PREDICATE(id, ...) DEFINE_ON_WORDS(id)
#define FLOAT_PREDICATE(id, ...) DEFINE_ON_WORDS(id)
#include "compiler/ir/predicates.def"

#define SELECT(name, packing, reversed)                                                                              \
    STAGE(                                                                                                           \
        name##_##packing, const Place condition = locate(ports + stage->condition, row, column);                     \
        if ((reversed) || __builtin_expect(condition.halves[0] != (const char *)tly_true_strip, 0)) EACH_VECTOR(n) { \
            Words keeps = (Words)(unpack(AS_BYTES, condition, held, n) != (reversed));                               \
            held[n] = (held[n] & keeps) | (unpack(AS_##packing, place, held, n) & ~keeps);                           \
        })
SELECT(SELECT, WORDS, 0)
SELECT(SELECT, SCALAR, 0)
SELECT(reversed_SELECT, WORDS, 1)
SELECT(reversed_SELECT, SCALAR, 1)

#define ENTRY(name, packing) [AS_##packing] = (StageCode)name##_##packing
#define WORD_ENTRIES(name) ENTRY(name, WORDS), ENTRY(name, SCALAR)

static StageCode apply(const TlyLaneOp *op, Packing packing, bool reversed) {
#define UNARY_ROW(id) [TLY_OP_##id] = {ENTRY(id, HELD)},
#define WORDS_ROW(id) [TLY_OP_##id] = {WORD_ENTRIES(id)},
#define FLOAT_ROW(id) [TLY_OP_##id] = {WORD_ENTRIES(id), ENTRY(id, F16), ENTRY(id, BF16), ENTRY(id, HELD)},
#define REVERSED_ROW(id) [TLY_OP_##id] = {WORD_ENTRIES(reversed_##id)},
    static const StageCode by_op[2][TLY_OP_COUNT][PACKING_COUNT] = {
        {UNARY(UNARY_ROW) ON_WORDS(WORDS_ROW) WORDS_ROW(SELECT) ON_ANY_FLOAT(FLOAT_ROW)},
        {REVERSIBLE(REVERSED_ROW) REVERSED_ROW(SELECT)}};
    static const StageCode by_predicate[TLY_CMP_COUNT][PACKING_COUNT] = {
#define INT_PREDICATE(id, ...) [TLY_CMP_##id] = {WORD_ENTRIES(id)},
#define FLOAT_PREDICATE(id, ...) [TLY_CMP_##id] = {WORD_ENTRIES(id)},
#include "compiler/ir/predicates.def"
    };
    if (tly_ops[op->code].form == TLY_FORM_COMPARE) return reversed ? NULL : by_predicate[op->predicate][packing];
    return by_op[reversed && !(tly_ops[op->code].traits & TLY_COMMUTES)][op->code][packing];
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
static void stop(PARAMETERS) {}

/* The hardware loses track of rows that are far apart. It follows a single row better unaided. */
ALWAYS_INLINE void prefetch(const Port *port, int64_t row, int64_t column) {
    enum { LINE = 64, ROWS_AHEAD = 8 };
    uintptr_t at = (uintptr_t)locate(port, row, column).halves[0] + ROWS_AHEAD * port->row;
    if (port->column == 4)
        UNROLLED for (int line = 0; line < STRIP * 4; line += LINE) __builtin_prefetch((const void *)(at + line));
    else if (port->column)
        UNROLLED for (int line = 0; line < STRIP * 2; line += LINE) __builtin_prefetch((const void *)(at + line));
}

static void run(const Stage *stages, const Port *ports, uint32_t streams, const Area *area) {
    const int64_t left = area->left, right = area->right, bottom = area->bottom, rows = right - left < STRIP ? 2 : 1;
    const Words none = {0};
    for (int64_t row = area->top; row < bottom; row += rows)
        for (int64_t column = left; column < right; column += STRIP) {
            for (uint32_t rest = streams; rest; rest &= rest - 1) prefetch(ports + __builtin_ctz(rest), row, column);
            ((Code)stages->code)(stages, ports, row, column, none, none, none, none, none, none, none, none);
        }
}

const Stages PER_ISA(stages) = {
    .lanes = STRIP,
    .stop = (StageCode)stop,
    .fetch = {WORD_ENTRIES(fetch), ENTRY(fetch, F16), ENTRY(fetch, BF16), ENTRY(fetch, HALVES), ENTRY(fetch, BYTES)},
    .put = {ENTRY(put, WORDS), ENTRY(put, F32), ENTRY(put, F16), ENTRY(put, BF16), ENTRY(put, HALVES),
            ENTRY(put, BYTES)},
    .round = {ENTRY(round, F32), ENTRY(round, F16), ENTRY(round, BF16)},
    .apply = apply,
    .run = run,
};
