/* Offsets, pointers and splats, which are most of a kernel's tiles, take a few bytes. */
#include "interp/trace/tiles.h"

#include "compiler/ir/number.h"
#include "interp/tile.h"

static bool is_linear(const uint64_t *words, size_t count, size_t size) {
    for (size_t i = 1; i < count; i++)
        if (tly_low_bits(words[i] - words[i & (i - 1)] - words[i & (0 - i)] + words[0], 8 * size)) return false;
    return true;
}

Piece tly_store_tile(Heap *heap, TileSpace *space, const void *lanes, TlyElem elem, uint32_t kept, uint64_t base,
                     size_t unit) {
    uint64_t *words = space->words;
    size_t bits = __builtin_popcount(kept), count = (size_t)1 << bits, size = tly_elem_size(elem);
    bool widens = tly_elem_is_float(elem) && size < sizeof(float);
    for (uint32_t i = 0, lane = 0; i < count; i++, lane = (lane - kept) & kept) {
        words[i] = read_lane(lanes, lane, size);
        if (widens) words[i] = tly_to_bitsf((float)tly_float_decode(elem, words[i]));
        if (elem == TLY_PTR) words[i] = (uint64_t)((int64_t)(words[i] - base) / (int64_t)unit);
    }
    if (widens) size = sizeof(float);
    if (bits + 1 < count && is_linear(words, count, size)) {
        for (size_t bit = 0; bit < bits; bit++) words[bit + 1] = words[(size_t)1 << bit] - words[0];
        count = bits + 1;
    }
    for (size_t i = 0; i < count; i++) write_lane(words, i, size, words[i]);
    return tly_heap_add(heap, words, count * size);
}
