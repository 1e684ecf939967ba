/* A stage for each arithmetic row of the op table and each predicate, on words. The compiler turns the call that
 * ends a stage into a jump, so the strip never leaves the registers that carry the arguments. */
#include "interp/isa/stages.h"

#include "interp/isa/polynomials.h"
#include "interp/isa/small_floats.h"

enum { STRIP = STRIP_VECTORS * WORDS };

#define PARAMETERS                                                                                                    \
    const Stage *stage, const Port *ports, uint64_t lane, Words v0, Words v1, Words v2, Words v3, Words v4, Words v5, \
        Words v6, Words v7
typedef void (*Code)(PARAMETERS);

#define EACH_VECTOR(n) UNROLLED for (int n = 0; n < STRIP_VECTORS; n++)

/* A stage is so short that its address arithmetic counts. Left alone, the compiler repeats that in each use. */
#define COMPUTE_ONCE(pointer) __asm__("" : "+r"(pointer))

/* Its statements change held[]. */
#define STAGE(name, ...)                                                                                       \
    static void name(PARAMETERS) {                                                                             \
        Words held[] = {v0, v1, v2, v3, v4, v5, v6, v7};                                                       \
        __VA_ARGS__;                                                                                           \
        stage++;                                                                                               \
        COMPUTE_ONCE(stage);                                                                                   \
        ((Code)stage->code)(stage, ports, lane, held[0], held[1], held[2], held[3], held[4], held[5], held[6], \
                            held[7]);                                                                          \
    }
#define PLACE(packing, is_spaced) const Place place = locate(ports, stage->port, lane, AS_##packing, is_spaced)
#define PORT_STAGE(name, packing, is_spaced, ...) STAGE(name, PLACE(packing, is_spaced); __VA_ARGS__)

/* Leaves rare values to the stage careful_<name>. Two paths in one function would spill the strip on both. */
#define HASTY_STAGE(name, is_rare, ...)                                         \
    __attribute__((noinline)) static void careful_##name(PARAMETERS);           \
    STAGE(                                                                      \
        name, if (__builtin_expect(is_rare, 0)) {                               \
            careful_##name(stage, ports, lane, v0, v1, v2, v3, v4, v5, v6, v7); \
            return;                                                             \
        } __VA_ARGS__)
#define CAREFUL_STAGE(name, ...) STAGE(careful_##name, __VA_ARGS__)

typedef struct {
    char *first;
    int64_t steps[LOG2_STRIP_VECTORS];
} Place;

ALWAYS_INLINE const Port *port_at(const Port *ports, uint32_t offset) {
    return (const Port *)((const char *)ports + offset);
}

ALWAYS_INLINE Place locate(const Port *ports, uint32_t offset, uint64_t lane, Packing packing, bool is_spaced) {
    const Port *port = port_at(ports, offset);
    if (is_spaced || packing == AS_SCALARS) return (Place){port->at, {port->steps[0], port->steps[1], port->steps[2]}};
    if (packing == AS_SCALAR) return (Place){port->at};
    int64_t size = packing == AS_WORDS || packing == AS_F32 ? 4 : packing == AS_BYTES ? 1 : 2, step = size * WORDS;
    char *first = port->at + (lane & port->mask) * size;
    COMPUTE_ONCE(first);
    return (Place){first, {step, 2 * step, 4 * step}};
}

ALWAYS_INLINE void *vector_at(Place place, int n) {
    return place.first + ((n & 1) * place.steps[0] + (n >> 1 & 1) * place.steps[1] + (n >> 2) * place.steps[2]);
}
#define AT(Type, n) (*(Type *)vector_at(place, n))

ALWAYS_INLINE Words unpack(Packing packing, Place place, const Words *held, int n) {
    switch (packing) {
    case AS_SCALAR:
    case AS_SCALARS: return (Words){0} + AT(uint32_t, n);
    case AS_F16: return widen_f16(AT(Halves, n));
    case AS_BF16: return from_halves(AT(Halves, n)) << 16;
    case AS_HALVES: return from_halves(AT(Halves, n));
    case AS_BYTES: return from_bytes(vector_at(place, n));
    case AS_HELD: return held[n];
    default: return AT(Words, n);
    }
}

