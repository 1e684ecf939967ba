/* One lane of an op. The commonest have a function each, which spares them the general evaluator's switches. */
#include "interp/isa/expressions.h"
#include "interp/program.h"

#define SCALAR_KERNEL(name, lanes, value)                                                          \
    static uint64_t name(__attribute__((unused)) const Lanewise *lanewise, uint64_t x, uint64_t y, \
                         __attribute__((unused)) uint64_t z) {                                     \
        lanes;                                                                                     \
        return value;                                                                              \
    }
#define INT_KERNELS(id, lane)                                         \
    SCALAR_KERNEL(id##_32, INT_LANES(32, 32, x, y), (uint32_t)(lane)) \
    SCALAR_KERNEL(id##_64, INT_LANES(64, 64, x, y), (uint64_t)(lane))

#define INT_OP(id, text, form, traits, lane, ...) INT_KERNELS(id, lane)
#define FLOAT_OP(id, text, form, traits, accuracy, lane, meaning)                                      \
    SCALAR_KERNEL(id##_32, REAL_LANES(float, tly_from_bitsf(x), tly_from_bitsf(y), tly_from_bitsf(z)), \
                  tly_canonicalf(lane))
#include "compiler/ir/ops.def"

#define INT_PREDICATE(id, text, lane) INT_KERNELS(id, lane)
#include "compiler/ir/predicates.def"

SCALAR_KERNEL(advance_32, , x + (uint64_t)(int32_t)y * lanewise->op.pointee_size)
SCALAR_KERNEL(advance_64, , x + y * lanewise->op.pointee_size)
SCALAR_KERNEL(extend_32, (void)y, (uint64_t)(int32_t)x)
SCALAR_KERNEL(float_of_32, (void)y, tly_to_bitsf((float)(int32_t)x))

static uint64_t evaluate(const Lanewise *lanewise, uint64_t a, uint64_t b, uint64_t c) {
    return tly_lane_eval(&lanewise->op, a, b, c);
}

static uint64_t by_vector(const Lanewise *lanewise, uint64_t a, uint64_t b, uint64_t c) {
    (void)b;
    (void)c;
    uint64_t block[BLOCK] = {0};
    write_lane(block, 0, lanewise->in_size[0], a);
    Operand only = dense_operand(block);
    lanewise->kernel(block, (Operand[]){only, only, only}, 0, 1, lanewise);
    return read_lane(block, 0, lanewise->out_size);
}

ScalarKernel tly_scalar_kernel(const TlyLaneOp *op) {
    static const ScalarKernel by_op[TLY_OP_COUNT][TLY_ELEM_COUNT] = {
#define INT_OP(id, ...) [TLY_OP_##id] = {[TLY_I32] = id##_32, [TLY_I64] = id##_64},
#define FLOAT_OP(id, ...) [TLY_OP_##id] = {[TLY_F32] = id##_32},
#include "compiler/ir/ops.def"
        [TLY_OP_ADDPTR] = {[TLY_I32] = advance_32, [TLY_I64] = advance_64},
        [TLY_OP_EXTSI] = {[TLY_I32] = extend_32},
    };
    static const ScalarKernel by_predicate[TLY_CMP_COUNT][TLY_ELEM_COUNT] = {
#define INT_PREDICATE(id, ...) [TLY_CMP_##id] = {[TLY_I32] = id##_32, [TLY_I64] = id##_64},
#include "compiler/ir/predicates.def"
    };
    if (op->code == TLY_OP_SITOFP && op->from == TLY_I32 && op->to == TLY_F32) return float_of_32;
    ScalarKernel own = op->code == TLY_OP_CMPI ? by_predicate[op->predicate][op->from] : by_op[op->code][op->from];
    return own ? own : tly_lane_is_builtin(op->code) ? evaluate : by_vector;
}
