/* Puts marks into IR: sites, where there is no source to compile again, and marks that keep variables readable. */
#include "python/ext/debugger/parts.h"

#include "compiler/frontend/rules/rules.h"
#include "compiler/passes/passes.h"
#include "interp/observer.h"

static bool insert_mark(TlyBuilder *builder, TlyOp *before, int32_t site, TlyValue *const *values, uint32_t count) {
    builder->block = before->parent;
    builder->before = before;
    TlyAttrs attrs = {.text = "", .start = site};
    return tly_build_op(builder, (TlyOpSpec){TLY_OP_MARK, values, count, .attrs = &attrs});
}

static unsigned call_depth(const TlyLoc *loc) {
    unsigned depth = 0;
    for (; loc; loc = loc->caller) depth++;
    return depth;
}

typedef struct OpenSite {
    const TlyOp *site;
    struct OpenSite *caller;
} OpenSite;

/* A site's values are read when its statement faults or stops in a call, so they must outlive the statement. */
static void hold_in_block(TlyBuilder *builder, TlyBlock *block) {
    OpenSite *open = NULL;
    for (TlyOp *op = block->first; op && !builder->error->kind; op = op->next) {
        for (uint32_t i = 0; i < op->region_count; i++) hold_in_block(builder, op->regions[i]);
        if (!is_site(op) && op != block->last) continue;
        for (; open && (op == block->last || call_depth(open->site->loc) >= call_depth(op->loc)); open = open->caller) {
            builder->loc = open->site->loc;
            insert_mark(builder, op, 0, open->site->operands, open->site->operand_count);
        }
        OpenSite *next = TLY_NEW(&builder->module->arena, OpenSite, 1);
        if (!next) {
            tly_fail_memory(builder->error);
            return;
        }
        *next = (OpenSite){op, open};
        open = next;
    }
}

PyObject *hold_marked_values(PyObject *Py_UNUSED(extension), PyObject *owner) {
    TlyError error = {0};
    TlyBuilder builder = {.module = tly_py_module_get(owner), .error = &error};
    if (!builder.module) return NULL;
    for (builder.func = builder.module->funcs; builder.func; builder.func = builder.func->next)
        hold_in_block(&builder, builder.func->body);
    return error.kind ? tly_py_raise(&error) : Py_NewRef(Py_None);
}

/* The frontend names it after the call: "breakpoint()", "set_trace()". */
static bool is_breakpoint(const TlyOp *op) { return op->code == TLY_OP_MARK && strstr(op->attrs.text, "()"); }

