/* Opens libcuda, and handles its errors, contexts and addresses. */
#include "backends/cuda/driver/driver.h"

#include <dlfcn.h>

bool tly_cuda_open(const char *library, TlyCuda *cuda, TlyError *error) {
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {
#define FUNCTION(name, ...) {#name, offsetof(TlyCuda, name)},
#include "backends/cuda/driver/functions.def"
    };
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (!handle) return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s", dlerror());
    for (size_t i = 0; i < TLY_COUNT(functions); i++)
        if (!(*(void **)((char *)cuda + functions[i].offset) = dlsym(handle, functions[i].name)))
            return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s lacks %s, so it is older than CUDA 12.0", library,
                            functions[i].name);
    return true;
}

bool tly_cuda_fail(const TlyCuda *cuda, CUresult result, const char *what, TlyError *error) {
    const char *name, *meaning;
    if (cuda->cuGetErrorName(result, &name) || cuda->cuGetErrorString(result, &meaning))
        return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s: CUDA error %u", what, result);
    TlyErrorKind kind = result == TLY_CUDA_ERROR_OUT_OF_MEMORY ? TLY_ERROR_MEMORY : TLY_ERROR_PROGRAM;
    return tly_fail(error, kind, NULL, "%s: %s (%s)", what, meaning, name);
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

/* The thread's own context is put back afterwards, because it decides which device other libraries call current. */
bool tly_cuda_enter(TlyCuda *cuda, int device, bool *pushed, TlyError *error) {
    CUcontext wanted = NULL, current;
    *pushed = false;
    if (!primary_context(cuda, device, &wanted, error) || !TLY_CU(cuda, error, cuCtxGetCurrent, &current)) return false;
    return current == wanted || (*pushed = TLY_CU(cuda, error, cuCtxPushCurrent_v2, wanted));
}

void tly_cuda_leave(const TlyCuda *cuda, bool pushed) {
    if (pushed) cuda->cuCtxPopCurrent_v2(&(CUcontext){NULL});
}

int tly_cuda_device_of(const TlyCuda *cuda, uint64_t address) {
    unsigned type = 0;
    int device = -1;
    CUpointer_attribute asked[] = {TLY_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, TLY_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    CUresult result = cuda->cuPointerGetAttributes(TLY_COUNT(asked), asked, (void *[]){&type, &device}, address);
    return !result && type == TLY_CU_MEMORYTYPE_DEVICE ? device : -1;
}

bool tly_cuda_map_host(TlyCuda *cuda, int device, uint64_t *address) {
    bool pushed;
    CUdeviceptr mapped;
    if (!tly_cuda_enter(cuda, device, &pushed, &(TlyError){0})) return false;
    CUresult result = cuda->cuPointerGetAttribute(&mapped, TLY_CU_POINTER_ATTRIBUTE_DEVICE_POINTER, *address);
    tly_cuda_leave(cuda, pushed);
    if (!result) *address = mapped;
    return !result;
}
