/* Loops and branches, and the tiles and pointers that they carry. */
#include "conformance/generate/fuzz/fuzz.h"

enum { MOST_DEPTH = 3, MOST_SLOTS = 40, MOST_CARRIED = 3 };

static Line *open_block(Draft *d, const char *header) {
    Line *line = tly_add_line(d, header);
    line->is_header = line->is_open = true;
    d->parent = index_of(d, line);
    return line;
}

static void close_block(Draft *d, Line *header) {
    tly_fuzz_store_unused(d);
    header->is_open = false;
    d->parent = header->parent;
}

Value *tly_fuzz_carry(Draft *d, const Value *x, Exactness exactness) {
    Value *variable = tly_fuzz_moved(d, x->name, x, x->shape);
    if (is_float(x->dtype)) variable->exactness = TLY_MAX(exactness, x->exactness);
    return variable;
}

Line *tly_fuzz_update(Draft *d, Line *variable, const char *expression) {
    Line *line = tly_add_line(d, TEXT("%s = %s", variable->name, expression));
    line->updated = index_of(d, variable);
    return line;
}

bool tly_plan_loop(Draft *d, Loop *loop) {
    *loop = (Loop){.trips = between(d, 2, 6), .stride = 1, .outer_slot = d->slot};
    loop->trips = TLY_MIN(loop->trips, MOST_SLOTS / d->slot.count);
    return loop->trips >= 2 && tly_depth_inside(d, d->parent) < MOST_DEPTH;
}

/* From 0 to `most`. */
static const char *trip_count(Draft *d, unsigned most) {
    unsigned choice = below(d, 100);
    if (choice < 15) return TEXT("%u", most);
    if (choice < 40 && d->slot.text) return TEXT("(%s + %s) %% %u", tly_scalar_param(d, most), d->slot.text, most + 1);
    if (choice < 50)
        return TEXT("(%s & 255) %% %u", tly_fuzz_obtain(d, INT32, (Shape){0}, EXACT, false)->name, most + 1);
    return tly_scalar_param(d, chance(d, 75) ? most : below(d, most));
}

static const char *loop_hints(Draft *d) {
    const char *hints = chance(d, 45) ? TEXT(", num_stages=%u", between(d, 1, 4)) : "";
    if (chance(d, 6)) hints = TEXT("%s, loop_unroll_factor=2", hints);
    return chance(d, 6) ? TEXT("%s, flatten=True", hints) : hints;
}

static void enter_for(Draft *d, Loop *loop, const char *trips) {
    static const int steps[] = {1, 1, 1, 1, 2, 16, 32, -1, -3};
    int step = ONE_OF(steps), start = oddly(d, 25) ? (int)below(d, 20) - 4 : 0;
    if (chance(d, 40)) step = (int)loop->stride;
    const char *end = step == 1 ? trips : TEXT("(%s) * %d", trips, step), *hints = loop_hints(d);
    const char *bounds = start == 0 && step == 1 ? end : TEXT("%d, %d + %s, %d", start, start, end, step);
    bool is_static = loop->trips == 2 && chance(d, 15);
    if (is_static) bounds = TEXT("%d, %d, %d", start, start + 2 * step, step);
    loop->header = open_block(d, TEXT("for v%u in %srange(%s%s):", d->line_count,
                                      is_static ? "tl.static_"
                                      : *hints  ? "tl."
                                                : "",
                                      bounds, is_static ? "" : hints));
    const char *name = loop->header->name, *gone = start ? TEXT("(%s - %d)", name, start) : name;
    loop->header->first_iteration = TEXT("%s = %d", name, start);
    loop->step = (Counter){step == 1 ? gone : TEXT("(%s // %d)", gone, step), loop->trips,
                           start || step < 0 ? NULL : name, (unsigned)step};
}

void tly_enter_loop(Draft *d, Loop *loop, const Value *watched) {
    const char *trips = trip_count(d, loop->trips);
    if (chance(d, watched ? 25 : 4)) {
        loop->counter = tly_define(d, "0");
        const char *condition = TEXT("%s < %s", loop->counter->name, trips);
        if (watched && watched->shape.rank && among(watched->dtype, INTEGERS) && chance(d, 50))
            condition = TEXT("(%s) & (tl.xor_sum(%s) %% 7 != 3)", condition, watched->name);
        loop->header = open_block(d, TEXT("while %s:", condition));
        loop->step = (Counter){loop->counter->name, loop->trips};
    } else {
        enter_for(d, loop, trips);
    }
    const char *slot =
        d->slot.text ? TEXT("(%s * %u + %s)", d->slot.text, loop->trips, loop->step.text) : loop->step.text;
    d->slot = (Counter){slot, d->slot.count * loop->trips};
    tly_fuzz_index(d, loop->step.text, (Shape){0});
}

void tly_leave_loop(Draft *d, Loop *loop) {
    tly_fuzz_store_unused(d);
    if (loop->counter) tly_fuzz_update(d, loop->counter, TEXT("%s + 1", loop->counter->name))->is_rigid = true;
    close_block(d, loop->header);
    d->slot = loop->outer_slot;
}

typedef struct {
    unsigned count;
    Value *variables[MOST_CARRIED];
} Carried;

