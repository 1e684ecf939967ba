/* The steps in which no lane leaves its thread. */
#include "compiler/gpu/lower/lowering.h"

static bool repeats_along(const Held *tile, uint32_t bit) {
    if (!tile || !(tile->layout.registers & bit)) return true;
    uint32_t apart = register_of(&tile->layout, bit);
    for (uint32_t i = 0; i < register_count(&tile->layout); i++)
        if (tile->registers[i] != tile->registers[i ^ apart]) return false;
    return true;
}

uint32_t tly_repeated_bits(const Step *step, const Layout *layout) {
    uint32_t bits = layout->registers;
    for (uint32_t i = 0; i < step->in_count; i++) {
        FOR_BITS (bit, bits) bits ^= repeats_along(step->in[i], bit) ? 0 : bit;
    }
    return bits;
}

/* Only the lanes that differ, and that something reads, are computed. */
static void lower_lanewise(const Lowering *lowering, const Step *step) {
    const Layout *layout = &step->out[0]->layout;
    uint32_t computed = layout->registers, tiles = step->in_count + step->out_count;
    if (tly_op_has(step->op, TLY_LANEWISE) && !tly_op_effects(step->op))
        computed &= ~(step->bits | step->out[0]->unused_bits | tly_repeated_bits(step, layout));
    uint32_t count = 1U << bit_count(computed);
    TlyReg *lanes = new_registers(lowering, (size_t)tiles * count);
    TlyReg **rows = (TlyReg **)tly_emit_alloc(lowering->emitter, tiles, sizeof(TlyReg *));
    if (!lanes || !rows) return;
    for (uint32_t i = 0; i < tiles; i++) rows[i] = lanes + (size_t)i * count;
    for (uint32_t i = 0; i < step->in_count; i++) {
        FOR_SUBSETS (lane, computed) *lanes++ = *register_at(step->in[i], lane);
    }
    tly_lower_lanes(lowering->thread, step->op, rows + step->in_count, (const TlyReg *const *)rows, count);
    for (uint32_t i = 0; i < step->out_count; i++) {
        FOR_SUBSETS (lane, layout->registers)
            *register_at(step->out[i], lane) = rows[step->in_count + i][tly_extract_bits(lane, computed)];
    }
}

static void lower_map(Lowering *lowering, const Step *step) {
    uint32_t pack = step->op->attrs.pack;
    TlyReg *args = new_registers(lowering, (size_t)(step->in_count + step->out_count) * pack);
    if (!args) return;
    TlyReg *results = args + (size_t)step->in_count * pack;
    for (uint32_t first = 0; first < register_count(&step->out[0]->layout); first += pack) {
        for (uint32_t i = 0; i < step->in_count * pack; i++) args[i] = step->in[i / pack]->registers[first + i % pack];
        tly_lower_lane_region(lowering, step, args, results);
        for (uint32_t i = 0; i < step->out_count * pack; i++)
            step->out[i / pack]->registers[first + i % pack] = results[i];
    }
}

static void lower_range(const Lowering *lowering, const Step *step) {
    const Held *tile = step->out[0];
    TlyReg first = tly_emit_map(lowering, &tile->layout.threads, lowering->thread_id);
    FOR_SUBSETS (lane, tile->layout.registers) {
        uint32_t computed = lane & ~tile->unused_bits;
        *register_at(tile, lane) = computed != lane ? *register_at(tile, computed)
                                                    : tly_emit_binary_with(lowering->emitter, TLY_ADD, first,
                                                                           (uint32_t)step->op->attrs.start + lane);
    }
}

static void fill(const Held *tile, TlyReg value) {
    for (uint32_t i = 0; i < register_count(&tile->layout); i++) tile->registers[i] = value;
}

void tly_lower_in_place(Lowering *lowering, const Step *step) {
    const TlyOp *op = step->op;
    const Held *tile = step->out[0];
    if (step->kind == STEP_CONSTANT || op->code == TLY_OP_CONSTANT || op->code == TLY_OP_POISON) {
        fill(tile,
             tly_emit_constant(lowering->emitter, tly_reg_type_for(tile->type.elem), op->attrs.bits | step->lane));
    } else if (op->code == TLY_OP_PROGRAM_ID || op->code == TLY_OP_NUM_PROGRAMS) {
        TlyIndexKind kind = op->code == TLY_OP_PROGRAM_ID ? TLY_PROGRAM_ID : TLY_PROGRAM_COUNT;
        fill(tile, lowering->target->index(lowering->thread, kind, op->attrs.axis));
    } else if (op->code == TLY_OP_MAKE_RANGE) {
        lower_range(lowering, step);
    } else if (op->code == TLY_OP_JOIN) {
        for (uint32_t i = 0; i < register_count(&tile->layout); i++)
            tile->registers[i] = step->in[i % 2]->registers[i / 2];
    } else if (op->code == TLY_OP_MAP_ELEMENTWISE) {
        lower_map(lowering, step);
    } else {
        lower_lanewise(lowering, step);
    }
}

void tly_lower_view(const Step *step) {
    TlyReg *next = step->out[0]->registers;
    FOR_SUBSETS (lane, step->out[0]->layout.registers)
        *next++ = *register_at(step->in[0], tly_map_apply(&step->source, lane) | step->lane);
}
