/* Bounds checks. The extremes of a symbolic access usually settle it; if not, those of its live lanes; and only
 * then is each lane looked at. */
#include "interp/access.h"

#include <inttypes.h>
#include <stdio.h>

#include "interp/handlers.h"

/* Calls a function with the number of axes last, as a constant where that is one or two. */
#define BY_AXES(shape, function, ...)                \
    ((shape)->axes == 2   ? function(__VA_ARGS__, 2) \
     : (shape)->axes == 1 ? function(__VA_ARGS__, 1) \
                          : function(__VA_ARGS__, (shape)->axes))

static inline void init_axes(Access *access, const Instr *instr, const Tile *pointer, const Tile *mask, unsigned axes) {
    const Shape *shape = &instr->shape;
    bool is_box = mask && mask->form == BOX, is_whole = !mask || !mask->buffer, is_contiguous = !pointer->buffer;
    for (unsigned axis = 0; axis < axes; axis++) {
        int32_t extent = axis_extent(shape, axis), low = is_box ? mask->low[axis] : 0,
                high = is_box ? mask->high[axis] : extent;
        int64_t stride = access->pointer.stride[axis] = stride_of(pointer, axis);
        access->mask.low[axis] = low;
        access->mask.high[axis] = high;
        is_whole &= high - low == extent;
        is_contiguous &= stride == (int64_t)instr->size << shape->shift[axis];
    }
    access->is_whole = is_whole;
    access->is_contiguous = is_contiguous;
}

bool tly_access_init(Access *access, const Instr *instr, const Tile *pointer, const Tile *mask) {
    access->instr = instr;
    access->shape = &instr->shape;
    access->elem = instr->elem;
    access->writes = instr->writes;
    access->may_view = instr->may_view;
    set_tile(&access->pointer, AFFINE, base_of(pointer), pointer->buffer, pointer->varies);
    access->pointer.origin = pointer->origin;
    set_tile(&access->mask, BOX, 0, mask ? mask->buffer : NULL, mask ? mask->varies : 0);
    BY_AXES(&instr->shape, init_axes, access, instr, pointer, mask);
    return !mask || !is_uniform(mask) || mask->base;
}

static const TlyStorage *own_storage(const Program *program, int origin) {
    const TlyArg *args = program->args;
    return origin == ANY_ORIGIN || args[origin].unknown_storage ? NULL : &args[origin].storage;
}

/* For a pointer of no single origin: any live storage will do. */
static const TlyStorage *search_storages(Worker *worker, uint64_t address, uint64_t size) {
    const TlyLaunch *launch = worker->run->launch;
    for (uint32_t i = 0; i < launch->arg_count; i++)
        if (!launch->args[i].unknown_storage && storage_holds(&launch->args[i].storage, address, size))
            return &launch->args[i].storage;
    for (uint32_t i = 0; i < TLY_MIN(worker->known_count, KNOWN_STORAGES); i++)
        if (storage_holds(&worker->known[i], address, 1)) return &worker->known[i];
    TlyStorage found;
    if (!launch->host.find_storage || !launch->host.find_storage(launch->host.context, address, &found)) return NULL;
    TlyStorage *entry = &worker->known[worker->known_count++ % KNOWN_STORAGES];
    *entry = found;
    return entry;
}

const TlyStorage *tly_program_storage(Program *program, int origin, uint64_t address, uint64_t size) {
    const TlyStorage *storage = own_storage(program, origin);
    if (!storage) storage = search_storages(program->worker, address, size);
    return storage && storage_holds(storage, address, size) ? storage : NULL;
}

static int64_t floor_divide(int64_t value, int64_t by) { return value / by - (value % by < 0); }

