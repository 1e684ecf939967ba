/* Emits a kernel's instructions, over as many registers as it likes. Nothing here sees LLVM.
 * Failure is sticky: once the error is set, calls still give something harmless. */
#pragma once

#include "backends/sim/code.h"
#include "compiler/ir/text/table.h"
#include "interp/ptx/program.h"

enum { SIM_MAX_PARTS = 1024, SIM_MAX_INSTRS = 1 << 22 }; /* registers of one value; instructions of a kernel */

typedef struct {
    bool is_fixed, is_constant, is_watched;
    int16_t origin;
    uint64_t value; /* of a constant; for a parameter, the bits that it has */
} SimRegInfo;

struct SimBuilder {
    TlySimKernel *kernel;
    TlyError *error;
    TlyArena scratch;
    const TlyLoc *loc;
    SimReg guard;         /* for the handlers that follow */
    uint32_t shared_base; /* the address of the shared memory that the launch sizes */

    SimInstr *instrs;
    SimRegInfo *regs;
    uint32_t *labels;
    uint32_t instr_count, reg_count, label_count;
    size_t instr_room, reg_room, label_room;
    TlyTable constants, mnemonics, assemblies;

    SimInstr spare_instr;
    SimReg spare_regs[SIM_MAX_PARTS];
};

/* Each argument and result is one register, into which a short vector is packed. */
struct SimCall {
    const char *name;                   /* or NULL, for assembly */
    const char *assembly, *constraints; /* the same text is always at the same address */
    const SimReg *args;
    SimReg *results; /* they may have stray bits above their width */
    unsigned arg_count, result_count;
};

#define SIM_REGS(...) (const SimReg[]){__VA_ARGS__}, TLY_COUNT(((const SimReg[]){__VA_ARGS__}))

bool sim_refuse(SimBuilder *builder, const char *format, ...) TLY_PRINTF(2); /* returns false */
static inline bool sim_failed(const SimBuilder *builder) { return builder->error->kind; }

/* Zeroed memory that lasts while the kernel is translated, or as long as the kernel. NULL once the error is set. */
void *sim_scratch(SimBuilder *builder, size_t count, size_t size);
void *sim_keep(SimBuilder *builder, const void *bytes, size_t size);
/* The record for a key, zeroed if it is new. NULL once the error is set. */
void *sim_enter(SimBuilder *builder, TlyTable *table, const void *key, size_t length, size_t size);
/* Room for up to SIM_MAX_PARTS registers. Never NULL. */
SimReg *sim_new_list(SimBuilder *builder, size_t count);

SimReg sim_new_reg(SimBuilder *builder);
SimReg sim_constant(SimBuilder *builder, uint64_t value);
/* An undefined value: a NaN in every format, so that using it shows. */
SimReg sim_junk(SimBuilder *builder, unsigned bits);
bool sim_is_constant(const SimBuilder *builder, SimReg reg, uint64_t *value);

SimReg sim_plain(SimBuilder *builder, SimCode code, unsigned bits, SimReg a, SimReg b, SimReg c);
/* The same with a constant for b. */
SimReg sim_plain_with(SimBuilder *builder, SimCode code, unsigned bits, SimReg a, uint64_t b);
SimReg sim_not(SimBuilder *builder, SimReg predicate);
void sim_copy(SimBuilder *builder, SimReg to, SimReg from);
/* Pieces of `bits` each, the first lowest. */
SimReg sim_pack(SimBuilder *builder, const SimReg *pieces, unsigned count, unsigned bits);
void sim_unpack(SimBuilder *builder, SimReg whole, SimReg *pieces, unsigned count, unsigned bits);

/* Gives `results` new registers. The instruction may be filled in further until the next is emitted. */
SimInstr *sim_handle(SimBuilder *builder, SimHandler run, SimReg *results, unsigned result_count, const SimReg *sources,
                     unsigned source_count);
/* Says that shared memory may be accessed in pieces of this size or alignment. */
void sim_note_shared(SimBuilder *builder, unsigned bytes);

uint32_t sim_new_label(SimBuilder *builder);
/* Paths only meet after a jump, so a label is best placed after one. */
void sim_place_label(SimBuilder *builder, uint32_t label);
void sim_jump(SimBuilder *builder, SimReg condition, uint32_t label);
void sim_exit(SimBuilder *builder);

/* arithmetic.c: the PTX evaluator also serves as IEEE arithmetic for the rarer formats and roundings. */

void sim_compute(SimBuilder *builder, const PtxInstruction *instruction, const SimReg *sources, SimReg *results);
SimReg sim_compute_named(SimBuilder *builder, const SimReg *sources, unsigned count, const char *format, ...)
    TLY_PRINTF(4);

/* facts.c and registers.c */

void sim_find_facts(SimBuilder *builder);
/* Shares registers among values that are never alive together, and hands the code to the kernel. */
void sim_assign_registers(SimBuilder *builder);
