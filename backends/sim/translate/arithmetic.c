/* PTX's arithmetic. The common f32 and f64 forms become plain ops, and the interpreter's evaluator runs the rest. */
#include <stdio.h>

#include "backends/sim/machine/machine.h"
#include "backends/sim/translate/builder.h"

/* The evaluator makes every NaN canonical, which a GPU does not do in f64. LLVM turns an f64 min.NaN into a select. */
static void restore_double_nans(const PtxInstruction *instruction, PtxStrip *strip) {
    const PtxType *f64 = &tly_ptx_types[PTX_TYPE_f64];
    bool converts = instruction->row->form == PTX_CONVERT && instruction->source_type != f64;
    if (instruction->type != f64 || converts || !ptx_has(instruction, PTX_ROUNDING | M(NaN))) return;
    for (size_t i = 0; i < strip->count; i++) {
        double result = tly_from_bits(strip->out[0][i]);
        strip->out[0][i] = isnan(result) && ptx_has(instruction, M(NaN))
                               ? SIM_QUIET_NAN64
                               : sim_double_result(result, strip->in[0][i], strip->in[1][i], strip->in[2][i]);
    }
}

static SIM_HANDLES(evaluate) {
    (void)mask;
    const PtxInstruction *instruction = instr->data;
    PtxStrip strip;
    strip.count = warp->lanes;
    for (unsigned i = 0; i < PTX_MAX_SOURCES; i++)
        strip.in[i] = sim_reg(warp, i < instr->source_count ? sim_sources(instr)[i] : SIM_ZERO);
    instruction->row->run(instruction, &strip);
    restore_double_nans(instruction, &strip);
    for (unsigned i = 0; i < instr->result_count; i++)
        memcpy(sim_result(warp, instr, i), strip.out[i], warp->lanes * sizeof(uint64_t));
    return SIM_DONE;
}

static bool compute_plainly(SimBuilder *builder, const PtxInstruction *instruction, const SimReg *sources,
                            SimReg *result) {
    static const struct {
        const char *name;
        SimCode code;
    } ops[] = {{"add", SIM_ADD_F32}, {"sub", SIM_SUB_F32}, {"mul", SIM_MUL_F32},
               {"div", SIM_DIV_F32}, {"rcp", SIM_DIV_F32}, {"fma", SIM_FMA_F32},
               {"min", SIM_MIN_F32}, {"max", SIM_MAX_F32}, {"sqrt", SIM_SQRT_F32}};
    const PtxRow *row = instruction->row;
    bool is_double = instruction->type == &tly_ptx_types[PTX_TYPE_f64];
    bool flushes = ptx_has(instruction, M(ftz));
    if (is_double ? flushes : instruction->type != &tly_ptx_types[PTX_TYPE_f32]) return false;
    if (instruction->modifiers & ~(M(rn) | M(ftz) | M(approx) | M(full)) || instruction->source_count != row->sources)
        return false;
    for (size_t i = 0; i < TLY_COUNT(ops); i++) {
        if (strcmp(ops[i].name, row->name) != 0) continue;
        SimReg in[3] = {0};
        unsigned inverts = strcmp(row->name, "rcp") == 0;
        if (inverts) in[0] = sim_constant(builder, is_double ? tly_to_bits(1) : tly_to_bitsf(1));
        for (unsigned k = 0; k < row->sources; k++)
            in[inverts + k] = flushes ? sim_plain_with(builder, SIM_FLUSH_F32, 32, sources[k], 0) : sources[k];
        *result = sim_plain(builder, ops[i].code + is_double, 64, in[0], in[1], in[2]);
        if (flushes) *result = sim_plain_with(builder, SIM_FLUSH_F32, 32, *result, 0);
        return true;
    }
    return false;
}

