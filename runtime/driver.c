#include "runtime/driver.h"

#include <stdlib.h>

#include "compiler/passes/prepare.h"
#include "platform/platform.h"

enum { INLINE_PARAMS = 64 };

const char *const tly_property_names[] = {
    [TLY_DEVICE_MAJOR] = "major",
    [TLY_DEVICE_MINOR] = "minor",
    [TLY_DEVICE_SHARED_BYTES] = "max_shared_mem",
    [TLY_DEVICE_REGISTERS] = "max_num_regs",
    [TLY_DEVICE_UNITS] = "multiprocessor_count",
    [TLY_DEVICE_WARP_SIZE] = "warpSize",
    [TLY_DEVICE_CLOCK] = "sm_clock_rate",
    [TLY_DEVICE_MEMORY_CLOCK] = "mem_clock_rate",
    [TLY_DEVICE_BUS_WIDTH] = "mem_bus_width",
    [TLY_DEVICE_THREADS_PER_UNIT] = "max_threads_per_sm",
};

void *tly_driver_open(TlyDriver *driver, const char *library, const TlySymbol *symbols, size_t count,
                      const char *too_old, TlyError *error) {
    char reason[TLY_MESSAGE_SIZE];
    void *handle = tly_open_library(library, reason, sizeof reason);
    if (!handle) tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s", reason);
    for (size_t i = 0; i < count && !error->kind; i++)
        if (!(*(void **)((char *)driver + symbols[i].offset) = tly_library_symbol(handle, symbols[i].name)))
            tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s lacks %s, so it is older than %s", library, symbols[i].name,
                     too_old);
    return error->kind ? NULL : handle;
}

bool tly_driver_map_host(TlyDriver *driver, int device, uint64_t *address) {
    int restore;
    bool mapped =
        driver->calls->enter(driver, device, &restore, &(TlyError){0}) && driver->calls->map_host(driver, address);
    driver->calls->leave(driver, restore);
    return mapped;
}

TlyKernel *tly_driver_load(TlyDriver *driver, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error) {
    int restore;
    TlyKernel *kernel = driver->calls->enter(driver, load->device, &restore, error)
                            ? driver->calls->load(driver, load, facts, error)
                            : NULL;
    driver->calls->leave(driver, restore);
    return kernel;
}

TlyDeviceKernel *tly_device_kernel(size_t size, const TlyBackend *backend, TlyDriver *driver, const TlyLoad *load,
                                   void *function, TlyError *error) {
    uint32_t count = load->program->param_count;
    TlyDeviceKernel *kernel = calloc(1, size);
    TlyGpuParam *params = calloc(count + 1, sizeof *params);
    if (!kernel || !params) {
        free(kernel);
        free(params);
        tly_fail_memory(error);
        return NULL;
    }
    for (uint32_t i = 0; i < count; i++) params[i] = load->program->params[i];
    *kernel = (TlyDeviceKernel){
        {backend, load->source->name, load->source->body->arg_count}, driver, load->device, function, count, params};
    return kernel;
}

void tly_device_free(TlyKernel *base) {
    free(((TlyDeviceKernel *)base)->params);
    free(base);
}

bool tly_refuse_grid(const uint32_t grid[3], const uint32_t limits[3], TlyError *error) {
    return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the grid is (%u, %u, %u), and the limits are (%u, %u, %u)",
                    grid[0], grid[1], grid[2], limits[0], limits[1], limits[2]);
}

bool tly_refuse_cooperation(const uint32_t grid[3], int resident, TlyError *error) {
    return tly_fail(error, TLY_ERROR_PROGRAM, NULL,
                    "too many blocks in cooperative launch: the grid has %llu, and the GPU holds %d at once",
                    1ULL * grid[0] * grid[1] * grid[2], resident);
}

static const void *bytes_of(const TlyGpuParam *param, const TlyLaunch *launch) {
    static const uint64_t small_numbers[] = {0, 1, 2, 3};
    const TlyArg *arg = param->kind <= TLY_PARAM_DESCRIPTOR_FLAGS ? &launch->args[param->argument] : NULL;
    switch (param->kind) {
    case TLY_PARAM_ARGUMENT: return &arg->bits;
    case TLY_PARAM_DESCRIPTOR_FLAGS:
        return &small_numbers[(arg->pad_with_nan ? TLY_DESCRIPTOR_PADS_WITH_NAN : 0) |
                              (arg->round_to_tf32 ? TLY_DESCRIPTOR_ROUNDS_TO_TF32 : 0)];
    case TLY_PARAM_GLOBAL_SCRATCH: return &launch->scratch;
    default: return &small_numbers[0];
    }
}

static bool queue(TlyDeviceKernel *kernel, const TlyLaunch *launch, TlyError *error) {
    const void *inline_pointers[INLINE_PARAMS];
    const void **pointers = kernel->param_count <= INLINE_PARAMS
                                ? inline_pointers
                                : (const void **)malloc(kernel->param_count * sizeof *pointers);
    if (!pointers) return tly_fail_memory(error);
    for (uint32_t i = 0; i < kernel->param_count; i++) pointers[i] = bytes_of(&kernel->params[i], launch);
    bool queued = kernel->driver->calls->queue(kernel, launch, pointers, error);
    if (pointers != inline_pointers) free((void *)pointers);
    return queued;
}

static bool order_streams(const TlyDriver *driver, void *first, void *then, TlyError *error) {
    void *event;
    if (!TLY_DRIVE(driver, error, create_event, &event, false)) return false;
    bool ordered = TLY_DRIVE(driver, error, record, event, first) && TLY_DRIVE(driver, error, wait, then, event);
    driver->calls->destroy_event(driver, event);
    return ordered;
}

/* Orders the launch's stream after, or before, the other streams that its arrays belong to. */
static bool join_streams(const TlyDeviceKernel *kernel, const TlyLaunch *launch, bool before_launch, TlyError *error) {
    void *joined = launch->stream;
    for (const TlyArg *arg = launch->args; arg < launch->args + launch->arg_count; arg++) {
        if (!arg->has_stream || arg->stream == launch->stream || arg->stream == joined || arg->device != kernel->device)
            continue;
        joined = arg->stream;
        if (!order_streams(kernel->driver, before_launch ? joined : launch->stream,
                           before_launch ? launch->stream : joined, error))
            return false;
    }
    return true;
}

bool tly_device_launch(TlyKernel *base, const TlyLaunch *launch, TlyError *error) {
    TlyDeviceKernel *kernel = (TlyDeviceKernel *)base;
    TlyDriver *driver = kernel->driver;
    if (!launch->grid[0] || !launch->grid[1] || !launch->grid[2]) return true;
    int restore;
    bool queued = driver->calls->enter(driver, kernel->device, &restore, error) &&
                  join_streams(kernel, launch, true, error) && queue(kernel, launch, error) &&
                  join_streams(kernel, launch, false, error);
    driver->calls->leave(driver, restore);
    return queued;
}
