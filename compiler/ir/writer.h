/* Text that grows in memory. Running out of memory is noticed once, at the end. */
#pragma once

#include <stdbool.h>

#include "compiler/ir/arena.h"

/* Zero-initialise to get an empty one. */
typedef struct {
    char *text;
    size_t length, capacity;
    bool failed;
} TlyWriter;

void tly_write_bytes(TlyWriter *writer, const char *bytes, size_t length);
void tly_write(TlyWriter *writer, const char *text);
void tly_writef(TlyWriter *writer, const char *format, ...) TLY_PRINTF(2);

/* The terminated text, which the caller frees; NULL if memory ran out. `length` stays valid. */
char *tly_writer_finish(TlyWriter *writer);
