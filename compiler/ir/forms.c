#include "compiler/ir/forms.h"

#include "compiler/ir/number.h"

#define REQUIRE(condition, fault)       \
    do {                                \
        if (!(condition)) return fault; \
    } while (0)

enum { ANY = -1 };

typedef struct {
    int operands, results, regions;
    unsigned optional;    /* bit i: operand i may be NULL */
    unsigned descriptors; /* where a descriptor may stand */
} Arity;

enum { FIRST_OPERAND = 1, RESULT = 2, ANYWHERE = 4 };

static Arity arity_of(TlyForm form) {
    switch (form) {
    case TLY_FORM_CONSTANT:
    case TLY_FORM_GRID:
    case TLY_FORM_MAKE_RANGE: return (Arity){0, 1};
    case TLY_FORM_POISON: return (Arity){0, 1, .descriptors = ANYWHERE};
    case TLY_FORM_INT_BINARY:
    case TLY_FORM_FLOAT_BINARY:
    case TLY_FORM_COMPARE:
    case TLY_FORM_ADDPTR:
    case TLY_FORM_JOIN:
    case TLY_FORM_CAT:
    case TLY_FORM_GATHER: return (Arity){2, 1};
    case TLY_FORM_FLOAT_TERNARY:
    case TLY_FORM_CLAMP:
    case TLY_FORM_DOT:
    case TLY_FORM_ATOMIC_CAS: return (Arity){3, 1};
    case TLY_FORM_SELECT: return (Arity){3, 1, .descriptors = ANYWHERE};
    case TLY_FORM_EXTERN: return (Arity){ANY, 1};
    case TLY_FORM_PYTHON:
    case TLY_FORM_INLINE_ASM: return (Arity){ANY, ANY};
    case TLY_FORM_SPLIT: return (Arity){1, 2};
    case TLY_FORM_HISTOGRAM: return (Arity){2, 1, .optional = 0x2};
    case TLY_FORM_DOT_SCALED: return (Arity){5, 1, .optional = 0x18};
    case TLY_FORM_REDUCE:
    case TLY_FORM_SCAN:
    case TLY_FORM_MAP: return (Arity){ANY, ANY, 1};
    case TLY_FORM_LOAD: return (Arity){3, 1, .optional = 0x6};
    case TLY_FORM_STORE: return (Arity){3, 0, .optional = 0x4};
    case TLY_FORM_ATOMIC_RMW: return (Arity){3, 1, .optional = 0x4};
    case TLY_FORM_MAKE_DESCRIPTOR: return (Arity){ANY, 1, .descriptors = RESULT};
    case TLY_FORM_DESCRIPTOR_LOAD: return (Arity){ANY, 1, .descriptors = FIRST_OPERAND};
    case TLY_FORM_DESCRIPTOR_STORE: return (Arity){ANY, 0, .descriptors = FIRST_OPERAND};
    case TLY_FORM_DESCRIPTOR_GATHER: return (Arity){3, 1, .descriptors = FIRST_OPERAND};
    case TLY_FORM_DESCRIPTOR_SCATTER: return (Arity){4, 0, .descriptors = FIRST_OPERAND};
    case TLY_FORM_BARRIER: return (Arity){0, 0};
    case TLY_FORM_PRINT: return (Arity){ANY, 0};
    case TLY_FORM_ASSERT:
    case TLY_FORM_ASSUME: return (Arity){1, 0};
    case TLY_FORM_BIND: return (Arity){1, 0, .descriptors = ANYWHERE};
    case TLY_FORM_IF: return (Arity){1, ANY, 2, .descriptors = ANYWHERE};
    case TLY_FORM_FOR: return (Arity){ANY, ANY, 1, .descriptors = ANYWHERE};
    case TLY_FORM_WHILE: return (Arity){ANY, ANY, 2, .descriptors = ANYWHERE};
    case TLY_FORM_CALL: return (Arity){ANY, ANY, .descriptors = ANYWHERE};
    case TLY_FORM_MARK:
    case TLY_FORM_YIELD: return (Arity){ANY, 0, .descriptors = ANYWHERE};
    default: return (Arity){1, 1};
    }
}

