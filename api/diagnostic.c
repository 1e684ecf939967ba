/* A diagnostic: a copy of an error that outlives the module that it points into. */
#include <stdlib.h>

#include "api/api.h"
#include "compiler/ir/writer.h"

struct TlyDiagnostic {
    int kind;
    char *text;
    size_t depth;
    TlyLoc *chain; /* innermost first */
    TlyArena arena;
};

static const TlyDiagnostic no_memory = {TLY_DIAGNOSTIC_MEMORY, "out of memory"};

TlyDiagnostic *tly_out_of_memory(void) { return (TlyDiagnostic *)&no_memory; }

static bool copy_chain(TlyDiagnostic *diagnostic, const TlyLoc *innermost) {
    for (const TlyLoc *loc = innermost; loc; loc = loc->caller) diagnostic->depth++;
    TlyLoc *copy = diagnostic->chain = TLY_NEW(&diagnostic->arena, TlyLoc, diagnostic->depth);
    if (!copy) return false;
    for (const TlyLoc *loc = innermost; loc; loc = loc->caller, copy++) {
        const char *file = tly_arena_strdup(&diagnostic->arena, loc->file ? loc->file : "<unknown>");
        *copy = (TlyLoc){file, .line = loc->line, .column = loc->column + 1};
        if (!file) return false;
    }
    return true;
}

static bool write_text(TlyDiagnostic *diagnostic, const char *message) {
    TlyWriter out = {0};
    tly_write(&out, message);
    for (size_t i = 0; i < diagnostic->depth; i++) {
        const TlyLoc *loc = &diagnostic->chain[i];
        tly_writef(&out, "\n  %s %s:%u:%u", i ? "called from" : "at", loc->file, loc->line, loc->column);
    }
    return (diagnostic->text = tly_writer_finish(&out));
}

static TlyDiagnostic *diagnose(const TlyError *error, int otherwise) {
    static const uint8_t kinds[TLY_ERROR_MEMORY + 1] = {
        [TLY_ERROR_LIMIT] = TLY_DIAGNOSTIC_LIMIT,   [TLY_ERROR_ARGUMENT] = TLY_DIAGNOSTIC_ARGUMENT,
        [TLY_ERROR_BOUNDS] = TLY_DIAGNOSTIC_BOUNDS, [TLY_ERROR_ASSERT] = TLY_DIAGNOSTIC_ASSERT,
        [TLY_ERROR_MEMORY] = TLY_DIAGNOSTIC_MEMORY,
    };
    if (!error->kind) return NULL;
    TlyDiagnostic *diagnostic = calloc(1, sizeof *diagnostic);
    if (diagnostic && copy_chain(diagnostic, error->loc) && write_text(diagnostic, error->message)) {
        diagnostic->kind = error->kind < TLY_COUNT(kinds) && kinds[error->kind] ? kinds[error->kind] : otherwise;
        return diagnostic;
    }
    tly_diagnostic_free(diagnostic);
    return tly_out_of_memory();
}

TlyDiagnostic *tly_diagnose(const TlyError *error) { return diagnose(error, TLY_DIAGNOSTIC_PROGRAM); }
TlyDiagnostic *tly_diagnose_system(const TlyError *error) { return diagnose(error, TLY_DIAGNOSTIC_SYSTEM); }

TlyDiagnostic *tly_api_refuse(const char *format, ...) {
    TlyError error = {0};
    va_list args;
    va_start(args, format);
    tly_vfail(&error, TLY_ERROR_ARGUMENT, NULL, format, args);
    va_end(args);
    return tly_diagnose(&error);
}

int tly_diagnostic_kind(const TlyDiagnostic *diagnostic) { return diagnostic ? diagnostic->kind : 0; }
const char *tly_diagnostic_text(const TlyDiagnostic *diagnostic) { return diagnostic ? diagnostic->text : ""; }

const char *tly_diagnostic_location(const TlyDiagnostic *diagnostic, size_t depth, uint32_t *line, uint32_t *column) {
    if (!diagnostic || depth >= diagnostic->depth) return NULL;
    if (line) *line = diagnostic->chain[depth].line;
    if (column) *column = diagnostic->chain[depth].column;
    return diagnostic->chain[depth].file;
}

void tly_diagnostic_free(TlyDiagnostic *diagnostic) {
    if (!diagnostic || diagnostic == &no_memory) return;
    tly_arena_free(&diagnostic->arena);
    free(diagnostic->text);
    free(diagnostic);
}
