/* NVIDIA's GPUs, for the compiler: the target descriptor's hooks, which emit NVVM intrinsics and PTX. */
#pragma once

#include <llvm-c/Types.h>
#include <stdio.h>

#include "compiler/gpu/mlir/codegen.h"

extern const TlyCodegen tly_cuda_codegen;

/* threads.c */
TlyReg tly_cuda_index(const TlyThread *thread, TlyIndexKind kind, unsigned axis);
void tly_cuda_barrier(const TlyThread *thread);
void tly_cuda_warp_barrier(const TlyThread *thread);
TlyReg tly_cuda_shuffle_xor(const TlyThread *thread, TlyReg word, unsigned lane_mask);
TlyReg tly_cuda_shuffle_from(const TlyThread *thread, TlyReg word, TlyReg lane);
TlyReg tly_cuda_reduce_warp(const TlyThread *thread, TlyOpCode code, TlyElem elem, TlyReg value);

/* memory.c and atomics.c */
void tly_cuda_emit_load(const TlyThread *thread, const TlyAccess *access);
void tly_cuda_emit_store(const TlyThread *thread, const TlyAccess *access);
void tly_cuda_emit_atomic(const TlyThread *thread, const TlyAccess *access);
unsigned tly_cuda_max_atomic_lanes(const TlyGpuTarget *target, const TlyOp *op, TlyElem elem);

/* numbers.c */
TlyReg tly_cuda_approximate(const TlyThread *thread, TlyOpCode code, TlyReg a, TlyReg b);
TlyReg tly_cuda_convert_pair(const TlyThread *thread, TlyElem from, TlyElem to, TlyRounding rounding, TlyReg pair);
TlyReg tly_cuda_float_to_int(const TlyThread *thread, TlyReg value, unsigned bits, bool is_signed);

/* lines.c */
const char *tly_cuda_write_ptx(TlyUnit *unit, TlyArena *arena);

/* mending.c */
void tly_cuda_mend_loops(LLVMValueRef function);
/* Writes what must stand in for a line of LLVM's PTX. False if it can stay. */
bool tly_cuda_mend_line(const char *line, FILE *out);

/* reports.c */
void tly_cuda_print(const TlyThread *thread, const TlyOp *op, unsigned operand, const TlyReg *coordinates,
                    TlyReg value);
void tly_cuda_fail_assert(const TlyThread *thread, const TlyOp *op);
