/* Inlining. The result is measured before any of it is made, so a call tree that would explode is refused
 * at once. Calls are then expanded from the top down, which copies each op once. */
#include <stdlib.h>

#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

enum { MAX_OPERANDS = 8 * TLY_MAX_OPS };

/* What a function comes to with all its calls inlined. */
typedef struct {
    uint64_t ops, operands;
    uint32_t nesting, call_depth;
} Size;

typedef struct {
    const TlyFunc *func;
    enum { UNSEEN, OPEN, MEASURED } state;
    Size size;
} Entry;

typedef struct {
    Entry *entries; /* sorted by address */
    size_t count;
    TlyError *error;
} Survey;

static int compare_entries(const void *a, const void *b) {
    uintptr_t left = (uintptr_t)((const Entry *)a)->func, right = (uintptr_t)((const Entry *)b)->func;
    return (left > right) - (left < right);
}

static Entry *find_entry(const Survey *survey, const TlyFunc *func) {
    return bsearch(&(Entry){.func = func}, survey->entries, survey->count, sizeof(Entry), compare_entries);
}

static bool measure_func(Survey *survey, Entry *entry, uint32_t call_depth);

static bool measure_call(Survey *survey, const TlyOp *call, uint32_t nesting, uint32_t call_depth, Size *size) {
    Entry *callee = find_entry(survey, call->attrs.callee);
    if (callee->state == OPEN)
        return tly_fail(survey->error, TLY_ERROR_PROGRAM, call->loc,
                        "recursion is not supported: '%s' calls itself with the same types and constants",
                        callee->func->name);
    if (callee->state == UNSEEN && call_depth < TLY_MAX_NESTING && !measure_func(survey, callee, call_depth + 1))
        return false;
    if (call_depth + callee->size.call_depth >= TLY_MAX_NESTING)
        return tly_fail(survey->error, TLY_ERROR_LIMIT, call->loc, "calls are nested more than %d deep",
                        TLY_MAX_NESTING);
    size->ops += callee->size.ops;
    size->operands += callee->size.operands;
    size->nesting = TLY_MAX(size->nesting, nesting + callee->size.nesting);
    size->call_depth = TLY_MAX(size->call_depth, 1 + callee->size.call_depth);
    return true;
}

static bool measure_func(Survey *survey, Entry *entry, uint32_t call_depth) {
    Size *size = &entry->size;
    entry->state = OPEN;
    uint32_t nesting = 0;
    for (const TlyOp *op = entry->func->body->first; op; op = tly_op_walk_next(op)) {
        size->ops += op->code != TLY_OP_RETURN;
        size->operands += (uint64_t)op->operand_count + op->result_count;
        if (op->code == TLY_OP_CALL && !measure_call(survey, op, nesting, call_depth, size)) return false;
        const TlyOp *owner = op->parent->parent;
        if (op->region_count) nesting++;
        if (!op->next && owner && op->parent == owner->regions[owner->region_count - 1]) nesting--;
        size->nesting = TLY_MAX(size->nesting, nesting);
        if (size->nesting > TLY_MAX_NESTING)
            return tly_fail(survey->error, TLY_ERROR_LIMIT, op->loc,
                            "control flow is nested more than %d deep once calls are inlined", TLY_MAX_NESTING);
        if (size->ops > TLY_MAX_OPS || size->operands > MAX_OPERANDS)
            return tly_fail(survey->error, TLY_ERROR_LIMIT, op->loc,
                            "the kernel has more than %d ops or %d operands once calls are inlined", TLY_MAX_OPS,
                            MAX_OPERANDS);
    }
    entry->state = MEASURED;
    return true;
}

static bool check_limits(const TlyModule *module, TlyError *error) {
    Survey survey = {.count = 1, .error = error};
    for (const TlyFunc *func = module->funcs->next; func; func = func->next) survey.count++;
    survey.entries = calloc(survey.count, sizeof(Entry));
    if (!survey.entries) return tly_fail_memory(error);
    Entry *entry = survey.entries;
    for (const TlyFunc *func = module->funcs; func; func = func->next) (entry++)->func = func;
    qsort(survey.entries, survey.count, sizeof(Entry), compare_entries);
    bool ok = measure_func(&survey, find_entry(&survey, module->funcs), 0);
    free(survey.entries);
    return ok;
}

/* Puts the callee's ops in the call's place, and gives the op that the walk goes on with. */
static TlyOp *expand(TlyRewriter *rewriter, TlyOp *call, TlyValue **map) {
    const TlyBlock *body = call->attrs.callee->body;
    const TlyOp *previous = call->previous;
    TlyBlock *block = call->parent;
    tly_rewrite_at(rewriter, call);
    for (uint32_t i = 0; i < body->arg_count; i++)
        map[body->args[i]->id] = tly_rewrite_with_hints(rewriter, call->operands[i], body->args[i]);
    for (const TlyOp *op = body->first; op != body->last; op = op->next)
        tly_build_clone(&rewriter->builder, op, map, call->loc);
    if (rewriter->builder.error->kind != TLY_OK) return NULL;
    for (uint32_t i = 0; i < call->result_count; i++)
        tly_rewrite_forward(rewriter, call->results[i], map[body->last->operands[i]->id]);
    tly_op_unlink(call);
    return previous ? previous->next : block->first;
}

static bool has_bodies(const TlyFunc *kernel) {
    const TlyOp *op = kernel->body->first;
    while (op && !op->attrs.callee) op = tly_op_walk_next(op);
    return op;
}

void tly_call_bodies(TlyModule *module) {
    for (const TlyFunc *func = module->funcs; func; func = func->next)
        for (TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
            if (op->attrs.callee) op->code = TLY_OP_CALL, op->attrs = (TlyAttrs){.callee = op->attrs.callee};
}

bool tly_inline(TlyModule *module, TlyError *error) {
    if (!check_limits(module, error)) return false;
    TlyFunc *kernel = module->funcs;
    size_t map_size = 1;
    for (const TlyFunc *func = kernel->next; func; func = func->next) map_size = TLY_MAX(map_size, func->value_count);
    /* One map serves every call: an entry is always written before it is read. */
    TlyValue **map = (TlyValue **)calloc(map_size, sizeof *map);
    if (!map) return tly_fail_memory(error);

    TlyRewriter rewriter = tly_rewrite_begin(module, error);
    for (TlyOp *op = kernel->body->first; op && error->kind == TLY_OK;) {
        tly_rewrite_operands(&rewriter, op);
        op = op->code == TLY_OP_CALL ? expand(&rewriter, op, map) : tly_op_walk_next(op);
    }
    if (!has_bodies(kernel)) kernel->next = NULL;
    free((void *)map);
    return tly_rewrite_end(&rewriter);
}
