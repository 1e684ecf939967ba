/* Loops make the same masks and offsets again and again, so pieces are looked up by a hash of their bytes. */
#include "interp/trace/heap.h"

#include <stdlib.h>
#include <string.h>

void tly_bytes_append(Bytes *bytes, const void *data, size_t size) {
    if (!bytes->has_failed && size > bytes->capacity - bytes->size) {
        size_t capacity = 2 * (bytes->size + size);
        char *grown = capacity <= UINT32_MAX ? realloc(bytes->data, capacity) : NULL;
        bytes->has_failed = !grown;
        if (grown) *bytes = (Bytes){grown, bytes->size, capacity};
    }
    if (bytes->has_failed || !size) return;
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
}

static uint64_t hash_of(const char *data, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, data + at, size - at < sizeof word ? size - at : sizeof word);
        hash = mix_words(hash, word);
    }
    return hash;
}

Piece tly_heap_add(Heap *heap, const void *data, size_t size) {
    Bytes *bytes = &heap->bytes;
    void **place = tly_map_place(&heap->known, size + 1, hash_of(data, size));
    if (!place) bytes->has_failed = true;
    if (bytes->has_failed) return 0;
    Piece piece = (Piece)(uintptr_t)*place;
    if (piece && (!size || memcmp(bytes->data + piece, data, size) == 0)) return piece;

    uint64_t count = size, padding = 0;
    tly_bytes_append(bytes, &count, sizeof count);
    piece = (Piece)bytes->size;
    tly_bytes_append(bytes, data, size);
    tly_bytes_append(bytes, &padding, (0 - size) % sizeof padding);
    *place = (void *)(uintptr_t)piece;
    return bytes->has_failed ? 0 : piece;
}

void tly_heap_free(Heap *heap) {
    free(heap->bytes.data);
    tly_map_free(&heap->known);
}
