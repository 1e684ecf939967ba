/* A program is stuck when a `while` comes back, on its own, to a state that it has been in: the same values of
 * whatever steers it, and the same memory. It is a deadlock when every program that can run is stuck at once.
 * So a loop that counts its spins is caught, and one that gives up after so many is not. */
#include <stdio.h>

#include "interp/checkers/checkers.h"
#include "interp/handlers.h"

enum { MAX_GROUPS = (TLY_MAX_NOTES - 2) / 2 };

static void note_poll(Moment *moment, int origin) {
    const TlyOp *op = moment->op;
    Running *running = moment->running;
    const Survey *survey = &moment->sanitizer->survey;
    if (!running->loop_count || !op->result_count || !survey->steers[op->results[0]->id]) return;
    bool is_plain = !is_atomic(op) && !tly_is_poll(survey, op);
    if (is_plain && running->poll.op && (is_atomic(running->poll.op) || tly_is_poll(survey, running->poll.op))) return;
    const TlyFootprint *footprint = tly_footprint(moment);
    size_t lane = 0;
    while (lane < footprint->lanes && !is_live(footprint, lane)) lane++;
    if (lane == footprint->lanes) return;
    running->poll.op = op;
    running->poll.address = footprint->addresses[lane];
    running->poll.size = footprint->size;
    running->poll.origin = origin;
}

/* Before a write its memory leaves the hash, and afterwards it enters again. */
void tly_watch_access(Moment *moment, TlyEvent event) {
    TlySanitizer *sanitizer = moment->sanitizer;
    int origin = origin_of(moment);
    if (!has_role(&sanitizer->survey, origin, POLLED)) return;
    if (event == TLY_BEFORE_OP) note_poll(moment, origin);
    if (!tly_op_has(moment->op, TLY_WRITES)) return;
    const TlyFootprint *footprint = tly_footprint(moment);
    uint64_t hash = 0;
    for (size_t lane = 0; lane < footprint->lanes; lane++)
        if (is_live(footprint, lane))
            hash += mix_words(footprint->addresses[lane],
                              read_lane(memory_at(footprint->addresses[lane]), 0, footprint->size));
    Progress *progress = &sanitizer->progress;
    if (event == TLY_BEFORE_OP) {
        progress->before_write = hash;
    } else if (hash != progress->before_write) {
        progress->memory += hash - progress->before_write;
        progress->changes++;
    }
}

static void restart_searches(Running *running) {
    for (uint32_t i = 0; i < running->loop_count; i++) running->loops[i] = (Cycle){0};
}

static void begin_round(Progress *progress) {
    progress->round++;
    progress->round_memory = progress->memory;
    progress->stuck_count = 0;
}

/* Assembly may read a timer, or read and write memory, all unseen. */
void tly_watch_assembly(Moment *moment) {
    const TlyOp *op = moment->op;
    if (op->attrs.pure) return;
    if (strchr(op->attrs.text, '[')) {
        moment->sanitizer->progress.changes++;
        begin_round(&moment->sanitizer->progress);
    }
    for (uint32_t i = 0; i < op->result_count; i++)
        if (moment->sanitizer->survey.steers[op->results[i]->id]) restart_searches(moment->running);
}

static uint64_t state_of(Moment *moment, const TlyOp *loop) {
    uint64_t state = moment->sanitizer->progress.memory;
    for (uint32_t i = 0; i < moment->op->operand_count; i++) {
        const TlyValue *value = moment->op->operands[i];
        if (!moment->sanitizer->survey.steers[loop->regions[0]->args[i]->id]) continue;
        const void *lanes = tly_program_lanes(moment->program, value);
        bool is_descriptor = value->type.is_descriptor;
        size_t size = is_descriptor ? sizeof(uint64_t) : tly_elem_size(value->type.elem);
        for (size_t lane = 0, count = is_descriptor ? 1 : tly_lanes(value->type); lanes && lane < count; lane++)
            state = mix_words(state, read_lane(lanes, lane, size));
    }
    return state;
}

static void end_iteration(Moment *moment, const TlyOp *loop) {
    Cycle *cycle = &moment->running->loops[moment->running->loop_count - 1];
    uint64_t state = state_of(moment, loop);
    if (cycle->limit && state == cycle->state) {
        moment->running->stuck_in = loop;
        tly_program_yield(moment->program);
    } else if (cycle->steps++ == cycle->limit) {
        *cycle = (Cycle){state, 1, TLY_MAX(2 * cycle->limit, 1)};
    }
}

void tly_watch_loop(Moment *moment, TlyEvent event) {
    const TlyOp *op = moment->op, *owner = op->parent->parent;
    Running *running = moment->running;
    if (op->code == TLY_OP_YIELD) {
        if (owner && owner->code == TLY_OP_WHILE) end_iteration(moment, owner);
    } else if (event == TLY_BEFORE_OP) {
        running->loops[running->loop_count++] = (Cycle){0};
        running->poll.op = NULL;
    } else {
        running->loop_count--;
    }
}

typedef struct {
    const Running *first; /* the lowest */
    uint32_t count;
} Group;

