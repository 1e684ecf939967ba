/* The hardware gives each lane a few rows of one column of the sums. So it is asked for the transposed product, with
 * the operands exchanged: a lane then holds neighbours in a row, which suits stores, reductions along rows, and a
 * further product. Which column a lane of B stands for is ours to choose, and makes those runs as long as can be.
 *
 * A lane holds neighbours along K. Where they fill only 8 bytes, two instructions can share a read of 16. */
#include "backends/hip/matrix/matrix.h"

#include <stdio.h>
#include <string.h>

#include "backends/hip/codegen/codegen.h"
#include "compiler/gpu/layout.h"

enum { CDNA = TLY_CDNA2 | TLY_CDNA3 | TLY_CDNA4, SINCE_CDNA3 = TLY_CDNA3 | TLY_CDNA4 };

#define ROWS_16 ROW, ROW + 1, ROW + 2, ROW + 3
#define RUN_1 \
    { 0 }
#define RUN_2 \
    { DEPTH }
#define RUN_4 \
    { DEPTH, DEPTH + 1 }
#define RUN_8 \
    { DEPTH, DEPTH + 1, DEPTH + 2 }
#define RUN_16 \
    { DEPTH, DEPTH + 1, DEPTH + 2, DEPTH + 3 }

/* For a run of `run` lanes along K, which is 2^k. */
#define OPERANDS(run, k)                                                                                            \
    static const Fragment a_32_##run = {{ROWS_16, ROW + 4, DEPTH + (k)}, RUN_##run},                                \
                          b_32_##run = {{COLUMN, COLUMN + 1, COLUMN + 3, COLUMN + 4, COLUMN + 2, DEPTH + (k)},      \
                                        RUN_##run},                                                                 \
                          a_16_##run = {{ROWS_16, DEPTH + (k), DEPTH + (k) + 1}, RUN_##run},                        \
                          b_16_##run = {{COLUMN, COLUMN + 1, COLUMN + 2, COLUMN + 3, DEPTH + (k), DEPTH + (k) + 1}, \
                                        RUN_##run};
OPERANDS(1, 0)
OPERANDS(2, 1)
OPERANDS(4, 2)
OPERANDS(8, 3)
OPERANDS(16, 4)
static const Fragment sums_32 = {{ROWS_16, ROW + 4, COLUMN + 3}, {COLUMN, COLUMN + 1, COLUMN + 4, COLUMN + 2}};
static const Fragment sums_16 = {{ROWS_16, COLUMN + 2, COLUMN + 3}, {COLUMN, COLUMN + 1}};
/* Sums of doubles count through the lanes first. */
static const Fragment b_doubles = {{COLUMN + 2, COLUMN + 3, COLUMN, COLUMN + 1, DEPTH, DEPTH + 1}};
/* The second half of a wave repeats the operands, and has the odd rows of the hardware's sums. */
static const Fragment a_wmma = {{ROWS_16}, RUN_16}, b_wmma = {{COLUMN + 3, COLUMN, COLUMN + 1, COLUMN + 2}, RUN_16};
static const Fragment sums_wmma = {{ROWS_16, COLUMN + 3}, {COLUMN, COLUMN + 1, COLUMN + 2}};

typedef struct {
    MatrixInstruction shape; /* its name is the intrinsic's */
    unsigned families;
    TlyRegType operand;     /* as one call takes it */
    bool truncates;         /* f32 to tf32 */
    const char *formats[2]; /* of A and B, if they are fp8 */
} Instruction;

