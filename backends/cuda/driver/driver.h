/* NVIDIA's driver, opened at run time, and the back end that launches through it. Several threads may use it at once.
 */
#pragma once

#include <stdatomic.h>

#include "backends/cuda/driver/api.h"
#include "runtime/gpu.h"
#include "runtime/kernel.h"

enum { TLY_CUDA_MAX_DEVICES = 256 };

typedef struct {
#define FUNCTION(name, ...) CUresult (*name)(__VA_ARGS__);
#include "backends/cuda/driver/functions.def"
    _Atomic(CUcontext) contexts[TLY_CUDA_MAX_DEVICES]; /* each device's primary one, once it has been used */
} TlyCuda;

/* Fills in a zeroed `cuda`. It does not initialise CUDA, which would make it unusable in a forked child. */
bool tly_cuda_open(const char *library, TlyCuda *cuda, TlyError *error);

/* Returns false, with the driver's words for `result` after `what`. */
bool tly_cuda_fail(const TlyCuda *cuda, CUresult result, const char *what, TlyError *error);

static inline bool tly_cuda_check(const TlyCuda *cuda, CUresult result, const char *what, TlyError *error) {
    return !result || tly_cuda_fail(cuda, result, what, error);
}

#define TLY_CU(cuda, error, function, ...) tly_cuda_check(cuda, (cuda)->function(__VA_ARGS__), #function, error)

/* Makes the device's primary context, which PyTorch and CuPy use too, current until tly_cuda_leave. */
bool tly_cuda_enter(TlyCuda *cuda, int device, bool *pushed, TlyError *error);
void tly_cuda_leave(const TlyCuda *cuda, bool pushed);

/* The device whose own memory holds the address, or -1. */
int tly_cuda_device_of(const TlyCuda *cuda, uint64_t address);

/* Turns an address of pinned or managed host memory into the device's address for it. False for other memory. */
bool tly_cuda_map_host(TlyCuda *cuda, int device, uint64_t *address);

typedef struct {
    const void *image; /* a cubin, or terminated PTX */
    const TlyGpuProgram *program;
    const TlyFunc *source; /* what it was compiled from */
    int device;
    bool cooperative, overlaps_previous, line_info;
} TlyCudaLoad;

/* What the driver says of a loaded kernel. */
typedef struct {
    CUmodule module;
    CUfunction function;
    int registers, local_bytes, max_threads;
} TlyCudaFacts;

/* `cuda` and the source must outlive the kernel. Its code is never unloaded, since a graph may refer to it. */
TlyKernel *tly_cuda_load(TlyCuda *cuda, const TlyCudaLoad *load, TlyCudaFacts *facts, TlyError *error);

/* For arguments on the host: copies their storages to the device, launches, waits and copies them back. */
bool tly_cuda_launch_on_copies(TlyCuda *cuda, int device, TlyKernel *kernel, const TlyLaunch *launch,
                               uint64_t scratch_bytes, TlyError *error);

/* A tensor map, with the tensor that it was last made for. Zero-initialise it. */
typedef struct {
    TlyCudaTensorMap map;
    TlyTensorMap tensor;
} TlyCudaKeptMap;

/* Makes kept->map follow the recipe, unless it does already. Fails with TLY_ERROR_LIMIT, as a launch then does, if
 * the copy engine cannot take these arguments. */
bool tly_cuda_update_map(const TlyCuda *cuda, const TlyMapRecipe *recipe, const TlyArg *args, TlyCudaKeptMap *kept,
                         TlyError *error);
