/* Rewrites of verified IR. None changes a bit of what a kernel computes. */
#pragma once

#include "compiler/ir/ir.h"

/* For a GPU, before inlining: each Python op that has a body becomes a call of it. */
void tly_call_bodies(TlyModule *module);

/* Inlines every call. The other functions go, unless a Python op still has one as its body. Refuses recursion. */
bool tly_inline(TlyModule *module, TlyError *error);

/* After inlining: drops variable bindings, then folds, merges, hoists and removes dead code. */
bool tly_optimize(TlyModule *module, TlyError *error);
