/* Runs a chain whose masks have edges. Only the strips that an edge cuts are copied. */
#include "interp/chains/pass.h"

/* Copies the live lanes of one strip between a window's memory and its port's own strip. */
static void move_cut(Pass *pass, const Window *window, const Area *area) {
    size_t size = window->size, first = TLY_MAX(window->live.left, area->left),
           bytes = (TLY_MIN(window->live.right, area->right) - first) * size;
    char *strip = pass->strips[window->port] + (first - area->left) * size,
         *memory = row_of(&pass->ports[window->port], area->top) + (first & window->mask) * size;
    pass->program->isa->copy_bytes(window->is_store ? memory : strip, window->is_store ? strip : memory, bytes);
}

static void run_cut(Pass *pass, uint32_t moving, const Area *area) {
    const Window *end = pass->windows + pass->window_count;
    for (uint32_t row = area->top; row < area->bottom; row++) {
        Area part = {row, row + 1, area->left, area->right};
        for (const Window *window = pass->windows; window < end; window++)
            if (window->is_cut && !window->is_store) move_cut(pass, window, &part);
        run_stages(pass, moving, &part);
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
    uint32_t moving = pass->moving;
    bool is_cut = false;
    for (const Window *window = pass->windows; window < pass->windows + pass->window_count; window++) {
        Port *port = &pass->ports[window->port];
        is_cut |= window->is_cut;
        port->mask = window->mask;
        if (!window->is_cut && !window->is_outside) continue;
        bool is_zero = window->is_outside && !window->other && !window->is_store;
        moving &= ~(1U << window->port);
        lead(port, is_zero ? zeros : pass->strips[window->port], 0);
        if (!is_zero && !window->is_store) pass->program->isa->fill(port->at, window->other, pass->strip, window->size);
    }
    (is_cut ? run_cut : run_stages)(pass, moving, area);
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
    for (uint32_t top = 0, bottom; top < chain->rows; top = bottom) {
        bottom = pass->is_ordered ? top + 1 : end_of_band(pass, top);
        for (uint32_t left = 0; left < chain->columns;) {
            Area area = {top, bottom, left, chain->columns};
            if (narrow_area(pass, &area)) run_part(pass, &area);
            left = area.right;
        }
    }
}
