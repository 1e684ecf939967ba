/* The types of HIP's runtime API, so that building needs no ROCm. tests/hip holds them to hip_runtime_api.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
#define CONSTANT(name, value) TLY_##name = value,
#include "backends/hip/driver/constants.def"
};

/* ROCm 6 changed the layout of hipDeviceProp_t, and gave the function that fills it in a new name. It also numbered
 * the kinds of memory anew. Both layouts start with the device's name. */
typedef struct {
    const char *function;
    size_t architecture_offset;
    unsigned device_memory;
} TlyHipRelease;

enum { TLY_HIP_NAME_BYTES = 256, TLY_HIP_PROPERTIES_BYTES = 1472 };

static const TlyHipRelease tly_hip_since_6 = {"hipGetDevicePropertiesR0600", 1160, 2},
                           tly_hip_before_6 = {"hipGetDeviceProperties", 396, 1};

typedef struct {
    unsigned type;
    int device;
    void *device_pointer, *host_pointer;
    int is_managed;
    unsigned flags;
} TlyHipPointer;

#ifndef HIP_VERSION
typedef void *hipDeviceptr_t, *hipEvent_t, *hipFunction_t, *hipModule_t, *hipStream_t;
typedef unsigned hipError_t, hipDeviceAttribute_t, hipFunction_attribute, hipMemcpyKind;
typedef TlyHipPointer hipPointerAttribute_t;
#endif

/* hipModuleLaunchCooperativeKernel, which early releases of ROCm 5 lack. */
typedef hipError_t TlyHipLaunchCooperative(hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                           unsigned, hipStream_t, void **);
