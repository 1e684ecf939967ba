/* A whole random kernel. Each uses only some of the productions, so that rare ones get to meet each other. */
#include "conformance/generate/fuzz/fuzz.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ENOUGH_LINES = 45 };

static const struct {
    Production *write;
    unsigned weight, percent; /* how often a kernel that has it uses it, and how many kernels have it */
} productions[] = {
    {tly_fuzz_arithmetic, 14, 100}, {tly_fuzz_choice, 8, 60},         {tly_fuzz_conversion, 8, 60},
    {tly_fuzz_region, 4, 20},       {tly_fuzz_rearrangement, 26, 70}, {tly_fuzz_reduction, 12, 60},
    {tly_fuzz_scan, 12, 35},        {tly_fuzz_gather, 10, 30},        {tly_fuzz_histogram, 8, 20},
    {tly_fuzz_sort, 5, 15},         {tly_fuzz_softmax, 5, 20},        {tly_fuzz_read, 10, 60},
    {tly_fuzz_write, 4, 40},        {tly_fuzz_atomic, 8, 25},         {tly_fuzz_collision, 6, 20},
    {tly_fuzz_round_trip, 6, 20},   {tly_fuzz_loop, 14, 55},          {tly_fuzz_branch, 10, 40},
    {tly_fuzz_early_return, 3, 10}, {tly_fuzz_dot, 14, 25},           {tly_fuzz_matmul, 22, 30},
    {tly_fuzz_attention, 16, 10},
};

static unsigned weight_of(const Draft *d, unsigned production) {
    return d->productions >> production & 1 ? productions[production].weight : 0;
}

void tly_fuzz_statements(Draft *d, unsigned count) {
    unsigned total = 0;
    for (unsigned i = 0; i < TLY_COUNT(productions); i++) total += weight_of(d, i);
    for (; count && d->line_count < ENOUGH_LINES; count--) {
        unsigned chosen = 0;
        for (unsigned ticket = below(d, total); ticket >= weight_of(d, chosen); chosen++)
            ticket -= weight_of(d, chosen);
        productions[chosen].write(d);
    }
}

static bool may_use_clusters(const Draft *d) {
    bool has_dot = false;
    for (unsigned i = 0; i < d->line_count; i++) has_dot |= strstr(d->lines[i].text, "tl.dot(") != NULL;
    return has_dot && strcmp(d->target.name, "sm_90") == 0;
}

void tly_fuzz_kernel(Draft *d, uint64_t seed, uint64_t index) {
    static const unsigned log2_warps[] = {0, 0, 0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 4};
    static const unsigned grids[][3] = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {2, 1, 1},
                                        {2, 1, 1}, {3, 1, 1}, {3, 1, 1}, {2, 2, 1}, {1, 2, 2}};
    uint64_t start = next_random(&seed) + index;
    tly_draft_restart(d, d->arena, next_random(&start));
    d->log2_warps = ONE_OF(log2_warps);
    d->stages = between(d, 1, 4);
    if (chance(d, 8)) d->options = ", enable_fp_fusion=False";
    const unsigned *grid = ONE_OF(grids);
    tly_draft_grid(d, grid[0], grid[1], grid[2]);
    d->is_tidy = chance(d, 35);
    d->productions = 0;
    for (unsigned i = 0; i < TLY_COUNT(productions); i++)
        d->productions |= (uint64_t)chance(d, productions[i].percent) << i;
    tly_fuzz_statements(d, between(d, 2, 10));
    tly_fuzz_store_unused(d);
    if (may_use_clusters(d) && chance(d, 30)) d->options = TEXT("%s, num_ctas=2", d->options);
}

bool tly_fuzz_case(const char *target, uint64_t seed, uint64_t index, TlyCase *item, TlyError *error) {
    TlyArena arena = {0};
    Draft *d = tly_draft_create(&arena, target, error);
    if (d) tly_fuzz_kernel(d, seed, index);
    (void)snprintf(item->name, sizeof item->name, "seed%" PRIu64 "-kernel%" PRIu64, seed, index);
    bool written = d && tly_draft_render(d, item, error);
    tly_arena_free(&arena);
    return written;
}
