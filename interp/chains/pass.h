/* One run of a chain. */
#pragma once

#include "interp/chains/chain.h"
#include "interp/program.h"

/* A port that leads to its lanes only inside an area. It moves with the rows. */
typedef struct {
    Area live;
    uint64_t other;
    uint64_t mask; /* the port's, inside */
    uint8_t port, size;
    bool is_store;
    bool is_outside, is_cut; /* of the columns being run */
} Window;

typedef struct {
    uint64_t low, high; /* it touches no memory outside */
    int64_t pitch;      /* of the tile's own rows, if it has several */
} Footprint;

typedef struct {
    Program *program;
    const Chain *chain;
    const Shape *shape;
    const Stage *stages;
    uint32_t strip; /* lanes */
    uint32_t window_count;
    uint32_t moving; /* a bit for each port that moves with the rows */
    uint32_t tiled;  /* a bit for each access that goes through a tile */
    bool is_ordered; /* each row must be done before the next begins */
    bool keeps_all;  /* something is kept of every lane */
    _Alignas(64) Port ports[MAX_PORTS];
    Window windows[MAX_PORTS];
    Footprint footprints[MAX_PORTS];
    Buffer *buffers[MAX_PORTS]; /* of tiled stores */
    _Alignas(64) char strips[MAX_PORTS][MAX_STRIP_BYTES];
} Pass;

#define EVERY_LANE UINT64_MAX

static inline void lead(Port *port, const void *lanes, uint64_t mask) {
    port->at = (char *)lanes;
    port->mask = mask;
}

static inline void run_stages(Pass *pass, uint32_t moving, const Area *area) {
    pass->program->isa->stages->run(pass->stages, pass->ports, moving, pass->chain->columns, area);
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

/* Leads the ports that come after the inputs. False if the program failed. */
static inline bool lead_to_own_lanes(Program *program, const Chain *chain, const Shape *shape, Port *ports,
                                     char (*strips)[MAX_STRIP_BYTES]) {
    size_t port = chain->inputs;
    for (; port < chain->results; port++) {
        lead(ports + port, make_result(program, chain, shape, port), EVERY_LANE);
        if (!ports[port].at) return false;
    }
    for (; port < chain->constants; port++) ports[port].at = (char *)&chain->outlets[port].word;
    for (; port < chain->ports; port++) lead(ports + port, strips[port], 0);
    return true;
}

void tly_run_windows(Pass *pass);
