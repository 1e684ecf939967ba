#include "compiler/gpu/swizzle.h"

enum { WORD = 4, MATRIX_ROW_BITS = 3, MATRIX_WARP_BITS = 5 };

static void append(LinearMap *map, uint32_t image) { map->basis[map->inputs++] = image; }

static uint32_t register_at(const Layout *layout, const LinearMap *offsets, uint32_t offset) {
    FOR_BITS (bit, layout->registers)
        if (tly_map_apply(offsets, bit) == offset) return bit;
    return 0;
}

static SharedAccess by_vectors(const Layout *layout, const LinearMap *offsets, unsigned size, unsigned limit) {
    SharedAccess access = {BY_VECTORS, tly_map_compose(&layout->threads, offsets)};
    uint32_t varying = tly_map_reach(&access.offsets);
    for (unsigned bytes = size; bytes < limit && !(varying & bytes) && register_at(layout, offsets, bytes); bytes *= 2)
        append(&access.lanes, register_at(layout, offsets, bytes));
    return access;
}

static uint32_t next_register(const Layout *layout, const LinearMap *taken, const uint32_t *order) {
    uint32_t left = layout->registers & ~tly_map_reach(taken);
    for (; order && *order; order++)
        if (*order & left) return *order;
    return lowest_bit(left);
}

/* `in_row` are the lane bits that fill a row of 16 bytes. No other bit may move a lane within it. */
static bool rows_are_whole(const LinearMap *offsets, uint32_t in_row) {
    FOR_BITS (bit, low_mask(offsets->inputs) & ~in_row)
        if (tly_map_apply(offsets, bit) % MAX_SHARED_VECTOR) return false;
    return true;
}

static bool by_matrices(const Layout *layout, const LinearMap *offsets, unsigned size, const uint32_t *order,
                        SharedAccess *access) {
    *access = by_vectors(layout, offsets, size, WORD);
    const uint32_t *thread = layout->threads.basis, *at = access->offsets.basis;
    uint32_t in_row, rows[MATRIX_WARP_BITS] = {0};
    if (size << access->lanes.inputs == WORD && at[0] == WORD && at[1] == 2 * WORD) {
        access->method = BY_MATRICES;
        in_row = tly_map_reach(&access->lanes) | thread[0] | thread[1];
        for (unsigned i = 0; i < MATRIX_ROW_BITS; i++) rows[i] = thread[2 + i];
    } else if (size == 2 && at[2] == 2 && at[3] == 4 && at[4] == 8 && layout->registers) {
        access->method = BY_TRANSPOSED_MATRICES;
        in_row = thread[2] | thread[3] | thread[4];
        append(&access->lanes, rows[0] = next_register(layout, &access->lanes, order));
        rows[1] = thread[0];
        rows[2] = thread[1];
    } else {
        return false;
    }
    for (unsigned i = MATRIX_ROW_BITS; i < MATRIX_WARP_BITS; i++)
        if ((rows[i] = next_register(layout, &access->lanes, order))) append(&access->lanes, rows[i]);
    for (unsigned i = 0; i < MATRIX_WARP_BITS; i++) access->offsets.basis[i] = tly_map_apply(offsets, rows[i]);
    return rows_are_whole(offsets, in_row);
}

SharedAccess tly_shared_access(const Layout *layout, const LinearMap *offsets, unsigned size, bool has_matrix_moves,
                               const uint32_t *order) {
    SharedAccess vectors = by_vectors(layout, offsets, size, MAX_SHARED_VECTOR), matrices;
    bool wider = has_matrix_moves && by_matrices(layout, offsets, size, order, &matrices) &&
                 matrices.lanes.inputs > vectors.lanes.inputs;
    return wider ? matrices : vectors;
}

static unsigned rank_of(const uint32_t *vectors, unsigned count, uint32_t mask) {
    uint32_t pivots[32] = {0};
    unsigned rank = 0;
    for (unsigned i = 0; i < count; i++) {
        uint32_t rest = vectors[i] & mask;
        while (rest && pivots[log2_of(rest)]) rest ^= pivots[log2_of(rest)];
        if (!rest) continue;
        pivots[log2_of(rest)] = rest;
        rank++;
    }
    return rank;
}

static unsigned bank_bytes(const TlyGpuTarget *target) { return WORD << target->log2_shared_banks; }

/* How many bits of the thread's index tell apart the threads that the banks serve in one turn. */
static unsigned turn_bits(const TlyGpuTarget *target, unsigned bytes) {
    return TLY_MIN(log2_of(bank_bytes(target) / TLY_MAX(bytes, WORD)), target->log2_warp_size);
}

unsigned tly_shared_cost(const TlyGpuTarget *target, const Layout *layout, const LinearMap *offsets, unsigned size,
                         bool is_store) {
    SharedAccess access = tly_shared_access(layout, offsets, size, has_matrix_moves(target, is_store), NULL);
    unsigned bytes = size << access.lanes.inputs;
    unsigned piece = access.method == BY_VECTORS ? TLY_MAX(bytes, WORD) : MAX_SHARED_VECTOR;
    unsigned together = turn_bits(target, piece);
    unsigned conflicts = rank_of(access.offsets.basis, together, ~(piece - 1)) -
                         rank_of(access.offsets.basis, together, bank_bytes(target) - piece);
    unsigned turns = 1U << (target->log2_warp_size - turn_bits(target, bytes) + conflicts);
    return (register_count(layout) >> access.lanes.inputs) * (1 + turns);
}

