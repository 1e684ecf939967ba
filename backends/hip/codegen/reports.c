/* device_print and device_assert, through the printf of ROCm's ockl.bc. It sends a line to the host in pieces, and
 * each call waits for its answer. */
#include "backends/hip/codegen/codegen.h"
#include "compiler/gpu/lanes/line.h"

enum { ARGUMENTS_IN_A_PIECE = 7 };
enum { BEGIN, APPEND_STRING, APPEND_ARGUMENTS, STREAM_FUNCTIONS };

const char *const tly_hip_printf_functions[] = {
    "__ockl_printf_begin",
    "__ockl_printf_append_string_n",
    "__ockl_printf_append_args",
    "__ockl_fprintf_stderr_begin",
    "__ockl_fprintf_append_string_n",
    "__ockl_fprintf_append_args",
    NULL,
};

static void send(TlyEmitter *emitter, const TlyLine *line, bool is_error) {
    const char *const *functions = tly_hip_printf_functions + (is_error ? STREAM_FUNCTIONS : 0);
    TlyReg zero = tly_emit_constant(emitter, TLY_REG(I64), 0);
    TlyReg message = tly_emit_call(emitter, functions[BEGIN], TLY_REG(I64), &zero, !is_error);
    message =
        tly_emit_call(emitter, functions[APPEND_STRING], TLY_REG(I64),
                      TLY_REGS(message, tly_emit_string(emitter, line->format),
                               tly_emit_constant(emitter, TLY_REG(I64), line->length + 1), tly_emit_i32(emitter, 0)));
    for (unsigned first = 0; first < line->count; first += ARGUMENTS_IN_A_PIECE) {
        unsigned count = TLY_MIN(line->count - first, ARGUMENTS_IN_A_PIECE);
        TlyReg args[ARGUMENTS_IN_A_PIECE + 3] = {message, tly_emit_i32(emitter, count)};
        for (unsigned i = 0; i < ARGUMENTS_IN_A_PIECE; i++) {
            TlyReg arg = i < count ? line->args[first + i] : zero;
            args[2 + i] = tly_emit_cast(emitter, tly_reg_type(arg).kind == TLY_REG_F64 ? TLY_BITCAST : TLY_ZEXT, arg,
                                        TLY_REG(I64));
        }
        args[2 + ARGUMENTS_IN_A_PIECE] = tly_emit_i32(emitter, first + count == line->count);
        message = tly_emit_call(emitter, functions[APPEND_ARGUMENTS], TLY_REG(I64), args, TLY_COUNT(args));
    }
}

void tly_hip_print(const TlyThread *thread, const TlyOp *op, unsigned operand, const TlyReg *coordinates,
                   TlyReg value) {
    TlyLine line = tly_printed_line(thread, op, operand, coordinates, value);
    send(thread->emitter, &line, false);
}

void tly_hip_fail_assert(const TlyThread *thread, const TlyOp *op) {
    TlyLine line = tly_failure_line(thread, op);
    send(thread->emitter, &line, true);
    tly_emit_call(thread->emitter, "llvm.trap", TLY_REG(VOID), NULL, 0);
}
