/* A kernel on an NVIDIA GPU: loading its code, and queueing a launch. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/driver/driver.h"
#include "compiler/passes/prepare.h"
#include "runtime/backend.h"

enum { DEFAULT_SHARED_LIMIT = 48 << 10, PORTABLE_CLUSTER = 8, MAX_OUTER_EXTENT = 65535, INLINE_PARAMS = 64 };

typedef struct {
    TlyKernel base;
    TlyCuda *cuda;
    int device;
    CUfunction function;
    TlyCudaConfig config; /* all but the grid and the stream */
    TlyCudaAttribute attributes[4];
    uint32_t cluster, param_count;
    TlyGpuParam *params;
    TlyCudaKeptMap *maps; /* one for each parameter that is a tensor map; NULL if none is */
    pthread_mutex_t maps_lock;
} Loaded;

static bool point_at_params(Loaded *kernel, const TlyLaunch *launch, const void **pointers, TlyError *error) {
    static const uint64_t small_numbers[] = {0, 1, 2, 3};
    TlyCudaKeptMap *kept = kernel->maps;
    for (uint32_t i = 0; i < kernel->param_count; i++) {
        const TlyGpuParam *param = &kernel->params[i];
        const TlyArg *arg = param->kind <= TLY_PARAM_DESCRIPTOR_FLAGS ? &launch->args[param->argument] : NULL;
        switch (param->kind) {
        case TLY_PARAM_ARGUMENT: pointers[i] = &arg->bits; break;
        case TLY_PARAM_DESCRIPTOR_FLAGS:
            pointers[i] = &small_numbers[(arg->pad_with_nan ? TLY_DESCRIPTOR_PADS_WITH_NAN : 0) |
                                         (arg->round_to_tf32 ? TLY_DESCRIPTOR_ROUNDS_TO_TF32 : 0)];
            break;
        case TLY_PARAM_TENSOR_MAP:
            if (!tly_cuda_update_map(kernel->cuda, &param->map, launch->args, kept, error)) return false;
            pointers[i] = &kept++->map;
            break;
        case TLY_PARAM_GLOBAL_SCRATCH: pointers[i] = &launch->scratch; break;
        case TLY_PARAM_PROFILE_SCRATCH: pointers[i] = &small_numbers[0]; break;
        }
    }
    return true;
}

static bool fail_launch(const Loaded *kernel, const TlyCudaConfig *config, CUresult result, TlyError *error) {
    const TlyCuda *cuda = kernel->cuda;
    int blocks, multiprocessors;
    CUdevice device;
    if (result != TLY_CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE || cuda->cuCtxGetDevice(&device) ||
        cuda->cuDeviceGetAttribute(&multiprocessors, TLY_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device) ||
        cuda->cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel->function, (int)config->block[0],
                                                          config->shared_bytes))
        return tly_cuda_fail(cuda, result, "the launch failed", error);
    return tly_fail(error, TLY_ERROR_PROGRAM, NULL,
                    "too many blocks in cooperative launch: the grid has %llu, and the GPU holds %d at once",
                    1ULL * config->grid[0] * config->grid[1] * config->grid[2], blocks * multiprocessors);
}

static CUresult call_driver(const Loaded *kernel, const TlyCudaConfig *config, void **params) {
    if (config->attribute_count) return kernel->cuda->cuLaunchKernelEx(config, kernel->function, params, NULL);
    return kernel->cuda->cuLaunchKernel(kernel->function, config->grid[0], config->grid[1], config->grid[2],
                                        config->block[0], 1, 1, config->shared_bytes, config->stream, params, NULL);
}

static bool queue(Loaded *kernel, const TlyLaunch *launch, TlyError *error) {
    const void *inline_pointers[INLINE_PARAMS];
    const void **pointers =
        kernel->param_count <= INLINE_PARAMS ? inline_pointers : malloc(kernel->param_count * sizeof *pointers);
    if (!pointers) return tly_fail_memory(error);
    TlyCudaConfig config = kernel->config;
    memcpy(config.grid, launch->grid, sizeof config.grid);
    config.grid[0] *= kernel->cluster;
    config.stream = launch->stream;

    if (kernel->maps) pthread_mutex_lock(&kernel->maps_lock);
    bool filled = point_at_params(kernel, launch, pointers, error);
    CUresult result = filled ? call_driver(kernel, &config, (void **)pointers) : 0;
    if (kernel->maps) pthread_mutex_unlock(&kernel->maps_lock);

    if (pointers != inline_pointers) free((void *)pointers);
    return filled && (!result || fail_launch(kernel, &config, result, error));
}

static bool order_streams(const TlyCuda *cuda, CUstream first, CUstream then, TlyError *error) {
    CUevent event;
    if (!TLY_CU(cuda, error, cuEventCreate, &event, TLY_CU_EVENT_DISABLE_TIMING)) return false;
    bool ordered =
        TLY_CU(cuda, error, cuEventRecord, event, first) && TLY_CU(cuda, error, cuStreamWaitEvent, then, event, 0);
    cuda->cuEventDestroy_v2(event);
    return ordered;
}

