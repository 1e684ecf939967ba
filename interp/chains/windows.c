/* Runs a chain whose masks have edges. Only the strips that an edge cuts are copied. */
#include "interp/access.h"
#include "interp/chains/pass.h"

static char *row_in(const Window *window, uint32_t row) {
    uint64_t offset = (uint64_t)window->row * row + (window->offsets ? window->offsets[row] : 0);
    return (char *)(uintptr_t)((uintptr_t)window->data + offset);
}

static void lead_to_chosen_row(Pass *pass, const Window *window, uint32_t row) {
    lead(&pass->ports[window->port], row_in(window, row), 0, window->size);
    if (row + 1 == window->live.bottom) return;
    prefetch_range((uintptr_t)row_in(window, row + 1) + (size_t)window->live.left * window->size,
                   (size_t)(window->live.right - window->live.left) * window->size);
}

/* Copies the live lanes of one strip between a window's memory and its port's own strip. */
static void move_cut(Pass *pass, const Window *window, const Area *area) {
    size_t size = window->size, first = TLY_MAX(window->live.left, area->left),
           bytes = (TLY_MIN(window->live.right, area->right) - first) * size;
    char *strip = pass->strips[window->port] + (first - area->left) * size,
         *memory = row_in(window, area->top) + (int64_t)first * window->column;
    pass->program->isa->copy_bytes(window->is_store ? memory : strip, window->is_store ? strip : memory, bytes);
}

static void run_by_rows(Pass *pass, const Area *area, uint32_t streams) {
    const Window *end = pass->windows + pass->window_count;
    for (uint32_t row = area->top; row < area->bottom; row++) {
        Area part = {row, row + 1, area->left, area->right};
        for (const Window *window = pass->windows; window < end; window++) {
            if (window->is_cut && !window->is_store) move_cut(pass, window, &part);
            if (window->offsets && !window->is_cut && !window->is_outside) lead_to_chosen_row(pass, window, row);
        }
        run_stages(pass, streams, part);
        for (const Window *window = pass->windows; window < end; window++)
            if (window->is_cut && window->is_store) move_cut(pass, window, &part);
    }
}

/* Narrows the area until each window holds all of it, none of it, or part of its only strip. True if any of it is kept.
 */
static bool narrow_area(Pass *pass, Area *area) {
    uint32_t strip = pass->strip, left = area->left;
    bool is_kept = pass->keeps_all;
    for (Window *window = pass->windows; window < pass->windows + pass->window_count; window++) {
        const Area *live = &window->live;
        bool is_ahead = area->top >= live->top && area->top < live->bottom && left < live->right;
        window->is_outside = !is_ahead || left + strip <= live->left;
        window->is_cut = !window->is_outside && (left < live->left || left + strip > live->right);
        is_kept |= window->is_store && !window->is_outside;
        if (is_ahead)
            area->right = TLY_MIN(area->right, (window->is_cut       ? left + strip
                                                : window->is_outside ? live->left
                                                                     : live->right) &
                                                   -strip);
    }
    return is_kept;
}

static void run_part(Pass *pass, const Area *area) {
    static const _Alignas(64) char zeros[MAX_STRIP_BYTES];
    uint32_t streams = pass->streams;
    bool by_rows = false;
    for (const Window *window = pass->windows; window < pass->windows + pass->window_count; window++) {
        Port *port = &pass->ports[window->port];
        by_rows |= window->is_cut || (window->offsets && !window->is_outside);
        if (window->is_cut || window->is_outside || window->offsets) streams &= ~(1U << window->port);
        if (!window->is_cut && !window->is_outside) {
            lead(port, window->data, window->row, window->column);
        } else if (window->is_outside && !window->other && !window->is_store) {
            lead(port, zeros, 0, 0);
        } else {
            lead(port, pass->strips[window->port], 0, 0);
            if (!window->is_store) pass->program->isa->fill(port->data, window->other, pass->strip, window->size);
        }
    }
    if (by_rows)
        run_by_rows(pass, area, streams);
    else
        run_stages(pass, streams, *area);
}

/* The rows from `top` on that lie alike in every window. */
static uint32_t end_of_band(const Pass *pass, uint32_t top) {
    uint32_t bottom = pass->chain->rows;
    for (const Window *window = pass->windows; window < pass->windows + pass->window_count; window++)
        if (top < window->live.bottom)
            bottom = TLY_MIN(bottom, top < window->live.top ? window->live.top : window->live.bottom);
    return bottom;
}

void tly_run_windows(Pass *pass) {
    const Chain *chain = pass->chain;
    for (Window *window = pass->windows; window < pass->windows + pass->window_count; window++) {
        window->data = pass->ports[window->port].data;
        window->row = pass->ports[window->port].row;
        window->column = pass->ports[window->port].column;
    }
    for (uint32_t top = 0, bottom; top < chain->rows; top = bottom) {
        bottom = end_of_band(pass, top);
        for (uint32_t left = 0; left < chain->columns;) {
            Area area = {top, bottom, left, chain->columns};
            if (narrow_area(pass, &area)) run_part(pass, &area);
            left = area.right;
        }
    }
}
