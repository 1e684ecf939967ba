/* Puts a barrier before each step that could race with an earlier one.
 *
 * The language orders a program's accesses to global memory only at a barrier, yet many kernels work because one
 * thread happens to make both. Layouts differ from compiler to compiler, so accesses through one parameter get a
 * barrier unless they give the same lanes to the same threads. */
#include <stdlib.h>

#include "compiler/gpu/steps.h"

enum { MAX_PENDING = 48, MAX_TOUCHES = 4 };

typedef struct {
    uint32_t begin, end; /* in shared memory, */
    Roots roots;         /* or in global memory */
    const Layout *layout;
    bool is_write, is_atomic;
} Touch;

/* What has been touched since the last barrier. */
typedef struct {
    Touch touches[MAX_PENDING];
    unsigned count;
    bool is_unknown;     /* too much to list */
    bool touches_global; /* through any pointer */
} Pending;

typedef struct {
    Roots written;
    bool is_second_pass;
    TlyError *error;
} Walk;

static bool conflicts(const Touch *a, const Touch *b) {
    if (!(a->is_write || b->is_write) || !a->layout != !b->layout) return false;
    if (!a->layout) return a->begin < b->end && b->begin < a->end;
    if (!(a->roots & b->roots) || (a->is_atomic && b->is_atomic)) return false;
    /* Of the threads that hold copies of a lane, the first writes, and all read. */
    return !tly_layout_equal(a->layout, b->layout) || (a->is_write != b->is_write && tly_layout_copy_bits(a->layout));
}

static void remember(Pending *pending, Touch touch) {
    for (unsigned i = 0; i < pending->count; i++) {
        const Touch *known = &pending->touches[i];
        if (known->begin == touch.begin && known->end == touch.end && known->roots == touch.roots &&
            known->is_write == touch.is_write && known->is_atomic == touch.is_atomic &&
            !known->layout == !touch.layout && (!touch.layout || tly_layout_equal(known->layout, touch.layout)))
            return;
    }
    if (pending->count == MAX_PENDING)
        pending->is_unknown = true;
    else
        pending->touches[pending->count++] = touch;
}

static void merge(Pending *pending, const Pending *other) {
    for (unsigned i = 0; i < other->count; i++) remember(pending, other->touches[i]);
    pending->is_unknown |= other->is_unknown;
    pending->touches_global |= other->touches_global;
}

static void clear(Pending *pending) {
    pending->count = 0;
    pending->is_unknown = pending->touches_global = false;
}

static Touch touch_of(const Buffer *buffer, bool is_write) {
    return (Touch){buffer->offset, buffer->offset + buffer->bytes * TLY_MAX(buffer->slots, 1), .is_write = is_write};
}

static bool is_atomic(const Step *step) {
    return is_step_of(step, TLY_OP_ATOMIC_RMW) || is_step_of(step, TLY_OP_ATOMIC_CAS);
}
static bool writes_global(const Step *step) { return is_atomic(step) || is_step_of(step, TLY_OP_STORE); }

static unsigned list_touches(const Walk *walk, const Step *step, Touch *touches) {
    unsigned count = 0;
    if (step->roots & walk->written)
        touches[count++] = (Touch){0, 0, step->roots, &step->in[0]->layout, writes_global(step), is_atomic(step)};
    /* A ring is ordered by its loop or its signals, until its place is used for something else. */
    for (uint32_t i = 0; i < step->in_count + step->out_count && step->kind != STEP_OP && count < MAX_TOUCHES; i++) {
        const Buffer *buffer = step->in[i] ? step->in[i]->buffer : NULL;
        if (buffer && (!buffer->slots || step->kind == STEP_AWAIT || step->kind == STEP_RELEASE))
            touches[count++] = touch_of(buffer, i >= step->in_count);
    }
    return count;
}

static void order_after(Pending *pending, Step *step, const Touch *touch) {
    step->follows_barrier |= pending->is_unknown;
    for (unsigned i = 0; i < pending->count; i++) step->follows_barrier |= conflicts(&pending->touches[i], touch);
}

static Roots roots_in(const Block *block, bool only_written) {
    Roots roots = 0;
    for (const Step *step = block ? block->first : NULL; step; step = step->next) {
        if (!only_written || writes_global(step)) roots |= step->roots;
        if (step->kind == STEP_OP)
            roots |= roots_in(step->regions[0], only_written) | roots_in(step->regions[1], only_written);
    }
    return roots;
}

/* A barrier that only a loop's first iteration would need goes before the loop. */
static void order_loop_after(const Walk *walk, Pending *pending, Step *loop, const Block *block) {
    for (const Step *step = block ? block->first : NULL; step && !loop->follows_barrier; step = step->next) {
        Touch touches[MAX_TOUCHES];
        for (unsigned i = list_touches(walk, step, touches); i-- > 0;) order_after(pending, loop, &touches[i]);
        for (unsigned i = 0; i < 2 && step->kind == STEP_OP; i++)
            order_loop_after(walk, pending, loop, step->regions[i]);
    }
}

