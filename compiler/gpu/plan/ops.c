/* Plans the ops that work on lanes where they are, and hands the others on. */
#include "compiler/gpu/plan/planner.h"

static Step *plan_view(Planner *planner, const TlyOp *op, const Layout *layout) {
    LinearMap source = tly_view_source(op);
    Layout from = tly_layout_through(layout, &source, tly_log2_lanes(op->operands[0]->type));
    Held *in = tly_hold(planner, op->operands[0], &from), *out = tly_new_held(planner, op->results[0]->type, layout);
    Step *step = tly_add_step(planner, STEP_VIEW, in, out);
    if (step) step->source = source;
    tly_define(planner, op->results[0], out);
    return step;
}

Step *tly_plan_in_layout(Planner *planner, const TlyOp *op, const Layout *layout) {
    planner->op = op;
    if (tly_is_view(op)) return plan_view(planner, op, layout);
    Step *step = tly_new_step(planner, STEP_OP, op->operand_count, op->result_count);
    if (!step) return NULL;
    for (uint32_t i = 0; i < op->operand_count; i++) step->in[i] = tly_hold(planner, op->operands[i], layout);
    for (uint32_t i = 0; i < op->result_count; i++) {
        step->out[i] = tly_new_held(planner, op->results[i]->type, layout);
        tly_define(planner, op->results[i], step->out[i]);
    }
    if (op->region_count) step->regions[0] = tly_plan_lane_region(planner, op);
    if (tly_op_has(op, TLY_LANEWISE) && !tly_op_effects(op)) step->bits = tly_constant_bits(planner, op->results[0]);
    if (tly_is_access(op)) tly_shape_access(planner, step, layout);
    tly_append_step(planner, step);
    return has_failed(planner) ? NULL : step;
}

static void plan_access(Planner *planner, const TlyOp *op) {
    const TlyValue *data = op->code == TLY_OP_LOAD ? op->results[0] : op->operands[1];
    ValueInfo *info = info_of(planner, data);
    if (op->code == TLY_OP_LOAD && info->copies) return; /* it ran ahead */
    Layout layout = tly_home_of(planner, data);
    if (info->copies && !info->is_deferred && !info->copies->buffer) layout = info->copies->layout;
    layout = info->is_free ? tly_coalesced_layout(planner, op) : tly_access_layout(planner, op, &layout, NULL);
    Step *step = tly_plan_in_layout(planner, op, &layout);

    /* Unpacking what was fetched for the next iteration would wait for it. */
    bool is_carried = info->use_count == 1 && info->uses[0].op->code == TLY_OP_YIELD;
    if (step && op->code == TLY_OP_LOAD && is_carried && !has_copies(planner->target))
        step->out[0]->word_bits =
            step->bits & (sizeof(uint32_t) / TLY_MIN(tly_elem_size(data->type.elem), 4) - 1) * lowest_bit(step->bits);

    /* Of the threads that hold copies of a lane, one acts, and the others must learn what it saw. */
    bool acts_once = op->result_count && (op->code != TLY_OP_LOAD || op->attrs.memory.is_volatile);
    if (!step || !acts_once || planner->lane_regions || !tly_layout_copy_bits(&layout)) return;
    LinearMap offsets = tly_swizzle_between(planner->target, &layout, &layout, tly_elem_size(data->type.elem), 0);
    Layout home = tly_home_of(planner, op->results[0]);
    info_of(planner, op->results[0])->copies =
        tly_read(planner, tly_share(planner, step->out[0], &offsets, MAX_SHARED_VECTOR), &home);
}

static void plan_join(Planner *planner, const TlyOp *op) {
    unsigned bits = tly_log2_lanes(op->operands[0]->type);
    Layout home = tly_home_of(planner, op->results[0]), halves = tly_layout_of_halves(&home, bits);
    Layout pairs = tly_layout_of_pairs(&halves, bits);
    Step *step = tly_new_step(planner, STEP_OP, 2, 1);
    if (!step) return;
    for (unsigned i = 0; i < 2; i++) step->in[i] = tly_hold(planner, op->operands[i], &halves);
    tly_define(planner, op->results[0], step->out[0] = tly_new_held(planner, op->results[0]->type, &pairs));
    tly_append_step(planner, step);
}

