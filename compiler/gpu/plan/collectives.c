/* Plans the ops that combine lanes. Each does what it can within a warp, and leaves the rest to a conversion. */
#include "compiler/gpu/plan/planner.h"

enum { MAX_PARTIALS_IN_REGISTERS = 8, FEW_TOTALS = 64 };

/* A tile of one axis, with `bits` bits. Partial results have no shape that the user would know. */
static TlyType flat_type(TlyType type, unsigned bits) { return tly_insert_axis(tly_element_type(type), 0, bits); }

static Held **hold_operands(Planner *planner, const TlyOp *op, const Layout *layout) {
    Held **tiles = PLAN_NEW(planner, Held *, 2 * (size_t)op->operand_count);
    for (uint32_t i = 0; tiles && i < op->operand_count; i++) tiles[i] = tly_hold(planner, op->operands[i], layout);
    return has_failed(planner) ? NULL : tiles;
}

static void define_results(Planner *planner, const TlyOp *op, Held **tiles) {
    for (uint32_t i = 0; i < op->result_count && !has_failed(planner); i++) {
        tiles[i]->type = op->results[i]->type;
        tly_define(planner, op->results[i], tiles[i]);
    }
}

static Layout without(const Held *tile, uint32_t dropped) {
    unsigned bits = tly_log2_lanes(tile->type);
    LinearMap dropping = tly_map_dropping(bits, dropped);
    return tly_layout_through(&tile->layout, &dropping, bits - bit_count(dropped));
}

static Held *new_without(Planner *planner, const Held *tile, uint32_t dropped) {
    Layout layout = without(tile, dropped);
    return tly_new_held(planner, flat_type(tile->type, tly_log2_lanes(tile->type) - bit_count(dropped)), &layout);
}

static void reduce_within_warps(Planner *planner, Block *region, Held **tiles, uint32_t count, uint32_t bits,
                                Held *factor) {
    Step *step = tly_new_step(planner, STEP_REDUCE, count + (factor != NULL), count);
    if (!step) return;
    if (factor) step->in[count] = factor;
    step->bits = bits;
    step->regions[0] = region;
    for (uint32_t i = 0; i < count; i++) {
        step->in[i] = tiles[i];
        tiles[i] = step->out[i] = new_without(planner, tiles[i], bits);
    }
    tly_append_step(planner, step);
}

/* Takes `bits` from the threads that hold them, and gives them to registers. */
static Layout gathering(Layout layout, uint32_t bits) {
    for (unsigned i = 0; i < layout.threads.inputs; i++) layout.threads.basis[i] &= ~bits;
    layout.registers |= bits;
    return layout;
}

static uint32_t held_by_warps(const Planner *planner, const Layout *layout) {
    return tly_layout_held_by(layout, planner->target->log2_warp_size, planner->kernel->log2_threads);
}

static const TlyValue *splat_source(const TlyValue *value) {
    return value->op && value->op->code == TLY_OP_SPLAT ? value->op->operands[0] : NULL;
}

/* Finds the factors of a product whose only use is that this op sums it, or takes the greatest of it when one factor
 * is a scalar. Neither needs the products of all lanes by themselves. */
static bool find_factors(const Planner *planner, const TlyOp *op, const TlyValue *factors[2]) {
    const TlyOp *combine = tly_sole_op(op), *product = op->operands[0]->op;
    if (!combine || !product || product->code != TLY_OP_MULF || product->parent != op->parent ||
        info_of(planner, op->operands[0])->use_count != 1)
        return false;
    bool is_turned = splat_source(product->operands[0]);
    factors[0] = product->operands[is_turned];
    factors[1] = product->operands[!is_turned];
    if (combine->code == TLY_OP_ADDF) return planner->options->fuse_floats;
    return combine->code == TLY_OP_MAXNUMF && product->results[0]->type.elem == TLY_F32 &&
           info_of(planner, factors[0])->after && (factors[1] = splat_source(factors[1]));
}

void tly_plan_reduce(Planner *planner, const TlyOp *op) {
    Block *region = tly_plan_lane_region(planner, op);
    const Held *first = tly_hold_anyhow(planner, op->operands[0]);
    Held **tiles = first ? hold_operands(planner, op, &first->layout) : NULL;
    if (!tiles) return;
    uint32_t count = op->operand_count, axis = axis_mask(op->operands[0]->type, op->attrs.axis);
    uint32_t across = axis & held_by_warps(planner, &first->layout), within = axis & ~across;
    const TlyValue *factors[2];
    Held *factor = find_factors(planner, op, factors) ? tly_hold(planner, factors[1], &first->layout) : NULL;
    if (factor) tiles[0] = tly_hold(planner, factors[0], &first->layout);
    reduce_within_warps(planner, region, tiles, count, within, factor);
    if (across && !has_failed(planner)) {
        across = tly_extract_bits(across, ~within);
        Layout layout = gathering(tiles[0]->layout, across);
        /* Lanes that hold copies by now share out the partial results, if there are many. */
        FOR_BITS (idle, tly_layout_copy_bits(&layout) & low_mask(planner->target->log2_warp_size)) {
            if (register_count(&layout) <= MAX_PARTIALS_IN_REGISTERS) break;
            layout.registers ^= layout.threads.basis[log2_of(idle)] = highest_bit(layout.registers & across);
        }
        tly_convert(planner, tiles, count, &layout);
        reduce_within_warps(planner, region, tiles, count, across, NULL);
    }
    define_results(planner, op, tiles);
}

