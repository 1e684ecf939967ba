/* Folds repeats into one finding, and writes its notes. Two faults are the same if their kind and their lines are. */
#include <inttypes.h>
#include <stdio.h>

#include "interp/checkers/checkers.h"
#include "interp/handlers.h"

struct Record {
    TlyFinding finding;
    const TlyOp *op, *other;
    uint64_t tick; /* when it was last counted */
    bool is_wanted;
    Record *next;
};

static const struct {
    const char *name, *fix;
} kinds[] = {
#define KIND(id, name, fix) {name, fix},
#include "interp/checkers/kinds.def"
};

const char *tly_finding_name(TlyFindingKind kind) { return kinds[kind].name; }

const char *tly_access_noun(const TlyOp *op) {
    static const char *const nouns[] = {[LOADS] = "load", [STORES] = "store", [UPDATES] = "atomic"};
    return nouns[verb_of(op)];
}

NumberText tly_number_text(TlyElem elem, uint64_t bits) {
    NumberText out;
    if (tly_elem_is_float(elem))
        snprintf(out.text, sizeof out.text, "%.*g", elem == TLY_F64 ? 17 : 9, tly_float_decode(elem, bits));
    else if (elem == TLY_PTR)
        snprintf(out.text, sizeof out.text, "0x%" PRIx64, bits);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64,
                 elem == TLY_I1 ? (int64_t)bits : tly_sign_extend(bits, tly_elem_bits(elem)));
    return out;
}

static bool same_place(const TlyOp *a, const TlyOp *b) { return a == b || (a && b && tly_same_call(a->loc, b->loc)); }

static Record *record_at(const TlySanitizer *sanitizer, TlyFindingKind kind, const TlyOp *op, const TlyOp *other) {
    for (Record *record = sanitizer->records; record; record = record->next) {
        bool is_same = same_place(record->op, op) && same_place(record->other, other);
        bool is_mirrored = same_place(record->op, other) && same_place(record->other, op);
        if (record->finding.kind == kind && (is_same || is_mirrored)) return record;
    }
    return NULL;
}

static uint64_t second_key(TlyFindingKind kind, const TlyOp *other) {
    return (uint64_t)(uintptr_t)other * TLY_FINDING_KINDS + kind;
}

TlyFinding *tly_finding_begin(Moment *moment, TlyFindingKind kind, const TlyOp *op, const TlyOp *other) {
    TlySanitizer *sanitizer = moment->sanitizer;
    void **place = tly_check_place(sanitizer, &sanitizer->records_by_ops, (uintptr_t)op, second_key(kind, other));
    if (!place) return NULL;
    Record *record = *place = *place ? *place : record_at(sanitizer, kind, op, other);
    if (record) {
        record->finding.count += record->tick != sanitizer->tick;
        record->tick = sanitizer->tick;
        return NULL;
    }
    if (!(record = *place = tly_check_allocate(sanitizer, 1, sizeof *record))) return NULL;
    *record = (Record){{kind, kinds[kind].fix, .count = 1}, op, other, sanitizer->tick, .next = sanitizer->records};
    sanitizer->records = record;
    return &record->finding;
}

void tly_finding_publish(Moment *moment, TlyFinding *finding) {
    const TlySanitizerOptions *options = &moment->sanitizer->options;
    TlyReception verdict = options->report(options->context, moment->program, moment->op, finding);
    ((Record *)finding)->is_wanted = verdict != TLY_FINDING_IGNORED;
    moment->sanitizer->has_stopped |= verdict == TLY_FINDING_FATAL;
}

bool tly_finding_is_wanted(const Moment *moment, TlyFindingKind kind, const TlyOp *op, const TlyOp *other) {
    const Record *record = tly_map_find(&moment->sanitizer->records_by_ops, (uintptr_t)op, second_key(kind, other));
    return record && record->is_wanted;
}

TlyNote *tly_note(TlyFinding *finding, const TlyOp *op, const char *format, ...) {
    finding->note_count = TLY_MIN(finding->note_count + 1, TLY_MAX_NOTES);
    TlyNote *note = &finding->notes[finding->note_count - 1];
    *note = (TlyNote){op ? op->loc : NULL, .argument = -1};
    va_list args;
    va_start(args, format);
    vsnprintf(note->text, sizeof note->text, format, args);
    va_end(args);
    return note;
}

void tly_note_program(const Moment *moment, TlyNote *note, uint32_t program, const TlyOp *op, size_t lane) {
    const uint32_t *grid = moment->sanitizer->launch->grid;
    note->has_program = true;
    note->program[0] = program % grid[0];
    note->program[1] = program / grid[0] % grid[1];
    note->program[2] = program / grid[0] / grid[1];
    if (lane == NO_LANE) return;
    bool mixes_operand = op->code == TLY_OP_REDUCE || op->code == TLY_OP_HISTOGRAM;
    snprintf(note->lane, sizeof note->lane, "%s",
             tly_lane_text(mixes_operand ? op->operands[0]->type : tly_main_type(op), lane).text);
}

/* For a pointer of no known origin: an argument that has the address, or failing that one whose storage has. */
static int argument_at(const TlySanitizer *sanitizer, uint64_t address) {
    int found = -1;
    for (uint32_t i = 0; i < sanitizer->launch->arg_count; i++) {
        const TlyStorage *storage = &sanitizer->launch->args[i].storage;
        if (tly_elements_run(&sanitizer->elements[i], address).high) return (int)i;
        if (found < 0 && address - (uintptr_t)storage->begin < storage->size) found = (int)i;
    }
    return found;
}

void tly_note_address(const Moment *moment, TlyNote *note, int origin, uint64_t address, size_t size) {
    const TlySanitizer *sanitizer = moment->sanitizer;
    bool is_known = origin >= 0 && !sanitizer->launch->args[origin].unknown_storage;
    note->argument = is_known ? origin : argument_at(sanitizer, address);
    if (note->argument < 0)
        snprintf(note->element, sizeof note->element, "address 0x%" PRIx64, address);
    else
        tly_elements_name(&sanitizer->elements[note->argument], address, size, note->element, sizeof note->element);
}

void tly_note_here(Moment *moment, TlyNote *note, size_t lane) {
    tly_note_program(moment, note, moment->running->index, moment->op, lane);
    const TlyFootprint *footprint = lane != NO_LANE && is_access(moment->op) ? tly_footprint(moment) : NULL;
    if (footprint && footprint->addresses)
        tly_note_address(moment, note, origin_of(moment), footprint->addresses[lane], footprint->size);
}
