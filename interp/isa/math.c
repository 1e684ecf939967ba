/* The transcendental rows of the op table, by SLEEF's deterministic variants or by polynomials.h. */
#include "interp/isa/polynomials.h"
#include "interp/isa/sleef_names.h"
#include "interp/libdevice/special.h"

#define SLEEF_KERNEL(name, Real, Bits, Vector, function, canonical)                                   \
    LANE_KERNEL(name) {                                                                               \
        Real *out = result;                                                                           \
        for (size_t block = begin; block < end; block += BLOCK, out += BLOCK) {                       \
            const Real *x = operand_block(in[0], block, sizeof(Real));                                \
            for (size_t i = 0; i < TLY_MIN(BLOCK, end - block); i += sizeof(Vector) / sizeof(Real)) { \
                Vector lanes;                                                                         \
                memcpy(&lanes, x + i, sizeof lanes);                                                  \
                lanes = function(lanes);                                                              \
                memcpy(out + i, &lanes, sizeof lanes);                                                \
            }                                                                                         \
            INDEPENDENT for (int i = 0; i < BLOCK; i++)((Bits *)out)[i] = canonical(out[i]);          \
        }                                                                                             \
    }

#define MATH_OP(id, text, sleef, ulps, meaning)                                                     \
    SLEEF_KERNEL(id##_32, float, uint32_t, TlySleefF32, TLY_SLEEF_F32(sleef, ulps), tly_canonicalf) \
    SLEEF_KERNEL(id##_64, double, uint64_t, TlySleefF64, TLY_SLEEF_F64(sleef, ulps), tly_canonical)
#include "compiler/ir/ops.def"

#define POLYNOMIAL_KERNEL(name) \
    BLOCK_KERNEL(name##_32, uint32_t, float, char, char, out[i] = unless_nan(x[i], name(x[i])))
POLYNOMIAL_KERNEL(polynomial_exp)
POLYNOMIAL_KERNEL(polynomial_exp2)
POLYNOMIAL_KERNEL(polynomial_erf)

static inline TlySleefF64 exp_to_the_top(TlySleefF64 lanes) {
    enum { WIDTH = sizeof lanes / sizeof(double) };
    double x[WIDTH], powers[WIDTH];
    memcpy(x, &lanes, sizeof x);
    lanes = TLY_SLEEF_F64(exp, u10)(lanes);
    memcpy(powers, &lanes, sizeof powers);
    for (int i = 0; i < WIDTH; i++)
        if (x[i] > TLY_LARGE_EXPONENT) powers[i] = tly_large_exp(x[i]);
    memcpy(&lanes, powers, sizeof lanes);
    return lanes;
}
SLEEF_KERNEL(whole_exp_64, double, uint64_t, TlySleefF64, exp_to_the_top, tly_canonical)

LaneKernel PER_ISA(math)(const TlyLaneOp *op) {
    static const LaneKernel own[TLY_OP_COUNT] = {
        [TLY_OP_EXP] = polynomial_exp_32, [TLY_OP_EXP2] = polynomial_exp2_32, [TLY_OP_ERF] = polynomial_erf_32};
    if (op->from == TLY_F32 && own[op->code]) return own[op->code];
    if (op->from == TLY_F64 && op->code == TLY_OP_EXP) return whole_exp_64;
    static const LaneKernel kernels[TLY_OP_COUNT][2] = {
#define MATH_OP(id, ...) [TLY_OP_##id] = {id##_32, id##_64},
#include "compiler/ir/ops.def"
    };
    return op->from == TLY_F32 || op->from == TLY_F64 ? kernels[op->code][op->from == TLY_F64] : NULL;
}
