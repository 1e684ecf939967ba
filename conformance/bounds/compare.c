/* Holds the subject's memory to the bounds: what the reference writes must lie inside them, and the rest must not
 * have changed. */
#include <stdlib.h>

#include "conformance/bounds/evaluator.h"
#include "platform/platform.h"

/* A large storage is gone through in parts, on threads. They do not depend on the thread count, nor does a verdict. */
enum { MOST_PARTS = 64, LEAST_PART_BYTES = 1 << 20, MOST_PART_VERDICTS = 1 << 14 };

static const double WIDEST_DECIDED = 0.01; /* of an output's RMS */

typedef struct {
    const TlyBounds *bounds;
    TlyOutputVerdict *verdicts;
    uint32_t storage;
    const char *after;
    const Cell *neighbour; /* the last written cell */
} Walk;

static const Page *page_at(const Area *area, uint64_t offset) { return area->slots[offset >> LOG2_PAGE].page; }

/* Until they are all in, `rms` is a sum of squares, scaled by `widest` so that it cannot overflow. */
static void add_squares(TlyOutputVerdict *verdict, double squares, double scale, uint64_t count) {
    if (scale > verdict->widest) {
        verdict->rms *= verdict->widest / scale * (verdict->widest / scale);
        verdict->widest = scale;
    }
    if (scale > 0) verdict->rms += squares * (scale / verdict->widest) * (scale / verdict->widest);
    verdict->elements += count;
}

/* Takes the least magnitude in each bound, so that a wide one does not make room for itself. */
static void measure(Walk *walk, uint64_t begin, uint64_t end) {
    const Ledger *ledger = walk->bounds->ledger;
    for (uint64_t offset = begin; offset < end; offset += PAGE_BYTES) {
        const Page *page = page_at(&ledger->areas[walk->storage], offset);
        for (size_t i = 0; page && i < (size_t)PAGE_BYTES >> page->log2_cell; i++) {
            const Cell *cell = &page->cells[i];
            if (cell->pass != ledger->pass || !tly_elem_is_float(cell->elem)) continue;
            TlyBound x = tly_ledger_cell(ledger, page, i);
            if (tly_is_finite(x) && !(x.flags & TLY_DOUBTS))
                add_squares(&walk->verdicts[cell->owner], 1, TLY_MAX(TLY_MAX(x.low, -x.high), 0), 1);
        }
    }
}

static void merge_measures(TlyOutputVerdict *whole, const TlyOutputVerdict *part) {
    add_squares(whole, part->rms, part->widest, part->elements);
}

static double excess(const TlyMismatch *mismatch) {
    TlyBound found = mismatch->found, allowed = mismatch->allowed;
    double distance = tly_elem_is_float(mismatch->elem) ? TLY_MAX(allowed.low - found.low, found.low - allowed.high)
                                                        : TLY_MAX((double)allowed.least - (double)found.least,
                                                                  (double)found.least - (double)allowed.most);
    return isnan(distance) ? INFINITY : distance;
}

static void count_wrong(const Walk *walk, TlyOutputVerdict *verdict, TlyMismatch mismatch) {
    if (walk->neighbour) {
        mismatch.program = walk->neighbour->program;
        mismatch.op = walk->bounds->sites[walk->neighbour->site];
    }
    if (!verdict->wrong || excess(&mismatch) > excess(&verdict->worst)) verdict->worst = mismatch;
    if (verdict->wrong < TLY_MISMATCH_EXAMPLES) verdict->first[verdict->wrong] = mismatch;
    verdict->wrong++;
}

static TlyReason reason_for(unsigned flags) {
    return flags & TLY_FROM_UNDEFINED      ? TLY_BECAUSE_UNDEFINED
           : flags & TLY_FROM_ORDER        ? TLY_BECAUSE_ORDER
           : flags & TLY_FROM_UNDOCUMENTED ? TLY_BECAUSE_UNDOCUMENTED
           : flags & TLY_FROM_CLOSE_CALL   ? TLY_BECAUSE_CLOSE_CALL
                                           : TLY_BECAUSE_WIDE;
}

