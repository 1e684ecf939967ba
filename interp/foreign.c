/* Calls into libdevice, inline PTX and the references of Python ops, which take plain arrays. */
#include "interp/access.h"
#include "interp/handlers.h"
#include "launch/reference.h"

enum { EXTERN_STRIP = 1024 };

/* The operands' lanes over `varies`, with room for the results' addresses after them. */
static void **spread_operands(Program *program, const Instr *instr, uint32_t *varies) {
    size_t count = instr->in_count;
    Buffer *scratch = new_buffer(program, count * sizeof(Tile) + (count + instr->out_count) * sizeof(void *));
    if (!scratch) return NULL;
    Tile *tiles = (Tile *)scratch->data;
    void **arrays = (void **)(tiles + count);
    for (size_t i = 0; i < count; i++) {
        tiles[i] = *operand(program, instr, i);
        if (!tly_densify(program, &tiles[i], &instr->shape, instr->op->operands[i]->type.elem)) return NULL;
        *varies |= tiles[i].varies;
    }
    for (size_t i = 0; i < count; i++) {
        if (!tly_spread(program, &tiles[i], *varies, tly_elem_size(instr->op->operands[i]->type.elem))) return NULL;
        arrays[i] = tiles[i].buffer->data;
    }
    return arrays;
}

HANDLER(extern) {
    uint32_t varies = 0;
    size_t size = tly_elem_size(instr->op->results[0]->type.elem);
    void **operands = spread_operands(program, instr, &varies);
    Buffer *out = operands ? new_buffer(program, lanes_in(varies) * size) : NULL;
    if (!out) return false;
    /* Some functions take a long time for each lane, so the host gets its turn between strips. */
    for (size_t done = 0, lanes = TLY_MIN(lanes_in(varies), EXTERN_STRIP); done < lanes_in(varies); done += lanes) {
        if (done && !tly_run_poll(program, instr)) return false;
        instr->extern_fn(out->data + done * size, (const void *const *)operands, lanes);
        for (uint32_t i = 0; i < instr->in_count; i++)
            operands[i] = (char *)operands[i] + lanes * tly_elem_size(instr->op->operands[i]->type.elem);
    }
    return set_plain_result(program, instr, out, varies, size);
}

typedef struct {
    Program *program;
    const TlyOp *op;
} AsmContext;

static bool access_from_asm(void *context, uint64_t address, void *data, size_t size, bool is_write, size_t lane) {
    AsmContext *from = context;
    if (!tly_check_lane(from->program, from->op, ANY_ORIGIN, &address, size, is_write, lane)) return false;
    void *memory = (void *)(uintptr_t)address;
    memcpy(is_write ? memory : data, is_write ? data : memory, size);
    return true;
}

HANDLER(inline_asm) {
    tly_return_borrowed(program->worker, 0, UINT64_MAX);
    uint32_t varies = shape_bits(&instr->shape);
    void **operands = spread_operands(program, instr, &varies);
    if (!operands) return false;
    void **results = operands + instr->in_count;
    for (uint32_t i = 0; i < instr->out_count; i++) {
        Tile zeros = uniform(0);
        if (!(results[i] = tly_all_lanes(program, &zeros, &instr->shape, instr->op->results[i]->type.elem)))
            return false;
        set_slot(program, instr->out[i], &zeros);
    }
    TlyPtxMachine machine = {&(AsmContext){program, instr->op}, access_from_asm};
    memcpy(machine.program_id, program->id, sizeof machine.program_id);
    memcpy(machine.grid, program->worker->run->launch->grid, sizeof machine.grid);
    machine.thread = program->worker->index;
    if (!tly_ptx_run(instr->ptx, results, (const void *const *)operands, lanes_in(varies), &machine))
        return tly_program_fail(program, TLY_ERROR_PROGRAM, instr->op, "inline assembly failed");
    for (uint32_t i = 0; i < instr->out_count; i++) {
        Tile result;
        set_plain(&result, program->slots[instr->out[i]].buffer, varies,
                  tly_elem_size(instr->op->results[i]->type.elem));
        set_slot(program, instr->out[i], &result);
    }
    return true;
}

HANDLER(python) {
    const TlyOp *op = instr->op;
    Buffer *scratch = new_buffer(program, (instr->in_count + 2 * (size_t)instr->out_count) * sizeof(void *));
    if (!scratch) return false;
    const void **operands = (const void **)scratch->data;
    void **results = (void **)scratch->data + instr->in_count;
    Buffer **buffers = (Buffer **)results + instr->out_count;
    for (uint32_t i = 0; i < instr->in_count; i++) {
        TlyType type = op->operands[i]->type;
        Shape shape = tly_shape_of(type);
        if (!(operands[i] = lanes_of(program, operand(program, instr, i), &shape, type.elem))) return false;
    }
    for (uint32_t i = 0; i < instr->out_count; i++) {
        TlyType type = op->results[i]->type;
        if (!(buffers[i] = new_buffer(program, tly_lanes(type) * tly_elem_size(type.elem)))) return false;
        results[i] = buffers[i]->data;
    }
    TlyError error = {0};
    if (!tly_run_reference(&program->worker->run->launch->host, &(TlyReferenceCall){op, operands, results}, &error))
        return tly_program_fail(program, error.kind, op, "%s", error.message);
    for (uint32_t i = 0; i < instr->out_count; i++) {
        TlyType type = op->results[i]->type;
        Tile result;
        set_plain(&result, buffers[i], (uint32_t)tly_lanes(type) - 1, tly_elem_size(type.elem));
        set_slot(program, instr->out[i], &result);
    }
    return tly_run_poll(program, instr);
}
