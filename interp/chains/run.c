/* Connects a chain's ports and runs it. A load or store whose rows are contiguous is a port into the array itself; any
 * other is done the usual way, with a tile in between. */
#include "interp/access.h"
#include "interp/chains/pass.h"
#include "interp/handlers.h"

#define INLINED __attribute__((always_inline)) static inline
#define RARE __attribute__((noinline)) static

const uint8_t tly_true_strip[2 * MAX_STRIP_LANES] = {[0 ... MAX_STRIP_LANES - 1] = 1};

INLINED void add_window(Pass *pass, const Chain *chain, unsigned port, Area live, uint64_t other,
                        const uint64_t *offsets) {
    Window *window = &pass->windows[pass->window_count++];
    window->live.top = live.top;
    window->live.bottom = live.bottom;
    window->live.left = live.left;
    window->live.right = live.right;
    window->other = other;
    window->offsets = offsets;
    window->port = (uint8_t)port;
    window->size = chain->outlets[port].size;
    window->is_store = port >= chain->loads && port < chain->accesses;
}

/* True if the chain's rows and columns are the tile's own axes. */
static bool takes_windows(const Pass *pass) {
    return pass->shape->axes == 1 || (pass->shape->axes == 2 && pass->chain->geometry == LONG_ROWS);
}

static Area area_of(const Tile *box, const Shape *shape) {
    if (shape->axes == 1) return (Area){0, 1, box->low[0], box->high[0]};
    return (Area){box->low[0], box->high[0], box->low[1], box->high[1]};
}

static int64_t row_bytes(const Pass *pass, unsigned port) {
    size_t lanes = pass->chain->geometry == ONE_ROW ? shape_lanes(pass->shape)
                                                    : (size_t)axis_extent(pass->shape, pass->shape->axes - 1);
    return (int64_t)lanes * pass->chain->outlets[port].size;
}

RARE bool reach_rows(Pass *pass, unsigned port, const Tile *mask, uint64_t other) {
    const Chain *chain = pass->chain;
    const Shape *shape = pass->shape;
    const Outlet *outlet = &chain->outlets[port];
    const Tile *source = operand(pass->program, outlet->access, 0);
    Access access;
    if (source->form == INDEXED || !tly_access_init(&access, outlet->access, source, mask)) return false;
    const Tile *pointer = &access.pointer;
    bool has_window = !access.is_whole || pointer->buffer;
    bool has_rows = shape->axes == 2 && chain->geometry != ONE_ROW && pointer->stride[1] == outlet->size &&
                    (!pointer->buffer || pointer->varies == axis_bits(shape, 0));
    if (access.mask.buffer || !(has_rows || access.is_contiguous) || (has_window && !takes_windows(pass))) return false;
    int64_t width = row_bytes(pass, port), pitch = has_rows ? pointer->stride[0] : width,
            live_width = has_rows ? (int64_t)(access.mask.high[1] - access.mask.low[1]) * outlet->size : width;
    /* Where rows of a store overlap the last must win. Only rows with offsets, and no edge, are run in order. */
    if (access.writes && (pointer->buffer ? live_width < width : pitch < live_width && pitch > -live_width))
        return false;
    if (!tly_box_is_inside(pass->program, &access)) return false;
    Port *to = &pass->ports[port];
    lead(to, (const void *)(uintptr_t)pointer->base, pitch, outlet->size);
    if (chain->geometry == SHORT_ROWS)
        space_port(to, pass->strip, (uint32_t)axis_extent(shape, shape->axes - 1), outlet->size, pitch);
    if (has_window)
        add_window(pass, chain, port, area_of(&access.mask, shape), other,
                   pointer->buffer ? (const uint64_t *)pointer->buffer->data : NULL);
    else if (shape_lanes(shape) < pass->strip)
        add_window(pass, chain, port, (Area){0, 1, 0, (uint32_t)shape_lanes(shape)}, 0, NULL);
    else
        pass->keeps_all |= access.writes;
    if (pitch != width && pitch) pass->streams |= chain->streams & 1U << port;
    pass->footprints[port] = (Footprint){access.low, access.high, pitch, pointer->buffer};
    return true;
}

