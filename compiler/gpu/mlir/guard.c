#include "compiler/gpu/mlir/guard.h"

#include <errno.h>
#include <fenv.h>
#include <llvm-c/ErrorHandling.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 20 }; /* LLVM recurses along chains of values; only touched pages cost anything */

typedef struct {
    void (*work)(void *context);
    void *context;
    TlyError *error;
} Task;

enum { REHEARSAL_SECONDS = 20 };

static _Thread_local const Task *running;
static _Thread_local bool is_rehearsing;

static void on_fatal_error(const char *reason) {
    if (is_rehearsing) _exit(0);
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

bool tly_would_crash(void (*work)(void *context), void *context) {
    static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGALRM};
    pid_t child = fork();
    if (child == 0) {
        is_rehearsing = true;
        for (size_t i = 0; i < TLY_COUNT(fatal_signals); i++) (void)signal(fatal_signals[i], SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        close(STDERR_FILENO);
        alarm(REHEARSAL_SECONDS); /* the copy may wait for ever on a lock that another thread held */
        work(context);
        _exit(0);
    }
    int status = 0;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return WIFSIGNALED(status) && WTERMSIG(status) != SIGALRM;
}
