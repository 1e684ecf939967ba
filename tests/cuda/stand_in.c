/* A libcuda with no GPU behind it. It has two devices whose memory is the host's, holds callers to the rules about
 * contexts and limits, and hands each launch to the test. Being compiled against cuda.h, it also checks Tilery's own
 * declarations of the Driver API. */
#include <cuda.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/driver/api.h"

#undef cuEventElapsedTime /* only drivers from 12.8 on have the name that cuda.h maps it to */
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

#define CONSTANT(name, value) _Static_assert((int)name == (int)TLY_##name, #name);
#include "backends/cuda/driver/constants.def"
#define FUNCTION(name, ...) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult(__VA_ARGS__)), #name);
#include "backends/cuda/driver/functions.def"

#define SAME_TYPE(Ours, Theirs) \
    _Static_assert(sizeof(Ours) == sizeof(Theirs) && _Alignof(Ours) % _Alignof(Theirs) == 0, #Ours)
#define SAME_FIELD(Ours, ours, Theirs, theirs) _Static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs), #ours)
SAME_TYPE(TlyCudaAttribute, CUlaunchAttribute);
SAME_TYPE(TlyCudaConfig, CUlaunchConfig);
SAME_TYPE(TlyCudaTensorMap, CUtensorMap);
SAME_FIELD(TlyCudaAttribute, value, CUlaunchAttribute, value);
SAME_FIELD(TlyCudaConfig, block, CUlaunchConfig, blockDimX);
SAME_FIELD(TlyCudaConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
SAME_FIELD(TlyCudaConfig, stream, CUlaunchConfig, hStream);
SAME_FIELD(TlyCudaConfig, attributes, CUlaunchConfig, attrs);
SAME_FIELD(TlyCudaConfig, attribute_count, CUlaunchConfig, numAttrs);

enum { DEVICES = 2, MAX_ALLOCATIONS = 256, MAX_WAITS = 16, MULTIPROCESSORS = 4, BLOCKS_AT_ONCE = 2, PINNED = -1 };

/* What the test sets and reads. */
void (*on_launch)(int device, const CUlaunchConfig *config, void **params);
int cuda_version = CUDA_VERSION, device_count = DEVICES, registers = 40, initialised, maps_encoded, ptx_loads;
int wait_count, modules;
CUstream waits[MAX_WAITS][2]; /* the stream that waits, and the one that it waits for */

static const int capabilities[DEVICES] = {90, 80}, shared_limits[DEVICES] = {227 << 10, 163 << 10};

struct CUctx_st {
    int device;
};
struct CUfunc_st {
    int device, shared_limit;
};
struct CUevent_st {
    CUstream stream;
    double milliseconds;
};

static struct CUctx_st contexts[DEVICES] = {{0}, {1}};
static _Thread_local CUcontext stack[4];
static _Thread_local int depth;

static struct Allocation {
    CUdeviceptr begin, end;
    int device;
} allocations[MAX_ALLOCATIONS];

#define IN_CONTEXT \
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT

static int current_device(void) { return stack[depth - 1]->device; }

static struct Allocation *find(CUdeviceptr address) {
    for (struct Allocation *known = allocations; known < allocations + MAX_ALLOCATIONS; known++)
        if (address ? known->begin <= address && address < known->end : !known->begin) return known;
    return NULL;
}

/* Makes some host memory a device's, or pinned; with a size of 0, the host's again. */
CUresult adopt(CUdeviceptr begin, size_t size, int device) {
    struct Allocation *slot = find(size ? 0 : begin);
    if (slot) *slot = (struct Allocation){size ? begin : 0, size ? begin + size : 0, device};
    return slot ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuInit(unsigned flags) {
    initialised = !flags;
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

#define ANSWER(destination, value) return *(destination) = (value), CUDA_SUCCESS
CUresult cuDriverGetVersion(int *version) { ANSWER(version, cuda_version); }
CUresult cuDeviceGetCount(int *count) { ANSWER(count, device_count); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { ANSWER(context, &contexts[device]); }
CUresult cuCtxGetCurrent(CUcontext *context) { ANSWER(context, depth ? stack[depth - 1] : NULL); }
CUresult cuCtxPushCurrent(CUcontext context) { ANSWER(&stack[depth++], context); }
CUresult cuCtxPopCurrent(CUcontext *context) { ANSWER(context, stack[--depth]); }
CUresult cuGetErrorName(CUresult error, const char **name) { ANSWER(name, error ? "CUDA_ERROR" : "CUDA_SUCCESS"); }

CUresult cuGetErrorString(CUresult error, const char **text) {
    ANSWER(text, error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "the stand-in refuses");
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    if (ordinal < 0 || ordinal >= device_count) return CUDA_ERROR_INVALID_DEVICE;
    ANSWER(device, ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    strncpy(name, device ? "Stand-in 80" : "Stand-in 90", (size_t)size);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: ANSWER(value, capabilities[device] / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: ANSWER(value, capabilities[device] % 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: ANSWER(value, shared_limits[device]);
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: ANSWER(value, 65536);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: ANSWER(value, MULTIPROCESSORS);
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: ANSWER(value, 32);
    default: ANSWER(value, 1000);
    }
}

CUresult cuCtxGetDevice(CUdevice *device) {
    IN_CONTEXT;
    ANSWER(device, current_device());
}

CUresult cuCtxSynchronize(void) { return depth ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    IN_CONTEXT;
    return limit == CU_LIMIT_PRINTF_FIFO_SIZE && value ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    *address = (uintptr_t)aligned_alloc(256, size + -size % 256);
    return *address ? adopt(*address, size, current_device()) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    free((void *)address);
    return adopt(address, 0, 0);
}

CUresult cuMemcpy(CUdeviceptr destination, CUdeviceptr source, size_t size) {
    IN_CONTEXT;
    if (!find(destination + size - 1) && !find(source + size - 1)) return CUDA_ERROR_INVALID_VALUE;
    memcpy((void *)destination, (void *)source, size);
    return CUDA_SUCCESS;
}

/* Only the ends are written, which is enough to tell that the range is right. */
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream stream) {
    IN_CONTEXT;
    if (stream || !find(address + size - 1)) return CUDA_ERROR_INVALID_VALUE;
    *(unsigned char *)address = value;
    ANSWER((unsigned char *)address + size - 1, value);
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address) {
    IN_CONTEXT;
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || !find(address)) return CUDA_ERROR_INVALID_VALUE;
    ANSWER((CUdeviceptr *)data, address);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data, CUdeviceptr address) {
    const struct Allocation *known = find(address);
    for (unsigned i = 0; known && i < count; i++) {
        int type = known->device == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        *(int *)data[i] = attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? type : known->device;
    }
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT;
    ANSWER(event, flags <= CU_EVENT_DISABLE_TIMING ? calloc(1, sizeof **event) : NULL);
}

CUresult cuEventDestroy(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

/* The GPU's clock: only the test moves it. */
double milliseconds_passed;

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ANSWER(event, ((struct CUevent_st){stream, milliseconds_passed}));
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ANSWER(milliseconds, (float)(end->milliseconds - start->milliseconds));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    if (flags || wait_count == MAX_WAITS) return CUDA_ERROR_INVALID_VALUE;
    waits[wait_count][0] = stream;
    ANSWER(&waits[wait_count++][1], event->stream);
}

/* A module is its one function. */
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    IN_CONTEXT;
    if (strncmp(image, "\177ELF", 4) != 0) {
        ptx_loads++;
        for (unsigned i = 0; i < count && !strstr(image, ".entry"); i++)
            if (options[i] == CU_JIT_ERROR_LOG_BUFFER) return memcpy(values[i], "no entry", 9), CUDA_ERROR_INVALID_PTX;
    }
    CUfunction function = malloc(sizeof *function);
    if (!function) return CUDA_ERROR_OUT_OF_MEMORY;
    *function = (struct CUfunc_st){current_device(), 48 << 10};
    modules++;
    ANSWER(module, (CUmodule)function);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

CUresult cuModuleUnload(CUmodule module) {
    IN_CONTEXT;
    if (((CUfunction)module)->device != current_device()) return CUDA_ERROR_INVALID_HANDLE;
    free(module);
    modules--;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    if (!name[0]) return CUDA_ERROR_NOT_FOUND;
    ANSWER(function, (CUfunction)module);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    IN_CONTEXT;
    if (function->device != current_device()) return CUDA_ERROR_INVALID_HANDLE;
    if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS) ANSWER(value, registers);
    if (attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) ANSWER(value, 24);
    ANSWER(value, registers > 64 ? 65536 / registers / 32 * 32 : 1024);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
    if (value > shared_limits[function->device]) return CUDA_ERROR_INVALID_VALUE;
    ANSWER(&function->shared_limit, value);
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) {
    return function && config <= CU_FUNC_CACHE_PREFER_EQUAL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t shared) {
    ANSWER(blocks, threads && shared <= (size_t)function->shared_limit ? BLOCKS_AT_ONCE : 0);
}

/* The map is the arguments as they were given: base, type, swizzle, fill, then extent, stride and box by axis. */
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
                                const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    if ((uintptr_t)map % 64 || (uintptr_t)base % 16 || rank > 4 || interleave || !promotion)
        return CUDA_ERROR_INVALID_VALUE;
    *map = (CUtensorMap){{(uintptr_t)base, type, swizzle, fill}};
    for (cuuint32_t axis = 0; axis < rank; axis++) {
        cuuint64_t stride = axis ? strides[axis - 1] : 0;
        if (!extents[axis] || stride % 16 || box[axis] > 256 || steps[axis] != 1) return CUDA_ERROR_INVALID_VALUE;
        memcpy(&map->opaque[4 + 3 * axis], (cuuint64_t[]){extents[axis], stride, box[axis]}, 3 * sizeof stride);
    }
    maps_encoded++;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params, void **extra) {
    IN_CONTEXT;
    if (function->device != current_device()) return CUDA_ERROR_INVALID_HANDLE;
    if (extra || config->sharedMemBytes > (unsigned)function->shared_limit) return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE &&
            config->gridDimX > MULTIPROCESSORS * BLOCKS_AT_ONCE)
            return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    if (on_launch) on_launch(function->device, config, params);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void **params, void **extra) {
    return cuLaunchKernelEx(&(CUlaunchConfig){x, y, z, block_x, block_y, block_z, shared, stream}, function, params,
                            extra);
}
