/* Chooses the home layout of each tile. A layout floods from a seed through every op that would need no conversion
 * with it. Dots are the first seeds, then accesses from the largest down. */
#include "compiler/gpu/plan/planner.h"
#include "compiler/ir/builder.h"

enum { MAX_CANDIDATES = 4, DEFAULT_LOG2_VECTOR = 2, MAX_OPERAND_REGISTERS = 128, LOG2_USUAL_TRIPS = 3 };

typedef struct {
    Planner *planner;
    const TlyValue **reached; /* by this flood, in order */
    uint32_t count;
} Flood;

Layout tly_home_of(const Planner *planner, const TlyValue *value) {
    const ValueInfo *info = info_of(planner, value);
    if (info->has_home) return info->home;
    return tly_layout_dealt(tile_bits(value), 0, DEFAULT_LOG2_VECTOR, planner->kernel->log2_threads);
}

Layout tly_layout_of_halves(const Layout *whole, unsigned half_bits) {
    Layout paired = tly_layout_with_registers(*whole, 1);
    LinearMap halving = tly_map_dropping(half_bits + 1, 1);
    return tly_layout_through(&paired, &halving, half_bits);
}

Layout tly_layout_of_pairs(const Layout *halves, unsigned half_bits) {
    LinearMap halving = tly_map_dropping(half_bits + 1, 1), doubling = tly_map_reversed(&halving, half_bits);
    return tly_layout_through(halves, &doubling, half_bits + 1);
}

static void give(Flood *flood, const TlyValue *value, Layout layout) {
    if (!is_tile(value) || info_of(flood->planner, value)->has_home) return;
    ValueInfo *info = info_of(flood->planner, value);
    info->has_home = true;
    info->home = layout;
    flood->reached[flood->count++] = value;
}

static void give_all(Flood *flood, TlyValue *const *values, uint32_t count, Layout layout) {
    for (uint32_t i = 0; i < count; i++) give(flood, values[i], layout);
}

static bool keeps_layout(const TlyOp *op) {
    return tly_op_has(op, TLY_LANEWISE) || op->code == TLY_OP_INLINE_ASM || op->code == TLY_OP_MAP_ELEMENTWISE ||
           op->code == TLY_OP_SCAN;
}

/* The values that an `if` or a loop passes on as its result number `index` must agree, as must a while's inputs. */
static void give_passed(Flood *flood, const TlyOp *op, uint32_t index, bool is_input, Layout layout) {
    const TlyBlock *first = op->regions[0], *second = op->regions[1];
    if (op->code == TLY_OP_WHILE && is_input) {
        give_all(flood, TLY_OPERANDS(first->args[index], op->operands[index], second->last->operands[index]), layout);
    } else if (op->code == TLY_OP_WHILE) {
        give_all(flood, TLY_OPERANDS(op->results[index], second->args[index], first->last->operands[index + 1]),
                 layout);
    } else if (op->code == TLY_OP_FOR) {
        give_all(flood, TLY_OPERANDS(op->results[index], first->args[index + 1], first->last->operands[index]), layout);
        give(flood, op->operands[index + 3], layout);
    } else if (op->code == TLY_OP_IF) {
        give_all(flood, TLY_OPERANDS(op->results[index], first->last->operands[index], second->last->operands[index]),
                 layout);
    }
}

static uint32_t index_among(TlyValue *const *values, const TlyValue *value) {
    uint32_t index = 0;
    while (values[index] != value) index++;
    return index;
}

static void flood_to_operands(Flood *flood, const TlyValue *value, Layout layout) {
    const TlyOp *op = value->op;
    if (!op) {
        const TlyOp *parent = value->block->parent;
        if (!parent) return;
        uint32_t index = index_among(value->block->args, value) - (parent->code == TLY_OP_FOR);
        give_passed(flood, parent, index, value->block == parent->regions[0], layout);
    } else if (keeps_layout(op)) {
        give_all(flood, op->operands, op->operand_count, layout);
        give_all(flood, op->results, op->result_count, layout);
    } else if (tly_is_view(op)) {
        LinearMap source = tly_view_source(op);
        give(flood, op->operands[0], tly_layout_through(&layout, &source, tly_log2_lanes(op->operands[0]->type)));
    } else if (tly_is_access(op)) {
        give_all(flood, op->operands, op->operand_count, tly_access_layout(flood->planner, op, &layout, NULL));
    } else if (op->code == TLY_OP_JOIN) {
        give_all(flood, op->operands, 2, tly_layout_of_halves(&layout, tly_log2_lanes(op->operands[0]->type)));
    } else if (op->code == TLY_OP_SPLIT) {
        give_all(flood, op->results, 2, layout);
        give(flood, op->operands[0], tly_layout_of_pairs(&layout, tly_log2_lanes(value->type)));
    } else if (op->code == TLY_OP_GATHER || op->code == TLY_OP_DOT) {
        give(flood, op->operands[op->operand_count - 1], layout);
    } else {
        give_passed(flood, op, index_among(op->results, value), false, layout);
    }
}