static const char *arity_fault(const TlyOp *op) {
    Arity arity = arity_of(tly_ops[op->code].form);
    REQUIRE(arity.operands == ANY || op->operand_count == (uint32_t)arity.operands, "has the wrong number of operands");
    REQUIRE(arity.results == ANY || op->result_count == (uint32_t)arity.results, "has the wrong number of results");
    REQUIRE(op->region_count == (uint32_t)arity.regions, "has the wrong number of regions");
    REQUIRE(arity.descriptors != FIRST_OPERAND || op->operand_count, "needs a descriptor");
    for (uint32_t i = 0; i < op->operand_count; i++) {
        REQUIRE(op->operands[i] || (i < 32 && arity.optional >> i & 1), "lacks an operand");
        if (!op->operands[i] || arity.descriptors == ANYWHERE) continue;
        bool wanted = i == 0 && arity.descriptors == FIRST_OPERAND;
        REQUIRE(op->operands[i]->type.is_descriptor == wanted, wanted ? "needs a descriptor" : "takes no descriptor");
    }
    for (uint32_t i = 0; i < op->result_count && arity.descriptors != ANYWHERE; i++)
        REQUIRE(op->results[i]->type.is_descriptor == (arity.descriptors == RESULT), "has the wrong kind of result");
    return NULL;
}

static TlyType in(const TlyOp *op, unsigned index) { return op->operands[index]->type; }
static TlyType out(const TlyOp *op) { return op->results[0]->type; }
static bool is_scalar(TlyType type, TlyElem elem) { return tly_type_equal(type, tly_scalar(elem)); }
static bool is_arithmetic_float(TlyElem elem) { return tly_elem_is_float(elem) && !tly_elem_is_fp8(elem); }

static bool absent_or(const TlyValue *value, TlyType type) { return !value || tly_type_equal(value->type, type); }

static bool all_are(TlyValue *const *values, uint32_t count, TlyType type) {
    for (uint32_t i = 0; i < count; i++)
        if (!tly_type_equal(values[i]->type, type)) return false;
    return true;
}

static bool all_shaped(TlyValue *const *values, uint32_t count, TlyType shape) {
    for (uint32_t i = 0; i < count; i++)
        if (!tly_same_shape(values[i]->type, shape)) return false;
    return true;
}

static bool same_types(TlyValue *const *a, uint32_t a_count, TlyValue *const *b, uint32_t b_count) {
    for (uint32_t i = 0; i < a_count && a_count == b_count; i++)
        if (!a[i] || !b[i] || !tly_type_equal(a[i]->type, b[i]->type)) return false;
    return a_count == b_count;
}

static bool yields(const TlyBlock *block, TlyValue *const *values, uint32_t count) {
    return same_types(block->last->operands, block->last->operand_count, values, count);
}

static bool cast_is_legal(TlyOpCode code, TlyElem from, TlyElem to) {
    bool ints = tly_elem_is_int(from) && tly_elem_is_int(to), floats = tly_elem_is_float(from) && tly_elem_is_float(to);
    int growth = (int)tly_elem_bits(to) - (int)tly_elem_bits(from);
    switch (code) {
    case TLY_OP_EXTSI:
    case TLY_OP_EXTUI: return ints && growth > 0;
    case TLY_OP_TRUNCI: return ints && growth < 0;
    case TLY_OP_EXTF: return floats && growth > 0;
    case TLY_OP_TRUNCF: return floats && growth < 0;
    case TLY_OP_FP_TO_FP: return floats;
    case TLY_OP_SITOFP:
    case TLY_OP_UITOFP: return tly_elem_is_int(from) && tly_elem_is_float(to);
    case TLY_OP_FPTOSI:
    case TLY_OP_FPTOUI: return tly_elem_is_float(from) && tly_elem_is_int(to);
    case TLY_OP_INT_TO_PTR: return from == TLY_I64 && to == TLY_PTR;
    case TLY_OP_PTR_TO_INT: return from == TLY_PTR && to == TLY_I64;
    default: return growth == 0 && (from == TLY_PTR) == (to == TLY_PTR);
    }
}

