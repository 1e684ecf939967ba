/* Rewrites of a prepared kernel that suit a GPU's instructions. None changes a result. */
#include "compiler/gpu/tune.h"

#include "compiler/gpu/matrix.h"
#include "compiler/gpu/queries.h"
#include "compiler/ir/number.h"
#include "compiler/passes/compose.h"
#include "compiler/passes/passes.h"

static const float LOG2_OF_E = 0x1.715476p0F;

static bool may_be_pipelined(const TlyOp *loop, const TlyGpuOptions *options) {
    if (!loop || loop->code != TLY_OP_FOR || stages_of(loop, options->num_stages) < 2) return false;
    bool is_wanted = loop->attrs.loop.num_stages;
    for (const TlyOp *op = loop->regions[0]->first; op; op = op->next) {
        if (op->code == TLY_OP_FOR) return false;
        is_wanted |= op->code == TLY_OP_DOT;
    }
    return is_wanted;
}

/* An asynchronous copy can only fill with zeros, so any other value is put in afterwards. */
static void fill_afterwards(TlyBuilder *builder, TlyOp *load) {
    TlyValue *result = load->results[0], *mask = load->operands[1], *other = load->operands[2];
    if (!is_tile(result) || !mask || !other || is_zero(other)) return;
    load->operands[2] = NULL;
    load->results[0] = tly_make_sibling(builder, result, result->type);
    builder->before = load->next;
    tly_make_copy(builder, result, tly_make_select(builder, mask, load->results[0], other));
}

/* True if the op adds its operand to, or takes it from, a constant beside which any subnormal is lost. */
static bool drowns(const TlyOp *op, uint32_t index) {
    uint64_t bits;
    return (op->code == TLY_OP_ADDF || op->code == TLY_OP_SUBF) && tly_value_constant(op->operands[!index], &bits) &&
           fabs(tly_float_decode(op->results[0]->type.elem, bits)) >= 0x1p-100;
}

/* exp is computed so anyway, but exp2 takes no care over subnormal results, which is three instructions in four. */
static void use_base_two(TlyBuilder *builder, TlyOp *exp) {
    const TlyOp *maker = exp->operands[0]->op;
    bool is_negated =
        maker && (maker->code == TLY_OP_NEGF || (maker->code == TLY_OP_SUBF && is_zero(maker->operands[0])));
    TlyValue *power = is_negated ? maker->operands[maker->operand_count - 1] : exp->operands[0];
    exp->operands[0] =
        tly_make_with_constant(builder, TLY_OP_MULF, power, tly_to_bitsf(is_negated ? -LOG2_OF_E : LOG2_OF_E));
    exp->code = TLY_OP_EXP2;
}

/* Packed weights are spread by interleaving a tile with itself. As a broadcast, that moves nothing between threads. */
static void repeat_lanes(TlyBuilder *builder, TlyOp *join) {
    join->operands[0] = tly_make_expanded(builder, join->operands[0], join->operands[0]->type.rank);
    join->operand_count = 1;
    join->code = TLY_OP_BROADCAST;
}

bool tly_prepare_and_tune(TlyModule *module, const TlyPreparation *preparation, const TlyGpuTarget *target,
                          const TlyGpuOptions *options, TlyError *error) {
    if (!tly_prepare_for_gpu(module, preparation, error)) return false;
    TlyFunc *func = module->funcs;
    uint32_t ops_before = func->op_count;
    bool *is_seen_whole = TLY_NEW(&module->arena, bool, func->value_count);
    if (!is_seen_whole) return tly_fail_memory(error);
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
        for (uint32_t i = 0; i < op->operand_count; i++)
            if (op->operands[i]) is_seen_whole[op->operands[i]->id] |= !drowns(op, i);
    for (TlyOp *op = func->body->first; op && !error->kind; op = tly_op_walk_next(op)) {
        TlyBuilder builder = {module, func, op->parent, op, op->loc, error};
        if (op->code == TLY_OP_LOAD && has_copies(target) && may_be_pipelined(op->parent->parent, options))
            fill_afterwards(&builder, op);
        if (op->code == TLY_OP_EXP && op->results[0]->type.elem == TLY_F32 && !is_seen_whole[op->results[0]->id])
            use_base_two(&builder, op);
        if (op->code == TLY_OP_JOIN && op->operands[0] == op->operands[1] && is_tile(op->operands[0]))
            repeat_lanes(&builder, op);
    }
    return !error->kind && (func->op_count == ops_before || tly_optimize(module, error));
}
