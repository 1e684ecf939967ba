/* Programs that run on a cluster of blocks. */
#pragma once

#include "compiler/ir/ir.h"

enum { MAX_CLUSTER = 8 };

/* Rewrites optimized IR as the program of one block, and gives how many blocks, of at most `most`, share the work.
 * They are neighbours along axis 0 of the grid. The attribute `bits` of each load then has the bits of a block's
 * rank that the load does not depend on. */
uint32_t tly_split_among_blocks(TlyModule *module, uint32_t most, TlyError *error);
