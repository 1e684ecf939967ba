/* Launches from C: observers, variables, yielding, bounds and stopping. */
#include "interp/observer.h"
#include "runtime/kernel.h"
#include "tests/c/ttir.h"

enum { WORDS = 64 };

typedef struct {
    int32_t before, words[WORDS], after;
} Memory;

/* Runs a KERNEL on memory->words, with n as its integer. */
static TlyError run(const char *text, Memory *memory, uint32_t n, TlyLaunch launch) {
    TlyError error = {0};
    TlyModule *module = read_ttir(text);
    TlyKernel *kernel = tly_kernel_create(module, &error);
    cr_assert(kernel, "%s", error.message);
    TlyArg args[4] = {{(uintptr_t)memory->words, {(char *)memory->words, sizeof memory->words}}, {0}, {n}, {0}};
    launch.args = args;
    launch.arg_count = TLY_COUNT(args);
    launch.grid[0] += !launch.grid[0];
    launch.grid[1] = launch.grid[2] = 1;
    bool succeeded = tly_kernel_launch(kernel, &launch, &error);
    cr_assert_eq(succeeded, error.kind == TLY_OK);
    error.loc = NULL;
    tly_kernel_destroy(kernel);
    tly_module_destroy(module);
    return error;
}

/* Stores 0, 1, 2, 3 doubled n times, at p[n...]. */
static const char doubling[] =
    KERNEL("%zero = arith.constant 0 : i32\n"
           "%one = arith.constant 1 : i32\n"
           "%lanes = tt.make_range {end = 4 : i32, start = 0 : i32} : tensor<4xi32>\n"
           "%last = scf.for %i = %zero to %n step %one iter_args(%x = %lanes) -> (tensor<4xi32>) : i32 {\n"
           "  %twice = arith.addi %x, %x : tensor<4xi32>\n"
           "  tly.bind %twice, \"x\" : tensor<4xi32>\n"
           "  scf.yield %twice : tensor<4xi32>\n"
           "}\n"
           "%start = tt.addptr %p, %n : !tt.ptr<i32>, i32\n"
           "%starts = tt.splat %start : !tt.ptr<i32> -> tensor<4x!tt.ptr<i32>>\n"
           "%at = tt.addptr %starts, %lanes : tensor<4x!tt.ptr<i32>>, tensor<4xi32>\n"
           "tt.store %at, %last : tensor<4x!tt.ptr<i32>>");

typedef struct {
    unsigned events[TLY_PROGRAM_ENDS + 1], sums;
    int32_t operand[4], result[4], variable[4];
    uint64_t addresses[4];
    bool bound_at_start, stop_at_store;
} Seen;

static bool watch(void *context, TlyProgram *program, TlyEvent event, const TlyOp *op) {
    Seen *seen = context;
    seen->events[event]++;
    if (event == TLY_PROGRAM_BEGINS) seen->bound_at_start |= tly_program_find_variable(program, "x", NULL) != NULL;
    if (event == TLY_AFTER_OP && op->code == TLY_OP_ADDI && op->results[0]->type.rank) {
        seen->sums++;
        cr_assert(tly_program_read(program, op->operands[0], seen->operand));
        cr_assert(tly_program_read(program, op->results[0], seen->result));
    }
    if (event != TLY_BEFORE_OP || op->code != TLY_OP_STORE) return true;
    cr_assert(tly_program_read(program, op->operands[0], seen->addresses));
    cr_expect_eq(tly_program_origin(program, op->operands[0]), 0);
    cr_expect_null(tly_program_find_variable(program, "y", op->loc));
    const TlyOp *bind = tly_program_find_variable(program, "x", op->loc);
    cr_assert(bind && tly_program_read_variable(program, bind, seen->variable));
    return !seen->stop_at_store;
}

