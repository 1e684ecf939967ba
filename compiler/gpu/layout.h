/* Layouts are linear maps over GF(2). A lane of a tile is known by its row-major index, so each bit of that index
 * belongs to one axis, and a reshape changes nothing. */
#pragma once

#include "compiler/ir/type.h"

/* The image of each input bit. Unused entries are zero, so equal maps have equal bytes. */
typedef struct {
    uint32_t inputs;
    uint32_t basis[TLY_MAX_LOG2_LANES];
} LinearMap;

/* Which thread holds which lanes. Each bit of the thread's index gives one bit of the lane's, or none: threads that
 * differ only there hold copies. The other bits of the lane's index number the registers, in ascending order. */
typedef struct {
    LinearMap threads;
    uint32_t registers;
} Layout;

static inline uint32_t low_mask(unsigned bits) { return (1U << bits) - 1; }
static inline uint32_t lowest_bit(uint32_t mask) { return mask & (0U - mask); }
static inline uint32_t highest_bit(uint32_t mask) { return mask ? 1U << (31 - __builtin_clz(mask)) : 0; }
static inline unsigned bit_count(uint32_t mask) { return (unsigned)__builtin_popcount(mask); }
static inline unsigned log2_of(uint32_t power) { return (unsigned)__builtin_ctz(power); }

/* Runs over every value that has no bit outside `mask`, in ascending order. */
#define FOR_SUBSETS(subset, mask)                               \
    for (uint32_t subset = 0, subset##_more = 1; subset##_more; \
         subset = (subset - (mask)) & (mask), subset##_more = subset != 0)
#define FOR_BITS(bit, mask) \
    for (uint32_t bit##_rest = (mask), bit; (bit = lowest_bit(bit##_rest)) != 0; bit##_rest ^= bit)

/* The bits of `value` that are under `mask`, moved together. */
uint32_t tly_extract_bits(uint32_t value, uint32_t mask);

static inline uint32_t all_lane_bits(TlyType type) { return low_mask(tly_log2_lanes(type)); }
unsigned tly_axis_shift(TlyType type, unsigned axis);
static inline uint32_t axis_mask(TlyType type, unsigned axis) {
    return low_mask(type.log2_shape[axis]) << tly_axis_shift(type, axis);
}

uint32_t tly_map_apply(const LinearMap *map, uint32_t input);
/* Every bit that some output has. */
uint32_t tly_map_reach(const LinearMap *map);
bool tly_map_equal(const LinearMap *a, const LinearMap *b);
/* `first`, and then `second`. */
LinearMap tly_map_compose(const LinearMap *first, const LinearMap *second);
/* Removes the bits of `dropped` from an index of `bits` bits. */
LinearMap tly_map_dropping(unsigned bits, uint32_t dropped);
/* For a map that only moves and drops bits: puts each of its `bits` outputs back where it came from. */
LinearMap tly_map_reversed(const LinearMap *map, unsigned bits);

static inline uint32_t register_count(const Layout *layout) { return 1U << bit_count(layout->registers); }
static inline uint32_t register_of(const Layout *layout, uint32_t lane) {
    return tly_extract_bits(lane, layout->registers);
}

bool tly_layout_equal(const Layout *a, const Layout *b);
Layout tly_layout_of_threads(LinearMap threads, unsigned bits);
/* Gives the bits of `first` and then the rest, each in ascending order, to 2^log2_vector registers, the threads,
 * and more registers. */
Layout tly_layout_dealt(unsigned bits, uint32_t first, unsigned log2_vector, unsigned log2_threads);
/* The layout in which each thread holds the images of its lanes, in a tile of `bits` bits. */
Layout tly_layout_through(const Layout *layout, const LinearMap *map, unsigned bits);
/* The nearest layout in which the bits of `wanted` number registers. */
Layout tly_layout_with_registers(Layout layout, uint32_t wanted);
/* The bits of the thread's index that only tell copies apart. */
uint32_t tly_layout_copy_bits(const Layout *layout);
/* The lane bits that bits `begin` to `end` of the thread's index give. */
uint32_t tly_layout_held_by(const Layout *layout, unsigned begin, unsigned end);
/* The bit of the thread's index that gives a lane bit, or 0. */
uint32_t tly_layout_thread_bit(const Layout *layout, uint32_t lane_bit);
/* True if no lane must pass between threads that differ in a bit of their index from `begin` up. */
bool tly_layout_stays_within(const Layout *from, const Layout *to, unsigned begin);
