/* What a kernel says, as a format and arguments for a vendor's printf. After a failure, the format may be NULL. */
#pragma once

#include "compiler/gpu/target.h"

enum { TLY_GRID_AXES = 3 };

typedef struct {
    char *format;
    size_t length, size;
    TlyReg args[TLY_GRID_AXES + TLY_MAX_RANK + 1]; /* i32, i64 or f64 */
    unsigned count;
} TlyLine;

/* For the arguments of a target's `print`. */
TlyLine tly_printed_line(const TlyThread *thread, const TlyOp *op, unsigned operand, const TlyReg *coordinates,
                         TlyReg value);
/* For a failed assert, in the words of CUDA's driver. */
TlyLine tly_failure_line(const TlyThread *thread, const TlyOp *op);
