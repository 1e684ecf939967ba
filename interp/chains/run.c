/* Connects a chain's ports and runs it. A load or store whose rows are contiguous is a port into the array itself; any
 * other is done the usual way, with a tile in between. */
#include "interp/access.h"
#include "interp/chains/pass.h"
#include "interp/handlers.h"

#define INLINED __attribute__((always_inline)) static inline
#define RARE __attribute__((noinline)) static

const uint8_t tly_true_strip[2 * MAX_STRIP_LANES] = {[0 ... MAX_STRIP_LANES - 1] = 1};

/* The hardware loses track of rows that are far apart. */
enum { ROWS_AHEAD = 4 };

/* Leads a port to rows whose lanes are `size` bytes apart. */
static inline void lead_to_rows(Pass *pass, unsigned port, const void *first, int64_t size, int64_t pitch,
                                const uint64_t *offsets) {
    const Chain *chain = pass->chain;
    Port *to = &pass->ports[port];
    pass->moving |= 1U << port;
    to->mask = size ? chain->columns - 1 : 0;
    to->first_row = (char *)first;
    to->offsets = offsets;
    to->pitch = pitch;
    if (chain->geometry == SHORT_ROWS) {
        unsigned log2_width = __builtin_ctz(chain->width);
        for (unsigned bit = 0; bit < LOG2_STRIP_VECTORS; bit++) {
            uint32_t lanes = pass->strip / STRIP_VECTORS << bit;
            to->steps[bit] = lanes < chain->width ? lanes * size : (lanes >> log2_width) * pitch;
        }
        to->pitch *= pass->strip >> log2_width;
    }
    to->ahead = ROWS_AHEAD * to->pitch;
}

/* Leads an access's port to a tile in place of memory. */
static void lead_to_tile(Pass *pass, unsigned port, const Buffer *buffer) {
    int64_t size = pass->chain->outlets[port].size;
    lead_to_rows(pass, port, buffer->data, size, pass->chain->width * size, NULL);
}

