/* One module of LLVM IR on its way to assembly. Each step returns false once the error is set. */
#pragma once

#include <llvm-c/TargetMachine.h>

#include "compiler/gpu/mlir/codegen.h"

struct TlyUnit {
    const TlyGpuTarget *target;
    const TlyCodegen *codegen;
    const TlyGpuOptions *options;
    TlyError *error;
    const char *reading; /* the library that errors are about, or NULL */
    LLVMContextRef context;
    LLVMTargetMachineRef machine;
    LLVMModuleRef module;
    bool has_libraries;
};

/* The unit must stay where it is until it is closed, which it must be even if this fails. */
bool tly_unit_open(TlyUnit *unit, const TlyGpuTarget *target, const TlyGpuOptions *options, TlyError *error);
void tly_unit_close(TlyUnit *unit);

/* Gives the unit its module: the emitter's translation, or text. */
bool tly_unit_adopt(TlyUnit *unit, LLVMModuleRef module, const TlyGpuProgram *program);
bool tly_unit_parse(TlyUnit *unit, const char *text);

/* Brings in what the module calls from options->libraries, and checks that nothing is left undefined. */
bool tly_unit_link(TlyUnit *unit);
bool tly_unit_optimize(TlyUnit *unit);
/* Gives the emitter's function its own name. */
void tly_unit_name_kernel(TlyUnit *unit, const char *name);

const char *tly_unit_text(TlyUnit *unit, TlyArena *arena);
/* Fills in the program's assembly and object, as far as the options keep them. */
void tly_unit_generate(TlyUnit *unit, TlyGpuProgram *program);
/* The assembly as LLVM writes it, for a vendor's write_assembly. */
const char *tly_unit_run_back_end(TlyUnit *unit, TlyArena *arena);

/* For the files of this folder. */
bool tly_unit_fail(TlyUnit *unit, const char *reason);
bool tly_unit_verify(TlyUnit *unit);
void tly_unit_seal_short_indices(TlyUnit *unit);
void tly_unit_retarget(TlyUnit *unit, LLVMModuleRef module);
LLVMModuleRef tly_unit_read_text(TlyUnit *unit, LLVMMemoryBufferRef buffer);
LLVMAttributeRef tly_unit_attribute(TlyUnit *unit, const char *name, uint64_t value);
bool tly_is_listed(const char *const *list, const char *name);
