/* Open addressing with linear probes. Records never move. */
#include "compiler/ir/text/table.h"

#include <string.h>

struct TlyTableEntry {
    void *record;
    size_t length;
    char key[];
};

static TlyTableEntry **find_slot(const TlyTable *table, const void *key, size_t length) {
    uint64_t hash = 0xcbf29ce484222325ULL; /* FNV-1a */
    for (size_t i = 0; i < length; i++) hash = (hash ^ ((const uint8_t *)key)[i]) * 0x100000001b3ULL;
    for (size_t at = hash ^ (hash >> 32);; at++) {
        TlyTableEntry **slot = &table->slots[at & (table->capacity - 1)];
        if (!*slot || ((*slot)->length == length && memcmp((*slot)->key, key, length) == 0)) return slot;
    }
}

void *tly_table_find(const TlyTable *table, const void *key, size_t length) {
    const TlyTableEntry *entry = table->count ? *find_slot(table, key, length) : NULL;
    return entry ? entry->record : NULL;
}

void *tly_table_enter(TlyTable *table, TlyArena *arena, const void *key, size_t length, size_t size) {
    if (2 * table->count >= table->capacity) {
        size_t capacity = TLY_MAX(8, 2 * table->capacity);
        TlyTable grown = {TLY_NEW(arena, TlyTableEntry *, capacity), table->count, capacity};
        if (!grown.slots) return NULL;
        for (size_t i = 0; i < table->capacity; i++) {
            TlyTableEntry *entry = table->slots[i];
            if (entry) *find_slot(&grown, entry->key, entry->length) = entry;
        }
        *table = grown;
    }
    TlyTableEntry **slot = find_slot(table, key, length);
    if (*slot) return (*slot)->record;
    TlyTableEntry *entry = tly_arena_alloc(arena, 1, sizeof *entry + length);
    if (!entry) return NULL;
    entry->record = tly_arena_alloc(arena, 1, size);
    if (!entry->record) return NULL;
    entry->length = length;
    memcpy(entry->key, key, length);
    table->count++;
    *slot = entry;
    return entry->record;
}
