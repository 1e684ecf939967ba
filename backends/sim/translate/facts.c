/* What flows into each register: the parameter that a pointer comes from, results that may still be in flight, and
 * values read from memory. */
#include "backends/sim/translate/builder.h"

enum { NO_ORIGIN_YET = -2 };

static int16_t meet(int16_t a, int16_t b) {
    return a == NO_ORIGIN_YET ? b : b == NO_ORIGIN_YET || a == b ? a : SIM_ANY_ORIGIN;
}

static int16_t origin_of_result(const SimBuilder *builder, const SimInstr *instr) {
    const SimReg *sources = sim_sources(instr);
    if (instr->code == SIM_COPY || instr->code == SIM_INDEX) return builder->regs[sources[0]].origin;
    if (instr->code != SIM_SELECT) return SIM_ANY_ORIGIN;
    return meet(builder->regs[sources[1]].origin, builder->regs[sources[2]].origin);
}

/* `reads` has, for each register, one more than the position of the last read that it depends on. */
static bool propagate(SimBuilder *builder, uint32_t position, uint32_t *reads) {
    const SimInstr *instr = &builder->instrs[position];
    uint32_t read = instr->flags & SIM_READS_MEMORY ? position + 1 : 0;
    bool is_watched = instr->flags & SIM_ASYNCHRONOUS, changed = false;
    for (unsigned i = 0; i < instr->source_count; i++) {
        read = TLY_MAX(read, reads[sim_sources(instr)[i]]);
        is_watched |= sim_renames(instr) && builder->regs[sim_sources(instr)[i]].is_watched;
    }
    for (unsigned i = 0; i < instr->result_count; i++) {
        SimReg reg = instr->regs[i];
        SimRegInfo *info = &builder->regs[reg];
        int16_t origin = meet(info->origin, origin_of_result(builder, instr));
        changed |= read > reads[reg] || is_watched > info->is_watched || origin != info->origin;
        reads[reg] = TLY_MAX(reads[reg], read);
        info->is_watched |= is_watched;
        info->origin = origin;
    }
    return changed;
}

static void annotate(SimBuilder *builder, uint32_t position, const uint32_t *reads) {
    SimInstr *instr = &builder->instrs[position];
    for (unsigned i = 0; i < instr->result_count + instr->source_count; i++)
        if (builder->regs[instr->regs[i]].is_watched) instr->flags |= SIM_WATCHED;
    if (instr->flags & SIM_TOUCHES_MEMORY)
        instr->origin = TLY_MAX(builder->regs[sim_sources(instr)[0]].origin, SIM_ANY_ORIGIN);
    if (instr->code != SIM_JUMP) return;
    instr->target = builder->labels[instr->target];
    for (uint32_t inside = instr->target; inside <= position; inside++)
        if (builder->instrs[inside].code == SIM_JUMP && reads[builder->instrs[inside].guard] > instr->target)
            instr->flags |= SIM_MAY_SPIN;
}

void sim_find_facts(SimBuilder *builder) {
    uint32_t *reads = sim_scratch(builder, builder->reg_count, sizeof *reads);
    if (!reads) return;
    /* A lane that is pointed at a global variable is checked against that, and leaves the others their origin. */
    for (SimRegInfo *info = builder->regs; info < builder->regs + builder->reg_count; info++)
        if (!info->is_fixed ||
            (info->is_constant && info->value >> SIM_SPACE_SHIFT == sim_window(SIM_CONSTANT) >> SIM_SPACE_SHIFT))
            info->origin = NO_ORIGIN_YET;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t position = 0; position < builder->instr_count; position++)
            changed |= propagate(builder, position, reads);
    }
    for (uint32_t position = 0; position < builder->instr_count; position++) annotate(builder, position, reads);
}
