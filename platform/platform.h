/* All that the core needs beyond ISO C, OpenMP and SLEEF, for Linux, macOS and Windows. */
#pragma once

#include <fenv.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t tly_nanoseconds(void);
uint64_t tly_thread_nanoseconds(void); /* that this thread has run for */
void tly_yield_processor(void);
void tly_sleep_briefly(void);

void *tly_allocate_aligned(size_t alignment, size_t size);
void tly_free_aligned(void *memory);

/* Zero-initialise to get a free lock. */
typedef struct {
    atomic_bool held;
} TlyLock;

void tly_lock(TlyLock *lock);
void tly_unlock(TlyLock *lock);

/* Each thread can keep one value, which is destroyed when the thread ends. NULL until it does. */
void *tly_thread_value(void);
bool tly_keep_thread_value(void *value, void (*destroy)(void *));

/* True in the child of a fork, where GNU OpenMP would wait for ever on its parent's threads. */
bool tly_is_forked(void);
void tly_call_after_fork(void (*in_child)(void));

/* A library stays open. On failure this gives NULL, and the system's words in `reason`. */
void *tly_open_library(const char *path, char *reason, size_t size);
void *tly_library_symbol(void *library, const char *name);

/* The folder that holds the core's library, which the caller frees; or NULL. */
char *tly_own_folder(void);

typedef struct {
    void *neutral, *saved;
    int scope;
} TlyLocale;

/* Gives this thread the "C" locale, whatever the host had set. False if memory runs out. */
bool tly_enter_c_locale(TlyLocale *locale);
void tly_leave_c_locale(TlyLocale *locale);

#if defined(__x86_64__)
typedef unsigned FloatMode;
#else
typedef fenv_t FloatMode;
#endif

/* Round to nearest, keep subnormals, trap nothing, whatever the host had set. Returns that for restoring. */
FloatMode tly_enter_float_mode(void);
void tly_leave_float_mode(FloatMode mode);
