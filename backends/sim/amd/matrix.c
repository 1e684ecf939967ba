/* MFMA and WMMA, for square results of one block. The lane maps are those of AMD's matrix instruction calculator.
 *
 * Lane l has row l % size of A, or that column of B. In MFMA the lanes of a row share K out in consecutive runs; in
 * WMMA each has all of it. Lane l has column l % size of the result, and the lanes of a column take turns at runs of
 * its rows. */
#include <stdlib.h>

#include "backends/sim/amd/intrinsic.h"
#include "compiler/ir/matrix_unit.h"

enum { MAX_SIZE = 32, MAX_ELEMENTS = 1024, MAX_EACH = 16 };

/* The sources are the accumulators, then an element of A in each, then those of B. */
typedef struct {
    TlyMatrixArithmetic unit;
    TlyElem a, b, acc;
    unsigned size, depth, each, run;
    bool saturates;
} Product;

static bool gather(SimWarp *warp, const SimInstr *instr, unsigned first, uint64_t *matrix, size_t line_step,
                   size_t k_step) {
    const Product *product = instr->data;
    for (unsigned element = 0; element < product->each; element++) {
        const uint64_t *values = sim_source(warp, instr, first + element);
        for (unsigned lane = 0, k = element; lane < warp->lanes; k += product->each) {
            for (unsigned line = 0; line < product->size; line++, lane++) {
                if (k < product->depth)
                    matrix[line * line_step + k * k_step] = values[lane];
                else if (values[lane] != values[line])
                    return sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, "invalid WMMA",
                                    "its operands differ from those of lane %u", line);
            }
        }
    }
    return true;
}

static void move_accumulators(const SimWarp *warp, const SimInstr *instr, uint64_t *acc, bool to_registers) {
    const Product *product = instr->data;
    size_t size = product->size, turns = warp->lanes / size;
    for (size_t element = 0; element < instr->result_count; element++) {
        uint64_t *values = sim_reg(warp, instr->regs[(to_registers ? 0 : instr->result_count) + element]);
        for (size_t turn = 0; turn < turns; turn++, values += size) {
            uint64_t *row =
                acc + ((element / product->run * turns + turn) * product->run + element % product->run) * size;
            memcpy(to_registers ? values : row, to_registers ? row : values, size * sizeof *row);
        }
    }
}

static SIM_HANDLES(multiply) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    const Product *product = instr->data;
    uint64_t a[MAX_ELEMENTS], b[MAX_ELEMENTS], acc[MAX_SIZE * MAX_SIZE] = {0};
    if (!gather(warp, instr, instr->result_count, a, product->depth, 1) ||
        !gather(warp, instr, instr->result_count + product->each, b, 1, product->size))
        return SIM_FAILED;
    move_accumulators(warp, instr, acc, false);
    size_t saturated = product->saturates ? (size_t)product->size * product->size : 0;
    for (size_t i = 0; i < saturated; i++) acc[i] = (uint64_t)tly_sign_extend(acc[i], 32);
    tly_matrix_unit_multiply(&(TlyMatrixProduct){product->unit, product->a, product->b,
                                                 saturated ? TLY_I64 : product->acc, product->size, product->size,
                                                 product->depth, a, b, acc});
    for (size_t i = 0; i < saturated; i++) acc[i] = (uint32_t)TLY_MAX(TLY_MIN((int64_t)acc[i], INT32_MAX), INT32_MIN);
    move_accumulators(warp, instr, acc, true);
    return SIM_DONE;
}

static void emit(const AmdCall *call, const Product *product, const SimValue operands[2], const SimReg *acc,
                 SimReg *results) {
    SimReg sources[3 * MAX_EACH];
    size_t count = (size_t)product->size * product->size / call->lanes;
    SimShape elements = {product->each, operands[0].shape.lanes * operands[0].shape.bits / product->each};
    memcpy(sources, acc, count * sizeof *sources);
    for (size_t i = 0; i < 2; i++)
        sim_repack(call->builder, operands[i].regs, operands[i].shape, sources + count + i * product->each, elements);
    const Product *kept = sim_keep(call->builder, product, sizeof *product);
    sim_handle(call->builder, multiply, results, count, sources, count + 2 * product->each)->data = kept;
}

/* The instructions of one block, by how their names go on from the shape, and the bytes of K that a result of 16 x 16
 * takes. One of 32 x 32 takes half. */
static const struct {
    const char *ending;
    TlyElem elem;
    unsigned bytes, targets;
} mfma_forms[] = {
    {"f32", TLY_F32, 16, CDNA},
    {"f64", TLY_F64, 32, CDNA},
    {".xf32", TLY_F32, 32, CDNA3},
    {"f16", TLY_F16, 32, CDNA},
    {".f16", TLY_F16, 64, CDNA4},
    {"bf16.1k", TLY_BF16, 32, CDNA},
    {".bf16", TLY_BF16, 64, CDNA4},
    {"i8", TLY_I8, 16, CDNA2},
    {".i8", TLY_I8, 32, CDNA3 | CDNA4},
    {".i8", TLY_I8, 64, CDNA4},
    {".fp8.", TLY_F8E4NV, 32, CDNA3 | CDNA4},
    {".bf8.", TLY_F8E5, 32, CDNA3 | CDNA4},
};

