/* The plug-in's simulator, which runs a GPU kernel's LLVM IR on the CPU. Several threads may call these at once. */
#pragma once

#include "launch/gpu.h"

typedef struct TlySimKernel TlySimKernel;

/* What the warps did at one source line. A request is one instruction of one warp that has an active lane. */
typedef struct {
    uint64_t global_requests;
    uint64_t global_sectors; /* the 32-byte sectors that each request touched */
    uint64_t global_bytes;   /* the distinct bytes that each request asked for */
    uint64_t shared_requests;
    uint64_t bank_conflicts; /* passes over the banks beyond the least that each request's width needs */
} TlySimCounts;

/* Takes stages[TLY_STAGE_LLIR], and the program's name, sizes and parameters; it keeps no pointer into `program`.
 * `target` is "sm_90" or the like. Reports name lines only if the IR was compiled with line_info.
 * On failure, error->loc lives in program->arena. */
TlySimKernel *tly_sim_load(TlyGpuProgram *program, const char *target, TlyError *error);
void tly_sim_unload(TlySimKernel *kernel);

/* The source lines that touch memory, in order of file and line. They live as long as the kernel. */
const TlyLoc *tly_sim_lines(const TlySimKernel *kernel, size_t *count);

/* Runs the grid, whose first axis counts clusters, and returns when it has ended. The simulator fills the parameters
 * itself, scratch memory and tensor maps included. It ignores launch->isa, unoptimized and observer.
 * `counts` is NULL, or has an entry for each of tly_sim_lines, which the launch adds to.
 *
 * The first fault ends the launch: TLY_ERROR_BOUNDS for a global access outside its storage or to a read-only one,
 * TLY_ERROR_ASSERT, and TLY_ERROR_PROGRAM for the rest. error->loc lives as long as the kernel. */
bool tly_sim_launch(TlySimKernel *kernel, const TlyLaunch *launch, TlySimCounts *counts, TlyError *error);
