/* The order of the steps that prepare a kernel for a GPU, and the walk that applies their rules. */
#include <stdlib.h>

#include "compiler/passes/passes.h"
#include "compiler/passes/prepare_steps.h"

static void rewrite_block(TlyStep *step, TlyBlock *block, TlyRule *const *rules) {
    TlyBuilder *builder = &step->builder;
    for (TlyOp *op = block->first, *next; op && !builder->error->kind; op = next) {
        next = op->next;
        for (uint32_t i = 0; i < op->region_count; i++) rewrite_block(step, op->regions[i], rules);
        for (TlyRule *const *rule = rules; *rule && op->parent == block && !builder->error->kind; rule++) {
            builder->block = block;
            builder->before = op;
            builder->loc = op->loc;
            TlyValue *value = (*rule)(step, op);
            if (!value) continue;
            tly_make_copy(builder, op->results[0], value);
            tly_op_unlink(op);
        }
    }
}

/* One walk. NULL ends the list of rules. */
static bool rewrite(TlyModule *module, const TlyPreparation *options, TlyRule *const *rules, TlyError *error) {
    TlyFunc *func = module->funcs;
    uint32_t ops_before = func->op_count;
    TlyStep step = {.builder = {.module = module, .func = func, .error = error},
                    .options = options,
                    .uses = calloc((size_t)func->value_count + 1, sizeof(uint32_t)),
                    .counted = func->value_count};
    if (!step.uses) return tly_fail_memory(error);
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
        for (uint32_t i = 0; i < op->operand_count; i++)
            if (op->operands[i]) step.uses[op->operands[i]->id]++;
    rewrite_block(&step, func->body, rules);
    free(step.uses);
    free((void *)step.clones);
    return !error->kind && (func->op_count == ops_before || tly_optimize(module, error));
}

static TlyValue *refuse_cpu_op(TlyStep *step, TlyOp *op) {
    if (op->code == TLY_OP_PYTHON)
        tly_fail(step->builder.error, TLY_ERROR_PROGRAM, op->loc,
                 "the op %.200s has no GPU body, so it runs only on the interpreter\n"
                 "Give tilery.op a @jit function as `body`, and compile the kernel from its source, or run with "
                 "TILERY_INTERPRET=1.",
                 op->attrs.text);
    if (op->code == TLY_OP_MARK)
        tly_fail(step->builder.error, TLY_ERROR_PROGRAM, op->loc,
                 "%s works only on the interpreter, not on a GPU or the simulator\n"
                 "Run with TILERY_INTERPRET=1 (tilery run --interpret), or remove it.",
                 op->attrs.text);
    return NULL;
}

#define REWRITE(...) rewrite(module, preparation, (TlyRule *const[]){__VA_ARGS__, NULL}, error)

bool tly_prepare_for_gpu(TlyModule *module, const TlyPreparation *preparation, TlyError *error) {
    return tly_expand_descriptors(module, preparation, error) &&
           REWRITE(refuse_cpu_op, tly_apply_assumption, tly_expand_cat, tly_expand_dot_scaled,
                   tly_drop_idle_dot_attrs) &&
           REWRITE(tly_accumulate_in_dot, tly_select_in_load, tly_carry_scalars, tly_bound_short_loop) &&
           REWRITE(tly_split_dot, tly_unroll) && REWRITE(tly_sink_broadcast, tly_advance_base) &&
           REWRITE(tly_fuse_product) && tly_optimize(module, error) && tly_verify(module, error);
}
