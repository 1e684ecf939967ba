/* The C API on the interpreter, through its header alone. */
#include <criterion/criterion.h>
#include <string.h>

#include "include/tilery.h"

static const char text[] =
    "module { tt.func public @put(%out: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %at: i8, %value: f16) {\n"
    "  %wide = arith.extf %value : f16 to f32\n"
    "  %place = tt.addptr %out, %at : !tt.ptr<f32>, i8\n"
    "  tt.store %place, %wide : !tt.ptr<f32> loc(callsite(\"inner.py\":3:4 at \"outer.py\":20:8))\n"
    "  tt.return\n"
    "} }";

static TlyIr *ir;
static TlyExecutable *executable;
static TlyArguments *arguments;
static _Alignas(16) float out[4];

static void set_up(void) {
    cr_assert_null(tly_ir_load_text(text, strlen(text), "put.ttir", &ir));
    cr_assert_null(tly_executable_create(ir, "interp", (const char *[]){"threads=1", NULL}, &executable));
    arguments = tly_arguments_create(3);
    tly_arguments_set_array(arguments, 0, out, sizeof out);
    tly_arguments_set_int(arguments, 1, 2);
    tly_arguments_set_float(arguments, 2, 0.1);
}

static void tear_down(void) {
    tly_arguments_free(arguments);
    tly_executable_free(executable);
    tly_ir_free(ir);
}

TestSuite(api, .init = set_up, .fini = tear_down);

static TlyDiagnostic *launch(void) { return tly_executable_launch(executable, arguments, 1, 1, 1, NULL); }

static void expect_failure(TlyDiagnostic *failure, int kind, const char *words) {
    cr_expect_eq(tly_diagnostic_kind(failure), kind, "%s", tly_diagnostic_text(failure));
    cr_expect(strstr(tly_diagnostic_text(failure), words), "'%s' lacks '%s'", tly_diagnostic_text(failure), words);
    tly_diagnostic_free(failure);
}

Test(api, describes_the_kernel) {
    cr_expect_str_eq(tly_ir_kernel_name(ir), "put");
    cr_expect_eq(tly_ir_parameter_count(ir), 3);
    cr_expect_str_eq(tly_ir_parameter_name(ir, 1), "at");
    cr_expect_str_eq(tly_ir_parameter_type(ir, 0), "!tt.ptr<f32>");
    cr_expect_null(tly_ir_parameter_name(ir, 3));
    cr_expect_null(tly_ir_parameter_type(ir, 3));
}

Test(api, launches_without_its_ir) {
    tly_ir_free(ir);
    ir = NULL;
    cr_assert_null(tly_executable_launch(executable, arguments, 1, 0, 1, NULL));
    cr_expect_eq(out[2], 0);
    cr_assert_null(launch());
    cr_expect_eq(out[2], 0x1.998p-4F);
    tly_arguments_set_int(arguments, 2, -3);
    cr_assert_null(launch());
    cr_expect_eq(out[2], -3);
}

Test(api, a_diagnostic_outlives_its_kernel) {
    tly_arguments_set_int(arguments, 1, 255); /* which is -1 */
    TlyDiagnostic *failure = launch();
    tly_executable_free(executable);
    executable = NULL;
    uint32_t line, column;
    cr_expect_str_eq(tly_diagnostic_location(failure, 0, &line, &column), "inner.py");
    cr_expect(line == 3 && column == 5);
    cr_expect_str_eq(tly_diagnostic_location(failure, 1, NULL, NULL), "outer.py");
    cr_expect_null(tly_diagnostic_location(failure, 2, NULL, NULL));
    expect_failure(failure, TLY_DIAGNOSTIC_BOUNDS, "\n  at inner.py:3:5\n  called from outer.py:20:9");
}

