/* PTX's special registers. */
#include "backends/sim/nvidia/statement.h"
#include "platform/platform.h"

/* `axis` is 0 to 2 for those that have one. */
#define REGISTERS(X)                                                             \
    X(tid, axis ? 0 : warp->index *WARP_SIZE + lane)                             \
    X(ntid, axis ? 1 : kernel->threads)                                          \
    X(ctaid, axis ? cluster->id[axis] : cluster->id[0] * kernel->cluster + rank) \
    X(nctaid, grid[axis] * (axis ? 1 : kernel->cluster))                         \
    X(clusterid, cluster->id[axis])                                              \
    X(nclusterid, grid[axis])                                                    \
    X(cluster_ctaid, axis ? 0 : rank)                                            \
    X(cluster_nctaid, axis ? 1 : kernel->cluster)                                \
    X(cluster_ctarank, rank)                                                     \
    X(cluster_nctarank, kernel->cluster)                                         \
    X(laneid, lane)                                                              \
    X(warpid, warp->index)                                                       \
    X(warpsize, WARP_SIZE)                                                       \
    X(lanemask_eq, 1U << lane)                                                   \
    X(lanemask_lt, (1U << lane) - 1)                                             \
    X(lanemask_le, (2U << lane) - 1)                                             \
    X(lanemask_gt, ~1U << lane)                                                  \
    X(lanemask_ge, ~0U << lane)                                                  \
    X(smid, 0)                                                                   \
    X(nsmid, 1)                                                                  \
    X(dynamic_smem_size, kernel->shared_bytes)                                   \
    X(clock, (uint32_t)now)                                                      \
    X(clock_hi, now >> 32)                                                       \
    X(clock64, now)                                                              \
    X(globaltimer, now)                                                          \
    X(globaltimer_lo, (uint32_t)now)                                             \
    X(globaltimer_hi, now >> 32)

enum {
#define X(name, value) REGISTER_##name,
    REGISTERS(X)
#undef X
};

/* The source is the axis. */
static SIM_HANDLES(read_register) {
    (void)mask;
    const SimCluster *cluster = warp->cluster;
    const TlySimKernel *kernel = cluster->kernel;
    const uint32_t *grid = cluster->worker->run->launch->grid, rank = warp->block->rank;
    uint64_t axis = sim_source(warp, instr, 0)[0], now = instr->immediate >= REGISTER_clock ? tly_nanoseconds() : 0;
    uint64_t *values = sim_result(warp, instr, 0);
    switch (instr->immediate) {
#define X(name, value)                                                          \
    case REGISTER_##name:                                                       \
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++) values[lane] = value; \
        break;
        REGISTERS(X)
#undef X
    default: break;
    }
    return SIM_DONE;
}

SimReg nvidia_special_register(SimBuilder *builder, PtxText name) {
#define X(name, value) "%" #name,
    static const char *const names[] = {REGISTERS(X)};
#undef X
    if (ptx_text_is(name, "WARP_SZ")) return sim_constant(builder, WARP_SIZE);
    if (ptx_text_is(name, "global_smem")) return sim_constant(builder, builder->shared_base);
    bool has_axis = name.length > 2 && name.begin[name.length - 2] == '.' && strchr("xyz", name.begin[name.length - 1]);
    PtxText stem = {name.begin, name.length - 2 * has_axis};
    for (size_t i = 0; i < TLY_COUNT(names); i++) {
        if (!ptx_text_is(stem, names[i]) || has_axis != (i < REGISTER_cluster_ctarank)) continue;
        SimReg value, axis = sim_constant(builder, has_axis ? name.begin[name.length - 1] - 'x' : 0);
        sim_handle(builder, read_register, &value, 1, &axis, 1)->immediate = i;
        return value;
    }
    return sim_refuse(
        builder, "inline assembly: '%.*s' is neither declared by .reg nor a special register that the simulator has",
        TLY_MIN(name.length, 60), name.begin);
}
