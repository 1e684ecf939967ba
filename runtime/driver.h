/* What the drivers of all vendors' GPUs can do, and what is built on that. Several threads may use a driver at once. */
#pragma once

#include "launch/gpu.h"
#include "runtime/backend.h"

/* A vendor's own struct starts with one. */
typedef struct TlyDriver TlyDriver;

typedef struct {
    const void *image; /* a cubin, terminated PTX, or an hsaco */
    size_t image_bytes;
    const TlyGpuProgram *program;
    const TlyFunc *source; /* what it was compiled from */
    int device;
    bool cooperative, overlaps_previous, line_info;
} TlyLoad;

/* What the driver says of a loaded kernel. */
typedef struct {
    void *module, *function;
    int registers, local_bytes, max_threads;
} TlyCodeFacts;

typedef struct {
    char name[256], architecture[256]; /* the second is empty where numbers tell it */
} TlyDeviceNames;

typedef enum {
    TLY_DEVICE_MAJOR,
    TLY_DEVICE_MINOR,
    TLY_DEVICE_SHARED_BYTES,
    TLY_DEVICE_REGISTERS,
    TLY_DEVICE_UNITS,
    TLY_DEVICE_WARP_SIZE,
    TLY_DEVICE_CLOCK,
    TLY_DEVICE_MEMORY_CLOCK,
    TLY_DEVICE_BUS_WIDTH,
    TLY_DEVICE_THREADS_PER_UNIT,
    TLY_PROPERTY_COUNT
} TlyProperty;

/* As Triton's get_device_properties has them. */
extern const char *const tly_property_names[TLY_PROPERTY_COUNT];

/* A loaded kernel. A vendor's own struct starts with one, and has tly_device_launch as its back end's `launch`. */
typedef struct {
    TlyKernel base;
    TlyDriver *driver;
    int device;
    void *function;
    uint32_t param_count;
    TlyGpuParam *params;
} TlyDeviceKernel;

/* A call that returns `unsigned` gives the vendor's status, which is 0 for success. */
typedef struct {
    uint32_t max_outer_extent;               /* of a grid */
    unsigned attributes[TLY_PROPERTY_COUNT]; /* the vendor's number for each; 0 leaves it out */
    /* Returns false, with the driver's words for `status` after `what`. */
    bool (*fail)(const TlyDriver *driver, unsigned status, const char *what, TlyError *error);

    unsigned (*version)(const TlyDriver *driver, int *major, int *minor);
    bool (*count_devices)(const TlyDriver *driver, int *count, TlyError *error);
    bool (*name_device)(const TlyDriver *driver, int device, TlyDeviceNames *names, TlyError *error);
    unsigned (*attribute)(const TlyDriver *driver, int device, unsigned attribute, int *value);
    int (*current_device)(const TlyDriver *driver); /* of this thread, or 0 */
    /* The device whose own memory holds the address, or -1. */
    int (*device_of)(const TlyDriver *driver, uint64_t address);

    /* Makes a device current for the calls below. `leave` is given *restore, even after a failure, and puts back the
     * thread's own, which decides which device other libraries call current. */
    bool (*enter)(TlyDriver *driver, int device, int *restore, TlyError *error);
    void (*leave)(const TlyDriver *driver, int restore);

    /* Turns an address of pinned or managed host memory into the device's address for it. False for other memory. */
    bool (*map_host)(const TlyDriver *driver, uint64_t *address);
    unsigned (*allocate)(const TlyDriver *driver, uint64_t *address, size_t size);
    unsigned (*free)(const TlyDriver *driver, uint64_t address);
    unsigned (*copy)(const TlyDriver *driver, uint64_t to, uint64_t from, size_t size);
    unsigned (*zero)(const TlyDriver *driver, uint64_t address, size_t size, void *stream);
    unsigned (*synchronize)(const TlyDriver *driver);
    unsigned (*create_event)(const TlyDriver *driver, void **event, bool is_timed);
    unsigned (*destroy_event)(const TlyDriver *driver, void *event);
    unsigned (*record)(const TlyDriver *driver, void *event, void *stream);
    unsigned (*wait)(const TlyDriver *driver, void *stream, void *event);
    unsigned (*elapsed)(const TlyDriver *driver, float *milliseconds, void *first, void *second);
    unsigned (*set_print_buffer)(const TlyDriver *driver, size_t size); /* NULL if printing needs none */

    /* Code is never unloaded, since a graph may refer to it. */
    TlyKernel *(*load)(TlyDriver *driver, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error);
    /* `params` points at each parameter's bytes, but for tensor maps. */
    bool (*queue)(TlyDeviceKernel *kernel, const TlyLaunch *launch, const void **params, TlyError *error);
} TlyDriverCalls;

/* The calls that a vendor's driver.c must define, by the names that they have there. */
#define TLY_REQUIRED_CALLS                                                                                      \
    .fail = fail, .version = version, .count_devices = count_devices, .name_device = name_device,               \
    .attribute = read_attribute, .current_device = current_device, .device_of = device_of, .enter = enter,      \
    .leave = leave, .map_host = map_host, .allocate = allocate, .free = release, .copy = copy, .zero = zero,    \
    .synchronize = synchronize, .create_event = create_event, .destroy_event = destroy_event, .record = record, \
    .wait = await, .elapsed = elapsed

struct TlyDriver {
    const TlyDriverCalls *calls;
};

static inline bool tly_driver_check(const TlyDriver *driver, unsigned status, const char *what, TlyError *error) {
    return !status || driver->calls->fail(driver, status, what, error);
}

#define TLY_DRIVE(driver, error, call, ...) \
    tly_driver_check(driver, (driver)->calls->call(driver, __VA_ARGS__), #call, error)

static inline bool tly_read_property(const TlyDriver *driver, int device, TlyProperty property, int *value,
                                     TlyError *error) {
    return TLY_DRIVE(driver, error, attribute, device, driver->calls->attributes[property], value);
}

/* A function of a vendor's library, and where in its driver's struct it goes. */
typedef struct {
    const char *name;
    size_t offset;
} TlySymbol;

/* Opens a library for good, and returns its handle. `too_old` names the release before which a symbol is lacking. */
void *tly_driver_open(TlyDriver *driver, const char *library, const TlySymbol *symbols, size_t count,
                      const char *too_old, TlyError *error);

bool tly_driver_map_host(TlyDriver *driver, int device, uint64_t *address);

/* The driver and the source must outlive the kernel. */
TlyKernel *tly_driver_load(TlyDriver *driver, const TlyLoad *load, TlyCodeFacts *facts, TlyError *error);

/* For a vendor's `load`: `size` zeroed bytes that start with the kernel. tly_device_free is the end of its `destroy`.
 */
TlyDeviceKernel *tly_device_kernel(size_t size, const TlyBackend *backend, TlyDriver *driver, const TlyLoad *load,
                                   void *function, TlyError *error);
void tly_device_free(TlyKernel *base);
bool tly_device_launch(TlyKernel *base, const TlyLaunch *launch, TlyError *error);

/* For a vendor's `queue`. Both return false. */
bool tly_refuse_grid(const uint32_t grid[3], const uint32_t limits[3], TlyError *error);
bool tly_refuse_cooperation(const uint32_t grid[3], int resident, TlyError *error);

/* For arguments on the host: copies their storages to the device, launches, waits and copies them back. */
bool tly_launch_on_copies(TlyDriver *driver, int device, TlyKernel *kernel, const TlyLaunch *launch,
                          uint64_t scratch_bytes, TlyError *error);