typedef struct {
    LinearMap offsets;
    uint32_t unplaced, next_offset;
} Placement;

static void place(Placement *placement, uint32_t bits, uint32_t below) {
    FOR_BITS (bit, bits & placement->unplaced) {
        if (placement->next_offset >= below) return;
        placement->offsets.basis[log2_of(bit)] = placement->next_offset;
        placement->next_offset *= 2;
        placement->unplaced ^= bit;
    }
}

/* `wide` gets whole vectors, of the bits of `first` where it can, and no conflicts. The threads of `other` that would
 * then meet in a bank are sent to banks that it leaves idle. */
static LinearMap favouring(const TlyGpuTarget *target, const Layout *wide, const Layout *other, unsigned size,
                           uint32_t first, uint32_t outside) {
    uint32_t all = wide->registers | tly_map_reach(&wide->threads), banks = bank_bytes(target);
    Placement placement = {{bit_count(all)}, all & ~outside, size};
    place(&placement, wide->registers & first, MAX_SHARED_VECTOR);
    place(&placement, wide->registers, MAX_SHARED_VECTOR);
    uint32_t vector = placement.next_offset;
    for (unsigned i = 0; i < turn_bits(target, vector); i++) place(&placement, wide->threads.basis[i], banks);
    place(&placement, all, UINT32_MAX);

    LinearMap *offsets = &placement.offsets;
    SharedAccess access = by_vectors(other, offsets, size, MAX_SHARED_VECTOR);
    unsigned piece = TLY_MAX(size << access.lanes.inputs, WORD), together = turn_bits(target, piece);
    uint32_t idle = (banks - piece) & ~tly_map_apply(&access.offsets, low_mask(together));
    for (unsigned i = 0; i < together; i++) {
        uint32_t bit = other->threads.basis[i];
        if (access.offsets.basis[i] < banks) continue;
        /* Only a register's lanes can be shuffled within a vector for nothing. */
        uint32_t shift = lowest_bit(idle & ~(vector - 1));
        if (!shift && bit & wide->registers) shift = lowest_bit(idle);
        offsets->basis[log2_of(bit)] ^= shift;
        idle ^= shift;
    }
    return *offsets;
}

LinearMap tly_swizzle_between(const TlyGpuTarget *target, const Layout *from, const Layout *to, unsigned size,
                              uint32_t outside) {
    Layout sides[2] = {*to, *from};
    for (unsigned i = 0; i < 2; i++) sides[i].registers &= ~outside;
    LinearMap best = {0};
    unsigned least = UINT32_MAX;
    for (unsigned candidate = 0; candidate < 4; candidate++) {
        unsigned side = candidate % 2;
        uint32_t first = candidate < 2 ? 0 : from->registers & to->registers;
        LinearMap offsets = favouring(target, side ? from : to, &sides[!side], size, first, outside);
        unsigned cost = tly_shared_cost(target, &sides[0], &offsets, size, false) +
                        tly_shared_cost(target, &sides[1], &offsets, size, true);
        if (cost >= least) continue;
        least = cost;
        best = offsets;
    }
    return best;
}

LinearMap tly_swizzle_for_runs(const TlyGpuTarget *target, const Layout *from, const Layout *to, unsigned size,
                               uint32_t run, const LinearMap *otherwise) {
    const LinearMap choices[] = {*otherwise, favouring(target, to, from, size, run, 0)};
    unsigned costs[2];
    for (unsigned i = 0; i < 2; i++)
        costs[i] = tly_shared_cost(target, to, &choices[i], size, false) +
                   tly_shared_cost(target, from, &choices[i], size, true);
    return choices[run && costs[1] < costs[0]];
}

LinearMap tly_panels(unsigned bits, uint32_t along, uint32_t across, unsigned size, uint32_t row_bytes) {
    Placement placement = {{bits}, low_mask(bits), size};
    place(&placement, along, row_bytes);
    place(&placement, across, UINT32_MAX);
    place(&placement, along, UINT32_MAX);
    place(&placement, placement.unplaced, UINT32_MAX);
    return placement.offsets;
}

LinearMap tly_swizzled_rows(unsigned bits, uint32_t along, uint32_t across, unsigned size, uint32_t row_bytes) {
    LinearMap offsets = tly_panels(bits, along, across, size, row_bytes);
    uint32_t pieces = (row_bytes - 1) & ~(MAX_SHARED_VECTOR - 1U);
    for (unsigned i = 0; i < bits; i++)
        offsets.basis[i] ^= offsets.basis[i] / (MAX_SWIZZLED_ROW / MAX_SHARED_VECTOR) & pieces;
    return offsets;
}
