/* Many products keep their rows in bounds by `rows % m` or `where(rows < m, rows, 0)`, and drop the rows past m when
 * they store. If those reach nothing else, a mask on the loads does as well, and leaves them affine. */
#include <string.h>

#include "compiler/gpu/boxes/boxes.h"
#include "compiler/ir/number.h"
#include "compiler/passes/compose.h"
#include "compiler/passes/index_rules.h"
#include "compiler/passes/rewrite.h"

enum { MAX_VISITS = 400, MAX_WRAPS = 8, MAX_ROUNDS = 4 };

typedef struct {
    TlyValue *index, *bound; /* tiles of one axis. Lanes are spare where the index has reached the bound */
    uint8_t *axes;           /* by value id: 1 + the axis along which a tile has spare lanes, or 0 */
    bool has_spread, has_escaped;
} Wrap;

static const TlyValue *without_widening(const TlyValue *value) {
    for (const TlyOp *op; (op = value->op); value = op->operands[0]) {
        bool is_copy = op->code == TLY_OP_BITCAST && tly_type_equal(value->type, op->operands[0]->type);
        if (!is_copy && op->code != TLY_OP_EXTSI && op->code != TLY_OP_SPLAT && op->code != TLY_OP_EXPAND_DIMS) break;
    }
    return value;
}

static bool signed_constant(const TlyValue *value, int64_t *number) {
    uint64_t bits;
    if (!tly_value_constant(value, &bits)) return false;
    *number = tly_sign_extend(bits, tly_elem_bits(value->type.elem));
    return true;
}

/* What a value adds a constant to, and that constant. */
static const TlyValue *split_sum(const TlyValue *value, int64_t *added) {
    const TlyOp *op = value->op;
    *added = 0;
    if (!op || (op->code != TLY_OP_ADDI && op->code != TLY_OP_SUBI) || !signed_constant(op->operands[1], added))
        return value;
    if (op->code == TLY_OP_SUBI) *added = (int64_t)(0 - (uint64_t)*added);
    return op->operands[0];
}

/* The index of a loop, if the value is a counter that the loop carries in step with it. Otherwise the value. */
static const TlyValue *as_loop_index(const TlyValue *value) {
    int64_t gain, lag, step;
    const TlyValue *carried = split_sum(value, &gain);
    const TlyOp *loop = carried->op ? NULL : carried->block->parent;
    if (!loop || loop->code != TLY_OP_FOR || !signed_constant(loop->operands[2], &step) || gain != step) return value;
    const TlyBlock *body = carried->block;
    for (uint32_t i = 0; i < loop->result_count; i++)
        if (body->args[1 + i] == carried && body->last->operands[i] == value &&
            split_sum(loop->operands[TLY_FOR_BOUNDS + i], &lag) == loop->operands[0] && lag == -step)
            return body->args[0];
    return value;
}

/* True if two integers, or lines of them, are the same numbers. Like all offsets here, they are taken not to wrap. */
static bool are_same(const TlyValue *a, const TlyValue *b, unsigned *visits) {
    a = as_loop_index(without_widening(a));
    b = as_loop_index(without_widening(b));
    int64_t first, second;
    if (a == b) return true;
    if (signed_constant(a, &first) && signed_constant(b, &second)) return first == second;
    const TlyOp *x = a->op, *y = b->op;
    if (!x || !y || x->code != y->code || ++*visits > MAX_VISITS) return false;
    if (x->code == TLY_OP_MAKE_RANGE) return x->attrs.start == y->attrs.start && tly_type_equal(a->type, b->type);
    bool ignores_width = (x->code == TLY_OP_ADDI || x->code == TLY_OP_MULI) && tly_elem_bits(a->type.elem) >= 32 &&
                         tly_elem_bits(b->type.elem) >= 32;
    if (tly_ops[x->code].form != TLY_FORM_INT_BINARY || !(ignores_width || a->type.elem == b->type.elem)) return false;
    for (unsigned turned = 0; turned <= tly_op_has(x, TLY_COMMUTES); turned++)
        if (are_same(x->operands[0], y->operands[turned], visits) &&
            are_same(x->operands[1], y->operands[!turned], visits))
            return true;
    return false;
}

