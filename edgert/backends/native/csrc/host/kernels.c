/* The table of kernels by name. */
#include "../records/addition.h"
#include "../records/elementwise.h"
#include "../records/float_layers.h"
#include "../records/lstm.h"
#include "../records/moves.h"
#include "../records/pooling.h"
#include "../records/reductions.h"
#include "../records/resize.h"
#include "../records/tables.h"
#include "tables.h"

#define KERNELS(X) \
    X(conv)        \
    X(depthwise)   \
    X(add)         \
    X(lookup)      \
    X(pool)        \
    X(global_pool) \
    X(softmax)     \
    X(move)        \
    X(fill)        \
    X(gather)      \
    X(resize_nearest)

#define DECLARE(name) ert_kernel ert_##name;
KERNELS(DECLARE)

ert_kernel *ert_find_kernel(const ert_host_isa *isa, const char *wanted, size_t *params_bytes) {
#define MATCH(name, kernel)                          \
    if (!strcmp(wanted, #name)) {                    \
        *params_bytes = sizeof(ert_##name##_params); \
        return kernel;                               \
    }
#define MATCH_SHARED(name) MATCH(name, ert_##name)
#define MATCH_VECTOR(name) MATCH(name, isa->vectors->name)
    KERNELS(MATCH_SHARED)
    ERT_VECTOR_KERNELS(MATCH_VECTOR)
    return NULL;
}