#define LOG2_1 0
#define LOG2_2 1
#define LOG2_4 2
#define LOG2_8 3
#define LOG2_16 4
#define SHAPE_32(from, sum, run, name) \
    { TLY_##from, TLY_##sum, 5, 5, LOG2_##run + 1, {&a_32_##run, &b_32_##run, &sums_32}, "llvm.amdgcn.mfma." name }
#define SHAPE_16(from, sum, run, name) \
    { TLY_##from, TLY_##sum, 4, 4, LOG2_##run + 2, {&a_16_##run, &b_16_##run, &sums_16}, "llvm.amdgcn.mfma." name }
/* Both sizes, whose names are `large` and `small` with `suffix`. */
#define MFMA(from, sum, run, large, small, suffix, ...) \
    {SHAPE_32(from, sum, run, large suffix), __VA_ARGS__}, { SHAPE_16(from, sum, run, small suffix), __VA_ARGS__ }
/* The same, and before them, each twice over. */
#define PAIRED(from, sum, run, twice, ...) MFMA(from, sum, twice, __VA_ARGS__), MFMA(from, sum, run, __VA_ARGS__)
#define FP8(a, b)                                                                                      \
    PAIRED(F8E5, F32, 8, 16, "f32.32x32x16.", "f32.16x16x32.", b "." a, SINCE_CDNA3, {TLY_REG_I64, 1}, \
           .formats = {a, b})
#define WMMA(from, sum, name) \
    {TLY_##from, TLY_##sum, 4, 4, 4, {&a_wmma, &b_wmma, &sums_wmma}, "llvm.amdgcn.wmma." name}, TLY_RDNA3

/* The better of two that fit comes first. */
static const Instruction instructions[] = {
    MFMA(F16, F32, 8, "f32.32x32x16.", "f32.16x16x32.", "f16", TLY_CDNA4, {TLY_REG_F16, 8}),
    MFMA(BF16, F32, 8, "f32.32x32x16.", "f32.16x16x32.", "bf16", TLY_CDNA4, {TLY_REG_BF16, 8}),
    MFMA(I8, I32, 16, "i32.32x32x32.", "i32.16x16x64.", "i8", TLY_CDNA4, {TLY_REG_I32, 4}),
    PAIRED(F16, F32, 4, 8, "f32.32x32x8", "f32.16x16x16", "f16", CDNA, {TLY_REG_F16, 4}),
    PAIRED(BF16, F32, 4, 8, "f32.32x32x8", "f32.16x16x16", "bf16.1k", CDNA, {TLY_REG_I16, 4}),
    PAIRED(I8, I32, 8, 16, "i32.32x32x16.", "i32.16x16x32.", "i8", SINCE_CDNA3, {TLY_REG_I64, 1}),
    MFMA(I8, I32, 16, "i32.32x32x8", "i32.16x16x16", "i8", TLY_CDNA2, {TLY_REG_I32, 1}),
    PAIRED(I8, I32, 4, 8, "i32.32x32x8", "i32.16x16x16", "i8", TLY_CDNA2, {TLY_REG_I32, 1}),
    FP8("fp8", "fp8"),
    FP8("fp8", "bf8"),
    FP8("bf8", "fp8"),
    FP8("bf8", "bf8"),
    PAIRED(F32, F32, 2, 4, "f32.32x32x4.", "f32.16x16x8.", "xf32", TLY_CDNA3, {TLY_REG_F32, 2}, .truncates = true),
    /* These go through K in order, as the reference does. */
    MFMA(F32, F32, 1, "f32.32x32x2", "f32.16x16x4", "f32", CDNA, {TLY_REG_F32, 1}),
    {{TLY_F64, TLY_F64, 4, 4, 2, {&a_16_1, &b_doubles, &sums_16}, "llvm.amdgcn.mfma.f64.16x16x4f64"},
     CDNA,
     {TLY_REG_F64, 1}},
    {WMMA(F16, F32, "f32.16x16x16.f16.v8f32.v16f16"), {TLY_REG_F16, 16}},
    {WMMA(BF16, F32, "f32.16x16x16.bf16.v8f32.v16i16"), {TLY_REG_I16, 16}},
    {WMMA(I8, I32, "i32.16x16x16.iu8.v8i32.v4i32"), {TLY_REG_I32, 4}},
};

static bool takes_operands(const Instruction *instruction, const TlyGpuTarget *target, const TlyOp *dot) {
    TlyElem sum = dot->results[0]->type.elem;
    if (instruction->shape.sum != (sum == TLY_F16 || sum == TLY_BF16 ? TLY_F32 : sum)) return false;
    for (unsigned role = OPERAND_A; role <= OPERAND_B; role++) {
        TlyElem elem = dot->operands[role]->type.elem;
        const char *format = tly_hip_fp8_name(target, elem), *wanted = instruction->formats[role];
        if (wanted ? !format || strcmp(format, wanted) != 0
                   : instruction->shape.operand != (tly_elem_is_fp8(elem) ? TLY_F16 : elem))
            return false;
    }
    return instruction->truncates == (instruction->shape.operand == TLY_F32 && dot->attrs.precision == TLY_TF32);
}

/* The large size reads half as much for its work, but only if each wave has a whole one to do. Chained
 * products are split among the waves by rows alone. */
static unsigned preferred_log2_rows(const TlyGpuOptions *options, TlyType sums, bool is_chained) {
    if (options->matrix_rows) return options->matrix_rows >= 32 ? 5 : 4;
    bool fills = TLY_MIN(sums.log2_shape[sums.rank - 2], sums.log2_shape[sums.rank - 1]) >= 5;
    unsigned log2_count = is_chained ? tly_log2_lanes(sums) - sums.log2_shape[sums.rank - 1] + 5 : tly_log2_lanes(sums);
    return fills && log2_count >= 10 + log2_of(options->num_warps) ? 5 : 4;
}

static const MatrixInstruction *choose(const TlyGpuTarget *target, const TlyGpuOptions *options, const TlyOp *dot,
                                       bool is_chained) {
    TlyType a = dot->operands[OPERAND_A]->type;
    unsigned log2_rows = preferred_log2_rows(options, dot->results[0]->type, is_chained), best_score = 0;
    const MatrixInstruction *best = NULL;
    for (const Instruction *next = instructions; next < instructions + TLY_COUNT(instructions); next++) {
        const MatrixInstruction *shape = &next->shape;
        if (!(next->families & target->family) || shape->log2_depth > a.log2_shape[a.rank - 1] ||
            !takes_operands(next, target, dot))
            continue;
        /* Then the sums of one product are the next one's A as they lie. */
        bool chains = shape->fragments[OPERAND_A]->lanes[5] - DEPTH == shape->fragments[ACCUMULATOR]->lanes[5] - COLUMN;
        unsigned score = 1 + 4 * (shape->log2_rows == log2_rows) + 2 * !!next->formats[0] + (is_chained && chains);
        if (score <= best_score) continue;
        best = shape;
        best_score = score;
    }
    return best;
}

static void multiply(const TlyThread *thread, const MatrixInstruction *shape, Registers a, Registers b,
                     Registers sums) {
    const Instruction *instruction = (const Instruction *)shape;
    TlyEmitter *emitter = thread->emitter;
    if (tly_emit_error(emitter)->kind) return;
    TlyReg sum = tly_emit_vector(emitter, sums.at, sums.count), none = tly_emit_i32(emitter, 0);
    TlyReg is_signed = tly_emit_constant(emitter, TLY_REG(I1), true),
           clamps = tly_emit_constant(emitter, TLY_REG(I1), false);
    TlyRegType type = tly_reg_type(sum);
    unsigned count = tly_reg_bits(instruction->operand) / tly_reg_bits(tly_reg_type(a.at[0]));
    for (unsigned first = 0; first < a.count; first += count) {
        TlyReg x =
            tly_emit_cast(emitter, TLY_BITCAST, tly_emit_vector(emitter, b.at + first, count), instruction->operand);
        TlyReg y =
            tly_emit_cast(emitter, TLY_BITCAST, tly_emit_vector(emitter, a.at + first, count), instruction->operand);
        if (instruction->families != TLY_RDNA3)
            sum = tly_emit_call(emitter, shape->name, type, TLY_REGS(x, y, sum, none, none, none));
        else if (shape->operand == TLY_I8)
            sum = tly_emit_call(emitter, shape->name, type, TLY_REGS(is_signed, x, is_signed, y, sum, clamps));
        else
            sum = tly_emit_call(emitter, shape->name, type, TLY_REGS(x, y, sum));
    }
    for (unsigned i = 0; i < sums.count; i++) sums.at[i] = tly_emit_lane(emitter, sum, i);
}

const TlyMatrixUnit tly_hip_matrix_unit = {.multiply = multiply, .choose = choose};
