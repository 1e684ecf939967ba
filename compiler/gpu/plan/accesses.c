/* What an access to global memory costs in each layout. The unit is an instruction, or a turn of the L1 cache. */
#include "compiler/gpu/plan/planner.h"

enum { CACHE_LINE = 128, MAX_MASK_OPS = 32, BARRIER_COST = 32, ISSUE_COST = 2 /* with its address and predicate */ };

bool tly_is_access(const TlyOp *op) {
    return op->code == TLY_OP_LOAD || op->code == TLY_OP_STORE || op->code == TLY_OP_ATOMIC_RMW ||
           op->code == TLY_OP_ATOMIC_CAS;
}

const TlyValue *tly_access_mask(const TlyOp *op) {
    return op->code == TLY_OP_ATOMIC_CAS ? NULL : op->operands[op->code == TLY_OP_LOAD ? 1 : 2];
}

static unsigned size_of_access(const TlyOp *op) { return tly_elem_size(tly_pointee(op->operands[0]->type).elem); }

/* With no known contiguity, the last axis that the address changes along is the best guess. */
unsigned tly_access_axis(const Planner *planner, const TlyOp *op) {
    TlyType type = op->operands[0]->type;
    const TlyIndexFacts *facts = &planner->facts[op->operands[0]->id];
    unsigned best = 0, best_score = 0;
    for (unsigned axis = 0; axis < type.rank; axis++) {
        unsigned score = 2 * facts->contiguity[axis] + (facts->constancy[axis] < type.log2_shape[axis]);
        if (score < best_score) continue;
        best = axis;
        best_score = score;
    }
    return best;
}

/* True if the lanes that a mask lets through come first in each vector, whose lanes are given by `lanes`. */
static bool is_prefix(const Planner *planner, const TlyValue *mask, LinearMap lanes, unsigned *budget) {
    const TlyOp *op = mask->op;
    uint32_t vector = tly_map_reach(&lanes);
    if (!(vector & ~tly_constant_bits(planner, mask))) return true;
    if (!op || !*budget) return false;
    --*budget;
    if (tly_is_view(op)) {
        LinearMap source = tly_view_source(op);
        return is_prefix(planner, op->operands[0], tly_map_compose(&lanes, &source), budget);
    }
    if (op->code == TLY_OP_ANDI)
        return is_prefix(planner, op->operands[0], lanes, budget) && is_prefix(planner, op->operands[1], lanes, budget);
    TlyPredicate test = op->attrs.predicate;
    if (op->code != TLY_OP_CMPI || test == TLY_CMP_EQ || test == TLY_CMP_NE) return false;
    bool is_less = test == TLY_CMP_SLT || test == TLY_CMP_SLE || test == TLY_CMP_ULT || test == TLY_CMP_ULE;
    const TlyIndexFacts *index = &planner->facts[op->operands[!is_less]->id];
    for (unsigned axis = 0; axis < mask->type.rank; axis++) {
        bool counts_up = TLY_MIN(index->contiguity[axis], index->divisibility[axis]) >= lanes.inputs;
        for (unsigned i = 0; i < lanes.inputs; i++)
            counts_up &= lanes.basis[i] == 1U << (tly_axis_shift(mask->type, axis) + i);
        if (counts_up) return !(vector & ~tly_constant_bits(planner, op->operands[is_less]));
    }
    return false;
}

/* A mask may end within a vector, since few are then cut short, and those can go a lane at a time. */
static unsigned log2_widest_if_cut(const Planner *planner, const TlyOp *op, unsigned most) {
    unsigned axis = tly_access_axis(planner, op), budget = MAX_MASK_OPS;
    LinearMap lanes = {TLY_MIN(tly_log2_access_width(planner->facts, op->operands[0], NULL, axis), most)};
    for (unsigned i = 0; i < lanes.inputs; i++)
        lanes.basis[i] = 1U << (tly_axis_shift(op->operands[0]->type, axis) + i);
    return is_prefix(planner, tly_access_mask(op), lanes, &budget) ? lanes.inputs : 0;
}

static unsigned log2_widest(const Planner *planner, const TlyOp *op) {
    if (!is_tile(op->operands[0]) || op->code == TLY_OP_ATOMIC_CAS) return 0;
    const TlyGpuTarget *target = planner->target;
    unsigned lanes = target->max_access_bytes / size_of_access(op);
    bool is_plain = op->code == TLY_OP_LOAD || op->code == TLY_OP_STORE;
    if (!is_plain) lanes = target->max_atomic_lanes(target, op, op->results[0]->type.elem);
    unsigned known =
        tly_log2_access_width(planner->facts, op->operands[0], tly_access_mask(op), tly_access_axis(planner, op));
    if (known < 2 && tly_access_mask(op) && is_plain && !op->attrs.memory.is_volatile && target->has_predicates) {
        unsigned if_cut = log2_widest_if_cut(planner, op, log2_of(lanes));
        if (if_cut >= 2) return if_cut;
    }
    return TLY_MIN(known, log2_of(lanes));
}

