/* Runs the commonest chain with little ado: one row, contiguous in each array, and live up to some lane. Anything else
 * goes to run.c. The lanes that the mask pads are constants, or else are computed for one strip and copied from there.
 */
#include "interp/access.h"
#include "interp/chains/pass.h"
#include "interp/handlers.h"

typedef struct {
    Port ports[MAX_PORTS];
    uint32_t mask_ports; /* a bit for each */
    bool has_plain_mask; /* it is true for just the live lanes */
    uint32_t live;       /* lanes */
    uint32_t padding;    /* from this lane on, every port gives one value */
    _Alignas(64) char strips[MAX_PORTS][MAX_STRIP_BYTES];
} PlainRow;

/* 0 if the accesses' mask is not true for just the first so many. */
static inline uint32_t leading_lanes(const Program *program, const Chain *chain, const Shape *shape) {
    if (chain->mask_at == NO_SLOT) return axis_extent(shape, 0);
    const Tile *mask = tile_at(program, chain->mask_at);
    if (mask->buffer) return chain->accesses ? 0 : axis_extent(shape, 0);
    return mask->form == PLAIN ? (mask->base ? axis_extent(shape, 0) : 0) : mask->low[0] ? 0 : mask->high[0];
}

static inline bool reach_span(const Program *program, const Outlet *outlet, uint64_t live, bool writes, Port *port) {
    const Tile *pointer = tile_at(program, outlet->tile_at);
    lead(port, (const void *)(uintptr_t)pointer->base, EVERY_LANE);
    return pointer->form == AFFINE && !pointer->buffer && pointer->stride[0] == outlet->size &&
           is_in_reach(program, pointer->origin, pointer->base, live * outlet->size, writes);
}

static inline bool disturbs(const Outlet *outlets, const Port *ports, size_t store, size_t earlier, uint64_t live) {
    uint64_t distance = (uintptr_t)ports[store].at - (uintptr_t)ports[earlier].at;
    if (distance >= live * outlets[earlier].size && 0 - distance >= live * outlets[store].size) return false;
    return distance || outlets[store].size != outlets[earlier].size || !(outlets[store].may_replace >> earlier & 1);
}

static inline bool reach_arrays(Program *program, const Chain *chain, Port *ports, uint64_t live) {
    const Outlet *outlet = chain->outlets;
    Port *port = ports;
    for (const Port *end = ports + chain->loads; port < end; port++, outlet++)
        if (!reach_span(program, outlet, live, false, port)) return false;
    for (const Port *end = ports + chain->accesses; port < end; port++, outlet++) {
        if (!reach_span(program, outlet, live, true, port)) return false;
        for (size_t earlier = 0; ports + earlier < port; earlier++)
            if (disturbs(chain->outlets, ports, (size_t)(port - ports), earlier, live)) return false;
        if (program->worker->borrowed_count)
            tly_return_borrowed(program->worker, (uintptr_t)port->at, (uintptr_t)port->at + live * outlet->size);
    }
    return true;
}

static inline bool reach_tiles(const Program *program, const Chain *chain, const Shape *shape, PlainRow *row) {
    for (unsigned port = chain->accesses; port < chain->inputs; port++) {
        const Outlet *outlet = &chain->outlets[port];
        const Tile *tile = tile_at(program, outlet->tile_at);
        if (outlet->steady) {
            if (!is_uniform(tile)) return false;
            lead(&row->ports[port], &tile->base, 0);
        } else if (outlet->tile_at == chain->mask_at && !tile->buffer) {
            lead(&row->ports[port], tly_true_strip, 0);
            row->mask_ports |= 1U << port;
        } else {
            if (!has_all_lanes(tile, shape)) return false;
            lead(&row->ports[port], tile->buffer->data, EVERY_LANE);
            row->padding = TLY_MAX(row->padding, tile->buffer->padding);
        }
    }
    return true;
}

static inline void run_live(const Isa *isa, const Chain *chain, const PlainRow *row, uint32_t end) {
    if (row->has_plain_mask)
        chain->run_live(chain->live_stages, row->ports, 0, end);
    else
        isa->stages->run_row(chain->stages, row->ports, 0, end);
}

/* Runs from a column to `end`, with the arrays' ports led to strips that have only `live` lanes of them. */
static void run_edge(const Isa *isa, const Chain *chain, PlainRow *row, uint32_t column, uint32_t live, uint32_t end) {
    char *memory[MAX_PORTS];
    for (unsigned port = 0; port < chain->accesses; port++) {
        size_t size = chain->outlets[port].size;
        memory[port] = row->ports[port].at + (live ? column * size : 0);
        lead(&row->ports[port], row->strips[port], 0);
        if (port >= chain->loads) continue;
        isa->fill(row->strips[port], chain->outlets[port].word, isa->stages->lanes, size);
        if (live) isa->copy_bytes(row->strips[port], memory[port], live * size);
    }
    for (uint32_t left = row->mask_ports; left; left &= left - 1)
        row->ports[__builtin_ctz(left)].at = (char *)tly_true_strip + MAX_STRIP_LANES - live;
    isa->stages->run_row(chain->stages, row->ports, column, end);
    for (unsigned port = chain->loads; live && port < chain->accesses; port++)
        isa->copy_bytes(memory[port], row->strips[port], (size_t)live * chain->outlets[port].size);
}

__attribute__((noinline)) static void run_padded(Program *program, const Chain *chain, PlainRow *row) {
    const Isa *isa = program->isa;
    bool is_known = chain->knows_padding && row->live < chain->width;
    if (is_known) row->padding = row->live;
    uint32_t strip = isa->stages->lanes, needed = is_known || chain->inputs == chain->results ? row->live
                                                  : row->padding < chain->columns             ? row->padding + 1
                                                                                              : chain->columns;
    uint32_t end = (needed + strip - 1) & -strip, done = TLY_MIN(row->live & -strip, end);
    run_live(isa, chain, row, done);
    if (done < TLY_MIN(row->live, end)) {
        run_edge(isa, chain, row, done, row->live - done, done + strip);
        done += strip;
    }
    if (done < end) run_edge(isa, chain, row, done, 0, end);
    for (unsigned port = chain->inputs; port < chain->results; port++) {
        const Outlet *outlet = &chain->outlets[port];
        Buffer *buffer = tile_at(program, outlet->tile_at)->buffer;
        size_t size = outlet->size;
        buffer->padding = row->padding;
        if (end < chain->columns)
            isa->fill(buffer->data + end * size, is_known ? outlet->word : read_lane(buffer->data, end - 1, size),
                      chain->columns - end, size);
    }
}

HANDLER(row_chain) {
    const Chain *chain = instr->chain;
    PlainRow row;
    row.live = leading_lanes(program, chain, &instr->shape);
    row.mask_ports = 0;
    row.has_plain_mask = chain->mask_at == NO_SLOT || !tile_at(program, chain->mask_at)->buffer;
    row.padding = chain->accesses || row.live < (uint32_t)axis_extent(&instr->shape, 0) ? row.live : 0;
    if (!row.live || !reach_arrays(program, chain, row.ports, row.live) ||
        !reach_tiles(program, chain, &instr->shape, &row))
        return tly_run_chain(program, instr);
    if (!lead_to_own_lanes(program, chain, &instr->shape, row.ports, row.strips)) return false;
    if (TLY_MIN(row.live, row.padding) < chain->columns)
        run_padded(program, chain, &row);
    else
        run_live(program->isa, chain, &row, chain->columns);
    return chain->accesses == chain->results ? NO_BUFFERS : true;
}
