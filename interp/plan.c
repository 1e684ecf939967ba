/* Flattens a function: regions become jumps, carried values become moves, and each instruction gets the list of
 * slots that die with it. What does not depend on the program id goes to the setup, which a thread runs once. */
#include <stdlib.h>

#include "interp/chains/chain.h"
#include "interp/handlers.h"
#include "interp/liveness.h"
#include "interp/pieces/pieces.h"
#include "interp/select.h"

enum { MAX_LOG2_SETUP_LANES = 14, MAX_SETUP_LANES = 1 << 20, GUESSED_ITERATIONS = 64, MAX_PARAMETERS = INT16_MAX };
enum { MAX_FUSED_AT_ONCE = 512 };
#define MAX_COST ((uint64_t)1 << 30)

typedef struct {
    Instr *instrs;
    uint32_t count, capacity;
} Code;

typedef struct {
    Plan *plan;
    TlyError *error;
    TlyArena scratch;
    Liveness liveness;
    uint8_t *uses;          /* by value id */
    bool *is_fixed;         /* by value id: a parameter, or made by the setup; it never dies */
    const bool *has_pieces; /* by value id, or NULL */
    Code body, setup;
    Fuser fuser;
    uint32_t fused; /* the body from here on is straight-line code, not yet searched for chains */
    Instr discard;  /* stands in for new instructions once memory has run out */
    uint32_t next_op, region_depth;
    size_t setup_lanes;
    uint64_t cost, cost_at_poll;
    bool observed, skips_regions, on_vectors;
} Planner;

typedef struct {
    uint32_t *slots;
    uint32_t count;
} Slots;

static Slots new_slots(Planner *planner, uint32_t count) {
    uint32_t *slots = TLY_NEW(&planner->plan->arena, uint32_t, count);
    if (!slots) tly_fail_memory(planner->error);
    return (Slots){slots, slots ? count : 0};
}

static Slots spare_slots(Planner *planner, uint32_t count) {
    Slots list = new_slots(planner, count);
    for (uint32_t i = 0; i < list.count; i++) list.slots[i] = planner->plan->slot_count++;
    return list;
}

static const TlyValue *root_of(const Planner *planner, const TlyValue *value) {
    return planner->liveness.lives[value->id].root;
}

static uint32_t slot_of(Planner *planner, const TlyValue *value) {
    if (!value) return NO_SLOT;
    uint32_t *slot = &planner->plan->slots[root_of(planner, value)->id];
    if (*slot == NO_SLOT) *slot = planner->plan->slot_count++;
    return planner->plan->slots[value->id] = *slot;
}

static Slots slots_of(Planner *planner, TlyValue *const *values, uint32_t count) {
    Slots list = new_slots(planner, count);
    for (uint32_t i = 0; i < list.count; i++) list.slots[i] = slot_of(planner, values[i]);
    return list;
}

static Instr *emit_to(Planner *planner, Code *code, Handler run, const TlyOp *op, Slots in, Slots out) {
    if (code->count == code->capacity) {
        uint32_t capacity = code->capacity ? 2 * code->capacity : 64;
        Instr *grown = realloc(code->instrs, capacity * sizeof *grown);
        if (!grown) {
            tly_fail_memory(planner->error);
            return &planner->discard;
        }
        *code = (Code){grown, code->count, capacity};
    }
    Instr *instr = &code->instrs[code->count++];
    *instr = (Instr){run, .in = in.slots, .out = out.slots, .in_count = in.count, .out_count = out.count, .op = op};
    return instr;
}

/* Fusing shortens the code, so it must be done before anything refers to a later instruction. */
static uint32_t here(Planner *planner) {
    Code *body = &planner->body;
    if (planner->fuser.traits && !planner->error->kind && planner->fused < body->count)
        body->count =
            planner->fused + tly_fuse(&planner->fuser, body->instrs + planner->fused, body->count - planner->fused);
    return planner->fused = body->count;
}

static uint32_t emit_straight(Planner *planner, Handler run, const TlyOp *op, Slots in, Slots out) {
    if (planner->body.count - planner->fused >= MAX_FUSED_AT_ONCE) here(planner);
    emit_to(planner, &planner->body, run, op, in, out);
    return planner->body.count - 1;
}

