/* Loads and stores whose pointer or mask is in pieces. */
#include "interp/access.h"
#include "interp/pieces/pieces.h"

typedef struct {
    const Instr *instr;
    const Piece *pointer, *mask;
    const uint8_t *live; /* or NULL: the mask's lanes, if it has no pieces */
    Piece rooms[2][MAX_BOX_PIECES];
    uint64_t low, high; /* it touches nothing outside */
    size_t leg_count;
    bool slopes; /* some live leg has more than one address */
} Route;

/* Lanes [start, end), over which the pointer and the mask are one piece each. */
typedef struct {
    const Piece *pointer, *mask;
    uint32_t start, end;
} Leg;

static inline bool next_leg(const Route *route, Leg *leg) {
    if (leg->end == shape_lanes(&route->instr->shape)) return false;
    leg->pointer += leg->pointer->end == leg->end;
    leg->mask += leg->mask->end == leg->end;
    leg->start = leg->end;
    leg->end = TLY_MIN(leg->pointer->end, leg->mask->end);
    return true;
}

#define EACH_LEG(leg, route) for (Leg leg = {(route)->pointer, (route)->mask}; next_leg(route, &(leg));)

static bool may_copy(const Route *route, int64_t stride) {
    int64_t size = route->instr->size;
    if (route->live) return stride == size;
    /* Where lanes of a store overlap the last must win. */
    return stride >= INT32_MIN && stride <= INT32_MAX && (!route->instr->writes || stride >= size || stride <= -size);
}

/* SYMBOLIC if every piece that has a live lane is inside its argument's storage. */
static Outcome find_route(Program *program, const Instr *instr, Route *route) {
    static const Tile all = {1};
    const Tile *pointer = operand(program, instr, 0), *mask = optional_operand(program, instr, instr->writes ? 2 : 1);
    route->instr = instr;
    route->live = NULL;
    route->low = UINT64_MAX;
    route->high = route->leg_count = 0;
    route->slopes = false;
    if (instr->elem == TLY_I1 || !(route->pointer = pieces_of(pointer, &instr->shape, route->rooms[0])))
        return NOT_SYMBOLIC;
    if (!(route->mask = pieces_of(mask ? mask : &all, &instr->shape, route->rooms[1]))) {
        route->mask = pieces_of(&all, &instr->shape, route->rooms[1]);
        if (!(route->live = (const uint8_t *)lanes_of(program, mask, &instr->shape, TLY_I1))) return SYMBOLIC_FAILED;
    }
    EACH_LEG (leg, route) {
        route->leg_count++;
        if (!leg.mask->base) continue;
        route->slopes |= leg.pointer->stride != 0;
        uint64_t first = piece_lane(leg.pointer, leg.start), last = piece_lane(leg.pointer, leg.end - 1),
                 low = TLY_MIN(first, last), high = TLY_MAX(first, last) + instr->size;
        if (!may_copy(route, leg.pointer->stride) || !low || high < low ||
            !is_in_reach(program, pointer->origin, low, high - low, instr->writes))
            return NOT_SYMBOLIC;
        route->low = TLY_MIN(route->low, low);
        route->high = TLY_MAX(route->high, high);
    }
    return SYMBOLIC;
}

static inline void move_leg(const Isa *isa, const Route *route, const Leg *leg, char *lanes) {
    size_t size = route->instr->size, count = leg->end - leg->start;
    Plane memory = {(char *)(uintptr_t)piece_lane(leg->pointer, leg->start), 0, leg->pointer->stride},
          tile = {lanes + leg->start * size, 0, (int64_t)size};
    Plane to = route->instr->writes ? memory : tile, from = route->instr->writes ? tile : memory;
    if (route->live)
        isa->copy_masked(to.data, from.data, route->live + leg->start, count, size);
    else if (memory.column == tile.column)
        isa->copy_bytes(to.data, from.data, count * size);
    else if (!memory.column)
        isa->fill(to.data, read_lane(from.data, 0, size), count, size);
    else
        isa->copy(to, from, 1, count, size);
}

static Outcome load_steps(Program *program, const Route *route, uint64_t other, Tile *out) {
    Buffer *buffer = new_buffer(program, route->leg_count * sizeof(Piece));
    if (!buffer) return SYMBOLIC_FAILED;
    Piece *piece = (Piece *)buffer->data;
    EACH_LEG (leg, route) {
        const void *address = (const void *)(uintptr_t)leg.pointer->base;
        *piece++ = (Piece){leg.mask->base ? read_lane(address, 0, route->instr->size) : other, 0, leg.end};
    }
    tly_set_pieces(out, buffer, route->leg_count, route->instr);
    return SYMBOLIC;
}

Outcome tly_load_pieces(Program *program, const Instr *instr, Tile *out) {
    const Tile *other = optional_operand(program, instr, 2);
    Route route;
    Outcome outcome = find_route(program, instr, &route);
    if (outcome != SYMBOLIC) return outcome;
    bool fills_first = route.live || (other && !is_uniform(other));
    if (instr->may_be_pieces && !route.slopes && !fills_first)
        return load_steps(program, &route, other ? other->base : 0, out);
    size_t size = instr->size;
    Buffer *buffer = new_buffer(program, shape_lanes(&instr->shape) * size);
    if (!buffer || (fills_first && !tly_fill_with_other(program, &instr->shape, instr->elem, other, buffer->data)))
        return SYMBOLIC_FAILED;
    EACH_LEG (leg, &route) {
        if (leg.mask->base)
            move_leg(program->isa, &route, &leg, buffer->data);
        else if (!fills_first)
            program->isa->fill(buffer->data + leg.start * size, other ? other->base : 0, leg.end - leg.start, size);
    }
    set_plain(out, buffer, shape_bits(&instr->shape), size);
    return SYMBOLIC;
}

Outcome tly_store_pieces(Program *program, const Instr *instr, const Tile *values) {
    Route route;
    Outcome outcome = find_route(program, instr, &route);
    if (outcome != SYMBOLIC || route.low > route.high) return outcome;
    tly_return_borrowed(program->worker, route.low, route.high);
    const char *lanes = lanes_of(program, values, &instr->shape, instr->elem);
    if (!lanes) return SYMBOLIC_FAILED;
    EACH_LEG (leg, &route)
        if (leg.mask->base) move_leg(program->isa, &route, &leg, (char *)lanes);
    return SYMBOLIC;
}
