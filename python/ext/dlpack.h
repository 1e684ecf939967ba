/* DLPack's ABI, major version 1. */
#pragma once

#include <stdint.h>

typedef struct {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DlTensor;

typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    DlTensor tensor;
} DlVersionedTensor;

enum { DL_READ_ONLY = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_ROCM = 10 };

/* What an array class offers as __dlpack_c_exchange_api__. */
typedef struct {
    uint32_t major, minor;
    void *previous, *allocate, *export_owned, *import_owned;
    int (*view)(void *array, DlTensor *tensor); /* may be NULL; not 0 with an exception set */
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream); /* fails likewise */
} DlExchange;
