/* The ops that a load's address needs are copied twice: before the loop for its first iteration, and into the body for
 * the next one. The last iteration loads its own tile again, so no load needs a further mask, and none goes anywhere
 * that the loop would not have gone. */
#include "compiler/gpu/prefetch.h"

#include "compiler/gpu/matrix.h"
#include "compiler/gpu/queries.h"
#include "compiler/passes/compose.h"
#include "compiler/passes/index.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

/* The first also bounds how deep the search recurses. */
enum { MAX_SLICE = 400, MAX_LOADS = 16, REGISTER_BYTES = 4, MAX_REGISTERS = 64, MAX_INDEX_REGISTERS = 4 };

typedef struct {
    TlyBuilder builder;
    uint32_t threads;
    bool takes_indices;
    const TlyIndexFacts *facts;
    const Roots *roots;
    /* By the id of a value that was there at the start. */
    bool *is_sliced;
    TlyValue **clones;
    TlyOp **dots;   /* the first that it reaches in its own block */
    bool *is_index; /* it goes into the addresses of a load that is wanted early */

    TlyOp *loop;
    Roots written;
    bool writes_anywhere;
    const TlyValue *slice[MAX_SLICE];
    uint32_t slice_size;
} Pass;

static TlyBlock *body_of(const Pass *pass) { return pass->loop->regions[0]; }

/* False if the block has a loop, or may wait for another program or thread. */
static bool find_writes(Pass *pass, const TlyBlock *block) {
    for (const TlyOp *op = block->first; op; op = op->next) {
        if (op->code == TLY_OP_FOR || tly_may_synchronize(op)) return false;
        if (tly_op_has(op, TLY_WRITES)) {
            pass->written |= pass->roots[op->operands[0]->id];
            pass->writes_anywhere |= !pass->roots[op->operands[0]->id];
        }
        for (uint32_t i = 0; i < op->region_count; i++)
            if (!find_writes(pass, op->regions[i])) return false;
    }
    return true;
}

static bool may_run_ahead(const Pass *pass, const TlyOp *op) {
    if (op->code != TLY_OP_LOAD) return !op->region_count && !tly_op_effects(op) && op->code != TLY_OP_DOT;
    Roots roots = pass->roots[op->operands[0]->id];
    return !pass->writes_anywhere && !((roots ? roots : ~0ULL) & pass->written);
}

static bool add_to_slice(Pass *pass, const TlyValue *value);

static bool add_operands(Pass *pass, const TlyOp *op) {
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (!add_to_slice(pass, op->operands[i])) return false;
    return may_run_ahead(pass, op);
}

static bool add_to_slice(Pass *pass, const TlyValue *value) {
    const TlyBlock *body = body_of(pass);
    if (!value || tly_value_home(value) != body || pass->is_sliced[value->id]) return true;
    if (pass->slice_size == MAX_SLICE) return false;
    pass->is_sliced[value->id] = true;
    pass->slice[pass->slice_size++] = value;
    if (value->op) return value->op->result_count == 1 && add_operands(pass, value->op);
    for (uint32_t i = 1; i < body->arg_count; i++)
        if (body->args[i] == value) return !is_tile(value) && add_to_slice(pass, body->last->operands[i - 1]);
    return true;
}

static void shrink_slice(Pass *pass, uint32_t size) {
    while (pass->slice_size > size) pass->is_sliced[pass->slice[--pass->slice_size]->id] = false;
}

/* Those of each thread. A load that is narrower than a register takes a whole one, and another for its address. */
static uint64_t registers_for(const Pass *pass, const TlyOp *load) {
    TlyType type = load->results[0]->type;
    unsigned widest = 0, size = tly_elem_size(type.elem);
    for (unsigned axis = 0; axis < type.rank; axis++)
        widest = TLY_MAX(widest, tly_log2_access_width(pass->facts, load->operands[0], load->operands[1], axis));
    uint64_t lanes = TLY_MAX(tly_lanes(type) / pass->threads, 1);
    return (uint64_t)size << widest < REGISTER_BYTES ? lanes * 2 : (lanes * size + REGISTER_BYTES - 1) / REGISTER_BYTES;
}

static bool is_wanted_early(const Pass *pass, const TlyOp *load) {
    return is_tile(load->results[0]) && (pass->dots[load->results[0]->id] || pass->loop->attrs.loop.num_stages);
}

/* Tells an op's operands what its result is for. */
static void pass_back_uses(Pass *pass, TlyOp *op) {
    TlyOp *dot = op->code == TLY_OP_DOT ? op : pass->dots[op->results[0]->id];
    if (op->code == TLY_OP_LOAD) pass->is_index[op->operands[0]->id] |= is_wanted_early(pass, op);
    for (uint32_t i = 0; i < op->operand_count && !tly_op_effects(op); i++) {
        const TlyValue *operand = op->operands[i];
        if (!operand || tly_value_home(operand) != op->parent) continue;
        if (dot && op->code != TLY_OP_ADDPTR) pass->dots[operand->id] = dot;
        pass->is_index[operand->id] |= pass->is_index[op->results[0]->id];
    }
}

