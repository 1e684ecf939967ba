/* Clocks against plain arrays, and what sharing saves. */
#include <criterion/criterion.h>
#include <string.h>

#include "interp/checkers/clock.h"
#include "interp/checkers/map.h"

Test(clock, agrees_with_arrays_under_random_steps) {
    enum { PROGRAMS = 300, CLOCKS = 6, STEPS = 4000 };
    Clocks clocks = tly_clocks_for(PROGRAMS);
    Clock *tries[CLOCKS] = {0};
    uint32_t arrays[CLOCKS][PROGRAMS] = {{0}};
    for (uint32_t step = 1; step <= STEPS; step++) {
        uint64_t random = mix_words(step, 0);
        uint32_t to = random % CLOCKS, from = (random >> 8) % CLOCKS, program = (random >> 16) % PROGRAMS;
        uint32_t action = random >> 60;
        if (action < 8) {
            tly_clock_advance(&clocks, &tries[to], program, step);
            arrays[to][program] = step;
        } else if (action < 14) {
            tly_clock_join(&clocks, &tries[to], tries[from]);
            for (unsigned i = 0; i < PROGRAMS; i++) arrays[to][i] = TLY_MAX(arrays[to][i], arrays[from][i]);
        } else {
            tly_clock_assign(&clocks, &tries[to], action == 14 ? tries[from] : NULL);
            for (unsigned i = 0; i < PROGRAMS; i++) arrays[to][i] = action == 14 ? arrays[from][i] : 0;
        }
        unsigned wrong = 0;
        for (unsigned which = 0; which < CLOCKS; which++)
            for (unsigned i = 0; i < PROGRAMS; i++)
                wrong += tly_clock_time(&clocks, tries[which], i) != arrays[which][i];
        if (wrong) cr_assert_fail("%u entries are wrong after step %u", wrong, step);
    }
    tly_arena_free(&clocks.arena);
}

Test(clock, a_counter_that_every_program_bumps_makes_one_path_for_each) {
    enum { PROGRAMS = 100000 };
    Clocks clocks = tly_clocks_for(PROGRAMS);
    Clock *counter = NULL, *own = NULL;
    for (uint32_t program = 0; program < PROGRAMS; program++) {
        tly_clock_join(&clocks, &own, counter);
        tly_clock_advance(&clocks, &own, program, 1);
        tly_clock_assign(&clocks, &counter, own);
        tly_clock_assign(&clocks, &own, NULL);
    }
    cr_expect_eq(tly_clock_time(&clocks, counter, 0) + tly_clock_time(&clocks, counter, PROGRAMS - 1), 2);
    cr_expect_eq(clocks.next_serial - 1, (uint64_t)PROGRAMS * (clocks.height + 1));
    cr_expect_leq(clocks.bytes, (size_t)6 * PROGRAMS);
    tly_arena_free(&clocks.arena);
}
