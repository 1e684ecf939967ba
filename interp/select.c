#include "interp/select.h"

#include "interp/handlers.h"

static const Handler by_form[] = {
    [TLY_FORM_EXTERN] = tly_run_extern,
    [TLY_FORM_INLINE_ASM] = tly_run_inline_asm,
    [TLY_FORM_PYTHON] = tly_run_python,
    [TLY_FORM_CONSTANT] = tly_run_constant,
    [TLY_FORM_POISON] = tly_run_constant,
    [TLY_FORM_GRID] = tly_run_grid,
    [TLY_FORM_MAKE_RANGE] = tly_run_make_range,
    [TLY_FORM_BROADCAST] = tly_run_remap,
    [TLY_FORM_RESHAPE] = tly_run_reshape,
    [TLY_FORM_TRANS] = tly_run_remap,
    [TLY_FORM_JOIN] = tly_run_zip,
    [TLY_FORM_SPLIT] = tly_run_split,
    [TLY_FORM_CAT] = tly_run_zip,
    [TLY_FORM_GATHER] = tly_run_gather,
    [TLY_FORM_HISTOGRAM] = tly_run_histogram,
    [TLY_FORM_DOT] = tly_run_dot,
    [TLY_FORM_DOT_SCALED] = tly_run_dot_scaled,
    [TLY_FORM_REDUCE] = tly_run_reduce,
    [TLY_FORM_SCAN] = tly_run_scan,
    [TLY_FORM_MAP] = tly_run_map,
    [TLY_FORM_LOAD] = tly_run_load,
    [TLY_FORM_STORE] = tly_run_store,
    [TLY_FORM_ATOMIC_RMW] = tly_run_atomic,
    [TLY_FORM_ATOMIC_CAS] = tly_run_atomic,
    [TLY_FORM_MAKE_DESCRIPTOR] = tly_run_make_descriptor,
    [TLY_FORM_DESCRIPTOR_LOAD] = tly_run_descriptor_access,
    [TLY_FORM_DESCRIPTOR_STORE] = tly_run_descriptor_access,
    [TLY_FORM_DESCRIPTOR_GATHER] = tly_run_descriptor_access,
    [TLY_FORM_DESCRIPTOR_SCATTER] = tly_run_descriptor_access,
    [TLY_FORM_BARRIER] = tly_run_barrier,
    [TLY_FORM_PRINT] = tly_run_print,
    [TLY_FORM_ASSERT] = tly_run_assert,
    [TLY_FORM_YIELD] = NULL,
};

static unsigned long_axes(TlyType type, unsigned before) {
    unsigned count = 0;
    for (unsigned axis = 0; axis < before; axis++) count += type.log2_shape[axis] > 0;
    return count;
}

unsigned tly_bits_below(TlyType type, unsigned axis) {
    unsigned count = 0;
    while (++axis < type.rank) count += type.log2_shape[axis];
    return count;
}

static Remap remap_of(const TlyOp *op) {
    TlyType source = op->operands[0]->type, result = op->results[0]->type;
    Remap remap = {.keeps_axes = long_axes(result, result.rank) <= AXES, .is_broadcast = op->code != TLY_OP_TRANS};
    for (unsigned to = 0; to < result.rank; to++) {
        unsigned from = op->code == TLY_OP_TRANS ? op->attrs.order[to] : to;
        for (unsigned bit = 0; bit < source.log2_shape[from]; bit++)
            remap.bit[tly_bits_below(source, from) + bit] = tly_bits_below(result, to) + bit;
        remap.bits |= bit_run(tly_bits_below(result, to), source.log2_shape[from]);
        if (remap.keeps_axes && source.log2_shape[from]) remap.axis[long_axes(source, from)] = long_axes(result, to);
    }
    return remap;
}

static bool is_number(const TlyValue *value) {
    return !value->type.rank && !value->type.is_descriptor && value->type.elem != TLY_PTR;
}

bool tly_takes_vectors(const TlyBlock *region) {
    for (const TlyOp *op = region->first; op; op = op->next) {
        bool fits = tly_op_has(op, TLY_LANEWISE | TLY_TERMINATOR) || op->code == TLY_OP_CONSTANT ||
                    op->code == TLY_OP_POISON || op->code == TLY_OP_BIND || op->code == TLY_OP_IF ||
                    tly_ops[op->code].form == TLY_FORM_GRID;
        for (uint32_t i = 0; i < op->result_count; i++) fits &= is_number(op->results[i]);
        for (uint32_t i = 0; i < op->region_count; i++) fits = fits && tly_takes_vectors(op->regions[i]);
        if (!fits) return false;
    }
    return true;
}

