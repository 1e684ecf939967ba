/* Which addresses are the elements of a strided array, and what their indices are. */
#pragma once

#include "interp/checkers/sanitizer.h"

typedef struct {
    uint64_t low, high;
} Interval;

static inline bool holds(Interval interval, uint64_t address, uint64_t size) {
    return address >= interval.low && address < interval.high && size <= interval.high - address;
}

typedef struct {
    uint64_t extent, stride; /* the stride is positive */
    uint64_t span;           /* of one step along it, in bytes */
    uint32_t axis;           /* of the view */
} Step;

/* A view's axes that lead anywhere, by falling stride. */
typedef struct {
    const TlyView *view;
    uint64_t address; /* of the element whose indices are all 0 */
    Interval hull;    /* empty if it has no elements */
    Step *steps;
    uint32_t step_count;
    uint32_t outer_count; /* the steps after these make up runs with no gaps */
    uint64_t run;         /* bytes */
} Elements;

bool tly_elements_init(Elements *elements, const TlyView *view, const TlyArg *arg, TlyArena *arena);

/* Elements with no gaps between them, around an address. Empty if the address is in no element. */
Interval tly_elements_run(const Elements *elements, uint64_t address);

/* Fills in the view's indices, which start as 0, and gives the bytes left over. The view's shape is known. */
int64_t tly_elements_locate(const Elements *elements, uint64_t address, int64_t *indices);

/* Writes "name[row, column]". For an address in no element, some index is out of range, or a remainder follows. */
void tly_elements_name(const Elements *elements, uint64_t address, size_t access_size, char *text, size_t capacity);
