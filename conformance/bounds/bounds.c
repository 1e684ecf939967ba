/* Passes over the grid, on threads. */
#include <omp.h>
#include <stdlib.h>

#include "compiler/passes/passes.h"
#include "conformance/bounds/evaluator.h"
#include "platform/platform.h"

/* After that many, writes to unknown addresses are taken to reach everything, which leaves nothing to learn. */
enum { PATIENT_PASSES = 8, MOST_PASSES = 32 };

bool tly_evaluator_begin(Evaluator *evaluator, TlyBounds *bounds, bool asks_host) {
    *evaluator = (Evaluator){bounds, &bounds->launch.numerics, .next_poll = asks_host};
    evaluator->values = calloc((size_t)bounds->module->funcs->value_count + 1, sizeof(Sheet *));
    return evaluator->values || tly_fail_memory(&evaluator->error);
}

void tly_evaluator_end(Evaluator *evaluator) {
    for (uint32_t id = 0; evaluator->values && id < evaluator->bounds->module->funcs->value_count; id++)
        tly_sheet_release(evaluator, evaluator->values[id]);
    tly_sheet_free_spares(evaluator);
    free((void *)evaluator->values);
}

typedef struct {
    atomic_uint_least64_t next;
    atomic_int working;
    uint64_t failed_program;
    TlyError *error;
} Pass;

/* A fault of the kernel may come from a value that a later pass finds to be unknown, so the other programs go on. */
static void note_failure(Pass *pass, Evaluator *evaluator) {
    TlyErrorKind kind = evaluator->error.kind;
    bool is_fatal = kind != TLY_ERROR_BOUNDS && kind != TLY_ERROR_ASSERT;
#pragma omp critical(tly_bounds_failure)
    {
        bool has_fatal =
            pass->error->kind && pass->error->kind != TLY_ERROR_BOUNDS && pass->error->kind != TLY_ERROR_ASSERT;
        if (!has_fatal && (is_fatal || evaluator->program < pass->failed_program)) {
            *pass->error = evaluator->error;
            pass->failed_program = evaluator->program;
        }
    }
    if (is_fatal) evaluator->bounds->stopping = true;
    evaluator->error.kind = TLY_OK;
}

static void work(TlyBounds *bounds, Pass *pass, bool asks_host) {
    Evaluator evaluator;
    FloatMode mode = tly_enter_float_mode();
    pass->working++;
    if (!tly_evaluator_begin(&evaluator, bounds, asks_host)) note_failure(pass, &evaluator);
    for (uint64_t program; !bounds->stopping && (program = pass->next++) < bounds->programs;)
        if (!tly_bounds_run_program(&evaluator, program) || !tly_bounds_poll(&evaluator))
            note_failure(pass, &evaluator);
    pass->working--;
    while (asks_host && pass->working && !bounds->stopping) {
        tly_sleep_briefly();
        if (!tly_bounds_poll(&evaluator)) note_failure(pass, &evaluator);
    }
    tly_evaluator_end(&evaluator);
    tly_leave_float_mode(mode);
}

int tly_bounds_threads(const TlyBounds *bounds) {
    return tly_is_forked() ? 1 : bounds->launch.threads ? (int)bounds->launch.threads : omp_get_max_threads();
}

static void run_passes(TlyBounds *bounds, TlyError *error) {
    uint64_t threads = TLY_MAX(TLY_MIN((uint64_t)tly_bounds_threads(bounds), bounds->programs), 1);
    Ledger *ledger = bounds->ledger;
    do {
        for (uint32_t i = 0; ledger->pass >= PATIENT_PASSES && i < ledger->area_count; i++)
            if (ledger->areas[i].spoiling.doubts)
                tly_ledger_spoil(ledger, (int)i, 0, UINT64_MAX, ledger->areas[i].spoiling.doubts);
        if (ledger->pass == MOST_PASSES) tly_ledger_spoil(ledger, -1, 0, UINT64_MAX, TLY_FROM_ORDER);
        tly_ledger_begin_pass(ledger);
        *error = (TlyError){0};
        Pass pass = {.failed_program = UINT64_MAX, .error = error};
#pragma omp parallel num_threads((int)threads) if (threads > 1)
        work(bounds, &pass, omp_get_thread_num() == 0);
    } while (!bounds->stopping && ledger->pass <= MOST_PASSES && tly_ledger_is_stale(ledger));
}

static bool check_launch(TlyBounds *bounds, TlyError *error) {
    const TlyBoundsLaunch *launch = &bounds->launch;
    const TlyFunc *func = bounds->module->funcs;
    if (launch->arg_count != func->body->arg_count)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "%s takes %u arguments, but the launch has %u", func->name,
                        func->body->arg_count, launch->arg_count);
    for (uint32_t i = 0; i < launch->arg_count; i++)
        if (launch->args[i].storage >= (int64_t)launch->storage_count)
            return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "argument %u of %s names a storage that is not there", i,
                            func->name);
    if ((uint64_t)launch->arg_count + launch->storage_count >= UINT16_MAX)
        return tly_fail(error, TLY_ERROR_LIMIT, NULL, "a verified launch has fewer than %d arguments and arrays",
                        UINT16_MAX);
    bounds->programs = (uint64_t)launch->grid[0] * launch->grid[1];
    if (__builtin_mul_overflow(bounds->programs, launch->grid[2], &bounds->programs) || bounds->programs > UINT32_MAX)
        return tly_fail(error, TLY_ERROR_LIMIT, NULL, "a verified launch has fewer than 2^32 programs");
    return true;
}

TlyBounds *tly_bounds_compute(const TlyModule *module, const TlyBoundsLaunch *launch, TlyError *error) {
    TlyBounds *bounds = calloc(1, sizeof *bounds);
    if (!bounds) return tly_fail_memory(error), NULL;
    bounds->launch = *launch;
    bounds->isa = tly_runnable_isa(0);
    if (!tly_verify(module, error) || !(bounds->module = tly_module_clone(module, error)) ||
        !tly_inline(bounds->module, error) || !check_launch(bounds, error) || !tly_bounds_plan(bounds, error))
        return bounds;
    if ((bounds->ledger = tly_ledger_create(launch->storages, launch->storage_count, bounds->programs == 1)))
        run_passes(bounds, error);
    else
        tly_fail_memory(error);
    return bounds;
}

void tly_bounds_destroy(TlyBounds *bounds) {
    if (!bounds) return;
    tly_ledger_destroy(bounds->ledger);
    tly_module_destroy(bounds->module);
    free(bounds);
}
