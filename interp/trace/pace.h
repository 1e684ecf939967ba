/* Picks programs in ascending order, spread so that a budget lasts to the end of the grid. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t budget, limit; /* on the cost, and on the number of programs */
    uint64_t spent, taken;
    uint64_t next; /* the program that it wants */
} Pace;

/* Counts program `index` as taken, and moves `next` past it. The first two programs and the last are always wanted,
 * and all of them while the budget allows. */
void tly_pace_advance(Pace *pace, uint64_t index, uint64_t programs);
