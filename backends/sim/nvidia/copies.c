/* Asynchronous copies: cp.async, and the copy engine's bulk copies of bytes or of a tensor's boxes. Shared memory is
 * read and written at once, under marks that only the right wait clears. Global memory is written at that wait. */
#include <inttypes.h>
#include <stdlib.h>

#include "backends/sim/nvidia/tensor_map.h"

enum { PIECE = 16, BOX_ALIGNMENT = 128, NAN_FILL = 0x7ff7 };

/* Sources: the global address, the shared one, and how many of the bytes are read rather than zeros. */
static SIM_HANDLES(copy_to_shared) {
    uint32_t size = (uint32_t)instr->immediate;
    const uint64_t *lengths = sim_source(warp, instr, 2);
    SimAccess access;
    sim_begin_access(&access, warp, instr, mask, 0, 0, size);
    memset(access.data, 0, WARP_SIZE * sizeof *access.data);
    for (uint64_t left = mask; left; left &= ~access.mask) {
        access.size = (uint32_t)lengths[sim_first(left)];
        access.alignment = size;
        access.mask = 0;
        SIM_EACH(lane, left) access.mask |= (uint64_t)((uint32_t)lengths[lane] == access.size) << lane;
        if (access.size > size)
            return sim_status(sim_fail(warp, instr, sim_first(left), TLY_ERROR_PROGRAM, "invalid cp.async",
                                       "it reads %u bytes for a copy of %u", access.size, size));
        if (access.size && !sim_read(warp, &access)) return SIM_FAILED;
    }
    sim_begin_access(&access, warp, instr, mask, 1, 0, size);
    access.space = SIM_SHARED;
    access.queue = SIM_COPIES;
    return sim_status(sim_write(warp, &access));
}

static void translate_copy(Statement *statement) {
    SimBuilder *builder = statement->builder;
    uint64_t size = 0;
    sim_is_constant(builder, statement->operands[2].regs[0], &size);
    if (size != PIECE && (nvidia_has(statement, "cg") || (size != 4 && size != 8)))
        nvidia_refuse(statement, "it cannot copy that many bytes");
    bool has_length = statement->operand_count > 3U + nvidia_has(statement, "L2::cache_hint");
    SimReg from = nvidia_operand(statement, 1, SIM_ZERO), to = nvidia_operand(statement, 0, SIM_ZERO);
    const Argument *last = &statement->operands[2 + has_length];
    SimReg length = last->regs[0];
    /* A predicate in the length's place says to ignore the source. */
    if (last->is_predicate)
        length = sim_plain(builder, SIM_SELECT, 64, length, SIM_ZERO, statement->operands[2].regs[0]);
    SimInstr *instr = sim_handle(builder, copy_to_shared, NULL, 0, SIM_REGS(from, to, length));
    instr->immediate = size;
    instr->flags = SIM_TOUCHES_MEMORY;
    builder->kernel->is_asynchronous = true;
    sim_note_shared(builder, (unsigned)size);
}

/* Groups. The immediate is the queue. */

static SIM_HANDLES(commit) {
    sim_commit(warp, (SimQueue)instr->immediate, mask);
    return SIM_DONE;
}

static SIM_HANDLES(wait_for_groups) {
    sim_wait_for_groups(warp, (SimQueue)instr->immediate, mask, sim_source(warp, instr, 0)[sim_first(mask)]);
    return SIM_DONE;
}

static SIM_HANDLES(wait_for_all) {
    (void)instr;
    sim_commit(warp, SIM_COPIES, mask);
    sim_wait_for_groups(warp, SIM_COPIES, mask, 0);
    return SIM_DONE;
}

static SIM_HANDLES(wait_for_writes) {
    uint64_t settled = sim_wait_for_groups(warp, SIM_BULK_COPIES, mask, sim_source(warp, instr, 0)[sim_first(mask)]);
    sim_finish_deferred(warp->cluster, warp, settled);
    return SIM_DONE;
}

/* Bulk copies */

typedef struct {
    unsigned rank; /* 0 for a copy of bytes */
    bool loads, multicasts, reduces;
    SimUpdate update;
} BulkCopy;

/* The sources. PLACE is the tensor map or the global address; a copy of bytes has its length for a coordinate. */
enum { PLACE, BUFFER, BARRIER, BLOCKS, COORDINATES };

