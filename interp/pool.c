#include "interp/pool.h"

#include <stdlib.h>

#include "platform/platform.h"

enum { KEPT_BYTES = 16 << 20 };

static void shrink(Pool *pool, size_t limit) {
    for (unsigned log2_size = BUFFER_SIZES; log2_size-- > 0;) {
        while (pool->free[log2_size] && pool->bytes > limit) {
            Buffer *buffer = pool->free[log2_size];
            pool->free[log2_size] = buffer->next;
            pool->bytes -= (size_t)1 << log2_size;
            tly_free_aligned(buffer);
        }
    }
}

void tly_pool_destroy(void *pool) {
    shrink(pool, 0);
    free(pool);
}

Pool *tly_thread_pool(void) {
    Pool *pool = tly_thread_value();
    if (pool) return pool;
    pool = calloc(1, sizeof *pool);
    if (pool && tly_keep_thread_value(pool, tly_pool_destroy)) return pool;
    free(pool);
    return NULL;
}

Buffer *tly_pool_grow(Pool *pool, unsigned log2_size) {
    size_t size = (size_t)1 << log2_size;
    Buffer *buffer = tly_allocate_aligned(_Alignof(Buffer), sizeof(Buffer) + size);
    if (!buffer) return NULL;
    /* Kernels read a whole block even where a tile is smaller. */
    memset(buffer, 0, sizeof(Buffer) + BLOCK_BYTES);
    buffer->log2_size = (uint8_t)log2_size;
    pool->bytes += size;
    return buffer;
}

void tly_pool_trim(Pool *pool) {
    if (pool->bytes > KEPT_BYTES) shrink(pool, KEPT_BYTES);
}
