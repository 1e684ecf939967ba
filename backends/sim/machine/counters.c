/* What one request costs: sectors of global memory, or passes over the banks of shared memory. */
#include "backends/sim/machine/machine.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

/* The distinct addresses, in ascending order. */
static size_t sort_addresses(const SimAccess *access, uint64_t mask, uint64_t *sorted) {
    size_t count = 0;
    SIM_EACH(lane, mask) {
        uint64_t address = access->addresses[lane];
        size_t at = count;
        while (at && sorted[at - 1] > address) at--;
        if (at && sorted[at - 1] == address) continue;
        memmove(sorted + at + 1, sorted + at, (count++ - at) * sizeof *sorted);
        sorted[at] = address;
    }
    return count;
}

/* How many aligned pieces of `unit` bytes the accesses cover. Each piece adds to its bank, if there are banks. */
static uint64_t cover(const uint64_t *sorted, size_t count, uint64_t size, uint64_t unit, unsigned *banks) {
    uint64_t pieces = 0, next = 0;
    for (size_t i = 0; i < count; i++) {
        for (next = TLY_MAX(next, sorted[i] / unit); next <= (sorted[i] + size - 1) / unit; next++, pieces++)
            if (banks) banks[next % BANKS]++;
    }
    return pieces;
}

void sim_count(TlySimCounts *counts, const SimAccess *access, SimSpace space, uint64_t mask) {
    uint64_t sorted[SIM_MAX_LANES];
    if (space == SIM_GENERIC) {
        size_t count = sort_addresses(access, mask, sorted);
        counts->global_requests++;
        counts->global_sectors += cover(sorted, count, access->size, SECTOR_BYTES, NULL);
        counts->global_bytes += cover(sorted, count, access->size, 1, NULL);
        return;
    }
    /* The lanes are served in groups that could just fill the banks. */
    unsigned group = BANKS * BANK_BYTES / TLY_MAX(access->size, BANK_BYTES);
    counts->shared_requests++;
    for (unsigned first = 0; first < SIM_MAX_LANES; first += group) {
        unsigned banks[BANKS] = {0}, passes = 1;
        size_t count = sort_addresses(access, mask & tly_low_bits(UINT64_MAX, group) << first, sorted);
        cover(sorted, count, access->size, BANK_BYTES, banks);
        for (unsigned bank = 0; bank < BANKS; bank++) passes = TLY_MAX(passes, banks[bank]);
        counts->bank_conflicts += passes - 1;
    }
}
