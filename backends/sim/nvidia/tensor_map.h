/* The simulator's own encoding of the 128 bytes that describe a tensor to the copy engine. */
#pragma once

#include "backends/sim/nvidia/statement.h"

/* Axes run from the innermost. Zeros with every field replaced make a valid one. */
typedef struct {
    uint64_t base, strides[TLY_MAX_DESCRIPTOR_RANK - 1]; /* bytes, from the second axis on */
    uint32_t extents[TLY_MAX_DESCRIPTOR_RANK], box[TLY_MAX_DESCRIPTOR_RANK];
    uint8_t element_strides[TLY_MAX_DESCRIPTOR_RANK];
    uint8_t last_axis, type, interleave, swizzle, atomicity, fills_nan; /* numbered as tensormap.replace has them */
    uint16_t origin;                                                    /* 1 + the parameter that it came as, or 0 */
} TensorMap;

typedef struct {
    TlyElem elem;
    bool is_signed, is_tf32;
} TensorType;

TensorType nvidia_tensor_type(const TensorMap *map);
static inline unsigned nvidia_swizzle_span(const TensorMap *map) { return 16U << map->swizzle; }

/* Reads and checks the map at a generic address. */
bool nvidia_read_tensor_map(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t address, TensorMap *map);
