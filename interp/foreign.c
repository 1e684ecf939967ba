/* Calls into libdevice and inline PTX, which take plain arrays. */
#include "interp/access.h"
#include "interp/handlers.h"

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
    flush(program);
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
