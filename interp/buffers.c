/* The life of a buffer. A contiguous load borrows users' memory, and is copied only if something may write there
 * while its result is still alive. */
#include "interp/program.h"

Buffer *tly_grow_pool(Program *program, unsigned log2_size) {
    Buffer *buffer = tly_pool_grow(program->worker->pool, log2_size);
    if (!buffer) tly_program_fail(program, TLY_ERROR_MEMORY, NULL, "out of memory for tiles");
    return buffer;
}

static void stop_tracking(Worker *worker, uint32_t index) {
    worker->borrowed[index]->is_borrowed = false;
    worker->borrowed[index] = worker->borrowed[--worker->borrowed_count];
}

void tly_stop_borrowing(Worker *worker, Buffer *buffer) {
    for (uint32_t i = 0; buffer->is_borrowed; i++)
        if (worker->borrowed[i] == buffer) stop_tracking(worker, i);
}

void tly_return_borrowed(Worker *worker, uint64_t low, uint64_t high) {
    for (uint32_t i = worker->borrowed_count; i-- > 0;) {
        Buffer *buffer = worker->borrowed[i];
        uint64_t begin = (uintptr_t)buffer->data, size = 1ULL << buffer->log2_size;
        if (begin >= high || begin + size <= low) continue;
        buffer->data = memcpy(buffer->bytes, buffer->data, size);
        stop_tracking(worker, i);
    }
}
