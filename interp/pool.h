/* Each thread keeps the tile buffers that it has used, by size, so a warm kernel never calls malloc.
 * The last one freed is the next one taken, while it is still in cache. */
#pragma once

#include "interp/tile.h"

enum { LOG2_LEAST_BUFFER = 9, BUFFER_SIZES = 32, RECENT_OPS = 32 };

typedef struct {
    const Isa *isa;
    Lanewise lanewise;
} RecentOp;

typedef struct {
    Buffer *free[BUFFER_SIZES];
    size_t bytes;                    /* in use and free */
    RecentOp recent_ops[RECENT_OPS]; /* kernels that were looked up while running */
} Pool;

/* This thread's pool, or NULL when memory runs out. */
Pool *tly_thread_pool(void);
void tly_pool_destroy(void *pool);
Buffer *tly_pool_grow(Pool *pool, unsigned log2_size);
/* Gives memory back after a launch with unusually large tiles. */
void tly_pool_trim(Pool *pool);

static inline void pool_put(Pool *pool, Buffer *buffer) {
    buffer->next = pool->free[buffer->log2_size];
    pool->free[buffer->log2_size] = buffer;
}
