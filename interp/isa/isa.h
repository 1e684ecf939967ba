/* The loops that touch lanes. This folder is compiled once for each instruction set, and every build gives
 * the same bits. */
#pragma once

#include "compiler/ir/lane.h"

/* A lanewise kernel may round its range up to a whole block, so tile buffers are padded by one. */
enum { LOG2_BLOCK = 6, BLOCK = 1 << LOG2_BLOCK, BLOCK_BYTES = BLOCK * 8 };

/* The block that starts at lane i of the result is at lane (i >> shift) & mask of `data`.
 * So one kernel serves dense operands, splats, and row and column broadcasts. */
typedef struct {
    const char *data;
    uint32_t shift, mask;
} Operand;

static inline Operand dense_operand(const void *data) { return (Operand){data, 0, ~(uint32_t)(BLOCK - 1)}; }

static inline const void *operand_block(Operand operand, size_t lane, size_t size) {
    return operand.data + (lane >> operand.shift & operand.mask) * size;
}

typedef struct Lanewise Lanewise;

/* Computes lanes [begin, end) into out[0...]. `begin` starts a block; `out` may be an operand of its size. */
typedef void (*LaneKernel)(void *out, const Operand *in, size_t begin, size_t end, const Lanewise *lanewise);

typedef uint64_t (*ScalarKernel)(const Lanewise *lanewise, uint64_t a, uint64_t b, uint64_t c);

struct Lanewise {
    TlyLaneOp op;
    LaneKernel kernel;
    uint8_t arity, in_size[3], out_size;
    ScalarKernel scalar;
    LaneKernel widen, wide, narrow; /* the stages of an op that goes through f32; any may be NULL */
};

/* A matrix in memory. Strides are in bytes. */
typedef struct {
    char *data;
    int64_t row, column;
} Plane;

static inline Plane plane_at(Plane plane, size_t row, size_t column) {
    plane.data += (int64_t)row * plane.row + (int64_t)column * plane.column;
    return plane;
}

/* Halves each block of a tile's buffer until `kept_bytes` are left. `out` has room for half of it all, or for the kept
 * bytes or 64 of each block if that is less. `scratch` has room for an eighth of a block. */
typedef struct {
    void *out, *scratch;
    const void *in;
    size_t blocks, block_bytes, kept_bytes;
} Reduction;

typedef void (*ReduceKernel)(const Reduction *job);
/* Takes one row of f32 lanes to a number, without going through memory. False if it is in doubt. */
typedef bool (*RowKernel)(uint64_t *out, const void *in);
typedef void (*ScanKernel)(void *out, const void *in, size_t rows, size_t length); /* length is at least 8 */

/* Lanes [first, end) come from base[indices[lane]] where the mask, if any, allows. */
typedef struct {
    const char *base;
    const void *indices;
    const uint8_t *mask;
    uint32_t first, end, index_size;
    int32_t least, greatest; /* the indices that are in bounds; there is at least one */
} Indexed;

/* An operand of a dot, before it is widened to the type that accumulates. */
typedef struct {
    Plane plane;
    TlyElem elem; /* a plain one */
    bool to_tf32;
} Factor;

static inline bool is_plain_factor(TlyElem elem) {
    return elem != TLY_F8E4B8 && elem != TLY_F8E5B16 && elem != TLY_F8E4B15;
}

/* c = addend + (acc + a b), by FMA in order of k. All but b are dense and of the type that accumulates. */
typedef struct {
    void *c;
    const void *acc;    /* NULL for zero; it may be c */
    const void *addend; /* or NULL; it may be c if k is at most DOT_PANEL_DEPTH */
    const void *a;
    Factor b;
    size_t m, n, k;
    void *panel; /* scratch of dot_scratch_bytes */
} Product;

enum { DOT_PANEL_DEPTH = 128, DOT_PANEL_BYTES = DOT_PANEL_DEPTH * 256 };