/* Its statements see only NaNs that `tame` has made. */
#define TAMING_STAGE(name, tame, ...)             \
    HASTY_STAGE(name, any_nan(held), __VA_ARGS__) \
    CAREFUL_STAGE(name, EACH_VECTOR(n) held[n] = tame(held[n]); __VA_ARGS__)

/* A NaN that rounds to bf16's canonical one. */
ALWAYS_INLINE Words short_canonical(Words x) {
    return choose((Words)(canonical(x) == TLY_NAN32), (Words){0} + (TLY_NAN32 & 0xffff0000U), x);
}

ALWAYS_INLINE void round_to_bf16(Words *held) { EACH_VECTOR(n) held[n] = ROUND_TO_BF16(held[n]) & 0xffff0000U; }

#define BOTH_WAYS(name, packing, ...)                         \
    PORT_STAGE(name##_##packing, packing, false, __VA_ARGS__) \
    PORT_STAGE(spaced_##name##_##packing, packing, true, __VA_ARGS__)
#define UNPACK(packing) EACH_VECTOR(n) held[n] = unpack(AS_##packing, place, held, n)
#define FETCH(packing) BOTH_WAYS(fetch, packing, UNPACK(packing))
#define STORED_PACKINGS(X) X(WORDS) X(F16) X(BF16) X(HALVES) X(BYTES)
STORED_PACKINGS(FETCH)
PORT_STAGE(fetch_SCALAR, SCALAR, false, UNPACK(SCALAR))
PORT_STAGE(fetch_SCALARS, SCALARS, true, UNPACK(SCALARS))

ALWAYS_INLINE void prefetch(Place place, int64_t ahead, int vectors_apart) {
    place.first = (char *)((uintptr_t)place.first + ahead);
    UNROLLED for (int n = 0; n < STRIP_VECTORS; n += vectors_apart) __builtin_prefetch(vector_at(place, n));
}
#define PREFETCH(packing, size)                    \
    PORT_STAGE(prefetch_##packing, packing, false, \
               prefetch(place, port_at(ports, stage->port)->ahead, 64 / (size) / WORDS))
PREFETCH(WORDS, 4)
PREFETCH(HALVES, 2)
PREFETCH(BYTES, 1)
PORT_STAGE(spaced_prefetch_WORDS, WORDS, true, prefetch(place, port_at(ports, stage->port)->ahead, 1))

BOTH_WAYS(put, WORDS, EACH_VECTOR(n) AT(Words, n) = held[n])
BOTH_WAYS(put, HALVES, EACH_VECTOR(n) AT(Halves, n) = to_halves(held[n]))
BOTH_WAYS(put, BYTES, EACH_VECTOR(n) store_bytes(vector_at(place, n), held[n]))
#define PUT_FLOATS(packing, tame, ...)                                    \
    TAMING_STAGE(put_##packing, tame, PLACE(packing, false); __VA_ARGS__) \
    TAMING_STAGE(spaced_put_##packing, tame, PLACE(packing, true); __VA_ARGS__)
PUT_FLOATS(F32, canonical, EACH_VECTOR(n) AT(Words, n) = held[n])
PUT_FLOATS(F16, canonical, EACH_VECTOR(n) AT(Halves, n) = narrow_f16(held[n]))
PUT_FLOATS(BF16, short_canonical, round_to_bf16(held); EACH_VECTOR(n) AT(Halves, n) = to_halves(held[n] >> 16))

TAMING_STAGE(round_F32, canonical, (void)0)
STAGE(round_F16, EACH_VECTOR(n) held[n] = widen_f16(narrow_f16(held[n])))
TAMING_STAGE(round_BF16, short_canonical, round_to_bf16(held))
STAGE(round_HALVES, EACH_VECTOR(n) held[n] &= UINT16_MAX)
STAGE(round_BYTES, EACH_VECTOR(n) held[n] &= UINT8_MAX)
STAGE(sign_HALVES, EACH_VECTOR(n) held[n] = sign_extend(held[n], 16))
STAGE(sign_BYTES, EACH_VECTOR(n) held[n] = sign_extend(held[n], 8))

#define ON_FLOATS(name, Out, lane) ON_REALS(name, Out, float, lane)
#define INT_OP(id, text, form, traits, lane, ...) ON_INTS(id, 32, lane)
#define FLOAT_OP(id, text, form, traits, accuracy, lane, meaning) ON_FLOATS(id, float, lane)
#include "compiler/ir/ops.def"
#define INT_PREDICATE(id, text, lane) ON_INTS(id, 32, lane)
#define FLOAT_PREDICATE(id, text, lane) ON_FLOATS(id, uint32_t, lane)
#include "compiler/ir/predicates.def"
ON_INTS(ABSF, 32, a &INT32_MAX)

ON_INTS(from_signed, 32, tly_to_bitsf((float)sa))
ON_INTS(from_unsigned, 32, tly_to_bitsf((float)a))
ON_INTS(odd_from_signed, 32, tly_to_bitsf(signed_to_odd(sa)))
ON_INTS(odd_from_unsigned, 32, tly_to_bitsf(unsigned_to_odd(a)))
ON_FLOATS(to_s8, int32_t, saturate(a, INT8_MIN, INT8_MAX))
ON_FLOATS(to_u8, int32_t, saturate(a, 0, UINT8_MAX))
ON_FLOATS(to_s16, int32_t, saturate(a, INT16_MIN, INT16_MAX))
ON_FLOATS(to_u16, int32_t, saturate(a, 0, UINT16_MAX))
ON_FLOATS(to_s32, int32_t, saturate_32(a))

#if defined(__AVX512F__)
/* vrangeps orders zeros, and passes over a NaN once that has been made quiet. */
#define BY_RANGE(a, b, control)                                             \
    (Words) _mm512_range_ps(_mm512_range_ps((__m512)a, (__m512)a, control), \
                            _mm512_range_ps((__m512)b, (__m512)b, control), control)
#define MINNUMF(a, b) BY_RANGE(a, b, 4)
#define MAXNUMF(a, b) BY_RANGE(a, b, 5)
#define MULTIPLY_EVEN(a, b) (Pairs) _mm512_mul_epu32((__m512i)(a), (__m512i)(b))
#elif defined(__AVX2__)
#define MULTIPLY_EVEN(a, b) (Pairs) _mm256_mul_epu32((__m256i)(a), (__m256i)(b))
#endif

#if defined(MULTIPLY_EVEN)
typedef VECTOR(uint64_t, WORDS / 2) Pairs;
#define MULHIUI(a, b) \
    (Words)(MULTIPLY_EVEN(a, b) >> 32 | (MULTIPLY_EVEN((Pairs)(a) >> 32, (Pairs)(b) >> 32) & ~0ULL << 32))
#endif

#define MAP(f) EACH_VECTOR(n) held[n] = f(held[n], held[n])

#if defined(__AVX512F__)
/* One instruction scales and rounds as `scale` does, and a NaN passes through by itself. */
#define EXPONENTIAL_STAGE(id, name, low, high, normal)                                       \
    ON_FLOATS(id##_fraction, float, name##_fraction(a))                                      \
    ON_FLOATS(id##_power, float, name##_power(a) - ROUNDER)                                  \
    ALWAYS_INLINE Words id(Words x, Words unused) {                                          \
        __mmask16 is_kept = _mm512_cmp_ps_mask((__m512)x, _mm512_set1_ps(low), _CMP_NLE_UQ); \
        x = (Words)_mm512_maskz_min_ps(is_kept, _mm512_set1_ps(high), (__m512)x);            \
        return (Words)_mm512_maskz_scalef_ps(is_kept, (__m512)id##_fraction(x, unused),      \
                                             (__m512)id##_power(x, unused));                 \
    }                                                                                        \
    STAGE(id##_HELD, MAP(id))
#else
/* True for a NaN too. */
ALWAYS_INLINE bool any_magnitude_above(const Words *held, float limit) {
    Words greatest = held[0] << 1;
    EACH_VECTOR(n) greatest = MAXUI(greatest, held[n] << 1);
    return any_bit((Words)(greatest > tly_to_bitsf(limit) << 1));
}

#define EXPONENTIAL_STAGE(id, name, low, high, normal)                          \
    ON_FLOATS(id, uint32_t, unless_nan(a, polynomial_##name(a)))                \
    ON_FLOATS(normal_##id, float, normal_##name(a))                             \
    HASTY_STAGE(id##_HELD, any_magnitude_above(held, normal), MAP(normal_##id)) \
    CAREFUL_STAGE(id##_HELD, MAP(id))
#endif
EXPONENTIALS(EXPONENTIAL_STAGE)

/* One vector's erf is too long a chain for the processor to overlap with the next, so the strip goes step by step. */
ON_FLOATS(erf_power, float, log2_erfc(a))
ON_FLOATS(erf_outer, float, one_minus_exp2(a))
ON_FLOATS(erf_finish, float, erf_unless_small(a, b))
STAGE(ERF_HELD, Words x[STRIP_VECTORS]; EACH_VECTOR(n) x[n] = held[n]; MAP(erf_power); MAP(erf_outer);
      EACH_VECTOR(n) held[n] = erf_finish(x[n], held[n]))

/* The ops that are quick enough to gain from staying in registers, by what their second operand can be. */
// clang-format off
#define UNARY(X) X(ABSI) X(CTPOP) X(ABSF) X(NEGF) X(FLOOR) X(CEIL) X(SQRT) X(SQRT_RN) X(RSQRT)
#define WITH_OWN_STAGE(X) X(EXP) X(EXP2) X(ERF)
#define ON_WORDS(X) \
    X(ADDI) X(SUBI) X(MULI) X(ANDI) X(ORI) X(XORI) X(SHLI) X(SHRSI) X(SHRUI) X(MINSI) X(MINUI) X(MAXSI) X(MAXUI) \
    X(MULHIUI) X(DIVF_RN) X(MINIMUMF) X(MAXIMUMF)
#define CONVERSIONS(X) \
    X(from_signed) X(from_unsigned) X(odd_from_signed) X(odd_from_unsigned) X(to_s8) X(to_u8) X(to_s16) X(to_u16) X(to_s32) \
    X(widen_F8E4NV) X(widen_F8E5) X(narrow_F8E4NV) X(narrow_F8E5)
// clang-format on
#define ON_ANY_FLOAT(X) X(ADDF) X(SUBF) X(MULF) X(DIVF)
#define REVERSIBLE(X) X(SUBF) X(DIVF)

#define WITH_PORT(f, packing) EACH_VECTOR(n) held[n] = f(held[n], unpack(AS_##packing, place, held, n))
#define APPLY(id, packing) PORT_STAGE(id##_##packing, packing, false, WITH_PORT(id, packing))
#define APPLY_REVERSED(id, packing)                       \
    PORT_STAGE(reversed_##id##_##packing, packing, false, \
               EACH_VECTOR(n) held[n] = id(unpack(AS_##packing, place, held, n), held[n]))
#define DEFINE_UNARY(id) STAGE(id##_HELD, MAP(id))
#define DEFINE_ON_WORDS(id) APPLY(id, WORDS) APPLY(id, SCALAR)
#define DEFINE_ON_ANY_FLOAT(id) DEFINE_ON_WORDS(id) APPLY(id, SCALARS) APPLY(id, F16) APPLY(id, BF16) DEFINE_UNARY(id)
#define DEFINE_REVERSED(id) APPLY_REVERSED(id, WORDS) APPLY_REVERSED(id, SCALAR) APPLY_REVERSED(id, SCALARS)
UNARY(DEFINE_UNARY)
CONVERSIONS(DEFINE_UNARY)
ON_WORDS(DEFINE_ON_WORDS)
ON_ANY_FLOAT(DEFINE_ON_ANY_FLOAT)
REVERSIBLE(DEFINE_REVERSED)
#define INT_PREDICATE(id, ...) DEFINE_ON_WORDS(id)
#define FLOAT_PREDICATE(id, ...) DEFINE_ON_WORDS(id)
#include "compiler/ir/predicates.def"

/* A plain comparison gives the limit for a tie or a NaN. That is right unless the limit is one that should lose. */
ALWAYS_INLINE bool may_lose(const Port *limit, uint32_t losing_zero) {
    uint32_t bits = *(const uint32_t *)limit->at;
    return bits == losing_zero || bits << 1 > (uint32_t)INFINITE << 1;
}
#define DEFINE_LIMIT(id, plain, losing_zero)                                                           \
    APPLY(id, WORDS)                                                                                   \
    HASTY_STAGE(id##_SCALAR, may_lose(port_at(ports, stage->port), losing_zero), PLACE(SCALAR, false); \
                WITH_PORT(plain, SCALAR))                                                              \
    CAREFUL_STAGE(id##_SCALAR, PLACE(SCALAR, false); WITH_PORT(id, SCALAR))
DEFINE_LIMIT(MINNUMF, lesser, 0)
DEFINE_LIMIT(MAXNUMF, greater, 1U << SIGN)

ALWAYS_INLINE Words choose_by(Packing packing, Place condition, int n, Words yes, Words no) {
#if defined(__AVX512F__)
    __mmask16 is_true =
        packing == AS_BYTES
            ? _mm_cmpneq_epi8_mask(_mm_setzero_si128(), _mm_loadu_si128(vector_at(condition, n)))
            : _mm512_cmpneq_epi32_mask(_mm512_setzero_si512(), _mm512_loadu_si512(vector_at(condition, n)));
    return (Words)_mm512_mask_blend_epi32(is_true, (__m512i)no, (__m512i)yes);
#elif defined(__AVX2__)
    return (Words)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)(unpack(packing, condition, NULL, n) << SIGN));
#else
    return choose(-unpack(packing, condition, NULL, n), yes, no);
#endif
}

#define SELECT(name, condition_packing, packing, reversed)                                                          \
    STAGE(                                                                                                          \
        name##_##packing, if ((reversed) || port_at(ports, stage->condition)->at != (const char *)tly_true_strip) { \
            const Place choice = locate(ports, stage->condition, lane, condition_packing, false),                   \
                        place = locate(ports, stage->port, lane, AS_##packing, false);                              \
            EACH_VECTOR(n) {                                                                                        \
                Words other = unpack(AS_##packing, place, held, n);                                                 \
                held[n] = choose_by(condition_packing, choice, n, (reversed) ? other : held[n],                     \
                                    (reversed) ? held[n] : other);                                                  \
            }                                                                                                       \
        })
#define SELECTS(name, condition_packing, reversed) \
    SELECT(name, condition_packing, WORDS, reversed) SELECT(name, condition_packing, SCALAR, reversed)
SELECTS(by_bytes, AS_BYTES, false)
SELECTS(by_words, AS_WORDS, false)
SELECTS(reversed_by_bytes, AS_BYTES, true)
SELECTS(reversed_by_words, AS_WORDS, true)

#define ENTRY(name, packing) [AS_##packing] = (StageCode)name##_##packing
#define WORD_ENTRIES(name) ENTRY(name, WORDS), ENTRY(name, SCALAR)

static StageCode apply(const TlyLaneOp *op, Packing packing, bool reversed) {
#define UNARY_ROW(id) [TLY_OP_##id] = {ENTRY(id, HELD)},
#define WORDS_ROW(id) [TLY_OP_##id] = {WORD_ENTRIES(id)},
#define FLOAT_ROW(id) \
    [TLY_OP_##id] = {WORD_ENTRIES(id), ENTRY(id, SCALARS), ENTRY(id, F16), ENTRY(id, BF16), ENTRY(id, HELD)},
#define REVERSED_ROW(id) [TLY_OP_##id] = {WORD_ENTRIES(reversed_##id), ENTRY(reversed_##id, SCALARS)},
    static const StageCode by_op[2][TLY_OP_COUNT][PACKING_COUNT] = {
        {UNARY(UNARY_ROW) WITH_OWN_STAGE(UNARY_ROW) ON_WORDS(WORDS_ROW) WORDS_ROW(MINNUMF) WORDS_ROW(MAXNUMF)
             ON_ANY_FLOAT(FLOAT_ROW)},
        {REVERSIBLE(REVERSED_ROW)}};
    static const StageCode by_predicate[TLY_CMP_COUNT][PACKING_COUNT] = {
#define INT_PREDICATE(id, ...) [TLY_CMP_##id] = {WORD_ENTRIES(id)},
#define FLOAT_PREDICATE(id, ...) [TLY_CMP_##id] = {WORD_ENTRIES(id)},
#include "compiler/ir/predicates.def"
    };
    if (tly_ops[op->code].form == TLY_FORM_COMPARE) return reversed ? NULL : by_predicate[op->predicate][packing];
    return by_op[reversed && !(tly_ops[op->code].traits & TLY_COMMUTES)][op->code][packing];
}

static StageCode select_by(Packing condition, Packing packing, bool reversed) {
    static const StageCode codes[2][2][PACKING_COUNT] = {{{WORD_ENTRIES(by_bytes)}, {WORD_ENTRIES(reversed_by_bytes)}},
                                                         {{WORD_ENTRIES(by_words)}, {WORD_ENTRIES(reversed_by_words)}}};
    return codes[condition == AS_WORDS][reversed][packing];
}

static int convert(const TlyLaneOp *op, StageCode codes[MAX_CONVERSION_STAGES]) {
    static const Code from_fp8[TLY_ELEM_COUNT] = {[TLY_F8E4NV] = widen_F8E4NV_HELD, widen_F8E5_HELD},
                      to_fp8[TLY_ELEM_COUNT] = {[TLY_F8E4NV] = narrow_F8E4NV_HELD, narrow_F8E5_HELD},
                      signs[TLY_ELEM_COUNT] = {[TLY_I8] = sign_BYTES, sign_HALVES},
                      to_signed[TLY_ELEM_COUNT] = {[TLY_I8] = to_s8_HELD, to_s16_HELD, to_s32_HELD},
                      to_unsigned[TLY_ELEM_COUNT] = {[TLY_I8] = to_u8_HELD, to_u16_HELD};
    bool is_signed = op->code == TLY_OP_EXTSI || op->code == TLY_OP_SITOFP, from_int = tly_elem_is_int(op->from);
    if ((is_signed && op->from == TLY_I1) || op->to == TLY_I1 || op->rounding != TLY_ROUND_NEAREST_EVEN)
        return NO_CONVERSION;
    Code first = is_signed ? signs[op->from] : from_fp8[op->from], second = to_fp8[op->to];
    if (from_int && tly_elem_is_float(op->to)) {
        if (second) return NO_CONVERSION;
        /* Too large for f32 is too large for f16 either way, but bf16 would be rounded twice. */
        bool to_odd = op->from == TLY_I32 && op->to == TLY_BF16;
        second = is_signed || op->from != TLY_I32 ? (to_odd ? odd_from_signed_HELD : from_signed_HELD)
                                                  : (to_odd ? odd_from_unsigned_HELD : from_unsigned_HELD);
    } else if (!from_int && tly_elem_is_int(op->to) &&
               !(second = (op->code == TLY_OP_FPTOSI ? to_signed : to_unsigned)[op->to])) {
        return NO_CONVERSION;
    }
    int count = 0;
    if (first) codes[count++] = (StageCode)first;
    if (second) codes[count++] = (StageCode)second;
    return count;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
static void stop(PARAMETERS) {}

/* The first stage ignores the registers, so nothing need be put in them. */
ALWAYS_INLINE Words anything(void) {
    Words x = {0};
#if defined(__AVX2__)
    __asm__ volatile("" : "=v"(x));
#endif
    return x;
}

ALWAYS_INLINE void run_lanes(const Stage *stages, const Port *ports, size_t first, size_t end) {
    for (size_t lane = first; lane < end; lane += STRIP)
        ((Code)stages->code)(stages, ports, lane, anything(), anything(), anything(), anything(), anything(),
                             anything(), anything(), anything());
}

/* SSE code stalls while the registers' upper halves are in use. The compiler cannot see that stages use them. */
ALWAYS_INLINE void drop_strip(void) {
#if defined(__AVX2__)
    _mm256_zeroupper();
#endif
}

static void run_row(const Stage *stages, const Port *ports, size_t left, size_t right) {
    run_lanes(stages, ports, left, right);
    drop_strip();
}

/* Between a row's reductions there is often no more than a fetch, an op with a scalar, and a put. Jumping from stage to
 * stage would take most of their time, so each such chain has a loop of its own. */
#define ALONE(x, scalar) ((void)(scalar), x)
#define SWEEP(f, packing, put)                                                                                \
    static void sweep_##f##_##packing(const Stage *stages, const Port *ports, size_t left, size_t right) {    \
        Place from = locate(ports, stages[0].port, left, AS_##packing, false);                                \
        Words *to = (Words *)locate(ports, stages[put].port, left, AS_WORDS, false).first;                    \
        Words scalar = unpack(AS_SCALAR, locate(ports, stages[1].port, 0, AS_SCALAR, false), NULL, 0);        \
        for (; left < right; left += STRIP, to += STRIP_VECTORS, from.first += STRIP_VECTORS * from.steps[0]) \
            EACH_VECTOR(n) to[n] = f(unpack(AS_##packing, from, NULL, n), scalar);                            \
    }
#define SWEEPS_OF(X, packing) X(ALONE, packing, 1) X(ADDF, packing, 2) X(SUBF, packing, 2) X(MULF, packing, 2)
#define SWEEPS(X) SWEEPS_OF(X, WORDS) SWEEPS_OF(X, F16) SWEEPS_OF(X, BF16)
SWEEPS(SWEEP)

static RowRunner runner_for(const Stage *stages) {
#define ALONE_SCALAR put_WORDS
#define MATCH(f, packing, put)                                                                     \
    if (stages[0].code == (StageCode)fetch_##packing && stages[1].code == (StageCode)f##_SCALAR && \
        stages[put].code == (StageCode)put_WORDS && stages[put + 1].code == (StageCode)stop)       \
        return sweep_##f##_##packing;
    SWEEPS(MATCH)
    return run_row;
}

/* Moving ports are linked, and none has offsets. */
__attribute__((noinline)) static void run_evenly(const Stage *stages, Port *ports, Port *moving, size_t lane,
                                                 size_t end, size_t width, size_t columns) {
    for (; lane < end; lane += columns) {
        if (width == STRIP)
            run_lanes(stages, ports, lane, lane + 1);
        else
            run_lanes(stages, ports, lane, lane + width);
        for (Port *port = moving; port; port = port->next) port->at = (char *)((uintptr_t)port->at + port->pitch);
    }
    drop_strip();
}

static void run(const Stage *stages, Port *ports, uint32_t moving, size_t columns, const Area *area) {
    enum { CHOSEN_ROWS_AHEAD = 2 };
    const size_t left = area->left, right = area->right, bottom = area->bottom;
    Port *first = NULL;
    bool has_offsets = false;
    for (; moving; moving &= moving - 1) {
        Port *port = ports + __builtin_ctz(moving);
        port->at = row_of(port, area->top);
        port->next = first;
        first = port;
        has_offsets |= port->offsets != NULL;
    }
    if (!has_offsets) {
        run_evenly(stages, ports, first, area->top * columns + left, bottom * columns, right - left, columns);
        return;
    }
    for (size_t row = area->top; row < bottom; row++) {
        for (Port *port = first; port; port = port->next) {
            port->at = row_of(port, row);
            port->ahead =
                (int64_t)((uintptr_t)row_of(port, TLY_MIN(row + CHOSEN_ROWS_AHEAD, bottom - 1)) - (uintptr_t)port->at);
        }
        run_lanes(stages, ports, row * columns + left, row * columns + right);
    }
    drop_strip();
}

#define STORED_ENTRIES(name) \
    ENTRY(name, WORDS), ENTRY(name, F16), ENTRY(name, BF16), ENTRY(name, HALVES), ENTRY(name, BYTES)

const Stages PER_ISA(stages) = {
    .lanes = STRIP,
    .stop = (StageCode)stop,
    .fetch = {{STORED_ENTRIES(fetch), ENTRY(fetch, SCALAR), ENTRY(fetch, SCALARS)}, {STORED_ENTRIES(spaced_fetch)}},
    .put = {{STORED_ENTRIES(put), ENTRY(put, F32)}, {STORED_ENTRIES(spaced_put), ENTRY(spaced_put, F32)}},
    .round = {ENTRY(round, F32), ENTRY(round, F16), ENTRY(round, BF16), ENTRY(round, HALVES), ENTRY(round, BYTES)},
    .prefetch = {{ENTRY(prefetch, WORDS), ENTRY(prefetch, HALVES), ENTRY(prefetch, BYTES)},
                 {ENTRY(spaced_prefetch, WORDS)}},
    .sign_extend = {ENTRY(sign, HALVES), ENTRY(sign, BYTES)},
    .apply = apply,
    .select = select_by,
    .convert = convert,
    .run = run,
    .run_row = run_row,
    .runner_for = runner_for,
};