uint32_t tly_access_vector(const Planner *planner, const TlyOp *op, const Layout *layout) {
    unsigned shift = tly_axis_shift(op->operands[0]->type, tly_access_axis(planner, op));
    return low_mask(TLY_MIN(log2_widest(planner, op), log2_of(~(layout->registers >> shift)))) << shift;
}

void tly_shape_access(const Planner *planner, Step *step, const Layout *layout) {
    const TlyValue *mask = tly_access_mask(step->op);
    step->bits = tly_access_vector(planner, step->op, layout);
    step->may_be_cut = mask && step->bits & ~tly_constant_bits(planner, mask);
    step->roots = roots_of(planner, step->op);
}

uint32_t tly_repeated_accesses(const Planner *planner, const TlyOp *op) {
    const TlyValue *mask = tly_access_mask(op);
    if (op->code != TLY_OP_LOAD) return 0;
    return tly_constant_bits(planner, op->operands[0]) & (mask ? tly_constant_bits(planner, mask) : UINT32_MAX);
}

/* Lanes that load the same as others go to one thread, unless some threads would have nothing else. */
Layout tly_coalesced_layout(const Planner *planner, const TlyOp *op) {
    TlyType type = op->operands[0]->type;
    unsigned bits = tly_log2_lanes(type);
    uint32_t repeated = tly_repeated_accesses(planner, op), along = axis_mask(type, tly_access_axis(planner, op));
    /* A thread takes neighbouring rows where a dot will read across them, so that it can turn them round itself. */
    uint32_t kept = repeated;
    FOR_BITS (bit, op->code == TLY_OP_LOAD ? info_of(planner, op->results[0])->run_bits & ~along : 0)
        if (bit_count(kept) + log2_widest(planner, op) + planner->kernel->log2_threads < bits) kept |= bit;
    LinearMap dropping = tly_map_dropping(bits, kept), restoring = tly_map_reversed(&dropping, bits - bit_count(kept));
    Layout distinct = tly_layout_dealt(restoring.inputs, tly_map_apply(&dropping, along), log2_widest(planner, op),
                                       planner->kernel->log2_threads);
    Layout layout = tly_layout_through(&distinct, &restoring, bits);
    FOR_BITS (idle, tly_layout_copy_bits(&layout))
        layout.registers ^= layout.threads.basis[log2_of(idle)] = lowest_bit(layout.registers & repeated);
    return layout;
}

static uint64_t conversion_cost(const Planner *planner, const Layout *from, const Layout *to, unsigned size) {
    if (tly_layout_stays_within(from, to, 0)) return 0;
    LinearMap offsets = tly_swizzle_between(planner->target, from, to, size, 0);
    return BARRIER_COST + tly_shared_cost(planner->target, from, &offsets, size, true) +
           tly_shared_cost(planner->target, to, &offsets, size, false);
}

static uint64_t cost_in(const Planner *planner, const TlyOp *op, const Layout *layout) {
    TlyType type = op->operands[0]->type;
    unsigned along = tly_access_axis(planner, op);
    uint32_t same_line = (CACHE_LINE / size_of_access(op) - 1) << tly_axis_shift(type, along) & axis_mask(type, along);
    same_line |= tly_constant_bits(planner, op->operands[0]);
    uint64_t lines = 1U << bit_count(tly_layout_held_by(layout, 0, planner->target->log2_warp_size) & ~same_line);
    /* A write is not gathered in the cache, so a scattered one costs more. */
    uint64_t cost = (1U << bit_count(layout->registers & ~tly_access_vector(planner, op, layout) &
                                     ~tly_repeated_accesses(planner, op))) *
                    (ISSUE_COST + lines * (op->code == TLY_OP_LOAD ? 1 : 2));
    const TlyValue *addressing[] = {op->operands[0], tly_access_mask(op)};
    for (unsigned i = 0; i < TLY_COUNT(addressing); i++) {
        const ValueInfo *info = addressing[i] ? info_of(planner, addressing[i]) : NULL;
        if (info && info->has_home && !info->is_free)
            cost += conversion_cost(planner, &info->home, layout, tly_elem_size(addressing[i]->type.elem));
    }
    return cost;
}

Layout tly_access_layout(const Planner *planner, const TlyOp *op, const Layout *wanted, uint64_t *cost) {
    Layout coalesced = tly_coalesced_layout(planner, op);
    bool is_load = op->code == TLY_OP_LOAD;
    uint64_t direct = cost_in(planner, op, wanted);
    uint64_t converted =
        cost_in(planner, op, &coalesced) +
        conversion_cost(planner, is_load ? &coalesced : wanted, is_load ? wanted : &coalesced, size_of_access(op));
    if (cost) *cost = TLY_MIN(direct, converted);
    return direct <= converted ? *wanted : coalesced;
}
