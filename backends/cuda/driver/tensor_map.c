/* Describes a host descriptor to the copy engine. */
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
    return elem == TLY_F32 && round_to_tf32 ? TLY_CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : types[elem];
}

static CUtensorMapSwizzle swizzle_mode(uint32_t bytes) {
    return bytes == 128  ? TLY_CU_TENSOR_MAP_SWIZZLE_128B
           : bytes == 64 ? TLY_CU_TENSOR_MAP_SWIZZLE_64B
           : bytes == 32 ? TLY_CU_TENSOR_MAP_SWIZZLE_32B
                         : TLY_CU_TENSOR_MAP_SWIZZLE_NONE;
}

bool tly_cuda_update_map(const TlyCuda *cuda, const TlyGpuParam *param, const TlyArg *args, TlyCudaKeptMap *kept,
                         TlyError *error) {
    static const uint32_t unit_steps[TLY_MAX_DESCRIPTOR_RANK] = {1, 1, 1, 1, 1};
    const TlyArg *base = &args[param->argument];
    uint32_t rank = param->map.rank, box[TLY_MAX_DESCRIPTOR_RANK];
    struct TlyCudaTensor tensor = {
        .base = base->bits,
        .type = data_type(param->map.elem, base->round_to_tf32),
        .fill = base->pad_with_nan ? TLY_CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                                   : TLY_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    };
    for (uint32_t axis = 0; axis < rank; axis++) {
        uint32_t inward = rank - 1 - axis;
        box[inward] = param->map.box[axis];
        tensor.extents[inward] = base[1 + axis].bits;
        tensor.strides[inward] = base[1 + rank + axis].bits * tly_elem_size(param->map.elem);
    }
    if (tensor.base && memcmp(&tensor, &kept->tensor, sizeof tensor) == 0) return true;

    kept->tensor.base = 0;
    CUresult result = cuda->cuTensorMapEncodeTiled(&kept->map, tensor.type, rank, (void *)(uintptr_t)tensor.base,
                                                   tensor.extents, tensor.strides + 1, box, unit_steps,
                                                   TLY_CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_mode(param->map.swizzle),
                                                   TLY_CU_TENSOR_MAP_L2_PROMOTION_L2_128B, tensor.fill);
    if (!result) kept->tensor = tensor;
    if (result != TLY_CUDA_ERROR_INVALID_VALUE) return tly_cuda_check(cuda, result, "cuTensorMapEncodeTiled", error);
    return tly_fail(error, TLY_ERROR_ARGUMENT, NULL,
                    "the GPU refuses the descriptor that is run-time value %u. It needs positive extents, a base and "
                    "strides that are multiples of 16 bytes, strides from 0 to 2^40 bytes, and for NaN padding a float "
                    "of 16 bits or more",
                    param->argument);
}
