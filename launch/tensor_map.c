#include "launch/tensor_map.h"

#include "compiler/ir/number.h"

enum { ALIGNMENT = 16 };

static bool evaluate(const TlyMapTerm *term, const TlyArg *args, int64_t least, int64_t most, uint64_t *result) {
    int64_t value = term->constant;
    for (uint32_t i = 0; i < term->count; i++)
        if (__builtin_mul_overflow(value, tly_sign_extend(args[term->factors[i].argument].bits, term->factors[i].bits),
                                   &value))
            return false;
    *result = (uint64_t)value;
    return value >= least && value <= most;
}

bool tly_follow_recipe(const TlyMapRecipe *recipe, const TlyArg *args, TlyTensorMap *map) {
    const TlyArg *base = &args[recipe->base];
    base = recipe->reaches_anywhere ? &(TlyArg){base->bits - base->bits % ALIGNMENT} : base;
    *map = (TlyTensorMap){base->bits, .pads_with_nan = recipe->pads_with_nan || base->pad_with_nan,
                          .rounds_to_tf32 = base->round_to_tf32 && recipe->elem == TLY_F32};
    for (uint32_t axis = 0; axis < recipe->rank; axis++) {
        if (!evaluate(&recipe->extents[axis], args, 1, 1U << 31, &map->extents[axis]) ||
            !evaluate(&recipe->strides[axis], args, 1, (1LL << 40) - 1, &map->strides[axis]))
            return false;
        if (axis + 1 < recipe->rank ? map->strides[axis] % ALIGNMENT
                                    : map->strides[axis] != tly_elem_size(recipe->elem))
            return false;
    }
    bool has_nan = tly_elem_is_float(recipe->elem) && !tly_elem_is_fp8(recipe->elem);
    return map->base && map->base % ALIGNMENT == 0 && (has_nan || !map->pads_with_nan);
}
