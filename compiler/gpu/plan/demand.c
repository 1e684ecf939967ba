/* Gives a value in the layout that a step asks for: a copy that exists, one computed afresh, or a conversion. */
#include "compiler/gpu/plan/planner.h"

enum { MAX_SWAPPED_BITS = 2, MAX_SHUFFLES_PER_REGISTER = 2, FEW_SHUFFLES = 8, SCRATCH_PER_THREAD = 128 };

bool tly_is_exchangeable(const Planner *planner, const Layout *from, const Layout *to) {
    unsigned warp = planner->target->log2_warp_size;
    if (tly_layout_stays_within(from, to, 0)) return true;
    if (!tly_layout_stays_within(from, to, warp)) return false;
    unsigned gathered = bit_count(tly_layout_held_by(from, 0, warp) & to->registers);
    unsigned swapped = TLY_MIN(gathered, bit_count(from->registers & tly_layout_held_by(to, 0, warp)));
    uint32_t shuffles = register_count(from) << (gathered - swapped);
    bool is_spreading = gathered > swapped + 1; /* shared memory serves that with fewer, wider reads */
    return shuffles <= FEW_SHUFFLES ||
           (swapped <= MAX_SWAPPED_BITS && !is_spreading && shuffles <= MAX_SHUFFLES_PER_REGISTER * register_count(to));
}

Held *tly_share(Planner *planner, Held *tile, const LinearMap *offsets, uint32_t alignment) {
    Held *shared = tile ? tly_new_shared(planner, tile->type, offsets, alignment) : NULL;
    return tly_add_step(planner, STEP_SHARE, tile, shared) ? shared : NULL;
}

Held *tly_read(Planner *planner, Held *shared, const Layout *layout) {
    Held *tile = shared ? tly_new_held(planner, shared->type, layout) : NULL;
    return tly_add_step(planner, STEP_READ, shared, tile) ? tile : NULL;
}

/* A large tile passes in rounds, one for each value of some bits that number registers on both sides. */
static uint32_t round_bits(const Planner *planner, const Held *tile, const Layout *to) {
    size_t room = SCRATCH_PER_THREAD << planner->kernel->log2_threads;
    room = planner->thrift >= SHRINK_SCRATCH ? room / 8 : TLY_MAX(room, planner->retired_ring_bytes);
    uint32_t common = tile->layout.registers & to->registers, bits = 0;
    for (size_t bytes = tly_lanes(tile->type) * tly_elem_size(tile->type.elem); bytes > room && common; bytes /= 2) {
        bits |= highest_bit(common);
        common &= ~bits;
    }
    return bits;
}

static void add_round(Planner *planner, StepKind kind, Held *in, Held *out, uint32_t bits, uint32_t lane) {
    Step *step = tly_add_step(planner, kind, in, out);
    if (!step) return;
    step->bits = bits;
    step->lane = lane;
}

void tly_convert(Planner *planner, Held **tiles, uint32_t count, const Layout *to) {
    Held **shared = PLAN_NEW(planner, Held *, 2 * (size_t)count);
    if (!shared || tly_layout_equal(&tiles[0]->layout, to)) return;
    Held **results = shared + count;
    bool by_exchange = tly_is_exchangeable(planner, &tiles[0]->layout, to);
    uint32_t bits = round_bits(planner, tiles[0], to);
    for (uint32_t i = 0; i < count; i++) {
        results[i] = tly_new_held(planner, tiles[i]->type, to);
        if (by_exchange) {
            tly_add_step(planner, STEP_EXCHANGE, tiles[i], results[i]);
            continue;
        }
        unsigned size = tly_elem_size(tiles[i]->type.elem);
        LinearMap offsets = tly_swizzle_between(planner->target, &tiles[i]->layout, to, size, bits);
        shared[i] = tly_new_shared(planner, tiles[i]->type, &offsets, MAX_SWIZZLED_ROW);
    }
    FOR_SUBSETS (lane, bits) {
        for (uint32_t i = 0; i < count && !by_exchange; i++)
            add_round(planner, STEP_SHARE, tiles[i], shared[i], bits, lane);
        for (uint32_t i = 0; i < count && !by_exchange; i++)
            add_round(planner, STEP_READ, shared[i], results[i], bits, lane);
    }
    for (uint32_t i = 0; i < count; i++) tiles[i] = results[i];
}

static Held *find_copy(const ValueInfo *info, const Layout *layout) {
    Held *copy = info->copies;
    while (copy && (copy->buffer || !tly_layout_equal(&copy->layout, layout))) copy = copy->next_copy;
    return copy;
}

static Held *converted(Planner *planner, const ValueInfo *info, const Layout *layout) {
    Held *source = info->copies;
    for (Held *copy = source; copy; copy = copy->next_copy) {
        if (copy->buffer) source = copy;
        if (copy->buffer || !tly_is_exchangeable(planner, &copy->layout, layout)) continue;
        source = copy;
        break;
    }
    if (!source || source->buffer) return tly_read(planner, source, layout);
    tly_convert(planner, &source, 1, layout);
    return source;
}

static bool is_computed_on_demand(const Planner *planner, const TlyValue *value) {
    return value->op && (info_of(planner, value)->is_deferred ||
                         (planner->running_ahead && value->op->parent->parent == planner->running_ahead));
}

Held *tly_hold(Planner *planner, const TlyValue *value, const Layout *layout) {
    if (!value || has_failed(planner)) return NULL;
    const ValueInfo *info = info_of(planner, value);
    if (info->copies && info->copies->in_flight) tly_await_products(planner, info->copies->in_flight);
    Layout uniform = {{planner->kernel->log2_threads}};
    if (!is_tile(value)) layout = &uniform;
    Held *held = find_copy(info, layout);
    if (held) return held;

    Block *block = planner->block;
    const TlyOp *user = planner->op;
    planner->block = planner->open[info->depth];
    bool is_computed = is_computed_on_demand(planner, value);
    if (is_computed && is_tile(value) && !value->op->region_count) {
        tly_plan_in_layout(planner, value->op, layout);
    } else {
        if (is_computed && !info->copies) tly_plan_op(planner, value->op);
        if (!find_copy(info, layout)) tly_define(planner, value, converted(planner, info, layout));
    }
    planner->block = block;
    planner->op = user;
    return has_failed(planner) ? NULL : find_copy(info, layout);
}

Held *tly_hold_anyhow(Planner *planner, const TlyValue *value) {
    const ValueInfo *info = info_of(planner, value);
    Layout layout = tly_home_of(planner, value);
    if (!info->is_deferred && info->copies && !info->copies->buffer && !find_copy(info, &layout))
        layout = info->copies->layout;
    return tly_hold(planner, value, &layout);
}
