#include "backends/sim/nvidia/statement.h"

/* Ordering and caching, which a machine that does one thing at a time has no use for. */
static const char hints[] = "sync aligned weak relaxed acquire release acq_rel sc cta cluster gpu sys L1::* L2::*";

bool nvidia_refuse(const Statement *statement, const char *reason) {
    return sim_refuse(statement->builder, "the simulator cannot run '%.*s': %s",
                      TLY_MIN(statement->mnemonic.length, 120), statement->mnemonic.begin, reason);
}

static int index_among(const char *words, PtxText word) {
    for (int index = 0; words && *words; index++) {
        int length = (int)strcspn(words, " "), stem = length - (words[length - 1] == '*');
        if ((stem < length ? word.length >= stem : word.length == stem) && memcmp(words, word.begin, stem) == 0)
            return index;
        words += length + (words[length] == ' ');
    }
    return -1;
}

int nvidia_which(const Statement *statement, const char *words) {
    int index = -1;
    for (unsigned i = 0; i < statement->word_count && index < 0; i++) index = index_among(words, statement->words[i]);
    return index;
}

bool nvidia_has(const Statement *statement, const char *word) { return nvidia_which(statement, word) >= 0; }

static const Opcode *find_opcode(PtxText mnemonic) {
    static const Opcode *const tables[] = {nvidia_access_opcodes, nvidia_collective_opcodes,
                                           nvidia_matrix_opcodes, nvidia_mbarrier_opcodes,
                                           nvidia_copy_opcodes,   nvidia_tensor_map_opcodes};
    for (size_t i = 0; i < TLY_COUNT(tables); i++) {
        for (const Opcode *opcode = tables[i]; opcode->name; opcode++) {
            if (opcode->name[0] != mnemonic.begin[0]) continue;
            int length = (int)strlen(opcode->name);
            if (length <= mnemonic.length && memcmp(opcode->name, mnemonic.begin, length) == 0 &&
                (length == mnemonic.length || mnemonic.begin[length] == '.'))
                return opcode;
        }
    }
    return NULL;
}

static bool read_words(Statement *statement) {
    const char *at = statement->mnemonic.begin + strlen(statement->opcode->name);
    for (const char *end = statement->mnemonic.begin + statement->mnemonic.length; at < end;) {
        PtxText word = {++at, 0};
        for (; at < end && *at != '.'; at++) word.length++;
        bool is_known = index_among(statement->opcode->words, word) >= 0 || index_among(hints, word) >= 0;
        const PtxType *type = is_known ? NULL : tly_ptx_type_named(word);
        if (statement->word_count == MAX_WORDS || (!type && !is_known))
            return sim_refuse(statement->builder, "the simulator cannot run '%.*s': '.%.*s' is not supported",
                              TLY_MIN(statement->mnemonic.length, 120), statement->mnemonic.begin,
                              TLY_MIN(word.length, 60), word.begin);
        statement->words[statement->word_count++] = word;
        if (type) statement->types[statement->type_count++] = type;
    }
    return true;
}

bool nvidia_read_statement(Statement *statement, const PtxInstruction *instruction) {
    statement->mnemonic = instruction->as_written.mnemonic;
    const Opcode *opcode = statement->opcode = find_opcode(statement->mnemonic);
    if (!opcode) return nvidia_refuse(statement, "it does not know this instruction");
    if (opcode->capability > statement->builder->kernel->capability)
        return nvidia_refuse(statement, "this target does not have it");
    if (!read_words(statement)) return false;
    unsigned count = statement->operand_count = instruction->as_written.count;
    bool fits = count <= strlen(opcode->operands) && opcode->operands[count] < 'a';
    for (unsigned i = 0; fits && i < count; i++) {
        PtxOperand operand = instruction->as_written.operands[i];
        char kind = (char)(opcode->operands[i] | ' ');
        fits = (kind == '?' || operand.is_address == (kind == 'a')) && (kind != 'r' || operand.count == 1);
    }
    return fits || nvidia_refuse(statement, "it does not take these operands");
}

SimReg nvidia_operand(const Statement *statement, unsigned index, SimReg otherwise) {
    if (index >= statement->operand_count) return otherwise;
    Argument operand = statement->operands[index];
    SimBuilder *builder = statement->builder;
    return operand.offset
               ? sim_plain(builder, SIM_INDEX, 64, operand.regs[0], sim_constant(builder, operand.offset), SIM_TRUE)
               : operand.regs[0];
}

SimSpace nvidia_space(const Statement *statement) {
    static const SimSpace spaces[] = {SIM_GENERIC, SIM_SHARED, SIM_LOCAL, SIM_CONSTANT, SIM_CONSTANT};
    return spaces[1 + nvidia_which(statement, "shared* local const param*")];
}

void nvidia_translate_simply(Statement *statement) {
    const Opcode *opcode = statement->opcode;
    unsigned first = opcode->operands[0] == 'd', count = (unsigned)strlen(opcode->operands) - first;
    SimReg sources[PTX_MAX_OPERANDS];
    for (unsigned i = 0; i < count; i++) sources[i] = nvidia_operand(statement, first + i, SIM_ZERO);
    if (!opcode->run) return;
    sim_handle(statement->builder, opcode->run, statement->results, first ? statement->operands[0].count : 0, sources,
               count)
        ->immediate = opcode->immediate;
}

void nvidia_translate_asynchronous(Statement *statement) {
    statement->builder->kernel->is_asynchronous = true;
    nvidia_translate_simply(statement);
}
