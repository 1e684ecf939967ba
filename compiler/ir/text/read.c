/* Reads a module. Aliases mostly follow their uses, so a first pass over the text collects them. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "compiler/ir/text/reader.h"
#include "compiler/ir/text/text.h"

enum { MAX_TEXT_LENGTH = 1 << 30 };

static bool is_gpu_dialect(TlySpan word) {
    static const char *const prefixes[] = {"ttg.", "ttng.", "amdg.", "amdgpu.", "triton_gpu.", "triton_nvidia_gpu."};
    for (size_t i = 0; i < TLY_COUNT(prefixes); i++)
        if (strncmp(word.text, prefixes[i], strlen(prefixes[i])) == 0) return true;
    return false;
}

static void collect_aliases(TlyReader *reader) {
    for (const char *at; (at = tly_scan_here(reader)) != reader->end;) {
        if (*at == '%' || *at == '@') {
            reader->at++;
            if (isalpha((uint8_t)*reader->at)) tly_scan_word(reader);
            continue;
        }
        reader->at += *at == '#';
        TlySpan word = tly_scan_word(reader);
        TlySourceLoc source;
        if (is_gpu_dialect(word)) {
            tly_reader_fail(reader, at,
                            "this is TTGIR, which has layouts for one GPU and cannot be read; "
                            "use the kernel's .ttir file");
        } else if (!word.length) {
            tly_scan_skip_token(reader);
        } else if (*at == '#' && tly_scan_accept(reader, "=") && tly_read_location(reader, &source)) {
            TlySourceLoc *alias =
                tly_table_enter(&reader->aliases, &reader->scratch, word.text, word.length, sizeof *alias);
            if (tly_reader_check(reader, alias)) *alias = source;
        }
    }
    reader->at = reader->begin;
}

/* #name = loc(...), or #name = #dialect.attribute<...> */
static void skip_aliases(TlyReader *reader) {
    while (tly_scan_peek(reader) == '#') {
        tly_scan_name(reader, '#');
        tly_scan_expect(reader, "=");
        tly_scan_accept(reader, "#");
        tly_scan_skip_group(reader);
        if (*reader->at == '(' || *reader->at == '<') tly_scan_skip_group(reader);
    }
}

static bool read_module_entry(TlyReader *reader, TlySpan key, void *context) {
    (void)context;
    if (!tly_span_is(key, "tly.version")) return false;
    const char *where = tly_scan_here(reader);
    int version = (int)tly_read_number_attribute(reader, 1, INT32_MAX);
    if (version > TLY_TEXT_VERSION)
        tly_reader_fail(reader, where, "this text has format version %d, and this Tilery reads up to %d; upgrade it",
                        version, TLY_TEXT_VERSION);
    reader->is_versioned = true;
    return true;
}

static bool read_func_entry(TlyReader *reader, TlySpan key, void *func) {
    if (!tly_span_is(key, "noinline") || !tly_scan_expect(reader, "=")) return false;
    ((TlyFunc *)func)->noinline = tly_scan_bool(reader);
    return true;
}

static void check_returned(TlyReader *reader, const TlyOp *last, TlyTypeList declared) {
    bool matches = last->operand_count == declared.count;
    for (uint32_t i = 0; matches && i < declared.count; i++)
        matches = tly_type_equal(last->operands[i]->type, declared.items[i]);
    if (!matches)
        tly_fail(reader->builder.error, TLY_ERROR_PROGRAM, last->loc,
                 "this does not return the function's result types");
}

/* Gives the function if it is public. */
static TlyFunc *read_func(TlyReader *reader) {
    const char *where = tly_scan_here(reader);
    TlyPlace *place = tly_reader_place(reader, where);
    if (!place || !tly_scan_expect(reader, "tt.func")) return NULL;
    bool is_private = !tly_scan_accept(reader, "public") && tly_scan_accept(reader, "private");
    const char *name = tly_scan_symbol(reader, &reader->scratch);
    reader->builder.loc = &place->in_text;
    TlyFunc *func = tly_build_func(&reader->builder, name, NULL, 0);
    TlyFunc **entry = (TlyFunc **)tly_table_enter(&reader->funcs, &reader->scratch, name, strlen(name), sizeof func);
    if (!func || !tly_reader_check(reader, (void *)entry)) return NULL;
    if (*entry) tly_reader_fail(reader, where, "a function of this name is defined already");
    *entry = func;

    TlyTypeList results = {0};
    tly_read_block_args(reader, func->body);
    if (tly_scan_accept(reader, "->")) results = tly_read_type_tuple(reader);
    if (tly_scan_accept(reader, "attributes")) tly_read_dictionary(reader, read_func_entry, func);
    tly_read_region(reader, func->body, TLY_OP_RETURN);
    tly_reader_leave_scope(reader, 0);
    if (tly_reader_ok(reader)) check_returned(reader, func->body->last, results);
    TlySourceLoc source;
    if (tly_read_location(reader, &source)) place->source = source.loc;
    return is_private ? NULL : func;
}

