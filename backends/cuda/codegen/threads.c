/* A thread's place in the launch, and what it does together with others. */
#include <stdio.h>

#include "backends/cuda/codegen/codegen.h"

enum { LAST_LANE = 31 };

static TlyReg all_lanes(TlyEmitter *emitter) { return tly_emit_i32(emitter, UINT32_MAX); }

TlyReg tly_cuda_index(const TlyThread *thread, TlyIndexKind kind, unsigned axis) {
    static const char *const registers[] = {
        [TLY_THREAD_ID] = "tid", [TLY_PROGRAM_ID] = "ctaid", [TLY_PROGRAM_COUNT] = "nctaid"};
    char name[48];
    (void)snprintf(name, sizeof name, "llvm.nvvm.read.ptx.sreg.%s.%c", registers[kind], "xyz"[axis]);
    return tly_emit_pure_call(thread->emitter, name, TLY_REG(I32), NULL, 0);
}

void tly_cuda_barrier(const TlyThread *thread) {
    tly_emit_call(thread->emitter, "llvm.nvvm.barrier.cta.sync.aligned.all", TLY_REG(VOID),
                  TLY_REGS(tly_emit_i32(thread->emitter, 0)));
}

void tly_cuda_warp_barrier(const TlyThread *thread) {
    tly_emit_call(thread->emitter, "llvm.nvvm.bar.warp.sync", TLY_REG(VOID), TLY_REGS(all_lanes(thread->emitter)));
}

static TlyReg shuffle(TlyEmitter *emitter, const char *name, TlyReg word, TlyReg lane) {
    return tly_emit_call(emitter, name, TLY_REG(I32),
                         TLY_REGS(all_lanes(emitter), word, lane, tly_emit_i32(emitter, LAST_LANE)));
}

TlyReg tly_cuda_shuffle_xor(const TlyThread *thread, TlyReg word, unsigned lane_mask) {
    return shuffle(thread->emitter, "llvm.nvvm.shfl.sync.bfly.i32", word, tly_emit_i32(thread->emitter, lane_mask));
}

TlyReg tly_cuda_shuffle_from(const TlyThread *thread, TlyReg word, TlyReg lane) {
    return shuffle(thread->emitter, "llvm.nvvm.shfl.sync.idx.i32", word, lane);
}

TlyReg tly_cuda_reduce_warp(const TlyThread *thread, TlyOpCode code, TlyElem elem, TlyReg value) {
    static const struct {
        const char *name;
        bool is_signed;
    } rows[TLY_OP_COUNT] = {
        [TLY_OP_ADDI] = {"llvm.nvvm.redux.sync.add"},        [TLY_OP_ANDI] = {"llvm.nvvm.redux.sync.and"},
        [TLY_OP_ORI] = {"llvm.nvvm.redux.sync.or"},          [TLY_OP_XORI] = {"llvm.nvvm.redux.sync.xor"},
        [TLY_OP_MINSI] = {"llvm.nvvm.redux.sync.min", true}, [TLY_OP_MAXSI] = {"llvm.nvvm.redux.sync.max", true},
        [TLY_OP_MINUI] = {"llvm.nvvm.redux.sync.umin"},      [TLY_OP_MAXUI] = {"llvm.nvvm.redux.sync.umax"},
    };
    if (!rows[code].name || tly_elem_bits(elem) > 32) return NULL;
    TlyEmitter *emitter = thread->emitter;
    TlyReg word = tly_emit_cast(emitter, rows[code].is_signed ? TLY_SEXT : TLY_ZEXT, value, TLY_REG(I32));
    word = tly_emit_call(emitter, rows[code].name, TLY_REG(I32), TLY_REGS(word, all_lanes(emitter)));
    return tly_emit_cast(emitter, TLY_TRUNC, word, tly_reg_type_for(elem));
}
