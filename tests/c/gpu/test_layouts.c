/* Layouts and swizzles, on seeded random pairs of layouts. */
#include <criterion/criterion.h>

#include "compiler/gpu/swizzle.h"

enum { CASES = 2000, LOG2_THREADS = 7 };

static const TlyGpuTarget plain = {.log2_warp_size = 5, .log2_shared_banks = 5};

static uint32_t below(uint32_t *state, uint32_t limit) {
    *state = *state * 1664525 + 1013904223;
    return (*state >> 16) % limit;
}

static Layout random_layout(uint32_t *state, unsigned bits) {
    LinearMap threads = {LOG2_THREADS};
    for (unsigned i = 0; i < LOG2_THREADS; i++) threads.basis[i] = 1U << below(state, bits) & ~tly_map_reach(&threads);
    return tly_layout_of_threads(threads, bits);
}

Test(layouts, every_lane_has_one_first_holder) {
    for (unsigned bits = 0; bits <= 12; bits++) {
        Layout layout = tly_layout_with_registers(tly_layout_dealt(bits, 0x38, 2, LOG2_THREADS), low_mask(bits) & 9);
        uint8_t holders[1 << 12] = {0};
        FOR_SUBSETS (thread, low_mask(LOG2_THREADS) & ~tly_layout_copy_bits(&layout)) {
            FOR_SUBSETS (lane, layout.registers) holders[tly_map_apply(&layout.threads, thread) ^ lane]++;
        }
        for (uint32_t lane = 0; lane < 1U << bits; lane++)
            cr_assert_eq(holders[lane], 1, "lane %u of 2^%u", lane, bits);
        cr_assert_eq(layout.registers & 9, low_mask(bits) & 9);
    }
}

Test(layouts, a_swizzle_gives_each_lane_a_place_and_vectors_reach_it) {
    uint32_t state = 1;
    for (unsigned i = 0; i < CASES; i++) {
        unsigned bits = 1 + below(&state, 10), size = 1U << below(&state, 4);
        Layout sides[] = {random_layout(&state, bits), random_layout(&state, bits)};
        LinearMap offsets = tly_swizzle_between(&plain, &sides[0], &sides[1], size, 0);
        bool is_taken[1 << 10] = {0};
        for (uint32_t lane = 0; lane < 1U << bits; lane++) {
            uint32_t offset = tly_map_apply(&offsets, lane);
            cr_assert(offset % size == 0 && offset / size < 1U << bits && !is_taken[offset / size], "case %u", i);
            is_taken[offset / size] = true;
        }
        for (unsigned side = 0; side < 2; side++) {
            SharedAccess access = tly_shared_access(&sides[side], &offsets, size, false, NULL);
            cr_assert_eq(tly_map_reach(&access.offsets) % (size << access.lanes.inputs), 0, "case %u", i);
            for (unsigned k = 0; k < access.lanes.inputs; k++)
                cr_assert_eq(tly_map_apply(&offsets, access.lanes.basis[k]), size << k);
        }
    }
}

Test(layouts, a_transpose_of_words_has_no_bank_conflict) {
    Layout rows = tly_layout_dealt(12, 0x03f, 2, LOG2_THREADS), columns = tly_layout_dealt(12, 0xfc0, 2, LOG2_THREADS);
    LinearMap swizzled = tly_swizzle_between(&plain, &rows, &columns, 4, 0), row_major = tly_panels(12, 0, 0, 4, 0);
    /* 32 words a thread: eight vectors of four turns on one side, and single words of one turn on the other. */
    cr_assert_eq(tly_shared_cost(&plain, &rows, &swizzled, 4, true) +
                     tly_shared_cost(&plain, &columns, &swizzled, 4, false),
                 8 * (1 + 4) + 32 * (1 + 1));
    cr_assert_eq(tly_shared_cost(&plain, &columns, &row_major, 4, false), 32 * (1 + 16));
}

Test(layouts, swizzled_rows_are_those_of_the_ptx_manual) {
    for (uint32_t row_bytes = 32; row_bytes <= 128; row_bytes *= 2) {
        LinearMap offsets = tly_swizzled_rows(11, 0x7f, 0x780, 2, row_bytes);
        for (uint32_t lane = 0; lane < 1 << 11; lane++) {
            uint32_t row = lane >> 7, byte = lane % 128 * 2;
            uint32_t plain_offset = byte / row_bytes * 16 * row_bytes + row * row_bytes + byte % row_bytes;
            cr_assert_eq(tly_map_apply(&offsets, lane), plain_offset ^ (plain_offset / 128 % (row_bytes / 16) * 16));
        }
    }
}