/* Leads a port into the array, if its access has the right form and is plainly in bounds. */
INLINED bool reach_memory(Pass *pass, const Program *program, const Chain *chain, unsigned port, bool writes) {
    const Outlet *outlet = &chain->outlets[port];
    const Instr *instr = outlet->access;
    const Tile *mask = optional_operand(program, instr, writes ? 2 : 1),
               *other = writes ? NULL : optional_operand(program, instr, 2);
    if (other && !is_uniform(other)) return false;
    Span span;
    if (!is_one_span(program, instr, mask, outlet->size, writes, &span))
        return reach_rows(pass, port, mask, other ? other->base : 0);
    pass->ports[port].data = (char *)(uintptr_t)operand(program, instr, 0)->base;
    if (span.end - span.first < chain->columns)
        add_window(pass, chain, port, (Area){0, 1, span.first, span.end}, other ? other->base : 0, NULL);
    else
        pass->keeps_all |= writes;
    pass->footprints[port] = (Footprint){span.low, span.high};
    return true;
}

/* Of two accesses whose ranges overlap: false if their rows interleave, or a store replaces just what a load has read.
 */
static inline bool may_collide(const Pass *pass, unsigned first, unsigned second) {
    const Footprint *a = &pass->footprints[first], *b = &pass->footprints[second];
    int64_t width = row_bytes(pass, first), pitch = a->pitch;
    uint64_t distance = (uintptr_t)pass->ports[second].data - (uintptr_t)pass->ports[first].data;
    if (a->has_offsets || b->has_offsets || width != row_bytes(pass, second)) return true;
    bool replaces = !distance && pass->chain->outlets[second].may_replace >> first & 1;
    if (pass->chain->geometry == ONE_ROW) return !replaces;
    if (pitch != b->pitch || pitch < width) return true;
    int64_t shift = ((int64_t)distance % pitch + pitch) % pitch;
    return !replaces && (shift < width || shift > pitch - width);
}

INLINED bool disturbs_earlier(const Pass *pass, unsigned store) {
    const Footprint *own = &pass->footprints[store];
    for (unsigned port = 0; port < store; port++)
        if (pass->footprints[port].low < own->high && own->low < pass->footprints[port].high &&
            may_collide(pass, port, store))
            return true;
    return false;
}

static bool reach_scalars(Pass *pass, unsigned port, Tile *tile) {
    const Outlet *outlet = &pass->chain->outlets[port];
    Port *to = &pass->ports[port];
    bool is_spaced = pass->chain->geometry == SHORT_ROWS && outlet->steady < pass->strip - 1;
    uint32_t all = shape_bits(pass->shape), dropped = outlet->size < sizeof(uint32_t) ? all : outlet->steady;
    if (!tly_select_lanes(pass->program, tile, dropped, 0, outlet->size)) return false;
    if (!tile->buffer && !is_spaced) {
        to->data = memcpy(pass->strips[port], &tile->base, sizeof tile->base);
        return true;
    }
    if (!tly_spread(pass->program, tile, all & ~dropped, outlet->size)) return false;
    to->data = tile->buffer->data;
    if (!is_spaced) to->row = outlet->size;
    return true;
}

RARE bool reach_other_tile(Pass *pass, unsigned port, const Tile *source) {
    Program *program = pass->program;
    const Chain *chain = pass->chain;
    const Outlet *outlet = &chain->outlets[port];
    Port *to = &pass->ports[port];
    if (outlet->elem == TLY_I1 && !source->buffer && (source->form == BOX ? takes_windows(pass) : source->base)) {
        lead(to, tly_true_strip, 0, 0);
        if (source->form != BOX) return true;
        add_window(pass, chain, port, area_of(source, pass->shape), 0, NULL);
        return true;
    }
    Tile tile;
    copy_tile(&tile, source);
    if (!tly_densify(program, &tile, pass->shape, outlet->elem)) return false;
    if (outlet->steady) return reach_scalars(pass, port, &tile);
    uint32_t all = shape_bits(pass->shape), strip = (pass->strip - 1) & all, columns = chain->columns - 1;
    uint32_t varies = !(tile.varies & ~strip) ? strip : !(tile.varies & ~columns) ? columns : all;
    if (!tly_spread(program, &tile, varies, outlet->size)) return false;
    lead(to, tile.buffer->data, varies == all ? (int64_t)chain->columns * outlet->size : 0,
         varies == strip ? 0 : outlet->size);
    return true;
}

INLINED bool reach_tile(Pass *pass, const Chain *chain, unsigned port, const Tile *tile) {
    uint32_t steady = chain->outlets[port].steady;
    if (steady && is_uniform(tile) && !pass->ports[port].row) {
        pass->ports[port].data = (char *)&tile->base;
    } else if (!steady && has_all_lanes(tile, pass->shape)) {
        pass->ports[port].data = tile->buffer->data;
    } else {
        return reach_other_tile(pass, port, tile);
    }
    return true;
}

