/* The bytes of a recording: pieces that are each stored once, and known by their offset. */
#pragma once

#include <stdbool.h>

#include "interp/checkers/map.h"

/* Zero-initialise these. Once memory has run out, they take nothing more. */
typedef struct {
    char *data;
    size_t size, capacity;
    bool has_failed;
} Bytes;

typedef struct {
    Bytes bytes;
    Map known;
} Heap;

/* The offset of some bytes that follow their count, a uint64_t, and are aligned like it. No piece is at 0. */
typedef uint32_t Piece;

void tly_bytes_append(Bytes *bytes, const void *data, size_t size);
/* 0 if memory has run out. */
Piece tly_heap_add(Heap *heap, const void *data, size_t size);
void tly_heap_free(Heap *heap);
