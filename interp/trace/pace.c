/* The stride follows from what programs have cost so far. It is jittered, or it might keep to one column of a grid. */
#include "interp/trace/pace.h"

#include "compiler/ir/arena.h"
#include "interp/checkers/map.h"

void tly_pace_advance(Pace *pace, uint64_t index, uint64_t programs) {
    uint64_t left = programs - 1 - index, each = pace->spent / ++pace->taken + 1;
    uint64_t affordable = TLY_MIN((pace->budget - TLY_MIN(pace->spent, pace->budget)) / each,
                                  pace->limit - TLY_MIN(pace->taken, pace->limit));
    uint64_t stride = 1;
    if (index && affordable < left) {
        /* Rounding up or down at random keeps the mean. */
        uint64_t chance = mix_words(index, programs), mean = affordable ? left / affordable : left;
        stride = affordable < 2 ? left : mean + (chance % affordable < left % affordable);
        if (affordable >= 2) stride += (chance >> 20) % (mean / 2 * 2 + 1) - mean / 2;
        stride = TLY_MIN(stride, left);
    }
    pace->next = index + stride;
}
