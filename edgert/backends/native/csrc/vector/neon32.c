/* The vector operators with 32-bit NEON, which flushes denormals and so serves only `madd`, clamps and integers. */
#include "../quantized.h"
#include "../vectors.h"
#include "../window.h"

#if ERT_ARM32
#include "../neon/neon.h"
#define SIMD_NEON 1

ERT_NEON_BEGIN
#include "all.h"
ERT_TARGET_END

const struct ert_vectors ert_neon32_vectors = VECTOR_TABLE;
#endif
