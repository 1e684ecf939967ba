/* Software pipelining. The loads of a loop that feed its dots become copies into rings in shared memory. The ops that
 * their addresses need are planned a second time, as a region that runs some iterations ahead of the body. */
#include "compiler/gpu/plan/planner.h"

/* The first also bounds how deep a demand recurses. */
enum { MAX_SLICE = 400, MAX_RINGS = 32, MAX_SLOTS = 64 };

typedef struct {
    Planner *planner;
    const TlyOp *loop;
    uint32_t depth; /* of its body */
    const TlyValue *slice[MAX_SLICE];
    uint32_t slice_size;
    const TlyOp *loads[MAX_RINGS];
    uint32_t load_count;
    Roots written;
} Search;

/* False if the loop may wait for another program or thread, so that no load may move. */
static bool find_writes(Search *search, const TlyBlock *block) {
    for (const TlyOp *op = block->first; op; op = op->next) {
        if (tly_may_synchronize(op)) return false;
        if (tly_op_has(op, TLY_WRITES)) search->written |= roots_of(search->planner, op);
        for (uint32_t i = 0; i < op->region_count; i++)
            if (!find_writes(search, op->regions[i])) return false;
    }
    return true;
}

static bool may_run_ahead(const Search *search, const TlyOp *load) {
    return !(roots_of(search->planner, load) & search->written);
}

static bool add_to_slice(Search *search, const TlyValue *value);

static bool add_op_to_slice(Search *search, const TlyOp *op) {
    bool is_simple = (tly_op_has(op, TLY_LANEWISE) && !tly_op_effects(op)) || tly_is_view(op) ||
                     (tly_op_has(op, TLY_PURE) && !op->operand_count) || op->code == TLY_OP_YIELD ||
                     op->code == TLY_OP_IF;
    if (op->code == TLY_OP_LOAD ? !may_run_ahead(search, op) : !is_simple) return false;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (!add_to_slice(search, op->operands[i])) return false;
    for (uint32_t i = 0; i < op->region_count; i++) {
        for (const TlyOp *inner = op->regions[i]->first; inner; inner = inner->next)
            if (inner->result_count ? !add_to_slice(search, inner->results[0]) : !add_op_to_slice(search, inner))
                return false;
    }
    for (uint32_t i = 0; i < op->result_count && op->region_count; i++)
        if (!add_to_slice(search, op->results[i])) return false;
    return true;
}

static bool add_to_slice(Search *search, const TlyValue *value) {
    ValueInfo *info = value ? info_of(search->planner, value) : NULL;
    if (!info || info->depth < search->depth || info->slice_of == search->loop) return true;
    if (search->slice_size == MAX_SLICE) return false;
    info->slice_of = search->loop;
    search->slice[search->slice_size++] = value;
    if (value->op) return add_op_to_slice(search, value->op);
    const TlyBlock *body = value->block;
    for (uint32_t i = 1; i < body->arg_count; i++)
        if (body->args[i] == value) return add_to_slice(search, body->last->operands[i - 1]);
    return true;
}

static void shrink_slice(Search *search, uint32_t size) {
    while (search->slice_size > size) info_of(search->planner, search->slice[--search->slice_size])->slice_of = NULL;
}

/* True if the value reaches an operand of a dot of the loop, by at most `steps` ops that work on lanes. */
static bool feeds_dot(const Search *search, const TlyValue *value, unsigned *steps) {
    const ValueInfo *info = info_of(search->planner, value);
    for (uint32_t i = 0; i < info->use_count && *steps; i++) {
        const TlyOp *user = info->uses[i].op;
        --*steps;
        if (user->code == TLY_OP_DOT) return true;
        bool passes_on = tly_op_has(user, TLY_PURE | TLY_LANEWISE) || user->code == TLY_OP_INLINE_ASM;
        if (passes_on && user->code != TLY_OP_ADDPTR && feeds_dot(search, user->results[0], steps)) return true;
    }
    return false;
}

static unsigned bytes_at_a_time(const Planner *planner, const TlyOp *load, const Layout *layout) {
    return tly_elem_size(load->results[0]->type.elem) << bit_count(tly_access_vector(planner, load, layout));
}

