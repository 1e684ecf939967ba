/* One run of a chain. */
#pragma once

#include "interp/chains/chain.h"
#include "interp/program.h"

/* A port that leads to its lanes only inside an area, or whose rows have a table of offsets. */
typedef struct {
    Area live;
    uint64_t other;
    const uint64_t *offsets; /* or NULL */
    uint8_t port, size;
    bool is_store;
    /* For windows.c */
    bool is_outside, is_cut; /* of the columns being run */
    char *data;
    int64_t row, column;
} Window;

typedef struct {
    uint64_t low, high; /* it touches no memory outside */
    int64_t pitch;      /* of its rows, if it has several */
    bool has_offsets;
} Footprint;

typedef struct {
    Program *program;
    const Chain *chain;
    const Shape *shape;
    uint32_t strip; /* lanes */
    uint32_t window_count, streams;
    uint32_t tiled; /* a bit for each access that goes through a tile */
    bool keeps_all; /* something is kept of every lane */
    _Alignas(64) Port ports[MAX_PORTS];
    Window windows[MAX_PORTS];
    Footprint footprints[MAX_PORTS];
    Buffer *buffers[MAX_PORTS]; /* of tiled stores */
    _Alignas(64) char strips[MAX_PORTS][MAX_STRIP_BYTES];
} Pass;

static inline void lead(Port *port, const void *data, int64_t row, int64_t column) {
    port->data = (char *)data;
    port->row = row;
    port->column = column;
}

static inline void run_stages(const Pass *pass, uint32_t streams, Area area) {
    pass->program->isa->stages->run(pass->chain->stages, pass->ports, streams, area);
}

static inline bool has_all_lanes(const Tile *tile, const Shape *shape) {
    return tile->form == PLAIN && tile->varies == shape_bits(shape);
}

/* Fills a result's slot, and gives its lanes. NULL if the program failed. */
static inline char *make_result(Program *program, const Chain *chain, const Shape *shape, unsigned port) {
    const Outlet *outlet = &chain->outlets[port];
    const Tile *old =
        outlet->overwrites == NO_PORT ? NULL : tile_at(program, chain->outlets[outlet->overwrites].tile_at);
    Buffer *buffer = old && has_all_lanes(old, shape) && take_over(old->buffer)
                         ? old->buffer
                         : new_buffer(program, shape_lanes(shape) * outlet->size);
    if (!buffer) return NULL;
    Tile *result = tile_at(program, outlet->tile_at);
    set_tile(result, PLAIN, 0, buffer, shape_bits(shape));
    result->origin = ANY_ORIGIN;
    keep_result(result);
    return buffer->data;
}

void tly_run_windows(Pass *pass);
