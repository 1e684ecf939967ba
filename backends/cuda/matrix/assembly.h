/* Writes one PTX instruction whose operands are lists of registers. */
#pragma once

#include "compiler/gpu/matrix.h"

enum { MAX_ASSEMBLY_REGISTERS = 272 };

/* Set `emitter`, and zero the rest. Results must be added before any operand. */
typedef struct {
    TlyEmitter *emitter;
    char text[8 * MAX_ASSEMBLY_REGISTERS], constraints[8 * MAX_ASSEMBLY_REGISTERS];
    size_t text_length, constraints_length;
    TlyReg operands[MAX_ASSEMBLY_REGISTERS];
    TlyRegType result_types[MAX_ASSEMBLY_REGISTERS];
    unsigned operand_count, result_count;
} Assembly;

void tly_assembly_text(Assembly *assembly, const char *format, ...) TLY_PRINTF(2);
/* Both write a list in braces. */
void tly_assembly_results(Assembly *assembly, TlyRegType type, unsigned count);
void tly_assembly_operands(Assembly *assembly, Registers registers);
void tly_assembly_operand(Assembly *assembly, TlyReg operand);
/* Makes the registers the first values of the results. It writes nothing. */
void tly_assembly_tie(Assembly *assembly, Registers registers);

typedef enum { IS_PURE, HAS_EFFECTS, TOUCHES_MEMORY } AssemblyKind;
void tly_assembly_emit(Assembly *assembly, AssemblyKind kind, TlyReg *results);

/* An instruction with no operands. */
void tly_assembly_line(const TlyThread *thread, const char *format, ...) TLY_PRINTF(2);
