/* Helpers for tests that are written as IR text. */
#pragma once

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/text/text.h"

/* A kernel whose body starts on line 2. */
#define KERNEL(body) "tt.func @k(%p: !tt.ptr<i32>, %f: f32, %n: i32, %c: i1) {\n" body "\ntt.return\n}\n"

static inline TlyModule *read_ttir(const char *text) {
    TlyError error = {0};
    TlyModule *module = tly_read_module(text, strlen(text), "k.ttir", &error);
    cr_assert(module, "%s", error.message);
    return module;
}

/* Consumes the module. */
static inline char *print_ttir(TlyModule *module, bool with_locations) {
    TlyError error = {0};
    char *text = tly_verify(module, &error) ? tly_print_module(module, with_locations, &error) : NULL;
    cr_assert(text, "%s", error.message);
    tly_module_destroy(module);
    return text;
}

static inline const TlyOp *find_op(const TlyModule *module, TlyOpCode code) {
    const TlyOp *op = module->funcs->body->first;
    while (op && op->code != code) op = tly_op_walk_next(op);
    cr_assert(op, "there is no %s", tly_ops[code].name);
    return op;
}

/* Text that `write` puts on a stream, for the caller to free. */
static inline char *generate(void (*write)(FILE *, int), int size) {
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    cr_assert(out);
    write(out, size);
    fclose(out);
    return text;
}
