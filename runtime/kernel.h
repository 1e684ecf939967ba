/* One specialization of a kernel, ready to launch on some back end. Several threads may launch it at once. */
#pragma once

#include "launch/launch.h"

typedef struct TlyKernel TlyKernel;

/* For the interpreter: verifies, inlines, optimizes and plans a copy of the module. On failure, error->loc lives as
 * long as `module` does. */
TlyKernel *tly_kernel_create(TlyModule *module, TlyError *error);
void tly_kernel_destroy(TlyKernel *kernel);

/* Its IR, inlined. The parameters are funcs->body->args. NULL for a kernel of another back end. */
const TlyModule *tly_kernel_module(const TlyKernel *kernel, bool optimized);

/* Runs every program of the grid, and returns when they have all ended; on a GPU, when they have been queued. */
bool tly_kernel_launch(TlyKernel *kernel, const TlyLaunch *launch, TlyError *error);

/* The instruction sets that this machine can run, best first; NULL past the last. */
const char *tly_supported_isa(unsigned index);
