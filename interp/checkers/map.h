/* A hash map from pairs of words to pointers. Nothing is ever removed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t first, second; /* `first` is 0 in an unused entry */
    void *value;
} MapEntry;

/* Zero-initialise to get an empty map. */
typedef struct {
    MapEntry *entries;
    size_t count, capacity;
} Map;

static inline uint64_t mix_words(uint64_t first, uint64_t second) {
    uint64_t hash = (first ^ first >> 31) * 0x9e3779b97f4a7c15 + second;
    hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9;
    return hash ^ hash >> 29;
}

void *tly_map_find(const Map *map, uint64_t first, uint64_t second);
/* Where the key's value is kept until the next call; it starts as NULL. NULL if memory ran out. `first` is not 0. */
void **tly_map_place(Map *map, uint64_t first, uint64_t second);
void tly_map_free(Map *map);
