#include "backends/sim/translate/builder.h"

#include <stdlib.h>

bool sim_refuse(SimBuilder *builder, const char *format, ...) {
    va_list args;
    va_start(args, format);
    tly_vfail(builder->error, TLY_ERROR_PROGRAM, builder->loc, format, args);
    va_end(args);
    return false;
}

static void *checked(SimBuilder *builder, void *memory) {
    if (!memory) tly_fail_memory(builder->error);
    return sim_failed(builder) ? NULL : memory;
}

void *sim_scratch(SimBuilder *builder, size_t count, size_t size) {
    return checked(builder, tly_arena_alloc(&builder->scratch, count, size));
}

void *sim_keep(SimBuilder *builder, const void *bytes, size_t size) {
    void *kept = checked(builder, tly_arena_alloc(&builder->kernel->arena, 1, size));
    return kept && bytes ? memcpy(kept, bytes, size) : kept;
}

void *sim_enter(SimBuilder *builder, TlyTable *table, const void *key, size_t length, size_t size) {
    return checked(builder, tly_table_enter(table, &builder->scratch, key, length, size));
}

SimReg *sim_new_list(SimBuilder *builder, size_t count) {
    SimReg *list = sim_scratch(builder, count, sizeof *list);
    return list ? list : builder->spare_regs;
}

/* Makes room for item number `count`. */
static bool reserve(SimBuilder *builder, void *array, size_t *room, size_t count, size_t size) {
    if (count >= SIM_MAX_INSTRS)
        tly_fail(builder->error, TLY_ERROR_LIMIT, builder->loc, "the simulator runs kernels of at most %d instructions",
                 SIM_MAX_INSTRS);
    if (sim_failed(builder) || count < *room) return !sim_failed(builder);
    void *grown = realloc(*(void **)array, (2 * *room + 256) * size);
    if (!grown) return tly_fail_memory(builder->error);
    *(void **)array = grown;
    *room = 2 * *room + 256;
    return true;
}

SimReg sim_new_reg(SimBuilder *builder) {
    if (!reserve(builder, (void *)&builder->regs, &builder->reg_room, builder->reg_count, sizeof *builder->regs))
        return SIM_ZERO;
    builder->regs[builder->reg_count] = (SimRegInfo){.origin = SIM_ANY_ORIGIN};
    return builder->reg_count++;
}

SimReg sim_constant(SimBuilder *builder, uint64_t value) {
    if (value <= SIM_TRUE && value < builder->reg_count) return (SimReg)value;
    SimReg *known = sim_enter(builder, &builder->constants, &value, sizeof value, sizeof *known);
    if (!known || *known) return known ? *known : SIM_ZERO;
    *known = sim_new_reg(builder);
    if (!sim_failed(builder))
        builder->regs[*known] = (SimRegInfo){true, true, .origin = SIM_ANY_ORIGIN, .value = value};
    return *known;
}

SimReg sim_junk(SimBuilder *builder, unsigned bits) {
    return sim_constant(builder, tly_low_bits(0xfffefffefffefffe, bits));
}

bool sim_is_constant(const SimBuilder *builder, SimReg reg, uint64_t *value) {
    if (sim_failed(builder)) return false;
    *value = builder->regs[reg].value;
    return builder->regs[reg].is_constant;
}

static SimInstr *append(SimBuilder *builder, SimCode code, unsigned result_count, unsigned source_count) {
    SimReg *regs = sim_keep(builder, NULL, TLY_MAX(result_count + source_count, 4) * sizeof *regs);
    if (!regs ||
        !reserve(builder, (void *)&builder->instrs, &builder->instr_room, builder->instr_count, sizeof(SimInstr)))
        return NULL;
    SimInstr *instr = &builder->instrs[builder->instr_count++];
    *instr = (SimInstr){regs,
                        code,
                        .result_count = result_count,
                        .source_count = source_count,
                        .origin = SIM_ANY_ORIGIN,
                        .guard = SIM_TRUE,
                        .loc = builder->loc};
    return instr;
}

static void append_plain(SimBuilder *builder, SimCode code, unsigned bits, const SimReg regs[4]) {
    SimInstr *instr = append(builder, code, 1, 3);
    if (!instr) return;
    instr->bits = bits;
    memcpy(instr->regs, regs, 4 * sizeof *regs);
}

