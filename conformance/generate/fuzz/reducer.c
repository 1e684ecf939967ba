/* Shrinks a fuzzed kernel, one edit at a time, in rounds until a whole round has kept none.
 * Rendering drops whatever an edit has left unused. */
#include "conformance/generate/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

struct TlyReducer {
    TlyArena arena;
    Draft *kept, *proposed;
    unsigned edit, position;
    bool round_has_kept;
};

/* False if it does not apply to this line, which is live. None can be applied for ever. */
typedef bool Edit(Draft *d, Line *line, const bool *live);

static bool has_one_program(const Draft *d) { return d->grid[0] * d->grid[1] * d->grid[2] == 1; }

/* Earlier edits may have left the line only one execution. */
static bool has_needless_slot(const Draft *d, const Line *line) {
    return line->slot.text && has_one_program(d) && tly_enclosing_block(d, line) == NO_LINE;
}

static const char *plain_pointers(Draft *d, Line *line) {
    if (has_needless_slot(d, line)) line->slot = (Counter){NULL, 1};
    return tly_plain_pointers(d, line->dtype, line->shape, line->slot, ordinary_fill(line->dtype));
}

static void observe(Draft *d, Line *line) {
    line->observer = TEXT("tl.store(%s, %s)", plain_pointers(d, line), line->name);
}

static bool one_program(Draft *d, Line *line, const bool *live) {
    (void)live;
    if (line != d->lines || has_one_program(d)) return false;
    d->grid[0] = d->grid[1] = d->grid[2] = 1;
    line->text = TEXT("%s = 0", line->name);
    return true;
}

/* Whether there were any. */
static bool drop_other_effects(Draft *d, const Line *line, const bool *live) {
    bool dropped = false;
    for (unsigned i = 0; i < d->line_count; i++) {
        Line *other = &d->lines[i];
        if (other == line || !live[i]) continue;
        dropped |= other->is_effect || other->observer;
        other->is_effect = false;
        other->observer = NULL;
    }
    return dropped;
}

static bool only_effect(Draft *d, Line *line, const bool *live) {
    return line->is_effect && drop_other_effects(d, line, live);
}

/* Lines are tried in order, so this finds the first value that is wrong. */
static bool only_value(Draft *d, Line *line, const bool *live) {
    for (const Line *earlier = d->lines; earlier <= line; earlier++)
        if (earlier->observer) return false;
    if (!line->is_value) return false;
    drop_other_effects(d, line, live);
    observe(d, line);
    return true;
}

static bool drop_effect(Draft *d, Line *line, const bool *live) {
    (void)d, (void)live;
    bool applies = line->is_effect;
    line->is_effect = false;
    return applies;
}

static bool plain_store(Draft *d, Line *line, const bool *live) {
    (void)live;
    bool is_shorter = has_needless_slot(d, line);
    if (line->observer && is_shorter) {
        observe(d, line);
        return true;
    }
    if (!line->stored || (line->is_replaced && !is_shorter)) return false;
    line->text = TEXT("tl.store(%s, %s)", plain_pointers(d, line), line->stored);
    return line->is_replaced = true;
}

static bool plain_load(Draft *d, Line *line, const bool *live) {
    (void)live;
    if (!line->is_value || line->is_rigid || (line->is_replaced && !has_needless_slot(d, line))) return false;
    line->text = TEXT("%s = tl.load(%s)", line->name, plain_pointers(d, line));
    line->is_effect = false;
    return line->is_replaced = true;
}

static const char *renamed(Draft *d, const char *text, int from, const char *to) {
    const char *done = "", *rest = text;
    for (int used; text && (used = tly_next_name(&rest, "v")) >= 0;) {
        if (used != from) continue;
        done = TEXT("%s%.*s%s", done, (int)(rest - text) - snprintf(NULL, 0, "v%d", from), text, to);
        text = rest;
    }
    return text ? TEXT("%s%s", done, text) : NULL;
}

