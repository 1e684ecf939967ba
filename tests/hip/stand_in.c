/* A libamdhip64 with no GPU behind it. It has two devices whose memory is the host's, holds callers to the rules about
 * devices, code objects and limits, and hands each launch to the test. Being compiled against hip_runtime_api.h, it
 * also checks Tilery's own declarations, and behaves as that release of HIP does. */
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
#include <string.h>

#include "backends/hip/driver/api.h"

#define CONSTANT(name, value) _Static_assert((int)name == (int)TLY_##name, #name);
#include "backends/hip/driver/constants.def"
#define FUNCTION(Result, name, ...) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), Result(__VA_ARGS__)), #name);
#include "backends/hip/driver/functions.def"

#define SAME_FIELD(ours, theirs) \
    _Static_assert(offsetof(TlyHipPointer, ours) == offsetof(hipPointerAttribute_t, theirs), #ours)
#if HIP_VERSION_MAJOR < 6
#define type_field memoryType
#else
#define type_field type
_Static_assert(__builtin_types_compatible_p(__typeof__(hipModuleLaunchCooperativeKernel), TlyHipLaunchCooperative), "");
#endif
SAME_FIELD(type, type_field);
SAME_FIELD(device, device);
SAME_FIELD(device_pointer, devicePointer);
SAME_FIELD(is_managed, isManaged);
_Static_assert(sizeof(TlyHipPointer) == sizeof(hipPointerAttribute_t), "TlyHipPointer");
_Static_assert(sizeof(hipDeviceProp_t) <= TLY_HIP_PROPERTIES_BYTES && offsetof(hipDeviceProp_t, name) == 0,
               "properties");
_Static_assert(sizeof(hipError_t) == sizeof(unsigned) && sizeof(hipDeviceptr_t) == sizeof(void *), "handles");

enum { DEVICES = 2, MAX_ALLOCATIONS = 256, MAX_WAITS = 16, UNITS = 4, BLOCKS_AT_ONCE = 2, LDS = 64 << 10, PINNED = -1 };

/* In the layout that tests/python/stand_ins.py reads. */
typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream, *no_attributes;
    unsigned none;
} Launch;

/* What the test sets and reads. */
void (*on_launch)(int device, const Launch *launch, void **params);
int major_version = HIP_VERSION_MAJOR, device_count = DEVICES, calls, cooperative_launches, next_status, wait_count;
const void *last_image;
int last_image_bytes;
hipStream_t waits[MAX_WAITS][2]; /* the stream that waits, and the one that it waits for */

static const struct {
    const char *architecture;
    int lanes, machine; /* the second is its number in an ELF header's flags */
} devices[DEVICES] = {{"gfx942:sramecc+:xnack-", 64, 0x4c}, {"gfx1100", 32, 0x41}};

struct ihipModule_t {
    const Elf64_Ehdr *image; /* not copied */
    int device;
};
struct ihipEvent_t {
    hipStream_t stream;
    int time, is_timed;
};

static _Thread_local int current;
static _Thread_local hipError_t last_error;

static struct Allocation {
    uintptr_t begin, end;
    int device;
} allocations[MAX_ALLOCATIONS];

static hipError_t answer(hipError_t status) {
    calls++;
    if (status) last_error = status;
    return status;
}

static struct Allocation *find(uintptr_t address) {
    for (struct Allocation *known = allocations; known < allocations + MAX_ALLOCATIONS; known++)
        if (address ? known->begin <= address && address < known->end : !known->begin) return known;
    return NULL;
}

/* Makes some host memory a device's, or pinned; with a size of 0, the host's again. */
hipError_t adopt(uintptr_t begin, size_t size, int device) {
    struct Allocation *slot = find(size ? 0 : begin);
    if (slot) *slot = (struct Allocation){size ? begin : 0, size ? begin + size : 0, device};
    return slot ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t hipGetLastError(void) {
    hipError_t status = last_error;
    last_error = hipSuccess;
    return status;
}

const char *hipGetErrorName(hipError_t status) {
    return status == hipErrorNoDevice         ? "hipErrorNoDevice"
           : status == hipErrorOutOfMemory    ? "hipErrorOutOfMemory"
           : status == hipErrorNoBinaryForGpu ? "hipErrorNoBinaryForGpu"
           : status == hipErrorIllegalAddress ? "hipErrorIllegalAddress"
                                              : "hipErrorUnknown";
}

const char *hipGetErrorString(hipError_t status) { return status ? "the stand-in refuses" : "no error"; }
hipError_t hipRuntimeGetVersion(int *version) { return *version = HIP_VERSION, answer(hipSuccess); }
hipError_t hipGetDeviceCount(int *count) { return answer((*count = device_count) ? hipSuccess : hipErrorNoDevice); }
hipError_t hipGetDevice(int *device) { return *device = current, answer(hipSuccess); }
hipError_t hipDeviceSynchronize(void) { return answer(hipSuccess); }

hipError_t hipSetDevice(int device) {
    if (device < 0 || device >= device_count) return answer(hipErrorInvalidDevice);
    current = device;
    return answer(hipSuccess);
}

/* From ROCm 6 on, the header gives this function and its struct new names. */
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    if (device < 0 || device >= device_count) return answer(hipErrorInvalidDevice);
    memset(properties, 'x', sizeof *properties);
    strcpy(properties->name, "AMD stand-in");
    strcpy(properties->gcnArchName, devices[device].architecture);
    return answer(hipSuccess);
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
    switch (attribute) {
    case hipDeviceAttributeWarpSize: *value = devices[device].lanes; break;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = LDS; break;
    case hipDeviceAttributeMultiprocessorCount: *value = UNITS; break;
    case hipDeviceAttributeMaxRegistersPerBlock: *value = 1 << 16; break;
    case hipDeviceAttributeMaxThreadsPerMultiProcessor: *value = 2048; break;
    default: *value = 1;
    }
    return answer(hipSuccess);
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *pointer) {
    const struct Allocation *known = find((uintptr_t)pointer);
    *attributes = (hipPointerAttribute_t){.device = -2};
    if (!known) return answer(HIP_VERSION_MAJOR < 6 ? hipErrorInvalidValue : hipSuccess);
    attributes->type_field = known->device == PINNED ? hipMemoryTypeHost : hipMemoryTypeDevice;
    attributes->device = known->device == PINNED ? 0 : known->device;
    attributes->devicePointer = (void *)pointer;
    return answer(hipSuccess);
}

