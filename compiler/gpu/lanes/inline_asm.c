/* The user's inline assembly. LLVM trusts constraints and operand numbers, so they are checked here, and it is given
 * only integers of each register's own width. As in Triton, lanes narrower than 32 bits share a register. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/gpu/lanes/lanes.h"

enum { MAX_REGISTERS = 4096, CONSTRAINT_SIZE = 16 };

#define DIGITS "0123456789"
#define SPACES " \t\r\n"

/* Lanes `first` to `first + count` of each pack of one operand or result. */
typedef struct {
    uint32_t value, first, count;
    TlyElem elem;
    unsigned register_bits;
    bool is_immediate, is_tied;
} Binding;

typedef struct {
    const TlyThread *thread;
    const TlyOp *op;
    Binding *bindings; /* the outputs, and then the inputs */
    uint32_t output_count, count;
    char *constraints; /* as LLVM is given them */
    size_t constraints_length;
    bool clobbers_memory;
} Assembly;

TLY_PRINTF(2) static bool refuse(const Assembly *assembly, const char *format, ...) {
    char reason[TLY_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    return tly_fail(tly_emit_error(assembly->thread->emitter), TLY_ERROR_PROGRAM, assembly->op->loc,
                    "inline assembly: %s", reason);
}

static bool bind(Assembly *assembly, TlyValue *const *values, uint32_t count) {
    uint32_t pack = assembly->op->attrs.pack;
    for (uint32_t i = 0; i < count; i++) {
        TlyElem elem = values[i]->type.elem;
        uint32_t sharing = TLY_MAX(32 / tly_elem_bits(elem), 1);
        for (uint32_t first = 0; first < pack; first += sharing, assembly->count++) {
            if (assembly->count == MAX_REGISTERS)
                return refuse(assembly, "it needs more than %d registers", MAX_REGISTERS);
            if (assembly->bindings)
                assembly->bindings[assembly->count] = (Binding){i, first, TLY_MIN(sharing, pack - first), elem};
        }
    }
    return true;
}

/* Only counts, while there is no array to fill. */
static bool bind_all(Assembly *assembly) {
    const TlyOp *op = assembly->op;
    assembly->count = 0;
    if (!bind(assembly, op->results, op->result_count)) return false;
    assembly->output_count = assembly->count;
    return bind(assembly, op->operands, op->operand_count);
}

/* Constraints */

static const char *next_constraint(const char *at) { return at + strspn(at, "," SPACES); }

static bool check_counts(Assembly *assembly) {
    const char *text = assembly->op->attrs.constraints;
    size_t outputs = 0, inputs = 0;
    for (const char *at = text; *(at = next_constraint(at)); at += strcspn(at, ",")) {
        if (*at == '+') return refuse(assembly, "write a '+' constraint as an output, and an input with its number");
        if (*at == '=' && inputs) return refuse(assembly, "outputs must come before inputs in '%.200s'", text);
        assembly->clobbers_memory |= strncmp(at, "~{memory}", strlen("~{memory}")) == 0;
        outputs += *at == '=';
        inputs += *at != '=' && *at != '~';
    }
    if (outputs == assembly->output_count && outputs + inputs == assembly->count) return true;
    return refuse(assembly,
                  "with pack=%u these types need %u output and %u input constraints, but '%.200s' has %zu and %zu "
                  "(elements narrower than 32 bits share a register)",
                  assembly->op->attrs.pack, assembly->output_count, assembly->count - assembly->output_count, text,
                  outputs, inputs);
}

static bool read_constraint(Assembly *assembly, Binding *binding, const char *text) {
    int length = (int)TLY_MIN(strcspn(text, ","), 40);
    bool is_output = *text == '=', is_early = is_output && text[1] == '&';
    const char *code = text + is_output + is_early;
    unsigned bits = binding->count * tly_elem_bits(binding->elem);
    char written[CONSTRAINT_SIZE] = {*code};
    if (!is_output && strspn(code, DIGITS)) {
        unsigned long output = strtoul(code, NULL, 10);
        if (output >= assembly->output_count || assembly->bindings[output].is_tied)
            return refuse(assembly, "the constraint '%.*s' must be the number of an output that no other input shares",
                          length, text);
        assembly->bindings[output].is_tied = true;
        binding->register_bits = assembly->bindings[output].register_bits;
        (void)snprintf(written, sizeof written, "%u", (unsigned)output);
    } else {
        binding->is_immediate = !is_output && (*code == 'n' || *code == 'i');
        binding->register_bits =
            binding->is_immediate ? (bits > 32 ? 64 : 32) : assembly->thread->target->asm_register_bits(*code, bits);
    }
    if (!binding->register_bits)
        return refuse(assembly, "%s has no register for the constraint '%.*s'", assembly->thread->target->name, length,
                      text);
    if (bits > binding->register_bits)
        return refuse(assembly, "the constraint '%.*s' is a register of %u bit(s), too few for %u of %s", length, text,
                      binding->register_bits, binding->count, tly_elem_name(binding->elem));
    assembly->constraints_length +=
        snprintf(assembly->constraints + assembly->constraints_length, CONSTRAINT_SIZE + 1, "%s%.*s%s",
                 assembly->constraints_length ? "," : "", is_output + is_early, text, written);
    return true;
}

static bool read_constraints(Assembly *assembly) {
    Binding *binding = assembly->bindings;
    for (const char *at = assembly->op->attrs.constraints; *(at = next_constraint(at)); at += strcspn(at, ","))
        if (*at != '~' && !read_constraint(assembly, binding++, at)) return false;
    return true;
}

/* After a dollar come another, an operand as in $3, ${3} or ${3:r}, or ${:uid}. */
static bool check_text(const Assembly *assembly) {
    for (const char *at = assembly->op->attrs.text; (at = strchr(at, '$')); at++) {
        if (at[1] == '$') {
            at++;
            continue;
        }
        if (strncmp(at, "${:uid}", strlen("${:uid}")) == 0) continue;
        const char *number = at + 1 + (at[1] == '{'), *end = number + strspn(number, DIGITS);
        bool is_closed = at[1] != '{' || *end == '}' || strncmp(end, ":r}", 3) == 0;
        if (end == number || !is_closed)
            return refuse(assembly, "'%.*s' is not an operand: write $0, $1 and so on, or $$ for a dollar",
                          (int)TLY_MIN(strcspn(at, ",;" SPACES), 40), at);
        if (strtoul(number, NULL, 10) >= assembly->count)
            return refuse(assembly, "there is no $%.*s among %u constraints", (int)TLY_MIN(end - number, 20), number,
                          assembly->count);
    }
    return true;
}

/* Of the languages that a GPU takes, only PTX has dots within its opcodes, predicates, or declarations of registers. */
static bool check_language(const Assembly *assembly) {
    const TlyGpuTarget *target = assembly->thread->target;
    for (const char *at = assembly->op->attrs.text; !target->takes_ptx && *(at += strspn(at, "{}" SPACES));
         at += strcspn(at, "\n")) {
        size_t length = strcspn(at, ";/:" SPACES);
        bool is_dotted = *at != '.' && at[length] != ':' && memchr(at, '.', length);
        if (is_dotted || *at == '@' || strncmp(at, ".reg", strlen(".reg")) == 0)
            return refuse(assembly,
                          "'%.*s' is PTX, which only NVIDIA's GPUs run, and the target is %s\n"
                          "Choose between the two with tl.target_info.is_hip().",
                          (int)TLY_MIN(strcspn(at, ";\n"), 60), at, target->name);
    }
    return true;
}

/* Registers */

/* Whole bytes go through a vector, so that lanes which were loaded together stay together. */
static TlyRegType vector_for(const Binding *binding) {
    unsigned count = binding->register_bits / tly_elem_bits(binding->elem);
    return (TlyRegType){tly_reg_type_for(binding->elem).kind, (uint8_t)count};
}

static TlyReg join_lanes(TlyEmitter *emitter, const Binding *binding, const TlyReg *lanes, unsigned available) {
    TlyReg word = tly_emit_constant(emitter, tly_reg_int(binding->register_bits), 0), padded[8];
    unsigned count = TLY_MIN(binding->count, available);
    if (binding->elem == TLY_I1) {
        for (unsigned i = 0; i < count; i++) {
            TlyReg bit = resize(emitter, TLY_ZEXT, lanes[i], binding->register_bits);
            word = tly_emit_binary(emitter, TLY_OR, word, tly_emit_binary_with(emitter, TLY_SHL, bit, i));
        }
        return word;
    }
    if (count == 1) return resize(emitter, TLY_ZEXT, bits_of(emitter, lanes[0]), binding->register_bits);
    TlyRegType type = vector_for(binding);
    for (unsigned i = 0; i < type.count; i++)
        padded[i] = i < count ? lanes[i] : tly_emit_constant(emitter, tly_reg_type_for(binding->elem), 0);
    return tly_emit_cast(emitter, TLY_BITCAST, tly_emit_vector(emitter, padded, type.count), tly_reg_type(word));
}

static TlyReg take_lane(TlyEmitter *emitter, const Binding *binding, TlyReg word, unsigned index) {
    if (binding->elem == TLY_I1)
        return resize(emitter, TLY_TRUNC, tly_emit_binary_with(emitter, TLY_LSHR, word, index), 1);
    return tly_emit_lane(emitter, tly_emit_cast(emitter, TLY_BITCAST, word, vector_for(binding)), index);
}

static void emit_packs(const Assembly *assembly, TlyReg *const *results, const TlyReg *const *operands,
                       unsigned count) {
    TlyEmitter *emitter = assembly->thread->emitter;
    const TlyAttrs *attrs = &assembly->op->attrs;
    uint32_t outputs = assembly->output_count;
    TlyReg *words = tly_emit_alloc(emitter, assembly->count, sizeof *words);
    TlyRegType *types = tly_emit_alloc(emitter, outputs, sizeof *types);
    if (!words || !types) return;
    for (uint32_t i = 0; i < outputs; i++) types[i] = tly_reg_int(assembly->bindings[i].register_bits);
    /* Assembly that is called pure may still read memory, and then must stay behind the stores before it. */
    TlyAsm spec = {attrs->text,
                   assembly->constraints,
                   words + outputs,
                   assembly->count - outputs,
                   types,
                   outputs,
                   .has_effects = !attrs->pure,
                   .touches_memory = !attrs->pure || assembly->clobbers_memory || strchr(attrs->text, '[')};
    for (size_t base = 0; base < count && !tly_emit_error(emitter)->kind; base += attrs->pack) {
        for (uint32_t i = outputs; i < assembly->count; i++) {
            const Binding *binding = &assembly->bindings[i];
            size_t first = TLY_MIN(base + binding->first, count);
            words[i] = join_lanes(emitter, binding, operands[binding->value] + first, count - first);
            if (binding->is_immediate && !tly_reg_constant(words[i], &(uint64_t){0}))
                refuse(assembly, "the constraint of $%u needs a constant", i);
        }
        tly_emit_asm(emitter, spec, words);
        for (uint32_t i = 0; i < outputs; i++) {
            const Binding *binding = &assembly->bindings[i];
            for (size_t lane = 0, at = base + binding->first; lane < binding->count && at < count; lane++, at++)
                results[binding->value][at] = take_lane(emitter, binding, words[i], lane);
        }
    }
}

void tly_lower_inline_asm(const TlyThread *thread, const TlyOp *op, TlyReg *const *results,
                          const TlyReg *const *operands, unsigned count) {
    Assembly assembly = {thread, op};
    if (!check_language(&assembly) || !bind_all(&assembly) || !check_counts(&assembly) || !check_text(&assembly))
        return;
    assembly.bindings = tly_emit_alloc(thread->emitter, assembly.count, sizeof *assembly.bindings);
    assembly.constraints = tly_emit_alloc(thread->emitter, assembly.count + 1, CONSTRAINT_SIZE);
    if (assembly.bindings && assembly.constraints && bind_all(&assembly) && read_constraints(&assembly))
        emit_packs(&assembly, results, operands, count);
}
