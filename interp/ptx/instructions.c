/* What each row of instructions.def computes, and the table of those rows. */
#include "interp/libdevice/bits.h"
#include "interp/ptx/program.h"

#define HAS(name) ptx_has(instruction, M(name))

/* Integers */

static inline uint64_t shift_left(uint64_t value, uint32_t count) { return count < 64 ? value << count : 0; }
static inline uint64_t ones(uint32_t count) { return shift_left(1, count) - 1; }

static inline uint64_t shift_right(const PtxType *type, uint64_t value, uint32_t count) {
    if (type->kind == PTX_SIGNED) return (uint64_t)((int64_t)value >> TLY_MIN(count, 63));
    return count < 64 ? value >> count : 0;
}

static inline uint32_t limit(const PtxInstruction *instruction, uint32_t count) {
    return HAS(clamp) ? TLY_MIN(count, 32) : count % 32;
}

static inline uint64_t saturate_word(const PtxInstruction *instruction, uint64_t value) {
    return HAS(sat) ? (uint64_t)TLY_MAX(TLY_MIN((int64_t)value, INT32_MAX), INT32_MIN) : value;
}

static inline uint64_t rectify(const PtxInstruction *instruction, uint64_t value) {
    return HAS(relu) && (int64_t)value < 0 ? 0 : value;
}

static inline uint64_t product(const PtxInstruction *instruction, uint64_t a, uint64_t b) {
    const PtxType *type = instruction->type;
    if (!HAS(hi)) return a * b;
    if (type->kind == PTX_SIGNED) return tly_multiply_high_signed((int64_t)a, (int64_t)b, type->bits);
    return tly_multiply_high(a, b, type->bits);
}

static inline uint64_t extract_field(const PtxType *type, uint64_t value, uint32_t position, uint32_t length) {
    if (length == 0) return 0;
    PtxType field = {.kind = type->kind, .bits = TLY_MIN(length, 64)};
    return ptx_extend(&field, shift_right(type, value, position));
}

static inline uint64_t product24(const PtxInstruction *instruction, uint64_t a, uint64_t b) {
    const PtxType *type = instruction->type;
    return extract_field(type, extract_field(type, a, 0, 24) * extract_field(type, b, 0, 24), HAS(hi) ? 16 : 0, 32);
}

static inline uint64_t multiply_add(const PtxInstruction *instruction, uint64_t term, uint64_t addend) {
    return saturate_word(instruction, term + (HAS(wide) ? addend : ptx_extend(instruction->type, addend)));
}

static inline uint64_t find_top_bit(const PtxInstruction *instruction, uint64_t value) {
    if (!value) return UINT32_MAX;
    return HAS(shiftamt) ? tly_leading_zeros(value, instruction->type->bits) : 63 - tly_leading_zeros(value, 64);
}

static inline uint64_t look_up_bits(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & (0 - (table >> row & 1));
    return result;
}

static inline uint32_t byte_selector(const PtxInstruction *instruction, uint64_t control) {
    /* In the order of the modifiers, from f4e on. */
    static const uint16_t selectors[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123}, {0x0000, 0x1111, 0x2222, 0x3333},
        {0x3210, 0x3211, 0x3222, 0x3333}, {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
    };
    if (!instruction->modifiers) return (uint32_t)control;
    return selectors[__builtin_ctzll(instruction->modifiers) - PTX_MODIFIER_f4e][control & 3];
}

/* The carry flag is the last source, and the second result. */
static inline void combine_with_carry(const PtxInstruction *instruction, PtxStrip *strip, bool subtracts) {
    __extension__ typedef unsigned __int128 Wide;
    const PtxType *type = instruction->type;
    unsigned last = instruction->source_count - 1;
    bool reads_carry = strchr(instruction->row->name, 'c');
    for (size_t i = 0; i < strip->count; i++) {
        uint64_t left = ptx_extend(type, strip->in[0][i]), flag = strip->in[last][i];
        if (last == 3) left = product(instruction, left, ptx_extend(type, strip->in[1][i]));
        Wide right = (Wide)tly_low_bits(strip->in[last - 1][i], type->bits) + (reads_carry && flag);
        Wide total = tly_low_bits(left, type->bits) + (subtracts ? 0 - right : right);
        strip->out[0][i] = tly_low_bits((uint64_t)total, type->bits);
        strip->out[1][i] = HAS(cc) ? total >> type->bits != 0 : flag;
    }
}

