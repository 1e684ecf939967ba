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

/* These check the access. A NULL `other` is zero. memory.c and atomic.c */
bool tly_load(Program *program, Access *access, const Tile *other, Tile *out);
bool tly_store(Program *program, Access *access, const Tile *values);
/* `expected` is NULL but for a compare-and-swap, and `old` is NULL if the result is not wanted. */
bool tly_atomic(Program *program, Access *access, const Lanewise *op, const Tile *values, const Tile *expected,
                Tile *old);

/* After fork: a thread that no longer exists may have held a lock. */
void tly_reset_atomic_locks(void);
