/* How many threads a launch gets. */
#pragma once

#include "interp/plan.h"

enum { MAX_THREADS = 256 };

typedef struct {
    unsigned count;
    bool is_compared; /* its time decides between one thread and many, for later launches */
    uint64_t start;   /* nanoseconds */
    bool is_trial;    /* it goes the way that has been the slower */
} Threads;

unsigned tly_core_count(void);
/* What the launch gets unless the clock speaks against it. */
unsigned tly_most_threads(const Plan *plan, const TlyLaunch *launch, uint64_t programs);
Threads tly_choose_threads(const Plan *plan, const TlyLaunch *launch, uint64_t programs);
/* `program_ns` is the launching thread's processor time for each program, or 0. */
void tly_note_launch(const Plan *plan, Threads threads, uint64_t programs, double program_ns);