/* Orders the launch's stream after, or before, the other streams that its arrays belong to. */
static bool join_streams(const Loaded *kernel, const TlyLaunch *launch, bool before_launch, TlyError *error) {
    void *joined = launch->stream;
    for (const TlyArg *arg = launch->args; arg < launch->args + launch->arg_count; arg++) {
        if (!arg->has_stream || arg->stream == launch->stream || arg->stream == joined || arg->device != kernel->device)
            continue;
        joined = arg->stream;
        if (!order_streams(kernel->cuda, before_launch ? joined : launch->stream,
                           before_launch ? launch->stream : joined, error))
            return false;
    }
    return true;
}

static bool run(TlyKernel *base, const TlyLaunch *launch, TlyError *error) {
    Loaded *kernel = (Loaded *)base;
    const uint32_t *grid = launch->grid;
    if (!grid[0] || !grid[1] || !grid[2]) return true;
    if ((uint64_t)grid[0] * kernel->cluster > INT32_MAX || grid[1] > MAX_OUTER_EXTENT || grid[2] > MAX_OUTER_EXTENT)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the grid is (%u, %u, %u), and the limits are (%u, %d, %d)",
                        grid[0], grid[1], grid[2], INT32_MAX / kernel->cluster, MAX_OUTER_EXTENT, MAX_OUTER_EXTENT);
    bool pushed;
    bool queued = tly_cuda_enter(kernel->cuda, kernel->device, &pushed, error) &&
                  join_streams(kernel, launch, true, error) && queue(kernel, launch, error) &&
                  join_streams(kernel, launch, false, error);
    tly_cuda_leave(kernel->cuda, pushed);
    return queued;
}

static void destroy(TlyKernel *base) {
    Loaded *kernel = (Loaded *)base;
    pthread_mutex_destroy(&kernel->maps_lock);
    free(kernel->maps);
    free(kernel->params);
    free(kernel);
}

static const TlyBackend backend = {run, destroy};

static bool load_module(const TlyCuda *cuda, const TlyCudaLoad *load, TlyCudaFacts *facts, TlyError *error) {
    char log[TLY_MESSAGE_SIZE] = "";
    CUjit_option options[] = {TLY_CU_JIT_ERROR_LOG_BUFFER, TLY_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              TLY_CU_JIT_GENERATE_LINE_INFO};
    void *values[] = {log, (void *)(sizeof log - 1), (void *)(uintptr_t)load->line_info};
    CUresult result = cuda->cuModuleLoadDataEx(&facts->module, load->image, TLY_COUNT(options), options, values);
    if (result && log[0]) return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "the driver refused the code: %s", log);
    return tly_cuda_check(cuda, result, "the driver cannot load the code", error) &&
           TLY_CU(cuda, error, cuModuleGetFunction, &facts->function, facts->module, load->program->name);
}

static bool configure_function(const TlyCuda *cuda, const TlyGpuProgram *program, TlyCudaFacts *facts,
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

static void configure_launches(Loaded *kernel, const TlyCudaLoad *load) {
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

static bool keep_params(Loaded *kernel, const TlyGpuProgram *program) {
    size_t map_bytes = 0;
    if (!(kernel->params = calloc(program->param_count + 1, sizeof(TlyGpuParam)))) return false;
    for (uint32_t i = 0; i < program->param_count; i++) {
        kernel->params[kernel->param_count++] = program->params[i];
        if (program->params[i].kind == TLY_PARAM_TENSOR_MAP) map_bytes += sizeof(TlyCudaKeptMap);
    }
    if (!map_bytes) return true;
    if (!(kernel->maps = aligned_alloc(_Alignof(TlyCudaKeptMap), map_bytes))) return false;
    memset(kernel->maps, 0, map_bytes);
    return true;
}

TlyKernel *tly_cuda_load(TlyCuda *cuda, const TlyCudaLoad *load, TlyCudaFacts *facts, TlyError *error) {
    bool pushed;
    bool loaded = tly_cuda_enter(cuda, load->device, &pushed, error) && load_module(cuda, load, facts, error) &&
                  configure_function(cuda, load->program, facts, error);
    tly_cuda_leave(cuda, pushed);
    Loaded *kernel = loaded ? malloc(sizeof *kernel) : NULL;
    if (kernel) {
        *kernel = (Loaded){
            .base = {&backend, load->source->name, load->source->body->arg_count},
            .cuda = cuda,
            .device = load->device,
            .function = facts->function,
            .cluster = TLY_MAX(load->program->cluster, 1),
            .maps_lock = PTHREAD_MUTEX_INITIALIZER,
        };
        configure_launches(kernel, load);
        if (keep_params(kernel, load->program)) return &kernel->base;
        destroy(&kernel->base);
    }
    tly_fail_memory(error);
    return NULL;
}
