/* The observer. A program that outgrows its share of the bytes keeps only the steps at lines that it has not yet
 * shown, so a long loop loses its later iterations, and what follows the loop is still there. */
#include <stdlib.h>
#include <string.h>

#include "interp/trace/chart.h"
#include "interp/trace/pace.h"
#include "interp/trace/tiles.h"

/* Work is counted, not timed, so that a launch is sampled alike every time. */
enum { OP_WORK = 100, LANE_WORK = 5, LOOKUP_WORK = 25, LANES_PER_WORK = 8, FLOPS_PER_WORK = 32, LEAST_SHARES = 4 };

/* A program that is followed. */
typedef struct {
    TlyTraceProgram *result;
    Bytes events;
    TlyTraceTally *tallies;
    bool *has_shown; /* by account */
    uint8_t **marks; /* by array */
    uint64_t bytes;
    int32_t statement;
    uint32_t left_out; /* steps, since the last that was kept */
    bool is_keeping;   /* the step at hand */
} Follower;

struct TlyRecorder {
    TlyObserver observer;
    TlyArena arena;
    const TlyTraceOptions *options;
    const TlySite *sites;
    Map site_of;
    uint32_t account_count;
    uint64_t programs, share;
    Chart *charts;
    TlyTraceTally *tallies;
    TileSpace *space;
    Heap heap;

    Pace running, following;
    uint32_t wanted_done;
    bool follows_next;
    double weight; /* how many programs the latest stands for */
    Follower *followers;
    TlyTraceProgram *followed;
    TlyRecording result;
};

/* An op of a program. */
typedef struct {
    TlyRecorder *recorder;
    TlyProgram *program;
    Follower *follower; /* or NULL */
    uint32_t number;
    const TlySite *site;
    const TlyTraceRole *role;
} Visit;

static uint64_t choose(void *context, uint64_t next, bool may_wait) {
    TlyRecorder *recorder = context;
    const TlyTraceOptions *options = recorder->options;
    if (next >= recorder->programs) return recorder->programs;
    if (next) tly_pace_advance(&recorder->running, next - 1, recorder->programs);
    if (next > recorder->following.next) tly_pace_advance(&recorder->following, next - 1, recorder->programs);
    uint64_t wanted =
        recorder->wanted_done < options->wanted_count ? options->wanted[recorder->wanted_done] : UINT64_MAX;
    uint64_t index = may_wait ? next : TLY_MIN(recorder->running.next, wanted);
    recorder->wanted_done += index == wanted;
    recorder->follows_next = index == wanted || index >= recorder->following.next;
    recorder->weight = (double)(index + 1 - next);
    recorder->result.started++;
    recorder->result.covered = index + 1;
    return index;
}

static bool follow(TlyRecorder *recorder, TlyProgram *program) {
    uint32_t number = recorder->result.program_count;
    TlyArena *arena = &recorder->arena;
    Follower *follower = &recorder->followers[number];
    *follower =
        (Follower){&recorder->followed[number], .tallies = TLY_NEW(arena, TlyTraceTally, recorder->account_count),
                   .has_shown = TLY_NEW(arena, bool, recorder->account_count),
                   .marks = TLY_NEW(arena, uint8_t *, recorder->options->array_count), .statement = -1};
    if (!follower->tallies || !follower->has_shown || !follower->marks) return false;
    memcpy(follower->result->id, tly_program_id(program), sizeof follower->result->id);
    *tly_program_data(program) = follower;
    recorder->result.program_count++;
    return true;
}

static void close_follower(TlyRecorder *recorder, Follower *follower) {
    Heap *heap = &recorder->heap;
    Bytes cells = {0};
    size_t before = heap->bytes.size;
    for (uint32_t i = 0; i < recorder->options->array_count; i++) {
        Piece runs = follower->marks[i] ? tly_chart_store_runs(&recorder->charts[i], follower->marks[i], heap) : 0;
        tly_bytes_append(&cells, &runs, sizeof runs);
    }
    follower->result->cells = tly_heap_add(heap, cells.data, cells.size);
    follower->result->tallies = tly_heap_add(heap, follower->tallies, recorder->account_count * sizeof(TlyTraceTally));
    recorder->following.spent += heap->bytes.size - before;
    if (follower->left_out)
        tly_bytes_append(&follower->events, &(TlyTraceEvent){TLY_TRACE_STEP, UINT32_MAX, follower->left_out, -1},
                         sizeof(TlyTraceEvent));
    follower->result->events = tly_heap_add(heap, follower->events.data, follower->events.size);
    heap->bytes.has_failed |= cells.has_failed || follower->events.has_failed;
    free(cells.data);
    free(follower->events.data);
    follower->events = (Bytes){0};
}

