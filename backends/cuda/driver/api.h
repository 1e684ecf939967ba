/* The types of the Driver API, so that building needs no CUDA. tests/cuda holds them to cuda.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
#define CONSTANT(name, value) TLY_##name = value,
#include "backends/cuda/driver/constants.def"
};

typedef struct {
    unsigned id;
    _Alignas(8) unsigned value[16];
} TlyCudaAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    TlyCudaAttribute *attributes;
    unsigned attribute_count;
} TlyCudaConfig;

typedef struct {
    _Alignas(128) uint64_t opaque[16];
} TlyCudaTensorMap;

#ifndef CUDA_VERSION
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUevent, *CUfunction, *CUmodule, *CUstream;
typedef unsigned CUresult, CUdevice_attribute, CUfunc_cache, CUfunction_attribute, CUjit_option, CUlimit,
    CUpointer_attribute, CUtensorMapDataType, CUtensorMapFloatOOBfill, CUtensorMapInterleave, CUtensorMapL2promotion,
    CUtensorMapSwizzle;
typedef TlyCudaConfig CUlaunchConfig;
typedef TlyCudaTensorMap CUtensorMap;
#endif