static void judge_written(Walk *walk, const Cell *cell, TlyBound allowed, uint64_t offset) {
    TlyOutputVerdict *verdict = &walk->verdicts[cell->owner];
    TlyElem elem = cell->elem;
    uint64_t bits = read_lane(walk->after + offset, 0, tly_elem_size(elem));
    bool is_float = tly_elem_is_float(elem), is_settled = tly_is_single(allowed) || (is_float && isnan(allowed.low));
    double width = is_settled                                                   ? 0
                   : !is_float || allowed.flags & (TLY_DOUBTS | TLY_MAY_BE_NAN) ? INFINITY
                                                                                : allowed.high - allowed.low;
    walk->neighbour = cell;
    verdict->elements++;
    if (!tly_bound_admits(elem, allowed, bits))
        count_wrong(walk, verdict, (TlyMismatch){offset, elem, tly_bound_of_bits(elem, bits), allowed});
    else if (width <= WIDEST_DECIDED * verdict->rms)
        verdict->widest = TLY_MAX(verdict->widest, width);
    else
        verdict->undecided[reason_for(allowed.flags)]++;
}

/* The argument that starts closest before an offset, or else any of that storage; and its element type. */
static uint32_t owner_at(const Walk *walk, uint64_t offset, TlyElem *elem) {
    const TlyBoundsLaunch *launch = &walk->bounds->launch;
    uint64_t address = launch->storages[walk->storage].address + offset;
    uint32_t owner = launch->arg_count + walk->storage;
    for (uint32_t i = 0; i < launch->arg_count; i++)
        if (launch->args[i].storage == (int)walk->storage &&
            (owner >= launch->arg_count || address - launch->args[i].bits < address - launch->args[owner].bits))
            owner = i;
    TlyType type =
        owner < launch->arg_count ? walk->bounds->module->funcs->body->args[owner]->type : tly_scalar(TLY_I8);
    *elem = type.elem == TLY_PTR ? tly_pointee(type).elem : type.elem;
    return owner;
}

/* Bytes that the reference does not write, or that it may have written in any way. */
static void judge_rest(Walk *walk, uint64_t begin, uint64_t end, unsigned doubts) {
    const char *before = walk->bounds->launch.storages[walk->storage].bytes;
    if (!doubts && memcmp(before + begin, walk->after + begin, end - begin) == 0) return;
    for (uint64_t offset = begin, size; offset < end; offset += size) {
        TlyElem elem;
        TlyOutputVerdict *verdict = &walk->verdicts[owner_at(walk, offset, &elem)];
        if (offset % tly_elem_size(elem) || tly_elem_size(elem) > end - offset) elem = TLY_I8;
        size = tly_elem_size(elem);
        uint64_t old = read_lane(before + offset, 0, size), found = read_lane(walk->after + offset, 0, size);
        verdict->elements += doubts || old != found;
        if (doubts)
            verdict->undecided[reason_for(doubts)]++;
        else if (old != found)
            count_wrong(
                walk, verdict,
                (TlyMismatch){offset, elem, tly_bound_of_bits(elem, found), tly_bound_of_bits(elem, old), true});
    }
}

static void judge_span(Walk *walk, uint64_t begin, uint64_t end) {
    const Ledger *ledger = walk->bounds->ledger;
    const Area *area = &ledger->areas[walk->storage];
    uint64_t unwritten = begin;
    for (uint64_t offset = begin; offset < end;) {
        const Page *page = page_at(area, offset);
        uint64_t size = page ? 1U << page->log2_cell : PAGE_BYTES, next = (offset | (size - 1)) + 1;
        size_t index = page ? offset % PAGE_BYTES >> page->log2_cell : 0;
        if (page && page->cells[index].pass == ledger->pass) {
            if (unwritten < offset) judge_rest(walk, unwritten, offset, 0);
            if (next - offset == size && next <= end)
                judge_written(walk, &page->cells[index], tly_ledger_cell(ledger, page, index), offset);
            else
                judge_rest(walk, offset, TLY_MIN(next, end), area->spoiling.doubts);
            unwritten = next;
        }
        offset = next;
    }
    if (unwritten < end) judge_rest(walk, unwritten, end, 0);
}