Test(interp, an_observer_sees_ops_values_and_variables) {
    Memory memory = {0};
    Seen seen = {0};
    cr_assert_eq(run(doubling, &memory, 3, (TlyLaunch){{2}, .observer = &(TlyObserver){&seen, watch}}).kind, TLY_OK);
    static const int32_t fourfold[] = {0, 4, 8, 12}, eightfold[] = {0, 8, 16, 24};
    cr_expect_arr_eq(seen.operand, fourfold, sizeof fourfold);
    cr_expect_arr_eq(seen.result, eightfold, sizeof eightfold);
    cr_expect_arr_eq(seen.variable, eightfold, sizeof eightfold);
    cr_expect_arr_eq(memory.words + 3, eightfold, sizeof eightfold);
    cr_expect_eq(seen.addresses[2], (uintptr_t)&memory.words[5]);
    cr_expect(seen.sums == 6 && seen.events[TLY_PROGRAM_BEGINS] == 2 && seen.events[TLY_PROGRAM_ENDS] == 2);
    cr_expect_not(seen.bound_at_start);
}

Test(interp, an_observer_can_stop_the_launch) {
    Memory memory = {0};
    Seen seen = {.stop_at_store = true};
    cr_expect_eq(run(doubling, &memory, 1, (TlyLaunch){.observer = &(TlyObserver){&seen, watch}}).kind,
                 TLY_ERROR_INTERRUPTED);
    cr_expect_eq(memory.words[2], 0);
}

Test(interp, a_store_that_overruns_writes_nothing) {
    Memory memory = {0}, untouched = {0};
    TlyError error = run(doubling, &memory, WORDS - 3, (TlyLaunch){0});
    cr_expect_eq(error.kind, TLY_ERROR_BOUNDS);
    cr_expect_str_eq(error.message, "out-of-bounds store in program (0, 0, 0), lane [3]: offset 64 of argument 'p', "
                                    "whose storage holds offsets 0 to 63");
    cr_expect_arr_eq(&memory, &untouched, sizeof memory);
}

/* Each program counts itself in, and waits until n have. */
static const char barrier[] =
    KERNEL("%zero = arith.constant 0 : i32\n"
           "%one = arith.constant 1 : i32\n"
           "%ticket = tt.atomic_rmw add, acq_rel, gpu, %p, %one : (!tt.ptr<i32>, i32) -> i32\n"
           "scf.while : () -> () {\n"
           "  %count = tt.atomic_rmw add, acq_rel, gpu, %p, %zero : (!tt.ptr<i32>, i32) -> i32\n"
           "  %waits = arith.cmpi slt, %count, %n : i32\n"
           "  scf.condition(%waits)\n"
           "} do {\n"
           "  scf.yield\n"
           "}\n"
           "%passed = tt.addptr %p, %one : !tt.ptr<i32>, i32\n"
           "%place = tt.atomic_rmw add, acq_rel, gpu, %passed, %one : (!tt.ptr<i32>, i32) -> i32");

Test(interp, programs_yield_so_that_a_grid_barrier_ends) {
    for (uint32_t threads = 1; threads <= 5; threads += 2) {
        Memory memory = {0};
        cr_expect_eq(run(barrier, &memory, 3000, (TlyLaunch){{3000}, .threads = threads}).kind, TLY_OK);
        cr_expect_eq(memory.words[1], 3000);
    }
    Memory memory = {0};
    Seen seen = {0};
    cr_expect_eq(run(barrier, &memory, 4, (TlyLaunch){{4}, .observer = &(TlyObserver){&seen, watch}}).kind, TLY_OK);
    cr_expect_geq(seen.events[TLY_PROGRAM_YIELDS], 3);
}

static bool always(void *context) { return ++*(int *)context; }

Test(interp, the_host_can_stop_a_deadlock) {
    for (uint32_t threads = 1; threads <= 2; threads++) {
        Memory memory = {0};
        int asked = 0;
        TlyLaunch launch = {{4}, .threads = threads, .host = {&asked, always}};
        cr_expect_eq(run(barrier, &memory, 5, launch).kind, TLY_ERROR_INTERRUPTED);
        cr_expect(asked == 1 && memory.words[1] == 0);
    }
}

Test(interp, bad_launches_are_refused) {
    Memory memory = {0};
    cr_expect_eq(run(doubling, &memory, 1, (TlyLaunch){{1U << 31}}).kind, TLY_ERROR_ARGUMENT);
    cr_expect_eq(run(doubling, &memory, 1, (TlyLaunch){.isa = "vax"}).kind, TLY_ERROR_ARGUMENT);
    cr_expect_eq(memory.words[2], 0);
}
