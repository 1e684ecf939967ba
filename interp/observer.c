#include "interp/handlers.h"

bool tly_notify(Program *program, TlyEvent event, const TlyOp *op) {
    const TlyObserver *observer = program->worker->run->launch->observer;
    if (!observer) return true;
    tly_return_borrowed(program->worker, 0, UINT64_MAX); /* a debugger may write to the arguments */
    bool proceeds = observer->notify(observer->context, program, event, op) && program->state != FAILED;
    return proceeds || tly_program_fail(program, TLY_ERROR_INTERRUPTED, op, "stopped by an observer");
}

HANDLER(observe) { return tly_notify(program, instr->event, instr->op); }

HANDLER(bind) {
    program->bindings[instr->variable] = instr->op;
    set_slot(program, program->worker->run->plan->variables[instr->variable].slot, operand(program, instr, 0));
    return true;
}

const uint32_t *tly_program_id(const TlyProgram *program) { return program->id; }

static bool read_slot(Program *program, uint32_t slot, TlyType type, void *lanes) {
    Tile tile = program->slots[slot];
    if (type.is_descriptor) return memcpy(lanes, &tile.base, sizeof tile.base);
    Shape shape = tly_shape_of(type);
    const Buffer *mark = program->worker->temporaries;
    const char *values = tly_all_lanes(program, &tile, &shape, type.elem);
    if (values) memcpy(lanes, values, shape_lanes(&shape) * tly_elem_size(type.elem));
    release_temporaries(program->worker, mark);
    return values;
}

bool tly_program_read(TlyProgram *program, const TlyValue *value, void *lanes) {
    return read_slot(program, program->worker->run->plan->slots[value->id], value->type, lanes);
}

int tly_program_origin(const TlyProgram *program, const TlyValue *value) {
    return program->slots[program->worker->run->plan->slots[value->id]].origin;
}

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

bool tly_program_read_variable(TlyProgram *program, const TlyOp *bind, void *lanes) {
    const Plan *plan = program->worker->run->plan;
    for (uint32_t i = 0; i < plan->variable_count; i++)
        if (program->bindings[i] == bind)
            return read_slot(program, plan->variables[i].slot, bind->operands[0]->type, lanes);
    return false;
}
