/* Run-time values. A tile stays symbolic while it can, so most index arithmetic touches no lanes.
 *
 * Extents are powers of two, so an axis is a run of bits in the row-major lane number. A buffer holds lanes
 * only for the bits that the value depends on (`varies`): broadcasting and reshaping move no data. */
#pragma once

#include "interp/isa/isa.h"

enum { AXES = TLY_MAX_DESCRIPTOR_RANK };

/* The axes of extent above 1, outermost first. A type with more than AXES of them is seen as one flat axis. */
typedef struct {
    uint8_t log2_lanes, axes;
    uint8_t log2[AXES], shift[AXES];
    int32_t extent[AXES];
} Shape;

static inline uint32_t bit_run(unsigned first, unsigned count) { return ((1U << count) - 1) << first; }
static inline size_t shape_lanes(const Shape *shape) { return (size_t)1 << shape->log2_lanes; }
static inline uint32_t shape_bits(const Shape *shape) { return bit_run(0, shape->log2_lanes); }
static inline int32_t axis_extent(const Shape *shape, unsigned axis) { return shape->extent[axis]; }
static inline int64_t last_index(const Shape *shape, unsigned axis) { return shape->extent[axis] - 1; }
static inline uint32_t axis_bits(const Shape *shape, unsigned axis) {
    return bit_run(shape->shift[axis], shape->log2[axis]);
}
Shape tly_shape_of(TlyType type);

static inline unsigned count_bits(uint32_t bits) {
    if ((bits & (bits + 1)) == 0) return __builtin_ctz(bits + 1);
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

static inline size_t lanes_in(uint32_t varies) { return (size_t)1 << count_bits(varies); }

/* The bits of `value` under `mask`, packed together: where a lane is in a buffer. */
static inline uint32_t extract_bits(uint32_t value, uint32_t mask) {
    uint32_t packed = 0;
    for (unsigned filled = 0; mask;) {
        unsigned first = __builtin_ctz(mask), count = __builtin_ctz(~(mask >> first));
        packed |= (value >> first & bit_run(0, count)) << filled;
        filled += count;
        mask &= ~bit_run(first, count);
    }
    return packed;
}

/* Shared by reference count, and never changed while shared. */
typedef struct Buffer {
    char *data; /* its own bytes, or users' memory while a load's result is borrowed */
    uint32_t references;
    uint32_t padding; /* the lanes from here on are all the same, as those that a mask pads are */
    uint8_t log2_size;
    bool is_borrowed;
    struct Buffer *next;
    _Alignas(64) char bytes[];
} Buffer;

typedef enum {
    PLAIN,  /* the buffer's lanes, or without one `base` in every lane */
    AFFINE, /* integers and pointers: base + stride . index + the buffer's lanes if any, wrapping */
    BOX,    /* i1: true where low <= index < high on every axis, and the buffer, if any, is true */
    /* The plan allows these only where every use expects them. */
    PIECES,  /* lanes of stride[0] bytes on one axis: the buffer has a list of affine pieces */
    INDEXED, /* pointers for loads: base + the buffer's integers, of stride[0] bytes each, times the pointee's size */
    VIEW,    /* a matrix for dots: lanes at base + stride . index bytes, in the buffer or else in users' memory */
    WIDENED, /* a matrix for dots: the buffer has its lanes as they are multiplied */
} Form;

enum { ANY_ORIGIN = -1 };

/* A value of one lane has no buffer. A descriptor is its base pointer, and a buffer that holds a Descriptor. */
typedef struct {
    uint64_t base; /* zero-extended */
    Buffer *buffer;
    uint32_t varies;
    int16_t origin; /* pointers: the argument that they came from */
    uint8_t form;
    union {
        int64_t stride[AXES]; /* sign-extended; bytes for pointers */
        struct {
            int32_t low[AXES], high[AXES];
        };
    };
} Tile;

typedef struct {
    int64_t extent[AXES], stride[AXES]; /* in elements */
    bool pad_with_nan, round_to_tf32;
} Descriptor;

static inline Tile uniform(uint64_t bits) { return (Tile){.base = bits, .origin = ANY_ORIGIN}; }

/* The busy paths set and copy tiles by field, and only the fields in use: a wide copy of narrow, fresh stores
 * costs more than most instructions do. */
static inline void set_tile(Tile *tile, Form form, uint64_t base, Buffer *buffer, uint32_t varies) {
    tile->form = form;
    tile->base = base;
    tile->buffer = buffer;
    tile->varies = varies;
}

static inline void copy_tile(Tile *to, const Tile *from) {
    set_tile(to, from->form, from->base, from->buffer, from->varies);
    to->origin = from->origin;
    if (from->form == PLAIN) return;
    for (unsigned axis = 0; axis < AXES; axis++) to->stride[axis] = from->stride[axis];
}

/* Within these, the lanes of affine tiles and their differences fit in 64 bits. */
#define HUGE_INDEX (1LL << 60)
#define STEEP_STRIDE (HUGE_INDEX >> TLY_MAX_LOG2_LANES)

/* Any integer or pointer tile, read as an affine one. */
static inline int64_t stride_of(const Tile *tile, unsigned axis) {
    return tile->form == AFFINE ? tile->stride[axis] : 0;
}
static inline uint64_t base_of(const Tile *tile) { return tile->form == PLAIN && tile->buffer ? 0 : tile->base; }

static inline bool is_uniform(const Tile *tile) { return !tile->buffer && tile->form == PLAIN; }

/* A symbolic tile's buffer as a tile of its own, or `otherwise` in every lane. */
static inline Tile table_of(const Tile *tile, uint64_t otherwise) {
    return (Tile){.base = otherwise, .buffer = tile->buffer, .varies = tile->varies, .origin = tile->origin};
}

static inline uint64_t read_lane(const void *lanes, size_t index, size_t size) {
    const char *lane = (const char *)lanes + index * size;
    uint16_t half;
    uint32_t word;
    uint64_t whole;
    switch (size) {
    case 1: return *(const uint8_t *)lane;
    case 2: return memcpy(&half, lane, 2), half;
    case 4: return memcpy(&word, lane, 4), word;
    default: return memcpy(&whole, lane, 8), whole;
    }
}

static inline void write_lane(void *lanes, size_t index, size_t size, uint64_t bits) {
    char *lane = (char *)lanes + index * size;
    switch (size) {
    case 1: *lane = (char)bits; break;
    case 2: memcpy(lane, &(uint16_t){(uint16_t)bits}, 2); break;
    case 4: memcpy(lane, &(uint32_t){(uint32_t)bits}, 4); break;
    default: memcpy(lane, &bits, 8);
    }
}

/* Of a plain tile. */
static inline uint64_t tile_lane(const Tile *tile, uint32_t lane, size_t size) {
    return tile->buffer ? read_lane(tile->buffer->data, extract_bits(lane, tile->varies), size) : tile->base;
}
