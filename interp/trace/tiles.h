/* The lanes of a tile, as the page reads them. */
#pragma once

#include "interp/trace/heap.h"
#include "interp/trace/sites.h"

typedef struct {
    uint64_t words[1 << TLY_LOG2_KEPT_LANES];
} TileSpace;

/* Stores the lanes under `kept`. Floats narrower than f32 become that, and pointers become counts of `unit` bytes
 * from `base`. If each bit of a lane's index adds a fixed amount to its bits, the piece has only the first lane and
 * those amounts, and is known by being shorter. */
Piece tly_store_tile(Heap *heap, TileSpace *space, const void *lanes, TlyElem elem, uint32_t kept, uint64_t base,
                     size_t unit);