/* (A, B, accumulators, and three ways to broadcast, which must be 0). The name goes on like "f32.32x32x8f16". */
static bool translate_mfma(const AmdCall *call) {
    char *ending = strchr(call->rest, '.');
    unsigned long extents[3] = {0};
    for (size_t i = 0; ending && i < 3; i++) extents[i] = strtoul(ending + 1, &ending, 10);
    if (!ending || call->arg_count != 6 || (extents[0] != 16 && extents[0] != 32) || extents[1] != extents[0])
        return false;
    if (amd_immediate(call, 3) || amd_immediate(call, 4) || amd_immediate(call, 5)) return false;
    for (size_t i = 0; i < TLY_COUNT(mfma_forms); i++) {
        TlyElem elem = mfma_forms[i].elem;
        if (strncmp(ending, mfma_forms[i].ending, strlen(mfma_forms[i].ending)) != 0 ||
            extents[2] * tly_elem_size(elem) * extents[0] != 16UL * mfma_forms[i].bytes)
            continue;
        if (!(mfma_forms[i].targets & call->target))
            return sim_refuse(call->builder, "this target does not have llvm.amdgcn.mfma.%.100s", call->rest);
        Product product = {strcmp(ending, "f32") == 0 ? TLY_UNIT_FMA
                           : call->target == CDNA2    ? TLY_UNIT_CDNA2
                                                      : TLY_UNIT_CDNA3,
                           elem,
                           elem,
                           elem == TLY_I8 ? TLY_I32 : call->results[0].shape.elem,
                           extents[0],
                           extents[2],
                           extents[0] * extents[2] / call->lanes,
                           elem == TLY_F64 ? 1 : 4};
        if (tly_elem_is_fp8(elem)) {
            product.a = amd_fp8(call->target, elem == TLY_F8E5);
            product.b = amd_fp8(call->target, strcmp(ending + strlen(mfma_forms[i].ending), "bf8") == 0);
        }
        emit(call, &product, call->args, call->args[2].regs, call->results[0].regs);
        return true;
    }
    return false;
}

enum { WMMA_SIZE = 16, WMMA_ACCUMULATORS = 8 };

static bool has_bits(SimValue value, unsigned bits) { return value.shape.lanes * value.shape.bits == bits; }

/* (A, B, accumulators, and for 16-bit ones which half of each word they are). How the sums round is not published,
 * so here they are a chain of f32 FMAs. */
static bool translate_wmma(const AmdCall *call) {
    SimBuilder *builder = call->builder;
    TlyElem elem = (TlyElem)call->row->immediate;
    SimValue acc = call->args[2], result = call->results[0];
    if (!has_bits(call->args[0], 16 * WMMA_SIZE) || !has_bits(acc, 32 * WMMA_ACCUMULATORS) || acc.shape.bits > 32)
        return false;
    Product product = {TLY_UNIT_FMA, elem, elem, TLY_F32, WMMA_SIZE, WMMA_SIZE, WMMA_SIZE, 1};
    if (call->arg_count == 3) {
        if (acc.shape.bits == 32) emit(call, &product, call->args, acc.regs, result.regs);
        return acc.shape.bits == 32;
    }
    SimReg wide[WMMA_ACCUMULATORS];
    size_t half = amd_immediate(call, 3) & 1;
    if (acc.shape.bits != 16) return false;
    for (size_t i = 0; i < WMMA_ACCUMULATORS; i++)
        wide[i] = sim_compute_named(builder, &acc.regs[2 * i + half], 1, "cvt.f32.%s", sim_float_name(elem));
    emit(call, &product, call->args, wide, wide);
    for (size_t i = 0; i < WMMA_ACCUMULATORS; i++) {
        result.regs[2 * i + half] = sim_compute_named(builder, &wide[i], 1, "cvt.rn.%s.f32", sim_float_name(elem));
        result.regs[2 * i + !half] =
            strncmp(call->rest, "tied", 4) == 0 ? acc.regs[2 * i + !half] : sim_junk(builder, 16);
    }
    return true;
}

/* (whether A is signed, A, whether B is, B, accumulators, whether they saturate) */
static bool translate_integer_wmma(const AmdCall *call) {
    if (!has_bits(call->args[1], 8 * WMMA_SIZE) || call->args[4].shape.lanes != WMMA_ACCUMULATORS ||
        call->args[4].shape.bits != 32)
        return false;
    Product product = {TLY_UNIT_FMA,
                       amd_immediate(call, 0) ? TLY_I8 : TLY_I16,
                       amd_immediate(call, 2) ? TLY_I8 : TLY_I16,
                       TLY_I32,
                       WMMA_SIZE,
                       WMMA_SIZE,
                       WMMA_SIZE,
                       1,
                       amd_immediate(call, 5)};
    emit(call, &product, (SimValue[]){call->args[1], call->args[3]}, call->args[4].regs, call->results[0].regs);
    return true;
}

const AmdIntrinsic amd_matrix_intrinsics[] = {
    {"mfma.", CDNA, translate_mfma},
    {"wmma.f32.16x16x16.f16.", RDNA3, translate_wmma, TLY_F16},
    {"wmma.f16.16x16x16.f16.", RDNA3, translate_wmma, TLY_F16},
    {"wmma.f32.16x16x16.bf16.", RDNA3, translate_wmma, TLY_BF16},
    {"wmma.bf16.16x16x16.bf16.", RDNA3, translate_wmma, TLY_BF16},
    {"wmma.i32.16x16x16.iu8.", RDNA3, translate_integer_wmma},
    {NULL},
};