static void move_to_front(TlyModule *module, TlyFunc *kernel) {
    TlyFunc **link = &module->funcs;
    while (*link != kernel) link = &(*link)->next;
    *link = kernel->next;
    kernel->next = module->funcs;
    module->funcs = kernel;
}

static void read_module(TlyReader *reader) {
    skip_aliases(reader);
    const char *where = tly_scan_here(reader);
    bool is_wrapped = tly_scan_accept(reader, "module");
    if (is_wrapped) {
        if (tly_scan_peek(reader) == '@') tly_scan_symbol(reader, &reader->scratch);
        if (tly_scan_accept(reader, "attributes")) tly_read_dictionary(reader, read_module_entry, NULL);
        tly_scan_expect(reader, "{");
    }
    TlyFunc *kernel = NULL;
    do {
        TlyFunc *func = read_func(reader);
        if (!kernel) kernel = func;
    } while (tly_scan_peek(reader) == 't');
    if (is_wrapped && tly_scan_expect(reader, "}")) tly_read_location(reader, &(TlySourceLoc){0});
    skip_aliases(reader);
    if (tly_scan_here(reader) != reader->end) tly_reader_expected(reader, "the end of the text");
    if (!kernel)
        tly_reader_fail(reader, where, "the module has no public function to be its kernel");
    else
        move_to_front(reader->builder.module, kernel);
}

static void resolve_calls(TlyReader *reader) {
    for (const TlyFunc *func = reader->builder.module->funcs; func && tly_reader_ok(reader); func = func->next) {
        for (TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
            if (!op->attrs.callee) continue;
            const char *name = op->attrs.callee->name;
            TlyFunc **callee = (TlyFunc **)tly_table_find(&reader->funcs, name, strlen(name));
            op->attrs.callee = callee ? *callee : NULL;
            if (!callee)
                tly_fail(reader->builder.error, TLY_ERROR_PROGRAM, op->loc, "'%s' names an unknown function",
                         tly_ops[op->code].name);
        }
    }
}

static void adopt_source_locations(const TlyModule *module) {
    for (TlyFunc *func = module->funcs; func; func = func->next) {
        func->loc = ((const TlyPlace *)func->loc)->source;
        for (TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
            op->loc = ((const TlyPlace *)op->loc)->source;
    }
}

static bool read_text(TlyReader *reader, const char *text, size_t length, const char *file) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    TlyModule *module = reader->builder.module;
    if (length > MAX_TEXT_LENGTH)
        return tly_fail(reader->builder.error, TLY_ERROR_LIMIT, NULL, "%s is longer than 1 GiB", file);
    size_t skipped = length >= 3 && memcmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
    reader->file = tly_arena_strdup(&module->arena, file);
    reader->begin = tly_arena_strndup(&reader->scratch, text + skipped, length - skipped);
    if (!reader->file || !reader->begin) return tly_fail_memory(reader->builder.error);
    reader->at = reader->counted = reader->line_begin = reader->begin;
    reader->end = reader->begin + (length - skipped);

    collect_aliases(reader);
    read_module(reader);
    resolve_calls(reader);
    if (!tly_reader_ok(reader) || !tly_verify(module, reader->builder.error)) return false;
    adopt_source_locations(module);
    return true;
}

TlyModule *tly_read_module(const char *text, size_t length, const char *file, TlyError *error) {
    TlyNumberScope scope;
    if (!tly_number_scope_enter(&scope, error)) return NULL;
    TlyError fault = {0};
    TlyReader reader = {.builder = {.module = tly_module_create(), .error = &fault}};
    bool ok = reader.builder.module ? read_text(&reader, text, length, file) : tly_fail_memory(&fault);
    tly_arena_free(&reader.scratch);
    tly_number_scope_leave(&scope);
    if (ok) return reader.builder.module;
    if (fault.loc)
        tly_fail(error, fault.kind, NULL, "%s:%u:%u: %s", file, fault.loc->line, fault.loc->column + 1, fault.message);
    else
        tly_fail(error, fault.kind, NULL, "%s", fault.message);
    tly_module_destroy(reader.builder.module);
    return NULL;
}
