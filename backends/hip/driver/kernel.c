/* A kernel on an AMD GPU: loading its code object, and queueing a launch. */
#include <stdlib.h>
#include <string.h>

#include "backends/hip/driver/driver.h"

typedef struct {
    TlyDeviceKernel base;
    uint32_t threads, shared_bytes;
    bool is_cooperative;
} Loaded;

static bool fail_launch(const Loaded *kernel, const uint32_t grid[3], hipError_t status, TlyError *error) {
    const TlyHip *hip = tly_hip(kernel->base.driver);
    int blocks, units;
    if (status != TLY_hipErrorCooperativeLaunchTooLarge ||
        hip->hipDeviceGetAttribute(&units, TLY_hipDeviceAttributeMultiprocessorCount, kernel->base.device) ||
        hip->hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel->base.function, (int)kernel->threads,
                                                                kernel->shared_bytes))
        return tly_driver_check(&hip->base, status, "the launch failed", error);
    hip->hipGetLastError();
    return tly_refuse_cooperation(grid, blocks * units, error);
}

bool tly_hip_queue(TlyDeviceKernel *base, const TlyLaunch *launch, const void **params, TlyError *error) {
    const Loaded *kernel = (Loaded *)base;
    const TlyHip *hip = tly_hip(base->driver);
    const uint32_t *grid = launch->grid;
    /* The hardware counts a grid's threads, in 32 bits. */
    if ((uint64_t)grid[0] * kernel->threads > UINT32_MAX)
        return tly_refuse_grid(grid, (uint32_t[]){UINT32_MAX / kernel->threads, INT32_MAX, INT32_MAX}, error);
    hipError_t status =
        kernel->is_cooperative
            ? hip->launch_cooperative(base->function, grid[0], grid[1], grid[2], kernel->threads, 1, 1,
                                      kernel->shared_bytes, launch->stream, (void **)params)
            : hip->hipModuleLaunchKernel(base->function, grid[0], grid[1], grid[2], kernel->threads, 1, 1,
                                         kernel->shared_bytes, launch->stream, (void **)params, NULL);
    return !status || fail_launch(kernel, grid, status, error);
}

/* HIP does not promise to copy the image, so it gets one that lives as long as the module does. */
static bool load_module(const TlyDriver *driver, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error) {
    void *image = malloc(load->image_bytes + 1);
    if (!image) return tly_fail_memory(error);
    memcpy(image, load->image, load->image_bytes);
    hipError_t status = tly_hip(driver)->hipModuleLoadData(&facts->module, image);
    if (status) free(image);
    return tly_driver_check(driver, status, "HIP cannot load the code", error) &&
           TLY_HIP(driver, error, hipModuleGetFunction, &facts->function, facts->module, load->program->name);
}

static bool read_facts(const TlyDriver *driver, TlyCodeFacts *facts, TlyError *error) {
    void *function = facts->function;
    return TLY_HIP(driver, error, hipFuncGetAttribute, &facts->registers, TLY_HIP_FUNC_ATTRIBUTE_NUM_REGS, function) &&
           TLY_HIP(driver, error, hipFuncGetAttribute, &facts->local_bytes, TLY_HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                   function) &&
           TLY_HIP(driver, error, hipFuncGetAttribute, &facts->max_threads,
                   TLY_HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
}

TlyKernel *tly_hip_load(TlyDriver *driver, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error) {
    static const TlyBackend backend = {tly_device_launch, tly_device_free};
    if (load->cooperative && !tly_hip(driver)->launch_cooperative)
        tly_fail(error, TLY_ERROR_PROGRAM, NULL,
                 "launch_cooperative_grid needs hipModuleLaunchCooperativeKernel, which this HIP is too old to have");
    if (error->kind || !load_module(driver, load, facts, error) || !read_facts(driver, facts, error)) return NULL;
    Loaded *kernel = (Loaded *)tly_device_kernel(sizeof *kernel, &backend, driver, load, facts->function, error);
    if (!kernel) return NULL;
    kernel->threads = load->program->threads;
    kernel->shared_bytes = load->program->shared_bytes;
    kernel->is_cooperative = load->cooperative;
    return &kernel->base.base;
}