static void judge(Walk *walk, uint64_t begin, uint64_t end) {
    Span spoiled = walk->bounds->ledger->areas[walk->storage].spoiling;
    uint64_t from = TLY_MIN(TLY_MAX(spoiled.begin, begin), end), to = TLY_MIN(TLY_MAX(spoiled.end, begin), end);
    judge_span(walk, begin, from);
    if (from < to) judge_rest(walk, from, to, spoiled.doubts);
    judge_span(walk, to, end);
}

static void merge_verdicts(TlyOutputVerdict *whole, const TlyOutputVerdict *part) {
    if (part->wrong && (!whole->wrong || excess(&part->worst) > excess(&whole->worst))) whole->worst = part->worst;
    for (uint64_t i = 0; i < part->wrong && whole->wrong + i < TLY_MISMATCH_EXAMPLES; i++)
        whole->first[whole->wrong + i] = part->first[i];
    for (size_t i = 0; i < TLY_REASON_COUNT; i++) whole->undecided[i] += part->undecided[i];
    whole->elements += part->elements;
    whole->wrong += part->wrong;
    whole->widest = TLY_MAX(whole->widest, part->widest);
}

/* `is_judging` tells the second walk from the first. With no memory to spare, a storage is one part. */
static void walk_in_parts(Walk whole, bool is_judging) {
    const TlyBoundsLaunch *launch = &whole.bounds->launch;
    uint64_t size = launch->storages[whole.storage].size, owners = launch->arg_count + launch->storage_count;
    uint64_t count = TLY_MIN(TLY_MIN(size / LEAST_PART_BYTES, MOST_PARTS), MOST_PART_VERDICTS / owners);
    TlyOutputVerdict *parts = count > 1 ? calloc(count * owners, sizeof *parts) : NULL;
    if (!parts) {
        (is_judging ? judge : measure)(&whole, 0, size);
        return;
    }
    uint64_t step = (size / count / PAGE_BYTES + 1) * PAGE_BYTES;
    for (uint64_t i = 0; is_judging && i < count * owners; i++) parts[i].rms = whole.verdicts[i % owners].rms;
#pragma omp parallel for schedule(dynamic) num_threads(tly_bounds_threads(whole.bounds))
    for (uint64_t i = 0; i < count; i++) {
        FloatMode mode = tly_enter_float_mode();
        Walk walk = {whole.bounds, parts + i * owners, whole.storage, whole.after};
        (is_judging ? judge : measure)(&walk, TLY_MIN(i * step, size), TLY_MIN((i + 1) * step, size));
        tly_leave_float_mode(mode);
    }
    for (uint64_t i = 0; i < count * owners; i++)
        (is_judging ? merge_verdicts : merge_measures)(&whole.verdicts[i % owners], &parts[i]);
    free(parts);
}

void tly_bounds_compare(const TlyBounds *bounds, const char *const *after, TlyOutputVerdict *verdicts) {
    const TlyBoundsLaunch *launch = &bounds->launch;
    FloatMode mode = tly_enter_float_mode();
    for (uint32_t i = 0; i < launch->storage_count; i++) walk_in_parts((Walk){bounds, verdicts, i}, false);
    for (TlyOutputVerdict *verdict = verdicts; verdict < verdicts + launch->arg_count + launch->storage_count;
         verdict++)
        *verdict = (TlyOutputVerdict){
            .rms = verdict->elements ? verdict->widest * sqrt(verdict->rms / (double)verdict->elements) : 0};
    for (uint32_t i = 0; i < launch->storage_count; i++) walk_in_parts((Walk){bounds, verdicts, i, after[i]}, true);
    tly_leave_float_mode(mode);
}
