/* Inline PTX on the CPU. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct TlyPtx TlyPtx;

/* Parses an inline_asm op's text and constraints into `arena`. An instruction that it does not know is
 * named in the error. */
const TlyPtx *tly_ptx_parse(const TlyOp *op, TlyArena *arena, TlyError *error);

/* The running program, as assembly sees it. */
typedef struct {
    void *context;
    /* Copies `size` bytes from or to an address. False if that is outside every storage. */
    bool (*access)(void *context, uint64_t address, void *data, size_t size, bool is_write, size_t lane);
    uint32_t program_id[3], grid[3], thread;
} TlyPtxMachine;

/* Operands and results are packed arrays of `lanes` elements, and do not overlap. False if an access failed. */
bool tly_ptx_run(const TlyPtx *ptx, void *const *results, const void *const *operands, size_t lanes,
                 const TlyPtxMachine *machine);
