/* The printer. What it prints depends on the IR's content alone, so equal IR gives equal text. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/ir/number.h"
#include "compiler/ir/text/syntax.h"
#include "compiler/ir/text/table.h"
#include "compiler/ir/text/text.h"
#include "compiler/ir/writer.h"

typedef struct {
    TlyWriter *out;
    TlyWriter *aliases; /* of locations, which follow the module; NULL to print none */
    TlyError *error;
    TlyArena arena;
    TlyTable symbols, symbol_of_func, alias_of_text, alias_of_chain;
    uint32_t alias_count;
    TlyTable name_uses; /* in this function; the unnamed values count under "" */
    uint32_t *numbers;  /* by value id: how many values had its name before it */
    unsigned indent;
    const char *dictionary_opener; /* NULL once the dictionary has an entry */
} Printer;

static void put(Printer *printer, const char *text) { tly_write(printer->out, text); }

static void *enter(Printer *printer, TlyTable *table, const void *key, size_t length, size_t size) {
    void *record = tly_table_enter(table, &printer->arena, key, length, size);
    if (!record) tly_fail_memory(printer->error);
    return record;
}

static void put_string(TlyWriter *out, const char *text) {
    tly_write(out, "\"");
    for (const uint8_t *at = (const uint8_t *)(text ? text : ""); *at; at++) {
        if (*at == '\\')
            tly_write(out, "\\\\");
        else if (isprint(*at) && *at != '"')
            tly_write_bytes(out, (const char *)at, 1);
        else
            tly_writef(out, "\\%02X", *at);
    }
    tly_write(out, "\"");
}

/* Locations. */

static uint32_t frame_alias(Printer *printer, const TlyLoc *frame, uint32_t caller) {
    const char *file = frame->file ? frame->file : "", *function = frame->function ? frame->function : "";
    size_t size = strlen(file) + strlen(function) + 64;
    char *key = malloc(size);
    if (!key) return tly_fail_memory(printer->error);
    int length = snprintf(key, size, "%s%c%s%c%u %u %u", file, 0, function, 0, frame->line, frame->column, caller);
    uint32_t *alias = enter(printer, &printer->alias_of_text, key, (size_t)length, sizeof *alias);
    free(key);
    if (!alias || *alias) return alias ? *alias : 0;

    TlyWriter *out = printer->aliases;
    *alias = ++printer->alias_count;
    tly_writef(out, "#loc%u = loc(%s", *alias, caller ? "callsite(" : "");
    if (*function) {
        tly_write(out, "fused<");
        put_string(out, function);
        tly_write(out, ">[");
    }
    put_string(out, file);
    tly_writef(out, ":%u:%u%s", frame->line, frame->column, *function ? "]" : "");
    if (caller) tly_writef(out, " at #loc%u)", caller);
    tly_write(out, ")\n");
    return *alias;
}

/* Callers get their aliases first. Each frame is visited once, however many ops share it. */
static uint32_t chain_alias(Printer *printer, const TlyLoc *loc) {
    typedef struct Frame {
        const TlyLoc *loc;
        struct Frame *callee;
        uint32_t alias;
    } Frame;
    Frame *pending = NULL;
    uint32_t alias = 0;
    for (; loc && !alias; loc = loc->caller) {
        Frame *frame = enter(printer, &printer->alias_of_chain, (const void *)&loc, sizeof loc, sizeof *frame);
        if (!frame) return 0;
        alias = frame->alias;
        if (alias) break;
        *frame = (Frame){loc, pending};
        pending = frame;
    }
    for (; pending; pending = pending->callee) alias = pending->alias = frame_alias(printer, pending->loc, alias);
    return alias;
}

static void put_location(Printer *printer, const TlyLoc *loc) {
    if (!printer->aliases) return;
    if (loc)
        tly_writef(printer->out, " loc(#loc%u)", chain_alias(printer, loc));
    else
        put(printer, " loc(unknown)");
}

/* Values and types. */

