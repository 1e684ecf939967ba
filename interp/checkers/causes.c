/* What each taint stands for, and how that reads in a report. */
#include <inttypes.h>
#include <stdio.h>

#include "compiler/ir/number.h"
#include "interp/checkers/checkers.h"
#include "interp/handlers.h"

static const Cause *cause_of(const TlySanitizer *sanitizer, Taint taint) {
    return sanitizer->causes[MAX_CAUSES - 1 - taint % MAX_CAUSES];
}

static Cause *new_cause(TlySanitizer *sanitizer, Gravity gravity) {
    uint32_t count = sanitizer->cause_count;
    sanitizer->is_exhausted |= count == MAX_CAUSES;
    if (count == sanitizer->cause_capacity) {
        uint32_t capacity = TLY_MAX(2 * count, 16);
        Cause **grown = count < MAX_CAUSES ? (Cause **)tly_check_allocate(sanitizer, capacity, sizeof *grown) : NULL;
        if (!grown) return NULL;
        for (uint32_t i = 0; i < count; i++) grown[i] = sanitizer->causes[i];
        sanitizer->causes = grown;
        sanitizer->cause_capacity = capacity;
    }
    Cause *cause = tly_check_allocate(sanitizer, 1, sizeof *cause);
    if (!cause) return NULL;
    cause->taint = (Taint)gravity << CAUSE_BITS | (MAX_CAUSES - 1 - count);
    return sanitizer->causes[sanitizer->cause_count++] = cause;
}

static Taint intern(Moment *moment, uint64_t key, Gravity gravity, Cause fields) {
    TlySanitizer *sanitizer = moment->sanitizer;
    void **place = tly_check_place(sanitizer, &sanitizer->causes_by_op, (uintptr_t)moment->op, key);
    Cause *cause = place ? *place = *place ? *place : new_cause(sanitizer, gravity) : NULL;
    if (!cause) return CLEAN;
    if (cause->tick == sanitizer->tick) return cause->taint;
    *cause = (Cause){fields.kind,    cause->taint,    moment->op,
                     fields.example, sanitizer->tick, fields.root ? fields.root : cause};
    return cause->taint;
}

Taint tly_cause(Moment *moment, TlyFindingKind kind, Gravity gravity, Example example) {
    return intern(moment, (uint64_t)kind << 32 | gravity, gravity, (Cause){kind, .example = example});
}

Taint tly_cause_passed_on(Moment *moment, Taint taint, size_t lane) {
    const Cause *cause = taint ? cause_of(moment->sanitizer, taint) : NULL;
    if (!cause || cause->root != cause) return taint;
    return intern(moment, taint, gravity_of(taint), (Cause){cause->kind, .example.lane = lane, .root = cause});
}

typedef struct {
    char text[256];
} Clause;

static Clause clause(const char *format, ...) TLY_PRINTF(1);

static Clause clause(const char *format, ...) {
    Clause out;
    va_list args;
    va_start(args, format);
    vsnprintf(out.text, sizeof out.text, format, args);
    va_end(args);
    return out;
}

static NumberText operand_text(const Cause *cause, unsigned index) {
    return tly_number_text(cause->op->operands[index]->type.elem, cause->example.operands[index]);
}

static const char *symbol_of(TlyOpCode code) {
    static const char *const symbols[TLY_OP_COUNT] = {
        [TLY_OP_ADDI] = "+",  [TLY_OP_SUBI] = "-",  [TLY_OP_MULI] = "*",  [TLY_OP_DIVSI] = "//", [TLY_OP_DIVUI] = "//",
        [TLY_OP_REMSI] = "%", [TLY_OP_REMUI] = "%", [TLY_OP_SHLI] = "<<", [TLY_OP_SHRSI] = ">>", [TLY_OP_SHRUI] = ">>",
        [TLY_OP_ADDF] = "+",  [TLY_OP_SUBF] = "-",  [TLY_OP_MULF] = "*",  [TLY_OP_DIVF] = "/",   [TLY_OP_REMF] = "%"};
    return symbols[code];
}

