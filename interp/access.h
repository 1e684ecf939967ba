/* A load, store or atomic: its bounds check, and the walk over its rows. */
#pragma once

#include "interp/program.h"

typedef struct {
    const Instr *instr;
    const Shape *shape;
    TlyElem elem;
    bool writes;
    bool is_whole;      /* every lane is live */
    bool is_contiguous; /* memory is laid out as the tile is */
    bool may_view;      /* as its instruction may */
    Tile pointer;       /* made affine */
    Tile mask;          /* made a box */
    uint64_t low, high; /* once checked: it touches nothing outside [low, high) */
} Access;

/* A NULL mask is true. False if no lane is live. */
bool tly_access_init(Access *access, const Instr *instr, const Tile *pointer, const Tile *mask);

/* The access that an instruction makes. False if no lane is live, or the program failed. */
bool tly_access_of(Program *program, const Instr *instr, Access *access);
bool tly_descriptor_block_access(Program *program, const Instr *instr, Access *access);

/* True if the extremes of its symbolic form show it to be inside its storage. They are then `low` and `high`. */
bool tly_box_is_inside(Program *program, Access *access);

static inline bool storage_holds(const TlyStorage *storage, uint64_t address, uint64_t size) {
    uint64_t offset = address - (uintptr_t)storage->begin;
    return offset < storage->size && size <= storage->size - offset;
}

static inline bool is_in_reach(const Program *program, int origin, uint64_t address, uint64_t bytes, bool writes) {
    const Reach *reach = &program->reaches[origin];
    uint64_t offset = address - reach->begin;
    return offset < reach->size[writes] && bytes <= reach->size[writes] - offset;
}

/* Lanes [first, end) are live, and lie side by side in [low, high). */
typedef struct {
    uint32_t first, end;
    uint64_t low, high;
} Span;

/* The commonest access, which needs no Access: true if it is one span, inside its own argument's storage. */
static inline bool is_one_span(const Program *program, const Instr *instr, const Tile *mask, size_t size, bool writes,
                               Span *span) {
    const Tile *pointer = operand(program, instr, 0);
    if (instr->shape.axes != 1 || pointer->form != AFFINE || pointer->buffer || pointer->stride[0] != (int64_t)size ||
        (mask && (mask->buffer || (mask->form == PLAIN && !mask->base))))
        return false;
    bool is_box = mask && mask->form == BOX;
    span->first = is_box ? (uint32_t)mask->low[0] : 0;
    span->end = is_box ? (uint32_t)mask->high[0] : (uint32_t)shape_lanes(&instr->shape);
    span->low = pointer->base + span->first * size;
    span->high = pointer->base + span->end * size;
    return is_in_reach(program, pointer->origin, span->low, span->high - span->low, writes);
}

/* A start is enough: the hardware goes on from there. */
static inline void prefetch_range(uint64_t address, uint64_t bytes) {
    enum { LINE = 64, GROUP = 4 * LINE, MOST = 4 * GROUP };
    for (uint64_t at = address; at - address < TLY_MIN(bytes, MOST); at += GROUP)
        _Pragma("GCC unroll 4") for (unsigned line = 0; line < GROUP; line += LINE)
            __builtin_prefetch((void *)(uintptr_t)(at + line));
}

/* The next program or iteration usually wants the memory that follows. The hardware would not start on it in time,
 * because this stream pauses while the other instructions run. */
static inline void expect_next(uint64_t low, uint64_t high) { prefetch_range(high, high - low); }

/* Fails the program unless every live lane is inside its storage. */
bool tly_check_access(Program *program, Access *access);

/* The same for one lane. A tolerated stray read is pointed at zeros. */
bool tly_check_lane(Program *program, const TlyOp *op, int origin, uint64_t *address, size_t size, bool writes,
                    size_t lane);

/* Every lane's address, and a byte for each that says if it is live; *live is NULL if all are. */
bool tly_access_lanes(Program *program, Access *access, const uint64_t **addresses, const uint8_t **live);

/* The live part of each row along the last axis. */
typedef struct {
    uint64_t address;
    uint32_t lane, length;
    int32_t index[AXES];
    bool started;
} Row;

/* True if the addresses in each row are evenly spaced, and rows are long enough to be worth walking. */
bool tly_has_rows(const Access *access);
/* Start with a zeroed row. It skips rows that the mask's table rules out whole, but does not look within a row. */
bool tly_next_row(const Access *access, Row *row);

static inline int64_t row_stride(const Access *access) { return access->pointer.stride[access->shape->axes - 1]; }
static inline uint32_t row_bits(const Access *access) { return axis_bits(access->shape, access->shape->axes - 1); }

/* memory.c */
bool tly_fill_with_other(Program *program, const Shape *shape, TlyElem elem, const Tile *other, char *lanes);
/* Stores a tile through the instruction's pointer and mask, whatever their forms. */
bool tly_store_values(Program *program, const Instr *instr, const Tile *values);

/* These check the access. A NULL `other` is zero. memory.c and atomic.c */
bool tly_load(Program *program, Access *access, const Tile *other, Tile *out);
bool tly_store(Program *program, Access *access, const Tile *values);
/* `expected` is NULL but for a compare-and-swap, and `old` is NULL if the result is not wanted. */
bool tly_atomic(Program *program, Access *access, const Lanewise *op, const Tile *values, const Tile *expected,
                Tile *old);
