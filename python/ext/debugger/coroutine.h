/* A function that runs on a thread of its own, but only while its owner waits for it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

typedef struct {
    void (*body)(void *context);
    void *context;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t turn_changed;
    bool has_turn, has_ended;
} Coroutine;

/* The body begins at the first resume. Gives 0, or the number of the error. */
int coroutine_create(Coroutine *coroutine, void (*body)(void *), void *context);

/* Lets it run until it yields or ends. False once it has ended, and its thread is gone. */
bool coroutine_resume(Coroutine *coroutine);

/* For the body: waits for the next resume. */
void coroutine_yield(Coroutine *coroutine);

#pragma GCC visibility pop
