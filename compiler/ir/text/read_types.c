/* Reads types and locations. */
#include <ctype.h>
#include <string.h>

#include "compiler/ir/text/reader.h"

enum { MAX_POINTER_DEPTH = 16, MAX_LOCATION_FRAMES = TLY_MAX_NESTING + 1 };

/* `descriptor` is given where the type is a descriptor's element, which shows its sign. */
static TlyElem read_elem(TlyReader *reader, TlyType *descriptor) {
    TlySpan word = tly_scan_word(reader), name = word;
    if (descriptor && name.length > 2 && strchr("su", name.text[0]) && name.text[1] == 'i') {
        descriptor->is_unsigned = name.text[0] == 'u';
        name = (TlySpan){name.text + 1, name.length - 1};
    }
    for (TlyElem elem = 0; elem < TLY_PTR; elem++)
        if (tly_span_is(name, tly_elem_name(elem))) return elem;
    reader->at = word.text;
    tly_reader_expected(reader, "a type");
    return TLY_I1;
}

/* What follows "!tt.ptr". */
TlyType tly_read_pointee(TlyReader *reader) {
    const char *where = tly_scan_here(reader);
    unsigned depth = 0;
    do {
        if (++depth > MAX_POINTER_DEPTH)
            tly_reader_refuse(reader, where, "pointer types are nested more than %d deep", MAX_POINTER_DEPTH);
        tly_scan_expect(reader, "<");
    } while (tly_scan_accept(reader, "!tt.ptr"));
    if (tly_scan_accept(reader, "tensor")) tly_reader_fail(reader, where, TLY_NO_BLOCK_POINTERS);
    TlyType type = tly_scalar(read_elem(reader, NULL));
    for (; depth; depth--) {
        if (tly_scan_accept(reader, ",")) tly_scan_integer(reader, 0, INT32_MAX); /* an address space */
        tly_scan_expect(reader, ">");
        type = tly_pointer_to(type);
    }
    return type;
}

static TlyType read_scalar_type(TlyReader *reader) {
    return tly_scan_accept(reader, "!tt.ptr") ? tly_read_pointee(reader) : tly_scalar(read_elem(reader, NULL));
}

/* What follows "tensor". */
static TlyType read_tile_type(TlyReader *reader, bool is_descriptor) {
    TlyType shape = {0};
    tly_scan_expect(reader, "<");
    do {
        const char *where = tly_scan_here(reader);
        uint64_t extent = (uint64_t)tly_scan_integer(reader, 1, INT64_MAX);
        if (extent & (extent - 1)) tly_reader_fail(reader, where, "a tile's extents must be powers of two");
        if (shape.rank == TLY_MAX_RANK)
            tly_reader_refuse(reader, where, "a tile has at most %d axes", TLY_MAX_RANK);
        else
            shape.log2_shape[shape.rank++] = (uint8_t)__builtin_ctzll(extent);
        if (tly_log2_lanes(shape) > TLY_MAX_LOG2_LANES)
            tly_reader_refuse(reader, where, "a tile has at most 2^%d elements", TLY_MAX_LOG2_LANES);
        if (tly_scan_peek(reader) == 'x')
            reader->at++;
        else
            tly_reader_expected(reader, "'x'");
    } while (isdigit((uint8_t)tly_scan_peek(reader)));
    if (!tly_reader_ok(reader)) return (TlyType){0};
    if (is_descriptor)
        shape.elem = (uint8_t)read_elem(reader, &shape);
    else
        shape = tly_with_shape(read_scalar_type(reader), shape);
    shape.is_descriptor = is_descriptor;
    tly_scan_expect(reader, ">");
    return shape;
}

TlyType tly_read_described(TlyReader *reader) {
    tly_scan_expect(reader, "<");
    tly_scan_expect(reader, "tensor");
    TlyType type = read_tile_type(reader, true);
    tly_scan_expect(reader, ">");
    return type;
}

TlyType tly_read_type(TlyReader *reader) {
    if (tly_scan_accept(reader, "tensor")) return read_tile_type(reader, false);
    return tly_scan_accept(reader, "!tt.tensordesc") ? tly_read_described(reader) : read_scalar_type(reader);
}

TlyTypeList tly_read_types(TlyReader *reader) {
    TlyTypeList types = {0};
    while (TLY_PUSH(reader, types, tly_read_type(reader)) && tly_scan_accept(reader, ",")) continue;
    return types;
}

TlyTypeList tly_read_type_tuple(TlyReader *reader) {
    TlyTypeList types = {0};
    if (!tly_scan_accept(reader, "(")) {
        (void)TLY_PUSH(reader, types, tly_read_type(reader));
    } else if (!tly_scan_accept(reader, ")")) {
        types = tly_read_types(reader);
        tly_scan_expect(reader, ")");
    }
    return types;
}

void tly_expect_type(TlyReader *reader, TlyType expected) {
    const char *where = tly_scan_here(reader);
    TlyType type = tly_read_type(reader);
    if (tly_reader_ok(reader) && !tly_type_equal(type, expected))
        tly_reader_fail(reader, where, "the operand's type is %s, not %s", tly_type_text(expected).text,
                        tly_type_text(type).text);
}

