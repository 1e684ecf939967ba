/* Expressions. On constants they behave as Python's do; with a tensor in them they emit IR. */
#include "compiler/frontend/walker/walker.h"

static PyObject *power(PyObject *base, PyObject *exponent) { return PyNumber_Power(base, exponent, Py_None); }

static const struct {
    bool is_known;
    TlyBinary rule;
    binaryfunc on_constants;
    int comparison; /* where on_constants is NULL */
} operators[NODE_UNKNOWN + 1] = {
    [NODE_Add] = {true, TLY_ADD, PyNumber_Add},
    [NODE_Sub] = {true, TLY_SUB, PyNumber_Subtract},
    [NODE_Mult] = {true, TLY_MUL, PyNumber_Multiply},
    [NODE_Div] = {true, TLY_TRUE_DIV, PyNumber_TrueDivide},
    [NODE_FloorDiv] = {true, TLY_FLOOR_DIV, PyNumber_FloorDivide},
    [NODE_Mod] = {true, TLY_MOD, PyNumber_Remainder},
    [NODE_Pow] = {true, TLY_BINARY_COUNT, power},
    [NODE_LShift] = {true, TLY_SHIFT_LEFT, PyNumber_Lshift},
    [NODE_RShift] = {true, TLY_SHIFT_RIGHT, PyNumber_Rshift},
    [NODE_BitAnd] = {true, TLY_AND, PyNumber_And},
    [NODE_BitOr] = {true, TLY_OR, PyNumber_Or},
    [NODE_BitXor] = {true, TLY_XOR, PyNumber_Xor},
    [NODE_Eq] = {true, TLY_EQUAL, NULL, Py_EQ},
    [NODE_NotEq] = {true, TLY_NOT_EQUAL, NULL, Py_NE},
    [NODE_Lt] = {true, TLY_LESS, NULL, Py_LT},
    [NODE_LtE] = {true, TLY_LESS_EQUAL, NULL, Py_LE},
    [NODE_Gt] = {true, TLY_GREATER, NULL, Py_GT},
    [NODE_GtE] = {true, TLY_GREATER_EQUAL, NULL, Py_GE},
};

/* True if Python would need gigabytes or hours for a power, a shift or a repeated sequence. */
static bool is_huge(NodeKind kind, PyObject *base, PyObject *count) {
    if (!PyLong_Check(count)) return false;
    int overflow = 0;
    bool is_sequence = PyUnicode_Check(base) || PyBytes_Check(base) || PyTuple_Check(base) || PyList_Check(base);
    bool grows = kind == NODE_Mult ? is_sequence : (kind == NODE_Pow || kind == NODE_LShift) && PyLong_Check(base);
    return grows && (PyLong_AsLongAndOverflow(count, &overflow) > MAX_EXPONENT || overflow > 0);
}

static PyObject *operate_on_constants(Walker *w, NodeKind kind, PyObject *left, PyObject *right) {
    if (is_huge(kind, left, right) || (kind == NODE_Mult && is_huge(kind, right, left)))
        return fault("a constant exponent, shift or repeat count can be at most %d", MAX_EXPONENT);
    if (operators[kind].on_constants) return keep(w, operators[kind].on_constants(left, right));
    return keep(w, PyObject_RichCompare(left, right, operators[kind].comparison));
}

static PyObject *apply_rule(Walker *w, TlyBinary rule, PyObject *left, PyObject *right) {
    TlyTerm x, y;
    return to_term(left, &x) && to_term(right, &y) ? new_tensor(w, tly_binary(&w->rules, rule, x, y)) : NULL;
}

/* Python's arithmetic and the kernel's agree on these, so a constant that a jit function returned stays known. */
static bool is_small_count(PyObject *number) {
    int overflow = 0;
    long long value = PyLong_Check(number) ? PyLong_AsLongLongAndOverflow(number, &overflow) : -1;
    return value >= 0 && value <= INT32_MAX;
}

