/* The Walker's methods: each converts its arguments, applies one rule, and wraps the result.
 * tilery.language gives them their public signatures. */
#include "compiler/frontend/walker/walker.h"

#define METHOD(name) static PyObject *method_##name(Walker *w, PyObject *args)
#define PARSE(...) PyArg_ParseTuple(args, __VA_ARGS__)

static PyObject *give(Walker *w, TlyTerm term) { return Py_XNewRef(new_tensor(w, term)); }
static PyObject *give_tuple(Walker *w, TlyTerms terms) { return Py_XNewRef(new_tuple(w, new_tensors(w, terms))); }
static PyObject *give_none(Walker *w) { return settle(w) ? Py_NewRef(Py_None) : NULL; }

/* A kernel's parameter, before it has a value. */
METHOD(placeholder) {
    TlyTerm term = {0};
    TlyInts block;
    unsigned divisibility = 0;
    if (!PARSE("O&O&I", to_dtype, &term.type, to_ints, &block, &divisibility)) return NULL;
    if (block.count) term.type = tly_descriptor_type(tly_lang_shaped(term.type, tly_make_shape(&w->rules, &block)));
    term.integer = divisibility;
    return give(w, term);
}

METHOD(call_jit) {
    PyObject *function = NULL, *arguments = NULL, *kwargs = NULL;
    return PARSE("OOO", &function, &arguments, &kwargs) ? Py_XNewRef(call_jit(w, function, arguments, kwargs)) : NULL;
}

METHOD(to_tensor) {
    TlyTerm x;
    return PARSE("O&", to_term, &x) ? give(w, x) : NULL;
}

METHOD(cast) {
    TlyTerm x;
    TlyLangType type;
    const char *rounding = NULL;
    bool bitcast = false;
    if (!PARSE("O&O&|O&O&", to_term, &x, to_dtype, &type, to_text, &rounding, to_flag, &bitcast)) return NULL;
    return give(w, bitcast ? tly_bitcast(&w->rules, x, type) : tly_cast_rounding(&w->rules, x, type, rounding));
}

METHOD(binary) {
    const char *name = NULL;
    TlyTerm x, y;
    if (!PARSE("sO&O&", &name, to_term, &x, to_term, &y)) return NULL;
    return give(w, tly_binary(&w->rules, tly_find_binary(&w->rules, name), x, y));
}

#define UNARY_METHOD(name, rule)                                              \
    METHOD(name) {                                                            \
        TlyTerm x;                                                            \
        return PARSE("O&", to_term, &x) ? give(w, rule(&w->rules, x)) : NULL; \
    }

UNARY_METHOD(negate, tly_negate)
UNARY_METHOD(invert, tly_invert)
UNARY_METHOD(item, tly_item)
UNARY_METHOD(transpose, tly_transpose)

METHOD(where) {
    TlyTerm condition, x, y;
    return PARSE("O&O&O&", to_term, &condition, to_term, &x, to_term, &y)
               ? give(w, tly_where(&w->rules, condition, x, y))
               : NULL;
}

METHOD(clamp) {
    TlyTerm x, low, high;
    bool propagate_nan = false;
    if (!PARSE("O&O&O&O&", to_term, &x, to_term, &low, to_term, &high, to_flag, &propagate_nan)) return NULL;
    return give(w, tly_clamp(&w->rules, x, low, high, propagate_nan));
}

METHOD(math) {
    const char *name = NULL;
    PyObject *operands = NULL;
    TlyTerms terms;
    return PARSE("sO", &name, &operands) && to_terms(w, operands, &terms) ? give(w, tly_math(&w->rules, name, terms))
                                                                          : NULL;
}

METHOD(program_id) {
    int64_t axis = 0;
    return PARSE("O&", to_int, &axis) ? give(w, tly_grid_query(&w->rules, TLY_OP_PROGRAM_ID, axis)) : NULL;
}

METHOD(num_programs) {
    int64_t axis = 0;
    return PARSE("O&", to_int, &axis) ? give(w, tly_grid_query(&w->rules, TLY_OP_NUM_PROGRAMS, axis)) : NULL;
}

METHOD(arange) {
    int64_t start = 0, end = 0;
    return PARSE("O&O&", to_int, &start, to_int, &end) ? give(w, tly_arange(&w->rules, start, end)) : NULL;
}

