/* What LLVM needs to be told about one vendor's GPUs. */
#pragma once

#include <llvm-c/Core.h>

#include "compiler/gpu/target.h"

typedef struct TlyUnit TlyUnit; /* unit.h */

typedef struct {
    char processor[24], features[64];
} TlyProcessor;

struct TlyCodegen {
    const char *vendor, *target_prefix; /* the second starts the name of each of its targets */
    const char *known_targets;          /* for messages; a space comes before each, and a comma after */
    const char *triple;
    unsigned global_space, shared_space, stack_space;
    const char *block_scope; /* the synchronization scope of one block */
    /* Functions that LLVM or the driver supplies, and words that cannot name a kernel. NULL ends each list. */
    const char *const *provided_functions, *const *reserved_words;
    const char *const *vendor_libraries;   /* file names, without their folders */
    const char *const *outlined_functions; /* those of the libraries that are too large to inline */
    const char *library_advice;            /* for a call that no library defines */
    /* Module passes that come before and after all others, with the commas that join them. */
    const char *early_passes, *late_passes;

    /* Registers the back end with LLVM. It is called once. */
    void (*initialize)(void);
    /* Fills in `target`, for a name with the prefix. False if there is none such. */
    bool (*find_target)(const char *name, TlyGpuTarget *target);
    bool (*choose_processor)(const TlyGpuTarget *target, const TlyGpuOptions *options, TlyProcessor *processor,
                             TlyError *error);
    /* Makes a function an entry point: its calling convention, block size and parameters' attributes. */
    void (*mark_kernel)(LLVMValueRef kernel, const TlyGpuProgram *program, const TlyGpuOptions *options);
    /* LLVM IR that defines what the vendor's libraries and our own calls leave to the compiler. May be NULL. */
    void (*write_library)(const TlyGpuTarget *target, char *text, size_t size);
    /* The unit's assembly, or NULL with its error set. */
    const char *(*write_assembly)(TlyUnit *unit, TlyArena *arena);
};

/* For mark_kernel: a string attribute, and a flag of the kernel's module. */
TLY_PRINTF(4)
void tly_annotate(LLVMValueRef kernel, LLVMAttributeIndex index, const char *key, const char *format, ...);
void tly_flag_module(LLVMValueRef kernel, const char *flag, uint32_t value);