Test(api, checks_arrays) {
    tly_arguments_set_const_array(arguments, 0, out, sizeof out);
    expect_failure(launch(), TLY_DIAGNOSTIC_BOUNDS, "read-only");
    tly_arguments_set_array(arguments, 0, NULL, 0);
    expect_failure(launch(), TLY_DIAGNOSTIC_BOUNDS, "inner.py");
    tly_arguments_set_array(arguments, 0, NULL, 16);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "NULL");
    tly_arguments_set_array(arguments, 0, out, SIZE_MAX);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "size");
    tly_arguments_set_array(arguments, 0, out + 1, 12);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "an address that is a multiple of 16");
    tly_arguments_set_device_address(arguments, 0, 4096);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "only a GPU");
    tly_arguments_set_int(arguments, 0, 4096);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "put, argument 0 (out: !tt.ptr<f32>): it needs an array");
    cr_expect_eq(out[2], 0);
}

Test(api, checks_numbers_and_counts) {
    expect_failure(tly_executable_launch(executable, arguments, 1U << 31, 1, 1, NULL), TLY_DIAGNOSTIC_ARGUMENT, "grid");
    tly_arguments_set_int(arguments, 1, 256);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "does not fit");
    tly_arguments_set_int(arguments, 1, -129);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "does not fit");
    tly_arguments_set_float(arguments, 1, 1);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "needs an integer");
    tly_arguments_set_int(arguments, 3, 1);
    expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, "index 3 was set");
    for (size_t count = 2; count <= 3; count++) {
        tly_arguments_free(arguments);
        arguments = tly_arguments_create(count);
        expect_failure(launch(), TLY_DIAGNOSTIC_ARGUMENT, count == 2 ? "takes 3 arguments" : "was not set");
    }
    tly_arguments_free(arguments);
    arguments = tly_arguments_create(SIZE_MAX);
    tly_arguments_set_int(arguments, 0, 1);
    expect_failure(launch(), TLY_DIAGNOSTIC_MEMORY, "out of memory");
}

Test(api, refuses_bad_ir) {
    TlyIr *other = ir;
    expect_failure(tly_ir_load_text(text, 150, "cut.ttir", &other), TLY_DIAGNOSTIC_PROGRAM, "cut.ttir:3:");
    cr_expect_null(other);
    expect_failure(tly_ir_load_text(NULL, 1, NULL, &other), TLY_DIAGNOSTIC_ARGUMENT, "NULL");
    expect_failure(tly_ir_load_file(TLY_TESTS_DIR "/%s", &other), TLY_DIAGNOSTIC_SYSTEM, "/%s: No such file");
    expect_failure(tly_ir_load_file(TLY_TESTS_DIR, &other), TLY_DIAGNOSTIC_SYSTEM, "Is a directory");
    expect_failure(tly_ir_load_file("/dev/null", &other), TLY_DIAGNOSTIC_PROGRAM, "/dev/null:1:1");
    expect_failure(tly_ir_load_file("/dev/zero", &other), TLY_DIAGNOSTIC_PROGRAM, "/dev/zero:1:1");
    cr_assert_null(tly_ir_load_file(TLY_TESTS_DIR "/ttir/regions.sm90.ttir", &other));
    tly_ir_free(other);
}

Test(api, refuses_bad_choices) {
    static const char *const cases[][3] = {
        {"gpu", NULL, "no back end \"gpu\""},
        {"cuda:", NULL, "no back end"},
        {"cuda:-1", NULL, "no back end"},
        {"hip0", NULL, "no back end"},
        {"interp", "threads", "name=value"},
        {"interp", "thread=2", "name=value"},
        {"interp", "threads=0", "from 1 to"},
        {"interp", "num_warps=4 ", "not \"4 \""},
        {"interp", "num_stages=4294967296", "from 0 to"},
        {"interp", "library=", "cannot read the l"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        TlyExecutable *other = executable;
        expect_failure(tly_executable_create(ir, cases[i][0], (const char *[]){cases[i][1], NULL}, &other),
                       TLY_DIAGNOSTIC_ARGUMENT, cases[i][2]);
        cr_expect_null(other);
    }
}