static uint32_t emit(Planner *planner, Handler run, const TlyOp *op, Slots in, Slots out) {
    here(planner);
    uint32_t index = emit_straight(planner, run, op, in, out);
    planner->fused = planner->body.count;
    return index;
}

static Instr *at(Planner *planner, uint32_t index) {
    return planner->error->kind ? &planner->discard : &planner->body.instrs[index];
}
static void jump_here(Planner *planner, uint32_t from) {
    uint32_t target = here(planner);
    at(planner, from)->jump.target = target;
}

static void set_dead(Instr *instr, Slots dead) {
    instr->dead = dead.slots;
    instr->dead_count = dead.count;
}

typedef enum { ALL_DYING, DYING_ON_ENTRY, DYING_ON_EXIT } Moment;

static bool dies(const Planner *planner, const Life *life, Moment moment, const TlyBlock *reassigned) {
    const TlyValue *value = life->value;
    bool may_hold_buffer = value->type.rank || planner->region_depth;
    bool on_entry = !life->outlasts_operands && !planner->observed;
    return may_hold_buffer && !planner->is_fixed[value->id] && !(reassigned && value->block == reassigned) &&
           (moment == ALL_DYING || on_entry == (moment == DYING_ON_ENTRY));
}

/* The arguments of `reassigned` have just been given new values, and so are spared. */
static Slots dying(Planner *planner, uint32_t number, Moment moment, const TlyBlock *reassigned) {
    uint32_t count = 0;
    for (const Life *life = planner->liveness.dying[number]; life; life = life->next_dying)
        count += dies(planner, life, moment, reassigned);
    Slots list = new_slots(planner, count);
    count = 0;
    for (const Life *life = planner->liveness.dying[number]; life && list.slots; life = life->next_dying)
        if (dies(planner, life, moment, reassigned)) list.slots[count++] = slot_of(planner, life->value);
    return list;
}

static void emit_move(Planner *planner, Slots from, Slots to, Slots dead) {
    Handler move = planner->observed ? tly_run_move_with_shadows : tly_run_move;
    if (from.count || dead.count)
        set_dead(at(planner, (from.count ? emit : emit_straight)(planner, move, NULL, from, to)), dead);
}

static void emit_release(Planner *planner, Slots dead) { emit_move(planner, (Slots){0}, (Slots){0}, dead); }

static void emit_event(Planner *planner, const TlyOp *op, TlyEvent event, uint32_t subject) {
    if (!planner->observed) return;
    at(planner, emit(planner, tly_run_observe, op, (Slots){0}, (Slots){0}))->notice = (Notice){event, subject};
}

static Slots operand_slots(Planner *planner, const TlyOp *op, uint32_t first) {
    return slots_of(planner, op->operands + first, op->operand_count - first);
}

static Slots result_slots(Planner *planner, const TlyOp *op) {
    return slots_of(planner, op->results, op->result_count);
}

static Slots arg_slots(Planner *planner, const TlyBlock *block, uint32_t first) {
    return slots_of(planner, block->args + first, block->arg_count - first);
}

static void plan_op(Planner *planner, const TlyOp *op);

/* Plans all but the terminator, and returns the terminator's number. */
static uint32_t plan_ops(Planner *planner, const TlyBlock *block) {
    for (const TlyOp *op = block->first; op != block->last && !planner->error->kind; op = op->next)
        plan_op(planner, op);
    emit_event(planner, block->last, TLY_BEFORE_OP, NO_SLOT);
    return planner->next_op++;
}

/* Plans a block whose terminator passes its operands, from `first` on, to the slots `to`. */
static void plan_block(Planner *planner, const TlyBlock *block, uint32_t first, Slots to, bool to_own_args) {
    const TlyOp *end = block->last;
    uint32_t number = plan_ops(planner, block);
    Slots from = operand_slots(planner, end, first);
    bool permutes = false;
    for (uint32_t i = 0; to_own_args && i < TLY_MIN(from.count, to.count); i++)
        permutes |= root_of(planner, end->operands[first + i])->block == block && from.slots[i] != to.slots[i];
    if (!permutes) {
        emit_move(planner, from, to, dying(planner, number, ALL_DYING, to_own_args ? block : NULL));
        return;
    }
    Slots staged = spare_slots(planner, from.count);
    emit_move(planner, from, staged, dying(planner, number, ALL_DYING, NULL));
    emit_move(planner, staged, to, staged);
}

