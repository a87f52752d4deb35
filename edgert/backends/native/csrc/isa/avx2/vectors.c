/* The vector kernels with AVX2 and FMA. */
#include "../../core/quantized.h"
#include "../../core/window.h"
#include "../../kernels/vector/names.h"
#include "../target.h"

#if ERT_X86
#include <immintrin.h>
#define SIMD_AVX2 1

ERT_TARGET_BEGIN("avx2,fma")
#include "../../kernels/vector/all.h"
ERT_TARGET_END

const struct ert_vectors ert_avx2_vectors = ERT_ALL_VECTORS;
#endif
