#include "compiler/gpu/lanes/line.h"

#include <stdio.h>
#include <string.h>

enum { FIXED_FORMAT_SIZE = 96 + 8 * TLY_MAX_RANK };

TLY_PRINTF(2) static void append(TlyLine *line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    line->length += vsnprintf(line->format + line->length, line->size - line->length, format, args);
    va_end(args);
}

static void append_value(const TlyThread *thread, TlyLine *line, const TlyOp *op, unsigned operand, TlyReg value) {
    TlyEmitter *emitter = thread->emitter;
    TlyElem elem = op->operands[operand]->type.elem;
    unsigned bits = tly_elem_bits(elem);
    if (tly_elem_is_float(elem) && !op->attrs.hex) {
        tly_lower_lane_op(thread, &(TlyLaneOp){TLY_OP_EXTF, elem, TLY_F64}, &line->args[line->count++],
                          &(const TlyReg *){&value}, 1);
        append(line, "%%f");
        return;
    }
    bool is_hex = op->attrs.hex || elem == TLY_PTR;
    bool is_unsigned = is_hex || elem == TLY_I1 || (operand < 64 && op->attrs.unsigned_operands >> operand & 1);
    value = tly_emit_cast(emitter, TLY_BITCAST, value, tly_reg_int(bits));
    line->args[line->count++] = tly_emit_cast(emitter, is_unsigned ? TLY_ZEXT : TLY_SEXT, value, TLY_REG(I64));
    if (!is_hex)
        append(line, is_unsigned ? "%%llu" : "%%lld");
    else if (elem == TLY_PTR || elem == TLY_I1)
        append(line, "0x%%llx");
    else
        append(line, "0x%%0%ullx", bits / 4);
}

static void append_text(TlyLine *line, const char *text) {
    for (; *text; text++) append(line, "%c%s", *text, *text == '%' ? "%" : "");
}

/* Its first arguments are the program's ids. It has room for `text_length` characters of the user's. */
static TlyLine begin_line(const TlyThread *thread, size_t text_length) {
    TlyLine line = {.size = FIXED_FORMAT_SIZE + 2 * text_length};
    line.format = tly_emit_alloc(thread->emitter, line.size, 1);
    for (unsigned axis = 0; axis < TLY_GRID_AXES; axis++)
        line.args[line.count++] = thread->target->index(thread, TLY_PROGRAM_ID, axis);
    return line;
}

TlyLine tly_printed_line(const TlyThread *thread, const TlyOp *op, unsigned operand, const TlyReg *coordinates,
                         TlyReg value) {
    const char *prefix = op->attrs.text ? op->attrs.text : "";
    TlyLine line = begin_line(thread, strlen(prefix));
    if (!line.format) return line;
    append(&line, "pid (%%u, %%u, %%u)");
    if (value) {
        TlyType type = op->operands[operand]->type;
        append(&line, " idx (");
        for (unsigned axis = 0; axis < type.rank; axis++) {
            append(&line, "%s%%%du", axis ? ", " : "", snprintf(NULL, 0, "%u", tly_extent(type, axis) - 1));
            line.args[line.count++] = coordinates[axis];
        }
        append(&line, ")");
    }
    append_text(&line, prefix);
    if (value && op->operand_count > 1) append(&line, "(operand %u) ", operand);
    if (value) append_value(thread, &line, op, operand, value);
    append(&line, "\n");
    return line;
}

TlyLine tly_failure_line(const TlyThread *thread, const TlyOp *op) {
    const TlyLoc *loc = op->loc ? op->loc : &(TlyLoc){"<unknown>"};
    const char *function = loc->function ? loc->function : "<unknown>", *message = op->attrs.text ? op->attrs.text : "";
    TlyLine line = begin_line(thread, strlen(loc->file) + strlen(function) + strlen(message));
    if (!line.format) return line;
    line.args[line.count++] = thread->target->index(thread, TLY_THREAD_ID, 0);
    append_text(&line, loc->file);
    append(&line, ":%u: ", loc->line);
    append_text(&line, function);
    append(&line, ": block: [%%u,%%u,%%u], thread: [%%u,0,0] Assertion `");
    append_text(&line, message);
    append(&line, "` failed.\n");
    return line;
}