/* On vectors both branches run, and each lane takes its own. */
static void plan_if_as_selects(Planner *planner, const TlyOp *op) {
    uint32_t ends[2] = {plan_ops(planner, op->regions[0]), 0};
    ends[1] = plan_ops(planner, op->regions[1]);
    for (uint32_t i = 0; i < op->result_count; i++) {
        TlyValue *choice[] = {op->operands[0], op->regions[0]->last->operands[i], op->regions[1]->last->operands[i]};
        TlyElem elem = op->results[i]->type.elem;
        uint32_t select =
            emit(planner, tly_run_lanewise, op, slots_of(planner, choice, 3), slots_of(planner, op->results + i, 1));
        at(planner, select)->lanewise = tly_lanewise(planner->plan->isa, (TlyLaneOp){TLY_OP_SELECT, elem, elem});
    }
    for (unsigned i = 0; i < 2; i++) emit_release(planner, dying(planner, ends[i], ALL_DYING, NULL));
}

static void plan_if(Planner *planner, const TlyOp *op) {
    Slots results = result_slots(planner, op);
    uint32_t test = emit(planner, tly_run_jump_unless, op, operand_slots(planner, op, 0), (Slots){0});
    plan_block(planner, op->regions[0], 0, results, false);
    uint32_t leave = emit(planner, tly_run_jump, op, (Slots){0}, (Slots){0});
    jump_here(planner, test);
    plan_block(planner, op->regions[1], 0, results, false);
    jump_here(planner, leave);
}

static void close_loop(Planner *planner, uint32_t back_edge, uint32_t head, uint64_t cost_before) {
    uint64_t cost = TLY_MIN(planner->cost - cost_before + BLOCK, MAX_COST);
    at(planner, back_edge)->jump = (Jump){head, (uint32_t)cost};
    planner->cost = cost_before + cost * GUESSED_ITERATIONS;
}

static void plan_for(Planner *planner, const TlyOp *op, uint32_t number) {
    const TlyBlock *body = op->regions[0];
    Slots bounds = slots_of(planner, op->operands, 3), index = slots_of(planner, body->args, 1),
          carried = arg_slots(planner, body, 1);
    uint64_t cost = planner->cost;
    emit_move(planner, operand_slots(planner, op, 3), carried, dying(planner, number, DYING_ON_ENTRY, NULL));
    uint32_t begin = emit(planner, tly_run_for_begin, op, bounds, index);
    plan_block(planner, body, 0, carried, true);
    uint32_t back_edge = emit(planner, tly_run_for_next, op, bounds, index);
    close_loop(planner, back_edge, begin + 1, cost);
    at(planner, begin)->jump.index_bits = at(planner, back_edge)->jump.index_bits =
        tly_elem_bits(body->args[0]->type.elem);
    jump_here(planner, begin);
    emit_move(planner, carried, result_slots(planner, op), carried);
}

/* True if the block reads memory in a way that expects other programs to change it. */
static bool polls(const Planner *planner, const TlyBlock *block) {
    for (const TlyOp *op = block->first; op; op = op->next) {
        bool is_shared = op->code == TLY_OP_ATOMIC_RMW || op->code == TLY_OP_ATOMIC_CAS ||
                         op->attrs.memory.is_volatile || op->attrs.memory.cache == TLY_CACHE_CV ||
                         (op->code == TLY_OP_INLINE_ASM && !op->attrs.pure);
        if (is_shared && op->result_count && planner->liveness.lives[op->results[0]->id].is_used) return true;
        for (uint32_t i = 0; i < op->region_count; i++)
            if (polls(planner, op->regions[i])) return true;
    }
    return false;
}

