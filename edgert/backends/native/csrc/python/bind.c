/* Makes a task from the tuples that `_core.pyi` describes, and frees it. */
#include "task.h"

enum { HELD_PER_OPERATOR = 1 + ERT_MAX_OPERANDS + ERT_MAX_CONSTANTS, BLOCK_ALIGNMENT = 16 };

static bool fail(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return false;
}

const ert_isa *ert_require_isa(const char *name) {
    const ert_isa *isa = ert_find_isa(name);
    if (!isa) PyErr_Format(PyExc_ValueError, "this CPU does not run %s", name);
    return isa;
}

const ert_kernel *ert_require_kernel(const char *name) {
    const ert_kernel *kernel = ert_find_kernel(name);
    if (!kernel) PyErr_Format(PyExc_ValueError, "the compiled module has no kernel named %s; build it again", name);
    return kernel;
}

/* The object's bytes, which stay valid for the task's life. */
static const Py_buffer *hold(ert_task *task, PyObject *object) {
    Py_buffer *view = &task->held[task->held_count];
    if (PyObject_GetBuffer(object, view, PyBUF_SIMPLE) < 0) return NULL;
    task->held_count++;
    return view;
}

/* Notes that `count` pieces of `bytes` are used from `offset` on. */
static bool claim(ert_task *task, int base, Py_ssize_t offset, Py_ssize_t count, Py_ssize_t bytes,
                  Py_ssize_t alignment, bool written) {
    Py_ssize_t end;
    if (base < 0 || base >= task->base_count || offset < 0 || count < 0 || bytes < 0 || alignment < 1)
        return fail("a place is out of range");
    if (__builtin_mul_overflow(count, bytes, &end) || __builtin_add_overflow(end, offset, &end))
        return fail("a place is too large");
    if (end == offset) return true;
    if (offset % alignment) return fail("a place is misaligned");
    ert_base_needs *needs = &task->needs[base];
    if ((size_t)end > needs->bytes) needs->bytes = (size_t)end;
    if ((size_t)alignment > needs->alignment) needs->alignment = (size_t)alignment;
    needs->used = true;
    needs->written |= written;
    return true;
}

static bool read_operand(ert_task *task, PyObject *item, ert_operand *operand) {
    PyObject *where;
    Py_ssize_t offset, row_bytes, alignment;
    int ring, written;
    if (!PyArg_ParseTuple(item, "Oninnp", &where, &offset, &ring, &row_bytes, &alignment, &written)) return false;
    if (ring < 1 || row_bytes < 0) return fail("an operand has no rows");
    *operand = (ert_operand){-1, (size_t)offset, {NULL, (size_t)row_bytes, ring}};
    if (PyLong_Check(where)) {
        operand->base = (int32_t)PyLong_AsLong(where);
        return claim(task, operand->base, offset, ring, row_bytes, alignment, written);
    }
    const Py_buffer *view = hold(task, where);
    if (!view) return false;
    operand->rows.data = view->buf;
    return (!written && view->len / ring >= row_bytes) || fail("a constant operand is too short");
}

static bool read_operator(ert_task *task, PyObject *item, ert_operator *op) {
    const char *name;
    PyObject *params, *operands, *constants;
    Py_ssize_t scratch_offset, scratch_bytes, carry_offset, carry_bytes;
    long long row_work;
    int rows;
    if (!PyArg_ParseTuple(item, "sOO!O!iL(nn)(nn)", &name, &params, &PyTuple_Type, &operands, &PyTuple_Type, &constants,
                          &rows, &row_work, &scratch_offset, &scratch_bytes, &carry_offset, &carry_bytes))
        return false;
    if (PyTuple_Size(operands) > ERT_MAX_OPERANDS || PyTuple_Size(constants) > ERT_MAX_CONSTANTS)
        return fail("a kernel is given too many operands or constants");
    const Py_buffer *view = hold(task, params);
    if (!view || !(op->kernel = ert_require_kernel(name))) return false;
    op->params = view->buf;
    op->rows = rows;
    op->row_work = row_work;
    op->scratch_offset = scratch_bytes ? (size_t)scratch_offset : 0;
    op->scratch_bytes = (size_t)scratch_bytes;
    op->carry_offset = carry_bytes ? (size_t)carry_offset : 0;
    op->operand_count = (int32_t)PyTuple_Size(operands);
    for (int32_t i = 0; i < op->operand_count; i++)
        if (!read_operand(task, PyTuple_GetItem(operands, i), &op->operands[i])) return false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(constants); i++) {
        PyObject *constant = PyTuple_GetItem(constants, i);
        if (constant == Py_None) continue;
        if (!(view = hold(task, constant))) return false;
        op->constants[i] = view->buf;
    }
    if (task->program.threads > 1 && scratch_bytes % BLOCK_ALIGNMENT) return fail("a thread's scratch is misaligned");
    return claim(task, 0, scratch_offset, task->program.threads, scratch_bytes, BLOCK_ALIGNMENT, true) &&
           claim(task, 0, carry_offset, 1, carry_bytes, BLOCK_ALIGNMENT, true);
}

