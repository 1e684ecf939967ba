/* Plans dots: where their operands come from, and when the products of groups of warps are waited for. */
#include <string.h>

#include "compiler/gpu/plan/planner.h"

enum { MAX_RESIDENT_BYTES = 128 }; /* of an operand that each thread keeps throughout a loop */

/* The lane bit that a layout best stores side by side: the start of its longest run of registers or lanes. */
static uint32_t fastest_bit(const Held *tile) {
    uint32_t best = tile->layout.threads.basis[0];
    unsigned longest = 0;
    for (unsigned axis = 0; axis < tile->type.rank; axis++) {
        uint32_t mask = axis_mask(tile->type, axis);
        unsigned run = mask ? log2_of(~((tile->layout.registers & mask) / lowest_bit(mask))) : 0;
        if (!run || run < longest) continue;
        longest = run;
        best = lowest_bit(mask);
    }
    return best;
}

static bool suits(const TlyOp *dot, const Product *product, unsigned role, const LinearMap *offsets) {
    uint32_t fastest = 0;
    for (unsigned i = 0; i < offsets->inputs; i++)
        if (offsets->basis[i] == tly_elem_size(dot->operands[role]->type.elem)) fastest = 1U << i;
    LinearMap wanted = tly_operand_offsets(dot, product, role, fastest);
    return product->method != BY_GROUPS || tly_map_equal(offsets, &wanted);
}

/* A transpose costs nothing in shared memory, so the copy is one of the tile under the views. */
static Held *shared_operand(Planner *planner, const TlyOp *dot, const Product *product, unsigned role) {
    LinearMap source;
    const TlyValue *base = tly_look_through_views(dot->operands[role], &source);
    const ValueInfo *info = info_of(planner, base);
    Held *copy = info->copies, *view = PLAN_NEW(planner, Held, 1);
    if (!view) return NULL;
    for (; copy; copy = copy->next_copy) {
        view->offsets = tly_map_compose(&source, &copy->offsets);
        if (copy->buffer && suits(dot, product, role, &view->offsets)) break;
    }
    if (!copy) {
        Held *tile = tly_hold_anyhow(planner, base);
        if (!tile) return NULL;
        LinearMap back = tly_map_reversed(&source, source.inputs);
        view->offsets = tly_operand_offsets(dot, product, role, tly_map_apply(&back, fastest_bit(tile)));
        LinearMap offsets = tly_map_compose(&back, &view->offsets);
        if (reads_by_vectors(planner, product)) {
            Layout wanted = tly_layout_through(&product->layouts[role], &source, source.inputs);
            offsets = tly_swizzle_for_runs(planner->target, &tile->layout, &wanted, tly_elem_size(base->type.elem),
                                           tly_map_apply(&source, tly_fragment_run(dot, product, role)), &offsets);
            view->offsets = tly_map_compose(&source, &offsets);
        }
        Block *block = planner->block;
        planner->block = planner->open[info->depth];
        tly_define(planner, base, copy = tly_share(planner, tile, &offsets, SWIZZLE_ALIGNMENT));
        planner->block = block;
        if (!copy) return NULL;
    }
    *view = (Held){copy->id, dot->operands[role]->type, copy->buffer, .offsets = view->offsets};
    copy->buffer->is_read_asynchronously |= product->method == BY_GROUPS;
    return view;
}

static Held *operand_of(Planner *planner, const TlyOp *dot, const Product *product, unsigned role) {
    const TlyValue *value = dot->operands[role];
    LinearMap source;
    const TlyValue *base = tly_look_through_views(value, &source);
    const ValueInfo *info = info_of(planner, base);
    Layout wanted = tly_layout_through(&product->layouts[role], &source, source.inputs);
    bool takes_registers = product->method == BY_WARPS || (product->method == BY_GROUPS && role == OPERAND_A);
    /* One that comes from outside a loop would keep its registers for the whole of it. */
    bool is_near = info->depth == info_of(planner, dot->results[0])->depth && info->copies && !info->copies->buffer;
    /* But a GPU that reads by vectors has more registers than shared memory, as has any once that is short. */
    bool spares_shared =
        reads_by_vectors(planner, product) || (product->method == BY_WARPS && planner->thrift >= SHRINK_SCRATCH);
    /* Where there are no stages to drop, spilling is the last resort. */
    bool may_spill = !has_copies(planner->target) && planner->thrift >= DROP_A_STAGE;
    bool is_resident = spares_shared && info->depth < info_of(planner, dot->results[0])->depth &&
                       (may_spill || register_count(&wanted) * tly_elem_size(base->type.elem) <= MAX_RESIDENT_BYTES);
    bool is_made_here =
        info->is_free && info->has_home && base->op->parent == dot->parent && tly_layout_equal(&info->home, &wanted);
    if (is_resident || (takes_registers && is_made_here) ||
        (takes_registers && is_near && tly_is_exchangeable(planner, &info->copies->layout, &wanted)))
        return tly_hold(planner, value, &product->layouts[role]);
    return shared_operand(planner, dot, product, role);
}

static bool is_promoted(const TlyOp *dot) {
    TlyType a = dot->operands[OPERAND_A]->type;
    return tly_elem_is_fp8(a.elem) && dot->results[0]->type.elem == TLY_F32 &&
           dot->attrs.max_imprecise_acc <= tly_extent(a, a.rank - 1);
}

/* The loads that follow a dot are for the next iteration. They start once its operands are in shared memory, when
 * their registers are free, and after the barrier for that, which might wait for them. */
