/* Joining skips the subtrees that two clocks share, and remembers its results for those that they do not. */
#include "interp/checkers/clock.h"

#include <string.h>

#include "interp/checkers/map.h"

enum { LOG2_TIMES = 4, TIMES = 1 << LOG2_TIMES, LOG2_CHILDREN = 3, CHILDREN = 1 << LOG2_CHILDREN };

struct Clock {
    uint64_t references;
    uint64_t serial; /* unlike its address, never used again */
    union {
        uint32_t times[TIMES]; /* at height 0 */
        Clock *children[CHILDREN];
    };
};

struct Join {
    uint64_t older, newer; /* serials */
    Clock *result;
    unsigned height;
};

Clocks tly_clocks_for(uint32_t programs) {
    Clocks clocks = {.next_serial = 1};
    while ((uint64_t)TIMES << clocks.height * LOG2_CHILDREN < programs) clocks.height++;
    return clocks;
}

static unsigned branch(uint32_t program, unsigned height) {
    return program >> (LOG2_TIMES + (height - 1) * LOG2_CHILDREN) & (CHILDREN - 1);
}

uint32_t tly_clock_time(const Clocks *clocks, const Clock *clock, uint32_t program) {
    for (unsigned height = clocks->height; clock && height; height--) clock = clock->children[branch(program, height)];
    return clock ? clock->times[program % TIMES] : 0;
}

static Clock *hold(Clock *clock) {
    if (clock) clock->references++;
    return clock;
}

static void drop(Clocks *clocks, Clock *clock, unsigned height);

static void drop_children(Clocks *clocks, const Clock *clock, unsigned height) {
    for (unsigned i = 0; height && i < CHILDREN; i++) drop(clocks, clock->children[i], height - 1);
}

static void drop(Clocks *clocks, Clock *clock, unsigned height) {
    if (!clock || --clock->references) return;
    drop_children(clocks, clock, height);
    clock->children[0] = clocks->free;
    clocks->free = clock;
}

static void *allocate(Clocks *clocks, size_t count, size_t size) {
    void *memory = tly_arena_alloc(&clocks->arena, count, size);
    clocks->is_exhausted |= !memory;
    clocks->bytes += count * size;
    return memory;
}

/* A node with these contents, which gets their references. */
static Clock *make(Clocks *clocks, const Clock *contents) {
    Clock *clock = clocks->free;
    if (clock)
        clocks->free = clock->children[0];
    else if (!(clock = allocate(clocks, 1, sizeof *clock)))
        return NULL;
    *clock = *contents;
    clock->references = 1;
    clock->serial = clocks->next_serial++;
    return clock;
}

static Clock *advanced(Clocks *clocks, const Clock *clock, unsigned height, uint32_t program, uint32_t time) {
    Clock copy = clock ? *clock : (Clock){0};
    if (!height) copy.times[program % TIMES] = time;
    for (unsigned i = 0; height && i < CHILDREN; i++)
        copy.children[i] = i == branch(program, height) ? advanced(clocks, copy.children[i], height - 1, program, time)
                                                        : hold(copy.children[i]);
    return make(clocks, &copy);
}

/* NULL if memory ran out. */
static Join *join_entry(Clocks *clocks, const Clock *older, const Clock *newer) {
    size_t count = (size_t)1 << TLY_MIN(4 + clocks->height * LOG2_CHILDREN, 16);
    if (!clocks->joins && !(clocks->joins = allocate(clocks, count, sizeof(Join)))) return NULL;
    return &clocks->joins[mix_words(older->serial, newer->serial) & (count - 1)];
}

static Clock *joined(Clocks *clocks, Clock *older, Clock *newer, unsigned height) {
    if (!older || !newer || older == newer) return hold(older ? older : newer);
    if (older->serial > newer->serial) return joined(clocks, newer, older, height);
    Join *entry = height ? join_entry(clocks, older, newer) : NULL;
    if (entry && entry->older == older->serial && entry->newer == newer->serial) return hold(entry->result);

    Clock merged = {0};
    for (unsigned i = 0; !height && i < TIMES; i++) merged.times[i] = TLY_MAX(older->times[i], newer->times[i]);
    for (unsigned i = 0; height && i < CHILDREN; i++)
        merged.children[i] = joined(clocks, older->children[i], newer->children[i], height - 1);
    Clock *same = memcmp(merged.times, older->times, sizeof merged.times) == 0   ? older
                  : memcmp(merged.times, newer->times, sizeof merged.times) == 0 ? newer
                                                                                 : NULL;
    if (same) drop_children(clocks, &merged, height);
    Clock *result = same ? hold(same) : make(clocks, &merged);
    if (entry) {
        drop(clocks, entry->result, entry->height);
        *entry = (Join){older->serial, newer->serial, hold(result), height};
    }
    return result;
}

static void replace(Clocks *clocks, Clock **clock, Clock *held) {
    drop(clocks, *clock, clocks->height);
    *clock = held;
}

void tly_clock_advance(Clocks *clocks, Clock **clock, uint32_t program, uint32_t time) {
    replace(clocks, clock, advanced(clocks, *clock, clocks->height, program, time));
}

void tly_clock_join(Clocks *clocks, Clock **clock, Clock *other) {
    replace(clocks, clock, joined(clocks, *clock, other, clocks->height));
}

void tly_clock_assign(Clocks *clocks, Clock **clock, Clock *other) { replace(clocks, clock, hold(other)); }