/* True if a mask is off in the spare lanes, which the bits `lanes` of its index number. */
static bool drops_spare_lanes(const Wrap *wrap, const TlyValue *mask, uint32_t lanes, unsigned *visits) {
    const TlyOp *op = mask ? mask->op : NULL;
    if (!op || ++*visits > MAX_VISITS) return false;
    if (op->code == TLY_OP_ANDI)
        return drops_spare_lanes(wrap, op->operands[0], lanes, visits) ||
               drops_spare_lanes(wrap, op->operands[1], lanes, visits);
    if (op->code == TLY_OP_BROADCAST || op->code == TLY_OP_EXPAND_DIMS) {
        LinearMap source = tly_view_source(op);
        return drops_spare_lanes(wrap, op->operands[0], tly_map_apply(&source, lanes), visits);
    }
    bool is_turned = op->attrs.predicate == TLY_CMP_SGT;
    return op->code == TLY_OP_CMPI && (is_turned || op->attrs.predicate == TLY_CMP_SLT) &&
           lanes == all_lane_bits(mask->type) && lanes == all_lane_bits(wrap->index->type) &&
           are_same(op->operands[is_turned], wrap->index, visits) &&
           are_same(op->operands[!is_turned], wrap->bound, visits);
}

static void mark(Wrap *wrap, const TlyValue *value, unsigned axis) {
    uint8_t *known = &wrap->axes[value->id];
    wrap->has_escaped |= *known && *known != axis + 1;
    wrap->has_spread |= !*known;
    *known = axis + 1;
}

static void pass_on(Wrap *wrap, const TlyOp *op, uint32_t index, unsigned axis) {
    mark(wrap, op->results[index], axis);
    if (op->code == TLY_OP_FOR) mark(wrap, op->regions[0]->args[1 + index], axis);
}

static void follow(Wrap *wrap, const TlyOp *op, uint32_t index, unsigned axis) {
    const TlyOp *parent = op->parent->parent;
    TlyType type = op->operands[index]->type;
    if (op->code == TLY_OP_STORE || op->code == TLY_OP_ATOMIC_RMW) {
        wrap->has_escaped |= !drops_spare_lanes(wrap, op->operands[2], axis_mask(type, axis), &(unsigned){0});
        if (op->result_count) mark(wrap, op->results[0], axis);
    } else if ((tly_op_has(op, TLY_LANEWISE) && !tly_op_effects(op)) || op->code == TLY_OP_LOAD ||
               op->code == TLY_OP_BROADCAST ||
               (op->code == TLY_OP_DOT && type.rank == 2 && (index == ACCUMULATOR || index == axis))) {
        mark(wrap, op->results[0], axis);
    } else if (op->code == TLY_OP_EXPAND_DIMS) {
        mark(wrap, op->results[0], axis + (op->attrs.axis <= axis));
    } else if (op->code == TLY_OP_TRANS && type.rank == 2) {
        mark(wrap, op->results[0], op->attrs.order[axis]);
    } else if (op->code == TLY_OP_FOR) {
        pass_on(wrap, op, index - TLY_FOR_BOUNDS, axis);
    } else if (op->code == TLY_OP_YIELD && (parent->code == TLY_OP_FOR || parent->code == TLY_OP_IF)) {
        pass_on(wrap, parent, index, axis);
    } else {
        wrap->has_escaped = true;
    }
}

static bool is_contained(Wrap *wrap, const TlyFunc *func) {
    for (unsigned round = 0; wrap->has_spread && !wrap->has_escaped && round < MAX_ROUNDS; round++) {
        wrap->has_spread = false;
        for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
            for (uint32_t i = 0; i < op->operand_count; i++)
                if (op->operands[i] && wrap->axes[op->operands[i]->id])
                    follow(wrap, op, i, wrap->axes[op->operands[i]->id] - 1U);
    }
    return !wrap->has_spread && !wrap->has_escaped;
}

