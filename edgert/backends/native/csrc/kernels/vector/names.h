/* The names of this folder's kernels, for the tables through which a host finds them. */
#ifndef ERT_VECTOR_NAMES_H
#define ERT_VECTOR_NAMES_H

#include "../../core/call.h"

#define ERT_VECTOR_KERNELS(X) \
    X(float_conv)             \
    X(float_matmul)           \
    X(float_gemv)             \
    X(float_depthwise)        \
    X(hybrid_conv)            \
    X(float_lstm)             \
    X(int8_lstm)              \
    X(float_pool)             \
    X(float_reduce)           \
    X(float_softmax)          \
    X(elementwise)            \
    X(resize_bilinear)        \
    X(position)

struct ert_vectors {
#define ERT_MEMBER(name) ert_kernel *name;
    ERT_VECTOR_KERNELS(ERT_MEMBER)
#undef ERT_MEMBER
};

/* The initializer of a `struct ert_vectors` with every kernel. */
#define ERT_VECTOR_ENTRY(name) name,
#define ERT_ALL_VECTORS {ERT_VECTOR_KERNELS(ERT_VECTOR_ENTRY)}

#endif
