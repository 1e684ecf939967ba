/* From LLVM IR to the simulator's code. Calls are inlined, and each value becomes a list of registers. */
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>

#include "backends/sim/translate/builder.h"

typedef struct {
    SimBuilder builder;
    LLVMTargetDataRef layout;
    TlyTable values, globals, locations, files;
    unsigned depth; /* of calls */
} SimTranslator;

/* values.c */

SimShape sim_shape(SimTranslator *translator, LLVMTypeRef type);
/* How many registers a value takes: at most SIM_MAX_PARTS. */
unsigned sim_part_count(SimTranslator *translator, LLVMTypeRef type);
/* A structure's or an array's members, or 0 for other types. */
unsigned sim_member_count(LLVMTypeRef type);
LLVMTypeRef sim_member(SimTranslator *translator, LLVMTypeRef type, unsigned index, uint64_t *offset);

const SimReg *sim_value(SimTranslator *translator, LLVMValueRef value);
void sim_define(SimTranslator *translator, LLVMValueRef value, const SimReg *regs);
/* Gives every global variable its address, and the constant space its bytes. */
void sim_place_globals(SimTranslator *translator, LLVMModuleRef module);
bool sim_refuse_value(SimTranslator *translator, LLVMValueRef value);

/* operations.c, accesses.c and calls.c. `results` has room for the value's registers. */

void sim_translate_operation(SimTranslator *translator, LLVMValueRef operation, LLVMOpcode opcode, SimReg *results);
SimReg sim_move_pointer(SimBuilder *builder, SimReg pointer, SimShape from, SimShape to);

void sim_translate_access(SimTranslator *translator, LLVMValueRef access, LLVMOpcode opcode, SimReg *results);
void sim_translate_call(SimTranslator *translator, LLVMValueRef call, SimReg *results);

/* flow.c */

/* Its parameters must have been defined. `results` is NULL for the kernel. */
void sim_translate_function(SimTranslator *translator, LLVMValueRef function, SimReg *results);
