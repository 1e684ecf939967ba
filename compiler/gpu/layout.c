#include "compiler/gpu/layout.h"

#include <string.h>

uint32_t tly_extract_bits(uint32_t value, uint32_t mask) {
    uint32_t packed = 0;
    FOR_BITS (bit, value & mask) packed |= 1U << bit_count(mask & (bit - 1));
    return packed;
}

unsigned tly_axis_shift(TlyType type, unsigned axis) {
    unsigned shift = 0;
    for (unsigned inner = axis + 1; inner < type.rank; inner++) shift += type.log2_shape[inner];
    return shift;
}

uint32_t tly_map_apply(const LinearMap *map, uint32_t input) {
    uint32_t output = 0;
    FOR_BITS (bit, input & low_mask(map->inputs)) output ^= map->basis[log2_of(bit)];
    return output;
}

uint32_t tly_map_reach(const LinearMap *map) {
    uint32_t reach = 0;
    for (unsigned i = 0; i < map->inputs; i++) reach |= map->basis[i];
    return reach;
}

bool tly_map_equal(const LinearMap *a, const LinearMap *b) { return memcmp(a, b, sizeof *a) == 0; }

LinearMap tly_map_compose(const LinearMap *first, const LinearMap *second) {
    LinearMap both = {first->inputs};
    for (unsigned i = 0; i < both.inputs; i++) both.basis[i] = tly_map_apply(second, first->basis[i]);
    return both;
}

LinearMap tly_map_dropping(unsigned bits, uint32_t dropped) {
    LinearMap map = {bits};
    for (unsigned i = 0; i < bits; i++) map.basis[i] = tly_extract_bits(1U << i, ~dropped);
    return map;
}

LinearMap tly_map_reversed(const LinearMap *map, unsigned bits) {
    LinearMap reversed = {bits};
    for (unsigned i = 0; i < map->inputs; i++)
        if (map->basis[i]) reversed.basis[log2_of(map->basis[i])] = 1U << i;
    return reversed;
}

bool tly_layout_equal(const Layout *a, const Layout *b) { return memcmp(a, b, sizeof *a) == 0; }

Layout tly_layout_of_threads(LinearMap threads, unsigned bits) {
    return (Layout){threads, low_mask(bits) & ~tly_map_reach(&threads)};
}

Layout tly_layout_dealt(unsigned bits, uint32_t first, unsigned log2_vector, unsigned log2_threads) {
    LinearMap threads = {log2_threads};
    unsigned spare = bits > log2_threads ? bits - log2_threads : 0, skipped = log2_vector < spare ? log2_vector : spare;
    uint32_t left = low_mask(bits);
    for (unsigned i = 0; i < skipped + log2_threads; i++) {
        uint32_t bit = lowest_bit(left & first ? left & first : left);
        left ^= bit;
        if (i >= skipped) threads.basis[i - skipped] = bit;
    }
    return tly_layout_of_threads(threads, bits);
}

Layout tly_layout_through(const Layout *layout, const LinearMap *map, unsigned bits) {
    return tly_layout_of_threads(tly_map_compose(&layout->threads, map), bits);
}

Layout tly_layout_with_registers(Layout layout, uint32_t wanted) {
    for (unsigned i = 0; i < layout.threads.inputs; i++) {
        if (!(layout.threads.basis[i] & wanted)) continue;
        uint32_t substitute = lowest_bit(layout.registers & ~wanted);
        layout.registers ^= substitute | layout.threads.basis[i];
        layout.threads.basis[i] = substitute;
    }
    return layout;
}

uint32_t tly_layout_copy_bits(const Layout *layout) {
    uint32_t bits = 0;
    for (unsigned i = 0; i < layout->threads.inputs; i++) bits |= layout->threads.basis[i] ? 0 : 1U << i;
    return bits;
}

uint32_t tly_layout_held_by(const Layout *layout, unsigned begin, unsigned end) {
    return tly_map_apply(&layout->threads, low_mask(end) & ~low_mask(begin));
}

uint32_t tly_layout_thread_bit(const Layout *layout, uint32_t lane_bit) {
    for (unsigned i = 0; i < layout->threads.inputs; i++)
        if (layout->threads.basis[i] & lane_bit) return 1U << i;
    return 0;
}

bool tly_layout_stays_within(const Layout *from, const Layout *to, unsigned begin) {
    for (unsigned i = begin; i < from->threads.inputs; i++)
        if (from->threads.basis[i] && from->threads.basis[i] != to->threads.basis[i]) return false;
    return true;
}
