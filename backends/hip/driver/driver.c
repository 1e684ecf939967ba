/* Opens libamdhip64, and handles its errors, devices and addresses. */
#include "backends/hip/driver/driver.h"
#include "platform/platform.h"

#include <stdio.h>

enum { NO_DEVICE = -1 };

static void *pointer(uint64_t address) { return (void *)(uintptr_t)address; }

/* HIP keeps a thread's last error, and PyTorch would take it for that of its own next launch. */
static hipError_t forget(const TlyDriver *driver, hipError_t status) {
    if (status) tly_hip(driver)->hipGetLastError();
    return status;
}

static bool fail(const TlyDriver *driver, hipError_t status, const char *what, TlyError *error) {
    const TlyHip *hip = tly_hip(driver);
    TlyErrorKind kind = forget(driver, status) == TLY_hipErrorOutOfMemory ? TLY_ERROR_MEMORY : TLY_ERROR_PROGRAM;
    return tly_fail(error, kind, NULL, "%s: %s (%s)", what, hip->hipGetErrorString(status),
                    hip->hipGetErrorName(status));
}

static hipError_t version(const TlyDriver *driver, int *major, int *minor) {
    int number = 0;
    hipError_t status = tly_hip(driver)->hipRuntimeGetVersion(&number);
    *major = number / 10000000;
    *minor = number / 100000 % 100;
    return status;
}

static bool count_devices(const TlyDriver *driver, int *count, TlyError *error) {
    return TLY_HIP(driver, error, hipGetDeviceCount, count);
}

static bool name_device(const TlyDriver *driver, int device, TlyDeviceNames *names, TlyError *error) {
    const TlyHip *hip = tly_hip(driver);
    _Alignas(8) char properties[TLY_HIP_PROPERTIES_BYTES] = {0};
    if (!tly_driver_check(driver, hip->get_properties(properties, device), "hipGetDeviceProperties", error))
        return false;
    (void)snprintf(names->name, sizeof names->name, "%.*s", TLY_HIP_NAME_BYTES - 1, properties);
    (void)snprintf(names->architecture, sizeof names->architecture, "%.*s", TLY_HIP_NAME_BYTES - 1,
                   properties + hip->release->architecture_offset);
    return true;
}

static int current_device(const TlyDriver *driver) {
    int device;
    return forget(driver, tly_hip(driver)->hipGetDevice(&device)) ? 0 : device;
}

static bool enter(TlyDriver *driver, int device, int *previous, TlyError *error) {
    int current;
    *previous = NO_DEVICE;
    if (!TLY_HIP(driver, error, hipGetDevice, &current)) return false;
    if (current == device) return true;
    *previous = current;
    return TLY_HIP(driver, error, hipSetDevice, device);
}

static void leave(const TlyDriver *driver, int previous) {
    if (previous != NO_DEVICE) forget(driver, tly_hip(driver)->hipSetDevice(previous));
}

/* For memory that it does not know, ROCm 5 fails, and later ones give no pointers. */
static TlyHipPointer look_up(const TlyDriver *driver, uint64_t address) {
    TlyHipPointer found = {0};
    return forget(driver, tly_hip(driver)->hipPointerGetAttributes(&found, pointer(address))) ? (TlyHipPointer){0}
                                                                                              : found;
}

static int device_of(const TlyDriver *driver, uint64_t address) {
    TlyHipPointer found = look_up(driver, address);
    bool is_own = found.type == tly_hip(driver)->release->device_memory && found.device_pointer;
    return is_own || found.is_managed ? found.device : NO_DEVICE;
}

static bool map_host(const TlyDriver *driver, uint64_t *address) {
    TlyHipPointer found = look_up(driver, *address);
    if (found.device_pointer) *address = (uintptr_t)found.device_pointer;
    return found.device_pointer;
}

#define FORWARD(name, call, ...) \
    static hipError_t name(const TlyDriver *driver, __VA_ARGS__) { return tly_hip(driver)->call; }

FORWARD(read_attribute, hipDeviceGetAttribute(value, attribute, device), int device, unsigned attribute, int *value)
FORWARD(allocate, hipMalloc((void **)address, size), uint64_t *address, size_t size)
FORWARD(release, hipFree(pointer(address)), uint64_t address)
FORWARD(copy, hipMemcpy(pointer(to), pointer(from), size, TLY_hipMemcpyDefault), uint64_t to, uint64_t from,
        size_t size)
FORWARD(zero, hipMemsetD8Async(pointer(address), 0, size, stream), uint64_t address, size_t size, void *stream)
FORWARD(create_event, hipEventCreateWithFlags(event, is_timed ? 0 : TLY_hipEventDisableTiming), void **event,
        bool is_timed)
FORWARD(destroy_event, hipEventDestroy(event), void *event)
FORWARD(record, hipEventRecord(event, stream), void *event, void *stream)
FORWARD(await, hipStreamWaitEvent(stream, event, 0), void *stream, void *event)
FORWARD(elapsed, hipEventElapsedTime(milliseconds, first, second), float *milliseconds, void *first, void *second)

static hipError_t synchronize(const TlyDriver *driver) { return tly_hip(driver)->hipDeviceSynchronize(); }

static const TlyDriverCalls calls = {
    .max_outer_extent = INT32_MAX,
    .attributes[TLY_DEVICE_MAJOR] = TLY_hipDeviceAttributeComputeCapabilityMajor,
    .attributes[TLY_DEVICE_MINOR] = TLY_hipDeviceAttributeComputeCapabilityMinor,
    .attributes[TLY_DEVICE_SHARED_BYTES] = TLY_hipDeviceAttributeMaxSharedMemoryPerBlock,
    .attributes[TLY_DEVICE_REGISTERS] = TLY_hipDeviceAttributeMaxRegistersPerBlock,
    .attributes[TLY_DEVICE_UNITS] = TLY_hipDeviceAttributeMultiprocessorCount,
    .attributes[TLY_DEVICE_WARP_SIZE] = TLY_hipDeviceAttributeWarpSize,
    .attributes[TLY_DEVICE_CLOCK] = TLY_hipDeviceAttributeClockRate,
    .attributes[TLY_DEVICE_MEMORY_CLOCK] = TLY_hipDeviceAttributeMemoryClockRate,
    .attributes[TLY_DEVICE_BUS_WIDTH] = TLY_hipDeviceAttributeMemoryBusWidth,
    .attributes[TLY_DEVICE_THREADS_PER_UNIT] = TLY_hipDeviceAttributeMaxThreadsPerMultiProcessor,
    TLY_REQUIRED_CALLS,
    .load = tly_hip_load,
    .queue = tly_hip_queue,
};

bool tly_hip_open(const char *library, TlyHip *hip, TlyError *error) {
    static const TlySymbol symbols[] = {
#define FUNCTION(Result, name, ...) {#name, offsetof(TlyHip, name)},
#include "backends/hip/driver/functions.def"
    };
    hip->base.calls = &calls;
    void *handle = tly_driver_open(&hip->base, library, symbols, TLY_COUNT(symbols), "ROCm 5.2", error);
    if (!handle) return false;
    hip->release = tly_library_symbol(handle, tly_hip_since_6.function) ? &tly_hip_since_6 : &tly_hip_before_6;
    *(void **)&hip->launch_cooperative = tly_library_symbol(handle, "hipModuleLaunchCooperativeKernel");
    *(void **)&hip->get_properties = tly_library_symbol(handle, hip->release->function);
    return hip->get_properties || tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s lacks hipGetDeviceProperties", library);
}
