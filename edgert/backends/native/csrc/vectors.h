/* The operators that are written once, in vector/, and compiled for each instruction set. */
#ifndef ERT_VECTORS_H
#define ERT_VECTORS_H

#include "kernel.h"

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
#define ERT_MEMBER(name) void (*name)(const ert_call *call);
    ERT_VECTOR_KERNELS(ERT_MEMBER)
#undef ERT_MEMBER
};

#endif