static void put_value(Printer *printer, const TlyValue *value) {
    const char *name = value->name ? value->name : "";
    uint32_t *number = &printer->numbers[value->id]; /* 0 until it has one, so it counts from 1 */
    if (!*number) {
        uint32_t *uses = enter(printer, &printer->name_uses, name, strlen(name), sizeof *uses);
        *number = uses ? ++*uses : 1;
    }
    put(printer, "%");
    for (const char *at = name; *at; at++) {
        uint8_t byte = (uint8_t)*at;
        if (isalpha(byte) || byte == '_' || (isdigit(byte) && at != name))
            tly_write_bytes(printer->out, at, 1);
        else
            tly_writef(printer->out, "$%02X", byte);
    }
    if (!*name || *number > 1) tly_writef(printer->out, "%s%u", *name ? "." : "", *number - 1);
}

static void put_type(Printer *printer, const TlyValue *value) { put(printer, tly_type_text(value->type).text); }

/* Absent operands are left out. */
static void put_list(Printer *printer, void (*put_one)(Printer *, const TlyValue *), TlyValue *const *values,
                     uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (!values[i]) continue;
        if (i) put(printer, ", ");
        put_one(printer, values[i]);
    }
}

static void put_type_tuple(Printer *printer, TlyValue *const *values, uint32_t count) {
    put(printer, "(");
    put_list(printer, put_type, values, count);
    put(printer, ")");
}

static void put_result_types(Printer *printer, TlyValue *const *values, uint32_t count) {
    put(printer, " -> ");
    if (count == 1)
        put_type(printer, values[0]);
    else
        put_type_tuple(printer, values, count);
}

static void put_signature(Printer *printer, const TlyOp *op) {
    put_type_tuple(printer, op->operands, op->operand_count);
    put_result_types(printer, op->results, op->result_count);
}

static void put_float(Printer *printer, TlyElem elem, uint64_t bits) {
    double value = tly_float_decode(elem, bits);
    for (int digits = 6; isfinite(value) && digits <= 16; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*e", digits, value);
        if (tly_float_encode(elem, strtod(text, NULL), TLY_ROUND_NEAREST_EVEN) != bits) continue;
        put(printer, text);
        return;
    }
    tly_writef(printer->out, "0x%0*" PRIX64, (int)tly_elem_bits(elem) / 4, bits);
}

static void put_constant(Printer *printer, const TlyOp *op) {
    TlyType type = op->results[0]->type;
    put(printer, type.rank ? " dense<" : " ");
    if (type.elem == TLY_I1)
        put(printer, op->attrs.bits ? "true" : "false");
    else if (tly_elem_is_float(type.elem))
        put_float(printer, type.elem, op->attrs.bits);
    else
        tly_writef(printer->out, "%" PRId64, tly_sign_extend(op->attrs.bits, tly_elem_bits(type.elem)));
    if (type.rank || type.elem != TLY_I1)
        tly_writef(printer->out, "%s : %s", type.rank ? ">" : "", tly_type_text(type).text);
}

/* Dictionaries. One with no entry is not printed. */

static void begin_entry(Printer *printer, const char *name) {
    put(printer, printer->dictionary_opener ? printer->dictionary_opener : ", ");
    printer->dictionary_opener = NULL;
    put(printer, name);
}

static void end_dictionary(Printer *printer, const char *closer) {
    if (!printer->dictionary_opener) put(printer, closer);
}

static bool is_signed(const TlyOp *op, uint32_t index) {
    return tly_elem_is_int(op->operands[index]->type.elem) && !(index < 64 && op->attrs.unsigned_operands >> index & 1);
}

static const char *string_of(const TlyField *field, const TlyAttrs *attrs) {
    return *(const char *const *)((const char *)attrs + field->offset);
}

static bool field_is_shown(const TlyOp *op, const TlyField *field) {
    if (field->required || field->kind == TLY_FIELD_UNUSED) return true;
    if (field->kind == TLY_FIELD_STRING) return string_of(field, &op->attrs);
    if (field->kind != TLY_FIELD_SIGNS) return tly_field_get(field, &op->attrs);
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (tly_elem_is_int(op->operands[i]->type.elem) && !is_signed(op, i)) return true;
    return false;
}

