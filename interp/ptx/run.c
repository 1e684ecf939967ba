/* Runs parsed assembly over a tile, a strip of threads at a time. */
#include <stdatomic.h>

#include "interp/ptx/program.h"
#include "platform/platform.h"

typedef struct {
    const TlyPtx *ptx;
    const TlyPtxMachine *machine;
    size_t lanes, first_thread, width;
    PtxStrip strip;
    uint32_t resume[PTX_STRIP];   /* a thread that has branched sits out until this position */
    uint64_t active[PTX_STRIP];   /* all ones or zero */
    uint64_t file[PTX_MAX_SLOTS]; /* `width` threads of each slot: the more slots, the shorter the strip */
} Run;

static uint64_t *slot_of(Run *run, unsigned slot) { return &run->file[slot * run->width]; }

static uint64_t uniform_value(const Run *run, PtxSlot slot) {
    switch (slot.origin) {
    case PTX_PROGRAM_ID: return run->machine->program_id[slot.value];
    case PTX_GRID: return run->machine->grid[slot.value];
    case PTX_WORKER: return run->machine->thread;
    case PTX_CLOCK_SHIFTED: return tly_nanoseconds() >> slot.value;
    default: return slot.value;
    }
}

static void reset_slots(Run *run) {
    size_t count = run->strip.count;
    for (uint32_t index = 0; index < run->ptx->slot_count; index++) {
        PtxSlot slot = run->ptx->slots[index];
        uint64_t *values = slot_of(run, index), value = uniform_value(run, slot);
        if (slot.origin == PTX_THREAD_MODULO || slot.origin == PTX_WARP)
            for (size_t i = 0; i < count; i++)
                values[i] = (run->first_thread + i) / (slot.origin == PTX_WARP ? PTX_WARP_SIZE : 1) % value;
        else
            for (size_t i = 0; i < count; i++) values[i] = value;
    }
    memset(run->resume, 0, sizeof run->resume);
}

/* Moves one element of each thread between a tile and a slot. A last group may run past the tile's end. */
#define TRANSFER(Element)                                                                                  \
    if (to_tile)                                                                                           \
        for (size_t i = 0; i < count; i++) ((Element *)tile)[lane + i * pack] = values[i] >> shift & mask; \
    else                                                                                                   \
        for (size_t i = 0; i < count; i++) values[i] |= (uint64_t)((Element *)tile)[lane + i * pack] << shift;

static void transfer(Run *run, const PtxBinding *binding, void *tile, bool to_tile) {
    uint64_t *values = slot_of(run, binding->slot);
    unsigned bits = tly_elem_bits(binding->elem);
    uint64_t mask = tly_low_bits(~0ULL, bits);
    size_t pack = run->ptx->pack, lane = run->first_thread * pack + binding->first;
    for (unsigned shift = 0; shift < binding->count * bits && lane < run->lanes; shift += bits, lane++) {
        size_t count = TLY_MIN(run->strip.count, (run->lanes - lane + pack - 1) / pack);
        switch (bits) {
        case 64: TRANSFER(uint64_t) break;
        case 32: TRANSFER(uint32_t) break;
        case 16: TRANSFER(uint16_t) break;
        default: TRANSFER(uint8_t)
        }
    }
}

/* Like the GPUs, the hosts that Tilery runs on are little-endian. */
static bool access_memory(Run *run, const PtxInstruction *instruction) {
    PtxStrip *strip = &run->strip;
    bool is_write = instruction->row->form == PTX_STORE;
    size_t size = instruction->type->bits / 8;
    size_t length = is_write ? instruction->source_count - 1 : instruction->result_count;
    for (size_t i = 0; i < strip->count; i++) {
        char bytes[PTX_MAX_VECTOR * sizeof(uint64_t)] = {0};
        for (size_t k = 0; is_write && k < length; k++) memcpy(bytes + k * size, &strip->in[k + 1][i], size);
        if (run->active[i] && !run->machine->access(run->machine->context, strip->in[0][i] + instruction->offset, bytes,
                                                    length * size, is_write, (run->first_thread + i) * run->ptx->pack))
            return false;
        for (size_t k = 0; !is_write && k < length; k++) {
            uint64_t value = 0;
            memcpy(&value, bytes + k * size, size);
            strip->out[k][i] = ptx_extend(instruction->type, value);
        }
    }
    return true;
}

static void find_active(Run *run, const PtxInstruction *instruction, uint32_t position) {
    const uint64_t *guard = slot_of(run, instruction->guard);
    uint64_t negated = instruction->negates_guard, unguarded = !instruction->is_guarded;
    for (size_t i = 0, count = run->strip.count; i < count; i++)
        run->active[i] = 0 - (((guard[i] ^ negated) | unguarded) & (run->resume[i] <= position));
}

static bool run_strip(Run *run) {
    PtxStrip *strip = &run->strip;
    size_t count = strip->count;
    uint32_t position = 0, rejoin = 0;
    for (const PtxInstruction *instruction = run->ptx->first; instruction;
         instruction = instruction->next, position++) {
        const PtxRow *row = instruction->row;
        bool all_active = !instruction->is_guarded && position >= rejoin;
        if (!all_active || !row->run) find_active(run, instruction, position);
        for (size_t k = 0; k < PTX_MAX_SOURCES; k++) strip->in[k] = slot_of(run, instruction->sources[k]);
        if (row->run) {
            row->run(instruction, strip);
        } else if (row->form == PTX_BRANCH) {
            for (size_t i = 0; i < count; i++)
                if (run->active[i]) run->resume[i] = instruction->target;
            rejoin = TLY_MAX(rejoin, instruction->target);
        } else {
            atomic_thread_fence(memory_order_seq_cst);
            if (row->form != PTX_FENCE && !access_memory(run, instruction)) return false;
        }
        for (unsigned k = 0; k < instruction->result_count; k++) {
            uint64_t *values = slot_of(run, instruction->results[k]);
            if (all_active)
                memcpy(values, strip->out[k], count * sizeof *values);
            else
                for (size_t i = 0; i < count; i++) values[i] ^= (values[i] ^ strip->out[k][i]) & run->active[i];
        }
    }
    return true;
}

bool tly_ptx_run(const TlyPtx *ptx, void *const *results, const void *const *operands, size_t lanes,
                 const TlyPtxMachine *machine) {
    Run run;
    run.ptx = ptx;
    run.machine = machine;
    run.lanes = lanes;
    run.width = TLY_MIN(PTX_STRIP, PTX_MAX_SLOTS / ptx->slot_count);
    size_t threads = (lanes + ptx->pack - 1) / ptx->pack;
    for (run.first_thread = 0; run.first_thread < threads; run.first_thread += run.width) {
        run.strip.count = TLY_MIN(run.width, threads - run.first_thread);
        reset_slots(&run);
        for (uint32_t i = ptx->output_count; i < ptx->binding_count; i++)
            transfer(&run, &ptx->bindings[i], (void *)operands[ptx->bindings[i].value], false);
        if (!run_strip(&run)) return false;
        for (uint32_t i = 0; i < ptx->output_count; i++)
            transfer(&run, &ptx->bindings[i], results[ptx->bindings[i].value], true);
    }
    return true;
}
