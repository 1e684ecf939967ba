/* Numbers the ops, counts their FLOPs, and follows signedness, which the IR's integers lack, from the variables. */
#include "interp/trace/sites.h"

typedef struct {
    TlySite *sites;
    uint32_t count;
    int32_t *sources;  /* by value */
    bool *is_unsigned; /* by value */
} Survey;

static uint64_t lane_flops(const TlyOp *op) {
    if (op->result_count != 1 || !tly_elem_is_float(op->results[0]->type.elem)) return 0;
    switch (tly_ops[op->code].form) {
    case TLY_FORM_FLOAT_UNARY:
    case TLY_FORM_FLOAT_BINARY:
    case TLY_FORM_EXTERN: return 1;
    case TLY_FORM_FLOAT_TERNARY:
    case TLY_FORM_CLAMP: return 2;
    default: return 0;
    }
}

/* Both arms of a branch count, and a loop's body counts once. */
static uint64_t region_flops(const TlyOp *owner) {
    uint64_t flops = 0;
    for (uint32_t i = 0; i < owner->region_count; i++)
        for (const TlyOp *op = owner->regions[i]->first; op; op = op->next) flops += lane_flops(op) + region_flops(op);
    return flops;
}

static uint64_t flops_of(const TlyOp *op) {
    if (!op->result_count) return 0;
    uint64_t lanes = tly_lanes(op->results[0]->type);
    TlyType first = op->operand_count && op->operands[0] ? op->operands[0]->type : op->results[0]->type;
    switch (tly_ops[op->code].form) {
    case TLY_FORM_DOT: return 2 * lanes * tly_extent(first, first.rank - 1);
    case TLY_FORM_DOT_SCALED: {
        bool packs_k = op->attrs.scaled.a_format == TLY_MX_E2M1 && !op->attrs.scaled.a_packs_outer;
        return 2 * lanes * tly_extent(first, first.rank - 1) * (packs_k ? 2 : 1);
    }
    case TLY_FORM_REDUCE:
    case TLY_FORM_SCAN:
        return region_flops(op) * (tly_lanes(first) - (tly_lanes(first) >> first.log2_shape[op->attrs.axis]));
    case TLY_FORM_MAP: return region_flops(op) * lanes / op->attrs.pack;
    default: return lane_flops(op) * lanes;
    }
}

static const TlyValue *value_of(const TlyOp *op) {
    switch (tly_ops[op->code].form) {
    case TLY_FORM_BIND: return op->operands[0];
    case TLY_FORM_STORE:
    case TLY_FORM_ATOMIC_RMW:
    case TLY_FORM_DESCRIPTOR_STORE: return op->operands[1];
    case TLY_FORM_ATOMIC_CAS: return op->operands[2];
    case TLY_FORM_DESCRIPTOR_SCATTER: return op->operands[3];
    default: return op->result_count == 1 ? op->results[0] : NULL;
    }
}

static bool gives_unsigned(const Survey *survey, const TlyOp *op) {
    if (op->code == TLY_OP_EXTSI || op->code == TLY_OP_FPTOSI || op->code == TLY_OP_BITCAST) return false;
    if (op->code == TLY_OP_FPTOUI) return true;
    uint32_t count = tly_op_has(op, TLY_LANEWISE) && op->code != TLY_OP_ADDPTR ? op->operand_count : 1;
    for (uint32_t i = 0; i < TLY_MIN(count, op->operand_count); i++)
        if (op->operands[i] && op->operands[i]->type.elem != TLY_I1 && survey->is_unsigned[op->operands[i]->id])
            return true;
    return false;
}

/* Thins the longest axis, again and again. */
static uint32_t kept_bits(TlyType type) {
    uint8_t dropped[TLY_MAX_RANK] = {0};
    for (unsigned bits = tly_log2_lanes(type); bits > TLY_LOG2_KEPT_LANES; bits--) {
        unsigned longest = 0;
        for (unsigned axis = 1; axis < type.rank; axis++)
            if (type.log2_shape[axis] - dropped[axis] > type.log2_shape[longest] - dropped[longest]) longest = axis;
        dropped[longest]++;
    }
    uint32_t kept = 0;
    for (unsigned axis = 0; axis < type.rank; axis++)
        kept = kept << type.log2_shape[axis] | (tly_extent(type, axis) - (1U << dropped[axis]));
    return kept;
}

