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
#elif defined(__AVX2__)
    if (size == 4) return (Words)_mm256_i32gather_epi32((const int *)base, (__m256i)indices, 4);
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
ALWAYS_INLINE Words load_indices(const Indexed *load, size_t lane, Words *unfit) {
    const Words *from = (const Words *)((const char *)load->indices + lane * load->index_size);
    Words first = from[0];
    __asm__ volatile("" ::: "memory");
    if (load->index_size == 4) return first;
    Words second = from[1];
    __asm__ volatile("" ::: "memory");
    Words low = pick(first, second, 2 * lane_numbers());
    *unfit = pick(first, second, 2 * lane_numbers() + 1) ^ (Words)((SignedWords)low >> 31);
    return low;
}

ALWAYS_INLINE bool load_by_vectors(char *out, const Indexed load, size_t size) {
    for (size_t lane = load.first / WORDS * WORDS; lane < load.end; lane += WORDS) {
        Words unfit = {0}, indices = load_indices(&load, lane, &unfit), live = ~(Words){0};
        bool is_whole = !load.mask && lane >= load.first && lane + WORDS <= load.end;
        if (!is_whole) {
            live = (Words)(lane_numbers() + (uint32_t)(lane - load.first) < load.end - load.first);
            if (load.mask) live &= -from_bytes((const Bytes *)(load.mask + lane));
            indices = choose(live, indices, (Words){0} + (uint32_t)load.least);
        }
        uint32_t span = (uint32_t)load.greatest - (uint32_t)load.least;
        if (any_bit((unfit & live) | (Words)(indices - (uint32_t)load.least > span))) return false;
        /* Indices that were computed from neighbours, as `i // 2` is, are served by two vectors. */
        int64_t start = (int32_t)indices[0];
        Words near = indices - (uint32_t)start, lanes;
        if (!any_bit(near / (2 * WORDS)) && start + 2 * WORDS <= load.greatest) {
            const char *from = load.base + start * (int64_t)size;
            lanes = pick(load_lanes(from, size), load_lanes(from + WORDS * size, size), near);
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
    case 1: return load_by_vectors(out, *load, 1);
    case 2: return load_by_vectors(out, *load, 2);
    case 4: return load_by_vectors(out, *load, 4);
    default: return load_by_lanes(out, load);
    }
}
