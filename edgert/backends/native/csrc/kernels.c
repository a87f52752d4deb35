/* The table of C operators by name. */
#include "vectors.h"

#define KERNELS(X)    \
    X(conv)           \
    X(depthwise)      \
    X(add)            \
    X(lookup)         \
    X(flip)           \
    X(pool)           \
    X(global_pool)    \
    X(softmax)        \
    X(move)           \
    X(fill)           \
    X(gather)         \
    X(resize_nearest) \
    ERT_VECTOR_KERNELS(X) \
    /* end of kernels */

#define DECLARE(name) extern const ert_kernel ert_##name##_kernel;
KERNELS(DECLARE)

const ert_kernel *ert_find_kernel(const char *wanted) {
#define MATCH(name) \
    if (!strcmp(wanted, #name)) return &ert_##name##_kernel;
    KERNELS(MATCH)
    return NULL;
}