static void charge(const Visit *visit, size_t bytes) {
    visit->follower->bytes += bytes;
    visit->recorder->following.spent += bytes;
}

/* Whether the program has taken less than so many shares, and the launch not too much. */
static bool has_room(const Visit *visit, uint64_t shares) {
    const TlyRecorder *recorder = visit->recorder;
    return visit->follower->bytes < shares * recorder->share &&
           recorder->following.spent < (shares + 2) * recorder->options->bytes / 2;
}

static void emit(const Visit *visit, TlyTraceKind kind, Piece piece, int32_t array) {
    TlyTraceEvent event = {kind, visit->number, piece, array};
    tly_bytes_append(&visit->follower->events, &event, sizeof event);
    charge(visit, sizeof event);
}

static void keep_step(const Visit *visit) {
    Follower *follower = visit->follower;
    emit(visit, TLY_TRACE_STEP, follower->left_out, -1);
    follower->left_out = 0;
    follower->is_keeping = follower->has_shown[visit->role->account] = true;
}

static void enter_statement(const Visit *visit) {
    Follower *follower = visit->follower;
    if (visit->role->statement < 0 || visit->role->statement == follower->statement) return;
    follower->statement = visit->role->statement;
    if (has_room(visit, 1) || (!follower->has_shown[visit->role->account] && has_room(visit, 3))) {
        keep_step(visit);
    } else {
        follower->is_keeping = false;
        follower->left_out += follower->left_out < UINT32_MAX;
    }
}

/* The step at which a program fails is never left out. */
static void insist(const Visit *visit) {
    if (!visit->follower || visit->follower->is_keeping) return;
    visit->follower->left_out -= visit->follower->left_out > 0;
    keep_step(visit);
}

static bool shows(const Visit *visit) {
    return visit->follower && visit->follower->is_keeping && visit->role->is_shown && has_room(visit, 3);
}

static void show_tile(const Visit *visit, TlyTraceKind kind, const void *lanes, TlyElem elem, int32_t array,
                      size_t unit) {
    TlyRecorder *recorder = visit->recorder;
    uint64_t base = array < 0 ? 0 : recorder->options->arrays[array].place.bits;
    size_t before = recorder->heap.bytes.size;
    Piece piece = lanes && has_room(visit, 2) ? tly_store_tile(&recorder->heap, recorder->space, lanes, elem,
                                                               visit->site->kept, base, array < 0 ? 1 : unit)
                                              : 0;
    charge(visit, recorder->heap.bytes.size - before);
    emit(visit, kind, piece, array);
}

static int32_t array_of_argument(const TlyRecorder *recorder, int argument) {
    for (uint32_t i = 0; argument >= 0 && i < recorder->options->array_count; i++)
        if (recorder->options->arrays[i].argument == argument) return (int32_t)i;
    return -1;
}

static int32_t array_at(const TlyRecorder *recorder, uint64_t address) {
    for (uint32_t i = 0; i < recorder->options->array_count; i++)
        if (holds(recorder->charts[i].elements.hull, address, 1)) return (int32_t)i;
    return -1;
}

static void show_value(const Visit *visit) {
    const TlySite *site = visit->site;
    const void *lanes = tly_program_lanes(visit->program, site->value);
    int32_t array = -1;
    size_t unit = 1;
    if (lanes && site->type.elem == TLY_PTR) {
        array = array_of_argument(visit->recorder, tly_program_origin(visit->program, site->value));
        if (array < 0) array = array_at(visit->recorder, *(const uint64_t *)lanes);
        unit = tly_elem_size(tly_pointee(site->type).elem);
    }
    show_tile(visit, TLY_TRACE_VALUE, lanes, site->type.elem, array, unit);
}

static void tally(const Visit *visit, TlyTraceTally amount) {
    TlyTraceTally *tallies[] = {visit->recorder->tallies, visit->follower ? visit->follower->tallies : NULL};
    double weights[] = {visit->recorder->weight, 1};
    for (size_t i = 0; i < TLY_COUNT(tallies) && tallies[i]; i++) {
        TlyTraceTally *total = &tallies[i][visit->role->account];
        total->read += weights[i] * amount.read;
        total->written += weights[i] * amount.written;
        total->flops += weights[i] * amount.flops;
    }
}

typedef struct {
    TlyFootprint footprint;
    uint8_t *marks; /* by lane */
    uint32_t live, strays;
    int32_t array;
    bool has_one_array;
} Lanes;

