/* Vector clocks: for each program, the latest of its times that is known to have passed.
 *
 * A clock is an immutable trie, and clocks share every node that they can. So a million programs that each pass one
 * clock on, adding themselves, copy one path each rather than a million entries. NULL is the clock of zeros. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "compiler/ir/arena.h"

typedef struct Clock Clock;
typedef struct Join Join;

/* What the clocks of one launch come from. Once it has run out of memory, results are meaningless but safe. */
typedef struct {
    TlyArena arena;
    Clock *free;
    Join *joins; /* recent results */
    uint64_t next_serial;
    size_t bytes;
    unsigned height;
    bool is_exhausted;
} Clocks;

Clocks tly_clocks_for(uint32_t programs);

uint32_t tly_clock_time(const Clocks *clocks, const Clock *clock, uint32_t program);

/* These replace *clock, which holds one reference. */
void tly_clock_advance(Clocks *clocks, Clock **clock, uint32_t program, uint32_t time);
void tly_clock_join(Clocks *clocks, Clock **clock, Clock *other);
void tly_clock_assign(Clocks *clocks, Clock **clock, Clock *other);
