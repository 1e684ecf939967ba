/* The language's element types, sets of them, and the stream of random numbers. */
#pragma once

#include "compiler/ir/type.h"

typedef enum {
    INT1,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    FP8E4NV,
    FP8E5,
    FP8E4B8,
    FP8E5B16,
    FP8E4B15,
    FP16,
    BF16,
    FP32,
    FP64,
    DTYPE_COUNT
} DType;

static const struct {
    const char *name;
    TlyElem elem;
} dtypes[DTYPE_COUNT] = {
    {"int1", TLY_I1},
    {"int8", TLY_I8},
    {"int16", TLY_I16},
    {"int32", TLY_I32},
    {"int64", TLY_I64},
    {"uint8", TLY_I8},
    {"uint16", TLY_I16},
    {"uint32", TLY_I32},
    {"uint64", TLY_I64},
    {"float8e4nv", TLY_F8E4NV},
    {"float8e5", TLY_F8E5},
    {"float8e4b8", TLY_F8E4B8},
    {"float8e5b16", TLY_F8E5B16},
    {"float8e4b15", TLY_F8E4B15},
    {"float16", TLY_F16},
    {"bfloat16", TLY_BF16},
    {"float32", TLY_F32},
    {"float64", TLY_F64},
};

typedef unsigned DTypes;
#define ONLY(dtype) (1U << (dtype))
#define FROM_TO(first, last) (2 * ONLY(last) - ONLY(first))

enum {
    SIGNED = FROM_TO(INT8, INT64),
    UNSIGNED = FROM_TO(UINT8, UINT64),
    INTEGERS = SIGNED | UNSIGNED,
    WIDE_INTEGERS = FROM_TO(INT32, INT64) | FROM_TO(UINT32, UINT64),
    BITS = INTEGERS | ONLY(INT1),
    FP8S = FROM_TO(FP8E4NV, FP8E4B15),
    HALVES = FROM_TO(FP16, BF16),
    WIDE_FLOATS = FROM_TO(FP32, FP64),
    FLOATS = HALVES | WIDE_FLOATS, /* those with arithmetic */
    NUMBERS = INTEGERS | FLOATS,
    ALL_DTYPES = FROM_TO(INT1, FP64),
};

static inline bool among(DType dtype, DTypes set) { return set >> dtype & 1; }
static inline bool is_float(DType dtype) { return among(dtype, FLOATS | FP8S); }
static inline const char *name_of(DType dtype) { return dtypes[dtype].name; }
static inline unsigned bits_of(DType dtype) { return tly_elem_bits(dtypes[dtype].elem); }
static inline unsigned size_of(DType dtype) { return tly_elem_size(dtypes[dtype].elem); }

/* SplitMix64. C leaves the order of operands open, so an expression draws at most once. */
static inline uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
}
