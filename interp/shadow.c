/* A shadow lives in a tile buffer, beside its value's slot. */
#include "interp/shadow.h"

#include "interp/handlers.h"

static size_t entry_size(const Program *program) { return program->worker->run->shadow_size; }

static Shadow *shadow_of(const Program *program, const TlyValue *value) {
    return &program->shadows[program->worker->run->plan->slots[value->id]];
}

static void assign(Program *program, Shadow *to, Shadow from) {
    if (from.buffer) from.buffer->references++;
    release(program->worker, to->buffer);
    *to = from;
}

static size_t lanes_of_value(const TlyValue *value) { return value->type.is_descriptor ? 1 : tly_lanes(value->type); }

bool tly_has_shadow(const TlyProgram *program, const TlyValue *value) {
    return value && shadow_of(program, value)->buffer;
}

const void *tly_shadow(TlyProgram *program, const TlyValue *value) {
    if (!tly_has_shadow(program, value)) return NULL;
    Shadow shadow = *shadow_of(program, value);
    size_t size = entry_size(program), bytes = lanes_of_value(value) * size;
    if (!shadow.is_uniform || bytes == size) return shadow.buffer->data;
    Buffer *spread = new_buffer(program, bytes);
    if (!spread) return NULL;
    memcpy(spread->data, shadow.buffer->data, size);
    for (size_t done = size; done < bytes; done *= 2) memcpy(spread->data + done, spread->data, done);
    return spread->data;
}

static void *replace(Program *program, const TlyValue *value, const void *entries) {
    size_t lanes = lanes_of_value(value), bytes = lanes * entry_size(program);
    Buffer *buffer = new_buffer(program, bytes);
    if (!buffer) return NULL;
    void *copy = entries ? memcpy(buffer->data, entries, bytes) : memset(buffer->data, 0, bytes);
    assign(program, shadow_of(program, value), (Shadow){buffer, lanes == 1});
    return copy;
}

void *tly_shadow_create(TlyProgram *program, const TlyValue *value) { return replace(program, value, NULL); }

void *tly_shadow_edit(TlyProgram *program, const TlyValue *value) {
    return replace(program, value, tly_shadow(program, value));
}

void tly_shadow_share(TlyProgram *program, const TlyValue *to, const TlyValue *from) {
    assign(program, shadow_of(program, to), from ? *shadow_of(program, from) : (Shadow){0});
}

void tly_drop_shadows(Program *program) {
    for (uint32_t slot = 0; program->shadows && slot < program->worker->run->plan->slot_count; slot++)
        assign(program, &program->shadows[slot], (Shadow){0});
}

HANDLER(move_with_shadows) {
    for (uint32_t i = 0; program->shadows && i < instr->in_count; i++)
        assign(program, &program->shadows[instr->out[i]], program->shadows[instr->in[i]]);
    for (uint32_t i = 0; program->shadows && i < instr->dead_count; i++)
        assign(program, &program->shadows[instr->dead[i]], (Shadow){0});
    return tly_run_move(program, instr);
}

/* `steps` says how far, in bytes, each lane bit of the result moves in the source. */
static void copy_by_bits(char *to, const char *from, const size_t *steps, unsigned bits, size_t size) {
    if (!bits) {
        memcpy(to, from, size);
        return;
    }
    size_t half = size << --bits;
    copy_by_bits(to, from, steps, bits, size);
    if (steps[bits])
        copy_by_bits(to + half, from + steps[bits], steps, bits, size);
    else
        memcpy(to + half, to, half);
}

static void follow_remap(Program *program, const Instr *instr) {
    const char *from = tly_shadow(program, instr->op->operands[0]);
    char *to = from ? tly_shadow_create(program, instr->op->results[0]) : NULL;
    size_t steps[TLY_MAX_LOG2_LANES] = {0}, size = entry_size(program);
    for (unsigned bit = 0; bit < instr->source_shape.log2_lanes; bit++) steps[instr->remap.bit[bit]] = size << bit;
    if (to) copy_by_bits(to, from, steps, instr->shape.log2_lanes, size);
}

static void follow_zip(Program *program, const TlyOp *op) {
    size_t size = entry_size(program), lanes = tly_lanes(op->operands[0]->type);
    char *to = tly_shadow_create(program, op->results[0]);
    for (size_t side = 0; to && side < 2; side++) {
        const char *from = tly_shadow(program, op->operands[side]);
        for (size_t lane = 0; from && lane < lanes; lane++)
            memcpy(to + (op->code == TLY_OP_JOIN ? 2 * lane + side : side * lanes + lane) * size, from + lane * size,
                   size);
    }
}

static void follow_split(Program *program, const TlyOp *op) {
    size_t size = entry_size(program), lanes = tly_lanes(op->results[0]->type);
    const char *from = tly_shadow(program, op->operands[0]);
    for (size_t side = 0; from && side < 2; side++) {
        char *to = tly_shadow_create(program, op->results[side]);
        for (size_t lane = 0; to && lane < lanes; lane++)
            memcpy(to + lane * size, from + (2 * lane + side) * size, size);
    }
}

static void follow_gather(Program *program, const Instr *instr) {
    const TlyOp *op = instr->op;
    const char *from = tly_shadow(program, op->operands[0]);
    const void *picks = from ? tly_program_lanes(program, op->operands[1]) : NULL;
    char *to = picks ? tly_shadow_create(program, op->results[0]) : NULL;
    size_t size = entry_size(program), pick_size = tly_elem_size(op->operands[1]->type.elem);
    GatherAxis axis = instr->gather;
    for (size_t lane = 0, source; to && lane < shape_lanes(&instr->shape); lane++)
        if (gathered_lane(axis, lane, read_lane(picks, lane, pick_size), &source))
            memcpy(to + lane * size, from + source * size, size);
}

void tly_follow_lanes(Program *program, const Instr *instr) {
    const TlyOp *op = instr->op;
    for (uint32_t i = 0; i < instr->out_count; i++) assign(program, &program->shadows[instr->out[i]], (Shadow){0});
    if (!instr->in_count) return;
    Shadow first = program->shadows[instr->in[0]];
    if (instr->run == tly_run_reshape || (instr->run == tly_run_remap && (!first.buffer || first.is_uniform)))
        assign(program, &program->shadows[instr->out[0]], first);
    else if (instr->run == tly_run_remap)
        follow_remap(program, instr);
    else if (instr->run == tly_run_zip && (first.buffer || tly_has_shadow(program, op->operands[1])))
        follow_zip(program, op);
    else if (instr->run == tly_run_split)
        follow_split(program, op);
    else if (instr->run == tly_run_gather)
        follow_gather(program, instr);
}
