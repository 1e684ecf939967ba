/* A linear scan. Sharing registers keeps a warp's state within the host's caches. */
#include "backends/sim/translate/builder.h"

typedef struct {
    uint32_t start, end; /* positions, from 1; 0 if it is never used */
    SimReg number;       /* among those of its kind */
    SimReg next;         /* in the list of those that end together, and then in a free list; 0 ends each */
} Life;

static void use(Life *life, uint32_t position) {
    if (!life->start) life->start = position;
    life->end = position;
}

static void find_lives(SimBuilder *builder, Life *lives) {
    uint32_t *loops = sim_scratch(builder, builder->instr_count, sizeof *loops), loop_count = 0;
    for (uint32_t position = 0; loops && position < builder->instr_count; position++) {
        const SimInstr *instr = &builder->instrs[position];
        for (unsigned i = 0; i < instr->result_count + instr->source_count; i++)
            use(&lives[instr->regs[i]], position + 1);
        use(&lives[instr->guard], position + 1);
        if (instr->code == SIM_JUMP && instr->target <= position) loops[loop_count++] = position;
    }
    /* What is alive on entering a loop lives until the jump back. */
    for (Life *life = lives; life < lives + builder->reg_count; life++) {
        for (uint32_t i = 0; i < loop_count; i++) {
            uint32_t head = builder->instrs[loops[i]].target + 1;
            if (life->start < head && head <= life->end) life->end = TLY_MAX(life->end, loops[i] + 1);
        }
    }
}

/* Gives how many ordinary and how many watched registers it took. */
static void scan(SimBuilder *builder, Life *lives, uint32_t counts[2]) {
    SimReg *endings = sim_scratch(builder, builder->instr_count + 1, sizeof *endings), free[2] = {0};
    for (uint32_t position = 1; endings && position <= builder->instr_count; position++) {
        const SimInstr *instr = &builder->instrs[position - 1];
        for (unsigned i = 0; i < instr->result_count; i++) {
            Life *life = &lives[instr->regs[i]];
            bool kind = builder->regs[instr->regs[i]].is_watched;
            if (life->start != position) continue;
            life->number = free[kind] ? lives[free[kind]].number : counts[kind]++;
            free[kind] = lives[free[kind]].next;
            life->next = endings[life->end];
            endings[life->end] = instr->regs[i];
        }
        for (SimReg reg = endings[position], next; reg; reg = next) {
            next = lives[reg].next;
            lives[reg].next = free[builder->regs[reg].is_watched];
            free[builder->regs[reg].is_watched] = reg;
        }
    }
}

void sim_assign_registers(SimBuilder *builder) {
    TlySimKernel *kernel = builder->kernel;
    Life *lives = sim_scratch(builder, builder->reg_count, sizeof *lives);
    if (!lives) return;
    uint32_t counts[2] = {1, 0};
    find_lives(builder, lives);
    scan(builder, lives, counts);
    for (SimReg reg = 0; reg < builder->reg_count; reg++) {
        const SimRegInfo *info = &builder->regs[reg];
        if (info->is_fixed && (lives[reg].start || reg <= SIM_TRUE || !info->is_constant))
            lives[reg].number = kernel->fixed_count++;
    }
    kernel->first_watched = kernel->fixed_count + counts[0];
    kernel->reg_count = kernel->first_watched + counts[1];
    kernel->fixed = sim_keep(builder, NULL, kernel->fixed_count * sizeof *kernel->fixed);
    if (!kernel->fixed) return;
    for (SimReg reg = 0; reg < builder->reg_count; reg++) {
        const SimRegInfo *info = &builder->regs[reg];
        if (!info->is_fixed)
            lives[reg].number += info->is_watched ? kernel->first_watched : kernel->fixed_count;
        else if (lives[reg].number)
            kernel->fixed[lives[reg].number] = info->value;
    }
    for (uint32_t i = 0; i < kernel->param_count; i++) kernel->param_regs[i] = lives[kernel->param_regs[i]].number;
    for (uint32_t position = builder->instr_count, end = position; position-- > 0;) {
        SimInstr *instr = &builder->instrs[position];
        for (unsigned i = 0; i < instr->result_count + instr->source_count; i++)
            instr->regs[i] = lives[instr->regs[i]].number;
        instr->guard = lives[instr->guard].number;
        kernel->most_results = TLY_MAX(kernel->most_results, instr->result_count);
        if (sim_is_plain(instr) && !instr->flags)
            instr->target = end;
        else
            end = position;
    }
    kernel->instrs = builder->instrs;
    kernel->instr_count = builder->instr_count;
    builder->instrs = NULL;
}
