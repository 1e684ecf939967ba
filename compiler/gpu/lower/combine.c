/* Reductions and scans within a warp. They work on rows: one lane of each operand, side by side. */
#include <string.h>

#include "compiler/gpu/lower/lowering.h"
#include "compiler/ir/number.h"

typedef struct {
    Lowering *lowering;
    const Step *step;
    uint32_t width;
    TlyReg *args, *combined, *other; /* scratch */
} Combiner;

typedef struct {
    uint32_t bits, width; /* the lane bits that number the rows */
    TlyReg *registers;
} Rows;

static TlyReg *row_at(const Rows *rows, uint32_t lane) {
    return rows->registers + (size_t)tly_extract_bits(lane, rows->bits) * rows->width;
}

static void copy_row(const Combiner *combiner, TlyReg *to, const TlyReg *from) {
    memmove((void *)to, (const void *)from, combiner->width * sizeof(TlyReg));
}

static Combiner begin(Lowering *lowering, const Step *step) {
    uint32_t width = step->op->operand_count;
    TlyReg *args = new_registers(lowering, 2 * (size_t)width), *combined = new_registers(lowering, width);
    return (Combiner){lowering, step, width, args, combined, new_registers(lowering, width)};
}

static Rows rows_of(const Combiner *combiner, Held *const *tiles) {
    uint32_t count = register_count(&tiles[0]->layout), width = combiner->width;
    Rows rows = {tiles[0]->layout.registers, width, new_registers(combiner->lowering, (size_t)count * width)};
    for (size_t i = 0; rows.registers && i < (size_t)count * width; i++)
        rows.registers[i] = tiles[i % width]->registers[i / width];
    return rows;
}

/* The tiles have the rows whose `dropped` bits are clear. */
static void give_rows(const Rows *rows, uint32_t dropped, Held *const *tiles) {
    uint32_t next = 0;
    FOR_SUBSETS (lane, rows->bits & ~dropped) {
        for (uint32_t i = 0; i < rows->width; i++) tiles[i]->registers[next] = row_at(rows, lane)[i];
        next++;
    }
}

static void combine(const Combiner *combiner, const TlyReg *left, const TlyReg *right, TlyReg *result) {
    copy_row(combiner, combiner->args, left);
    copy_row(combiner, combiner->args + combiner->width, right);
    tly_lower_lane_region(combiner->lowering, combiner->step, combiner->args, result);
}

/* row = prefix, then row, where `has_prefix` holds or is NULL. */
static void prepend(const Combiner *combiner, const TlyReg *prefix, TlyReg has_prefix, TlyReg *row) {
    TlyEmitter *emitter = combiner->lowering->emitter;
    if (!has_prefix) {
        combine(combiner, prefix, row, row);
    } else if (tly_op_effects(combiner->step->op)) {
        tly_emit_begin_if(emitter, has_prefix);
        combine(combiner, prefix, row, combiner->combined);
        tly_emit_begin_else(emitter, combiner->combined, combiner->width);
        tly_emit_end_if(emitter, row, combiner->width, row);
    } else {
        combine(combiner, prefix, row, combiner->combined);
        for (uint32_t i = 0; i < combiner->width; i++)
            row[i] = tly_emit_select(emitter, has_prefix, combiner->combined[i], row[i]);
    }
}

static void shuffle_row(const Combiner *combiner, const TlyReg *row, TlyReg source, unsigned lane_mask,
                        TlyReg *result) {
    for (uint32_t i = 0; i < combiner->width; i++)
        result[i] = tly_shuffle(combiner->lowering, row[i], source, lane_mask);
}

/* Both lanes of a pair must get the same bits, so they put their rows in the same order unless that cannot matter. */
static void reduce_across_lanes(const Combiner *combiner, TlyReg *row, uint32_t thread_bits) {
    const Lowering *lowering = combiner->lowering;
    const TlyOp *sole = tly_sole_op(combiner->step->op);
    if (sole && thread_bits == low_mask(lowering->target->log2_warp_size) && lowering->target->reduce_warp) {
        TlyReg total = lowering->target->reduce_warp(lowering->thread, sole->code, sole->results[0]->type.elem, row[0]);
        if (total) row[0] = total;
        if (total) return;
    }
    FOR_BITS (bit, thread_bits) {
        TlyReg *other = combiner->other;
        shuffle_row(combiner, row, NULL, bit, other);
        TlyReg is_second = sole ? NULL : tly_thread_has(lowering, bit);
        for (uint32_t i = 0; is_second && i < combiner->width; i++) {
            TlyReg own = row[i];
            row[i] = tly_emit_select(lowering->emitter, is_second, other[i], own);
            other[i] = tly_emit_select(lowering->emitter, is_second, own, other[i]);
        }
        combine(combiner, row, other, row);
    }
}

