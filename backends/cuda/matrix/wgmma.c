/* Hopper's products of four warps. */
#include "backends/cuda/matrix/units.h"

enum { TIED_AT_ONCE = 128, DESCRIPTOR_UNIT = 16, ROWS_PER_SWIZZLE = 8 };

static const MatrixInstruction instructions[] = {
    {TLY_F16, TLY_F32, 4, 3, 4, FRAGMENTS(16), "wgmma"},   {TLY_F16, TLY_F16, 4, 3, 4, FRAGMENTS(16), "wgmma"},
    {TLY_BF16, TLY_F32, 4, 3, 4, FRAGMENTS(16), "wgmma"},  {TLY_F32, TLY_F32, 4, 3, 3, FRAGMENTS(32), "wgmma"},
    {TLY_I8, TLY_I32, 4, 3, 5, FRAGMENTS(8), "wgmma"},     {TLY_F8E4NV, TLY_F32, 4, 3, 5, FRAGMENTS(8), "wgmma"},
    {TLY_F8E4NV, TLY_F16, 4, 3, 5, FRAGMENTS(8), "wgmma"}, {TLY_F8E5, TLY_F32, 4, 3, 5, FRAGMENTS(8), "wgmma"},
    {TLY_F8E5, TLY_F16, 4, 3, 5, FRAGMENTS(8), "wgmma"},   {0},
};

/* Passes registers through an instruction, so that LLVM moves no use or definition of them across it. */
static void emit_with_tied(const TlyThread *thread, const char *instruction, unsigned pending, Registers registers) {
    do {
        Registers some = {registers.at, TLY_MIN(registers.count, TIED_AT_ONCE)};
        Assembly assembly = {thread->emitter};
        if (tly_emit_error(thread->emitter)->kind) return;
        if (some.count) tly_assembly_results(&assembly, tly_reg_type(some.at[0]), some.count);
        tly_assembly_tie(&assembly, some);
        assembly.text[assembly.text_length = 0] = '\0';
        if (instruction) tly_assembly_text(&assembly, "%s %u;", instruction, pending);
        tly_assembly_emit(&assembly, instruction ? TOUCHES_MEMORY : HAS_EFFECTS, some.at);
        registers = (Registers){some.count ? registers.at + some.count : NULL, registers.count - some.count};
    } while (registers.count);
}

static void begin(const TlyThread *thread, Registers a, Registers sums) {
    tly_cuda_as_words(thread->emitter, a);
    if (a.count) emit_with_tied(thread, NULL, 0, a);
    if (sums.count) emit_with_tied(thread, NULL, 0, sums);
    tly_assembly_line(thread, "wgmma.fence.sync.aligned;");
}

/* ptxas 12.8 and 13.0 drop a product that they can tell is the same as another, as those of broadcast rows are, and
 * leave its sums undefined. They cannot tell that this is zero. */
static TlyReg disguised_zero(TlyEmitter *emitter, unsigned disguise) {
    TlyReg bytes = tly_emit_pure_call(emitter, "llvm.nvvm.read.ptx.sreg.dynamic_smem_size", TLY_REG(I32), NULL, 0);
    return tly_emit_binary_with(emitter, TLY_MUL, tly_emit_binary_with(emitter, TLY_LSHR, bytes, 24), disguise);
}

static TlyReg describe(TlyEmitter *emitter, const SharedMatrix *matrix, unsigned disguise) {
    uint32_t swizzle = matrix->row_bytes == 128 ? 1 : matrix->row_bytes == 64 ? 2 : 3;
    uint32_t leading = matrix->rows_run_along_depth ? 1 : matrix->panel_bytes / DESCRIPTOR_UNIT;
    uint32_t stride = ROWS_PER_SWIZZLE * matrix->row_bytes / DESCRIPTOR_UNIT;
    /* In a cluster, the high bits of an address name the block. */
    TlyReg start =
        tly_emit_binary_with(emitter, TLY_LSHR, tly_emit_cast(emitter, TLY_BITCAST, matrix->address, TLY_REG(I32)), 4);
    start = tly_emit_binary_with(emitter, TLY_AND, start, 0x3fff);
    if (disguise) start = tly_emit_binary(emitter, TLY_ADD, start, disguised_zero(emitter, disguise));
    TlyReg halves[] = {tly_emit_binary_with(emitter, TLY_ADD, start, leading << 16 | matrix->offset / DESCRIPTOR_UNIT),
                       tly_emit_i32(emitter, swizzle << 30 | stride)};
    return tly_emit_cast(emitter, TLY_BITCAST, tly_emit_vector(emitter, halves, 2), TLY_REG(I64));
}

static const char *operand_name(TlyElem elem) {
    static const char *const names[] = {[TLY_I8] = "s8",   [TLY_F8E4NV] = "e4m3", [TLY_F8E5] = "e5m2",
                                        [TLY_F16] = "f16", [TLY_BF16] = "bf16",   [TLY_F32] = "tf32"};
    return names[elem];
}

static void multiply(const TlyThread *thread, const GroupProduct *product) {
    TlyEmitter *emitter = thread->emitter;
    TlyElem sum = product->instruction->sum;
    Assembly assembly = {emitter};
    tly_assembly_text(&assembly, "wgmma.mma_async.sync.aligned.m64n%uk%u.%s.%s.%s ", product->columns,
                      1U << product->instruction->log2_depth,
                      sum == TLY_F32   ? "f32"
                      : sum == TLY_F16 ? "f16"
                                       : "s32",
                      operand_name(product->elems[0]), operand_name(product->elems[1]));
    tly_assembly_results(&assembly, sum == TLY_F32 ? TLY_REG(F32) : TLY_REG(I32), product->sums.count);
    if (!product->from_zero) tly_assembly_tie(&assembly, product->sums);
    tly_assembly_text(&assembly, ", ");
    if (product->a.count)
        tly_assembly_operands(&assembly, product->a);
    else
        tly_assembly_operand(&assembly, describe(emitter, &product->shared[OPERAND_A], 0));
    tly_assembly_text(&assembly, ", ");
    tly_assembly_operand(&assembly, describe(emitter, &product->shared[OPERAND_B], product->rivals));
    tly_assembly_text(&assembly, ", %d%s", !product->from_zero, sum == TLY_I32 ? "" : ", 1, 1");
    for (unsigned role = product->a.count != 0; role <= OPERAND_B && tly_elem_size(product->elems[0]) == 2; role++)
        tly_assembly_text(&assembly, ", %d", !product->shared[role].rows_run_along_depth);
    tly_assembly_text(&assembly, ";");
    tly_assembly_emit(&assembly, TOUCHES_MEMORY, product->sums.at);
}

static void commit(const TlyThread *thread) { tly_assembly_line(thread, "wgmma.commit_group.sync.aligned;"); }

static void await(const TlyThread *thread, unsigned pending, Registers sums) {
    emit_with_tied(thread, "wgmma.wait_group.sync.aligned", pending, sums);
}

static void publish(const TlyThread *thread) { tly_assembly_line(thread, "fence.proxy.async.shared::cta;"); }

const GroupUnit tly_cuda_warpgroup = {2, 8, instructions, begin, multiply, commit, await, publish};
