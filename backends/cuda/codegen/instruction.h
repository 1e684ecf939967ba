/* One predicated PTX instruction on global memory, whose data are integer words. It is written as assembly because
 * LLVM has neither predicated accesses nor cache hints. */
#pragma once

#include "compiler/gpu/lanes/words.h"
#include "compiler/gpu/target.h"

enum { TLY_OPCODE_SIZE = 96 };

typedef struct {
    char opcode[TLY_OPCODE_SIZE];
    TlyReg pointer, predicate; /* the predicate may be NULL */
    TlyWords *results;         /* or NULL. They keep their values where the predicate is false */
    const TlyWords *sources;   /* or NULL */
    TlyReg last;               /* a further operand, or NULL */
    bool braces_one_word;      /* as Triton writes ld and st */
} TlyInstruction;

void tly_cuda_emit_instruction(TlyEmitter *emitter, const TlyInstruction *instruction);

/* As tly_pack_words, but a byte takes a register of 16 bits. */
TlyWords tly_cuda_pack(TlyEmitter *emitter, TlyElem elem, const TlyReg *lanes, unsigned count);

/* ".v2", ".v4" or nothing. */
const char *tly_cuda_vector_suffix(const TlyWords *words);
