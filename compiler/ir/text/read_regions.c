/* Reads regions, and keeps track of which names are in scope. */
#include <ctype.h>
#include <string.h>

#include "compiler/ir/text/reader.h"

TlyValue *tly_read_operand(TlyReader *reader) {
    TlySpan name = tly_scan_name(reader, '%');
    if (!tly_reader_ok(reader)) return NULL;
    const TlyBinding *binding = tly_table_find(&reader->bindings, name.text, name.length);
    if (!binding || !binding->values) {
        tly_reader_fail(reader, name.text - 1, "%%%.*s is not defined here", (int)name.length, name.text);
        return NULL;
    }
    if (*reader->at != '#') return binding->values[0];
    reader->at++;
    return binding->values[tly_scan_integer(reader, 0, binding->count - 1)];
}

void tly_read_operands(TlyReader *reader, TlyValueList *list) {
    if (tly_scan_peek(reader) != '%') return;
    while (TLY_PUSH(reader, *list, tly_read_operand(reader)) && tly_scan_accept(reader, ",")) continue;
}

/* The variable's name within a %name: without the number that makes it unique, and with $XX as a byte. */
static const char *variable_name(TlyReader *reader, TlySpan name) {
    size_t length = name.length;
    while (length && isdigit((uint8_t)name.text[length - 1])) length--;
    if (!length) return NULL;
    bool is_numbered =
        length > 1 && length < name.length && name.text[length - 1] == (reader->is_versioned ? '.' : '_');
    length = is_numbered ? length - 1 : name.length;
    char *text = tly_reader_check(reader, TLY_NEW(&reader->builder.module->arena, char, length + 1));
    for (size_t from = 0, to = 0; text && from < length; to++) {
        int byte = name.text[from] == '$' && from + 2 < length ? tly_hex_byte(name.text + from + 1) : -1;
        text[to] = byte > 0 ? (char)byte : name.text[from];
        from += byte > 0 ? 3 : 1;
    }
    return text;
}

void tly_reader_bind(TlyReader *reader, TlySpan name, TlyValue *const *values, uint32_t count, const char *loc_name) {
    if (!tly_reader_ok(reader)) return;
    TlyBinding *binding = tly_table_enter(&reader->bindings, &reader->scratch, name.text, name.length, sizeof *binding);
    TlyValue **copy = TLY_NEW(&reader->scratch, TlyValue *, count);
    if (!tly_reader_check(reader, binding) || !tly_reader_check(reader, (void *)copy)) return;
    if (binding->values) tly_reader_fail(reader, name.text - 1, "%%%.*s is defined twice", (int)name.length, name.text);
    if (!TLY_PUSH(reader, reader->in_scope, binding)) return;
    *binding = (TlyBinding){memcpy((void *)copy, (const void *)values, count * sizeof *copy), count};

    /* Upstream makes up names for constants, and gives a group of results the name of one of them. */
    bool is_made_up = !reader->is_versioned && values[0]->op && values[0]->op->code == TLY_OP_CONSTANT;
    if (count == 1 && !is_made_up) values[0]->name = loc_name ? loc_name : variable_name(reader, name);
}

void tly_reader_leave_scope(TlyReader *reader, uint32_t outer_count) {
    while (reader->in_scope.count > outer_count) reader->in_scope.items[--reader->in_scope.count]->values = NULL;
}

/* (%a: i32 {hints} loc(...), ...) */
void tly_read_block_args(TlyReader *reader, TlyBlock *block) {
    if (!tly_scan_expect(reader, "(") || tly_scan_accept(reader, ")")) return;
    do {
        TlySpan name = tly_scan_name(reader, '%');
        tly_scan_expect(reader, ":");
        TlyValue *arg = tly_build_block_arg(&reader->builder, block, tly_read_type(reader));
        TlySourceLoc source = {0};
        tly_read_hints_of(reader, arg);
        tly_read_location(reader, &source);
        tly_reader_bind(reader, name, &arg, 1, source.name);
    } while (tly_scan_accept(reader, ","));
    tly_scan_expect(reader, ")");
}

static TlyCfgBlock *read_label(TlyReader *reader, TlyTable *labels) {
    const char *where = tly_scan_here(reader);
    TlySpan name = tly_scan_name(reader, '^');
    if (!tly_reader_ok(reader)) return NULL;
    TlyCfgBlock *node =
        tly_reader_check(reader, tly_table_enter(labels, &reader->scratch, name.text, name.length, sizeof *node));
    if (node && !node->block) node->where = where;
    return node;
}