RARE bool load_through_tile(Pass *pass, unsigned port) {
    const Instr *load = pass->chain->outlets[port].access;
    pass->tiled |= 1U << port;
    pass->footprints[port] = (Footprint){0};
    if (!tly_run_load(pass->program, load)) return false;
    Tile *tile = result_of(pass->program, load);
    if (!has_all_lanes(tile, pass->shape)) {
        Tile whole;
        copy_tile(&whole, tile);
        if (!tly_all_lanes(pass->program, &whole, pass->shape, load->elem)) return false;
        set_result(pass->program, load, &whole);
    }
    return true;
}

/* It is made after the pass, and so must the stores after it be. */
RARE bool store_through_tile(Pass *pass, unsigned port) {
    const Chain *chain = pass->chain;
    if (pass->window_count && pass->windows[pass->window_count - 1].port == port) pass->window_count--;
    pass->tiled |= 1U << port;
    pass->streams &= ~(1U << port);
    pass->keeps_all = true;
    if (!(pass->buffers[port] = new_buffer(pass->program, shape_lanes(pass->shape) * chain->outlets[port].size)))
        return false;
    pass->ports[port] = chain->usual_ports[port];
    pass->ports[port].data = pass->buffers[port]->data;
    return true;
}

RARE bool store_tiles(Pass *pass) {
    for (uint32_t left = pass->tiled >> pass->chain->loads << pass->chain->loads; left; left &= left - 1) {
        const Instr *store = pass->chain->outlets[__builtin_ctz(left)].access;
        Tile values = {.buffer = pass->buffers[__builtin_ctz(left)], .varies = shape_bits(pass->shape)};
        Access access;
        if (tly_access_init(&access, store, operand(pass->program, store, 0),
                            optional_operand(pass->program, store, 2)) &&
            !tly_store(pass->program, &access, &values))
            return false;
    }
    return true;
}

INLINED bool run_pass(Pass *pass, Program *program, const Chain *restrict chain) {
    for (unsigned port = 0; port < chain->ports; port++) pass->ports[port] = chain->usual_ports[port];
    for (unsigned port = 0; port < chain->loads; port++)
        if (!reach_memory(pass, program, chain, port, false) && !load_through_tile(pass, port)) return false;
    for (unsigned port = chain->loads; port < chain->accesses; port++) {
        if (pass->tiled >> chain->loads || !reach_memory(pass, program, chain, port, true) ||
            disturbs_earlier(pass, port)) {
            if (!store_through_tile(pass, port)) return false;
        } else if (program->worker->borrowed_count) {
            tly_return_borrowed(program->worker, pass->footprints[port].low, pass->footprints[port].high);
        }
    }
    for (uint32_t left = pass->tiled & bit_run(0, chain->loads); left; left &= left - 1)
        pass->ports[__builtin_ctz(left)].data =
            result_of(program, chain->outlets[__builtin_ctz(left)].access)->buffer->data;
    for (unsigned port = chain->accesses; port < chain->inputs; port++)
        if (!reach_tile(pass, chain, port, &program->slots[chain->outlets[port].slot])) return false;
    for (unsigned port = chain->inputs; port < chain->results; port++)
        if (!(pass->ports[port].data = make_result(program, chain, pass->shape, port))) return false;
    for (unsigned port = chain->constants; port < chain->ports; port++) pass->ports[port].data = pass->strips[port];

    pass->keeps_all |= chain->inputs < chain->results;
    if (pass->window_count)
        tly_run_windows(pass);
    else
        run_stages(pass, pass->streams, (Area){0, chain->rows, 0, chain->columns});
    return !(pass->tiled >> chain->loads) || store_tiles(pass);
}

HANDLER(chain) {
    const Chain *chain = instr->chain;
    Pass pass;
    pass.program = program;
    pass.chain = chain;
    pass.shape = &instr->shape;
    pass.strip = program->isa->stages->lanes;
    pass.window_count = pass.streams = pass.tiled = 0;
    pass.keeps_all = false;
    bool succeeded = run_pass(&pass, program, chain);
    for (uint32_t left = pass.tiled & bit_run(0, chain->loads); left; left &= left - 1)
        clear_slot(program, chain->outlets[__builtin_ctz(left)].access->out[0]);
    return succeeded;
}
