/* Loads, stores, atomics, fences, and conversions of addresses. */
#include "backends/sim/nvidia/statement.h"

#define SPACES "global shared shared::cta shared::cluster local const param param::entry"
#define ACCESS SPACES " v2 v4 v8 volatile mmio nc ca cg cs lu cv wb wt"
#define UPDATE SPACES " v2 v4 v8 noftz " NVIDIA_COMBINATIONS

/* The width of one register in memory, or 0 after a refusal. */
static unsigned register_bits(const Statement *statement, const Argument *values) {
    const PtxType *type = statement->types[0];
    unsigned bits = type ? type->bits * type->parts : 0;
    if (statement->type_count != 1 || bits < 8) return nvidia_refuse(statement, "it does not take these types");
    if (values->count != 1U << (1 + nvidia_which(statement, "v2 v4 v8")) ||
        values->count * bits > 2 * 8 * SIM_MAX_ACCESS)
        return nvidia_refuse(statement, "it has the wrong number of values");
    return bits;
}

static void describe(const Statement *statement, SimInstr *instr, uint64_t offset, unsigned bits, unsigned count) {
    instr->space = nvidia_space(statement);
    instr->bits = bits;
    instr->immediate = offset;
    instr->flags = (instr->space <= SIM_SHARED ? SIM_TOUCHES_MEMORY : 0) | (instr->result_count ? SIM_READS_MEMORY : 0);
    if (nvidia_has(statement, "cas") || (nvidia_has(statement, "volatile") && instr->result_count))
        instr->flags |= SIM_MAY_OVERHANG;
    if (instr->space <= SIM_SHARED && !nvidia_has(statement, "global"))
        sim_note_shared(statement->builder, bits / 8 * count);
}

static void translate_load(Statement *statement) {
    const Argument *values = &statement->operands[0], *address = &statement->operands[1];
    unsigned bits = register_bits(statement, values),
             count = bits ? TLY_MIN(values->count, 8 * SIM_MAX_ACCESS / bits) : 0;
    for (unsigned first = 0; count && first < values->count; first += count)
        describe(statement,
                 sim_handle(statement->builder, sim_load, statement->results + first, count, address->regs, 1),
                 address->offset + first * bits / 8, bits, count);
    for (unsigned i = 0; count && i < values->count && statement->types[0]->kind == PTX_SIGNED; i++)
        statement->results[i] = sim_plain_with(statement->builder, SIM_EXTEND, bits, statement->results[i], UINT64_MAX);
}

static void translate_store(Statement *statement) {
    const Argument *address = &statement->operands[0], *values = &statement->operands[1];
    unsigned bits = register_bits(statement, values),
             count = bits ? TLY_MIN(values->count, 8 * SIM_MAX_ACCESS / bits) : 0;
    for (unsigned first = 0; count && first < values->count; first += count) {
        SimReg sources[1 + SIM_MAX_ACCESS] = {address->regs[0]};
        memcpy(sources + 1, values->regs + first, count * sizeof *sources);
        describe(statement, sim_handle(statement->builder, sim_store, NULL, 0, sources, 1 + count),
                 address->offset + first * bits / 8, bits, count);
    }
}

bool nvidia_read_update(const Statement *statement, SimUpdate *update) {
    static const SimCombination combinations[] = {SIM_SWAP,      SIM_SWAP_IF_EQUAL, SIM_SUM,   SIM_BIT_AND,
                                                  SIM_BIT_OR,    SIM_BIT_XOR,       SIM_LEAST, SIM_GREATEST,
                                                  SIM_INCREMENT, SIM_DECREMENT};
    int which = nvidia_which(statement, NVIDIA_COMBINATIONS);
    if (which < 0) return nvidia_refuse(statement, "it names no operation");
    *update = (SimUpdate){combinations[which], TLY_I8, .flushes = true};
    const PtxType *type = statement->types[0];
    if (!type) return true;
    update->is_signed = type->kind == PTX_SIGNED;
    while (update->elem < TLY_I64 && tly_elem_bits(update->elem) < type->bits) update->elem++;
    if (ptx_is_float(type)) update->elem = type->elem;
    return type->bits >= 16 || nvidia_refuse(statement, "it does not take these types");
}

