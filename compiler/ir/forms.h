/* The type rule of each form of op. */
#pragma once

#include "compiler/ir/ir.h"

/* What is wrong with an op whose values and regions are well formed, to follow its name; or NULL. */
const char *tly_form_fault(const TlyOp *op);

/* The type of operand 0 or 1 of a dot_scaled once its packed values are spread out. */
TlyType tly_scaled_operand_shape(const TlyOp *op, unsigned operand);