static bool check_steps(const ert_task *task, Py_ssize_t operator_count) {
    for (Py_ssize_t i = 0; i < task->step_count; i++) {
        const ert_step *step = &task->steps[i];
        if (step->first < 0 || step->count < 0 || step->count > operator_count - step->first)
            return fail("a step names no operator");
        for (int32_t k = 0; k < step->count; k++)
            if (step->start < 0 || step->start >= step->stop || step->stop > task->operators[step->first + k].rows)
                return fail("a step lies outside its operator's rows");
    }
    return true;
}

/* Never of no elements, so that NULL always means failure. */
static void *zeroed(Py_ssize_t count, size_t size) { return PyMem_Calloc((size_t)count + 1, size); }

static bool fill(ert_task *task, PyObject *operators, const Py_buffer *steps) {
    Py_ssize_t count = PyTuple_Size(operators);
    task->step_count = steps->len / (Py_ssize_t)sizeof(ert_step);
    task->base_count = PyList_Size(task->bases);
    task->program.operators = task->operators = zeroed(count, sizeof(ert_operator));
    task->program.steps = task->steps = zeroed(task->step_count, sizeof(ert_step));
    task->held = zeroed(count * HELD_PER_OPERATOR, sizeof(Py_buffer));
    task->needs = zeroed(task->base_count, sizeof(ert_base_needs));
    task->specs = zeroed(task->base_count, sizeof(ert_array_spec));
    task->views = zeroed(task->base_count, sizeof(Py_buffer));
    task->addresses = zeroed(task->base_count, sizeof(uint8_t *));
    if (!task->operators || !task->steps || !task->held || !task->needs || !task->specs || !task->views ||
        !task->addresses) {
        PyErr_NoMemory();
        return false;
    }
    if (task->step_count) memcpy(task->steps, steps->buf, (size_t)task->step_count * sizeof(ert_step));
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read_operator(task, PyTuple_GetItem(operators, i), &task->operators[i])) return false;
    return check_steps(task, count);
}

PyObject *ert_task_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    const char *isa;
    PyObject *operators, *bases;
    Py_buffer steps;
    int threads;
    long long part_work;
    if (!PyArg_ParseTuple(args, "sO!y*O!iL", &isa, &PyTuple_Type, &operators, &steps, &PyList_Type, &bases, &threads,
                          &part_work))
        return NULL;
    ert_task *task = (ert_task *)PyType_GenericAlloc(type, 0);
    if (task) {
        task->bases = Py_NewRef(bases);
        task->input_count = -1;
        task->program.threads = threads < 1 ? 1 : threads;
        task->program.part_work = part_work < 1 ? 1 : part_work;
        task->program.isa = ert_require_isa(isa);
        if (!task->program.isa || !fill(task, operators, &steps)) Py_CLEAR(task);
    }
    PyBuffer_Release(&steps);
    return (PyObject *)task;
}

void ert_task_dealloc(PyObject *self) {
    ert_task *task = (ert_task *)self;
    PyTypeObject *type = Py_TYPE(self);
    for (Py_ssize_t i = 0; i < task->held_count; i++) PyBuffer_Release(&task->held[i]);
    Py_XDECREF(task->bases);
    void *blocks[] = {task->operators, task->steps, task->held, task->needs, task->specs, task->views, task->addresses};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) PyMem_Free(blocks[i]);
    PyObject_Free(self);
    Py_DECREF(type);
}
