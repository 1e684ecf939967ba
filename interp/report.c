/* device_print and device_assert. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/ir/writer.h"
#include "interp/handlers.h"
#include "platform/platform.h"

static int digits(uint32_t value) { return snprintf(NULL, 0, "%u", value); }

static LaneText coordinates(TlyType type, size_t lane, const char *brackets, bool aligned) {
    LaneText out = {{brackets[0]}};
    size_t used = 1;
    unsigned below = tly_log2_lanes(type);
    for (unsigned axis = 0; axis < type.rank; axis++) {
        uint32_t last = tly_extent(type, axis) - 1;
        below -= type.log2_shape[axis];
        used += snprintf(out.text + used, sizeof out.text - used, "%s%*zu", axis ? ", " : "",
                         aligned ? digits(last) : 0, lane >> below & last);
    }
    out.text[used] = brackets[1];
    return out;
}

LaneText tly_lane_text(TlyType type, size_t lane) {
    return type.rank ? coordinates(type, lane, "[]", false) : (LaneText){{0}};
}

static void print_lane(TlyWriter *stream, const TlyOp *op, uint32_t index, uint64_t bits) {
    TlyElem elem = op->operands[index]->type.elem;
    bool is_unsigned = elem == TLY_I1 || (index < 64 && op->attrs.unsigned_operands >> index & 1);
    if (elem == TLY_PTR)
        tly_writef(stream, "0x%" PRIx64 "\n", bits);
    else if (op->attrs.hex)
        tly_writef(stream, "0x%0*" PRIx64 "\n", (int)tly_elem_bits(elem) / 4, bits);
    else if (tly_elem_is_float(elem))
        tly_writef(stream, "%f\n", tly_float_decode(elem, bits));
    else if (is_unsigned)
        tly_writef(stream, "%" PRIu64 "\n", bits);
    else
        tly_writef(stream, "%" PRId64 "\n", tly_sign_extend(bits, tly_elem_bits(elem)));
}

static bool print_operands(Program *program, const Instr *instr, TlyWriter *stream) {
    const TlyOp *op = instr->op;
    const char *prefix = op->attrs.text ? op->attrs.text : "";
    char pid[48];
    snprintf(pid, sizeof pid, "pid (%u, %u, %u)", program->id[0], program->id[1], program->id[2]);
    if (!instr->in_count) tly_writef(stream, "%s%s\n", pid, prefix);
    for (uint32_t i = 0; i < instr->in_count; i++) {
        TlyType type = op->operands[i]->type;
        Shape shape = tly_shape_of(type);
        Tile tile = *operand(program, instr, i);
        const char *lanes = tly_all_lanes(program, &tile, &shape, type.elem);
        if (!lanes) return false;
        for (size_t lane = 0; lane < shape_lanes(&shape); lane++) {
            tly_writef(stream, "%s idx %s%s", pid, coordinates(type, lane, "()", true).text, prefix);
            if (instr->in_count > 1) tly_writef(stream, "(operand %u) ", i);
            print_lane(stream, op, i, read_lane(lanes, lane, tly_elem_size(type.elem)));
        }
    }
    return true;
}

HANDLER(print) {
    Run *run = program->worker->run;
    const TlyHost *host = &run->launch->host;
    if (!host->print) return true;
    TlyWriter writer = {0};
    TlyLocale locale;
    bool printed = tly_enter_c_locale(&locale);
    if (printed) {
        printed = print_operands(program, instr, &writer);
        tly_leave_c_locale(&locale);
    }
    char *text = tly_writer_finish(&writer);
    printed = printed && text;
    if (printed) {
        omp_set_lock(&run->lock);
        host->print(host->context, text, writer.length);
        omp_unset_lock(&run->lock);
    }
    free(text);
    return printed || tly_program_fail(program, TLY_ERROR_MEMORY, instr->op, "out of memory for printing");
}

HANDLER(assert) {
    Tile condition = *operand(program, instr, 0);
    if (is_uniform(&condition) && condition.base) return true;
    const char *lanes = tly_all_lanes(program, &condition, &instr->shape, TLY_I1);
    const char *first_false = lanes ? memchr(lanes, 0, shape_lanes(&instr->shape)) : NULL;
    if (!first_false) return lanes != NULL;
    const char *message = instr->op->attrs.text ? instr->op->attrs.text : "";
    LaneText at = tly_lane_text(instr->op->operands[0]->type, (size_t)(first_false - lanes));
    return tly_program_fail(program, TLY_ERROR_ASSERT, instr->op,
                            "device-side assert failed in program (%u, %u, %u)%s%s%s%s", program->id[0], program->id[1],
                            program->id[2], *at.text ? ", lane " : "", at.text, *message ? ": " : "", message);
}
