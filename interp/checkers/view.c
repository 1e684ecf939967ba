/* Where no axes interleave, each index follows by division. Where they do, as in a sliding window, a few are tried. */
#include "interp/checkers/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A view so tangled that this many tries settle nothing is given the benefit of the doubt. */
enum { MAX_TRIES = 1 << 12 };

static int by_falling_stride(const void *a, const void *b) {
    const Step *left = a, *right = b;
    if (left->stride == right->stride) return left->axis < right->axis ? -1 : 1;
    return left->stride > right->stride ? -1 : 1;
}

bool tly_elements_init(Elements *elements, const TlyView *view, const TlyArg *arg, TlyArena *arena) {
    uint64_t begin = (uintptr_t)arg->storage.begin;
    *elements = (Elements){view, arg->bits, {begin, begin + arg->storage.size}, .run = arg->storage.size};
    if (!view->item_size) return true;
    if (!(elements->steps = TLY_NEW(arena, Step, view->rank))) return false;
    uint64_t low = arg->bits, span = elements->run = view->item_size;
    bool is_empty = false;
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        uint64_t extent = (uint64_t)view->shape[axis], stride = (uint64_t)llabs(view->strides[axis]);
        is_empty |= !extent;
        if (extent < 2 || !stride) continue;
        if (view->strides[axis] < 0) low -= stride * (extent - 1);
        elements->steps[elements->step_count++] = (Step){extent, stride, .axis = axis};
    }
    qsort(elements->steps, elements->step_count, sizeof(Step), by_falling_stride);
    elements->outer_count = elements->step_count;
    for (uint32_t i = elements->step_count; i-- > 0;) {
        Step *step = &elements->steps[i];
        step->span = span;
        span += step->stride * (step->extent - 1);
        if (elements->outer_count != i + 1 || step->stride > step->span) continue;
        elements->outer_count = i;
        elements->run = span;
    }
    elements->hull = (Interval){low, is_empty ? low : low + span};
    return true;
}

/* Looks for indices along the first `count` steps, from `level` on, that leave less of *offset than the last spans. */
static bool search(const Elements *elements, uint32_t level, uint32_t count, uint64_t *offset, uint64_t *indices,
                   uint32_t *tries) {
    if (level == count) return true;
    const Step *step = &elements->steps[level];
    for (uint64_t index = TLY_MIN(*offset / step->stride, step->extent - 1) + 1; index-- > 0 && *tries;) {
        uint64_t rest = *offset - index * step->stride;
        if (rest >= step->span) break;
        --*tries;
        if (!search(elements, level + 1, count, &rest, indices, tries)) continue;
        indices[level] = index;
        *offset = rest;
        return true;
    }
    return false;
}

Interval tly_elements_run(const Elements *elements, uint64_t address) {
    if (!holds(elements->hull, address, 1)) return (Interval){0};
    uint64_t offset = address - elements->hull.low, indices[TLY_MAX_VIEW_RANK];
    uint32_t tries = MAX_TRIES;
    if (search(elements, 0, elements->outer_count, &offset, indices, &tries))
        return (Interval){address - offset, address - offset + elements->run};
    return tries ? (Interval){0} : (Interval){address, address + elements->view->item_size};
}

static int64_t floor_divide(int64_t value, int64_t by) { return value / by - (value % by < 0); }

int64_t tly_elements_locate(const Elements *elements, uint64_t address, int64_t *indices) {
    const TlyView *view = elements->view;
    uint64_t offset = address - elements->hull.low, along[TLY_MAX_VIEW_RANK];
    uint32_t tries = MAX_TRIES;
    bool is_element =
        holds(elements->hull, address, 1) && search(elements, 0, elements->step_count, &offset, along, &tries);
    for (uint32_t i = 0; i < elements->step_count; i++) {
        const Step *step = &elements->steps[i];
        if (!is_element) {
            /* Just before a row reads better as its column -1 than as a column of the row above, past the end. */
            uint64_t lead =
                i + 1 < elements->step_count && step->stride > step->span ? (step->stride - step->span) / 2 : 0;
            along[i] = (uint64_t)floor_divide((int64_t)(offset + lead), (int64_t)step->stride);
            offset -= along[i] * step->stride;
        }
        indices[step->axis] = (int64_t)(view->strides[step->axis] < 0 ? step->extent - 1 - along[i] : along[i]);
    }
    if (elements->step_count || !view->rank || view->strides[view->rank - 1] != view->item_size) return (int64_t)offset;
    indices[view->rank - 1] = floor_divide((int64_t)offset, view->item_size);
    return (int64_t)(offset - (uint64_t)indices[view->rank - 1] * view->item_size);
}

void tly_elements_name(const Elements *elements, uint64_t address, size_t access_size, char *text, size_t capacity) {
    const TlyView *view = elements->view;
    char name[128 + 24 * TLY_MAX_VIEW_RANK];
    int64_t indices[TLY_MAX_VIEW_RANK] = {0}, unit = view->item_size ? view->item_size : (int64_t)access_size;
    int64_t rest =
        view->item_size ? tly_elements_locate(elements, address, indices) : (int64_t)(address - elements->address);
    int used = snprintf(name, sizeof name, "%.100s", view->name);
    for (uint32_t axis = 0; axis < view->rank; axis++)
        used += snprintf(name + used, sizeof name - used, "%s%" PRId64 "%s", axis ? ", " : "[", indices[axis],
                         axis + 1 == view->rank ? "]" : "");
    int64_t amount = rest % unit ? rest : rest / unit;
    uint64_t magnitude = amount < 0 ? 0 - (uint64_t)amount : (uint64_t)amount;
    if (rest)
        snprintf(name + used, sizeof name - used, " %c %" PRIu64 " %s%s", amount < 0 ? '-' : '+', magnitude,
                 rest % unit ? "byte" : "element", magnitude == 1 ? "" : "s");
    snprintf(text, capacity, "%s", name);
}