static uint32_t thread_bits_of(const Layout *layout, uint32_t lane_bits) {
    uint32_t bits = 0;
    FOR_BITS (bit, lane_bits) bits |= tly_layout_thread_bit(layout, bit);
    return bits;
}

/* Does so in a few chains of FMAs, and gives the lane bits that are left. */
static uint32_t sum_products(const Lowering *lowering, const Step *step, const Rows *rows) {
    enum { LOG2_CHAIN = 4 };
    TlyElem elem = step->in[0]->type.elem;
    uint32_t chain = 0;
    FOR_BITS (bit, rows->bits & step->bits) chain |= bit_count(chain) < LOG2_CHAIN ? bit : 0;
    FOR_SUBSETS (first, rows->bits & ~chain) {
        TlyReg *sum = row_at(rows, first);
        FOR_SUBSETS (lane, chain) {
            TlyReg before = *sum;
            const TlyReg *operands[] = {register_at(step->in[0], first | lane), register_at(step->in[1], first | lane),
                                        &before};
            tly_lower_lane_op(lowering->thread, &(TlyLaneOp){lane ? TLY_OP_FMA : TLY_OP_MULF, elem, elem}, sum,
                              operands, 1);
        }
    }
    return rows->bits & ~chain;
}

/* Gives the lane bits that are left. */
static uint32_t reduce_in_thread(const Combiner *combiner, const Rows *rows, uint32_t left) {
    FOR_BITS (bit, left & combiner->step->bits) {
        left ^= bit;
        FOR_SUBSETS (lane, left) combine(combiner, row_at(rows, lane), row_at(rows, lane | bit), row_at(rows, lane));
    }
    return left;
}

/* Rounding keeps the order, so under a positive, finite scale the greatest lane gives the greatest product. */
static uint32_t find_greatest_product(const Combiner *combiner, const Rows *rows) {
    TlyEmitter *emitter = combiner->lowering->emitter;
    uint32_t left = rows->bits & ~combiner->step->bits, count = 1U << bit_count(left);
    Rows scaled = rows_of(combiner, combiner->step->in);
    TlyReg scale = combiner->step->in[1]->registers[0], *results = new_registers(combiner->lowering, count);
    if (!results || !scaled.registers) return left;
    TlyReg rank = tly_emit_binary_with(emitter, TLY_SUB, tly_emit_cast(emitter, TLY_BITCAST, scale, TLY_REG(I32)), 1);
    tly_emit_begin_if(emitter, tly_emit_compare(emitter, TLY_CMP_ULT, rank,
                                                tly_emit_i32(emitter, tly_float_formats[TLY_F32].largest)));
    reduce_in_thread(combiner, rows, rows->bits);
    FOR_SUBSETS (lane, left)
        results[tly_extract_bits(lane, left)] = tly_emit_binary(emitter, TLY_FMUL, *row_at(rows, lane), scale);
    tly_emit_begin_else(emitter, results, count);
    FOR_SUBSETS (lane, rows->bits)
        *row_at(&scaled, lane) = tly_emit_binary(emitter, TLY_FMUL, *row_at(&scaled, lane), scale);
    reduce_in_thread(combiner, &scaled, rows->bits);
    FOR_SUBSETS (lane, left) results[tly_extract_bits(lane, left)] = *row_at(&scaled, lane);
    tly_emit_end_if(emitter, results, count, results);
    FOR_SUBSETS (lane, left) *row_at(rows, lane) = results[tly_extract_bits(lane, left)];
    return left;
}