/* Such as "3 * 4", or "exp(90)". */
static Clause expression(const Cause *cause) {
    const TlyOp *op = cause->op;
    if (symbol_of(op->code))
        return clause("%s %s %s", operand_text(cause, 0).text, symbol_of(op->code), operand_text(cause, 1).text);
    if (tly_ops[op->code].form == TLY_FORM_CAST)
        return clause("casting %s to %s", operand_text(cause, 0).text, tly_elem_name(op->results[0]->type.elem));
    const char *name = op->code == TLY_OP_EXTERN || op->code == TLY_OP_PYTHON ? op->attrs.text
                                                                              : strchr(tly_ops[op->code].name, '.') + 1;
    if (!tly_op_is_elementwise(op) || !op->operand_count) return clause("this %.64s", name);
    return clause("%.64s(%s%s%s)", name, operand_text(cause, 0).text, op->operand_count > 1 ? ", " : "",
                  op->operand_count > 1 ? operand_text(cause, 1).text : "");
}

static Clause undefined_clause(const Cause *cause) {
    switch (cause->op->code) {
    case TLY_OP_LOAD: return clause("this load has no `other`, so the lanes that it masks off are undefined");
    case TLY_OP_ATOMIC_RMW: return clause("the lanes that this atomic masks off are undefined in its result");
    case TLY_OP_GATHER: return clause("this gather's index %s is out of range", operand_text(cause, 1).text);
    default: return clause("a variable has no value after this statement");
    }
}

static Clause hint_clause(const Cause *cause) {
    const Example *example = &cause->example;
    TlyType type = cause->op->operands[0]->type;
    return clause("%s promises %" PRIu64 ", but lane %s is %s%s%s", cause->op->attrs.text, example->operands[2],
                  tly_lane_text(type, example->lane).text, operand_text(cause, 0).text,
                  example->result ? " in a run that starts at " : "",
                  example->result ? tly_number_text(type.elem, example->operands[1]).text : "");
}

static Clause clause_of(const Cause *cause) {
    if (cause->kind == TLY_FOUND_UNDEFINED_LANES) return undefined_clause(cause);
    if (cause->kind == TLY_FOUND_FALSE_HINT) return hint_clause(cause);
    TlyElem elem = cause->op->results[0]->type.elem;
    Clause what = expression(cause);
    NumberText result = tly_number_text(elem, cause->example.result);
    switch (cause->kind) {
    case TLY_FOUND_DIVISION_BY_ZERO: return clause("%s divides by zero", what.text);
    case TLY_FOUND_OVERSIZED_SHIFT: return clause("%s shifts outside its %u bits", what.text, tly_elem_bits(elem));
    case TLY_FOUND_OUT_OF_RANGE_CAST: return clause("%s is out of range", what.text);
    case TLY_FOUND_NON_FINITE: return clause("%s makes %s", what.text, result.text);
    default: return clause("%s overflows int%u and gives %s", what.text, tly_elem_bits(elem), result.text);
    }
}

bool tly_report_cause(Moment *moment, Taint taint, size_t lane, const char *use) {
    const Cause *last = cause_of(moment->sanitizer, taint), *cause = last->root;
    TlyFinding *finding = tly_finding_begin(moment, cause->kind, cause->op, moment->op);
    if (finding) {
        if (cause->kind == TLY_FOUND_UNDEFINED_LANES && cause->op->code != TLY_OP_LOAD)
            finding->fix = "Discard those lanes with tl.where or a mask before they are used, or give them a value.";
        tly_note_here(moment, tly_note(finding, cause->op, "%s, and that reaches %s", clause_of(cause).text, use),
                      lane);
        if (last != cause) {
            TlyNote *note =
                tly_note(finding, last->op, "this %s mixes it with other lanes",
                         last->op->code == TLY_OP_REDUCE ? "reduction" : strchr(tly_ops[last->op->code].name, '.') + 1);
            tly_note_program(moment, note, moment->running->index, last->op, last->example.lane);
        }
        tly_note(finding, moment->op, "it is used here, as %s", use);
        tly_finding_publish(moment, finding);
    }
    return tly_finding_is_wanted(moment, cause->kind, cause->op, moment->op);
}
