/* A flat list of steps over bound operators, and the loop that runs it. */
#ifndef ERT_PROGRAM_H
#define ERT_PROGRAM_H

#include "kernel.h"

/* `offset` bytes into one of a run's bases. A negative base marks a constant, which `rows.data` points at. */
typedef struct {
    int32_t base;
    size_t offset;
    ert_rows rows;
} ert_operand;

typedef struct {
    const ert_kernel *kernel;
    const void *params;
    const void *constants[ERT_MAX_CONSTANTS];
    ert_operand operands[ERT_MAX_OPERANDS];
    int32_t operand_count;
    int32_t rows;
    int64_t row_work;                                   /* in multiply-accumulates; 0 keeps a step on one thread */
    size_t scratch_offset, scratch_bytes, carry_offset; /* in base 0 */
} ert_operator;

/* Rows [start, stop) of operators [first, first + count), one after another. */
typedef struct {
    int32_t first, count, start, stop;
} ert_step;

typedef struct {
    const ert_isa *isa;
    const ert_operator *operators;
    const ert_step *steps;
    int32_t threads;
    int64_t part_work; /* the least work that is worth a thread */
} ert_program;

/* Runs steps [first, stop). If `times` is not NULL, it gets the clock before each step and after the last.
 * Returns `stop`, or the step that filled `fault`. */
size_t ert_run(const ert_program *program, uint8_t *const *bases, size_t first, size_t stop, int64_t *times,
               ert_fault *fault);

#endif