static const char *lanewise_fault(const TlyOp *op, TlyForm form) {
    TlyType result = out(op);
    if (form == TLY_FORM_SELECT) {
        bool per_lane = !result.is_descriptor && tly_type_equal(in(op, 0), tly_with_elem(result, TLY_I1));
        REQUIRE(per_lane || is_scalar(in(op, 0), TLY_I1), "needs an i1 condition");
        REQUIRE(all_are(op->operands + 1, 2, result), "needs two values of its result's type");
        return NULL;
    }
    REQUIRE(all_shaped(op->operands, op->operand_count, result), "needs operands of its result's shape");
    switch (form) {
    case TLY_FORM_EXTERN: REQUIRE(op->attrs.text, "needs a symbol"); return NULL;
    case TLY_FORM_CAST:
        REQUIRE(cast_is_legal(op->code, in(op, 0).elem, result.elem), "cannot make that cast");
        return NULL;
    case TLY_FORM_ADDPTR:
        REQUIRE(result.elem == TLY_PTR && tly_type_equal(in(op, 0), result), "needs pointers of its result's type");
        REQUIRE(tly_elem_is_int(in(op, 1).elem), "needs integer offsets");
        return NULL;
    case TLY_FORM_COMPARE: {
        bool on_floats = op->code == TLY_OP_CMPF;
        REQUIRE(result.elem == TLY_I1 && tly_type_equal(in(op, 0), in(op, 1)), "compares one type, and gives i1");
        REQUIRE(on_floats ? tly_elem_is_float(in(op, 0).elem) : tly_elem_is_int(in(op, 0).elem),
                "cannot compare that type");
        REQUIRE(op->attrs.predicate < TLY_CMP_COUNT && (op->attrs.predicate >= TLY_CMP_OEQ) == on_floats,
                "has the wrong kind of predicate");
        return NULL;
    }
    case TLY_FORM_INT_UNARY:
    case TLY_FORM_INT_BINARY: REQUIRE(tly_elem_is_int(result.elem), "needs integers"); break;
    default:
        REQUIRE(op->code == TLY_OP_ABSF ? tly_elem_is_float(result.elem) : is_arithmetic_float(result.elem),
                "needs floats of 16 bits or more");
    }
    REQUIRE(all_are(op->operands, op->operand_count, result), "needs operands of its result's type");
    return NULL;
}

/* True if the shapes agree on every axis but one. */
static bool same_but_axis(TlyType a, TlyType b, unsigned axis) {
    return a.rank == b.rank && axis < a.rank && tly_same_shape(tly_remove_axis(a, axis), tly_remove_axis(b, axis));
}

static bool has_extra_axis(TlyType longer, TlyType shorter, unsigned axis, unsigned log2_extent) {
    return axis < longer.rank && longer.log2_shape[axis] == log2_extent &&
           tly_same_shape(tly_remove_axis(longer, axis), shorter);
}

static bool is_permutation(const uint8_t *order, TlyType source, TlyType result) {
    uint32_t seen = 0;
    for (unsigned axis = 0; axis < result.rank; axis++) {
        if (order[axis] >= source.rank || source.log2_shape[order[axis]] != result.log2_shape[axis]) return false;
        seen |= 1U << order[axis];
    }
    return source.rank == result.rank && seen == (1U << source.rank) - 1;
}

