/* The reader's lowest level: positions, errors, words, strings and numbers. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/ir/number.h"
#include "compiler/ir/text/reader.h"

enum { QUOTED_LENGTH = 40 };

TlyPlace *tly_reader_place(TlyReader *reader, const char *where) {
    TlyPlace *place = tly_reader_check(reader, TLY_NEW(&reader->builder.module->arena, TlyPlace, 1));
    if (!place) return NULL;
    if (where < reader->counted) { /* only an error looks back */
        reader->counted = reader->line_begin = reader->begin;
        reader->line = 0;
    }
    for (; reader->counted < where; reader->counted++) {
        if (*reader->counted != '\n') continue;
        reader->line++;
        reader->line_begin = reader->counted + 1;
    }
    place->in_text = (TlyLoc){reader->file, NULL, reader->line + 1, (uint32_t)(where - reader->line_begin)};
    place->source = &place->in_text;
    return place;
}

static void report(TlyReader *reader, TlyErrorKind kind, const char *where, const char *format, va_list args) {
    const TlyPlace *place = tly_reader_ok(reader) ? tly_reader_place(reader, where) : NULL;
    if (place) tly_vfail(reader->builder.error, kind, &place->in_text, format, args);
}

bool tly_reader_fail(TlyReader *reader, const char *where, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(reader, TLY_ERROR_PROGRAM, where, format, args);
    va_end(args);
    return false;
}

bool tly_reader_refuse(TlyReader *reader, const char *where, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(reader, TLY_ERROR_LIMIT, where, format, args);
    va_end(args);
    return false;
}

bool tly_reader_expected(TlyReader *reader, const char *what) {
    const char *at = tly_scan_here(reader);
    int length = 0;
    while (length < QUOTED_LENGTH && isgraph((uint8_t)at[length])) length++;
    if (at == reader->end) return tly_reader_fail(reader, at, "expected %s, but the text ends", what);
    if (!length) return tly_reader_fail(reader, at, "expected %s, found the byte 0x%02X", what, (uint8_t)*at);
    return tly_reader_fail(reader, at, "expected %s, found '%.*s'", what, length, at);
}

void *tly_reader_check(TlyReader *reader, void *allocation) {
    if (!allocation) tly_fail_memory(reader->builder.error);
    return allocation;
}

bool tly_reader_grow(TlyReader *reader, void **items, uint32_t count, uint32_t *capacity, size_t size) {
    if (!tly_reader_ok(reader)) return false;
    if (count < *capacity) return true;
    void *grown = tly_reader_check(reader, tly_arena_alloc(&reader->scratch, 2 * (size_t)count + 2, size));
    if (!grown) return false;
    if (count) memcpy(grown, *items, count * size);
    *items = grown;
    *capacity = 2 * count + 2;
    return true;
}

const char *tly_scan_here(TlyReader *reader) {
    const char *at = tly_reader_ok(reader) ? reader->at : reader->end;
    while (isspace((uint8_t)*at) || (at[0] == '/' && at[1] == '/')) at += *at == '/' ? strcspn(at, "\n") : 1;
    return reader->at = at;
}

static bool is_word_byte(char byte) { return isalnum((uint8_t)byte) || byte == '_' || byte == '$' || byte == '.'; }

bool tly_span_is(TlySpan span, const char *text) {
    return strlen(text) == span.length && memcmp(span.text, text, span.length) == 0;
}

bool tly_scan_accept_span(TlyReader *reader, TlySpan token) {
    const char *at = tly_scan_here(reader);
    if (strncmp(at, token.text, token.length) != 0) return false;
    if (is_word_byte(token.text[token.length - 1]) && is_word_byte(at[token.length])) return false;
    reader->at += token.length;
    return true;
}

bool tly_scan_accept(TlyReader *reader, const char *token) {
    return tly_scan_accept_span(reader, (TlySpan){token, strlen(token)});
}

bool tly_scan_expect(TlyReader *reader, const char *token) {
    if (tly_scan_accept(reader, token)) return true;
    char quoted[QUOTED_LENGTH];
    snprintf(quoted, sizeof quoted, "'%s'", token);
    return tly_reader_expected(reader, quoted);
}

TlySpan tly_scan_word(TlyReader *reader) {
    const char *begin = tly_scan_here(reader);
    while (is_word_byte(*reader->at)) reader->at++;
    return (TlySpan){begin, (size_t)(reader->at - begin)};
}

TlySpan tly_scan_name(TlyReader *reader, char sigil) {
    TlySpan name = {tly_scan_here(reader), 0};
    if (*name.text == sigil)
        for (name.text++; is_word_byte(name.text[name.length]) || name.text[name.length] == '-';) name.length++;
    if (name.length)
        reader->at = name.text + name.length;
    else
        tly_reader_expected(reader, sigil == '%' ? "a value" : sigil == '^' ? "a block's label" : "an alias");
    return name;
}

