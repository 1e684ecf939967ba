/* _core.Plugin: the GPU compiler and the simulator. */
#include "python/ext/gpu.h"

#include "platform/platform.h"

typedef struct {
    PyObject ob_base;
    TlyPlugin plugin;
} PluginObject;

static PyObject *plugin_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *path;
    if (!PyArg_ParseTuple(args, "O&", PyUnicode_FSConverter, &path)) return NULL;
    PluginObject *self = (PluginObject *)PyType_GenericAlloc(type, 0);
    TlyError error = {0};
    if (self && !tly_plugin_open(PyBytes_AsString(path), &self->plugin, &error)) {
        Py_CLEAR(self);
        PyErr_Format(PyExc_OSError, "%s", error.message);
    }
    Py_DECREF(path);
    return (PyObject *)self;
}

/* The options borrow from `tuple`, and keep their list of libraries in `arena`. */
static bool read_options(PyObject *tuple, TlyArena *arena, TlyGpuOptions *options) {
    PyObject *paths;
    int fuse_floats, flush_in_library, line_info, tensor_maps;
    if (!PyArg_ParseTuple(tuple, "sIIIIIIIIppppO!", &options->target, &options->num_warps, &options->num_stages,
                          &options->num_ctas, &options->max_registers, &options->ptx_version, &options->shared_limit,
                          &options->waves_per_unit, &options->matrix_rows, &fuse_floats, &flush_in_library, &line_info,
                          &tensor_maps, &PyTuple_Type, &paths))
        return false;
    options->fuse_floats = fuse_floats;
    options->flush_in_library = flush_in_library;
    options->line_info = line_info;
    options->tensor_maps = tensor_maps;
    const char **libraries = TLY_NEW(arena, const char *, (size_t)PyTuple_Size(paths) + 1);
    if (!libraries) {
        PyErr_NoMemory();
        return false;
    }
    for (Py_ssize_t i = 0; i < PyTuple_Size(paths); i++)
        if (!(libraries[i] = PyBytes_AsString(PyTuple_GetItem(paths, i)))) return false;
    options->libraries = libraries;
    return true;
}

static PyObject *stage_of(const TlyGpuProgram *program, unsigned stage) {
    const char *made = program->stages[stage];
    return made && stage == TLY_STAGE_OBJECT ? PyBytes_FromStringAndSize(made, (Py_ssize_t)program->object_bytes)
                                             : tly_py_text(made);
}

static PyObject *describe(const TlyGpuProgram *program, unsigned stage) {
    return Py_BuildValue("(NIIIIIy#)N", tly_py_text(program->name ? program->name : ""), program->threads,
                         program->cluster, program->registers, program->shared_bytes, program->scratch_bytes,
                         program->params ? (const char *)program->params : "",
                         (Py_ssize_t)(program->params ? program->param_count * sizeof(TlyGpuParam) : 0),
                         stage_of(program, stage));
}

static PyObject *plugin_compile(PyObject *self, PyObject *args) {
    PyObject *owner, *tuple;
    const char *name;
    unsigned stage;
    if (!PyArg_ParseTuple(args, "OsO!I", &owner, &name, &PyTuple_Type, &tuple, &stage)) return NULL;
    if (stage >= TLY_STAGE_COUNT) return PyErr_Format(PyExc_ValueError, "there is no stage %u", stage);
    const TlyModule *module = tly_py_module_get(owner);
    TlyGpuProgram program = {0};
    TlyGpuOptions options = {.stages = 1U << stage};
    TlyArena arena = {0};
    PyObject *result = NULL;
    if (module && read_options(tuple, &arena, &options)) {
        TlyFunc renamed = *module->funcs;
        renamed.name = name;
        TlyError error = {0};
        PyThreadState *thread = PyEval_SaveThread();
        FloatMode mode = tly_enter_float_mode(); /* constants are folded */
        bool compiled =
            tly_verify(module, &error) &&
            ((PluginObject *)self)->plugin.gpu_compile(&(TlyModule){.funcs = &renamed}, &options, &program, &error);
        tly_leave_float_mode(mode);
        PyEval_RestoreThread(thread);
        bool too_large = program.shared_bytes > options.shared_limit;
        result = compiled || too_large ? describe(&program, stage) : tly_py_raise(&error);
    }
    tly_arena_free(&program.arena);
    tly_arena_free(&arena);
    return result;
}

