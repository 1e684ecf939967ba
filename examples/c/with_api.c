/* Runs softmax through the C API, and then reads the diagnostic of a bad launch. docs/c-api.md builds it.
 *
 *     with_api softmax.ttir [interp | sim:sm_90 | cuda | hip] */
#include <stdlib.h>
#include <string.h>
#include <tilery.h>

#include "problem.h"

static void check(TlyDiagnostic *failure) {
    if (!failure) return;
    (void)fprintf(stderr, "%s\n", tly_diagnostic_text(failure));
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    const char *path = argc > 1 ? argv[1] : "softmax.ttir", *backend = argc > 2 ? argv[2] : "interp";
    TlyIr *ir;
    TlyExecutable *softmax;
    check(tly_ir_load_file(path, &ir));
    check(tly_executable_create(ir, backend, (const char *[]){"num_warps=4", NULL}, &softmax));
    printf("Tilery %s runs %s on %s\n", tly_version(), tly_ir_kernel_name(ir), backend);
    tly_ir_free(ir);

    fill_input();
    TlyArguments *arguments = tly_arguments_create(4);
    tly_arguments_set_const_array(arguments, 0, x, sizeof x);
    tly_arguments_set_array(arguments, 1, y, sizeof y);
    tly_arguments_set_int(arguments, 2, ROWS);
    tly_arguments_set_int(arguments, 3, COLUMNS);
    check(tly_executable_launch(softmax, arguments, ROWS, 1, 1, NULL));
    bool is_right = check_output();

    /* One row too many. A GPU would not notice. */
    if (strcmp(backend, "interp") == 0 || strncmp(backend, "sim:", strlen("sim:")) == 0) {
        tly_arguments_set_int(arguments, 2, ROWS + 1);
        TlyDiagnostic *failure = tly_executable_launch(softmax, arguments, ROWS, 1, 1, NULL);
        is_right = is_right && tly_diagnostic_kind(failure) == TLY_DIAGNOSTIC_BOUNDS;
        printf("With a row too many: %s\n", tly_diagnostic_text(failure));
        tly_diagnostic_free(failure);
    }

    tly_arguments_free(arguments);
    tly_executable_free(softmax);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
