/* Spends shared memory on a spare slot in each ring, and on saving barriers, unless a multiprocessor would then hold
 * fewer blocks. Users' configs are tuned for `num_stages - 1` slots wherever the threads read a ring themselves. */
#include "compiler/gpu/plan/planner.h"

enum { RESERVED_SHARED = 1024 /* of each block */, RESIDENT_THREADS = 2048, LEAST_SLOTS = 2, SPARE_SHARED = 4096 };

/* The registers are a guess, and a low one. */
static uint32_t resident_blocks(const Planner *planner, uint32_t shared_bytes, uint32_t limit) {
    if (shared_bytes > limit || !has_copies(planner->target)) return shared_bytes <= limit;
    uint32_t registers = TLY_MIN(tly_dot_registers(planner->kernel->body, false) + OTHER_REGISTERS, MOST_REGISTERS);
    uint32_t threads = TLY_MIN(REGISTER_FILE / registers, RESIDENT_THREADS);
    uint32_t by_shared = (limit + RESERVED_SHARED) / (shared_bytes + RESERVED_SHARED);
    return TLY_MIN(TLY_MAX(threads >> planner->kernel->log2_threads, 1), by_shared);
}

/* The buffers of a conversion that runs ahead may lie where those of the body do. */
static bool converts(const Block *block) {
    for (const Step *step = block ? block->first : NULL; step; step = step->next)
        if (step->kind == STEP_SHARE || converts(step->regions[0]) || converts(step->regions[1])) return true;
    return false;
}

static bool may_lose_slot(const Step *loop) {
    const Pipeline *pipeline = loop->pipeline;
    bool is_read_by_threads = false;
    for (uint32_t i = 0; i < pipeline->ring_count; i++)
        is_read_by_threads |= !pipeline->rings[i]->is_read_asynchronously;
    return is_read_by_threads && pipeline->refill == REFILL_NEXT_TIME && pipeline->slots > LEAST_SLOTS &&
           !loop->is_carried && !converts(loop->regions[1]);
}

static void refill_once_read(Planner *planner, const Step *loop) {
    Pipeline *pipeline = loop->pipeline;
    Step *reader = loop->regions[0]->last->previous;
    for (bool reads = false; reader && !reads; reader = reads ? reader : reader->previous)
        for (uint32_t i = 0; i < pipeline->ring_count; i++) reads |= tly_reads_buffer(reader, pipeline->rings[i]);
    planner->op = loop->op;
    Step *refill = tly_new_step(planner, STEP_REFILL, 0, 0);
    if (!refill) return;
    refill->follows_barrier = true;
    tly_insert_step(loop->regions[0], reader, refill);
    pipeline->refill = REFILL_ONCE_READ;
    pipeline->slots--;
}

typedef enum { TRY, UNDO, KEEP } Verdict;

static void trim_loops(Planner *planner, const Block *block, Verdict verdict) {
    for (const Step *step = block ? block->first : NULL; step; step = step->next) {
        for (unsigned i = 0; i < 2 && step->kind == STEP_OP; i++) trim_loops(planner, step->regions[i], verdict);
        if (!step->pipeline || !may_lose_slot(step)) continue;
        for (uint32_t i = 0; i < step->pipeline->ring_count; i++)
            step->pipeline->rings[i]->slots = step->pipeline->slots - (verdict != UNDO);
        if (verdict == KEEP) refill_once_read(planner, step);
    }
}

/* Returns how many blocks fit afterwards. */
static uint32_t trim_rings(Planner *planner, uint32_t limit) {
    TlyGpuKernel *kernel = planner->kernel;
    uint32_t before = resident_blocks(planner, tly_allocate_shared(kernel, 0, planner->error), limit),
             slots[MAX_BOXES] = {0};
    trim_loops(planner, kernel->body, TRY);
    for (uint32_t i = 0; i < MAX_BOXES && kernel->channels[i]; i++) {
        Buffer *channel = kernel->channels[i];
        slots[i] = channel->slots;
        channel->slots -= channel->slots > LEAST_SLOTS && !channel->is_read_asynchronously;
    }
    uint32_t after = resident_blocks(planner, tly_allocate_shared(kernel, 0, planner->error), limit);
    trim_loops(planner, kernel->body, after > before ? KEEP : UNDO);
    for (uint32_t i = 0; i < MAX_BOXES && kernel->channels[i] && after <= before; i++)
        kernel->channels[i]->slots = slots[i];
    return TLY_MAX(before, after);
}

uint32_t tly_fit_shared(Planner *planner, uint32_t limit) {
    uint32_t blocks = planner->kernel->resident_blocks = trim_rings(planner, limit),
             bytes = tly_allocate_shared(planner->kernel, SPARE_SHARED, planner->error);
    return blocks && resident_blocks(planner, bytes, limit) >= blocks
               ? bytes
               : tly_allocate_shared(planner->kernel, 0, planner->error);
}

/* Measured on Hopper: with 50 signals in use a loop of small products runs at full speed, with 54 at two thirds of it,
 * and with 72 at a third. Loops without products did not suffer. */
uint32_t tly_pad_shared(const Planner *planner, uint32_t bytes, uint32_t limit) {
    enum { QUICK_SIGNALS = 50, LEAST_BLOCKS = 4 };
    const TlyGpuKernel *kernel = planner->kernel;
    uint32_t signals = 0, whole = planner->target->shared_limit;
    for (uint32_t i = 0; i < kernel->channel_count; i++)
        if (!kernel->channels[i]->leader && kernel->channels[i]->slots > 1) signals += 2 * kernel->channels[i]->slots;
    if (!signals || !tly_dot_registers(kernel->body, false)) return bytes;
    uint32_t blocks = TLY_MAX(QUICK_SIGNALS / signals, LEAST_BLOCKS),
             padded = (whole + RESERVED_SHARED) / (blocks + 1) - RESERVED_SHARED + 1;
    return resident_blocks(planner, bytes, whole) > blocks && padded <= limit ? padded : bytes;
}
