/* Runs a chain. A load or store whose rows are contiguous is a port into the array itself; any other is done the
 * usual way, with a tile in between. Only the strips that the edge of a mask cuts are copied. */
#include "interp/access.h"
#include "interp/chains/chain.h"
#include "interp/handlers.h"

#define INLINED __attribute__((always_inline)) static inline
#define RARE __attribute__((noinline)) static

const uint8_t tly_true_strip[MAX_STRIP_LANES] = {[0 ... MAX_STRIP_LANES - 1] = 1};

/* A port that leads to its lanes only inside an area, or whose rows have a table of offsets. */
typedef struct {
    Port inside;
    Area live;
    uint64_t other;
    const uint64_t *offsets; /* or NULL */
    uint8_t port, size;
    bool is_cut; /* by the columns being run */
} Window;

typedef struct {
    Program *program;
    const Chain *chain;
    const Shape *shape;
    uint32_t strip; /* lanes */
    uint32_t window_count, streams;
    Port ports[MAX_PORTS];
    Window windows[MAX_PORTS];
    struct {
        uint64_t low, high; /* empty if it goes through a tile */
        bool has_offsets;
    } reach[MAX_PORTS];
    _Alignas(64) char strips[MAX_PORTS][MAX_STRIP_BYTES];
} Pass;

static bool pairs_rows(const Pass *pass) { return pass->chain->columns < pass->strip; }

static inline void lead_to_rows(Pass *pass, unsigned port, char *data, int64_t pitch, int64_t size) {
    Port *to = &pass->ports[port];
    to->data = data;
    to->row = pitch;
    to->column = size;
    to->half = pairs_rows(pass) ? pitch : pass->strip / 2 * size;
}

static inline void lead_as_usual(Pass *pass, const Chain *chain, unsigned port, const void *data) {
    pass->ports[port] = chain->usual_ports[port];
    pass->ports[port].data = (char *)data;
}

static inline void lead_to_strip(Pass *pass, unsigned port, char *data, int64_t size) {
    Port *to = &pass->ports[port];
    to->data = data;
    to->row = to->column = 0;
    to->half = pass->strip / 2 * size;
}

static inline void add_window(Pass *pass, unsigned port, Area live, uint64_t other, const uint64_t *offsets) {
    Window *window = &pass->windows[pass->window_count++];
    window->live.top = live.top;
    window->live.bottom = live.bottom;
    window->live.left = live.left;
    window->live.right = live.right;
    window->other = other;
    window->offsets = offsets;
    window->port = (uint8_t)port;
    window->size = pass->chain->outlets[port].size;
}

/* True if the chain's rows and columns are the tile's own axes, and each strip lies in one row. */
static bool takes_windows(const Pass *pass) {
    return pass->shape->axes == 1 || (pass->shape->axes == 2 && pass->chain->rows > 1 && !pairs_rows(pass));
}

static Area area_of(const Tile *box, const Shape *shape) {
    if (shape->axes == 1) return (Area){0, 1, box->low[0], box->high[0]};
    return (Area){box->low[0], box->high[0], box->low[1], box->high[1]};
}

RARE bool reach_rows(Pass *pass, unsigned port, const Tile *mask, uint64_t other) {
    const Outlet *outlet = &pass->chain->outlets[port];
    Access access;
    if (!tly_access_init(&access, outlet->access, operand(pass->program, outlet->access, 0), mask)) return false;
    const Tile *pointer = &access.pointer;
    bool has_window = !access.is_whole || pointer->buffer;
    bool has_rows = pass->shape->axes == 2 && pass->chain->rows > 1 && pointer->stride[1] == outlet->size &&
                    (!pointer->buffer || pointer->varies == axis_bits(pass->shape, 0));
    if (access.mask.buffer || !(has_rows || access.is_contiguous) || (has_window && !takes_windows(pass))) return false;
    int64_t width = (int64_t)pass->chain->columns * outlet->size, pitch = has_rows ? pointer->stride[0] : width;
    if (has_rows) width = (int64_t)(access.mask.high[1] - access.mask.low[1]) * outlet->size;
    /* Where rows of a store overlap the last must win, and only rows with offsets are run in order. */
    if (access.writes && !pointer->buffer && pitch < width && pitch > -width) return false;
    if (!tly_box_is_inside(pass->program, &access)) return false;
    lead_to_rows(pass, port, (char *)(uintptr_t)pointer->base, pitch, outlet->size);
    if (has_window)
        add_window(pass, port, area_of(&access.mask, pass->shape), other,
                   pointer->buffer ? (const uint64_t *)pointer->buffer->data : NULL);
    pass->reach[port].low = access.low;
    pass->reach[port].high = access.high;
    pass->reach[port].has_offsets = pointer->buffer;
    return true;
}

