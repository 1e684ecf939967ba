/* Reads an inline_asm op's constraints and statements, and gives every register and constant a slot. */
#include <stdlib.h>

#include "interp/ptx/lexer.h"

enum { SINK_SLOT, CARRY_SLOT, FIXED_SLOTS };
enum { THREADS = 128 };

/* `count` is 0 for one register, and N for `name<N>`. */
typedef struct {
    PtxText name;
    uint32_t count;
    uint16_t slot;
    bool is_predicate;
} Declaration;

typedef struct Jump {
    PtxText label;
    const char *statement;
    PtxInstruction *branch;
    struct Jump *next;
} Jump;

typedef struct Label {
    PtxText name;
    uint32_t position, depth;
    struct Label *next;
} Label;

typedef struct {
    PtxLexer lexer;
    bool is_thread;
    TlyArena *arena;
    TlyPtx *ptx;
    PtxInstruction *last;
    uint32_t instruction_count, declaration_count, scope_count;
    Jump *jumps;   /* branches whose label is still to come */
    Label *labels; /* those of the open scopes, innermost first */
    uint32_t scopes[PTX_MAX_DEPTH];
    PtxSlot slots[PTX_MAX_SLOTS];
    bool is_register[PTX_MAX_SLOTS];
    Declaration declarations[PTX_MAX_SLOTS];
} Parser;

#define FAIL(...) tly_ptx_fail(&parser->lexer, __VA_ARGS__)
#define PEEK() tly_ptx_peek(&parser->lexer)
#define ACCEPT(c) tly_ptx_accept(&parser->lexer, c)
#define EXPECT(c) tly_ptx_expect(&parser->lexer, c)
#define SHOW(text) TLY_MIN((text).length, 60), (text).begin

static bool failed(const Parser *parser) { return parser->lexer.error->kind != TLY_OK; }

static void *allocate(Parser *parser, size_t count, size_t size) {
    void *memory = tly_arena_alloc(parser->arena, count, size);
    if (!memory) tly_fail_memory(parser->lexer.error);
    return memory;
}

/* Slots */

static uint16_t new_slots(Parser *parser, uint64_t count, bool is_register) {
    uint32_t first = parser->ptx->slot_count;
    if (count > PTX_MAX_SLOTS - first)
        return tly_ptx_past_limit(&parser->lexer, "registers and constants", PTX_MAX_SLOTS);
    memset(&parser->is_register[first], is_register, count);
    parser->ptx->slot_count += count;
    return first;
}

static uint16_t read_only_slot(Parser *parser, PtxSlot content) {
    for (uint32_t i = FIXED_SLOTS; i < parser->ptx->slot_count; i++)
        if (!parser->is_register[i] && parser->slots[i].origin == content.origin &&
            parser->slots[i].value == content.value)
            return i;
    uint16_t slot = new_slots(parser, 1, false);
    parser->slots[slot] = content;
    return slot;
}

/* Which thread holds a lane is a matter of layout. Here groups of lanes go round four warps in order. */
static const struct {
    const char *name;
    PtxSlot content;
} special_registers[] = {
    {"%tid.x", {PTX_THREAD_MODULO, THREADS}},
    {"%tid.y", {PTX_CONSTANT, 0}},
    {"%tid.z", {PTX_CONSTANT, 0}},
    {"%ntid.x", {PTX_CONSTANT, THREADS}},
    {"%ntid.y", {PTX_CONSTANT, 1}},
    {"%ntid.z", {PTX_CONSTANT, 1}},
    {"%laneid", {PTX_THREAD_MODULO, PTX_WARP_SIZE}},
    {"%warpid", {PTX_WARP, THREADS / PTX_WARP_SIZE}},
    {"WARP_SZ", {PTX_CONSTANT, PTX_WARP_SIZE}},
    {"%ctaid.x", {PTX_PROGRAM_ID, 0}},
    {"%ctaid.y", {PTX_PROGRAM_ID, 1}},
    {"%ctaid.z", {PTX_PROGRAM_ID, 2}},
    {"%nctaid.x", {PTX_GRID, 0}},
    {"%nctaid.y", {PTX_GRID, 1}},
    {"%nctaid.z", {PTX_GRID, 2}},
    {"%cluster_ctarank", {PTX_CONSTANT, 0}},
    {"%cluster_nctarank", {PTX_CONSTANT, 1}},
    {"%smid", {PTX_WORKER}},
    {"%clock", {PTX_CLOCK_SHIFTED, 0}},
    {"%clock_hi", {PTX_CLOCK_SHIFTED, 32}},
    {"%clock64", {PTX_CLOCK_SHIFTED, 0}},
    {"%globaltimer", {PTX_CLOCK_SHIFTED, 0}},
    {"%globaltimer_lo", {PTX_CLOCK_SHIFTED, 0}},
    {"%globaltimer_hi", {PTX_CLOCK_SHIFTED, 32}},
};

