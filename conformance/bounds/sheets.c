/* Tiles of bounds: their memory, their two forms, and the values that hold them. */
#include "conformance/bounds/evaluator.h"
#include "platform/platform.h"

static Sheet *allocate(Evaluator *evaluator, size_t bytes) {
    unsigned size_class = 64 - __builtin_clzll(TLY_MAX(bytes, BLOCK_BYTES) - 1);
    Sheet *sheet = evaluator->spare[size_class];
    if (sheet) {
        evaluator->spare[size_class] = sheet->next;
    } else if (!(sheet = tly_allocate_aligned(64, sizeof(Sheet) + ((size_t)1 << size_class)))) {
        tly_fail_memory(&evaluator->error);
        return NULL;
    } else {
        memset(sheet->bits, 0, BLOCK_BYTES); /* the interpreter's kernels compute whole blocks */
    }
    *sheet = (Sheet){.next = evaluator->temporaries, .references = 1, .size_class = size_class, .origin = ANY_ORIGIN};
    return evaluator->temporaries = sheet;
}

Sheet *tly_sheet_new(Evaluator *evaluator, TlyElem elem, size_t lanes, bool is_exact) {
    Sheet *sheet = allocate(evaluator, lanes * (is_exact ? tly_elem_size(elem) : sizeof(TlyBound)));
    if (!sheet) return NULL;
    sheet->elem = elem;
    sheet->lanes = lanes;
    sheet->is_exact = is_exact;
    return sheet;
}

void *tly_sheet_scratch(Evaluator *evaluator, size_t bytes) {
    Sheet *sheet = allocate(evaluator, bytes);
    return sheet ? sheet->bits : NULL;
}

void tly_sheet_release(Evaluator *evaluator, Sheet *sheet) {
    if (!sheet || --sheet->references) return;
    tly_sheet_release(evaluator, sheet->factors[0]);
    tly_sheet_release(evaluator, sheet->factors[1]);
    sheet->next = evaluator->spare[sheet->size_class];
    evaluator->spare[sheet->size_class] = sheet;
}

void tly_sheet_release_since(Evaluator *evaluator, const Sheet *mark) {
    while (evaluator->temporaries != mark) {
        Sheet *sheet = evaluator->temporaries;
        evaluator->temporaries = sheet->next;
        tly_sheet_release(evaluator, sheet);
    }
}

void tly_sheet_free_spares(Evaluator *evaluator) {
    for (size_t i = 0; i < TLY_COUNT(evaluator->spare); i++)
        for (Sheet *sheet; (sheet = evaluator->spare[i]); tly_free_aligned(sheet)) evaluator->spare[i] = sheet->next;
}

static bool fits_in_bits(TlyBound x) { return x.least == x.most && !(x.flags & (TLY_MAY_BE_NAN | TLY_FUSES)); }

Sheet *tly_sheet_filled(Evaluator *evaluator, TlyElem elem, size_t lanes, TlyBound value) {
    Sheet *sheet = tly_sheet_new(evaluator, elem, lanes, fits_in_bits(value));
    if (sheet && sheet->is_exact)
        evaluator->bounds->isa->fill(sheet->bits, tly_bound_end(elem, value, false), lanes, tly_elem_size(elem));
    else if (sheet)
        for (size_t lane = 0; lane < lanes; lane++) bounds_of(sheet)[lane] = value;
    return sheet;
}

static Sheet *like(Evaluator *evaluator, const Sheet *model, size_t lanes, bool is_exact) {
    Sheet *sheet = model ? tly_sheet_new(evaluator, model->elem, lanes, is_exact) : NULL;
    if (sheet) sheet->origin = model->origin;
    return sheet;
}

/* The lanes of an exact sheet of floats narrower than f64, as f32. */
static const float *as_floats(Evaluator *evaluator, const Sheet *sheet) {
    if (sheet->elem == TLY_F32) return (const float *)sheet->bits;
    float *floats = tly_sheet_scratch(evaluator, sheet->lanes * sizeof *floats);
    Lanewise widen = tly_lanewise(evaluator->bounds->isa, (TlyLaneOp){TLY_OP_FP_TO_FP, sheet->elem, TLY_F32});
    Operand in = dense_operand(sheet->bits);
    if (floats) widen.kernel(floats, (Operand[]){in, in, in}, 0, sheet->lanes, &widen);
    return floats;
}

static bool is_narrow_float(TlyElem elem) { return tly_elem_is_float(elem) && elem != TLY_F64; }

Sheet *tly_sheet_loosened(Evaluator *evaluator, Sheet *sheet) {
    if (!sheet || !sheet->is_exact) return sheet;
    Sheet *loose = like(evaluator, sheet, sheet->lanes, false);
    const float *floats = loose && is_narrow_float(sheet->elem) ? as_floats(evaluator, sheet) : NULL;
    if (evaluator->error.kind) return NULL;
    for (size_t lane = 0; lane < sheet->lanes; lane++)
        bounds_of(loose)[lane] =
            floats && !isnan(floats[lane]) ? tly_reals(floats[lane], floats[lane], 0) : bound_at(sheet, lane);
    return loose;
}