static bool shape_follows(const TlyOp *op, TlyForm form) {
    TlyType source = in(op, 0), result = out(op);
    switch (form) {
    case TLY_FORM_SPLAT: return source.rank == 0 && result.rank > 0;
    case TLY_FORM_UNSPLAT: return tly_lanes(source) == 1 && result.rank == 0;
    case TLY_FORM_EXPAND_DIMS: return has_extra_axis(result, source, op->attrs.axis, 0);
    case TLY_FORM_RESHAPE: return tly_lanes(source) == tly_lanes(result);
    case TLY_FORM_TRANS: return is_permutation(op->attrs.order, source, result);
    case TLY_FORM_JOIN: return tly_type_equal(source, in(op, 1)) && has_extra_axis(result, source, source.rank, 1);
    case TLY_FORM_SPLIT: return all_are(op->results, 2, result) && has_extra_axis(source, result, result.rank, 1);
    case TLY_FORM_CAT:
        return tly_type_equal(source, in(op, 1)) && same_but_axis(source, result, 0) &&
               result.log2_shape[0] == source.log2_shape[0] + 1;
    case TLY_FORM_GATHER:
        return tly_elem_is_int(in(op, 1).elem) && tly_same_shape(in(op, 1), result) &&
               same_but_axis(source, result, op->attrs.axis);
    default:
        for (unsigned axis = 0; axis < source.rank; axis++)
            if (source.log2_shape[axis] && source.log2_shape[axis] != result.log2_shape[axis]) return false;
        return source.rank == result.rank;
    }
}

static bool shapes_multiply(TlyType a, TlyType b, TlyType c) {
    if (c.rank < 2 || c.rank > 3) return false;
    unsigned rows = c.rank - 2, columns = c.rank - 1;
    return same_but_axis(a, c, columns) && same_but_axis(b, c, rows) && a.log2_shape[columns] == b.log2_shape[rows];
}

static const char *dot_fault(const TlyOp *op) {
    TlyElem a = in(op, 0).elem, b = in(op, 1).elem, c = out(op).elem;
    REQUIRE(tly_type_equal(in(op, 2), out(op)), "needs an accumulator of its result's type");
    REQUIRE(shapes_multiply(in(op, 0), in(op, 1), out(op)),
            "needs shapes M x K, K x N and M x N, with at most a batch axis");
    REQUIRE(a == b || (tly_elem_is_fp8(a) && tly_elem_is_fp8(b)), "needs operands of one type");
    bool fits =
        a == TLY_I8 ? c == TLY_I32 : tly_elem_is_float(a) && is_arithmetic_float(c) && (a == TLY_F64) == (c == TLY_F64);
    REQUIRE(fits, "cannot accumulate those operands in that type");
    return NULL;
}

TlyType tly_scaled_operand_shape(const TlyOp *op, unsigned operand) {
    TlyType type = in(op, operand);
    if ((operand ? op->attrs.scaled.b_format : op->attrs.scaled.a_format) != TLY_MX_E2M1) return type;
    bool packs_outer = operand ? op->attrs.scaled.b_packs_outer : op->attrs.scaled.a_packs_outer;
    bool packs_last_axis = operand ? packs_outer : !packs_outer;
    type.log2_shape[type.rank - (packs_last_axis ? 1 : 2)]++;
    return type;
}

static const char *dot_scaled_fault(const TlyOp *op) {
    TlyType result = out(op);
    REQUIRE(result.elem == TLY_F32 && tly_type_equal(in(op, 2), result), "accumulates in f32");
    REQUIRE(in(op, 0).rank >= 2 && in(op, 1).rank >= 2, "needs matrices");
    TlyType a = tly_scaled_operand_shape(op, 0);
    REQUIRE(shapes_multiply(a, tly_scaled_operand_shape(op, 1), result), "needs shapes M x K, K x N and M x N");
    for (unsigned side = 0; side < 2; side++) {
        TlyScaledFormat format = side ? op->attrs.scaled.b_format : op->attrs.scaled.a_format;
        REQUIRE(tly_elem_bits(in(op, side).elem) == (format >= TLY_MX_BF16 ? 16 : 8),
                "has an operand unlike its format");
        if (!op->operands[3 + side]) continue;
        TlyType scale = in(op, 3 + side), whole = a;
        unsigned last = a.rank - 1;
        whole.log2_shape[last - 1] = result.log2_shape[last - 1 + side];
        REQUIRE(scale.elem == TLY_I8 || scale.elem == TLY_F8E4NV, "needs scales of i8 or f8E4M3FN");
        REQUIRE(same_but_axis(scale, whole, last) && scale.log2_shape[last] <= whole.log2_shape[last],
                "needs a scale for each row of a (or column of b) and group along K");
    }
    return NULL;
}

