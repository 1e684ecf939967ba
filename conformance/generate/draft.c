/* Adding lines and parameters to a draft, and the pieces of text that every kernel needs. */
#include "conformance/generate/draft.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Draft *tly_draft_create(TlyArena *arena, const char *target, TlyError *error) {
    Draft *d = TLY_NEW(arena, Draft, 1);
    if (!d) tly_fail_memory(error);
    if (!d || !tly_target_find(target, &d->target, error)) return NULL;
    d->arena = arena;
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (!(d->target.missing_elems >> dtypes[dtype].elem & 1)) d->dtypes |= ONLY(dtype);
    return d;
}

void tly_draft_restart(Draft *d, TlyArena *arena, uint64_t seed) {
    d->arena = arena;
    d->random = seed;
    d->line_count = d->param_count = 0;
    d->stages = d->grid[0] = d->grid[1] = d->grid[2] = 1;
    d->options = "";
    d->ir = NULL;
    d->floats_race = false;
    d->parent = NO_LINE;
    d->slot = (Counter){NULL, 1};
}

void tly_draft_grid(Draft *d, unsigned x, unsigned y, unsigned z) {
    memcpy(d->grid, (unsigned[]){x, y, z}, sizeof d->grid);
    if (x * y * z == 1) return;
    const char *outer = z > 1 ? TEXT("(tl.program_id(2) * %u + tl.program_id(1))", y) : "tl.program_id(1)";
    const char *number = y * z > 1 ? TEXT("%s * tl.num_programs(0) + tl.program_id(0)", outer) : "tl.program_id(0)";
    d->slot = (Counter){tly_define(d, number)->name, x * y * z};
}

static bool is_word_character(char c) { return isalnum((unsigned char)c) || c == '_' || c == '.'; }

int tly_next_name(const char **text, const char *letters) {
    for (const char *at = *text; *at;) {
        if (strchr(letters, *at) && isdigit((unsigned char)at[1])) {
            char *end = NULL;
            long number = strtol(at + 1, &end, 10);
            *text = end;
            return (int)number;
        }
        if (!is_word_character(*at))
            at++;
        else
            while (is_word_character(*at)) at++;
    }
    return -1;
}

