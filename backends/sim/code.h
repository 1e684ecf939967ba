/* A kernel as the simulator runs it: one flat list of instructions over registers, each of which holds 64 bits,
 * zero-extended, for every lane of a warp. Vectors and structures are split into a register for each scalar. */
#pragma once

#include "compiler/ir/number.h"
#include "runtime/simulator.h"

enum {
    SIM_MAX_LANES = 64,
    SIM_MAX_ACCESS = 16,    /* bytes that one lane moves at once */
    SIM_SHARED_BASE = 1024, /* as on a GPU, the addresses below it are not the kernel's */
    SIM_RANK_SHIFT = 24,    /* above it, a shared address holds 1 + the rank of a block, or 0 for the thread's own */
    SIM_SPACE_SHIFT = 56,
};

typedef uint32_t SimReg;
enum { SIM_ZERO, SIM_TRUE }; /* the registers that hold 0 and 1 */

/* An address in a space other than the generic one is an offset. */
typedef enum { SIM_GENERIC, SIM_SHARED, SIM_LOCAL, SIM_CONSTANT } SimSpace;

/* Where a space starts among generic addresses. No host address has these bits. */
static inline uint64_t sim_window(SimSpace space) { return space ? (0x70ULL + space) << SIM_SPACE_SHIFT : 0; }

typedef enum {
#define PLAIN(name, value) SIM_##name,
#include "backends/sim/plain.def"
    SIM_HANDLER,
    SIM_JUMP,
    SIM_EXIT,
} SimCode;

typedef enum {
    SIM_READS_MEMORY = 1,   /* its results may come from another thread */
    SIM_TOUCHES_MEMORY = 2, /* it is counted at its line */
    SIM_ASYNCHRONOUS = 4,   /* its results may not be used until it is waited for */
    SIM_WATCHED = 8,        /* it has a register that may hold such a result */
    SIM_MAY_SPIN = 16,      /* a jump back, in a loop that branches on what it reads */
    SIM_WAITS_ALONE = 32,   /* it may be blocked without needing any other lane */
    SIM_MAY_OVERHANG = 64,  /* part of an atomic on one byte, which has to take the other byte of its word too */
} SimFlag;

enum { SIM_ANY_ORIGIN = -1 };

typedef enum { SIM_DONE, SIM_BLOCKED, SIM_FAILED } SimStatus;

typedef struct SimInstr SimInstr;
typedef struct SimWarp SimWarp;

/* Runs for the lanes of `mask`, which is not empty. It may write junk to the other lanes of its results, which
 * never share a register with a source. One that is blocked runs again later. */
typedef SimStatus (*SimHandler)(SimWarp *warp, const SimInstr *instr, uint64_t mask);

struct SimInstr {
    SimReg *regs;  /* results, then sources; at least four can be read */
    uint8_t code;  /* SimCode */
    uint8_t bits;  /* the width that a plain op works in, or of each register in memory */
    uint8_t flags; /* SimFlag */
    uint8_t space, alignment;
    uint16_t result_count, source_count;
    int16_t origin;  /* the parameter that its global address comes from */
    SimReg guard;    /* handlers and jumps act for the lanes where it is 1 */
    uint32_t target; /* of a jump; for a plain op, the end of the run of them that starts here */
    uint32_t line;   /* among the kernel's lines */
    uint64_t immediate;
    SimHandler run;
    const void *data;
    const TlyLoc *loc;
};

static inline SimReg *sim_sources(const SimInstr *instr) { return instr->regs + instr->result_count; }
static inline bool sim_is_plain(const SimInstr *instr) { return instr->code < SIM_HANDLER; }

/* True if it only moves bits between registers, which a GPU need not do at all. */
static inline bool sim_renames(const SimInstr *instr) {
    return instr->code == SIM_COPY || instr->code == SIM_FIELD || instr->code == SIM_PACK;
}

static inline uint32_t sim_argument_of(const TlyGpuParam *param) {
    return param->kind == TLY_PARAM_TENSOR_MAP ? param->map.base : param->argument;
}

typedef struct SimBuilder SimBuilder;
typedef struct SimCall SimCall;

/* The constant space starts with what describes the launch, and then has a place for each parameter to be a map. */
enum { SIM_LAUNCH_BYTES = 512, SIM_TENSOR_MAP_BYTES = 128 };

/* What is particular to one maker's GPUs. */
typedef struct {
    unsigned lanes;
    SimSpace (*space)(unsigned address_space);
    bool flushes_global_sums; /* an atomic add of f32 */
    /* Translates inline assembly, or a call to a function that has no body. False if it is not known. */
    bool (*translate)(SimBuilder *builder, const SimCall *call);
    bool (*encode_tensor_map)(const TlySimKernel *kernel, uint32_t index, const TlyLaunch *launch, void *bytes,
                              TlyError *error);
    /* Fills the first SIM_LAUNCH_BYTES of the constant space, if kernels read them. */
    void (*describe_launch)(const TlySimKernel *kernel, const TlyLaunch *launch, char *bytes);
    /* True for a library function that `translate` takes even if it has a body. May be NULL. */
    bool (*replaces)(const char *name);
} SimVendor;

extern const SimVendor sim_nvidia, sim_cdna, sim_rdna;

struct TlySimKernel {
    TlyArena arena;
    const SimVendor *vendor;
    uint32_t capability; /* 90 for sm_90, and 0x942 for gfx942 */
    uint32_t threads, warps, cluster;
    uint32_t shared_bytes, local_bytes, scratch_bytes;
    uint32_t registers; /* that the GPU gives each thread at launch, if the kernel fixes that; else 0 */
    uint32_t param_count;
    TlyGpuParam *params;
    SimReg *param_regs;

    SimInstr *instrs;
    uint32_t instr_count, most_results;

    /* Registers are numbered: first those that a launch fixes, then the ordinary ones, then the watched. */
    uint32_t fixed_count, first_watched, reg_count;
    uint64_t *fixed;

    char *constants; /* the constant space, which ends with the globals */
    uint32_t constant_bytes;

    unsigned log2_cell; /* no access to shared memory is finer than this many bytes */
    bool is_asynchronous, prints;
    uint32_t signal_count; /* the most barriers in memory that one block may have */

    TlyLoc *lines;
    size_t line_count;
};
