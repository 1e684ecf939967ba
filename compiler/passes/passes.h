/* Rewrites of verified IR. None changes a bit of what a kernel computes. */
#pragma once

#include "compiler/ir/ir.h"

/* Inlines every call, so that the kernel is the only function left. Refuses recursion. */
bool tly_inline(TlyModule *module, TlyError *error);

/* After inlining: drops variable bindings, then folds, merges, hoists and removes dead code. */
bool tly_optimize(TlyModule *module, TlyError *error);