/* True if `scalars` holds the element type of each tile `repeat` times in a row. */
static bool are_elements(TlyValue *const *scalars, TlyValue *const *tiles, uint32_t tile_count, uint32_t repeat) {
    for (uint32_t i = 0; i < tile_count; i++)
        if (!all_are(scalars + (size_t)i * repeat, repeat, tly_element_type(tiles[i]->type))) return false;
    return true;
}

static const char *combine_fault(const TlyOp *op) {
    uint32_t count = op->operand_count;
    const TlyBlock *region = op->regions[0];
    REQUIRE(count && count == op->result_count, "needs as many results as operands");
    REQUIRE(all_shaped(op->operands, count, in(op, 0)), "needs operands of one shape");
    REQUIRE(op->attrs.axis < in(op, 0).rank, "has an axis out of range");
    for (uint32_t i = 0; i < count; i++) {
        TlyType expected = op->code == TLY_OP_SCAN ? in(op, i) : tly_remove_axis(in(op, i), op->attrs.axis);
        REQUIRE(tly_type_equal(op->results[i]->type, expected), "has a result of the wrong type");
    }
    REQUIRE(region->arg_count == 2 * count && are_elements(region->args, op->operands, count, 1) &&
                are_elements(region->args + count, op->operands, count, 1) && yields(region, region->args, count),
            "needs a region that takes two scalars of each operand's type, and gives one");
    return NULL;
}

static const char *packed_fault(const TlyOp *op) {
    uint64_t pack = op->attrs.pack;
    REQUIRE(op->result_count && pack, "needs a result, and a pack of at least 1");
    REQUIRE(all_shaped(op->operands, op->operand_count, out(op)) && all_shaped(op->results, op->result_count, out(op)),
            "needs operands and results of one shape");
    if (op->code == TLY_OP_INLINE_ASM)
        return op->attrs.text && op->attrs.constraints ? NULL : "needs text and constraints";
    const TlyBlock *region = op->regions[0];
    REQUIRE(tly_lanes(out(op)) % pack == 0, "needs a pack that divides its number of lanes");
    REQUIRE(region->arg_count == pack * op->operand_count && region->last->operand_count == pack * op->result_count &&
                are_elements(region->args, op->operands, op->operand_count, pack) &&
                are_elements(region->last->operands, op->results, op->result_count, pack),
            "needs a region from `pack` scalars of each operand to `pack` of each result");
    return NULL;
}

static const char *rmw_fault(TlyRmwKind kind, TlyElem elem) {
    bool takes_floats = kind == TLY_RMW_ADD || kind == TLY_RMW_MIN || kind == TLY_RMW_MAX;
    bool legal = kind == TLY_RMW_XCHG || tly_elem_is_int(elem) || (takes_floats && is_arithmetic_float(elem));
    return legal ? NULL : "cannot apply that update to that type";
}

static const char *memory_fault(const TlyOp *op, TlyForm form) {
    REQUIRE(in(op, 0).elem == TLY_PTR, "needs pointers");
    TlyType values = tly_pointee(in(op, 0)), mask = tly_with_elem(values, TLY_I1);
    bool is_load = form == TLY_FORM_LOAD;
    REQUIRE(all_are(op->results, op->result_count, values) && absent_or(op->operands[is_load ? 2 : 1], values),
            "needs values of its pointers' shape and pointee type");
    REQUIRE(absent_or(op->operands[is_load ? 1 : 2], form == TLY_FORM_ATOMIC_CAS ? values : mask),
            "has a mask or value of the wrong type or shape");
    return form == TLY_FORM_ATOMIC_RMW ? rmw_fault(op->attrs.atomic.kind, values.elem) : NULL;
}