/* One lane's copy, taken 16 bytes at a time. */
typedef struct {
    SimWarp *warp;
    const SimInstr *instr;
    const BulkCopy *copy;
    unsigned lane, size;
    TensorMap map;
    int64_t corner[TLY_MAX_DESCRIPTOR_RANK];
    uint64_t bytes;
} Box;

static uint64_t source_of(const Box *box, unsigned index) {
    return sim_source(box->warp, box->instr, index)[box->lane];
}

static bool refuse(const Box *box, const char *reason) {
    return sim_fail(box->warp, box->instr, box->lane, TLY_ERROR_PROGRAM, "invalid bulk copy", "%s", reason);
}

static bool open_box(Box *box) {
    TensorMap *map = &box->map;
    if (!box->copy->rank) {
        box->bytes = (uint32_t)source_of(box, COORDINATES);
        *map = (TensorMap){source_of(box, PLACE), .extents = {box->bytes}, .box = {box->bytes}};
        box->size = 1;
        return (map->base | box->bytes) % PIECE == 0 ||
               refuse(box, "its global address or its length is not a multiple of 16");
    }
    if (!nvidia_read_tensor_map(box->warp, box->instr, box->lane, source_of(box, PLACE), map)) return false;
    if (map->last_axis + 1U != box->copy->rank) return refuse(box, "its tensor map has another rank");
    box->bytes = box->size = tly_elem_size(nvidia_tensor_type(map).elem);
    bool is_outside = false;
    for (unsigned axis = 0; axis < box->copy->rank; axis++) {
        box->corner[axis] = (int32_t)source_of(box, COORDINATES + axis);
        box->bytes *= map->box[axis];
        is_outside |= box->corner[axis] >= map->extents[axis] || box->corner[axis] + map->box[axis] <= 0;
        if (box->corner[axis] < 0 && !box->copy->loads) return refuse(box, "a store has a negative coordinate");
    }
    /* The PTX ISA has neither of these; an H100 showed them. */
    if (is_outside && !sim_touches_storage(box->warp->cluster->worker, map->base, PIECE))
        return refuse(box, "a box that is wholly outside touches the map's base, which is in no live array");
    bool ends_in_a_piece =
        box->corner[0] + map->box[0] > map->extents[0] && (uint64_t)map->extents[0] * box->size % PIECE;
    if (!box->copy->loads && !is_outside && ends_in_a_piece)
        return refuse(box, "a store writes whole pieces of 16 bytes, and its rows end inside one");
    return box->corner[0] * box->size % PIECE == 0 ||
           refuse(box, "its innermost coordinate is not a multiple of 16 bytes");
}

/* Finds what the tensor has of the piece at `offset` in the box: the first `*length` bytes. False after a fault. */
static bool find_piece(const Box *box, uint64_t offset, SimAccessKind kind, char **host, size_t *length) {
    const TensorMap *map = &box->map;
    uint64_t row_bytes = (uint64_t)map->box[0] * box->size, row = offset / row_bytes;
    int64_t along = box->corner[0] * box->size + (int64_t)(offset % row_bytes),
            left = (int64_t)map->extents[0] * box->size - along;
    uint64_t address = map->base + along;
    bool is_inside = along >= 0 && left > 0;
    for (unsigned axis = 1; axis <= map->last_axis; row /= map->box[axis++]) {
        int64_t index = box->corner[axis] + (int64_t)(row % map->box[axis]);
        is_inside &= index >= 0 && index < map->extents[axis];
        address += index * map->strides[axis - 1];
    }
    *length = is_inside ? TLY_MIN(left, PIECE) : 0;
    *host =
        is_inside ? sim_find_global(box->warp, box->instr, box->lane, map->origin - 1, kind, address, *length) : NULL;
    return *host || !is_inside;
}

static SimBlock *find_buffer(const Box *box, uint64_t *address) {
    unsigned span = nvidia_swizzle_span(&box->map);
    return sim_find_shared(box->warp, box->instr, box->lane, address, (box->bytes + span - 1) / span * span,
                           box->copy->rank ? BOX_ALIGNMENT : PIECE);
}

static void round_to_tf32(char *bytes, size_t length) {
    for (uint32_t *word = (uint32_t *)bytes; (char *)word < bytes + length; word++)
        if (isfinite(tly_from_bitsf(*word))) *word = (*word + 0xfff + (*word >> 13 & 1)) & TLY_TF32_BITS;
}

