/* The instructions of one warp: mma.sync, ldmatrix and stmatrix. */
#include "backends/cuda/matrix/matrix.h"
#include "backends/cuda/matrix/units.h"

const Fragment tly_cuda_a8 = {{DEPTH + 2, DEPTH + 3, ROW, ROW + 1, ROW + 2}, {DEPTH, DEPTH + 1, ROW + 3, DEPTH + 4}};
const Fragment tly_cuda_a16 = {{DEPTH + 1, DEPTH + 2, ROW, ROW + 1, ROW + 2}, {DEPTH, ROW + 3, DEPTH + 3}};
const Fragment tly_cuda_a32 = {{DEPTH, DEPTH + 1, ROW, ROW + 1, ROW + 2}, {ROW + 3, DEPTH + 2}};
const Fragment tly_cuda_b8 = {{DEPTH + 2, DEPTH + 3, COLUMN, COLUMN + 1, COLUMN + 2}, {DEPTH, DEPTH + 1, DEPTH + 4}};
const Fragment tly_cuda_b16 = {{DEPTH + 1, DEPTH + 2, COLUMN, COLUMN + 1, COLUMN + 2}, {DEPTH, DEPTH + 3}};
const Fragment tly_cuda_b32 = {{DEPTH, DEPTH + 1, COLUMN, COLUMN + 1, COLUMN + 2}, {DEPTH + 2}};
const Fragment tly_cuda_sums = {{COLUMN + 1, COLUMN + 2, ROW, ROW + 1, ROW + 2}, {COLUMN, ROW + 3}};

static const MatrixInstruction instructions[] = {
    {TLY_F16, TLY_F32, 4, 3, 4, FRAGMENTS(16), "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"},
    {TLY_F16, TLY_F16, 4, 3, 4, FRAGMENTS(16), "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16"},
    {TLY_BF16, TLY_F32, 4, 3, 4, FRAGMENTS(16), "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"},
    {TLY_F32, TLY_F32, 4, 3, 3, FRAGMENTS(32), "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"},
    {TLY_I8, TLY_I32, 4, 3, 5, FRAGMENTS(8), "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"},
    {0},
};

void tly_cuda_as_words(TlyEmitter *emitter, Registers registers) {
    for (unsigned i = 0; i < registers.count; i++)
        registers.at[i] = tly_emit_cast(emitter, TLY_BITCAST, registers.at[i], TLY_REG(I32));
}

static void multiply(const TlyThread *thread, const MatrixInstruction *instruction, Registers a, Registers b,
                     Registers sums) {
    Assembly assembly = {thread->emitter};
    tly_cuda_as_words(thread->emitter, a);
    tly_cuda_as_words(thread->emitter, b);
    tly_assembly_text(&assembly, "%s ", instruction->name);
    tly_assembly_results(&assembly, instruction->sum == TLY_F32 ? TLY_REG(F32) : TLY_REG(I32), sums.count);
    const Registers operands[] = {a, b, sums};
    for (unsigned i = 0; i < TLY_COUNT(operands); i++) {
        tly_assembly_text(&assembly, ", ");
        tly_assembly_operands(&assembly, operands[i]);
    }
    tly_assembly_text(&assembly, ";");
    tly_assembly_emit(&assembly, HAS_EFFECTS, sums.at);
}

static void load_matrices(const TlyThread *thread, TlyReg address, bool transposed, TlyReg *words, unsigned count) {
    Assembly assembly = {thread->emitter};
    tly_assembly_text(&assembly, "ldmatrix.sync.aligned.m8n8.x%u%s.shared.b16 ", count, transposed ? ".trans" : "");
    tly_assembly_results(&assembly, TLY_REG(I32), count);
    tly_assembly_text(&assembly, ", [");
    tly_assembly_operand(&assembly, address);
    tly_assembly_text(&assembly, "];");
    tly_assembly_emit(&assembly, TOUCHES_MEMORY, words);
}

static void store_matrices(const TlyThread *thread, TlyReg address, bool transposed, const TlyReg *words,
                           unsigned count) {
    Assembly assembly = {thread->emitter};
    tly_assembly_text(&assembly, "stmatrix.sync.aligned.m8n8.x%u%s.shared.b16 [", count, transposed ? ".trans" : "");
    tly_assembly_operand(&assembly, address);
    tly_assembly_text(&assembly, "], ");
    tly_assembly_operands(&assembly, (Registers){(TlyReg *)words, count});
    tly_assembly_text(&assembly, ";");
    tly_assembly_emit(&assembly, TOUCHES_MEMORY, NULL);
}

const TlyMatrixUnit *tly_cuda_matrix_unit(uint32_t capability) {
    static const TlyMatrixUnit ampere = {instructions, multiply, load_matrices, .copies = &tly_cuda_copies};
    static const TlyMatrixUnit hopper = {instructions,        multiply,         load_matrices,  store_matrices,
                                         &tly_cuda_warpgroup, &tly_cuda_copies, &tly_cuda_boxes};
    static const TlyMatrixUnit later = {instructions, multiply, load_matrices, store_matrices,
                                        .copies = &tly_cuda_copies};
    return capability < 90 ? &ampere : capability == 90 ? &hopper : &later;
}
