/* Open addressing, at most half full. */
#include "interp/checkers/map.h"

#include <stdbool.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 64 };

static MapEntry *probe(const Map *map, uint64_t first, uint64_t second) {
    for (size_t at = mix_words(first, second);; at++) {
        MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->first || (entry->first == first && entry->second == second)) return entry;
    }
}

static bool grow(Map *map) {
    Map grown = {NULL, map->count, map->capacity ? 2 * map->capacity : FIRST_CAPACITY};
    if (!(grown.entries = calloc(grown.capacity, sizeof *grown.entries))) return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].first) *probe(&grown, map->entries[i].first, map->entries[i].second) = map->entries[i];
    free(map->entries);
    *map = grown;
    return true;
}

void *tly_map_find(const Map *map, uint64_t first, uint64_t second) {
    return map->count ? probe(map, first, second)->value : NULL;
}

void **tly_map_place(Map *map, uint64_t first, uint64_t second) {
    if (2 * map->count >= map->capacity && !grow(map)) return NULL;
    MapEntry *entry = probe(map, first, second);
    if (!entry->first) {
        *entry = (MapEntry){first, second};
        map->count++;
    }
    return &entry->value;
}

void tly_map_free(Map *map) { free(map->entries); }
