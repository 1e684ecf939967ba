/* NVIDIA's driver, opened at run time, and the back end that launches through it. */
#pragma once

#include <stdatomic.h>

#include "backends/cuda/driver/api.h"
#include "runtime/driver.h"

enum { TLY_CUDA_MAX_DEVICES = 256, TLY_CUDA_MAX_OUTER_EXTENT = 65535 };

typedef struct {
    TlyDriver base;
#define FUNCTION(name, ...) CUresult (*name)(__VA_ARGS__);
#include "backends/cuda/driver/functions.def"
    _Atomic(CUcontext) contexts[TLY_CUDA_MAX_DEVICES]; /* each device's primary one, once it has been used */
} TlyCuda;

/* Fills in a zeroed `cuda`. It does not initialise CUDA, which would make it unusable in a forked child. */
bool tly_cuda_open(const char *library, TlyCuda *cuda, TlyError *error);

/* The rest is for this folder's files. */

static inline const TlyCuda *tly_cuda(const TlyDriver *driver) { return (const TlyCuda *)driver; }

static inline bool tly_cuda_check(const TlyCuda *cuda, CUresult result, const char *what, TlyError *error) {
    return tly_driver_check(&cuda->base, result, what, error);
}

#define TLY_CU(cuda, error, function, ...) tly_cuda_check(cuda, (cuda)->function(__VA_ARGS__), #function, error)

TlyKernel *tly_cuda_load(TlyDriver *driver, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error);
bool tly_cuda_queue(TlyDeviceKernel *base, const TlyLaunch *launch, const void **params, TlyError *error);

/* A tensor map, with the tensor that it was last made for. Zero-initialise it. */
typedef struct {
    TlyCudaTensorMap map;
    TlyTensorMap tensor;
} TlyCudaKeptMap;

/* Makes kept->map follow the recipe, unless it does already. Fails with TLY_ERROR_LIMIT, as a launch then does, if
 * the copy engine cannot take these arguments. */
bool tly_cuda_update_map(const TlyCuda *cuda, const TlyMapRecipe *recipe, const TlyArg *args, TlyCudaKeptMap *kept,
                         TlyError *error);