static const char *descriptor_fault(const TlyOp *op, TlyForm form) {
    TlyType block = tly_descriptor_block(form == TLY_FORM_MAKE_DESCRIPTOR ? out(op) : in(op, 0));
    uint32_t rank = block.rank;
    if (form == TLY_FORM_MAKE_DESCRIPTOR) {
        REQUIRE(op->operand_count == 1 + 2 * rank &&
                    tly_type_equal(in(op, 0), tly_pointer_to(tly_element_type(block))) &&
                    all_are(op->operands + 1, rank, tly_scalar(TLY_I32)) &&
                    all_are(op->operands + 1 + rank, rank, tly_scalar(TLY_I64)),
                "needs a base pointer, then an i32 extent and an i64 stride for each axis");
        return NULL;
    }
    if (form == TLY_FORM_DESCRIPTOR_GATHER || form == TLY_FORM_DESCRIPTOR_SCATTER) {
        REQUIRE(rank == 2 && block.log2_shape[0] == 0, "needs a descriptor of one row");
        REQUIRE(in(op, 1).rank == 1 && in(op, 1).elem == TLY_I32 && is_scalar(in(op, 2), TLY_I32), "needs i32 offsets");
        block.log2_shape[0] = in(op, 1).log2_shape[0];
        REQUIRE(tly_type_equal(op->result_count ? out(op) : in(op, 3), block),
                "needs a tile with a row for each offset");
        return NULL;
    }
    uint32_t first_offset = form == TLY_FORM_DESCRIPTOR_LOAD ? 1 : 2;
    REQUIRE(op->operand_count == first_offset + rank && all_are(op->operands + first_offset, rank, tly_scalar(TLY_I32)),
            "needs an i32 offset for each axis");
    TlyType tile = op->result_count ? out(op) : in(op, 1);
    while (block.rank > tile.rank && block.log2_shape[0] == 0) block = tly_remove_axis(block, 0);
    REQUIRE(tly_type_equal(tile, block), "needs a tile of its descriptor's block type");
    return op->code == TLY_OP_DESCRIPTOR_REDUCE ? rmw_fault(op->attrs.atomic.kind, block.elem) : NULL;
}

static bool if_is_typed(const TlyOp *op) {
    for (unsigned i = 0; i < 2; i++)
        if (op->regions[i]->arg_count || !yields(op->regions[i], op->results, op->result_count)) return false;
    return is_scalar(in(op, 0), TLY_I1);
}

static bool for_is_typed(const TlyOp *op) {
    const TlyBlock *body = op->regions[0];
    uint32_t carried = op->result_count;
    if (op->operand_count != 3 + carried || body->arg_count != 1 + carried) return false;
    TlyType index = body->args[0]->type;
    return index.rank == 0 && tly_elem_is_int(index.elem) && all_are(op->operands, 3, index) &&
           same_types(op->operands + 3, carried, op->results, carried) &&
           same_types(body->args + 1, carried, op->results, carried) && yields(body, op->results, carried);
}

static bool while_is_typed(const TlyOp *op) {
    const TlyBlock *test = op->regions[0], *body = op->regions[1];
    const TlyOp *condition = test->last;
    return condition->operand_count && is_scalar(in(condition, 0), TLY_I1) &&
           same_types(condition->operands + 1, condition->operand_count - 1, op->results, op->result_count) &&
           same_types(test->args, test->arg_count, op->operands, op->operand_count) &&
           same_types(body->args, body->arg_count, op->results, op->result_count) &&
           yields(body, op->operands, op->operand_count);
}

static bool call_is_typed(const TlyOp *op) {
    const TlyBlock *body = op->attrs.callee ? op->attrs.callee->body : NULL;
    return body && body->last && same_types(body->args, body->arg_count, op->operands, op->operand_count) &&
           yields(body, op->results, op->result_count);
}

static const char *python_fault(const TlyOp *op) {
    REQUIRE(op->attrs.text, "needs a name");
    REQUIRE(op->result_count && op->operand_count, "needs an operand and a result");
    REQUIRE(op->operand_count <= TLY_MAX_SIGNED_OPERANDS, "has too many operands");
    for (uint32_t i = 0; i < op->operand_count + op->result_count; i++) {
        TlyType type = i < op->operand_count ? in(op, i) : op->results[i - op->operand_count]->type;
        REQUIRE(type.elem != TLY_PTR, "takes and gives no pointers");
        REQUIRE(!op->attrs.elementwise || tly_same_shape(type, out(op)), "needs operands and results of one shape");
    }
    REQUIRE(!op->attrs.callee || call_is_typed(op), "does not match its body's parameters and results");
    return NULL;
}

