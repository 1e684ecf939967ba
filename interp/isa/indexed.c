/* Loads by a tile of indices. They may lie in users' memory, so each is read once, for its check and its use. */
#include "interp/isa/vectors.h"

ALWAYS_INLINE Words load_lanes(const char *from, size_t size) {
    return size == 4   ? *(const Words *)from
           : size == 2 ? from_halves(*(const Halves *)from)
                       : from_bytes((const Bytes *)from);
}

ALWAYS_INLINE Words load_each(const char *base, Words indices, size_t size) {
#if defined(__AVX512F__)
    if (size == 4) return (Words)_mm512_i32gather_epi32((__m512i)indices, base, 4);
#endif
    Words lanes = {0};
    UNROLLED for (int i = 0; i < WORDS; i++) {
        uint32_t lane = 0;
        memcpy(&lane, base + (int32_t)indices[i] * (int64_t)size, size);
        lanes[i] = lane;
    }
    return lanes;
}

/* `*unfit` is set in the lanes whose index needs more than a word. */
ALWAYS_INLINE Words load_indices(const void *indices, size_t lane, size_t index_size, Words *unfit) {
    const Words *from = (const Words *)((const char *)indices + lane * index_size);
    Words first = from[0], second = index_size == 4 ? first : from[1];
    __asm__ volatile("" ::: "memory");
    if (index_size == 4) return first;
    Words low = pick(first, second, lower_halves(1));
    *unfit = pick(first, second, lower_halves(1) + 1) ^ (Words)((SignedWords)low >> 31);
    return low;
}

ALWAYS_INLINE bool any_above(Words x, uint32_t limit) {
#if defined(__AVX512F__)
    return _mm512_cmpgt_epu32_mask((__m512i)x, _mm512_set1_epi32((int)limit));
#else
    return any_bit((Words)(x > limit));
#endif
}

/* Indices that were computed from neighbours, as `i // 2` and `i ^ 1` are, are served by one or two vectors. */
ALWAYS_INLINE bool is_near(const Indexed *load, Words indices, int64_t guess, uint32_t reach, int64_t *start) {
    *start = TLY_MIN(guess, (int64_t)load->greatest + 1 - reach);
    return !any_bit((indices - (uint32_t)*start) & -reach) && *start >= load->least;
}

ALWAYS_INLINE bool load_by_vectors(char *out, const Indexed load, size_t size, size_t index_size, bool is_whole) {
    const uint32_t least = (uint32_t)load.least, span = (uint32_t)load.greatest - least;
    for (size_t lane = load.first / WORDS * WORDS; lane < load.end; lane += WORDS) {
        Words unfit = {0}, indices = load_indices(load.indices, lane, index_size, &unfit), live = ~(Words){0}, lanes;
        if (!is_whole) {
            live = (Words)(lane_numbers() + (uint32_t)(lane - load.first) < load.end - load.first);
            if (load.mask) live &= -from_bytes((const Bytes *)(load.mask + lane));
            indices = choose(live, indices, (Words){0} + least);
        }
        if (index_size == 8 && any_bit(unfit & live)) return false;
        int64_t start;
        const int32_t first = (int32_t)indices[0];
        if (PICK_IS_SLOW &&
            (is_near(&load, indices, first & -WORDS, WORDS, &start) || is_near(&load, indices, first, WORDS, &start))) {
            lanes = permute(load_lanes(load.base + start * (int64_t)size, size), indices - (uint32_t)start);
        } else if (is_near(&load, indices, first & -WORDS, 2 * WORDS, &start) ||
                   is_near(&load, indices, first, 2 * WORDS, &start)) {
            const char *from = load.base + start * (int64_t)size;
            lanes = pick(load_lanes(from, size), load_lanes(from + WORDS * size, size), indices - (uint32_t)start);
        } else if (any_above(indices - least, span)) {
            return false;
        } else {
            lanes = load_each(load.base, indices, size);
        }
        char *to = out + lane * size;
        if (!is_whole) lanes = choose(live, lanes, load_lanes(to, size));
        if (size == 4)
            *(Words *)to = lanes;
        else if (size == 2)
            *(Halves *)to = to_halves(lanes);
        else
            store_bytes((Bytes *)to, lanes);
    }
    return true;
}

ALWAYS_INLINE bool load_sized(char *out, const Indexed *load, size_t size) {
    if (load->mask || (load->first | load->end) % WORDS)
        return load_by_vectors(out, *load, size, load->index_size, false);
    return load->index_size == 4 ? load_by_vectors(out, *load, size, 4, true)
                                 : load_by_vectors(out, *load, size, 8, true);
}

static bool load_by_lanes(uint64_t *out, const Indexed *load) {
    for (size_t lane = load->first; lane < load->end; lane++) {
        if (load->mask && !load->mask[lane]) continue;
        int64_t index = load->index_size == 4 ? ((const volatile int32_t *)load->indices)[lane]
                                              : ((const volatile int64_t *)load->indices)[lane];
        if (index < load->least || index > load->greatest) return false;
        memcpy(out + lane, load->base + index * (int64_t)sizeof *out, sizeof *out);
    }
    return true;
}

bool PER_ISA(load_indexed)(void *out, const Indexed *load, size_t size) {
    switch (size) {
    case 1: return load_sized(out, load, 1);
    case 2: return load_sized(out, load, 2);
    case 4: return load_sized(out, load, 4);
    default: return load_by_lanes(out, load);
    }
}