METHOD(full) {
    TlyInts extents;
    TlyTerm value;
    TlyLangType type;
    if (!PARSE("O&O&O&", to_ints, &extents, to_term, &value, to_dtype, &type)) return NULL;
    return give(w, tly_full(&w->rules, value, tly_lang_shaped(type, tly_make_shape(&w->rules, &extents))));
}

METHOD(broadcast) {
    TlyTerms terms;
    if (!to_terms(w, args, &terms)) return NULL;
    tly_broadcast_together(&w->rules, terms);
    return give_tuple(w, terms);
}

METHOD(broadcast_to) {
    TlyTerm x;
    TlyInts extents;
    if (!PARSE("O&O&", to_term, &x, to_ints, &extents)) return NULL;
    return give(w, tly_broadcast(&w->rules, x, tly_make_shape(&w->rules, &extents)));
}

METHOD(reshape) {
    TlyTerm x;
    TlyInts extents;
    bool can_reorder = false;
    if (!PARSE("O&O&O&", to_term, &x, to_ints, &extents, to_flag, &can_reorder)) return NULL;
    return give(w, tly_reshape(&w->rules, x, tly_make_shape(&w->rules, &extents), can_reorder));
}

METHOD(expand_dims) {
    TlyTerm x;
    TlyInts axes;
    return PARSE("O&O&", to_term, &x, to_ints, &axes) ? give(w, tly_expand_dims(&w->rules, x, &axes)) : NULL;
}

METHOD(squeeze) {
    TlyTerm x;
    int64_t axis = 0;
    return PARSE("O&O&", to_term, &x, to_int, &axis) ? give(w, tly_squeeze(&w->rules, x, axis)) : NULL;
}

METHOD(index) {
    PyObject *tensor = NULL, *index = NULL;
    return PARSE("OO", &tensor, &index) ? Py_XNewRef(index_tensor(w, tensor, index)) : NULL;
}

METHOD(permute) {
    TlyTerm x;
    TlyInts order;
    return PARSE("O&O&", to_term, &x, to_ints, &order) ? give(w, tly_permute(&w->rules, x, &order)) : NULL;
}

METHOD(join) {
    TlyTerm x, y;
    return PARSE("O&O&", to_term, &x, to_term, &y) ? give(w, tly_join(&w->rules, x, y)) : NULL;
}

METHOD(split) {
    TlyTerm x;
    return PARSE("O&", to_term, &x) ? give_tuple(w, tly_split(&w->rules, x)) : NULL;
}

METHOD(cat) {
    TlyTerm x, y;
    int64_t axis = 0;
    bool can_reorder = false;
    if (!PARSE("O&O&O&O&", to_term, &x, to_term, &y, to_int, &axis, to_flag, &can_reorder)) return NULL;
    return give(w, tly_cat(&w->rules, x, y, axis, can_reorder));
}

METHOD(gather) {
    TlyTerm source, indices;
    int64_t axis = 0;
    if (!PARSE("O&O&O&", to_term, &source, to_term, &indices, to_int, &axis)) return NULL;
    return give(w, tly_gather(&w->rules, source, indices, axis));
}

METHOD(histogram) {
    TlyTerm x, mask;
    int64_t bins = 0;
    if (!PARSE("O&O&O&", to_term, &x, to_int, &bins, to_optional_term, &mask)) return NULL;
    return give(w, tly_histogram(&w->rules, x, bins, mask));
}

/* From a tuple of the cache modifier, the eviction policy and whether the access is volatile. */
static int to_access(PyObject *object, void *access) {
    TlyAccess *out = access;
    return PyArg_ParseTuple(object, "O&O&O&", to_text, &out->cache_modifier, to_text, &out->eviction_policy, to_flag,
                            &out->is_volatile);
}

METHOD(load) {
    TlyTerm pointer, mask, other;
    TlyAccess access;
    if (!PARSE("O&O&O&O&", to_term, &pointer, to_optional_term, &mask, to_optional_term, &other, to_access, &access))
        return NULL;
    return give(w, tly_pointer_load(&w->rules, pointer, mask, other, access));
}

