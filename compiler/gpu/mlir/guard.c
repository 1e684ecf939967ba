#include "compiler/gpu/mlir/guard.h"

#include <fenv.h>
#include <llvm-c/ErrorHandling.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { STACK_BYTES = 256 << 20 }; /* LLVM recurses along chains of values; only touched pages cost anything */

typedef struct {
    void (*work)(void *context);
    void *context;
    TlyError *error;
} Task;

static _Thread_local const Task *running;

static void on_fatal_error(const char *reason) {
    if (!running) {
        (void)fprintf(stderr, "LLVM ERROR: %s\n", reason);
        return;
    }
    tly_fail(running->error, TLY_ERROR_PROGRAM, NULL, "LLVM cannot compile this: %s", reason);
    pthread_exit(NULL);
}

static void install_handler(void) { LLVMInstallFatalErrorHandler(on_fatal_error); }

static void *run(void *task) {
    running = task;
    fesetenv(FE_DFL_ENV);
    running->work(running->context);
    return NULL;
}

bool tly_run_guarded(void (*work)(void *context), void *context, TlyError *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    Task task = {work, context, error};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int status = pthread_create(&thread, &attributes, run, &task);
    pthread_attr_destroy(&attributes);
    if (status)
        return tly_fail(error, TLY_ERROR_MEMORY, NULL, "cannot start the compiler's thread: %s", strerror(status));
    pthread_join(thread, NULL);
    return !error->kind;
}
