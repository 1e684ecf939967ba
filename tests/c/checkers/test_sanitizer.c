/* The sanitizer from C, and how its shadow memory grows. */
#include "interp/checkers/sanitizer.h"
#include "runtime/kernel.h"
#include "tests/c/ttir.h"

enum { WORDS = 1 << 22 };

typedef struct {
    unsigned findings;
    TlyFinding last;
    size_t shadow_bytes;
} Outcome;

static TlyReception keep(void *context, TlyProgram *program, const TlyOp *op, const TlyFinding *finding) {
    (void)program;
    (void)op;
    Outcome *outcome = context;
    outcome->findings++;
    outcome->last = *finding;
    return TLY_FINDING_WANTED;
}

static void run(const char *text, uint32_t programs, uint32_t n, Outcome *outcome) {
    TlyError error = {0};
    TlyModule *module = read_ttir(text);
    TlyKernel *kernel = tly_kernel_create(module, &error);
    int32_t *words = calloc(WORDS, sizeof *words);
    cr_assert(kernel && words, "%s", error.message);
    TlyArg args[4] = {{(uintptr_t)words, {(char *)words, WORDS * sizeof *words}}, {0}, {n}, {0}};
    TlyView views[4] = {{"p", sizeof *words, 1, (int64_t[]){WORDS}, (int64_t[]){sizeof *words}}, {"f"}, {"n"}, {"c"}};
    TlyLaunch launch = {{programs, 1, 1}, args, TLY_COUNT(args)};
    TlySanitizerOptions options = {views, .context = outcome, .report = keep};
    TlySanitizer *sanitizer = tly_sanitizer_create(tly_kernel_module(kernel, false)->funcs, &launch, &options, &error);
    cr_assert(sanitizer, "%s", error.message);
    launch.observer = tly_sanitizer_observer(sanitizer);
    cr_assert(tly_kernel_launch(kernel, &launch, &error), "%s", error.message);
    outcome->shadow_bytes = tly_sanitizer_shadow_bytes(sanitizer);
    tly_sanitizer_destroy(sanitizer);
    tly_kernel_destroy(kernel);
    tly_module_destroy(module);
    free(words);
}

static size_t shadow_bytes(const char *text, uint32_t programs, uint32_t n) {
    Outcome outcome = {0};
    run(text, programs, n, &outcome);
    cr_assert_eq(outcome.findings, 0, "%s", outcome.last.notes[0].text);
    return outcome.shadow_bytes;
}

#define AT_PROGRAM_TIMES_N               \
    "%pid = tt.get_program_id x : i32\n" \
    "%at = arith.muli %pid, %n : i32\n"  \
    "%q = tt.addptr %p, %at : !tt.ptr<i32>, i32\n"

static const char storing[] = KERNEL(AT_PROGRAM_TIMES_N "tt.store %q, %pid : !tt.ptr<i32>");

Test(sanitizer, a_finding_is_heard_once) {
    Outcome outcome = {0};
    run(storing, 5, 0, &outcome);
    cr_assert_eq(outcome.findings, 1);
    cr_expect_str_eq(tly_finding_name(outcome.last.kind), "write-write-race");
    cr_expect_str_eq(outcome.last.notes[0].element, "p[0]");
    cr_expect_eq(outcome.last.notes[0].program[0], 1);
}

Test(sanitizer, shadow_memory_follows_the_memory_touched) {
    for (uint32_t elements = 1 << 10; elements <= 1 << 16; elements *= 8)
        cr_expect_leq(shadow_bytes(storing, elements, 1), (size_t)24 * elements);
    /* Elements far apart cost a page each, however large the array between them. */
    cr_expect_eq(shadow_bytes(storing, 1024, 4096), shadow_bytes(storing, 1024, 32));
    cr_expect_leq(shadow_bytes(storing, 1024, 4096), (size_t)700 * 1024);
}

Test(sanitizer, shadow_memory_does_not_follow_the_accesses) {
    static const char bumping[] =
        KERNEL("%zero = arith.constant 0 : i32\n"
               "%one = arith.constant 1 : i32\n"
               "scf.for %i = %zero to %n step %one : i32 {\n"
               "  %old = tt.atomic_rmw add, acq_rel, gpu, %p, %one : (!tt.ptr<i32>, i32) -> i32\n"
               "  %q = tt.addptr %p, %one : !tt.ptr<i32>, i32\n"
               "  tt.store %q, %old : !tt.ptr<i32>\n"
               "}");
    cr_expect_eq(shadow_bytes(bumping, 1, 50000), shadow_bytes(bumping, 1, 10));
}

Test(sanitizer, memory_that_nothing_writes_has_no_shadow) {
    cr_expect_eq(shadow_bytes(KERNEL(AT_PROGRAM_TIMES_N "%v = tt.load %q : !tt.ptr<i32>"), 1000, 1), 0);
}