static PyObject *plugin_assemble(PyObject *self, PyObject *args) {
    const char *llir;
    PyObject *tuple, *result = NULL;
    int as_object;
    if (!PyArg_ParseTuple(args, "sO!p", &llir, &PyTuple_Type, &tuple, &as_object)) return NULL;
    unsigned stage = as_object ? TLY_STAGE_OBJECT : TLY_STAGE_ASSEMBLY;
    TlyGpuProgram program = {0};
    TlyGpuOptions options = {.stages = 1U << stage};
    TlyArena arena = {0};
    if (read_options(tuple, &arena, &options)) {
        TlyError error = {0};
        PyThreadState *thread = PyEval_SaveThread();
        bool assembled = ((PluginObject *)self)->plugin.gpu_assemble(llir, &options, &program, &error);
        PyEval_RestoreThread(thread);
        result = assembled ? stage_of(&program, stage) : tly_py_raise(&error);
    }
    tly_arena_free(&program.arena);
    tly_arena_free(&arena);
    return result;
}

static bool keep_recipes(TlyPyKernel *kernel, const TlyGpuProgram *program) {
    size_t count = 0;
    for (uint32_t i = 0; i < program->param_count; i++) count += program->params[i].kind == TLY_PARAM_TENSOR_MAP;
    if (count && !(kernel->recipes = PyMem_Calloc(count, sizeof *kernel->recipes))) {
        PyErr_NoMemory();
        return false;
    }
    for (uint32_t i = 0; i < program->param_count; i++)
        if (program->params[i].kind == TLY_PARAM_TENSOR_MAP)
            kernel->recipes[kernel->recipe_count++] = program->params[i].map;
    return true;
}

bool tly_py_read_program(PyObject *description, TlyPyKernel *kernel, TlyGpuProgram *program) {
    const TlyFunc *func = kernel->func;
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(description, "sIIIIIz#", &program->name, &program->threads, &program->cluster,
                          &program->registers, &program->shared_bytes, &program->scratch_bytes, &bytes, &size))
        return false;
    program->param_count = bytes ? (uint32_t)((size_t)size / sizeof(TlyGpuParam)) : func->body->arg_count;
    if (!(program->params = TLY_NEW(&program->arena, TlyGpuParam, program->param_count))) {
        PyErr_NoMemory();
        return false;
    }
    for (uint32_t i = 0; i < program->param_count; i++) {
        TlyGpuParam *param = &program->params[i];
        if (bytes)
            memcpy(param, bytes + i * sizeof *param, sizeof *param);
        else
            *param = (TlyGpuParam){TLY_PARAM_ARGUMENT, i, tly_elem_size(func->body->args[i]->type.elem)};
        if (tly_gpu_param_fits(param, func->body->arg_count)) continue;
        PyErr_Format(PyExc_ValueError, "the code of %s was compiled for other parameters", func->name);
        return false;
    }
    return keep_recipes(kernel, program);
}

static PyObject *plugin_simulate(PyObject *self, PyObject *args) {
    PyObject *signature, *description;
    const char *llir, *target;
    if (!PyArg_ParseTuple(args, "O!O!ss", &PyTuple_Type, &signature, &PyTuple_Type, &description, &llir, &target))
        return NULL;
    TlyPyKernel *kernel = tly_py_kernel_new(signature);
    TlyGpuProgram program = {.stages[TLY_STAGE_LLIR] = llir};
    if (kernel && tly_py_read_program(description, kernel, &program)) {
        TlyError error = {0};
        PyThreadState *thread = PyEval_SaveThread();
        kernel->kernel = tly_simulated_create(&((PluginObject *)self)->plugin, &program, target, kernel->func, &error);
        PyEval_RestoreThread(thread);
        if (!kernel->kernel) tly_py_raise(&error);
    }
    tly_arena_free(&program.arena);
    if (kernel && !kernel->kernel) Py_CLEAR(kernel);
    return (PyObject *)kernel;
}

static PyMethodDef plugin_methods[] = {
    {"compile", plugin_compile, METH_VARARGS,
     "compile(module, name, options, stage): a description of the program, and the text of that stage. There may be "
     "no text if it needs too much shared memory."},
    {"assemble", plugin_assemble, METH_VARARGS, "assemble(llir, options, as_object): the assembly, or the object."},
    {"simulate", plugin_simulate, METH_VARARGS, "simulate(signature, description, llir, target): a Kernel."},
    {NULL},
};

static PyType_Slot plugin_slots[] = {
    {Py_tp_new, plugin_new},
    {Py_tp_methods, plugin_methods},
    {Py_tp_doc, "Plugin(path)"},
    {0, NULL},
};

static PyType_Spec plugin_spec = {
    .name = "tilery._core.Plugin",
    .basicsize = sizeof(PluginObject),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = plugin_slots,
};

int tly_py_plugin_init(PyObject *extension) { return tly_py_add_type(extension, &plugin_spec) ? 0 : -1; }
