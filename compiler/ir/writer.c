#include "compiler/ir/writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_PIECE = 128 };

/* Room for that many more bytes, and a terminator. */
static bool reserve(TlyWriter *writer, size_t more) {
    if (writer->failed || more < writer->capacity - writer->length) return !writer->failed;
    size_t capacity = 2 * writer->capacity + more + 1;
    char *text = realloc(writer->text, capacity);
    if (!text) return !(writer->failed = true);
    writer->text = text;
    writer->capacity = capacity;
    return true;
}

void tly_write_bytes(TlyWriter *writer, const char *bytes, size_t length) {
    if (!reserve(writer, length)) return;
    memcpy(writer->text + writer->length, bytes, length);
    writer->length += length;
}

void tly_write(TlyWriter *writer, const char *text) { tly_write_bytes(writer, text, strlen(text)); }

void tly_writef(TlyWriter *writer, const char *format, ...) {
    for (size_t needed = USUAL_PIECE; reserve(writer, needed);) {
        size_t room = writer->capacity - writer->length;
        va_list args;
        va_start(args, format);
        int length = vsnprintf(writer->text + writer->length, room, format, args);
        va_end(args);
        writer->failed = length < 0;
        if ((needed = (size_t)length) >= room) continue;
        writer->length += needed;
        return;
    }
}

char *tly_writer_finish(TlyWriter *writer) {
    if (reserve(writer, 0)) {
        writer->text[writer->length] = '\0';
        return writer->text;
    }
    free(writer->text);
    return NULL;
}
