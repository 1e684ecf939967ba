/* Shorthands for passes that build ops. They work out the result's type, and pass on the NULL of a failed builder. */
#pragma once

#include "compiler/ir/builder.h"

/* A constant of the type of `model`. */
TlyValue *tly_make_like(TlyBuilder *builder, const TlyValue *model, uint64_t bits);
TlyValue *tly_make_unary(TlyBuilder *builder, TlyOpCode code, TlyValue *x);
/* The result has the type of x. */
TlyValue *tly_make_binary(TlyBuilder *builder, TlyOpCode code, TlyValue *x, TlyValue *y);
TlyValue *tly_make_with_constant(TlyBuilder *builder, TlyOpCode code, TlyValue *x, uint64_t bits);
TlyValue *tly_make_compare(TlyBuilder *builder, TlyPredicate predicate, TlyValue *x, TlyValue *y);
TlyValue *tly_make_select(TlyBuilder *builder, TlyValue *condition, TlyValue *yes, TlyValue *no);

/* These two give x itself if it has that type already. Floats are rounded to nearest. */
TlyValue *tly_make_cast(TlyBuilder *builder, TlyOpCode code, TlyValue *x, TlyElem elem);
TlyValue *tly_make_float(TlyBuilder *builder, TlyValue *x, TlyElem elem);

/* Moves the lanes of x into `shape` by splat, broadcast or reshape. */
TlyValue *tly_make_shaped(TlyBuilder *builder, TlyOpCode code, TlyValue *x, TlyType shape);
TlyValue *tly_make_expanded(TlyBuilder *builder, TlyValue *x, unsigned axis);
/* Exchanges `axis` and the one after it. */
TlyValue *tly_make_swapped(TlyBuilder *builder, TlyValue *x, unsigned axis);
TlyValue *tly_make_join(TlyBuilder *builder, TlyValue *x, TlyValue *y);

/* The scalar that every lane of a splat or constant holds, or NULL if the tile is neither. */
TlyValue *tly_make_uniform_lane(TlyBuilder *builder, TlyValue *tile);
bool tly_is_uniform(const TlyValue *tile);

/* A value that takes over the place of `model` among an op's results or a block's arguments. */
TlyValue *tly_make_sibling(TlyBuilder *builder, const TlyValue *model, TlyType type);

/* Defines `old`, which has lost its place, as a copy of `value`. It keeps its uses, name and hints. */
void tly_make_copy(TlyBuilder *builder, TlyValue *old, TlyValue *value);
