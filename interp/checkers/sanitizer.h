/* The sanitizer: one observer that runs every checker over one launch, and gathers what they find. */
#pragma once

#include "interp/observer.h"

typedef enum {
#define KIND(id, name, fix) TLY_FOUND_##id,
#include "interp/checkers/kinds.def"
    TLY_FINDING_KINDS
} TlyFindingKind;

const char *tly_finding_name(TlyFindingKind kind);

enum { TLY_MAX_VIEW_RANK = 64, TLY_MAX_NOTES = 16 };

/* The elements of an array argument. The first is at the argument's address. */
typedef struct {
    const char *name;
    uint32_t item_size; /* 0 if the shape is not known: then the whole storage counts */
    uint32_t rank;
    const int64_t *shape, *strides; /* strides are in bytes */
} TlyView;

/* Something that a program did. The texts that do not apply are empty. */
typedef struct {
    const TlyLoc *loc; /* or NULL */
    char text[400];
    bool has_program;
    uint32_t program[3];
    char lane[8 * TLY_MAX_RANK]; /* "[row, column]" */
    char element[400];           /* "argument[row, column]" */
    int argument;                /* that the element is of, or -1 */
} TlyNote;

/* The first note is the line to fix, with the program, lane and element at which the fault showed. */
typedef struct TlyFinding {
    TlyFindingKind kind;
    const char *fix;
    uint64_t count; /* of the ops executed that showed it */
    uint32_t note_count;
    TlyNote notes[TLY_MAX_NOTES];
} TlyFinding;

typedef enum { TLY_FINDING_IGNORED, TLY_FINDING_WANTED, TLY_FINDING_FATAL /* end the launch */ } TlyReception;

typedef struct {
    const TlyView *views; /* one for each argument */
    bool finds_non_finite;
    uint64_t shuffle_seed;
    void *context;
    /* Hears of each finding once, while its program is still at the fault. Its `count` goes on growing, and it lives
     * as long as the sanitizer. */
    TlyReception (*report)(void *context, TlyProgram *program, const TlyOp *op, const TlyFinding *finding);
} TlySanitizerOptions;

typedef struct TlySanitizer TlySanitizer;

/* `func` is the kernel's inlined and unoptimized IR. It, the launch and the views must outlive the sanitizer. */
TlySanitizer *tly_sanitizer_create(const TlyFunc *func, const TlyLaunch *launch, const TlySanitizerOptions *options,
                                   TlyError *error);
void tly_sanitizer_destroy(TlySanitizer *sanitizer);

/* For launch->observer. */
const TlyObserver *tly_sanitizer_observer(const TlySanitizer *sanitizer);

/* True if it ended the launch, which then fails as interrupted, at a finding that nothing can run past. */
bool tly_sanitizer_has_stopped(const TlySanitizer *sanitizer);

/* The memory that it holds to remember accesses and their order. */
size_t tly_sanitizer_shadow_bytes(const TlySanitizer *sanitizer);