/* Each element of a pair or a vector is updated on its own. */
static void translate_atomic(Statement *statement) {
    SimBuilder *builder = statement->builder;
    unsigned returns = statement->opcode->operands[0] == 'd';
    const Argument *address = &statement->operands[returns];
    SimUpdate update = {0};
    if (!nvidia_read_update(statement, &update)) return;
    unsigned compares = update.combination == SIM_SWAP_IF_EQUAL;
    const Argument *values = address + 1 + compares;
    unsigned bits = register_bits(statement, values);
    if (!bits) return;
    unsigned parts = statement->types[0]->parts, count = values->count * parts;
    if (bits * values->count > 8 * SIM_MAX_ACCESS || (returns && statement->operands[0].count != values->count)) {
        nvidia_refuse(statement, "it has the wrong number of values");
        return;
    }
    SimReg sources[2 + SIM_MAX_ACCESS] = {address->regs[0]}, old[SIM_MAX_ACCESS];
    for (unsigned i = 0; i < values->count; i++)
        sim_unpack(builder, values->regs[i], sources + 1 + i * parts, parts, bits / parts);
    sources[1 + count] = address[1].regs[0];
    SimInstr *instr = sim_handle(builder, sim_atomic, old, count, sources, 1 + count + compares);
    describe(statement, instr, address->offset, bits, values->count);
    instr->data = sim_keep(builder, &update, sizeof update);
    for (unsigned i = 0; returns && i < values->count; i++)
        statement->results[i] = sim_pack(builder, old + i * parts, parts, bits / parts);
}

static void convert_address(Statement *statement) {
    SimSpace space = nvidia_space(statement);
    SimReg address = nvidia_operand(statement, 1, SIM_ZERO);
    statement->results[0] = space == SIM_GENERIC ? address
                            : nvidia_has(statement, "to")
                                ? sim_plain_with(statement->builder, SIM_FIELD, 32, address, 0)
                                : sim_plain_with(statement->builder, SIM_OR, 64, address, sim_window(space));
}

static void map_to_block(Statement *statement) {
    SimBuilder *builder = statement->builder;
    SimReg offset =
        sim_plain_with(builder, SIM_AND, 64, nvidia_operand(statement, 1, SIM_ZERO), ~(0xffULL << SIM_RANK_SHIFT));
    SimReg rank = sim_plain_with(builder, SIM_UMIN, 32, nvidia_operand(statement, 2, SIM_ZERO), 254);
    statement->results[0] = sim_plain(builder, SIM_PACK, 64, offset, sim_plain_with(builder, SIM_ADD, 8, rank, 1),
                                      sim_constant(builder, SIM_RANK_SHIFT));
}

static SIM_HANDLES(fence_proxies) {
    (void)instr, (void)mask;
    sim_fence_proxies(warp);
    return SIM_DONE;
}

static void translate_proxy_fence(Statement *statement) {
    if (!nvidia_has(statement, "global")) nvidia_translate_simply(statement);
}

static void translate_trap(Statement *statement) {
    sim_handle(statement->builder, sim_trap, NULL, 0, NULL, 0)->data = "";
}

const Opcode nvidia_access_opcodes[] = {
    {"ld", "daR", ACCESS, 0, translate_load},
    {"ldu", "da", ACCESS, 0, translate_load},
    {"st", "avR", ACCESS, 0, translate_store},
    {"atom", "davV", UPDATE, 0, translate_atomic},
    {"red", "avR", UPDATE, 0, translate_atomic},
    {"cvta", "dr", "to " SPACES, 0, convert_address},
    {"mapa", "drr", "shared::cluster", 90, map_to_block},
    {"fence.proxy.async", "", "global shared::cta shared::cluster", 90, translate_proxy_fence, fence_proxies},
    {"fence", "AR", "*", 0, NULL, sim_fence},
    {"membar", "", "*", 0, NULL, sim_fence},
    {"trap", "", NULL, 0, translate_trap},
    /* These change only how fast a GPU runs. */
    {"prefetch", "a", "*"},
    {"prefetchu", "a", "*"},
    {"nanosleep", "r"},
    {"griddepcontrol", "", "wait launch_dependents"},

    {NULL},
};
