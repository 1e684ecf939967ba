/* Opens libcuda, and handles its errors, devices, contexts and addresses. */
#include "backends/cuda/driver/driver.h"

static bool fail(const TlyDriver *driver, CUresult result, const char *what, TlyError *error) {
    const char *name, *meaning;
    if (tly_cuda(driver)->cuGetErrorName(result, &name) || tly_cuda(driver)->cuGetErrorString(result, &meaning))
        return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s: CUDA error %u", what, result);
    TlyErrorKind kind = result == TLY_CUDA_ERROR_OUT_OF_MEMORY ? TLY_ERROR_MEMORY : TLY_ERROR_PROGRAM;
    return tly_fail(error, kind, NULL, "%s: %s (%s)", what, meaning, name);
}

static CUresult version(const TlyDriver *driver, int *major, int *minor) {
    int number = 0;
    CUresult result = tly_cuda(driver)->cuDriverGetVersion(&number);
    *major = number / 1000;
    *minor = number % 1000 / 10;
    return result;
}

static bool count_devices(const TlyDriver *driver, int *count, TlyError *error) {
    return TLY_CU(tly_cuda(driver), error, cuInit, 0) && TLY_CU(tly_cuda(driver), error, cuDeviceGetCount, count);
}

static bool name_device(const TlyDriver *driver, int device, TlyDeviceNames *names, TlyError *error) {
    const TlyCuda *cuda = tly_cuda(driver);
    CUdevice handle;
    return TLY_CU(cuda, error, cuInit, 0) && TLY_CU(cuda, error, cuDeviceGet, &handle, device) &&
           TLY_CU(cuda, error, cuDeviceGetName, names->name, sizeof names->name, handle);
}

static CUresult read_attribute(const TlyDriver *driver, int device, unsigned attribute, int *value) {
    CUdevice handle;
    CUresult result = tly_cuda(driver)->cuDeviceGet(&handle, device);
    return result ? result : tly_cuda(driver)->cuDeviceGetAttribute(value, attribute, handle);
}

static int current_device(const TlyDriver *driver) {
    CUdevice device;
    return tly_cuda(driver)->cuCtxGetDevice(&device) ? 0 : device;
}

static bool primary_context(TlyCuda *cuda, int device, CUcontext *context, TlyError *error) {
    if (device < 0 || device >= TLY_CUDA_MAX_DEVICES)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "there is no GPU %d", device);
    if ((*context = atomic_load_explicit(&cuda->contexts[device], memory_order_acquire))) return true;
    CUdevice handle;
    if (!TLY_CU(cuda, error, cuInit, 0) || !TLY_CU(cuda, error, cuDeviceGet, &handle, device) ||
        !TLY_CU(cuda, error, cuDevicePrimaryCtxRetain, context, handle))
        return false;
    atomic_store_explicit(&cuda->contexts[device], *context, memory_order_release);
    return true;
}

/* Makes the device's primary context, which PyTorch and CuPy use too, current. */
static bool enter(TlyDriver *driver, int device, int *pushed, TlyError *error) {
    TlyCuda *cuda = (TlyCuda *)driver;
    CUcontext wanted = NULL, current;
    *pushed = false;
    if (!primary_context(cuda, device, &wanted, error) || !TLY_CU(cuda, error, cuCtxGetCurrent, &current)) return false;
    return current == wanted || (*pushed = TLY_CU(cuda, error, cuCtxPushCurrent_v2, wanted));
}

static void leave(const TlyDriver *driver, int pushed) {
    if (pushed) tly_cuda(driver)->cuCtxPopCurrent_v2(&(CUcontext){NULL});
}

static int device_of(const TlyDriver *driver, uint64_t address) {
    unsigned type = 0;
    int device = -1;
    CUpointer_attribute asked[] = {TLY_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, TLY_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    CUresult result =
        tly_cuda(driver)->cuPointerGetAttributes(TLY_COUNT(asked), asked, (void *[]){&type, &device}, address);
    return !result && type == TLY_CU_MEMORYTYPE_DEVICE ? device : -1;
}

static bool map_host(const TlyDriver *driver, uint64_t *address) {
    CUdeviceptr mapped;
    CUresult result =
        tly_cuda(driver)->cuPointerGetAttribute(&mapped, TLY_CU_POINTER_ATTRIBUTE_DEVICE_POINTER, *address);
    if (!result) *address = mapped;
    return !result;
}

#define FORWARD(name, call, ...) \
    static CUresult name(const TlyDriver *driver, __VA_ARGS__) { return tly_cuda(driver)->call; }

FORWARD(allocate, cuMemAlloc_v2((CUdeviceptr *)address, size), uint64_t *address, size_t size)
FORWARD(release, cuMemFree_v2(address), uint64_t address)
FORWARD(copy, cuMemcpy(to, from, size), uint64_t to, uint64_t from, size_t size)
FORWARD(zero, cuMemsetD8Async(address, 0, size, stream), uint64_t address, size_t size, void *stream)
FORWARD(create_event, cuEventCreate(event, is_timed ? 0 : TLY_CU_EVENT_DISABLE_TIMING), void **event, bool is_timed)
FORWARD(destroy_event, cuEventDestroy_v2(event), void *event)
FORWARD(record, cuEventRecord(event, stream), void *event, void *stream)
FORWARD(await, cuStreamWaitEvent(stream, event, 0), void *stream, void *event)
FORWARD(elapsed, cuEventElapsedTime(milliseconds, first, second), float *milliseconds, void *first, void *second)
FORWARD(set_print_buffer, cuCtxSetLimit(TLY_CU_LIMIT_PRINTF_FIFO_SIZE, size), size_t size)

static CUresult synchronize(const TlyDriver *driver) { return tly_cuda(driver)->cuCtxSynchronize(); }

static const TlyDriverCalls calls = {
    .max_outer_extent = TLY_CUDA_MAX_OUTER_EXTENT,
    .attributes[TLY_DEVICE_MAJOR] = TLY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
    .attributes[TLY_DEVICE_MINOR] = TLY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    .attributes[TLY_DEVICE_SHARED_BYTES] = TLY_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
    .attributes[TLY_DEVICE_REGISTERS] = TLY_CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK,
    .attributes[TLY_DEVICE_UNITS] = TLY_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
    .attributes[TLY_DEVICE_WARP_SIZE] = TLY_CU_DEVICE_ATTRIBUTE_WARP_SIZE,
    .attributes[TLY_DEVICE_CLOCK] = TLY_CU_DEVICE_ATTRIBUTE_CLOCK_RATE,
    .attributes[TLY_DEVICE_MEMORY_CLOCK] = TLY_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
    .attributes[TLY_DEVICE_BUS_WIDTH] = TLY_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
    TLY_REQUIRED_CALLS,
    .set_print_buffer = set_print_buffer,
    .load = tly_cuda_load,
    .queue = tly_cuda_queue,
};

bool tly_cuda_open(const char *library, TlyCuda *cuda, TlyError *error) {
    static const TlySymbol symbols[] = {
#define FUNCTION(name, ...) {#name, offsetof(TlyCuda, name)},
#include "backends/cuda/driver/functions.def"
    };
    cuda->base.calls = &calls;
    return tly_driver_open(&cuda->base, library, symbols, TLY_COUNT(symbols), "CUDA 12.0", error);
}