/* The region's op, if it is one commutative op on its two arguments. */
static const TlyOp *single_op(const TlyBlock *region) {
    const TlyOp *only = region->arg_count == 2 ? region->last->operands[0]->op : NULL;
    if (!only || !tly_op_has(only, TLY_COMMUTES) || !tly_takes_vectors(region)) return NULL;
    const TlyValue *a = only->operands[0], *b = only->operands[1];
    return a->block == region && b->block == region && a != b ? only : NULL;
}

static void select_combiner(const Isa *isa, Instr *instr) {
    const TlyOp *op = instr->op, *only = single_op(op->regions[0]);
    TlyType type = op->operands[0]->type;
    Region *region = &instr->region;
    region->first_bit = tly_bits_below(type, op->attrs.axis);
    region->bit_count = type.log2_shape[op->attrs.axis];
    if (!only) return;
    instr->lanewise = tly_lanewise(isa, tly_lane_op(only));
    if (op->code == TLY_OP_REDUCE && region->bit_count) region->reduce = isa->reduce(only->code, type.elem);
    if (op->code == TLY_OP_SCAN && region->first_bit == 0 && region->bit_count >= 3)
        region->scan_rows = isa->scan(only->code, type.elem);
}

TlyType tly_main_type(const TlyOp *op) {
    if (op->result_count) return op->results[0]->type;
    if (op->code == TLY_OP_DESCRIPTOR_SCATTER) return op->operands[3]->type;
    return op->operands[tly_op_has(op, TLY_WRITES) ? 1 : 0]->type;
}

static GatherAxis gather_axis(const TlyOp *op) {
    TlyType source = op->operands[0]->type, index = op->operands[1]->type;
    unsigned axis = op->attrs.axis;
    return (GatherAxis){tly_bits_below(source, axis), source.log2_shape[axis], index.log2_shape[axis], index.elem};
}

bool tly_select_instr(Plan *plan, Instr *instr, bool on_vectors, TlyError *error) {
    const TlyOp *op = instr->op;
    if (op->code == TLY_OP_CALL)
        return tly_fail(error, TLY_ERROR_PROGRAM, op->loc, "calls must be inlined before a kernel runs");
    if (op->result_count || op->operand_count) {
        TlyType type = tly_main_type(op), source = op->operand_count ? op->operands[0]->type : type;
        instr->shape = tly_shape_of(type);
        instr->elem = type.elem;
        instr->size = (uint8_t)tly_elem_size(type.elem);
        instr->source_shape = tly_shape_of(source);
        instr->source_elem = source.elem;
    }
    instr->writes = tly_op_has(op, TLY_WRITES);
    instr->is_volatile = op->attrs.memory.is_volatile;
    instr->may_view = is_only_factor(instr->uses) && is_plain_factor(instr->elem) && !instr->is_volatile &&
                      !(tly_op_has(op, TLY_READS) && instr->uses & USED_LATE);
    Handler run = instr->run = by_form[tly_ops[op->code].form];
    if (!run && tly_op_has(op, TLY_LANEWISE)) {
        instr->lanewise = tly_lanewise(plan->isa, tly_lane_op(op));
        /* A select may pick a descriptor, and decides a pointer's origin, as a cast to a pointer does. */
        bool is_scalar = !instr->shape.axes && !on_vectors && op->code != TLY_OP_INT_TO_PTR &&
                         (op->code != TLY_OP_SELECT || is_number(op->results[0]));
        instr->run =
            is_scalar ? tly_scalar_handler(&instr->lanewise.op) : tly_index_handler(&instr->lanewise.op, &instr->shape);
        instr->may_be_symbolic = op->code == TLY_OP_BITCAST || !tly_elem_is_float(instr->lanewise.op.from);
    }
    if (run == tly_run_atomic || op->code == TLY_OP_DESCRIPTOR_REDUCE)
        instr->lanewise = tly_atomic_update(plan->isa, op);
    if (run == tly_run_reduce || run == tly_run_scan) select_combiner(plan->isa, instr);
    if (run == tly_run_remap) instr->remap = remap_of(op);
    if (run == tly_run_gather) instr->gather = gather_axis(op);
    if (run == tly_run_extern) return (instr->extern_fn = tly_libdevice_find(op, plan->isa->name, error));
    if (run == tly_run_inline_asm) return (instr->ptx = tly_ptx_parse(op, &plan->arena, error));
    return true;
}

uint64_t tly_instr_cost(const Instr *instr) {
    enum { DISPATCH = 64, MULTIPLIES_PER_LANE = 2 };
    const TlyOp *op = instr->op;
    uint64_t lanes =
        shape_lanes(instr->shape.log2_lanes > instr->source_shape.log2_lanes ? &instr->shape : &instr->source_shape);
    if (instr->run == tly_run_dot || instr->run == tly_run_dot_scaled)
        lanes = (shape_lanes(&instr->shape) << op->operands[0]->type.log2_shape[op->operands[0]->type.rank - 1]) /
                MULTIPLIES_PER_LANE;
    return DISPATCH + lanes;
}
