/* Inline PTX. Straight code gives each result a new register; code with branches keeps one for each name. */
#include "backends/sim/nvidia/statement.h"

typedef struct {
    SimBuilder *builder;
    const TlyPtx *ptx;
    SimReg *values;   /* by slot */
    uint32_t *labels; /* by position, from 1; NULL if nothing branches */
    SimReg guard;
} Assembler;

static void assign(Assembler *assembler, const uint16_t *slots, const SimReg *results, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        SimReg *value = &assembler->values[slots[i]], result = results[i];
        if (assembler->guard != SIM_TRUE)
            result = sim_plain(assembler->builder, SIM_SELECT, 64, assembler->guard, result, *value);
        if (assembler->labels)
            sim_copy(assembler->builder, *value, result);
        else
            *value = result;
    }
}

static void compute(Assembler *assembler, const PtxInstruction *instruction) {
    SimReg sources[PTX_MAX_SOURCES] = {0}, results[PTX_MAX_VECTOR];
    for (unsigned i = 0; i < instruction->source_count; i++) sources[i] = assembler->values[instruction->sources[i]];
    sim_compute(assembler->builder, instruction, sources, results);
    assign(assembler, instruction->results, results, instruction->result_count);
}

static void translate_as_written(Assembler *assembler, const PtxInstruction *instruction) {
    SimBuilder *builder = assembler->builder;
    SimReg results[PTX_MAX_FRAGMENT] = {0};
    Statement statement = {builder, .results = results};
    if (!nvidia_read_statement(&statement, instruction)) return;
    const PtxOperand *written = instruction->as_written.operands;
    for (unsigned i = 0; i < statement.operand_count; i++) {
        SimReg *regs = sim_new_list(builder, written[i].count);
        for (unsigned k = 0; k < written[i].count; k++) regs[k] = assembler->values[written[i].slots[k]];
        statement.operands[i] = (Argument){regs, written[i].count, written[i].offset, written[i].is_predicate};
    }
    (statement.opcode->translate ? statement.opcode->translate : nvidia_translate_simply)(&statement);
    if (statement.opcode->operands[0] == 'd') assign(assembler, written[0].slots, results, written[0].count);
}

static void place_label(Assembler *assembler, uint32_t position) {
    if (!assembler->labels || !assembler->labels[position]) return;
    sim_jump(assembler->builder, SIM_TRUE, assembler->labels[position] - 1);
    sim_place_label(assembler->builder, assembler->labels[position] - 1);
}

static void find_labels(Assembler *assembler) {
    uint32_t count = 0;
    for (const PtxInstruction *at = assembler->ptx->first; at; at = at->next) count++;
    for (const PtxInstruction *at = assembler->ptx->first; at; at = at->next) {
        if (!at->row || at->row->form != PTX_BRANCH) continue;
        if (!assembler->labels)
            assembler->labels = sim_scratch(assembler->builder, count + 1, sizeof *assembler->labels);
        if (assembler->labels) assembler->labels[at->target] = 1 + sim_new_label(assembler->builder);
    }
}

static void fill_slots(Assembler *assembler, const PackedCall *call) {
    SimBuilder *builder = assembler->builder;
    const TlyPtx *ptx = assembler->ptx;
    for (uint32_t i = 0; i < ptx->slot_count; i++) {
        PtxSlot slot = ptx->slots[i];
        assembler->values[i] = slot.origin == PTX_NAMED
                                   ? nvidia_special_register(builder, *(const PtxText *)(uintptr_t)slot.value)
                                   : sim_constant(builder, slot.value);
    }
    for (uint32_t i = 0; i < ptx->binding_count; i++)
        assembler->values[ptx->bindings[i].slot] =
            i < ptx->output_count ? sim_junk(builder, 64) : call->args[i - ptx->output_count];
}

/* Gives each name that may be written a register of its own. The others stay constants, if they are. */
static void pin_slots(Assembler *assembler) {
    bool *is_pinned = sim_scratch(assembler->builder, assembler->ptx->slot_count, sizeof *is_pinned);
    for (const PtxInstruction *at = assembler->ptx->first; at && is_pinned; at = at->next) {
        Statement statement = {assembler->builder};
        bool has_destination =
            !at->row && nvidia_read_statement(&statement, at) && statement.opcode->operands[0] == 'd';
        PtxOperand written = has_destination ? at->as_written.operands[0] : (PtxOperand){at->results, at->result_count};
        for (unsigned i = 0; i < written.count; i++) {
            SimReg *value = &assembler->values[written.slots[i]];
            if (!is_pinned[written.slots[i]]) *value = sim_plain_with(assembler->builder, SIM_COPY, 64, *value, 0);
            is_pinned[written.slots[i]] = true;
        }
    }
}

static const TlyPtx *parse(SimBuilder *builder, const PackedCall *call) {
    const char *key[] = {call->assembly, call->constraints};
    const TlyPtx **known =
        (const TlyPtx **)sim_enter(builder, &builder->assemblies, (void *)key, sizeof key, sizeof *known);
    if (known && !*known)
        *known = tly_ptx_parse_thread(call->assembly, call->constraints, builder->loc, &builder->kernel->arena,
                                      builder->error);
    if (!known || !*known) return NULL;
    if ((*known)->output_count == call->result_count && (*known)->binding_count == call->result_count + call->arg_count)
        return *known;
    sim_refuse(builder, "inline assembly: the constraints '%.200s' do not fit its operands", call->constraints);
    return NULL;
}

void nvidia_assemble(SimBuilder *builder, const PackedCall *call) {
    const TlyPtx *ptx = parse(builder, call);
    Assembler assembler = {builder, ptx, ptx ? sim_scratch(builder, ptx->slot_count, sizeof(SimReg)) : NULL};
    if (!assembler.values) return;
    find_labels(&assembler);
    fill_slots(&assembler, call);
    if (assembler.labels) pin_slots(&assembler);
    uint32_t position = 0;
    for (const PtxInstruction *at = ptx->first; at && !sim_failed(builder); at = at->next) {
        place_label(&assembler, position++);
        SimReg guard = at->is_guarded ? assembler.values[at->guard] : SIM_TRUE;
        builder->guard = assembler.guard = at->negates_guard ? sim_not(builder, guard) : guard;
        if (!at->row)
            translate_as_written(&assembler, at);
        else if (assembler.labels && at->row->form == PTX_BRANCH)
            sim_jump(builder, assembler.guard, assembler.labels[at->target] - 1);
        else
            compute(&assembler, at);
    }
    builder->guard = SIM_TRUE;
    place_label(&assembler, position);
    for (unsigned i = 0; i < call->result_count; i++) call->results[i] = assembler.values[ptx->bindings[i].slot];
}