void tly_lower_reduce(Lowering *lowering, const Step *step) {
    Combiner combiner = begin(lowering, step);
    Rows rows = rows_of(&combiner, step->in);
    if (has_failed(lowering)) return;
    uint32_t left = rows.bits;
    if (step->in_count > step->out_count)
        left = tly_sole_op(step->op)->code == TLY_OP_ADDF ? sum_products(lowering, step, &rows)
                                                          : find_greatest_product(&combiner, &rows);
    left = reduce_in_thread(&combiner, &rows, left);
    FOR_SUBSETS (lane, left)
        reduce_across_lanes(&combiner, row_at(&rows, lane), thread_bits_of(&step->in[0]->layout, step->bits));
    give_rows(&rows, step->bits, step->out);
}

/* A scan grows run by run of the axis's bits. `values` are scanned within blocks of the bits `done`, and the first row
 * of each block in `totals` is the whole block's. */
typedef struct {
    Combiner combiner;
    Rows values, totals;
    uint32_t done;
    bool is_reversed;
} Scan;

static void prepend_to_block(const Scan *scan, const TlyReg *prefix, TlyReg has_prefix, uint32_t block) {
    FOR_SUBSETS (lane, scan->values.bits & scan->done)
        prepend(&scan->combiner, prefix, has_prefix, row_at(&scan->values, block | lane));
}

static void scan_registers(const Scan *scan, uint32_t run, bool needs_totals) {
    const Combiner *combiner = &scan->combiner;
    uint32_t flip = scan->is_reversed ? run : 0;
    FOR_SUBSETS (base, scan->values.bits & ~scan->done & ~run) {
        TlyReg *running = combiner->other;
        copy_row(combiner, running, row_at(&scan->totals, base | flip));
        FOR_SUBSETS (position, run) {
            uint32_t block = base | (position ^ flip);
            if (!position) continue;
            prepend_to_block(scan, running, NULL, block);
            if (!scan->done)
                copy_row(combiner, running, row_at(&scan->values, block));
            else if (needs_totals || position != run)
                combine(combiner, running, row_at(&scan->totals, block), running);
        }
        copy_row(combiner, row_at(&scan->totals, base), running);
    }
}

/* `thread_bits` are next to each other, and in the order of the axis. */
static void scan_lanes(const Scan *scan, uint32_t thread_bits, bool needs_totals) {
    const Combiner *combiner = &scan->combiner;
    const Lowering *lowering = combiner->lowering;
    TlyEmitter *emitter = lowering->emitter;
    uint32_t flip = scan->is_reversed ? thread_bits : 0, lanes = low_mask(lowering->target->log2_warp_size);
    TlyReg place = tly_emit_binary_with(emitter, TLY_XOR, lowering->thread_id, flip), sources[8], has_source[8];
    TlyReg position = tly_emit_binary_with(emitter, TLY_AND, place, thread_bits);
    unsigned rounds = 0;
    FOR_BITS (distance, thread_bits) {
        TlyReg source =
            tly_emit_binary_with(emitter, TLY_XOR, tly_emit_binary_with(emitter, TLY_SUB, place, distance), flip);
        sources[rounds] = tly_emit_binary_with(emitter, TLY_AND, source, lanes);
        has_source[rounds++] = tly_emit_compare(emitter, TLY_CMP_UGE, position, tly_emit_i32(emitter, distance));
    }
    TlyReg last = tly_emit_binary_with(emitter, TLY_AND, lowering->thread_id, lanes & ~thread_bits);
    last = tly_emit_binary_with(emitter, TLY_OR, last, thread_bits ^ flip);
    FOR_SUBSETS (block, scan->values.bits & ~scan->done) {
        TlyReg *total = row_at(&scan->totals, block);
        for (unsigned i = 0; i < rounds; i++) {
            shuffle_row(combiner, total, sources[i], 0, combiner->other);
            prepend(combiner, combiner->other, has_source[i], total);
        }
        if (scan->done) {
            shuffle_row(combiner, total, sources[0], 0, combiner->other);
            prepend_to_block(scan, combiner->other, has_source[0], block);
        } else {
            copy_row(combiner, row_at(&scan->values, block), total);
        }
        if (needs_totals) shuffle_row(combiner, total, last, 0, total);
    }
}