static void add_with_carry(const PtxInstruction *instruction, PtxStrip *strip) {
    combine_with_carry(instruction, strip, false);
}

static void subtract_with_borrow(const PtxInstruction *instruction, PtxStrip *strip) {
    combine_with_carry(instruction, strip, true);
}

static void dot_product(const PtxInstruction *instruction, PtxStrip *strip) {
    unsigned width = instruction->modifiers ? 16 : 8, first_byte = HAS(hi) ? 2 : 0;
    for (size_t i = 0; i < strip->count; i++) {
        uint64_t total = strip->in[2][i];
        for (unsigned k = 0; k < 32 / width; k++)
            total += extract_field(instruction->type, strip->in[0][i], k * width, width) *
                     extract_field(instruction->source_type, strip->in[1][i], (first_byte + k) * 8, 8);
        strip->out[0][i] = (uint32_t)total;
    }
}

/* Floats */

static inline double fuse(const PtxInstruction *instruction, double a, double b, double c) {
    if (instruction->type->bits == 64) return fma(a, b, c);
    double term = a * b, total = term + c; /* the product of narrower floats is exact */
    if (instruction->direction != TLY_TO_NEAREST || !isfinite(total)) return total;
    /* An inexact sum is made odd, so that rounding it again gives what one rounding would. */
    double from_c = total - term, error = (term - (total - from_c)) + (c - from_c);
    uint64_t bits = tly_to_bits(total);
    return error == 0 ? total : tly_from_bits((bits - ((error < 0) != (total < 0))) | 1);
}

static inline double extreme_of_two(const PtxInstruction *instruction, bool greatest, double a, double b) {
    if (a != a || b != b) return HAS(NaN) ? NAN : a != a ? b : a;
    if (HAS(abs)) a = fabs(a), b = fabs(b);
    return greatest ? tly_greater(a, b) : tly_lesser(a, b);
}

static inline double extreme(const PtxInstruction *instruction, bool greatest, double a, double b, double c) {
    double result = extreme_of_two(instruction, greatest, a, b);
    if (instruction->source_count == 3) result = extreme_of_two(instruction, greatest, result, c);
    if (HAS(abs)) result = fabs(result);
    return HAS(xorsign) && !signbit(a) != !signbit(b) ? -result : result;
}

/* Leaves its results in the first row. */
typedef void (*FloatLoop)(const PtxInstruction *instruction, double values[3][PTX_STRIP], size_t count);

static void run_floats(const PtxInstruction *instruction, PtxStrip *strip, volatile FloatLoop loop) {
    double values[3][PTX_STRIP] = {{0}};
    bool directed = instruction->direction != TLY_TO_NEAREST;
    for (unsigned part = 0; part < instruction->type->parts; part++) {
        for (unsigned source = 0; source < instruction->source_count; source++)
            tly_ptx_unpack(instruction, instruction->type, part, strip->in[source], values[source], strip->count);
        fenv_t saved;
        if (directed) tly_set_direction(instruction->direction, &saved);
        loop(instruction, values, strip->count);
        if (directed) fesetenv(&saved);
        tly_ptx_pack(instruction, part, values[0], strip->out[0], strip->count);
    }
}

static void libdevice_loop(const PtxInstruction *instruction, double values[3][PTX_STRIP], size_t count) {
    float in[PTX_STRIP], out[PTX_STRIP];
    for (size_t i = 0; i < count; i++) in[i] = (float)values[0][i];
    instruction->function(out, (const void *[]){in}, count);
    for (size_t i = 0; i < count; i++) values[0][i] = out[i];
}

static void call_libdevice(const PtxInstruction *instruction, PtxStrip *strip) {
    run_floats(instruction, strip, libdevice_loop);
}

