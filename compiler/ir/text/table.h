/* A hash table from bytes to a record of the caller's choosing. It lives in an arena. */
#pragma once

#include <stdint.h>

#include "compiler/ir/arena.h"

typedef struct TlyTableEntry TlyTableEntry;

/* Zero-initialise to get an empty table. */
typedef struct {
    TlyTableEntry **slots;
    size_t count, capacity;
} TlyTable;

/* The key's record, or NULL. */
void *tly_table_find(const TlyTable *table, const void *key, size_t length);

/* The key's record, made of `size` zero bytes if the key is new. NULL when memory runs out. */
void *tly_table_enter(TlyTable *table, TlyArena *arena, const void *key, size_t length, size_t size);
