/* Records a launch for the page that docs/trace.md describes. Every program that runs is charted and tallied, and
 * some are also followed step by step. Where a budget is short, both are samples of the grid.
 *
 * The launch's results are then incomplete, so it should run on copies of its arrays. */
#pragma once

#include "interp/checkers/sanitizer.h"
#include "interp/trace/heap.h"
#include "interp/trace/sites.h"

/* What the source says of a site. */
typedef struct {
    int32_t statement; /* a step begins where this changes; -1 never begins one */
    uint32_t account;  /* where its bytes and FLOPs are tallied */
    bool is_shown;
} TlyTraceRole;

typedef struct {
    TlyView view; /* of rank 1 or more */
    TlyArg place;
    int argument; /* or -1 if it is reached only through pointers in memory */
} TlyTraceArray;

typedef struct {
    const TlyTraceRole *roles; /* by site */
    const TlyTraceArray *arrays;
    const uint64_t *wanted; /* programs to follow whatever the budget, in ascending order */
    uint32_t role_count, array_count, wanted_count;
    uint64_t work;     /* for running programs, in about nanoseconds; twice as much ends the launch */
    uint64_t bytes;    /* for steps; they never take much more than twice as many */
    uint32_t followed; /* the most programs, besides those wanted */
} TlyTraceOptions;

typedef enum {
    TLY_TRACE_STEP,    /* `piece` counts the steps that were left out before it */
    TLY_TRACE_VALUE,   /* a tile, or 0 if there was no room; if it has pointers, they are into `array` */
    TLY_TRACE_OFFSETS, /* an access's pointers, into `array` */
    TLY_TRACE_LANES,   /* a TlyTraceMark for each lane of an access */
    TLY_TRACE_COUNTS,  /* `piece` counts an access's live lanes, and `array` those of them that stray */
    TLY_TRACE_CELLS,   /* the runs of cells of `array` that an access touched */
} TlyTraceKind;

typedef struct {
    uint32_t kind, site;
    Piece piece;
    int32_t array; /* or -1 */
} TlyTraceEvent;

typedef struct {
    uint16_t first, count, marks;
} TlyTraceRun;

typedef struct {
    double read, written, flops;
} TlyTraceTally;

/* An array's elements in row-major order, as rows of cells. Some rows follow its end, for lanes that point there. */
typedef struct {
    uint64_t columns;                 /* elements in a row */
    uint32_t row_shift, column_shift; /* log2 of the rows and columns in a cell */
    uint32_t width, height;           /* in cells */
    uint64_t elsewhere;               /* live lanes that pointed at no cell */
    Piece marks;                      /* by cell, a byte; */
    Piece sharers, owners;            /* and as uint32_t, how many programs touched it, and the last to do so */
} TlyTraceChart;

typedef struct {
    uint32_t id[3];
    bool has_ended;
    Piece events;
    Piece tallies; /* by account */
    Piece cells;   /* by array, a Piece of runs */
} TlyTraceProgram;

typedef struct {
    const char *heap;
    size_t heap_size;
    uint64_t started; /* programs */
    uint64_t covered; /* the programs that those stand for */
    bool is_cut;      /* the budget ended the launch */
    Piece tallies;    /* by account, of the programs that are covered */
    const TlyTraceChart *charts;
    const TlyTraceProgram *programs;
    uint32_t program_count;
    bool has_fault;
    uint32_t faulty[3];
} TlyRecording;

typedef struct TlyRecorder TlyRecorder;

/* `func` is what an observed launch runs. The options must outlive the recorder. It becomes launch->observer. */
TlyRecorder *tly_recorder_create(const TlyFunc *func, TlyLaunch *launch, const TlyTraceOptions *options,
                                 TlyError *error);
/* After the launch, however that ended. The recording lives as long as the recorder. False if memory ran out. */
bool tly_recorder_finish(TlyRecorder *recorder, TlyRecording *recording);
void tly_recorder_destroy(TlyRecorder *recorder);
