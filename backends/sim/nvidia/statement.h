/* One PTX instruction that does more than compute, on its way to the simulator's code. */
#pragma once

#include "backends/sim/machine/machine.h"
#include "backends/sim/translate/builder.h"

enum { WARP_SIZE = 32, GROUP_WARPS = 4, MAX_WORDS = 16 };

static inline bool nvidia_group_is_whole(const SimWarp *warp) {
    return (warp->index | (GROUP_WARPS - 1)) < warp->cluster->kernel->warps;
}

typedef struct {
    const SimReg *regs; /* for a destination, what its registers held before */
    unsigned count;
    uint64_t offset;
    bool is_predicate;
} Argument;

/* A call in which each argument and result is one register, into which a short vector is packed. */
typedef struct {
    const char *name, *assembly, *constraints;
    const SimReg *args;
    SimReg *results; /* they may have stray bits above their width */
    unsigned arg_count, result_count;
} PackedCall;

typedef struct Opcode Opcode;

typedef struct {
    SimBuilder *builder;
    const Opcode *opcode;
    PtxText mnemonic, words[MAX_WORDS]; /* the words are those after the opcode's name */
    const PtxType *types[MAX_WORDS];
    unsigned word_count, type_count, operand_count;
    Argument operands[PTX_MAX_OPERANDS];
    SimReg *results; /* room for the first operand's new values, if it is a destination */
} Statement;

struct Opcode {
    const char *name;
    /* A letter for each operand: d for a destination, a for an address, r for one register or constant, and v for
     * any number. Capitals may be left out, and so may a question mark, which takes anything. */
    const char *operands;
    /* The qualifiers that it knows, besides types and those that are only hints here. A star matches any ending. */
    const char *words;
    unsigned capability;
    void (*translate)(Statement *statement);
    SimHandler run; /* for the translations that serve several opcodes */
    uint64_t immediate;
};

/* A row without a name ends each table. Where one name starts another, the longer comes first. */
extern const Opcode nvidia_access_opcodes[], nvidia_collective_opcodes[], nvidia_matrix_opcodes[],
    nvidia_mbarrier_opcodes[], nvidia_copy_opcodes[], nvidia_tensor_map_opcodes[];

/* statement.c */

/* Finds the opcode, and checks the qualifiers and the kinds of the operands. */
bool nvidia_read_statement(Statement *statement, const PtxInstruction *instruction);
/* "the simulator cannot run 'mnemonic': `reason`". Returns false. */
bool nvidia_refuse(const Statement *statement, const char *reason);
bool nvidia_has(const Statement *statement, const char *word);
/* The index of the first of the space-separated words that the statement has, or -1. */
int nvidia_which(const Statement *statement, const char *words);
/* The register, with its offset added, or `otherwise` if the operand is left out. */
SimReg nvidia_operand(const Statement *statement, unsigned index, SimReg otherwise);
SimSpace nvidia_space(const Statement *statement);
/* Runs the opcode's handler, if it has one, on its scalar operands. */
void nvidia_translate_simply(Statement *statement);
/* The same for one that uses a queue. */
void nvidia_translate_asynchronous(Statement *statement);

/* assembly.c and registers.c */

void nvidia_assemble(SimBuilder *builder, const PackedCall *call);
SimReg nvidia_special_register(SimBuilder *builder, PtxText name);

/* accesses.c */

#define NVIDIA_COMBINATIONS "exch cas add and or xor min max inc dec"
/* The element is that of the first type, if there is one. */
bool nvidia_read_update(const Statement *statement, SimUpdate *update);

/* mbarrier.c */

/* The barrier at a shared address, or NULL after a fault. */
typedef struct Mbarrier Mbarrier;
Mbarrier *nvidia_find_mbarrier(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t address, SimMarkKind use);
/* The mark for the writes of a copy that will signal the barrier. */
SimMark nvidia_copy_mark(const SimWarp *warp, const SimInstr *instr, const Mbarrier *barrier);
bool nvidia_complete_bytes(SimWarp *warp, const SimInstr *instr, unsigned lane, Mbarrier *barrier, uint64_t bytes);
void nvidia_expect_mbarriers(SimBuilder *builder);

/* Exchanges 16-byte pieces within rows of `span` bytes, by bits of the address from 128 up. A span of 16 is none. */
static inline uint64_t nvidia_swizzle(uint64_t address, unsigned span, unsigned first_row) {
    return address ^ (((address >> 7) - first_row) << 4 & (span - 1));
}

bool nvidia_encode_tensor_map(const TlySimKernel *kernel, uint32_t index, const TlyLaunch *launch, void *bytes,
                              TlyError *error);
