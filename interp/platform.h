/* What the interpreter needs from the operating system and the processor. */
#pragma once

#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>

#include "interp/isa/isa.h"

/* The instruction sets that this machine can run, best first; NULL past the last. */
const Isa *tly_runnable_isa(unsigned index);

uint64_t tly_nanoseconds(void);
uint64_t tly_thread_nanoseconds(void); /* that this thread has run for */
void tly_yield_processor(void);
void tly_sleep_briefly(void);

void *tly_allocate_aligned(size_t alignment, size_t size);
void tly_free_aligned(void *memory);

/* This thread's pool of buffers, or NULL. One that is kept is destroyed when the thread ends. */
void *tly_kept_pool(void);
bool tly_keep_pool(void *pool);

/* True in the child of a fork, where GNU OpenMP would wait for ever on its parent's threads. */
bool tly_is_forked(void);

#if defined(__x86_64__)
typedef unsigned FloatMode;
#else
typedef fenv_t FloatMode;
#endif

/* Round to nearest, keep subnormals, trap nothing, whatever the host had set. Returns that for restoring. */
FloatMode tly_enter_float_mode(void);
void tly_leave_float_mode(FloatMode mode);
