/* device_print and device_assert, through the driver's vprintf and __assertfail. */
#include <stdio.h>
#include <string.h>

#include "backends/cuda/codegen/codegen.h"

enum { GRID_AXES = 3, MAX_ARGUMENTS = GRID_AXES + TLY_MAX_RANK + 1, FIXED_FORMAT_SIZE = 96 + 8 * TLY_MAX_RANK };

typedef struct {
    char *format;
    size_t length, size;
    TlyReg args[MAX_ARGUMENTS];
    unsigned count;
} Line;

TLY_PRINTF(2) static void append(Line *line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    line->length += vsnprintf(line->format + line->length, line->size - line->length, format, args);
    va_end(args);
}

static void append_value(const TlyThread *thread, Line *line, const TlyOp *op, unsigned operand, TlyReg value) {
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

/* vprintf finds each argument at its own alignment. */
static void call_vprintf(TlyEmitter *emitter, const Line *line) {
    TlyReg buffer = tly_emit_stack(emitter, 8 * line->count);
    for (unsigned i = 0, offset = 0; i < line->count && !tly_emit_error(emitter)->kind; i++) {
        unsigned size = tly_reg_bits(tly_reg_type(line->args[i])) / 8;
        offset = (offset + size - 1) & -size;
        tly_emit_store(emitter, tly_emit_offset(emitter, buffer, tly_emit_i32(emitter, offset), 1), line->args[i]);
        offset += size;
    }
    tly_emit_call(emitter, "vprintf", TLY_REG(I32), TLY_REGS(tly_emit_string(emitter, line->format), buffer));
}

void tly_cuda_print(const TlyThread *thread, const TlyOp *op, unsigned operand, const TlyReg *coordinates,
                    TlyReg value) {
    const char *prefix = op->attrs.text ? op->attrs.text : "";
    Line line = {.size = FIXED_FORMAT_SIZE + 2 * strlen(prefix)};
    if (!(line.format = tly_emit_alloc(thread->emitter, line.size, 1))) return;
    append(&line, "pid (%%u, %%u, %%u)");
    for (unsigned axis = 0; axis < GRID_AXES; axis++)
        line.args[line.count++] = tly_cuda_index(thread, TLY_PROGRAM_ID, axis);
    if (value) {
        TlyType type = op->operands[operand]->type;
        append(&line, " idx (");
        for (unsigned axis = 0; axis < type.rank; axis++) {
            append(&line, "%s%%%du", axis ? ", " : "", snprintf(NULL, 0, "%u", tly_extent(type, axis) - 1));
            line.args[line.count++] = coordinates[axis];
        }
        append(&line, ")");
    }
    for (; *prefix; prefix++) append(&line, "%c%s", *prefix, *prefix == '%' ? "%" : "");
    if (value && op->operand_count > 1) append(&line, "(operand %u) ", operand);
    if (value) append_value(thread, &line, op, operand, value);
    append(&line, "\n");
    call_vprintf(thread->emitter, &line);
}

void tly_cuda_fail_assert(const TlyThread *thread, const TlyOp *op) {
    TlyEmitter *emitter = thread->emitter;
    const TlyLoc *loc = op->loc ? op->loc : &(TlyLoc){"<unknown>"};
    tly_emit_call(emitter, "__assertfail", TLY_REG(VOID),
                  TLY_REGS(tly_emit_string(emitter, op->attrs.text ? op->attrs.text : ""),
                           tly_emit_string(emitter, loc->file), tly_emit_i32(emitter, loc->line),
                           tly_emit_string(emitter, loc->function ? loc->function : "<unknown>"),
                           tly_emit_constant(emitter, TLY_REG(I64), sizeof(char))));
}
