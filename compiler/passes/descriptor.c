/* Replaces each descriptor value by its fields, through branches and loops. */
#include "compiler/passes/descriptor.h"

#include "compiler/passes/passes.h"

enum { ALIGNMENT = 16 }; /* bytes, of a descriptor's base and of every stride but the last */

typedef struct {
    TlyBuilder builder;
    TlyArena scratch;
    const TlyPreparation *options;
    TlyDescriptorFields **fields; /* by id; NULL for a descriptor that is kept */
    bool *is_passed_on;           /* by id: it has a use that is no access */
} Expander;

static unsigned field_count(TlyType descriptor) { return TLY_FIELD_EXTENTS + 2U * descriptor.rank; }

static TlyType field_type(TlyType descriptor, unsigned field) {
    if (field == TLY_FIELD_BASE) return tly_pointer_to(tly_scalar(descriptor.elem));
    return tly_scalar(field < TLY_FIELD_EXTENTS + (unsigned)descriptor.rank ? TLY_I32 : TLY_I64);
}

static void *allocate(Expander *expander, TlyArena *arena, size_t count, size_t size) {
    void *memory = expander->builder.error->kind ? NULL : tly_arena_alloc(arena, count, size);
    if (!memory) tly_fail_memory(expander->builder.error);
    return memory;
}

static TlyDescriptorFields *new_fields(Expander *expander, const TlyValue *descriptor) {
    return expander->fields[descriptor->id] = allocate(expander, &expander->scratch, 1, sizeof(TlyDescriptorFields));
}

static bool is_access(const TlyOp *op) {
    TlyForm form = tly_ops[op->code].form;
    return form >= TLY_FORM_DESCRIPTOR_LOAD && form <= TLY_FORM_DESCRIPTOR_SCATTER;
}

static bool is_kept(const Expander *expander, const TlyValue *descriptor) {
    const TlyPreparation *options = expander->options;
    if (expander->is_passed_on[descriptor->id] || (descriptor->op && descriptor->op->code != TLY_OP_MAKE_DESCRIPTOR))
        return false;
    return options->keeps_descriptor && options->keeps_descriptor(options->context, descriptor);
}

static TlyValue *as_multiple(TlyBuilder *builder, TlyValue *x, uint32_t multiple) {
    if (!x || tly_value_constant(x, &(uint64_t){0})) return x;
    TlyValue *copy = tly_make_unary(builder, TLY_OP_BITCAST, x);
    TlyHints *hints = copy ? tly_build_hints(builder, copy) : NULL;
    if (hints) hints->divisibility[0] = multiple;
    return copy;
}

static void promise_alignment(TlyBuilder *builder, TlyType type, TlyDescriptorFields *fields) {
    TlyValue **strides = fields->at + TLY_FIELD_EXTENTS + type.rank, **width = strides - 1;
    uint32_t lanes = ALIGNMENT / tly_elem_size(type.elem);
    fields->at[TLY_FIELD_BASE] = as_multiple(builder, fields->at[TLY_FIELD_BASE], ALIGNMENT);
    for (unsigned axis = 0; axis + 1 < type.rank; axis++) {
        /* Where rows have no gaps, their length is aligned too, and so a vector has one mask. */
        const TlyOp *widened = tly_made_by(strides[axis], TLY_OP_EXTSI);
        if (widened && widened->operands[0] == *width) *width = as_multiple(builder, *width, lanes);
        strides[axis] = as_multiple(builder, strides[axis], lanes);
    }
}

/* Replaces the descriptors in a list by their fields. A list that defines them makes the fields. */
static void flatten(Expander *expander, TlyValue ***list, uint32_t *count, bool defines) {
    size_t total = 0, at = 0;
    for (uint32_t i = 0; i < *count; i++) total += (*list)[i]->type.is_descriptor ? field_count((*list)[i]->type) : 1;
    if (total == *count) return;
    size_t capacity = 1; /* as tly_build_block_arg expects */
    while (capacity < total) capacity *= 2;
    TlyValue **flat = allocate(expander, &expander->builder.module->arena, capacity, sizeof *flat);
    for (uint32_t i = 0; flat && i < *count; i++) {
        TlyValue *value = (*list)[i];
        if (!value->type.is_descriptor) {
            flat[at++] = value;
            continue;
        }
        TlyDescriptorFields *fields = defines ? new_fields(expander, value) : expander->fields[value->id];
        for (unsigned field = 0; fields && field < field_count(value->type); field++) {
            if (defines)
                fields->at[field] = tly_make_sibling(&expander->builder, value, field_type(value->type, field));
            flat[at++] = fields->at[field];
        }
    }
    if (expander->builder.error->kind) return;
    *list = flat;
    *count = (uint32_t)total;
}