/* The bits of the axis from the first that tells warps apart. */
static uint32_t carried_bits(const Planner *planner, const Layout *layout, uint32_t axis) {
    uint32_t first = lowest_bit(axis & held_by_warps(planner, layout));
    return first ? axis & ~(first - 1) : 0;
}

/* Every thread goes through all the totals of its rows. Where those are too many, threads take runs of the axis. */
static Layout layout_for_scan(const Planner *planner, const Held *tile, uint32_t axis) {
    Layout layout = tile->layout;
    uint32_t totals = 1U << bit_count(carried_bits(planner, &layout, axis) | (layout.registers & ~axis));
    if (totals <= TLY_MAX(FEW_TOTALS, 2 * register_count(&layout))) return layout;
    unsigned bits = tly_log2_lanes(tile->type);
    return tly_layout_dealt(bits, axis, bits, planner->kernel->log2_threads);
}

void tly_plan_scan(Planner *planner, const TlyOp *op) {
    Block *region = tly_plan_lane_region(planner, op);
    const Held *first = tly_hold_anyhow(planner, op->operands[0]);
    if (!first) return;
    uint32_t count = op->operand_count, axis = axis_mask(op->operands[0]->type, op->attrs.axis);
    Layout layout = layout_for_scan(planner, first, axis);
    uint32_t carried = carried_bits(planner, &layout, axis), within = axis & ~carried;
    Held **tiles = hold_operands(planner, op, &layout);
    Step *scan = tly_new_step(planner, STEP_SCAN, count, carried ? 2 * count : count);
    if (!tiles || !scan) return;
    for (uint32_t i = 0; i < count; i++) {
        scan->in[i] = tiles[i];
        if (carried) tiles[count + i] = scan->out[count + i] = new_without(planner, tiles[i], within);
        tiles[i] = scan->out[i] = tly_new_held(planner, op->results[i]->type, &layout);
    }
    scan->bits = within;
    scan->regions[0] = region;
    tly_append_step(planner, scan);

    Step *carry = carried ? tly_new_step(planner, STEP_CARRY, 2 * count, count) : NULL;
    if (carry) {
        Layout gathered = gathering(tiles[count]->layout, tly_extract_bits(carried, ~within));
        tly_convert(planner, tiles + count, count, &gathered);
        for (uint32_t i = 0; i < 2 * count; i++) carry->in[i] = tiles[i];
        for (uint32_t i = 0; i < count; i++)
            tiles[i] = carry->out[i] = tly_new_held(planner, op->results[i]->type, &layout);
        carry->bits = within;
        carry->regions[0] = region;
        tly_append_step(planner, carry);
    }
    define_results(planner, op, tiles);
}

static Held *share_row_major(Planner *planner, Held *tile) {
    if (!tile) return NULL;
    LinearMap offsets = tly_panels(tly_log2_lanes(tile->type), 0, 0, tly_elem_size(tile->type.elem), 0);
    return tly_share(planner, tile, &offsets, MAX_SHARED_VECTOR);
}

void tly_plan_gather(Planner *planner, const TlyOp *op) {
    Layout layout = tly_home_of(planner, op->results[0]);
    Step *step = tly_new_step(planner, STEP_GATHER, 2, 1);
    if (!step) return;
    step->in[1] = tly_hold(planner, op->operands[1], &layout);
    step->in[0] = share_row_major(planner, tly_hold_anyhow(planner, op->operands[0]));
    tly_define(planner, op->results[0], step->out[0] = tly_new_held(planner, op->results[0]->type, &layout));
    tly_append_step(planner, step);
}

void tly_plan_histogram(Planner *planner, const TlyOp *op) {
    TlyType type = op->results[0]->type;
    Layout dealt = tly_layout_dealt(tly_log2_lanes(type), 0, 2, planner->kernel->log2_threads);
    Step *zeros = tly_new_step(planner, STEP_CONSTANT, 0, 1), *step = tly_new_step(planner, STEP_COUNT, 3, 1);
    Held *values = tly_hold_anyhow(planner, op->operands[0]);
    if (!zeros || !step || !values) return;
    step->in[0] = values;
    step->in[1] = tly_hold(planner, op->operands[1], &values->layout);
    zeros->out[0] = tly_new_held(planner, type, &dealt);
    tly_append_step(planner, zeros);
    step->in[2] = step->out[0] = share_row_major(planner, zeros->out[0]);
    tly_append_step(planner, step);
    Layout home = tly_home_of(planner, op->results[0]);
    tly_define(planner, op->results[0], tly_read(planner, step->out[0], &home));
}