/* ^label(%a, %b : i32, i32) */
static void read_edge(TlyReader *reader, TlyTable *labels, TlyCfgBlock *from) {
    TlyCfgEdge *edge = &from->edges[from->edge_count++];
    edge->target = read_label(reader, labels);
    if (!tly_scan_accept(reader, "(")) return;
    tly_read_operands(reader, &edge->args);
    if (tly_scan_expect(reader, ":")) tly_read_types_of(reader, edge->args.items, edge->args.count);
    tly_scan_expect(reader, ")");
}

/* False if no branch comes next. */
static bool read_branch(TlyReader *reader, TlyTable *labels, TlyCfgBlock *from) {
    const char *where = tly_scan_here(reader);
    bool is_conditional = tly_scan_accept(reader, "cf.cond_br");
    if (!is_conditional && !tly_scan_accept(reader, "cf.br")) return false;
    from->branch = tly_reader_place(reader, where);
    if (is_conditional) {
        from->condition = tly_read_operand(reader);
        if (from->condition && !tly_type_equal(from->condition->type, tly_scalar(TLY_I1)))
            tly_reader_fail(reader, where, "'cf.cond_br' needs a scalar i1 condition");
        tly_scan_expect(reader, ",");
        read_edge(reader, labels, from);
        tly_scan_expect(reader, ",");
    }
    read_edge(reader, labels, from);
    if (tly_scan_peek(reader) == '{') tly_scan_skip_group(reader);
    TlySourceLoc source;
    if (tly_read_location(reader, &source)) from->branch->source = source.loc;
    return true;
}

/* A label's definition, for the block `block`. */
static TlyCfgBlock *read_block_head(TlyReader *reader, TlyTable *labels, TlyBlock *block) {
    const char *where = tly_scan_here(reader);
    TlyCfgBlock *node = read_label(reader, labels);
    if (!node || !block) return NULL;
    if (node->block) tly_reader_fail(reader, where, "this label is defined twice");
    node->block = block;
    if (tly_scan_peek(reader) == '(' && block->arg_count)
        tly_reader_fail(reader, where, "this region has its arguments already");
    if (tly_scan_peek(reader) == '(') tly_read_block_args(reader, block);
    tly_scan_expect(reader, ":");
    return node;
}

static void read_block_ops(TlyReader *reader, TlyTable *labels, TlyCfgBlock *node) {
    reader->builder.block = node->block;
    while (tly_reader_ok(reader) && tly_scan_peek(reader) != '^' && tly_scan_peek(reader) != '}') {
        if (node->branch || (node->block->last && tly_op_has(node->block->last, TLY_TERMINATOR)))
            tly_reader_expected(reader, "'}' or a label after the end of a block");
        else if (!read_branch(reader, labels, node))
            tly_read_op(reader);
    }
}

void tly_read_region(TlyReader *reader, TlyBlock *block, TlyOpCode terminator) {
    TlyBuilder *builder = &reader->builder;
    const TlyBuilder outer = *builder;
    if (reader->depth > TLY_MAX_NESTING)
        tly_reader_refuse(reader, tly_scan_here(reader), "control flow is nested more than %d deep", TLY_MAX_NESTING);
    if (!tly_scan_expect(reader, "{")) return;
    uint32_t outer_count = reader->in_scope.count, first_id = builder->func->value_count;
    reader->depth++;

    TlyTable labels = {0};
    TlyCfgBlock unlabelled = {block, tly_scan_here(reader)};
    TlyCfgBlock *entry = tly_scan_peek(reader) == '^' ? read_block_head(reader, &labels, block) : &unlabelled;
    for (TlyCfgBlock *node = entry; node && tly_reader_ok(reader);) {
        read_block_ops(reader, &labels, node);
        builder->loc = outer.loc;
        if (!node->branch && !(node->block->last && tly_op_has(node->block->last, TLY_TERMINATOR))) {
            if (terminator == TLY_OP_YIELD)
                tly_build_op(builder, (TlyOpSpec){TLY_OP_YIELD});
            else
                tly_reader_fail(reader, reader->at, "a block must end in '%s'", tly_ops[terminator].name);
        }
        if (tly_scan_accept(reader, "}")) break;
        node = read_block_head(reader, &labels, tly_build_block(builder, NULL, 0));
    }
    if (entry && entry->branch && tly_reader_ok(reader)) tly_structure(reader, entry, first_id, terminator);

    reader->depth--;
    tly_reader_leave_scope(reader, outer_count);
    *builder = outer;
}
