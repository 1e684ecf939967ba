/* The sites of a kernel: its inlined ops, numbered in the order of a walk, with what a trace says of each. */
#pragma once

#include "compiler/ir/ir.h"

enum {
    TLY_MAX_SITES = 100 * 1000,
    TLY_LOG2_KEPT_LANES = 14, /* a larger tile is sampled */
};

typedef enum { TLY_MARK_READ = 1, TLY_MARK_WRITTEN = 2, TLY_MARK_MASKED = 4, TLY_MARK_STRAY = 8 } TlyTraceMark;

typedef struct {
    const TlyOp *op;
    const TlyValue *value; /* what it binds, writes or gives; or NULL */
    TlyType type;          /* of that value; a descriptor counts as its base */
    uint32_t kept;         /* the bits of a lane's index that are recorded; the others are 0 */
    int32_t source;        /* the site that made the value, or -1 for a parameter */
    uint32_t depth;        /* of its region */
    uint64_t flops;        /* each time that it runs, leaving out those of an atomic */
    uint8_t marks;         /* that it leaves on memory, if it is an access */
    bool is_unsigned;
    bool is_combiner; /* it is in the region of a reduce, scan or map */
} TlySite;

/* NULL if there are too many, or memory runs out. */
const TlySite *tly_list_sites(const TlyFunc *func, TlyArena *arena, uint32_t *count, TlyError *error);

/* A copy of an inlined module in which site n is at line n + 1, so that whatever a compiler says of a line, it says
 * of one site. */
TlyModule *tly_numbered_module(const TlyModule *module, TlyError *error);