int tly_hex_byte(const char *text) {
    if (!isxdigit((uint8_t)text[0]) || !isxdigit((uint8_t)text[1])) return -1;
    return (int)strtol((char[]){text[0], text[1], 0}, NULL, 16);
}

/* Moves past a string, and gives what is between its quotes. */
static TlySpan scan_quoted(TlyReader *reader) {
    const char *quote = tly_scan_here(reader), *at = quote + 1;
    if (*quote != '"') {
        tly_reader_expected(reader, "a string");
        return (TlySpan){quote, 0};
    }
    while (*at && *at != '"' && *at != '\n') at += at[0] == '\\' && at[1] ? 2 : 1;
    if (*at == '"')
        reader->at = at + 1;
    else
        tly_reader_fail(reader, quote, "this string has no closing quote");
    return (TlySpan){quote + 1, (size_t)(at - quote - 1)};
}

const char *tly_scan_string(TlyReader *reader, TlyArena *arena) {
    TlySpan span = scan_quoted(reader);
    char *text = tly_reader_ok(reader) ? tly_reader_check(reader, TLY_NEW(arena, char, span.length + 1)) : NULL;
    if (!text) return "";
    for (size_t from = 0, to = 0; from < span.length; to++) {
        const char *at = span.text + from;
        int byte = *at == '\\' ? tly_hex_byte(at + 1) : -1;
        from += *at != '\\' ? 1 : byte < 0 ? 2 : 3;
        if (*at != '\\')
            text[to] = *at;
        else if (byte > 0)
            text[to] = (char)byte;
        else if (at[1] == 'n' || at[1] == 't')
            text[to] = at[1] == 'n' ? '\n' : '\t';
        else if (at[1] == '\\' || at[1] == '"')
            text[to] = at[1];
        else
            tly_reader_fail(reader, at, "a string cannot hold this escape");
    }
    return text;
}

const char *tly_scan_symbol(TlyReader *reader, TlyArena *arena) {
    if (!tly_scan_expect(reader, "@") || tly_scan_peek(reader) == '"') return tly_scan_string(reader, arena);
    TlySpan word = tly_scan_word(reader);
    if (!word.length) tly_reader_expected(reader, "a function's name");
    const char *name = tly_reader_check(reader, (void *)tly_arena_strndup(arena, word.text, word.length));
    return name ? name : "";
}

bool tly_scan_bool(TlyReader *reader) {
    if (tly_scan_accept(reader, "true")) return true;
    return !tly_scan_accept(reader, "false") && tly_reader_expected(reader, "true or false");
}

static bool starts_number(const char *at) { return isdigit((uint8_t)at[*at == '-']); }

int64_t tly_scan_integer(TlyReader *reader, int64_t lowest, int64_t highest) {
    const char *begin = tly_scan_here(reader);
    if (!starts_number(begin)) return lowest + tly_reader_expected(reader, "an integer");
    errno = 0;
    int64_t value = strtoll(begin, (char **)&reader->at, 10);
    if (!errno && value >= lowest && value <= highest) return value;
    tly_reader_fail(reader, begin, "expected an integer from %" PRId64 " to %" PRId64, lowest, highest);
    return lowest;
}

uint64_t tly_scan_lane(TlyReader *reader, TlyElem elem) {
    const char *begin = tly_scan_here(reader);
    if (elem == TLY_I1 && !starts_number(begin)) return tly_scan_bool(reader);
    if (!starts_number(begin)) return tly_reader_expected(reader, "a number");
    bool negative = *begin == '-', is_hex = begin[negative] == '0' && begin[negative + 1] == 'x';
    if (tly_elem_is_float(elem) && !is_hex)
        return tly_float_encode(elem, strtod(begin, (char **)&reader->at), TLY_ROUND_NEAREST_EVEN);
    errno = 0;
    uint64_t magnitude = strtoull(begin + negative, (char **)&reader->at, is_hex ? 16 : 10);
    uint64_t ones = tly_low_bits(~0ULL, tly_elem_bits(elem));
    if (errno || magnitude > (negative ? ones / 2 + 1 : ones) || (negative && tly_elem_is_float(elem)))
        return tly_reader_fail(reader, begin, "this number does not fit in %s", tly_elem_name(elem));
    return (negative ? 0 - magnitude : magnitude) & ones;
}

void tly_scan_skip_token(TlyReader *reader) {
    if (tly_scan_peek(reader) == '"')
        scan_quoted(reader);
    else if (!tly_scan_accept(reader, "->") && !tly_scan_word(reader).length && reader->at < reader->end)
        reader->at++;
}

void tly_scan_skip_group(TlyReader *reader) {
    size_t open = 0;
    do {
        char next = tly_scan_peek(reader);
        bool closes = next && strchr(")]}>", next);
        if (!next || (closes && !open)) {
            tly_reader_expected(reader, open ? "a closing bracket" : "an attribute");
            return;
        }
        if (closes)
            open--;
        else if (strchr("([{<", next))
            open++;
        tly_scan_skip_token(reader);
    } while (open);
}