const char *tly_textf(Draft *d, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : TLY_NEW(d->arena, char, (size_t)length + 1);
    d->failed |= !text;
    if (!text) return "";
    va_start(args, format);
    (void)vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

const char *tly_substitute(Draft *d, const char *pattern, const char *const *parts) {
    const char *text = "";
    for (const char *mark; (mark = strchr(pattern, '$')); pattern = mark + 2)
        text = TEXT("%s%.*s%s", text, (int)(mark - pattern), pattern, parts[mark[1] - '0']);
    return TEXT("%s%s", text, pattern);
}

const char *tly_joined(Draft *d, const char *left, const char *separator, const char *right) {
    return left && right ? TEXT("%s%s%s", left, separator, right) : left ? left : right;
}

const char *tly_list_text(Draft *d, const char *const *items, unsigned count) {
    const char *text = NULL;
    for (unsigned i = 0; i < count; i++) text = tly_joined(d, text, ", ", items[i]);
    return TEXT("[%s]", text ? text : "");
}

const char *tly_numbers_text(Draft *d, const unsigned *numbers, unsigned count) {
    const char *items[TLY_MAX_RANK] = {0};
    for (unsigned i = 0; i < count; i++) items[i] = TEXT("%u", numbers[i]);
    return tly_list_text(d, items, count);
}

const char *tly_extents_text(Draft *d, Shape shape) {
    unsigned extents[TLY_MAX_RANK] = {0};
    for (unsigned axis = 0; axis < shape.rank; axis++) extents[axis] = tly_extent(shape, axis);
    return tly_numbers_text(d, extents, shape.rank);
}

Line *tly_add_line(Draft *d, const char *text) {
    if (d->line_count == MAX_LINES) {
        d->failed = true;
        d->line_count--;
    }
    const char *rest = text;
    for (int used; (used = tly_next_name(&rest, "v")) >= 0;) d->lines[TLY_MIN(used, MAX_LINES - 1)].uses++;
    Line *line = &d->lines[d->line_count];
    *line = (Line){TEXT("v%u", d->line_count), text, d->parent, NO_LINE, NO_LINE, d->slot};
    d->line_count++;
    return line;
}

Line *tly_add_effect(Draft *d, const char *text) {
    Line *line = tly_add_line(d, text);
    line->is_effect = true;
    return line;
}

Line *tly_define(Draft *d, const char *expression) {
    return tly_add_line(d, TEXT("v%u = %s", d->line_count, expression));
}

static const char *add_param(Draft *d, char letter, const char *argument) {
    if (d->param_count == MAX_PARAMS) {
        d->failed = true;
        d->param_count--;
    }
    Param *param = &d->params[d->param_count];
    *param = (Param){TEXT("%c%u", letter, d->param_count), argument};
    d->param_count++;
    return param->name;
}

const char *tly_array_param(Draft *d, DType dtype, size_t count, Fill fill) {
    const char *range = fill.low || fill.high ? TEXT(", %d, %d", fill.low, fill.high) : "";
    const char *skip = fill.skip ? TEXT(", skip=%u", fill.skip) : "";
    return add_param(d, 'p',
                     TEXT("Array(\"%s\", %zu, \"%s\"%s, seed=%u%s)", name_of(dtype), count, fill_names[fill.kind],
                          range, below(d, 100000), skip));
}

const char *tly_scalar_param(Draft *d, int64_t value) { return add_param(d, 's', TEXT("%" PRId64, value)); }

const char *tly_descriptor_param(Draft *d, const char *extents, const char *strides, Shape block, const char *padding) {
    const char *array = d->params[--d->param_count].argument;
    return add_param(
        d, 'd',
        TEXT("Descriptor(%s, %s, %s, %s, \"%s\")", array, extents, strides, tly_extents_text(d, block), padding));
}

const char *tly_axis_subscript(Draft *d, unsigned rank, unsigned axis) {
    const char *items[TLY_MAX_RANK] = {0};
    for (unsigned i = 0; i < rank; i++) items[i] = i == axis ? ":" : "None";
    return rank == 1 ? "" : tly_list_text(d, items, rank);
}

const char *tly_axis_range(Draft *d, Shape shape, unsigned axis) {
    return TEXT("tl.arange(0, %u)%s", tly_extent(shape, axis), tly_axis_subscript(d, shape.rank, axis));
}

const char *tly_lane_numbers(Draft *d, Shape shape) {
    const char *sum = NULL;
    size_t stride = tly_lanes(shape);
    for (unsigned axis = 0; axis < shape.rank; axis++) {
        stride /= tly_extent(shape, axis);
        const char *range = tly_axis_range(d, shape, axis);
        sum = tly_joined(d, sum, " + ", stride > 1 ? TEXT("%s * %zu", range, stride) : range);
    }
    return sum;
}

const char *tly_plain_pointers(Draft *d, DType dtype, Shape shape, Counter slot, Fill fill) {
    const char *start = tly_array_param(d, dtype, tly_lanes(shape) * slot.count, fill);
    if (slot.text) start = TEXT("%s + %s * %zu", start, slot.text, tly_lanes(shape));
    return tly_joined(d, start, " + ", tly_lane_numbers(d, shape));
}

Shape tly_random_shape(Draft *d, unsigned rank, unsigned log2_lanes) {
    Shape shape = {.rank = (uint8_t)rank};
    /* Handing out runs of bits makes long, thin tiles as likely as square ones. */
    while (rank && log2_lanes) {
        unsigned run = between(d, 1, TLY_MIN(log2_lanes, 3));
        shape.log2_shape[below(d, rank)] += run;
        log2_lanes -= run;
    }
    return shape;
}

void tly_random_order(Draft *d, unsigned *order, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        unsigned place = below(d, i + 1);
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
}

DType tly_random_dtype(Draft *d, DTypes set) {
    set &= d->dtypes;
    for (unsigned skipped = set ? below(d, (size_t)__builtin_popcount(set)) : 0; skipped; skipped--) set &= set - 1;
    return set ? (DType)__builtin_ctz(set) : FP32;
}
