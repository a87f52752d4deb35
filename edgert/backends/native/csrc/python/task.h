/* The Python type that holds a bound program. Only this folder includes Python's header. */
#ifndef ERT_TASK_H
#define ERT_TASK_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../program.h"

/* What the program needs of one base. */
typedef struct {
    size_t bytes, alignment;
    bool used, written;
} ert_base_needs;

/* The array that a direct call takes for one of the graph's inputs or outputs. */
typedef struct {
    int kind; /* numpy's letter */
    Py_ssize_t item_bytes, rank, shape[8];
} ert_array_spec;

typedef struct {
    PyObject_HEAD
    ert_program program;
    ert_operator *operators;
    ert_step *steps;
    Py_ssize_t step_count;
    Py_buffer *held; /* parameters and constants */
    Py_ssize_t held_count;
    PyObject *bases; /* the frame's list */
    /* One of each for every base. The last two hold something only during a run. */
    Py_ssize_t base_count;
    ert_base_needs *needs;
    ert_array_spec *specs;
    Py_buffer *views;
    uint8_t **addresses;
    Py_ssize_t input_count; /* negative until `expect` has filled `specs` */
    bool running;
} ert_task;

PyObject *ert_task_new(PyTypeObject *type, PyObject *args, PyObject *keywords);
void ert_task_dealloc(PyObject *self);

PyObject *ert_task_run(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *ert_task_expect(PyObject *self, PyObject *args);
PyObject *ert_task_direct(PyObject *self, PyObject *const *args, Py_ssize_t count);

/* These set ValueError where they return NULL. */
const ert_isa *ert_require_isa(const char *name);
const ert_kernel *ert_require_kernel(const char *name);

#endif
