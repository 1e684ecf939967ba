#include "backends/cuda/codegen/instruction.h"

#include <stdio.h>
#include <string.h>

enum { MAX_OPERANDS = 2 * TLY_MAX_WORDS + 3, TEXT_SIZE = 256 };

typedef struct {
    char text[TEXT_SIZE], constraints[TEXT_SIZE];
    TlyReg operands[MAX_OPERANDS];
    unsigned operand_count, next_number;
} Writer;

TLY_PRINTF(2) static void append(char *text, const char *format, ...) {
    size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text + used, TEXT_SIZE - used, format, args);
    va_end(args);
}

/* Gives the number by which the text refers to the operand. */
static unsigned constrain(Writer *writer, TlyReg value, bool is_output) {
    unsigned bits = tly_reg_bits(tly_reg_type(value));
    append(writer->constraints, "%s%s%c", writer->next_number ? "," : "", is_output ? "=" : "",
           bits == 1    ? 'b'
           : bits == 16 ? 'h'
           : bits == 32 ? 'r'
                        : 'l');
    if (!is_output) writer->operands[writer->operand_count++] = value;
    return writer->next_number++;
}

static void write_words(Writer *writer, const TlyWords *words, bool are_outputs, bool braces_one_word) {
    bool has_braces = braces_one_word || words->count > 1;
    for (unsigned i = 0; i < words->count; i++)
        append(writer->text, "%s$%u",
               i            ? ", "
               : has_braces ? "{ "
                            : "",
               constrain(writer, words->values[i], are_outputs));
    if (has_braces) append(writer->text, " }");
}

void tly_cuda_emit_instruction(TlyEmitter *emitter, const TlyInstruction *instruction) {
    uint64_t is_on = 1;
    TlyReg predicate = tly_reg_constant(instruction->predicate, &is_on) ? NULL : instruction->predicate;
    if (!is_on) return;
    Writer writer = {0};
    TlyWords *results = instruction->results;
    if (results) write_words(&writer, results, true, instruction->braces_one_word);
    append(writer.text, "%s[ $%u + 0 ]", results ? ", " : "", constrain(&writer, instruction->pointer, false));
    if (instruction->sources) {
        append(writer.text, ", ");
        write_words(&writer, instruction->sources, false, instruction->braces_one_word);
    }
    if (instruction->last) append(writer.text, ", $%u", constrain(&writer, instruction->last, false));

    char text[TEXT_SIZE] = "";
    if (predicate) append(text, "@$%u ", constrain(&writer, predicate, false));
    append(text, "%s %s;", instruction->opcode, writer.text);
    TlyRegType types[TLY_MAX_WORDS];
    unsigned result_count = results ? results->count : 0;
    for (unsigned i = 0; i < result_count; i++) {
        types[i] = tly_reg_type(results->values[i]);
        if (!predicate) continue;
        append(writer.constraints, ",%u", i);
        writer.operands[writer.operand_count++] = results->values[i];
    }
    TlyAsm spec = {text,  writer.constraints, writer.operands,     writer.operand_count,
                   types, result_count,       .has_effects = true, .touches_memory = true};
    tly_emit_asm(emitter, spec, results ? results->values : NULL);
}

TlyWords tly_cuda_pack(TlyEmitter *emitter, TlyElem elem, const TlyReg *lanes, unsigned count) {
    TlyWords words = tly_pack_words(emitter, elem, lanes, count);
    if (words.bits == 8) words.values[0] = tly_emit_cast(emitter, TLY_ZEXT, words.values[0], TLY_REG(I16));
    return words;
}

const char *tly_cuda_vector_suffix(const TlyWords *words) {
    return words->count == 4 ? ".v4" : words->count == 2 ? ".v2" : "";
}
