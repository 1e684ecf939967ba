/* Each question is a walk backwards from some operands, through everything that they are made from. */
#include "interp/checkers/survey.h"

#include <string.h>

typedef struct {
    bool *seen; /* by value id */
    const TlyValue **pending;
    size_t count;
    bool follows_pointers; /* only */
    bool left_arguments;   /* it met a pointer that comes from no other */
} Trace;

static bool is_pointer(const TlyValue *value) { return value->type.elem == TLY_PTR || value->type.is_descriptor; }

static void add(Trace *trace, const TlyValue *value) {
    if (!value || trace->seen[value->id] || (trace->follows_pointers && !is_pointer(value))) return;
    trace->seen[value->id] = true;
    trace->pending[trace->count++] = value;
}

static void add_operands(Trace *trace, const TlyOp *op, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) add(trace, op->operands[i]);
}

/* What decides how often the op's regions run. */
static void add_control(Trace *trace, const TlyOp *op) {
    if (op->code == TLY_OP_WHILE)
        add(trace, op->regions[0]->last->operands[0]);
    else
        add_operands(trace, op, op->code == TLY_OP_FOR ? 3 : op->operand_count);
}

static void add_yielded(Trace *trace, const TlyOp *op, unsigned region, uint32_t index) {
    add(trace, op->regions[region]->last->operands[index]);
}

static bool makes_pointer(const TlyOp *op) {
    bool is_foreign = op->code == TLY_OP_INLINE_ASM || op->code == TLY_OP_EXTERN;
    for (uint32_t i = 0; (is_foreign || op->code == TLY_OP_INT_TO_PTR || is_access(op)) && i < op->result_count; i++)
        if (is_pointer(op->results[i])) return true;
    return false;
}

static void add_sources(Trace *trace, const TlyValue *value) {
    const TlyOp *op = value->op ? value->op : value->block->parent;
    if (!op) return;
    uint32_t index = 0;
    while ((value->op ? op->results : value->block->args)[index] != value) index++;
    add_control(trace, op);
    trace->left_arguments |= makes_pointer(op);
    if (op->code == TLY_OP_IF) {
        add_yielded(trace, op, 0, index);
        add_yielded(trace, op, 1, index);
    } else if (op->code == TLY_OP_FOR) {
        if (!value->op && index-- == 0) return;
        add(trace, op->operands[3 + index]);
        add_yielded(trace, op, 0, index);
    } else if (op->code == TLY_OP_WHILE && !value->op && value->block == op->regions[0]) {
        add(trace, op->operands[index]);
        add_yielded(trace, op, 1, index);
    } else if (op->code == TLY_OP_WHILE) {
        add_yielded(trace, op, 0, 1 + index);
    } else if (op->region_count) {
        add_operands(trace, op->regions[0]->last, op->regions[0]->last->operand_count);
    }
}

static void finish(Trace *trace) {
    while (trace->count) add_sources(trace, trace->pending[--trace->count]);
}

static uint32_t whiles_around(const TlyOp *op) {
    uint32_t count = 0;
    while ((op = op->parent->parent)) count += op->code == TLY_OP_WHILE;
    return count;
}

bool tly_is_fence(const TlyOp *op) {
    static const char *const words[] = {"fence", "membar", "bar.", "barrier", "acquire", "release", "acq_rel"};
    for (size_t i = 0; op->code == TLY_OP_INLINE_ASM && i < TLY_COUNT(words); i++)
        if (strstr(op->attrs.text, words[i])) return true;
    return false;
}

bool tly_is_poll(const Survey *survey, const TlyOp *op) {
    return op->code == TLY_OP_LOAD && survey->while_depth &&
           (op->attrs.memory.is_volatile || op->attrs.memory.cache == TLY_CACHE_CV);
}

static bool has_ordering(const Survey *survey, const TlyOp *op, TlyOrdering ordering) {
    if ((op->code != TLY_OP_ATOMIC_RMW && op->code != TLY_OP_ATOMIC_CAS) || op->attrs.atomic.scope == TLY_SCOPE_CTA)
        return false;
    return survey->has_fences || op->attrs.atomic.ordering == ordering || op->attrs.atomic.ordering == TLY_ACQ_REL;
}

/* A program that ignores an atomic's result cannot know what came before it, so any order that it gained would be
 * an accident of this schedule. The exception is a lone atomic that stands as a fence after a wait. */