static void put_field(Printer *printer, const TlyOp *op, const TlyField *field) {
    TlyWriter *out = printer->out;
    const TlyAttrs *attrs = &op->attrs;
    begin_entry(printer, field->name);
    if (field->kind != TLY_FIELD_FLAG) put(printer, " = ");
    switch (field->kind) {
    case TLY_FIELD_NUMBER: tly_writef(out, "%d : i32", (int32_t)tly_field_get(field, attrs)); break;
    case TLY_FIELD_BOOL: put(printer, tly_field_get(field, attrs) ? "true" : "false"); break;
    case TLY_FIELD_NEGATED: put(printer, "false"); break;
    case TLY_FIELD_STRING: put_string(out, string_of(field, attrs)); break;
    case TLY_FIELD_UNUSED: put_string(out, ""); break;
    case TLY_FIELD_PADDING: put(printer, "2 : i32"); break;
    case TLY_FIELD_NO_LICM: put(printer, "#llvm.loop_annotation<licm = <disable = true>>"); break;
    case TLY_FIELD_RANGE_END:
        tly_writef(out, "%" PRId64 " : i32", attrs->start + (int64_t)tly_lanes(op->results[0]->type));
        break;
    case TLY_FIELD_ORDER:
    case TLY_FIELD_SIGNS: {
        bool is_order = field->kind == TLY_FIELD_ORDER;
        put(printer, "array<i32");
        for (uint32_t i = 0; i < (is_order ? op->results[0]->type.rank : op->operand_count); i++)
            tly_writef(out, "%s%d", i ? ", " : ": ", is_order ? attrs->order[i] : is_signed(op, i));
        put(printer, ">");
        break;
    }
    default: break;
    }
}

static void put_fields(Printer *printer, const TlyOp *op) {
    for (const TlyField *field = tly_syntax_of(op->code).fields; field->name; field++)
        if (field_is_shown(op, field)) put_field(printer, op, field);
}

static void put_hints(Printer *printer, const TlyValue *value, const char *suffix) {
    if (!value->hints) return;
    TlyHints hints = *value->hints;
    unsigned rank = value->type.is_descriptor ? 1 : TLY_MAX(1, value->type.rank);
    for (unsigned kind = 0; kind < TLY_HINT_KINDS; kind++) {
        const uint32_t *axes = tly_hint_axes(&hints, kind);
        uint32_t any = 0;
        for (unsigned i = 0; i < rank; i++) any |= axes[i];
        if (!any) continue;
        begin_entry(printer, tly_hint_names[kind]);
        if (rank == 1 && !value->op && !value->block->parent) {
            tly_writef(printer->out, " = %u : i32", axes[0]);
            continue;
        }
        tly_writef(printer->out, "%s = dense<%s", suffix, rank > 1 ? "[" : "");
        for (unsigned i = 0; i < rank; i++) tly_writef(printer->out, "%s%u", i ? ", " : "", axes[i]);
        tly_writef(printer->out, "%s> : tensor<%uxi32>", rank > 1 ? "]" : "", rank);
    }
}

static void put_attributes(Printer *printer, const TlyOp *op) {
    printer->dictionary_opener = op->code == TLY_OP_WHILE ? " attributes {" : " {";
    if (!tly_has_generic_syntax(op->code)) put_fields(printer, op);
    const TlyValue *value;
    for (uint32_t i = 0; (value = tly_defined_value(op, i)); i++) {
        char suffix[16] = "";
        if (value->hints && (i || op->result_count != 1)) snprintf(suffix, sizeof suffix, ".%u", i);
        put_hints(printer, value, suffix);
    }
    end_dictionary(printer, "}");
}

/* Ops. */

static void put_op(Printer *printer, const TlyOp *op);

static void begin_line(Printer *printer) { tly_writef(printer->out, "\n%*s", (int)(2 * printer->indent), ""); }