/* Leads a port into the array, if its access has the right form and is plainly in bounds. */
INLINED bool reach_memory(Pass *pass, const Program *program, const Chain *chain, unsigned port) {
    const Outlet *outlet = &chain->outlets[port];
    const Instr *instr = outlet->access;
    const Tile *mask = optional_operand(program, instr, instr->writes ? 2 : 1),
               *other = instr->writes ? NULL : optional_operand(program, instr, 2);
    pass->reach[port].low = pass->reach[port].high = 0;
    if (other && !is_uniform(other)) return false;
    Span span;
    if (!is_one_span(program, instr, mask, outlet->size, &span))
        return reach_rows(pass, port, mask, other ? other->base : 0);
    lead_as_usual(pass, chain, port, (const void *)(uintptr_t)operand(program, instr, 0)->base);
    if (span.end - span.first < chain->columns)
        add_window(pass, port, (Area){0, 1, span.first, span.end}, other ? other->base : 0, NULL);
    pass->reach[port].low = span.low;
    pass->reach[port].high = span.high;
    pass->reach[port].has_offsets = false;
    return true;
}

/* True if the store could change what a later strip loads. */
static inline bool disturbs_loads(const Pass *pass, unsigned store) {
    const Port *to = &pass->ports[store];
    for (unsigned load = 0; load < store; load++) {
        if (pass->reach[load].low >= pass->reach[store].high || pass->reach[store].low >= pass->reach[load].high)
            continue;
        const Port *from = &pass->ports[load];
        int64_t width = to->column * pass->chain->columns;
        bool rows_overlap = pass->chain->rows > 1 && to->row < width && to->row > -width;
        if (from->data != to->data || from->row != to->row || from->column != to->column || rows_overlap ||
            pass->reach[load].has_offsets || pass->reach[store].has_offsets)
            return true;
    }
    return false;
}

RARE bool reach_other_tile(Pass *pass, unsigned port, const Tile *source) {
    Program *program = pass->program;
    const Chain *chain = pass->chain;
    const Outlet *outlet = &chain->outlets[port];
    uint32_t all = shape_bits(pass->shape), columns = chain->columns - 1, strip = pass->strip - 1;
    if (outlet->elem == TLY_I1 && !source->buffer && (source->form == BOX ? takes_windows(pass) : source->base)) {
        lead_to_strip(pass, port, (char *)tly_true_strip, 1);
        if (source->form == BOX) add_window(pass, port, area_of(source, pass->shape), 0, NULL);
        return true;
    }
    Tile tile;
    copy_tile(&tile, source);
    if (!tly_densify(program, &tile, pass->shape, outlet->elem)) return false;
    uint32_t varies = all;
    if (outlet->is_scalar)
        varies &= ~columns;
    else if (!(tile.varies & ~strip))
        varies = strip;
    else if (tile.varies == columns)
        varies = columns;
    if (outlet->is_scalar && !tly_select_lanes(program, &tile, columns, 0, outlet->size)) return false;
    if (!tly_spread(program, &tile, varies, outlet->size)) return false;
    flush(program);
    if (outlet->is_scalar)
        lead_to_rows(pass, port, tile.buffer->data, outlet->size, 0);
    else if (varies == strip)
        lead_to_strip(pass, port, tile.buffer->data, outlet->size);
    else
        lead_to_rows(pass, port, tile.buffer->data, varies == all ? (int64_t)chain->columns * outlet->size : 0,
                     outlet->size);
    return true;
}

static inline bool has_all_lanes(const Pass *pass, const Tile *tile) {
    return tile->form == PLAIN && tile->varies == shape_bits(pass->shape) && tile->buffer;
}

INLINED bool reach_tile(Pass *pass, const Chain *chain, unsigned port, const Tile *tile) {
    bool is_scalar = chain->outlets[port].is_scalar;
    if (is_scalar && is_uniform(tile))
        lead_as_usual(pass, chain, port, &tile->base);
    else if (!is_scalar && has_all_lanes(pass, tile))
        lead_as_usual(pass, chain, port, tile->buffer->data);
    else
        return reach_other_tile(pass, port, tile);
    return true;
}

