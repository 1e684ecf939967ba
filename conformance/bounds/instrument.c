/* Makes a kernel write out its intermediate values. The place of the next record is carried through branches and
 * loops like any other value, so the copy gains no atomics or barriers that might hide a fault. */
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"
#include "conformance/bounds/evaluator.h"
#include "interp/plan.h"

uint64_t tly_record_size(TlyType type) {
    return RECORD_ALIGNMENT + TLY_MAX(tly_lanes(type) * tly_elem_size(type.elem), RECORD_ALIGNMENT);
}

static bool is_control(const TlyOp *op) {
    return op->code == TLY_OP_IF || op->code == TLY_OP_FOR || op->code == TLY_OP_WHILE;
}

static bool on_one_line(const TlyLoc *a, const TlyLoc *b) {
    return a && b && a->line == b->line && tly_same_call(a->caller, b->caller) &&
           strcmp(a->file ? a->file : "", b->file ? b->file : "") == 0;
}

static bool may_diverge(const TlyValue *value) {
    const TlyOp *op = value->op;
    if (!op || value->type.is_descriptor || !op->operand_count || op->code == TLY_OP_SPLAT) return false;
    for (const TlyOp *outer = op->parent->parent; outer; outer = outer->parent->parent)
        if (!is_control(outer)) return false;
    return true;
}

const TlyValue **tly_traced_values(TlyModule *module, TlyError *error) {
    const TlyValue **traced = TLY_NEW(&module->arena, const TlyValue *, module->funcs->value_count);
    if (!traced) return tly_fail_memory(error), NULL;
    for (const TlyOp *op = module->funcs->body->first; op; op = tly_op_walk_next(op)) {
        if (tly_op_has(op, TLY_EFFECT)) continue;
        for (uint32_t i = 0; i < op->operand_count; i++) {
            const TlyValue *value = op->operands[i];
            bool ends_here = tly_op_has(op, TLY_TERMINATOR) || is_control(op);
            if (value && may_diverge(value) && (ends_here || !on_one_line(value->op->loc, op->loc)))
                traced[value->id] = value;
        }
    }
    return traced;
}

typedef struct {
    TlyBuilder builder;
    const TlyValue **traced;
    uint32_t traced_count;
    TlyValue *buffer, *room; /* the latter is 0 in the other programs */
} Tracer;

static TlyValue *constant(Tracer *tracer, TlyElem elem, uint64_t bits) {
    return tly_build_constant(&tracer->builder, tly_scalar(elem), bits);
}

static TlyValue *binary(Tracer *tracer, TlyOpCode code, TlyValue *a, TlyValue *b) {
    return a ? tly_build(&tracer->builder, code, a->type, NULL, TLY_OPERANDS(a, b)) : NULL;
}

static TlyValue *unary(Tracer *tracer, TlyOpCode code, TlyType type, TlyValue *x) {
    return tly_build(&tracer->builder, code, type, NULL, TLY_OPERANDS(x));
}

static TlyValue *compare(Tracer *tracer, TlyPredicate predicate, TlyValue *a, TlyValue *b) {
    return tly_build(&tracer->builder, TLY_OP_CMPI, tly_scalar(TLY_I1), &(TlyAttrs){.predicate = predicate},
                     TLY_OPERANDS(a, b));
}

/* As integers, so that a GPU needs no support for the type. */
static void store_lanes(Tracer *tracer, TlyValue *place, TlyValue *value, TlyValue *fits) {
    if (!value) return;
    TlyElem from = value->type.elem;
    TlyType type = tly_with_elem(value->type, TLY_I8 + __builtin_ctz(tly_elem_size(from))),
            pointers = tly_pointer_to(type);
    if (from != type.elem)
        value = unary(tracer,
                      from == TLY_I1    ? TLY_OP_EXTUI
                      : from == TLY_PTR ? TLY_OP_PTR_TO_INT
                                        : TLY_OP_BITCAST,
                      type, value);
    TlyValue *pointer =
        unary(tracer, TLY_OP_BITCAST, tly_element_type(pointers), binary(tracer, TLY_OP_ADDPTR, tracer->buffer, place));
    if (type.rank) {
        TlyType line = tly_insert_axis(tly_scalar(TLY_I32), 0, tly_log2_lanes(type));
        TlyValue *lanes = tly_build(&tracer->builder, TLY_OP_MAKE_RANGE, line, NULL, NULL, 0);
        if (type.rank > 1) lanes = unary(tracer, TLY_OP_RESHAPE, tly_with_elem(type, TLY_I32), lanes);
        pointer = binary(tracer, TLY_OP_ADDPTR, unary(tracer, TLY_OP_SPLAT, pointers, pointer), lanes);
        fits = unary(tracer, TLY_OP_SPLAT, tly_with_elem(type, TLY_I1), fits);
    }
    tly_build_op(&tracer->builder, (TlyOpSpec){TLY_OP_STORE, TLY_OPERANDS(pointer, value, fits)});
}

