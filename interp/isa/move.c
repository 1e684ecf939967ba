/* Loops that make or move lanes without arithmetic. Users' memory may be misaligned. */
#include "interp/isa/vectors.h"

/* Runs the statement with T as the unsigned type of `size` bytes, and S as the signed one. */
#define WITH_WIDTH(width, ...)                                 \
    {                                                          \
        typedef uint##width##_t __attribute__((aligned(1))) T; \
        typedef int##width##_t __attribute__((unused)) S;      \
        __VA_ARGS__;                                           \
    }
#define BY_SIZE(size, ...)              \
    do {                                \
        if ((size) == 4)                \
            WITH_WIDTH(32, __VA_ARGS__) \
        else if ((size) == 2)           \
            WITH_WIDTH(16, __VA_ARGS__) \
        else if ((size) == 8)           \
            WITH_WIDTH(64, __VA_ARGS__) \
        else                            \
            WITH_WIDTH(8, __VA_ARGS__)  \
    } while (0)
#define EACH(i, count) for (size_t i = 0; i < (count); i++)

void PER_ISA(fill)(void *out, uint64_t bits, size_t lanes, size_t size) {
    static const uint64_t repeats[] = {[1] = 0x0101010101010101, [2] = 0x0001000100010001, [4] = 0x100000001, [8] = 1};
    typedef VECTOR(uint64_t, VECTOR_BYTES / 8) Pattern;
    size_t bytes = lanes * size;
    Pattern pattern = (Pattern){0} + tly_low_bits(bits, 8 * size) * repeats[size];
    if (bytes < VECTOR_BYTES) {
        memcpy(out, &pattern, bytes);
        return;
    }
    /* Only the first vector need straddle cache lines. */
    *(Pattern *)out = pattern;
    _Pragma("GCC unroll 4") for (size_t at = bytes % VECTOR_BYTES; at < bytes; at += VECTOR_BYTES) *
        (Pattern *)((char *)out + at) = pattern;
}

/* The C library's copy of a few KiB takes up to twice as long. */
ALWAYS_INLINE void copy_bytes(char *to, const char *from, size_t bytes) {
#if defined(__AVX512F__)
    size_t whole = bytes / 64 * 64;
    _Pragma("GCC unroll 4") for (size_t at = 0; at < whole; at += 64) {
        *(Words *)(to + at) = *(const Words *)(from + at);
        __asm__ volatile("" ::: "memory"); /* or the compiler makes this a call to memcpy again */
    }
    __mmask64 rest = _bzhi_u64(~0ULL, bytes % 64);
    if (rest) _mm512_mask_storeu_epi8(to + whole, rest, _mm512_maskz_loadu_epi8(rest, from + whole));
#else
    memcpy(to, from, bytes);
#endif
}

void PER_ISA(copy_bytes)(char *to, const char *from, size_t bytes) { copy_bytes(to, from, bytes); }

void PER_ISA(ramp)(void *out, size_t length, size_t count, uint64_t step, size_t size) {
    BY_SIZE(size, {
        T *lanes = out, value = lanes[0];
        if (length == 1) {
            EACH(i, count) {
                lanes[i] = value;
                value += (T)step;
            }
            return;
        }
        for (size_t copy = 1; copy < count; copy++) {
            T offset = (T)(copy * step), *to = lanes + copy * length;
            INDEPENDENT EACH(i, length) to[i] = lanes[i] + offset;
        }
    });
}

ALWAYS_INLINE void advance_division(Words *quotients, Words *remainders, Words leap, Words rest, uint32_t divisor) {
    Words over = *remainders + (rest - divisor), fits = (Words)((SignedWords)over >> 31);
    *remainders = over + (fits & divisor);
    *quotients += leap + 1 + fits;
}

ALWAYS_INLINE void double_step(uint32_t *leap, uint32_t *rest, uint32_t divisor) {
    *leap = 2 * *leap + (2 * *rest >= divisor);
    *rest = 2 * *rest >= divisor ? 2 * *rest - divisor : 2 * *rest;
}

