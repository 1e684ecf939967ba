/* Reductions whose region is a single common op. The tree is that of the general path: a block's halves meet. */
#include "interp/isa/small_floats.h"

#define INT_OP(id, text, form, traits, lane, ...) ON_INTS(id##_I32, 32, lane) ON_INTS(id##_I64, 64, lane)
#define FLOAT_OP(id, text, form, traits, accuracy, lane, meaning) \
    ON_REALS(id##_F32, float, float, lane) ON_REALS(id##_F64, double, double, lane)
#include "compiler/ir/ops.def"

ON_REALS(canonical_64, uint64_t, double, tly_canonical(a))
#define FINISH_I32(x) (x)
#define FINISH_I64(x) (x)
#define FINISH_F32(x) canonical(x)
#define FINISH_F64(x) canonical_64(x, (Words){0})

/* Vectors i, i + n, i + 2 n and so on, in the order of halving. */
#define TREE_1(f, from, i, n) from[i]
#define TREE_2(f, from, i, n) f(from[i], from[(i) + (n)])
#define TREE_4(f, from, i, n) f(TREE_2(f, from, i, 2 * (n)), TREE_2(f, from, (i) + (n), 2 * (n)))
#define TREE_8(f, from, i, n) f(TREE_4(f, from, i, 2 * (n)), TREE_4(f, from, (i) + (n), 2 * (n)))

/* The same one after another, for an op that passes over a NaN only in its first operand. */
#define FOLD_1(f, from, i, n) f(from[i], (Words){0} + f##_worst)
#define FOLD_2(f, from, i, n) f(from[(i) + (n)], FOLD_1(f, from, i, n))
#define FOLD_4(f, from, i, n) f(from[(i) + 3 * (n)], f(from[(i) + 2 * (n)], FOLD_2(f, from, i, n)))
#define FOLD_8(f, from, i, n) f(FOLD_4(f, from, i, n), FOLD_4(f, from, (i) + 4 * (n), n))

/* First each block shrinks to whole vectors, three levels a pass. Then the blocks inside two vectors halve together. */
#define REDUCTION(name, GROUP, f, finish)                                                                \
    ALWAYS_INLINE void name##_of(const Reduction *job, size_t blocks, size_t kept) {                     \
        const Words *in = job->in;                                                                       \
        Words *out = job->out, *scratch = job->scratch;                                                  \
        size_t length = job->block_bytes / 4;                                                            \
        if (length > WORDS) {                                                                            \
            size_t goal = TLY_MAX(kept / WORDS, 1);                                                      \
            for (Words *to = out; to < out + blocks * goal; to += goal, in += length / WORDS) {          \
                const Words *from = in;                                                                  \
                size_t left = length / WORDS;                                                            \
                for (; left > 8 * goal; from = scratch) {                                                \
                    left /= 8;                                                                           \
                    for (size_t i = 0; i < left; i++) scratch[i] = GROUP##_8(f, from, i, left);          \
                }                                                                                        \
                for (size_t i = 0; i < goal; i++) {                                                      \
                    Words x = left == 8 * goal   ? GROUP##_8(f, from, i, goal)                           \
                              : left == 4 * goal ? GROUP##_4(f, from, i, goal)                           \
                                                 : GROUP##_2(f, from, i, goal);                          \
                    to[i] = kept < WORDS ? x : finish(x);                                                \
                }                                                                                        \
            }                                                                                            \
            length = goal * WORDS;                                                                       \
            in = out;                                                                                    \
        }                                                                                                \
        for (; length > kept && blocks * length > WORDS; length /= 2, in = out) {                        \
            AS_CONSTANT(half, length / 2)                                                                \
            for (size_t i = 0; i < blocks * length / (2 * WORDS); i++) {                                 \
                Words first = in[2 * i], second = in[2 * i + 1],                                         \
                      sides[] = {pick(first, second, lower_halves(half)),                                \
                                 pick(first, second, lower_halves(half) + half)};                        \
                out[i] = finish(GROUP##_2(f, sides, 0, 1));                                              \
            }                                                                                            \
        }                                                                                                \
        if (length == kept) return;                                                                      \
        Words x = GROUP##_1(f, in, 0, 0);                                                                \
        UNROLLED for (uint32_t half = WORDS / 2; half; half /= 2) if (half < length && half >= kept) x = \
            f(pick(x, x, lower_halves(half)), pick(x, x, lower_halves(half) + half));                    \
        *out = finish(x);                                                                                \
    }                                                                                                    \
    __attribute__((noinline)) static void name##_of_any(const Reduction *job) {                          \
        name##_of(job, job->blocks, job->kept_bytes / 4);                                                \
    }                                                                                                    \
    static void name(const Reduction *job) {                                                             \
        if (job->blocks == 1 && job->kept_bytes == 4)                                                    \
            name##_of(job, 1, 1);                                                                        \
        else                                                                                             \
            name##_of_any(job);                                                                          \
    }