/* From the last op back, so that a load which gives another its addresses is in the slice by the time it is met. */
static uint32_t choose_loads(Pass *pass, TlyOp **loads) {
    uint32_t count = 0;
    uint64_t registers = 0;
    for (TlyOp *op = body_of(pass)->last; op && count < MAX_LOADS; op = op->previous) {
        if (!op->result_count) continue;
        pass_back_uses(pass, op);
        if (op->code != TLY_OP_LOAD || pass->is_sliced[op->results[0]->id]) continue;
        uint32_t size = pass->slice_size;
        bool is_wanted =
            (pass->takes_indices ? pass->is_index[op->results[0]->id] : is_wanted_early(pass, op)) &&
            registers + registers_for(pass, op) <= (pass->takes_indices ? MAX_INDEX_REGISTERS : MAX_REGISTERS);
        if (is_wanted && add_operands(pass, op)) {
            loads[count++] = op;
            registers += registers_for(pass, op);
        } else {
            shrink_slice(pass, size);
        }
    }
    return count;
}

static TlyValue *clone_of(const Pass *pass, TlyValue *value) {
    return pass->clones[value->id] ? pass->clones[value->id] : value;
}

static void bind(Pass *pass, const TlyValue *arg, TlyValue *value) {
    if (arg->hints && (value = tly_make_unary(&pass->builder, TLY_OP_BITCAST, value))) value->hints = arg->hints;
    pass->clones[arg->id] = value;
}

/* A load is made only where `runs`, which may be NULL, holds. */
static TlyOp *copy_op(Pass *pass, const TlyOp *op, TlyValue *runs) {
    TlyBuilder *builder = &pass->builder;
    TlyValue *mask = NULL;
    if (runs && op->code == TLY_OP_LOAD) {
        mask = tly_make_shaped(builder, TLY_OP_SPLAT, runs, op->results[0]->type);
        if (op->operands[1]) mask = tly_make_binary(builder, TLY_OP_ANDI, clone_of(pass, op->operands[1]), mask);
    }
    TlyOp *copy = tly_build_clone(builder, op, pass->clones, NULL);
    if (copy && mask) copy->operands[1] = mask;
    return copy;
}

/* Copies the slice to the builder's position, with the body's arguments as they are bound. */
static void copy_slice(Pass *pass, TlyOp *const *ops, uint32_t count, TlyValue *runs) {
    for (uint32_t i = 0; i < count; i++) copy_op(pass, ops[i], runs);
}

static void move_to(Pass *pass, TlyOp *before) {
    pass->builder.block = before->parent;
    pass->builder.before = before;
}

static void bind_first_iteration(Pass *pass) {
    const TlyBlock *body = body_of(pass);
    for (uint32_t i = 0; i < body->arg_count; i++)
        if (pass->is_sliced[body->args[i]->id]) bind(pass, body->args[i], pass->loop->operands[i ? 2 + i : 0]);
}

/* The slice is first copied for this iteration, to learn what it passes on. CSE removes the originals. */
static void bind_next_iteration(Pass *pass, TlyOp *const *ops, uint32_t count) {
    TlyBuilder *builder = &pass->builder;
    const TlyBlock *body = body_of(pass);
    TlyValue *index = body->args[0], *step = pass->loop->operands[2], *next[MAX_SLICE] = {0};
    for (uint32_t i = 0; i < body->arg_count; i++) pass->clones[body->args[i]->id] = NULL;
    copy_slice(pass, ops, count, NULL);
    TlyValue *left = tly_make_binary(builder, TLY_OP_SUBI, pass->loop->operands[1], index);
    TlyValue *goes_on = tly_make_compare(builder, TLY_CMP_UGT, left, step);
    for (uint32_t i = 0, made = 0; i < body->arg_count; i++) {
        if (!pass->is_sliced[body->args[i]->id]) continue;
        TlyValue *passed =
            i ? clone_of(pass, body->last->operands[i - 1]) : tly_make_binary(builder, TLY_OP_ADDI, index, step);
        next[made++] = tly_make_select(builder, goes_on, passed, body->args[i]);
    }
    for (uint32_t i = 0, made = 0; i < body->arg_count; i++)
        if (pass->is_sliced[body->args[i]->id]) bind(pass, body->args[i], next[made++]);
}

static bool append(TlyBuilder *builder, TlyValue ***values, uint32_t *count, TlyValue *value) {
    TlyValue **longer = value ? TLY_NEW(&builder->module->arena, TlyValue *, *count + 1) : NULL;
    if (!longer) return tly_fail_memory(builder->error);
    for (uint32_t i = 0; i < *count; i++) longer[i] = (*values)[i];
    longer[(*count)++] = value;
    *values = longer;
    return true;
}

