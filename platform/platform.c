/* What every system shares comes first, then Windows, then POSIX. */
#define _GNU_SOURCE      // NOLINT(bugprone-reserved-identifier): for dladdr
#define _DARWIN_C_SOURCE // NOLINT(bugprone-reserved-identifier): the same on macOS
#include "platform/platform.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

FloatMode tly_enter_float_mode(void) {
    FloatMode mode = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
    return mode;
}

void tly_leave_float_mode(FloatMode mode) { _mm_setcsr(mode); }
#else
FloatMode tly_enter_float_mode(void) {
    FloatMode mode;
    fegetenv(&mode);
    fesetenv(FE_DFL_ENV);
    return mode;
}

void tly_leave_float_mode(FloatMode mode) { fesetenv(&mode); }
#endif

void tly_lock(TlyLock *lock) {
    enum { YIELDS_BEFORE_SLEEPING = 64 };
    for (uint64_t tries = 0; atomic_exchange_explicit(&lock->held, true, memory_order_acquire); tries++)
        (tries < YIELDS_BEFORE_SLEEPING ? tly_yield_processor : tly_sleep_briefly)();
}

void tly_unlock(TlyLock *lock) { atomic_store_explicit(&lock->held, false, memory_order_release); }

typedef struct {
    void *value;
    void (*destroy)(void *);
} Kept;

static bool has_key;
static Kept *get_kept(void);
static bool set_kept(Kept *kept);

static void destroy_kept(void *record) {
    Kept *kept = record;
    kept->destroy(kept->value);
    free(kept);
}

void *tly_thread_value(void) {
    Kept *kept = has_key ? get_kept() : NULL;
    return kept ? kept->value : NULL;
}

bool tly_keep_thread_value(void *value, void (*destroy)(void *)) {
    Kept *kept = has_key ? malloc(sizeof *kept) : NULL;
    if (kept) *kept = (Kept){value, destroy};
    if (kept && set_kept(kept)) return true;
    free(kept);
    return false;
}

static char *cut_at_last(char *path, char separator) {
    char *last = path ? strrchr(path, separator) : NULL;
    if (last) *last = '\0';
    return path;
}

static bool forked;

bool tly_is_forked(void) { return forked; }

#if defined(_WIN32)
#include <malloc.h>
#include <windows.h>

uint64_t tly_nanoseconds(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * 1000000000 + ticks.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

static uint64_t in_nanoseconds(FILETIME time) {
    return ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) * 100;
}

uint64_t tly_thread_nanoseconds(void) {
    FILETIME created, ended, system = {0}, user = {0};
    GetThreadTimes(GetCurrentThread(), &created, &ended, &system, &user);
    return in_nanoseconds(system) + in_nanoseconds(user);
}

void tly_yield_processor(void) { SwitchToThread(); }
void tly_sleep_briefly(void) { Sleep(1); }

void *tly_allocate_aligned(size_t alignment, size_t size) { return _aligned_malloc(size, alignment); }
void tly_free_aligned(void *memory) { _aligned_free(memory); }

static DWORD key;

static Kept *get_kept(void) { return FlsGetValue(key); }
static bool set_kept(Kept *kept) { return FlsSetValue(key, kept); }

__attribute__((constructor)) static void start(void) { has_key = (key = FlsAlloc(destroy_kept)) != FLS_OUT_OF_INDEXES; }

void tly_call_after_fork(void (*in_child)(void)) { (void)in_child; }

void *tly_open_library(const char *path, char *reason, size_t size) {
    HMODULE library = LoadLibraryA(path);
    if (!library) (void)snprintf(reason, size, "%s: cannot be loaded (Windows error %lu)", path, GetLastError());
    return library;
}

void *tly_library_symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }

char *tly_own_folder(void) {
    HMODULE self;
    char path[MAX_PATH];
    DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    DWORD length = GetModuleHandleExA(flags, (char *)&key, &self) ? GetModuleFileNameA(self, path, sizeof path) : 0;
    return length && length < sizeof path ? cut_at_last(_strdup(path), '\\') : NULL;
}

bool tly_enter_c_locale(TlyLocale *locale) {
    if (!(locale->saved = _strdup(setlocale(LC_ALL, NULL)))) return false;
    locale->scope = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    setlocale(LC_ALL, "C");
    return true;
}

void tly_leave_c_locale(TlyLocale *locale) {
    setlocale(LC_ALL, locale->saved);
    if (locale->scope > 0) _configthreadlocale(locale->scope);
    free(locale->saved);
}
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>
#if defined(__APPLE__)
#include <xlocale.h>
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

/* aligned_alloc on macOS refuses a size that is no multiple of the alignment. */
void *tly_allocate_aligned(size_t alignment, size_t size) {
    void *memory;
    return posix_memalign(&memory, alignment, size) ? NULL : memory;
}

void tly_free_aligned(void *memory) { free(memory); }

static pthread_key_t key;

static Kept *get_kept(void) { return pthread_getspecific(key); }
static bool set_kept(Kept *kept) { return pthread_setspecific(key, kept) == 0; }

void tly_call_after_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }

static void note_fork(void) { forked = true; }

/* Tilery may first be loaded after the fork, with OpenMP already used by another library. Only Linux remembers. */
static bool forked_without_exec(void) {
    enum { FLAGS_FIELD = 7, FORKED_WITHOUT_EXEC = 0x40 }; /* see proc(5); fields count from the command's name */
    char line[512];
    FILE *stat = fopen("/proc/self/stat", "r");
    const char *field = stat && fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;
    if (stat) fclose(stat);
    for (int i = 0; field && i < FLAGS_FIELD; i++) field = strchr(field + 1, ' ');
    return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

__attribute__((constructor)) static void start(void) {
    has_key = pthread_key_create(&key, destroy_kept) == 0;
    forked = forked_without_exec();
    tly_call_after_fork(note_fork);
}

void *tly_open_library(const char *path, char *reason, size_t size) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library) (void)snprintf(reason, size, "%s", dlerror());
    return library;
}

void *tly_library_symbol(void *library, const char *name) { return dlsym(library, name); }

char *tly_own_folder(void) {
    Dl_info library;
    return dladdr(&key, &library) ? cut_at_last(realpath(library.dli_fname, NULL), '/') : NULL;
}

bool tly_enter_c_locale(TlyLocale *locale) {
    locale->neutral = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (locale->neutral) locale->saved = uselocale(locale->neutral);
    return locale->neutral;
}

void tly_leave_c_locale(TlyLocale *locale) {
    uselocale(locale->saved);
    freelocale(locale->neutral);
}
#endif
