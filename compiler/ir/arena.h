/* A bump allocator. Everything in it is freed at once. */
#pragma once

#include <stddef.h>

#define TLY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TLY_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TLY_MAX(a, b) ((a) > (b) ? (a) : (b))
#if defined(__MINGW32__) && !defined(__clang__)
#define TLY_PRINTF(format_index) __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#else
#define TLY_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#endif

typedef struct TlyArenaChunk TlyArenaChunk;

/* Zero-initialise to get an empty arena. */
typedef struct {
    TlyArenaChunk *chunks;
    char *next, *end;
} TlyArena;

/* Zeroed memory, or NULL when there is none. An empty request succeeds. */
void *tly_arena_alloc(TlyArena *arena, size_t count, size_t size);
#define TLY_NEW(arena, Type, count) ((Type *)tly_arena_alloc(arena, count, sizeof(Type)))

/* A terminated copy of `length` bytes. */
const char *tly_arena_strndup(TlyArena *arena, const char *text, size_t length);
const char *tly_arena_strdup(TlyArena *arena, const char *text);
void tly_arena_free(TlyArena *arena);