void tly_read_types_of(TlyReader *reader, TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (values[i] && (i == 0 || tly_scan_expect(reader, ","))) tly_expect_type(reader, values[i]->type);
}

static TlyLoc *copy_frame(TlyReader *reader, const TlyLoc *frame) {
    TlyLoc *copy = tly_reader_check(reader, TLY_NEW(&reader->builder.module->arena, TlyLoc, 1));
    if (copy) *copy = *frame;
    return copy;
}

/* The frames of `callee`, then those of `caller`. Aliases could double a chain again and again, so the callers
 * of one that is longer than inlining can make are dropped. */
static const TlyLoc *join_frames(TlyReader *reader, const TlyLoc *callee, const TlyLoc *caller) {
    unsigned frames = 0;
    for (const TlyLoc *frame = callee; frame; frame = frame->caller) frames++;
    for (const TlyLoc *frame = caller; frame; frame = frame->caller) frames++;
    if (!caller || frames > MAX_LOCATION_FRAMES) return callee;
    const TlyLoc *head = NULL, **link = &head;
    for (; callee; callee = callee->caller) {
        TlyLoc *copy = copy_frame(reader, callee);
        if (!copy) return NULL;
        *link = copy;
        link = &copy->caller;
    }
    *link = caller;
    return head;
}

static TlySourceLoc read_loc_body(TlyReader *reader, unsigned depth);

/* The first of the locations that is known. A string in angle brackets names its function. */
static TlySourceLoc read_fused(TlyReader *reader, unsigned depth) {
    TlySourceLoc source = {0};
    const char *function = NULL;
    if (strncmp(tly_scan_here(reader), "<\"", 2) == 0) {
        tly_scan_expect(reader, "<");
        function = tly_scan_string(reader, &reader->builder.module->arena);
        tly_scan_expect(reader, ">");
    } else if (tly_scan_peek(reader) == '<') {
        tly_scan_skip_group(reader);
    }
    tly_scan_expect(reader, "[");
    do {
        TlySourceLoc part = read_loc_body(reader, depth + 1);
        if (!source.loc) source = part;
    } while (tly_scan_accept(reader, ","));
    tly_scan_expect(reader, "]");
    TlyLoc *named = function && source.loc ? copy_frame(reader, source.loc) : NULL;
    if (named) {
        named->function = function;
        source.loc = named;
    }
    return source;
}

/* "file":line:column, "name" or "name"(location). */
static TlySourceLoc read_named(TlyReader *reader, unsigned depth) {
    const char *text = tly_scan_string(reader, &reader->builder.module->arena);
    if (tly_scan_accept(reader, ":")) {
        TlyLoc loc = {.file = text, .line = (uint32_t)tly_scan_integer(reader, 0, UINT32_MAX)};
        if (tly_scan_accept(reader, ":")) loc.column = (uint32_t)tly_scan_integer(reader, 0, UINT32_MAX);
        if (tly_scan_accept(reader, "to")) { /* the end of a range */
            if (tly_scan_peek(reader) != ':') tly_scan_integer(reader, 0, UINT32_MAX);
            if (tly_scan_expect(reader, ":")) tly_scan_integer(reader, 0, UINT32_MAX);
        }
        return (TlySourceLoc){copy_frame(reader, &loc)};
    }
    TlySourceLoc source = {.name = *text ? text : NULL};
    if (tly_scan_accept(reader, "(")) {
        source.loc = read_loc_body(reader, depth + 1).loc;
        tly_scan_expect(reader, ")");
    }
    return source;
}

static TlySourceLoc read_loc_body(TlyReader *reader, unsigned depth) {
    const char *where = tly_scan_here(reader);
    if (depth > TLY_MAX_NESTING) {
        tly_reader_refuse(reader, where, "locations are nested more than %d deep", TLY_MAX_NESTING);
    } else if (*where == '"') {
        return read_named(reader, depth);
    } else if (*where == '#') {
        TlySpan name = tly_scan_name(reader, '#');
        const TlySourceLoc *known = tly_table_find(&reader->aliases, name.text, name.length);
        if (known) return *known;
        tly_reader_fail(reader, where, "the location #%.*s is not defined", (int)name.length, name.text);
    } else if (tly_scan_accept(reader, "fused")) {
        return read_fused(reader, depth);
    } else if (tly_scan_accept(reader, "callsite")) {
        tly_scan_expect(reader, "(");
        TlySourceLoc callee = read_loc_body(reader, depth + 1);
        tly_scan_expect(reader, "at");
        TlySourceLoc caller = read_loc_body(reader, depth + 1);
        tly_scan_expect(reader, ")");
        return (TlySourceLoc){callee.loc ? join_frames(reader, callee.loc, caller.loc) : caller.loc, callee.name};
    } else if (!tly_scan_accept(reader, "unknown")) {
        tly_reader_expected(reader, "a location");
    }
    return (TlySourceLoc){0};
}

bool tly_read_location(TlyReader *reader, TlySourceLoc *source) {
    if (!tly_scan_accept(reader, "loc")) return false;
    tly_scan_expect(reader, "(");
    *source = read_loc_body(reader, 0);
    return tly_scan_expect(reader, ")");
}