static bool declares(const Declaration *declaration, PtxText name, uint32_t *index) {
    int stem = declaration->name.length;
    if (name.length < stem || memcmp(name.begin, declaration->name.begin, stem) != 0) return false;
    *index = 0;
    for (int i = stem; i < name.length; i++) {
        if (!ptx_is_digit(name.begin[i]) || *index >= declaration->count) return false;
        *index = *index * 10 + (name.begin[i] - '0');
    }
    return name.length > stem ? *index < declaration->count : declaration->count == 0;
}

static uint16_t named_slot(Parser *parser) {
    PtxText name = tly_ptx_word(&parser->lexer);
    if (!name.length) return FAIL("expected an operand");
    if (ptx_text_is(name, "_")) return SINK_SLOT;
    uint32_t index;
    for (uint32_t i = parser->declaration_count; i-- > 0;)
        if (declares(&parser->declarations[i], name, &index)) return parser->declarations[i].slot + index;
    if (parser->is_thread) {
        PtxText *kept = allocate(parser, 1, sizeof *kept);
        if (kept) *kept = name;
        return read_only_slot(parser, (PtxSlot){PTX_NAMED, (uintptr_t)kept});
    }
    for (size_t i = 0; i < TLY_COUNT(special_registers); i++)
        if (ptx_text_is(name, special_registers[i].name)) return read_only_slot(parser, special_registers[i].content);
    return FAIL("'%.*s' is neither declared by .reg nor a special register that the CPU has", SHOW(name));
}

/* $3, ${3} or ${3:modifier} */
static uint16_t bound_slot(Parser *parser) {
    bool braced = ACCEPT('{');
    uint64_t index = tly_ptx_integer(&parser->lexer);
    if (braced && ACCEPT(':')) tly_ptx_word(&parser->lexer);
    if (braced) EXPECT('}');
    if (index < parser->ptx->binding_count) return parser->ptx->bindings[index].slot;
    return FAIL("there is no $%llu among %u constraints", (unsigned long long)index, parser->ptx->binding_count);
}

static uint64_t literal_bits(PtxLiteral literal, const PtxType *type) {
    if (!type || (!literal.is_real && !(ptx_is_float(type) && type->bits >= 32 && type->parts == 1)))
        return literal.bits;
    if (literal.is_float_bits && type->bits == 32) return literal.bits;
    double value = !literal.is_real        ? (double)(int64_t)literal.bits
                   : literal.is_float_bits ? tly_from_bitsf((uint32_t)literal.bits)
                                           : tly_from_bits(literal.bits);
    if (type->bits == 64) return tly_to_bits(value);
    return tly_float_encode(type->kind == PTX_FLOAT ? type->elem : TLY_F32, value, TLY_ROUND_NEAREST_EVEN);
}

/* A constant is read as `type`, or as an integer if that is NULL. */
static uint16_t operand(Parser *parser, const PtxType *type) {
    char next = PEEK();
    if (next == '$' && parser->lexer.at[1] != '$' && ACCEPT('$')) return bound_slot(parser);
    bool is_literal = ptx_is_digit(next) || next == '-' || next == '~' || next == '(' ||
                      (next == '.' && ptx_is_digit(parser->lexer.at[1]));
    if (!is_literal) return named_slot(parser);
    return read_only_slot(parser, (PtxSlot){PTX_CONSTANT, literal_bits(tly_ptx_literal(&parser->lexer), type)});
}

/* Instructions */

static unsigned operand_or_vector(Parser *parser, const PtxType *type, uint16_t *slots) {
    bool braced = ACCEPT('{');
    unsigned count = 0;
    do slots[count++] = operand(parser, type);
    while (braced && count < PTX_MAX_VECTOR && ACCEPT(','));
    if (braced) EXPECT('}');
    return count;
}

