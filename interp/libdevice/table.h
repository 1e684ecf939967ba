/* The table that functions.def becomes, once for each instruction set. */
#pragma once

#include "interp/libdevice/libdevice.h"

/* A row without a symbol ends the table. */
typedef struct {
    const char *symbol;
    TlyExternFn run;
    uint8_t arity;
    uint8_t result, first, others; /* TlyElem */
} TlyExternRow;

extern const TlyExternRow tly_libdevice_portable[], tly_libdevice_avx2[], tly_libdevice_avx512[];

/* The function of a row that is known to exist, built for the machine's best instruction set. */
TlyExternFn tly_libdevice_builtin(const char *symbol);