/* Each lane's quotient and remainder follow from those of the lane a vector before it. */
void PER_ISA(divide_ramp)(void *out, size_t lanes, uint32_t first, uint32_t step, uint32_t divisor,
                          bool wants_remainder) {
    Words quotients = {0}, remainders = (Words){0} + first % divisor;
    quotients += first / divisor;
    uint32_t leap = step / divisor, rest = step % divisor;
    for (uint32_t bit = 1; bit < WORDS; bit *= 2) {
        Words is_set = (Words)((lane_numbers() & bit) != 0);
        advance_division(&quotients, &remainders, is_set & leap, is_set & rest, divisor);
        double_step(&leap, &rest, divisor);
    }
    /* Two vectors advance side by side, so that neither waits for its own last step. */
    Words next_quotients = quotients, next_remainders = remainders;
    advance_division(&next_quotients, &next_remainders, (Words){0} + leap, (Words){0} + rest, divisor);
    double_step(&leap, &rest, divisor);
    for (Words *to = out, *end = to + (lanes + WORDS - 1) / WORDS; to < end; to += 2) {
        to[0] = wants_remainder ? remainders : quotients;
        to[1] = wants_remainder ? next_remainders : next_quotients;
        advance_division(&quotients, &remainders, (Words){0} + leap, (Words){0} + rest, divisor);
        advance_division(&next_quotients, &next_remainders, (Words){0} + leap, (Words){0} + rest, divisor);
    }
}

void PER_ISA(claim)(const void *lock, const char *memory, size_t bytes) {
    enum { LINE = 64, FOR_WRITING = 1 };
    __builtin_prefetch(lock, FOR_WRITING);
    for (size_t at = 0; at < bytes; at += LINE) __builtin_prefetch(memory + at, FOR_WRITING);
}

void PER_ISA(range)(const void *in, const uint8_t *mask, size_t lanes, size_t size, int64_t *low, int64_t *high) {
    BY_SIZE(size, {
        const S top = (S)((T)-1 >> 1), bottom = -top - 1, *values = in;
        S least = top, greatest = bottom;
        if (mask) {
            EACH(i, lanes) {
                S live = mask[i] ? -1 : 0;
                least = TLY_MIN(least, (S)((values[i] & live) | (top & ~live)));
                greatest = TLY_MAX(greatest, (S)((values[i] & live) | (bottom & ~live)));
            }
        } else {
            EACH(i, lanes) {
                least = TLY_MIN(least, values[i]);
                greatest = TLY_MAX(greatest, values[i]);
            }
        }
        *low = (int64_t)least;
        *high = (int64_t)greatest;
    });
}

void PER_ISA(copy_masked)(char *to, const char *from, const uint8_t *mask, size_t lanes, size_t size) {
    BY_SIZE(size, INDEPENDENT EACH(i, lanes) if (mask[i])((T *)to)[i] = ((const T *)from)[i]);
}

enum { RUN = 16 };

/* Addresses that are not affine often still come in runs, as those of `i % channels` do. */
ALWAYS_INLINE bool is_run(const uint64_t *addresses, const uint8_t *mask, size_t size) {
    static const uint8_t all_live[RUN] = {[0 ... RUN - 1] = 1};
    if (addresses[RUN - 1] - addresses[0] != (RUN - 1) * size || (mask && memcmp(mask, all_live, RUN) != 0))
        return false;
    uint64_t strays = 0;
#if defined(__AVX512F__)
    typedef VECTOR(uint64_t, RUN / 2) Eight;
    Eight wanted = addresses[0] + (Eight){0, 1, 2, 3, 4, 5, 6, 7} * size, *found = (Eight *)addresses;
    Eight wrong = (found[0] ^ wanted) | (found[1] ^ (wanted + RUN / 2 * size));
    strays = _mm512_test_epi64_mask((__m512i)wrong, (__m512i)wrong);
#else
    UNROLLED EACH(i, RUN) strays |= (addresses[i] - addresses[0]) ^ i * size;
#endif
    return !strays;
}

#define BY_RUNS(whole_run, one_lane)                                                                      \
    BY_SIZE(                                                                                              \
        size, for (size_t start = 0; start < lanes; start += RUN) {                                       \
            if (lanes - start >= RUN && is_run(addresses + start, mask ? mask + start : NULL, sizeof(T))) \
                whole_run;                                                                                \
            else                                                                                          \
                for (size_t i = start; i < TLY_MIN(start + RUN, lanes); i++)                              \
                    if (!mask || mask[i]) one_lane;                                                       \
        })

void PER_ISA(gather)(void *out, const uint64_t *addresses, const uint8_t *mask, size_t lanes, size_t size) {
    BY_RUNS(memcpy((T *)out + start, (const void *)(uintptr_t)addresses[start], RUN * sizeof(T)),
            ((T *)out)[i] = *(const T *)(uintptr_t)addresses[i]);
}

void PER_ISA(scatter)(const uint64_t *addresses, const void *in, const uint8_t *mask, size_t lanes, size_t size) {
    BY_RUNS(memcpy((void *)(uintptr_t)addresses[start], (const T *)in + start, RUN * sizeof(T)),
            *(T *)(uintptr_t)addresses[i] = ((const T *)in)[i]);
}

/* Runs the statement with T as a type that a chunk is made of, and `parts` of them in one. */
#define WITH_PARTS(Type, count, ...)  \
    {                                 \
        typedef Type T;               \
        const size_t parts = (count); \
        __VA_ARGS__;                  \
    }