bool tly_acquires(const Survey *survey, const TlyOp *op) {
    if (!has_ordering(survey, op, TLY_ACQUIRE)) return tly_is_poll(survey, op);
    return survey->is_used[op->results[0]->id] || op->attrs.atomic.ordering == TLY_ACQUIRE ||
           (survey->while_depth && tly_lanes(op->results[0]->type) == 1);
}

bool tly_releases(const Survey *survey, const TlyOp *op) { return has_ordering(survey, op, TLY_RELEASE); }

static void survey_ops(Survey *survey, const TlyFunc *func) {
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
        for (uint32_t i = 0; op->code != TLY_OP_BIND && op->code != TLY_OP_MARK && i < op->operand_count; i++)
            if (op->operands[i]) survey->is_used[op->operands[i]->id] = true;
        if (op->code == TLY_OP_WHILE) survey->while_depth = TLY_MAX(survey->while_depth, whiles_around(op) + 1);
        survey->makes_pointers |= makes_pointer(op);
        survey->has_fences |= tly_is_fence(op);
        bool is_weak = op->attrs.atomic.ordering == TLY_RELAXED || op->attrs.atomic.scope == TLY_SCOPE_CTA;
        if (is_weak && op->result_count && !op->results[0]->type.rank && tly_elem_is_int(op->results[0]->type.elem))
            survey->weak_atomic = op;
    }
}

static unsigned roles_in(const Survey *survey, const TlyOp *op) {
    return (tly_op_has(op, TLY_WRITES) ? WRITTEN : 0) | (tly_acquires(survey, op) ? ACQUIRED : 0) |
           (op->result_count && survey->is_used[op->results[0]->id] && whiles_around(op) ? POLLED : 0);
}

static bool overlap(const TlyStorage *a, const TlyStorage *b) {
    return a->size && b->size && (uintptr_t)a->begin < (uintptr_t)b->begin + b->size &&
           (uintptr_t)b->begin < (uintptr_t)a->begin + a->size;
}

static void find_role(Survey *survey, const TlyFunc *func, const TlyLaunch *launch, Trace trace, unsigned role) {
    memset(trace.seen, 0, func->value_count * sizeof *trace.seen);
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
        if (is_access(op) && roles_in(survey, op) & role) add(&trace, op->operands[0]);
    finish(&trace);
    for (uint32_t i = 0; i < survey->arg_count; i++) {
        if (!trace.seen[func->body->args[i]->id]) continue;
        trace.left_arguments |= launch->args[i].unknown_storage;
        survey->roles[survey->arg_count] |= role;
        for (uint32_t other = 0; other < survey->arg_count; other++)
            if (launch->args[other].unknown_storage || overlap(&launch->args[i].storage, &launch->args[other].storage))
                survey->roles[other] |= role;
    }
    for (uint32_t i = 0; trace.left_arguments && i <= survey->arg_count; i++) survey->roles[i] |= role;
}

/* A loop's condition steers it, and so does whatever it writes, and whether it gets to. */
static void find_steering(const TlyFunc *func, Trace trace) {
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
        if (op->code != TLY_OP_WHILE && !(tly_op_has(op, TLY_WRITES) && whiles_around(op))) continue;
        for (const TlyOp *around = op; around; around = around->parent->parent)
            if (around == op || whiles_around(around)) add_control(&trace, around);
    }
    finish(&trace);
}

bool tly_survey(Survey *survey, const TlyFunc *func, const TlyLaunch *launch, TlyArena *arena) {
    *survey = (Survey){TLY_NEW(arena, uint8_t, launch->arg_count + 1), launch->arg_count,
                       TLY_NEW(arena, bool, func->value_count), TLY_NEW(arena, bool, func->value_count)};
    Trace trace = {TLY_NEW(arena, bool, func->value_count), TLY_NEW(arena, const TlyValue *, func->value_count),
                   .follows_pointers = true};
    if (!survey->roles || !survey->is_used || !survey->steers || !trace.seen || !trace.pending) return false;
    survey_ops(survey, func);
    for (uint32_t i = 0; i < launch->arg_count; i++) survey->makes_pointers |= launch->args[i].unknown_storage;
    for (unsigned role = WRITTEN; role <= POLLED; role *= 2) find_role(survey, func, launch, trace, role);
    if (survey->while_depth) find_steering(func, (Trace){survey->steers, trace.pending});
    return true;
}