static void describe_fault(const Program *program, const TlyOp *op, int origin, uint64_t address, size_t size,
                           size_t lane, const char *fault, TlyError *error) {
    const char *verb = !tly_op_has(op, TLY_WRITES) ? "load" : tly_op_has(op, TLY_READS) ? "atomic" : "store";
    if (op->code == TLY_OP_INLINE_ASM) verb = "access";
    const Plan *plan = program->worker->run->plan;
    uint32_t id = program->id[0];
    TlyType type = tly_main_type(op);
    if (plan->merged) tly_unmerge_lane(&plan->merger, op, &id, &type, &lane);
    LaneText at = tly_lane_text(type, lane);
    char where[TLY_MESSAGE_SIZE / 2];
    const TlyStorage *storage = own_storage(program, origin);
    if (storage) {
        const char *name = plan->func->body->args[origin]->name;
        uint64_t argument = program->worker->run->launch->args[origin].bits;
        int64_t first = (int64_t)((uintptr_t)storage->begin - argument), unit = (int64_t)size;
        char numbered[24], holds[96] = "is empty";
        snprintf(numbered, sizeof numbered, "#%d", origin);
        if (storage->size)
            snprintf(holds, sizeof holds, "holds offsets %" PRId64 " to %" PRId64, first / unit,
                     floor_divide(first + (int64_t)storage->size, unit) - 1);
        snprintf(where, sizeof where, "offset %" PRId64 " of argument '%.100s', whose storage %s",
                 floor_divide((int64_t)(address - argument), unit), name ? name : numbered, holds);
    } else {
        snprintf(where, sizeof where, "address 0x%" PRIx64 ", which is in no live array that allows it", address);
    }
    tly_fail(error, TLY_ERROR_BOUNDS, op->loc, "%s %s in program (%u, %u, %u)%s%s: %s", fault, verb, id, program->id[1],
             program->id[2], *at.text ? ", lane " : "", at.text, where);
}

bool tly_check_lane(Program *program, const TlyOp *op, int origin, uint64_t *address, size_t size, bool writes,
                    size_t lane) {
    const TlyStorage *storage = tly_program_storage(program, origin, *address, size);
    if (storage && !(writes && storage->read_only)) return true;
    Run *run = program->worker->run;
    bool tolerated = !writes && run->launch->lenient_reads;
    if (!tolerated || !atomic_exchange(&run->warned, true)) {
        TlyError fault = {0};
        describe_fault(program, op, origin, *address, size, lane,
                       storage ? "read-only array written by a" : "out-of-bounds", &fault);
        if (!tolerated) return tly_program_fail(program, fault.kind, op, "%s", fault.message);
        if (run->launch->host.warn) run->launch->host.warn(run->launch->host.context, &fault);
    }
    static const uint64_t zeros[8];
    *address = (uintptr_t)zeros;
    return true;
}

/* `low` and `high` are the least and greatest address of a lane. */
static inline bool accept_range(Program *program, Access *access, int64_t low, int64_t high) {
    uint64_t span = (uint64_t)high - (uint64_t)low + access->instr->size;
    access->low = (uint64_t)low;
    access->high = access->low + span;
    if (low <= 0) return false;
    if (is_in_reach(program, access->pointer.origin, access->low, span, access->writes)) return true;
    const TlyStorage *storage = tly_program_storage(program, access->pointer.origin, access->low, span);
    return storage && !(access->writes && storage->read_only);
}

bool tly_access_of(Program *program, const Instr *instr, Access *access) {
    const TlyOp *op = instr->op;
    if (op->operands[0]->type.is_descriptor) return tly_descriptor_block_access(program, instr, access);
    const Tile *mask =
        op->code == TLY_OP_ATOMIC_CAS ? NULL : optional_operand(program, instr, op->code == TLY_OP_LOAD ? 1 : 2);
    return tly_access_init(access, instr, operand(program, instr, 0), mask);
}

/* Widens the range by the box. False if that overflows. */
static inline bool add_box(const Access *access, int64_t *low, int64_t *high, unsigned axes) {
    for (unsigned axis = 0; axis < axes; axis++) {
        int64_t first, last;
        if (__builtin_mul_overflow(access->pointer.stride[axis], access->mask.low[axis], &first) ||
            __builtin_mul_overflow(access->pointer.stride[axis], access->mask.high[axis] - 1, &last) ||
            __builtin_add_overflow(*low, TLY_MIN(first, last), low) ||
            __builtin_add_overflow(*high, TLY_MAX(first, last), high))
            return false;
    }
    return true;
}