static void test_class(const PtxInstruction *instruction, PtxStrip *strip) {
    double values[PTX_STRIP], least = ldexp(1, instruction->type->least_exponent);
    tly_ptx_unpack(instruction, instruction->type, 0, strip->in[0], values, strip->count);
    for (size_t i = 0; i < strip->count; i++) {
        double size = fabs(values[i]);
        uint64_t finite_class = size != 0 && size < least ? M(subnormal) : M(normal); /* PTX calls zero normal */
        uint64_t classes =
            isnan(size) ? M(notanumber) : M(number) | (isinf(size) ? M(infinite) : M(finite) | finite_class);
        strip->out[0][i] = ptx_has(instruction, classes);
    }
}

/* Comparison and selection */

/* The relations that hold in each case. */
#define UNORDERED (M(equ) | M(neu) | M(ltu) | M(leu) | M(gtu) | M(geu) | M(nan))
#define BELOW (M(lt) | M(le) | M(ne) | M(lo) | M(ls) | M(ltu) | M(leu) | M(neu) | M(num))
#define ABOVE (M(gt) | M(ge) | M(ne) | M(hi) | M(hs) | M(gtu) | M(geu) | M(neu) | M(num))
#define EQUAL (M(eq) | M(le) | M(ge) | M(ls) | M(hs) | M(equ) | M(leu) | M(geu) | M(num))

/* Compares one part of the sources, and applies the boolean modifier to the outcome or to its negation. */
static void compare(const PtxInstruction *instruction, const PtxStrip *strip, unsigned part, bool negated,
                    uint64_t *out) {
    const PtxType *type = instruction->source_type;
    bool below = ptx_has(instruction, BELOW), above = ptx_has(instruction, ABOVE);
    bool equal = ptx_has(instruction, EQUAL), unordered = ptx_has(instruction, UNORDERED);
    if (ptx_is_float(type)) {
        double a[PTX_STRIP], b[PTX_STRIP];
        tly_ptx_unpack(instruction, type, part, strip->in[0], a, strip->count);
        tly_ptx_unpack(instruction, type, part, strip->in[1], b, strip->count);
        for (size_t i = 0; i < strip->count; i++)
            out[i] = ((a[i] < b[i]) & below) | ((a[i] > b[i]) & above) | ((a[i] == b[i]) & equal) |
                     (isunordered(a[i], b[i]) & unordered);
    } else {
        uint64_t bias = type->kind == PTX_SIGNED ? 1ULL << 63 : 0;
        for (size_t i = 0; i < strip->count; i++) {
            uint64_t a = ptx_extend(type, strip->in[0][i]) ^ bias, b = ptx_extend(type, strip->in[1][i]) ^ bias;
            out[i] = ((a < b) & below) | ((a > b) & above) | ((a == b) & equal);
        }
    }
    for (size_t i = 0; i < strip->count; i++) {
        uint64_t outcome = out[i] ^ negated, other = (strip->in[2][i] ^ instruction->negates_predicate) & 1;
        out[i] = HAS(and) ? outcome & other : HAS(or) ? outcome | other : HAS(xor) ? outcome ^ other : outcome;
    }
}

/* A second result is that of a pair's upper part, or else of the opposite relation. */
static void set_predicates(const PtxInstruction *instruction, PtxStrip *strip) {
    bool is_pair = instruction->source_type->parts == 2;
    compare(instruction, strip, 0, false, strip->out[0]);
    if (instruction->result_count == 2) compare(instruction, strip, is_pair, !is_pair, strip->out[1]);
}

static void set_value(const PtxInstruction *instruction, PtxStrip *strip) {
    const PtxType *type = instruction->type;
    unsigned parts = instruction->source_type->parts, bits = type->bits * type->parts / parts;
    uint64_t truth = ptx_is_float(type) ? tly_float_encode(type->elem, 1, TLY_ROUND_NEAREST_EVEN) : ones(bits);
    for (unsigned part = 0; part < parts; part++) {
        uint64_t outcomes[PTX_STRIP];
        compare(instruction, strip, part, false, outcomes);
        for (size_t i = 0; i < strip->count; i++)
            strip->out[0][i] = (part ? strip->out[0][i] : 0) | outcomes[i] * truth << part * bits;
    }
}

static void select_by_sign(const PtxInstruction *instruction, PtxStrip *strip) {
    double signs[PTX_STRIP];
    if (ptx_is_float(instruction->source_type))
        tly_ptx_unpack(instruction, instruction->source_type, 0, strip->in[2], signs, strip->count);
    else
        for (size_t i = 0; i < strip->count; i++) signs[i] = (int32_t)strip->in[2][i];
    for (size_t i = 0; i < strip->count; i++) strip->out[0][i] = strip->in[signs[i] >= 0 ? 0 : 1][i];
}