static void read_address(Parser *parser, PtxInstruction *instruction) {
    EXPECT('[');
    instruction->sources[0] = operand(parser, NULL);
    if (ACCEPT('+') || PEEK() == '-') instruction->offset = tly_ptx_literal(&parser->lexer).bits;
    EXPECT(']');
}

static unsigned vector_length(const PtxInstruction *instruction) {
    return ptx_has(instruction, M(v8)) ? 8 : ptx_has(instruction, M(v4)) ? 4 : ptx_has(instruction, M(v2)) ? 2 : 1;
}

static void read_access(Parser *parser, PtxInstruction *instruction) {
    unsigned length;
    if (instruction->row->form == PTX_LOAD) {
        length = instruction->result_count = operand_or_vector(parser, NULL, instruction->results);
        EXPECT(',');
        read_address(parser, instruction);
    } else {
        read_address(parser, instruction);
        EXPECT(',');
        length = operand_or_vector(parser, instruction->type, &instruction->sources[1]);
        instruction->source_count = 1 + length;
    }
    if (ACCEPT(',')) operand(parser, NULL); /* a cache policy */
    if (length != vector_length(instruction)) FAIL("expected %u value(s), not %u", vector_length(instruction), length);
}

static void read_move(Parser *parser, PtxInstruction *instruction) {
    unsigned results = instruction->result_count = operand_or_vector(parser, NULL, instruction->results);
    EXPECT(',');
    unsigned sources = instruction->source_count = operand_or_vector(parser, instruction->type, instruction->sources);
    unsigned pieces = results * sources, length = vector_length(instruction);
    bool repacks = (results == 1 || sources == 1) && (pieces == 2 || pieces == 4) &&
                   instruction->type->bits >= 8 * pieces && length == 1;
    if (!repacks && (results != length || sources != length)) FAIL("the two sides do not fit each other");
}

static uint16_t read_source(Parser *parser, PtxInstruction *instruction, unsigned index) {
    const PtxRow *row = instruction->row;
    if (index == 2 && (row->form == PTX_COMPARE || strcmp(row->name, "selp") == 0)) {
        instruction->negates_predicate = ACCEPT('!');
        return operand(parser, NULL);
    }
    bool is_selected = index < 2 && strcmp(row->name, "slct") == 0;
    return operand(parser, is_selected ? instruction->type : instruction->source_type);
}

static void read_arithmetic(Parser *parser, PtxInstruction *instruction) {
    const PtxRow *row = instruction->row;
    instruction->results[instruction->result_count++] = operand(parser, NULL);
    if (row->form == PTX_COMPARE && !row->second_types && ACCEPT('|'))
        instruction->results[instruction->result_count++] = operand(parser, NULL);
    unsigned count = 0, wanted = instruction->source_count;
    for (; count < PTX_MAX_VECTOR && ACCEPT(','); count++)
        instruction->sources[count] = read_source(parser, instruction, count);

    if (count != wanted && !(row->form == PTX_OPEN && count == wanted + 1))
        FAIL("expected %u source operand(s), not %u", wanted, count);
    if (row->form == PTX_CARRY) {
        instruction->sources[count++] = CARRY_SLOT;
        instruction->results[instruction->result_count++] = CARRY_SLOT;
    }
    instruction->source_count = count;
}

static bool is_same_text(PtxText a, PtxText b) {
    return a.length == b.length && memcmp(a.begin, b.begin, a.length) == 0;
}

static void read_branch(Parser *parser, PtxInstruction *instruction) {
    PtxText name = tly_ptx_word(&parser->lexer);
    for (const Label *label = parser->labels; label; label = label->next) {
        if (!is_same_text(label->name, name)) continue;
        instruction->target = label->position;
        return;
    }
    Jump *jump = allocate(parser, 1, sizeof *jump);
    if (!jump) return;
    *jump = (Jump){name, parser->lexer.statement, instruction, parser->jumps};
    parser->jumps = jump;
}

static void place_label(Parser *parser, PtxText label) {
    Label *placed = parser->is_thread ? allocate(parser, 1, sizeof *placed) : NULL;
    if (placed) {
        *placed = (Label){label, parser->instruction_count, parser->scope_count, parser->labels};
        parser->labels = placed;
    }
    for (Jump **link = &parser->jumps; *link;) {
        Jump *jump = *link;
        if (is_same_text(jump->label, label)) {
            jump->branch->target = parser->instruction_count;
            *link = jump->next;
        } else {
            link = &jump->next;
        }
    }
}

