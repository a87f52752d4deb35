/* The vector kernels with 32-bit NEON, which flushes denormals and so serves only `madd`, clamps and integers. */
#include "../../core/quantized.h"
#include "../../core/window.h"
#include "../../kernels/vector/names.h"
#include "../target.h"

#if ERT_ARM32
#include "neon.h"
#define SIMD_NEON 1

ERT_NEON_BEGIN
#include "../../kernels/vector/all.h"
ERT_NEON_END

const struct ert_vectors ert_neon32_vectors = ERT_ALL_VECTORS;
#endif
