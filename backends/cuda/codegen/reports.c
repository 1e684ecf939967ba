/* device_print and device_assert, through the driver's vprintf and __assertfail. */
#include "backends/cuda/codegen/codegen.h"
#include "compiler/gpu/lanes/line.h"

/* vprintf finds each argument at its own alignment. */
void tly_cuda_print(const TlyThread *thread, const TlyOp *op, unsigned operand, const TlyReg *coordinates,
                    TlyReg value) {
    TlyEmitter *emitter = thread->emitter;
    TlyLine line = tly_printed_line(thread, op, operand, coordinates, value);
    TlyReg buffer = tly_emit_stack(emitter, 8 * line.count);
    for (unsigned i = 0, offset = 0; i < line.count && !tly_emit_error(emitter)->kind; i++) {
        unsigned size = tly_reg_bits(tly_reg_type(line.args[i])) / 8;
        offset = (offset + size - 1) & -size;
        tly_emit_store(emitter, tly_emit_offset(emitter, buffer, tly_emit_i32(emitter, offset), 1), line.args[i]);
        offset += size;
    }
    tly_emit_call(emitter, "vprintf", TLY_REG(I32), TLY_REGS(tly_emit_string(emitter, line.format), buffer));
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