METHOD(store) {
    TlyTerm pointer, value, mask;
    TlyAccess access;
    if (!PARSE("O&O&O&O&", to_term, &pointer, to_term, &value, to_optional_term, &mask, to_access, &access))
        return NULL;
    tly_pointer_store(&w->rules, pointer, value, mask, access);
    return give_none(w);
}

METHOD(atomic) {
    const char *name = NULL, *sem = NULL, *scope = NULL;
    TlyTerm pointer, value, mask;
    if (!PARSE("sO&O&O&O&O&", &name, to_term, &pointer, to_term, &value, to_optional_term, &mask, to_text, &sem,
               to_text, &scope))
        return NULL;
    return give(w, tly_atomic_rmw(&w->rules, name, pointer, value, mask, sem, scope));
}

METHOD(atomic_cas) {
    const char *sem = NULL, *scope = NULL;
    TlyTerm pointer, expected, value;
    if (!PARSE("O&O&O&O&O&", to_term, &pointer, to_term, &expected, to_term, &value, to_text, &sem, to_text, &scope))
        return NULL;
    return give(w, tly_atomic_cas(&w->rules, pointer, expected, value, sem, scope));
}

/* From a tuple of the base, shape, strides, offsets and block shape. */
static bool to_window(Walker *w, PyObject *object, TlyWindow *window) {
    PyObject *shape = NULL, *strides = NULL, *offsets = NULL;
    TlyInts block;
    if (!PyArg_ParseTuple(object, "O&OOOO&", to_term, &window->base, &shape, &strides, &offsets, to_ints, &block))
        return false;
    window->block = tly_make_shape(&w->rules, &block);
    return to_terms(w, shape, &window->shape) && to_terms(w, strides, &window->strides) &&
           to_terms(w, offsets, &window->offsets);
}

/* `head`, then the window's shape, strides and offsets. */
static PyObject *give_window(Walker *w, TlyTerm head, const TlyWindow *window) {
    PyObject *first = new_tensor(w, head), *shape = new_tuple(w, new_tensors(w, window->shape));
    PyObject *strides = new_tuple(w, new_tensors(w, window->strides)),
             *offsets = new_tuple(w, new_tensors(w, window->offsets));
    return offsets ? PyTuple_Pack(4, first, shape, strides, offsets) : NULL;
}

METHOD(make_block_ptr) {
    PyObject *parts = NULL;
    TlyWindow window;
    TlyInts order;
    if (!PARSE("OO&", &parts, to_ints, &order) || !to_window(w, parts, &window)) return NULL;
    tly_make_block_pointer(&w->rules, &window, &order);
    return give_window(w, window.base, &window);
}

METHOD(advance) {
    PyObject *parts = NULL, *offsets = NULL;
    TlyWindow window;
    TlyTerms steps;
    if (!PARSE("OO", &parts, &offsets) || !to_window(w, parts, &window) || !to_terms(w, offsets, &steps)) return NULL;
    tly_advance(&w->rules, &window, steps);
    return give_window(w, window.base, &window);
}

METHOD(block_load) {
    PyObject *parts = NULL;
    TlyWindow window;
    TlyInts checked;
    const char *padding = NULL;
    TlyAccess access;
    if (!PARSE("OO&O&O&", &parts, to_ints, &checked, to_text, &padding, to_access, &access) ||
        !to_window(w, parts, &window))
        return NULL;
    return give(w, tly_block_load(&w->rules, &window, &checked, padding, access));
}

METHOD(block_store) {
    PyObject *parts = NULL;
    TlyWindow window;
    TlyTerm value;
    TlyInts checked;
    TlyAccess access;
    if (!PARSE("OO&O&O&", &parts, to_term, &value, to_ints, &checked, to_access, &access) ||
        !to_window(w, parts, &window))
        return NULL;
    tly_block_store(&w->rules, &window, value, &checked, access);
    return give_none(w);
}

METHOD(make_descriptor) {
    PyObject *parts = NULL;
    TlyWindow window;
    const char *padding = NULL;
    if (!PARSE("OO&", &parts, to_text, &padding) || !to_window(w, parts, &window)) return NULL;
    return give_window(w, tly_descriptor_make(&w->rules, &window, padding), &window);
}