/* Makes the loop carry what `load` gave. */
static void carry(Pass *pass, TlyOp *load, const TlyOp *first, const TlyOp *next) {
    TlyBuilder *builder = &pass->builder;
    TlyOp *loop = pass->loop, *yield = body_of(pass)->last;
    TlyValue *loaded = load->results[0], *result = tly_make_sibling(builder, loaded, loaded->type);
    TlyValue *arg = tly_build_block_arg(builder, body_of(pass), loaded->type);
    if (builder->error->kind) return;
    result->op = loop;
    if (!append(builder, &loop->results, &loop->result_count, result) ||
        !append(builder, &loop->operands, &loop->operand_count, first->results[0]) ||
        !append(builder, &yield->operands, &yield->operand_count, next->results[0]))
        return;
    move_to(pass, load);
    tly_make_copy(builder, loaded, arg);
    tly_op_unlink(load);
}

static void rewrite_loop(Pass *pass, TlyOp **loads, uint32_t load_count) {
    TlyBuilder *builder = &pass->builder;
    TlyOp *loop = pass->loop, *ops[MAX_SLICE], *first[MAX_LOADS], *next[MAX_LOADS];
    uint32_t count = 0;
    for (TlyOp *op = body_of(pass)->first; op; op = op->next)
        if (op->result_count && pass->is_sliced[op->results[0]->id]) ops[count++] = op;
    builder->loc = loop->loc;

    move_to(pass, loop);
    TlyValue *lower = loop->operands[0], *step = loop->operands[2];
    TlyValue *advances = tly_make_compare(builder, TLY_CMP_SGT, step, tly_make_like(builder, step, 0));
    TlyValue *runs = tly_make_binary(builder, TLY_OP_ANDI, advances,
                                     tly_make_compare(builder, TLY_CMP_SLT, lower, loop->operands[1]));
    bind_first_iteration(pass);
    copy_slice(pass, ops, count, runs);
    for (uint32_t i = load_count; i-- > 0;) first[i] = copy_op(pass, loads[i], runs);

    move_to(pass, body_of(pass)->first);
    bind_next_iteration(pass, ops, count);
    copy_slice(pass, ops, count, NULL);
    for (uint32_t i = 0; i < load_count; i++) {
        const TlyOp *dot = pass->dots[loads[i]->results[0]->id];
        move_to(pass, dot ? dot->next : loads[i]);
        next[i] = copy_op(pass, loads[i], NULL);
    }
    for (uint32_t i = load_count; i-- > 0 && !builder->error->kind;) carry(pass, loads[i], first[i], next[i]);
}

static void visit(Pass *pass, const TlyBlock *block, uint32_t num_stages) {
    for (TlyOp *op = block->first; op && !pass->builder.error->kind; op = op->next) {
        if (op->code != TLY_OP_FOR && op->code != TLY_OP_IF && op->code != TLY_OP_WHILE) continue;
        for (uint32_t i = 0; i < op->region_count; i++) visit(pass, op->regions[i], num_stages);
        if (op->code != TLY_OP_FOR || (op->attrs.loop.num_stages ? op->attrs.loop.num_stages : num_stages) < 2)
            continue;
        TlyOp *loads[MAX_LOADS];
        pass->loop = op;
        pass->written = pass->writes_anywhere = false;
        uint32_t count = find_writes(pass, op->regions[0]) ? choose_loads(pass, loads) : 0;
        if (count) rewrite_loop(pass, loads, count);
        shrink_slice(pass, 0);
    }
}

bool tly_prefetch_loads(TlyModule *module, const TlyGpuTarget *target, const TlyGpuOptions *options, TlyError *error) {
    TlyFunc *func = module->funcs;
    TlyArena arena = {0};
    uint32_t ops_before = func->op_count;
    Pass pass = {{module, func, .error = error},
                 options->num_warps << target->log2_warp_size,
                 has_copies(target),
                 tly_analyze_indices(module, error),
                 tly_find_roots(func, &arena),
                 TLY_NEW(&arena, bool, func->value_count),
                 TLY_NEW(&arena, TlyValue *, func->value_count),
                 TLY_NEW(&arena, TlyOp *, func->value_count),
                 TLY_NEW(&arena, bool, func->value_count)};
    if (pass.facts && pass.roots && pass.is_sliced && pass.clones && pass.dots && pass.is_index)
        visit(&pass, func->body, options->num_stages);
    else
        tly_fail_memory(error);
    tly_arena_free(&arena);
    return !error->kind && (func->op_count == ops_before || (tly_optimize(module, error) && tly_verify(module, error)));
}
