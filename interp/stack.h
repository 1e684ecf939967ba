/* A kernel of small tiles spends most of its time between instructions. If all its programs take the same path, they
 * can be stacked: every value that depends on the program id gains a first axis, with an entry for each of several
 * programs. */
#pragma once

#include "compiler/ir/ir.h"

/* A quotient or remainder stays symbolic in the tiles that it does not wrap in, and a larger one wraps more. */
static inline bool divides_tiles(const TlyOp *op) {
    TlyOpCode code = op->code;
    return (code == TLY_OP_DIVSI || code == TLY_OP_DIVUI || code == TLY_OP_REMSI || code == TLY_OP_REMUI) &&
           op->results[0]->type.rank;
}

/* As log2, how many programs are worth merging into one. Both are 0 if none are. */
typedef struct {
    uint8_t least, most;
} Heights;

Heights tly_find_stack_heights(const TlyFunc *func, TlyError *error);
/* Rewrites a module's kernel. Returns, by value id, whether each value that it had has gained the axis. */
const bool *tly_stack_programs(TlyModule *module, unsigned log2_programs, TlyError *error);