#define BY_CHUNK(chunk, ...)                                                                                      \
    do {                                                                                                          \
        if ((chunk) <= 2) {                                                                                       \
            enum { parts = 1 };                                                                                   \
            if ((chunk) == 1) WITH_WIDTH(8, INDEPENDENT __VA_ARGS__) else WITH_WIDTH(16, INDEPENDENT __VA_ARGS__) \
        } else                                                                                                    \
            WITH_PARTS(VECTOR(char, VECTOR_BYTES), (chunk) / VECTOR_BYTES, __VA_ARGS__)                           \
    } while (0)

/* Tiles' buffers have room for whole vectors. */
void PER_ISA(zip)(char *out, const char *even, const char *odd, size_t count, size_t chunk) {
    if (chunk >= sizeof(uint32_t) && chunk < VECTOR_BYTES) {
        AS_CONSTANT(words, chunk / sizeof(uint32_t)) {
            Words low = (lane_numbers() & (words - 1)) + (lane_numbers() >> 1 & -words) +
                        ((Words)((lane_numbers() & words) != 0) & WORDS);
            for (size_t i = 0; i * VECTOR_BYTES < count * chunk; i++) {
                Words first = ((const Words *)even)[i], second = ((const Words *)odd)[i];
                ((Words *)out)[2 * i] = pick(first, second, low);
                ((Words *)out)[2 * i + 1] = pick(first, second, low + WORDS / 2);
            }
        }
        return;
    }
    BY_CHUNK(
        chunk, EACH(i, count * parts) {
            size_t at = 2 * i - (i & (parts - 1));
            ((T *)out)[at] = ((const T *)even)[i];
            ((T *)out)[at + parts] = ((const T *)odd)[i];
        });
}

void PER_ISA(unzip)(char *even, char *odd, const char *in, size_t count, size_t chunk) {
    if (chunk >= sizeof(uint32_t) && chunk < VECTOR_BYTES) {
        AS_CONSTANT(words, chunk / sizeof(uint32_t))
        for (size_t i = 0; i * VECTOR_BYTES < count * chunk; i++) {
            Words first = ((const Words *)in)[2 * i], second = ((const Words *)in)[2 * i + 1];
            ((Words *)even)[i] = pick(first, second, lower_halves(words));
            ((Words *)odd)[i] = pick(first, second, lower_halves(words) + words);
        }
        return;
    }
    BY_CHUNK(
        chunk, EACH(i, count * parts) {
            size_t at = 2 * i - (i & (parts - 1));
            ((T *)even)[i] = ((const T *)in)[at];
            ((T *)odd)[i] = ((const T *)in)[at + parts];
        });
}

bool PER_ISA(shuffle)(void *out, const void *in, uint32_t first, const uint32_t *steps, unsigned bits) {
    const unsigned inner = __builtin_ctz(WORDS);
    Words indices = {0};
    for (unsigned bit = 0; bit < TLY_MIN(bits, inner); bit++) {
        if (steps[bit] > WORDS) return false;
        indices += -(lane_numbers() >> bit & 1) & steps[bit];
    }
    /* Counting up sets one bit of the vector's number, and clears those below it. */
    uint32_t carries[32], below = 0, count = 1, outer = 0;
    for (; inner + outer < bits; outer++, count *= 2) {
        carries[outer] = steps[inner + outer] - below;
        below += steps[inner + outer];
    }
    carries[outer] = 0;
    bool from_one = PICK_IS_SLOW && !any_bit(indices & WORDS);
    for (uint32_t done = 0; done < count; first += carries[__builtin_ctz(++done)]) {
        const Words *pair = (const Words *)in + first / (2 * WORDS) * 2;
        ((Words *)out)[done] = from_one ? permute(((const Words *)in)[first / WORDS], indices + first % WORDS)
                                        : pick(pair[0], pair[1], indices + first % (2 * WORDS));
    }
    return true;
}

#define TRANSPOSE(name, Type, n, ...)                                                           \
    static void name(char *to, int64_t to_pitch, const char *from, int64_t from_pitch) {        \
        typedef VECTOR(Type, n) Row;                                                            \
        Row rows[n];                                                                            \
        UNROLLED for (int i = 0; i < (n); i++) rows[i] = *(const Row *)(from + i * from_pitch); \
        __VA_ARGS__;                                                                            \
        UNROLLED for (int i = 0; i < (n); i++) * (Row *)(to + i * to_pitch) = rows[i];          \
    }
#define TRANSPOSE_BY_ZIPS(name, Type, n) TRANSPOSE(name, Type, n, TRANSPOSE_ROWS(Row, rows, n))

