#include "compiler/ir/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_SIZE = 32 * 1024, ALIGNMENT = alignof(max_align_t) };

struct TlyArenaChunk {
    TlyArenaChunk *next;
    alignas(ALIGNMENT) char bytes[];
};

static char *add_chunk(TlyArena *arena, size_t size) {
    TlyArenaChunk *chunk = calloc(1, sizeof *chunk + size);
    if (!chunk) return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *tly_arena_alloc(TlyArena *arena, size_t count, size_t size) {
    if (size && count > SIZE_MAX / 2 / size) return NULL;
    size_t bytes = (TLY_MAX(count * size, 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > CHUNK_SIZE / 4) return add_chunk(arena, bytes);
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        char *fresh = add_chunk(arena, CHUNK_SIZE);
        if (!fresh) return NULL;
        arena->next = fresh;
        arena->end = fresh + CHUNK_SIZE;
    }
    arena->next += bytes;
    return arena->next - bytes;
}

const char *tly_arena_strndup(TlyArena *arena, const char *text, size_t length) {
    char *copy = TLY_NEW(arena, char, length + 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

const char *tly_arena_strdup(TlyArena *arena, const char *text) { return tly_arena_strndup(arena, text, strlen(text)); }

void tly_arena_free(TlyArena *arena) {
    for (TlyArenaChunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (TlyArena){0};
}