SimReg sim_plain(SimBuilder *builder, SimCode code, unsigned bits, SimReg a, SimReg b, SimReg c) {
    uint64_t x, y;
    if (code == SIM_FIELD && b == SIM_ZERO && bits == 64) return a;
    if (code == SIM_FIELD && sim_is_constant(builder, a, &x) && sim_is_constant(builder, b, &y))
        return sim_constant(builder, bits ? tly_low_bits(x >> y, bits) : 0);
    SimReg result = sim_new_reg(builder);
    append_plain(builder, code, bits, (SimReg[]){result, a, b, c});
    return result;
}

SimReg sim_plain_with(SimBuilder *builder, SimCode code, unsigned bits, SimReg a, uint64_t b) {
    return sim_plain(builder, code, bits, a, sim_constant(builder, b), SIM_ZERO);
}

SimReg sim_not(SimBuilder *builder, SimReg predicate) { return sim_plain_with(builder, SIM_XOR, 1, predicate, 1); }

void sim_copy(SimBuilder *builder, SimReg to, SimReg from) {
    if (to != from) append_plain(builder, SIM_COPY, 64, (SimReg[]){to, from, SIM_ZERO, SIM_ZERO});
}

SimReg sim_pack(SimBuilder *builder, const SimReg *pieces, unsigned count, unsigned bits) {
    SimReg whole = pieces[0];
    for (unsigned i = 1; i < count; i++)
        whole = sim_plain(builder, SIM_PACK, 64, whole, pieces[i], sim_constant(builder, (uint64_t)i * bits));
    return whole;
}

void sim_unpack(SimBuilder *builder, SimReg whole, SimReg *pieces, unsigned count, unsigned bits) {
    for (unsigned i = 0; i < count; i++)
        pieces[i] = sim_plain_with(builder, SIM_FIELD, bits, whole, (uint64_t)i * bits);
}

/* The bit at which a register of a value starts, and how many it holds. */
static unsigned locate(SimShape shape, unsigned part, unsigned *width) {
    unsigned words = sim_words(shape), below = part % words * 64;
    *width = TLY_MIN(shape.bits - below, 64);
    return part / words * shape.bits + below;
}

void sim_repack(SimBuilder *builder, const SimReg *from, SimShape source, SimReg *to, SimShape target) {
    unsigned next = 0, width, source_width;
    for (unsigned part = 0; part < target.lanes * sim_words(target); part++) {
        unsigned start = locate(target, part, &width);
        to[part] = SIM_ZERO;
        for (unsigned at = start; at < start + width && next < source.lanes * sim_words(source);) {
            unsigned skipped = at - locate(source, next, &source_width);
            unsigned taken = TLY_MIN(source_width - skipped, start + width - at);
            SimReg piece =
                taken == source_width ? from[next] : sim_plain_with(builder, SIM_FIELD, taken, from[next], skipped);
            to[part] = at == start
                           ? piece
                           : sim_plain(builder, SIM_PACK, 64, to[part], piece, sim_constant(builder, at - start));
            next += skipped + taken == source_width;
            at += taken;
        }
    }
}

SimInstr *sim_handle(SimBuilder *builder, SimHandler run, SimReg *results, unsigned result_count, const SimReg *sources,
                     unsigned source_count) {
    SimInstr *instr = append(builder, SIM_HANDLER, result_count, source_count);
    for (unsigned i = 0; instr && i < source_count; i++) sim_sources(instr)[i] = sources[i];
    for (unsigned i = 0; i < result_count; i++) results[i] = instr ? (instr->regs[i] = sim_new_reg(builder)) : SIM_ZERO;
    if (!instr) return &builder->spare_instr;
    instr->run = run;
    instr->guard = builder->guard;
    return instr;
}

void sim_note_shared(SimBuilder *builder, unsigned bytes) {
    builder->kernel->log2_cell = TLY_MIN(builder->kernel->log2_cell, (unsigned)__builtin_ctz(bytes | SIM_MAX_ACCESS));
}

uint32_t sim_new_label(SimBuilder *builder) {
    if (!reserve(builder, (void *)&builder->labels, &builder->label_room, builder->label_count, sizeof(uint32_t)))
        return 0;
    return builder->label_count++;
}

void sim_place_label(SimBuilder *builder, uint32_t label) {
    if (!sim_failed(builder)) builder->labels[label] = builder->instr_count;
}

void sim_jump(SimBuilder *builder, SimReg condition, uint32_t label) {
    SimInstr *instr = append(builder, SIM_JUMP, 0, 0);
    if (!instr) return;
    instr->guard = condition;
    instr->target = label;
}

void sim_exit(SimBuilder *builder) { append(builder, SIM_EXIT, 0, 0); }