/* True for a scalar, and for a tile that has too little for each thread to copy. */
static bool is_slight(const Planner *planner, const TlyOp *load) {
    Layout layout = tly_coalesced_layout(planner, load);
    return !is_tile(load->results[0]) ||
           bytes_at_a_time(planner, load, &layout) < planner->target->matrix->copies->min_bytes;
}

static Layout copy_layout(const Planner *planner, const TlyOp *load) {
    Layout layout = tly_coalesced_layout(planner, load),
           alone = {{layout.threads.inputs}, all_lane_bits(load->results[0]->type)};
    return is_slight(planner, load) ? tly_layout_with_registers(layout, tly_access_vector(planner, load, &alone))
                                    : layout;
}

static bool is_worth_a_ring(const Search *search, const TlyOp *op) {
    const Planner *planner = search->planner;
    if (op->code != TLY_OP_LOAD || !may_run_ahead(search, op)) return false;
    Layout layout = copy_layout(planner, op);
    unsigned steps = MAX_SLICE, bytes = bytes_at_a_time(planner, op, &layout);
    return bytes >= planner->target->matrix->copies->min_bytes && (!op->operands[2] || is_zero(op->operands[2])) &&
           (search->loop->attrs.loop.num_stages || feeds_dot(search, op->results[0], &steps));
}

/* From the last load back, so that one which gives another its addresses is in the slice by the time it is met. */
static void choose_loads(Search *search, bool takes_slight) {
    for (const TlyOp *op = search->loop->regions[0]->last; op && search->load_count < MAX_RINGS; op = op->previous) {
        if (!is_worth_a_ring(search, op) || is_slight(search->planner, op) != takes_slight ||
            info_of(search->planner, op->results[0])->slice_of == search->loop)
            continue;
        uint32_t size = search->slice_size;
        if (add_to_slice(search, op->operands[0]) && add_to_slice(search, op->operands[1]))
            search->loads[search->load_count++] = op;
        else
            shrink_slice(search, size);
    }
}

static LinearMap ring_offsets(const Planner *planner, const TlyOp *load, uint32_t vector) {
    TlyType type = load->results[0]->type;
    unsigned size = tly_elem_size(type.elem);
    if (!is_tile(load->results[0])) return (LinearMap){0};
    uint32_t along = axis_mask(type, tly_access_axis(planner, load));
    LinearMap offsets;
    bool fits = tly_find_operand_offsets(planner, load->results[0], lowest_bit(along), &offsets);
    /* A copy's bytes stay together. */
    FOR_BITS (bit, vector) fits = fits && tly_map_apply(&offsets, bit) == bit / lowest_bit(along) * size;
    if (fits) return offsets;
    uint32_t repeated = tly_repeated_accesses(planner, load);
    LinearMap dropping = tly_map_dropping(tly_log2_lanes(type), repeated);
    along = tly_map_apply(&dropping, along);
    offsets = tly_swizzled_rows(dropping.inputs - bit_count(repeated), along, ~along, size,
                                TLY_MIN(size << bit_count(along), MAX_SWIZZLED_ROW));
    return tly_map_compose(&dropping, &offsets);
}

static Held *plan_copy(Planner *planner, const TlyOp *load, uint32_t slots) {
    planner->op = load;
    Layout layout = copy_layout(planner, load);
    Step *step = tly_new_step(planner, STEP_COPY, 2, 1);
    if (!step) return NULL;
    tly_shape_access(planner, step, &layout);
    for (unsigned i = 0; i < 2; i++) step->in[i] = tly_hold(planner, load->operands[i], &layout);
    LinearMap offsets = ring_offsets(planner, load, step->bits);
    Held *ring = step->out[0] = tly_new_shared(planner, load->results[0]->type, &offsets, SWIZZLE_ALIGNMENT);
    if (ring) ring->buffer->slots = slots;
    tly_append_step(planner, step);
    return ring;
}