#define BY_HALVING(id, T) REDUCTION(reduce_##id##_##T, TREE, id##_##T, FINISH_##T)
#define INT_REDUCTIONS(X, T) X(ADDI, T) X(ANDI, T) X(ORI, T) X(XORI, T) X(MINSI, T) X(MAXSI, T) X(MINUI, T) X(MAXUI, T)
#define REAL_REDUCTIONS(X, T) X(ADDF, T) X(MULF, T) X(MINNUMF, T) X(MAXNUMF, T) X(MINIMUMF, T) X(MAXIMUMF, T)
#define REDUCTIONS(X) INT_REDUCTIONS(X, I32) INT_REDUCTIONS(X, I64) REAL_REDUCTIONS(X, F32) REAL_REDUCTIONS(X, F64)
REDUCTIONS(BY_HALVING)

/* Plain comparisons are several times quicker. They leave the sign of a zero to chance, and make an infinity of NaNs.
 */
#define ROUGHLY(id, f, worst)                                                                                         \
    static const uint32_t f##_worst = (worst);                                                                        \
    REDUCTION(rough_##id, FOLD, f, FINISH_I32)                                                                        \
    static void quick_##id(const Reduction *job) {                                                                    \
        rough_##id(job);                                                                                              \
        Words doubt = {0};                                                                                            \
        for (uint32_t done = 0, count = (uint32_t)(job->blocks * job->kept_bytes / 4); done < count; done += WORDS) { \
            Words bits = ((const Words *)job->out)[done / WORDS];                                                     \
            doubt |= (Words)(((bits << 1 == 0) | (bits == (worst))) & (lane_numbers() + done < count));               \
        }                                                                                                             \
        if (any_bit(doubt)) reduce_##id##_F32(job);                                                                   \
    }
ROUGHLY(MAXNUMF, greater, 0xff800000U)
ROUGHLY(MINNUMF, lesser, 0x7f800000U)