INLINED Buffer *make_result(Pass *pass, const Chain *chain, unsigned port) {
    const Outlet *outlets = chain->outlets, *outlet = outlets + port;
    const Tile *old = outlet->overwrites == NO_PORT ? NULL : &pass->program->slots[outlets[outlet->overwrites].slot];
    bool in_place = old && has_all_lanes(pass, old) && old->buffer->references == 1 && !old->buffer->is_borrowed;
    Buffer *buffer = in_place ? old->buffer : new_buffer(pass->program, shape_lanes(pass->shape) * outlet->size);
    if (buffer) lead_as_usual(pass, chain, port, buffer->data);
    return buffer;
}

static bool is_store(const Chain *chain, const Window *window) {
    return window->port >= chain->loads && window->port < chain->accesses;
}

static char *row_in(const Window *window, uint32_t row) {
    uint64_t offset = (uint64_t)window->inside.row * row + (window->offsets ? window->offsets[row] : 0);
    return (char *)(uintptr_t)((uintptr_t)window->inside.data + offset);
}

static void lead_to_chosen_row(Pass *pass, const Window *window, uint32_t row) {
    lead_to_rows(pass, window->port, row_in(window, row), 0, window->size);
    pass->streams &= ~(1U << window->port);
    if (row + 1 == window->live.bottom) return;
    uintptr_t next = (uintptr_t)row_in(window, row + 1);
    prefetch_range(next + (size_t)window->live.left * window->size,
                   (size_t)(window->live.right - window->live.left) * window->size);
}

/* Copies the live lanes of one strip between a window's memory and its port's own strip. */
static void move_cut(Pass *pass, const Window *window, const Area *area, bool writes) {
    size_t size = window->size, first = TLY_MAX(window->live.left, area->left),
           bytes = (TLY_MIN(window->live.right, area->right) - first) * size;
    char *strip = pass->strips[window->port] + (first - area->left) * size,
         *memory = row_in(window, area->top) + (int64_t)first * window->inside.column;
    memcpy(writes ? memory : strip, writes ? strip : memory, bytes);
}

static void run_cut(Pass *pass, const Area *area) {
    const Chain *chain = pass->chain;
    const Window *end = pass->windows + pass->window_count;
    for (uint32_t row = area->top; row < area->bottom; row++) {
        Area strip = {row, row + 1, area->left, area->right};
        const Window *store = NULL;
        for (const Window *window = pass->windows; window < end; window++) {
            if (!window->is_cut) continue;
            if (is_store(chain, window))
                store = window;
            else
                move_cut(pass, window, &strip, false);
        }
        pass->program->isa->stages->run(chain->stages, pass->ports, pass->streams, &strip);
        if (store) move_cut(pass, store, &strip, true);
    }
}

/* Narrows the area until each window holds all of it, none of it, or part of its only strip. Then runs it. */
static void run_part(Pass *pass, Area *area) {
    const Chain *chain = pass->chain;
    uint32_t strip = pass->strip, left = area->left, idle = 0;
    bool is_cut = false;
    for (uint32_t i = 0; i < pass->window_count; i++) {
        Window *window = &pass->windows[i];
        const Area *live = &window->live;
        bool has_row = area->top >= live->top && area->top < live->bottom;
        bool is_outside = !has_row || left >= live->right || left + strip <= live->left;
        window->is_cut = !is_outside && (left < live->left || left + strip > live->right);
        is_cut |= window->is_cut;
        if (has_row && left < live->right) {
            uint32_t change = window->is_cut ? left + strip : is_outside ? live->left : live->right;
            area->right = TLY_MIN(area->right, change & -strip);
        }
        if (is_outside && !window->other && !is_store(chain, window)) {
            static const _Alignas(64) char zeros[MAX_STRIP_BYTES];
            lead_to_strip(pass, window->port, (char *)zeros, window->size);
        } else if (is_outside || window->is_cut) {
            lead_to_strip(pass, window->port, pass->strips[window->port], window->size);
            if (!is_store(chain, window))
                idle |= 1U << i;
            else if (is_outside && chain->inputs == chain->results) {
                /* Nothing would be kept of these lanes. */
                area->right = has_row && left < live->right ? live->left & -strip : chain->columns;
                return;
            }
        } else {
            pass->ports[window->port] = window->inside;
            if (window->offsets) lead_to_chosen_row(pass, window, area->top);
        }
    }
    for (; idle; idle &= idle - 1) {
        const Window *window = &pass->windows[__builtin_ctz(idle)];
        pass->program->isa->fill(pass->strips[window->port], window->other, strip, window->size);
    }
    if (is_cut)
        run_cut(pass, area);
    else
        pass->program->isa->stages->run(chain->stages, pass->ports, pass->streams, area);
}

