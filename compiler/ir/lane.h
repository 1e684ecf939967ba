/* The value of one lane of an op. The folder and the interpreter both compute with this. */
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/ir/number.h"

/* Everything that decides a lanewise op's result, apart from its operands. */
typedef struct {
    TlyOpCode code;
    TlyElem from; /* of the last operand */
    TlyElem to;
    TlyPredicate predicate;
    TlyRounding rounding;
    bool propagate_nan;
    uint8_t pointee_size; /* for addptr */
} TlyLaneOp;

TlyLaneOp tly_lane_op(const TlyOp *op);

/* True for the lanewise ops, bar those that need a math library (MATH_OP rows and extern). */
bool tly_lane_is_builtin(TlyOpCode code);

/* Lanes are bits, zero-extended. Undefined cases give the values that ops.def lists. */
uint64_t tly_lane_eval(const TlyLaneOp *op, uint64_t a, uint64_t b, uint64_t c);
