/* The walker evaluates a kernel's Python syntax tree. Compile-time values are ordinary Python objects;
 * a run-time value is a Tensor, and operations on it go to the typing rules, which emit IR.
 *
 * Every object that a compilation makes goes into one pool, so the functions here take and give borrowed
 * references. NULL or false means that a Python exception is set. */
#pragma once

#include "python/ext/ext.h"

#include "compiler/frontend/rules/rules.h"

#pragma GCC visibility push(hidden)

enum {
    MAX_DEPTH = 1500,    /* of the walker's own recursion: syntax, calls and tuples together */
    MAX_STEPS = 1 << 22, /* syntax nodes and tuple elements visited in one compilation */
    MAX_CALL_DEPTH = 64,
    MAX_UNROLLED = 1 << 16, /* iterations of static_ranges, multiplied where they nest */
    MAX_SPECIALIZATIONS = 1 << 13,
    MAX_EXPONENT = 1 << 16, /* of `**` and `<<` on constant integers, and of `*` on a string or list */
};

/* clang-format off */
/* The ast classes that the walker knows. */
#define NODE_KINDS(X) \
    X(Constant) X(Name) X(Attribute) X(Subscript) X(Slice) X(Tuple) X(List) X(ListComp) X(Starred) X(BinOp) \
    X(UnaryOp) X(BoolOp) X(Compare) X(IfExp) X(NamedExpr) X(Call) X(JoinedStr) X(FormattedValue) X(Expr) X(Pass) \
    X(Assign) X(AugAssign) X(AnnAssign) X(Assert) X(With) X(If) X(For) X(While) X(Return) X(Import) \
    X(ImportFrom) X(Add) X(Sub) X(Mult) \
    X(Div) X(FloorDiv) X(Mod) X(Pow) X(LShift) X(RShift) X(BitAnd) X(BitOr) X(BitXor) X(Eq) X(NotEq) X(Lt) X(LtE) \
    X(Gt) X(GtE) X(Is) X(IsNot) X(And) X(Or) X(Not) X(Invert) X(UAdd) X(USub)

/* The attributes that it reads, of nodes and of the language's classes. */
#define FIELDS(X) \
    X(annotation) X(arg) X(args) X(attr) X(body) X(col_offset) X(comparators) X(context_expr) X(conversion) X(elt) \
    X(elts) X(format_spec) X(func) X(generators) X(id) X(ifs) X(items) X(iter) X(keywords) X(left) X(lineno) \
    X(lower) X(msg) X(op) X(operand) X(ops) X(optional_vars) X(orelse) X(right) X(slice) X(step) X(target) \
    X(targets) X(test) X(upper) X(value) X(values) X(start) X(end) X(condition) X(disable_licm) X(_hints) X(_spec) \
    X(_parts) X(_with_parts) X(_layout) X(_must_use_result)
/* clang-format on */

#define NODE_ENUM(name) NODE_##name,
#define FIELD_ENUM(name) FIELD_##name,
typedef enum { NODE_KINDS(NODE_ENUM) NODE_UNKNOWN } NodeKind;
typedef enum { FIELDS(FIELD_ENUM) FIELD_COUNT } Field;

/* What the walker needs from Python, looked up once. */
typedef struct {
    PyObject *node_kinds; /* ast class -> NodeKind */
    PyObject *fields[FIELD_COUNT];
    PyObject *tensor, *constexpr_, *tuple, *composite, *aggregate, *range, *static_range, *condition, *static_assert_;
    PyObject *print, *jit_function, *fault, *unsupported;
} Surface;

extern Surface surface;

typedef struct EarlyExit EarlyExit;

/* One jit function, while its body is being walked. */
typedef struct Frame {
    struct Frame *caller;
    PyObject *function;
    TlyLoc origin; /* of the source's first character */
    bool is_library;
    unsigned call_depth, loop_depth;
    PyObject *locals;
    PyObject *lost;         /* name -> why it is no longer bound */
    PyObject *node;         /* being evaluated */
    PyObject *failed_node;  /* the innermost one that raised */
    PyObject *unused;       /* the expression whose value the current statement drops */
    PyObject *first_result; /* of any return so far: the others must have its type */
    bool has_returned;      /* on the path being walked, */
    PyObject *result;       /* and with this */
    EarlyExit *exits;       /* open in the current region, latest first */
} Frame;

typedef struct {
    PyObject_HEAD TlyRules rules;
    TlyError error;
    PyObject *pool;            /* NULL outside a compilation */
    PyObject *specializations; /* (function, argument layout) -> what a call needs, or None while it is walked */
    Frame *frame;
    unsigned depth, nesting;
    size_t steps;
    size_t unrolled;  /* how many times the code being walked is repeated */
    bool marks_lines; /* this is a debugger's copy of the kernel */
} Walker;

typedef struct {
    PyObject_HEAD TlyTerm term;
    Walker *owner;
    TlyFunc *func;
    PyObject *constant; /* the number that a jit function returned as this value, or NULL */
} Tensor;

/* walker.c */

/* Takes over a new reference, which may be NULL. */
PyObject *keep(Walker *w, PyObject *object);
PyObject *get_field(Walker *w, PyObject *object, Field field);
#define FIELD(w, object, name) get_field(w, object, FIELD_##name)

/* A field that holds a list, as a tuple, which no callback can change under us. */
PyObject *get_list(Walker *w, PyObject *object, Field field);
#define LIST(w, object, name) get_list(w, object, FIELD_##name)

/* Calls one of the Python subclass's methods. */
#define HOOK(w, name, ...) keep(w, PyObject_CallMethod((PyObject *)(w), name, __VA_ARGS__))