/* Moves */

static void move(const PtxInstruction *instruction, PtxStrip *strip) {
    unsigned results = instruction->result_count, sources = instruction->source_count, bits = instruction->type->bits;
    if (results == sources) {
        for (unsigned k = 0; k < results; k++)
            for (size_t i = 0; i < strip->count; i++) strip->out[k][i] = tly_low_bits(strip->in[k][i], bits);
    } else if (results > sources) {
        bits /= results;
        for (unsigned k = 0; k < results; k++)
            for (size_t i = 0; i < strip->count; i++)
                strip->out[k][i] = tly_low_bits(strip->in[0][i] >> k * bits, bits);
    } else {
        bits /= sources;
        for (unsigned k = 0; k < sources; k++)
            for (size_t i = 0; i < strip->count; i++)
                strip->out[0][i] = (k ? strip->out[0][i] : 0) | tly_low_bits(strip->in[k][i], bits) << k * bits;
    }
}

static void make_policy(const PtxInstruction *instruction, PtxStrip *strip) {
    (void)instruction;
    memset(strip->out[0], 0, sizeof strip->out[0]);
}

/* The rows */

#define UNUSED __attribute__((unused))
#define LESS(a, b) (is_signed ? (int64_t)(a) < (int64_t)(b) : (a) < (b))

#define INT(id, name, sources, types, needs, allows, value)                                                  \
    static void run_##id(const PtxInstruction *shared, PtxStrip *restrict strip) {                           \
        /* Copies, so that the compiler sees that the loop leaves them alone. */                             \
        const PtxType type[] = {*shared->type};                                                              \
        const PtxInstruction instruction[] = {                                                               \
            {.type = type, .modifiers = shared->modifiers, .negates_predicate = shared->negates_predicate}}; \
        UNUSED bool is_signed = type->kind == PTX_SIGNED;                                                    \
        unsigned bits = type->bits;                                                                          \
        uint64_t mask = ones(HAS(wide) ? 2 * bits : bits), *out = strip->out[0];                             \
        const uint64_t *as = strip->in[0], *bs = strip->in[1], *cs = strip->in[2], *ds = strip->in[3];       \
        for (unsigned shift = 0; shift < type->parts * bits; shift += bits)                                  \
            for (size_t i = 0, count = strip->count; i < count; i++) {                                       \
                UNUSED uint64_t a = ptx_extend(type, as[i] >> shift), b = ptx_extend(type, bs[i] >> shift);  \
                UNUSED uint64_t c = cs[i], d = ds[i];                                                        \
                UNUSED int64_t sa = (int64_t)a, sb = (int64_t)b;                                             \
                UNUSED uint32_t n = (uint32_t)bs[i];                                                         \
                out[i] = (shift ? out[i] : 0) | ((uint64_t)(value)&mask) << shift;                           \
            }                                                                                                \
    }

#define FLOAT(id, name, form, sources, types, needs, allows, value)                                              \
    static void id##_loop(UNUSED const PtxInstruction *instruction, double values[3][PTX_STRIP], size_t count) { \
        for (size_t i = 0; i < count; i++) {                                                                     \
            UNUSED double a = values[0][i], b = values[1][i], c = values[2][i];                                  \
            values[0][i] = (value);                                                                              \
        }                                                                                                        \
    }                                                                                                            \
    static void run_##id(const PtxInstruction *instruction, PtxStrip *strip) {                                   \
        run_floats(instruction, strip, id##_loop);                                                               \
    }

#define ROW(...)
#include "interp/ptx/instructions.def"

const PtxRow tly_ptx_rows[] = {
#define INT(id, name, sources, types, needs, allows, value) \
    {name, PTX_PLAIN, sources, types, 0, needs, allows, run_##id},
#define FLOAT(id, name, form, sources, types, needs, allows, value) \
    {name, form, sources, types, 0, needs, allows, run_##id},
#define ROW(...) {__VA_ARGS__},
#include "interp/ptx/instructions.def"
    {NULL},
};