static void mask_load(TlyBuilder *builder, const Wrap *wrap, TlyOp *load, unsigned axis) {
    TlyType type = load->results[0]->type;
    TlyValue *inside = tly_make_compare(builder, TLY_CMP_SLT, wrap->index, wrap->bound), *mask = load->operands[1];
    for (unsigned other = 0; other < type.rank; other++)
        if (other != axis) inside = tly_make_expanded(builder, inside, other);
    inside = tly_make_shaped(builder, TLY_OP_BROADCAST, inside, type);
    load->operands[1] = mask ? tly_make_binary(builder, TLY_OP_ANDI, mask, inside) : inside;
}

/* `signs` has the magnitudes of what comes before the op. */
static bool find_wrap(const TlyOp *op, const TlyIndexState *signs, Wrap *wrap) {
    bool is_select = op->code == TLY_OP_SELECT;
    if (!(is_select || op->code == TLY_OP_REMSI) || op->results[0]->type.rank != 1) return false;
    const TlyOp *test = is_select ? op->operands[0]->op : op;
    if (is_select && (!test || test->code != TLY_OP_CMPI || test->attrs.predicate != TLY_CMP_SLT ||
                      test->operands[0] != op->operands[1]))
        return false;
    *wrap = (Wrap){test->operands[0], test->operands[1], .has_spread = true};
    return tly_is_uniform(wrap->bound) && (is_select || signs->magnitudes[wrap->index->id] != TLY_ANY_SIGN);
}

static bool unwrap(TlyModule *module, TlyOp *wrapping, Wrap *wrap, TlyError *error) {
    TlyFunc *func = module->funcs;
    if (!(wrap->axes = TLY_NEW(&module->arena, uint8_t, func->value_count))) return tly_fail_memory(error);
    mark(wrap, wrapping->results[0], 0);
    if (!is_contained(wrap, func)) return false;
    for (TlyOp *op = func->body->first; op && !error->kind; op = tly_op_walk_next(op)) {
        if (op->code != TLY_OP_LOAD || !wrap->axes[op->results[0]->id]) continue;
        mask_load(&(TlyBuilder){module, func, op->parent, op, op->loc, error}, wrap, op,
                  wrap->axes[op->results[0]->id] - 1U);
    }
    wrapping->code = TLY_OP_BITCAST;
    wrapping->operands[0] = wrap->index;
    wrapping->operand_count = 1;
    return true;
}

bool tly_unwrap_indices(TlyModule *module, TlyError *error) {
    const TlyFunc *func = module->funcs;
    uint32_t known = func->value_count, tried = 0;
    TlyIndexState signs = {.magnitudes = TLY_NEW(&module->arena, uint8_t, known)};
    if (!signs.magnitudes) return tly_fail_memory(error);
    memset(signs.magnitudes, TLY_ANY_SIGN, known);
    TlyOp *wrappings[MAX_WRAPS];
    Wrap wraps[MAX_WRAPS];
    for (TlyOp *op = func->body->first; op && tried < MAX_WRAPS; op = tly_op_walk_next(op)) {
        if (op->code == TLY_OP_FOR)
            signs.magnitudes[op->regions[0]->args[0]->id] = signs.magnitudes[op->operands[0]->id];
        if (op->result_count != 1 || op->region_count) continue;
        signs.magnitudes[op->results[0]->id] = tly_derive_magnitude(&signs, op->results[0]);
        if (find_wrap(op, &signs, &wraps[tried])) wrappings[tried++] = op;
    }
    bool any = false;
    for (uint32_t i = 0; i < tried && !error->kind; i++) any |= unwrap(module, wrappings[i], &wraps[i], error);
    return any;
}