/* The users of a value take its operand instead, if that has the same type. */
static bool skip_op(Draft *d, Line *line, const bool *live, unsigned skipped_operands) {
    int index = index_of(d, line), used = -1;
    if (!line->is_value || line->is_rigid || line->is_effect || line->observer) return false;
    for (unsigned i = 0; i < d->line_count; i++)
        if (live[i] && d->lines[i].updated == index) return false;
    for (const char *rest = line->text; (used = tly_next_name(&rest, "v")) >= 0;) {
        const Line *operand = &d->lines[used];
        if (operand != line && operand->is_value && operand->dtype == line->dtype &&
            tly_same_shape(operand->shape, line->shape) && skipped_operands-- == 0)
            break;
    }
    for (Line *later = line + 1; used >= 0 && later < d->lines + d->line_count; later++) {
        later->text = renamed(d, later->text, index, d->lines[used].name);
        if (later->stored == line->name) later->stored = d->lines[used].name;
    }
    return used >= 0;
}

static bool first_operand(Draft *d, Line *line, const bool *live) { return skip_op(d, line, live, 0); }
static bool second_operand(Draft *d, Line *line, const bool *live) { return skip_op(d, line, live, 1); }

static bool drop_update(Draft *d, Line *line, const bool *live) {
    (void)d, (void)live;
    return line->is_removed = line->updated != NO_LINE && !line->is_rigid;
}

/* A block runs once, in place of its loop or its `if`. */
static bool unwrap(Draft *d, Line *line, const bool *live) {
    (void)live;
    if (!line->is_header || line->is_unwrapped) return false;
    if (line->other_branch != NO_LINE) d->lines[line->other_branch].is_removed = true;
    return line->is_unwrapped = true;
}

static bool is_last(const Draft *d, const Line *line, const bool *live) {
    for (unsigned i = (unsigned)index_of(d, line) + 1; i < d->line_count; i++)
        if (live[i]) return false;
    return true;
}

static bool fewer_stages(Draft *d, Line *line, const bool *live) { return is_last(d, line, live) && d->stages-- > 1; }

static bool one_warp(Draft *d, Line *line, const bool *live) {
    bool applies = is_last(d, line, live) && d->log2_warps;
    d->log2_warps = 0;
    return applies;
}

static bool no_options(Draft *d, Line *line, const bool *live) {
    bool applies = is_last(d, line, live) && *d->options;
    d->options = "";
    return applies;
}

static const struct {
    Edit *apply;
    bool goes_backward;
} edits[] = {
    {one_program},  {only_effect},      {only_value},          {drop_effect},          {plain_store},
    {unwrap},       {plain_load, true}, {first_operand, true}, {second_operand, true}, {drop_update, true},
    {fewer_stages}, {one_warp},         {no_options},
};

TlyReducer *tly_reducer_create(const char *target, uint64_t seed, uint64_t index, TlyError *error) {
    TlyReducer *reducer = calloc(1, sizeof *reducer);
    if (reducer && (reducer->kept = tly_draft_create(&reducer->arena, target, error)) &&
        (reducer->proposed = tly_draft_create(&reducer->arena, target, error))) {
        tly_fuzz_kernel(reducer->kept, seed, index);
        *reducer->proposed = *reducer->kept;
        return reducer;
    }
    tly_fail_memory(error);
    tly_reducer_destroy(reducer);
    return NULL;
}

void tly_reducer_destroy(TlyReducer *reducer) {
    if (reducer) tly_arena_free(&reducer->arena);
    free(reducer);
}

bool tly_reducer_propose(TlyReducer *reducer, TlyCase *item, TlyError *error) {
    bool live[MAX_LINES];
    tly_draft_find_live(reducer->kept, live);
    Draft *d = reducer->proposed;
    *item = (TlyCase){.name = "reduced"};
    for (unsigned count = reducer->kept->line_count;;) {
        if (reducer->edit == TLY_COUNT(edits)) {
            if (!reducer->round_has_kept) break;
            reducer->round_has_kept = false;
            reducer->edit = 0;
        }
        if (reducer->position == count) {
            reducer->position = 0;
            reducer->edit++;
            continue;
        }
        unsigned index = edits[reducer->edit].goes_backward ? count - 1 - reducer->position : reducer->position;
        reducer->position++;
        if (!live[index]) continue;
        *d = *reducer->kept;
        if (edits[reducer->edit].apply(d, &d->lines[index], live) && d->param_count < MAX_PARAMS)
            return tly_draft_render(d, item, error);
    }
    *d = *reducer->kept;
    return true;
}

void tly_reducer_accept(TlyReducer *reducer) {
    *reducer->kept = *reducer->proposed;
    reducer->round_has_kept = true;
}