ReduceKernel PER_ISA(reduce)(TlyOpCode code, TlyElem elem) {
    if (elem == TLY_F32 && (code == TLY_OP_MAXNUMF || code == TLY_OP_MINNUMF))
        return code == TLY_OP_MAXNUMF ? quick_MAXNUMF : quick_MINNUMF;
#define MATCH(id, T) \
    if (code == TLY_OP_##id && elem == TLY_##T) return reduce_##id##_##T;
    REDUCTIONS(MATCH)
    return NULL;
}

typedef enum { SUM, SUM_OF_SQUARES, GREATEST, LEAST } RowOp;

ALWAYS_INLINE Words meet(RowOp op, Words a, Words b) {
    return op == GREATEST ? greater(a, b) : op == LEAST ? lesser(a, b) : ADDF_F32(a, b);
}

ALWAYS_INLINE Words halve(RowOp op, Words *parts, int count) {
    UNROLLED for (int half = count / 2; half; half /= 2) UNROLLED for (int i = 0; i < half; i++) parts[i] =
        meet(op, parts[i], parts[i + half]);
    return parts[0];
}

static uint32_t worst_of(RowOp op) { return op == GREATEST ? greater_worst : lesser_worst; }

/* Of up to eight vectors, `step` apart. */
ALWAYS_INLINE Words combine(RowOp op, const Words *in, int count, size_t step) {
    Words parts[8], best = (Words){0} + worst_of(op);
    UNROLLED for (int i = 0; i < count; i++) {
        parts[i] = op == SUM_OF_SQUARES ? MULF_F32(in[i * step], in[i * step]) : in[i * step];
        best = meet(op, parts[i], best);
    }
    return op >= GREATEST ? best : halve(op, parts, count);
}

/* What follows a row's reduction nearly always waits for it, so this is written for latency. */
ALWAYS_INLINE bool reduce_row(RowOp op, uint64_t *out, const Words *in, int vectors) {
    Words parts[8], partial[64];
    if (vectors > 64) {
        vectors /= 8;
        /* An extreme may take the lanes in any order, and memory is quickest from left to right. */
        for (int i = 0; i < vectors; i++)
            partial[i] = op >= GREATEST ? combine(op, in + 8 * (size_t)i, 8, 1) : combine(op, in + i, 8, vectors);
        in = partial;
        op = op == SUM_OF_SQUARES ? SUM : op;
    }
    int count = TLY_MIN(vectors, 8);
    UNROLLED for (int i = 0; i < count; i++) parts[i] = combine(op, in + i, vectors / count, count);
    Words x = halve(op, parts, count);
    UNROLLED for (uint32_t half = WORDS / 2; half; half /= 2) x = meet(op, x, pick(x, x, lane_numbers() ^ half));
    *out = x[0];
    return op >= GREATEST ? x[0] << 1 && x[0] != worst_of(op) : !isnan(tly_from_bitsf(x[0]));
}

#define ROW_LENGTHS(X, op) \
    X(op, 1) X(op, 2) X(op, 4) X(op, 8) X(op, 16) X(op, 32) X(op, 64) X(op, 128) X(op, 256) X(op, 512)
#define ROW_OPS(X) X(SUM) X(SUM_OF_SQUARES) X(GREATEST) X(LEAST)
#define ROW_KERNEL(op, vectors) \
    static bool op##_##vectors(uint64_t *out, const void *in) { return reduce_row(op, out, in, vectors); }
#define ROW_KERNELS(op) ROW_LENGTHS(ROW_KERNEL, op)
ROW_OPS(ROW_KERNELS)

RowKernel PER_ISA(reduce_row)(TlyOpCode code, bool of_squares, size_t lanes) {
    if (code != TLY_OP_ADDF && code != TLY_OP_MAXNUMF && code != TLY_OP_MINNUMF) return NULL;
    RowOp wanted = code == TLY_OP_MAXNUMF   ? GREATEST
                   : code == TLY_OP_MINNUMF ? LEAST
                   : of_squares             ? SUM_OF_SQUARES
                                            : SUM;
#define MATCH_ROW(op, vectors) \
    if (wanted == (op) && lanes == (size_t)WORDS * (vectors)) return op##_##vectors;
#define MATCH_ROWS(op) ROW_LENGTHS(MATCH_ROW, op)
    ROW_OPS(MATCH_ROWS)
    return NULL;
}

void PER_ISA(add_floats)(void *sums, const void *terms, size_t lanes) {
    Words *to = sums, *end = to + lanes / WORDS;
    const Words *from = terms;
    for (; end - to >= 8; to += 8, from += 8) {
        Words eight[8];
        UNROLLED for (int n = 0; n < 8; n++) eight[n] = ADDF_F32(to[n], from[n]);
        if (any_nan(eight)) break;
        UNROLLED for (int n = 0; n < 8; n++) to[n] = eight[n];
    }
    for (; to < end; to++, from++) *to = canonical(ADDF_F32(*to, *from));
    for (size_t i = lanes / WORDS * WORDS; i < lanes; i++)
        ((uint32_t *)sums)[i] = tly_canonicalf(((float *)sums)[i] + ((const float *)terms)[i]);
}

void PER_ISA(add_squares)(void *out, const void *in, size_t blocks, size_t lanes) {
    size_t eighth = lanes / WORDS / 8;
    Words *to = out;
    for (const Words *from = in; blocks--; from += 8 * eighth) {
        for (size_t i = 0; i < eighth; i++) {
            Words squares[8];
            UNROLLED for (int n = 0; n < 8; n++) squares[n] = MULF_F32(from[i + n * eighth], from[i + n * eighth]);
            *to++ = TREE_8(ADDF_F32, squares, 0, 1);
        }
    }
}
