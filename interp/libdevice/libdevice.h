/* NVIDIA's libdevice on the CPU. Results are the same bits on every machine. */
#pragma once

#include "compiler/ir/ir.h"

/* Computes `lanes` results. Operands and results are packed arrays of the op's element types,
 * and `out` overlaps no operand. */
typedef void (*TlyExternFn)(void *out, const void *const *operands, size_t lanes);

/* The function that an extern op names, built for `isa` (see TlyLaunch). Fails if the symbol is unknown,
 * or if the op's types are not the function's. */
TlyExternFn tly_libdevice_find(const TlyOp *op, const char *isa, TlyError *error);