void tly_lower_scan(Lowering *lowering, const Step *step) {
    Scan scan = {begin(lowering, step), .is_reversed = step->op->attrs.reverse};
    scan.values = rows_of(&scan.combiner, step->in);
    scan.totals = rows_of(&scan.combiner, step->in);
    const Layout *layout = &step->in[0]->layout;
    bool gives_totals = step->out_count > step->in_count;
    while (scan.done != step->bits && !has_failed(lowering)) {
        uint32_t run = lowest_bit(step->bits & ~scan.done), thread_bit = tly_layout_thread_bit(layout, run);
        for (uint32_t next = 2 * run; next & step->bits && tly_layout_thread_bit(layout, next) == 2 * thread_bit;
             next *= 2) {
            run |= next;
            thread_bit *= 2;
        }
        bool needs_totals = gives_totals || (scan.done | run) != step->bits;
        if (thread_bit)
            scan_lanes(&scan, thread_bits_of(layout, run), needs_totals);
        else
            scan_registers(&scan, run, needs_totals);
        scan.done |= run;
    }
    if (has_failed(lowering)) return;
    give_rows(&scan.values, 0, step->out);
    if (gives_totals) give_rows(&scan.totals, step->bits, step->out + step->in_count);
}

/* Replaces each total by what comes before it along `axis`. The first keeps its own, which is never used. */
static void scan_totals(const Combiner *combiner, const Rows *totals, uint32_t axis) {
    uint32_t flip = combiner->step->op->attrs.reverse ? axis : 0;
    FOR_SUBSETS (base, totals->bits & ~axis) {
        TlyReg *running = combiner->other;
        copy_row(combiner, running, row_at(totals, base | flip));
        FOR_SUBSETS (position, axis) {
            if (!position) continue;
            TlyReg *row = row_at(totals, base | (position ^ flip));
            if (position != axis) combine(combiner, running, row, combiner->combined);
            copy_row(combiner, row, running);
            if (position != axis) copy_row(combiner, running, combiner->combined);
        }
    }
}

void tly_lower_carry(Lowering *lowering, const Step *step) {
    Scan scan = {begin(lowering, step), .done = step->bits};
    uint32_t width = step->out_count;
    const Layout *layout = &step->in[0]->layout;
    TlyType type = step->op->operands[0]->type;
    uint32_t carried = axis_mask(type, step->op->attrs.axis) & ~step->bits,
             flip = step->op->attrs.reverse ? carried : 0;
    scan.values = rows_of(&scan.combiner, step->in);
    scan.totals = rows_of(&scan.combiner, step->in + width);
    LinearMap to_block = tly_map_dropping(tly_log2_lanes(type), step->bits);
    Held all = *step->in[width], own = {.layout = tly_layout_through(layout, &to_block, tly_log2_lanes(all.type))};
    Rows prefixes = {own.layout.registers, width, new_registers(lowering, (size_t)register_count(&own.layout) * width)};
    all.registers = new_registers(lowering, register_count(&all.layout));
    own.registers = new_registers(lowering, register_count(&own.layout));
    if (has_failed(lowering)) return;

    scan_totals(&scan.combiner, &scan.totals, tly_map_apply(&to_block, carried));
    for (uint32_t i = 0; i < width; i++) {
        all.type = step->in[width + i]->type;
        for (uint32_t r = 0; r < register_count(&all.layout); r++)
            all.registers[r] = scan.totals.registers[r * width + i];
        tly_exchange(lowering, &all, &own);
        for (uint32_t r = 0; r < register_count(&own.layout); r++) prefixes.registers[r * width + i] = own.registers[r];
    }
    uint32_t thread_bits = thread_bits_of(layout, carried);
    TlyReg position = tly_emit_binary_with(lowering->emitter, TLY_AND, lowering->thread_id, thread_bits);
    TlyReg is_later = tly_emit_compare(lowering->emitter, TLY_CMP_NE, position,
                                       tly_emit_i32(lowering->emitter, flip ? thread_bits : 0));
    FOR_SUBSETS (block, layout->registers & ~step->bits)
        prepend_to_block(&scan, row_at(&prefixes, tly_map_apply(&to_block, block)),
                         (block ^ flip) & carried & layout->registers ? NULL : is_later, block);
    give_rows(&scan.values, 0, step->out);
}
