/* AMD's GPUs, for the compiler: the target descriptor's hooks, which emit LLVM's AMDGPU intrinsics. */
#pragma once

#include "compiler/gpu/mlir/codegen.h"

extern const TlyCodegen tly_hip_codegen;

/* The values of a target's `family`. */
typedef enum { TLY_CDNA2 = 1 << 0, TLY_CDNA3 = 1 << 1, TLY_CDNA4 = 1 << 2, TLY_RDNA3 = 1 << 3 } TlyHipFamily;

enum { TLY_HIP_ACCESS_BYTES = 16 }; /* the most that a thread moves at once */

/* The function of our own library that gives the grid's extent along an axis. */
#define TLY_HIP_PROGRAM_COUNT "tilery.program_count"

/* threads.c */
TlyReg tly_hip_index(const TlyThread *thread, TlyIndexKind kind, unsigned axis);
void tly_hip_barrier(const TlyThread *thread);
void tly_hip_warp_barrier(const TlyThread *thread);
TlyReg tly_hip_shuffle_xor(const TlyThread *thread, TlyReg word, unsigned lane_mask);
TlyReg tly_hip_shuffle_from(const TlyThread *thread, TlyReg word, TlyReg lane);

/* memory.c */
void tly_hip_emit_load(const TlyThread *thread, const TlyAccess *access);
void tly_hip_emit_store(const TlyThread *thread, const TlyAccess *access);
void tly_hip_emit_atomic(const TlyThread *thread, const TlyAccess *access);
unsigned tly_hip_max_atomic_lanes(const TlyGpuTarget *target, const TlyOp *op, TlyElem elem);

/* numbers.c */
TlyReg tly_hip_approximate(const TlyThread *thread, TlyOpCode code, TlyReg a, TlyReg b);
TlyReg tly_hip_convert_pair(const TlyThread *thread, TlyElem from, TlyElem to, TlyRounding rounding, TlyReg pair);
TlyReg tly_hip_float_to_int(const TlyThread *thread, TlyReg value, unsigned bits, bool is_signed);
TlyReg tly_hip_call_extern(const TlyThread *thread, const TlyOp *op, const TlyReg *args);
/* What the target's instructions call a format of eight bits, "fp8" or "bf8"; NULL if they do not know it. */
const char *tly_hip_fp8_name(const TlyGpuTarget *target, TlyElem elem);

/* reports.c */
extern const char *const tly_hip_printf_functions[];
void tly_hip_print(const TlyThread *thread, const TlyOp *op, unsigned operand, const TlyReg *coordinates, TlyReg value);
void tly_hip_fail_assert(const TlyThread *thread, const TlyOp *op);
