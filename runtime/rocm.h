/* The plug-in's entry points for a process without Python: ROCm's files, and its linker. Results live in the arena. */
#pragma once

#include "launch/gpu.h"

/* What to open as HIP's runtime. The last resort is a bare name. */
const char *tly_rocm_runtime(TlyArena *arena);

/* The path of a device library such as "ocml.bc", or NULL. */
const char *tly_rocm_bitcode(TlyArena *arena, const char *name);

/* What to run as the linker. The last resort is a bare name. */
const char *tly_rocm_linker(TlyArena *arena);

/* The hsaco of the program's object, in the program's arena; or NULL. */
const void *tly_rocm_link(TlyGpuProgram *program, size_t *size, TlyError *error);