/* What runs ahead is lowered both before its loop and within it, so its rare conversions get barriers on every side.
 * True if it has any. */
static bool fence_conversions(const Block *block) {
    bool converts = false;
    for (Step *step = block ? block->first : NULL; step; step = step->next) {
        converts |= step->follows_barrier = step->kind == STEP_SHARE || step->kind == STEP_READ;
        for (unsigned i = 0; i < 2; i++) converts |= fence_conversions(step->regions[i]);
    }
    return converts;
}

static void walk_block(Walk *walk, const Block *block, Pending *pending);

/* A loop is walked again with what its end leaves. Loops within it have had that done, and are walked once. */
static void walk_loop(Walk *walk, const Step *step, Pending *pending, Pending *entry) {
    bool was_second_pass = walk->is_second_pass;
    if (step->pipeline && fence_conversions(step->regions[1])) step->regions[1]->last->follows_barrier = true;
    for (unsigned pass = was_second_pass; pass < 2; pass++) {
        walk->is_second_pass = pass;
        if (step->pipeline) {
            clear(pending); /* each iteration begins with a barrier */
            walk_block(walk, step->regions[0], pending);
        } else {
            for (unsigned i = 0; i < 2 && step->regions[i]; i++) {
                walk_block(walk, step->regions[i], pending);
                merge(entry, pending);
            }
        }
        merge(entry, pending);
        *pending = *entry;
    }
    walk->is_second_pass = was_second_pass;
}

static void walk_regions(Walk *walk, const Step *step, Pending *pending) {
    Pending *entry = malloc(sizeof *entry);
    if (!entry) {
        tly_fail_memory(walk->error);
        return;
    }
    *entry = *pending;
    if (is_loop(step)) {
        walk_loop(walk, step, pending, entry);
    } else {
        walk_block(walk, step->regions[0], pending);
        walk_block(walk, step->regions[1], entry);
        merge(pending, entry);
    }
    free(entry);
}

static void walk_block(Walk *walk, const Block *block, Pending *pending) {
    for (Step *step = block->first; step; step = step->next) {
        Touch touches[MAX_TOUCHES];
        unsigned count = list_touches(walk, step, touches), rings = step->pipeline ? step->pipeline->ring_count : 0;
        /* These only mark where asynchronous reads end. */
        bool ends_reads = step->kind == STEP_AWAIT || step->kind == STEP_RELEASE || step->kind == STEP_DRAIN;
        for (unsigned i = 0; i < count && !ends_reads; i++) order_after(pending, step, &touches[i]);
        for (unsigned i = 0; i < rings; i++) {
            Touch ring = touch_of(step->pipeline->rings[i], true);
            order_after(pending, step, &ring);
        }
        /* Copies start before the loop's first barrier, and may read what this program wrote. */
        for (unsigned i = 0; rings && i < pending->count; i++)
            step->follows_barrier |=
                pending->touches[i].is_write && pending->touches[i].roots & roots_in(step->regions[1], false);
        for (unsigned i = 0; i < 2 && is_loop(step) && !rings && pending->count; i++)
            order_loop_after(walk, pending, step, step->regions[i]);
        /* One thread's release must cover the accesses of the whole program. */
        if (is_atomic(step) && !tly_log2_lanes(step->in[0]->type) && pending->touches_global)
            step->follows_barrier |=
                step->op->attrs.atomic.ordering == TLY_ACQ_REL || step->op->attrs.atomic.ordering == TLY_RELEASE;
        if (step->follows_barrier || is_step_of(step, TLY_OP_BARRIER)) clear(pending);
        for (unsigned i = 0; i < count; i++) remember(pending, touches[i]);
        bool is_first_thread_alone = writes_global(step) && !tly_log2_lanes(step->in[0]->type);
        pending->touches_global |= (writes_global(step) || is_step_of(step, TLY_OP_LOAD)) && !is_first_thread_alone;
        if (is_loop(step) || is_step_of(step, TLY_OP_IF)) walk_regions(walk, step, pending);
        for (unsigned i = 0; i < rings; i++) remember(pending, touch_of(step->pipeline->rings[i], false));
    }
}

/* The barrier for an access goes before the work on its lanes, which would wait for what was loaded. */
static void hoist_barriers(const Block *block) {
    for (Step *step = block ? block->first : NULL; step; step = step->next) {
        for (unsigned i = 0; i < 2; i++) hoist_barriers(step->regions[i]);
        if (!step->follows_barrier || !writes_global(step)) continue;
        Step *first = step;
        while (first->previous && only_computes(first->previous)) first = first->previous;
        step->follows_barrier = false;
        first->follows_barrier = true;
    }
}

void tly_place_barriers(TlyGpuKernel *kernel, TlyError *error) {
    walk_block(&(Walk){roots_in(kernel->body, true), .error = error}, kernel->body, &(Pending){0});
    hoist_barriers(kernel->body);
}