METHOD(descriptor_load) {
    TlyTerm descriptor;
    PyObject *indices = NULL;
    TlyTerms offsets;
    if (!PARSE("O&O", to_descriptor, &descriptor, &indices) || !to_terms(w, indices, &offsets)) return NULL;
    return give(w, tly_descriptor_load(&w->rules, descriptor, offsets));
}

METHOD(descriptor_store) {
    TlyTerm descriptor, value;
    PyObject *indices = NULL;
    TlyTerms offsets;
    const char *reduction = NULL;
    if (!PARSE("O&OO&z", to_descriptor, &descriptor, &indices, to_term, &value, &reduction) ||
        !to_terms(w, indices, &offsets))
        return NULL;
    tly_descriptor_store(&w->rules, descriptor, offsets, value, reduction);
    return give_none(w);
}

METHOD(descriptor_gather) {
    TlyTerm descriptor, rows, column;
    if (!PARSE("O&O&O&", to_descriptor, &descriptor, to_term, &rows, to_term, &column)) return NULL;
    return give(w, tly_descriptor_gather(&w->rules, descriptor, rows, column));
}

METHOD(descriptor_scatter) {
    TlyTerm descriptor, rows, column, value;
    if (!PARSE("O&O&O&O&", to_descriptor, &descriptor, to_term, &rows, to_term, &column, to_term, &value)) return NULL;
    tly_descriptor_scatter(&w->rules, descriptor, rows, column, value);
    return give_none(w);
}

METHOD(dot) {
    TlyTerm a, b, acc;
    TlyDotOptions options = {.max_imprecise_acc = -1};
    PyObject *limit = NULL, *out_dtype = NULL;
    TlyLangType type;
    if (!PARSE("O&O&O&O&OO", to_term, &a, to_term, &b, to_optional_term, &acc, to_text, &options.precision, &limit,
               &out_dtype))
        return NULL;
    if (unwrap(limit) != Py_None && !to_int(limit, &options.max_imprecise_acc)) return NULL;
    if (unwrap(out_dtype) != Py_None) options.out_dtype = &type;
    if (options.out_dtype && !to_dtype(out_dtype, &type)) return NULL;
    return give(w, tly_dot(&w->rules, a, b, acc, options));
}

static int to_scaled_operand(PyObject *object, void *operand) {
    TlyScaledOperand *out = operand;
    return PyArg_ParseTuple(object, "O&O&O&O&", to_term, &out->data, to_optional_term, &out->scale, to_text,
                            &out->format, to_flag, &out->packs_along_k);
}

METHOD(dot_scaled) {
    TlyScaledOperand a, b;
    TlyTerm acc;
    bool fast_math = false;
    if (!PARSE("O&O&O&O&", to_scaled_operand, &a, to_scaled_operand, &b, to_optional_term, &acc, to_flag, &fast_math))
        return NULL;
    return give(w, tly_dot_scaled(&w->rules, a, b, acc, fast_math));
}

/* A region that calls a jit function. */
typedef struct {
    Walker *walker;
    PyObject *function;
    bool gave_tuple;
} RegionCall;

static TlyTerms emit_region_call(void *context, TlyTerms arguments) {
    RegionCall *call = context;
    Walker *w = call->walker;
    PyObject *function = unwrap(call->function), *kwargs = keep(w, PyDict_New());
    if (!is_a(function, surface.jit_function)) fault("expected a @jit function, but got %R", function);
    PyObject *result = PyErr_Occurred() ? NULL : call_jit(w, function, new_tensors(w, arguments), kwargs);
    TlyTerms results = {0};
    if (result) call->gave_tuple = is_a(result, surface.tuple);
    if (!to_terms(w, result, &results)) tly_refuse(&w->rules, "the pending exception says why");
    return results;
}

METHOD(reduce) {
    RegionCall call = {w};
    PyObject *inputs = NULL, *axis_or_none = NULL;
    TlyTerms terms;
    int64_t axis = 0;
    bool keep_dims = false;
    if (!PARSE("OOOO&", &inputs, &axis_or_none, &call.function, to_flag, &keep_dims) || !to_terms(w, inputs, &terms))
        return NULL;
    bool has_axis = unwrap(axis_or_none) != Py_None;
    if (has_axis && !to_int(axis_or_none, &axis)) return NULL;
    return give_tuple(
        w, tly_reduce(&w->rules, terms, has_axis ? &axis : NULL, keep_dims, (TlyRegionBody){emit_region_call, &call}));
}

