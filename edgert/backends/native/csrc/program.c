/* The step loop: resolves addresses, and decides how many threads a step is worth. */
#include "program.h"

#include "threads.h"

typedef struct {
    const ert_kernel *kernel;
    ert_call call;
} shared_step;

static void run_part(const void *job, int32_t part, int32_t parts) {
    const shared_step *step = job;
    ert_call call = step->call;
    call.part = part;
    call.parts = parts;
    if (call.scratch_bytes) call.scratch += (size_t)part * call.scratch_bytes;
    step->kernel->run(&call);
}

static int32_t parts_of(const ert_program *program, const ert_operator *op, const ert_step *step) {
    int64_t work = op->row_work * (step->stop - step->start);
    if (program->threads == 1 || work < 2 * program->part_work) return 1;
    int64_t worth = work / program->part_work;
    return worth < program->threads ? (int32_t)worth : program->threads;
}

static void resolve(ert_call *call, const ert_operator *op, uint8_t *const *bases) {
    call->params = op->params;
    call->constants = op->constants;
    for (int32_t i = 0; i < op->operand_count; i++) {
        const ert_operand *operand = &op->operands[i];
        call->operands[i] = operand->rows;
        if (operand->base >= 0) call->operands[i].data = bases[operand->base] + operand->offset;
    }
    call->rows = op->rows;
    call->scratch = bases[0] + op->scratch_offset;
    call->scratch_bytes = op->scratch_bytes;
    call->carry = bases[0] + op->carry_offset;
}

size_t ert_run(const ert_program *program, uint8_t *const *bases, size_t first, size_t stop, int64_t *times,
               ert_fault *fault) {
    shared_step shared = {.call = {.isa = program->isa, .parts = 1, .fault = fault}};
    *fault = (ert_fault){0, 0};
    bool has_pool = false;
    size_t index = first;
    for (; index < stop; index++) {
        const ert_step *step = &program->steps[index];
        if (times) *times++ = ert_nanoseconds();
        shared.call.start = step->start;
        shared.call.stop = step->stop;
        for (int32_t i = 0; i < step->count; i++) {
            const ert_operator *op = &program->operators[step->first + i];
            shared.kernel = op->kernel;
            resolve(&shared.call, op, bases);
            int32_t parts = parts_of(program, op, step);
            if (parts > 1 && !has_pool) has_pool = ert_pool_acquire();
            if (parts > 1 && has_pool)
                ert_pool_run(run_part, &shared, parts);
            else
                op->kernel->run(&shared.call);
        }
        if (fault->extent) break;
    }
    if (times) *times = ert_nanoseconds();
    if (has_pool) ert_pool_release();
    return index;
}
