#include "compiler/ir/diag.h"

#include <stdio.h>

bool tly_vfail(TlyError *error, TlyErrorKind kind, const TlyLoc *loc, const char *format, va_list args) {
    if (error->kind) return false;
    error->kind = kind;
    error->loc = loc;
    vsnprintf(error->message, sizeof error->message, format, args);
    return false;
}

bool tly_fail(TlyError *error, TlyErrorKind kind, const TlyLoc *loc, const char *format, ...) {
    va_list args;
    va_start(args, format);
    tly_vfail(error, kind, loc, format, args);
    va_end(args);
    return false;
}

bool tly_fail_memory(TlyError *error) { return tly_fail(error, TLY_ERROR_MEMORY, NULL, "out of memory"); }
