/* PTX's arithmetic. The common f32 and f64 forms become plain ops, and the interpreter's evaluator runs the rest. */
#include <stdio.h>

#include "backends/sim/machine/machine.h"
#include "backends/sim/translate/builder.h"

static SIM_HANDLES(evaluate) {
    (void)mask;
    const PtxInstruction *instruction = instr->data;
    PtxStrip strip;
    strip.count = warp->lanes;
    for (unsigned i = 0; i < PTX_MAX_SOURCES; i++)
        strip.in[i] = sim_reg(warp, i < instr->source_count ? sim_sources(instr)[i] : SIM_ZERO);
    instruction->row->run(instruction, &strip);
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