void sim_compute(SimBuilder *builder, const PtxInstruction *instruction, const SimReg *sources, SimReg *results) {
    if (instruction->row->form == PTX_MOVE && instruction->result_count * instruction->source_count == 1)
        results[0] = sim_plain_with(builder, SIM_FIELD, instruction->type->bits, sources[0], 0);
    else if (!compute_plainly(builder, instruction, sources, results))
        sim_handle(builder, evaluate, results, instruction->result_count, sources, instruction->source_count)->data =
            instruction;
}

SimReg sim_compute_named(SimBuilder *builder, const SimReg *sources, unsigned count, const char *format, ...) {
    char name[64];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    PtxText mnemonic = {name, (int)strlen(name)};
    PtxInstruction **known =
        (PtxInstruction **)sim_enter(builder, &builder->mnemonics, name, mnemonic.length, sizeof *known);
    if (known && !*known && (*known = sim_keep(builder, &(PtxInstruction){.result_count = 1}, sizeof **known)))
        tly_ptx_decode(mnemonic, *known, builder->loc, builder->error);
    if (!known || !*known || sim_failed(builder)) return SIM_ZERO;
    if ((*known)->source_count != count) return sim_refuse(builder, "'%s' does not take %u operands", name, count);
    SimReg result;
    sim_compute(builder, *known, sources, &result);
    return result;
}

/* LLVM's classes, from the lowest bit: two kinds of NaN, then from negative infinity up to positive. */
static SIM_HANDLES(test_class) {
    TlyElem elem = (TlyElem)instr->immediate;
    unsigned mantissa = elem == TLY_F64 ? 52 : tly_float_formats[elem].mantissa_bits, top = tly_elem_bits(elem) - 1;
    uint64_t infinity = tly_low_bits(UINT64_MAX << mantissa, top);
    SIM_EACH(lane, mask) {
        uint64_t bits = sim_source(warp, instr, 0)[lane], size = tly_low_bits(bits, top);
        unsigned rank = size == infinity ? 3 : size >> mantissa ? 2 : size != 0;
        unsigned class = size > infinity ? size >> (mantissa - 1) & 1 : bits >> top ? 5 - rank : 6 + rank;
        sim_result(warp, instr, 0)[lane] = sim_source(warp, instr, 1)[lane] >> class & 1;
    }
    return SIM_DONE;
}

SimReg sim_classify(SimBuilder *builder, TlyElem elem, SimReg value, SimReg classes) {
    SimReg result;
    sim_handle(builder, test_class, &result, 1, SIM_REGS(value, classes))->immediate = elem;
    return result;
}

typedef struct {
    SimRealFunction function;
    SimRealResult kind;
    TlyElem elem;
} Application;

static SIM_HANDLES(apply) {
    const Application *what = instr->data;
    double least = what->kind == SIM_FLUSHED && what->elem == TLY_F32 ? 0x1p-126 : 0;
    SIM_EACH(lane, mask) {
        double x = tly_float_decode(what->elem, sim_source(warp, instr, 0)[lane]);
        double y = what->function(fabs(x) < least ? copysign(0, x) : x, (int32_t)sim_source(warp, instr, 1)[lane]);
        sim_result(warp, instr, 0)[lane] =
            what->kind == SIM_INTEGER
                ? (uint32_t)(int32_t)y
                : tly_float_encode(what->elem, fabs(y) < least ? copysign(0, y) : y, TLY_ROUND_NEAREST_EVEN);
    }
    return SIM_DONE;
}

SimReg sim_apply(SimBuilder *builder, SimRealFunction function, SimRealResult kind, TlyElem elem, SimReg x, SimReg n) {
    const Application *kept = sim_keep(builder, &(Application){function, kind, elem}, sizeof *kept);
    SimReg result;
    sim_handle(builder, apply, &result, 1, SIM_REGS(x, n))->data = kept;
    return result;
}

double sim_mantissa(double x, int32_t n) { return frexp(x, &n); }

double sim_exponent(double x, int32_t n) {
    frexp(x, &n);
    return isfinite(x) ? n : 0;
}