static void flood_to_user(Flood *flood, Use use, Layout layout) {
    const TlyOp *op = use.op;
    TlyType type = op->operands[use.index]->type;
    unsigned bits = tly_log2_lanes(type);
    if (keeps_layout(op) || (tly_is_access(op) && op->result_count) || (op->code == TLY_OP_GATHER && use.index == 1)) {
        give(flood, op->results[0], layout);
    } else if (op->code == TLY_OP_STORE) {
        give_all(flood, op->operands, op->operand_count, tly_access_layout(flood->planner, op, &layout, NULL));
    } else if (tly_is_view(op) && tly_log2_lanes(op->results[0]->type) == bits) {
        LinearMap source = tly_view_source(op), forward = tly_map_reversed(&source, bits);
        give(flood, op->results[0], tly_layout_through(&layout, &forward, bits));
    } else if (op->code == TLY_OP_JOIN) {
        give(flood, op->results[0], tly_layout_of_pairs(&layout, bits));
    } else if (op->code == TLY_OP_SPLIT) {
        give(flood, op->results[0], tly_layout_of_halves(&layout, bits - 1));
    } else if (op->code == TLY_OP_REDUCE) {
        LinearMap dropping = tly_map_dropping(bits, axis_mask(type, op->attrs.axis));
        give_all(flood, op->operands, op->operand_count, layout);
        give_all(flood, op->results, op->result_count,
                 tly_layout_through(&layout, &dropping, tly_log2_lanes(op->results[0]->type)));
    } else if (op->code == TLY_OP_FOR || op->code == TLY_OP_WHILE) {
        give_passed(flood, op, use.index - (op->code == TLY_OP_FOR ? 3 : 0), true, layout);
    } else if (op->code == TLY_OP_YIELD || op->code == TLY_OP_CONDITION) {
        give_passed(flood, op->parent->parent, use.index - (op->code == TLY_OP_CONDITION), op->code == TLY_OP_YIELD,
                    layout);
    }
}

static void spread(Flood *flood) {
    for (uint32_t next = 0; next < flood->count; next++) {
        const ValueInfo *info = info_of(flood->planner, flood->reached[next]);
        flood_to_operands(flood, flood->reached[next], info->home);
        for (uint32_t i = 0; i < info->use_count && !info->is_free; i++)
            flood_to_user(flood, info->uses[i], info->home);
    }
}

static bool is_work_beside(const TlyValue *value, const TlyOp *dot) {
    return value->op && value->op->parent == dot->parent && !value->op->region_count;
}

/* Work on a loaded operand of a dot is best done in the layout that the matrix unit takes, unless warps would
 * repeat much of it. The flood goes no further than that work. */
static void seed_operand(Flood *flood, const TlyOp *dot, unsigned role) {
    const Product *product = info_of(flood->planner, dot->results[0])->product;
    Layout layout = product->layouts[role];
    bool takes_registers = product->method == BY_WARPS || (product->method == BY_GROUPS && role == OPERAND_A);
    LinearMap source;
    const TlyValue *base = tly_look_through_views(dot->operands[role], &source);
    if (!base->op || tly_op_has(base->op, TLY_READS) || base->op->parent != dot->parent || !dot->parent->parent) return;
    if (!takes_registers || bit_count(tly_layout_copy_bits(&layout)) > 1 ||
        register_count(&layout) > MAX_OPERAND_REGISTERS) {
        /* One that is made from smaller tiles alone has no access of its own size to lay those out. */
        if (!info_of(flood->planner, base)->is_free) return;
        layout = tly_layout_dealt(source.inputs, 0, log2_of(MAX_SHARED_VECTOR / tly_elem_size(base->type.elem)),
                                  layout.threads.inputs);
    }
    flood->count = 0;
    give(flood, dot->operands[role], layout);
    for (uint32_t next = 0; next < flood->count; next++) {
        const TlyValue *value = flood->reached[next];
        if (is_work_beside(value, dot) && !tly_is_access(value->op))
            flood_to_operands(flood, value, info_of(flood->planner, value)->home);
    }
    for (uint32_t i = 0; i < flood->count; i++)
        info_of(flood->planner, flood->reached[i])->has_home = is_work_beside(flood->reached[i], dot);
}

static const TlyValue *data_of(const TlyOp *access) {
    return access->result_count ? access->results[0] : access->operands[1];
}

static void flood_from_access(Flood *flood, const TlyOp *access) {
    Layout layout = tly_coalesced_layout(flood->planner, access);
    flood->count = 0;
    give(flood, data_of(access), layout);
    give_all(flood, access->operands, access->operand_count, layout);
    spread(flood);
}

typedef struct {
    const TlyOp *accesses[MAX_CANDIDATES];
    unsigned count;
} Candidates;

