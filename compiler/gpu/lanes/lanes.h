/* What the files that lower lanewise ops share. */
#pragma once

#include <string.h>

#include "compiler/gpu/target.h"

/* An op with no lowering of its own is the intrinsic of LLVM that has its name: math.ceil is llvm.ceil. */
static inline TlyReg lower_by_name(TlyEmitter *emitter, TlyOpCode code, const TlyReg *args, unsigned count) {
    return tly_emit_intrinsic(emitter, strchr(tly_ops[code].name, '.') + 1, args, count);
}

/* One lane of an op of the form INT_UNARY or INT_BINARY. */
TlyReg tly_lower_integer(TlyEmitter *emitter, TlyOpCode code, TlyReg a, TlyReg b);

/* Whether a GPU has a packed instruction for a float op on 16-bit types. */
bool tly_float_op_packs(TlyOpCode code);
/* One lane of a float op, or a vector of two where the op packs. */
TlyReg tly_lower_float(const TlyThread *thread, const TlyLaneOp *op, const TlyReg *args);

/* Converts `count` lanes, 1 or 2, from any float to any float. */
void tly_convert_floats(const TlyThread *thread, const TlyLaneOp *op, TlyReg *lanes, unsigned count);
/* The same for any cast. */
void tly_lower_cast(const TlyThread *thread, const TlyLaneOp *op, TlyReg *lanes, unsigned count);
/* A float lane in the narrowest type that has arithmetic, and holds it exactly. */
TlyReg tly_widen_fp8(const TlyThread *thread, TlyElem elem, TlyReg lane);

/* The formats of eight bits in software. The first gives an f16, and the second takes an f32. */
TlyReg tly_decode_fp8(TlyEmitter *emitter, TlyElem elem, TlyReg byte);
TlyReg tly_encode_fp8(TlyEmitter *emitter, TlyElem elem, TlyRounding rounding, TlyReg value);

void tly_lower_inline_asm(const TlyThread *thread, const TlyOp *op, TlyReg *const *results,
                          const TlyReg *const *operands, unsigned count);

static inline TlyReg constant_like(TlyEmitter *emitter, TlyReg model, uint64_t bits) {
    return tly_emit_constant(emitter, tly_reg_type(model), bits);
}

static inline TlyReg float_constant(TlyEmitter *emitter, TlyElem elem, double value) {
    return tly_emit_constant(emitter, tly_reg_type_for(elem), tly_float_encode(elem, value, TLY_ROUND_NEAREST_EVEN));
}

static inline TlyReg compare_with(TlyEmitter *emitter, TlyPredicate predicate, TlyReg a, uint64_t b) {
    return tly_emit_compare(emitter, predicate, a, constant_like(emitter, a, b));
}

static inline TlyReg bits_of(TlyEmitter *emitter, TlyReg scalar) {
    return tly_emit_cast(emitter, TLY_BITCAST, scalar, tly_reg_int(tly_reg_bits(tly_reg_type(scalar))));
}

static inline TlyReg from_bits(TlyEmitter *emitter, TlyElem elem, TlyReg bits) {
    return tly_emit_cast(emitter, TLY_BITCAST, bits, tly_reg_type_for(elem));
}

/* Truncates an integer scalar, or widens it by `extension`. */
static inline TlyReg resize(TlyEmitter *emitter, TlyCast extension, TlyReg value, unsigned bits) {
    return tly_emit_cast(emitter, bits < tly_reg_bits(tly_reg_type(value)) ? TLY_TRUNC : extension, value,
                         tly_reg_int(bits));
}