PyObject *apply_operator(Walker *w, PyObject *op, PyObject *left, PyObject *right) {
    if (!op || !left || !right) return NULL;
    NodeKind kind = node_kind(op);
    left = unwrap(left);
    right = unwrap(right);
    if (kind == NODE_Is || kind == NODE_IsNot)
        return wrap(w, (left == right) == (kind == NODE_Is) ? Py_True : Py_False);
    if (!operators[kind].is_known) return refuse_node(op);
    if (!is_tensor(left) && !is_tensor(right)) return wrap(w, operate_on_constants(w, kind, left, right));

    PyObject *known_left = known_constant(left), *known_right = known_constant(right);
    bool is_known = known_left && known_right;
    if (kind == NODE_Pow && is_known) return wrap(w, operate_on_constants(w, kind, known_left, known_right));
    if (kind == NODE_Pow) return unsupported("`**` takes only constants\nMultiply, or use tl.exp2 or libdevice.pow.");
    PyObject *tensor = apply_rule(w, operators[kind].rule, left, right);
    if (!tensor || !is_known || !is_small_count(known_left) || !is_small_count(known_right)) return tensor;
    PyObject *constant = operate_on_constants(w, kind, known_left, known_right);
    PyErr_Clear(); /* a division by zero, say, is an error only where a constant is needed */
    bool agrees =
        constant && is_small_count(constant) && PyBool_Check(constant) == (term_of(tensor).type.ir.elem == TLY_I1);
    return with_constant(tensor, agrees ? constant : NULL);
}

static PyObject *evaluate_binary(Walker *w, PyObject *node) {
    PyObject *left = EVALUATE(w, node, left), *right = EVALUATE(w, node, right);
    return apply_operator(w, FIELD(w, node, op), left, right);
}

static PyObject *evaluate_comparison(Walker *w, PyObject *node) {
    PyObject *ops = LIST(w, node, ops), *comparators = LIST(w, node, comparators);
    if (!comparators) return NULL;
    if (PyTuple_Size(ops) != 1) return unsupported("chained comparisons are not supported\nWrite `(a < b) & (b < c)`.");
    PyObject *left = EVALUATE(w, node, left), *right = left ? evaluate(w, PyTuple_GetItem(comparators, 0)) : NULL;
    return apply_operator(w, PyTuple_GetItem(ops, 0), left, right);
}

static PyObject *evaluate_unary(Walker *w, PyObject *node) {
    PyObject *operand = EVALUATE(w, node, operand), *inner = unwrap(operand);
    NodeKind kind = node_kind(FIELD(w, node, op));
    if (PyErr_Occurred()) return NULL;
    if (is_tensor(inner)) {
        TlyTerm x;
        if (!to_term(inner, &x)) return NULL;
        if (kind == NODE_UAdd) return inner;
        return new_tensor(w, (kind == NODE_USub  ? tly_negate
                              : kind == NODE_Not ? tly_logical_not
                                                 : tly_invert)(&w->rules, x));
    }
    if (kind != NODE_Not)
        return wrap(w, keep(w, (kind == NODE_USub   ? PyNumber_Negative
                                : kind == NODE_UAdd ? PyNumber_Positive
                                                    : PyNumber_Invert)(inner)));
    if (is_a(operand, surface.tuple)) return unsupported("`not` does not take a tuple\nWrite `len(t) == 0`.");
    int is_false = PyObject_Not(inner);
    return is_false < 0 ? NULL : wrap(w, is_false ? Py_True : Py_False);
}

/* Constant operands short-circuit as in Python. Every run-time operand before that point is evaluated. */
static PyObject *evaluate_boolean(Walker *w, PyObject *node) {
    bool is_and = node_kind(FIELD(w, node, op)) == NODE_And;
    PyObject *operands = LIST(w, node, values), *combined = NULL, *last = NULL;
    for (Py_ssize_t i = 0; operands && i < PyTuple_Size(operands); i++) {
        if (!(last = evaluate(w, PyTuple_GetItem(operands, i)))) return NULL;
        if (!is_tensor(unwrap(last))) {
            int truth = PyObject_IsTrue(last);
            if (truth < 0) return NULL;
            if (truth != is_and) return last;
            continue;
        }
        if (term_of(unwrap(last)).type.ir.rank)
            tly_warn(&w->rules, "Logical operators `and` and `or` are deprecated on tiles; use `&` and `|`");
        combined = combined ? apply_rule(w, is_and ? TLY_LOGICAL_AND : TLY_LOGICAL_OR, combined, last) : last;
        if (!combined) return NULL;
    }
    return combined ? combined : last;
}