PyObject *has_breakpoint(PyObject *Py_UNUSED(extension), PyObject *owner) {
    const TlyModule *module = tly_py_module_get(owner);
    if (!module) return NULL;
    for (const TlyFunc *func = module->funcs; func; func = func->next)
        for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
            if (is_breakpoint(op)) Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

typedef struct {
    TlyBuilder builder;
    PyObject *add_site;
} Marker;

/* The latest bind of each variable of each call. */
typedef struct {
    const TlyOp **binds;
    size_t count;
} Scope;

static const TlyLoc *call_of(const TlyOp *op) { return op->loc ? op->loc->caller : NULL; }

/* A copy with room for the binds of a block. The caller frees it. */
static Scope open_scope(Scope outer, const TlyBlock *block) {
    size_t room = outer.count + 1;
    for (const TlyOp *op = block->first; op; op = op->next) room += op->code == TLY_OP_BIND;
    Scope scope = {(const TlyOp **)PyMem_Calloc(room, sizeof(TlyOp *)), outer.count};
    for (size_t i = 0; scope.binds && i < outer.count; i++) scope.binds[i] = outer.binds[i];
    return scope;
}

static void record_bind(Scope *scope, const TlyOp *bind) {
    size_t at = 0;
    while (at < scope->count && (strcmp(scope->binds[at]->attrs.text, bind->attrs.text) != 0 ||
                                 !tly_same_call(call_of(scope->binds[at]), call_of(bind))))
        at++;
    scope->binds[at] = bind;
    scope->count += at == scope->count;
}

/* (name, (element, pointers), extents). A descriptor is shown as its base. */
static PyObject *describe_variable(const TlyOp *bind) {
    TlyType type = bind->operands[0]->type;
    if (type.is_descriptor) type = tly_pointer_to(tly_scalar(type.elem));
    TlyLangType named = {type, bind->attrs.unsigned_operands || type.elem == TLY_I1 ||
                                   (type.elem == TLY_PTR && type.pointee == TLY_I1)};
    PyObject *extents = PyTuple_New(type.rank);
    for (unsigned axis = 0; extents && axis < type.rank; axis++) {
        PyObject *extent = PyLong_FromUnsignedLong(tly_extent(type, axis));
        if (!extent || PyTuple_SetItem(extents, axis, extent) < 0) Py_CLEAR(extents);
    }
    return Py_BuildValue("N(si)N", tly_py_text(bind->attrs.text), tly_lang_name(named), type.pointer_depth, extents);
}

static bool insert_site(Marker *marker, TlyOp *before, const char *kind, const TlyLoc *loc, Scope scope) {
    TlyValue **values = (TlyValue **)PyMem_Calloc(scope.count + 1, sizeof(TlyValue *));
    PyObject *variables = values ? PyList_New(0) : PyErr_NoMemory();
    uint32_t count = 0;
    for (size_t i = 0; values && variables && i < scope.count; i++) {
        if (!tly_same_call(call_of(scope.binds[i]), loc->caller)) continue;
        PyObject *variable = describe_variable(scope.binds[i]);
        if (!variable || PyList_Append(variables, variable) < 0) Py_CLEAR(variables);
        Py_XDECREF(variable);
        values[count++] = scope.binds[i]->operands[0];
    }
    PyObject *number = variables ? PyObject_CallFunction(marker->add_site, "sNNIN", kind, tly_py_text(loc->file),
                                                         tly_py_text(loc->function), loc->line, variables)
                                 : NULL;
    long site = number ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    marker->builder.loc = loc;
    bool inserted = site == 0 || (site > 0 && insert_mark(&marker->builder, before, (int32_t)site, values, count));
    PyMem_Free((void *)values);
    return inserted;
}

/* A site for each call in the chain that has moved to another line, outermost first. */
static bool mark_moves(Marker *marker, TlyOp *op, const TlyLoc *loc, const TlyLoc *last, Scope scope) {
    if (!loc) return true;
    const TlyLoc *before = last;
    while (before && !tly_same_call(before->caller, loc->caller)) before = before->caller;
    return mark_moves(marker, op, loc->caller, last, scope) &&
           ((before && before->line == loc->line) || insert_site(marker, op, "LINE", loc, scope));
}

static bool mark_block(Marker *marker, TlyBlock *block, const TlyLoc *last, Scope outer) {
    Scope scope = open_scope(outer, block);
    if (!scope.binds) return PyErr_NoMemory();
    bool marked = true;
    for (TlyOp *op = block->first; marked && op; op = op->next) {
        if (op->code == TLY_OP_BIND && !tly_marks_hint(op)) record_bind(&scope, op);
        if (op->code == TLY_OP_MARK) op->attrs.start = 0;
        bool loops_back = op == block->last && block->parent && block->parent->code == TLY_OP_FOR;
        if (op->loc && op->code != TLY_OP_BIND && (op != block->last || loops_back)) {
            marked = mark_moves(marker, op, op->loc, last, scope);
            last = op->loc;
        }
        if (marked && op->loc && is_breakpoint(op)) marked = insert_site(marker, op, "BREAK", op->loc, scope);
        for (uint32_t i = 0; marked && i < op->region_count; i++)
            marked = mark_block(marker, op->regions[i], last, scope);
    }
    while (last && last->caller) last = last->caller;
    if (marked && last && !block->parent) marked = insert_site(marker, block->last, "RETURN", last, scope);
    PyMem_Free((void *)scope.binds);
    return marked;
}

PyObject *mark_lines(PyObject *Py_UNUSED(extension), PyObject *args) {
    PyObject *owner, *add_site;
    if (!PyArg_ParseTuple(args, "OO", &owner, &add_site) || !tly_py_module_get(owner)) return NULL;
    TlyError error = {0};
    TlyModule *copy = tly_module_clone(tly_py_module_get(owner), &error);
    if (copy && tly_inline(copy, &error)) {
        Marker marker = {{copy, copy->funcs, .error = &error}, add_site};
        if (mark_block(&marker, copy->funcs->body, NULL, (Scope){0})) return tly_py_module_new(copy);
    }
    if (!PyErr_Occurred()) tly_py_raise(&error);
    if (copy) tly_module_destroy(copy);
    return NULL;
}