static bool load_box(const Box *box, uint64_t buffer, uint64_t signal) {
    SimWarp *warp = box->warp;
    SimBlock *block = find_buffer(box, &buffer);
    Mbarrier *barrier = block ? nvidia_find_mbarrier(warp, box->instr, box->lane, signal, SIM_MARK_SIGNAL_PEEK) : NULL;
    if (!barrier) return false;
    if (block != sim_find_shared(warp, box->instr, box->lane, &signal, 1, 1))
        return refuse(box, "its mbarrier is in another block than its buffer");
    SimMark mark = nvidia_copy_mark(warp, box->instr, barrier);
    mark.lane = box->lane;
    for (uint64_t offset = 0; offset < box->bytes; offset += PIECE) {
        uint64_t at = nvidia_swizzle(buffer + offset, nvidia_swizzle_span(&box->map), 0);
        char *host, *bytes = block->shared + at;
        size_t length;
        if (!find_piece(box, offset, SIM_READ, &host, &length) || !sim_touch(warp, block, mark, at, PIECE, NULL))
            return false;
        for (unsigned i = 0; i < PIECE / 2; i++) ((uint16_t *)bytes)[i] = box->map.fills_nan ? NAN_FILL : 0;
        if (length) memcpy(bytes, host, length);
        if (nvidia_tensor_type(&box->map).is_tf32) round_to_tf32(bytes, length);
    }
    return nvidia_complete_bytes(warp, box->instr, box->lane, barrier, box->bytes);
}

static bool load_boxes(const Box *box) {
    uint64_t buffer = source_of(box, BUFFER), signal = source_of(box, BARRIER);
    if (!box->copy->multicasts) return load_box(box, buffer, signal);
    SIM_EACH(rank, (uint16_t)source_of(box, BLOCKS)) {
        uint64_t owner = (rank + 1) << SIM_RANK_SHIFT;
        if (rank >= box->warp->cluster->kernel->cluster)
            return refuse(box, "its mask names a block that the cluster does not have");
        if (!load_box(box, tly_low_bits(buffer, SIM_RANK_SHIFT) | owner, tly_low_bits(signal, SIM_RANK_SHIFT) | owner))
            return false;
    }
    return true;
}

typedef struct {
    SimDeferred deferred;
    bool reduces;
    SimUpdate update;
    size_t count;
    struct {
        char *host;
        size_t length;
        char bytes[PIECE];
    } pieces[];
} LateStore;

static void finish_store(const SimDeferred *deferred) {
    const LateStore *store = (const LateStore *)deferred;
    size_t size = tly_elem_size(store->update.elem);
    for (size_t i = 0; i < store->count; i++) {
        if (!store->reduces) memcpy(store->pieces[i].host, store->pieces[i].bytes, store->pieces[i].length);
        for (size_t at = 0; store->reduces && at < store->pieces[i].length; at += size) {
            uint64_t value = 0;
            memcpy(&value, store->pieces[i].bytes + at, size);
            sim_update(store->update, store->pieces[i].host + at, value, 0);
        }
    }
}

static bool store_box(const Box *box) {
    SimWarp *warp = box->warp;
    SimCluster *cluster = warp->cluster;
    uint64_t buffer = source_of(box, BUFFER);
    SimBlock *block = find_buffer(box, &buffer);
    if (!block) return false;
    LateStore *store = malloc(sizeof *store + box->bytes / PIECE * sizeof *store->pieces);
    if (!store) return tly_fail_memory(&cluster->worker->error);
    *store = (LateStore){{NULL, warp, cluster->now, finish_store}, box->copy->reduces, box->copy->update};
    if (box->copy->rank) {
        store->update.elem = nvidia_tensor_type(&box->map).elem;
        store->update.is_signed = nvidia_tensor_type(&box->map).is_signed;
    }
    SimMark mark = sim_mark(warp, box->instr, SIM_BULK_COPIES, box->lane, SIM_MARK_ENGINE_READ);
    for (uint64_t offset = 0; offset < box->bytes; offset += PIECE) {
        uint64_t at = nvidia_swizzle(buffer + offset, nvidia_swizzle_span(&box->map), 0);
        size_t *length = &store->pieces[store->count].length;
        if (!find_piece(box, offset, store->reduces ? SIM_UPDATE : SIM_WRITE, &store->pieces[store->count].host,
                        length) ||
            (*length && !sim_touch(warp, block, mark, at, *length, NULL))) {
            free(store);
            return false;
        }
        if (*length) memcpy(store->pieces[store->count++].bytes, block->shared + at, PIECE);
    }
    *cluster->last_deferred = &store->deferred;
    cluster->last_deferred = &store->deferred.next;
    return true;
}