static void put_typed_value(Printer *printer, const TlyValue *value) {
    put_value(printer, value);
    put(printer, ": ");
    put_type(printer, value);
}

/* Upstream leaves out a yield of nothing, but it has a location too. */
static bool is_implied(const Printer *printer, const TlyOp *op) {
    return op->code == TLY_OP_YIELD && !op->operand_count && !printer->aliases &&
           op->parent->parent->code != TLY_OP_WHILE;
}

static void put_region(Printer *printer, const TlyBlock *block, bool with_label) {
    put(printer, "{");
    if (with_label && block->arg_count) {
        begin_line(printer);
        put(printer, "^bb0(");
        put_list(printer, put_typed_value, block->args, block->arg_count);
        put(printer, "):");
    }
    printer->indent++;
    for (const TlyOp *op = block->first; op && !is_implied(printer, op); op = op->next) put_op(printer, op);
    printer->indent--;
    begin_line(printer);
    put(printer, "}");
}

static void put_initial_values(Printer *printer, TlyValue *const *args, TlyValue *const *values, uint32_t count) {
    put(printer, "(");
    for (uint32_t i = 0; i < count; i++) {
        if (i) put(printer, ", ");
        put_value(printer, args[i]);
        put(printer, " = ");
        put_value(printer, values[i]);
    }
    put(printer, ")");
}

static void put_if(Printer *printer, const TlyOp *op) {
    put_value(printer, op->operands[0]);
    if (op->result_count) put(printer, " -> ");
    if (op->result_count) put_type_tuple(printer, op->results, op->result_count);
    put(printer, " ");
    put_region(printer, op->regions[0], false);
    if (is_implied(printer, op->regions[1]->first)) return;
    put(printer, " else ");
    put_region(printer, op->regions[1], false);
}

static void put_for(Printer *printer, const TlyOp *op) {
    static const char *const words[] = {" = ", " to ", " step "};
    const TlyBlock *body = op->regions[0];
    put_value(printer, body->args[0]);
    for (size_t i = 0; i < TLY_COUNT(words); i++) {
        put(printer, words[i]);
        put_value(printer, op->operands[i]);
    }
    if (op->result_count) {
        put(printer, " iter_args");
        put_initial_values(printer, body->args + 1, op->operands + 3, op->result_count);
        put(printer, " -> ");
        put_type_tuple(printer, op->results, op->result_count);
    }
    tly_writef(printer->out, "  : %s ", tly_type_text(body->args[0]->type).text);
    put_region(printer, body, false);
}

static void put_while(Printer *printer, const TlyOp *op) {
    if (op->operand_count) put_initial_values(printer, op->regions[0]->args, op->operands, op->operand_count);
    put(printer, op->operand_count ? " : " : ": ");
    put_signature(printer, op);
    put(printer, " ");
    put_region(printer, op->regions[0], false);
    put(printer, " do ");
    put_region(printer, op->regions[1], true);
}

static void put_symbol(Printer *printer, const TlyFunc *func) {
    const char *name = *(const char **)tly_table_find(&printer->symbol_of_func, (const void *)&func, sizeof func);
    bool is_bare = isalpha((uint8_t)*name) || *name == '_';
    for (const char *at = name; *at; at++) is_bare &= isalnum((uint8_t)*at) || strchr("_$.", *at);
    put(printer, "@");
    if (is_bare)
        put(printer, name);
    else
        put_string(printer->out, name);
}