NodeKind node_kind(PyObject *node);

/* Brackets each level of recursion, which it counts against the limits. */
bool descend(Walker *w);
static inline void ascend(Walker *w) { w->depth--; }

/* Runs a node's handler with the builder's location set to the node. */
PyObject *visit(Walker *w, PyObject *node, PyObject *(*handler)(Walker *, PyObject *));

/* Raises the rules' failure if there is one, and reports their warning. */
bool settle(Walker *w);

/* These raise an error in the user's program. The format is PyErr_Format's. */
PyObject *fault(const char *format, ...);
PyObject *unsupported(const char *format, ...);
PyObject *refuse_node(PyObject *node);

/* values.c */

extern PyType_Spec tensor_spec;

static inline bool is_a(PyObject *object, PyObject *type) { return PyObject_TypeCheck(object, (PyTypeObject *)type); }
static inline bool is_tensor(PyObject *object) { return is_a(object, surface.tensor); }
static inline TlyTerm term_of(PyObject *tensor) { return ((Tensor *)tensor)->term; }

/* Settles first. A literal is materialized. */
PyObject *new_tensor(Walker *w, TlyTerm term);
PyObject *new_tensors(Walker *w, TlyTerms terms);
PyObject *with_constant(PyObject *tensor, PyObject *constant);

/* A tl.tuple of the items of a Python sequence. */
PyObject *new_tuple(Walker *w, PyObject *items);

/* A constexpr's value, or else the object itself. */
PyObject *unwrap(PyObject *object);

/* Anything that is not yet a value of the language, as a constexpr. */
PyObject *wrap(Walker *w, PyObject *object);

/* What a value is known to be while compiling, or NULL, with no exception, for a run-time value. */
PyObject *known_constant(PyObject *object);

/* The value with its numbers made into run-time scalars, as assigning and returning do. */
PyObject *make_runtime(Walker *w, PyObject *value, bool remembers_constants);

/* A value's run-time leaves are the tensors in it, in order. */
PyObject *leaves_of(Walker *w, PyObject *value);
PyObject *with_leaves(Walker *w, PyObject *value, PyObject *leaf_iterator);

/* A hashable object that is equal for values of one structure, with equal constants and leaf types. */
PyObject *layout_of(Walker *w, PyObject *value, bool with_known_constants);

/* 1, 0, or -1 with an exception. */
int same_layout(Walker *w, PyObject *a, PyObject *b);

/* A value's type, for messages. */
PyObject *describe(Walker *w, PyObject *value);

/* convert.c: converters for PyArg_ParseTuple's "O&". Each looks through a constexpr. */

int to_term(PyObject *object, void *term);
int to_optional_term(PyObject *object, void *term);
int to_descriptor(PyObject *object, void *term);
int to_dtype(PyObject *object, void *type);
int to_int(PyObject *object, void *integer);
int to_ints(PyObject *object, void *ints);
int to_flag(PyObject *object, void *flag);
int to_text(PyObject *object, void *text); /* None gives NULL */
bool check_current(PyObject *tensor);
bool to_terms(Walker *w, PyObject *sequence, TlyTerms *terms);

/* The terms of a list of leaves. */
TlyTerms leaf_terms(Walker *w, PyObject *leaves);

/* expressions.c */

PyObject *evaluate(Walker *w, PyObject *node);
PyObject *evaluate_field(Walker *w, PyObject *node, Field field);
#define EVALUATE(w, node, name) evaluate_field(w, node, FIELD_##name)

/* A Python list of the nodes' values, with starred ones spread out. */
PyObject *evaluate_all(Walker *w, PyObject *nodes);
PyObject *apply_operator(Walker *w, PyObject *op, PyObject *left, PyObject *right);
PyObject *index_tensor(Walker *w, PyObject *tensor, PyObject *index);

/* statements.c */

bool run_statements(Walker *w, PyObject *statements);

/* For a debugger: control is about to reach a statement's line, or to return `result` (if not NULL) from there. */
bool mark_line(Walker *w, PyObject *statement, PyObject *result);
bool bind_name(Walker *w, PyObject *name, PyObject *value);
bool assign(Walker *w, PyObject *target, PyObject *value);

/* branches.c */

/* Moves the builder into a new block, one level deeper. The caller restores both. */
TlyBlock *open_block(Walker *w);

/* A copy that later changes to the variables, or to their aggregates, do not reach. */
PyObject *copy_scope(Walker *w, PyObject *locals);
bool mark_lost(Walker *w, PyObject *name, const char *reason);
PyObject *run_if(Walker *w, PyObject *node);
PyObject *run_return(Walker *w, PyObject *node);
PyObject *evaluate_if(Walker *w, PyObject *node);
bool run_unreachable(Walker *w, PyObject *statements);

/* Runs a function's statements, and gives its result: None if it has none. */
PyObject *run_body(Walker *w, PyObject *statements);

/* loops.c */

PyObject *run_for(Walker *w, PyObject *node);
PyObject *run_while(Walker *w, PyObject *node);
PyObject *evaluate_comprehension(Walker *w, PyObject *node);

/* functions.c */

PyObject *evaluate_call(Walker *w, PyObject *node);
PyObject *call_jit(Walker *w, PyObject *function, PyObject *args, PyObject *kwargs);

/* `arguments` is a dict from the parameters' names to values whose leaves need only have types. */
bool define_kernel(Walker *w, PyObject *function, PyObject *arguments);

/* builtins.c: the methods through which tilery.language reaches the rules */

extern PyMethodDef builtin_methods[];
PyObject *walker_compile(PyObject *self, PyObject *args);

#pragma GCC visibility pop