static void survey_block(Survey *survey, const TlyBlock *block, uint32_t depth, bool is_combiner) {
    for (const TlyOp *op = block->first; op; op = op->next) {
        int32_t number = (int32_t)survey->count++;
        if (op->code == TLY_OP_BIND) survey->is_unsigned[op->operands[0]->id] |= op->attrs.unsigned_operands != 0;
        for (uint32_t i = 0; i < op->result_count; i++) {
            survey->sources[op->results[i]->id] = number;
            survey->is_unsigned[op->results[i]->id] = gives_unsigned(survey, op);
        }
        TlySite *site = &survey->sites[number];
        *site = (TlySite){op,
                          value_of(op),
                          .source = -1,
                          .depth = depth,
                          .flops = is_combiner ? 0 : flops_of(op),
                          .marks =
                              tly_op_has(op, TLY_READS) * TLY_MARK_READ | tly_op_has(op, TLY_WRITES) * TLY_MARK_WRITTEN,
                          .is_combiner = is_combiner};
        if (site->value) {
            TlyType type = site->value->type;
            site->type = type.is_descriptor ? tly_pointer_to(tly_scalar(type.elem)) : type;
            site->kept = kept_bits(site->type);
            site->source = survey->sources[site->value->id];
            site->is_unsigned =
                op->code == TLY_OP_BIND ? op->attrs.unsigned_operands : survey->is_unsigned[site->value->id];
        }
        bool combines = op->code == TLY_OP_REDUCE || op->code == TLY_OP_SCAN || op->code == TLY_OP_MAP_ELEMENTWISE;
        for (uint32_t i = 0; i < op->region_count; i++) {
            const TlyBlock *region = op->regions[i];
            for (uint32_t arg = 0; arg < region->arg_count; arg++) survey->sources[region->args[arg]->id] = number;
            survey_block(survey, region, depth + 1, is_combiner || combines);
        }
    }
}

const TlySite *tly_list_sites(const TlyFunc *func, TlyArena *arena, uint32_t *count, TlyError *error) {
    *count = 0;
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) ++*count;
    if (*count > TLY_MAX_SITES) {
        tly_fail(error, TLY_ERROR_LIMIT, NULL, "the kernel has %u ops, and a trace takes %d", *count, TLY_MAX_SITES);
        return NULL;
    }
    Survey survey = {TLY_NEW(arena, TlySite, *count), 0, TLY_NEW(arena, int32_t, func->value_count),
                     TLY_NEW(arena, bool, func->value_count)};
    if (!survey.sites || !survey.sources || !survey.is_unsigned) {
        tly_fail_memory(error);
        return NULL;
    }
    for (uint32_t i = 0; i < func->body->arg_count; i++) survey.sources[func->body->args[i]->id] = -1;
    survey_block(&survey, func->body, 0, false);
    return survey.sites;
}

TlyModule *tly_numbered_module(const TlyModule *module, TlyError *error) {
    TlyModule *copy = tly_module_clone(module, error);
    if (!copy) return NULL;
    TlyFunc *func = copy->funcs;
    TlyLoc *locs = TLY_NEW(&copy->arena, TlyLoc, (size_t)func->op_count + 1);
    if (!locs) {
        tly_fail_memory(error);
        tly_module_destroy(copy);
        return NULL;
    }
    uint32_t line = 0;
    for (TlyOp *op = func->body->first; op; op = tly_op_walk_next(op), line++) {
        locs[line] = (TlyLoc){"sites", .line = line + 1};
        op->loc = &locs[line];
    }
    locs[line] = (TlyLoc){"sites", .line = line + 1};
    func->loc = &locs[line];
    return copy;
}
