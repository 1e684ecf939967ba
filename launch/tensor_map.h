/* Tensor maps, which tell a GPU's copy engine the shape of a tensor. The compiler writes a recipe for each, and a
 * launch follows it with the values of its arguments. */
#pragma once

#include "launch/launch.h"

enum { TLY_MAX_MAP_FACTORS = 4 };

/* A constant times some signed integer arguments. */
typedef struct {
    int64_t constant;
    uint32_t count;
    struct {
        uint32_t argument, bits;
    } factors[TLY_MAX_MAP_FACTORS];
} TlyMapTerm;

/* Axes are outermost first. */
typedef struct {
    TlyElem elem;
    uint32_t rank, box[TLY_MAX_DESCRIPTOR_RANK]; /* elements in one copy */
    uint32_t swizzle;                            /* 0, 32, 64 or 128 bytes */
    uint32_t base;                               /* an argument, whose flags apply too */
    /* The two outer axes count 2^33 and 16 bytes from the base, rounded down to 16, and so reach any address modulo
     * 2^64. The base must still be mapped: the copy engine touches it for a block that is wholly outside. */
    uint32_t reaches_anywhere;
    uint32_t pads_with_nan;
    TlyMapTerm extents[TLY_MAX_DESCRIPTOR_RANK], strides[TLY_MAX_DESCRIPTOR_RANK]; /* strides in bytes */
} TlyMapRecipe;

/* What a recipe leaves to the launch. Equal maps have equal bytes. */
typedef struct {
    uint64_t base, extents[TLY_MAX_DESCRIPTOR_RANK], strides[TLY_MAX_DESCRIPTOR_RANK];
    uint32_t pads_with_nan, rounds_to_tf32;
} TlyTensorMap;

/* False if the copy engine cannot take these values. The kernel must then be compiled without tensor maps. */
bool tly_follow_recipe(const TlyMapRecipe *recipe, const TlyArg *args, TlyTensorMap *map);
