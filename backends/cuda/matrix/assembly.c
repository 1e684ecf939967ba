#include "backends/cuda/matrix/assembly.h"

#include <stdio.h>

static bool has_failed(const Assembly *assembly) { return tly_emit_error(assembly->emitter)->kind != TLY_OK; }

void tly_assembly_text(Assembly *assembly, const char *format, ...) {
    va_list args;
    va_start(args, format);
    assembly->text_length +=
        vsnprintf(assembly->text + assembly->text_length, sizeof assembly->text - assembly->text_length, format, args);
    va_end(args);
}

static void constrain(Assembly *assembly, const char *constraint) {
    size_t used = assembly->constraints_length;
    assembly->constraints_length +=
        snprintf(assembly->constraints + used, sizeof assembly->constraints - used, used ? ",%s" : "%s", constraint);
}

/* As for a result. An operand's lacks the first character. */
static const char *constraint_for(TlyRegType type) {
    switch (type.kind) {
    case TLY_REG_I1: return "=b";
    case TLY_REG_I16: return "=h";
    case TLY_REG_F32: return "=f";
    case TLY_REG_F64: return "=d";
    case TLY_REG_I32:
    case TLY_REG_SHARED: return "=r";
    default: return "=l";
    }
}

void tly_assembly_results(Assembly *assembly, TlyRegType type, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        tly_assembly_text(assembly, "%s$%u%s", i ? "," : "{", assembly->result_count, i + 1 == count ? "}" : "");
        assembly->result_types[assembly->result_count++] = type;
        constrain(assembly, constraint_for(type));
    }
}

void tly_assembly_operand(Assembly *assembly, TlyReg operand) {
    if (has_failed(assembly)) return;
    tly_assembly_text(assembly, "$%u", assembly->result_count + assembly->operand_count);
    assembly->operands[assembly->operand_count++] = operand;
    constrain(assembly, constraint_for(tly_reg_type(operand)) + 1);
}

void tly_assembly_operands(Assembly *assembly, Registers registers) {
    for (unsigned i = 0; i < registers.count; i++) {
        tly_assembly_text(assembly, "%s", i ? "," : "{");
        tly_assembly_operand(assembly, registers.at[i]);
    }
    tly_assembly_text(assembly, "}");
}

void tly_assembly_tie(Assembly *assembly, Registers registers) {
    for (unsigned i = 0; i < registers.count; i++) {
        char result[12];
        (void)snprintf(result, sizeof result, "%u", i);
        assembly->operands[assembly->operand_count++] = registers.at[i];
        constrain(assembly, result);
    }
}

void tly_assembly_emit(Assembly *assembly, AssemblyKind kind, TlyReg *results) {
    TlyAsm spec = {assembly->text,         assembly->constraints,  assembly->operands, assembly->operand_count,
                   assembly->result_types, assembly->result_count, kind != IS_PURE,    kind == TOUCHES_MEMORY};
    tly_emit_asm(assembly->emitter, spec, results);
}

void tly_assembly_line(const TlyThread *thread, const char *format, ...) {
    char text[96];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tly_emit_asm(thread->emitter, (TlyAsm){text, "", .has_effects = true, .touches_memory = true}, NULL);
}
