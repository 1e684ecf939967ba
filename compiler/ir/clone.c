/* Deep copies of ops and modules. A copy shares no memory with its source, so it may outlive it. */
#include <stdlib.h>

#include "compiler/ir/builder.h"

typedef struct {
    TlyBuilder *builder;
    TlyValue **map;
    const TlyLoc *caller;
    const TlyLoc *source_loc, *copied_loc; /* the last location copied, which the next op often shares */
} Cloner;

static const TlyLoc *clone_loc(Cloner *cloner, const TlyLoc *loc) {
    if (!loc) return cloner->caller;
    if (loc == cloner->source_loc) return cloner->copied_loc;
    const TlyLoc *head = NULL, **link = &head;
    for (const TlyLoc *frame = loc; frame; frame = frame->caller) {
        TlyLoc *copy = (TlyLoc *)tly_build_loc(cloner->builder, *frame);
        if (!copy) return NULL;
        *link = copy;
        link = &copy->caller;
    }
    *link = cloner->caller;
    cloner->source_loc = loc;
    return cloner->copied_loc = head;
}

static void adopt_value(Cloner *cloner, const TlyValue *source, TlyValue *copy) {
    if (!copy) return;
    cloner->map[source->id] = copy;
    tly_build_name(cloner->builder, copy, source->name);
    copy->hints = source->hints;
    if (source->hints) tly_build_hints(cloner->builder, copy);
}

static TlyOp *clone_op(Cloner *cloner, const TlyOp *op);

static void fill_block(Cloner *cloner, const TlyBlock *source, TlyBlock *copy) {
    TlyBuilder *builder = cloner->builder;
    TlyBuilder outer = *builder;
    builder->block = copy;
    builder->before = NULL;
    for (uint32_t i = 0; i < source->arg_count; i++)
        adopt_value(cloner, source->args[i], tly_build_block_arg(builder, copy, source->args[i]->type));
    for (const TlyOp *op = source->first; op && clone_op(cloner, op);) op = op->next;
    *builder = outer;
}

static TlyOp *clone_op(Cloner *cloner, const TlyOp *op) {
    TlyBuilder *builder = cloner->builder;
    TlyType *results = malloc((op->result_count + 1) * sizeof *results);
    if (!results) {
        tly_fail_memory(builder->error);
        return NULL;
    }
    for (uint32_t i = 0; i < op->result_count; i++) results[i] = op->results[i]->type;
    TlyOpSpec spec = {op->code, op->operands, op->operand_count, results, op->result_count, .attrs = &op->attrs};
    for (uint32_t i = 0; i < op->region_count; i++) spec.regions[i] = tly_build_block(builder, NULL, 0);
    builder->loc = clone_loc(cloner, op->loc);
    TlyOp *copy = tly_build_op(builder, spec);
    free(results);
    if (!copy) return NULL;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i] && cloner->map[op->operands[i]->id]) copy->operands[i] = cloner->map[op->operands[i]->id];
    for (uint32_t i = 0; i < op->region_count; i++) fill_block(cloner, op->regions[i], copy->regions[i]);
    for (uint32_t i = 0; i < op->result_count; i++) adopt_value(cloner, op->results[i], copy->results[i]);
    return builder->error->kind ? NULL : copy;
}

TlyOp *tly_build_clone(TlyBuilder *builder, const TlyOp *op, TlyValue **map, const TlyLoc *caller) {
    if (builder->error->kind) return NULL;
    const TlyLoc *loc = builder->loc;
    TlyOp *copy = clone_op(&(Cloner){builder, map, caller}, op);
    builder->loc = loc;
    return copy;
}

typedef struct {
    const TlyFunc *source;
    TlyFunc *copy;
} FuncPair;

static int by_source(const void *a, const void *b) {
    uintptr_t left = (uintptr_t)((const FuncPair *)a)->source, right = (uintptr_t)((const FuncPair *)b)->source;
    return (left > right) - (left < right);
}

static void retarget_calls(TlyModule *copy, FuncPair *pairs, size_t count) {
    qsort(pairs, count, sizeof *pairs, by_source);
    for (TlyFunc *func = copy->funcs; func; func = func->next) {
        for (TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
            if (!op->attrs.callee) continue;
            const FuncPair *pair = bsearch(&(FuncPair){op->attrs.callee}, pairs, count, sizeof *pairs, by_source);
            op->attrs.callee = pair ? pair->copy : NULL;
        }
    }
}

static TlyFunc *clone_func(TlyBuilder *builder, const TlyFunc *func) {
    Cloner cloner = {builder, calloc(func->value_count + 1, sizeof(TlyValue *))};
    if (!cloner.map) tly_fail_memory(builder->error);
    builder->loc = clone_loc(&cloner, func->loc);
    TlyFunc *copy = tly_build_func(builder, func->name, NULL, 0);
    if (copy && cloner.map) {
        copy->noinline = func->noinline;
        fill_block(&cloner, func->body, copy->body);
    }
    free(cloner.map);
    return copy;
}

TlyModule *tly_module_clone(const TlyModule *module, TlyError *error) {
    size_t count = 0;
    for (const TlyFunc *func = module->funcs; func; func = func->next) count++;
    FuncPair *pairs = calloc(count + 1, sizeof *pairs), *pair = pairs;
    TlyBuilder builder = {.module = tly_module_create(), .error = error};
    if (pairs && builder.module) {
        for (const TlyFunc *func = module->funcs; func; func = func->next)
            *pair++ = (FuncPair){func, clone_func(&builder, func)};
        if (!error->kind) retarget_calls(builder.module, pairs, count);
    } else {
        tly_fail_memory(error);
    }
    free(pairs);
    if (!error->kind) return builder.module;
    error->loc = NULL;
    tly_module_destroy(builder.module);
    return NULL;
}
