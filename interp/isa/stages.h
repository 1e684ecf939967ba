/* The stages of a chain. A strip of lanes stays in eight vector registers, and each stage jumps to the next.
 *
 * In registers every lane is a word: integers and the bits of fp8 are zero-extended, and an f16 or bf16 is widened to
 * f32. A NaN there is not made canonical until its bits can be seen. */
#pragma once

#include "interp/isa/isa.h"

enum {
    LOG2_STRIP_VECTORS = 3,
    STRIP_VECTORS = 1 << LOG2_STRIP_VECTORS,
    MAX_STRIP_LANES = 128,
    MAX_STRIP_BYTES = 4 * MAX_STRIP_LANES
};

/* A stage finds the strip that starts at a lane (lane & mask) elements after `at`. Distances are in bytes. */
typedef struct Port {
    char *at;
    uint64_t mask;
    int64_t
        steps[LOG2_STRIP_VECTORS]; /* if it is spaced, in place of the mask: what each bit of a vector's number adds */
    /* If it moves with the rows, `at` is set from these for each one. */
    char *first_row;
    int64_t pitch;
    const uint64_t *offsets; /* or NULL */
    int64_t ahead;           /* what to prefetch */
    struct Port *next;
} Port;

static inline char *row_of(const Port *port, size_t row) {
    return (char *)((uintptr_t)port->first_row + row * (uint64_t)port->pitch +
                    (port->offsets ? port->offsets[row] : 0));
}

typedef enum {
    AS_WORDS,
    AS_SCALAR, /* one word for the strip */
    AS_F16,
    AS_BF16,
    AS_F32,    /* words whose NaNs are made canonical on the way */
    AS_HALVES, /* 16 bits, unconverted */
    AS_BYTES,
    AS_SCALARS, /* one word for each vector; always spaced */
    AS_HELD,    /* no port: the registers themselves */
    PACKING_COUNT,
} Packing;

typedef void (*StageCode)(void); /* its real type depends on the instruction set */

typedef struct {
    StageCode code;
    uint32_t port, condition; /* as offsets in bytes */
} Stage;

/* Columns are multiples of the strip. */
typedef struct {
    uint32_t top, bottom, left, right;
} Area;

enum { MAX_CONVERSION_STAGES = 2, NO_CONVERSION = -1 };

typedef void (*RowRunner)(const Stage *stages, const Port *ports, size_t left, size_t right);

typedef struct Stages {
    uint32_t lanes; /* of a strip */
    StageCode stop;
    StageCode fetch[2][PACKING_COUNT], put[2][PACKING_COUNT]; /* through a port that is not spaced, and one that is */
    StageCode round[PACKING_COUNT];                           /* leaves in the registers what a put and a fetch would */
    StageCode prefetch[2][PACKING_COUNT];
    StageCode sign_extend[PACKING_COUNT];
    /* registers = op(registers, port), or with its operands reversed. NULL if there is no such stage. */
    StageCode (*apply)(const TlyLaneOp *op, Packing packing, bool reversed);
    /* The same for a select, whose condition is AS_BYTES or AS_WORDS. */
    StageCode (*select)(Packing condition, Packing packing, bool reversed);
    /* The stages of a cast, short of its last rounding. Gives their count, or NO_CONVERSION. */
    int (*convert)(const TlyLaneOp *op, StageCode codes[MAX_CONVERSION_STAGES]);
    /* `moving` has a bit for each port that moves with the rows. */
    void (*run)(const Stage *stages, Port *ports, uint32_t moving, size_t columns, const Area *area);
    RowRunner run_row;
    /* The quickest for these stages, if the ports that they fetch and put by lead to every lane. */
    RowRunner (*runner_for)(const Stage *stages);
} Stages;

/* A strip of true, then one of false. A select does nothing if this is its condition. */
extern const uint8_t tly_true_strip[2 * MAX_STRIP_LANES];