TRANSPOSE(transpose_words, uint32_t, WORDS, transpose_square(rows))
TRANSPOSE_BY_ZIPS(transpose_bytes, uint8_t, 16)
#if VECTOR_BYTES == 64
TRANSPOSE_BY_ZIPS(transpose_halves, uint16_t, 16)
enum { HALVES_SIDE = 16 };
#else
TRANSPOSE_BY_ZIPS(transpose_halves, uint16_t, 8)
enum { HALVES_SIDE = 8 };
#endif

static Plane flipped(Plane plane) { return (Plane){plane.data, plane.column, plane.row}; }

static void copy_elements(Plane to, Plane from, size_t rows, size_t columns, size_t size) {
    EACH(row, rows) {
        char *out = plane_at(to, row, 0).data;
        const char *in = plane_at(from, row, 0).data;
        if (to.column == size && from.column == 0)
            BY_SIZE(size, T value = *(const T *)in; INDEPENDENT EACH(i, columns)((T *)out)[i] = value);
        else if (to.column == size && from.column == -(int64_t)size)
            BY_SIZE(size, INDEPENDENT EACH(i, columns)((T *)out)[i] = *((const T *)in - i));
        else if (from.column == size && to.column == -(int64_t)size)
            BY_SIZE(size, INDEPENDENT EACH(i, columns) * ((T *)out - i) = ((const T *)in)[i]);
        else if (to.column == size && from.column == 2 * size)
            BY_SIZE(size, INDEPENDENT EACH(i, columns)((T *)out)[i] = ((const T *)in)[2 * i]);
        else
            BY_SIZE(size, EACH(i, columns) * (T *)(out + (int64_t)i * to.column) =
                              *(const T *)(in + (int64_t)i * from.column));
    }
}

/* `to` is contiguous along its rows, and `from` along its columns. */
static void copy_transposed(Plane to, Plane from, size_t rows, size_t columns, size_t size) {
    size_t side = size == 4 ? WORDS : size == 2 ? HALVES_SIDE : 16;
    void (*transpose)(char *, int64_t, const char *, int64_t) = size == 4   ? transpose_words
                                                                : size == 2 ? transpose_halves
                                                                            : transpose_bytes;
    size_t whole_rows = rows / side * side, whole_columns = columns / side * side;
    for (size_t row = 0; row < whole_rows; row += side)
        for (size_t column = 0; column < whole_columns; column += side)
            transpose(plane_at(to, row, column).data, to.row, plane_at(from, row, column).data, from.column);
    if (whole_columns < columns)
        copy_elements(plane_at(to, 0, whole_columns), plane_at(from, 0, whole_columns), whole_rows,
                      columns - whole_columns, size);
    if (whole_rows < rows)
        copy_elements(plane_at(to, whole_rows, 0), plane_at(from, whole_rows, 0), rows - whole_rows, columns, size);
}

ALWAYS_INLINE void copy_chunks(Plane to, Plane from, size_t rows, size_t bytes, size_t chunk) {
    enum { ROWS_AHEAD = 4 };
    EACH(row, rows) {
        for (size_t done = 0; done < bytes; done += chunk) {
            /* Short rows far apart defeat the hardware's prefetcher. */
            __builtin_prefetch((const void *)((uintptr_t)plane_at(from, row, 0).data + done + ROWS_AHEAD * from.row));
            memcpy(plane_at(to, row, 0).data + done, plane_at(from, row, 0).data + done, chunk);
            __asm__ volatile("" ::: "memory"); /* or the compiler makes this a call to memcpy again */
        }
    }
}

static void copy_rows(Plane to, Plane from, size_t rows, size_t bytes) {
    if (bytes % 64 == 0 && rows > 1)
        copy_chunks(to, from, rows, bytes, 64);
    else if (bytes % 16 == 0 && bytes < 256)
        copy_chunks(to, from, rows, bytes, 16);
    else if (bytes <= 8 && (bytes & (bytes - 1)) == 0)
        copy_elements(flipped(to), flipped(from), 1, rows, bytes);
    else
        EACH(row, rows) copy_bytes(plane_at(to, row, 0).data, plane_at(from, row, 0).data, bytes);
}

void PER_ISA(copy)(Plane to, Plane from, size_t rows, size_t columns, size_t size) {
    if (to.column == size && from.column == size)
        copy_rows(to, from, rows, columns * size);
    else if (columns <= 4 && rows > columns)
        copy_elements(flipped(to), flipped(from), columns, rows, size);
    else if (size < 8 && to.column == size && from.row == size && from.column)
        copy_transposed(to, from, rows, columns, size);
    else if (size < 8 && to.row == size && from.column == size)
        copy_transposed(flipped(to), flipped(from), columns, rows, size);
    else
        copy_elements(to, from, rows, columns, size);
}
