/* Shadows: an observer's own `shadow_size` bytes for each lane of each value. A value without one counts as all zeros.
 *
 * The interpreter carries shadows through `if`, `for` and `while`, frees them with their values, and moves them with
 * the lanes in splat, unsplat, expand_dims, broadcast, reshape, trans, join, split, cat and gather. Any other result
 * has none until the observer gives it one, on TLY_AFTER_OP; nor has an argument of a reduce, scan or map's region. */
#pragma once

#include "interp/observer.h"

/* False for a NULL value too. */
bool tly_has_shadow(const TlyProgram *program, const TlyValue *value);

/* An entry for each lane, or NULL if the value is NULL or has no shadow. They last until `notify` returns, or
 * the value is given another shadow. */
const void *tly_shadow(TlyProgram *program, const TlyValue *value);

/* Gives a value a new shadow of zeros, to fill in at once. A splat, unsplat or expand_dims shares the shadow of its
 * operand, so it may not be given one. NULL if memory ran out, which fails the program. */
void *tly_shadow_create(TlyProgram *program, const TlyValue *value);

/* The same, but it starts as a copy of the one that the value has, if any. */
void *tly_shadow_edit(TlyProgram *program, const TlyValue *value);

/* Gives `to` the shadow of a scalar, or of a value with as many lanes. A NULL `from` takes it away. */
void tly_shadow_share(TlyProgram *program, const TlyValue *to, const TlyValue *from);