/* One row is usually live from its start, and its ports already lead there. Returns the columns that are done. */
static uint32_t run_leading_strips(Pass *pass) {
    const Chain *chain = pass->chain;
    uint32_t end = chain->columns, needed = end;
    for (const Window *window = pass->windows; window < pass->windows + pass->window_count; window++) {
        end = TLY_MIN(end, window->live.left ? 0 : window->live.right);
        if (is_store(chain, window) && chain->inputs == chain->results) needed = window->live.right;
    }
    end &= -pass->strip;
    if (end) pass->program->isa->stages->run(chain->stages, pass->ports, pass->streams, &(Area){0, 1, 0, end});
    return end < needed ? end : chain->columns;
}

RARE void run_windows(Pass *pass, uint32_t first_column) {
    const Chain *chain = pass->chain;
    for (uint32_t i = 0; i < pass->window_count; i++) pass->windows[i].inside = pass->ports[pass->windows[i].port];
    for (uint32_t top = 0, bottom; top < chain->rows; top = bottom) {
        bottom = chain->rows;
        for (uint32_t i = 0; i < pass->window_count && bottom > top + 1; i++) {
            const Window *window = &pass->windows[i];
            if (top < window->live.bottom)
                bottom = TLY_MIN(bottom, top < window->live.top ? window->live.top
                                         : window->offsets      ? top + 1
                                                                : window->live.bottom);
        }
        for (uint32_t left = first_column; left < chain->columns;) {
            Area area = {top, bottom, left, chain->columns};
            run_part(pass, &area);
            left = area.right;
        }
    }
}

RARE bool store_tile(Program *program, const Instr *store, Buffer *lanes) {
    Access access;
    Tile values = {.buffer = lanes, .varies = shape_bits(&store->shape)};
    return !tly_access_init(&access, store, operand(program, store, 0), optional_operand(program, store, 2)) ||
           tly_store(program, &access, &values);
}

/* `tiled` gets a bit for each load that went into its slot. */
static inline bool run_pass(Pass *pass, Program *program, const Chain *restrict chain, uint32_t *tiled) {
    const Outlet *outlets = chain->outlets;
    for (unsigned port = 0; port < chain->loads; port++) {
        if (reach_memory(pass, program, chain, port)) continue;
        *tiled |= 1U << port;
        if (!tly_run_load(program, outlets[port].access)) return false;
    }
    pass->streams = chain->rows > 1 ? chain->streams & ~*tiled : 0;
    Buffer *stored = NULL;
    if (chain->accesses > chain->loads) {
        unsigned store = chain->loads, window_count = pass->window_count;
        if (reach_memory(pass, program, chain, store) && !disturbs_loads(pass, store)) {
            if (program->worker->borrowed_count)
                tly_return_borrowed(program->worker, pass->reach[store].low, pass->reach[store].high);
        } else {
            pass->window_count = window_count;
            if (!(stored = make_result(pass, chain, store))) return false;
        }
    }
    for (uint32_t left = *tiled; left; left &= left - 1) {
        unsigned port = __builtin_ctz(left);
        if (!reach_tile(pass, chain, port, &program->slots[outlets[port].access->out[0]])) return false;
    }
    for (unsigned port = chain->accesses; port < chain->inputs; port++)
        if (!reach_tile(pass, chain, port, &program->slots[outlets[port].slot])) return false;
    for (unsigned port = chain->inputs; port < chain->results; port++) {
        Buffer *buffer = make_result(pass, chain, port);
        if (!buffer) return false;
        Tile *result = &program->slots[outlets[port].slot];
        set_plain(result, buffer, shape_bits(pass->shape), outlets[port].size);
        keep_result(result);
    }
    for (unsigned port = chain->results; port < chain->ports; port++)
        lead_as_usual(pass, chain, port, pass->strips[port]);
    if (pass->window_count) {
        uint32_t done = chain->rows == 1 ? run_leading_strips(pass) : 0;
        if (done < chain->columns) run_windows(pass, done);
    } else {
        program->isa->stages->run(chain->stages, pass->ports, pass->streams,
                                  &(Area){0, chain->rows, 0, chain->columns});
    }
    return !stored || store_tile(program, outlets[chain->loads].access, stored);
}

HANDLER(chain) {
    Pass pass;
    pass.program = program;
    pass.chain = instr->chain;
    pass.shape = &instr->shape;
    pass.strip = program->isa->stages->lanes;
    pass.window_count = 0;
    uint32_t tiled = 0;
    bool succeeded = run_pass(&pass, program, instr->chain, &tiled);
    for (; tiled; tiled &= tiled - 1) clear_slot(program, instr->chain->outlets[__builtin_ctz(tiled)].access->out[0]);
    return succeeded;
}