/* For make_descriptor, select and poison. */
static void define_fields(Expander *expander, const TlyOp *op) {
    TlyBuilder *builder = &expander->builder;
    TlyType type = op->results[0]->type;
    TlyDescriptorFields *fields = new_fields(expander, op->results[0]);
    for (unsigned i = 0; fields && i < field_count(type); i++) {
        if (op->code == TLY_OP_SELECT)
            fields->at[i] = tly_make_select(builder, op->operands[0], expander->fields[op->operands[1]->id]->at[i],
                                            expander->fields[op->operands[2]->id]->at[i]);
        else if (op->code == TLY_OP_POISON)
            fields->at[i] = tly_build(builder, TLY_OP_POISON, field_type(type, i), NULL, NULL, 0);
        else if (i == TLY_FIELD_FLAGS)
            fields->at[i] = tly_build_constant(builder, field_type(type, i),
                                               op->attrs.pad_with_nan ? TLY_DESCRIPTOR_PADS_WITH_NAN : 0);
        else
            fields->at[i] = op->operands[i - (i > TLY_FIELD_FLAGS)];
    }
    if (fields && op->code == TLY_OP_MAKE_DESCRIPTOR) promise_alignment(builder, type, fields);
}

static void expand_block(Expander *expander, TlyBlock *block) {
    TlyBuilder *builder = &expander->builder;
    if (block->parent) flatten(expander, &block->args, &block->arg_count, true);
    for (TlyOp *op = block->first, *next; op && !builder->error->kind; op = next) {
        next = op->next;
        builder->block = block;
        builder->before = op;
        builder->loc = op->loc;
        if (op->region_count || tly_op_has(op, TLY_TERMINATOR) || op->code == TLY_OP_MARK) {
            flatten(expander, &op->operands, &op->operand_count, false);
            for (uint32_t i = 0; i < op->region_count; i++) expand_block(expander, op->regions[i]);
            flatten(expander, &op->results, &op->result_count, true);
        } else if (is_access(op) && expander->fields[op->operands[0]->id]) {
            tly_expand_descriptor_access(builder, op, expander->fields[op->operands[0]->id]);
            tly_op_unlink(op);
        } else if (op->result_count && op->results[0]->type.is_descriptor && !is_kept(expander, op->results[0])) {
            define_fields(expander, op);
            tly_op_unlink(op);
        }
    }
}

/* Appends the base and the flags of a descriptor parameter, which the old parameters `rest` follow. */
static void expand_parameter(Expander *expander, const TlyValue *descriptor, TlyValue *const *rest, TlyValue **added) {
    TlyBuilder *builder = &expander->builder;
    TlyType type = descriptor->type;
    TlyDescriptorFields *fields = new_fields(expander, descriptor);
    for (unsigned i = 0; fields && i < field_count(type); i++)
        fields->at[i] = i < TLY_FIELD_EXTENTS ? (added[i] = tly_make_sibling(builder, descriptor, field_type(type, i)))
                                              : rest[i - TLY_FIELD_EXTENTS];
    if (!fields || builder->error->kind) return;
    added[TLY_FIELD_BASE]->name = descriptor->name;
    promise_alignment(builder, type, fields);
    fields->at[field_count(type) - 1] = tly_build_constant(builder, tly_scalar(TLY_I64), 1);
}

static void expand_parameters(Expander *expander) {
    TlyBlock *body = expander->builder.block;
    size_t capacity = 1, count = 0;
    while (capacity < 2 * (size_t)body->arg_count) capacity *= 2;
    TlyValue **args = allocate(expander, &expander->builder.module->arena, capacity, sizeof *args);
    for (uint32_t i = 0; args && i < body->arg_count; i++) {
        TlyValue *arg = body->args[i];
        if (!arg->type.is_descriptor || is_kept(expander, arg)) {
            args[count++] = arg;
            continue;
        }
        expand_parameter(expander, arg, body->args + i + 1, args + count);
        count += TLY_FIELD_EXTENTS;
    }
    if (expander->builder.error->kind) return;
    body->args = args;
    body->arg_count = (uint32_t)count;
}

bool tly_expand_descriptors(TlyModule *module, const TlyPreparation *options, TlyError *error) {
    TlyFunc *func = module->funcs;
    uint32_t ops_before = func->op_count;
    Expander expander = {{module, func, func->body, func->body->first, func->loc, error}, .options = options};
    expander.fields = allocate(&expander, &expander.scratch, func->value_count, sizeof *expander.fields);
    expander.is_passed_on = allocate(&expander, &expander.scratch, func->value_count, sizeof(bool));
    if (expander.fields && expander.is_passed_on) {
        for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
            for (uint32_t i = is_access(op); i < op->operand_count; i++)
                if (op->operands[i]) expander.is_passed_on[op->operands[i]->id] = true;
        expand_parameters(&expander);
        expand_block(&expander, func->body);
    }
    tly_arena_free(&expander.scratch);
    return !error->kind && (func->op_count == ops_before || tly_optimize(module, error));
}
