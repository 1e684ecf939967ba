/* A kernel on an NVIDIA GPU: loading its code, and queueing a launch. */
#include <string.h>

#include "backends/cuda/driver/driver.h"
#include "platform/platform.h"

enum { DEFAULT_SHARED_LIMIT = 48 << 10, PORTABLE_CLUSTER = 8 };

typedef struct {
    TlyDeviceKernel base;
    TlyCudaConfig config; /* all but the grid and the stream */
    TlyCudaAttribute attributes[4];
    uint32_t cluster;
    TlyCudaKeptMap *maps; /* one for each parameter that is a tensor map; NULL if none is */
    TlyLock maps_lock;
} Loaded;

static bool point_at_maps(Loaded *kernel, const TlyLaunch *launch, const void **params, TlyError *error) {
    TlyCudaKeptMap *kept = kernel->maps;
    for (uint32_t i = 0; i < kernel->base.param_count; i++) {
        const TlyGpuParam *param = &kernel->base.params[i];
        if (param->kind != TLY_PARAM_TENSOR_MAP) continue;
        if (!tly_cuda_update_map(tly_cuda(kernel->base.driver), &param->map, launch->args, kept, error)) return false;
        params[i] = &kept++->map;
    }
    return true;
}

static bool fail_launch(const Loaded *kernel, const TlyCudaConfig *config, CUresult result, TlyError *error) {
    const TlyCuda *cuda = tly_cuda(kernel->base.driver);
    int blocks, multiprocessors;
    CUdevice device;
    if (result != TLY_CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE || cuda->cuCtxGetDevice(&device) ||
        cuda->cuDeviceGetAttribute(&multiprocessors, TLY_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device) ||
        cuda->cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel->base.function, (int)config->block[0],
                                                          config->shared_bytes))
        return tly_cuda_check(cuda, result, "the launch failed", error);
    return tly_refuse_cooperation(config->grid, blocks * multiprocessors, error);
}

bool tly_cuda_queue(TlyDeviceKernel *base, const TlyLaunch *launch, const void **params, TlyError *error) {
    Loaded *kernel = (Loaded *)base;
    const uint32_t *grid = launch->grid;
    if ((uint64_t)grid[0] * kernel->cluster > INT32_MAX || grid[1] > TLY_CUDA_MAX_OUTER_EXTENT ||
        grid[2] > TLY_CUDA_MAX_OUTER_EXTENT)
        return tly_refuse_grid(
            grid, (uint32_t[]){INT32_MAX / kernel->cluster, TLY_CUDA_MAX_OUTER_EXTENT, TLY_CUDA_MAX_OUTER_EXTENT},
            error);
    TlyCudaConfig config = kernel->config;
    memcpy(config.grid, grid, sizeof config.grid);
    config.grid[0] *= kernel->cluster;
    config.stream = launch->stream;

    if (kernel->maps) tly_lock(&kernel->maps_lock);
    bool filled = !kernel->maps || point_at_maps(kernel, launch, params, error);
    CUresult result =
        filled ? tly_cuda(base->driver)->cuLaunchKernelEx(&config, base->function, (void **)params, NULL) : 0;
    if (kernel->maps) tly_unlock(&kernel->maps_lock);
    return filled && (!result || fail_launch(kernel, &config, result, error));
}

static void destroy(TlyKernel *base) {
    Loaded *kernel = (Loaded *)base;
    tly_free_aligned(kernel->maps);
    tly_device_free(base);
}

static bool load_module(const TlyCuda *cuda, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error) {
    char log[TLY_MESSAGE_SIZE] = "";
    CUjit_option options[] = {TLY_CU_JIT_ERROR_LOG_BUFFER, TLY_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              TLY_CU_JIT_GENERATE_LINE_INFO};
    void *values[] = {log, (void *)(sizeof log - 1), (void *)(uintptr_t)load->line_info};
    CUresult result = cuda->cuModuleLoadDataEx(&facts->module, load->image, TLY_COUNT(options), options, values);
    if (result && log[0]) return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "the driver refused the code: %s", log);
    return tly_cuda_check(cuda, result, "the driver cannot load the code", error) &&
           TLY_CU(cuda, error, cuModuleGetFunction, &facts->function, facts->module, load->program->name);
}

static bool configure_function(const TlyCuda *cuda, const TlyGpuProgram *program, TlyCodeFacts *facts,
                               TlyError *error) {
    CUfunction function = facts->function;
    if (program->shared_bytes > DEFAULT_SHARED_LIMIT &&
        (!TLY_CU(cuda, error, cuFuncSetCacheConfig, function, TLY_CU_FUNC_CACHE_PREFER_SHARED) ||
         !TLY_CU(cuda, error, cuFuncSetAttribute, function, TLY_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 (int)program->shared_bytes)))
        return false;
    if (program->cluster > PORTABLE_CLUSTER &&
        !TLY_CU(cuda, error, cuFuncSetAttribute, function, TLY_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1))
        return false;
    return TLY_CU(cuda, error, cuFuncGetAttribute, &facts->registers, TLY_CU_FUNC_ATTRIBUTE_NUM_REGS, function) &&
           TLY_CU(cuda, error, cuFuncGetAttribute, &facts->local_bytes, TLY_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                  function) &&
           TLY_CU(cuda, error, cuFuncGetAttribute, &facts->max_threads, TLY_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                  function);
}

static void configure_launches(Loaded *kernel, const TlyLoad *load) {
    const TlyGpuProgram *program = load->program;
    TlyCudaAttribute *next = kernel->attributes;
    if (load->cooperative) *next++ = (TlyCudaAttribute){TLY_CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {1}};
    if (load->overlaps_previous)
        *next++ = (TlyCudaAttribute){TLY_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    if (kernel->cluster > 1) {
        *next++ = (TlyCudaAttribute){TLY_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {kernel->cluster, 1, 1}};
        *next++ = (TlyCudaAttribute){TLY_CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                                     {TLY_CU_CLUSTER_SCHEDULING_POLICY_SPREAD}};
    }
    kernel->config = (TlyCudaConfig){
        .block = {program->threads, 1, 1},
        .shared_bytes = program->shared_bytes,
        .attributes = next == kernel->attributes ? NULL : kernel->attributes,
        .attribute_count = (unsigned)(next - kernel->attributes),
    };
}

static bool allocate_maps(Loaded *kernel, const TlyGpuProgram *program) {
    size_t map_bytes = 0;
    for (uint32_t i = 0; i < program->param_count; i++)
        if (program->params[i].kind == TLY_PARAM_TENSOR_MAP) map_bytes += sizeof(TlyCudaKeptMap);
    if (!map_bytes) return true;
    if (!(kernel->maps = tly_allocate_aligned(_Alignof(TlyCudaKeptMap), map_bytes))) return false;
    memset(kernel->maps, 0, map_bytes);
    return true;
}

TlyKernel *tly_cuda_load(TlyDriver *driver, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error) {
    static const TlyBackend backend = {tly_device_launch, destroy};
    const TlyCuda *cuda = tly_cuda(driver);
    if (!load_module(cuda, load, facts, error) || !configure_function(cuda, load->program, facts, error)) return NULL;
    Loaded *kernel = (Loaded *)tly_device_kernel(sizeof *kernel, &backend, driver, load, facts->function, error);
    if (!kernel) return NULL;
    kernel->cluster = TLY_MAX(load->program->cluster, 1);
    configure_launches(kernel, load);
    if (allocate_maps(kernel, load->program)) return &kernel->base.base;
    destroy(&kernel->base.base);
    tly_fail_memory(error);
    return NULL;
}
