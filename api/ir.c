/* Loads TTIR, and describes its kernel. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "compiler/ir/text/text.h"
#include "compiler/ir/writer.h"
#include "platform/platform.h"

static TlyIr *describe(TlyModule *module) {
    const TlyBlock *body = module->funcs->body;
    TlyArena *arena = &module->arena;
    TlyIr *ir = TLY_NEW(arena, TlyIr, 1);
    const char **texts = TLY_NEW(arena, const char *, 2 * (size_t)body->arg_count);
    if (!ir || !texts) return NULL;
    *ir = (TlyIr){module, texts, texts + body->arg_count};
    for (uint32_t i = 0; i < body->arg_count; i++) {
        char numbered[16];
        (void)snprintf(numbered, sizeof numbered, "arg%u", i);
        ir->names[i] = body->args[i]->name ? body->args[i]->name : tly_arena_strdup(arena, numbered);
        ir->types[i] = tly_arena_strdup(arena, tly_type_text(body->args[i]->type).text);
        if (!ir->names[i] || !ir->types[i]) return NULL;
    }
    return ir;
}

TlyDiagnostic *tly_ir_load_text(const char *text, size_t length, const char *name, TlyIr **ir) {
    if (ir) *ir = NULL;
    if (!ir || !text) return tly_api_refuse("tly_ir_load_text was given NULL");
    TlyError error = {0};
    FloatMode mode = tly_enter_float_mode(); /* constants are rounded */
    TlyModule *module = tly_read_module(text, length, name ? name : "<text>", &error);
    tly_leave_float_mode(mode);
    if (!module) return tly_diagnose(&error);
    if ((*ir = describe(module))) return NULL;
    tly_module_destroy(module);
    return tly_out_of_memory();
}

static TlyDiagnostic *unreadable(const char *path) {
    TlyError error = {0};
    tly_fail(&error, errno == ENOMEM ? TLY_ERROR_MEMORY : TLY_ERROR_PROGRAM, NULL, "cannot read %s: %s", path,
             strerror(errno));
    return tly_diagnose_system(&error);
}

TlyDiagnostic *tly_ir_load_file(const char *path, TlyIr **ir) {
    if (ir) *ir = NULL;
    if (!ir || !path) return tly_api_refuse("tly_ir_load_file was given NULL");
    FILE *file = fopen(path, "rb");
    if (!file) return unreadable(path);
    TlyWriter read = {0};
    char piece[4096];
    /* Text has no zero byte, so this reads all of it, and stops early in a file of another kind. */
    for (size_t length = sizeof piece; length == sizeof piece && !read.failed;) {
        length = fread(piece, 1, sizeof piece, file);
        tly_write_bytes(&read, piece, length);
        if (memchr(piece, 0, length)) break;
    }
    char *text = tly_writer_finish(&read);
    TlyDiagnostic *failure = ferror(file) ? unreadable(path)
                             : text       ? tly_ir_load_text(text, read.length, path, ir)
                                          : tly_out_of_memory();
    free(text);
    (void)fclose(file);
    return failure;
}

void tly_ir_free(TlyIr *ir) {
    if (ir) tly_module_destroy(ir->module);
}

const char *tly_ir_kernel_name(const TlyIr *ir) { return ir ? ir->module->funcs->name : NULL; }
size_t tly_ir_parameter_count(const TlyIr *ir) { return ir ? ir->module->funcs->body->arg_count : 0; }

const char *tly_ir_parameter_name(const TlyIr *ir, size_t index) {
    return index < tly_ir_parameter_count(ir) ? ir->names[index] : NULL;
}

const char *tly_ir_parameter_type(const TlyIr *ir, size_t index) {
    return index < tly_ir_parameter_count(ir) ? ir->types[index] : NULL;
}
