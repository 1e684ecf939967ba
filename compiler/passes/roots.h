/* Which parameters each pointer comes from. */
#pragma once

#include "compiler/ir/ir.h"

/* A set of parameters, by their index modulo 64. It is empty for a pointer of unknown origin. The GPU compiler takes
 * accesses not to overlap unless their sets do. */
typedef uint64_t Roots;

/* Those of each pointer or descriptor, by value id. NULL if memory runs out. */
const Roots *tly_find_roots(const TlyFunc *func, TlyArena *arena);
