/* A target's matrix instructions, and the ways that it has of feeding them. A hook that it lacks is NULL. */
#pragma once

#include "compiler/gpu/target.h"

/* One bit of a row, column, depth or batch index of a product: ROW + 3 is the bit of the row that is worth 8.
 * 0 is no bit. */
typedef uint8_t MatrixBit;
enum { ROW = 0x20, COLUMN = 0x40, DEPTH = 0x60, BATCH = 0x80, MATRIX_BIT_INDEX = 0x1f };

/* What each bit of the index of a warp's lane, and of the index of a register, stands for. */
typedef struct {
    MatrixBit lanes[6], registers[6];
} Fragment;

typedef struct {
    TlyReg *at;
    unsigned count;
} Registers;

enum { OPERAND_A, OPERAND_B, ACCUMULATOR, MATRIX_ROLES };

/* A product that one warp computes. Hooks get a fragment as registers of 32 bits or more: narrow lanes are packed. */
typedef struct {
    TlyElem operand, sum;
    uint8_t log2_rows, log2_columns, log2_depth;
    const Fragment *fragments[MATRIX_ROLES];
    const char *name;
} MatrixInstruction;

/* A matrix in shared memory, in the layout that tly_swizzled_rows gives. */
typedef struct {
    TlyReg address;
    uint32_t offset;      /* of the part to multiply */
    uint32_t row_bytes;   /* 32, 64 or 128 */
    uint32_t panel_bytes; /* from the first `row_bytes` of a row to the next */
    bool rows_run_along_depth;
} SharedMatrix;

/* A product that a group of warps starts together. Each warp holds fragments of `instruction`, stacked by rows and
 * repeated along the columns. */
typedef struct {
    const MatrixInstruction *instruction;
    TlyElem elems[2];
    unsigned columns;
    Registers a; /* empty if A is in shared memory */
    SharedMatrix shared[2];
    Registers sums;
    bool from_zero;  /* `sums` is only written */
    unsigned rivals; /* how many products before it in this run might have the very same operands */
} GroupProduct;

typedef struct {
    unsigned log2_warps, log2_max_columns;
    const MatrixInstruction *instructions; /* a NULL name ends them */
    /* Comes before a run of products. It settles the registers that they will read, which it may replace. */
    void (*begin)(const TlyThread *thread, Registers a, Registers sums);
    void (*multiply)(const TlyThread *thread, const GroupProduct *product);
    /* Ends a run. */
    void (*commit)(const TlyThread *thread);
    /* Waits for all runs but the latest `pending`. Then `sums` may be used. */
    void (*await)(const TlyThread *thread, unsigned pending, Registers sums);
    /* Puts this thread's accesses to shared memory before later ones by products and by the copy engine. */
    void (*publish)(const TlyThread *thread);
} GroupUnit;

/* Copies from global to shared memory that a thread starts, and waits for later. */
typedef struct {
    unsigned min_bytes;
    /* Reads only the first `wanted` bytes, unless that is NULL, and writes zeros after them. */
    void (*start)(const TlyThread *thread, const TlyOp *load, TlyReg shared, TlyReg global, unsigned bytes,
                  TlyReg wanted);
    void (*commit)(const TlyThread *thread);
    void (*await)(const TlyThread *thread, unsigned pending);
} CopyUnit;

/* Where a copy engine's block starts: a coordinate for each axis of the tensor map, outermost first. */
typedef struct {
    TlyReg map, shared;
    Registers coordinates;
} BoxPlace;

/* A copy engine, which moves whole blocks for one thread, and the signals in shared memory that go with it. A signal
 * flips its phase when enough threads have arrived and the bytes that they announced have landed. */
typedef struct {
    void (*prepare_map)(const TlyThread *thread, TlyReg map);
    /* `receivers` has a bit for each block of the cluster that gets the copy, or is NULL for this one alone. */
    void (*load)(const TlyThread *thread, BoxPlace place, TlyReg signal, TlyReg receivers);
    void (*store)(const TlyThread *thread, BoxPlace place);
    /* Ends a run of stores. */
    void (*commit)(const TlyThread *thread);
    /* Waits until all that this thread stored has been read. */
    void (*drain)(const TlyThread *thread);

    void (*init_signal)(const TlyThread *thread, TlyReg signal, unsigned arrivals);
    /* Lets the copy engine see the signals. */
    void (*publish_signals)(const TlyThread *thread);
    /* Waits for the end of the phase of this parity. */
    void (*await)(const TlyThread *thread, TlyReg signal, TlyReg parity);
    void (*announce)(const TlyThread *thread, TlyReg signal, unsigned bytes);
    /* At the signal of block `rank` of the cluster, or of this one if that is NULL. */
    void (*arrive)(const TlyThread *thread, TlyReg signal, TlyReg rank, TlyReg predicate);

    /* True in one thread of the warp. */
    TlyReg (*elect)(const TlyThread *thread);
    /* Arrives at a barrier for only `threads` threads. Number 0 is the whole block's. */
    void (*barrier)(const TlyThread *thread, TlyReg number, unsigned threads, bool waits);
    /* Waits for every thread of the cluster that has not ended. */
    void (*cluster_barrier)(const TlyThread *thread);
    /* Changes the registers of each thread of a group of warps. */
    void (*resize)(const TlyThread *thread, unsigned registers, bool grows);
} BoxUnit;

struct TlyMatrixUnit {
    const MatrixInstruction *instructions; /* a NULL name ends them */
    void (*multiply)(const TlyThread *thread, const MatrixInstruction *instruction, Registers a, Registers b,
                     Registers sums);
    /* Move 1, 2 or 4 matrices of 8 rows of 16 bytes. Lane i gives the address of row i, and gets or gives a word of
     * each matrix: word i % 4 of row i / 4, of the matrix or of its transpose as 16-bit values. */
    void (*load_matrices)(const TlyThread *thread, TlyReg address, bool transposed, TlyReg *words, unsigned count);
    void (*store_matrices)(const TlyThread *thread, TlyReg address, bool transposed, const TlyReg *words,
                           unsigned count);
    const GroupUnit *group;
    const CopyUnit *copies;
    const BoxUnit *boxes; /* only with `group` */
    /* Takes the place of a search of `instructions`; NULL leaves the dot to FMAs. If the choice has an fp8 operand,
     * both operands stay as they are. */
    const MatrixInstruction *(*choose)(const TlyGpuTarget *target, const TlyGpuOptions *options, const TlyOp *dot,
                                       bool is_chained);
};

static inline bool has_copies(const TlyGpuTarget *target) { return target->matrix && target->matrix->copies; }
