/* A GPU as the compiler knows it: its sizes, and how one thread does each thing that LLVM has no op for. */
#pragma once

#include "compiler/gpu/emit.h"
#include "compiler/ir/lane.h"
#include "launch/gpu.h"

typedef struct TlyGpuTarget TlyGpuTarget;
typedef struct TlyMatrixUnit TlyMatrixUnit; /* matrix.h */
typedef struct TlyCodegen TlyCodegen;       /* mlir/codegen.h */

/* What every hook is given. */
typedef struct {
    TlyEmitter *emitter;
    const TlyGpuTarget *target;
    const TlyGpuOptions *options;
} TlyThread;

/* `count` lanes at consecutive addresses, aligned to their whole size. `op` is a load, store or atomic, and has
 * the attributes; an i1 is a byte in memory. */
typedef struct {
    const TlyOp *op;
    TlyElem elem;
    unsigned count;
    TlyReg pointer;
    TlyReg predicate;            /* or NULL */
    const TlyReg *values;        /* what is written; for a load, what masked-off lanes give, or NULL for zeros */
    TlyReg expected;             /* for compare and swap */
    TlyReg *results;             /* NULL if nothing uses an atomic's old values; masked-off lanes give zeros */
    bool has_earlier, has_later; /* other accesses that this thread makes for the same op */
} TlyAccess;

typedef enum { TLY_THREAD_ID, TLY_PROGRAM_ID, TLY_PROGRAM_COUNT } TlyIndexKind;

struct TlyGpuTarget {
    char name[24];
    uint32_t capability; /* 90 for sm_90; 0 on other vendors' cards */
    uint32_t family;     /* of AMD's: a TlyHipFamily */
    uint32_t log2_warp_size, max_threads;
    uint32_t shared_limit, log2_shared_banks; /* banks are 4 bytes wide */
    uint32_t max_access_bytes;
    bool has_predicates; /* a masked access needs no branch */
    const TlyMatrixUnit *matrix;
    const TlyCodegen *codegen;

    TlyReg (*index)(const TlyThread *thread, TlyIndexKind kind, unsigned axis); /* an i32 */
    /* Waits for the whole block, and orders its accesses to shared and global memory. */
    void (*barrier)(const TlyThread *thread);
    /* The same for the threads of one warp. */
    void (*warp_barrier)(const TlyThread *thread);
    /* The i32 that another lane of the warp holds. All lanes take part. */
    TlyReg (*shuffle_xor)(const TlyThread *thread, TlyReg word, unsigned lane_mask);
    TlyReg (*shuffle_from)(const TlyThread *thread, TlyReg word, TlyReg lane);
    /* Combines a lane of each thread of the warp by the binary op `code` in one instruction, or returns NULL. */
    TlyReg (*reduce_warp)(const TlyThread *thread, TlyOpCode code, TlyElem elem, TlyReg value);

    void (*load)(const TlyThread *thread, const TlyAccess *access);
    void (*store)(const TlyThread *thread, const TlyAccess *access);
    void (*atomic)(const TlyThread *thread, const TlyAccess *access);
    unsigned (*max_atomic_lanes)(const TlyGpuTarget *target, const TlyOp *op, TlyElem elem);

    /* An op of accuracy TLY_BOUNDED on f32 or f64 scalars. `b` is NULL but for a division. */
    TlyReg (*approximate)(const TlyThread *thread, TlyOpCode code, TlyReg a, TlyReg b);
    /* Converts a vector of two floats in one instruction that gives the reference's bits, or returns NULL. */
    TlyReg (*convert_pair)(const TlyThread *thread, TlyElem from, TlyElem to, TlyRounding rounding, TlyReg pair);
    /* An f32 or f64 to an integer, toward zero. It saturates, and NaN gives 0. Below 32 bits it may return NULL. */
    TlyReg (*float_to_int)(const TlyThread *thread, TlyReg value, unsigned bits, bool is_signed);
    /* One lane of an extern op that the target computes its own way, or NULL. The hook may be NULL. */
    TlyReg (*call_extern)(const TlyThread *thread, const TlyOp *op, const TlyReg *args);
    bool takes_ptx;
    /* The width of the register that an assembly constraint gives to a value of `bits`, or 0 if it names none. */
    unsigned (*asm_register_bits)(char constraint, unsigned bits);

    /* Prints lane `coordinates` (i32s, one for each axis) of operand `operand` of a print op, as the interpreter
     * does. With no `value`, prints the prefix alone. */
    void (*print)(const TlyThread *thread, const TlyOp *op, unsigned operand, const TlyReg *coordinates, TlyReg value);
    /* Reports a failed assert op, and stops the launch. */
    void (*fail)(const TlyThread *thread, const TlyOp *op);
};

/* Computes `count` lanes of an op that has the trait TLY_LANEWISE, or of an inline_asm: results[r][i] from
 * operands[o][i]. Lanes that are next to each other are best packed together. An inline_asm takes `pack` lanes
 * at a time, and is given zeros past the last. Undefined cases give the values that ops.def lists. */
void tly_lower_lanes(const TlyThread *thread, const TlyOp *op, TlyReg *const *results, const TlyReg *const *operands,
                     unsigned count);

/* The same for any lanewise op but extern, where there is no TlyOp for it: results[i] from operands[o][i]. */
void tly_lower_lane_op(const TlyThread *thread, const TlyLaneOp *op, TlyReg *results, const TlyReg *const *operands,
                       unsigned count);