Sheet *tly_sheet_tightened(Evaluator *evaluator, Sheet *sheet) {
    if (!sheet || sheet->is_exact) return sheet;
    const TlyBound *lanes = bounds_of(sheet);
    for (size_t lane = 0; lane < sheet->lanes; lane++)
        if (!fits_in_bits(lanes[lane])) return sheet;
    Sheet *exact = like(evaluator, sheet, sheet->lanes, true);
    for (size_t lane = 0; exact && lane < sheet->lanes; lane++)
        write_lane(exact->bits, lane, tly_elem_size(sheet->elem), tly_bound_end(sheet->elem, lanes[lane], false));
    return exact;
}

Sheet *tly_sheet_computed(Evaluator *evaluator, Sheet *sheet) {
    if (!sheet || !tly_elem_is_float(sheet->elem)) return sheet;
    const float *floats = sheet->elem == TLY_F64 ? NULL : as_floats(evaluator, sheet);
    if (evaluator->error.kind) return NULL;
    unsigned nans = 0;
    if (floats)
        for (size_t lane = 0; lane < sheet->lanes; lane++) nans |= floats[lane] != floats[lane];
    else
        for (size_t lane = 0; lane < sheet->lanes; lane++) nans |= isnan(((const double *)sheet->bits)[lane]);
    if (!nans || !(sheet = tly_sheet_loosened(evaluator, sheet))) return sheet;
    for (size_t lane = 0; lane < sheet->lanes; lane++)
        if (isnan(bounds_of(sheet)[lane].low)) bounds_of(sheet)[lane] = tly_any_nan(0);
    return sheet;
}

Sheet *tly_sheet_pick(Evaluator *evaluator, const Sheet *sheet, const uint32_t *picks, size_t lanes) {
    Sheet *picked = picks && sheet ? like(evaluator, sheet, lanes, sheet->is_exact) : NULL;
    if (!picked) return NULL;
#define PICK(Lane) \
    for (size_t lane = 0; lane < lanes; lane++) ((Lane *)picked->bits)[lane] = ((const Lane *)sheet->bits)[picks[lane]]
    switch (lane_size(sheet)) {
    case 1: PICK(uint8_t); break;
    case 2: PICK(uint16_t); break;
    case 4: PICK(uint32_t); break;
    case 8: PICK(uint64_t); break;
    default: PICK(TlyBound);
    }
#undef PICK
    return picked;
}

static Sheet *for_both(Evaluator *evaluator, const Sheet *a, const Sheet *b, size_t lanes, bool is_exact) {
    Sheet *sheet = like(evaluator, a, lanes, is_exact);
    if (sheet && a->origin != b->origin) sheet->origin = ANY_ORIGIN;
    return sheet;
}

Sheet *tly_sheet_concatenate(Evaluator *evaluator, Sheet *first, Sheet *second) {
    if (first && second && first->is_exact != second->is_exact)
        first = tly_sheet_loosened(evaluator, first), second = tly_sheet_loosened(evaluator, second);
    Sheet *both =
        first && second ? for_both(evaluator, first, second, first->lanes + second->lanes, first->is_exact) : NULL;
    if (!both) return NULL;
    memcpy(both->bits, first->bits, first->lanes * lane_size(first));
    memcpy(both->bits + first->lanes * lane_size(first), second->bits, second->lanes * lane_size(first));
    return both;
}

Sheet *tly_sheet_either(Evaluator *evaluator, Sheet *a, Sheet *b, unsigned doubts) {
    if (!a || !b || a == b) return b ? a : NULL;
    Sheet *either = for_both(evaluator, a, b, a->lanes, false);
    for (size_t lane = 0; either && lane < a->lanes; lane++)
        bounds_of(either)[lane] = tly_bound_either(a->elem, bound_at(a, lane), bound_at(b, lane), doubts);
    return tly_sheet_tightened(evaluator, either);
}

Sheet *tly_sheet_get(Evaluator *evaluator, const TlyValue *value) {
    Sheet *sheet = evaluator->values[value->id];
    size_t lanes = lanes_for(evaluator, value->type);
    if (sheet->lanes == lanes && !sheet->is_shuffled) return sheet;
    TlyBound any = bound_at(sheet, 0);
    for (size_t lane = 1; lane < sheet->lanes; lane++)
        any = tly_bound_either(sheet->elem, any, bound_at(sheet, lane), TLY_FROM_ORDER);
    Sheet *spread = tly_sheet_filled(evaluator, sheet->elem, lanes, any);
    if (spread) spread->origin = sheet->origin;
    return spread;
}

bool tly_sheet_set(Evaluator *evaluator, const TlyValue *value, Sheet *sheet) {
    if (!sheet) return false;
    sheet->references++;
    tly_sheet_release(evaluator, evaluator->values[value->id]);
    evaluator->values[value->id] = sheet;
    return true;
}
