#include "interp/platform.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "interp/access.h"

#if defined(__x86_64__)
#include <xmmintrin.h>

const Isa *tly_runnable_isa(unsigned index) {
    static const Isa *const isas[] = {&tly_isa_avx512, &tly_isa_avx2, &tly_isa_portable};
    /* Every processor with AVX2 and FMA has F16C. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    index += !avx512 + !avx2;
    return index < TLY_COUNT(isas) ? isas[index] : NULL;
}

FloatMode tly_enter_float_mode(void) {
    FloatMode mode = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
    return mode;
}

void tly_leave_float_mode(FloatMode mode) { _mm_setcsr(mode); }
#else
const Isa *tly_runnable_isa(unsigned index) { return index == 0 ? &tly_isa_portable : NULL; }

FloatMode tly_enter_float_mode(void) {
    FloatMode mode;
    fegetenv(&mode);
    fesetenv(FE_DFL_ENV);
    return mode;
}

void tly_leave_float_mode(FloatMode mode) { fesetenv(&mode); }
#endif

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t tly_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }
uint64_t tly_thread_nanoseconds(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }
void tly_yield_processor(void) { sched_yield(); }
void tly_sleep_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL); }

void *tly_allocate_aligned(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }
void tly_free_aligned(void *memory) { free(memory); }

static pthread_key_t pool_key;
static bool has_key;

static void create_key(void) { has_key = pthread_key_create(&pool_key, tly_pool_destroy) == 0; }

void *tly_kept_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    return has_key ? pthread_getspecific(pool_key) : NULL;
}

bool tly_keep_pool(void *pool) { return has_key && pthread_setspecific(pool_key, pool) == 0; }

static bool forked;

static void after_fork(void) {
    forked = true;
    tly_reset_atomic_locks();
}

/* Tilery may first be loaded after the fork, with OpenMP already used by another library. Linux remembers. */
static bool forked_without_exec(void) {
    enum { FLAGS_FIELD = 7, FORKED_WITHOUT_EXEC = 0x40 }; /* see proc(5); fields count from the command's name */
    char line[512];
    FILE *stat = fopen("/proc/self/stat", "r");
    const char *field = stat && fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;
    if (stat) fclose(stat);
    for (int i = 0; field && i < FLAGS_FIELD; i++) field = strchr(field + 1, ' ');
    return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

__attribute__((constructor)) static void watch_forks(void) {
    forked = forked_without_exec();
    pthread_atfork(NULL, NULL, after_fork);
}

bool tly_is_forked(void) { return forked; }
