/* Hands each operator of vector/ to the instruction set's copy of it. */
#include "vectors.h"

#define DISPATCH(name)                                                         \
    static void name(const ert_call *call) { call->isa->vectors->name(call); } \
    const ert_kernel ert_##name##_kernel = {name, NULL};

ERT_VECTOR_KERNELS(DISPATCH)