static TlyValue *record(Tracer *tracer, TlyValue *value, TlyValue *place) {
    TlyValue *next = binary(tracer, TLY_OP_ADDI, place, constant(tracer, TLY_I64, tly_record_size(value->type)));
    TlyValue *fits = compare(tracer, TLY_CMP_SLE, next, tracer->room);
    store_lanes(tracer, place, constant(tracer, TLY_I32, value->id + 1), fits);
    store_lanes(tracer, binary(tracer, TLY_OP_ADDI, place, constant(tracer, TLY_I64, RECORD_ALIGNMENT)), value, fits);
    return next;
}

static bool append(Tracer *tracer, TlyValue ***values, uint32_t *count, TlyValue *value) {
    TlyValue **longer = TLY_NEW(&tracer->builder.module->arena, TlyValue *, (size_t)*count + 1);
    if (!longer || !value) return tly_fail_memory(tracer->builder.error);
    for (uint32_t i = 0; i < *count; i++) longer[i] = (*values)[i];
    longer[(*count)++] = value;
    *values = longer;
    return true;
}

static TlyValue *trace_block(Tracer *tracer, TlyBlock *block, TlyValue *place);

static TlyValue *carry_through(Tracer *tracer, TlyOp *op, TlyValue *place) {
    TlyBuilder *builder = &tracer->builder;
    bool is_loop = op->code != TLY_OP_IF;
    if (is_loop && !append(tracer, &op->operands, &op->operand_count, place)) return NULL;
    for (uint32_t i = 0; i < op->region_count; i++) {
        TlyBlock *region = op->regions[i];
        TlyValue *end =
            trace_block(tracer, region, is_loop ? tly_build_block_arg(builder, region, tly_scalar(TLY_I64)) : place);
        if (!append(tracer, &region->last->operands, &region->last->operand_count, end)) return NULL;
    }
    TlyValue *result = TLY_NEW(&builder->module->arena, TlyValue, 1);
    if (result) *result = (TlyValue){tly_scalar(TLY_I64), builder->func->value_count++, op};
    return append(tracer, &op->results, &op->result_count, result) ? result : NULL;
}

static TlyValue *trace_block(Tracer *tracer, TlyBlock *block, TlyValue *place) {
    for (TlyOp *op = block->first, *next; place && op; op = next) {
        next = op->next;
        if (is_control(op)) place = carry_through(tracer, op, place);
        tracer->builder.block = block;
        tracer->builder.before = next;
        tracer->builder.loc = op->loc;
        for (uint32_t i = 0; place && i < op->result_count; i++)
            if (op->results[i]->id < tracer->traced_count && tracer->traced[op->results[i]->id])
                place = record(tracer, op->results[i], place);
    }
    return place;
}

static TlyValue *grid_value(Tracer *tracer, TlyOpCode code, uint32_t axis) {
    TlyValue *value = tly_build(&tracer->builder, code, tly_scalar(TLY_I32), &(TlyAttrs){.axis = axis}, NULL, 0);
    return unary(tracer, TLY_OP_EXTSI, tly_scalar(TLY_I64), value);
}

static bool instrument(TlyModule *module, TlyError *error) {
    TlyFunc *func = module->funcs;
    Tracer tracer = {{module, func, func->body, func->body->first, func->loc, error},
                     tly_traced_values(module, error),
                     func->value_count};
    TlyBuilder *builder = &tracer.builder;
    tracer.buffer = tly_build_block_arg(builder, func->body, tly_pointer_to(tly_scalar(TLY_I8)));
    TlyValue *size = tly_build_block_arg(builder, func->body, tly_scalar(TLY_I64));
    TlyValue *chosen = tly_build_block_arg(builder, func->body, tly_scalar(TLY_I64));
    TlyValue *zero = constant(&tracer, TLY_I64, 0), *program = zero;
    for (uint32_t axis = 3; axis-- > 0;) {
        program = binary(&tracer, TLY_OP_MULI, program, grid_value(&tracer, TLY_OP_NUM_PROGRAMS, axis));
        program = binary(&tracer, TLY_OP_ADDI, program, grid_value(&tracer, TLY_OP_PROGRAM_ID, axis));
    }
    TlyValue *is_chosen = compare(&tracer, TLY_CMP_EQ, program, chosen);
    tracer.room = tly_build(builder, TLY_OP_SELECT, tly_scalar(TLY_I64), NULL, TLY_OPERANDS(is_chosen, size, zero));
    return !error->kind && trace_block(&tracer, func->body, zero) && !error->kind && tly_verify(module, error);
}

TlyModule *tly_traced_module(const TlyModule *module, TlyError *error) {
    TlyModule *copy = tly_module_clone(module, error);
    if (copy && tly_inline(copy, error) && instrument(copy, error)) return copy;
    error->loc = NULL;
    tly_module_destroy(copy);
    return NULL;
}