static inline size_t dot_scratch_bytes(const Product *product, TlyElem elem) {
    return elem == TLY_I32 ? 2 * (DOT_PANEL_BYTES + product->m * product->k) : DOT_PANEL_BYTES;
}

/* `size` is that of an element: 1, 2, 4 or 8 bytes. A NULL mask is all true. */
typedef struct {
    const char *name;
    const struct Stages *stages;
    /* These give NULL where they have no kernel. */
    LaneKernel (*arithmetic)(const TlyLaneOp *op);
    LaneKernel (*cast)(const TlyLaneOp *op);
    LaneKernel (*cast_to_odd)(const TlyLaneOp *op); /* from 32 or 64 bits to f32, on the way to a narrower float */
    LaneKernel (*math)(const TlyLaneOp *op);
    ReduceKernel (*reduce)(TlyOpCode code, TlyElem elem);
    RowKernel (*reduce_row)(TlyOpCode code, bool of_squares, size_t lanes);
    ScanKernel (*scan)(TlyOpCode code, TlyElem elem);
    /* The first three levels of a sum, on the squares of f32 lanes: each block of at least 128 shrinks to an eighth. */
    void (*add_squares)(void *out, const void *in, size_t blocks, size_t lanes);
    void (*add_floats)(void *sums, const void *terms, size_t lanes); /* of f32, in place and with no padding */
    void (*dot)(const Product *product, TlyElem elem);               /* f32, f64 or i32 */
    void (*widen)(void *out, size_t pitch, const Factor *factor, size_t rows, size_t columns);

    void (*fill)(void *out, uint64_t bits, size_t lanes, size_t size);
    /* Extends `length` lanes to `count` copies of them, each `step` above the last. */
    void (*ramp)(void *out, size_t length, size_t count, uint64_t step, size_t size);
    /* (first + lane * step) / divisor or its remainder, as words. All those numbers are below 2^31. */
    void (*divide_ramp)(void *out, size_t lanes, uint32_t first, uint32_t step, uint32_t divisor, bool wants_remainder);
    /* The least and greatest signed value among the lanes; low > high if there are none. */
    void (*range)(const void *in, const uint8_t *mask, size_t lanes, size_t size, int64_t *low, int64_t *high);
    /* Asks for the cache lines of a lock and of what it guards, for writing, so that they all travel at once. */
    void (*claim)(const void *lock, const char *memory, size_t bytes);
    void (*copy_bytes)(char *to, const char *from, size_t bytes);
    void (*copy)(Plane to, Plane from, size_t rows, size_t columns, size_t size); /* in any order */
    void (*copy_masked)(char *to, const char *from, const uint8_t *mask, size_t lanes, size_t size);
    /* `count` chunks of each side, in turn. A chunk is a power of two of bytes. */
    void (*zip)(char *out, const char *even, const char *odd, size_t count, size_t chunk);
    void (*unzip)(char *even, char *odd, const char *in, size_t count, size_t chunk);
    /* Between tiles' buffers: word n of 2^bits comes from `first`, plus steps[i] for each bit i of n. The steps are
     * distinct powers of two that `first` lacks, or zero. False if neighbours lie too far apart for it. */
    bool (*shuffle)(void *out, const void *in, uint32_t first, const uint32_t *steps, unsigned bits);
    bool (*load_indexed)(void *out, const Indexed *load, size_t size); /* false if an index is out of bounds */
    void (*gather)(void *out, const uint64_t *addresses, const uint8_t *mask, size_t lanes, size_t size);
    void (*scatter)(const uint64_t *addresses, const void *in, const uint8_t *mask, size_t lanes, size_t size);
} Isa;

extern const Isa tly_isa_portable, tly_isa_avx2, tly_isa_avx512;

/* The instruction sets that this machine can run, best first; NULL past the last. */
const Isa *tly_runnable_isa(unsigned index);