static void plan_while(Planner *planner, const TlyOp *op, uint32_t number) {
    const TlyBlock *test = op->regions[0], *body = op->regions[1];
    Slots carried = arg_slots(planner, test, 0), results = result_slots(planner, op);
    uint64_t cost = planner->cost;
    emit_move(planner, operand_slots(planner, op, 0), carried, dying(planner, number, DYING_ON_ENTRY, NULL));
    uint32_t head = here(planner);
    plan_block(planner, test, 1, results, false);
    uint32_t leave = emit(planner, tly_run_jump_unless, op, slots_of(planner, test->last->operands, 1), (Slots){0});
    emit_move(planner, results, arg_slots(planner, body, 0), results);
    plan_block(planner, body, 0, carried, false);
    uint32_t back_edge = emit(planner, tly_run_while_next, op, carried, (Slots){0});
    close_loop(planner, back_edge, head, cost);
    Jump *jump = &at(planner, back_edge)->jump;
    jump->reads = tly_op_effects(op) & TLY_READS;
    jump->polls = polls(planner, test) || polls(planner, body);
    planner->plan->may_wait |= jump->polls;
    jump_here(planner, leave);
}

static void plan_region(Planner *planner, uint32_t owner, const TlyBlock *block) {
    bool was_on_vectors = planner->on_vectors, was_observed = planner->observed;
    if (planner->skips_regions && !tly_op_effects(block->parent)) planner->observed = false;
    planner->on_vectors = !planner->observed && tly_takes_vectors(block);
    planner->region_depth++;
    Slots results = spare_slots(planner, block->last->operand_count);
    plan_block(planner, block, 0, results, false);
    emit(planner, tly_run_stop, NULL, (Slots){0}, (Slots){0});
    Slots args = arg_slots(planner, block, 0);
    Region *region = &at(planner, owner)->region;
    region->args = args.slots;
    region->results = results.slots;
    region->result_count = results.count;
    if (!was_observed && (region->reduce || region->scan_rows))
        planner->fused = planner->body.count = TLY_MIN(planner->body.count, owner + 1);
    region->end = planner->body.count;
    region->takes_vectors = planner->on_vectors;
    planner->region_depth--;
    planner->on_vectors = was_on_vectors;
    planner->observed = was_observed;
}

static uint32_t variable_of(Planner *planner, const TlyOp *bind) {
    Plan *plan = planner->plan;
    const TlyLoc *caller = bind->loc ? bind->loc->caller : NULL;
    for (uint32_t i = plan->variable_count; i-- > 0;)
        if (strcmp(plan->variables[i].name, bind->attrs.text) == 0 && tly_same_call(plan->variables[i].caller, caller))
            return i;
    plan->variables[plan->variable_count] = (Variable){bind->attrs.text, caller, plan->slot_count++};
    return plan->variable_count++;
}

/* No pure op can fail, so it is safe to run even one that a branch would skip. */
static bool belongs_in_setup(const Planner *planner, const Instr *instr) {
    const TlyOp *op = instr->op;
    if (planner->observed || !tly_op_has(op, TLY_PURE) || op->code == TLY_OP_PROGRAM_ID) return false;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i] && !planner->is_fixed[root_of(planner, op->operands[i])->id]) return false;
    bool holds_no_lanes = !op->operand_count || !instr->shape.axes;
    return holds_no_lanes ||
           (instr->shape.log2_lanes <= MAX_LOG2_SETUP_LANES && planner->setup_lanes < MAX_SETUP_LANES);
}

/* In `sum(x * x)`, where x is needed afterwards, the sum can square the lanes as it reads them. */
static bool absorb_square(const Planner *planner, Instr *sum, const Instr *product, uint32_t number) {
    enum { LEAST_BITS = 7 };
    bool absorbs = sum->run == tly_run_reduce && sum->region.reduce && sum->lanewise.op.code == TLY_OP_ADDF &&
                   sum->elem == TLY_F32 && sum->region.bit_count >= LEAST_BITS &&
                   product->op == sum->op->operands[0]->op && product->op && product->op->code == TLY_OP_MULF &&
                   product->in[0] == product->in[1] && !product->dead_count &&
                   life_of(planner->liveness.lives, sum->op->operands[0])->last_op == number;
    if (!absorbs) return false;
    sum->in[0] = product->in[0];
    return sum->region.squares = true;
}

