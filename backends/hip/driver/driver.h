/* AMD's HIP runtime, opened at run time, and the back end that launches through it. */
#pragma once

#include "backends/hip/driver/api.h"
#include "runtime/driver.h"

typedef struct {
    TlyDriver base;
#define FUNCTION(Result, name, ...) Result (*name)(__VA_ARGS__);
#include "backends/hip/driver/functions.def"
    const TlyHipRelease *release;
    hipError_t (*get_properties)(void *properties, int device);
    TlyHipLaunchCooperative *launch_cooperative; /* or NULL */
} TlyHip;

/* Fills in a zeroed `hip`. It calls nothing, since any call initialises the runtime. */
bool tly_hip_open(const char *library, TlyHip *hip, TlyError *error);

/* The rest is for this folder's files. */

static inline const TlyHip *tly_hip(const TlyDriver *driver) { return (const TlyHip *)driver; }

#define TLY_HIP(driver, error, function, ...) \
    tly_driver_check(driver, tly_hip(driver)->function(__VA_ARGS__), #function, error)

TlyKernel *tly_hip_load(TlyDriver *driver, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error);
bool tly_hip_queue(TlyDeviceKernel *base, const TlyLaunch *launch, const void **params, TlyError *error);
