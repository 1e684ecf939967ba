/* Sends events to a launch's observers, and answers their questions about a program. */
#include "interp/access.h"
#include "interp/handlers.h"

bool tly_notify(Program *program, TlyEvent event, const TlyOp *op) {
    Worker *worker = program->worker;
    const TlyObserver *observer = worker->run->launch->observer;
    if (!observer) return true;
    if (worker->borrowed_count) tly_return_borrowed(worker, 0, UINT64_MAX); /* a debugger may write to the arguments */
    const Buffer *mark = worker->temporaries;
    bool proceeds = true;
    for (; observer && proceeds; observer = observer->next)
        proceeds = observer->notify(observer->context, program, event, op) && program->state != FAILED;
    release_temporaries(worker, mark);
    return proceeds || tly_program_fail(program, TLY_ERROR_INTERRUPTED, op, "stopped by an observer");
}

static bool expand_results(Program *program, const Instr *instr) {
    tly_return_borrowed(program->worker, 0, UINT64_MAX);
    for (uint32_t i = 0; i < instr->out_count; i++) {
        TlyType type = instr->op->results[i]->type;
        Shape shape = tly_shape_of(type);
        if (!shape.axes) continue;
        Tile tile = program->slots[instr->out[i]];
        if (!tly_all_lanes(program, &tile, &shape, type.elem)) return false;
        tile.base = 0;
        set_slot(program, instr->out[i], &tile);
    }
    return true;
}

HANDLER(observe) {
    Notice notice = instr->notice;
    program->subject = notice.subject == NO_SLOT ? NULL : program->instrs + notice.subject;
    if (program->subject && notice.event == TLY_AFTER_OP) {
        if (program->worker->run->launch->dense && !expand_results(program, program->subject)) return false;
        if (program->shadows) tly_follow_lanes(program, program->subject);
    }
    return program->state != FAILED && tly_notify(program, notice.event, instr->op);
}

HANDLER(bind) {
    program->bindings[instr->variable] = instr->op;
    set_slot(program, program->worker->run->plan->variables[instr->variable].slot, operand(program, instr, 0));
    return true;
}

const uint32_t *tly_program_id(const TlyProgram *program) { return program->id; }
uint64_t tly_program_index(const TlyProgram *program) { return program->index; }
void **tly_program_data(TlyProgram *program) { return &program->data; }
void tly_program_yield(TlyProgram *program) { program->must_yield = true; }
const char *tly_program_fault(const TlyProgram *program) { return program->fault; }

bool tly_program_announce_fault(TlyProgram *program, const TlyOp *op, const char *text) {
    program->fault = text;
    bool proceeds = tly_notify(program, TLY_PROGRAM_FAULTS, op);
    program->fault = NULL;
    return proceeds;
}

static const void *slot_lanes(Program *program, uint32_t slot, TlyType type) {
    const Tile *tile = &program->slots[slot];
    if (type.is_descriptor || !type.rank) return &tile->base;
    Shape shape = tly_shape_of(type);
    return lanes_of(program, tile, &shape, type.elem);
}

static bool read_slot(Program *program, uint32_t slot, TlyType type, void *lanes) {
    const Buffer *mark = program->worker->temporaries;
    const void *values = slot_lanes(program, slot, type);
    size_t bytes = type.is_descriptor ? sizeof(uint64_t) : tly_lanes(type) * tly_elem_size(type.elem);
    if (values) memcpy(lanes, values, bytes);
    release_temporaries(program->worker, mark);
    return values;
}

static uint32_t slot_of(const Program *program, const TlyValue *value) {
    return program->worker->run->plan->slots[value->id];
}

const void *tly_program_lanes(TlyProgram *program, const TlyValue *value) {
    return slot_lanes(program, slot_of(program, value), value->type);
}

bool tly_program_read(TlyProgram *program, const TlyValue *value, void *lanes) {
    return read_slot(program, slot_of(program, value), value->type, lanes);
}

int tly_program_origin(const TlyProgram *program, const TlyValue *value) {
    return program->slots[slot_of(program, value)].origin;
}

bool tly_program_pads_with_nan(const TlyProgram *program, const TlyValue *descriptor) {
    const Buffer *buffer = program->slots[slot_of(program, descriptor)].buffer;
    return buffer && ((const Descriptor *)buffer->data)->pad_with_nan;
}