static bool histogram_is_typed(const TlyOp *op) {
    TlyType values = in(op, 0);
    return values.rank == 1 && tly_elem_is_int(values.elem) && out(op).rank == 1 && out(op).elem == TLY_I32 &&
           absent_or(op->operands[1], tly_with_elem(values, TLY_I1));
}

static const char *unless(bool valid, const char *fault) { return valid ? NULL : fault; }

const char *tly_form_fault(const TlyOp *op) {
    const char *fault = arity_fault(op);
    if (fault) return fault;
    TlyForm form = tly_ops[op->code].form;
    if (tly_op_has(op, TLY_LANEWISE)) return lanewise_fault(op, form);
    switch (form) {
    case TLY_FORM_CONSTANT:
        return unless(op->attrs.bits == tly_low_bits(op->attrs.bits, tly_elem_bits(out(op).elem)),
                      "does not fit its type");
    case TLY_FORM_GRID:
        return unless(op->attrs.axis < 3 && is_scalar(out(op), TLY_I32), "gives an i32 for axis 0, 1 or 2");
    case TLY_FORM_MAKE_RANGE:
        return unless(out(op).rank == 1 && out(op).elem == TLY_I32 &&
                          op->attrs.start + (int64_t)tly_lanes(out(op)) - 1 <= INT32_MAX,
                      "gives one axis of values that fit i32");
    case TLY_FORM_SPLAT:
    case TLY_FORM_UNSPLAT:
    case TLY_FORM_EXPAND_DIMS:
    case TLY_FORM_BROADCAST:
    case TLY_FORM_RESHAPE:
    case TLY_FORM_TRANS:
    case TLY_FORM_JOIN:
    case TLY_FORM_SPLIT:
    case TLY_FORM_CAT:
    case TLY_FORM_GATHER:
        REQUIRE(tly_same_element(in(op, 0), out(op)), "cannot change the element type");
        return unless(shape_follows(op, form), "has a result whose shape does not follow from its operands");
    case TLY_FORM_HISTOGRAM: return unless(histogram_is_typed(op), "counts one axis of integers into one axis of i32");
    case TLY_FORM_DOT: return dot_fault(op);
    case TLY_FORM_DOT_SCALED: return dot_scaled_fault(op);
    case TLY_FORM_REDUCE:
    case TLY_FORM_SCAN: return combine_fault(op);
    case TLY_FORM_MAP:
    case TLY_FORM_INLINE_ASM: return packed_fault(op);
    case TLY_FORM_PYTHON: return python_fault(op);
    case TLY_FORM_LOAD:
    case TLY_FORM_STORE:
    case TLY_FORM_ATOMIC_RMW:
    case TLY_FORM_ATOMIC_CAS: return memory_fault(op, form);
    case TLY_FORM_MAKE_DESCRIPTOR:
    case TLY_FORM_DESCRIPTOR_LOAD:
    case TLY_FORM_DESCRIPTOR_STORE:
    case TLY_FORM_DESCRIPTOR_GATHER:
    case TLY_FORM_DESCRIPTOR_SCATTER: return descriptor_fault(op, form);
    case TLY_FORM_ASSERT: return unless(in(op, 0).elem == TLY_I1, "needs an i1 condition");
    case TLY_FORM_ASSUME: return unless(is_scalar(in(op, 0), TLY_I1), "needs a scalar i1 condition");
    case TLY_FORM_MARK:
    case TLY_FORM_BIND: return unless(op->attrs.text, "needs a name");
    case TLY_FORM_IF: return unless(if_is_typed(op), "needs a scalar i1, and two regions that yield its result types");
    case TLY_FORM_FOR:
        return unless(for_is_typed(op), "needs integer bounds of one type, and carried values that keep theirs");
    case TLY_FORM_WHILE:
        return unless(while_is_typed(op), "needs a scalar i1 test, and carried values that keep their types");
    case TLY_FORM_CALL: return unless(call_is_typed(op), "does not match its callee's parameters and results");
    default: return NULL;
    }
}