/* Returns the instruction's index in the body, or NO_SLOT if it put none there. */
static uint32_t plan_plain_op(Planner *planner, const TlyOp *op, uint32_t number) {
    Slots in = operand_slots(planner, op, 0), out = result_slots(planner, op);
    Instr instr = {.in = in.slots, .out = out.slots, .in_count = in.count, .out_count = out.count, .op = op};
    instr.uses = op->result_count && !planner->observed ? planner->uses[op->results[0]->id] : USED_OTHERWISE;
    if (!tly_select_instr(planner->plan, &instr, planner->on_vectors, planner->error)) return NO_SLOT;
    if (op->code == TLY_OP_BIND && planner->observed && !tly_marks_hint(op)) {
        instr.run = tly_run_bind;
        instr.variable = variable_of(planner, op);
    }
    if (!instr.run) return NO_SLOT;
    if (planner->has_pieces) tly_expect_pieces(&instr, planner->has_pieces);
    if (planner->fuser.traits) tly_note_traits(&planner->fuser, &instr);
    if (belongs_in_setup(planner, &instr)) {
        for (uint32_t i = 0; i < op->result_count; i++) planner->is_fixed[op->results[i]->id] = true;
        planner->setup_lanes += op->operand_count ? shape_lanes(&instr.shape) : 0;
        *emit_to(planner, &planner->setup, NULL, op, in, out) = instr;
        return NO_SLOT;
    }
    for (uint32_t i = 0; i < TLY_MIN(op->operand_count, 3); i++) {
        const Life *life = op->operands[i] ? life_of(planner->liveness.lives, op->operands[i]) : NULL;
        if (life && life->last_op == number && dies(planner, life, DYING_ON_ENTRY, NULL)) instr.last_uses |= 1U << i;
    }
    for (uint32_t i = 0; op->code == TLY_OP_DOT && !planner->observed && i < 2; i++) {
        unsigned uses = planner->uses[op->operands[i]->id] & ~USED_LATE;
        if (!(instr.last_uses >> i & 1) && (uses == USED_AS_FACTOR || uses == USED_AS_TF32))
            instr.kept_factors |= 1U << i;
    }
    instr.result_is_unused =
        op->result_count && !planner->observed && !planner->liveness.lives[op->results[0]->id].is_used;
    planner->plan->has_atomics |= tly_op_has(op, TLY_READS) && instr.writes;
    planner->cost += tly_instr_cost(&instr);
    if (planner->fuser.traits && planner->fused < planner->body.count)
        planner->body.count -= absorb_square(planner, &instr, &planner->body.instrs[planner->body.count - 1], number);
    if (instr.run == tly_run_reduce && instr.region.reduce && instr.elem == TLY_F32 && !instr.shape.axes)
        instr.region.reduce_row = planner->plan->isa->reduce_row(instr.lanewise.op.code, instr.region.squares,
                                                                 shape_lanes(&instr.source_shape));
    uint32_t index = (op->region_count ? emit : emit_straight)(planner, NULL, op, in, out);
    *at(planner, index) = instr;
    if (op->region_count) plan_region(planner, index, op->regions[0]);
    return index;
}

static void plan_op(Planner *planner, const TlyOp *op) {
    uint32_t number = planner->next_op++, index = NO_SLOT, announcement = planner->body.count;
    emit_event(planner, op, TLY_BEFORE_OP, NO_SLOT);
    switch (op->code) {
    case TLY_OP_IF: (planner->on_vectors ? plan_if_as_selects : plan_if)(planner, op); break;
    case TLY_OP_FOR: plan_for(planner, op, number); break;
    case TLY_OP_WHILE: plan_while(planner, op, number); break;
    default: index = plan_plain_op(planner, op, number);
    }
    if (planner->observed) at(planner, announcement)->notice.subject = index;
    emit_event(planner, op, TLY_AFTER_OP, index);
    Slots dead =
        dying(planner, number, op->code == TLY_OP_FOR || op->code == TLY_OP_WHILE ? DYING_ON_EXIT : ALL_DYING, NULL);
    if (index == NO_SLOT || planner->observed)
        emit_release(planner, dead);
    else
        set_dead(at(planner, index), dead);
    /* Loops poll by themselves, but a long unrolled stretch must be stoppable too. */
    if (planner->cost - planner->cost_at_poll < (uint64_t)POLL_BUDGET * GUESSED_ITERATIONS) return;
    emit(planner, tly_run_poll, op, (Slots){0}, (Slots){0});
    planner->cost_at_poll = planner->cost;
}

