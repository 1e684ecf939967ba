/* Hands each event to the checkers that care about it. */
#include <stdlib.h>

#include "interp/checkers/checkers.h"
#include "interp/program.h"

void *tly_check_allocate(TlySanitizer *sanitizer, size_t count, size_t size) {
    void *memory = tly_arena_alloc(&sanitizer->arena, count, size);
    sanitizer->is_exhausted |= !memory;
    return memory;
}

void **tly_check_place(TlySanitizer *sanitizer, Map *map, uint64_t first, uint64_t second) {
    void **place = tly_map_place(map, first, second);
    sanitizer->is_exhausted |= !place;
    return place;
}

Site *tly_site_of(TlySanitizer *sanitizer, const TlyOp *op) {
    void **place = tly_check_place(sanitizer, &sanitizer->sites_by_op, (uintptr_t)op, 0);
    if (!place || *place) return place ? *place : NULL;
    Site *site = *place = tly_check_allocate(sanitizer, 1, sizeof *site);
    if (!site) return NULL;
    *site = (Site){op, sanitizer->site_count};
    return sanitizer->sites[sanitizer->site_count++] = site;
}

const TlyFootprint *tly_footprint(Moment *moment) {
    if (!moment->has_footprint && !tly_program_footprint(moment->program, &moment->footprint))
        moment->footprint.addresses = NULL;
    moment->has_footprint = true;
    return &moment->footprint;
}

const TlyValue *tly_mask_operand(const TlyOp *op) {
    if (op->code == TLY_OP_LOAD) return op->operands[1];
    return op->code == TLY_OP_STORE || op->code == TLY_OP_ATOMIC_RMW ? op->operands[2] : NULL;
}

const TlyValue *tly_value_operand(const TlyOp *op) {
    if (!tly_op_has(op, TLY_WRITES)) return NULL;
    return op->operands[op->code == TLY_OP_DESCRIPTOR_SCATTER ? 3 : op->code == TLY_OP_ATOMIC_CAS ? 2 : 1];
}

static Running *begin_program(TlySanitizer *sanitizer, TlyProgram *program) {
    Running *running = sanitizer->spare;
    if (running)
        sanitizer->spare = running->next;
    else if (!(running =
                   tly_check_allocate(sanitizer, 1, sizeof *running + sanitizer->survey.while_depth * sizeof(Cycle))))
        return NULL;
    *running = (Running){sanitizer->running, .index = (uint32_t)tly_program_index(program)};
    if (running->next) running->next->previous = running;
    sanitizer->begun_count++;
    sanitizer->running_count++;
    return sanitizer->running = running;
}

static void end_program(TlySanitizer *sanitizer, Running *running) {
    tly_clock_assign(&sanitizer->clocks, &running->clock, NULL);
    *(running->previous ? &running->previous->next : &sanitizer->running) = running->next;
    if (running->next) running->next->previous = running->previous;
    running->next = sanitizer->spare;
    sanitizer->spare = running;
    sanitizer->running_count--;
}

static void before_access(Moment *moment) {
    moment->running->time += moment->running->time < UINT32_MAX;
    tly_check_uses(moment);
    if (moment->op->operands[0]->type.is_descriptor) tly_check_descriptor(moment);
    if (!tly_check_bounds(moment)) return;
    tly_watch_access(moment, TLY_BEFORE_OP);
    if (is_atomic(moment->op)) return;
    tly_order_acquire(moment);
    tly_check_races(moment);
}

/* What an atomic does to memory is known only once it has run. */
static void after_access(Moment *moment) {
    tly_watch_access(moment, TLY_AFTER_OP);
    if (!is_atomic(moment->op)) return;
    tly_order_acquire(moment);
    tly_check_races(moment);
    tly_order_release(moment);
}

static void before_op(Moment *moment) {
    const TlyOp *op = moment->op;
    moment->sanitizer->tick++;
    switch (op->code) {
    case TLY_OP_BIND:
        if (tly_marks_hint(op)) tly_check_hint(moment);
        break;
    case TLY_OP_ASSUME: tly_check_assumption(moment); break;
    case TLY_OP_BARRIER: moment->running->barrier_time = moment->running->time; break;
    case TLY_OP_INLINE_ASM:
        tly_order_fence(moment);
        tly_watch_assembly(moment);
        break;
    case TLY_OP_REDUCE:
    case TLY_OP_SCAN: tly_check_associativity(moment); break;
    case TLY_OP_WHILE:
    case TLY_OP_YIELD: tly_watch_loop(moment, TLY_BEFORE_OP); break;
    case TLY_OP_IF:
    case TLY_OP_FOR:
    case TLY_OP_CONDITION:
    case TLY_OP_MAKE_DESCRIPTOR: tly_check_uses(moment); break;
    default:
        if (is_access(op)) before_access(moment);
    }
}