static bool wait_alike(const Running *a, const Running *b) {
    return a->stuck_in == b->stuck_in && a->poll.op == b->poll.op &&
           (!a->poll.op || a->poll.address == b->poll.address);
}

/* Gathers the programs that wait for the same thing, the oldest first. Gives how many are in no group. */
static uint32_t group_programs(const TlySanitizer *sanitizer, Group *groups, uint32_t *count) {
    const Running *oldest = sanitizer->running;
    while (oldest->next) oldest = oldest->next;
    uint32_t left_out = 0;
    for (const Running *running = oldest; running; running = running->previous) {
        uint32_t i = 0;
        while (i < *count && !wait_alike(groups[i].first, running)) i++;
        if (i == MAX_GROUPS) {
            left_out++;
            continue;
        }
        if (i == *count) groups[(*count)++] = (Group){running};
        groups[i].count++;
    }
    return left_out;
}

static const Stamp *last_change(const TlySanitizer *sanitizer, uint64_t address) {
    Page *page = tly_map_find(&sanitizer->history.pages, page_key(address), 0);
    if (!page) return NULL;
    const Stamp *updated = stamp_in(cell_in(page, address), UPDATED);
    return updated ? updated : stamp_in(cell_in(page, address), STORED);
}

static void note_group(Moment *moment, TlyFinding *finding, Group group) {
    const TlySanitizer *sanitizer = moment->sanitizer;
    const Running *running = group.first;
    const TlyOp *poll = running->poll.op;
    char who[64] = "this program waits";
    if (group.count > 1) snprintf(who, sizeof who, "this program and %u more wait", group.count - 1);
    if (!poll) {
        TlyNote *note = tly_note(finding, running->stuck_in, "%s in a loop whose condition nothing can change", who);
        tly_note_program(moment, note, running->index, NULL, NO_LANE);
        return;
    }
    const Stamp *change = last_change(sanitizer, running->poll.address);
    uint64_t value = read_lane(memory_at(running->poll.address), 0, running->poll.size);
    TlyNote *note = tly_note(finding, poll, "%s for an element to change from %s%s", who,
                             tly_number_text(poll->results[0]->type.elem, value).text,
                             change ? "" : ", which it has been since before the launch");
    tly_note_program(moment, note, running->index, NULL, NO_LANE);
    tly_note_address(moment, note, running->poll.origin, running->poll.address, running->poll.size);
    if (!change) return;
    const Running *writer = sanitizer->running;
    while (writer && writer->index != change->program) writer = writer->next;
    const TlyOp *op = sanitizer->sites[change->site]->op;
    note = tly_note(finding, op, "it was last written here, by a program that %s", writer ? "is stuck" : "has ended");
    tly_note_program(moment, note, change->program, op, change->lane);
}

static void report(Moment *moment) {
    TlySanitizer *sanitizer = moment->sanitizer;
    Group groups[MAX_GROUPS] = {{moment->running}};
    uint32_t count = 0, left_out = group_programs(sanitizer, groups, &count);
    const Running *first = groups[0].first;
    TlyFinding *finding = tly_finding_begin(moment, TLY_FOUND_DEADLOCK, first->stuck_in, NULL);
    if (finding) {
        char unstarted[96] = "";
        if (sanitizer->begun_count < sanitizer->program_count)
            snprintf(unstarted, sizeof unstarted, ", and %u more cannot start until one of them ends",
                     sanitizer->program_count - sanitizer->begun_count);
        TlyNote *note = tly_note(finding, first->stuck_in, "this loop can never end: %u of %u programs are stuck%s",
                                 sanitizer->running_count, sanitizer->program_count, unstarted);
        tly_note_program(moment, note, first->index, NULL, NO_LANE);
        if (first->poll.op) tly_note_address(moment, note, first->poll.origin, first->poll.address, first->poll.size);
        for (uint32_t i = 0; i < count; i++) note_group(moment, finding, groups[i]);
        if (left_out) tly_note(finding, NULL, "%u more programs wait for other things", left_out);
        tly_finding_publish(moment, finding);
    }
    sanitizer->has_stopped |= tly_finding_is_wanted(moment, TLY_FOUND_DEADLOCK, first->stuck_in, NULL);
}

void tly_watch_program(Moment *moment, TlyEvent event) {
    TlySanitizer *sanitizer = moment->sanitizer;
    Progress *progress = &sanitizer->progress;
    Running *running = moment->running;
    if (event == TLY_PROGRAM_RESUMES) {
        progress->stuck_count -= running->stuck_round == progress->round;
        running->stuck_round = 0;
        running->stuck_in = NULL;
        if (running->changes_seen != progress->changes) restart_searches(running);
    }
    if (event != TLY_PROGRAM_YIELDS) return;
    running->changes_seen = progress->changes;
    if (!running->stuck_in) return;
    if (progress->round_memory != progress->memory) begin_round(progress);
    running->stuck_round = progress->round;
    bool can_start_more =
        sanitizer->begun_count < sanitizer->program_count && sanitizer->running_count < TLY_MAX_WAITING;
    if (++progress->stuck_count == sanitizer->running_count && !can_start_more) report(moment);
}