static bool mark_lanes(const Visit *visit, Lanes *lanes) {
    const TlyOp *op = visit->site->op;
    TlyProgram *program = visit->program;
    TlyFootprint *footprint = &lanes->footprint;
    if (!tly_program_footprint(program, footprint) || !(lanes->marks = tly_program_scratch(program, footprint->lanes)))
        return false;
    int origin = tly_program_origin(program, op->operands[0]);
    lanes->array = array_of_argument(visit->recorder, origin);
    lanes->has_one_array = lanes->array >= 0;
    uint64_t low, high;
    bool is_within = !footprint->addresses || tly_program_is_within(program, &low, &high);
    for (size_t lane = 0; lane < footprint->lanes; lane++) {
        lanes->marks[lane] = TLY_MARK_MASKED;
        if (!footprint->addresses || (footprint->live && !footprint->live[lane])) continue;
        uint64_t address = footprint->addresses[lane];
        bool strays = !is_within && !tly_program_storage(program, origin, address, footprint->size);
        if (!lanes->live++ && !lanes->has_one_array) lanes->array = array_at(visit->recorder, address);
        lanes->strays += strays;
        lanes->marks[lane] = strays ? TLY_MARK_STRAY : visit->site->marks;
    }
    if (!footprint->addresses && !op->operands[0]->type.is_descriptor)
        footprint->addresses = tly_program_lanes(program, op->operands[0]);
    return true;
}

static bool chart_lanes(const Visit *visit, const Lanes *lanes, uint32_t array, bool is_shown) {
    TlyRecorder *recorder = visit->recorder;
    Chart *chart = &recorder->charts[array];
    uint64_t lookups = chart->lookups;
    tly_chart_touch(chart, &lanes->footprint, lanes->marks, lanes->has_one_array);
    recorder->running.spent += lanes->footprint.lanes * LANE_WORK + (chart->lookups - lookups) * LOOKUP_WORK;
    if (!chart->touched_count) return true;
    if (is_shown) {
        size_t before = recorder->heap.bytes.size;
        emit(visit, TLY_TRACE_CELLS, tly_chart_store_access(chart, &recorder->heap), (int32_t)array);
        charge(visit, recorder->heap.bytes.size - before);
    }
    uint8_t **marks = visit->follower ? &visit->follower->marks[array] : NULL;
    if (marks && !*marks && !(*marks = TLY_NEW(&recorder->arena, uint8_t, chart->cell_count))) return false;
    tly_chart_settle(chart, tly_program_index(visit->program), marks ? *marks : NULL);
    return true;
}

static bool record_access(const Visit *visit) {
    const TlyOp *op = visit->site->op;
    Lanes lanes = {0};
    if (!mark_lanes(visit, &lanes)) return false;
    const TlyFootprint *footprint = &lanes.footprint;
    double bytes = (double)lanes.live * (double)footprint->size;
    bool reads = tly_op_has(op, TLY_READS), writes = tly_op_has(op, TLY_WRITES);
    bool computes = reads && writes && op->code != TLY_OP_ATOMIC_CAS && op->attrs.atomic.kind != TLY_RMW_XCHG &&
                    tly_elem_is_float(visit->site->type.elem);
    tally(visit, (TlyTraceTally){reads * bytes, writes * bytes, computes * (double)lanes.live});

    if (lanes.strays && visit->follower && has_room(visit, 3)) insist(visit);
    bool is_shown = shows(visit);
    if (is_shown) {
        emit(visit, TLY_TRACE_COUNTS, lanes.live, (int32_t)lanes.strays);
        show_tile(visit, TLY_TRACE_OFFSETS, footprint->addresses, TLY_PTR, lanes.array, footprint->size);
        show_tile(visit, TLY_TRACE_LANES, lanes.marks, TLY_I8, -1, 1);
        if (writes) show_value(visit);
    }
    for (uint32_t i = 0; footprint->addresses && i < visit->recorder->options->array_count; i++)
        if ((!lanes.has_one_array || (int32_t)i == lanes.array) && !chart_lanes(visit, &lanes, i, is_shown))
            return false;
    return true;
}

static bool before_op(const Visit *visit) {
    const TlySite *site = visit->site;
    uint64_t lanes = site->op->code == TLY_OP_BIND ? 0 : tly_lanes(site->type);
    visit->recorder->running.spent += OP_WORK + lanes / LANES_PER_WORK + site->flops / FLOPS_PER_WORK;
    if (visit->follower) enter_statement(visit);
    if (site->flops) tally(visit, (TlyTraceTally){.flops = (double)site->flops});
    return !site->marks || record_access(visit);
}

