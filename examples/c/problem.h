/* The input of both programs, and the check of their output. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdio.h>

enum { ROWS = 6, COLUMNS = 1000 };

static float x[ROWS][COLUMNS], y[ROWS][COLUMNS];

static void fill_input(void) {
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) x[row][column] = (float)((row + 7 * column) % 23) / 4;
}

static bool check_output(void) {
    int wrong = 0;
    for (int row = 0; row < ROWS; row++) {
        double sum = 0;
        for (int column = 0; column < COLUMNS; column++) sum += exp((double)x[row][column]);
        for (int column = 0; column < COLUMNS; column++)
            wrong += !(fabs(y[row][column] * sum / exp((double)x[row][column]) - 1) < 1e-5);
    }
    printf("%d of %d values are right\n", ROWS * COLUMNS - wrong, ROWS * COLUMNS);
    return !wrong;
}