bool tly_program_footprint(TlyProgram *program, TlyFootprint *footprint) {
    const Instr *instr = program->subject;
    *footprint = (TlyFootprint){shape_lanes(&instr->shape), tly_elem_size(instr->elem)};
    Access access;
    if (!tly_access_of(program, instr, &access)) return program->state != FAILED;
    return tly_access_lanes(program, &access, &footprint->addresses, &footprint->live);
}

bool tly_program_is_within(TlyProgram *program, uint64_t *low, uint64_t *high) {
    Access access;
    *low = *high = 0;
    if (!tly_access_of(program, program->subject, &access)) return true;
    uint64_t steps = access.pointer.base;
    for (unsigned axis = 0; axis < access.shape->axes; axis++) steps |= (uint64_t)access.pointer.stride[axis];
    const Buffer *table = access.pointer.buffer;
    for (size_t i = 0, count = table ? lanes_in(access.pointer.varies) : 0; i < count; i++)
        steps |= read_lane(table->data, i, sizeof steps);
    if (steps % tly_elem_size(access.elem) || !tly_box_is_inside(program, &access)) return false;
    *low = access.low;
    *high = access.high;
    return true;
}

void tly_program_strides(const TlyProgram *program, const TlyValue *descriptor, int64_t *strides) {
    const Buffer *fields = program->slots[slot_of(program, descriptor)].buffer;
    for (unsigned axis = 0; axis < descriptor->type.rank; axis++)
        strides[axis] = fields ? ((const Descriptor *)fields->data)->stride[axis] : 0;
}

void *tly_program_scratch(TlyProgram *program, size_t bytes) {
    Buffer *buffer = new_buffer(program, bytes);
    return buffer ? memset(buffer->data, 0, bytes) : NULL;
}

void tly_program_range(TlyProgram *program, const TlyValue *value, int64_t *low, int64_t *high) {
    const Tile *tile = &program->slots[slot_of(program, value)];
    unsigned bits = tly_elem_bits(value->type.elem);
    *low = *high = tly_sign_extend(tile->base, bits);
    if (is_uniform(tile) || (bits > 1 && tly_tile_range(program, tile, value->type, low, high))) return;
    *high = (int64_t)(tly_low_bits(~0ULL, bits) >> 1);
    *low = -*high - 1;
}

bool tly_marks_hint(const TlyOp *bind) { return strncmp(bind->attrs.text, "tl.", 3) == 0; }

bool tly_same_call(const TlyLoc *a, const TlyLoc *b) {
    for (; a && b && a != b; a = a->caller, b = b->caller)
        if (a->line != b->line || a->column != b->column || strcmp(a->file ? a->file : "", b->file ? b->file : "") != 0)
            return false;
    return a == b;
}

const TlyOp *tly_program_find_variable(const TlyProgram *program, const char *name, const TlyLoc *where) {
    const Plan *plan = program->worker->run->plan;
    for (uint32_t i = 0; i < plan->variable_count; i++)
        if (strcmp(plan->variables[i].name, name) == 0 &&
            tly_same_call(plan->variables[i].caller, where ? where->caller : NULL))
            return program->bindings[i];
    return NULL;
}

uint32_t tly_program_variable_count(const TlyProgram *program) { return program->worker->run->plan->variable_count; }
const TlyOp *tly_program_variable(const TlyProgram *program, uint32_t number) { return program->bindings[number]; }

static uint32_t variable_slot(const Program *program, const TlyOp *bind) {
    const Plan *plan = program->worker->run->plan;
    for (uint32_t i = 0; i < plan->variable_count; i++)
        if (program->bindings[i] == bind) return plan->variables[i].slot;
    return NO_SLOT;
}

bool tly_program_read_variable(TlyProgram *program, const TlyOp *bind, void *lanes) {
    uint32_t slot = variable_slot(program, bind);
    return slot != NO_SLOT && read_slot(program, slot, bind->operands[0]->type, lanes);
}

int tly_program_variable_origin(const TlyProgram *program, const TlyOp *bind) {
    uint32_t slot = variable_slot(program, bind);
    return slot == NO_SLOT ? ANY_ORIGIN : program->slots[slot].origin;
}