static bool is_predicate(const Parser *parser, uint16_t slot) {
    for (uint32_t i = 0; i < parser->declaration_count; i++) {
        const Declaration *declaration = &parser->declarations[i];
        if ((uint32_t)(slot - declaration->slot) < TLY_MAX(declaration->count, 1)) return declaration->is_predicate;
    }
    for (uint32_t i = 0; i < parser->ptx->binding_count; i++)
        if (parser->ptx->bindings[i].slot == slot) return parser->ptx->bindings[i].is_predicate;
    return false;
}

static PtxOperand read_any_operand(Parser *parser, const PtxType *type) {
    uint16_t slots[PTX_MAX_FRAGMENT + 1];
    PtxOperand read = {.is_address = ACCEPT('[')};
    if (read.is_address) {
        slots[read.count++] = operand(parser, NULL);
        if (ACCEPT('+') || PEEK() == '-') read.offset = tly_ptx_literal(&parser->lexer).bits;
    }
    if (!read.is_address || ACCEPT(',')) {
        bool braced = ACCEPT('{');
        do slots[read.count++] = operand(parser, type);
        while (read.count < PTX_MAX_FRAGMENT && ACCEPT(braced ? ',' : '|'));
        if (braced) EXPECT('}');
    }
    if (read.is_address) EXPECT(']');
    read.is_predicate = is_predicate(parser, slots[0]);
    uint16_t *kept = allocate(parser, read.count, sizeof *slots);
    read.slots = kept ? memcpy(kept, slots, read.count * sizeof *slots) : NULL;
    return read;
}

static void read_as_written(Parser *parser, PtxText mnemonic, PtxInstruction *instruction) {
    /* Integers stay as they are, and a float constant takes the width of the last type. */
    bool is_wide = mnemonic.length > 2 && memcmp(mnemonic.begin + mnemonic.length - 2, "64", 2) == 0;
    const PtxType *type = &tly_ptx_types[is_wide ? PTX_TYPE_b64 : PTX_TYPE_b32];
    PtxOperand *operands = allocate(parser, PTX_MAX_OPERANDS, sizeof *operands);
    instruction->as_written.mnemonic = mnemonic;
    instruction->as_written.operands = operands;
    if (!operands || !PEEK() || PEEK() == ';') return;
    do operands[instruction->as_written.count++] = read_any_operand(parser, type);
    while (instruction->as_written.count < PTX_MAX_OPERANDS && ACCEPT(','));
}

static void read_decoded(Parser *parser, PtxText mnemonic, PtxInstruction *instruction) {
    if (!tly_ptx_decode(mnemonic, instruction, parser->lexer.loc, parser->lexer.error)) return;
    switch (instruction->row->form) {
    case PTX_LOAD:
    case PTX_STORE: read_access(parser, instruction); break;
    case PTX_MOVE: read_move(parser, instruction); break;
    case PTX_BRANCH: read_branch(parser, instruction); break;
    case PTX_FENCE:
        while (PEEK() && PEEK() != ';') parser->lexer.at++;
        break;
    default: read_arithmetic(parser, instruction);
    }
}

static void read_instruction(Parser *parser, PtxText mnemonic, PtxInstruction *instruction) {
    (parser->is_thread && !tly_ptx_computes(mnemonic) ? read_as_written : read_decoded)(parser, mnemonic, instruction);
    EXPECT(';');
    for (unsigned i = 0; i < instruction->result_count; i++)
        if (!parser->is_register[instruction->results[i]]) FAIL("a result must go to a register");
    if (parser->last)
        parser->last->next = instruction;
    else
        parser->ptx->first = instruction;
    parser->last = instruction;
    parser->instruction_count++;
}

/* Statements */

/* `type` is what follows ".reg" in the same word. */
static void read_declaration(Parser *parser, PtxText type) {
    if (!type.length) type = tly_ptx_word(&parser->lexer);
    if (!type.length || type.begin[0] != '.' || !tly_ptx_type_named((PtxText){type.begin + 1, type.length - 1}))
        FAIL("'%.*s' is not a register type that the CPU has", SHOW(type));
    do {
        Declaration declaration = {tly_ptx_word(&parser->lexer), .is_predicate = ptx_text_is(type, ".pred")};
        uint64_t count = 0;
        if (!declaration.name.length) FAIL("expected a register's name");
        if (ACCEPT('<')) {
            count = tly_ptx_integer(&parser->lexer);
            EXPECT('>');
        }
        declaration.slot = new_slots(parser, TLY_MAX(count, 1), true);
        declaration.count = (uint32_t)count;
        if (!failed(parser)) parser->declarations[parser->declaration_count++] = declaration;
    } while (ACCEPT(','));
    EXPECT(';');
}