static inline void add_window(Pass *pass, unsigned port, Area live, uint64_t other) {
    const Chain *chain = pass->chain;
    Window *window = &pass->windows[pass->window_count++];
    window->live.top = live.top;
    window->live.bottom = live.bottom;
    window->live.left = live.left;
    window->live.right = live.right;
    window->other = other;
    window->mask = pass->ports[port].mask;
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

/* Leads a port into the array, if its access has the right form and is plainly in bounds. */
static bool reach_memory(Pass *pass, unsigned port) {
    const Chain *chain = pass->chain;
    const Shape *shape = pass->shape;
    const Instr *instr = chain->outlets[port].access;
    const Tile *source = operand(pass->program, instr, 0),
               *mask = optional_operand(pass->program, instr, instr->writes ? 2 : 1),
               *other = instr->writes ? NULL : optional_operand(pass->program, instr, 2);
    Access access;
    if ((other && !is_uniform(other)) || source->form == INDEXED || !tly_access_init(&access, instr, source, mask))
        return false;
    const Tile *pointer = &access.pointer;
    int64_t size = instr->size;
    bool has_rows = shape->axes == 2 && chain->geometry != ONE_ROW && pointer->stride[1] == size &&
                    (!pointer->buffer || (pointer->varies == axis_bits(shape, 0) && chain->geometry == LONG_ROWS));
    if (access.mask.buffer || !(has_rows || access.is_contiguous) || (!access.is_whole && !takes_windows(pass)))
        return false;
    int64_t width = chain->width * size, pitch = has_rows ? pointer->stride[0] : width,
            live_width = has_rows ? (access.mask.high[1] - access.mask.low[1]) * size : width;
    /* Where rows of a store overlap the last must win. Chosen rows may, and are then run in order. */
    if (access.writes && !pointer->buffer && pitch < live_width && pitch > -live_width) return false;
    pass->is_ordered |= access.writes && pointer->buffer;
    if (!tly_box_is_inside(pass->program, &access)) return false;
    lead_to_rows(pass, port, (const void *)(uintptr_t)pointer->base, size, pitch,
                 pointer->buffer ? (const uint64_t *)pointer->buffer->data : NULL);
    if (!access.is_whole)
        add_window(pass, port, area_of(&access.mask, shape), other ? other->base : 0);
    else if (chain->width < chain->columns && chain->geometry == ONE_ROW)
        add_window(pass, port, (Area){0, 1, 0, chain->width}, 0);
    else
        pass->keeps_all |= access.writes;
    if ((pointer->buffer || (pitch != width && pitch)) && chain->streams >> port & 1) pass->stages = chain->stages;
    pass->footprints[port] = (Footprint){access.low, access.high, pitch};
    return true;
}

/* Of two accesses whose ranges overlap: false if their rows interleave, or a store replaces just what a load has read.
 */
static bool may_collide(const Pass *pass, unsigned first, unsigned second) {
    const Outlet *outlets = pass->chain->outlets;
    const Port *a = &pass->ports[first], *b = &pass->ports[second];
    int64_t width = (int64_t)pass->chain->width * outlets[first].size, pitch = pass->footprints[first].pitch;
    uint64_t distance = (uintptr_t)b->first_row - (uintptr_t)a->first_row;
    if (a->offsets || b->offsets || outlets[first].size != outlets[second].size) return true;
    bool replaces = !distance && outlets[second].may_replace >> first & 1;
    if (pass->chain->geometry == ONE_ROW) return !replaces;
    if (pitch != pass->footprints[second].pitch || pitch < width) return true;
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
    const Chain *chain = pass->chain;
    const Outlet *outlet = &chain->outlets[port];
    bool is_spaced = chain->geometry == SHORT_ROWS && outlet->steady < pass->strip - 1;
    uint32_t all = shape_bits(pass->shape), dropped = outlet->size < sizeof(uint32_t) ? all : outlet->steady;
    if (!tly_select_lanes(pass->program, tile, dropped, 0, outlet->size) ||
        !tly_spread(pass->program, tile, all & ~dropped, outlet->size))
        return false;
    if (outlet->size < sizeof(uint32_t)) {
        lead(&pass->ports[port], memcpy(pass->strips[port], &tile->base, sizeof tile->base), 0);
        return true;
    }
    lead_to_rows(pass, port, tile->buffer->data, 0, outlet->size, NULL);
    if (!is_spaced) pass->ports[port].pitch = outlet->size;
    return true;
}

RARE bool reach_other_tile(Pass *pass, unsigned port, const Tile *source) {
    Program *program = pass->program;
    const Outlet *outlet = &pass->chain->outlets[port];
    if (outlet->elem == TLY_I1 && source->form == BOX && !source->buffer && takes_windows(pass)) {
        lead_to_rows(pass, port, tly_true_strip, 0, 0, NULL);
        add_window(pass, port, area_of(source, pass->shape), 0);
        return true;
    }
    Tile tile;
    copy_tile(&tile, source);
    if (!tly_densify(program, &tile, pass->shape, outlet->elem)) return false;
    if (outlet->steady) return reach_scalars(pass, port, &tile);
    uint32_t varies = (UINT32_MAX >> __builtin_clz(tile.varies | (pass->strip - 1))) & shape_bits(pass->shape);
    if (!tly_spread(program, &tile, varies, outlet->size)) return false;
    lead(&pass->ports[port], tile.buffer->data, varies);
    return true;
}

INLINED bool reach_tile(Pass *pass, const Chain *chain, unsigned port, const Tile *tile) {
    const Outlet *outlet = &chain->outlets[port];
    uint32_t strip = (pass->strip - 1) & shape_bits(pass->shape);
    if (is_uniform(tile) && outlet->elem == TLY_I1)
        lead(&pass->ports[port], tly_true_strip + (tile->base ? 0 : MAX_STRIP_LANES), 0);
    else if (is_uniform(tile) && outlet->steady >= strip)
        lead(&pass->ports[port], &tile->base, 0);
    else if (!outlet->steady && tile->form == PLAIN && tile->varies >= strip && !(tile->varies & (tile->varies + 1)))
        lead(&pass->ports[port], tile->buffer->data, tile->varies);
    else
        return reach_other_tile(pass, port, tile);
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
    pass->keeps_all = true;
    if (!(pass->buffers[port] = new_buffer(pass->program, shape_lanes(pass->shape) * chain->outlets[port].size)))
        return false;
    lead_to_tile(pass, port, pass->buffers[port]);
    return true;
}

RARE bool store_tiles(Pass *pass) {
    for (uint32_t left = pass->tiled >> pass->chain->loads << pass->chain->loads; left; left &= left - 1) {
        const Instr *store = pass->chain->outlets[__builtin_ctz(left)].access;
        Tile values = {.buffer = pass->buffers[__builtin_ctz(left)], .varies = shape_bits(pass->shape)};
        if (!tly_store_values(pass->program, store, &values)) return false;
    }
    return true;
}

INLINED bool run_pass(Pass *pass, Program *program, const Chain *restrict chain) {
    unsigned port = 0;
    for (; port < chain->loads; port++)
        if (!reach_memory(pass, port) && !load_through_tile(pass, port)) return false;
    for (; port < chain->accesses; port++) {
        if (pass->tiled >> chain->loads || !reach_memory(pass, port) || disturbs_earlier(pass, port)) {
            if (!store_through_tile(pass, port)) return false;
        } else if (program->worker->borrowed_count) {
            tly_return_borrowed(program->worker, pass->footprints[port].low, pass->footprints[port].high);
        }
    }
    /* Only now is it settled where borrowed lanes are. */
    for (uint32_t left = pass->tiled & bit_run(0, chain->loads); left; left &= left - 1)
        lead_to_tile(pass, __builtin_ctz(left), result_of(program, chain->outlets[__builtin_ctz(left)].access)->buffer);
    for (; port < chain->inputs; port++)
        if (!reach_tile(pass, chain, port, tile_at(program, chain->outlets[port].tile_at))) return false;
    if (!lead_to_own_lanes(program, chain, pass->shape, pass->ports, pass->strips)) return false;
    pass->keeps_all |= chain->inputs < chain->results;
    if (pass->window_count)
        tly_run_windows(pass);
    else
        run_stages(pass, pass->moving, &(Area){0, chain->rows, 0, chain->columns});
    return !(pass->tiled >> chain->loads) || store_tiles(pass);
}

HANDLER(chain) {
    const Chain *chain = instr->chain;
    Pass pass;
    pass.program = program;
    pass.chain = chain;
    pass.shape = &instr->shape;
    pass.strip = program->isa->stages->lanes;
    pass.stages = chain->stages + chain->prefetches;
    pass.window_count = pass.moving = pass.tiled = 0;
    pass.keeps_all = pass.is_ordered = false;
    bool succeeded = run_pass(&pass, program, chain);
    for (uint32_t left = pass.tiled & bit_run(0, chain->loads); left; left &= left - 1)
        clear_slot(program, chain->outlets[__builtin_ctz(left)].access->out[0]);
    return succeeded;
}