hipError_t hipMalloc(void **pointer, size_t size) {
    if (size > 1 << 30) return answer(hipErrorOutOfMemory);
    *pointer = aligned_alloc(256, size + -size % 256);
    return answer(adopt((uintptr_t)*pointer, size, current));
}

hipError_t hipFree(void *pointer) {
    hipError_t status = adopt((uintptr_t)pointer, 0, 0);
    free(pointer);
    return answer(status);
}

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
    memcpy(to, from, size);
    return answer(kind == hipMemcpyDefault ? hipSuccess : hipErrorInvalidMemcpyDirection);
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t size, hipStream_t stream) {
    return memset(to, value, size), answer(hipSuccess);
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
    *event = calloc(1, sizeof **event);
    (*event)->is_timed = !(flags & hipEventDisableTiming);
    return answer(hipSuccess);
}

hipError_t hipEventDestroy(hipEvent_t event) { return free(event), answer(hipSuccess); }

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    static int clock;
    event->stream = stream;
    event->time = ++clock;
    return answer(hipSuccess);
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t first, hipEvent_t second) {
    *milliseconds = (float)(second->time - first->time);
    return answer(first->is_timed && second->is_timed ? hipSuccess : hipErrorInvalidHandle);
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    if (flags || wait_count == MAX_WAITS) return answer(hipErrorInvalidValue);
    waits[wait_count][0] = stream;
    waits[wait_count++][1] = event->stream;
    return answer(hipSuccess);
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    const Elf64_Ehdr *header = image;
    if (header->e_machine != EM_AMDGPU || header->e_type != ET_DYN) return answer(hipErrorInvalidImage);
    if ((header->e_flags & 0xff) != devices[current].machine) return answer(hipErrorNoBinaryForGpu);
    last_image = image;
    last_image_bytes = (int)(header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
    *module = malloc(sizeof **module);
    **module = (struct ihipModule_t){header, current};
    return answer(hipSuccess);
}

/* A kernel is known by the dynamic symbol of its descriptor. */
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    const char *bytes = (const char *)module->image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(bytes + module->image->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + module->image->e_shnum; table++)
        for (size_t i = 0; table->sh_type == SHT_DYNSYM && i < table->sh_size / sizeof(Elf64_Sym); i++) {
            const char *symbol =
                bytes + sections[table->sh_link].sh_offset + ((const Elf64_Sym *)(bytes + table->sh_offset))[i].st_name;
            if (strncmp(symbol, name, strlen(name)) == 0 && strcmp(symbol + strlen(name), ".kd") == 0)
                return *function = (hipFunction_t)module, answer(hipSuccess);
        }
    return answer(hipErrorNotFound);
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t function) {
    *value = attribute == HIP_FUNC_ATTRIBUTE_NUM_REGS           ? 40
             : attribute == HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES ? 24
                                                                : 1024;
    return answer(hipSuccess);
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, hipFunction_t function, int threads,
                                                              size_t shared_bytes) {
    return *blocks = BLOCKS_AT_ONCE, answer(hipSuccess);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned threads,
                                 unsigned rows, unsigned layers, unsigned shared_bytes, hipStream_t stream,
                                 void **params, void **extra) {
    hipModule_t module = (hipModule_t)function;
    hipError_t planted = next_status;
    next_status = hipSuccess;
    if (planted) return answer(planted);
    if (module->device != current || module->image->e_machine != EM_AMDGPU)
        return answer(hipErrorInvalidDeviceFunction);
    if (extra || !x || (uint64_t)x * threads > UINT32_MAX || threads * rows * layers > 1024 || shared_bytes > LDS)
        return answer(hipErrorInvalidConfiguration);
    if (on_launch) on_launch(current, &(Launch){{x, y, z}, {threads, rows, layers}, shared_bytes, stream}, params);
    return answer(hipSuccess);
}

#if HIP_VERSION_MAJOR >= 6
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z,
                                            unsigned threads, unsigned rows, unsigned layers, unsigned shared_bytes,
                                            hipStream_t stream, void **params) {
    if (x * y * z > UNITS * BLOCKS_AT_ONCE) return answer(hipErrorCooperativeLaunchTooLarge);
    cooperative_launches++;
    return hipModuleLaunchKernel(function, x, y, z, threads, rows, layers, shared_bytes, stream, params, NULL);
}
#endif