static void read_statement(Parser *parser) {
    PtxInstruction head = {0};
    if (ACCEPT('@')) {
        head.is_guarded = true;
        head.negates_guard = ACCEPT('!');
        head.guard = operand(parser, NULL);
    }
    PtxText word = tly_ptx_word(&parser->lexer);
    if (!word.length) {
        FAIL("expected an instruction");
    } else if (!head.is_guarded && ACCEPT(':')) {
        place_label(parser, word);
    } else if (!head.is_guarded && strncmp(word.begin, ".reg", 4) == 0) {
        read_declaration(parser, (PtxText){word.begin + 4, word.length - 4});
    } else {
        PtxInstruction *instruction = allocate(parser, 1, sizeof *instruction);
        if (!instruction) return;
        *instruction = head;
        read_instruction(parser, word, instruction);
    }
}

static void read_text(Parser *parser) {
    while (!failed(parser) && PEEK()) {
        parser->lexer.statement = parser->lexer.at;
        if (ACCEPT('{')) {
            if (parser->scope_count == PTX_MAX_DEPTH)
                tly_ptx_past_limit(&parser->lexer, "levels of nesting", PTX_MAX_DEPTH);
            else
                parser->scopes[parser->scope_count++] = parser->declaration_count;
        } else if (parser->scope_count && ACCEPT('}')) {
            parser->declaration_count = parser->scopes[--parser->scope_count];
            while (parser->labels && parser->labels->depth > parser->scope_count) parser->labels = parser->labels->next;
        } else if (!ACCEPT(';')) {
            read_statement(parser);
        }
    }
    if (parser->scope_count) FAIL("a '{' is never closed");
    if (!parser->jumps) return;
    parser->lexer.statement = parser->jumps->statement;
    FAIL("no label '%.*s' follows this branch%s", SHOW(parser->jumps->label),
         parser->is_thread ? "" : ", and the CPU only branches forward");
}

/* Constraints */

/* As in Triton, elements narrower than 32 bits share a register. Counts them only, if `bindings` is NULL. */
static uint64_t bind_values(TlyValue *const *values, uint32_t count, uint32_t pack, PtxBinding *bindings) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        TlyElem elem = values[i]->type.elem;
        uint32_t sharing = TLY_MAX(32 / tly_elem_bits(elem), 1);
        for (uint32_t first = 0; first < pack; first += sharing, total++)
            if (bindings) bindings[total] = (PtxBinding){i, first, TLY_MIN(sharing, pack - first), elem};
    }
    return total;
}

/* Counts the constraints, and gives slots from `first_slot` on to as many bindings as there are. */
static uint32_t assign_slots(const TlyPtx *ptx, const char *text, uint16_t first_slot, PtxBinding *bindings,
                             uint32_t *outputs) {
    uint32_t seen = 0;
    *outputs = 0;
    for (const char *at = text; *(at += strspn(at, ", \t\r\n")); at += strcspn(at, ",")) {
        if (*at == '~') continue; /* a clobber */
        /* A number ties an input to that output's register. */
        unsigned long tied = ptx_is_digit(*at) ? strtoul(at, NULL, 10) : seen;
        if (bindings && seen < ptx->binding_count) {
            bindings[seen].slot = first_slot + (tied < ptx->output_count ? tied : seen);
            bindings[seen].is_predicate = at[strspn(at, "=+&")] == 'b';
        }
        *outputs += *at == '=';
        seen++;
    }
    return seen;
}

static void bind_constraints(Parser *parser, const char *text) {
    TlyPtx *ptx = parser->ptx;
    uint32_t outputs, count = assign_slots(ptx, text, 0, NULL, &outputs);
    uint16_t first_slot = new_slots(parser, count, true);
    PtxBinding *bindings = failed(parser) ? NULL : allocate(parser, count, sizeof *bindings);
    if (!bindings) return;
    ptx->bindings = bindings;
    ptx->output_count = outputs;
    ptx->binding_count = count;
    assign_slots(ptx, text, first_slot, bindings, &outputs);
}