static SIM_HANDLES(copy_in_bulk) {
    SIM_EACH(lane, mask) {
        Box box = {warp, instr, instr->data, lane};
        if (!open_box(&box) || !(box.copy->loads ? load_boxes : store_box)(&box)) return SIM_FAILED;
    }
    return SIM_DONE;
}

/* A load is [buffer], [place], length, [barrier], blocks, and a store [place], [buffer], length. A tensor's has no
 * length, and coordinates after its place. */
static void translate_bulk(Statement *statement) {
    SimBuilder *builder = statement->builder;
    BulkCopy copy = {1 + nvidia_which(statement, "1d 2d 3d 4d 5d"),
                     nvidia_has(statement, "mbarrier::complete_tx::bytes"), nvidia_has(statement, "multicast::cluster"),
                     statement->opcode->immediate};
    unsigned barrier = copy.rank ? 2 : 3,
             wanted = barrier + copy.loads + copy.multicasts + nvidia_has(statement, "L2::cache_hint");
    const Argument *place = &statement->operands[copy.loads];
    if (copy.reduces && !nvidia_read_update(statement, &copy.update)) return;
    if (!nvidia_has(statement, "global") || (copy.loads && copy.reduces) ||
        copy.loads == nvidia_has(statement, "bulk_group")) {
        nvidia_refuse(statement, "it only copies between global and shared memory, and reduces into global");
        return;
    }
    if (statement->operand_count != wanted || place->count != 1 + copy.rank) {
        nvidia_refuse(statement, "it does not take these operands");
        return;
    }
    SimReg sources[COORDINATES + TLY_MAX_DESCRIPTOR_RANK] = {
        [PLACE] = nvidia_operand(statement, copy.loads, SIM_ZERO),
        [BUFFER] = nvidia_operand(statement, !copy.loads, SIM_ZERO),
        [BARRIER] = copy.loads ? nvidia_operand(statement, barrier, SIM_ZERO) : SIM_ZERO,
        [BLOCKS] = copy.multicasts ? nvidia_operand(statement, barrier + 1, SIM_ZERO) : SIM_ZERO,
        [COORDINATES] = nvidia_operand(statement, 2, SIM_ZERO)};
    memcpy(sources + COORDINATES, place->regs + 1, copy.rank * sizeof *sources);
    if (copy.loads) nvidia_expect_mbarriers(builder);
    builder->kernel->is_asynchronous = true;
    const BulkCopy *kept = sim_keep(builder, &copy, sizeof copy);
    sim_handle(builder, copy_in_bulk, NULL, 0, sources, COORDINATES + TLY_MAX(copy.rank, 1))->data = kept;
}

#define BULK "global shared::cta shared::cluster mbarrier::complete_tx::bytes bulk_group multicast::cluster"
#define TENSOR BULK " 1d 2d 3d 4d 5d tile"

const Opcode nvidia_copy_opcodes[] = {
    {"cp.async.commit_group", "", NULL, 80, nvidia_translate_asynchronous, commit, SIM_COPIES},
    {"cp.async.wait_group", "r", NULL, 80, nvidia_translate_asynchronous, wait_for_groups, SIM_COPIES},
    {"cp.async.wait_all", "", NULL, 80, nvidia_translate_asynchronous, wait_for_all},
    {"cp.async.bulk.commit_group", "", NULL, 90, nvidia_translate_asynchronous, commit, SIM_BULK_COPIES},
    {"cp.async.bulk.wait_group.read", "r", NULL, 90, nvidia_translate_asynchronous, wait_for_groups, SIM_BULK_COPIES},
    {"cp.async.bulk.wait_group", "r", NULL, 90, nvidia_translate_asynchronous, wait_for_writes},
    {"cp.async.bulk.prefetch", "aRR", "*", 90},
    {"cp.async.bulk.tensor", "aa??R", TENSOR, 90, translate_bulk},
    {"cp.async.bulk", "aar?RR", BULK, 90, translate_bulk},
    {"cp.reduce.async.bulk.tensor", "aaR", TENSOR " " NVIDIA_COMBINATIONS, 90, translate_bulk, NULL, true},
    {"cp.reduce.async.bulk", "aarR", BULK " noftz " NVIDIA_COMBINATIONS, 90, translate_bulk, NULL, true},
    {"cp.async", "aarRR", "ca cg global shared shared::cta", 80, translate_copy},
    {NULL},
};
