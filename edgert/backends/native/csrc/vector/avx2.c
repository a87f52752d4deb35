/* The vector operators with AVX2 and FMA. */
#include "../quantized.h"
#include "../vectors.h"
#include "../window.h"

#if ERT_X86
#include <immintrin.h>
#define SIMD_AVX2 1

ERT_TARGET_BEGIN("avx2,fma")
#include "all.h"
ERT_TARGET_END

const struct ert_vectors ert_avx2_vectors = VECTOR_TABLE;
#endif
