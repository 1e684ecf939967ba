/* From optimized tile IR to the program of one thread. */
#pragma once

#include "compiler/gpu/target.h"

typedef struct TlyGpuKernel TlyGpuKernel;

/* Rewrites the module, which has been inlined and optimized, chooses layouts, and places shared memory and
 * barriers. Fills in all of `program` but the stages other than TLY_STAGE_TTGIR. The result lives in the module's
 * arena. If program->shared_bytes is over the limit, the caller should go no further. */
TlyGpuKernel *tly_gpu_plan(TlyModule *module, const TlyGpuTarget *target, const TlyGpuOptions *options,
                           TlyGpuProgram *program, TlyError *error);

/* The type of a parameter that is not a tensor map. */
TlyRegType tly_gpu_param_type(const TlyGpuKernel *kernel, uint32_t index);

/* Emits the body, without a return, into a function that has the program's parameters. */
bool tly_gpu_lower(TlyGpuKernel *kernel, const TlyThread *thread);
