/* A function's blocks, laid out so that only loops jump back and each loop comes before its exits. */
#include <llvm-c/DebugInfo.h>

#include "backends/sim/machine/machine.h"
#include "backends/sim/translate/translator.h"

typedef struct Block Block;

typedef struct Edge {
    Block *from, *to;
    bool goes_back;
    struct Edge *next_in;
} Edge;

struct Block {
    LLVMBasicBlockRef llvm;
    Edge *out, *in;
    unsigned out_count, unplaced_in, depth;
    uint32_t label;
    bool is_open;      /* its successors are being visited */
    const Block *loop; /* the last header whose loop it was found in */
    Block *next, *next_ready;
};

typedef struct {
    SimTranslator *translator;
    TlyTable blocks;
    Block *all;
    SimReg *results;
    uint32_t end;
} Function;

/* Locations */

static const char *file_of(SimTranslator *translator, LLVMMetadataRef scope) {
    LLVMMetadataRef file = LLVMDIScopeGetFile(scope);
    unsigned length = 0;
    const char *name = file ? LLVMDIFileGetFilename(file, &length) : "";
    char **kept =
        (char **)sim_enter(&translator->builder, &translator->files, length ? name : "", length, sizeof *kept);
    if (kept && !*kept && (*kept = sim_keep(&translator->builder, NULL, length + 1)) && length)
        memcpy(*kept, name, length);
    return kept && *kept ? *kept : "";
}

/* NULL where LLVM has merged ops of several lines. */
static const TlyLoc *location(SimTranslator *translator, LLVMMetadataRef place) {
    if (!place) return NULL;
    const TlyLoc **known = (const TlyLoc **)sim_enter(&translator->builder, &translator->locations, (void *)&place,
                                                      sizeof place, sizeof *known);
    if (!known || *known) return known ? *known : NULL;
    TlyLoc loc = {file_of(translator, LLVMDILocationGetScope(place)), NULL, LLVMDILocationGetLine(place),
                  LLVMDILocationGetColumn(place), location(translator, LLVMDILocationGetInlinedAt(place))};
    return *known = loc.line ? sim_keep(&translator->builder, &loc, sizeof loc) : loc.caller;
}

/* Order */

static Block *visit(Function *function, LLVMBasicBlockRef llvm) {
    SimBuilder *builder = &function->translator->builder;
    Block *block = sim_enter(builder, &function->blocks, (void *)&llvm, sizeof llvm, sizeof *block);
    if (!block || block->llvm) return block;
    LLVMValueRef terminator = LLVMGetBasicBlockTerminator(llvm);
    unsigned count = LLVMGetNumSuccessors(terminator);
    *block = (Block){llvm, sim_scratch(builder, count, sizeof(Edge)), .label = sim_new_label(builder), .is_open = true,
                     .next = function->all};
    function->all = block;
    for (Block *to; block->out && block->out_count < count; block->out_count++) {
        if (!(to = visit(function, LLVMGetSuccessor(terminator, block->out_count)))) return NULL;
        block->out[block->out_count] = (Edge){block, to, to->is_open, to->in};
        to->in = &block->out[block->out_count];
        to->unplaced_in += !to->is_open;
    }
    block->is_open = false;
    return sim_failed(builder) ? NULL : block;
}

static void add_to_loop(Block *block, const Block *header) {
    if (block->loop == header) return;
    block->loop = header;
    block->depth++;
    for (Edge *edge = block->in; edge && block != header; edge = edge->next_in) add_to_loop(edge->from, header);
}

static Block *take_deepest(Block **ready) {
    Block **best = ready;
    for (Block **link = ready; *link; link = &(*link)->next_ready)
        if ((*link)->depth > (*best)->depth) best = link;
    Block *block = *best;
    *best = block->next_ready;
    return block;
}

/* Edges */

static bool is_phi(LLVMValueRef instruction) { return LLVMGetInstructionOpcode(instruction) == LLVMPHI; }

#define EACH_PHI(phi, block) \
    for (LLVMValueRef phi = LLVMGetFirstInstruction((block)->llvm); is_phi(phi); phi = LLVMGetNextInstruction(phi))

static void define_phis(SimTranslator *translator, const Block *block) {
    EACH_PHI(phi, block) {
        unsigned count = sim_part_count(translator, LLVMTypeOf(phi));
        SimReg *regs = sim_new_list(&translator->builder, count);
        for (unsigned i = 0; i < count; i++) regs[i] = sim_new_reg(&translator->builder);
        sim_define(translator, phi, regs);
    }
}

