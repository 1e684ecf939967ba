/* A thread's place in the launch, and what it does together with others. */
#include <stdio.h>

#include "backends/hip/codegen/codegen.h"

/* Controls of the data-parallel primitives, which move a word within a row of 16 lanes as part of another
 * instruction. A permutation of four lanes has two bits for each. */
enum { QUAD_IDENTITY = 0xe4, EACH_OF_QUAD = 0x55, ROW_ROTATE_8 = 0x128, ROW_HALF_MIRROR = 0x141, ALL_OF_FOUR = 0xf };
/* ds_swizzle works within 32 lanes. It takes masks to and, or and xor the lane's number with. */
enum { SWIZZLE_LANES = 32, SWIZZLE_KEEP_ALL = 0x1f, SWIZZLE_XOR_SHIFT = 10 };

TlyReg tly_hip_index(const TlyThread *thread, TlyIndexKind kind, unsigned axis) {
    TlyEmitter *emitter = thread->emitter;
    if (kind == TLY_PROGRAM_COUNT)
        return tly_emit_pure_call(emitter, TLY_HIP_PROGRAM_COUNT, TLY_REG(I32), TLY_REGS(tly_emit_i32(emitter, axis)));
    char name[48];
    (void)snprintf(name, sizeof name, "llvm.amdgcn.%s.id.%c", kind == TLY_THREAD_ID ? "workitem" : "workgroup",
                   "xyz"[axis]);
    return tly_emit_pure_call(emitter, name, TLY_REG(I32), NULL, 0);
}

/* The barriers themselves order no memory. */
static void meet(TlyEmitter *emitter, const char *barrier, const char *scope) {
    tly_emit_fence(emitter, (TlySync){TLY_RELEASE, scope});
    tly_emit_call(emitter, barrier, TLY_REG(VOID), NULL, 0);
    tly_emit_fence(emitter, (TlySync){TLY_ACQUIRE, scope});
}

void tly_hip_barrier(const TlyThread *thread) { meet(thread->emitter, "llvm.amdgcn.s.barrier", "workgroup"); }
void tly_hip_warp_barrier(const TlyThread *thread) { meet(thread->emitter, "llvm.amdgcn.wave.barrier", "wavefront"); }

static TlyReg move_in_row(TlyEmitter *emitter, TlyReg word, unsigned control) {
    TlyReg all = tly_emit_i32(emitter, ALL_OF_FOUR);
    return tly_emit_call(emitter, "llvm.amdgcn.update.dpp.i32", TLY_REG(I32),
                         TLY_REGS(tly_emit_i32(emitter, 0), word, tly_emit_i32(emitter, control), all, all,
                                  tly_emit_constant(emitter, TLY_REG(I1), true)));
}

TlyReg tly_hip_shuffle_xor(const TlyThread *thread, TlyReg word, unsigned lane_mask) {
    TlyEmitter *emitter = thread->emitter;
    if (!lane_mask) return word;
    if (lane_mask < 4) return move_in_row(emitter, word, QUAD_IDENTITY ^ EACH_OF_QUAD * lane_mask);
    if (lane_mask < 8) return tly_hip_shuffle_xor(thread, move_in_row(emitter, word, ROW_HALF_MIRROR), lane_mask ^ 7);
    if (lane_mask == 8) return move_in_row(emitter, word, ROW_ROTATE_8);
    if (lane_mask < SWIZZLE_LANES)
        return tly_emit_call(emitter, "llvm.amdgcn.ds.swizzle", TLY_REG(I32),
                             TLY_REGS(word, tly_emit_i32(emitter, lane_mask << SWIZZLE_XOR_SHIFT | SWIZZLE_KEEP_ALL)));
    return tly_hip_shuffle_from(
        thread, word, tly_emit_binary_with(emitter, TLY_XOR, tly_hip_index(thread, TLY_THREAD_ID, 0), lane_mask));
}

TlyReg tly_hip_shuffle_from(const TlyThread *thread, TlyReg word, TlyReg lane) {
    TlyEmitter *emitter = thread->emitter;
    lane = tly_emit_binary_with(emitter, TLY_AND, lane, (1U << thread->target->log2_warp_size) - 1);
    if (tly_reg_constant(lane, &(uint64_t){0}))
        return tly_emit_call(emitter, "llvm.amdgcn.readlane.i32", TLY_REG(I32), TLY_REGS(word, lane));
    return tly_emit_call(emitter, "llvm.amdgcn.ds.bpermute", TLY_REG(I32),
                         TLY_REGS(tly_emit_binary_with(emitter, TLY_MUL, lane, sizeof(uint32_t)), word));
}