METHOD(scan) {
    RegionCall call = {w};
    PyObject *inputs = NULL;
    TlyTerms terms;
    int64_t axis = 0;
    bool reverse = false;
    if (!PARSE("OO&OO&", &inputs, to_int, &axis, &call.function, to_flag, &reverse) || !to_terms(w, inputs, &terms))
        return NULL;
    return give_tuple(w, tly_scan(&w->rules, terms, axis, reverse, (TlyRegionBody){emit_region_call, &call}));
}

METHOD(map_elementwise) {
    RegionCall call = {w};
    PyObject *inputs = NULL;
    TlyTerms terms;
    int64_t pack = 0;
    if (!PARSE("OOO&", &call.function, &inputs, to_int, &pack) || !to_terms(w, inputs, &terms)) return NULL;
    TlyTerms results = tly_map(&w->rules, terms, pack, (TlyRegionBody){emit_region_call, &call});
    return !call.gave_tuple && results.count ? give(w, results.at[0]) : give_tuple(w, results);
}

METHOD(extern) {
    const char *symbol = NULL;
    PyObject *inputs = NULL;
    TlyTerms terms;
    TlyLangType result;
    bool pure = false;
    if (!PARSE("sOO&O&", &symbol, &inputs, to_dtype, &result, to_flag, &pure) || !to_terms(w, inputs, &terms))
        return NULL;
    return give(w, tly_extern(&w->rules, symbol, terms, result, pure));
}

METHOD(inline_asm) {
    const char *text = NULL, *constraints = NULL;
    PyObject *inputs = NULL, *dtypes = NULL;
    TlyTerms terms;
    int64_t pack = 0;
    bool pure = false;
    if (!PARSE("ssOO!O&O&", &text, &constraints, &inputs, &PyTuple_Type, &dtypes, to_flag, &pure, to_int, &pack) ||
        !to_terms(w, inputs, &terms))
        return NULL;
    TlyTerms results = tly_new_terms(&w->rules, (size_t)PyTuple_Size(dtypes));
    for (uint32_t i = 0; i < results.count; i++)
        if (!to_dtype(PyTuple_GetItem(dtypes, i), &results.at[i].type)) return NULL;
    tly_inline_asm(&w->rules, text, constraints, terms, results, pack, pure);
    return give_tuple(w, results);
}

/* Each result is a pair of a dtype and a shape. With `has_body`, the op takes the place of the call just made. */
METHOD(python_op) {
    TlyAttrs attrs = {0};
    PyObject *inputs = NULL, *types = NULL;
    TlyTerms terms;
    bool has_body = false;
    if (!PARSE("szO&OO!O&", &attrs.text, &attrs.constants, to_flag, &attrs.elementwise, &inputs, &PyTuple_Type, &types,
               to_flag, &has_body) ||
        !to_terms(w, inputs, &terms))
        return NULL;
    TlyTerms results = tly_new_terms(&w->rules, (size_t)PyTuple_Size(types));
    for (uint32_t i = 0; i < results.count; i++) {
        TlyLangType type;
        TlyInts extents;
        if (!PyArg_ParseTuple(PyTuple_GetItem(types, i), "O&O&", to_dtype, &type, to_ints, &extents)) return NULL;
        results.at[i].type = tly_lang_shaped(type, tly_make_shape(&w->rules, &extents));
    }
    if (has_body) {
        TlyOp *call = w->rules.builder.block ? w->rules.builder.block->last : NULL;
        if (!call || call->code != TLY_OP_CALL) return fault("the body of %s has not been called", attrs.text);
        attrs.callee = call->attrs.callee;
        tly_op_unlink(call);
    }
    tly_python_op(&w->rules, attrs, terms, results);
    return give_tuple(w, results);
}

METHOD(hint) {
    const char *name = NULL;
    TlyTerm x;
    TlyInts values;
    if (!PARSE("sO&O&", &name, to_term, &x, to_ints, &values)) return NULL;
    tly_hint(&w->rules, name, x, &values);
    return give_none(w);
}

