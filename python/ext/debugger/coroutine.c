#include "python/ext/debugger/coroutine.h"

#include <signal.h>

enum { STACK_BYTES = 8 << 20 };

static void give_turn(Coroutine *self, bool to_body) {
    pthread_mutex_lock(&self->mutex);
    self->has_turn = to_body;
    pthread_mutex_unlock(&self->mutex);
    pthread_cond_signal(&self->turn_changed);
}

static void await_turn(Coroutine *self, bool of_body) {
    pthread_mutex_lock(&self->mutex);
    while (self->has_turn != of_body) pthread_cond_wait(&self->turn_changed, &self->mutex);
    pthread_mutex_unlock(&self->mutex);
}

static void *run_body(void *context) {
    Coroutine *self = context;
    await_turn(self, true);
    self->body(self->context);
    self->has_ended = true;
    give_turn(self, false);
    return NULL;
}

int coroutine_create(Coroutine *self, void (*body)(void *), void *context) {
    *self = (Coroutine){body, context, .mutex = PTHREAD_MUTEX_INITIALIZER, .turn_changed = PTHREAD_COND_INITIALIZER};
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error) return error;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    /* The thread inherits the mask, so Ctrl-C goes to whoever reads the prompt. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    error = pthread_create(&self->thread, &attributes, run_body, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

bool coroutine_resume(Coroutine *self) {
    give_turn(self, true);
    await_turn(self, false);
    if (!self->has_ended) return true;
    pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->turn_changed);
    pthread_mutex_destroy(&self->mutex);
    return false;
}

void coroutine_yield(Coroutine *self) {
    give_turn(self, false);
    await_turn(self, true);
}