static bool notify(void *context, TlyProgram *program, TlyEvent event, const TlyOp *op) {
    TlyRecorder *recorder = context;
    Follower *follower = *tly_program_data(program);
    bool *has_failed = &recorder->heap.bytes.has_failed;
    if (event == TLY_AFTER_OP && !follower) return true;
    if (event == TLY_PROGRAM_BEGINS && recorder->follows_next) *has_failed |= !follow(recorder, program);
    if (event == TLY_PROGRAM_ENDS && follower) {
        follower->result->has_ended = true;
        close_follower(recorder, follower);
    }
    if (event == TLY_PROGRAM_FAULTS) {
        recorder->result.has_fault = true;
        memcpy(recorder->result.faulty, tly_program_id(program), sizeof recorder->result.faulty);
    }
    const TlySite *site = op ? tly_map_find(&recorder->site_of, (uintptr_t)op, 0) : NULL;
    if (site) {
        uint32_t number = (uint32_t)(site - recorder->sites);
        Visit visit = {recorder, program, follower, number, site, &recorder->options->roles[number]};
        if (event == TLY_BEFORE_OP) *has_failed |= !before_op(&visit);
        if (event == TLY_AFTER_OP && site->value && !tly_op_has(op, TLY_WRITES) && shows(&visit)) show_value(&visit);
        if (event == TLY_PROGRAM_FAULTS) insist(&visit);
    }
    recorder->result.is_cut = recorder->running.spent / 2 > recorder->options->work;
    return !*has_failed && !recorder->result.is_cut;
}

static bool prepare(TlyRecorder *recorder, uint32_t site_count) {
    const TlyTraceOptions *options = recorder->options;
    TlyArena *arena = &recorder->arena;
    for (uint32_t i = 0; i < site_count; i++) {
        void **place = tly_map_place(&recorder->site_of, (uintptr_t)recorder->sites[i].op, 0);
        if (!place) return false;
        *place = (void *)&recorder->sites[i];
        recorder->account_count = TLY_MAX(recorder->account_count, options->roles[i].account + 1);
    }
    size_t most_followed = (size_t)options->followed + options->wanted_count + 3; /* and the first two and the last */
    bool ok = (recorder->charts = TLY_NEW(arena, Chart, options->array_count)) &&
              (recorder->tallies = TLY_NEW(arena, TlyTraceTally, recorder->account_count)) &&
              (recorder->space = TLY_NEW(arena, TileSpace, 1)) &&
              (recorder->followers = TLY_NEW(arena, Follower, most_followed)) &&
              (recorder->followed = TLY_NEW(arena, TlyTraceProgram, most_followed));
    for (uint32_t i = 0; ok && i < options->array_count; i++)
        ok = tly_chart_init(&recorder->charts[i], &options->arrays[i], arena);
    return ok;
}

TlyRecorder *tly_recorder_create(const TlyFunc *func, TlyLaunch *launch, const TlyTraceOptions *options,
                                 TlyError *error) {
    TlyRecorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) {
        tly_fail_memory(error);
        return NULL;
    }
    uint64_t programs = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    *recorder = (TlyRecorder){
        {recorder, notify, .skips_regions = true, .choose = choose},
        .options = options,
        .programs = programs,
        .share = options->bytes / TLY_MAX(TLY_MIN(programs, LEAST_SHARES + options->wanted_count), 1),
        .running = {options->work, UINT64_MAX},
        .following = {options->bytes, options->followed},
    };
    uint32_t count;
    recorder->sites = tly_list_sites(func, &recorder->arena, &count, error);
    if (recorder->sites && count != options->role_count)
        tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the kernel has %u sites, but %u have roles", count,
                 options->role_count);
    if (recorder->sites && !error->kind && !prepare(recorder, count)) tly_fail_memory(error);
    if (error->kind) {
        tly_recorder_destroy(recorder);
        return NULL;
    }
    launch->observer = &recorder->observer;
    return recorder;
}

bool tly_recorder_finish(TlyRecorder *recorder, TlyRecording *recording) {
    Heap *heap = &recorder->heap;
    for (uint32_t i = 0; i < recorder->result.program_count; i++)
        if (!recorder->followed[i].has_ended) close_follower(recorder, &recorder->followers[i]);
    TlyTraceChart *charts = TLY_NEW(&recorder->arena, TlyTraceChart, recorder->options->array_count);
    for (uint32_t i = 0; charts && i < recorder->options->array_count; i++)
        charts[i] = tly_chart_store(&recorder->charts[i], heap);
    *recording = recorder->result;
    recording->tallies = tly_heap_add(heap, recorder->tallies, recorder->account_count * sizeof(TlyTraceTally));
    recording->charts = charts;
    recording->programs = recorder->followed;
    recording->heap = heap->bytes.data;
    recording->heap_size = heap->bytes.size;
    return charts && !heap->bytes.has_failed;
}

void tly_recorder_destroy(TlyRecorder *recorder) {
    if (!recorder) return;
    for (uint32_t i = 0; i < recorder->result.program_count; i++) free(recorder->followers[i].events.data);
    tly_heap_free(&recorder->heap);
    tly_map_free(&recorder->site_of);
    tly_arena_free(&recorder->arena);
    free(recorder);
}
