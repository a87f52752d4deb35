/* Decides how many threads a step is worth, and times steps. */
#include "steps.h"

#include "threads.h"

/* One run's hold on the pool, which it takes at its first divided step and keeps to its end. */
typedef struct {
    const ert_image *image;
    bool has_pool;
} sharing;

typedef struct {
    ert_kernel *kernel;
    const ert_call *call;
} shared_step;

static void run_part(const void *job, int32_t part, int32_t parts) {
    const shared_step *step = job;
    ert_call call = *step->call;
    call.part = part;
    call.parts = parts;
    if (call.scratch_bytes) call.scratch += (size_t)part * call.scratch_bytes;
    step->kernel(&call);
}

static int32_t parts_of(const ert_image *image, uint64_t work) {
    if (work / 2 < image->part_work) return 1;
    uint64_t worth = work / image->part_work;
    return (int32_t)(worth < image->threads ? worth : image->threads);
}

static void share(void *host, const ert_operator *op, ert_kernel *kernel, const ert_call *call) {
    sharing *run = host;
    int32_t parts = parts_of(run->image, op->row_work * (uint64_t)(call->stop - call->start));
    if (parts > 1 && !run->has_pool) run->has_pool = ert_pool_acquire();
    if (parts > 1 && run->has_pool)
        ert_pool_run(run_part, &(shared_step){kernel, call}, parts);
    else
        kernel(call);
}

static uint32_t run_timed(const ert_binding *binding, uint32_t step, uint32_t stop, int64_t *times, ert_fault *fault) {
    *times++ = ert_nanoseconds();
    for (; step < stop && ert_run(binding, step, step + 1, fault) > step; step++) *times++ = ert_nanoseconds();
    return step;
}

uint32_t ert_run_on_host(ert_binding binding, uint32_t first, uint32_t stop, int64_t *times, ert_fault *fault) {
    sharing run = {binding.image, false};
    binding.dispatch = binding.image->threads > 1 ? share : NULL;
    binding.host = &run;
    uint32_t reached = times ? run_timed(&binding, first, stop, times, fault) : ert_run(&binding, first, stop, fault);
    if (run.has_pool) ert_pool_release();
    return reached;
}