static Carried carry_some(Draft *d) {
    Carried carried = {chance(d, 60) ? 1 : between(d, 2, MOST_CARRIED)};
    for (unsigned i = 0; i < carried.count; i++) {
        const Value *x = tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 0);
        bool is_rough = roughest(x->dtype) == ROUGH && (x->exactness != EXACT || chance(d, 50));
        carried.variables[i] = tly_fuzz_carry(d, x, is_rough ? ROUGH : EXACT);
    }
    return carried;
}

/* Floats are clamped, or one that is fed back might overflow. */
static void update_carried(Draft *d, Value *variable) {
    static const char *const integer_updates[] = {"$0 * 3 + $1", "$0 ^ $1", "$0 + $1", "$1"};
    DType dtype = variable->dtype;
    const Value *x = tly_fuzz_obtain(d, dtype, variable->shape, variable->exactness, false);
    const char *pattern = among(dtype, INTEGERS) ? ONE_OF(integer_updates) : dtype == INT1 ? "$0 ^ $1" : "$1";
    if (among(dtype, FLOATS))
        pattern = variable->exactness != PRODUCT && chance(d, 75) ? "$0 + tl.clamp($1, -8.0, 8.0).to($0.dtype)"
                                                                  : "tl.clamp($1, -8.0, 8.0).to($0.dtype)";
    tly_fuzz_update(d, variable, SUBSTITUTE(pattern, variable->name, x->name));
}

/* The block's uses were of earlier values, so the last still wants one. */
static void release(const Carried *carried) {
    for (unsigned i = 0; i < carried->count; i++) carried->variables[i]->uses = 0;
}

void tly_fuzz_loop(Draft *d) {
    Loop loop;
    if (!tly_plan_loop(d, &loop)) return;
    Carried carried = carry_some(d);
    Window streams[2];
    unsigned stream_count = below(d, TLY_COUNT(streams) + 1);
    for (unsigned i = 0; i < stream_count; i++) {
        const Value *like = carried.variables[i % carried.count];
        DType dtype = chance(d, 60) ? like->dtype : tly_fuzz_dtype(d, ALL_DTYPES);
        Shape shape = like->shape.rank && chance(d, 70) ? like->shape : tly_fuzz_shape(d, 1);
        /* Every stage of a pipeline takes shared memory. */
        while (tly_lanes(shape) * size_of(dtype) > 8192) shape = tly_fuzz_shape(d, 1);
        streams[i] = tly_open_window(d, READ_IN_LOOP, dtype, shape, below(d, shape.rank), loop.trips);
        loop.stride = tly_extent(shape, streams[i].moving);
    }
    tly_enter_loop(d, &loop, carried.variables[0]);
    for (unsigned i = 0; i < stream_count; i++) tly_window_load(d, &streams[i], loop.step);
    tly_fuzz_statements(d, below(d, 4));
    for (unsigned i = 0; i < carried.count; i++) update_carried(d, carried.variables[i]);
    tly_leave_loop(d, &loop);
    release(&carried);
}

static const char *branch_condition(Draft *d) {
    if (d->slot.text && chance(d, 60)) return TEXT("%s %% 2 == %u", d->slot.text, below(d, 2));
    if (chance(d, 30)) return TEXT("%s > 2", tly_scalar_param(d, between(d, 2, 4)));
    return tly_fuzz_mask(d, (Shape){0});
}

void tly_fuzz_branch(Draft *d) {
    if (tly_depth_inside(d, d->parent) >= MOST_DEPTH) return;
    Carried carried = carry_some(d);
    /* Pointers whose alignment and contiguity depend on the way taken. */
    Shape shape = carried.variables[0]->shape;
    DType dtype = carried.variables[0]->dtype;
    const Counter room = {NULL, 2 + 32 / (unsigned)TLY_MIN(tly_lanes(shape), 32)};
    Line *pointers =
        chance(d, 30) ? tly_define(d, tly_plain_pointers(d, dtype, shape, room, ordinary_fill(dtype))) : NULL;

    Line *headers[2] = {0};
    for (unsigned side = 0; side < 2 && (!side || chance(d, 60)); side++) {
        headers[side] = open_block(d, side ? "else:" : TEXT("if %s:", branch_condition(d)));
        tly_fuzz_statements(d, below(d, 3));
        for (unsigned i = 0; i < carried.count; i++)
            if (!side || chance(d, 60)) update_carried(d, carried.variables[i]);
        if (pointers) tly_fuzz_update(d, pointers, TEXT("%s + %u", pointers->name, 1U << below(d, 6)));
        close_block(d, headers[side]);
    }
    if (headers[1]) {
        headers[0]->other_branch = index_of(d, headers[1]);
        headers[1]->other_branch = index_of(d, headers[0]);
    }
    release(&carried);
    if (pointers) tly_fuzz_value(d, TEXT("tl.load(%s)", pointers->name), dtype, shape, EXACT, 0);
}

void tly_fuzz_early_return(Draft *d) {
    if (d->parent == NO_LINE && d->slot.text)
        tly_add_effect(d, TEXT("if %s == %u:\n    return", d->slot.text, below(d, d->slot.count)));
}
