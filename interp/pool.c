#include "interp/pool.h"

#include <pthread.h>
#include <stdlib.h>

enum { KEPT_BYTES = 16 << 20 };

static pthread_key_t pool_key;
static bool has_key;

static void shrink(Pool *pool, size_t limit) {
    for (unsigned log2_size = BUFFER_SIZES; log2_size-- > 0;) {
        while (pool->free[log2_size] && pool->bytes > limit) {
            Buffer *buffer = pool->free[log2_size];
            pool->free[log2_size] = buffer->next;
            pool->bytes -= (size_t)1 << log2_size;
            free(buffer);
        }
    }
}

static void destroy_pool(void *pool) {
    shrink(pool, 0);
    free(pool);
}

static void create_key(void) { has_key = pthread_key_create(&pool_key, destroy_pool) == 0; }

Pool *tly_thread_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    if (!has_key) return NULL;
    Pool *pool = pthread_getspecific(pool_key);
    if (pool) return pool;
    pool = calloc(1, sizeof *pool);
    if (pool && pthread_setspecific(pool_key, pool) == 0) return pool;
    free(pool);
    return NULL;
}

Buffer *tly_pool_grow(Pool *pool, unsigned log2_size) {
    size_t size = (size_t)1 << log2_size;
    Buffer *buffer = aligned_alloc(_Alignof(Buffer), sizeof(Buffer) + size);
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