/* A block's phis have consecutive registers, and all take their values at once. */
static void follow(SimTranslator *translator, const Edge *edge) {
    SimBuilder *builder = &translator->builder;
    SimReg first = SIM_ZERO, count = 0;
    EACH_PHI(phi, edge->to) {
        unsigned parts = sim_part_count(translator, LLVMTypeOf(phi));
        if (!count && parts) first = sim_value(translator, phi)[0];
        count += parts;
    }
    SimReg *values = sim_scratch(builder, count, sizeof *values), *next = values;
    if (!values) return;
    EACH_PHI(phi, edge->to) {
        unsigned way = 0;
        while (LLVMGetIncomingBlock(phi, way) != edge->from->llvm) way++;
        const SimReg *regs = sim_value(translator, LLVMGetIncomingValue(phi, way));
        for (unsigned i = 0, parts = sim_part_count(translator, LLVMTypeOf(phi)); i < parts; i++, next++) {
            bool is_overwritten = regs[i] - first < (SimReg)(next - values);
            *next = is_overwritten ? sim_plain_with(builder, SIM_COPY, 64, regs[i], 0) : regs[i];
        }
    }
    for (SimReg i = 0; i < count; i++) sim_copy(builder, first + i, values[i]);
    sim_jump(builder, SIM_TRUE, edge->to->label);
}

static void follow_if(SimTranslator *translator, SimReg condition, const Edge *edge) {
    SimBuilder *builder = &translator->builder;
    if (!is_phi(LLVMGetFirstInstruction(edge->to->llvm))) {
        sim_jump(builder, condition, edge->to->label);
        return;
    }
    uint32_t otherwise = sim_new_label(builder);
    sim_jump(builder, sim_not(builder, condition), otherwise);
    follow(translator, edge);
    sim_place_label(builder, otherwise);
}

static void leave(Function *function, LLVMValueRef terminator) {
    SimTranslator *translator = function->translator;
    if (function->results && LLVMGetNumOperands(terminator)) {
        LLVMValueRef value = LLVMGetOperand(terminator, 0);
        const SimReg *regs = sim_value(translator, value);
        for (unsigned i = 0, count = sim_part_count(translator, LLVMTypeOf(value)); i < count; i++)
            sim_copy(&translator->builder, function->results[i], regs[i]);
    }
    sim_jump(&translator->builder, SIM_TRUE, function->end);
}

static void branch_by_cases(SimTranslator *translator, const Block *block, LLVMValueRef terminator) {
    LLVMValueRef selector = LLVMGetOperand(terminator, 0);
    if (sim_part_count(translator, LLVMTypeOf(selector)) != 1) sim_refuse_value(translator, terminator);
    for (unsigned i = 1; i < block->out_count; i++) {
        SimReg value = sim_value(translator, LLVMGetSwitchCaseValue(terminator, i))[0];
        follow_if(translator,
                  sim_plain(&translator->builder, SIM_EQ, 64, sim_value(translator, selector)[0], value, SIM_ZERO),
                  &block->out[i]);
    }
    follow(translator, &block->out[0]);
}

static void translate_instruction(Function *function, const Block *block, LLVMValueRef instruction) {
    SimTranslator *translator = function->translator;
    SimBuilder *builder = &translator->builder;
    const TlyLoc *loc =
        translator->depth && builder->loc ? NULL : location(translator, LLVMInstructionGetDebugLoc(instruction));
    if (loc) builder->loc = loc;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    switch (opcode) {
    case LLVMPHI: break;
    case LLVMRet: leave(function, instruction); break;
    case LLVMSwitch: branch_by_cases(translator, block, instruction); break;
    case LLVMBr:
        if (block->out_count == 2)
            follow_if(translator, sim_value(translator, LLVMGetCondition(instruction))[0], block->out);
        follow(translator, &block->out[block->out_count - 1]);
        break;
    case LLVMUnreachable:
        sim_handle(builder, sim_trap, NULL, 0, NULL, 0)->data = "it reached code that LLVM took to be unreachable";
        break;
    default: {
        SimReg *results = sim_new_list(builder, sim_part_count(translator, LLVMTypeOf(instruction)));
        if (!sim_failed(builder)) sim_translate_operation(translator, instruction, opcode, results);
        sim_define(translator, instruction, results);
    }
    }
}

void sim_translate_function(SimTranslator *translator, LLVMValueRef llvm, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    Function function = {translator, .results = results, .end = sim_new_label(builder)};
    Block *ready = visit(&function, LLVMGetEntryBasicBlock(llvm));
    for (Block *block = function.all; ready && block; block = block->next) {
        define_phis(translator, block);
        for (Edge *edge = block->in; edge; edge = edge->next_in)
            if (edge->goes_back) add_to_loop(edge->from, block);
    }
    while (ready && !sim_failed(builder)) {
        Block *block = take_deepest(&ready);
        sim_place_label(builder, block->label);
        for (LLVMValueRef at = LLVMGetFirstInstruction(block->llvm); at && !sim_failed(builder);
             at = LLVMGetNextInstruction(at))
            translate_instruction(&function, block, at);
        for (Edge *edge = block->out + block->out_count; edge-- != block->out;) {
            if (edge->goes_back || --edge->to->unplaced_in) continue;
            edge->to->next_ready = ready;
            ready = edge->to;
        }
    }
    sim_place_label(builder, function.end);
    if (!results) sim_exit(builder);
}
