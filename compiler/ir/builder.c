#include "compiler/ir/builder.h"

#include <string.h>

#include "compiler/ir/number.h"

static void *allocate(TlyBuilder *builder, size_t count, size_t size) {
    if (builder->error->kind) return NULL;
    void *memory = tly_arena_alloc(&builder->module->arena, count, size);
    if (!memory) tly_fail_memory(builder->error);
    return memory;
}

static const char *copy_text(TlyBuilder *builder, const char *text) {
    if (!text || builder->error->kind) return NULL;
    size_t size = strlen(text) + 1;
    char *copy = allocate(builder, size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

/* Neighbouring locations mostly share their strings. */
static const char *share_text(TlyBuilder *builder, const char *text, const char *known) {
    return text && known && strcmp(text, known) == 0 ? known : copy_text(builder, text);
}

const TlyLoc *tly_build_loc(TlyBuilder *builder, TlyLoc loc) {
    TlyLoc *copy = allocate(builder, 1, sizeof *copy);
    if (!copy) return NULL;
    *copy = loc;
    copy->file = share_text(builder, loc.file, builder->loc ? builder->loc->file : NULL);
    copy->function = share_text(builder, loc.function, builder->loc ? builder->loc->function : NULL);
    return builder->error->kind ? NULL : copy;
}

static TlyValue *make_value(TlyBuilder *builder, TlyType type) {
    TlyValue *value = allocate(builder, 1, sizeof *value);
    if (value) *value = (TlyValue){.type = type, .id = builder->func->value_count++};
    return value;
}

TlyValue *tly_build_block_arg(TlyBuilder *builder, TlyBlock *block, TlyType type) {
    TlyValue *arg = make_value(builder, type);
    if (!arg) return NULL;
    /* The array doubles, so it can only be full at a power of two. */
    uint32_t count = block->arg_count;
    if ((count & (count - 1)) == 0) {
        TlyValue **args = allocate(builder, count ? 2 * (size_t)count : 1, sizeof(TlyValue *));
        if (!args) return NULL;
        if (count) memcpy(args, block->args, count * sizeof(TlyValue *));
        block->args = args;
    }
    arg->block = block;
    return block->args[block->arg_count++] = arg;
}

TlyBlock *tly_build_block(TlyBuilder *builder, const TlyType *args, uint32_t count) {
    TlyBlock *block = allocate(builder, 1, sizeof *block);
    for (uint32_t i = 0; block && i < count; i++)
        if (!tly_build_block_arg(builder, block, args[i])) return NULL;
    return block;
}

TlyFunc *tly_build_func(TlyBuilder *builder, const char *name, const TlyType *params, uint32_t count) {
    TlyFunc *func = allocate(builder, 1, sizeof *func);
    if (!func) return NULL;
    TlyFunc **end = builder->func ? &builder->func->next : &builder->module->funcs;
    builder->func = func;
    func->name = copy_text(builder, name);
    func->loc = builder->loc;
    func->body = builder->block = tly_build_block(builder, params, count);
    builder->before = NULL;
    if (builder->error->kind) return NULL;
    while (*end) end = &(*end)->next;
    return *end = func;
}

TlyOp *tly_build_op(TlyBuilder *builder, TlyOpSpec spec) {
    if (builder->error->kind) return NULL;
    if (builder->func->op_count++ >= TLY_MAX_OPS)
        tly_fail(builder->error, TLY_ERROR_LIMIT, builder->loc,
                 "the kernel has more than %d operations; use range() in place of a long static_range()", TLY_MAX_OPS);
    TlyOp *op = allocate(builder, 1, sizeof *op);
    TlyValue **values = allocate(builder, (size_t)spec.operand_count + spec.result_count, sizeof(TlyValue *));
    if (!op || !values) return NULL;
    *op = (TlyOp){.code = spec.code,
                  .operand_count = spec.operand_count,
                  .result_count = spec.result_count,
                  .operands = values,
                  .results = values + spec.operand_count,
                  .loc = builder->loc};
    for (uint32_t i = 0; i < spec.operand_count; i++) op->operands[i] = spec.operands[i];
    for (uint32_t i = 0; i < spec.result_count; i++) {
        if (!(op->results[i] = make_value(builder, spec.results[i]))) return NULL;
        op->results[i]->op = op;
    }
    for (uint32_t i = 0; i < TLY_COUNT(spec.regions) && spec.regions[i]; i++) {
        op->regions[op->region_count++] = spec.regions[i];
        spec.regions[i]->parent = op;
    }
    if (spec.attrs) {
        op->attrs = *spec.attrs;
        op->attrs.text = copy_text(builder, spec.attrs->text);
        op->attrs.constraints = copy_text(builder, spec.attrs->constraints);
    }
    if (builder->error->kind) return NULL;
    tly_block_insert(builder->block, builder->before, op);
    return op;
}

TlyValue *tly_build(TlyBuilder *builder, TlyOpCode code, TlyType result, const TlyAttrs *attrs,
                    TlyValue *const *operands, uint32_t count) {
    TlyOp *op = tly_build_op(builder, (TlyOpSpec){code, operands, count, &result, 1, .attrs = attrs});
    return op ? op->results[0] : NULL;
}

TlyValue *tly_build_constant(TlyBuilder *builder, TlyType type, uint64_t bits) {
    TlyAttrs attrs = {.bits = tly_low_bits(bits, tly_elem_bits(type.elem))};
    return tly_build(builder, TLY_OP_CONSTANT, type, &attrs, NULL, 0);
}

void tly_build_name(TlyBuilder *builder, TlyValue *value, const char *name) {
    const char *copy = copy_text(builder, name);
    if (copy) value->name = copy;
}

TlyHints *tly_build_hints(TlyBuilder *builder, TlyValue *value) {
    TlyHints *hints = allocate(builder, 1, sizeof *hints);
    if (!hints) return NULL;
    if (value->hints) *hints = *value->hints;
    value->hints = hints;
    return hints;
}
