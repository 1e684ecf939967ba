/* Describes a tensor to the copy engine. */
#include <string.h>

#include "backends/cuda/driver/driver.h"

static uint32_t data_type(TlyElem elem, bool round_to_tf32) {
    static const uint8_t types[TLY_ELEM_COUNT] = {
        /* The rest are bytes, whose type is 0. */
        [TLY_I16] = TLY_CU_TENSOR_MAP_DATA_TYPE_UINT16,  [TLY_I32] = TLY_CU_TENSOR_MAP_DATA_TYPE_UINT32,
        [TLY_I64] = TLY_CU_TENSOR_MAP_DATA_TYPE_UINT64,  [TLY_PTR] = TLY_CU_TENSOR_MAP_DATA_TYPE_UINT64,
        [TLY_F16] = TLY_CU_TENSOR_MAP_DATA_TYPE_FLOAT16, [TLY_BF16] = TLY_CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        [TLY_F32] = TLY_CU_TENSOR_MAP_DATA_TYPE_FLOAT32, [TLY_F64] = TLY_CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
    };
    return round_to_tf32 ? TLY_CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : types[elem];
}

static CUtensorMapSwizzle swizzle_mode(uint32_t bytes) {
    return bytes == 128  ? TLY_CU_TENSOR_MAP_SWIZZLE_128B
           : bytes == 64 ? TLY_CU_TENSOR_MAP_SWIZZLE_64B
           : bytes == 32 ? TLY_CU_TENSOR_MAP_SWIZZLE_32B
                         : TLY_CU_TENSOR_MAP_SWIZZLE_NONE;
}

/* The driver counts axes from the innermost. */
static CUresult encode(const TlyCuda *cuda, const TlyMapRecipe *recipe, const TlyTensorMap *tensor, CUtensorMap *map) {
    static const uint32_t unit_steps[TLY_MAX_DESCRIPTOR_RANK] = {1, 1, 1, 1, 1};
    uint32_t box[TLY_MAX_DESCRIPTOR_RANK];
    uint64_t extents[TLY_MAX_DESCRIPTOR_RANK], strides[TLY_MAX_DESCRIPTOR_RANK];
    for (uint32_t axis = 0; axis < recipe->rank; axis++) {
        uint32_t outer = recipe->rank - 1 - axis;
        box[axis] = recipe->box[outer];
        extents[axis] = tensor->extents[outer];
        strides[axis] = tensor->strides[outer];
    }
    return cuda->cuTensorMapEncodeTiled(map, data_type(recipe->elem, tensor->rounds_to_tf32), recipe->rank,
                                        (void *)(uintptr_t)tensor->base, extents, strides + 1, box, unit_steps,
                                        TLY_CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_mode(recipe->swizzle),
                                        TLY_CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                        tensor->pads_with_nan ? TLY_CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                                                              : TLY_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

bool tly_cuda_update_map(const TlyCuda *cuda, const TlyMapRecipe *recipe, const TlyArg *args, TlyCudaKeptMap *kept,
                         TlyError *error) {
    TlyTensorMap tensor;
    CUresult result = TLY_CUDA_ERROR_INVALID_VALUE;
    if (tly_follow_recipe(recipe, args, &tensor)) {
        if (memcmp(&tensor, &kept->tensor, sizeof tensor) == 0) return true;
        result = encode(cuda, recipe, &tensor, &kept->map);
        kept->tensor = result ? (TlyTensorMap){0} : tensor;
    }
    if (result != TLY_CUDA_ERROR_INVALID_VALUE) return tly_cuda_check(cuda, result, "cuTensorMapEncodeTiled", error);
    return tly_fail(error, TLY_ERROR_LIMIT, NULL, "the copy engine cannot take a tensor of this launch");
}