static void read_constraints(Parser *parser, const TlyOp *op) {
    TlyPtx *ptx = parser->ptx;
    uint64_t outputs = bind_values(op->results, op->result_count, ptx->pack, NULL);
    uint64_t inputs = bind_values(op->operands, op->operand_count, ptx->pack, NULL);
    uint16_t first_slot = new_slots(parser, outputs + inputs, true);
    PtxBinding *bindings = failed(parser) ? NULL : allocate(parser, outputs + inputs, sizeof *bindings);
    if (!bindings) return;
    bind_values(op->results, op->result_count, ptx->pack, bindings);
    bind_values(op->operands, op->operand_count, ptx->pack, bindings + outputs);
    ptx->bindings = bindings;
    ptx->output_count = outputs;
    ptx->binding_count = outputs + inputs;

    const char *text = op->attrs.constraints ? op->attrs.constraints : "";
    uint32_t seen_outputs, seen = assign_slots(ptx, text, first_slot, bindings, &seen_outputs);
    if (seen_outputs != outputs || seen != ptx->binding_count)
        tly_fail(parser->lexer.error, TLY_ERROR_PROGRAM, op->loc,
                 "inline assembly: with pack=%u these types need %u output and %u input constraints, but '%.200s' "
                 "has %u and %u (elements narrower than 32 bits share a register)",
                 ptx->pack, (unsigned)outputs, (unsigned)inputs, text, seen_outputs, seen - seen_outputs);
}

/* The one piece of AMD assembly that the language itself has: reading the 100 MHz clock. */
static const char *as_ptx(const char *text) {
    static const char *const clock_reads[] = {"s_memrealtime $0",
                                              "s_sendmsg_rtn_b64 $0, sendmsg(MSG_RTN_GET_REALTIME)"};
    const char *start = text + strspn(text, " \t\r\n");
    for (size_t i = 0; i < TLY_COUNT(clock_reads); i++)
        if (strncmp(start, clock_reads[i], strlen(clock_reads[i])) == 0) return "div.u64 $0, %globaltimer, 10;";
    return text;
}

/* `op` is NULL for a thread. */
static void read_all(Parser *parser, const TlyOp *op, const char *constraints) {
    uint32_t pack = op ? op->attrs.pack : 1;
    if (strlen(parser->lexer.at) > PTX_MAX_TEXT) tly_ptx_past_limit(&parser->lexer, "bytes of text", PTX_MAX_TEXT);
    if (pack > PTX_MAX_SLOTS) tly_ptx_past_limit(&parser->lexer, "lanes in a pack", PTX_MAX_SLOTS);
    TlyPtx *ptx = parser->ptx = allocate(parser, 1, sizeof *ptx);
    if (!ptx || failed(parser)) return;
    ptx->pack = TLY_MAX(pack, 1);
    new_slots(parser, FIXED_SLOTS, true);
    if (op)
        read_constraints(parser, op);
    else
        bind_constraints(parser, constraints);
    read_text(parser);
    PtxSlot *slots = allocate(parser, ptx->slot_count, sizeof *slots);
    if (slots) ptx->slots = memcpy(slots, parser->slots, ptx->slot_count * sizeof *slots);
}

static const TlyPtx *parse(PtxLexer lexer, const TlyOp *op, const char *constraints, TlyArena *arena) {
    Parser *parser = calloc(1, sizeof *parser);
    if (!parser) {
        tly_fail_memory(lexer.error);
        return NULL;
    }
    parser->lexer = lexer;
    parser->is_thread = !op;
    parser->arena = arena;
    read_all(parser, op, constraints);
    const TlyPtx *ptx = failed(parser) ? NULL : parser->ptx;
    free(parser);
    return ptx;
}

const TlyPtx *tly_ptx_parse(const TlyOp *op, TlyArena *arena, TlyError *error) {
    const char *text = as_ptx(op->attrs.text ? op->attrs.text : "");
    return parse((PtxLexer){text, text, op->loc, error}, op, NULL, arena);
}

const TlyPtx *tly_ptx_parse_thread(const char *text, const char *constraints, const TlyLoc *loc, TlyArena *arena,
                                   TlyError *error) {
    return parse((PtxLexer){text, text, loc, error}, NULL, constraints, arena);
}