static void start_prefetches(Planner *planner, const TlyOp *dot) {
    bool needs_barrier = planner->block->last && planner->block->last->kind == STEP_SHARE;
    for (const TlyOp *load = dot->next; load->code == TLY_OP_LOAD && load->operands[2] != dot->results[0];
         load = load->next) {
        tly_plan_op(planner, load);
        if (needs_barrier && !has_failed(planner)) planner->block->last->follows_barrier = true;
        needs_barrier = false;
    }
    planner->op = dot;
}

void tly_plan_dot(Planner *planner, const TlyOp *op) {
    const Product *product = info_of(planner, op->results[0])->product;
    const Layout *layout = &product->layouts[ACCUMULATOR];
    Step *step = tly_new_step(planner, STEP_MULTIPLY, MATRIX_ROLES, 1);
    if (!step) return;
    step->product = product;
    if (product->method == BY_GROUPS && is_promoted(op)) step->bits = TLY_MAX(op->attrs.max_imprecise_acc, 1);
    if (!stays_in_flight(step) || planner->in_flight_count == MAX_PRODUCTS_IN_FLIGHT) tly_await_products(planner, NULL);
    for (unsigned role = OPERAND_A; role <= OPERAND_B; role++) step->in[role] = operand_of(planner, op, product, role);
    if (!has_copies(planner->target)) start_prefetches(planner, op);
    if (!is_zero(op->operands[ACCUMULATOR]))
        step->in[ACCUMULATOR] = tly_hold(planner, op->operands[ACCUMULATOR], layout);
    tly_define(planner, op->results[0], step->out[0] = tly_new_held(planner, op->results[0]->type, layout));
    tly_append_step(planner, step);
    if (has_failed(planner) || !stays_in_flight(step)) return;
    step->out[0]->in_flight = planner->in_flight[planner->in_flight_count++] = step;
}

static void add_await(Planner *planner, const Step *product, const TlyValue *sums, unsigned pending) {
    Step *step = tly_new_step(planner, STEP_AWAIT, MATRIX_ROLES, 1);
    if (!step) return;
    ValueInfo *info = info_of(planner, sums);
    step->op = product->op;
    step->pending = pending;
    step->in[0] = info->copies;
    for (unsigned role = OPERAND_A; role <= OPERAND_B; role++)
        if (product->in[role]->buffer) step->in[1 + role] = product->in[role];
    info->copies = step->out[0] = tly_new_held(planner, sums->type, &info->copies->layout);
    tly_append_step(planner, step);
}

void tly_await_products(Planner *planner, const Step *product) {
    for (bool is_done = false; !is_done && planner->in_flight_count && !has_failed(planner);) {
        const Step *oldest = planner->in_flight[0];
        is_done = product && oldest == product;
        memmove((void *)planner->in_flight, (void *)(planner->in_flight + 1),
                --planner->in_flight_count * sizeof(Step *));
        add_await(planner, oldest, oldest->op->results[0], planner->in_flight_count);
    }
}

/* The position among a loop's carried values of the sums that only this dot touches, or -1. */
static int carried_position(const Planner *planner, const TlyOp *loop, const TlyOp *dot) {
    const ValueInfo *result = info_of(planner, dot->results[0]);
    const TlyBlock *body = loop->regions[0];
    if (result->use_count != 1 || result->uses[0].op != body->last) return -1;
    uint32_t position = result->uses[0].index;
    const TlyValue *carried = body->args[position + 1];
    bool is_private =
        dot->operands[ACCUMULATOR] == carried && info_of(planner, carried)->use_count == 1 &&
        tly_layout_equal(&info_of(planner, loop->results[position])->home, &result->product->layouts[ACCUMULATOR]);
    return is_private ? (int)position : -1;
}

static bool may_overlap(const Planner *planner, const TlyOp *loop) {
    for (unsigned i = 0; i < planner->in_flight_count; i++) {
        const Step *product = planner->in_flight[i];
        if (carried_position(planner, loop, product->op) < 0) return false;
        for (unsigned role = OPERAND_A; role <= OPERAND_B; role++) {
            LinearMap source;
            const TlyValue *base = tly_look_through_views(product->op->operands[role], &source);
            const Buffer *buffer = product->in[role]->buffer;
            bool is_invariant = info_of(planner, base)->depth < info_of(planner, product->op->results[0])->depth;
            if (!buffer || !(buffer->slots > 1 || is_invariant)) return false;
        }
    }
    return true;
}

void tly_end_products(Planner *planner, const TlyBlock *region) {
    const TlyOp *loop = region->parent;
    if (!planner->in_flight_count || !loop || loop->code != TLY_OP_FOR || !may_overlap(planner, loop)) {
        tly_await_products(planner, NULL);
        return;
    }
    for (unsigned i = 0; i < planner->in_flight_count; i++) planner->in_flight[i]->is_carried = true;
    Step *earlier = tly_new_step(planner, STEP_AWAIT, 0, 0);
    if (earlier) earlier->pending = planner->in_flight_count;
    tly_append_step(planner, earlier);
}

void tly_await_carried(Planner *planner, Step *loop) {
    for (unsigned i = 0; i < planner->in_flight_count && !has_failed(planner); i++) {
        const Step *product = planner->in_flight[i];
        add_await(planner, product, loop->op->results[carried_position(planner, loop->op, product->op)], 0);
        loop->is_carried = true;
    }
    planner->in_flight_count = 0;
}
