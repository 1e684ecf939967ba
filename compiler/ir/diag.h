/* Source locations, and the error record that every fallible function fills in. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include "compiler/ir/arena.h"

/* Immutable, and owned by a module's arena. Lines count from 1; columns are bytes, from 0. */
typedef struct TlyLoc {
    const char *file;
    const char *function; /* NULL if unknown */
    uint32_t line, column;
    const struct TlyLoc *caller; /* the call that this code was inlined into */
} TlyLoc;

typedef enum {
    TLY_OK,
    TLY_ERROR_PROGRAM,     /* the kernel or IR text breaks a rule of the language */
    TLY_ERROR_LIMIT,       /* input past a stated limit */
    TLY_ERROR_ARGUMENT,    /* a launch's arguments or grid */
    TLY_ERROR_BOUNDS,      /* an access outside its storage */
    TLY_ERROR_ASSERT,      /* a device assertion failed */
    TLY_ERROR_INTERRUPTED, /* the host asked the launch to stop */
    TLY_ERROR_MEMORY,
} TlyErrorKind;

enum { TLY_MESSAGE_SIZE = 768 };

/* Zero-initialise before use. The first failure is kept. */
typedef struct {
    TlyErrorKind kind;
    const TlyLoc *loc; /* may be NULL; lives as long as its module */
    char message[TLY_MESSAGE_SIZE];
} TlyError;

/* These return false, so that a caller can `return tly_fail(...)`. */
bool tly_fail(TlyError *error, TlyErrorKind kind, const TlyLoc *loc, const char *format, ...) TLY_PRINTF(4);
bool tly_vfail(TlyError *error, TlyErrorKind kind, const TlyLoc *loc, const char *format, va_list args);
bool tly_fail_memory(TlyError *error);
