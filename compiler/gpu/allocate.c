/* Places buffers in shared memory. Two may overlap if their lives do not. */
#include <stdlib.h>

#include "compiler/gpu/steps.h"

typedef struct {
    uint32_t now;
    struct {
        uint32_t begin;
        const Step *step;
    } loops[TLY_MAX_NESTING + 2];
    unsigned depth;
    const Step **outlives; /* by buffer: the last loop that it must last to the end of */
} Clock;

static void touch(Clock *clock, Buffer *buffer) {
    if (!buffer->first_use) buffer->first_use = buffer->is_channel ? 1 : clock->now;
    buffer->last_use = clock->now;
    for (unsigned i = clock->depth; i-- > 0 && clock->loops[i].begin >= buffer->first_use;)
        clock->outlives[buffer->id] = clock->loops[i].step;
}

static void find_lives(Clock *clock, const Block *block) {
    for (Step *step = block->first; step; step = step->next) {
        clock->now++;
        for (uint32_t i = 0; i < step->in_count + step->out_count; i++)
            if (step->in[i] && step->in[i]->buffer) touch(clock, step->in[i]->buffer);
        if (is_loop(step)) {
            clock->loops[clock->depth].begin = clock->now;
            clock->loops[clock->depth++].step = step;
        }
        for (uint32_t i = 0; step->pipeline && i < step->pipeline->ring_count; i++)
            touch(clock, step->pipeline->rings[i]);
        for (unsigned i = 0; i < 2; i++)
            if (step->regions[i]) find_lives(clock, step->regions[i]);
        clock->depth -= is_loop(step);
        step->end = clock->now;
    }
}

static uint64_t size_of(const Buffer *buffer) { return (uint64_t)buffer->bytes * TLY_MAX(buffer->slots, 1); }

/* Of those that start together, the most aligned go first, which leaves no gaps. */
static int by_first_use(const void *a, const void *b) {
    const Buffer *left = *(Buffer *const *)a, *right = *(Buffer *const *)b;
    if (left->first_use != right->first_use) return left->first_use < right->first_use ? -1 : 1;
    if (left->alignment != right->alignment) return left->alignment > right->alignment ? -1 : 1;
    return left->id < right->id ? -1 : 1;
}

static uint64_t aligned(uint64_t offset, uint32_t alignment) {
    return (offset + alignment - 1) / alignment * alignment;
}

/* `live` is in order of offset. */
static uint64_t first_fit(Buffer **live, uint32_t *live_count, Buffer *buffer) {
    uint32_t kept = 0, at = 0;
    for (uint32_t i = 0; i < *live_count; i++)
        if (live[i]->last_use >= buffer->first_use) live[kept++] = live[i];
    uint64_t offset = 0;
    for (; at < kept && offset + size_of(buffer) > live[at]->offset; at++)
        offset = aligned(live[at]->offset + size_of(live[at]), buffer->alignment);
    for (uint32_t i = kept; i > at; i--) live[i] = live[i - 1];
    live[at] = buffer;
    *live_count = kept + 1;
    buffer->offset = (uint32_t)TLY_MIN(offset, INT32_MAX);
    return offset + size_of(buffer);
}

/* A small buffer with a place of its own needs no barrier between its writes and the last buffer's reads. */
static uint32_t place(Buffer **order, uint32_t count, uint32_t spare) {
    enum { SMALL_SHARE = 4 };
    Buffer **live = order + count;
    uint32_t live_count = 0, small_count = 0, left = spare;
    uint64_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        Buffer *buffer = order[i];
        if (size_of(buffer) <= TLY_MIN(spare / SMALL_SHARE, left)) {
            left -= size_of(buffer);
            order[small_count++] = buffer;
            continue;
        }
        uint64_t end = first_fit(live, &live_count, buffer);
        total = TLY_MAX(total, end);
    }
    for (uint32_t i = 0; i < small_count; i++) {
        total = aligned(total, order[i]->alignment);
        order[i]->offset = (uint32_t)TLY_MIN(total, INT32_MAX);
        total += size_of(order[i]);
    }
    return (uint32_t)TLY_MIN(total, INT32_MAX);
}

uint32_t tly_allocate_shared(TlyGpuKernel *kernel, uint32_t spare, TlyError *error) {
    if (!kernel->buffers) return 0;
    size_t most = kernel->buffers->id + 1;
    Clock clock = {.outlives = (const Step **)calloc(most, sizeof(Step *))};
    Buffer **order = (Buffer **)calloc(2 * most, sizeof(Buffer *));
    uint32_t count = 0, total = 0;
    if (clock.outlives && order) {
        for (Buffer *buffer = kernel->buffers; buffer; buffer = buffer->next) buffer->first_use = 0;
        find_lives(&clock, kernel->body);
        for (Buffer *buffer = kernel->buffers; buffer; buffer = buffer->next) {
            const Step *loop = clock.outlives[buffer->id];
            if (loop) buffer->last_use = TLY_MAX(buffer->last_use, loop->end);
            if (buffer->is_pinned) {
                buffer->first_use = 1;
                buffer->last_use = UINT32_MAX;
            }
            if (buffer->first_use) order[count++] = buffer;
        }
        qsort((void *)order, count, sizeof(Buffer *), by_first_use);
        total = place(order, count, spare);
    } else {
        tly_fail_memory(error);
    }
    free((void *)clock.outlives);
    free((void *)order);
    return total;
}
