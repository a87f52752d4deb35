/* The abi3 module `_core`; `_core.pyi` documents it. */
#include "task.h"

static PyObject *isas(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    int count = 0;
    while (ert_isa_name(count)) count++;
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(ert_isa_name(i));
        if (!name || PyTuple_SetItem(names, i, name) < 0) Py_CLEAR(names);
    }
    return names;
}

/* Packs into `out` if that is not None; either way, returns the packed size. */
static PyObject *pack_into(const ert_kernel *kernel, const ert_isa *isa, const void *params, const void *const *sources,
                           PyObject *out) {
    size_t size = kernel->pack(isa, params, sources, NULL);
    if (out == Py_None) return PyLong_FromSize_t(size);
    Py_buffer view;
    if (PyObject_GetBuffer(out, &view, PyBUF_WRITABLE) < 0) return NULL;
    bool fits = (size_t)view.len >= size && (uintptr_t)view.buf % ERT_PACK_ALIGNMENT == 0;
    if (fits) kernel->pack(isa, params, sources, view.buf);
    PyBuffer_Release(&view);
    if (!fits) return PyErr_Format(PyExc_ValueError, "packing needs %zu aligned bytes", size);
    return PyLong_FromSize_t(size);
}

static PyObject *pack(PyObject *module, PyObject *args) {
    (void)module;
    const char *kernel_name, *isa_name;
    PyObject *objects, *out, *result = NULL;
    Py_buffer params, views[ERT_MAX_CONSTANTS] = {0};
    const void *sources[ERT_MAX_CONSTANTS] = {0};
    if (!PyArg_ParseTuple(args, "ssy*O!O", &kernel_name, &isa_name, &params, &PyTuple_Type, &objects, &out))
        return NULL;
    const ert_kernel *kernel = ert_require_kernel(kernel_name);
    const ert_isa *isa = kernel ? ert_require_isa(isa_name) : NULL;
    bool ready = isa != NULL;
    if (ready && (!kernel->pack || PyTuple_Size(objects) > ERT_MAX_CONSTANTS)) {
        PyErr_Format(PyExc_ValueError, "%s does not pack these", kernel_name);
        ready = false;
    }
    for (Py_ssize_t i = 0; ready && i < PyTuple_Size(objects); i++) {
        PyObject *object = PyTuple_GetItem(objects, i);
        ready = object == Py_None || PyObject_GetBuffer(object, &views[i], PyBUF_SIMPLE) == 0;
        sources[i] = views[i].buf;
    }
    if (ready) result = pack_into(kernel, isa, params.buf, sources, out);
    for (int i = 0; i < ERT_MAX_CONSTANTS; i++)
        if (views[i].obj) PyBuffer_Release(&views[i]);
    PyBuffer_Release(&params);
    return result;
}

#define FAST(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

static PyMethodDef task_methods[] = {
    {"run", FAST(ert_task_run), NULL},
    {"expect", ert_task_expect, METH_VARARGS, NULL},
    {"direct", FAST(ert_task_direct), NULL},
    {0},
};

static PyType_Slot task_slots[] = {
    {Py_tp_new, (void *)ert_task_new},
    {Py_tp_dealloc, (void *)ert_task_dealloc},
    {Py_tp_methods, task_methods},
    {0},
};

static PyType_Spec task_spec = {
    .name = "edgert.backends.native._core.Task",
    .basicsize = sizeof(ert_task),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = task_slots,
};

static PyMethodDef functions[] = {
    {"isas", isas, METH_NOARGS, NULL},
    {"pack", pack, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "edgert.backends.native._core",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__core(void) {
    ert_init_isas();
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    PyObject *type = PyType_FromSpec(&task_spec);
    if (!type || PyModule_AddObjectRef(module, "Task", type) < 0) Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