static void put_piece(Printer *printer, const TlyOp *op, TlyPiece piece) {
    TlyValue *const *rest = op->operands + piece.index;
    uint32_t rest_count = op->operand_count - piece.index, half = op->operand_count / 2;
    switch (piece.kind) {
    case TLY_PIECE_LITERAL: tly_write_bytes(printer->out, piece.text, piece.length); break;
    case TLY_PIECE_KEYWORD:
        if (op->code == TLY_OP_ATOMIC_RMW && piece.field->offset == offsetof(TlyAttrs, atomic.kind) &&
            op->attrs.atomic.kind == TLY_RMW_ADD && tly_elem_is_float(op->results[0]->type.elem))
            put(printer, "f");
        put(printer, piece.field->words[tly_field_get(piece.field, &op->attrs)]);
        break;
    case TLY_PIECE_OPERAND: put_value(printer, *rest); break;
    case TLY_PIECE_OPERANDS: put_list(printer, put_value, rest, rest_count); break;
    case TLY_PIECE_HALF: put_list(printer, put_value, op->operands + 1 + piece.index * half, half); break;
    case TLY_PIECE_TYPE: put_type(printer, *rest); break;
    case TLY_PIECE_TYPES: put_list(printer, put_type, rest, rest_count); break;
    case TLY_PIECE_RESULT: put_type(printer, op->results[0]); break;
    case TLY_PIECE_RESULTS: put_list(printer, put_type, op->results, op->result_count); break;
    case TLY_PIECE_SIGNATURE: put_signature(printer, op); break;
    case TLY_PIECE_SELECTED: put_list(printer, put_type, rest + !rest[0]->type.rank, 1 + !!rest[0]->type.rank); break;
    case TLY_PIECE_DESCRIBED: {
        TlyTypeText base = tly_type_text(rest[0]->type), descriptor = tly_type_text(op->results[0]->type);
        tly_writef(printer->out, "%s, %s", strchr(base.text, '<'), strchr(descriptor.text, '<'));
        break;
    }
    case TLY_PIECE_CONSTANT:
        put_attributes(printer, op);
        put_constant(printer, op);
        break;
    case TLY_PIECE_TEXT: put_string(printer->out, op->attrs.text); break;
    case TLY_PIECE_CALLEE: put_symbol(printer, op->attrs.callee); break;
    case TLY_PIECE_ATTRIBUTES: put_attributes(printer, op); break;
    case TLY_PIECE_REGION:
        printer->dictionary_opener = " <{";
        put_fields(printer, op);
        put(printer, "}> (");
        put_region(printer, op->regions[0], true);
        put(printer, ")");
        put_attributes(printer, op);
        break;
    default: break;
    }
}

static bool group_is_shown(const TlyOp *op, const char *pattern) {
    TlyPiece anchor = tly_next_piece(&pattern);
    if (anchor.kind == TLY_PIECE_LITERAL) anchor = tly_next_piece(&pattern);
    if (op->code == TLY_OP_LOAD && anchor.index == 2 && !op->operands[1]) return false; /* `other` needs a mask */
    if (anchor.kind == TLY_PIECE_CALLEE) return op->attrs.callee;
    if (anchor.kind != TLY_PIECE_KEYWORD) return anchor.index < op->operand_count && op->operands[anchor.index];
    if (tly_field_get(anchor.field, &op->attrs)) return true;
    return op->code == TLY_OP_FP_TO_FP && /* upstream wants a mode on every narrowing */
           tly_elem_bits(op->results[0]->type.elem) < tly_elem_bits(op->operands[0]->type.elem);
}

static void put_pattern(Printer *printer, const TlyOp *op, const char *pattern) {
    bool hidden = false;
    for (TlyPiece piece; (piece = tly_next_piece(&pattern)).kind != TLY_PIECE_END;) {
        if (piece.kind == TLY_PIECE_GROUP)
            hidden = !group_is_shown(op, pattern);
        else if (piece.kind == TLY_PIECE_GROUP_END)
            hidden = false;
        else if (!hidden)
            put_piece(printer, op, piece);
    }
}