static void plan_split(Planner *planner, const TlyOp *op) {
    unsigned bits = tly_log2_lanes(op->results[0]->type);
    Layout halves = tly_home_of(planner, op->results[0]), pairs = tly_layout_of_pairs(&halves, bits);
    LinearMap halving = tly_map_dropping(bits + 1, 1);
    Held *whole = tly_hold(planner, op->operands[0], &pairs);
    for (unsigned i = 0; i < 2; i++) {
        Held *half = tly_new_held(planner, op->results[i]->type, &halves);
        Step *step = tly_add_step(planner, STEP_VIEW, whole, half);
        if (!step) return;
        step->source = tly_map_reversed(&halving, bits);
        step->lane = i;
        tly_define(planner, op->results[i], half);
    }
}

/* Print and assert take each operand where it is. */
static void plan_report(Planner *planner, const TlyOp *op) {
    Step *step = tly_new_step(planner, STEP_OP, op->operand_count, 0);
    if (!step) return;
    for (uint32_t i = 0; i < op->operand_count; i++) step->in[i] = tly_hold_anyhow(planner, op->operands[i]);
    tly_append_step(planner, step);
}

static void plan_at_home(Planner *planner, const TlyOp *op) {
    Layout layout = op->result_count ? tly_home_of(planner, op->results[0]) : (Layout){{planner->kernel->log2_threads}};
    /* A pack is of neighbouring lanes, as in the interpreter. */
    if (op->attrs.pack > 1) layout = tly_layout_with_registers(layout, lowest_bit(op->attrs.pack) - 1);
    tly_plan_in_layout(planner, op, &layout);
}

static bool fits_lane_region(const TlyOp *op) {
    for (uint32_t i = 0; i < op->result_count; i++)
        if (is_tile(op->results[i])) return false;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (is_tile(op->operands[i])) return false;
    return op->code != TLY_OP_BARRIER && op->code != TLY_OP_GATHER && op->code != TLY_OP_HISTOGRAM &&
           op->code != TLY_OP_DOT;
}

void tly_plan_op(Planner *planner, const TlyOp *op) {
    planner->op = op;
    if (planner->lane_regions && !fits_lane_region(op)) {
        tly_fail(
            planner->error, TLY_ERROR_PROGRAM, op->loc,
            "on a GPU, the function of a reduce, scan or map_elementwise must work on scalars alone, and cannot use %s",
            tly_ops[op->code].name);
        return;
    }
    if (op->result_count && info_of(planner, op->results[0])->is_deferred) return;
    switch (op->code) {
    case TLY_OP_LOAD:
    case TLY_OP_STORE:
    case TLY_OP_ATOMIC_RMW:
    case TLY_OP_ATOMIC_CAS: plan_access(planner, op); break;
    case TLY_OP_JOIN: plan_join(planner, op); break;
    case TLY_OP_SPLIT: plan_split(planner, op); break;
    case TLY_OP_REDUCE: tly_plan_reduce(planner, op); break;
    case TLY_OP_SCAN: tly_plan_scan(planner, op); break;
    case TLY_OP_GATHER: tly_plan_gather(planner, op); break;
    case TLY_OP_HISTOGRAM: tly_plan_histogram(planner, op); break;
    case TLY_OP_DOT: tly_plan_dot(planner, op); break;
    case TLY_OP_IF:
    case TLY_OP_FOR:
    case TLY_OP_WHILE: tly_plan_control(planner, op); break;
    case TLY_OP_PRINT:
    case TLY_OP_ASSERT: plan_report(planner, op); break;
    case TLY_OP_DESCRIPTOR_LOAD: tly_plan_descriptor_load(planner, op); break;
    case TLY_OP_DESCRIPTOR_STORE: tly_plan_descriptor_store(planner, op); break;
    case TLY_OP_MAKE_DESCRIPTOR:
    case TLY_OP_ASSUME:
    case TLY_OP_BIND: break;
    default: plan_at_home(planner, op);
    }
}
