/* The GPU plug-in, which is opened at run time so that the core needs no LLVM. */
#pragma once

#include "runtime/kernel.h"
#include "runtime/rocm.h"
#include "runtime/simulator.h"

#define TLY_PLUGIN_FUNCTIONS(X) \
    X(gpu_compile)              \
    X(gpu_assemble) X(rocm_runtime) X(rocm_bitcode) X(rocm_link) X(sim_load) X(sim_unload) X(sim_lines) X(sim_launch)

typedef struct {
#define FIELD(name) __typeof__(tly_##name) *name;
    TLY_PLUGIN_FUNCTIONS(FIELD)
#undef FIELD
} TlyPlugin;

/* It stays open for good: LLVM cannot be unloaded. */
bool tly_plugin_open(const char *path, TlyPlugin *plugin, TlyError *error);

/* A kernel that runs the program's LLVM IR on the simulator. `source` is the function that it was compiled from. */
TlyKernel *tly_simulated_create(const TlyPlugin *plugin, TlyGpuProgram *program, const char *target,
                                const TlyFunc *source, TlyError *error);

/* The lines that launch->counts has an entry for. A kernel of another back end has none. */
const TlyLoc *tly_simulated_lines(const TlyKernel *kernel, size_t *count);