static void put_op(Printer *printer, const TlyOp *op) {
    const char *pattern = tly_syntax_of(op->code).pattern;
    const TlyOp *owner = op->parent->parent;
    begin_line(printer);
    put_list(printer, put_value, op->results, op->result_count);
    if (op->result_count) put(printer, " = ");
    if (tly_has_generic_syntax(op->code))
        put_string(printer->out, tly_ops[op->code].name);
    else if (op->code == TLY_OP_YIELD && tly_has_generic_syntax(owner->code))
        tly_writef(printer->out, "%s.return", tly_ops[owner->code].name);
    else
        put(printer, tly_ops[op->code].name);

    if (pattern) {
        TlyPieceKind first = tly_next_piece(&(const char *){pattern}).kind;
        if (first != TLY_PIECE_LITERAL && first != TLY_PIECE_ATTRIBUTES && first != TLY_PIECE_CONSTANT)
            put(printer, " ");
        put_pattern(printer, op, pattern);
    } else {
        put(printer, " ");
        (op->code == TLY_OP_IF ? put_if : op->code == TLY_OP_FOR ? put_for : put_while)(printer, op);
        put_attributes(printer, op);
    }
    put_location(printer, op->loc);
}

/* Functions. */

static void put_func(Printer *printer, const TlyFunc *func, bool is_kernel) {
    const TlyBlock *body = func->body;
    printer->name_uses = (TlyTable){0};
    printer->numbers = TLY_NEW(&printer->arena, uint32_t, func->value_count);
    if (!printer->numbers) tly_fail_memory(printer->error);
    if (printer->error->kind) return;
    begin_line(printer);
    put(printer, is_kernel ? "tt.func public " : "tt.func private ");
    put_symbol(printer, func);
    put(printer, "(");
    for (uint32_t i = 0; i < body->arg_count; i++) {
        if (i) put(printer, ", ");
        put_typed_value(printer, body->args[i]);
        printer->dictionary_opener = " {";
        put_hints(printer, body->args[i], "");
        end_dictionary(printer, "}");
        put_location(printer, func->loc);
    }
    put(printer, ")");
    if (body->last->operand_count) put_result_types(printer, body->last->operands, body->last->operand_count);
    tly_writef(printer->out, " attributes {noinline = %s} ", func->noinline ? "true" : "false");
    put_region(printer, body, false);
    put_location(printer, func->loc);
}

/* Specializations of one function share its name, so all but the first get a number. */
static bool choose_symbol(Printer *printer, const TlyFunc *func) {
    const char *base = func->name ? func->name : "", *name = base;
    size_t size = strlen(base) + 16;
    uint32_t *base_uses = enter(printer, &printer->symbols, base, strlen(base), sizeof *base_uses), *uses = base_uses;
    while (uses && *uses) {
        char *numbered = TLY_NEW(&printer->arena, char, size);
        if (!numbered) return tly_fail_memory(printer->error);
        snprintf(numbered, size, "%s.%u", base, (*base_uses)++);
        name = numbered;
        uses = enter(printer, &printer->symbols, name, strlen(name), sizeof *uses);
    }
    const char **symbol = enter(printer, &printer->symbol_of_func, (const void *)&func, sizeof func, sizeof *symbol);
    if (!uses || !symbol) return false;
    *uses = 1;
    *symbol = name;
    return true;
}

static void put_module(Printer *printer, const TlyModule *module) {
    for (const TlyFunc *func = module->funcs; func; func = func->next)
        if (!choose_symbol(printer, func)) return;
    tly_writef(printer->out, "module attributes {tly.version = %d : i32} {", TLY_TEXT_VERSION);
    printer->indent = 1;
    for (const TlyFunc *func = module->funcs; func; func = func->next) put_func(printer, func, func == module->funcs);
    put(printer, "\n}\n");
}

char *tly_print_module(const TlyModule *module, bool with_locations, TlyError *error) {
    TlyNumberScope scope;
    if (!tly_number_scope_enter(&scope, error)) return NULL;
    TlyWriter out = {0}, alias_lines = {0};
    Printer printer = {&out, with_locations ? &alias_lines : NULL, error};
    put_module(&printer, module);
    char *aliases = tly_writer_finish(&alias_lines);
    if (aliases) put(&printer, aliases);
    char *text = tly_writer_finish(&out);
    if (!aliases || !text) tly_fail_memory(error);
    free(aliases);
    tly_arena_free(&printer.arena);
    tly_number_scope_leave(&scope);
    if (!error->kind) return text;
    free(text);
    return NULL;
}