static PyObject *evaluate_name(Walker *w, PyObject *node) {
    PyObject *name = FIELD(w, node, id);
    if (!name) return NULL;
    PyObject *value = PyDict_GetItem(w->frame->locals, name);
    if (value) return value;
    PyObject *reason = PyDict_GetItem(w->frame->lost, name);
    return HOOK(w, "_read_global", "OOO", w->frame->function, name, reason ? reason : Py_None);
}

static PyObject *evaluate_attribute(Walker *w, PyObject *node) {
    PyObject *base = EVALUATE(w, node, value), *name = FIELD(w, node, attr);
    if (!name) return NULL;
    if (PyUnicode_CompareWithASCIIString(name, "value") != 0 && PyUnicode_CompareWithASCIIString(name, "type") != 0)
        base = unwrap(base);
    PyObject *attribute = keep(w, PyObject_GetAttr(base, name));
    if (attribute || !(PyLong_Check(base) || PyFloat_Check(base)) || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return attribute;
    PyErr_Clear();
    return fault("the constant %R has no attribute '%U'\nA tensor would: use tl.cast(x, dtype). An integer argument "
                 "that equals 1 becomes a constant, unless it is listed in do_not_specialize.",
                 base, name);
}

static bool is_whole_slice(PyObject *index) {
    Py_ssize_t start = 0, stop = 0, step = 0;
    bool whole = PySlice_Check(index) && PySlice_Unpack(index, &start, &stop, &step) == 0 && start == 0 &&
                 stop == PY_SSIZE_T_MAX && step == 1;
    PyErr_Clear();
    return whole;
}

PyObject *index_tensor(Walker *w, PyObject *tensor, PyObject *index) {
    TlyTerm x;
    index = unwrap(index);
    bool is_tuple = is_a(index, surface.tuple) || PyTuple_Check(index);
    PyObject *items = to_term(tensor, &x) ? keep(w, is_tuple ? PySequence_Tuple(index) : PyTuple_Pack(1, index)) : NULL;
    if (!items) return NULL;
    for (Py_ssize_t axis = 0; axis < PyTuple_Size(items); axis++) {
        PyObject *item = unwrap(PyTuple_GetItem(items, axis));
        /* Surplus colons are ignored, so x[:, None] works on a scalar. */
        if (item == Py_None)
            x = tly_expand_dim(&w->rules, x, (unsigned)TLY_MIN(axis, x.type.ir.rank));
        else if (!is_whole_slice(item) && tly_is_pointer(x) && !x.type.ir.rank)
            return fault("unsupported tensor index: %R\nAdd offsets to a pointer, as in tl.load(pointer + offsets).",
                         item);
        else if (!is_whole_slice(item))
            return fault("unsupported tensor index: %R\nOnly `:` and `None` index a tensor. "
                         "Select lanes with tl.where, tl.gather or tl.split.",
                         item);
    }
    return new_tensor(w, x);
}

static PyObject *evaluate_subscript(Walker *w, PyObject *node) {
    PyObject *base = unwrap(EVALUATE(w, node, value)), *index = unwrap(EVALUATE(w, node, slice));
    if (!index) return NULL;
    return is_tensor(base) ? index_tensor(w, base, index) : wrap(w, keep(w, PyObject_GetItem(base, index)));
}

static PyObject *evaluate_slice(Walker *w, PyObject *node) {
    PyObject *lower = EVALUATE(w, node, lower), *upper = EVALUATE(w, node, upper), *step = EVALUATE(w, node, step);
    return step ? keep(w, PySlice_New(unwrap(lower), unwrap(upper), unwrap(step))) : NULL;
}

static bool append_wrapped(Walker *w, PyObject *list, PyObject *value) {
    value = wrap(w, value);
    return value && PyList_Append(list, value) == 0;
}

PyObject *evaluate_all(Walker *w, PyObject *nodes) {
    PyObject *values = nodes ? keep(w, PyList_New(0)) : NULL;
    for (Py_ssize_t i = 0; values && i < PyTuple_Size(nodes); i++) {
        PyObject *node = PyTuple_GetItem(nodes, i);
        if (node_kind(node) != NODE_Starred) {
            if (!append_wrapped(w, values, evaluate(w, node))) return NULL;
            continue;
        }
        PyObject *spread = EVALUATE(w, node, value), *items = spread ? keep(w, PySequence_Tuple(spread)) : NULL;
        if (!items) return NULL;
        for (Py_ssize_t j = 0; j < PyTuple_Size(items); j++)
            if (!append_wrapped(w, values, PyTuple_GetItem(items, j))) return NULL;
    }
    return values;
}

static PyObject *evaluate_walrus(Walker *w, PyObject *node) {
    PyObject *value = make_runtime(w, EVALUATE(w, node, value), false);
    return assign(w, FIELD(w, node, target), value) ? value : NULL;
}

static PyObject *evaluate_f_string(Walker *w, PyObject *node) {
    PyObject *pieces = LIST(w, node, values), *text = pieces ? keep(w, PyUnicode_FromString("")) : NULL;
    for (Py_ssize_t i = 0; text && i < PyTuple_Size(pieces); i++) {
        PyObject *piece = unwrap(evaluate(w, PyTuple_GetItem(pieces, i)));
        text = piece ? keep(w, PyUnicode_Concat(text, piece)) : NULL;
    }
    return wrap(w, text);
}

static PyObject *evaluate_replacement_field(Walker *w, PyObject *node) {
    PyObject *value = EVALUATE(w, node, value), *spec = unwrap(EVALUATE(w, node, format_spec));
    PyObject *conversion = FIELD(w, node, conversion);
    if (!conversion) return NULL;
    if (!(value = known_constant(value)))
        return unsupported("an f-string can hold only constants, unless it is an argument of `print`\n"
                           "Write the f-string inside the call: print(f\"...\").");
    long letter = PyLong_AsLong(conversion);
    if (letter > 0)
        value = keep(w, (letter == 's' ? PyObject_Str : letter == 'r' ? PyObject_Repr : PyObject_ASCII)(value));
    return value ? keep(w, PyObject_Format(value, spec == Py_None ? NULL : spec)) : NULL;
}

static PyObject *evaluate_node(Walker *w, PyObject *node) {
    switch (node_kind(node)) {
    case NODE_Constant: return wrap(w, FIELD(w, node, value));
    case NODE_Name: return evaluate_name(w, node);
    case NODE_Attribute: return evaluate_attribute(w, node);
    case NODE_Subscript: return evaluate_subscript(w, node);
    case NODE_Slice: return evaluate_slice(w, node);
    case NODE_Tuple:
    case NODE_List: return new_tuple(w, evaluate_all(w, LIST(w, node, elts)));
    case NODE_ListComp: return evaluate_comprehension(w, node);
    case NODE_BinOp: return evaluate_binary(w, node);
    case NODE_UnaryOp: return evaluate_unary(w, node);
    case NODE_BoolOp: return evaluate_boolean(w, node);
    case NODE_Compare: return evaluate_comparison(w, node);
    case NODE_IfExp: return evaluate_if(w, node);
    case NODE_NamedExpr: return evaluate_walrus(w, node);
    case NODE_Call: return evaluate_call(w, node);
    case NODE_JoinedStr: return evaluate_f_string(w, node);
    case NODE_FormattedValue: return evaluate_replacement_field(w, node);
    default: return refuse_node(node);
    }
}

PyObject *evaluate(Walker *w, PyObject *node) { return node == Py_None ? node : visit(w, node, evaluate_node); }

PyObject *evaluate_field(Walker *w, PyObject *node, Field field) { return evaluate(w, get_field(w, node, field)); }
