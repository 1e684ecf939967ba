/* One lane of an op. The commonest have a function each, which spares them the general evaluator's switches. */
#include "interp/handlers.h"
#include "interp/isa/expressions.h"

/* Defines a ScalarKernel, and the handler of an instruction that does just that. */
#define SCALAR_KERNEL(name, lanes, value)                                                                 \
    static inline uint64_t name(__attribute__((unused)) const Lanewise *lanewise, uint64_t x, uint64_t y, \
                                __attribute__((unused)) uint64_t z) {                                     \
        lanes;                                                                                            \
        return value;                                                                                     \
    }                                                                                                     \
    SCALAR_HANDLER(run_##name, name)
#define SCALAR_HANDLER(name, kernel)                                                                                   \
    static Verdict name(Program *program, const Instr *instr) {                                                        \
        const Tile *first = operand(program, instr, 0);                                                                \
        Tile *out = result_of(program, instr);                                                                         \
        out->origin = first->origin;                                                                                   \
        out->base =                                                                                                    \
            kernel(&instr->lanewise, first->base, operand(program, instr, 1)->base, operand(program, instr, 2)->base); \
        return NO_BUFFERS;                                                                                             \
    }
#define INT_KERNELS(id, lane)                                         \
    SCALAR_KERNEL(id##_32, INT_LANES(32, 32, x, y), (uint32_t)(lane)) \
    SCALAR_KERNEL(id##_64, INT_LANES(64, 64, x, y), (uint64_t)(lane))

/* A branch, unlike a select, keeps the test off the path of what waits for the number. */
static inline uint64_t canonical_bits(float value) {
    if (__builtin_expect(!isnan(value), 1)) return tly_to_bitsf(value);
    __asm__ volatile("");
    return TLY_NAN32;
}

#define INT_OP(id, text, form, traits, lane, ...) INT_KERNELS(id, lane)
#define FLOAT_OP(id, text, form, traits, accuracy, lane, meaning)                                      \
    SCALAR_KERNEL(id##_32, REAL_LANES(float, tly_from_bitsf(x), tly_from_bitsf(y), tly_from_bitsf(z)), \
                  canonical_bits(lane))
#include "compiler/ir/ops.def"

#define INT_PREDICATE(id, text, lane) INT_KERNELS(id, lane)
#define FLOAT_PREDICATE(id, text, lane) \
    SCALAR_KERNEL(id##_32, REAL_LANES(float, tly_from_bitsf(x), tly_from_bitsf(y), 0), lane)
#include "compiler/ir/predicates.def"

SCALAR_KERNEL(advance_32, , x + (uint64_t)(int32_t)y * lanewise->op.pointee_size)
SCALAR_KERNEL(advance_64, , x + y * lanewise->op.pointee_size)
SCALAR_KERNEL(extend_32, (void)y, (uint64_t)(int32_t)x)
SCALAR_KERNEL(float_of_32, (void)y, tly_to_bitsf((float)(int32_t)x))
SCALAR_KERNEL(truncate_64, (void)y, (uint32_t)x)
SCALAR_KERNEL(same_bits, (void)y, x)
SCALAR_KERNEL(choose, , x ? y : z)
SCALAR_HANDLER(run_any, instr->lanewise.scalar)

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

typedef struct {
    ScalarKernel kernel;
    Handler handler;
} Scalar;

#define OWN(name) \
    { name, run_##name }
#define INTS(id) \
    { [TLY_I32] = OWN(id##_32), [TLY_I64] = OWN(id##_64) }

static Scalar find_scalar(const TlyLaneOp *op) {
    static const Scalar by_op[TLY_OP_COUNT][TLY_ELEM_COUNT] = {
#define INT_OP(id, ...) [TLY_OP_##id] = INTS(id),
#define FLOAT_OP(id, ...) [TLY_OP_##id] = {[TLY_F32] = OWN(id##_32)},
#include "compiler/ir/ops.def"
        [TLY_OP_ADDPTR] = INTS(advance),
        [TLY_OP_EXTSI] = {[TLY_I32] = OWN(extend_32)},
    };
    static const Scalar by_predicate[TLY_CMP_COUNT][TLY_ELEM_COUNT] = {
#define INT_PREDICATE(id, ...) [TLY_CMP_##id] = INTS(id),
#define FLOAT_PREDICATE(id, ...) [TLY_CMP_##id] = {[TLY_F32] = OWN(id##_32)},
#include "compiler/ir/predicates.def"
    };
    if (op->code == TLY_OP_SITOFP && op->from == TLY_I32 && op->to == TLY_F32) return (Scalar)OWN(float_of_32);
    if (op->code == TLY_OP_TRUNCI && op->to == TLY_I32) return (Scalar)OWN(truncate_64);
    if (op->code == TLY_OP_EXTUI || op->code == TLY_OP_BITCAST) return (Scalar)OWN(same_bits);
    if (op->code == TLY_OP_SELECT) return (Scalar)OWN(choose);
    bool is_logic =
        op->from == TLY_I1 && (op->code == TLY_OP_ANDI || op->code == TLY_OP_ORI || op->code == TLY_OP_XORI);
    Scalar own = tly_ops[op->code].form == TLY_FORM_COMPARE ? by_predicate[op->predicate][op->from]
                                                            : by_op[op->code][is_logic ? TLY_I32 : op->from];
    return own.kernel ? own : (Scalar){tly_lane_is_builtin(op->code) ? evaluate : by_vector, run_any};
}

ScalarKernel tly_scalar_kernel(const TlyLaneOp *op) { return find_scalar(op).kernel; }
Handler tly_scalar_handler(const TlyLaneOp *op) { return find_scalar(op).handler; }
