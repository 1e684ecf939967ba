/* Atomics. Each block of memory has a lock, so a whole row is updated with vectors under one. */
#include "interp/access.h"
#include "interp/handlers.h"
#include "platform/platform.h"

enum { LOG2_LOCKED_BYTES = 12, LOCKED_BYTES = 1 << LOG2_LOCKED_BYTES, LOCK_COUNT = 1024, SPINS_BEFORE_YIELDING = 512 };

typedef struct {
    _Alignas(64) atomic_bool held;
} Lock;

/* Launches on different threads may update the same array, so the locks belong to the process. */
static Lock locks[LOCK_COUNT];

/* After fork: a thread that no longer exists may have held a lock. */
static void reset_locks(void) {
    for (size_t i = 0; i < LOCK_COUNT; i++)
        if (atomic_load(&locks[i].held)) atomic_store(&locks[i].held, false);
}

__attribute__((constructor)) static void watch_forks(void) { tly_call_after_fork(reset_locks); }

static void unlock(Lock *lock) {
    if (lock) atomic_store_explicit(&lock->held, false, memory_order_release);
}

static inline Lock *lock_of(uint64_t address) { return &locks[(address >> LOG2_LOCKED_BYTES) % LOCK_COUNT]; }

/* Trades the lock in hand, if any, for that of an address. */
static inline Lock *relock(Lock *in_hand, uint64_t address) {
    Lock *lock = lock_of(address);
    if (lock == in_hand) return lock;
    unlock(in_hand);
    while (atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
        for (unsigned spins = 0; atomic_load_explicit(&lock->held, memory_order_relaxed); spins++)
            if (spins > SPINS_BEFORE_YIELDING) tly_yield_processor();
    return lock;
}

Lanewise tly_atomic_update(const Isa *isa, const TlyOp *op) {
    static const TlyOpCode codes[][2] = {
        [TLY_RMW_ADD] = {TLY_OP_ADDI, TLY_OP_ADDF},
        [TLY_RMW_AND] = {TLY_OP_ANDI},
        [TLY_RMW_OR] = {TLY_OP_ORI},
        [TLY_RMW_XOR] = {TLY_OP_XORI},
        [TLY_RMW_MIN] = {TLY_OP_MINSI, TLY_OP_MINNUMF},
        [TLY_RMW_MAX] = {TLY_OP_MAXSI, TLY_OP_MAXNUMF},
        [TLY_RMW_UMIN] = {TLY_OP_MINUI},
        [TLY_RMW_UMAX] = {TLY_OP_MAXUI},
    };
    TlyElem elem = op->operands[1]->type.elem;
    if (op->code == TLY_OP_ATOMIC_CAS || op->attrs.atomic.kind == TLY_RMW_XCHG) return (Lanewise){0};
    return tly_lanewise(isa, (TlyLaneOp){codes[op->attrs.atomic.kind][tly_elem_is_float(elem)], elem, elem});
}

typedef struct {
    const Lanewise *op; /* with no kernel for an exchange */
    TlyElem elem;
    size_t size;
    const char *values, *expected;
    char *old;                                                         /* or NULL */
    void (*add_floats)(void *sums, const void *terms, size_t lanes);   /* if that is what it does */
    void (*claim)(const void *lock, const char *memory, size_t bytes); /* if other threads may have them */
} Update;

static inline Update new_update(const Program *program, const Lanewise *op, TlyElem elem) {
    const Isa *isa = program->isa;
    bool adds_floats = op->kernel && op->op.code == TLY_OP_ADDF && elem == TLY_F32;
    return (Update){op, elem, tly_elem_size(elem), .add_floats = adds_floats ? isa->add_floats : NULL,
                    .claim = program->worker->run->threads > 1 ? isa->claim : NULL};
}

/* Takes and returns the lock in hand. */
static inline Lock *update_row(Lock *lock, const Update *update, uint64_t address, size_t lane, size_t length) {
    unsigned log2_size = __builtin_ctzll(update->size);
    for (size_t at = lane << log2_size, end = (lane + length) << log2_size, bytes; at < end;
         at += bytes, address += bytes) {
        char *memory = (char *)(uintptr_t)address;
        bytes = TLY_MIN(end - at, LOCKED_BYTES - address % LOCKED_BYTES);
        if (update->claim) update->claim(lock_of(address), memory, bytes);
        lock = relock(lock, address);
        if (update->old) memcpy(update->old + at, memory, bytes);
        if (update->add_floats)
            update->add_floats(memory, update->values + at, bytes / sizeof(float));
        else
            tly_apply_exactly(update->op, memory, memory, update->values + at, bytes >> log2_size);
    }
    return lock;
}

static void update_rows(const Access *access, const Update *update) {
    Lock *lock = NULL;
    for (Row row = {0}; tly_next_row(access, &row);) lock = update_row(lock, update, row.address, row.lane, row.length);
    unlock(lock);
}

static bool compare_and_swap(void *memory, uint64_t old, uint64_t new, size_t size) {
#define SWAP(Bits) __sync_bool_compare_and_swap((Bits *)memory, (Bits)old, (Bits) new)
    return size == 4 ? SWAP(uint32_t) : size == 8 ? SWAP(uint64_t) : size == 2 ? SWAP(uint16_t) : SWAP(uint8_t);
#undef SWAP
}

/* A lone lane is often a flag that a plain store sets too. That takes no lock, so the hardware must arbitrate. */
static void update_lane(const Update *update, uint64_t address, size_t lane, bool is_alone) {
    size_t size = update->size;
    void *memory = (void *)(uintptr_t)address;
    uint64_t value = read_lane(update->values, lane, size), old, new;
    bool by_hardware = is_alone && address % size == 0;
    do {
        old = read_lane(memory, 0, size);
        if (update->expected)
            new = old == read_lane(update->expected, lane, size) ? value : old;
        else
            new = update->op->kernel ? update->op->scalar(update->op, old, value, 0) : value;
    } while (new != old && by_hardware && !compare_and_swap(memory, old, new, size));
    if (new != old && !by_hardware) write_lane(memory, 0, size, new);
    if (update->old) write_lane(update->old, lane, size, update->elem == TLY_I1 ? old != 0 : old);
}

/* Takes or drops the locks of a range. They are taken in the table's order, so that two threads cannot block each
 * other. */
static void lock_range(uint64_t low, uint64_t blocks, bool takes) {
    uint64_t first = (low >> LOG2_LOCKED_BYTES) % LOCK_COUNT,
             wrapped = first + blocks > LOCK_COUNT ? first + blocks - LOCK_COUNT : 0;
    for (uint64_t i = 0; i < blocks; i++) {
        uint64_t index = i < wrapped ? i : first + i - wrapped;
        if (takes)
            relock(NULL, index << LOG2_LOCKED_BYTES);
        else
            unlock(&locks[index]);
    }
}

typedef enum { ANY_UPDATE, ADD_I32, ADD_I64, ADD_F32 } Kind;

__attribute__((always_inline)) static inline void update_each(const Update *update, Kind kind,
                                                              const uint64_t *addresses, const uint8_t *live,
                                                              size_t lanes, bool is_locked) {
    const char *values = update->values;
    size_t size = kind == ADD_I64 ? 8 : 4;
    Lock *lock = NULL;
    for (size_t lane = 0; lane < lanes; lane++) {
        if (live && !live[lane]) continue;
        if (!is_locked) lock = relock(lock, addresses[lane]);
        if (kind == ANY_UPDATE) {
            update_lane(update, addresses[lane], lane, lanes == 1);
            continue;
        }
        void *memory = (void *)(uintptr_t)addresses[lane];
        uint64_t old = read_lane(memory, 0, size), value = read_lane(values, lane, size);
        write_lane(memory, 0, size,
                   kind == ADD_F32 ? tly_canonicalf(tly_from_bitsf(old) + tly_from_bitsf(value)) : old + value);
    }
    unlock(lock);
}

static bool update_lanes(Program *program, Access *access, const Update *update) {
    const uint64_t *addresses;
    const uint8_t *live;
    if (!tly_access_lanes(program, access, &addresses, &live)) return false;
    size_t lanes = shape_lanes(access->shape);
    uint64_t blocks = ((access->high - 1) >> LOG2_LOCKED_BYTES) - (access->low >> LOG2_LOCKED_BYTES) + 1;
    bool locks_all = blocks <= TLY_MIN(lanes / 2, LOCK_COUNT);
    if (locks_all) lock_range(access->low, blocks, true);
    TlyOpCode code = update->op->op.code;
    bool only_adds = lanes > 1 && !update->old && update->op->kernel && (code == TLY_OP_ADDI || code == TLY_OP_ADDF);
    if (only_adds && update->elem == TLY_I32 && locks_all && !live)
        update_each(update, ADD_I32, addresses, NULL, lanes, true);
    else if (only_adds && update->elem == TLY_I32)
        update_each(update, ADD_I32, addresses, live, lanes, locks_all);
    else if (only_adds && update->elem == TLY_I64)
        update_each(update, ADD_I64, addresses, live, lanes, locks_all);
    else if (only_adds && update->elem == TLY_F32)
        update_each(update, ADD_F32, addresses, live, lanes, locks_all);
    else
        update_each(update, ANY_UPDATE, addresses, live, lanes, locks_all);
    if (locks_all) lock_range(access->low, blocks, false);
    return true;
}

static bool rows_are_vectors(const Access *access, size_t size) {
    if (!tly_has_rows(access) || row_stride(access) != (int64_t)size || access->mask.varies & row_bits(access))
        return false;
    for (Row row = {0}; tly_next_row(access, &row);)
        if (row.address & (size - 1)) return false;
    return access->elem != TLY_I1;
}

/* Releasing lets others write what this program has read; a relaxed update only changes its own lanes. */
static void return_affected(Program *program, const Instr *instr, uint64_t low, uint64_t high) {
    bool is_relaxed = instr->op->attrs.atomic.ordering == TLY_RELAXED && instr->shape.axes;
    if (program->worker->borrowed_count)
        tly_return_borrowed(program->worker, is_relaxed ? low : 0, is_relaxed ? high : UINT64_MAX);
}

static bool update_span(Program *program, const Instr *instr, const Span *span) {
    return_affected(program, instr, span->low, span->high);
    Update update = new_update(program, &instr->lanewise, instr->elem);
    update.values = lanes_of(program, operand(program, instr, 1), &instr->shape, instr->elem);
    if (update.values) unlock(update_row(NULL, &update, span->low, span->first, span->end - span->first));
    return update.values;
}

bool tly_atomic(Program *program, Access *access, const Lanewise *op, const Tile *values, const Tile *expected,
                Tile *old) {
    TlyElem elem = access->elem;
    const Shape *shape = access->shape;
    Update update = new_update(program, op, elem);
    if (!tly_check_access(program, access)) return false;
    return_affected(program, access->instr, access->low, access->high);
    Tile zeros = uniform(0);
    if (!(update.values = lanes_of(program, values, shape, elem)) ||
        (expected && !(update.expected = lanes_of(program, expected, shape, elem))) ||
        (old && !(update.old = tly_all_lanes(program, &zeros, shape, elem))))
        return false;
    if (op->kernel && rows_are_vectors(access, update.size))
        update_rows(access, &update);
    else if (!update_lanes(program, access, &update))
        return false;
    if (old) set_plain(old, zeros.buffer, shape_bits(shape), update.size);
    return true;
}

__attribute__((noinline)) static bool update_any(Program *program, const Instr *instr) {
    bool compares = instr->op->code == TLY_OP_ATOMIC_CAS;
    Access access;
    Tile old = uniform(0);
    if (tly_access_of(program, instr, &access) &&
        !tly_atomic(program, &access, &instr->lanewise, operand(program, instr, compares ? 2 : 1),
                    compares ? operand(program, instr, 1) : NULL, instr->result_is_unused ? NULL : &old))
        return false;
    return set_result(program, instr, &old);
}

HANDLER(atomic) {
    size_t size = instr->lanewise.out_size;
    Span span;
    bool is_one_row =
        instr->result_is_unused && instr->lanewise.kernel && instr->elem != TLY_I1 && instr->shape.log2_lanes >= 3 &&
        is_one_span(program, instr, optional_operand(program, instr, 2), size, true, &span) && !(span.low & (size - 1));
    return is_one_row ? update_span(program, instr, &span) : update_any(program, instr);
}