/* The cost of an access that a flood reached. It becomes a candidate if it wanted a layout that no other did. */
static uint64_t weigh_access(const Planner *planner, const TlyOp *access, Candidates *candidates) {
    const TlyValue *data = data_of(access);
    Layout coalesced = tly_coalesced_layout(planner, access), home = tly_home_of(planner, data);
    uint64_t cost;
    tly_access_layout(planner, access, &home, &cost);
    bool is_new = candidates->count < MAX_CANDIDATES && !tly_layout_equal(&coalesced, &home) &&
                  tly_lanes(data->type) == tly_lanes(data_of(candidates->accesses[0])->type);
    for (unsigned i = 0; is_new && i < candidates->count; i++) {
        Layout known = tly_coalesced_layout(planner, candidates->accesses[i]);
        is_new = !tly_layout_equal(&known, &coalesced);
    }
    if (is_new) candidates->accesses[candidates->count++] = access;
    const TlyOp *around = access->parent->parent;
    while (around && around->code == TLY_OP_IF) around = around->parent->parent;
    return around ? cost << LOG2_USUAL_TRIPS : cost;
}

static uint64_t try_flood(Flood *flood, const TlyOp *access, Candidates *candidates) {
    uint64_t cost = 0;
    flood_from_access(flood, access);
    for (uint32_t i = 0; i < flood->count; i++) {
        const TlyValue *value = flood->reached[i];
        const ValueInfo *info = info_of(flood->planner, value);
        if (value->op && tly_is_access(value->op)) cost += weigh_access(flood->planner, value->op, candidates);
        for (uint32_t u = 0; u < info->use_count && !info->is_free; u++)
            if (info->uses[u].op->code == TLY_OP_STORE && info->uses[u].index == 1)
                cost += weigh_access(flood->planner, info->uses[u].op, candidates);
    }
    for (uint32_t i = 0; i < flood->count; i++) info_of(flood->planner, flood->reached[i])->has_home = false;
    return cost;
}

/* Accesses that feed one another may want different layouts: the one that suits them best in all is taken. */
static void seed_access(Flood *flood, const TlyOp *access) {
    Candidates candidates = {{access}, 1};
    uint64_t least = UINT64_MAX;
    for (unsigned i = 0; i < candidates.count; i++) {
        uint64_t cost = try_flood(flood, candidates.accesses[i], &candidates);
        if (cost >= least) continue;
        least = cost;
        access = candidates.accesses[i];
    }
    flood_from_access(flood, access);
}

static bool awaits_home(const Planner *planner, const TlyValue *value, unsigned bits) {
    return value && tile_bits(value) == bits && !info_of(planner, value)->has_home;
}

static void seed_tiles_of_size(Flood *flood, unsigned bits) {
    Planner *planner = flood->planner;
    const TlyOp *first = planner->func->body->first;
    for (const TlyOp *op = first; op; op = tly_op_walk_next(op))
        if (tly_is_access(op) && awaits_home(planner, data_of(op), bits)) seed_access(flood, op);
    for (const TlyOp *op = first; op; op = tly_op_walk_next(op)) {
        for (uint32_t i = 0; i < op->operand_count; i++) {
            if (!awaits_home(planner, op->operands[i], bits) || info_of(planner, op->operands[i])->is_free) continue;
            flood->count = 0;
            give(flood, op->operands[i], tly_home_of(planner, op->operands[i]));
            spread(flood);
        }
    }
}

/* Tells the loads that give an operand, in this iteration or the one before, which way it will be read. */
static void ask_for_runs(Planner *planner, const TlyOp *dot, const Product *product, unsigned role) {
    LinearMap source;
    const TlyValue *base = tly_look_through_views(dot->operands[role], &source);
    uint32_t bits = info_of(planner, base)->run_bits = tly_map_apply(&source, tly_fragment_run(dot, product, role));
    const TlyOp *loop = base->op ? NULL : base->block->parent;
    if (!loop || loop->code != TLY_OP_FOR) return;
    uint32_t index = index_among(base->block->args, base) - 1;
    info_of(planner, loop->operands[index + 3])->run_bits = bits;
    info_of(planner, base->block->last->operands[index])->run_bits = bits;
}

bool tly_choose_homes(Planner *planner) {
    const TlyFunc *func = planner->func;
    Flood flood = {planner, PLAN_NEW(planner, const TlyValue *, func->value_count)};
    if (!flood.reached) return false;
    uint32_t sizes = 0;
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
        for (uint32_t i = 0; i < op->result_count; i++) sizes |= tly_lanes(op->results[i]->type);
        if (op->code != TLY_OP_DOT) continue;
        const Product *product = info_of(planner, op->results[0])->product = tly_choose_product(planner, op);
        if (!product) return false;
        give(&flood, op->results[0], product->layouts[ACCUMULATOR]);
        for (unsigned role = OPERAND_A; reads_by_vectors(planner, product) && role <= OPERAND_B; role++)
            ask_for_runs(planner, op, product, role);
    }
    spread(&flood);
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
        for (unsigned role = OPERAND_A; op->code == TLY_OP_DOT && role <= OPERAND_B; role++)
            seed_operand(&flood, op, role);
    for (unsigned bits = TLY_MAX_LOG2_LANES; bits > 0; bits--)
        if (sizes >> bits & 1) seed_tiles_of_size(&flood, bits);
    return true;
}