/* Fills in the region's arguments and their first values, and gives each one's position in the loop. */
static void carry_slice(Search *search, Prefetch *prefetch, uint32_t *positions) {
    Planner *planner = search->planner;
    const TlyBlock *body = search->loop->regions[0];
    Block *region = prefetch->region;
    for (uint32_t i = 0; i < body->arg_count; i++) {
        if (i && info_of(planner, body->args[i])->slice_of != search->loop) continue;
        Layout home = tly_home_of(planner, body->args[i]);
        if (i) prefetch->initial[region->arg_count - 1] = tly_hold(planner, search->loop->operands[i + 2], &home);
        positions[region->arg_count] = i;
        tly_define(planner, body->args[i],
                   region->args[region->arg_count++] = tly_new_held(planner, body->args[i]->type, &home));
    }
}

static Prefetch plan_region(Search *search, uint32_t slots) {
    Planner *planner = search->planner;
    const TlyBlock *body = search->loop->regions[0];
    Prefetch prefetch = {PLAN_NEW(planner, Pipeline, 1), PLAN_NEW(planner, Block, 1),
                         PLAN_NEW(planner, Held *, body->arg_count)};
    uint32_t *positions = PLAN_NEW(planner, uint32_t, body->arg_count);
    Held *rings[MAX_RINGS], **args = PLAN_NEW(planner, Held *, body->arg_count);
    Buffer **buffers = PLAN_NEW(planner, Buffer *, search->load_count);
    if (!prefetch.pipeline || !prefetch.region || !prefetch.initial || !positions || !args || !buffers)
        return (Prefetch){0};
    *prefetch.pipeline = (Pipeline){slots, search->load_count, buffers};
    prefetch.region->args = args;
    carry_slice(search, &prefetch, positions);

    Block *outer = planner->block;
    planner->block = planner->open[search->depth] = prefetch.region;
    planner->running_ahead = search->loop;
    for (uint32_t i = search->load_count; i-- > 0;) rings[i] = plan_copy(planner, search->loads[i], slots);
    planner->op = body->last;
    Step *yield = tly_new_step(planner, STEP_OP, prefetch.region->arg_count - 1, 0);
    for (uint32_t i = 0; yield && i < yield->in_count && !has_failed(planner); i++)
        yield->in[i] = tly_hold(planner, body->last->operands[positions[i + 1] - 1], &args[i + 1]->layout);
    tly_append_step(planner, yield);
    planner->running_ahead = NULL;
    planner->block = outer;
    planner->op = search->loop;
    if (has_failed(planner)) return (Prefetch){0};

    info_of(planner, body->args[0])->copies = NULL;
    for (uint32_t i = 0; i < search->slice_size; i++) info_of(planner, search->slice[i])->copies = NULL;
    for (uint32_t i = 0; i < search->load_count; i++) {
        buffers[i] = rings[i]->buffer;
        tly_define(planner, search->loads[i]->results[0], rings[i]);
    }
    return prefetch;
}

uint32_t tly_slots_of(const Planner *planner, const TlyOp *loop) {
    uint32_t slots = TLY_MIN(stages_of(loop, planner->options->num_stages), MAX_SLOTS);
    uint32_t dropped = (planner->thrift >= DROP_A_STAGE) + (planner->thrift >= DROP_TWO_STAGES);
    return slots > dropped ? slots - dropped : 1;
}

Prefetch tly_plan_prefetch(Planner *planner, const TlyOp *loop) {
    const TlyMatrixUnit *unit = planner->target->matrix;
    uint32_t slots = tly_slots_of(planner, loop);
    if (slots < 2 || !unit || !unit->copies || planner->lane_regions) return (Prefetch){0};
    for (const TlyOp *op = loop->regions[0]->first; op; op = op->next)
        if (op->code == TLY_OP_FOR) return (Prefetch){0};
    Search search = {planner, loop, info_of(planner, loop->regions[0]->args[0])->depth};
    if (find_writes(&search, loop->regions[0])) choose_loads(&search, false);
    if (search.load_count) choose_loads(&search, true); /* those alone would not repay the barrier */
    uint64_t trips = tly_known_trips(loop);
    bool is_short = trips && trips <= slots;
    Prefetch prefetch = search.load_count ? plan_region(&search, is_short ? (uint32_t)trips : slots) : (Prefetch){0};
    if (prefetch.pipeline && is_short) prefetch.pipeline->refill = REFILL_NEVER;
    shrink_slice(&search, 0);
    return prefetch;
}