static void after_op(Moment *moment) {
    const TlyOp *op = moment->op;
    if (op->code == TLY_OP_WHILE) tly_watch_loop(moment, TLY_AFTER_OP);
    if (is_access(op)) after_access(moment);
    if (!op->result_count) return;
    tly_spread_taints(moment);
    tly_check_arithmetic(moment);
    if (moment->sanitizer->options.finds_non_finite) tly_check_finite(moment);
}

static bool notify(void *context, TlyProgram *program, TlyEvent event, const TlyOp *op) {
    TlySanitizer *sanitizer = context;
    void **data = tly_program_data(program);
    if (event == TLY_PROGRAM_FAULTS) return true;
    if (event == TLY_PROGRAM_BEGINS) *data = begin_program(sanitizer, program);
    Moment moment = {sanitizer, program, *data, op};
    if (event == TLY_BEFORE_OP)
        before_op(&moment);
    else if (event == TLY_AFTER_OP)
        after_op(&moment);
    else if (event != TLY_PROGRAM_BEGINS)
        tly_watch_program(&moment, event);
    if (event == TLY_PROGRAM_ENDS) end_program(sanitizer, moment.running);
    if (sanitizer->is_exhausted || sanitizer->history.is_exhausted || sanitizer->clocks.is_exhausted)
        return tly_program_fail(program, TLY_ERROR_MEMORY, op, "out of memory for the sanitizer");
    return !sanitizer->has_stopped;
}

static bool prepare(TlySanitizer *sanitizer) {
    const TlyLaunch *launch = sanitizer->launch;
    TlyArena *arena = &sanitizer->arena;
    sanitizer->elements = TLY_NEW(arena, Elements, launch->arg_count);
    sanitizer->sites = TLY_NEW(arena, Site *, sanitizer->func->op_count);
    bool ready =
        sanitizer->elements && sanitizer->sites && tly_survey(&sanitizer->survey, sanitizer->func, launch, arena);
    for (uint32_t i = 0; ready && i < launch->arg_count; i++)
        ready = tly_elements_init(&sanitizer->elements[i], &sanitizer->options.views[i], &launch->args[i], arena);
    return ready;
}

static bool check_limits(const TlyFunc *func, const TlyLaunch *launch, const TlyView *views, TlyError *error) {
    if (launch->arg_count != func->body->arg_count)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the launch does not have the kernel's arguments");
    if ((double)launch->grid[0] * launch->grid[1] * launch->grid[2] > UINT32_MAX)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the sanitizer checks grids of fewer than 2^32 programs");
    for (uint32_t i = 0; i < launch->arg_count; i++)
        if (views[i].rank > TLY_MAX_VIEW_RANK)
            return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "'%s' has %u axes, and the sanitizer checks at most %d",
                            views[i].name, views[i].rank, TLY_MAX_VIEW_RANK);
    return true;
}

TlySanitizer *tly_sanitizer_create(const TlyFunc *func, const TlyLaunch *launch, const TlySanitizerOptions *options,
                                   TlyError *error) {
    if (!check_limits(func, launch, options->views, error)) return NULL;
    uint32_t programs = launch->grid[0] * launch->grid[1] * launch->grid[2];
    TlySanitizer *sanitizer = malloc(sizeof *sanitizer);
    if (sanitizer)
        *sanitizer = (TlySanitizer){
            .observer = {sanitizer, notify, launch->observer, .skips_regions = true, .shadow_size = sizeof(Taint),
                         .shuffle_seed = options->shuffle_seed},
            .options = *options,
            .func = func,
            .launch = launch,
            .program_count = programs,
            .clocks = tly_clocks_for(programs),
            .progress.round = 1,
        };
    if (sanitizer && prepare(sanitizer)) return sanitizer;
    tly_sanitizer_destroy(sanitizer);
    tly_fail_memory(error);
    return NULL;
}

void tly_sanitizer_destroy(TlySanitizer *sanitizer) {
    if (!sanitizer) return;
    tly_map_free(&sanitizer->sites_by_op);
    tly_map_free(&sanitizer->causes_by_op);
    tly_map_free(&sanitizer->records_by_ops);
    tly_map_free(&sanitizer->released);
    tly_history_free(&sanitizer->history);
    tly_arena_free(&sanitizer->clocks.arena);
    tly_arena_free(&sanitizer->arena);
    free(sanitizer);
}

const TlyObserver *tly_sanitizer_observer(const TlySanitizer *sanitizer) { return &sanitizer->observer; }
bool tly_sanitizer_has_stopped(const TlySanitizer *sanitizer) { return sanitizer->has_stopped; }

size_t tly_sanitizer_shadow_bytes(const TlySanitizer *sanitizer) {
    size_t entries = sanitizer->history.pages.capacity + sanitizer->released.capacity;
    return sanitizer->history.bytes + sanitizer->clocks.bytes + entries * sizeof(MapEntry);
}