static bool plan_function(Planner *planner) {
    Plan *plan = planner->plan;
    const TlyFunc *func = plan->func;
    if (func->body->arg_count > MAX_PARAMETERS)
        return tly_fail(planner->error, TLY_ERROR_LIMIT, func->loc, "a kernel can have at most %d parameters",
                        MAX_PARAMETERS);
    plan->timings = TLY_NEW(&plan->arena, Timings, 1);
    plan->slots = TLY_NEW(&plan->arena, uint32_t, func->value_count);
    plan->variables = TLY_NEW(&plan->arena, Variable, planner->observed ? func->op_count : 0);
    planner->is_fixed = TLY_NEW(&planner->scratch, bool, func->value_count);
    planner->uses = tly_find_uses(func, &planner->scratch);
    planner->fuser = (Fuser){plan, planner->error, planner->is_fixed};
    if (!planner->observed && (!(planner->fuser.traits = TLY_NEW(&planner->scratch, Traits, func->value_count)) ||
                               !(planner->has_pieces = tly_find_pieces(func, &planner->scratch))))
        return tly_fail_memory(planner->error);
    if (!plan->timings || !plan->slots || !plan->variables || !planner->is_fixed || !planner->uses ||
        !tly_find_liveness(func, &planner->scratch, &planner->liveness))
        return tly_fail_memory(planner->error);
    memset(plan->slots, 0xff, func->value_count * sizeof *plan->slots);
    for (uint32_t i = 0; i < func->body->arg_count; i++) {
        slot_of(planner, func->body->args[i]);
        planner->is_fixed[func->body->args[i]->id] = true;
    }
    plan->empty_slot = plan->slot_count++;
    emit_release(planner, dying(planner, plan_ops(planner, func->body), ALL_DYING, NULL));
    emit(planner, tly_run_stop, NULL, (Slots){0}, (Slots){0});
    plan->setup = planner->body.count;
    for (uint32_t i = 0; i < planner->setup.count; i++)
        *emit_to(planner, &planner->body, NULL, NULL, (Slots){0}, (Slots){0}) = planner->setup.instrs[i];
    emit(planner, tly_run_stop, NULL, (Slots){0}, (Slots){0});
    for (uint32_t i = 0; i < planner->body.count && !planner->error->kind; i++)
        tly_place_instr(plan, &planner->body.instrs[i], i);
    plan->cost = TLY_MIN(planner->cost + BLOCK, MAX_COST);
    return !planner->error->kind;
}

Plan *tly_plan_create(const TlyFunc *func, const Isa *isa, Watch watch, TlyError *error) {
    Planner planner = {.plan = calloc(1, sizeof(Plan)),
                       .error = error,
                       .observed = watch != UNOBSERVED,
                       .skips_regions = watch == OBSERVED_OUTSIDE_REGIONS};
    if (!planner.plan) {
        tly_fail_memory(error);
        return NULL;
    }
    *planner.plan = (Plan){.func = func, .isa = isa};
    bool planned = plan_function(&planner);
    planner.plan->instrs = planner.body.instrs;
    free(planner.setup.instrs);
    tly_arena_free(&planner.scratch);
    if (planned) return planner.plan;
    tly_plan_destroy(planner.plan);
    return NULL;
}

void tly_plan_destroy(Plan *plan) {
    if (!plan) return;
    free(plan->instrs);
    tly_module_destroy(plan->merged);
    tly_arena_free(&plan->arena);
    free(plan);
}