bool tly_box_is_inside(Program *program, Access *access) {
    /* A masked-off lane may hold any address, which must not send the host looking for a storage. */
    if (access->mask.buffer && !own_storage(program, access->pointer.origin)) return false;
    const Tile *pointer = &access->pointer;
    int64_t low = (int64_t)pointer->base, high = low;
    if (pointer->buffer) {
        int64_t least, greatest;
        program->isa->range(pointer->buffer->data, NULL, lanes_in(pointer->varies), 8, &least, &greatest);
        if (__builtin_add_overflow(low, least, &low) || __builtin_add_overflow(high, greatest, &high)) return false;
    }
    return BY_AXES(access->shape, add_box, access, &low, &high) && accept_range(program, access, low, high);
}

bool tly_access_lanes(Program *program, Access *access, const uint64_t **addresses, const uint8_t **live) {
    Tile pointer, mask;
    copy_tile(&pointer, &access->pointer);
    set_box(&mask, &access->mask, access->shape);
    bool slopes = pointer.base != 0;
    for (unsigned axis = 0; axis < access->shape->axes; axis++) slopes |= access->pointer.stride[axis] != 0;
    if (!slopes) pointer.form = PLAIN;
    tly_simplify_box(&mask, access->shape);
    *addresses = (const uint64_t *)tly_all_lanes(program, &pointer, access->shape, TLY_PTR);
    bool all_live = is_uniform(&mask);
    *live = all_live || !*addresses ? NULL : (const uint8_t *)tly_all_lanes(program, &mask, access->shape, TLY_I1);
    return *addresses && (all_live || *live);
}

bool tly_check_access(Program *program, Access *access) {
    if (tly_box_is_inside(program, access)) return true;
    const uint64_t *addresses;
    const uint8_t *live;
    size_t lanes = shape_lanes(access->shape), size = tly_elem_size(access->elem);
    if (!tly_access_lanes(program, access, &addresses, &live)) return false;
    int64_t low, high;
    program->isa->range(addresses, live, lanes, 8, &low, &high);
    access->low = access->high = 0;
    if (low > high || accept_range(program, access, low, high)) return true;

    Buffer *checked = new_buffer(program, lanes * sizeof *addresses);
    if (!checked) return false;
    uint64_t *copy = memcpy(checked->data, addresses, lanes * sizeof *addresses);
    for (size_t lane = 0; lane < lanes; lane++)
        if ((!live || live[lane]) && !tly_check_lane(program, access->instr->op, access->pointer.origin, &copy[lane],
                                                     size, access->writes, lane))
            return false;
    set_plain(&access->pointer, checked, shape_bits(access->shape), sizeof *copy);
    access->pointer.form = AFFINE;
    memset(access->pointer.stride, 0, sizeof access->pointer.stride);
    access->is_contiguous = false;
    access->low = 0;
    access->high = UINT64_MAX;
    return true;
}

bool tly_has_rows(const Access *access) {
    const Shape *shape = access->shape;
    return shape->axes && shape->log2[shape->axes - 1] >= 3 && !(access->pointer.varies & row_bits(access));
}

static bool advance(const Access *access, Row *row) {
    if (!row->started) {
        memcpy(row->index, access->mask.low, sizeof row->index);
        return row->started = true;
    }
    for (unsigned axis = access->shape->axes - 1; axis-- > 0;) {
        if (++row->index[axis] < access->mask.high[axis]) return true;
        row->index[axis] = access->mask.low[axis];
    }
    return false;
}

bool tly_next_row(const Access *access, Row *row) {
    const Tile *pointer = &access->pointer, *mask = &access->mask;
    unsigned last = access->shape->axes - 1;
    while (advance(access, row)) {
        row->lane = 0;
        row->address = pointer->base;
        for (unsigned axis = 0; axis <= last; axis++) {
            row->lane |= (uint32_t)row->index[axis] << access->shape->shift[axis];
            row->address += (uint64_t)pointer->stride[axis] * (uint64_t)row->index[axis];
        }
        if (mask->buffer && !(mask->varies & row_bits(access)) && !tile_lane(mask, row->lane, 1)) continue;
        if (pointer->buffer) row->address += tile_lane(pointer, row->lane, 8);
        row->length = (uint32_t)(mask->high[last] - mask->low[last]);
        return true;
    }
    return false;
}
