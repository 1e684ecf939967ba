/* The stages of a chain. A strip of lanes stays in eight vector registers, and each stage jumps to the next.
 *
 * In registers every lane is a word: an i1 is 0 or 1, and an f16 or bf16 is widened to f32. A NaN there is not made
 * canonical until its bits can be seen. */
#pragma once

#include "interp/isa/isa.h"

enum { STRIP_VECTORS = 8, MAX_STRIP_LANES = 128, MAX_STRIP_BYTES = 4 * MAX_STRIP_LANES };

/* Where a stage finds a strip. Distances are in bytes; `half` leads to the strip's second half. */
typedef struct {
    char *data;
    int64_t row, column, half;
} Port;

typedef enum {
    AS_WORDS,
    AS_SCALAR, /* one word for each half of the strip */
    AS_F16,
    AS_BF16,
    AS_F32,    /* words whose NaNs are made canonical on the way */
    AS_HALVES, /* 16 bits, unconverted */
    AS_BYTES,
    AS_HELD, /* no port: the registers themselves */
    PACKING_COUNT,
} Packing;

typedef void (*StageCode)(void); /* its real type depends on the instruction set */

typedef struct {
    StageCode code;
    uint8_t port, condition;
} Stage;

/* Columns are multiples of the strip, but for rows of half a strip, which go two at a time. */
typedef struct {
    uint32_t top, bottom, left, right;
} Area;

typedef struct Stages {
    uint32_t lanes; /* of a strip */
    StageCode stop, fetch[PACKING_COUNT], put[PACKING_COUNT];
    StageCode round[PACKING_COUNT]; /* leaves in the registers what a put and a fetch would */
    /* registers = op(registers, port), or with its operands reversed. NULL if there is no such stage. */
    StageCode (*apply)(const TlyLaneOp *op, Packing packing, bool reversed);
    /* `streams` has a bit for each port that leads to an array, which is then prefetched. */
    void (*run)(const Stage *stages, const Port *ports, uint32_t streams, const Area *area);
} Stages;

/* A select does nothing if this is its condition. */
extern const uint8_t tly_true_strip[MAX_STRIP_LANES];
