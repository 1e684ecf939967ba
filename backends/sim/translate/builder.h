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
    uint32_t message_end; /* of the local memory in which a vendor gathers what is to be printed, or 0 */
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

/* A scalar or vector type. An integer of more than 64 bits takes several registers, the lowest first. */
typedef struct {
    unsigned lanes, bits;
    TlyElem elem; /* TLY_I64 for all that is not a float */
    SimSpace space;
    bool is_generic; /* a pointer that may point into any space */
} SimShape;

static inline unsigned sim_words(SimShape shape) { return (shape.bits + 63) / 64; }

typedef struct {
    SimReg *regs;
    SimShape shape;
} SimValue;

/* A result that is a structure is a value for each member. */
struct SimCall {
    const char *name;                   /* or NULL, for assembly */
    bool is_intrinsic;                  /* one that LLVM knows, and has checked the types of */
    const char *assembly, *constraints; /* the same text is always at the same address */
    const SimValue *args, *results;     /* an argument that is metadata has no lanes */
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

/* The same bits in other lanes, with zeros past the end of the source. */
void sim_repack(SimBuilder *builder, const SimReg *from, SimShape source, SimReg *to, SimShape target);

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

/* arithmetic.c and operations.c: the PTX evaluator also serves as IEEE arithmetic for the rarer formats and roundings.
 */

void sim_compute(SimBuilder *builder, const PtxInstruction *instruction, const SimReg *sources, SimReg *results);
SimReg sim_compute_named(SimBuilder *builder, const SimReg *sources, unsigned count, const char *format, ...)
    TLY_PRINTF(4);

/* Runs a function of a float and a signed integer on each lane. The result is rounded to `elem`, or is an i32. */
typedef double (*SimRealFunction)(double x, int32_t n);
typedef enum { SIM_ROUNDED, SIM_FLUSHED, SIM_INTEGER } SimRealResult; /* the second flushes f32 on the way in too */
SimReg sim_apply(SimBuilder *builder, SimRealFunction function, SimRealResult kind, TlyElem elem, SimReg x, SimReg n);
double sim_mantissa(double x, int32_t n);
double sim_exponent(double x, int32_t n);
/* `classes` has a bit for each of LLVM's. */
SimReg sim_classify(SimBuilder *builder, TlyElem elem, SimReg value, SimReg classes);
/* `code` is the op for f32. */
SimReg sim_float_op(SimBuilder *builder, SimCode code, TlyElem elem, SimReg a, SimReg b);
const char *sim_float_name(TlyElem elem); /* in PTX */

/* facts.c and registers.c */

void sim_find_facts(SimBuilder *builder);
/* Shares registers among values that are never alive together, and hands the code to the kernel. */
void sim_assign_registers(SimBuilder *builder);