METHOD(assume) {
    TlyTerm x;
    if (!PARSE("O&", to_term, &x)) return NULL;
    tly_emit_effect(&w->rules, TLY_OP_ASSUME, NULL, TLY_OPERANDS(tly_condition(&w->rules, x).value));
    return give_none(w);
}

METHOD(barrier) {
    if (!PARSE("")) return NULL;
    tly_emit_effect(&w->rules, TLY_OP_BARRIER, NULL, NULL, 0);
    return give_none(w);
}

METHOD(device_print) {
    const char *prefix = NULL;
    PyObject *values = NULL;
    TlyTerms terms;
    bool hex = false;
    if (!PARSE("sOO&", &prefix, &values, to_flag, &hex) || !to_terms(w, values, &terms)) return NULL;
    tly_device_print(&w->rules, prefix, terms, hex);
    return give_none(w);
}

METHOD(device_assert) {
    TlyTerm condition, mask;
    const char *message = NULL;
    if (!PARSE("O&O&O&", to_term, &condition, to_text, &message, to_optional_term, &mask)) return NULL;
    tly_device_assert(&w->rules, condition, message ? message : "", mask);
    return give_none(w);
}

METHOD(mark) {
    TlyAttrs attrs = {0};
    PyObject *leaves = NULL;
    if (!PARSE("siO!", &attrs.text, &attrs.start, &PyList_Type, &leaves)) return NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(leaves); i++) {
        PyObject *leaf = PyList_GetItem(leaves, i);
        if (!is_tensor(leaf)) return fault("expected a tensor, but got %R", leaf);
        if (!check_current(leaf)) return NULL;
    }
    tly_emit_many(&w->rules, (TlyOpSpec){TLY_OP_MARK, .attrs = &attrs}, leaf_terms(w, leaves), (TlyTerms){0});
    return give_none(w);
}

/* The function that is being walked, the node that the walk is at, and the variables. */
METHOD(scope) {
    if (!PARSE("")) return NULL;
    const Frame *frame = w->frame;
    return frame ? PyTuple_Pack(3, frame->function, frame->node, frame->locals) : fault("no kernel is being compiled");
}

METHOD(evaluate) {
    PyObject *node = NULL;
    if (!PARSE("O", &node)) return NULL;
    return w->frame ? Py_XNewRef(evaluate(w, node)) : fault("no kernel is being compiled");
}

#define ENTRY(name) \
    { #name, (PyCFunction)(void (*)(void))method_##name, METH_VARARGS }

PyMethodDef builtin_methods[] = {
    {"_compile", walker_compile, METH_VARARGS},
    ENTRY(placeholder),
    ENTRY(call_jit),
    ENTRY(to_tensor),
    ENTRY(cast),
    ENTRY(binary),
    ENTRY(negate),
    ENTRY(invert),
    ENTRY(item),
    ENTRY(transpose),
    ENTRY(where),
    ENTRY(clamp),
    ENTRY(math),
    ENTRY(program_id),
    ENTRY(num_programs),
    ENTRY(arange),
    ENTRY(full),
    ENTRY(broadcast),
    ENTRY(broadcast_to),
    ENTRY(reshape),
    ENTRY(expand_dims),
    ENTRY(squeeze),
    ENTRY(index),
    ENTRY(permute),
    ENTRY(join),
    ENTRY(split),
    ENTRY(cat),
    ENTRY(gather),
    ENTRY(histogram),
    ENTRY(load),
    ENTRY(store),
    ENTRY(atomic),
    ENTRY(atomic_cas),
    ENTRY(make_block_ptr),
    ENTRY(advance),
    ENTRY(block_load),
    ENTRY(block_store),
    ENTRY(make_descriptor),
    ENTRY(descriptor_load),
    ENTRY(descriptor_store),
    ENTRY(descriptor_gather),
    ENTRY(descriptor_scatter),
    ENTRY(dot),
    ENTRY(dot_scaled),
    ENTRY(reduce),
    ENTRY(scan),
    ENTRY(map_elementwise),
    ENTRY(extern),
    ENTRY(inline_asm),
    ENTRY(python_op),
    ENTRY(hint),
    ENTRY(assume),
    ENTRY(barrier),
    ENTRY(device_print),
    ENTRY(device_assert),
    ENTRY(mark),
    ENTRY(scope),
    ENTRY(evaluate),
    {0},
};
