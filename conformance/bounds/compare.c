/* Holds the subject's memory to the bounds: what the reference writes must lie inside them, and the rest must not
 * have changed. */
#include "conformance/bounds/evaluator.h"
#include "interp/platform.h"

static const double WIDEST_DECIDED = 0.01; /* of an output's RMS */

typedef struct {
    const TlyBounds *bounds;
    TlyOutputVerdict *verdicts;
    uint32_t storage;
    const char *after;
    const Cell *neighbour; /* the last written cell */
} Walk;

static const Page *page_at(const Area *area, uint64_t offset) { return area->slots[offset >> LOG2_PAGE].page; }

static double middle(TlyElem elem, TlyBound x) {
    return tly_elem_is_float(elem) ? x.low / 2 + x.high / 2 : (double)x.least;
}

/* Each `rms` first collects a sum of squares, scaled by `widest` so that it cannot overflow. */
static void measure(const Walk *walk) {
    const Ledger *ledger = walk->bounds->ledger;
    const Area *area = &ledger->areas[walk->storage];
    for (uint64_t offset = 0; offset < area->snapshot.size; offset += PAGE_BYTES) {
        const Page *page = page_at(area, offset);
        for (size_t i = 0; page && i < (size_t)PAGE_BYTES >> page->log2_cell; i++) {
            const Cell *cell = &page->cells[i];
            if (cell->pass != ledger->pass) continue;
            TlyBound x = tly_ledger_cell(ledger, page, i);
            double size = fabs(middle(cell->elem, x));
            if (x.flags & TLY_DOUBTS || !isfinite(size)) continue;
            /* A wide bound must not make room for itself. */
            if (tly_elem_is_float(cell->elem)) size = tly_real_abs(x).low;
            TlyOutputVerdict *verdict = &walk->verdicts[cell->owner];
            if (size > verdict->widest) {
                verdict->rms *= verdict->widest / size * (verdict->widest / size);
                verdict->widest = size;
            }
            if (size > 0) verdict->rms += size / verdict->widest * (size / verdict->widest);
            verdict->elements++;
        }
    }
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

void tly_bounds_compare(const TlyBounds *bounds, const char *const *after, TlyOutputVerdict *verdicts) {
    const TlyBoundsLaunch *launch = &bounds->launch;
    FloatMode mode = tly_enter_float_mode();
    for (uint32_t i = 0; i < launch->storage_count; i++) measure(&(Walk){bounds, verdicts, i});
    for (TlyOutputVerdict *verdict = verdicts; verdict < verdicts + launch->arg_count + launch->storage_count;
         verdict++)
        *verdict = (TlyOutputVerdict){
            .rms = verdict->elements ? verdict->widest * sqrt(verdict->rms / (double)verdict->elements) : 0};
    for (uint32_t i = 0; i < launch->storage_count; i++) {
        Walk walk = {bounds, verdicts, i, after[i]};
        Span spoiled = bounds->ledger->areas[i].spoiling;
        judge_span(&walk, 0, spoiled.begin);
        if (spoiled.doubts) judge_rest(&walk, spoiled.begin, spoiled.end, spoiled.doubts);
        judge_span(&walk, spoiled.end, launch->storages[i].size);
    }
    tly_leave_float_mode(mode);
}
