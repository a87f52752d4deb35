/* Runs steps with what only a host has: threads and a clock. */
#ifndef ERT_STEPS_H
#define ERT_STEPS_H

#include "../core/run.h"

/* As `ert_run`, dividing each step that is worth it between the Image's threads. If `times` is not NULL, it gets the
 * clock before each step and after the last. */
uint32_t ert_run_on_host(ert_binding binding, uint32_t first, uint32_t stop, int64_t *times, ert_fault *fault);

#endif
